"""Check the intervals, tests and speed of `evaluate`: python -m benchmarks.evaluations DATA.

The data is simulated, so that the truth is known, and DATA is not read.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import metrics

from benchmarks import harness
from skfair_sampling._core.registry import GROUP_METRICS
from skfair_sampling.evaluation import evaluate

ALIKE = 0.7  # the correlation between a patient's rows
SHARED = 0.6  # the correlation between two models' errors
FEWEST_POSITIVES = 20  # rows; a label with fewer in a sample is not judged there
CELL = ["metric", "model", "label"]  # what an interval is for
BATCH = 250  # runs that are stored together


class Model(NamedTuple):
    """A source of scores."""

    signal: float  # their correlation with what decides the label
    shift: float = 0.0  # what they are lowered by, from each sensitive group to the next


class Setting(NamedTuple):
    """Two models, and the patients that they are tested on."""

    old: Model
    new: Model
    shares: tuple[float, ...]  # of each label
    by_site: bool
    n_patients: int = 600
    sites: tuple[float, ...] = (0.5, 0.3, 0.2)  # the sensitive groups' shares of the patients


SETTINGS = {
    "Equal models, one label": Setting(Model(0.7), Model(0.7), (0.05,), False),
    "Equal and fair models": Setting(Model(0.7), Model(0.7), (0.015, 0.2), True),
    "A better and fairer model": Setting(Model(0.7, 0.3), Model(0.9, 0.1), (0.015, 0.2), True),
    "Two unfair models": Setting(Model(0.7, 0.9), Model(0.8, 0.7), (0.3,), True, sites=(0.5, 0.5)),
    "Equal models, 8 rare labels": Setting(Model(0.8), Model(0.8), (0.02,) * 8, False),
}


def simulate(rng, setting, patient):
    """Return the labels, each model's scores, the thresholds, and each row's sensitive group."""

    def normal():
        shape = (patient.max() + 1, len(setting.shares))
        own = rng.normal(size=(len(patient), shape[1]))
        return np.sqrt(ALIKE) * rng.normal(size=shape)[patient] + np.sqrt(1 - ALIKE) * own

    cause, shared_error, cuts = normal(), normal(), stats.norm.isf(setting.shares)
    site, scores = rng.choice(len(setting.sites), patient.max() + 1, p=setting.sites)[patient], {}
    for name in ("old", "new"):
        signal, shift = getattr(setting, name)
        error = np.sqrt(SHARED) * shared_error + np.sqrt(1 - SHARED) * normal()
        scores[name] = signal * cause + np.sqrt(1 - signal**2) * error - shift * site[:, None]
    return cause > cuts, scores, list(0.8 * cuts), site


def patients(rng, n_patients):
    """Return each row's patient. Most patients have a row or two, and a few have dozens."""
    return np.repeat(np.arange(n_patients), np.ceil(rng.lognormal(0.5, 1, n_patients)).astype(int))


@cache
def true_values(model, share, n_rows, sites):
    """Return each metric in the population, from many independent rows."""
    setting = Setting(model, model, (share,), True, sites=sites)
    y, scores, (cut,), site = simulate(np.random.default_rng(0), setting, np.arange(n_rows))
    y, scores = y.ravel(), scores["old"].ravel()
    flagged = scores >= cut

    def by_site(values, among):
        # With no shift the groups are truly alike, and must not differ by the noise here.
        distinct = range(len(sites)) if model.shift else [0]
        return np.array([values[among & (site == one)].mean() for one in distinct])

    selected, found, false = (by_site(flagged, among) for among in (True, y, ~y))
    return {
        "roc_auc": metrics.roc_auc_score(y, scores),
        "average_precision": metrics.average_precision_score(y, scores),
        "f1": metrics.f1_score(y, flagged),
        "recall": flagged[y].mean(),
        "precision": y[flagged].mean(),
        "specificity": 1 - flagged[~y].mean(),
        "statistical_parity": np.ptp(selected),
        "disparate_impact": selected.min() / selected.max(),
        "equal_opportunity": np.ptp(found),
        "equalized_odds": max(np.ptp(found), np.ptp(false)),
        "zero_one_loss_difference": np.ptp(by_site(flagged != y, True)),
    }


def evaluations(setting, seed, n_runs):
    """Evaluate fresh samples. Return the figures and the differences of all, in one frame."""
    rng, frames = np.random.default_rng(seed), []
    for run in range(n_runs):
        patient = patients(rng, setting.n_patients)
        y, scores, cuts, site = simulate(rng, setting, patient)
        result = evaluate(
            y,
            scores,
            threshold=cuts,
            groups=patient,
            sensitive_features=site if setting.by_site else None,
            random_state=run,
        )
        differences = result.differences.rename(columns={"difference": "value"})
        frame = pd.concat([result.scores, differences.assign(model="difference")])
        if len(setting.shares) == 1:  # one column is read as classes, of which 1 is counted
            frame["label"] = 0
        positives = dict(enumerate(y.sum(axis=0))) | {"macro": y.sum(axis=0).min()}
        ill = [len(set(patient[own])) for own in y.T]
        ill_patients = frame["label"].map(dict(enumerate(ill)) | {"macro": min(ill)})
        frames.append(
            frame.assign(run=run, positives=frame["label"].map(positives), ill=ill_patients)
        )
    return pd.concat(frames, ignore_index=True).assign(seed=str(seed))


def with_truth(frame, setting, n_rows):
    """Add each row's true value, and whether its interval holds that."""
    truth = {}
    for name in ("old", "new"):
        model = getattr(setting, name)
        truth[name] = pd.DataFrame(
            [true_values(model, share, n_rows, setting.sites) for share in setting.shares]
        )
        truth[name].loc["macro"] = truth[name].mean()
    truth["difference"] = truth["new"] - truth["old"]
    stacked = pd.concat(truth).stack().to_dict()
    frame["truth"] = [stacked[key] for key in frame[["model", "label", "metric"]].itertuples(False)]
    return frame.assign(held=frame["truth"].between(frame["low"], frame["high"]))


def summary(judged):
    """Sum up the coverage and the width of some intervals."""
    cells = judged.assign(width=judged["high"] - judged["low"]).groupby(CELL)
    coverage, true_widths = cells["held"].mean(), 2 * stats.norm.isf(0.025) * cells["value"].std()
    widths = cells["width"].mean() / true_widths
    with_patients = judged[judged["ill"] >= FEWEST_POSITIVES]
    return {
        "hold": f"{judged['held'].mean():.1%}",
        "with 20 positive patients": f"{with_patients['held'].mean():.1%}",
        "the worst": f"{coverage.min():.1%} ({', '.join(map(str, coverage.idxmin()))})",
        "median width, over the true one": f"{widths.median():.2f}",
        "the widest": f"{widths.max():.2f}",
    }


def intervals(arguments):
    rows, summaries, by_metric = [], [], {}
    for number, (name, setting) in enumerate(SETTINGS.items()):
        sizes = [3] if arguments.quick else [BATCH] * (arguments.runs // BATCH)
        frame = pd.concat(
            harness.resumable(arguments.out, evaluations, setting, (10 + number, batch), size)
            for batch, size in enumerate(sizes)
        )
        frame = with_truth(frame, setting, 10**4 if arguments.quick else 2 * 10**6)
        marked = frame[frame["significant"].eq(True) & frame["truth"].eq(0)]
        judged = frame[frame["positives"].ge(FEWEST_POSITIVES) & frame["value"].notna()]
        coverage = judged.groupby(CELL, sort=False)["held"].mean()
        by_metric[name] = coverage.groupby("metric", sort=False).min().map("{:.1%}".format)
        false = len(marked[["seed", "run"]].drop_duplicates()) / sum(sizes)
        rows.append(
            {
                "setting": name,
                "runs": sum(sizes),
                "false differences": f"{false:.1%}" if setting.old == setting.new else "",
            }
        )
        kinds = [judged["model"].eq("difference"), judged["metric"].isin(GROUP_METRICS)]
        for (is_difference, is_gap), own in judged.groupby(kinds):
            figures = ("differences of " if is_difference else "") + (
                "gaps" if is_gap else "scores"
            )
            summaries.append({"setting": name, "figures": figures} | summary(own))
    harness.show("Runs in which equal models are said to differ", rows)
    harness.show("Intervals, where a label has 20 positive rows", summaries)
    table = pd.concat(by_metric, axis=1).reset_index()
    harness.show("Coverage, for the worst label or mean, and model or difference", table)


def bootstrap(y, scores, cuts, patient, n_draws):
    """Resample patients, and let scikit-learn measure the labels, as a user would."""
    rng, rows_of = (
        np.random.default_rng(0),
        list(pd.Series(patient).groupby(patient).indices.values()),
    )
    for _ in range(n_draws):
        rows = np.concatenate([rows_of[i] for i in rng.integers(len(rows_of), size=len(rows_of))])
        metrics.roc_auc_score(y[rows], scores[rows], average=None)
        metrics.average_precision_score(y[rows], scores[rows], average=None)
        metrics.precision_recall_fscore_support(y[rows], scores[rows] >= cuts)


def speed(arguments):
    setting = Setting(Model(0.7), Model(0.8), tuple(np.geomspace(0.004, 0.25, 14)), True)
    rng, n_rows, n_draws = np.random.default_rng(0), 25_000, 1 if arguments.quick else 20
    patient = patients(rng, n_rows)[:n_rows]
    y, scores, cuts, site = simulate(rng, setting, patient)
    theirs = harness.cpu_seconds(bootstrap, y, scores["old"], cuts, patient, n_draws) / n_draws
    rows = []
    for name, given, features in [
        ("One model", scores["old"], None),
        ("Two models, and the group metrics", scores, site),
    ]:
        options = {"threshold": cuts, "groups": patient, "sensitive_features": features}
        ours = harness.cpu_seconds(evaluate, y, given, **options)
        peer = 1000 * theirs * (2 if given is scores else 1)
        rows.append(
            {"work": name, "seconds": ours, "bootstrap": peer, "ratio": f"{ours / peer:.4f}"}
        )
    harness.show(f"25,000 rows x 14 labels. The bootstrap is scaled from {n_draws} draws", rows)


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--runs", type=int, default=500, help="simulations of each setting")
    arguments, parts = harness.choose(parser, [intervals, speed])
    for part in parts:
        part(arguments)


if __name__ == "__main__":
    main()

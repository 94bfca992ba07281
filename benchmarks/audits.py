"""Check the audit's error rates, power and speed: python -m benchmarks.audits DATA.

The data is simulated, so that the truth is known, and DATA is not read.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from fairlearn.metrics import MetricFrame, selection_rate
from scipy import special, stats
from sklearn.metrics import roc_auc_score

from benchmarks import harness
from skfair_sampling.evaluation import audit

SIGNAL = 0.7  # the correlation of a score with what decides its label
ALIKE = 0.7  # the correlation between related rows


class Setting(NamedTuple):
    """A population in which no group differs."""

    draws: tuple[int, ...]  # in each sensitive group
    shares: tuple[float, ...] = (0.3,)  # of each label
    related: bool = False
    weighted: bool = False
    scored: bool = True


SETTINGS = {
    "Plain": Setting((1000, 600, 400)),
    "Tiny groups": Setting((1000, 30, 12, 5, 2)),
    "Rare labels": Setting((1500, 500), (0.002, 0.02)),
    "Related rows": Setting((400, 200, 100), related=True),
    "Weights": Setting((1000, 600, 400), weighted=True),
    "All of these": Setting((600, 100, 8), (0.01, 0.2), related=True, weighted=True),
    # With nothing else to correct for, a single test has no slack.
    "One comparison": Setting((3000, 2000), scored=False),
    "One, related rows": Setting((600, 400), related=True, scored=False),
}


def outcomes(rng, draw, shares):
    """Return labels and probabilities that do not depend on any group."""

    def normal():
        shape = (draw.max() + 1, len(shares))
        own = rng.normal(size=(len(draw), len(shares)))
        return np.sqrt(ALIKE) * rng.normal(size=shape)[draw] + np.sqrt(1 - ALIKE) * own

    cause, cuts = normal(), stats.norm.isf(shares)
    seen = SIGNAL * cause + np.sqrt(1 - SIGNAL**2) * normal()
    return cause > cuts, special.ndtr((SIGNAL * seen - cuts) / np.sqrt(1 - SIGNAL**2))


@cache
def true_values(share):
    """Return each metric in the population, from four million rows."""
    y, scores = (
        a.ravel() for a in outcomes(np.random.default_rng(0), np.arange(4 * 10**6), [share])
    )
    chosen = scores >= share
    return {
        "base_rate": share,
        "selection_rate": chosen.mean(),
        "true_positive_rate": chosen[y].mean(),
        "false_positive_rate": chosen[~y].mean(),
        "precision": y[chosen].mean(),
        "error_rate": np.mean(chosen != y),
        "roc_auc": roc_auc_score(y, scores),
        "calibration_gap": 0.0,
    }


def null_audit(setting, rng):
    """Audit one sample. Return whether anything is found, and which intervals hold."""
    n_draws = sum(setting.draws)
    # Most patients have a row or two, and a few have dozens.
    rows = np.ceil(rng.lognormal(0.5, 1, n_draws)).astype(int) if setting.related else 1
    draw = np.repeat(np.arange(n_draws), rows)
    y, scores = outcomes(rng, draw, setting.shares)
    result = audit(
        y.astype(int),
        sensitive_features=np.repeat(np.arange(len(setting.draws)), setting.draws)[draw],
        groups=draw if setting.related else None,
        sample_weight=rng.lognormal(size=len(draw)) if setting.weighted else None,
        **({"y_score": scores, "threshold": setting.shares} if setting.scored else {}),
    )
    rates, compared = result.rates.dropna(), result.disparities
    shares = [setting.shares[label % len(setting.shares)] for label in rates["label"]]
    truth = [
        true_values(share)[metric] if setting.scored else share
        for share, metric in zip(shares, rates["metric"], strict=True)
    ]
    covered = rates["low"].le(truth) & rates["high"].ge(truth)
    held = list(zip(rates["metric"], covered, strict=True))
    for name, parity in (("difference", 0), ("ratio", 1)):
        ends = compared[[f"{name}_low", f"{name}_high"]].dropna().to_numpy()
        held += [(name, low <= parity <= high) for low, high in ends]
    return compared["significant"].any(), held


def false_findings(quick):
    rows, totals = [], []
    for seed, (name, setting) in enumerate(SETTINGS.items()):
        rng, n_audits = np.random.default_rng(seed), 5 if quick else 250 if setting.scored else 2000
        found, held = zip(*(null_audit(setting, rng) for _ in range(n_audits)), strict=True)
        table = pd.DataFrame([pair for own in held for pair in own], columns=["kind", "held"])
        coverage = table.groupby("kind")["held"].mean()
        totals += found
        rows.append(
            {
                "setting": name,
                "audits": n_audits,
                "with a finding": f"{np.mean(found):.1%}",
                "intervals that hold": f"{table['held'].mean():.1%}",
                "worst kind": f"{coverage.min():.1%} ({coverage.idxmin()})",
            }
        )
    harness.show(f"No true difference: {np.mean(totals):.1%} of {len(totals):,} find one", rows)


def power(quick):
    rng, rows, n_reference = np.random.default_rng(0), [], 2000
    for rate in (0.5, 0.1):
        row = {"reference's rate": f"{rate:.0%}"}
        for size in (100,) if quick else (25, 50, 100, 200, 500, 1000, 2000):
            group = np.repeat([0, 1], [n_reference, size])
            found = []
            for _ in range(5 if quick else 200):
                y = rng.random(len(group)) < 0.5
                chosen = rng.random(len(group)) < np.where(group, 0.7 * rate, rate)
                compared = audit(y, chosen, sensitive_features=group, reference=0).disparities
                found.append(compared.set_index("metric")["significant"]["selection_rate"])
            row[f"{size:,}"] = f"{np.mean(found):.0%}"
        rows.append(row)
    harness.show("Power to find a ratio of 0.7, by the group's rows", rows)


def speed(quick):
    def people(n):
        rng = np.random.default_rng(0)
        values = {"sex": 2, "race": 5, "age": 4}
        features = pd.DataFrame({name: rng.integers(k, size=n) for name, k in values.items()})
        return rng.integers(2, size=n), rng.integers(2, size=n), features

    rows = []
    for n in (10**4,) if quick else (10**6, 3 * 10**6, 10**7):
        y, predicted, features = people(n)
        ours = harness.cpu_seconds(
            audit, y, predicted, sensitive_features=features, intersections=True
        )
        rows.append({"rows": n, "seconds": ours, "for each million": ours * 1e6 / n})
    y, predicted, features = people(rows[0]["rows"])
    theirs = harness.cpu_seconds(
        MetricFrame,
        metrics=selection_rate,
        y_true=y,
        y_pred=predicted,
        sensitive_features=features,
        n_boot=2 if quick else 100,
        ci_quantiles=[0.025, 0.975],
        random_state=0,
    )
    rows[0] |= {"MetricFrame": theirs, "ratio": f"{rows[0]['seconds'] / theirs:.4f}"}
    harness.show("Three attributes and their intersection, in CPU seconds", rows)


def main():
    arguments, parts = harness.choose(harness.parser(__doc__), [false_findings, power, speed])
    for part in parts:
        part(arguments.quick)


if __name__ == "__main__":
    main()

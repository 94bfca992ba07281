"""Evaluation sets, the fewest rows, and over-sampling: python -m benchmarks.limits DATA."""

import warnings

import numpy as np
import pandas as pd
from scipy import optimize, sparse, stats
from sklearn.metrics import f1_score
from sklearn.neural_network import MLPClassifier

from benchmarks import datasets, harness, peers, subset_models
from skfair_sampling import FairerCoverageSampler, PerLabelThresholdClassifier
from skfair_sampling.evaluation._comparison import interval

SEED = 4000  # the first of the seeds; no constant was chosen on them

K, MIN_COUNT, MAX_SHARE = 2000, 100, 0.5
REPRESENTATIVE = {"objective": "representative", "min_count": MIN_COUNT}
EVALUATION_SETS = {
    "random": {"random_share": 1.0},
    "default": {},
    "representative": REPRESENTATIVE,
    "with all limits": REPRESENTATIVE | {"max_count": MAX_SHARE, "max_per_group": 1},
}
FEWEST = {"chestxray14": 100, "bibtex": 10, "coco": 30}
COPIED = ("yeast", "enron", "bibtex")
GROWTH, MAX_COPIES = 2.0, 10


def describe(y, patient, rows):
    """Say how the `rows` of ChestX-ray14 look. Infiltration is its commonest finding."""
    totals, counts, findings = y.sum(axis=0), y[rows].sum(axis=0), y[rows].sum(axis=1)
    return {
        "no finding %": 100 * np.mean(findings == 0),
        "Infiltration alone %": 100 * np.mean(findings[y[rows, totals.argmax()] == 1] == 1),
        "findings a row": findings.mean(),
        "lowest count": counts.min(),
        "largest % of a finding": 100 * np.max(counts / totals),
        "most of one patient": np.bincount(patient[rows]).max(),
    }


def mean_and_margin(values):
    margin = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{np.mean(values):.2f} ± {margin:.2f}"


def evaluation_sets(folder, quick):
    y, patient = datasets.label_matrix(folder, "chestxray14"), datasets.chest_patients(folder)[0]
    seeds = range(SEED, SEED + (2 if quick else 20))
    whole = describe(y, patient, np.arange(len(y)))
    table = [{"rows": "the data"} | {name: f"{value:.2f}" for name, value in whole.items()}]
    for name, options in EVALUATION_SETS.items():
        groups, runs = patient if "max_per_group" in options else None, []
        for seed in seeds:
            sampler = FairerCoverageSampler(K, **options, random_state=seed)
            _, seconds = harness.cpu_timed(sampler.fit, y, y, groups=groups)
            run = describe(y, patient, sampler.sample_indices_) | {"seconds": seconds}
            runs.append(run | {"proven": sampler.result_.status == "optimal"})
        runs = pd.DataFrame(runs)
        met = (
            (runs["lowest count"] >= MIN_COUNT)
            & (runs["largest % of a finding"] <= 100 * MAX_SHARE)
            & (runs["most of one patient"] == 1)
        )
        times = {"proven": runs.pop("proven").sum(), "all limits met": met.sum()}
        table.append({"rows": name, **runs.apply(mean_and_margin), **times})
    harness.show(f"ChestX-ray14, k = {K:,}: means of {len(seeds)} seeds, 95% intervals", table)


def fewest(folder, quick):
    table = []
    for name, min_count in list(FEWEST.items())[: 1 if quick else None]:
        y, runs = datasets.label_matrix(folder, name), []
        for _ in range(1 if quick else 3):
            sampler = FairerCoverageSampler("min", min_count=min_count, random_state=SEED)
            _, seconds = harness.cpu_timed(sampler.fit, y, y)
            (value, proven), peer_seconds = harness.cpu_timed(peers.highs_fewest, y, min_count)
            runs.append((seconds, peer_seconds))
        assert y[sampler.sample_indices_].sum(axis=0).min() >= min_count
        seconds, peer_seconds = np.median(runs, axis=0)
        row = {"data": name, "min_count": min_count, "k": sampler.k_}
        row |= {"status": sampler.result_.status, "seconds": seconds}
        table.append(row | {"HiGHS k": value, "proven": proven, "HiGHS seconds": peer_seconds})
    harness.show("The fewest rows, in CPU seconds (medians)", table)


def repeat_factor_rows(y, rng):
    """Repeat-factor sampling, with the threshold t at which it makes `GROWTH` times the rows.

    A row appears ``max(1, sqrt(t / f))`` times on average, where f is the share of the rows
    that have its rarest label.
    """
    rarest = np.where(y, y.mean(axis=0), np.inf).min(axis=1)

    def factors(threshold):
        return np.maximum(np.sqrt(threshold / rarest), 1)

    threshold = optimize.brentq(lambda t: factors(t).mean() - GROWTH, 0, 100)
    copies = np.floor(factors(threshold) + rng.random(len(y))).astype(int)
    return np.repeat(np.arange(len(y)), copies)


def max_copies_rows(y, rng):
    sampler = FairerCoverageSampler(
        GROWTH, objective="proportional", max_copies=MAX_COPIES, random_state=rng.integers(2**32)
    )
    return sampler.fit(y, y).sample_indices_


COPIERS = {
    "no copies": lambda y, rng: np.arange(len(y)),
    # More rows alone weaken ridge's penalty, and give the network more steps.
    "every row twice": lambda y, rng: np.tile(np.arange(len(y)), round(GROWTH)),
    "repeat factor": repeat_factor_rows,
    "max_copies": max_copies_rows,
}
MODELS = {
    "ridge": lambda seed: subset_models.RidgeScores(),
    "network": lambda seed: MLPClassifier(
        (64,), learning_rate_init=0.01, max_iter=15, random_state=seed
    ),
}


def score_copies(folder, name, split):
    """Return each model's and method's test macro F1 on one split, at 0.5 and once tuned."""
    X, y = subset_models.load(folder, name)
    X = X.astype(np.float32) if np.mean(X != 0) > 0.5 else sparse.csr_array(X, dtype=np.float32)
    rng = np.random.default_rng([SEED, split])
    ends = [int(0.64 * len(y)), int(0.8 * len(y))]
    train, valid, test = np.split(rng.permutation(len(y)), ends)
    scores = []
    for method, copier in COPIERS.items():
        rows = train[copier(y[train], rng)]
        for model, make in MODELS.items():
            fitted = make(SEED + split).fit(X[rows], y[rows])
            tuned = PerLabelThresholdClassifier(fitted, cv="prefit").fit(X[valid], y[valid])
            decisions = {
                "0.5": fitted.predict_proba(X[test]) >= 0.5,
                "tuned": tuned.predict(X[test]),
            }
            for threshold, predicted in decisions.items():
                f1 = f1_score(y[test], predicted, average="macro", zero_division=0)
                scores.append((threshold, name, model, split, method, f1))
    return pd.DataFrame(scores, columns=["threshold", "data", "model", "split", "method", "f1"])


def with_interval(gains):
    return "{mean:+.3f} ({low:+.3f} to {high:+.3f})".format(**interval(gains, test_to_train=0.25))


def copies(folder, quick):
    names, n_splits = (COPIED[:1], 2) if quick else (COPIED, 8)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # few epochs, and labels that a part lacks
        scores = [score_copies(folder, name, split) for name in names for split in range(n_splits)]
    keys, table = ["threshold", "data", "model"], []
    wide = pd.concat(scores).pivot_table("f1", [*keys, "split"], "method", sort=False)
    for key, own in wide.groupby(keys):
        base = own.pop("no copies")
        gains = own.sub(base, axis=0).apply(with_interval)
        lead = with_interval(own["max_copies"] - own["repeat factor"])
        row = dict(zip(keys, key, strict=True)) | {"no copies": base.mean(), **gains}
        table.append(row | {"max_copies minus repeat factor": lead})
    harness.show(f"Gains in macro F1 from twice the rows: {n_splits} splits, 95% intervals", table)


def main():
    arguments, parts = harness.choose(harness.parser(__doc__), [evaluation_sets, fewest, copies])
    for part in parts:
        part(arguments.data, arguments.quick)


if __name__ == "__main__":
    main()

"""Does a chosen subset train a better model? python -m benchmarks.subsets DATA."""

import warnings

import numpy as np
import pandas as pd
from sklearn.utils.parallel import Parallel, delayed

from benchmarks import datasets, harness, subset_models
from skfair_sampling import FairerCoverageSampler, HerdingSampler, herding
from skfair_sampling.evaluation._comparison import interval

# HerdingSampler's constants were chosen on GoEmotions, tmc2007, yeast, UC Merced, part of
# delicious and a long-tailed tmc2007, with seeds 0 to 5. This seed, bibtex, enron and the
# long tails below had no part in that.
SEED = 2028
SETTINGS = {
    "goemotions": (1041, 2778),
    "bibtex": (331, 1041),
    "enron": (76, 239),
    "tmc2007": (1281, 4026),
    "yeast": (108, 340),
    "ucmerced": (100, 300),
}
LONG_TAILS = {"goemotions": (500,), "bibtex": (331,), "ucmerced": (60,)}
SHARED = {"objective": "proportional", "random_share": 0.7}
METHODS = {
    "random": lambda k: FairerCoverageSampler(k, random_share=1.0),
    "k-means": subset_models.KMeansRows,
    "even counts": FairerCoverageSampler,
    "labels alone": lambda k: FairerCoverageSampler(k, **SHARED),
    "with priority": lambda k: FairerCoverageSampler(k, **SHARED, priority=herding),
    "HerdingSampler": HerdingSampler,
}
# title, settings and the default number of splits
STUDIES = {
    "linear": ("a linear model", SETTINGS, 10),
    "long_tails": ("a linear model on long tails", LONG_TAILS, 10),
    "boosting": ("gradient boosting", SETTINGS, 5),
}


def small_features(out, folder, name):
    return subset_models.compressed(harness.resumable(out, subset_models.load, folder, name)[0])


def score_subsets(out, folder, study, name, k, split):
    """Return each method's test macro F1 on one split, and the labels that it dropped."""
    X, y = harness.resumable(out, subset_models.load, folder, name)
    rng = np.random.default_rng([SEED, split])
    ends = [int(0.64 * len(y)), int(0.8 * len(y))]
    train, valid, test = np.split(rng.permutation(len(y)), ends)
    if study == "long_tails":
        train = train[subset_models.long_tail(y[train], rng)]
    model, inputs, methods = subset_models.linear_model(name), X, list(METHODS)
    if study == "boosting":
        model, methods = subset_models.boosting(), ["random", "HerdingSampler"]
        inputs = harness.resumable(out, small_features, out, folder, name)
    seed, scores = int(rng.integers(2**32)), []
    for method in methods:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # small subsets lack labels
            sampler = METHODS[method](k).set_params(random_state=seed)
            rows = train[sampler.fit(X[train], y[train]).sample_indices_]
            f1 = subset_models.score_rows(model, inputs, y, rows, valid, test)
        dropped = int(np.sum(y[train].any(axis=0) & ~y[rows].any(axis=0)))
        scores.append((name, k, split, method, f1, dropped))
    return pd.DataFrame(scores, columns=["data", "k", "split", "method", "f1", "dropped"])


def reach(gains):
    return "{low:+.3f} to {high:+.3f}".format(**interval(gains, test_to_train=0.25))


def table(scores):
    """Lay out gains over the random subset, with intervals for HerdingSampler."""
    wide = scores.pivot_table("f1", ["data", "k", "split"], "method", sort=False)
    gains = wide.drop(columns="random").sub(wide["random"], axis=0)

    def row(name, k, base, own):
        means = own.mean().map("{:+.3f}".format)
        ours = reach(own["HerdingSampler"])
        return {"data": name, "k": k, "random": base, **means, "95% interval": ours}

    rows = [
        row(name, int(k), wide.loc[own.index, "random"].mean(), own)
        for (name, k), own in gains.groupby(["data", "k"], sort=False)
    ]
    mean = gains.groupby("split").mean()
    worst = gains.groupby(["data", "k"]).mean().min().map("{:+.3f}".format)
    dropped = scores.groupby("method")["dropped"].mean().map("{:.2f}".format)
    print(f"\nMean gains, to four places: {mean.mean().round(4).to_dict()}")
    if "with priority" in mean:
        lead = mean["HerdingSampler"] - mean["with priority"]
        print(f"HerdingSampler's lead over the priority: {lead.mean():+.3f}, {reach(lead)}")
    return [
        *rows,
        row("mean", "", np.nan, mean),
        {"data": "worst", "k": "", **worst, "95% interval": ""},
        {"data": "labels dropped", "k": "", **dropped, "95% interval": ""},
    ]


def cost(folder, sizes):
    """Time the choice of a tenth of the rows, beside the function `herding` alone."""
    rng, rows = np.random.default_rng(SEED), []
    for name in ("hpa", "coco"):
        source = datasets.label_matrix(folder, name)
        for n_rows in sizes:
            y = source[rng.integers(len(source), size=n_rows)]
            X = rng.standard_normal((n_rows, 384), dtype=np.float32)
            X += y @ rng.standard_normal((y.shape[1], 384), dtype=np.float32)
            fit = HerdingSampler(0.1, random_state=SEED).fit
            seconds, baseline = (harness.cpu_timed(call, X, y)[1] for call in (fit, herding))
            rows.append(
                {
                    "labels of": name,
                    "rows": n_rows,
                    "seconds": seconds,
                    "herding": baseline,
                    "ratio": seconds / baseline,
                    "extra MB": round(harness.peak_megabytes(fit, X, y)),
                    "MB of X": round(X.nbytes / 1e6),
                }
            )
    harness.show("HerdingSampler's cost at a tenth of the rows, with 384 features", rows)


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--only", choices=[*STUDIES, "cost"], help="measure this table alone")
    parser.add_argument("--splits", type=int, help="random splits of each data set")
    arguments = parser.parse_args()
    harness.start(arguments)
    out, folder = arguments.out, arguments.data
    every = ["linear"] if arguments.quick else [*STUDIES, "cost"]
    for study in [arguments.only] if arguments.only else every:
        if study == "cost":
            cost(folder, [2000] if arguments.quick else [20_000, 200_000])
            continue
        title, settings, n_splits = STUDIES[study]
        if arguments.quick:
            settings, n_splits = {"yeast": (108,)}, 2
        n_splits = arguments.splits or n_splits
        scores = Parallel(arguments.jobs)(
            delayed(harness.resumable)(out, score_subsets, out, folder, study, name, k, split)
            for split in range(n_splits)
            for name, sizes in settings.items()
            for k in sizes
        )
        title = f"Test macro F1 of {title}, and gains over it; {n_splits} splits"
        harness.show(title, table(pd.concat(scores)))


if __name__ == "__main__":
    main()

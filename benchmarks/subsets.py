"""Does a chosen subset train a better model? python -m benchmarks.subsets DATA."""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import ShuffleSplit
from sklearn.utils.parallel import Parallel, delayed

from benchmarks import harness, subset_models
from skfair_sampling import FairerCoverageSampler, herding, typicality
from skfair_sampling.evaluation import compare
from skfair_sampling.evaluation._intervals import interval
from skfair_sampling.metrics import make_fairness_scorer

# The options were chosen on GoEmotions, tmc2007, yeast and UC Merced, with the splits
# of seed 0. This seed, bibtex and enron had no part in that.
SEED = 2027
SETTINGS = {
    "goemotions": (1041, 2778),
    "bibtex": (331, 1041),
    "enron": (76, 239),
    "tmc2007": (1281, 4026),
    "yeast": (108, 340),
    "ucmerced": (100, 300),
}
SHARED = {"objective": "proportional", "random_share": 0.7}
METHODS = {
    "random": {"random_share": 1.0},
    "paper": {},
    "proportional": {"objective": "proportional"},
    "with random share": SHARED,
    "and typicality": {**SHARED, "priority": typicality},
    "recommended": {**SHARED, "priority": herding},
}


def score_subsets(out, folder, name, k, kind, n_splits):
    """Return the test macro F1 of each method on each split."""
    X, y = harness.resumable(out, subset_models.load, folder, name)
    model, methods, width = subset_models.linear_model(name), METHODS, None
    if kind == "boosting":
        small = subset_models.compressed(X)
        X = sparse.hstack([X, small], "csr") if sparse.issparse(X) else np.hstack([X, small])
        model, width = subset_models.boosting(), small.shape[1]
        methods = {method: METHODS[method] for method in ("random", "recommended")}
    estimators = {
        method: subset_models.OnSubset(FairerCoverageSampler(k, **params), model, width)
        for method, params in methods.items()
    }
    cv = ShuffleSplit(n_splits, test_size=0.2, random_state=SEED)
    scores = compare(
        estimators, X, y, scoring=make_fairness_scorer("macro_f1"), cv=cv, verbose=False
    ).scores
    return scores.assign(data=name, k=k, model=kind)


def table(scores):
    """Lay out gains over the random subset, with intervals for the recommended one."""
    wide = scores.pivot_table("value", ["data", "k", "split"], "estimator", sort=False)
    gains = wide.drop(columns="random").sub(wide["random"], axis=0)

    def row(name, k, base, own):
        reach = "{low:+.3f} to {high:+.3f}".format(**interval(own["recommended"], 0.25))
        means = own.mean().map("{:+.3f}".format)
        return {"data": name, "k": k, "random": base, **means, "95% interval": reach}

    rows = [
        row(name, int(k), wide.loc[own.index, "random"].mean(), own)
        for (name, k), own in gains.groupby(["data", "k"], sort=False)
    ]
    mean = gains.groupby("split").mean()
    rows.append(row("mean", "", np.nan, mean))
    worst = gains.groupby(["data", "k"]).mean().min().map("{:+.3f}".format)
    print(f"\nMean gains, to four places: {mean.mean().round(4).to_dict()}")
    return [*rows, {"data": "worst", "k": "", **worst, "95% interval": ""}]


def main():
    arguments = harness.parser(__doc__).parse_args()
    harness.start(arguments)
    settings = {"yeast": (108,)} if arguments.quick else SETTINGS
    for kind, n_splits in (("linear", 20), ("boosting", 10)):
        n_splits = 2 if arguments.quick else n_splits
        scores = Parallel(arguments.jobs)(
            delayed(harness.resumable)(
                arguments.out, score_subsets, arguments.out, arguments.data, name, k, kind, n_splits
            )
            for name, sizes in settings.items()
            for k in sizes
        )
        title = f"Test macro F1 of a {kind} model, and gains over it; {n_splits} splits"
        harness.show(title, table(pd.concat(scores)))


if __name__ == "__main__":
    main()

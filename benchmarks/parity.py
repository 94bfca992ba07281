"""Measure DEMVClassifierCV's parity, accuracy and time: python -m benchmarks.parity DATA."""

import warnings

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.parallel import Parallel, delayed

from benchmarks import datasets, demv_models, harness
from skfair_sampling import DEMVClassifierCV
from skfair_sampling.evaluation import compare
from skfair_sampling.evaluation._comparison import interval
from skfair_sampling.metrics import make_fairness_scorer

SEEDS = range(100, 110)  # none of these was used to design the search
CHECKED = ("adult", "compas", "law")


def _model(kind, data):
    if kind == "boosting":
        return HistGradientBoostingClassifier(max_iter=40, early_stopping=False, random_state=0)
    if kind == "logistic, blind":
        blind = make_column_transformer(("drop", data.sensitive), remainder="passthrough")
        return make_pipeline(blind, demv_models.logistic())
    return demv_models.logistic()


def score_models(folder, name, kind, seed):
    """Return pooled |SP| and accuracy, untreated, at strength 1 and tuned."""
    data = datasets.tabular(folder, name)
    model = _model(kind, data)
    models = {
        "none": model,
        "strength 1": demv_models.demv(model, data.sensitive, 1.0, seed),
        "tuned": DEMVClassifierCV(model, data.sensitive, random_state=seed, **data.fairness),
    }
    scoring = {
        "abs SP": make_fairness_scorer("neg_statistical_parity", data.sensitive, **data.fairness),
        "accuracy": make_fairness_scorer("accuracy"),
        "strength": lambda fitted, X, y: getattr(fitted, "strength_", np.nan),
    }
    cv = demv_models.folds(seed, 10 if kind == "logistic" else 3)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # empty cells, and spent budgets
        result = compare(models, data.X, data.y, scoring=scoring, cv=cv, verbose=False)
    pooled = result.pooled.set_index(["estimator", "metric"])["value"].abs()
    return {
        **{"data": name, "model": kind},
        **{f"{metric}, {method}": value for (method, metric), value in pooled.items()},
        "strength": result.scores.query("metric == 'strength'")["value"].mean(),
    }


def table(results):
    rows = []
    for (kind, name), runs in results.groupby(["model", "data"], sort=False):
        row = {"model": kind, "data": name, **runs[["abs SP, none", "abs SP, strength 1"]].mean()}
        drop = runs["accuracy, none"] - runs["accuracy, tuned"]
        for title, values in (("abs SP, tuned", runs["abs SP, tuned"]), ("accuracy lost", drop)):
            row[title] = "{mean:.3f} ({low:.3f} to {high:.3f})".format(**interval(values, 0))
        rows.append(row | {"strength": f"{runs['strength'].mean():.2f}"})
    return rows


def timing(folder, name):
    data = datasets.tabular(folder, name)
    model = demv_models.logistic()
    models = {
        "DEMVClassifierCV": DEMVClassifierCV(
            model, data.sensitive, random_state=SEEDS[0], **data.fairness
        ),
        "Exponentiated Gradient": demv_models.Reduction(model, data.sensitive),
    }
    train, _ = next(demv_models.folds(SEEDS[0]).split(data.X))
    X, y = data.X.iloc[train], data.y.iloc[train]
    seconds = {method: harness.cpu_seconds(own.fit, X, y) for method, own in models.items()}
    ours, theirs = seconds.values()
    harness.show(f"CPU seconds to fit nine tenths of {name}", [seconds | {"ratio": ours / theirs}])


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--seeds", type=int, default=len(SEEDS), help="how many seeds to run")
    arguments = parser.parse_args()
    harness.start(arguments)
    settings = [(name, "logistic") for name in datasets.TABULAR]
    settings += [(name, kind) for kind in ("boosting", "logistic, blind") for name in CHECKED]
    seeds = SEEDS[: arguments.seeds]
    if arguments.quick:
        settings, seeds = ([("german", "logistic"), ("german", "logistic, blind")], SEEDS[:2])
    results = Parallel(arguments.jobs)(
        delayed(harness.resumable)(arguments.out, score_models, arguments.data, *setting, seed)
        for setting in settings
        for seed in seeds
    )
    title = f"Pooled out-of-fold results: means over {len(seeds)} seeds, with 95% intervals"
    harness.show(title, table(pd.DataFrame(results)))
    timing(arguments.data, "german" if arguments.quick else "adult")


if __name__ == "__main__":
    main()

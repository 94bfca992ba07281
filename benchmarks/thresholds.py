"""Measure how thresholds do on new rows: python -m benchmarks.thresholds DATA."""

import warnings
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy import sparse, special, stats
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler, normalize

from benchmarks import datasets, harness
from skfair_sampling import PerLabelThresholdClassifier, tune_thresholds
from skfair_sampling.exceptions import UntunedThresholdWarning

# The method's constants were chosen on the first three.
SETS = ("yeast", "bibtex", "tmc2007", "enron", "delicious", "goemotions")
MODELS = ("ridge", "logistic", "extra trees")
FIRST_SEED = 8100  # of the published figures, so try out changes of the method on others
SEEDS = range(FIRST_SEED, FIRST_SEED + 5)
N_DRAWS = 4  # of tuning rows, for each fitted model
CONFIDENCE = 0.9


def split(folder, name, seed, most_training):
    """Return training features and labels, then new ones. Labels have three training rows."""
    X, y = datasets.features(folder, name), datasets.label_matrix(folder, name).astype(int)
    rng = np.random.default_rng(seed)
    if name == "delicious":
        y = y[:, rng.choice(y.shape[1], 100, replace=False)]
    order, n_training = rng.permutation(len(y)), min(most_training, len(y) // 2)
    train, new = order[:n_training], order[n_training : n_training + 8000]
    if name == "goemotions":
        X = TfidfVectorizer(min_df=2, sublinear_tf=True).fit(X[train]).transform(X)
    y = y[:, y[train].sum(axis=0) >= 3]
    return X[train], y[train], X[new], y[new]


def model_scores(folder, name, seed):
    """Return the labels of new rows, and each model's scores for them."""
    X, y, new_X, new_y = split(folder, name, seed, 4000)
    # Counts of words need a stronger penalty than features of length 1.
    ridge = Ridge(1 if name in ("yeast", "goemotions") else 30)
    logistic = OneVsRestClassifier(LogisticRegression(solver="liblinear", random_state=seed))
    # On 0/1 labels these are the classifier's trees and probabilities, in less memory.
    trees = ExtraTreesRegressor(50, max_features="sqrt", random_state=seed)
    dense, new_dense = (rows.toarray() if sparse.issparse(rows) else rows for rows in (X, new_X))
    scores = (
        ridge.fit(dense, 2 * y - 1).predict(new_dense),
        logistic.fit(X, y).predict_proba(new_X),
        trees.fit(X, y).predict(new_X),
    )
    return new_y > 0, dict(zip(MODELS, scores, strict=True))


def macro_f1(y, flagged):
    """Return the mean F1 of the labels that some row has."""
    positives = y.sum(axis=0)
    f1 = 2 * (y & flagged).sum(axis=0) / np.maximum(positives + flagged.sum(axis=0), 1)
    return f1[positives > 0].mean()


def micro_f1(y, flagged):
    return 2 * (y & flagged).sum() / (y.sum() + flagged.sum())


def sets_and_seeds(arguments):
    return product(SETS[:1], SEEDS[:2]) if arguments.quick else product(SETS, SEEDS)


def by_data(runs):
    """Divide runs by data set, and add the sets that no constant was chosen on, and all."""
    parts = dict(iter(runs.groupby("data", sort=False)))
    parts |= {"not used to choose": runs[runs["data"].isin(SETS[3:])], "all": runs}
    return [(name, part) for name, part in parts.items() if len(part)]


def signed(values):
    """Write a mean with its 95% interval."""
    margin = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{np.mean(values):+.4f} ± {margin:.4f}"


def gain(runs, ours, theirs):
    """Write the mean difference of two columns. The seeds are the independent draws."""
    return signed((runs[ours] - runs[theirs]).groupby(runs["seed"]).mean())


def gains(arguments):
    records = []
    for name, seed in sets_and_seeds(arguments):
        y, by_model = harness.resumable(arguments.out, model_scores, arguments.data, name, seed)
        rng = np.random.default_rng([seed, 1])
        for n_rows in [200, 1000][: 1 if len(y) < 2000 else 2] * N_DRAWS:
            tune, test = np.split(rng.permutation(len(y)), [n_rows])
            for model, scores in by_model.items():
                # The paper's grid is for probabilities. Ridge gets its search over all scores.
                default, plain = (0, "all") if model == "ridge" else (0.5, "paper")
                thresholds = [default] + [
                    tune_thresholds(y[tune], scores[tune], thresholds=method)
                    for method in (plain, "auto")
                ]
                f1 = [macro_f1(y[test], scores[test] >= threshold) for threshold in thresholds]
                records.append((n_rows, name, model, seed, *f1))
    columns = ["rows", "data", "model", "seed", "untuned", "paper", "auto"]
    for n_rows, runs in pd.DataFrame(records, columns=columns).groupby("rows"):
        table = [
            {
                "data": name,
                **part[["untuned", "paper", "auto"]].mean(),
                "gain": gain(part, "auto", "paper"),
                **{model: gain(one, "auto", "paper") for model, one in part.groupby("model")},
            }
            for name, part in by_data(runs)
        ]
        harness.show(f"Macro F1 on new rows, with {n_rows:,} tuning rows", table)


class LabelColumns(sparse.csc_matrix):
    """Labels for LibMultiLabel 0.10, which counts their rows along an axis 2 that SciPy refuses."""

    def sum(self, axis=None, **options):
        """Sum, taking axis 2 to mean over the rows."""
        return super().sum(0 if axis == 2 else axis, **options)


def libmultilabel_scores(folder, name, seed):
    """Return LibMultiLabel's thresholds, and its scores of held-out and of new rows."""
    from libmultilabel import linear

    X, y, new_X, new_y = split(folder, name, seed, 2000)
    X, new_X = (sparse.csr_matrix(normalize(rows), dtype=float) for rows in (X, new_X))
    labels, options = sparse.csr_matrix(y), {"options": "-m 1", "verbose": False}
    np.random.seed(seed)  # noqa: NPY002  (it draws its folds from the global generator)
    model = linear.train_thresholding(LabelColumns(y), X, **options)
    # It tunes on three folds, so we do too. Its thresholds are added to the scores.
    held_out, fold = np.empty(y.shape), np.arange(len(y)) % 3
    for k in range(3):
        fitted = linear.train_1vsrest(labels[fold != k], X[fold != k], **options)
        held_out[fold == k] = fitted.predict_values(X[fold == k])
    new_scores = model.predict_values(new_X) - model.thresholds
    return -model.thresholds, (y, held_out), (new_y > 0, new_scores)


def libmultilabel(arguments):
    records = []
    for name, seed in sets_and_seeds(arguments):
        theirs, tuning, (y, scores) = harness.resumable(
            arguments.out, libmultilabel_scores, arguments.data, name, seed
        )
        decisions = scores >= theirs, scores >= tune_thresholds(*tuning)
        # Its thresholds are for the sum of both averages, and ours for the first alone.
        for average, f1 in (("Macro", macro_f1), ("Micro", micro_f1)):
            records.append((average, name, seed, *(f1(y, flagged) for flagged in decisions)))
    columns = ["average", "data", "seed", "LibMultiLabel", "auto"]
    for average, runs in pd.DataFrame(records, columns=columns).groupby("average"):
        table = [
            {"data": name, **part[columns[3:]].mean(), "gain": gain(part, "auto", "LibMultiLabel")}
            for name, part in by_data(runs)
        ]
        harness.show(f"{average} F1 on new rows, on LibMultiLabel's linear scores", table)


def cost(arguments):
    shapes = [(100_000, 100), (100_000, 1000), (1000, 5000)]
    table = []
    for n_rows, n_labels in [(2000, 10)] if arguments.quick else shapes:
        rng = np.random.default_rng(0)
        scores = rng.standard_normal((n_rows, n_labels), dtype=np.float32)
        scores *= 2
        scores -= np.linspace(2, 7, n_labels, dtype=np.float32)
        special.expit(scores, out=scores)
        y = rng.random(scores.shape, dtype=np.float32) < scores
        seconds = pd.DataFrame(
            {
                method: harness.cpu_seconds(tune_thresholds, y, scores, thresholds=method)
                for method in ("auto", "all", "paper")
            }
            for _ in range(3)
        )
        record = {"rows": n_rows, "labels": n_labels, **seconds.median()}
        for plain in ("all", "paper"):
            low, middle, high = np.sort(seconds["auto"] / seconds[plain])
            record[f"over {plain}"] = f"{middle:.2f} ({low:.2f} to {high:.2f})"
        table.append(record)
    harness.show("CPU seconds of tune_thresholds: the median and range of three runs", table)


def simulated_fit(kind, objective, target, seed):
    """Tune on normal scores of a label of one row in ten, whose true rates are known."""
    rng = np.random.default_rng([seed, 2])
    n_draws = 1000 if objective == "recall" else 3000
    y, noise, options = rng.random(n_draws) < 0.1, rng.normal(size=n_draws), {}
    if kind == "uneven weights":
        options["sample_weight"] = rng.lognormal(size=n_draws)
    elif kind == "thinned negatives":
        kept = y | (rng.random(n_draws) < 0.2)
        y, noise, options["sample_weight"] = y[kept], noise[kept], np.where(y[kept], 1, 5)
    elif kind == "related rows":
        patient = options["groups"] = np.repeat(np.arange(n_draws), rng.geometric(0.25, n_draws))
        y, noise = y[patient], 0.9 * noise[patient] + 0.19**0.5 * rng.normal(size=len(patient))
    options |= {"objective": objective, "target": target}

    def rate(confidence):
        threshold = tune_thresholds(y, 2 * y + noise, confidence=confidence, **options)[0]
        recall, false_alarms = special.ndtr([2 - threshold, -threshold])
        return recall if objective == "recall" else recall / (recall + 9 * false_alarms)

    return rate


def adult_fit(data, model, objective, target, seed):
    """Tune the classifier on rows of Adult with 100 or 400 positives, and test on 10,000 others."""
    X, y = data
    order = np.random.default_rng([seed, 3]).permutation(len(y))
    n_rows = np.searchsorted(y[order].cumsum(), 100 if objective == "recall" else 400) + 1
    train, test = order[:n_rows], order[-10_000:]

    def rate(confidence):
        tuned = PerLabelThresholdClassifier(
            model, objective=objective, target=target, confidence=confidence, random_state=seed
        ).fit(X[train], y[train])
        if objective == "recall":
            return tuned.predict(X[test[y[test]]]).mean()
        return y[test][tuned.predict(X[test])].mean()

    return rate


def target_record(fit, objective, target, n_fits, with_baseline=True):
    """Sum up many fits. Those that warn of too few rows are counted, and left out."""
    rates, aimed = [], []
    for seed in range(FIRST_SEED, FIRST_SEED + n_fits):
        rate = fit(objective, target, seed)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UntunedThresholdWarning)
            reached = rate(CONFIDENCE)
        if not any("nearest" in str(warning.message) for warning in caught):
            rates.append(reached)
        if with_baseline:
            aimed.append(rate(None) >= target)
    met = stats.binomtest(int(np.sum(np.array(rates) >= target)), len(rates))
    low, high = met.proportion_ci(method="wilson")
    return {
        "target": f"{objective} {target}",
        "warned": f"{1 - len(rates) / n_fits:.0%}",
        "met": f"{met.statistic:.0%} ({low:.0%} to {high:.0%})",
        "above by": signed(np.array(rates) - target),
        "met with None": f"{np.mean(aimed):.0%}" if aimed else "",
    }


def targets(arguments):
    goals = [("recall", 0.8), ("recall", 0.9), ("precision", 0.7)]
    kinds = "independent rows", "uneven weights", "thinned negatives", "related rows"
    n_fits = 10 if arguments.quick else 1000
    table = [
        {"rows": kind, **target_record(partial(simulated_fit, kind), *goal, n_fits)}
        for kind in kinds
        for goal in goals
    ]
    harness.show("Targets on new rows, in simulation", table)


def refits(arguments):
    adult = datasets.tabular(arguments.data, "adult")
    data = StandardScaler().fit_transform(adult.X), (adult.y == adult.pos_label).to_numpy()
    models = {
        "logistic regression": LogisticRegression(C=0.1, solver="liblinear"),
        "random forest": RandomForestClassifier(20, min_samples_leaf=3, random_state=0),
        "neighbours": KNeighborsClassifier(25, weights="distance"),
    }
    n_fits = 3 if arguments.quick else 150
    table = [
        {"model": name, **target_record(partial(adult_fit, data, model), *goal, n_fits, False)}
        for name, model in models.items()
        for goal in [("recall", 0.9), ("precision", 0.6)]
    ]
    harness.show("Targets on new rows of Adult, after the refit", table)


def main():
    parts = [gains, libmultilabel, cost, targets, refits]
    arguments, chosen = harness.choose(harness.parser(__doc__), parts)
    warnings.simplefilter("ignore", UntunedThresholdWarning)
    for part in chosen:
        part(arguments)


if __name__ == "__main__":
    main()

"""Time every public call beside a peer or a plain baseline. `benchmarks.speed` runs this.

Each function here takes the inputs, and yields a name, our call, the baseline's name and its call.
"""

import warnings
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
from fairlearn import metrics as fairlearn
from fairlearn.postprocessing import ThresholdOptimizer
from imblearn.over_sampling import RandomOverSampler
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from iterstrat import ml_stratifiers as iterstrat
from sklearn import metrics as sk
from sklearn import model_selection as selection
from sklearn.cluster import MiniBatchKMeans
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

import skfair_sampling as ours
from benchmarks import harness
from skfair_sampling import evaluation, metrics, model_selection

SIZES = {"small": 2_000, "large": 100_000}


def inputs(n, seed=2027):
    """Make up people with text columns and weights, three rows to a patient, and 20 labels."""
    rng = np.random.default_rng(seed)
    people = pd.DataFrame(
        {
            "sex": rng.choice(["female", "male"], n),
            "region": rng.choice(["north", "south", "east"], n, p=[0.5, 0.3, 0.2]),
        }
    )
    X = np.column_stack([people["sex"] == "male", rng.normal(size=(n, 15))])
    score = 1 / (1 + np.exp(0.5 - X[:, 1] - 0.7 * X[:, 0]))
    logits = X[:, 1:] @ rng.normal(0, 0.4, (15, 20)) + np.linspace(-0.5, -4, 20)
    chances = 1 / (1 + np.exp(-logits))
    Y = (rng.random((n, 20)) < chances).astype(int)
    return SimpleNamespace(
        n=n,
        X=X,
        people=people,
        frame=pd.concat([people, pd.DataFrame(X).add_prefix("x")], axis=1),
        y=(rng.random(n) < score).astype(int),
        score=score,
        predicted=(score > 0.5).astype(int),
        Y=Y,
        unknown=np.where(rng.random(Y.shape) < 0.02, np.nan, Y),
        chances=chances,
        weights=rng.exponential(size=n),
        patient=pd.Series([f"P-{i:07d}" for i in rng.integers(n // 3, size=n)]),
    )


def samplers(d):
    peer = "RandomUnderSampler"
    under = partial(RandomUnderSampler().fit_resample, d.frame, d.y)
    demv = partial(ours.DEMVSampler(["sex", "region"], random_state=0).fit_resample, d.frame, d.y)
    yield "DEMVSampler, on text columns", demv, peer, under
    yield "DEMVSampler, with weights", partial(demv, sample_weight=d.weights), peer, under

    coverage = ours.FairerCoverageSampler(0.1, random_state=0)
    yield (
        "FairerCoverageSampler, on classes",
        partial(coverage.fit_resample, d.frame, d.y),
        peer,
        under,
    )
    fit = partial(OneVsRestClassifier(LogisticRegression()).fit, d.X, d.Y)
    one_fit = "one fit of a linear model to all rows"
    plain = partial(coverage.fit_resample, d.frame, d.Y)
    yield "FairerCoverageSampler, on labels", plain, one_fit, fit
    unknown = partial(coverage.fit_resample, d.frame, d.unknown)
    yield "The same, with unknown labels", unknown, "the same with none", plain
    subsets = [{(row, label) for label in np.flatnonzero(own)} for row, own in enumerate(d.Y)]
    colours = {element: element[1] for subset in subsets for element in subset}
    s = coverage.fit(d.X, d.Y).s_
    cover = partial(ours.fairer_cover, subsets, colours, k=d.n // 10, s=s)
    yield "fairer_cover", cover, "the sampler on the same problem", plain
    herding = partial(ours.HerdingSampler(200, random_state=0).fit_resample, d.X, d.Y)
    k_means = partial(MiniBatchKMeans(200, random_state=0).fit, d.X)
    yield "HerdingSampler, for 200 rows", herding, "MiniBatchKMeans", k_means
    for priority in (ours.herding, ours.typicality):
        yield priority.__name__, partial(priority, d.X, d.Y), one_fit, fit


def splits(d):
    def all_of(splitter, y, groups=None):
        return lambda: list(splitter.split(d.X, y, groups))

    split = partial(model_selection.stratified_split, sizes=(0.8, 0.2), random_state=0)
    plain = partial(selection.train_test_split, np.arange(d.n), stratify=d.y)
    yield "stratified_split, on classes", partial(split, d.y), "train_test_split", plain
    yield (
        "The same, on bands of a number",
        partial(split, d.score, bins=5),
        "train_test_split",
        plain,
    )
    on_labels = partial(split, d.Y)
    yield "The same, on unknown labels", partial(split, d.unknown), "the same with none", on_labels
    fixed = np.where(np.arange(d.n) < d.n // 2, np.arange(d.n) % 5 == 0, -1)
    yield (
        "The same, with fixed rows",
        partial(on_labels, fixed=fixed),
        "the same with none",
        on_labels,
    )
    linked = partial(model_selection.related_rows, d.patient)
    yield "related_rows, on text", linked, "pandas.factorize", partial(pd.factorize, d.patient)
    peer = "iterative-stratification"
    yield (
        "MultilabelStratifiedShuffleSplit",
        all_of(model_selection.MultilabelStratifiedShuffleSplit(1, test_size=0.2), d.Y),
        peer,
        all_of(iterstrat.MultilabelStratifiedShuffleSplit(1, test_size=0.2), d.Y),
    )
    yield (
        "MultilabelStratifiedKFold",
        all_of(model_selection.MultilabelStratifiedKFold(5), d.Y),
        peer,
        all_of(iterstrat.MultilabelStratifiedKFold(5), d.Y),
    )
    yield (
        "MultilabelStratifiedGroupKFold",
        all_of(model_selection.MultilabelStratifiedGroupKFold(5), d.Y, d.patient),
        "StratifiedGroupKFold, on one class",
        all_of(selection.StratifiedGroupKFold(5), d.y, d.patient),
    )


def classifiers(d):
    model, demv = LogisticRegression(), ours.DEMVSampler(0, random_state=0)
    yield (
        "ResampledClassifier",
        partial(ours.ResampledClassifier(demv, model).fit, d.X, d.y),
        "a pipeline with RandomOverSampler",
        partial(make_pipeline(RandomOverSampler(), model).fit, d.X, d.y),
    )
    tuner = partial(ours.PerLabelThresholdClassifier(model, cv=5, random_state=0).fit, d.X, d.y)
    tuned = partial(selection.TunedThresholdClassifierCV(model, scoring="f1").fit, d.X, d.y)
    yield "PerLabelThresholdClassifier", tuner, "TunedThresholdClassifierCV", tuned
    related = partial(tuner, groups=d.patient)
    yield "The same, with related rows", related, "TunedThresholdClassifierCV", tuned
    yield (
        "tune_thresholds, on 20 labels",
        partial(ours.tune_thresholds, d.Y, d.chances),
        "precision_recall_curve",
        lambda: list(map(sk.precision_recall_curve, d.Y.T, d.chances.T)),
    )
    optimizer = ThresholdOptimizer(estimator=model, predict_method="predict_proba")
    for blind in (False, True):
        fair = ours.FairThresholdClassifier(model, 0, blind=blind, random_state=0)
        yield (
            "FairThresholdClassifier" + ", blind" * blind,
            partial(fair.fit, d.X, d.y),
            "fairlearn's ThresholdOptimizer",
            partial(optimizer.fit, d.X, d.y, sensitive_features=d.X[:, 0]),
        )
    strengths = [0, 0.5, 1, 1.5]
    search = selection.GridSearchCV(
        make_pipeline(demv, model), {"demvsampler__strength": strengths}
    )
    yield (
        "DEMVClassifierCV",
        partial(ours.DEMVClassifierCV(model, 0, strengths=strengths, cv=5).fit, d.X, d.y),
        "GridSearchCV over the same strengths",
        partial(search.fit, d.X, d.y),
    )


def scores(d):
    def on_people(function, **options):
        return partial(function, d.y, d.predicted, sensitive_features=d.people, **options)

    def frame(**functions):
        return partial(
            fairlearn.MetricFrame,
            metrics=functions,
            y_true=d.y,
            y_pred=d.predicted,
            sensitive_features=d.people,
        )

    peers = {
        metrics.statistical_parity: fairlearn.demographic_parity_difference,
        metrics.disparate_impact: fairlearn.demographic_parity_ratio,
        metrics.equal_opportunity: fairlearn.equal_opportunity_difference,
        metrics.equalized_odds: fairlearn.equalized_odds_difference,
        metrics.zero_one_loss_difference: fairlearn.zero_one_loss_difference,
    }
    for function, peer in peers.items():
        yield function.__name__, on_people(function), "fairlearn", on_people(peer)
    many = {"sensitive_features": np.arange(d.n) % 200}
    own, peer = (on_people(f) for f in (metrics.equalized_odds, peers[metrics.equalized_odds]))
    yield "equalized_odds, 200 groups", partial(own, **many), "fairlearn", partial(peer, **many)
    rates = frame(
        selected=fairlearn.selection_rate,
        hits=fairlearn.true_positive_rate,
        alarms=fairlearn.false_positive_rate,
    )
    yield "group_table", on_people(metrics.group_table), "MetricFrame", rates
    flagged = (d.chances > 0.3).astype(int)
    f1 = partial(sk.f1_score, d.Y, flagged, average=None)
    yield "macro_f1, label_report", partial(metrics.label_report, d.Y, flagged), "f1_score", f1
    unknown = partial(metrics.label_report, d.unknown, flagged)
    yield "The same, with unknown labels", unknown, "f1_score", f1
    fitted = LogisticRegression().fit(d.X, d.y)
    scorer = metrics.make_fairness_scorer(sk.precision_score)
    yield (
        "make_fairness_scorer(precision_score)",
        partial(scorer, fitted, d.X, d.y, sensitive_features=d.people),
        "MetricFrame",
        frame(precision=sk.precision_score),
    )

    def audited(**options):
        return on_people(evaluation.audit, **options)().check(min_disparate_impact=0.8)

    bare = "MetricFrame, with no intervals"
    yield "audit and check", audited, bare, rates
    survey = partial(audited, sample_weight=d.weights, groups=d.patient)
    yield "The same, with weights and related rows", survey, bare, rates
    yield (
        "evaluate, on 20 labels",
        partial(evaluation.evaluate, d.Y, d.chances),
        "its two metrics in scikit-learn, with no intervals",
        lambda: [f(d.Y, d.chances) for f in (sk.roc_auc_score, sk.average_precision_score)],
    )


def comparisons(d):
    plain = {"a": LogisticRegression(), "b": LogisticRegression(C=0.01)}
    by_label = {name: OneVsRestClassifier(model) for name, model in plain.items()}
    uses = {
        "accuracy": (plain, d.y, "accuracy", None),
        "the six scorers": (plain, d.y, metrics.fairness_scorers(0), None),
        "related rows": (plain, d.y, "accuracy", d.patient),
        "20 labels": (by_label, d.Y, metrics.make_fairness_scorer("macro_f1"), None),
    }
    for use, (models, y, scoring, groups) in uses.items():
        options = {"scoring": scoring, "groups": groups}
        cv = 5 if groups is None else selection.GroupKFold(5)
        each = partial(selection.cross_validate, X=d.X, y=y, cv=cv, **options)
        yield (
            f"compare, with {use}",
            partial(evaluation.compare, models, d.X, y, verbose=False, **options),
            "cross_validate",
            lambda each=each, models=models: list(map(each, models.values())),
        )


def best_seconds(call, repeats):
    """Return the least processor time of some calls, of which a slow one is made only once."""
    times = [harness.cpu_seconds(call)]
    while len(times) < repeats and sum(times) < 1:
        times.append(harness.cpu_seconds(call))
    return min(times)


def every_call(folder, quick):
    rows, baselines = {}, {}
    for size, n in ({"small": 600} if quick else SIZES).items():
        made = inputs(n)
        for kind in (samplers, splits, classifiers, scores, comparisons):
            for place, (name, call, baseline, their_call) in enumerate(kind(made)):
                with warnings.catch_warnings(action="ignore"):
                    own = best_seconds(call, 1 if quick else 5)
                    if their_call not in baselines:
                        baselines[their_call] = best_seconds(their_call, 1 if quick else 5)
                row = rows.setdefault((kind, place), {"call": name, "baseline": baseline})
                row[f"{size}: ms"] = round(1000 * own)
                row[f"{size}: ratio"] = f"{own / baselines[their_call]:.2f}"
    harness.show("Every call; processor time, and its ratio to the baseline's", list(rows.values()))

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_difference
from fairlearn.postprocessing import ThresholdOptimizer
from imblearn.pipeline import make_pipeline
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_iris, make_multilabel_classification
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score, precision_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    StratifiedKFold,
    cross_val_predict,
    cross_val_score,
    cross_validate,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from skfair_sampling import (
    DEMVSampler,
    FairerCoverageSampler,
    FairThresholdClassifier,
    PerLabelThresholdClassifier,
)
from skfair_sampling.evaluation import compare, fairest_within
from skfair_sampling.evaluation._comparison import interval
from skfair_sampling.exceptions import InputError, UntunedThresholdWarning
from skfair_sampling.metrics import fairness_scorers, make_fairness_scorer


def models(columns=0):
    fair = make_pipeline(DEMVSampler(columns, random_state=0), LogisticRegression())
    return {"plain": LogisticRegression(), "fair": fair}


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_scores_are_those_of_cross_val_score(hiring, n_jobs):
    scoring = fairness_scorers(0) | {"auc": "roc_auc"}
    scores = compare(
        models(), *hiring, scoring=scoring, cv=StratifiedKFold(4), n_jobs=n_jobs
    ).scores
    assert list(scores) == ["estimator", "split", "metric", "value"]
    assert len(scores) == 2 * 4 * 7
    for (name, metric), values in scores.groupby(["estimator", "metric"])["value"]:
        assert_array_equal(
            values, cross_val_score(models()[name], *hiring, scoring=scoring[metric], cv=4)
        )


@pytest.mark.parametrize(
    ("scoring", "names"),
    [
        (None, {"score"}),
        ("f1", {"f1"}),
        (["f1", "recall"], {"f1", "recall"}),
        (make_fairness_scorer("macro_f1"), {"macro_f1"}),
        (lambda model, X, y: {"rows": len(y)}, {"rows"}),
    ],
)
def test_every_form_of_scoring_names_its_metrics(hiring, scoring, names):
    assert set(compare(models(), *hiring, scoring=scoring, cv=2).scores["metric"]) == names


def test_even_unseeded_folds_are_shared(hiring):
    twins = dict.fromkeys("ab", LogisticRegression())
    difference = compare(twins, *hiring, cv=KFold(shuffle=True)).differences
    assert difference[["mean", "low", "high"]].to_numpy().tolist() == [[0, 0, 0]]


def test_differences_have_the_corrected_interval(hiring):
    groups = np.arange(600) % 5
    result = compare(models(), *hiring, cv=GroupKFold(5), groups=groups, baseline="fair")
    plain, fair = result.scores["value"].to_numpy().reshape(2, 5)
    error = np.sqrt((1 / 5 + 120 / 480) * np.var(plain - fair, ddof=1))
    assert_allclose(
        result.differences[["low", "high"]],
        [stats.t.interval(0.95, 4, np.mean(plain - fair), error)],
    )
    assert_allclose(result.summary["mean"], [plain.mean(), fair.mean()])


def test_undefined_folds_are_counted_out():
    assert interval([1, np.nan, 3], 0.25)["splits"] == 2
    assert np.isnan(interval([1], 0.25)["low"])


@pytest.mark.parametrize("columns", [0, None])
@pytest.mark.usefixtures("routing")
def test_group_metrics_are_pooled(hiring, columns):
    X, y = hiring
    params = {"sensitive_features": X[:, 0]} if columns is None else None
    options = {"scoring": fairness_scorers(columns), "params": params, "cv": StratifiedKFold()}
    result = compare(models(columns), X, y, **options)
    predicted = cross_val_predict(models()["fair"], X, y)
    pooled = result.pooled.set_index(["estimator", "metric"])["value"]
    expected = demographic_parity_difference(y, predicted, sensitive_features=X[:, 0])
    assert pooled["fair", "neg_statistical_parity"] == pytest.approx(-expected)
    rates = result.by_group.query("estimator == 'fair'")["selection_rate"]
    assert_allclose(rates, pd.Series(predicted).groupby(X[:, 0]).mean())


def test_labels_are_reported_rarest_first(tags):
    model = make_pipeline(FairerCoverageSampler(random_state=0), KNeighborsClassifier())
    result = pickle.loads(pickle.dumps(compare({"fair": model}, *tags, cv=KFold())))
    assert_allclose(
        result.by_label["f1"],
        f1_score(tags[1], cross_val_predict(model, *tags), average=None)[::-1],
    )
    assert "fair" in repr(result)


def test_a_failure_is_reported_by_name(hiring):
    with pytest.raises(RuntimeError, match="'fair' failed on split 0.*position 9"):
        compare(models(9), *hiring)
    with pytest.raises(ValueError, match="Did you mean 'plain'"):
        compare(models(), *hiring, baseline="Plain")
    with config_context(enable_metadata_routing=True), pytest.raises(InputError, match="wieght"):
        compare(models(), *hiring, params={"sample_wieght": np.ones(600)})
    with pytest.raises(InputError, match="'sensitive_features', which no estimator or scorer"):
        compare({"a": LogisticRegression()}, *hiring, params={"sensitive_features": hiring[1]})


def test_only_long_runs_show_progress(hiring, capsys, monkeypatch):
    monkeypatch.setattr("skfair_sampling.evaluation._compare._QUIET_SECONDS", 1e9)
    compare(models(), *hiring)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr("skfair_sampling.evaluation._compare._QUIET_SECONDS", 0)
    compare(models(), *hiring)
    assert "10/10" in capsys.readouterr().err


@pytest.mark.parametrize("drop", [0, 0.03, 1])
def test_fairest_within_refits_the_fairest_that_is_good_enough(hiring, drop):
    grid = {"demvsampler__strength": [0, 0.5, 1, 1.5]}
    search = GridSearchCV(
        models()["fair"], grid, scoring=fairness_scorers(0), refit=fairest_within(drop)
    )
    results = pd.DataFrame(pickle.loads(pickle.dumps(search.fit(*hiring))).cv_results_)
    allowed = results[results["mean_test_accuracy"] >= results["mean_test_accuracy"].max() - drop]
    assert search.best_index_ == allowed["mean_test_neg_statistical_parity"].idxmax()


def test_a_search_with_that_rule_has_a_score(hiring):
    options = {"scoring": fairness_scorers(0), "refit": fairest_within(), "cv": 2}
    search = GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, **options).fit(*hiring)
    assert search.score(*hiring) == search.best_estimator_.score(*hiring)


def test_fairest_within_never_takes_nan():
    rule = fairest_within(0.1, score="a", fairness="f")
    assert rule({"mean_test_a": [np.nan, 0.8, 0.8], "mean_test_f": [0, np.nan, -1]}) == 2
    with pytest.raises(ValueError, match="not NaN"):
        rule({"mean_test_a": [np.nan], "mean_test_f": [0]})
    with pytest.raises(ValueError, match="no scorer 'a'"):
        rule({"mean_test_score": [1]})


@pytest.mark.parametrize("routed", [False, True])
def test_groups_reach_inner_folds_as_in_cross_validate(routed):
    X, y = make_multilabel_classification(300, random_state=0)
    patient, plain = np.arange(300) // 2, KNeighborsClassifier()
    model = PerLabelThresholdClassifier(plain, cv=GroupKFold(3))
    given = {"scoring": "f1_macro", "cv": GroupKFold(3), "params": {"groups": patient}}
    given |= {} if routed else {"groups": patient}
    with config_context(enable_metadata_routing=routed), warnings.catch_warnings():
        warnings.simplefilter("ignore", UntunedThresholdWarning)
        scores = compare({"tuned": model, "plain": plain}, X, y, **given).scores
        expected = cross_validate(model, X, y, **given)["test_score"]
    assert scores["value"][:3].tolist() == expected.tolist()


@pytest.mark.filterwarnings("ignore:::fairlearn.*")
@pytest.mark.parametrize("source", ["columns", "params", "routed"])
def test_fairlearns_threshold_optimizer_runs(hiring, source):
    X, y = hiring[0].astype(np.float32), hiring[1]
    fair = ThresholdOptimizer(estimator=LogisticRegression(), predict_method="predict_proba")
    scoring = {**fairness_scorers(None if source == "routed" else 0), "f1": "f1"}
    params = {} if source == "columns" else {"sensitive_features": X[:, 0]}
    with config_context(enable_metadata_routing=source == "routed"):
        result = compare(
            {"plain": LogisticRegression(), "fair": fair},
            X,
            y,
            scoring=scoring,
            params=params,
            cv=2,
        )
    gaps = -result.pooled.query("metric == 'neg_statistical_parity'")["value"].to_numpy()
    assert gaps[0] > 0.3 > 0.1 > gaps[1]
    scores = result.scores.pivot(index=["estimator", "split"], columns="metric", values="value")
    assert (scores["accuracy"] - 1).tolist() == pytest.approx(scores["neg_zero_one_loss"].tolist())


def test_all_scorers_share_one_prediction(hiring):
    calls = []

    class Counted(LogisticRegression):
        def predict(self, X):
            calls.append(len(X))
            return super().predict(X)

    compare({"a": Counted()}, *hiring, scoring={**fairness_scorers(0), "f1": "f1"}, cv=3)
    assert calls == [200] * 3


def test_the_top_share_is_pooled(hiring):
    scorer = make_fairness_scorer("disparate_impact", 0, selection_rate=0.1)
    rates = compare({"a": LogisticRegression()}, *hiring, scoring=scorer).by_group
    assert np.average(rates["selection_rate"], weights=rates["size"]) == pytest.approx(0.1)


def test_our_scorers_are_explained_under_any_name(hiring, tmp_path):
    scoring = {"gap": make_fairness_scorer("neg_statistical_parity", 0), "accuracy": "roc_auc"}
    compare({"a": LogisticRegression()}, *hiring, scoring=scoring, cv=2).to_html(tmp_path / "r")
    page = (tmp_path / "r").read_text("utf-8")
    assert "<dt>gap</dt>\n<dd>How much more often one group" in page
    assert "<dt>accuracy</dt>\n<dd>The chance that a row with the outcome" in page


@pytest.mark.filterwarnings("ignore::skfair_sampling.exceptions.UntunedThresholdWarning")
def test_lists_of_labels_are_compared_though_a_fold_never_learns_one():
    X = np.tile(np.eye(2), (30, 1))
    y = pd.Series([["elm"], ["oak"]] * 29 + [["ash", "elm"], ["oak"]])
    model = PerLabelThresholdClassifier(KNeighborsClassifier())
    result = compare({"m": model}, X, y, scoring=make_fairness_scorer("macro_f1"), cv=KFold(3))
    assert result.scores["value"].iloc[-1] == pytest.approx(2 / 3)
    f1 = result.by_label.set_index("label")["f1"]
    assert f1.to_dict() == {"ash": 0, "elm": 1, "oak": 1}


def test_a_pipeline_that_decides_by_routed_groups_gets_every_score(hiring):
    X, y = hiring
    fair = FairThresholdClassifier(LogisticRegression(), random_state=0)
    options = {
        "scoring": fairness_scorers(),
        "params": {"sensitive_features": X[:, 0]},
        "cv": KFold(2),
    }
    with config_context(enable_metadata_routing=True):
        alone = cross_validate(fair, X, y, error_score="raise", **options)
        piped = cross_validate(make_pipeline(fair), X, y, error_score="raise", **options)
        scores = compare({"piped": make_pipeline(fair)}, X, y, **options).scores
    for metric, own in scores.groupby("metric")["value"]:
        assert_allclose([own, piped[f"test_{metric}"]], [alone[f"test_{metric}"]] * 2)


@pytest.mark.parametrize("routed", [False, True])
def test_weights_reach_the_fit_and_with_routing_the_scores(hiring, routed):
    (X, y), weights = hiring, np.random.default_rng(0).exponential(size=600)
    scoring = {"accuracy": "accuracy", "gap": make_fairness_scorer("neg_statistical_parity", 0)}
    with config_context(enable_metadata_routing=routed):
        model = LogisticRegression()
        model = model.set_fit_request(sample_weight=True) if routed else model
        result = compare(
            {"a": model},
            X,
            y,
            scoring=scoring,
            params={"sample_weight": weights},
            cv=StratifiedKFold(),
        )
    predicted = cross_val_predict(LogisticRegression(), X, y, params={"sample_weight": weights})
    weights = weights if routed else np.ones(600)
    gap = demographic_parity_difference(
        y, predicted, sensitive_features=X[:, 0], sample_weight=weights
    )
    assert result.pooled["value"].item() == pytest.approx(-gap)
    _, test = next(StratifiedKFold().split(X, y))
    first = np.average((predicted == y)[test], weights=weights[test])
    assert result.scores["value"][0] == pytest.approx(first)


def test_unknown_labels_count_as_neither_right_nor_wrong(tags):
    X, y = tags[0], tags[1][:, :3].astype(float)
    y[np.random.default_rng(0).random(y.shape) < 0.2] = np.nan

    class Fixed(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            return self

        def predict(self, X):
            return (X[:, :3] > 0).astype(int)

    scorer = make_fairness_scorer("macro_f1")
    result = compare({"fixed": Fixed()}, X, y, scoring=scorer, groups=np.arange(400) // 2)
    known = ~np.isnan(y)
    f1 = [f1_score(y[known[:, j], j], X[known[:, j], j] > 0) for j in range(3)]
    assert_allclose(result.by_label.sort_values("label")["f1"], f1)
    value, low, high = result.pooled[["value", "low", "high"]].iloc[0]
    assert low < value == pytest.approx(np.mean(f1))
    assert value < high


def test_the_findings_lead_with_the_pooled_disparities(hiring):
    result = compare(models(), *hiring, scoring=fairness_scorers(0))
    pooled = result.pooled.set_index(["estimator", "metric"])
    for metric, sign in (("neg_statistical_parity", -1), ("disparate_impact", 1)):
        value, *ends = sign * pooled.loc["fair", metric]
        low, high = sorted(ends)
        assert f"{value:.3f} ({low:.3f} to {high:.3f})" in " ".join(result.findings[:2])
    assert result.findings[0].startswith("fair is fairer than plain")
    assert "neg_" not in repr(result)


def test_intervals_stay_in_their_range():
    X, y = load_iris(return_X_y=True)
    scoring = ["accuracy", "neg_log_loss", "f1_macro"]
    summary = compare(
        {"a": KNeighborsClassifier(1)}, X, y, scoring=scoring, cv=StratifiedKFold(4)
    ).summary
    assert summary["high"].tolist() == [1, 0, 1]


def test_pooled_intervals_hold_the_gap_of_new_rows():
    def people(rng, n):
        sex, skill = rng.integers(2, size=n), rng.normal(size=n)
        return np.column_stack([sex, skill]), (skill + sex + rng.normal(size=n) > 0.5).astype(int)

    rng, scorer, held = np.random.default_rng(0), fairness_scorers(0)["neg_statistical_parity"], 0
    new_rows = people(rng, 50_000)
    for _ in range(20):
        X, y = people(rng, 1000)
        truth = scorer(GaussianNB().fit(X, y), *new_rows)
        (low, high), *_ = compare({"a": GaussianNB()}, X, y, scoring=scorer).pooled.values[:, 3:]
        held += low <= truth <= high
        assert high - low < 0.35
    assert held >= 17


def test_regressors_are_compared(hiring):
    X, y = hiring[0][:, :1], hiring[0][:, 1] + 3 * hiring[0][:, 0]
    result = compare({"mean": Ridge(1e9), "line": Ridge()}, X, y, groups=np.arange(600) // 3)
    assert result.pooled.empty
    assert result.findings[0].startswith("line is better than mean in R²")


def tagged(n, shares):
    rng = np.random.default_rng(0)
    y = (rng.random((n, len(shares))) < shares).astype(int)
    mix = np.random.default_rng(99).normal(size=(len(shares), 10))
    return y @ mix + 1.5 * rng.normal(size=(n, 10)), y


def test_sorted_rows_score_as_shuffled_ones_do():
    X, y = tagged(1000, (0.5, 0.2, 0.1, 0.05))
    plain = {"plain": OneVsRestClassifier(LogisticRegression())}
    shuffled, in_order = (
        compare(plain, X[order], y[order], scoring="f1_macro").summary["mean"].item()
        for order in (np.arange(1000), np.lexsort(y.T))
    )
    assert in_order == pytest.approx(shuffled, abs=0.04)


def test_sorted_rows_of_a_regression_are_shuffled_too(hiring):
    X = hiring[0][np.argsort(hiring[0][:, 1]), 1:2]
    y = X[:, 0] + np.random.default_rng(0).normal(size=600)
    assert compare({"line": Ridge()}, X, y).summary["mean"].item() > 0.4


def test_a_matrix_of_labels_is_scored_by_macro_f1():
    plain = OneVsRestClassifier(LogisticRegression())
    tuned = PerLabelThresholdClassifier(plain, cv=3, random_state=0)
    result = compare({"plain": plain, "tuned": tuned}, *tagged(1000, (0.1,) * 12))
    assert result.findings[0].startswith("tuned is better than plain in macro F1")


@pytest.mark.parametrize("model", [LogisticRegression(), LinearSVC()])
def test_a_fair_classifier_ranks_as_its_model_does(hiring, model):
    X, y = hiring
    fair = FairThresholdClassifier(model, random_state=0)
    both = {
        "plain": make_pipeline(StandardScaler(), model),
        "fair": make_pipeline(StandardScaler(), fair),
    }
    options = {"scoring": ["roc_auc", "accuracy"], "params": {"sensitive_features": X[:, 0]}}
    lead = compare(both, X, y, cv=2, **options).differences.set_index("metric")["mean"]
    assert lead["roc_auc"] == 0 > lead["accuracy"]


def test_a_scorer_of_your_own_metric_is_pooled_and_reported(hiring):
    scorer = make_fairness_scorer(precision_score, 0)
    result = compare(models(), *hiring, scoring=scorer, cv=KFold(3))
    (X, y), predicted = hiring, cross_val_predict(LogisticRegression(), *hiring, cv=KFold(3))
    first, second = (precision_score(y[X[:, 0] == s], predicted[X[:, 0] == s]) for s in (0, 1))
    assert result.pooled["value"][0] == pytest.approx(-abs(first - second))
    assert "precision score difference" in result.findings[0]

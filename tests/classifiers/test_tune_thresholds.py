import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import (
    fbeta_score,
    precision_recall_curve,
    precision_score,
    recall_score,
    roc_curve,
)
from sklearn.multioutput import MultiOutputClassifier

from skfair_sampling import PerLabelThresholdClassifier, tune_thresholds
from skfair_sampling.evaluation import audit
from skfair_sampling.exceptions import InputError, InputTypeError, UntunedThresholdWarning


@pytest.mark.parametrize("seed", range(6))
def test_each_objective_agrees_with_the_curves_of_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    scores, weights = rng.normal(size=200).round(1 + seed % 3), rng.integers(4, size=200)
    y, weighted = scores + rng.normal(size=200) > 0.8, {"sample_weight": weights}
    precision, recall, cuts = precision_recall_curve(y, scores, **weighted)
    false, true, _ = roc_curve(y, scores, **weighted)

    plain = {"thresholds": "all", "confidence": None}

    def reached(**options):
        flagged = scores >= tune_thresholds(y, scores, **options, **plain, **weighted)
        return (
            flagged,
            precision_score(y, flagged, **weighted),
            recall_score(y, flagged, **weighted),
        )

    _, p, r = reached()
    assert p * r / (p + r) == pytest.approx(
        np.max(precision * recall / (precision + recall + 1e-15))
    )
    flagged, _, r = reached(objective="youden")
    assert r - np.average(flagged[~y], weights=weights[~y]) == pytest.approx(np.max(true - false))
    flagged, _, r = reached(objective="recall", target=0.9)
    assert r >= 0.9
    assert weights @ flagged == weights @ (scores >= cuts[recall[:-1] >= 0.9].max())
    _, p, r = reached(objective="precision", target=0.6)
    assert p >= 0.6
    assert r == pytest.approx(recall[precision >= 0.6].max())


@pytest.mark.parametrize(("objective", "target"), [("youden", None), ("recall", 0.7)])
def test_the_classifier_takes_the_same_options_and_scores_of_any_shape_work(
    tags, objective, target
):
    X, y = tags[0], pd.DataFrame(tags[1], columns=list("abcde"))
    fitted = MultiOutputClassifier(LogisticRegression()).fit(X[:100], y[:100])
    X, y = X[100:], y[100:]
    options, parts = {"objective": objective, "target": target}, fitted.predict_proba(X)
    expected = PerLabelThresholdClassifier(fitted, cv="prefit", **options).fit(X, y).thresholds_
    assert_allclose(tune_thresholds(y, parts, **options), expected)
    backwards = pd.DataFrame(dict(zip(y, (part[:, 1] for part in parts), strict=True))).iloc[
        :, ::-1
    ]
    assert_allclose(tune_thresholds(y, backwards, **options), expected[::-1])
    words = y["a"].map({0: "no", 1: "yes"})
    alone = tune_thresholds(y["a"], parts[0][:, 1], **options)
    assert_allclose(tune_thresholds(words, parts[0], pos_label="yes", **options), alone)


def test_the_class_that_sorts_first_can_be_tuned_for():
    rng = np.random.default_rng(0)
    risk = rng.beta(1, 4, size=600)
    faulty = rng.random(600) < risk
    y, expected = np.where(faulty, "faulty", "sound"), tune_thresholds(faulty, risk)
    with pytest.raises(ValueError, match="needs pos_label.*'faulty', 'sound'"):
        tune_thresholds(y, risk)
    for scores in (risk, np.column_stack([risk, 1 - risk])):
        assert tune_thresholds(y, scores, pos_label="faulty") == expected
    with pytest.raises(ValueError, match="lower for pos_label='faulty'.*1 - scores"):
        tune_thresholds(y, 1 - risk, pos_label="faulty")


def test_thresholds_reach_their_labels_in_an_audit():
    rng = np.random.default_rng(0)
    scores = pd.DataFrame({"common": rng.beta(2, 2, 1000), "rare": rng.beta(1, 20, 1000)})
    y, scores = (rng.random((1000, 2)) < scores).astype(int), scores[["rare", "common"]]
    found = tune_thresholds(y, scores)
    assert found[0] < 0.2 < found[1]
    rates = audit(y, y_score=scores, threshold=found, sensitive_features=["f", "m"] * 500).rates
    audited = rates.query("metric == 'selection_rate'").groupby("label").value.mean()
    assert dict(audited) == pytest.approx(dict((scores >= found).mean()))


def test_a_threshold_that_is_of_no_use_warns():
    y, scores = [1, 1, 0, 1, 0], [0.1, 0.2, 0.3, 0.4, 0.5]
    with pytest.warns(UntunedThresholdWarning, match="flags every row"):
        assert tune_thresholds(y, scores) == 0.1
    with pytest.warns(UntunedThresholdWarning, match="flags every row"):
        PerLabelThresholdClassifier(LogisticRegression(), cv=2).fit(np.zeros((20, 1)), y * 4)
    with pytest.warns(UntunedThresholdWarning, match="No threshold reaches a precision of 0.9"):
        found = tune_thresholds([0, 0, 0, 1, 0], scores, objective="precision", target=0.9)
    assert found == pytest.approx(0.35)
    with pytest.warns(UntunedThresholdWarning, match="No validation row is positive"):
        assert tune_thresholds([0, 0], [-3, 2]) == 0


@pytest.mark.parametrize(
    ("y", "scores", "options", "message"),
    [
        ([0, 1], [0, 1], {"objective": "auc"}, "objective must be one of"),
        ([0, 1], [0, 1], {"objective": "recall"}, "target must be"),
        ([0, 1], [0, 1], {"target": 0.9}, "takes no target"),
        ([0, 1], [0, 1], {"confidence": 0.8}, "takes no confidence"),
        ([0, 1], [0, 1], {"objective": "recall", "target": 0.9, "confidence": 90}, "confidence"),
        ([0, 1], [-2, 3], {"thresholds": "paper"}, "not probabilities"),
        ([0, 1], [0, 1], {"pos_label": 2}, "none of the labels"),
        ([[0, 1], [1, 0]], [[0, 1], [1, 0]], {"pos_label": 1}, "Leave pos_label out"),
        ([0, 1], [0, 1], {"groups": [1]}, "groups has 1"),
        ([0, 1], [0, 1, 2], {}, "scores has 3 rows"),
        ([0, 1], [[5, 1], [2, 3]], {}, r"scores has shape \(2, 2\)"),
        ([0, 1], [0, np.nan], {}, "scores has NaN"),
        ([0, 1], ["low", "high"], {}, "a number for each row"),
        ([0, 1, 2], [0, 1, 2], {}, "pass y one-hot"),
        (["sound", "sound"], [0, 1], {"pos_label": "faulty"}, "only the class 'sound'"),
        ([], [], {}, "y is empty"),
    ],
)
def test_bad_input_is_named(y, scores, options, message):
    with pytest.raises(ValueError, match=message):
        tune_thresholds(y, scores, **options)


def f2(tp, fp, fn, tn):
    return 5 * tp / (5 * tp + 4 * fn + fp)


def calibrated(n, seed=0):
    rng = np.random.default_rng(seed)
    chances = rng.beta(1, 4, size=n)
    return rng.random(n) < chances, chances


def test_a_function_finds_the_best_f2_of_scikit_learn():
    y, chances = calibrated(200)
    scores, weights = chances.round(2), 1 + np.arange(200) % 5
    found = tune_thresholds(y, scores, objective=f2, thresholds="all", sample_weight=weights)
    each = [
        fbeta_score(y, scores >= t, beta=2, sample_weight=weights) for t in (*found, *set(scores))
    ]
    assert each[0] == pytest.approx(max(each))


@pytest.mark.parametrize("cost", [1, 3, 9])
def test_costs_come_near_the_least_that_decision_theory_allows(cost):
    found = tune_thresholds(*calibrated(50_000), objective=lambda tp, fp, fn, tn: -cost * fn - fp)
    chances = calibrated(50_000, seed=1)[1]
    reached, least = (
        np.where(chances >= threshold, 1 - chances, cost * chances).mean()
        for threshold in (found, 1 / (1 + cost))
    )
    assert reached < 1.01 * least


@pytest.mark.parametrize("method", ["auto", "all"])
def test_a_function_gets_counts_in_the_units_of_the_weights_and_may_flag_nothing(method):
    y, scores = calibrated(500)
    weights, totals = 1000.0 + np.arange(500), []

    def fewest_flags(tp, fp, fn, tn):
        totals.extend(tp + fp + fn + tn)
        return -(tp + fp)

    options = {"thresholds": method, "sample_weight": weights, "groups": np.arange(500) // 3}
    assert tune_thresholds(y, scores, objective=fewest_flags, **options) > scores.max()
    assert_allclose(totals, weights.sum())


def test_the_classifier_takes_a_function_and_passes_over_its_nan(tags):
    def g_mean(tp, fp, fn, tn):  # 0 / 0 where no row is flagged
        return np.sqrt(tp / (tp + fp) * tp / (tp + fn))

    model = PerLabelThresholdClassifier(LogisticRegression(), cv=2, random_state=0)
    by_f1, by_g_mean, by_f2 = (
        model.set_params(objective=objective).fit(*tags).thresholds_
        for objective in ("f1", g_mean, f2)
    )
    assert_allclose(by_g_mean, by_f1, atol=0.15)
    assert np.all(by_f2 < by_f1)


def test_a_function_of_the_wrong_kind_is_refused():
    with pytest.raises(InputTypeError, match=r"must take the counts \(tp, fp, fn, tn\)"):
        tune_thresholds(*calibrated(99), objective=recall_score)
    with pytest.raises(InputError, match="a number for each"):
        tune_thresholds(*calibrated(99), objective=lambda tp, fp, fn, tn: tp.sum())
    with pytest.raises(InputError, match="takes no target"):
        tune_thresholds(*calibrated(99), objective=f2, target=0.9)


def test_lists_of_names_need_the_names_of_the_score_columns():
    rng, names = np.random.default_rng(0), np.array(["oak", "elm", "ash", "yew"])
    y = rng.random((500, 4)) < [0.4, 0.2, 0.1, 0]
    lists, scores = [names[row].tolist() for row in y], y + 0.7 * rng.normal(size=y.shape)
    with pytest.raises(InputError, match="Pass them in order as labels"):
        tune_thresholds(lists, scores[:, :3])
    expected = tune_thresholds(y[:, :3], scores[:, :3])
    assert_allclose(tune_thresholds(lists, scores[:, :3], labels=names[:3]), expected)
    with pytest.warns(UntunedThresholdWarning, match="'yew'"):
        found = tune_thresholds(lists, scores, labels=names, thresholds="all")
    assert_allclose(found[:3], tune_thresholds(y[:, :3], scores[:, :3], thresholds="all"))

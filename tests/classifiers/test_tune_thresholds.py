import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_recall_curve, precision_score, recall_score, roc_curve
from sklearn.multioutput import MultiOutputClassifier

from skfair_sampling import PerLabelThresholdClassifier, tune_thresholds
from skfair_sampling.evaluation import audit
from skfair_sampling.exceptions import UntunedThresholdWarning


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

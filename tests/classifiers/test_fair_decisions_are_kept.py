"""Nothing around a fair rule undoes it, and it undoes nothing that its model was set to do."""

import numpy as np
import pytest
from imblearn.ensemble import BalancedRandomForestClassifier
from imblearn.over_sampling import RandomOverSampler
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    BaggingClassifier,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier

from skfair_sampling import (
    DEMVClassifierCV,
    FairThresholdClassifier,
    PerLabelThresholdClassifier,
    ResampledClassifier,
)
from skfair_sampling.exceptions import ParityWarning


def people(n, seed, shift=1.0, cuts=(-1.0,)):
    """Column 0 is the sensitive one, and the class favours its value 1. Column 4 betrays it."""
    rng = np.random.default_rng(seed)
    sex, others = rng.integers(2, size=n), rng.normal(size=(n, 4))
    y = np.digitize(others[:, 0] + shift * sex + rng.normal(size=n), cuts)
    others[:, 3] += 2 * sex
    return np.column_stack([sex, others]), y


NEW, NEW_Y = people(20_000, 99)


def gap(decided, rows=NEW):
    return abs(decided[rows[:, 0] == 1].mean() - decided[rows[:, 0] == 0].mean())


def fair(model=None, columns=0, **params):
    model = LogisticRegression() if model is None else model
    return FairThresholdClassifier(model, columns, random_state=0, **params)


TWO = [("a", fair()), ("b", fair(LogisticRegression(C=0.01)))]


@pytest.mark.parametrize(
    "outer",
    [BaggingClassifier(fair(), 5, random_state=0), StackingClassifier(TWO), VotingClassifier(TWO)],
    ids=["bagging", "stacking", "hard voting"],
)
def test_an_outer_estimator_that_can_use_decisions_is_fair(outer):
    assert gap(outer.fit(*people(3000, 0, 1.5, [1.2])).predict(NEW)) < 0.06


@pytest.mark.parametrize(
    "outer",
    [
        OneVsRestClassifier(fair()),
        CalibratedClassifierCV(fair(), cv=3),
        VotingClassifier(TWO, voting="soft"),
        FixedThresholdClassifier(fair()),
        TunedThresholdClassifierCV(fair(), cv=3),
    ],
    ids=lambda outer: type(outer).__name__,
)
def test_an_outer_estimator_that_needs_scores_finds_none(outer):
    with pytest.raises((AttributeError, ValueError), match="predict_proba"):
        outer.fit(*people(3000, 0, 1.5, [1.2])).predict(NEW)


@pytest.mark.parametrize("blind", [False, True])
def test_unadjusted_scores_are_the_models(blind):
    X, y = people(2000, 0)
    for model, method in [
        (LogisticRegression(), "predict_proba"),
        (RidgeClassifier(), "decision_function"),
    ]:
        expected = getattr(model.fit(X[:, blind:], y), method)(NEW[:, blind:])
        assert_allclose(fair(model, blind=blind).fit(X, y).unadjusted_scores(NEW), expected)


class Strict(LogisticRegression):
    def predict(self, X):
        return (self.predict_proba(X)[:, 1] >= 0.8).astype(int)


SET_APART = {
    "class weights": LogisticRegression(class_weight="balanced"),
    "mild class weights": LogisticRegression(class_weight={0: 2, 1: 1}),
    "weights in a forest": RandomForestClassifier(
        20, class_weight="balanced", min_samples_leaf=10, random_state=0
    ),
    "a balanced forest": BalancedRandomForestClassifier(20, min_samples_leaf=5, random_state=0),
    "a decision function": RidgeClassifier(class_weight="balanced"),
    "resampling": ResampledClassifier(RandomOverSampler(random_state=0), LogisticRegression()),
    "its own predict": Strict(),
    "a fixed threshold": FixedThresholdClassifier(LogisticRegression(), threshold=0.9),
    "a tuned threshold": TunedThresholdClassifierCV(LogisticRegression(), cv=2, random_state=0),
    "a recall": PerLabelThresholdClassifier(
        LogisticRegression(), objective="recall", target=0.7, cv=2, random_state=0
    ),
}


@pytest.mark.parametrize("blind", [False, True])
@pytest.mark.parametrize("model", SET_APART.values(), ids=SET_APART)
def test_the_operating_point_of_the_model_is_kept(model, blind):
    rule = fair(model, blind=blind).fit(*people(3000, 0))
    decided, own = rule.predict(NEW), rule.estimator_.predict(NEW[:, blind:])
    assert own.mean() < 0.92  # the most accurate decisions approve 95%
    assert decided.mean() == pytest.approx(own.mean(), abs=0.04)
    assert gap(decided) < 0.06


@pytest.mark.parametrize("pos_label", [None, 2])
def test_class_weights_keep_the_shares_of_several_classes(pos_label):
    model = LogisticRegression(class_weight="balanced")
    rule = fair(model, pos_label=pos_label).fit(*people(4000, 0, cuts=[-1, 2]))
    decided, own = rule.predict(NEW), rule.estimator_.predict(NEW)
    assert_allclose(np.bincount(decided) / len(NEW), np.bincount(own) / len(NEW), atol=0.04)
    assert gap(decided == 2) < 0.04 < 0.2 < gap(own == 2)


def test_each_label_keeps_its_own_operating_point():
    X, y = people(4000, 0, cuts=[-1, 2])
    model = OneVsRestClassifier(LogisticRegression(class_weight="balanced"))
    rule = fair(model).fit(X, np.column_stack([y > 0, y > 1]))
    assert_allclose(rule.predict(NEW).mean(0), rule.estimator_.predict(NEW).mean(0), atol=0.03)


def test_a_model_that_aims_at_accuracy_gets_the_most_accurate_share():
    X, y = people(20_000, 0, 2.0, [2.5])
    rule = fair().fit(X, y)
    same_share = fair(selection_rate=rule.estimator_.predict(X).mean()).fit(X, y)
    assert rule.score(X, y) > same_share.score(X, y) + 0.005


def test_a_share_that_fairness_rules_out_is_reported_and_can_be_put_first():
    X, y = people(6000, 0)
    X[:, 1] += np.random.default_rng(0).normal(size=6000) * 3 * X[:, 0]  # ranks one group badly
    rule = fair(LogisticRegression(class_weight="balanced"), fairness="equalized_odds")
    with pytest.warns(ParityWarning) as caught:
        rule.fit(X, y)
    assert "To put the share first, set selection_rate" in str(caught[-1].message)
    share = rule.estimator_.predict(X).mean()
    with pytest.warns(ParityWarning, match="cannot match two rates"):
        rule.set_params(selection_rate=share).fit(X, y)
    assert rule.predict(X).mean() == pytest.approx(share, abs=0.02)


def with_code(X, n_codes):
    """Add column 5, a code that says nothing about the class."""
    return np.column_stack([X, np.random.default_rng(len(X)).integers(n_codes, size=len(X))])


@pytest.mark.filterwarnings("ignore::skfair_sampling.exceptions.SmallGroupsWarning")
@pytest.mark.parametrize(
    ("columns", "n_codes", "params"),
    [
        ([0, 5], 40, {}),
        ([5, 0], 40, {}),
        ([0, 5], 100, {}),
        ([0, 5], 40, {"fairness": "equal_opportunity"}),
        ([0, 5], 20, {"blind": True}),
    ],
)
def test_a_second_column_leaves_the_first_no_less_fair(columns, n_codes, params):
    new, truth = people(20_000, 99, cuts=[0.5])
    new = with_code(new, n_codes)
    counted = truth == 1 if "fairness" in params else slice(None)
    gaps, accuracies = [], []
    for seed in range(3):
        X, y = people(2000, seed, cuts=[0.5])
        X = with_code(X, n_codes)
        decided = [fair(None, own, **params).fit(X, y).predict(new) for own in (0, columns)]
        gaps.append([gap(own[counted], new[counted]) for own in decided])
        accuracies.append([np.mean(own == truth) for own in decided])
    alone, together = np.mean(gaps, axis=0)
    assert together < alone + 0.015
    assert np.ptp(np.mean(accuracies, axis=0)) < 0.01


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_second_column_leaves_demv_closing_the_gap_in_the_first():
    new, gaps = with_code(NEW, 40), []
    for seed in range(3):
        X, y = people(3000, seed, 0.6, [0.3])
        model = DEMVClassifierCV(
            LogisticRegression(), [0, 5], max_accuracy_drop=0.1, random_state=0
        )
        gaps.append(gap(model.fit(with_code(X, 40), y).predict(new)))
    assert np.mean(gaps) < 0.04


@pytest.mark.filterwarnings("ignore::skfair_sampling.exceptions.SmallGroupsWarning")
def test_small_combinations_are_pooled_within_the_column_of_fewer_values():
    X, y = people(2000, 0)
    code = np.where(np.arange(2000) < 100, np.arange(2000) % 10 + 1, 0)
    rule = fair(columns=None).fit(X, y, sensitive_features={"code": code, "sex": X[:, 0]})
    pools = [("the small groups", 0), ("the small groups", 1)]
    assert rule.sensitive_groups_ == [(0, 0), (0, 1), *pools]
    assert_array_equal(rule.rates_["n"][2:], np.bincount(X[:100, 0].astype(int)))

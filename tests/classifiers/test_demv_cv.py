from functools import wraps

import numpy as np
import pytest
import sklearn
from fairlearn.metrics import (
    demographic_parity_difference,
    equal_opportunity_difference,
    equalized_odds_difference,
)
from imblearn.ensemble import EasyEnsembleClassifier, RUSBoostClassifier
from numpy.testing import assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, cross_val_predict, cross_validate
from sklearn.pipeline import make_pipeline

from skfair_sampling import DEMVClassifierCV, DEMVSampler, ResampledClassifier
from skfair_sampling.classifiers._criteria import Criterion, Rates
from skfair_sampling.classifiers._demv_cv import Trial, explore, fairest
from skfair_sampling.exceptions import ParityWarning
from skfair_sampling.metrics import make_fairness_scorer


def people(seed, bias, n=4000, n_groups=2):
    rng = np.random.default_rng(seed)
    group, skill = rng.integers(n_groups, size=n), rng.normal(size=n)
    y = (skill + bias * (group - group.mean()) + rng.normal(size=n) > 0).astype(int)
    return np.column_stack([group, skill, np.eye(n_groups)[group]]), y


def tuned(columns=0, **params):
    return DEMVClassifierCV(LogisticRegression(), columns, random_state=0, **params)


@pytest.mark.parametrize("n_groups", [2, 4])
def test_parity_holds_on_new_rows(n_groups):
    model = tuned(max_accuracy_drop=0.1).fit(*people(0, 0.6, 8000, n_groups))
    X, y = people(1, 0.6, 40_000, n_groups)
    assert demographic_parity_difference(y, y, sensitive_features=X[:, 0]) > 0.15
    assert demographic_parity_difference(y, model.predict(X), sensitive_features=X[:, 0]) < 0.05


def test_the_curve_is_of_pooled_out_of_fold_predictions():
    X, y = people(0, 0.6)
    model = tuned(strengths=[0.5, 1, 1.3, 3], cv=KFold(3), max_accuracy_drop=0.03).fit(X, y)
    curve = model.cv_results_
    assert curve["strength"].tolist() == [0, 0.5, 1, 1.3, 3]
    for strength, disparity, accuracy, _ in zip(*curve.values(), strict=True):
        sampler = sklearn.clone(model.sampler_).set_params(strength=strength)
        predicted = cross_val_predict(
            ResampledClassifier(sampler, model.estimator), X, y, cv=KFold(3)
        )
        assert accuracy == pytest.approx(np.mean(predicted == y))
        assert disparity == pytest.approx(
            demographic_parity_difference(y, predicted, sensitive_features=X[:, 0])
        )
    allowed = curve["accuracy"] >= curve["accuracy"][0] - 0.03
    assert model.strength_ == curve["strength"][allowed][curve["disparity"][allowed].argmin()]


@pytest.mark.parametrize("seed", range(12))
def test_without_bias_the_strength_is_zero(seed):
    assert tuned().fit(*people(seed, 0, 1500)).strength_ == 0


def test_a_budget_that_stops_it_short_is_named():
    with pytest.warns(ParityWarning, match="max_accuracy_drop=0.005 stops it short"):
        curve = tuned(max_accuracy_drop=0.005).fit(*people(0, 1.5)).cv_results_
    assert curve["within_budget"][0]
    assert not curve["within_budget"][-1]


def test_a_disparity_that_no_strength_moves_is_named():
    X, _ = people(0, 0)
    X[:, 1] += X[:, 0]
    blind = make_pipeline(make_column_transformer(("passthrough", [1])), LogisticRegression())
    with pytest.warns(
        ParityWarning, match="leaves a disparity.*does not read the sensitive columns"
    ):
        DEMVClassifierCV(blind, 0, random_state=0).fit(X, (X[:, 1] > 0.5).astype(int))


def test_a_disparity_that_the_labels_lack_is_named_and_left():
    X, y = people(0, 0)
    X[:, 1] += X[:, 0]  # the one feature that the model sees is shifted for one group
    blind = make_pipeline(make_column_transformer(("passthrough", [1])), LogisticRegression())
    with pytest.warns(ParityWarning, match="nothing to undo"):
        assert DEMVClassifierCV(blind, 0, random_state=0).fit(X, y).strength_ == 0


@pytest.mark.usefixtures("routing")
def test_routed_groups_go_past_a_model_that_has_its_columns():
    X, y = people(0, 0.5)
    scorer = make_fairness_scorer("neg_statistical_parity")
    params = {"sensitive_features": X[:, 0]}
    assert cross_validate(tuned(), X, y, scoring=scorer, params=params)["test_score"].mean() > -0.06


def test_the_search_crosses_a_rise_in_disparity():
    def evaluate(strength):
        gap = np.interp(strength, [0, 1, 3], [0.2, 0.25, -0.15])
        rates = Rates(np.array([[0.4], [0.4 + gap]]), *np.full((2, 2, 1), 5000.0))
        return Trial(strength, 0.8, rates, Criterion(), abs(gap))

    best = fairest(explore(evaluate, evaluate(0), 0.78), 0.78)
    assert best.strength == pytest.approx(2.25, abs=0.06)


@pytest.mark.parametrize("routed", [False, True])
def test_groups_as_metadata_equal_named_columns(routed):
    X, y = people(0, 0.5, 3000)
    with sklearn.config_context(enable_metadata_routing=routed):
        scores = cross_validate(tuned(None), X, y, cv=2, params={"sensitive_features": X[:, 0]})
    assert_array_equal(
        scores["test_score"], cross_validate(tuned(n_jobs=2), X, y, cv=2)["test_score"]
    )


@pytest.mark.parametrize(
    ("fairness", "metric"),
    [
        ("equal_opportunity", equal_opportunity_difference),
        ("equalized_odds", equalized_odds_difference),
    ],
)
def test_other_criteria_are_measured_as_fairlearn_does(fairness, metric):
    X, y = people(0, 0.8)
    model = tuned(fairness=fairness, cv=KFold(3), max_accuracy_drop=0.05).fit(X, y)
    predicted = cross_val_predict(
        ResampledClassifier(model.sampler_, model.estimator), X, y, cv=KFold(3)
    )
    reached = metric(y, predicted, sensitive_features=X[:, 0])
    assert model.cv_results_["disparity"].min() == pytest.approx(reached)
    assert reached < 0.05 < 0.15 < model.cv_results_["disparity"][0]


def test_a_target_takes_the_cheapest_strength_that_meets_it():
    X, y = people(0, 0.8)
    model = tuned(target=0.15, confidence=None, max_accuracy_drop=0.1).fit(X, y)
    curve = model.cv_results_
    meets = curve["disparity"] <= 0.15
    assert model.strength_ == curve["strength"][meets][curve["accuracy"][meets].argmax()]
    assert curve["disparity"][meets].max() > 0.12
    assert tuned(target=0.6).fit(X, y).cv_results_["strength"].tolist() == [0]


def rare(seed, n):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.integers(2, size=n), rng.normal(size=n)])
    return X, (X @ [0.6, 1] + rng.normal(size=n) > 2.7).astype(int)


def test_the_top_share_of_a_rare_class_reaches_a_ratio_within_a_budget_of_auc():
    options = {"fairness": "disparate_impact", "target": 0.8, "selection_rate": 0.1}
    model = tuned(scoring="roc_auc", **options).fit(*rare(0, 12_000))
    X, y = rare(1, 60_000)
    low, high = sorted(model.predict(X)[X[:, 0] == group].mean() for group in (0, 1))
    assert low / high > 0.72 > 0.5 > model.cv_results_["ratio"][0]
    assert (low + high) / 2 == pytest.approx(0.1, abs=0.01)
    assert roc_auc_score(y, model.decision_function(X)) > model.cv_results_["score"][0] - 0.03


def test_a_small_gap_with_a_low_ratio_warns():
    with pytest.warns(ParityWarning, match="group 0.0 gets the class 1 only 0.[01]"):
        assert tuned(target=0.05).fit(*rare(0, 12_000)).strength_ == 0


@pytest.mark.parametrize("fairness", ["equal_opportunity", "equalized_odds"])
def test_a_small_gap_in_true_positive_rates_with_a_low_ratio_warns(fairness):
    X, _ = rare(0, 20_000)
    y = (X @ [0.5, 0.4] + np.random.default_rng(1).normal(size=len(X)) > 1.4).astype(int)
    model = tuned(fairness=fairness, target=0.1, confidence=None)
    with pytest.warns(ParityWarning, match="only 0.[0-4]. times .* among rows that are of it"):
        model.fit(X, y)
    model.set_params(selection_rate=0.1, max_accuracy_drop=0.1).fit(X, y)  # with no warning
    assert equal_opportunity_difference(y, model.predict(X), sensitive_features=X[:, 0]) < 0.1


WEAK = AdaBoostClassifier(n_estimators=10, random_state=0)


@pytest.mark.filterwarnings("ignore::skfair_sampling.exceptions.ParityWarning")
@pytest.mark.parametrize(
    "model",
    [
        WEAK,
        RUSBoostClassifier(n_estimators=10, random_state=0),
        EasyEnsembleClassifier(2, WEAK, random_state=0),
        RidgeClassifierCV(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_model_that_takes_no_part_in_metadata_routing(model):
    search = DEMVClassifierCV(model, 0, strengths=[0, 1], cv=2, random_state=0)
    X, y = people(0, 1.5, 400)
    rows = search.fit(X, y).sampler_.sample_indices_
    assert_array_equal(search.predict(X), sklearn.clone(model).fit(X[rows], y[rows]).predict(X))


def test_each_fold_of_each_trial_is_predicted_once(monkeypatch):
    calls, predict = [], LogisticRegression.predict
    monkeypatch.setattr(
        LogisticRegression, "predict", wraps(predict)(lambda *a: calls.append(1) or predict(*a))
    )
    curve = tuned(scoring="accuracy", strengths=[1, 1.2]).fit(*people(0, 0.4)).cv_results_
    assert len(calls) == 3 * 3
    assert curve["score"] == pytest.approx(curve["accuracy"])


def test_the_end_of_the_search_is_named():
    X, y = people(0, 0.3)
    with pytest.warns(ParityWarning, match="tried, up to 0.1, does better. Pass strengths"):
        tuned(strengths=[0.1]).fit(X, y)
    tuned(strengths=[0.1, 1]).fit(X, y)  # with no warning
    X[:, 0] /= 100  # too small for the regularised model to lean on
    X[:, 1] += X[:, 0] * 40
    with pytest.warns(ParityWarning, match="tried, up to 5, does better"):
        tuned(max_accuracy_drop=1).fit(X[:, :2], y)


@pytest.mark.parametrize("how", ["plain", "by step", "routed"])
@pytest.mark.parametrize("search", [False, True])
def test_a_weighted_gap_closes(search, how):
    X, y = people(0, 0, 6000)  # there is a gap only by the weights
    weights = np.where((X[:, 0] == 1) & (y == 1), 3.0, 1.0)
    with sklearn.config_context(enable_metadata_routing=how == "routed"):
        model, name = make_pipeline(LogisticRegression()), "logisticregression__sample_weight"
        if how != "by step":
            model, name = LogisticRegression(), "sample_weight"
            model = model.set_fit_request(sample_weight=True) if how == "routed" else model
        wrapper = ResampledClassifier(DEMVSampler(0, random_state=0), model)
        if search:
            wrapper = DEMVClassifierCV(model, 0, max_accuracy_drop=0.1, random_state=0)
        wrapper.fit(X, y, **{name: weights})
    rows, group = wrapper.sampler_.sample_indices_, {"sensitive_features": X[:, 0]}
    assert demographic_parity_difference(y, y, sample_weight=weights, **group) > 0.2
    if search:
        assert (
            demographic_parity_difference(y, wrapper.predict(X), sample_weight=weights, **group)
            < 0.03
        )
    else:
        kept = {"sample_weight": weights[rows], "sensitive_features": X[rows, 0]}
        assert demographic_parity_difference(y[rows], y[rows], **kept) < 0.005


@pytest.mark.usefixtures("routing")
def test_weights_that_are_routed_to_the_scorer_alone_do_not_move_the_sampler(hiring):
    model = LogisticRegression().set_fit_request(sample_weight=False)
    wrapper = ResampledClassifier(DEMVSampler(0, random_state=0), model)
    params = {"sample_weight": 1 + 5.0 * hiring[1] * hiring[0][:, 0]}
    scorer = make_fairness_scorer("accuracy")
    weighted, plain = (
        cross_validate(wrapper, *hiring, cv=2, scoring=scorer, params=own, return_estimator=True)
        for own in (params, None)
    )
    assert_array_equal(*(own["estimator"][0].sampler_.sample_indices_ for own in (weighted, plain)))


def test_too_many_cells_are_refused_before_they_are_made():
    ids = np.arange(5000)
    with pytest.raises(ValueError, match="over the limit of 20,000,000 cells"):
        tuned(pos_label=1).fit(ids[:, None], ids)


def test_bad_input_is_named(hiring):
    for params, message in [
        ({"columns": None}, "got no groups"),
        ({"unprivileged": 7}, "no row is in the group"),
        ({"pos_label": "yes"}, "pos_label='yes'"),
        ({"fairness": "parity"}, "fairness must be one of"),
        ({"scoring": ["f1"]}, "'scoring' parameter"),
        ({"scoring": "auc"}, "not a valid scoring value"),
        ({"strengths": 2}, "strengths must be"),
        ({"max_accuracy_drop": 2}, "max_accuracy_drop"),
    ]:
        with pytest.raises(ValueError, match=message):
            tuned(**params).fit(*hiring)

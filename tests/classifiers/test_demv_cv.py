import numpy as np
import pytest
import sklearn
from fairlearn.metrics import demographic_parity_difference
from numpy.testing import assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict, cross_validate
from sklearn.pipeline import make_pipeline

from skfair_sampling import DEMVClassifierCV, ResampledClassifier
from skfair_sampling.classifiers._strength import Trial, explore, fairest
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
    with pytest.warns(ParityWarning, match="leaves a disparity"):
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
        return Trial(strength, 0.8, np.array([[0.4], [0.4 + gap]]), np.full((2, 1), 5000.0))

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


def test_bad_input_is_named(hiring):
    for params, message in [
        ({"columns": None}, "got no groups"),
        ({"unprivileged": 7}, "no row is in the group"),
        ({"pos_label": "yes"}, "pos_label='yes'"),
        ({"strengths": 2}, "strengths must be"),
        ({"max_accuracy_drop": 2}, "max_accuracy_drop"),
    ]:
        with pytest.raises(ValueError, match=message):
            tuned(**params).fit(*hiring)

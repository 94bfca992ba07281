import pickle

import numpy as np
import pytest
import sklearn
from fairlearn.metrics import demographic_parity_difference
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV, cross_val_score

from skfair_sampling import metrics
from skfair_sampling.metrics import fairness_scorers, make_fairness_scorer


@pytest.mark.parametrize("unprivileged", [0, 1])
def test_greater_is_better_whichever_group_is_named(hiring, unprivileged):
    X, y = hiring
    model = LogisticRegression().fit(X, y)
    pair, groups = (y, model.predict(X)), {"sensitive_features": X[:, 0]}
    expected = {
        "neg_statistical_parity": -metrics.statistical_parity(*pair, **groups),
        "disparate_impact": metrics.disparate_impact(*pair, **groups),
        "neg_zero_one_loss_difference": -metrics.zero_one_loss_difference(*pair, **groups),
        "neg_zero_one_loss": model.score(X, y) - 1,
        "macro_f1": f1_score(*pair, average="macro"),
        "accuracy": model.score(X, y),
    }
    scorers = pickle.loads(pickle.dumps(fairness_scorers(0, unprivileged=unprivileged)))
    assert {name: scorer(model, X, y) for name, scorer in scorers.items()} == pytest.approx(
        expected
    )
    for metric in (metrics.equal_opportunity, metrics.equalized_odds):
        scorer = make_fairness_scorer(f"neg_{metric.__name__}", 0, unprivileged=unprivileged)
        assert scorer(model, X, y) == pytest.approx(-metric(*pair, **groups))


@pytest.mark.parametrize("routed", [False, True])
def test_a_weighted_search_with_a_dict_of_scorers(hiring, routed):
    if not routed and sklearn.__version__.startswith("1.6."):
        pytest.skip("without routing, scikit-learn 1.6 gives scorers no weights")
    X, y = hiring
    train, test, weights = np.arange(400), np.arange(400, 600), 0.1 + X[:, 2] ** 4
    with sklearn.config_context(enable_metadata_routing=routed):
        model = LogisticRegression()
        model = model.set_fit_request(sample_weight=True) if routed else model
        scoring = fairness_scorers(None if routed else 0)
        search = GridSearchCV(
            model, {}, scoring=scoring, refit=False, cv=[(train, test)], error_score="raise"
        )
        search.fit(
            X, y, sample_weight=weights, **({"sensitive_features": X[:, 0]} if routed else {})
        )
    predicted = LogisticRegression().fit(X[train], y[train], weights[train]).predict(X[test])
    expected = demographic_parity_difference(
        y[test], predicted, sensitive_features=X[test, 0], sample_weight=weights[test]
    )
    assert search.cv_results_["mean_test_neg_statistical_parity"] == pytest.approx([-expected])


@pytest.mark.usefixtures("routing")
def test_one_scorer_gets_routed_groups_under_any_name(hiring):
    X, y = hiring

    def scores(scorer, **params):
        return list(cross_val_score(LogisticRegression(), X, y, scoring=scorer, params=params))

    scorer = make_fairness_scorer("disparate_impact")
    expected = scores(make_fairness_scorer("disparate_impact", 0))
    assert scores(scorer, sensitive_features=X[:, 0]) == expected
    assert scores(scorer.set_score_request(sensitive_features="sex"), sex=X[:, 0]) == expected


def test_only_group_scorers_ask_for_groups(hiring):
    model = DummyClassifier().fit(*hiring)
    scorers = list(fairness_scorers().values())
    for scorer in scorers[:3]:
        with pytest.raises(ValueError, match="got no groups"):
            scorer(model, *hiring)
    assert np.isfinite([scorer(model, *hiring) for scorer in scorers[3:]]).all()


def test_classes_come_from_the_estimator():
    model = DummyClassifier(strategy="constant", constant=1).fit([[0]] * 3, [0, 1, 2])
    fold = [[0], [1]], [0, 1]  # looks binary
    with pytest.raises(ValueError, match="With 3 classes"):
        make_fairness_scorer("disparate_impact", 0)(model, *fold)
    assert make_fairness_scorer("neg_statistical_parity", 0, pos_label=2)(model, *fold) == 0


def test_an_unknown_name_gets_its_near_matches():
    with pytest.raises(ValueError, match="Did you mean 'neg_statistical_parity'"):
        make_fairness_scorer("statistical_parity")

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from fairlearn.metrics import demographic_parity_difference
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

from skfair_sampling import FairThresholdClassifier, ResampledClassifier, metrics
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
    with pytest.raises(ValueError, match="needs pos_label.*0, 1, 2"):
        make_fairness_scorer("disparate_impact", 0)(model, *fold)
    assert make_fairness_scorer("neg_statistical_parity", 0, pos_label=2)(model, *fold) == 0


def test_an_unknown_name_gets_its_near_matches():
    with pytest.raises(ValueError, match="Did you mean 'neg_statistical_parity'"):
        make_fairness_scorer("statistical_parity")


def test_a_threshold_is_tuned_as_with_scikit_learns_scorer(hiring):
    ours, theirs = (
        TunedThresholdClassifierCV(LogisticRegression(), scoring=scoring, thresholds=9).fit(*hiring)
        for scoring in (make_fairness_scorer("macro_f1"), "f1_macro")
    )
    assert ours.best_threshold_ == theirs.best_threshold_
    assert ours.best_score_ == pytest.approx(theirs.best_score_)


@pytest.mark.usefixtures("routing")
def test_a_threshold_is_tuned_by_routed_groups_and_says_why_not_by_columns(hiring):
    X, y = hiring
    scorer = make_fairness_scorer("neg_statistical_parity")
    model = LogisticRegression().fit(X, y)
    tuned = TunedThresholdClassifierCV(
        model, scoring=scorer, thresholds=np.array([0.3, 0.5]), cv="prefit", refit=False
    ).fit(X, y, sensitive_features=X[:, 0])
    gap = demographic_parity_difference(y, tuned.predict(X), sensitive_features=X[:, 0])
    assert tuned.best_score_ == pytest.approx(-gap)
    with pytest.raises(ValueError, match="does not show X"):
        tuned.set_params(scoring=make_fairness_scorer("disparate_impact", 0)).fit(X, y)


@pytest.mark.parametrize("model", [LogisticRegression(), RidgeClassifier()])
@pytest.mark.parametrize("pos_label", ["hired", "refused"])
def test_the_top_share_is_scored(hiring, model, pos_label):
    X, y = hiring[0], np.where(hiring[1], "hired", "refused")
    scores = model.fit(X, y).decision_function(X) * (1 if pos_label == "refused" else -1)
    top = scores >= np.sort(scores)[-60]
    scorer = make_fairness_scorer(
        "neg_statistical_parity", 0, pos_label=pos_label, selection_rate=0.1
    )
    gap = demographic_parity_difference(top, top, sensitive_features=X[:, 0])
    assert scorer(model, X, y) == pytest.approx(-gap)
    with pytest.raises(ValueError, match="selection_rate needs pos_label"):
        fairness_scorers(0, selection_rate=0.1)["disparate_impact"](model, X, y)


def test_the_top_share_of_each_label_is_scored(tags):
    X, y = tags
    model = OneVsRestClassifier(LogisticRegression()).fit(X, y)
    scores = model.predict_proba(X)
    expected = f1_score(y, scores >= np.sort(scores, axis=0)[-80], average="macro")
    scorer = make_fairness_scorer("macro_f1", selection_rate=0.2)
    assert scorer(model, X, y) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["macro_f1", "accuracy", "neg_equal_opportunity"])
def test_a_model_that_knows_its_labels_is_scored_by_name(tags, name):
    X, y = tags[0], pd.DataFrame(tags[1], columns=list("abcde"))
    model = ResampledClassifier(None, OneVsRestClassifier(LogisticRegression())).fit(X, y)
    scorer, groups = make_fairness_scorer(name), {"sensitive_features": np.arange(400) % 2}
    assert scorer(model, X, y[list("edcba")], **groups) == pytest.approx(
        scorer(model, X, y, **groups)
    )


def test_a_model_that_ranks_no_one_is_not_called_fair_in_silence(hiring):
    scorer = make_fairness_scorer("neg_statistical_parity", 0, selection_rate=0.1)
    with pytest.warns(UserWarning, match="selects 100.0% of the rows"):
        scorer(DummyClassifier().fit(*hiring), *hiring)


def test_a_model_that_moves_its_decisions_is_scored_on_them(hiring):
    X, y = hiring
    fair = FairThresholdClassifier(LogisticRegression(), 0, selection_rate=0.3, random_state=0)
    model = make_pipeline(fair).fit(X, y)
    scorer = make_fairness_scorer("neg_statistical_parity", 0, selection_rate=0.3)
    gap = demographic_parity_difference(y, model.predict(X), sensitive_features=X[:, 0])
    assert scorer(model, X, y) == pytest.approx(-gap)
    assert scorer(FrozenEstimator(fair), X, y) == pytest.approx(-gap)
    with pytest.raises(ValueError, match="Give it the same selection_rate"):
        make_fairness_scorer("accuracy", selection_rate=0.1)(model, X, y)

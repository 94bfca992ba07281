"""A fairness scorer from any function of true and predicted classes."""

import pickle
from functools import partial, update_wrapper

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, fbeta_score, precision_score, recall_score, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier

from skfair_sampling import PerLabelThresholdClassifier
from skfair_sampling.exceptions import InputError
from skfair_sampling.metrics import make_fairness_scorer, statistical_parity


def widest_gap(function, y, predicted, groups, **per_row):
    frame = MetricFrame(
        metrics={"own": function},
        y_true=y,
        y_pred=predicted,
        sensitive_features=groups,
        sample_params={"own": per_row},
    )
    return frame.difference()["own"]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "function", [precision_score, update_wrapper(partial(fbeta_score, beta=2), fbeta_score)]
)
def test_the_score_is_minus_fairlearns_difference(hiring, function, weighted):
    (X, y), rng = hiring, np.random.default_rng(1)
    groups = rng.choice(["a", "b", "c"], 600)
    weights = {"sample_weight": rng.exponential(size=600)} if weighted else {}
    model = LogisticRegression().fit(X, y)
    scorer = pickle.loads(pickle.dumps(make_fairness_scorer(function)))
    expected = widest_gap(function, y, model.predict(X), groups, **weights)
    assert scorer(model, X, y, sensitive_features=groups, **weights) == pytest.approx(-expected)


@pytest.mark.parametrize("options", [{}, {"unprivileged": 0}, {"selection_rate": 0.3}])
def test_recall_gives_equal_opportunity_in_a_search(hiring, options):
    X, y = hiring[0], np.where(hiring[1], "hired", "refused")
    scoring = {
        key: make_fairness_scorer(metric, 0, pos_label="hired", **options)
        for key, metric in {"own": recall_score, "named": "neg_equal_opportunity"}.items()
    }
    search = GridSearchCV(LogisticRegression(), {"C": [0.01, 1]}, scoring=scoring, refit="own")
    results = search.fit(X, y).cv_results_
    assert results["mean_test_own"] == pytest.approx(results["mean_test_named"])
    assert repr(scoring["own"]).startswith("make_fairness_scorer(recall_score, sensitive_columns=0")


def test_named_labels_are_matched_by_name(tags):
    X, y, sex = tags[0], pd.DataFrame(tags[1][:, :3], columns=[*"abc"]), np.arange(400) % 2
    model = PerLabelThresholdClassifier(KNeighborsClassifier(), random_state=0).fit(X, y)
    f1 = partial(f1_score, average="macro")
    first, second = (f1(y[sex == s], model.predict(X[sex == s])) for s in (0, 1))
    score = make_fairness_scorer(f1)(model, X, y[[*"cab"]], sensitive_features=sex)
    assert score == pytest.approx(-abs(first - second))


@pytest.mark.parametrize(
    "function", [precision_score, partial(precision_score, zero_division=np.nan)]
)
def test_an_undefined_gap_is_never_called_fair(hiring, function):
    X, y = hiring
    nobody = DummyClassifier(strategy="constant", constant=0).fit(X, y)
    scorer = make_fairness_scorer(function, 0)
    with pytest.warns(UndefinedMetricWarning, match="NaN for the group 0"):
        assert np.isnan(scorer(nobody, X, y))
    with pytest.warns(UndefinedMetricWarning, match="only one group"):
        assert np.isnan(scorer(nobody, X[X[:, 0] == 1], y[X[:, 0] == 1]))


def test_the_users_own_zero_division_is_kept(hiring):
    nobody = DummyClassifier(strategy="constant", constant=0).fit(*hiring)
    assert make_fairness_scorer(partial(precision_score, zero_division=0), 0)(nobody, *hiring) == 0


def test_functions_of_another_kind_are_refused(hiring):
    with pytest.raises(InputError, match="roc_auc_score takes scores"):
        make_fairness_scorer(roc_auc_score, 0)
    with pytest.raises(InputError, match="compares the groups itself.*neg_statistical_parity"):
        make_fairness_scorer(statistical_parity, 0)
    scorer = make_fairness_scorer(partial(f1_score, average=None), 0)
    with pytest.raises(InputError, match="must return one number"):
        scorer(LogisticRegression().fit(*hiring), *hiring)

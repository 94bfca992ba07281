import numpy as np
import pytest
import sklearn
from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.pipeline import Pipeline
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from skfair_sampling import DEMVSampler, FairerCoverageSampler, ResampledClassifier
from skfair_sampling.exceptions import InputError
from skfair_sampling.metrics import make_fairness_scorer


class Recorder(ClassifierMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None, notes=None, X_val=None, depth=None):
        self.seen_ = {
            "ids": X[:, 2],
            "weights": sample_weight,
            "notes": notes,
            "X_val": X_val,
            "depth": depth,
        }
        return self


@pytest.mark.parametrize("routed", [False, True])
@pytest.mark.parametrize("sampler", [DEMVSampler(0), FairerCoverageSampler(), RandomOverSampler()])
def test_per_row_arguments_follow_their_rows(hiring, sampler, routed):
    X, y = hiring
    params = {"sample_weight": X[:, 2], "notes": list(X[:, 2]), "X_val": X, "depth": 3}
    with sklearn.config_context(enable_metadata_routing=routed):
        model = Recorder().set_fit_request(**dict.fromkeys(params, True)) if routed else Recorder()
        wrapper = ResampledClassifier(sampler, model).fit(X, y, **params)
    seen = wrapper.estimator_.seen_
    rows = wrapper.sampler_.sample_indices_
    assert_array_equal(seen["ids"], X[rows, 2])
    assert_array_equal(seen["weights"], seen["ids"])
    assert_array_equal(seen["notes"], seen["ids"])
    assert seen["X_val"] is X
    assert seen["depth"] == 3


def test_a_pipeline_may_not_put_weights_on_the_wrong_rows(hiring):
    X, y = hiring
    pipeline = Pipeline([("sampler", DEMVSampler(0)), ("model", Recorder())])
    with pytest.raises(InputError, match="ResampledClassifier"):
        pipeline.fit(X, y, model__sample_weight=X[:, 2])


@pytest.mark.parametrize("routed", [False, True])
def test_groups_reach_the_sampler_in_a_search(hiring, routed):
    X, y = hiring
    search = GridSearchCV(
        ResampledClassifier(DEMVSampler(random_state=0), LogisticRegression()),
        {"sampler__strength": [0, 1]},
        scoring=make_fairness_scorer("neg_statistical_parity", 0),
        error_score="raise",
    )
    with sklearn.config_context(enable_metadata_routing=routed):
        assert search.fit(X, y, sensitive_features=X[:, 0]).best_estimator_.sampler_.strength == 1


def test_no_sampler_is_the_plain_estimator(hiring):
    model = ResampledClassifier(None, LogisticRegression()).fit(*hiring)
    assert_array_equal(model.estimator_.coef_, LogisticRegression().fit(*hiring).coef_)


def test_weights_that_cannot_follow_are_refused(hiring):
    model = ResampledClassifier(SMOTE(), LogisticRegression())
    with pytest.raises(ValueError, match="SMOTE has no sample_indices_"):
        model.fit(*hiring, sample_weight=np.ones(600))
    with pytest.raises(ValueError, match="sample_weight has 5 rows"):
        model.fit(*hiring, sample_weight=np.ones(5))

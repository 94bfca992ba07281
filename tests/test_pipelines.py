"""The samplers in pipelines, searches and ensembles."""

import pickle

import numpy as np
import pandas as pd
import pytest
from imblearn.ensemble import BalancedBaggingClassifier
from imblearn.pipeline import Pipeline, make_pipeline
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks import datasets
from skfair_sampling import DEMVSampler, FairerCoverageSampler, ResampledClassifier
from skfair_sampling.exceptions import InputError
from skfair_sampling.metrics import fairness_scorers, make_fairness_scorer
from skfair_sampling.model_selection import stratified_split

SAMPLERS = [FairerCoverageSampler(random_state=0), DEMVSampler(0, random_state=0)]


@pytest.mark.filterwarnings("ignore::skfair_sampling.exceptions.UncoveredLabelWarning")
def test_a_grid_over_k_and_s_gives_the_same_scores_in_parallel(data):
    X, y = datasets.features(data, "yeast"), datasets.label_matrix(data, "yeast")
    search = GridSearchCV(
        Pipeline([("sampler", SAMPLERS[0]), ("model", KNeighborsClassifier())]),
        {"sampler__k": [300, 0.5], "sampler__s": ["auto", 0.0, 1.0]},
        scoring=make_fairness_scorer("macro_f1"),
        error_score="raise",
    )
    one, two = (
        search.set_params(n_jobs=n).fit(X, y).cv_results_["mean_test_score"] for n in (1, 2)
    )
    assert_array_equal(one, two)
    assert len(set(one)) == 6


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_samplers_pickle_clone_and_leave_global_state_alone(sampler, hiring):
    state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    fitted = clone(sampler).fit(*hiring)
    assert pickle.dumps(np.random.get_state()) == state  # noqa: NPY002
    assert_array_equal(pickle.loads(pickle.dumps(fitted)).sample_indices_, fitted.sample_indices_)
    assert_array_equal(clone(fitted).fit(*hiring).sample_indices_, fitted.sample_indices_)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_samplers_work_in_balanced_bagging(sampler, hiring):
    model = BalancedBaggingClassifier(LogisticRegression(), 3, sampler=sampler, random_state=0)
    assert model.fit(*hiring).score(*hiring) > 0.7


def test_groups_that_a_pipeline_drops_are_missed_aloud(hiring):
    X, y = hiring
    pipeline = Pipeline([("demv", DEMVSampler()), ("model", LogisticRegression())])
    with pytest.raises(ValueError, match="did not pass sensitive_features.*enable_metadata"):
        pipeline.fit(X, y, demv__sensitive_features=X[:, 0])


@pytest.mark.usefixtures("routing")
def test_routed_groups_equal_named_columns(hiring):
    X, y = hiring

    def scores(columns, **params):
        pipeline = make_pipeline(DEMVSampler(columns, random_state=0), LogisticRegression())
        found = cross_validate(pipeline, X, y, scoring=fairness_scorers(columns), params=params)
        return pd.DataFrame(found).filter(like="test_")

    pd.testing.assert_frame_equal(scores(None, sensitive_features=X[:, 0]), scores(0))


@pytest.mark.usefixtures("routing")
def test_kept_rows_and_priorities_are_routed(hiring):
    X, y = hiring
    pipeline = make_pipeline(FairerCoverageSampler(20), LogisticRegression())
    rows = pipeline.fit(X, y, keep=np.arange(600) < 3, priority=X[:, 2])[0].sample_indices_
    assert rows[:3].tolist() == [0, 1, 2]
    assert rows[3] > 550


def test_the_sampler_goes_before_the_encoder_and_columns_can_be_hidden(hiring):
    X, y = hiring
    X = pd.DataFrame(
        {"sex": np.where(X[:, 0], "m", "f"), "skill": X[:, 1], "town": ["a", "b"] * 300}
    )
    encoder = make_column_transformer((OneHotEncoder(), ["town"]), (StandardScaler(), ["skill"]))
    pipeline = make_pipeline(DEMVSampler("sex"), encoder, LogisticRegression()).fit(X, y)
    assert_array_equal(pipeline.predict(X), pipeline.predict(X.assign(sex="x")))
    assert len(pipeline.predict(X)) == 600
    with pytest.raises(ValueError, match="put this step before any encoder"):
        make_pipeline(encoder, DEMVSampler("sex"), LogisticRegression()).fit(X, y)


@pytest.mark.parametrize("routed", [False, True])
def test_weights_on_the_wrong_rows_are_refused(hiring, routed):
    X, y = hiring
    with config_context(enable_metadata_routing=routed):
        model = LogisticRegression()
        model = model.set_fit_request(sample_weight=True) if routed else model
        pipeline = Pipeline([("demv", DEMVSampler(0, random_state=0)), ("model", model)])
        name = "sample_weight" if routed else "model__sample_weight"
        with pytest.raises(InputError, match="'model'.*ResampledClassifier"):
            pipeline.fit(X, y, **{name: 1 + X[:, 2]})
        pipeline.fit(X, y, **{name: np.full(600, 2.0)})  # these are right on any rows


def test_weights_for_a_step_before_the_sampler_pass(hiring):
    X, y = hiring
    pipeline = make_pipeline(StandardScaler(), DEMVSampler(0), LogisticRegression())
    assert pipeline.fit(X, y, standardscaler__sample_weight=1 + X[:, 2]).score(X, y) > 0.7


def test_an_argument_that_a_pipeline_drops_is_refused(hiring):
    pipeline = Pipeline([("sampler", FairerCoverageSampler(20)), ("model", LogisticRegression())])
    with pytest.raises(InputError, match="did not pass keep to FairerCoverageSampler"):
        pipeline.fit(*hiring, sampler__keep=np.arange(600) < 3)


def test_a_sampler_that_is_the_last_step_gets_its_arguments_or_refuses(hiring):
    pipeline, keep = Pipeline([("sampler", FairerCoverageSampler(40))]), np.arange(600) < 5
    with pytest.raises(InputError, match="did not pass keep"):
        pipeline.fit_resample(*hiring, sampler__keep=keep)
    assert pipeline.fit(*hiring, sampler__keep=keep)[0].sample_indices_[:5].tolist() == [*range(5)]
    with config_context(enable_metadata_routing=True):
        pipeline.fit_resample(*hiring, keep=keep)
    assert pipeline[0].sample_indices_[:5].tolist() == [*range(5)]


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize("as_dict", [False, True])
def test_any_argument_of_a_later_step_must_reach_its_rows(hiring, as_dict):
    X, y = hiring
    pipeline = make_pipeline(DEMVSampler(0), DEMVSampler(), LogisticRegression())
    with pytest.raises(InputError, match="hands sensitive_features to the step 'demvsampler-2'"):
        pipeline.fit(X, y, sensitive_features={"sex": X[:, 0]} if as_dict else X[:, 0])


@pytest.mark.parametrize("join", [make_pipeline, ResampledClassifier])
def test_copies_never_reach_a_search_which_goes_outermost(hiring, join):
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 25]})
    with pytest.raises(InputError, match=r"GridSearchCV\(ResampledClassifier\(sampler, model\)"):
        join(DEMVSampler(0), search).fit(*hiring)
    assert join(DEMVSampler(0, strength=0), search).fit(*hiring).score(*hiring) > 0.7
    advised = ResampledClassifier(DEMVSampler(0, random_state=0), KNeighborsClassifier())
    search = GridSearchCV(advised, {"estimator__n_neighbors": [1, 25]})
    assert search.fit(*hiring).best_params_ == {"estimator__n_neighbors": 25}


def test_one_seed_gives_a_split_and_a_sampler_independent_draws():
    y = np.arange(4000) % 2
    test = stratified_split(y, (0.8, 0.2), random_state=0).indices[1]
    chosen = FairerCoverageSampler(1000, random_state=0).fit(y, y).sample_indices_
    assert np.isin(chosen, test).mean() == pytest.approx(0.2, abs=0.04)

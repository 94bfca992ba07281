"""The split and the sampler inside the classifier."""

import numpy as np
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.under_sampling import NearMiss
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GroupKFold, cross_validate

from skfair_sampling import DEMVSampler, FairerCoverageSampler, HerdingSampler, herding
from skfair_sampling.vision import ResNet50Classifier, resnet50_features
from skfair_sampling.vision._reading.images import Reader

pytestmark = pytest.mark.filterwarnings("ignore:The threshold flags every row")
PATIENT = np.arange(80) // 4


def training_part(model):
    return np.setdiff1d(np.arange(80), model.validation_indices_)


def features_of(model, X):
    return resnet50_features(X, image_size=16, weights=model.weights, memory=model.memory)


@pytest.mark.parametrize("seed", range(5))
def test_the_split_is_exact_and_keeps_patients_whole(frozen, colours, seed):
    X, y = colours
    held = frozen(random_state=seed).fit(X, y).validation_indices_
    assert len(held) == 16
    assert (abs(y[held].sum(axis=0) - y.sum(axis=0) / 5) < 1).all()
    model = frozen(random_state=seed, sampler=FairerCoverageSampler()).fit(X, y, groups=PATIENT)
    assert len(model.validation_indices_) == 16
    assert not set(PATIENT[model.validation_indices_]) & set(PATIENT[training_part(model)])


def test_groups_reach_a_sampler_that_limits_them(frozen, colours):
    model = frozen(sampler=FairerCoverageSampler(16, max_per_group=1)).fit(*colours, groups=PATIENT)
    assert len(set(PATIENT[model.train_indices_])) == 16


def test_groups_that_cannot_be_split_are_refused(frozen, colours):
    for groups, message in [(PATIENT[1:], "groups has 79 rows"), (0 * PATIENT, "2 groups")]:
        with pytest.raises(ValueError, match=message):
            frozen().fit(*colours, groups=groups)


@pytest.mark.usefixtures("routing")
def test_routing_brings_groups_on_request_and_the_samplers_arguments_always(frozen, colours):
    X, y, sex = colours[0], colours[1][:, 0], np.arange(80) % 2
    options = {"cv": GroupKFold(2), "return_estimator": True, "return_indices": True}
    assert len(cross_validate(frozen(), X, y, params={"groups": PATIENT}, **options)["estimator"])
    model = frozen(sampler=DEMVSampler()).set_fit_request(groups=True)
    params = {"groups": PATIENT, "sensitive_features": sex}
    found = cross_validate(model, X, y, params=params, error_score="raise", **options)
    for fitted, rows in zip(found["estimator"], found["indices"]["train"], strict=True):
        patient = PATIENT[rows]
        assert not set(patient[fitted.validation_indices_]) & set(patient[fitted.train_indices_])
        assert len(fitted.sampler_.cells_["final"]) == 4


def test_a_priority_function_gets_the_features(frozen, colours):
    X, y = colours
    seen = []

    def priority(features, labels):
        seen.append(features)
        return herding(features, labels)

    model = frozen(sampler=FairerCoverageSampler(20, priority=priority)).fit(X, y)
    assert_allclose(seen[0], features_of(model, X)[training_part(model)])


def test_herding_gets_the_features_and_is_saved_with_the_model(frozen, colours, tmp_path):
    X, y = colours
    model = frozen(sampler=HerdingSampler(20, random_state=0)).fit(X, y)
    part = training_part(model)
    for given, features in [({}, features_of(model, X)), ({"features": y + 0.5}, y + 0.5)]:
        alone = HerdingSampler(20, random_state=0).fit(X[part], y[part], features=features[part])
        assert_array_equal(model.fit(X, y, **given).train_indices_, part[alone.sample_indices_])
    model.save(tmp_path / "model")
    loaded = ResNet50Classifier.load(tmp_path / "model")
    assert repr(loaded.sampler) == "HerdingSampler(k=20, random_state=0)"
    assert_array_equal(loaded.fit(X, y, **given).train_indices_, model.train_indices_)


def test_a_foreign_sampler_that_reads_x_gets_the_features(frozen, colours):
    X, y = colours[0], colours[1][:, 2]
    model = frozen(sampler=NearMiss()).fit(X, y)
    part, alone = training_part(model), NearMiss()
    alone.fit_resample(features_of(model, X)[part], y[part])
    assert_array_equal(model.train_indices_, part[alone.sample_indices_])


def test_rows_to_keep_are_positions_in_x(frozen, colours):
    keep = np.arange(60, 80, 2)
    model = frozen(sampler=FairerCoverageSampler(12)).fit(*colours, keep=keep)
    assert set(keep) - set(model.validation_indices_) <= set(model.train_indices_)


@pytest.mark.parametrize(
    ("sampler", "arguments", "message"),
    [
        (FairerCoverageSampler(sensitive_columns=0), {}, "no columns.*sensitive_features="),
        (FairerCoverageSampler(objective="even"), {}, "objective must be"),
        (FairerCoverageSampler(), {"priorty": range(80)}, "Did you mean 'priority'"),
        (FairerCoverageSampler(), {"priority": range(64)}, "priority has 64 rows but X has 80"),
        (SMOTE(), {}, "SMOTE does not say.*which images"),
        (None, {"priority": range(80)}, "no sampler to take it"),
    ],
)
def test_what_cannot_work_is_refused_before_an_image_is_read(
    small, colours, monkeypatch, sampler, arguments, message
):
    monkeypatch.setattr(Reader, "read", pytest.fail)
    with pytest.raises((ValueError, TypeError), match=message):
        small(sampler=sampler).fit(*colours, **arguments)

"""The split and the sampler inside the classifier."""

import numpy as np
import pytest
import sklearn
from imblearn import FunctionSampler
from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import NearMiss
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss, recall_score
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score, cross_validate
from sklearn.preprocessing import FunctionTransformer

from skfair_sampling import (
    DEMVSampler,
    FairerCoverageSampler,
    HerdingSampler,
    PerLabelThresholdClassifier,
    ResampledClassifier,
    herding,
)
from skfair_sampling.vision import ResNet50Classifier, resnet50_features
from skfair_sampling.vision._images import Reader

pytestmark = pytest.mark.filterwarnings("ignore:The threshold flags every row")
PATIENT = np.arange(80) // 4


def training_part(model):
    return np.setdiff1d(np.arange(80), model.validation_indices_)


def features_of(model, X):
    return resnet50_features(X, image_size=16, weights=model.weights, memory=model.memory)


@pytest.mark.parametrize("seed", range(5))
def test_the_split_is_exact_and_keeps_patients_whole(quick, colours, seed):
    X, y = colours
    held = quick(random_state=seed).fit(X, y).validation_indices_
    assert len(held) == 16
    assert (abs(y[held].sum(axis=0) - y.sum(axis=0) / 5) < 1).all()
    model = quick(random_state=seed, sampler=FairerCoverageSampler()).fit(X, y, groups=PATIENT)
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
def test_routing_brings_groups_and_the_samplers_arguments(quick, colours):
    X, y, sex = colours[0], np.arange(80) % 3, np.arange(80) % 2
    options = {"cv": GroupKFold(2), "return_estimator": True, "return_indices": True}
    model = quick(sampler=DEMVSampler(), thresholds="auto")
    params = {"groups": PATIENT, "sensitive_features": sex}
    found = cross_validate(model, X, y, params=params, error_score="raise", **options)
    for fitted, rows in zip(found["estimator"], found["indices"]["train"], strict=True):
        patient = PATIENT[rows]
        assert not set(patient[fitted.validation_indices_]) & set(patient[fitted.train_indices_])
        assert len(fitted.sampler_.cells_["final"]) == 6


def test_a_priority_function_gets_the_features(quick, colours):
    X, y = colours
    seen = []

    def priority(features, labels):
        seen.append(features)
        return herding(features, labels)

    model = quick(sampler=FairerCoverageSampler(20, priority=priority)).fit(X, y)
    assert_allclose(seen[0], features_of(model, X)[training_part(model)])


def test_herding_gets_the_features_and_is_saved_with_the_model(quick, colours, tmp_path):
    X, y = colours
    model = quick(sampler=HerdingSampler(20, random_state=0)).fit(X, y)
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
    alone = NearMiss()
    alone.fit_resample(features_of(model, X), y)
    assert_array_equal(model.train_indices_, alone.sample_indices_)


def test_rows_to_keep_are_positions_in_x(quick, colours):
    keep = np.arange(60, 80, 2)
    model = quick(sampler=FairerCoverageSampler(12)).fit(*colours, keep=keep)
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


@pytest.fixture(scope="module")
def noise():
    """Images that tell nothing of their labels, so that any skill on held-out rows is a leak."""
    rng = np.random.default_rng(1)
    X = rng.integers(256, size=(80, 4, 4, 3), dtype=np.uint8)
    return X, (rng.random((80, 3)) < 0.5).astype(int)


@pytest.mark.parametrize("flips", [False, True])
def test_a_frozen_fit_holds_out_whole_patients_and_all_copies(frozen, noise, flips):
    X, y = (array[PATIENT] for array in noise)
    alike = X ^ (np.arange(80, dtype=np.uint8) % 4)[:, None, None, None]
    model = frozen(flips=flips)
    assert model.fit(alike, y).history_["val_loss"][0] < 0.2  # the leak, where nothing can know
    assert model.fit(alike, y, groups=PATIENT).history_["val_loss"][0] > 0.55
    assert model.fit(X, y).history_["val_loss"][0] > 0.55


def test_one_site_can_train_where_another_validates(frozen, colours):
    X, y = colours[0], colours[1][:, 2]
    model = frozen().fit(X[:60], y[:60], groups=["a"] * 60, X_val=X[60:], y_val=y[60:])
    assert model.history_["loss"][0] < 0.2
    assert model.score(X[60:], y[60:]) > 0.9


def test_images_to_validate_on_are_not_trained_on(frozen, quick, colours):
    X, y = colours
    for make in (frozen, quick):
        assert_array_equal(make().fit(X, y, X_val=X[60:], y_val=y[60:]).train_indices_, range(60))
    model = quick().fit(X[PATIENT], y[PATIENT])
    assert not set(PATIENT[model.train_indices_]) & set(PATIENT[model.validation_indices_])


def oversampler(**options):
    return FairerCoverageSampler(100, max_copies=4, random_state=0, **options)


def test_a_sampler_gives_the_same_frozen_model_wherever_it_stands(frozen, colours):
    X, y = colours
    weights = np.arange(80) % 3 + 1
    inside = frozen(sampler=oversampler()).fit(X, y, weights, groups=PATIENT)
    pipeline = make_pipeline(oversampler(), frozen()).fit(
        X, y, resnet50classifier__sample_weight=weights, resnet50classifier__groups=PATIENT
    )
    assert_array_equal(pipeline[-1].thresholds_, inside.thresholds_)
    assert_array_equal(pipeline.predict_proba(X), inside.predict_proba(X))
    wrapper = ResampledClassifier(oversampler(), frozen()).fit(X, y, weights, groups=PATIENT)
    assert_array_equal(wrapper.estimator_.thresholds_, inside.thresholds_)
    assert_array_equal(wrapper.predict_proba(X), inside.predict_proba(X))


def test_fine_tuning_in_a_pipeline_validates_at_the_true_mix_and_on_no_copy(quick, colours):
    X, y = colours
    sampler, model = make_pipeline(oversampler(), quick()).fit(X, y)
    held, chosen = model.validation_indices_, sampler.sample_indices_
    assert (abs(y[held].sum(axis=0) - y.sum(axis=0) / 5) < 1).all()
    assert_array_equal(model.train_indices_, chosen[~np.isin(chosen, held)])


def test_a_pipeline_may_have_transformers_and_several_samplers(frozen, colours):
    X, y = colours[0], colours[1][:, 2]
    steps = RandomOverSampler(random_state=0), "passthrough", FairerCoverageSampler(50)
    unflatten = FunctionTransformer(lambda flat: flat.reshape(-1, 16, 16, 3))
    pipeline = make_pipeline(*steps, unflatten, frozen()).fit(X.reshape(80, -1), y)
    chosen = pipeline[0].sample_indices_[pipeline[2].sample_indices_]
    assert_array_equal(pipeline[-1].train_indices_, chosen)
    assert pipeline.score(X.reshape(80, -1), y) > 0.9


def test_a_search_over_k_and_s_of_a_pipeline(frozen, colours):
    grid = {"fairercoveragesampler__k": [20, 30], "fairercoveragesampler__s": [0.25, 0.75]}
    pipeline = make_pipeline(FairerCoverageSampler(), frozen())
    best = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(*colours).best_estimator_
    assert len(best[-1].train_indices_) == best[0].k
    assert len(best[-1].validation_indices_) == 80


def test_a_pipeline_whose_rows_cannot_be_traced_is_refused(frozen, colours):
    with pytest.raises(ValueError, match="FunctionSampler does not say"):
        make_pipeline(FunctionSampler(validate=False), frozen()).fit(*colours)
    inner = make_pipeline(FunctionTransformer(np.copy), frozen())
    with pytest.raises(ValueError, match=r"ResNet50Classifier\(sampler=...\)"):
        make_pipeline(FairerCoverageSampler(), inner).fit(*colours)


@pytest.mark.parametrize("mode", ["frozen", "quick"])
def test_only_sample_weight_val_weights_the_thresholds(request, mode, colours, monkeypatch):
    seen, weights = [], 1 + 20 * colours[1][:, 2]
    monkeypatch.setattr(
        "skfair_sampling.vision._classifier.find_thresholds",
        lambda *_, **options: seen.append(options["weights"]),
    )
    model = request.getfixturevalue(mode)()
    model.fit(*colours, sample_weight=weights)
    model.fit(*colours, sample_weight_val=weights)
    assert (seen[0] == 1).all()
    assert_array_equal(seen[1], weights[model.validation_indices_])


def test_weights_leave_the_probabilities_of_labels_at_the_true_mix(frozen):
    rng = np.random.default_rng(0)
    y = (rng.random((400, 2)) < [0.5, 0.06]).astype(int)
    X = (25 * y[:, None, None, [0, 1, 1]] + rng.integers(150, size=(400, 2, 2, 3))).astype("u1")
    model = frozen().fit(X[:300], y[:300], sample_weight=1 + 30 * y[:300, 1])
    assert model.predict_proba(X[300:])[:, 1].mean() == pytest.approx(y[:300, 1].mean(), abs=0.03)
    assert model.predict(X[300:])[:, 1].mean() < 0.3


def test_groups_that_a_search_keeps_to_itself_are_refused_with_a_way_out(frozen, colours):
    search = GridSearchCV(frozen(), {"flips": [False]}, cv=GroupKFold(2), error_score="raise")
    with pytest.raises(ValueError, match="ResNet50Classifier inside.*enable_metadata_routing"):
        search.fit(*colours, groups=PATIENT)
    options = {"cv": GroupKFold(2), "error_score": "raise"}
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        cross_val_score(frozen(), *colours, groups=PATIENT, **options)
    with sklearn.config_context(enable_metadata_routing=True):
        assert search.fit(*colours, groups=PATIENT).best_score_ > 0.8
        assert (
            cross_val_score(frozen(), *colours, params={"groups": PATIENT}, **options).min() > 0.8
        )


def test_thresholds_on_the_networks_own_rows_come_from_held_out_scores(frozen, tmp_path):
    rng = np.random.default_rng(0)
    y = (rng.random((600, 2)) < 0.4).astype(int)
    X = (12 * y[:, None, None, [0, 1, 1]] + rng.integers(200, size=(600, 4, 4, 3))).astype("u1")
    network = frozen().fit(X[:300], y[:300])
    network.save(tmp_path / "model")
    for model in (network, ResNet50Classifier.load(tmp_path / "model")):
        rows, scores = model._held_out_scores(X[::-1])
        assert len(rows) == 600
        assert_allclose(scores[:300], model.predict_proba(X[:299:-1]), atol=1e-5)
        assert log_loss(y[299::-1].ravel(), scores[300:].ravel()) == pytest.approx(
            network.history_["val_loss"][0], rel=1e-4
        )
        tuner = PerLabelThresholdClassifier(model, cv="prefit", objective="recall", target=0.8)
        predicted = tuner.fit(X[:300], y[:300]).predict(X[300:])
        assert recall_score(y[300:], predicted, average="macro") > 0.78


def test_rows_that_were_fine_tuned_on_never_tune_thresholds(quick, colours):
    X, y = colours
    model = quick().fit(X[:60], y[:60])
    assert_array_equal(model._held_out_scores(X)[0], [*model.validation_indices_, *range(60, 80)])
    tuner, trained = PerLabelThresholdClassifier(model, cv="prefit"), model.train_indices_
    with pytest.raises(ValueError, match="trained on these rows.*Pass other rows"):
        tuner.fit(X[trained], y[trained])
    assert tuner.fit(X[60:], y[60:]).score(X, y) > 0.8

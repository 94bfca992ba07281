import pickle
import random

import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from safetensors.numpy import load_file, save_file
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV

from skfair_sampling import FairerCoverageSampler
from skfair_sampling.metrics import macro_f1, make_fairness_scorer
from skfair_sampling.vision import ResNet50Classifier, _training
from skfair_sampling.vision._backend import import_keras


@pytest.fixture(scope="module")
def fitted(small, colours):
    sampler = FairerCoverageSampler(40, objective="proportional")
    return small(sampler=sampler, flips=True, learning_rate=1e-2, epochs=6).fit(*colours)


@pytest.fixture
def paths(colours, tmp_path):
    names = [tmp_path / f"{i}.png" for i in range(80)]
    for image, name in zip(colours[0], names, strict=True):
        Image.fromarray(image).save(name)
    return names


def test_the_defaults_are_the_papers():
    model = ResNet50Classifier()
    assert (model.image_size, model.epochs, model.patience, model.lr_patience) == (512, 200, 20, 10)
    assert model._schedule(True, None).learning_rate == 1e-5


def test_fine_tuning_moves_convolutions_and_not_batch_norm(fitted):
    start = load_file(fitted.weights)
    moved = {name for name in start if not np.array_equal(start[name], fitted.weights_[name])}
    assert moved == {name for name, array in start.items() if array.ndim == 4}
    assert min(fitted.history_["val_loss"]) < fitted.history_["val_loss"][0]


def test_the_sampler_sees_the_training_part_only(fitted, colours):
    assert len(fitted.train_indices_) == 40
    assert not set(fitted.train_indices_) & set(fitted.validation_indices_)
    rest = np.delete(colours[1], fitted.validation_indices_, axis=0)
    assert_array_equal(fitted.sampler_.result_.available_counts, rest.sum(axis=0))


def test_a_seed_repeats_the_fit_from_files_and_global_state_is_untouched(fitted, colours, paths):
    def state():
        seeds = import_keras().src.random.seed_generator.global_seed_generator().state.numpy()
        return pickle.dumps((random.getstate(), np.random.get_state(), seeds))  # noqa: NPY002

    before = state()
    again = ResNet50Classifier(**fitted.get_params(deep=False)).fit(pd.Series(paths), colours[1])
    assert_array_equal(again.predict_proba(paths), fitted.predict_proba(colours[0]))
    assert state() == before


def test_saved_and_pickled_models_predict_the_same(fitted, colours, tmp_path):
    fitted.save(tmp_path / "model.safetensors")
    loaded = ResNet50Classifier.load(tmp_path / "model.safetensors")
    for model in (loaded, pickle.loads(pickle.dumps(fitted))):
        assert_array_equal(model.predict_proba(colours[0]), fitted.predict_proba(colours[0]))
        assert_array_equal(model.thresholds_, fitted.thresholds_)
        assert model.history_ == fitted.history_
        assert model.sampler.get_params() == fitted.sampler.get_params()


def test_a_parameter_that_cannot_be_saved_warns_at_the_users_line(fitted, tmp_path):
    model = pickle.loads(pickle.dumps(fitted)).set_params(random_state=np.random.default_rng(0))
    with pytest.warns(UserWarning, match="saved as None") as caught:
        model.save(tmp_path / "a")
    assert caught[0].filename == __file__


def test_files_that_are_no_model_are_named(fitted, tmp_path):
    path = tmp_path / "a"
    with pytest.raises(ValueError, match="pass it as weights"):
        ResNet50Classifier.load(fitted.weights)
    path.write_bytes(b"text")
    with pytest.raises(ValueError, match="damaged"):
        ResNet50Classifier.load(path)
    header = {"format": "skfair_sampling.ResNet50Classifier", "version": "2"}
    save_file({"a": np.zeros(1)}, path, header)
    with pytest.raises(ValueError, match="version 2.*Upgrade"):
        ResNet50Classifier.load(path)
    about = '{"params": {"module": "pathlib", "class": "Path", "params": {}}}'
    save_file({"a": np.zeros(1)}, path, header | {"version": "1", "about": about})
    with pytest.raises(ValueError, match="no sampler"):
        ResNet50Classifier.load(path)


def test_a_resumed_fit_equals_an_unbroken_one(fitted, colours, tmp_path, monkeypatch):
    epochs, real = [], _training._epoch

    def epoch(*arguments):
        epochs.append(1)
        if len(epochs) == 4:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(_training, "_epoch", epoch)
    model = ResNet50Classifier(**fitted.get_params(deep=False) | {"checkpoint": tmp_path})
    with pytest.raises(KeyboardInterrupt):
        model.fit(*colours)
    assert model.fit(*colours).history_ == fitted.history_
    assert len(epochs) == 7
    assert_array_equal(model.predict_proba(colours[0]), fitted.predict_proba(colours[0]))


def test_the_rate_falls_training_stops_and_the_best_weights_return(small, colours):
    X, y = colours
    model = small(fine_tune=False, epochs=50, patience=5, lr_patience=2, learning_rate=0.01)
    history = model.fit(X, y, X_val=X, y_val=1 - y).history_  # each epoch is worse
    assert_allclose(history["learning_rate"], [1e-2] * 3 + [1e-3] * 2 + [1e-4])
    loss = log_loss((1 - y).ravel(), model.predict_proba(X).ravel())
    assert loss == pytest.approx(history["val_loss"][0], rel=1e-4)


def test_frozen_features_learn_labels_and_leave_the_backbone(small, colours, capsys):
    X, y = colours
    model = small(fine_tune=False, epochs=100, flips=True, verbose=True).fit(X[:60], y[:60])
    assert macro_f1(y[60:], model.predict(X[60:])) > 0.9
    assert_array_equal(model.weights_["conv1.weight"], load_file(model.weights)["conv1.weight"])
    assert "Epoch 1/100" in capsys.readouterr().err


def test_a_class_vector_weights_and_a_foreign_sampler(small, colours, tmp_path):
    X, y = colours[0], np.array(["dark", "red"])[colours[1][:, 0]]
    model = small(fine_tune=False, epochs=60, learning_rate=0.05, sampler=RandomUnderSampler()).fit(
        X, y
    )
    assert model.score(X, y) > 0.9
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    model.save(tmp_path / "a")
    assert_array_equal(ResNet50Classifier.load(tmp_path / "a").predict(X), model.predict(X))
    # The last rows repeat the first with the wrong class, and weigh far more.
    wrong = np.where(y == "red", "dark", "red")
    model.fit(np.vstack([X, X]), np.append(y, wrong), np.repeat([0.01, 1], 80))
    assert model.score(X, wrong) > 0.9


def test_in_a_search_and_as_a_pipelines_last_step(small, colours):
    model = small(fine_tune=False, sampler=FairerCoverageSampler())
    scoring = make_fairness_scorer("macro_f1")
    search = GridSearchCV(
        model, {"sampler__k": [10, 25]}, scoring=scoring, cv=2, error_score="raise"
    )
    assert (
        len(search.fit(*colours).best_estimator_.train_indices_)
        == search.best_params_["sampler__k"]
    )
    pipeline = make_pipeline(FairerCoverageSampler(), small(fine_tune=False))
    assert pipeline.fit(*colours).predict(colours[0]).shape == (80, 3)


def test_bad_files_are_named_before_training(small, colours, paths, monkeypatch):
    monkeypatch.setattr(_training, "_train", pytest.fail)
    paths[7].write_bytes(paths[7].read_bytes()[:200])
    for fine_tune in (True, False):
        with pytest.raises(ValueError, match=r"7\.png.*truncated"):
            small(fine_tune=fine_tune).fit(paths, colours[1])
    paths[7].unlink()
    with pytest.raises(FileNotFoundError, match=r"1 of the images.*7\.png"):
        small().fit(paths, colours[1])


def test_without_a_network_the_error_says_how_to_supply_weights(small, colours, monkeypatch):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(OSError, match="timm/resnet50.a1_in1k.*weights="):
        small(weights="imagenet").fit(*colours)


def test_bad_arguments_are_named(small, colours):
    X, y = colours
    for arguments, message in [
        ({"X_val": X}, "both or neither"),
        ({"X_val": X, "y_val": y[:, :2]}, "y_val has the labels"),
    ]:
        with pytest.raises(ValueError, match=message):
            small().fit(X, y, **arguments)
    for name, value in [("channel", "G"), ("epochs", 0), ("image_size", 1.5), ("weights", "none")]:
        with pytest.raises(ValueError, match=name):
            small(**{name: value}).fit(X, y)

import pickle
import random

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV

from skfair_sampling import FairerCoverageSampler
from skfair_sampling.exceptions import AlignmentWarning
from skfair_sampling.metrics import macro_f1, make_fairness_scorer
from skfair_sampling.vision import ResNet50Classifier
from skfair_sampling.vision._fitting import fine_tuning as _fine_tuning
from skfair_sampling.vision._fitting import head as _head
from skfair_sampling.vision._fitting import protocol as _protocol
from skfair_sampling.vision._fitting import training as _training
from skfair_sampling.vision._network.backend import import_keras

pytestmark = pytest.mark.filterwarnings("ignore:The threshold flags every row")


@pytest.fixture(scope="module")
def fitted(small, colours):
    sampler = FairerCoverageSampler(40, objective="proportional")
    return small(sampler=sampler, flips=True, learning_rate=1e-2, epochs=6).fit(*colours)


def test_the_defaults_are_the_papers():
    model = ResNet50Classifier()
    assert (model.image_size, model.epochs, model.patience, model.lr_patience) == (512, 200, 20, 10)
    assert _protocol._schedule(model, True, 0, None).learning_rate == 1e-5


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


def test_saved_and_pickled_models_predict_the_same(fitted, colours, tmp_path):
    fitted.save(tmp_path / "model.safetensors")
    loaded = ResNet50Classifier.load(tmp_path / "model.safetensors")
    for model in (loaded, pickle.loads(pickle.dumps(fitted))):
        assert_array_equal(model.predict_proba(colours[0]), fitted.predict_proba(colours[0]))
        assert_array_equal(model.thresholds_, fitted.thresholds_)
        assert model.history_ == fitted.history_
        assert model.sampler.get_params() == fitted.sampler.get_params()


def global_random_state():
    seeds = import_keras().src.random.seed_generator.global_seed_generator().state.numpy()
    return pickle.dumps((random.getstate(), np.random.get_state(), seeds))  # noqa: NPY002


def test_a_seed_repeats_the_fit_from_files_across_a_break_and_touches_no_global_state(
    fitted, colours, paths, tmp_path, monkeypatch
):
    epochs, real = [], _training.run_epoch

    def epoch(*arguments):
        epochs.append(1)
        if len(epochs) == 4:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(_training, "run_epoch", epoch)
    before, X = global_random_state(), pd.Series(paths)
    model = ResNet50Classifier(**fitted.get_params(deep=False) | {"checkpoint": tmp_path})
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, colours[1])
    assert model.fit(X, colours[1]).history_ == fitted.history_
    assert len(epochs) == 7
    assert_array_equal(model.predict_proba(paths), fitted.predict_proba(colours[0]))
    assert global_random_state() == before


def test_the_rate_falls_training_stops_and_the_best_weights_return(frozen, colours):
    X, y = colours
    model = frozen(epochs=50, patience=5, lr_patience=2, learning_rate=0.01)
    history = model.fit(X, y, X_val=X, y_val=1 - y).history_  # each epoch is worse
    assert_allclose(history["learning_rate"], [1e-2] * 3 + [1e-3] * 2 + [1e-4])
    loss = log_loss((1 - y).ravel(), model.predict_proba(X).ravel())
    assert loss == pytest.approx(history["val_loss"][0], rel=1e-4)


def test_frozen_features_learn_labels_and_leave_the_backbone(frozen, colours, capsys):
    X, y = colours
    model = frozen(epochs=100, flips=True, verbose=True).fit(X[:60], y[:60])
    assert macro_f1(y[60:], model.predict(X[60:])) > 0.9
    assert_array_equal(model.weights_["conv1.weight"], load_file(model.weights)["conv1.weight"])
    assert "Epoch 1/100" in capsys.readouterr().err


def test_a_class_vector_weights_and_a_foreign_sampler(frozen, colours, tmp_path):
    X, y = colours[0], np.array(["dark", "red"])[colours[1][:, 0]]
    model = frozen(epochs=60, learning_rate=0.05, sampler=RandomUnderSampler()).fit(X, y)
    assert model.score(X, y) > 0.9
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    model.save(tmp_path / "a")
    assert_array_equal(ResNet50Classifier.load(tmp_path / "a").predict(X), model.predict(X))
    # The last rows repeat the first with the wrong class, and weigh far more.
    wrong = np.where(y == "red", "dark", "red")
    model.fit(np.vstack([X, X]), np.append(y, wrong), np.repeat([0.01, 1], 80))
    assert model.score(X, wrong) > 0.9


def test_in_a_search_and_as_a_pipelines_last_step(frozen, colours):
    model = frozen(sampler=FairerCoverageSampler())
    scoring = make_fairness_scorer("macro_f1")
    search = GridSearchCV(
        model, {"sampler__k": [10, 25]}, scoring=scoring, cv=2, error_score="raise"
    )
    assert (
        len(search.fit(*colours).best_estimator_.train_indices_)
        == search.best_params_["sampler__k"]
    )
    pipeline = make_pipeline(FairerCoverageSampler(), frozen())
    assert pipeline.fit(*colours).predict(colours[0]).shape == (80, 3)


def test_bad_files_are_named_before_training(small, colours, paths, monkeypatch):
    monkeypatch.setattr(_fine_tuning, "train", pytest.fail)
    monkeypatch.setattr(_head, "train", pytest.fail)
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


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("channel", "G"),
        ("epochs", 0),
        ("image_size", 1.5),
        ("weights", "none"),
        ("fine_tune", "no"),
        ("thresholds", "best"),
        ("memory", True),
        ("memory", __file__),
        ("checkpoint", __file__ + "/folder"),
        ("sampler", "random"),
    ],
)
def test_a_bad_parameter_is_named_before_any_file_is_sought(small, colours, name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        small(**{name: value}).fit(["no such file"] * 80, colours[1])


def test_what_can_have_no_effect_is_named(small, frozen, colours, tmp_path):
    X, y = colours
    for model, arguments, name in [
        (small(memory=tmp_path), {"y": y}, "memory"),
        (frozen(train_batch_norm=True), {"y": y}, "train_batch_norm"),
        (frozen(thresholds=[0.5]), {"y": y[:, 0]}, "thresholds"),
        (frozen(), {"y": y, "groups": range(80), "X_val": X, "y_val": y}, "groups"),
    ]:
        with pytest.raises(UserWarning, match=f"{name} has no effect"):  # warnings are errors
            model.fit(X, **arguments)


def test_named_labels_match_by_name(frozen, colours):
    X, y = colours[0], pd.DataFrame(colours[1], columns=["red", "green", "blue"])
    turned, model = y[["blue", "red", "green"]], frozen(epochs=30, learning_rate=0.03)
    history = model.fit(X, y, X_val=X, y_val=y).history_
    assert model.fit(X, y, X_val=X, y_val=turned).history_ == history
    assert model.label_names_ == ["red", "green", "blue"]
    assert model.score(X, turned) == model.score(X, y) == model.score(X, colours[1]) > 0.9
    with pytest.raises(ValueError, match="'Red'.*'red'"):
        model.fit(X, y, X_val=X, y_val=y.rename(columns=str.title))
    assert model.fit(*colours).label_names_ is None


@pytest.mark.filterwarnings("ignore:No validation row is positive")
def test_label_lists_train_as_their_matrix_does(frozen, colours):
    X, y = colours
    lists = [[name for name, has in zip("abc", row, strict=True) if has] for row in y]
    lacking = np.flatnonzero(y[:, 0] == 0)  # these lists never show the first label
    options = {"sampler": FairerCoverageSampler(40), "epochs": 20, "learning_rate": 0.03}
    expected = frozen(**options).fit(X, y, X_val=X[lacking], y_val=y[lacking])
    model = frozen(**options).fit(
        X, pd.Series(lists), X_val=X[lacking], y_val=[lists[i] for i in lacking]
    )
    assert (model.label_names_, model.history_) == (["a", "b", "c"], expected.history_)
    assert model.score(X, lists) == expected.score(X, y)
    with pytest.raises(ValueError, match="has the labels 'd'"):
        model.score(X[:1], [["d"]])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_paths_come_in_any_column(frozen, colours, paths, frame):
    model, files = frozen().fit(*colours), list(map(str, paths))
    for X in (frame({"file": files}), frame({"file": files})["file"]):
        assert_allclose(model.predict_proba(X), model.predict_proba(colours[0]), atol=1e-5)
    with pytest.raises(ValueError, match="columns 'file', 'age'. Pass the one"):
        model.predict(frame({"file": files, "age": [1] * 80}))
    with pytest.raises(ValueError, match="in row 1: .*missing value"):
        model.predict(frame({"file": [files[0], None]}))


def test_columns_in_another_order_of_index_warn(frozen, colours, paths):
    with pytest.warns(AlignmentWarning, match="groups"):
        frozen().fit(pd.Series(paths), colours[1], groups=pd.Series(range(80))[::-1])


@pytest.mark.parametrize("multi_label", [True, False])
def test_the_last_layer_trains_as_it_would_in_keras(multi_label):
    keras, rng = import_keras(), np.random.default_rng(0)
    losses = keras.losses
    loss = losses.BinaryCrossentropy if multi_label else losses.CategoricalCrossentropy
    model = keras.Sequential([keras.Input((5,)), keras.layers.Dense(3, kernel_initializer="ones")])
    model.compile(keras.optimizers.Adam(0.1), loss(from_logits=True), run_eagerly=True)
    start = {"fc.weight": np.ones((3, 5), "f4"), "fc.bias": np.zeros(3, "f4")}
    head = _head.Head(start, multi_label)
    for _ in range(4):
        truth = rng.random((9, 3)) < 0.4 if multi_label else np.eye(3)[rng.integers(3, size=9)]
        batch = [a.astype("f4") for a in (rng.normal(size=(9, 5)), truth, rng.random(9))]
        model.reset_metrics()
        assert head.learn([batch], 1, 0.1) == pytest.approx(model.train_on_batch(*batch), rel=1e-4)
    assert_allclose(head.dump()["fc.weight"].T, model.get_weights()[0], atol=1e-4)
    for ours, theirs in zip(head.dump_optimiser(), model.optimizer.variables, strict=True):
        assert_allclose(ours, theirs.numpy(), atol=1e-5)

import pickle
import random
import sys
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV

from skfair_sampling import FairerCoverageSampler
from skfair_sampling.metrics import macro_f1, make_fairness_scorer
from skfair_sampling.vision import ResNet50Classifier, _fine_tuning, _network, resnet50_features
from skfair_sampling.vision._backend import import_keras
from skfair_sampling.vision._last_layer import Targets
from skfair_sampling.vision._network import UNKNOWN, FineTuner
from skfair_sampling.vision._weights import random_weights

pytestmark = pytest.mark.filterwarnings("ignore:The threshold flags every row")


@pytest.fixture(scope="module")
def fitted(small, colours):
    sampler = FairerCoverageSampler(40, objective="proportional")
    return small(sampler=sampler, recipe="paper", flips=True, learning_rate=1e-3, epochs=6).fit(
        *colours
    )


def test_the_papers_recipe_has_the_papers_numbers():
    model = ResNet50Classifier(recipe="paper")
    assert (model.image_size, model.patience, model.lr_patience) == (512, 20, 10)
    assert (_fine_tuning.epochs_of(model), _fine_tuning.learning_rate_of(model)) == (200, 1e-5)


def test_fine_tuning_moves_convolutions_and_not_batch_norm(fitted):
    start = load_file(fitted.weights)
    moved = {name for name in start if not np.array_equal(start[name], fitted.weights_[name])}
    assert moved == {name for name, array in start.items() if array.ndim == 4}


def test_fine_tuning_starts_from_a_fitted_last_layer(quick, colours):
    X, y = colours
    model = quick(learning_rate=0, epochs=1).fit(X[:60], y[:60])
    assert log_loss(y[60:].ravel(), model.predict_proba(X[60:]).ravel()) < 0.2  # a blank one: 0.6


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
    torch = sys.modules["torch"].get_rng_state().numpy() if "torch" in sys.modules else None
    return pickle.dumps((random.getstate(), np.random.get_state(), seeds, torch))  # noqa: NPY002


def test_a_seed_repeats_the_fit_from_files_across_a_break_and_touches_no_global_state(
    fitted, colours, paths, tmp_path, monkeypatch
):
    epochs, real = [], _fine_tuning._run_epoch

    def epoch(*arguments):
        epochs.append(1)
        if len(epochs) == 4:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(_fine_tuning, "_run_epoch", epoch)
    before, X = global_random_state(), pd.Series(paths)
    model = ResNet50Classifier(**fitted.get_params(deep=False) | {"checkpoint": tmp_path})
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, colours[1])
    assert model.fit(X, colours[1]).history_ == fitted.history_
    assert len(epochs) == 7
    assert_array_equal(model.predict_proba(paths), fitted.predict_proba(colours[0]))
    assert global_random_state() == before


def test_the_rate_falls_training_stops_and_the_best_weights_return(quick, colours):
    X = colours[0]
    model = quick(epochs=50, patience=5, lr_patience=2, learning_rate=0.01)
    mostly = np.column_stack([np.arange(20) < 19] * 3)  # so that each epoch is worse for 1 - mostly
    history = model.fit(X[:20], mostly, X_val=X[20:40], y_val=1 - mostly).history_
    assert_allclose(history["learning_rate"], [1e-2] * 3 + [1e-3] * 2 + [1e-4])
    best = model.weights_["fc.bias"]
    model.set_params(epochs=1).fit(X[:20], mostly, X_val=X[20:40], y_val=1 - mostly)
    assert_array_equal(model.weights_["fc.bias"], best)


def test_frozen_features_learn_labels_and_leave_the_backbone(frozen, colours, capsys):
    X, y = colours
    model = frozen(flips=True, verbose=True).fit(X[:60], y[:60])
    assert macro_f1(y[60:], model.predict(X[60:])) > 0.9
    assert_array_equal(model.weights_["conv1.weight"], load_file(model.weights)["conv1.weight"])
    assert_array_equal(model.train_indices_, range(60))
    assert "image" in capsys.readouterr().err


def test_a_class_vector_weights_and_a_foreign_sampler(frozen, colours, tmp_path):
    X, y = colours[0], np.array(["dark", "red"])[colours[1][:, 0]]
    model = frozen(sampler=RandomUnderSampler()).fit(X, y)
    assert model.score(X, y) > 0.9
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    model.save(tmp_path / "a")
    assert_array_equal(ResNet50Classifier.load(tmp_path / "a").predict(X), model.predict(X))
    # The last rows repeat the first with the wrong class, and weigh far more.
    wrong = np.where(y == "red", "dark", "red")
    model.fit(np.vstack([X, X]), np.append(y, wrong), np.repeat([0.01, 1], 80))
    assert model.score(X, wrong) > 0.9


def test_in_a_search(frozen, colours):
    model = frozen(sampler=FairerCoverageSampler())
    scoring = make_fairness_scorer("macro_f1")
    search = GridSearchCV(
        model, {"sampler__k": [10, 25]}, scoring=scoring, cv=2, error_score="raise"
    )
    assert (
        len(search.fit(*colours).best_estimator_.train_indices_)
        == search.best_params_["sampler__k"]
    )


def test_bad_files_are_named_before_training(small, frozen, colours, paths, monkeypatch):
    monkeypatch.setattr(_network, "FineTuner", pytest.fail)
    paths[7].write_bytes(paths[7].read_bytes()[:200])
    for make in (small, frozen):
        with pytest.raises(ValueError, match=r"7\.png.*truncated"):
            make().fit(paths, colours[1])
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
        ({"X_val": X, "y_val": y[:, :2]}, "y has 3 columns but y_val has 2"),
        ({"X_val": X, "y_val": y}, "X_val repeats X"),
        ({"sample_weight_val": [1, 2]}, "sample_weight_val has 2 rows"),
        (
            {"X_val": X[:9], "y_val": y[:9], "sample_weight_val": -y[:9, 0]},
            "sample_weight_val must",
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            small().fit(X, y, **arguments)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("channel", "G"),
        ("epochs", 0),
        ("epochs", "many"),
        ("recipe", "short"),
        ("batch_size", 0),
        ("image_size", 1.5),
        ("image_size", (8, 8, 3)),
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
        (small(memory=tmp_path, weights=None, recipe="paper"), {"y": y}, "memory"),
        (small(patience=5), {"y": y}, "patience"),
        (small(lr_patience=5), {"y": y}, "lr_patience"),
        (frozen(recipe="paper"), {"y": y}, "recipe"),
        (frozen(train_batch_norm=True), {"y": y}, "train_batch_norm"),
        (frozen(thresholds=[0.5]), {"y": y[:, 0]}, "thresholds"),
        (frozen(epochs=5), {"y": y}, "epochs"),
        (small(validation_fraction=0.5), {"y": y, "X_val": X, "y_val": y}, "validation_fraction"),
    ]:
        with pytest.raises(UserWarning, match=f"{name} has no effect"):  # warnings are errors
            model.fit(X, **arguments)


def test_named_labels_match_by_name(frozen, colours):
    X, y = colours[0], pd.DataFrame(colours[1], columns=["red", "green", "blue"])
    turned, model = y[["blue", "red", "green"]], frozen()
    history = model.fit(X[:50], y[:50], X_val=X[50:], y_val=y[50:]).history_
    assert model.fit(X[:50], y[:50], X_val=X[50:], y_val=turned[50:]).history_ == history
    assert model.label_names_ == ["red", "green", "blue"]
    assert model.score(X, turned) == model.score(X, y) == model.score(X, colours[1]) > 0.9
    with pytest.raises(ValueError, match="'red'.*'rot'"):
        model.score(X, y.set_axis(["rot", "grün", "blau"], axis=1))
    assert model.fit(*colours).label_names_ is None


@pytest.mark.filterwarnings("ignore:No validation row is positive")
def test_label_lists_train_as_their_matrix_does(frozen, colours):
    X, y = colours
    lists = [[name for name, has in zip("abc", row, strict=True) if has] for row in y]
    lacking = np.flatnonzero(y[:, 0] == 0)[::2]  # these lists never show the first label
    sampler = FairerCoverageSampler(40)
    expected = frozen(sampler=sampler).fit(X, y, X_val=X[lacking], y_val=y[lacking])
    model = frozen(sampler=sampler).fit(
        X, pd.Series(lists), X_val=X[lacking], y_val=[lists[i] for i in lacking]
    )
    assert (model.label_names_, model.history_) == (["a", "b", "c"], expected.history_)
    assert model.score(X, lists) == expected.score(X, y)
    with pytest.raises(ValueError, match="'d'"):
        model.score(X[:1], [{"d"}])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_paths_come_in_any_column(frozen, colours, paths, frame):
    model, files = frozen().fit(*colours), list(map(str, paths))
    for X in (frame({"file": files}), frame({"file": files})["file"]):
        assert_allclose(model.predict_proba(X), model.predict_proba(colours[0]), atol=1e-5)
    with pytest.raises(ValueError, match="columns 'file', 'age'. Pass the one"):
        model.predict(frame({"file": files, "age": [1] * 80}))
    with pytest.raises(ValueError, match="in row 1: .*missing value"):
        model.predict(frame({"file": [files[0], None]}))


def test_columns_in_another_order_of_index_are_refused(frozen, colours, paths):
    for name in ("groups", "sample_weight_val"):
        with pytest.raises(ValueError, match=f"{name} hold the same index"):
            frozen().fit(pd.Series(paths), colours[1], **{name: pd.Series(range(80))[::-1]})


def test_the_networks_loss_passes_over_unknown_labels():
    rng = np.random.default_rng(0)
    layer = {"fc.weight": rng.normal(size=(3, 8)).astype("f4"), "fc.bias": np.zeros(3, "f4")}
    tuner = FineTuner(random_weights(rng, (1,), 2) | layer, (8, 8), "float32", multi_label=True)
    tuner.trainer.run_eagerly = True  # compiling would take longer than one step
    images, truth = rng.uniform(0, 255, (4, 8, 8, 3)).astype("f4"), np.eye(4, 3, dtype=bool)
    known = np.array([[1, 1, 0], [0, 1, 0], [1, 1, 0], [1, 0, 0]], dtype=bool)
    logits = tuner.predict(images, 4).astype(float)
    expected = log_loss(truth[known], 1 / (1 + np.exp(-logits[known]))) * known.mean()
    assert Targets(truth & known, known, np.ones(4), True).loss(logits) == pytest.approx(expected)
    whole = np.tile(np.float32([0, 1]), (4, 2, 1))
    batch = (images, whole), np.where(known, truth, UNKNOWN).astype("f4"), np.ones(4, "f4")
    assert tuner.learn(lambda _: batch, 1, 0.1, int)[0] == pytest.approx(expected, rel=1e-4)
    assert (tuner.dump()["fc.bias"] != 0).tolist() == [True, True, False]


@pytest.mark.parametrize("mode", ["frozen", "quick"])
def test_unknown_labels_are_not_taken_for_absent(request, mode, colours):
    X, y = colours
    hidden = y.astype(float)
    hidden[np.flatnonzero(y[:60, 0])[12:], 0] = hidden[::7, 1] = np.nan
    model, red = request.getfixturevalue(mode)(), X[60:][y[60:, 0] == 1]
    assert model.fit(X[:60], np.nan_to_num(hidden[:60])).predict_proba(red)[:, 0].mean() < 0.5
    assert model.fit(X[:60], hidden[:60]).predict_proba(red)[:, 0].mean() > 0.8
    if mode == "frozen":
        assert model.score(X, hidden) >= model.score(X, y) > 0.9


def test_images_of_12_bits_in_16_are_not_read_as_black(frozen, colours):
    X, y = colours
    twelve, sixteen = X.astype(np.uint16) * 16, X.astype(np.uint16) * 257
    expected = frozen().fit(X, y)
    fits = partial(frozen().fit, y=y), lambda X_val: frozen().fit(X, y, X_val=X_val, y_val=y)
    for call in (*fits, expected.predict, resnet50_features):
        with pytest.raises(ValueError, match="nearly black.*bit_depth=12"):
            call(twelve)
    assert_array_equal(frozen(bit_depth=12).fit(twelve, y).predict(twelve), expected.predict(X))
    # Once images have used all 16 bits, a dark one is just dark.
    assert frozen().fit(sixteen, y).predict(twelve[:1]).shape == (1, 3)

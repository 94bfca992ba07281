"""The default recipe: its rates and crops, its frozen rival, and its use of the machine."""

import io
import sys
import tempfile
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import map_coordinates
from sklearn.base import clone

from skfair_sampling import FairerCoverageSampler
from skfair_sampling.vision import _backend, _fine_tuning, _fitting, _images, _network
from skfair_sampling.vision._images import Images, Reader
from skfair_sampling.vision._last_layer import Targets
from skfair_sampling.vision._weights import random_weights

pytestmark = pytest.mark.filterwarnings("ignore:The threshold flags every row")
keras = _backend.import_keras()


@pytest.fixture
def short(quick):
    return partial(quick, recipe="auto")


@pytest.fixture
def fine_tuning_wins(monkeypatch):
    monkeypatch.setattr(_fitting, "_ranks_better", lambda *_: True)


def test_the_rate_rises_and_falls_and_a_broken_fit_resumes_to_the_same_model(
    small, colours, tmp_path, monkeypatch, fine_tuning_wins
):
    X, y = colours[0][:40, :, :12], colours[1][:40]
    model = small(epochs="auto", image_size=(16, 12), flips=True)
    unbroken = clone(model).fit(X, y)
    steps = np.arange(2, 24, 2)  # the first of each later epoch; a tenth of 24 steps warm up
    expected = [3e-4 / 3, *(3e-4 * (1 + np.cos(np.pi * (steps - 2) / 22)) / 2)]
    assert_allclose(unbroken.history_["learning_rate"], expected, rtol=1e-4)
    assert unbroken.fine_tuned_
    assert len(unbroken.weights_["fc.landmarks"]) == len(unbroken.train_indices_) == 32

    def write_and_stop(path, state, write=_fine_tuning.write_checkpoint):
        write(path, state)
        if len(state.history["loss"]) == 5:
            raise KeyboardInterrupt

    monkeypatch.setattr(_fine_tuning, "write_checkpoint", write_and_stop)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(checkpoint=tmp_path).fit(X, y)
    assert model.fit(X, y).history_ == unbroken.history_
    np.testing.assert_equal(model.weights_, unbroken.weights_)
    assert_array_equal(model.thresholds_, unbroken.thresholds_)


@pytest.mark.parametrize("kind", ["labels", "classes", "X_val"])
def test_a_frozen_winner_is_the_frozen_model(short, frozen, colours, kind, monkeypatch):
    monkeypatch.setattr(_fitting, "_ranks_better", lambda *_: False)
    X, y = colours[0], colours[1][:, 0] if kind == "classes" else colours[1]
    options = {"sampler": FairerCoverageSampler(40), "thresholds": "auto"}
    validation = {"X_val": X[60:], "y_val": y[60:]} if kind == "X_val" else {}
    model, expected = (make(**options).fit(X, y, **validation) for make in (short, frozen))
    assert (model.fine_tuned_, expected.fine_tuned_, len(model.history_["loss"])) == (
        False,
        False,
        3,
    )
    assert_array_equal(model.train_indices_, expected.train_indices_)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-4)
    assert_array_equal(model.predict(X), expected.predict(X))


def test_the_frozen_model_is_judged_on_rows_that_it_has_not_seen(short, monkeypatch):
    rng, seen = np.random.default_rng(0), []
    X, y = rng.integers(256, size=(200, 4, 4, 3), dtype="u1"), rng.integers(2, size=(200, 3))
    monkeypatch.setattr(_fitting, "_ranks_better", lambda *call: seen.extend(call))
    short().fit(X, y)
    logits, rivals, targets = seen
    assert logits.shape == rivals.shape == (40, 3)
    assert min(targets.loss(logits), targets.loss(rivals)) > 0.62  # guessing has 0.69


def test_a_network_that_training_spoilt_is_dropped(short, colours, monkeypatch):
    def spoil(model, state, *_):
        state.last = state.last | {"conv1.weight": 0 * state.last["conv1.weight"]}

    monkeypatch.setattr(_fitting, "fine_tune", spoil)
    model = short().fit(*colours)
    assert not model.fine_tuned_
    assert model.score(*colours) > 0.9


def test_only_a_clear_gain_beats_the_frozen_model():
    rng = np.random.default_rng(0)
    truth = rng.random((300, 6)) < 0.3
    targets = Targets(truth, np.ones_like(truth), np.ones(300), True)

    def n_wins(ours, theirs):
        draws = rng.normal(size=(10, 2, *truth.shape))
        return sum(
            _fitting._ranks_better(ours * truth + a, theirs * truth + b, targets) for a, b in draws
        )

    assert (n_wins(1.4, 1), n_wins(1, 1.4)) == (10, 0)
    assert n_wins(1, 1) < 5


def test_weights_shift_the_classes_of_a_fine_tuned_model(short, fine_tuning_wins):
    rng = np.random.default_rng(0)
    X, y = rng.integers(256, size=(200, 4, 4, 3), dtype="u1"), np.arange(200) % 2
    model = short(thresholds="auto").fit(X[:160], y[:160], sample_weight=1 + 3 * y[:160])
    assert model.predict_proba(X[160:])[:, 1].mean() == pytest.approx(0.8, abs=0.07)


@pytest.mark.parametrize(("flips", "crops"), [(False, False), (True, False), (True, True)])
def test_crops_and_flips_are_scipys_bilinear_samples(flips, crops):
    rng = np.random.default_rng(0)
    pixels = rng.uniform(0, 255, (60, 9, 7, 1)).astype("f4")
    grids = _fine_tuning._sampling_grids(
        Images(pixels, np.arange(60), Reader((9, 7))), flips, crops, rng
    )
    tensors = [keras.ops.convert_to_tensor(array) for array in (pixels, grids)]
    for image, grid, found in zip(
        pixels, grids, keras.ops.convert_to_numpy(_network._crop_and_flip(tensors)), strict=True
    ):
        lines = [first + step * np.arange(n) for (first, step), n in zip(grid, (9, 7), strict=True)]
        expected = map_coordinates(
            image[..., 0], np.meshgrid(*lines, indexing="ij"), order=1, mode="nearest"
        )
        assert_allclose(found[..., 0], expected, atol=1e-2)
    sides = np.abs(grids[..., 1])
    assert (sides.min(), sides.max()) == pytest.approx((0.75 if crops else 1, 1), abs=0.02)
    assert len(np.unique(np.sign(grids[..., 1]), axis=0)) == (4 if flips else 1)


def test_folding_trains_as_a_frozen_batch_normalisation_does():
    rng = np.random.default_rng(0)
    weights = {
        name: array + rng.random(array.shape, "f4") if array.ndim == 1 else array
        for name, array in random_weights(rng, (1,), 2).items()
    }
    weights |= {"fc.weight": rng.normal(size=(2, 8)).astype("f4"), "fc.bias": np.zeros(2, "f4")}
    inputs = (
        rng.integers(256, size=(4, 8, 8, 1), dtype="u1"),
        np.tile(np.float32([0, 1]), (4, 2, 1)),
    )
    batch = inputs, np.eye(4, 2, dtype="f4"), np.ones(4, "f4")
    make = partial(_network.FineTuner, weights, (8, 8), "float32", multi_label=True)
    folded, plain = make(), make(train_batch_norm=True)
    for layer in plain.model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.trainable = False
    plain._adam = keras.optimizers.Adam()
    plain.trainer.compile(plain._adam, _network._label_loss)
    for tuner in (folded, plain):
        tuner.trainer.run_eagerly = True  # compiling would take longer than these few steps
        tuner.learn(lambda _: batch, 3, 0.01, int)
    assert not np.allclose(folded.dump()["conv1.weight"], weights["conv1.weight"], atol=0.01)
    for name, array in plain.dump().items():
        assert_allclose(folded.dump()[name], array, atol=2e-4)


def test_a_fit_decodes_each_file_once(short, colours, paths, monkeypatch):
    seen, read = [], Reader.read
    monkeypatch.setattr(Reader, "read", lambda *call: seen.append(call[1]) or read(*call))
    short(memory=None, sampler=FairerCoverageSampler(30)).fit(paths, colours[1])
    assert sorted(seen) == sorted(paths)


def test_grey_colour_and_deep_images_train_together(small, colours):
    X, y = list(colours[0][:40]), colours[1][:40]
    mixed = [image[..., 0] for image in X[:36]] + [X[36], X[37] / 255, X[38], X[39]]
    plain = [np.dstack([image[..., 0]] * 3) for image in X[:36]] + X[36:]
    found, expected = (
        small(recipe="paper", epochs=1, batch_size=8).fit(images, y) for images in (mixed, plain)
    )
    assert_allclose(found.history_["loss"], expected.history_["loss"], rtol=1e-4)


def test_pixels_beyond_the_share_of_memory_go_to_a_file_that_has_no_name(
    colours, tmp_path, monkeypatch
):
    monkeypatch.setattr(_images, "_MOST_IN_MEMORY", 10 * 8 * 8 * 3)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    items = [*colours[0][:20], colours[0][20, ..., 0], colours[0][21] / 255]
    images = Images(items, np.arange(22), Reader(8))
    expected = list(images.stream())
    images.keep(verbose=False)
    kept = list(images.take(np.arange(22)).stream())
    np.testing.assert_equal(kept, expected)
    assert [isinstance(image.base, np.memmap) for image in kept] == [False] * 10 + [True] * 12
    assert [image.nbytes for image in kept[-3:]] == [8 * 8 * 3, 8 * 8, 8 * 8 * 3 * 4]
    assert sys.platform == "win32" or not any(tmp_path.iterdir())
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(OSError, match="TMPDIR"):
        Images(items, np.arange(22), Reader(8)).keep(verbose=False)


@pytest.mark.parametrize(
    ("verbose", "is_terminal", "is_shown"),
    [("auto", True, True), ("auto", False, False), (False, True, False), (True, False, True)],
)
def test_progress_shows_on_a_terminal_by_default(
    short, colours, monkeypatch, verbose, is_terminal, is_shown
):
    screen = type("Screen", (io.StringIO,), {"isatty": lambda _: is_terminal})()
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(_images, "_QUIET_SECONDS", 0)
    short(verbose=verbose).fit(*colours)
    assert ("0/192 [00:00<" in screen.getvalue()) == is_shown


def test_hours_on_a_cpu_are_announced_before_an_image_is_read(small, colours, monkeypatch):
    monkeypatch.setattr(Reader, "read", lambda *_: sys.exit())
    monkeypatch.setattr(_fine_tuning, "cpu_count", lambda: 2)
    model = small(image_size=2048, epochs=12)
    monkeypatch.setattr(_fine_tuning, "accelerator", lambda: None)
    with pytest.raises(UserWarning, match="about 4 hours.*fine_tune=False"):  # warnings are errors
        model.fit(*colours)
    monkeypatch.setattr(_fine_tuning, "accelerator", lambda: "float32")
    with pytest.raises(SystemExit):
        model.fit(*colours)


@pytest.fixture
def no_policy(monkeypatch):
    """Keras as it is before the user, or any layer, has touched its global policy."""
    state = keras.src.backend.common.global_state
    monkeypatch.setattr(state.GLOBAL_STATE_TRACKER, "dtype_policy", None, raising=False)


@pytest.mark.parametrize("device", [None, "float32", "bfloat16"])
@pytest.mark.parametrize("chosen", [None, "float32", "mixed_float16"])
def test_precision_is_mixed_where_it_can_be_unless_the_user_chose(
    no_policy, monkeypatch, device, chosen
):
    monkeypatch.setattr(_backend, "accelerator", lambda: device)
    if chosen:
        keras.config.set_dtype_policy(chosen)
    expected = chosen or ("mixed_bfloat16" if device == "bfloat16" else "float32")
    assert [_backend.dtype_policy(), _backend.dtype_policy()] == [expected] * 2
    assert (
        _backend.dtype_policy(may_mix=False)
        == keras.config.dtype_policy().name
        == (chosen or "float32")
    )


def test_a_fit_in_bfloat16_is_close_to_its_export_and_leaves_the_global_policy(
    small, colours, no_policy, fine_tuning_wins, monkeypatch
):
    monkeypatch.setattr(_backend, "accelerator", lambda: "bfloat16")
    X, y = colours
    model = small(epochs=1).fit(X[:60], y[:60])
    (network,) = model._backbone._own.values()
    assert network.model.get_layer("feature_map").output.dtype == "bfloat16"
    assert {array.dtype.name for array in model.weights_.values()} == {"float32"}
    assert model.score(X[60:], y[60:]) > 0.8
    exact = model.to_keras().predict_on_batch(X[60:])
    assert np.abs(exact - model.predict_proba(X[60:])).mean() < 0.005  # bfloat16 has 8 bits
    assert keras.config.dtype_policy().name == "float32"


def stand_in(backend, capability):
    """Return what a back end says of an NVIDIA GPU, or with None of a machine without one."""
    tree = SimpleNamespace
    if backend == "jax":
        gpu = capability and tree(platform="gpu", compute_capability="{}.{}".format(*capability))
        return tree(devices=lambda: [gpu or tree(platform="cpu")])
    if backend == "torch":
        cuda = tree(is_available=lambda: bool(capability), get_device_capability=lambda: capability)
        return tree(cuda=cuda, backends=tree(mps=tree(is_available=lambda: False)))
    details = tree(get_device_details=lambda _: {"compute_capability": capability})
    return tree(
        config=tree(get_visible_devices=lambda _: [1] if capability else [], experimental=details)
    )


@pytest.mark.parametrize("backend", ["jax", "tensorflow", "torch"])
@pytest.mark.parametrize(
    ("capability", "expected"),
    [(None, None), ((7, 5), "float32"), ((8, 0), "bfloat16"), ((12, 0), "bfloat16")],
)
def test_bfloat16_needs_compute_capability_8(monkeypatch, backend, capability, expected):
    monkeypatch.setattr(keras.backend, "backend", lambda: backend)
    monkeypatch.setitem(sys.modules, backend, stand_in(backend, capability))
    assert _backend.accelerator() == expected

"""Checkpoints are found again, and resume on the rows that they began with."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skfair_sampling import DEMVSampler, FairerCoverageSampler, herding
from skfair_sampling.vision import ResNet50Classifier, _fine_tuning, _fitting, _rows
from skfair_sampling.vision._backend import import_keras
from skfair_sampling.vision._images import Reader
from skfair_sampling.vision._network import FineTuner
from skfair_sampling.vision._saving import Checkpoint, read_checkpoint, write_checkpoint
from skfair_sampling.vision._weights import random_weights

pytestmark = pytest.mark.filterwarnings("ignore:The threshold flags every row")


@pytest.fixture
def epochs(monkeypatch):
    """Gains an entry for each epoch that is run."""
    seen, run = [], _fine_tuning._run_epoch
    monkeypatch.setattr(_fine_tuning, "_run_epoch", lambda *call: seen.append(1) or run(*call))
    return seen


def test_a_fit_resumes_from_moved_files_and_not_from_changed_ones(
    quick, colours, paths, tmp_path, epochs
):
    y, folder = colours[1], tmp_path / "checkpoints"
    unbroken = quick(epochs=5, flips=True).fit(paths, y)
    quick(epochs=3, flips=True, checkpoint=folder).fit(paths, y)
    moved = [path.rename(path.with_suffix(".moved")) for path in paths]
    model = quick(epochs=5, flips=True, checkpoint=folder)
    assert model.fit(pd.Series(moved), y.tolist()).history_ == unbroken.history_
    assert_array_equal(model.weights_["fc.bias"], unbroken.weights_["fc.bias"])
    assert len(epochs) == 5 + 3 + 2
    shutil.copy(moved[0], moved[1])
    model.fit(moved, y)
    assert len(epochs) == 15


def test_fits_that_differ_do_not_share_a_checkpoint(quick, colours, tmp_path):
    X, y = colours
    fits = [
        ({}, {}),
        ({"random_state": 1}, {}),
        ({"random_state": np.random.RandomState(2)}, {}),
        ({"learning_rate": 0.1}, {}),
        ({"recipe": "auto"}, {}),
        ({"recipe": "auto", "epochs": 2}, {}),
        ({}, {"y": y[::-1]}),
        ({}, {"sample_weight": np.arange(80)}),
        ({}, {"groups": np.arange(80) // 2}),
        ({}, {"X_val": X[:20], "y_val": y[:20]}),
        ({}, {"sample_weight_val": np.arange(80)}),
        ({}, {"y": np.where(np.eye(80, 3) > y, np.nan, y)}),
        ({"sampler": FairerCoverageSampler(30)}, {}),
        ({"sampler": FairerCoverageSampler(31)}, {}),
        ({"sampler": FairerCoverageSampler(30, priority=herding)}, {}),
        ({"sampler": FairerCoverageSampler(30)}, {"priority": range(80)}),
    ]
    for parameters, arguments in fits:
        quick(checkpoint=tmp_path, **{"epochs": 1} | parameters).fit(X, **{"y": y} | arguments)
    assert len(list(tmp_path.iterdir())) == len(fits)
    with pytest.raises(ValueError, match="no lasting name"):
        quick(checkpoint=tmp_path, sampler=FairerCoverageSampler(priority=lambda X, y: 0)).fit(X, y)


def test_the_stored_rows_win_when_an_upgrade_would_draw_others(
    quick, colours, tmp_path, monkeypatch
):
    options = {"sampler": FairerCoverageSampler(30), "checkpoint": tmp_path}
    first = quick(epochs=2, **options).fit(*colours)
    monkeypatch.setattr(_rows, "inner_splits", pytest.fail)
    monkeypatch.setattr(_rows, "_resample", lambda *_: np.arange(30))
    second = quick(epochs=3, **options).fit(*colours)
    assert_array_equal(second.validation_indices_, first.validation_indices_)
    assert_array_equal(second.train_indices_, first.train_indices_)
    assert second.sampler_ is None


def test_mixed_precision_resumes_and_so_does_a_change_of_precision(tmp_path):
    config, rng = import_keras().config, np.random.default_rng(0)
    weights = random_weights(rng, (1,), 2)
    weights |= {"fc.weight": np.ones((2, 8), "f4"), "fc.bias": np.zeros(2, "f4")}
    inputs = (
        rng.integers(256, size=(2, 8, 8, 3), dtype="u1"),
        np.tile(np.float32([0, 1]), (2, 2, 1)),
    )
    batch = inputs, np.eye(2, dtype="f4"), np.full(2, 0.01, "f4")

    def tuner(policy, state):
        config.set_dtype_policy(policy)
        try:
            made = FineTuner(state.last, (8, 8), policy, multi_label=True)
        finally:
            config.set_dtype_policy("float32")
        made.trainer.run_eagerly = True  # compiling would take longer than these few steps
        if state.optimiser:
            made.load_optimiser(state.optimiser)
        return made

    unbroken = tuner("mixed_float16", Checkpoint(0, last=weights))
    unbroken.learn(lambda _: batch, 1, 0.01, int)
    state = Checkpoint(0, 3, ROW, ROW, last=unbroken.dump(), optimiser=unbroken.dump_optimiser())
    write_checkpoint(tmp_path / "a", state)
    state = read_checkpoint(tmp_path / "a")
    resumed, plain = tuner("mixed_float16", state), tuner("float32", state)
    np.testing.assert_equal(plain.dump_optimiser(), unbroken.dump_optimiser()[4:])
    assert plain.dump_optimiser()[0] == 1  # the step was taken, and not skipped as an overflow
    for learner in (unbroken, resumed):
        learner.learn(lambda _: batch, 1, 0.01, int)
    np.testing.assert_equal(resumed.dump(), unbroken.dump())
    np.testing.assert_equal(resumed.dump_optimiser(), unbroken.dump_optimiser())


def test_a_frozen_fit_resumes_from_its_features(frozen, colours, tmp_path, monkeypatch):
    first = frozen(memory=None, checkpoint=tmp_path).fit(*colours)
    monkeypatch.setattr(Reader, "read", pytest.fail)
    assert frozen(memory=None, checkpoint=tmp_path).fit(*colours).history_ == first.history_


def test_a_resumed_model_checks_the_bit_depth_as_an_unbroken_one_does(quick, colours, tmp_path):
    model = quick(checkpoint=tmp_path).fit(*colours).fit(*colours)
    with pytest.raises(ValueError, match="nearly black"):
        model.predict(colours[0].astype(np.uint16) * 16)


def test_a_damaged_checkpoint_is_named(quick, colours, tmp_path):
    model = quick(checkpoint=tmp_path).fit(*colours)
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-8] + b"12345678")
    with pytest.raises(ValueError, match=f"{path.name} is damaged.*Delete it"):
        model.fit(*colours)


ROW = np.arange(12)
IMAGES = np.arange(12 * 4, dtype=np.uint8).reshape(12, 2, 2)
FILES = [f"{row}.png" for row in ROW]
LABELS = np.column_stack([ROW % 2, ROW % 3 == 0, ROW > 8]).astype(int)
CLASSES = np.array(["a", "b", "c"])[ROW % 3]
FITS = {
    "arrays": ({"image_size": 8, "weights": None}, {"X": IMAGES, "y": LABELS}),
    "files": (
        {"sampler": FairerCoverageSampler(6, priority=herding), "random_state": 1, "epochs": 9},
        {"X": pd.Series(FILES), "y": pd.DataFrame(LABELS, columns=list("xyz"))},
    ),
    "classes": (
        {"sampler": DEMVSampler(strength=0.5), "fine_tune": False, "channel": "green"},
        {"X": FILES, "y": CLASSES, "sample_weight": ROW, "sensitive_features": ROW % 2},
    ),
    "validation": ({"flips": True}, {"X": FILES, "y": LABELS, "X_val": IMAGES, "y_val": LABELS}),
}
NAMES_SINCE_1_1 = ["166647ddba34", "b16fb940ac77", "a52c81e1d3b6", "a9843f7daaf1"]


def test_names_are_the_same_under_every_release_and_version_of_the_libraries(tmp_path, monkeypatch):
    def stop_with_the_name(model, data):
        raise InterruptedError(_fitting._name(model, data, "paper"))

    monkeypatch.setattr("skfair_sampling.vision._classifier.fit_network", stop_with_the_name)
    monkeypatch.chdir(tmp_path)
    for name in FILES:
        Path(name).write_text(name)
    for (parameters, arguments), name in zip(FITS.values(), NAMES_SINCE_1_1, strict=True):
        with pytest.raises(InterruptedError, match=f"^{name}"):
            ResNet50Classifier(checkpoint="folder", **parameters).fit(**arguments)

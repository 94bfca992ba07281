"""`memory` computes each image's features once, and never serves them stale."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from safetensors.numpy import load_file, save_file
from sklearn.model_selection import GridSearchCV

from skfair_sampling import FairerCoverageSampler
from skfair_sampling.vision import _digests, _features, resnet50_features
from skfair_sampling.vision._backend import import_keras
from skfair_sampling.vision._images import Reader

pytestmark = pytest.mark.filterwarnings("ignore:The threshold flags every row")


@pytest.fixture
def decoded(monkeypatch):
    """The images that have been decoded."""
    seen, read = [], Reader.read
    monkeypatch.setattr(Reader, "read", lambda *call: seen.append(call[1]) or read(*call))
    return seen


@pytest.fixture
def features(small, tmp_path, monkeypatch):
    """Compute features through a new folder, with a network that needs no graph."""

    class Mean:
        def __init__(self, weights, shape, policy):
            pass

        def predict(self, pixels, batch_size):
            return (pixels.mean(axis=(1, 2, 3))[:, None] / 255).astype("f4").repeat(32, axis=1)

    monkeypatch.setattr("skfair_sampling.vision._network.Network", Mean)
    monkeypatch.setattr(_features.Backbone, "_latest", {})
    fixed = {"image_size": 16, "weights": small().weights, "memory": tmp_path / "features"}
    return lambda X, **options: resnet50_features(X, **fixed | options)


def test_a_search_decodes_each_image_once(frozen, colours, paths, decoded, tmp_path):
    model = frozen(sampler=FairerCoverageSampler(), memory=joblib.Memory(tmp_path / "m"))
    grid = {"sampler__k": [10, 25], "thresholds": ["auto", "paper"]}
    GridSearchCV(model, grid, cv=2, error_score="raise").fit(paths, colours[1])
    assert sorted(decoded) == sorted(paths)


def test_the_cache_changes_no_result(frozen, colours):
    plain = frozen(memory=None, flips=True).fit(*colours)
    for _ in ("cold", "warm"):
        cached = frozen(flips=True).fit(*colours)
        assert_allclose(cached.history_["loss"], plain.history_["loss"], rtol=1e-4)
        chances = cached.predict_proba(colours[0]), plain.predict_proba(colours[0])
        assert_allclose(*chances, rtol=1e-4, atol=1e-7)  # float32 cannot tell less from 1


@pytest.mark.parametrize("settled", [False, True])
def test_a_file_that_changed_is_read_again_though_its_size_and_time_are_kept(
    features, tmp_path, decoded, monkeypatch, settled
):
    monkeypatch.setattr(_digests, "_CLOCK_TICK", 0 if settled else 1000)
    path = tmp_path / "a.bmp"
    Image.new("L", (16, 16), 51).save(path)
    before = path.stat()
    assert features([path])[0, 0] == features([path])[0, 0] == pytest.approx(0.2, abs=1e-4)
    time.sleep(0.02 * settled)  # past this file system's tick
    Image.new("L", (16, 16), 102).save(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert features([path])[0, 0] == pytest.approx(0.4, abs=1e-4)
    assert len(decoded) == 2
    features([path.rename(tmp_path / "moved.bmp")])
    assert len(decoded) == 2


def test_a_file_that_changes_while_it_is_read_is_not_stored(features, tmp_path, monkeypatch):
    path, read = tmp_path / "a.bmp", Reader.read
    Image.new("L", (16, 16), 0).save(path)
    with monkeypatch.context() as patch:
        patch.setattr(Reader, "read", lambda *a: Image.new("L", (9, 9), 9).save(path) or read(*a))
        assert features([path]).all()
    Image.new("L", (16, 16), 0).save(path)
    assert not features([path]).any()


@pytest.mark.parametrize("kind", [np.asarray, Image.fromarray])
def test_images_in_memory_are_known_by_their_pixels(features, decoded, kind):
    dark, light = np.zeros((2, 16, 16), np.uint8), np.full((1, 16, 16), 255, np.uint8)
    features([kind(dark[0])])
    assert_array_equal(features([kind(light[0]), kind(dark[1])])[:, 0], [1, 0])
    assert len(decoded) == 2


def test_every_option_that_shapes_the_features_is_in_the_key(features, small, decoded, tmp_path):
    X, weights = np.full((1, 16, 16, 3), 20_000, np.uint16), load_file(small().weights)
    options = [{}, {"image_size": 8}, {"channel": "red"}, {"channel": (2, 1, 0)}]
    options += [{"bit_depth": 15}, {"value_range": (0, 9)}, {"channel_axis": -1}]
    for option in options * 2:
        features(X, **option)
    features(X, batch_size=3)
    assert len(decoded) == len(options)
    for shift in (1, 2):  # other weights under one name
        save_file(weights | {"bn1.bias": weights["bn1.bias"] + shift}, tmp_path / "w")
        features(X, weights=tmp_path / "w")
    import_keras().config.set_dtype_policy("mixed_float16")
    try:
        features(X)
    finally:
        import_keras().config.set_dtype_policy("float32")
    assert len(decoded) == len(options) + 3


@pytest.mark.parametrize("damage", [lambda b: b[:50], lambda b: bytes(len(b)), lambda b: b""])
def test_a_damaged_entry_is_computed_again(features, colours, tmp_path, damage):
    expected = features(colours[0][:1])
    (entry,) = (path for path in (tmp_path / "features").rglob("*") if path.is_file())
    entry.write_bytes(damage(entry.read_bytes()))
    assert_array_equal(features(colours[0][:1]), expected)


def test_a_folder_that_cannot_be_written_warns_once(features, colours, tmp_path):
    (tmp_path / "features").mkdir()
    (tmp_path / "features" / "resnet50_features").touch()
    with pytest.warns(UserWarning, match="Cannot cache") as caught:
        assert_array_equal(features(colours[0]), features(colours[0], memory=None))
    assert len(caught) == 1


def test_workers_take_the_same_rounds_in_orders_of_their_own(monkeypatch):
    alone = _features._rounds(np.arange(1000), 16)
    assert_array_equal(np.concatenate(alone), np.arange(1000))
    monkeypatch.setattr("multiprocessing.parent_process", object)
    orders = []
    for pid in (1, 2):
        with monkeypatch.context() as patch:
            patch.setattr(os, "getpid", lambda pid=pid: pid)
            orders.append([part.tolist() for part in _features._rounds(np.arange(1000), 16)])
    assert orders[0] != orders[1]
    assert sorted(orders[0]) == sorted(orders[1]) == [part.tolist() for part in alone]


def test_readers_and_writers_at_once_see_whole_entries(tmp_path):
    def work(_):
        out = np.empty(2048, np.float32)
        for key in range(100, 140):
            _features._write_entry(tmp_path / str(key), np.full(2048, key))
            assert _features._read_entry(tmp_path / str(key), out)
            assert (out == key).all()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert sum(path.is_file() for path in tmp_path.rglob("*")) == 40

"""Saved models and files of weights: what they keep, and which are refused."""

import json
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from skfair_sampling import FairerCoverageSampler, herding
from skfair_sampling.vision import ResNet50Classifier, resnet50_features
from skfair_sampling.vision._weights import backbone_weights, random_weights

pytestmark = pytest.mark.filterwarnings("ignore:The threshold flags every row")


@pytest.fixture
def model(frozen, colours):
    sampler = FairerCoverageSampler(30, priority=herding, min_count={"blau": 5})
    y = pd.DataFrame(colours[1], columns=["rot", "grün", "blau"])
    return frozen(sampler=sampler, channel=(0, 1, 2)).fit(colours[0], y)


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def test_names_and_parameters_come_back(model, saved, colours):
    loaded = ResNet50Classifier.load(saved)
    assert loaded.label_names_ == ["rot", "grün", "blau"]
    assert loaded.sampler.get_params() == model.sampler.get_params()
    assert loaded.channel == (0, 1, 2)
    assert_allclose(loaded.predict_proba(colours[0]), model.predict_proba(colours[0]), atol=1e-5)


def test_a_stored_model_does_not_make_its_memory_folder(frozen, colours, tmp_path):
    model = frozen(memory=tmp_path / "features").fit(colours[0][:30], colours[1][:30])
    model.save(tmp_path / "a")
    assert b"features" not in (tmp_path / "a").read_bytes()
    shutil.rmtree(tmp_path / "features")
    pickle.loads(pickle.dumps(model)).predict(colours[0][:16])
    assert not (tmp_path / "features").exists()


def test_a_parameter_that_cannot_be_saved_warns_at_the_users_line(model, tmp_path):
    with pytest.warns(UserWarning, match="saved as None") as caught:
        model.set_params(random_state=np.random.default_rng(0)).save(tmp_path / "a")
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"text",
        lambda content: content[:-100],
        lambda content: content[:-100] + bytes([content[-100] ^ 1]) + content[-99:],
        lambda content: content.replace(b"blau", b"gelb"),
    ],
)
def test_a_damaged_file_is_named(saved, damage):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(ValueError, match="model.safetensors is damaged"):
        ResNet50Classifier.load(saved)


@pytest.mark.parametrize(
    ("header", "about", "drop", "message"),
    [
        ({"format": "pt"}, {}, None, "pass it as weights"),
        ({"format": "skfair_sampling.checkpoint"}, {}, None, "It is a checkpoint"),
        ({"version": "5"}, {}, None, "version 5.*Upgrade"),
        ({"version": "new"}, {}, None, "damaged"),
        ({"about": "{"}, {}, None, "damaged"),
        ({}, {"params": {"module": "pathlib", "class": "Path", "params": {}}}, None, "no sampler"),
        ({}, {"params": {"function": "open"}}, None, "damaged"),
        ({}, {}, "train_indices", "has no 'train_indices'"),
    ],
)
def test_a_foreign_or_incomplete_file_is_named(saved, header, about, drop, message):
    """These pass for version 1, which has no checksum to catch them first."""
    with safe_open(saved, "numpy") as file:
        written = file.metadata()
    written |= {"version": "1", "about": json.dumps(json.loads(written["about"]) | about)}
    arrays = {name: array for name, array in load_file(saved).items() if name != drop}
    save_file(arrays, saved.with_name("other"), written | header)
    with pytest.raises(ValueError, match=message):
        ResNet50Classifier.load(saved.with_name("other"))


def without(weights, part):
    return {name: array for name, array in weights.items() if part not in name}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda w: w | {"layer1.0.se.fc1.weight": np.ones(4)}, "lacks, such as layer1.0.se"),
        (lambda w: w | {"layer1.0.conv2.weight": np.ones((4, 1, 3, 3))}, r"shape \(4, 1, 3, 3\)"),
        (lambda w: w | {"conv1.weight": np.ones((4, 1, 7, 7))}, r"shape \(4, 1, 7, 7\)"),
        (lambda w: w | {"bn1.bias": np.full(4, np.nan)}, "bn1.bias has NaN"),
        (lambda w: without(w, "conv3"), "no layer1.0.conv3.weight"),
        (lambda w: without(w, "running_"), "no bn1.running_mean"),
        (lambda w: without(w, "layer1.1."), "lacks, such as layer1.2"),
        (lambda w: {"embeddings.weight": np.ones(4)}, "no conv1.weight"),
    ],
    ids=["SE", "ResNeXt", "grey", "NaN", "ResNet18", "group norm", "a gap", "a text model"],
)
def test_weights_of_another_architecture_are_refused(tmp_path, colours, change, message):
    save_file(change(random_weights(np.random.default_rng(0), (3, 1), 4)), tmp_path / "w")
    with pytest.raises(ValueError, match=f"no ResNet50.*{message}"):
        resnet50_features(colours[0], weights=tmp_path / "w")


def test_a_saved_model_serves_as_weights(model, saved):
    assert backbone_weights(saved, None).keys() == without(model.weights_, "fc.").keys()

"""Files that version 1.0.0 wrote must open, whole, in every later version.

Never write them again. The models were fitted on `colours` and `people` below, and
``expected.json`` has what they gave at the time.
"""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file, save_file
from sklearn.base import clone

from skfair_sampling.vision import ResNet50Classifier, _naming

# The wrapped scikit-learn models warn under any other version of scikit-learn.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
STORED = Path(__file__).with_name("stored")


def people():
    row = np.arange(600)
    X = np.column_stack([row % 2, np.sin(row), np.cos(3 * row)])
    y = (X[:, 1] + 0.5 * X[:, 0] + np.sin(row**2) > 0.2).astype(int)
    return X, y, np.column_stack([y, X[:, 2] > 0.7, row % 7 == 0]).astype(int)


def colours():
    y = people()[2][:40]
    return 0.5 * y[:, None, None] + np.linspace(0, 0.4, 64).reshape(8, 8, 1), y


@pytest.fixture(scope="module")
def expected():
    return json.loads((STORED / "expected.json").read_text())


@pytest.fixture(scope="module")
def pickled():
    return pickle.loads((STORED / "estimators-1.0.0.pickle").read_bytes())


def test_samplers(pickled, expected):
    X, y, labels = people()
    coverage, demv = pickled["coverage"], pickled["demv"]
    assert_array_equal(coverage.result_.label_counts, labels[coverage.sample_indices_].sum(axis=0))
    assert (coverage.result_.status, coverage.k_) == ("optimal", 50)
    assert demv.cells_["final"].tolist() == expected["demv"]
    assert len(clone(coverage).fit(X, labels).sample_indices_) == 50
    assert demv.fit(X, y).cells_["final"].tolist() == expected["demv"]


@pytest.mark.parametrize("name", ["resampled", "thresholds", "tuned"])
def test_classifiers(pickled, expected, name):
    assert pickled[name].predict(people()[0][:40]).tolist() == expected[name]
    assert repr(clone(pickled[name])) == repr(pickled[name])


def test_what_a_stored_search_holds(pickled, expected):
    assert pickled["scorer"](pickled["resampled"], *people()[:2]) == pytest.approx(
        expected["scorer"]
    )
    assert pickled["refit"]({"mean_test_a": [1, 0.95, 0], "mean_test_f": [0, 1, 2]}) == 1


def test_resnet_as_a_pickle_and_in_format_version_1(pickled, expected):
    for model in (pickled["resnet"], ResNet50Classifier.load(STORED / "model-v1.safetensors")):
        assert_allclose(model.predict_proba(colours()[0][:8]), expected["resnet"], atol=1e-4)
        assert model.thresholds_.tolist() == expected["resnet thresholds"]
        assert (model.sampler.k, len(model.train_indices_), len(model.history_["loss"])) == (
            20,
            20,
            5,
        )


@pytest.mark.parametrize("name", ["coverage", "demv", "resampled", "thresholds", "tuned", "resnet"])
def test_every_estimator_prints_and_clones_with_its_new_parameters(pickled, name):
    assert repr(clone(pickled[name])) == repr(pickled[name])


def test_a_checkpoint_in_format_version_1_resumes_on_its_own_split(pickled, tmp_path, monkeypatch):
    """The pickled model wrote it. Its name depends on the libraries, so it is given one here."""
    old = pickled["resnet"]
    assert old.label_names_ is None
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_naming, "version_1_name", lambda *_: "0" * 32)
    save_file(old.weights_, old.weights)
    Path(old.checkpoint).mkdir()
    shutil.copy(STORED / "checkpoint-v1.safetensors", Path(old.checkpoint, f"{0:032}.safetensors"))
    with pytest.warns(UserWarning, match="from release 1.0.0"):
        model = clone(old).set_params(epochs=6).fit(*colours())
    assert {name: values[:5] for name, values in model.history_.items()} == old.history_
    assert model.history_["val_loss"][5] < old.history_["val_loss"][4]
    assert_array_equal(model.validation_indices_, old.validation_indices_)
    (written,) = Path(old.checkpoint).glob("?" * 40 + ".safetensors")
    assert load_file(written)["adam/0"] == 12  # ten steps before, and two more

"""Files that version 1.0.0 wrote must open, whole, in every later version.

Never write them again. The models were fitted on `colours` and `people` below, and
``expected.json`` has what they gave at the time.
"""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from skfair_sampling.vision import ResNet50Classifier, _training
from skfair_sampling.vision._backend import import_keras
from skfair_sampling.vision._resnet import Network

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


def test_a_checkpoint_in_format_version_1(pickled):
    model = pickled["resnet"]
    network = Network(model.weights_, 8)
    network.model.compile(import_keras().optimizers.Adam())
    network.model.optimizer.build(network.model.trainable_variables)
    history, best = _training._resume(network, STORED / "checkpoint-v1.safetensors")
    assert history == model.history_
    assert_array_equal(best["fc.weight"], model.weights_["fc.weight"])
    assert network.model.optimizer.iterations.numpy() == 10

"""`to_keras` gives the classifier's own numbers, with nothing of this package in it."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError

from skfair_sampling.vision._backend import import_keras

pytestmark = pytest.mark.filterwarnings("ignore:The threshold flags every row")
WITHOUT_THIS_PACKAGE = """
import sys
sys.modules["skfair_sampling"] = None  # so that importing it fails
import keras, numpy as np
for name in sys.argv[1:]:
    np.save(name, keras.saving.load_model(name + ".keras").predict_on_batch(np.load("X.npy")))
"""


def test_it_saves_and_loads_in_a_process_without_this_package(frozen, quick, colours, tmp_path):
    X, y = colours[0][:, :12], colours[1]
    models = {
        "frozen": frozen(image_size=(12, 16), channel="green").fit(X, y[:, 1]),
        "fine-tuned": quick(image_size=(12, 16)).fit(X, y),
    }
    np.save(tmp_path / "X", X)
    for name, model in models.items():
        model.to_keras().save(tmp_path / f"{name}.keras")
    environment = os.environ | {"KERAS_BACKEND": import_keras().backend.backend()}
    command = [sys.executable, "-c", WITHOUT_THIS_PACKAGE, *models]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    for name, model in models.items():
        assert_allclose(np.load(tmp_path / f"{name}.npy"), model.predict_proba(X), atol=1e-4)


def test_it_picks_numbered_bands_from_all_of_them(frozen, colours):
    X, y = np.concatenate([colours[0][::-1], colours[0]], axis=3), colours[1]
    model = frozen(channel=(5, 4, 3)).fit(X, y)
    assert_allclose(model.to_keras().predict_on_batch(X), model.predict_proba(X), atol=1e-4)


def test_it_needs_a_fitted_model(frozen):
    with pytest.raises(NotFittedError):
        frozen().to_keras()

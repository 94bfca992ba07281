from functools import partial

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file

from skfair_sampling.vision import ResNet50Classifier
from skfair_sampling.vision._weights import random_weights


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """Make classifiers with a backbone of two narrow blocks."""
    path = tmp_path_factory.mktemp("weights") / "small.safetensors"
    save_file(random_weights(np.random.default_rng(0), (1, 1), 4), path)
    return partial(ResNet50Classifier, image_size=16, weights=path, epochs=3, random_state=0)


@pytest.fixture(scope="session")
def frozen(small, tmp_path_factory):
    """Make frozen classifiers that share their features, and so seldom need a graph."""
    return partial(
        small, fine_tune=False, epochs="auto", memory=tmp_path_factory.mktemp("features")
    )


class BiasTuner:
    """Stands in for the Keras network, which takes seconds to compile. It learns only a bias."""

    def __init__(self, weights, shape, policy, **options):
        self.weights, self.n_steps = dict(weights), 0

    def learn(self, batch_at, n_steps, rate, after_step):
        rate = 0.01 if rate is None else rate
        for _, targets, _ in map(batch_at, range(n_steps)):
            self.weights["fc.bias"] = self.weights["fc.bias"] + rate * (targets.mean(axis=0) - 0.5)
            self.n_steps += 1
        return 1 / self.n_steps, rate

    def predict(self, pixels, batch_size):
        bias = self.weights["fc.bias"]
        return pixels.mean(axis=(1, 2))[:, : len(bias)] / 255 + bias

    def dump(self):
        return dict(self.weights)

    def dump_optimiser(self):
        return [np.array(self.n_steps)]

    def load_optimiser(self, arrays):
        self.n_steps = int(arrays[0])


@pytest.fixture
def quick(small, frozen, monkeypatch):
    """Make classifiers of up to three labels that fine-tune by the paper's protocol."""
    monkeypatch.setattr("skfair_sampling.vision._network.FineTuner", BiasTuner)
    return partial(small, recipe="paper", memory=frozen().memory, thresholds="all")


@pytest.fixture
def paths(colours, tmp_path):
    names = [tmp_path / f"{i}.png" for i in range(80)]
    for image, name in zip(colours[0], names, strict=True):
        Image.fromarray(image).save(name)
    return names


@pytest.fixture(scope="session")
def colours():
    """Noisy images, labelled by which of red, green and blue are bright."""
    rng = np.random.default_rng(0)
    y = (rng.random((80, 3)) < [0.6, 0.4, 0.2]).astype(int)
    return (150 * y[:, None, None] + rng.integers(80, size=(80, 16, 16, 3))).astype(np.uint8), y

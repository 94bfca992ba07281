"""Fit a last layer to fixed features: ridge regression, calibrated on its held-out scores.

The constants were chosen on two splits each of UC Merced and Corel-5k, which are not those that
the benchmark reports.
"""

from typing import NamedTuple

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling.vision._last_layer.calibration import fit_scaling
from skfair_sampling.vision._last_layer.layer import directions, similarities
from skfair_sampling.vision._last_layer.ridge import fit_ridge
from skfair_sampling.vision._network.weights import Weights
from skfair_sampling.vision._targets import Targets

_MOST_LANDMARKS = 4096  # beyond this many training rows, the time is linear in the rows
_SHARPNESS = 1.5  # unrelated images have a similarity of about exp(-1.5)
_JITTER = 1e-3  # keeps the kernel of landmarks that are alike positive definite
_BEND = 8.0  # scores further than 1 / _BEND from their mean count for less and less


class FeatureRows(NamedTuple):
    """The rows that a layer is fitted to. Those of weight 0 are only scored."""

    features: FloatArray  # (n_rows, n_features)
    targets: Targets
    related: IntArray  # (n_rows,): rows with the same code are held out together


def blank_layer(n_features: int, targets: Targets) -> Weights:
    """Return a linear layer that gives each label its frequency, whatever the image."""
    bias = targets.base_logits()
    return _as_weights({"fc.weight": np.zeros((len(bias), n_features)), "fc.bias": bias})


def fit_linear_layer(rows: FeatureRows) -> Weights:
    """Return a linear layer that gives logits, at the mix of labels that the weights make."""
    centre = rows.features.mean(axis=0)
    spread = np.sqrt(rows.features.var(axis=0).sum()) or 1
    inputs = (rows.features - centre) / spread
    fit = fit_ridge(inputs, np.eye(len(centre)), rows.targets, rows.related)
    slopes, intercepts = fit_scaling(fit.held_out, rows.targets)
    weight = (slopes * fit.coefficients / spread).T
    bias = slopes * fit.intercepts + intercepts - weight @ centre
    return _as_weights({"fc.weight": weight, "fc.bias": bias})


def fit_kernel_layer(rows: FeatureRows, rng: np.random.Generator) -> tuple[Weights, FloatArray]:
    """Return a kernel layer that gives scores and not yet logits, and each row's held-out score."""
    landmarks = _choose_landmarks(rows.targets, rng)
    centre = np.sqrt(rows.features[landmarks]).mean(axis=0)
    kernel = {
        "fc.centre": centre,
        "fc.landmarks": directions(rows.features[landmarks], centre),
        "fc.sharpness": np.array(_SHARPNESS),
    }
    inputs = similarities(_as_weights(kernel), rows.features)
    metric = inputs[landmarks] + _JITTER * np.eye(len(landmarks))
    fit = fit_ridge(inputs, metric, rows.targets, rows.related)
    linear = {"fc.weight": fit.coefficients.T, "fc.bias": fit.intercepts}
    return _as_weights(kernel | linear), fit.held_out


def fit_link(scores: FloatArray, targets: Targets) -> Weights:
    """Return the arrays with which a kernel layer turns scores like these into logits."""
    means = np.average(scores, axis=0, weights=targets.weights)
    scale = np.arcsinh(_BEND)  # so that a score of 1 above the mean stays 1
    slopes, intercepts = fit_scaling(np.arcsinh(_BEND * (scores - means)) / scale, targets)
    link = [means, np.full(len(means), _BEND), slopes / scale, intercepts]
    return _as_weights({"fc.link": np.array(link)})


def _choose_landmarks(targets: Targets, rng: np.random.Generator) -> IntArray:
    """Return all the training rows or, of too many, a draw that favours rare labels."""
    rows = np.flatnonzero(targets.weights)
    if len(rows) <= _MOST_LANDMARKS:
        return rows
    truth = targets.truth[rows]
    rarity = truth @ (1 / np.maximum(truth.sum(axis=0), 1))
    chances = rarity + (rarity.mean() or 1) / 4  # a row with no label has a chance too
    return np.sort(rng.choice(rows, _MOST_LANDMARKS, replace=False, p=chances / chances.sum()))


def _as_weights(arrays: dict[str, FloatArray]) -> Weights:
    return {name: np.asarray(array, dtype=np.float32, order="C") for name, array in arrays.items()}

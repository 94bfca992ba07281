"""The paper's protocol: split off validation rows, then resample the rest."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray
from skfair_sampling._core.containers import check_rows, take_rows
from skfair_sampling._core.labels import Labels, read_labels
from skfair_sampling._core.parameters import listed
from skfair_sampling.classifiers._follow import follow_rows
from skfair_sampling.vision._stream import Images
from skfair_sampling.vision._training import Rows


def rows_of(images: Images, labels: Labels, weights: FloatArray, rows: IntArray) -> Rows:
    """Return some of the rows, ready to train or validate on."""
    truth = labels.sets[labels.codes[rows]].toarray()
    return Rows(replace(images, rows=rows), truth, weights[rows])


def given_validation(images: Images, y_val: Any, labels: Labels) -> Rows:
    """Return the user's validation rows, with their labels in the training order."""
    check_rows(y_val, "y_val", len(images), "X_val")
    return Rows(images, _aligned(read_labels(y_val, "y_val"), labels), np.ones(len(images)))


def _aligned(given: Labels, labels: Labels) -> BoolArray:
    truth = given.per_row().toarray()
    if given.is_matrix == labels.is_matrix:
        if set(given.names) <= set(labels.names) and not labels.is_matrix:
            aligned = np.zeros((len(truth), len(labels.names)), dtype=bool)
            aligned[:, [labels.names.index(name) for name in given.names]] = truth
            return aligned
        if labels.is_matrix and len(given.names) == len(labels.names):
            by_name = set(given.names) == set(labels.names) and given.names != labels.names
            return truth[:, [given.names.index(n) for n in labels.names]] if by_name else truth
    raise ValueError(
        f"y_val has the labels {listed(given.names)}, but y has {listed(labels.names)}. "
        "Give both the same columns, or give y_val only classes that y has."
    )


def resampled(
    sampler: Any, y: Any, train: IntArray, n_rows: int, seed: int, params: dict[str, Any]
) -> tuple[Any, IntArray]:
    """Return the fitted sampler, and the rows it picks out of `train`."""
    sampler = clone(sampler)
    if sampler.get_params().get("random_state", 0) is None:
        sampler.set_params(random_state=seed)
    # The images are never gathered. Text in their place stops a sampler that reads X.
    stand_in = np.full((len(train), 1), "samplers do not see the images", dtype=object)
    y = np.asarray(y) if isinstance(y, list | tuple) else y
    sampler.fit_resample(stand_in, take_rows(y, train), **follow_rows(params, train, n_rows))
    return sampler, train[sampler.sample_indices_]

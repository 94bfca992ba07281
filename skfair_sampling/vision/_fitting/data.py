"""Check the arguments of ``fit``, and match the labels of one y to those of another."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray
from skfair_sampling._core.inputs.alignment import check_index_order
from skfair_sampling._core.inputs.containers import check_rows, check_target, read_weights
from skfair_sampling._core.outcomes.labels import Labels, read_labels
from skfair_sampling._core.wording import listed
from skfair_sampling.exceptions import InputError
from skfair_sampling.vision._fitting.training import Rows
from skfair_sampling.vision._reading.stream import Images, all_images


class FitData(NamedTuple):
    """The arguments of ``fit``, as they were given and as they were read."""

    images: Images
    y: Any
    labels: Labels
    weights: FloatArray
    groups: Any
    X_val: Any
    y_val: Any
    validation: Rows | None
    sampler_params: dict[str, Any]

    def rows(self, rows: IntArray) -> Rows:
        """Return some rows of X, ready to train or validate on."""
        truth = self.labels.sets[self.labels.codes[rows]].toarray()
        return Rows(replace(self.images, rows=rows), truth, self.weights[rows])


def read_fit_data(
    X: Any,
    images: Images,
    y: Any,
    sample_weight: Any,
    groups: Any,
    X_val: Any,
    y_val: Any,
    sampler_params: dict[str, Any],
) -> FitData:
    """Check the arguments against each other. `images` is the stream of X."""
    check_target(X, y, sample_weight=sample_weight, groups=groups, **sampler_params)
    labels, weights = read_labels(y), read_weights(sample_weight, len(images))
    if len(labels.names) < 2:
        raise InputError(f"y has only one class, {labels.names[0]!r}. Pass two or more.")
    if groups is not None:
        check_rows(groups, "groups", len(images))
    if (X_val is None) != (y_val is None):
        raise InputError("Only one of X_val and y_val was given. Pass both or neither.")
    validation = None
    if X_val is not None:
        given = all_images(X_val, images.reader, images.batch_size, "X_val")
        check_rows(y_val, "y_val", len(given), "X_val")
        check_index_order(X_val=X_val, y_val=y_val)
        kind = {"is_matrix": labels.is_matrix, "is_named": labels.is_named}
        truth = aligned(y_val, "y_val", labels.names, **kind)
        validation = Rows(given, truth, np.ones(len(given)))
    return FitData(images, y, labels, weights, groups, X_val, y_val, validation, sampler_params)


def aligned(y: Any, name: str, known: list[Any], *, is_matrix: bool, is_named: bool) -> BoolArray:
    """Return `y` as a boolean matrix whose columns are the `known` labels or classes.

    `is_matrix` and `is_named` say whether those are labels, and more than positions.
    Columns match by name, and by position only where either side has no names. A class
    vector, or a column of label lists, need not show every label.
    """
    given = read_labels(y, name)
    truth = given.per_row().toarray()
    shows_all = given.is_matrix and not given.is_lists
    if given.is_matrix == is_matrix and (len(given.names) == len(known) or not shows_all):
        if given.names == known:
            return truth
        by_position = shows_all and not given.is_named
        if not by_position and len(set(given.names) & set(known)) == len(given.names):
            matched = np.zeros((len(truth), len(known)), dtype=bool)
            matched[:, [known.index(label) for label in given.names]] = truth
            return matched
        if by_position or (shows_all and not is_named):
            return truth
    raise InputError(
        f"{name} has the labels {listed(given.names)}, but the training rows have "
        f"{listed(known)}. Give both the same columns, or give {name} no others."
    )

"""Check the arguments of ``fit`` against each other."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.containers import (
    check_index_order,
    check_rows,
    check_target,
    read_weights,
)
from skfair_sampling._core.labels import Labels, read_labels
from skfair_sampling._core.predictions import in_order_of
from skfair_sampling._core.related import read_related
from skfair_sampling.exceptions import InputError
from skfair_sampling.vision._reading.stream import Images, all_images
from skfair_sampling.vision._targets import Targets


@dataclass(frozen=True)
class FitArguments:
    """The arguments of ``fit``, as they were given."""

    y: Any
    sample_weight: Any
    groups: Any
    X_val: Any
    y_val: Any
    sample_weight_val: Any
    sampler_params: dict[str, Any]
    drawn: IntArray | None  # the rows of X that the samplers of a pipeline chose


@dataclass(frozen=True)
class FitData:
    """The arguments of ``fit``, checked and read."""

    given: FitArguments
    images: Images
    labels: Labels
    targets: Targets  # weighted by sample_weight
    groups: IntArray | None  # as codes
    validation_weights: FloatArray | None  # of the rows of X, from sample_weight_val
    validation: tuple[Images, Targets] | None  # X_val, with y_val and sample_weight_val

    @property
    def all_images(self) -> list[Images]:
        """X, and then X_val if it was given."""
        return [self.images] if self.validation is None else [self.images, self.validation[0]]


def read_fit_data(X: Any, images: Images, given: FitArguments) -> FitData:
    """Check and read the arguments. `images` is the stream of X."""
    per_row = {"sample_weight": given.sample_weight, "groups": given.groups}
    n_rows = check_target(X, given.y, **per_row, **given.sampler_params)
    labels = read_labels(given.y, unknown=True)
    if len(labels.names) < 2:
        raise InputError(f"y has only one class, {labels.names[0]!r}. Pass two or more.")
    targets = as_targets(labels, read_weights(given.sample_weight, n_rows))
    groups = None if given.groups is None else read_related(given.groups, n_rows, "X").codes
    if (given.X_val is None) != (given.y_val is None):
        raise InputError("Only one of X_val and y_val was given. Pass both or neither.")
    if given.X_val is not None:
        validation = _read_validation(given, images, labels)
        return FitData(given, images, labels, targets, groups, None, validation)
    weights = None
    if given.sample_weight_val is not None:
        check_index_order(X=X, y=given.y, sample_weight_val=given.sample_weight_val)
        weights = read_weights(given.sample_weight_val, n_rows, name="sample_weight_val")
    return FitData(given, images, labels, targets, groups, weights, None)


def _read_validation(given: FitArguments, images: Images, labels: Labels) -> tuple[Images, Targets]:
    """Read X_val as `images` are read, and y_val in the order of the training `labels`."""
    stream = all_images(given.X_val, images.reader, images.batch_size, "X_val")
    check_rows(given.y_val, "y_val", len(stream), "X_val")
    check_index_order(
        X_val=given.X_val, y_val=given.y_val, sample_weight_val=given.sample_weight_val
    )
    kind = "names" if labels.is_named else "positions" if labels.is_matrix else "classes"
    found = read_labels(given.y_val, "y_val", unknown=True)
    weights = read_weights(given.sample_weight_val, len(stream), "X_val", "sample_weight_val")
    return stream, as_targets(in_order_of(labels.names, found, ("y", "y_val"), kind=kind), weights)


def as_targets(labels: Labels, weights: FloatArray) -> Targets:
    """Return a row of targets for each row of `labels`."""
    truth, unknown = labels.per_row().toarray(), labels.unknown_per_row()
    known = np.ones_like(truth) if unknown is None else ~unknown.toarray()
    return Targets(truth, known, weights, labels.is_matrix)

"""The rows of a fit: what ``fit`` was given, and which rows validate and which train."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from inspect import signature
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.borrowed import resampled_before
from skfair_sampling._core.containers import (
    check_index_order,
    check_rows,
    check_target,
    count_rows,
    follow_rows,
    read_keep,
    read_weights,
    take_rows,
)
from skfair_sampling._core.labels import Labels, read_labels
from skfair_sampling._core.messages import suggest
from skfair_sampling._core.predictions import in_order_of
from skfair_sampling._core.related import read_related
from skfair_sampling.classifiers._fitting import check_sampler, sampler_arguments
from skfair_sampling.exceptions import InputError, InputTypeError
from skfair_sampling.model_selection import related_rows
from skfair_sampling.model_selection._inner import inner_splits
from skfair_sampling.vision._images import Images, Reader, read_images
from skfair_sampling.vision._last_layer import Targets

LabelledImages = tuple[Images, Targets]

_FEWEST_DISTINCT = 10  # a toy set of fewer distinct images has nothing but copies to validate on
_PER_ROW = ("sensitive_features", "priority", "features")
_OF_FIT = ("groups", "sample_weight", "X_val", "y_val", "sample_weight_val")


@dataclass(frozen=True)
class FitData:
    """The arguments of ``fit``, checked and read, for the rows as they were before any sampler."""

    images: Images
    labels: Labels
    targets: Targets  # weighted by sample_weight
    validation: LabelledImages | None  # X_val, with y_val and sample_weight_val
    validation_weights: FloatArray | None  # of the rows of X, from sample_weight_val
    drawn: IntArray | None  # the rows of X that the samplers of a pipeline chose
    # As they were given, for the sampler.
    y: Any
    groups: Any
    sampler_params: dict[str, Any]

    @property
    def parts(self) -> list[LabelledImages]:
        """X, and then X_val if it was given."""
        return [(self.images, self.targets), *filter(None, [self.validation])]

    @cached_property
    def related(self) -> IntArray:
        """A code for each row of X. Rows share one if they share a group, or are the same image."""
        codes = content = self._content[0]
        if self.groups is not None:
            codes = read_related(self.groups, len(content), "X").codes
            if np.bincount(content).max() > 1:
                codes = related_rows(content, codes)
        codes = np.unique(codes, return_inverse=True)[1]
        if self.validation is None and not codes.any():
            raise InputError(
                "All the images are related, so none can be held out to validate on. Pass at least "
                "2 groups, or X_val and y_val."
            )
        return codes

    @property
    def in_x_val(self) -> IntArray:
        """The rows of X whose image is in X_val too."""
        return np.flatnonzero(np.isin(self._content[0], self._content[1]))

    @cached_property
    def _content(self) -> list[IntArray]:
        """A code for each distinct image: those of X, and those of X_val."""
        digests = [digest for images, _ in self.parts for digest in images.digests()]
        distinct, codes = np.unique(digests, return_inverse=True)
        if len(distinct) < _FEWEST_DISTINCT:
            codes = np.arange(len(digests))
        return np.split(codes, [len(self.images)])

    def related_among(self, rows: IntArray) -> IntArray:
        """Return the codes by which to hold some training rows out of the last layer's fit.

        Rows that are all related, as one site's are, can only be held out one by one.
        """
        return self.related[rows] if np.ptp(self.related[rows]) else rows

    def training_targets(self, train: IntArray) -> Targets:
        """Return the targets of all rows, each weighted by how often `train` holds it too."""
        copies = np.bincount(train, minlength=len(self.images))
        return replace(self.targets, weights=copies * self.targets.weights)

    def validation_rows(self, held_out: IntArray) -> LabelledImages:
        """Return X_val or else these rows of X, with the weights that thresholds are tuned by.

        Those are ``sample_weight_val``, or else 1 for each distinct image.
        """
        if self.validation is not None:
            return self.validation
        weights, content = self.validation_weights, self._content[0]
        if weights is None:
            weights = 1 / np.bincount(content)[content]
        return self.images.take(held_out), replace(self.targets, weights=weights).take(held_out)


def read_fit_data(
    reader: Reader,
    sampler: Any,
    X: Any,
    y: Any,
    *,
    sample_weight: Any,
    groups: Any,
    X_val: Any,
    y_val: Any,
    sample_weight_val: Any,
    sampler_params: dict[str, Any],
) -> FitData:
    """Check the arguments of ``fit`` against each other and the sampler. No image is decoded."""
    X, y, drawn = _before_sampling(X, y)
    images = read_images(X, reader)
    _check_sampler_arguments(sampler, sampler_params, len(images))
    n_rows = check_target(X, y, sample_weight=sample_weight, groups=groups, **sampler_params)
    if groups is not None:
        check_rows(groups, "groups", n_rows)
    labels = read_labels(y, unknown=True)
    if len(labels.names) < 2:
        raise InputError(f"y has only one class, {labels.names[0]!r}. Pass two or more.")
    targets = as_targets(labels, read_weights(sample_weight, n_rows))
    if (X_val is None) != (y_val is None):
        raise InputError("Only one of X_val and y_val was given. Pass both or neither.")

    validation = weights = None
    if X_val is not None:
        others = read_images(X_val, reader, "X_val")
        check_rows(y_val, "y_val", len(others), "X_val")
        check_index_order(X_val=X_val, y_val=y_val, sample_weight_val=sample_weight_val)
        kind = "names" if labels.is_named else "positions" if labels.is_matrix else "classes"
        found = read_labels(y_val, "y_val", unknown=True)
        validation = (
            others,
            as_targets(
                in_order_of(labels.names, found, ("y", "y_val"), kind=kind),
                read_weights(sample_weight_val, len(others), "X_val", "sample_weight_val"),
            ),
        )
    elif sample_weight_val is not None:
        check_index_order(X=X, y=y, sample_weight_val=sample_weight_val)
        weights = read_weights(sample_weight_val, n_rows, name="sample_weight_val")
    return FitData(images, labels, targets, validation, weights, drawn, y, groups, sampler_params)


def as_targets(labels: Labels, weights: FloatArray) -> Targets:
    """Return a row of targets for each row of `labels`."""
    truth, unknown = labels.per_row().toarray(), labels.unknown_per_row()
    known = np.ones_like(truth) if unknown is None else ~unknown.toarray()
    return Targets(truth, known, weights, labels.is_matrix)


def _before_sampling(X: Any, y: Any) -> tuple[Any, Any, IntArray | None]:
    """Return X and y as they were before a running pipeline resampled them, and the rows chosen.

    The pipeline's transformers are applied, as they are for ``predict``. Where no sampler has
    run, X and y come back as they are, with None.
    """
    pipeline = resampled_before()
    if pipeline is None:
        return X, y, None
    if pipeline.X_now is not X or pipeline.y_now is not y:
        raise InputError(
            f"{type(pipeline.samplers[0]).__name__} has resampled the images in a pipeline, and "
            "another step stands around ResNet50Classifier, so it cannot validate on the true "
            "rows. Pass the sampler as ResNet50Classifier(sampler=...), or make the classifier "
            "itself the pipeline's last step."
        )
    X, drawn = pipeline.X, np.arange(count_rows(pipeline.X, "X"))
    for step in pipeline.steps:
        if hasattr(step, "fit_resample"):
            if not hasattr(step, "sample_indices_"):
                raise _no_indices_error(step)
            drawn = drawn[step.sample_indices_]
        elif hasattr(step, "transform"):  # and is not "passthrough"
            X = step.transform(X)
    return X, pipeline.y, drawn


# The rows to validate on


def hold_out(data: FitData, share: float, seed: int) -> IntArray:
    """Return a share of the rows of X, with its share of each label. With X_val, return none."""
    if data.validation is not None:
        return data.images.rows[:0]
    groups = data.related if data.related.max() + 1 < len(data.images) else None
    return inner_splits(float(share), data.labels, groups=groups, random_state=seed)[0][1]


def version_1_hold_out(labels: Labels, share: float, rng: np.random.Generator) -> IntArray:
    """Return the rows that release 1.0.0 validated on, which its checkpoints do not record.

    This is iterative stratification (Sechidis et al., 2011): from the rarest label up,
    each label's undecided rows make up its share. A label with one row trains.
    """
    by_label = labels.per_row().tocsc()
    n_rows = by_label.shape[0]
    side = np.full(n_rows, -1, dtype=np.int8)  # undecided, training, held out
    holders = sorted(np.split(by_label.indices, by_label.indptr[1:-1]), key=len)
    for rows in [*holders, np.arange(n_rows)]:
        wanted = min(max(round(share * len(rows)), 1), len(rows) - 1)
        missing = max(wanted - int(np.sum(side[rows] == 1)), 0)
        free = rng.permutation(rows[side[rows] < 0])
        missing = min(missing, len(free) - (not np.any(side[rows] == 0)))
        side[free] = np.arange(len(free)) < missing
    if not side.any():  # every row has a label of its own
        side[rng.integers(n_rows)] = 1
    return np.flatnonzero(side == 1)


# The rows to train on


def choose_training_rows(
    sampler: Any,
    data: FitData,
    excluded: IntArray,
    seed: int,
    features_of: Callable[[IntArray], FloatArray],
) -> tuple[Any, IntArray]:
    """Return a fitted clone of the sampler, or None, and the rows to train on.

    Parameters
    ----------
    sampler : sampler or None
        The classifier's own. Those of a pipeline have run already.
    data : FitData
        The arguments of ``fit``.
    excluded : ndarray
        The rows of X that must not be trained on.
    seed : int
        For a sampler that has none.
    features_of : callable
        Computes the features of some rows, which stand in for their images.
    """
    rows = data.images.rows if data.drawn is None else data.drawn
    rows = rows[~np.isin(rows, excluded)]
    if not len(rows):
        raise InputError(
            "Every training image is among those to validate on. If X_val repeats X, leave out "
            "X_val and y_val, and fit holds images out itself. Otherwise pass more images."
        )
    if sampler is not None:
        sampler = clone(sampler)
        if sampler.get_params().get("random_state", 0) is None:
            sampler.set_params(random_state=seed)
        rows = rows[_resample(sampler, data, rows, features_of)]
    if not data.targets.weights[rows].any():
        raise InputError(
            f"sample_weight is 0 for all {len(rows)} training rows. Drop the rows of weight 0 "
            "from X and y."
        )
    return sampler, rows[data.targets.weights[rows] > 0]


def _resample(
    sampler: Any, data: FitData, rows: IntArray, features_of: Callable[[IntArray], FloatArray]
) -> IntArray:
    """Fit the sampler to some rows of X, and return the positions among them that it picks."""
    params, takes = dict(data.sampler_params), sampler_arguments(sampler)
    limits_groups = "groups" in takes and getattr(sampler, "max_per_group", True) is not None
    if data.groups is not None and limits_groups:
        params["groups"] = data.groups
    if params.get("keep") is not None:
        # Positions count the rows of X, and would name other rows of the training part.
        params["keep"] = read_keep(params["keep"], len(data.images))
    params = follow_rows(params, rows, len(data.images))
    X: Any = np.full((len(rows), 1), "samplers do not see the images", dtype=object)
    if needs_features(sampler, params):
        X = features_of(rows)
        if "features" in takes:
            params["features"] = X
    sampler.fit_resample(X, take_rows(data.y, rows), **params)
    if not hasattr(sampler, "sample_indices_"):
        raise _no_indices_error(sampler)
    return sampler.sample_indices_


def needs_features(sampler: Any, params: dict[str, Any]) -> bool:
    """Tell whether the sampler looks at the images, and not just at the labels."""
    if sampler is None:
        return False
    if "features" in sampler_arguments(sampler):
        return params.get("features") is None
    # A sampler that accepts text only indexes X.
    only_indexes = hasattr(sampler, "__sklearn_tags__") and get_tags(sampler).input_tags.string
    return callable(getattr(sampler, "priority", None)) or not only_indexes


def requests_of(sampler: Any) -> dict[str, Any]:
    """Return what the sampler asks metadata routing for: True or an alias, by argument."""
    request = getattr(get_routing_for_object(sampler), "fit_resample", None)
    return {name: alias for name, alias in getattr(request, "requests", {}).items() if alias}


def check_image_sampler(sampler: Any) -> None:
    """Refuse a sampler that cannot work on images, or whose parameters are wrong."""
    check_sampler(sampler)
    getattr(sampler, "_check_parameters", lambda: None)()
    if getattr(sampler, "sensitive_columns", None) is not None:
        raise InputError(
            f"The sampler has sensitive_columns={sampler.sensitive_columns!r}, but images have "
            "no columns. Leave it out, and call fit(X, y, sensitive_features=values)."
        )
    # This spots SMOTE and its kind. Users' own samplers seldom set the tag, and show by running.
    is_imblearns = type(sampler).__module__.startswith("imblearn.")
    if is_imblearns and not get_tags(sampler).sampler_tags.sample_indices:
        raise _no_indices_error(sampler)


def _check_sampler_arguments(sampler: Any, params: dict[str, Any], n_rows: int) -> None:
    """Refuse arguments that the sampler does not take, or that do not fit the rows of X."""
    for name, value in params.items():
        if sampler is None:
            raise InputTypeError(
                f"fit got {', '.join(params)}, but there is no sampler to take it. Check the "
                "spelling, or set sampler."
            )
        known = sampler_arguments(sampler)
        declared = signature(sampler.fit_resample).parameters.values()
        if name not in known and not any(own.kind is own.VAR_KEYWORD for own in declared):
            raise InputTypeError(
                f"fit got {name}, which {type(sampler).__name__} does not take. "
                f"{suggest(name, [*known, *_OF_FIT])}"
            )
        if name in _PER_ROW and value is not None:
            check_rows(value, name, n_rows)


def _no_indices_error(sampler: Any) -> InputError:
    """Return the error for a sampler that makes up rows, or does not say which it chose."""
    return InputError(
        f"{type(sampler).__name__} does not say, in sample_indices_, which images to train on. "
        "Use a sampler that picks rows and makes no new ones, such as RandomOverSampler."
    )

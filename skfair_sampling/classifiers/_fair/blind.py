"""What a blind rule needs: X without its sensitive columns, and a model that infers them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.inputs.containers import count_rows
from skfair_sampling._core.inputs.frames import column_names
from skfair_sampling._core.inputs.sensitive import Groups, locate_columns
from skfair_sampling._core.outcomes.models import check_finite, gives_probabilities, scores_of
from skfair_sampling._core.stored import Stored
from skfair_sampling._core.warn import warn
from skfair_sampling._core.wording import listed
from skfair_sampling.classifiers._fair.known_groups import pool_small
from skfair_sampling.classifiers._fair.rules.beliefs import as_inputs
from skfair_sampling.classifiers._fair.rules.problem import FEWEST_ROWS
from skfair_sampling.classifiers._wrapping.columns import width_of, without_columns
from skfair_sampling.classifiers._wrapping.folds import fit_on
from skfair_sampling.classifiers._wrapping.kernels import kernel_columns, rows_for, takes_kernel
from skfair_sampling.exceptions import InputError
from skfair_sampling.model_selection._inner import Split


@dataclass(frozen=True)
class Blindfold(Stored):
    """Takes the sensitive columns out of X, if it has them."""

    positions: list[int]
    width: int  # of X in fit
    names: list[Any] | None  # of the columns of X in fit

    @classmethod
    def of(cls, X: Any, sensitive_columns: Any) -> Self:
        """Find the sensitive columns in the X of `fit`."""
        positions = [position for _, position in locate_columns(X, sensitive_columns)]
        if len(positions) == width_of(X):
            raise InputError(
                f"X has {len(positions)} feature(s), all sensitive, so with blind=True the "
                "model has nothing to learn from. Pass other columns too."
            )
        return cls(positions, width_of(X), column_names(X))

    def __call__(self, X: Any) -> Any:
        """Return the other columns. Names say which those are, or else the width of X."""
        names, width = column_names(X), width_of(X)
        if names and self.names and all(isinstance(name, str) for name in names + self.names):
            hidden = [self.names[position] for position in self.positions]
            return without_columns(X, [i for i, name in enumerate(names) if name in hidden])
        if width == self.width:
            return without_columns(X, self.positions)
        if not width:
            raise InputError(
                "X must be a table, but has only one axis. Reshape your data to have a "
                "row for each case."
            )
        if width != self.width - len(self.positions):
            raise InputError(
                f"X has {width} features, but FairThresholdClassifier is expecting {self.width} "
                f"features as input, or {self.width - len(self.positions)} without the "
                "sensitive columns."
            )
        return X


def warn_if_seen(X: Any, groups: Groups) -> None:
    """Warn if the X that a blind model gets still has a column named as a sensitive one."""
    names = column_names(X) or []
    if seen := [name for name in groups.names if isinstance(name, str) and name in names]:
        warn(
            f"blind=True, but X has {listed(seen)}, which the model can read. Drop that from X, "
            "or name it in sensitive_columns in place of passing sensitive_features.",
            UserWarning,
        )


def attributes_to_infer(groups: Groups, sides: IntArray | None) -> list[IntArray]:
    """Return each row's code in each sensitive column, or just its side of `unprivileged`.

    A model for each column costs less than one for their combinations, and each of its
    classes has more rows to learn from. A column with too few rows of a second value is left out.
    """
    attributes = [] if sides is None else [sides]
    for values in zip(*groups.values, strict=True) if sides is None else ():
        places: dict[Any, int] = {}
        codes = np.array([places.setdefault(value, len(places)) for value in values])[groups.codes]
        attributes.append(pool_small(np.bincount(codes))[0][codes])
    return [own for own in attributes if np.sum(np.bincount(own) >= FEWEST_ROWS) > 1]


@dataclass(frozen=True)
class GroupModel(Stored):
    """Scores how likely each sensitive value is, from the other columns.

    It keeps the models of the folds and averages them, which saves a fit on all rows.
    """

    models: list[list[tuple[Any, IntArray | None]]]  # by attribute and fold; a kernel's columns
    classes: list[list[int] | None]  # of each attribute; None if it was fitted one-hot

    def __call__(self, X: Any) -> FloatArray:
        """Return the scores of new rows, as the inputs of a calibration."""
        parts: list[FloatArray] = [np.empty((count_rows(X, "X"), 0))]
        for own, classes in zip(self.models, self.classes, strict=True):
            scores = [
                scores_of(model, X if columns is None else kernel_columns(X, columns), classes)
                for model, columns in own
            ]
            parts.append(_checked_inputs(np.mean(scores, axis=0), own[0][0]))
        return np.hstack(parts)


def fit_group_model(
    estimator: Any,
    X: Any,
    attributes: list[IntArray],
    splits: list[Split],
    one_hot: bool,
) -> tuple[GroupModel, FloatArray]:
    """Return the model, and its output for the test rows of each split in turn.

    `one_hot` says that the estimator takes a matrix of labels.
    """
    models, all_classes = [], []
    parts: list[FloatArray] = [np.empty((sum(len(test) for _, test in splits), 0))]
    for codes in attributes:
        n_values = codes.max() + 1
        target = np.eye(n_values, dtype=int)[codes] if one_hot else codes
        classes = None if one_hot else list(range(n_values))
        own, scores = [], []
        for train, test in splits:
            try:
                model = fit_on(estimator, X, target, train, {})
            except Exception as error:
                error.add_note(
                    "With blind=True, a second model learns the sensitive groups from X, and "
                    "this is its error. Set group_estimator to a classifier that can."
                )
                raise
            scores.append(scores_of(model, rows_for(model, X, test, train), classes))
            own.append((model, train if takes_kernel(model) else None))
        models.append(own)
        all_classes.append(classes)
        parts.append(_checked_inputs(np.vstack(scores), model))
    return GroupModel(models, all_classes), np.hstack(parts)


def _checked_inputs(scores: FloatArray, model: Any) -> FloatArray:
    check_finite(scores)
    return as_inputs(scores, gives_probabilities(model))

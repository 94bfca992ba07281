"""Keep the sensitive columns of X from a blind rule's model."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.compose import ColumnTransformer

from skfair_sampling._core.arrays import IntArray, representatives
from skfair_sampling._core.containers import column_at, column_names, count_rows, take_rows
from skfair_sampling._core.estimators import parts_of
from skfair_sampling._core.factorize import factorize
from skfair_sampling._core.parameters import is_int
from skfair_sampling._core.sensitive import Columns, locate_columns
from skfair_sampling._core.stored import Stored
from skfair_sampling.classifiers._columns import width_of, with_columns, without_columns
from skfair_sampling.exceptions import InputError

_ROWS_TO_SCREEN = 300
# The parameters by which well-known models, and our samplers, pick columns of X.
_PICKS_COLUMNS = (
    *("sensitive_columns", "categorical_features", "categorical_feature", "cat_features"),
    *("interaction_cst", "interaction_constraints"),
)


@dataclass(frozen=True)
class Blindfold(Stored):
    """Takes the sensitive columns out of X, or gives all rows the same values in them."""

    positions: list[int]
    width: int  # of X in fit
    names: list[Any] | None  # of the columns of X in fit
    constants: list[Any] | None = None  # for each position, a column of one row to repeat

    @classmethod
    def both_ways(cls, X: Any, positions: list[int], group: IntArray, estimator: Any) -> list[Self]:
        """Return the two ways to hide columns, first the one that suits the estimator better.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_columns)
            The training rows.
        positions : list of int
            The columns to hide.
        group : ndarray of shape (n_rows,)
            Each row's sensitive group. The constants are those of the largest.
        estimator : classifier
            It will get the result.
        """
        if len(positions) == width_of(X):
            raise InputError(
                f"X has {len(positions)} feature(s), all sensitive, so with blind=True the "
                "model has nothing to learn from. Pass other columns too."
            )
        _check_not_resampled_by(estimator, X, positions)
        typical = take_rows(X, np.flatnonzero(group == np.bincount(group).argmax())[:1])
        constants = [column_at(typical, position) for position in positions]
        ways = [cls(positions, width_of(X), column_names(X), kept) for kept in (None, constants)]
        return (
            ways[::-1] if any(map(_picks_by_position, parts_of(estimator, fitted=True))) else ways
        )

    def __call__(self, X: Any) -> Any:
        """Return X as the model gets it. It may come with or without the sensitive columns."""
        visible = self._visible(X)
        if self.constants is None:
            return visible
        first = np.zeros(count_rows(X, "X"), dtype=np.intp)
        columns = [take_rows(constant, first) for constant in self.constants]
        return with_columns(visible, dict(zip(self.positions, columns, strict=True)), self.names)

    def fit_arguments(self, params: dict[str, Any]) -> dict[str, Any]:
        """Hide the columns in validation rows too, which models take for early stopping."""

        def hide(name: str, value: Any) -> Any:
            if name == "eval_set":
                pairs = [value] if isinstance(value, tuple) else value
                return [(self(X), *rest) for X, *rest in pairs]
            if name not in ("X_val", "eval_X"):
                return value
            return tuple(map(self, value)) if isinstance(value, tuple) else self(value)

        return {
            name: None if value is None else hide(name.rpartition("__")[2], value)
            for name, value in params.items()
        }

    def _visible(self, X: Any) -> Any:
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


def find_in(X: Any, columns: Columns) -> list[int]:
    """Return the positions at which X holds sensitive `columns` that were given apart from it.

    A column of X counts if it has the same name, the same values under any coding, or marks the
    rows of one value, as one-hot encoding does.
    """
    if not width_of(X):
        return []
    named = [name for name, _ in columns if isinstance(name, str)]
    found = {at for at, name in enumerate(column_names(X) or []) if name in named}
    for _, values in columns:
        codes, distinct = factorize(values)
        first = representatives(codes, len(distinct))
        for position in _fixed_by(X, codes, first).tolist():
            theirs, _ = factorize(column_at(X, position))
            spread = np.bincount(theirs[first])  # how many sensitive values each of its values has
            is_coding = len(spread) == len(distinct) or (len(spread) == 2 and spread.min() == 1)
            if len(spread) > 1 and is_coding and np.array_equal(theirs, theirs[first][codes]):
                found.add(position)
    return sorted(found)


def _fixed_by(X: Any, codes: IntArray, first: IntArray) -> IntArray:
    """Return the columns of X that may depend on `codes` alone, judging by a few rows.

    `first` has the position of one row of each code.
    """
    if column_names(X) is not None or not hasattr(X, "shape"):
        return np.arange(width_of(X))
    rows = np.linspace(0, len(codes) - 1, _ROWS_TO_SCREEN).astype(int)
    X = X.tocsr() if sparse.issparse(X) else np.asarray(X)
    if X.ndim != 2 or X.dtype == object:
        return np.arange(X.shape[1] if X.ndim == 2 else 0)

    def differ(some: IntArray, others: IntArray) -> Any:
        return np.ravel((X[some] != X[others]).sum(axis=0)) > 0

    return np.flatnonzero(differ(first, np.roll(first, 1)) & ~differ(rows, first[codes[rows]]))


def _picks_by_position(part: Any) -> bool:
    """Tell whether an estimator would read other columns if some were taken out before them."""
    if isinstance(part, ColumnTransformer):
        return _has_position([columns for _, _, columns in part.transformers])
    return _has_position([vars(part).get(name) for name in _PICKS_COLUMNS])


def _has_position(keys: Any) -> bool:
    if isinstance(keys, list | tuple | set | range | np.ndarray):
        return any(map(_has_position, keys))
    if isinstance(keys, slice):
        return _has_position([keys.start, keys.stop])
    return is_int(keys)


def _check_not_resampled_by(estimator: Any, X: Any, positions: list[int]) -> None:
    """Refuse a sampler inside the estimator that would look in X for the hidden columns."""
    for part in parts_of(estimator, fitted=True):
        keys = getattr(part, "sensitive_columns", None)
        if keys is not None and any(at in positions for _, at in locate_columns(X, keys)):
            raise InputError(
                f"blind=True hides sensitive_columns={keys!r} from the {type(part).__name__} "
                "inside. Leave its sensitive_columns out, as in ResampledClassifier("
                "DEMVSampler(), model), and it is handed the sensitive groups apart from X."
            )

"""Take columns out of X, or put others in their places, in whatever container it is."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from skfair_sampling._core.containers import (
    as_array,
    as_table,
    column_names,
    count_columns,
    is_pandas,
)


def width_of(X: Any) -> int:
    """Return the number of columns of a table, and 0 for anything else."""
    return count_columns(as_table(X[:1] if isinstance(X, Sequence) else X)) or 0


def without_columns(X: Any, positions: list[int]) -> Any:
    """Return X without some of its columns."""
    return _select(X, [position for position in range(width_of(X)) if position not in positions])


def with_columns(X: Any, columns: dict[int, Any], names: list[Any] | None) -> Any:
    """Return a copy of X with more columns, undoing `without_columns`.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_columns)
        The table.
    columns : dict
        The values of each new column, by its position in the result.
    names : list or None
        The names of all the columns of the result, if they have any.
    """
    width = width_of(X)
    added: dict[Any, Any] = {names[at] if names else at: values for at, values in columns.items()}
    if is_pandas(X):
        X = X.copy(deep=False)
        for name, values in added.items():  # `array` keeps the type, and leaves out the index
            X.insert(X.shape[1], name, getattr(values, "array", values), allow_duplicates=True)
    elif column_names(X) is not None:
        frame = nw.from_native(X, eager_only=True)
        backend = nw.get_native_namespace(frame)
        series = [nw.new_series(n, as_array(v).tolist(), backend=backend) for n, v in added.items()]
        X = frame.with_columns(*series).to_native()
    elif isinstance(X, Sequence):
        more = zip(*(as_array(values).tolist() for values in added.values()), strict=True)
        X = [[*row, *values] for row, values in zip(X, more, strict=True)]
    else:
        block = np.column_stack([as_array(values) for values in added.values()])
        X = sparse.hstack([X, block]) if sparse.issparse(X) else np.hstack([X, block])
    others = [position for position in range(width + len(columns)) if position not in columns]
    return _select(X, np.argsort([*others, *columns]).tolist())


def _select(X: Any, positions: list[int]) -> Any:
    if is_pandas(X):
        return X.iloc[:, positions]
    if column_names(X) is not None:
        return nw.from_native(X, eager_only=True)[:, positions].to_native()
    if isinstance(X, Sequence):
        return [[row[position] for position in positions] for row in X]
    return (X.tocsr() if sparse.issparse(X) else np.asarray(X))[:, positions]

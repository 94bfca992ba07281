"""Take the sensitive columns out of X, or shuffle them, in whatever container it is."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from skfair_sampling._core.inputs.containers import as_table, count_columns, count_rows, take_rows
from skfair_sampling._core.inputs.frames import column_names


def width_of(X: Any) -> int:
    """Return the number of columns of a table, and 0 for anything else."""
    return count_columns(as_table(X[:1] if isinstance(X, Sequence) else X)) or 0


def without_columns(X: Any, positions: list[int]) -> Any:
    """Return X without some of its columns."""
    kept = [position for position in range(width_of(X)) if position not in positions]
    if hasattr(X, "iloc"):
        return X.iloc[:, kept]
    if column_names(X) is not None:
        return nw.from_native(X, eager_only=True)[:, kept].to_native()
    if isinstance(X, Sequence):
        return [[row[position] for position in kept] for row in X]
    return (X.tocsr() if sparse.issparse(X) else np.asarray(X))[:, kept]


def with_columns_shuffled(X: Any, positions: list[int], rng: np.random.Generator) -> Any:
    """Return a copy of X in which each row has another row's values in some columns."""
    others, names = take_rows(X, rng.permutation(count_rows(X, "X"))), column_names(X)
    if hasattr(X, "iloc"):
        mixed = X.copy()
        for position in positions:
            mixed.isetitem(position, others.iloc[:, position].array)
        return mixed
    if names is not None:
        own, donor = (nw.from_native(frame, eager_only=True) for frame in (X, others))
        return own.with_columns(donor[names[position]] for position in positions).to_native()
    moved = np.isin(range(width_of(X)), positions)
    if sparse.issparse(X):
        return (X.multiply(~moved) + others.multiply(moved)).tocsr()
    if isinstance(X, Sequence):
        return np.where(moved, np.array(others, dtype=object), np.array(X, dtype=object)).tolist()
    return np.where(moved, others, np.asarray(X))

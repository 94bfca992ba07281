"""Count: put each row in a cell of interchangeable rows."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray, representatives, tally
from skfair_sampling._core.inputs.containers import count_columns
from skfair_sampling._core.inputs.factorize import combine
from skfair_sampling._core.inputs.frames import name_of
from skfair_sampling._core.inputs.sensitive import Columns, read_groups
from skfair_sampling._core.outcomes.labels import Labels, read_labels
from skfair_sampling.exceptions import InputError

MAX_CELLS = 20_000_000  # in a table of groups by classes, or by labels


@dataclass(frozen=True)
class Cells:
    """All that a planner knows of the data. It does not grow with the rows."""

    sizes: IntArray  # (n_cells,): rows in each cell, all positive
    sets: sparse.csr_array  # (n_cells, n_labels): each cell's labels
    group: IntArray  # (n_cells,): each cell's position in `groups`
    kept: BoolArray  # (n_cells,): whether all the cell's rows must be chosen
    labels: list[Any]
    groups: list[Any]  # empty if no groups were given
    ranked: bool = False  # whether a priority, and not chance, picks a cell's rows
    weights: FloatArray | None = None  # (n_cells,): the total weight of each, if rows have any
    sensitive_names: tuple[Any, ...] = ()  # of the sensitive columns; None where one has none
    y_name: Any = None
    # (n_cells,), if any label is unknown: whether the cell has such a label and no positive one
    in_doubt: BoolArray | None = None

    def label_counts(self, quotas: IntArray) -> IntArray:
        """Count the rows of each label, given the rows taken from each cell."""
        return self.sets.T @ quotas.astype(np.int64)

    def check_labelled(self) -> None:
        """Refuse labels that leave nothing to balance."""
        if not len(self.sizes):
            raise InputError("y is empty: it has 0 samples. Pass at least two rows.")
        present = np.flatnonzero(tally(self.sets.indices, len(self.labels)))
        if len(present) == 0:
            raise InputError(
                "y holds only zeros, so it has no class or label to balance. Mark each "
                "row's labels with 1."
            )
        if len(present) == 1 and self.sets.nnz == len(self.sizes):
            raise InputError(
                f"y has only one class, {self.labels[present[0]]!r}, so there is "
                "nothing to balance. Pass rows of at least two classes."
            )


def count_cells(
    y: Any, columns: Columns, keep: BoolArray | None = None, max_sets: float = math.inf
) -> tuple[Cells, IntArray]:
    """Return the cells, and the cell of each row.

    Rows share a cell when they agree in sensitive group, in positive labels and in being kept.
    A row with no positive label and an unknown one never shares a cell with unlabelled rows.

    Parameters
    ----------
    y : array-like, or Labels
    columns : list of (name, values)
        The sensitive columns, if any.
    keep : ndarray of shape (n_rows,), default=None
        Marks the rows that must be chosen.
    max_sets : float
        More distinct label sets than this are refused.
    """
    labels = _by_positives(read_labels(y, "y", max_sets, unknown=True))
    groups = read_groups(columns) if columns else None
    factors = [(labels.codes, labels.sets.shape[0])]
    if groups is not None:
        factors.insert(0, (groups.codes, len(groups.values)))
    if keep is not None:
        factors.append((keep.view(np.uint8), 2))
    codes, n_cells = combine([c for c, _ in factors], [size for _, size in factors])
    rows = representatives(codes, n_cells)
    cells = Cells(
        sizes=tally(codes, n_cells),
        sets=labels.sets[labels.codes[rows]],
        group=groups.codes[rows].astype(np.intp) if groups else np.zeros_like(rows),
        kept=np.zeros(n_cells, dtype=bool) if keep is None else keep[rows],
        labels=labels.names,
        groups=groups.labels if groups else [],
        sensitive_names=tuple(name for name, _ in columns),
        y_name=name_of(y) if count_columns(y) is None else None,
        in_doubt=None if labels.unknown is None else _in_doubt(labels)[labels.codes[rows]],
    )
    return cells, codes


def _in_doubt(labels: Labels) -> BoolArray:
    """Mark the label sets that have no positive label, but are not known to be unlabelled."""
    assert labels.unknown is not None
    return (np.diff(labels.sets.indptr) == 0) & (np.diff(labels.unknown.indptr) > 0)


def _by_positives(labels: Labels) -> Labels:
    """Merge the label sets that differ only in unknown labels, but keep the empty set apart."""
    if labels.unknown is None:
        return labels
    doubt = sparse.csr_array(_in_doubt(labels)[:, None])
    merged = read_labels(sparse.hstack([labels.sets, doubt], "csr"))
    first = representatives(merged.codes, merged.sets.shape[0])
    codes = merged.codes[labels.codes]
    return replace(labels, codes=codes, sets=labels.sets[first], unknown=labels.unknown[first])


def check_cells(n_groups: int, n_columns: int, columns: str = "classes") -> None:
    """Refuse a number of groups by `columns` that only ids would give."""
    if n_groups * n_columns > MAX_CELLS:
        raise InputError(
            f"{n_groups:,} groups by {n_columns:,} {columns} is over the limit of "
            f"{MAX_CELLS:,} cells. Bin the sensitive columns."
        )

"""What the planner chooses among: pools of interchangeable rows, kept ones included."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import BoolArray, IntArray, total_by
from skfair_sampling._core.cells import Cells
from skfair_sampling._core.factorize import factorize_array


@dataclass(frozen=True)
class Pools:
    """The rows of each label set and sensitive group: one cell, or two if some are kept.

    Attributes
    ----------
    cells : Cells
    of_cell : ndarray of shape (n_cells,)
        The pool that each cell is in.
    sizes, kept, group : ndarray of shape (n_pools,)
        Each pool's rows, how many of them must be chosen, and its sensitive group.
    unlabelled : ndarray of shape (n_pools,)
        Whether the pool's rows are known to have no label.
    targets : sparse array of shape (n_pools, n_targets)
        What a row adds to the counts that are balanced and limited. A *target* is a label
        that some row has or, with sensitive groups, such a (label, group) pair.
    target_label, target_group : ndarray of shape (n_targets,)
        Positions in the cells' labels and groups.
    """

    cells: Cells
    of_cell: IntArray
    sizes: IntArray
    kept: IntArray
    group: IntArray
    unlabelled: BoolArray
    targets: sparse.csr_array
    target_label: IntArray
    target_group: IntArray

    @classmethod
    def of(cls, cells: Cells) -> "Pools":
        """Pool the cells, in which kept rows come right after their like."""
        starts_pool = np.ones(len(cells.sizes), dtype=bool)
        second = np.flatnonzero(cells.kept[1:]) + 1
        other_labels = np.diff((cells.sets[second] != cells.sets[second - 1]).indptr) > 0
        starts_pool[second] = other_labels | (cells.group[second] != cells.group[second - 1])
        unlabelled = np.diff(cells.sets.indptr) == 0
        if cells.in_doubt is not None:
            unlabelled &= ~cells.in_doubt
            starts_pool[second] |= unlabelled[second] != unlabelled[second - 1]
        of_cell, n_pools = np.cumsum(starts_pool) - 1, int(starts_pool.sum())
        sets, group = cells.sets[starts_pool], cells.group[starts_pool]

        n_groups = max(len(cells.groups), 1)
        keys = sets.indices.astype(np.int64) * n_groups + np.repeat(group, np.diff(sets.indptr))
        columns, present = factorize_array(keys)
        targets = sparse.csr_array(
            (np.ones(sets.nnz), columns.astype(sets.indices.dtype), sets.indptr),
            shape=(n_pools, len(present)),
        )
        sizes, kept = (total_by(of_cell, cells.sizes * m, n_pools) for m in (1, cells.kept))
        pairs = np.divmod(present, n_groups)
        return cls(cells, of_cell, sizes, kept, group, unlabelled[starts_pool], targets, *pairs)

    @property
    def widths(self) -> IntArray:
        """The number of labels that each pool's rows have."""
        return np.diff(self.targets.indptr).astype(np.int64)

    def counts(self, quotas: IntArray) -> IntArray:
        """Count the rows of each target, given the rows taken from each pool."""
        return (self.targets.T @ quotas).astype(np.int64)

    def name(self, target: Any) -> Any:
        """Return a target as users know it: a label, or a (label, group) pair."""
        label = self.cells.labels[self.target_label[target]]
        return (label, self.cells.groups[self.target_group[target]]) if self.cells.groups else label

    def total(self, of_cells: IntArray) -> IntArray:
        """Add up a number for each cell to one for each pool."""
        return total_by(self.of_cell, of_cells, len(self.sizes))

    def share_out(self, quotas: IntArray) -> IntArray:
        """Return each cell's quota: kept rows first, and copies as evenly as can be."""
        rounds, rest = np.divmod(quotas, self.sizes)
        of_kept = np.maximum(rounds, 1) * self.kept
        of_kept += (rounds > 0) * np.maximum(rest - (self.sizes - self.kept), 0)
        return np.where(self.cells.kept, of_kept[self.of_cell], (quotas - of_kept)[self.of_cell])

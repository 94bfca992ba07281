"""What a split must balance, and how far a plan is from that.

A *unit* is what goes to one part whole: a row, or a group of related rows. A *column* is
something to count, such as a label. Units that add the same to every column are of one
*kind*. A plan is its *quotas*: how many units of each kind go to each part. Units that the
user has *fixed* are no part of a plan: they only give the parts counts to start from.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import BoolArray, IntArray

ROWS = 0  # the column that counts every row, and so holds the parts' sizes
_HIGHEST_COST = 2**28


@dataclass(frozen=True)
class SplitProblem:
    """The kinds of unit that are still to be placed, and the parts that are to share them.

    The columns are `ROWS`, the labels, the other counts that are stratified, and last the
    *extras*. These are spread as evenly as the others allow, and are no part of the
    deviation. `_count.py` lists them all.
    """

    amounts: sparse.csr_array  # (n_kinds, n_columns): what one unit adds to each column
    supply: IntArray  # (n_kinds,): the units of each kind
    fixed: IntArray  # (n_parts, n_columns): what the fixed units add up to
    is_grouped: bool  # whether some unit, fixed or not, has more than one row
    n_labels: int
    n_extras: int
    shares: Sequence[Fraction]  # of each part; they add up to 1
    # (n_parts,): labels go first to the parts of the highest rank. Ranks begin at 1,
    # and 0 marks a part that only takes the rows left over.
    ranks: IntArray

    @cached_property
    def importance(self) -> IntArray:
        """The cost of a label's absence from each part.

        One absence costs more than all that parts of a lower rank could have, unless
        the ranks are so many that such costs would overflow.
        """
        steps = max(int(self.ranks.max()) - 1, 1)
        base = min(self.n_labels * len(self.ranks) + 1, _HIGHEST_COST ** (1 / steps))
        costs = np.rint(float(base) ** (self.ranks - 1)) + self.ranks - 1
        return np.where(self.ranks > 0, costs, 0).astype(np.int64)

    @property
    def labels(self) -> slice:
        """The columns of the labels."""
        return slice(1, 1 + self.n_labels)

    @property
    def stratified(self) -> slice:
        """The columns that the deviation is summed over."""
        return slice(1, self.amounts.shape[1] - self.n_extras)

    @cached_property
    def totals(self) -> IntArray:
        """The count of each column in all the data."""
        return self.amounts.T @ self.supply + self.fixed.sum(axis=0)

    @cached_property
    def holders(self) -> IntArray:
        """The number of units still to be placed that add to each column."""
        return (self.amounts > 0).T @ self.supply

    @cached_property
    def largest(self) -> IntArray:
        """The most that one of those units adds to each column."""
        largest = np.zeros(self.amounts.shape[1], dtype=np.int64)
        np.maximum.at(largest, self.amounts.indices, self.amounts.data)
        return largest

    @cached_property
    def exact(self) -> tuple[IntArray, IntArray]:
        """The floor and the ceiling of each ideal count, of shape (n_parts, n_columns)."""
        totals, where = np.unique(self.totals, return_inverse=True)
        products = np.outer([share.numerator for share in self.shares], totals.astype(object))
        divisors = np.array([[share.denominator] for share in self.shares], dtype=object)
        low, high = products // divisors, -(-products // divisors)
        return low.astype(np.int64)[:, where], high.astype(np.int64)[:, where]

    @cached_property
    def targets(self) -> tuple[IntArray, IntArray]:
        """The least and the most to aim at for each count, of shape (n_parts, n_columns).

        They are the exact counts, unless fixed units have overfilled a part. Then the others
        must go short, and each gives up the same fraction of its share.
        """
        low, high = (np.maximum(limit, self.fixed) for limit in self.exact)
        short = np.flatnonzero(low.sum(axis=0) > self.totals)
        fixed, wanted, totals = self.fixed[:, short], low[:, short], self.totals[short]
        is_full = fixed == wanted
        while True:
            left, needed = totals - (fixed * is_full).sum(axis=0), (wanted * ~is_full).sum(axis=0)
            aims = np.where(is_full, fixed, wanted * left / np.maximum(needed, 1))
            if (aims >= fixed).all():
                break
            is_full |= aims < fixed
        low[:, short], high[:, short] = np.floor(aims), np.ceil(aims)
        return low, high

    @cached_property
    def reachable(self) -> IntArray:
        """1 where a part should hold a column, of shape (n_parts, n_columns), else 0.

        A label in u units should be in the u most important of the parts that lack it. Among
        equal parts this names the first, though any will do.
        """
        order = np.argsort(-self.importance, kind="stable")
        place_in_queue = (self.fixed[order] == 0).cumsum(axis=0)[np.argsort(order)]
        wanted = (self.fixed > 0) | (place_in_queue <= self.holders)
        wanted[self.importance == 0] = wanted[:, self.labels.stop :] = False
        return wanted.astype(np.int64)

    @cached_property
    def can_reach_all(self) -> BoolArray:
        """For each column, whether it is in enough units for every part to have some."""
        return self.holders >= (self.fixed == 0).sum(axis=0)

    def counts(self, quotas: IntArray) -> IntArray:
        """Turn quotas of shape (n_kinds, n_parts) into counts of (n_parts, n_columns)."""
        return np.ascontiguousarray(self.fixed + (self.amounts.T @ quotas).T)

    def outside(self, counts: IntArray) -> IntArray:
        """Return by how much each count is below its floor or above its ceiling."""
        low, high = self.exact
        return np.maximum(np.maximum(low - counts, counts - high), 0)

    def faults(self, counts: IntArray) -> IntArray:
        """Rate plans by five numbers. Lower is better, and an earlier number decides.

        They are the empty parts; the labels absent from parts, by the parts'
        importance; the error in the sizes; the deviation; and the error in the extras.

        `counts` has the shape (..., n_parts, n_columns), and the result (..., 5).
        """
        empty = (counts[..., ROWS] == 0) @ np.sign(self.importance)
        absent = (counts[..., self.labels] == 0).sum(axis=-1) @ self.importance
        return self._rated(empty, absent, self.outside(counts).sum(axis=-2))

    @cached_property
    def least_faults(self) -> IntArray:
        """Faults that no plan can beat. A plan that has them is proven best."""
        absent = (1 - self.reachable[:, self.labels]).sum(axis=1) @ self.importance
        return self._rated(np.array(0), absent, self.least_outside)

    @cached_property
    def least_outside(self) -> IntArray:
        """For each column, the error that remains even if all labels reach their parts."""
        low, high = self.exact
        needs, room = np.maximum(low - self.fixed, 0), np.maximum(high - self.fixed, 0)
        to_place = self.totals - self.fixed.sum(axis=0)
        least_first = np.vstack([np.zeros_like(to_place), np.sort(needs, axis=0).cumsum(axis=0)])
        n_unreached = np.maximum(len(low) - self.holders, 0)
        shortages = [
            # Rows that are fixed, or that bring a label to a small part, are missed in another.
            np.maximum(needs + self.fixed, self.reachable).sum(axis=0) - self.totals,
            # The parts without the largest unit have only the other units to share.
            least_first[-2] - (to_place - self.largest),
            # With fewer units than parts, some parts get none.
            least_first[n_unreached, np.arange(len(n_unreached))],
        ]
        # Fixed units may overfill a part, and so may the largest unit, wherever it goes.
        excess = np.maximum(self.fixed - high, 0).sum(axis=0)
        return np.max(shortages, axis=0) + excess + np.maximum(self.largest - room.max(axis=0), 0)

    def _rated(self, empty: IntArray, absent: IntArray, outside: IntArray) -> IntArray:
        size, deviation = outside[..., ROWS], outside[..., self.stratified].sum(axis=-1)
        if self.is_grouped:
            # Whole groups may meet the sizes only by luck, at any cost to the labels.
            # So a row too many in a part then counts as one too many of a label does.
            size, deviation = 0 * size, size + deviation
        extras = outside[..., self.stratified.stop :].sum(axis=-1)
        return np.stack([empty, absent, size, deviation, extras], axis=-1)

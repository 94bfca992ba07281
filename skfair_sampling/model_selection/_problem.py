"""Count what a split must balance, and rate how far a plan is from that.

A *unit* is what goes to one part whole: a row, or a group of related rows. A *column* is
something to count, such as a label. Units that add the same to every column are of one
*kind*. A plan is its *quotas*: how many units of each kind go to each part. Units that the
user has *fixed* are no part of a plan: they only give the parts counts to start from.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray, representatives, tally
from skfair_sampling._core.factorize import combine, factorize_array, factorize_rows
from skfair_sampling._core.labels import Labels
from skfair_sampling._core.related import Related
from skfair_sampling._core.sensitive import Groups
from skfair_sampling.exceptions import InputError
from skfair_sampling.model_selection._targets import MOST_CODES

ROWS = 0  # the column that counts every row, and so holds the parts' sizes
MAX_COUNTS = 10_000_000  # parts times labels and pairs
MAX_QUOTAS = 200_000_000  # parts times kinds of row or group
# Where a smaller share of a label's rows is unknown, every part knows nearly all of its own, and
# they are left to chance. To count them would make a wide problem twice as slow.
OFTEN_UNKNOWN = 0.05
_HIGHEST_COST = 2**28


def count_units(
    labels: Labels,
    objects: sparse.csr_array | None,
    related: Related | None,
    sensitive: Groups | None,
    shares: Sequence[Fraction],
    ranks: Sequence[int],
) -> tuple["SplitProblem", IntArray]:
    """Return the problem of placing all the units, and the kind of each unit.

    Parameters
    ----------
    labels : Labels
        The labels that each row has.
    objects : sparse matrix of shape (n_rows, n_labels), or None
        How many of each it has.
    related, sensitive
        The related rows and the sensitive groups, if there are any.
    shares, ranks
        Of the parts, as in `SplitProblem`.
    """
    set_codes, present = factorize_array(labels.codes)  # some sets may have no row
    factors = [(set_codes, len(present))]
    if objects is not None:
        object_codes, distinct = factorize_rows(objects)
        factors.append((object_codes, distinct.shape[0]))
    if sensitive is not None:
        factors.append((sensitive.codes, len(sensitive.values)))
    kinds, n_kinds = combine([codes for codes, _ in factors], [size for _, size in factors])
    rows = representatives(kinds, n_kinds)

    sets = labels.sets[labels.codes[rows]]
    counts = sets if objects is None else objects[rows]
    stratified, extras, n_unknown = [_ones(n_kinds), counts], [], 0
    if labels.unknown is not None:
        # To share out the unknown rows is to share out the known ones, which are usually far more.
        unknown = _distinct_columns(labels.unknown)[labels.codes[rows]]
        is_often = unknown.T @ tally(kinds, n_kinds) >= OFTEN_UNKNOWN * len(kinds)
        extras.append(unknown[:, np.flatnonzero(is_often)])
        n_unknown = extras[-1].shape[1]
    if objects is not None:
        extras.append(sets[:, np.unique(counts.indices[counts.data > 1])])
        # Nothing tells counts from classes that are coded 0, 1, 2, 3, so both are shared out.
        by_value = _divide_columns(counts.sign(), counts.data)
        if by_value.shape[1] <= MOST_CODES:
            extras.append(by_value)
    if sensitive is not None:
        group = sensitive.codes[rows].astype(np.int64)
        stratified.append(_divide_columns(counts, np.repeat(group, np.diff(counts.indptr))))
        extras.append(_divide_columns(_ones(n_kinds), group))
    n_stratified = sum(block.shape[1] for block in stratified)
    amounts = _side_by_side(*stratified, *extras)
    if related is not None:
        members = count_pairs(related.codes, kinds, (len(related.names), n_kinds))
        kinds, amounts = factorize_rows(members @ amounts)
        amounts = _side_by_side(amounts, _ones(amounts.shape[0]))
    elif labels.unknown is not None:  # some kinds differed only in the columns left to chance
        merged, amounts = factorize_rows(amounts)
        kinds = merged[kinds]
    n_kinds, n_columns = amounts.shape
    _check_limits(n_kinds, n_columns, len(shares))

    problem = SplitProblem(
        amounts=amounts,
        supply=tally(kinds, n_kinds),
        fixed=np.zeros((len(shares), n_columns), dtype=np.int64),
        is_grouped=len(kinds) < len(labels.codes),
        labels=slice(1, 1 + len(labels.names)),
        stratified=slice(1, n_stratified),
        unknown=slice(n_stratified, n_stratified + n_unknown),
        shares=shares,
        ranks=np.array(ranks),
    )
    return problem, kinds


def count_pairs(first: IntArray, second: IntArray, shape: tuple[int, int]) -> sparse.csr_array:
    """Count how often each pair of codes occurs."""
    return sparse.csr_array((np.ones(len(first), dtype=np.int64), (first, second)), shape=shape)


def _distinct_columns(matrix: sparse.csr_array) -> sparse.csr_array:
    """Drop the columns that are empty, or that repeat another."""
    by_column = sparse.csr_array(matrix.T)
    return sparse.csr_array(factorize_rows(by_column[np.diff(by_column.indptr) > 0])[1].T)


def _divide_columns(matrix: sparse.csr_array, keys: IntArray) -> sparse.csr_array:
    """Give each pair of a column and a key its own column. There is a key for each entry."""
    pairs = matrix.indices.astype(np.int64) * (keys.max(initial=0) + 1) + keys
    present, columns = np.unique(pairs, return_inverse=True)
    return sparse.csr_array((matrix.data, columns, matrix.indptr), (matrix.shape[0], len(present)))


def _ones(n_rows: int) -> sparse.csr_array:
    return sparse.csr_array(np.ones((n_rows, 1), dtype=bool))


def _side_by_side(*blocks: sparse.csr_array) -> sparse.csr_array:
    joined = sparse.csr_array(sparse.hstack(blocks, format="csr", dtype=np.int64))
    joined.sort_indices()
    return joined


def _check_limits(n_kinds: int, n_columns: int, n_parts: int) -> None:
    if n_columns * n_parts > MAX_COUNTS:
        raise InputError(
            f"{n_parts:,} parts have {n_columns * n_parts:,} counts of labels and pairs to "
            f"balance, which is over the limit of {MAX_COUNTS:,}. Use fewer parts, or drop "
            "or merge the rarest labels."
        )
    if n_kinds * n_parts > MAX_QUOTAS:
        raise InputError(
            f"{n_parts:,} parts times {n_kinds:,} distinct kinds of row or group is over "
            f"the limit of {MAX_QUOTAS:,}. Use fewer parts, or fewer labels."
        )


# Rating a plan


@dataclass(frozen=True)
class SplitProblem:
    """The kinds of unit that are still to be placed, and the parts that are to share them.

    The first column is `ROWS`. The *stratified* columns follow: each label (its objects, if it
    has any), and each (label, sensitive group) pair. The rest are *extras*, which are spread as
    evenly as the others allow, and are no part of the deviation. They count the rows in which a
    label is `unknown` (if it often is), the rows that have a label's objects and each number of
    them, the rows of each sensitive group, and the groups of related rows.
    """

    amounts: sparse.csr_array  # (n_kinds, n_columns): what one unit adds to each column
    supply: IntArray  # (n_kinds,): the units of each kind
    fixed: IntArray  # (n_parts, n_columns): what the fixed units add up to
    is_grouped: bool  # whether some unit, fixed or not, has more than one row
    labels: slice  # of the columns
    stratified: slice
    unknown: slice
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
        n_labels = self.labels.stop - self.labels.start
        base = min(n_labels * len(self.ranks) + 1, _HIGHEST_COST ** (1 / steps))
        costs = np.rint(float(base) ** (self.ranks - 1)) + self.ranks - 1
        return np.where(self.ranks > 0, costs, 0).astype(np.int64)

    def with_fixed(self, kinds: IntArray, parts: IntArray) -> tuple[Self, IntArray]:
        """Return the problem that is left when some units have their parts, and the others' kinds.

        `kinds` and `parts` have an entry for each unit. A negative part leaves the unit free.
        """
        is_free = parts < 0
        quotas = count_pairs(parts[~is_free], kinds[~is_free], (len(self.shares), len(self.supply)))
        fixed = (quotas @ self.amounts).toarray()
        left, kinds, supply = np.unique(kinds[is_free], return_inverse=True, return_counts=True)
        return replace(self, amounts=self.amounts[left], supply=supply, fixed=fixed), kinds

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

    def counts(self, quotas: IntArray | FloatArray) -> IntArray:
        """Turn quotas of shape (n_kinds, n_parts) into counts of (n_parts, n_columns)."""
        return np.ascontiguousarray(self.fixed + (self.amounts.T @ quotas).T)

    def outside(self, counts: IntArray) -> IntArray:
        """Return by how much each count is below its floor or above its ceiling."""
        low, high = self.exact
        return np.maximum(np.maximum(low - counts, counts - high), 0)

    def rating(self, quotas: IntArray | FloatArray) -> tuple[int, ...]:
        """Return the faults of one plan, in a form that compares as plans do."""
        return tuple(self.faults(self.counts(quotas)))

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
    def least_faults(self) -> tuple[int, ...]:
        """Faults that no plan can beat. A plan that has them is proven best."""
        absent = (1 - self.reachable[:, self.labels]).sum(axis=1) @ self.importance
        return tuple(self._rated(np.array(0), absent, self.least_outside))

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

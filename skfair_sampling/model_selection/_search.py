"""Improve a plan by trading units between two parts at a time.

The search lowers a smooth stand-in for the faults. A count x costs
``weight * (x - floor) * (x - ceiling)``, which is 0 just where it is exact, and a label's
absence from a part costs more than all of that. Because the cost is quadratic, one sparse
product prices every trade between two lists of units. Where no trade helps, the weights
of the wrong counts grow until one does (Morris, "The Breakout Method for Escaping from
Local Minima", AAAI 1993).

Nothing here uses BLAS, whose rounding varies with its threads, so a seed fixes the plan.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray
from skfair_sampling.model_selection._problem import ROWS, SplitProblem

# The limits count rounds, and not seconds, so that results repeat.
ROUNDS_PER_PART = 100
PATIENCE_PER_PART = 40  # rounds with no better plan
MOST_PARTS_PAID = 30  # further parts add nothing to those two limits
WRONG_COUNTS_PER_ROUND = 16  # a start with this many more wrong counts gets one more round
WRONG_ROWS_PER_ROUND = 16  # and so does one that fixed units leave this many rows further off

POOL = 4096  # the kinds of a part that a round looks at
SHORTLIST = 128  # those of them for which it prices every trade
HOLDERS = 32  # places on the shortlist for kinds that add to the round's column
OVERLAP = 0.5  # the part of a unit's own cost that a good partner is expected to cancel
JITTER = 0.3  # noise in that guess, so that shortlists vary
ANY_PARTNER = 0.2  # the chance that a round trades with a random part, not the likeliest
GROWTH = 0.2  # of a typical wrong count's weight, in a round that gains nothing
FADING = 0.5  # what such a round leaves of the weights of unknown labels, while they wait
UNKNOWN_SLACK = 0.01  # of the smallest part's rows: counts of unknown labels may be off by this
SIZE_WEIGHT = 1e5  # for single rows, sizes come before counts, whose weights start below 1
TOLERANCE = 1e-13  # relative: smaller changes in cost are rounding

Move = tuple[int, int, int, int]  # a kind, the part it leaves, the part it joins, and how many


def improve(
    problem: SplitProblem,
    quotas: IntArray,
    rng: np.random.Generator,
    effort: float,
    enough: tuple[float, ...] = (),
) -> IntArray:
    """Return the best plan found from `quotas`, of shape (n_kinds, n_parts).

    `effort` scales the limits on rounds. The search also ends when its faults are down to `enough`.
    """
    search = _Search(problem, quotas, rng)
    best, best_round = tuple(problem.faults(search.counts)), 0
    since_best: list[Move] = []
    paid = effort * min(quotas.shape[1], MOST_PARTS_PAID)
    wrong = search.wrong_counts()
    n_rounds = ROUNDS_PER_PART * paid + wrong.sum() / WRONG_COUNTS_PER_ROUND
    if search.extends:
        n_rounds += problem.outside(search.counts)[wrong].sum() / WRONG_ROWS_PER_ROUND
    for this_round in range(int(n_rounds)):
        if not wrong.any() or best <= enough or this_round - best_round > PATIENCE_PER_PART * paid:
            break
        moves, gained = search.trade(*search.aim(wrong))
        if moves:
            since_best += moves
            wrong = search.wrong_counts()
            if (faults := tuple(problem.faults(search.counts))) < best:
                best, best_round, since_best = faults, this_round, []
        if not gained:
            search.stress(wrong)
    for kind, source, target, times in since_best:
        search.quotas[[source, target], kind] += [times, -times]
    return search.quotas[:, :-1].T


class _Offer(NamedTuple):
    """Units that one part could hand to another. The last is the empty unit."""

    kinds: IntArray
    amounts: sparse.csr_array  # (n_offered, n_columns)
    cost: FloatArray  # (n_offered,): of handing over that unit alone, absences aside
    absences: FloatArray  # (n_offered,): the absences that this would add, by importance
    lost: FloatArray  # for each entry of `amounts`: the absence that it would leave behind


class _Search:
    """A plan that is being improved, with its counts and their weights.

    A last, empty kind is always in stock. To trade a unit for it is to move that unit.
    """

    def __init__(self, problem: SplitProblem, quotas: IntArray, rng: np.random.Generator) -> None:
        self.problem, self.rng = problem, rng
        self.counts = problem.counts(quotas)
        n_parts, n_columns = self.counts.shape
        self.all_kinds, self.empty = np.arange(len(quotas)), len(quotas)
        self.quotas = np.column_stack([quotas.T, np.full(n_parts, 2**62)])
        self.amounts = problem.amounts.astype(float)
        self.amounts.resize(self.empty + 1, n_columns)
        self.by_column = problem.amounts.tocsc()
        self.extends = bool(problem.fixed.any())
        low, high = problem.targets
        self.middle = (np.maximum(low, problem.reachable * problem.can_reach_all) + high) / 2

        # An error weighs less where chance would make more of it: by the variance to the power
        # 3/4, where a chi-square test has 1. Square roots round alike on every processor, and
        # NumPy's powers do not, which would give a seed another split on another machine.
        spread = np.sqrt(np.maximum(problem.amounts.power(2).T @ problem.supply, 1))
        weights = 1 / (spread * np.sqrt(spread))
        self.weights = np.tile(weights, (n_parts, 1))
        # Light weights grow faster for their size, so that common labels get their turn.
        self.growth = GROWTH * np.sqrt(weights * np.median(weights))
        if not problem.is_grouped:
            self.weights[:, ROWS] = SIZE_WEIGHT

        self.importance = np.zeros(self.counts.shape)
        self.importance[:, problem.labels] = problem.importance[:, None]
        self.least_absent = (self.importance * (1 - problem.reachable)).sum(axis=0)
        self.importance[:, ROWS] = np.sign(problem.importance) * (1 + self.importance.sum())

    def wrong_counts(self) -> BoolArray:
        """Mark the counts that are wrong and that a better plan might put right.

        Counts of unknown labels wait until the sizes and the stratified counts are right.
        """
        outside = self.problem.outside(self.counts)
        outside[:, self.problem.unknown] -= int(UNKNOWN_SLACK * self.counts[:, ROWS].min())
        absent = self.importance * (self.counts == 0)
        inexact = (outside > 0) & (outside.clip(0).sum(axis=0) > self.problem.least_outside)
        if self.extends:  # what is fixed cannot be given away
            inexact &= self.counts != np.maximum(self.problem.fixed, self.problem.exact[0])
        wrong = inexact | ((absent > 0) & (absent.sum(axis=0) > self.least_absent))
        if wrong[:, : self.problem.stratified.stop].any():
            wrong[:, self.problem.unknown] = False
        return wrong

    def aim(self, wrong: BoolArray) -> tuple[int, int, int]:
        """Pick a wrong count. Return its column, a part to give of it and one to take."""
        part, column = divmod(int(self.rng.choice(np.flatnonzero(wrong))), wrong.shape[1])
        excess = self.counts[:, column] - self.middle[:, column]
        gives = excess[part] > 0
        suits = self.rng.random(len(excess))
        if self.rng.random() > ANY_PARTNER:
            suits += -excess if gives else excess
        suits[part] = -np.inf
        partner = int(suits.argmax())
        return (column, part, partner) if gives else (column, partner, part)

    def stress(self, wrong: BoolArray) -> None:
        """Raise the weights of the `wrong` counts. Counts that are waiting make way for them."""
        self.weights += self.growth * wrong
        if wrong[:, : self.problem.stratified.stop].any():
            self.weights[:, self.problem.unknown] *= FADING

    def trade(self, column: int, giver: int, taker: int) -> tuple[list[Move], bool]:
        """Make trades between two parts, where they cost nothing or less.

        Return the moves, and whether they lowered the cost.
        """
        holders = self.by_column.indices[slice(*self.by_column.indptr[column : column + 2])]
        given, taken = self._offer(giver, taker, holders), self._offer(taker, giver, holders[:0])
        costs = self._price(given, taken, self.weights[giver] + self.weights[taker])
        outs, backs = _likely_trades(costs)
        changes = given.amounts[outs] - taken.amounts[backs]

        # Each trade changes the price of the next, so each is priced again in its turn.
        moves, gained = [], False
        pair = np.array([[giver], [taker]])
        for row, (out, back) in enumerate(zip(given.kinds[outs], taken.kinds[backs], strict=True)):
            stock = min(self.quotas[giver, out], self.quotas[taker, back])
            if not stock:
                continue
            entries = slice(*changes.indptr[row : row + 2])
            cells = pair, changes.indices[entries]
            step = changes.data[entries] * [[-1], [1]]
            # Fixed units can leave the counts thousands of trades away from their targets.
            times = self._best_repeats(cells, step, stock) if self.extends and stock > 1 else 1
            effect = self._effect(cells, times * step)
            if effect <= 0:
                gained |= effect < 0
                self.counts[cells] += times * step.astype(np.int64)
                for kind, source, target in ((out, giver, taker), (back, taker, giver)):
                    self.quotas[source, kind] -= times
                    self.quotas[target, kind] += times
                    moves.append((kind, source, target, times))
        return moves, gained

    def _best_repeats(self, cells: tuple[IntArray, IntArray], step: FloatArray, most: int) -> int:
        """Return how often `cells` should take `step`: up to `most` times, and emptying none."""
        counts, weighted = self.counts[cells], self.weights[cells] * step
        cheapest = (weighted * (self.middle[cells] - counts)).sum() / (weighted * step).sum()
        spare = ((counts - 1) / -step)[step < 0].min()
        return int(max(min(cheapest, spare, most), 1))

    def _effect(self, cells: tuple[IntArray, IntArray], step: FloatArray) -> float:
        """Return a number with the sign of the change in cost, if `cells` take `step`."""
        before = self.counts[cells]
        after = before + step
        if not (before.all() and after.all()):
            absences = (self.importance[cells] * (np.sign(before) - np.sign(after))).sum()
            if absences:
                return float(absences)
        terms = self.weights[cells] * step * (before + after - 2 * self.middle[cells])
        change = float(terms.sum())
        return change if abs(change) > TOLERANCE * np.abs(terms).sum() else 0.0

    def _offer(self, source: int, target: int, holders: IntArray) -> _Offer:
        """Price a shortlist of the units that `source` could hand to `target`.

        `holders` are the kinds that add to the round's column.
        """
        pair = [source, target]
        pull = self.weights[pair] * (self.counts[pair] - self.middle[pair])
        # To hand over x of a column costs slope * x + curve * x ** 2.
        slope, curve = 2 * (pull[1] - pull[0]), self.weights[pair].sum(axis=0)
        holders = self._in_stock(source, holders)
        is_listed = np.zeros(self.empty, dtype=bool)
        is_listed[holders] = is_listed[self._in_stock(source, self.all_kinds)] = True
        kinds = np.flatnonzero(is_listed)
        if len(kinds) > SHORTLIST:
            promise = self._promise(kinds, source, target, slope, curve)
            places = np.searchsorted(kinds, holders)
            promise[places[np.argsort(promise[places], kind="stable")[:HOLDERS]]] = -np.inf
            kinds = kinds[promise <= np.partition(promise, SHORTLIST)[SHORTLIST]]
        # Ties go to the first, so the order is left to chance.
        kinds = np.append(self.rng.permutation(kinds)[: SHORTLIST + 1], self.empty)
        amounts = self.amounts[kinds]
        columns, values = amounts.indices, amounts.data
        lost = self.importance[source, columns] * (values == self.counts[source, columns])
        won = self.importance[target, columns] * (self.counts[target, columns] == 0)
        cost = _row_sums(amounts, values * (slope[columns] + values * curve[columns]))
        return _Offer(kinds, amounts, cost, _row_sums(amounts, lost - won), lost)

    def _promise(
        self, kinds: IntArray, source: int, target: int, slope: FloatArray, curve: FloatArray
    ) -> FloatArray:
        """Guess what each kind would cost in a trade with a good partner."""
        amounts = self.amounts[kinds]
        squares = _with(amounts, amounts.data**2)
        if not self.problem.is_grouped:  # any partner cancels a single row's effect on the sizes
            curve = np.where(np.arange(len(curve)) == ROWS, 0, curve)
        left_over = (1 - OVERLAP) * self.rng.normal(1, JITTER, len(kinds))
        promise = amounts @ slope + left_over * (squares @ curve)
        absences = self.importance[source] * (self.counts[source] == 1)
        absences -= self.importance[target] * (self.counts[target] == 0)
        if absences.any():
            promise += (1 + np.ptp(promise)) * np.sign(amounts @ absences)
        return promise

    def _in_stock(self, part: int, kinds: IntArray) -> IntArray:
        """Return those of `kinds` that `part` has units of.

        If they are many, it is a random pool of them, so a round's time has a limit.
        """
        most = int(POOL / self.problem.shares[part])
        if len(kinds) > most:
            kinds = kinds[self.rng.integers(len(kinds), size=most)]
        return kinds[self.quotas[part, kinds] > 0]

    def _price(self, given: _Offer, taken: _Offer, curve: FloatArray) -> FloatArray:
        """Return the cost of trading each unit of `given` for each of `taken`."""
        left, right = given.amounts, taken.amounts
        shared = (_with(left, left.data * curve[left.indices]) @ right.T).toarray()
        costs = given.cost[:, None] + taken.cost - 2 * shared
        absences = given.absences[:, None] + taken.absences
        # A label that a unit takes away is not absent if the partner brings it back.
        if given.lost.any():
            absences -= (_with(left, given.lost) @ right.sign().T).toarray()
        if taken.lost.any():
            absences -= (left.sign() @ _with(right, taken.lost).T).toarray()
        if absences.any():
            costs += absences * (1 + 2 * np.abs(costs).max())
        costs[given.kinds[:, None] == taken.kinds] = np.inf
        return costs


def _likely_trades(costs: FloatArray) -> tuple[IntArray, IntArray]:
    """Return the rows and columns of trades that cost nothing or less, cheapest first.

    Each row gets its cheapest column. As many rows may want the same one, each also gets
    its column in the cheapest matching.
    """
    rows, columns = np.arange(len(costs)), costs.argmin(axis=1)
    if np.count_nonzero(costs[rows, columns] < 0) > 1:
        matched = linear_sum_assignment(np.minimum(costs, 0))
        rows, columns = np.append(rows, matched[0]), np.append(columns, matched[1])
    prices = costs[rows, columns]
    order = np.argsort(prices, kind="stable")[: np.count_nonzero(prices <= 1e-9)]
    return rows[order], columns[order]


def _with(matrix: sparse.csr_array, values: FloatArray) -> sparse.csr_array:
    """Return `matrix` with other values in its entries."""
    return sparse.csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def _row_sums(matrix: sparse.csr_array, values: FloatArray) -> FloatArray:
    """Sum, by row, one value for each entry of `matrix`."""
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    return np.bincount(rows, values, matrix.shape[0]).astype(float)

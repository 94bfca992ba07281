"""What the solver can minimise: convex functions of the label counts."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._solver.problem import EPS, ChoiceProblem, cheapest

PROOF_TOLERANCE = 1e-9  # of the value, for objectives that do not take whole values
FRACTIONAL_SCALE = 1e6  # lifts that tolerance well above CBC's own
TIE = 0.05  # fractional counts this close are taken to be equal
_PRECISION = 0.02  # of the number of labels, which is about what one count out of place costs
_FEW_LABELS, _NARROW_RANGE = 200, 30
_NEAR = 1.0  # labels whose guessed counts are this close may change order
_COEFFICIENTS = 5  # that the integer program has for each pair of labels, and for each tied label
_REACH = 4  # counts this far from a guess are modelled exactly


class Terms(NamedTuple):
    """An objective as the integer program has it."""

    arguments: dict[str, Any]  # of `integer_program.fairer_coverage`
    is_exact: Callable[[IntArray], bool]  # whether the terms equal the objective at these counts
    n_rows: int = 0  # what they add to the size of the program
    n_coefficients: int = 0
    constant: float = 0.0  # what every choice costs on top


class Objective(ABC):
    """A convex function of the label counts that the solver can minimise.

    It need not treat the labels alike. By default its values are any real numbers. One
    that declares a coarser `resolution` needs a problem whose costs are multiples of it.
    Counts, prices and points all have the shape (n_labels,).
    """

    scale = FRACTIONAL_SCALE  # what the exact stage multiplies values by

    @abstractmethod
    def value(self, counts: NDArray[Any]) -> Any:
        """Evaluate along the last axis. The counts may be fractions."""

    @abstractmethod
    def marginals(self, counts: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return the change if each count alone went up by one, and down by one."""

    @abstractmethod
    def prox(self, point: FloatArray, step: float) -> FloatArray:
        """Return the real x that minimises ``step * value(x) + |x - point| ** 2 / 2``."""

    @abstractmethod
    def slack(self, prices: FloatArray, ceiling: IntArray) -> float:
        """Bound ``value(x) - prices @ x`` from below, for ints 0 <= x <= ceiling.

        Every bound rests on this, so it must allow for its own rounding errors.
        """

    @abstractmethod
    def terms(self, spans: IntArray, guesses: list[FloatArray]) -> Terms:
        """State the objective, times `scale`, for the integer program.

        Parameters
        ----------
        spans : ndarray of shape (n_labels, 3)
            The least that each count can be, its value in a good choice, and the most.
        guesses : list of ndarray
            Counts at and around which the terms must be exact. The first are the
            relaxation's. Elsewhere the terms may fall short of the objective.
        """

    def precision(self, value: float) -> float:
        """Return how closely the relaxation is worth solving, at about this value."""
        return 10 * self.resolution(value)

    def resolution(self, value: float) -> float:
        """Return the least improvement on `value` that counts as one."""
        return PROOF_TOLERANCE * max(abs(value), 1)

    def round_up(self, bound: float) -> float:
        """Raise a finite lower bound to the next value that the objective can take."""
        return bound

    def shortcut(self, problem: ChoiceProblem) -> IntArray | None:
        """Return a choice that is optimal if the limits are left aside, or None.

        The solver accepts it only if it meets the limits too.
        """
        return None

    def quick_bound(self, problem: ChoiceProblem) -> float:
        """Return a lower bound that needs no relaxation."""
        return -math.inf

    def of_choice(self, problem: ChoiceProblem, take: IntArray) -> float:
        """Return the objective of the label counts, plus the costs of the rows."""
        return float(self.value(problem.counts(take))) + problem.cost(take)


class Unfairness(Objective):
    """The paper's objective: the sum of ``|X_c - X_d|`` over unordered pairs of labels.

    It equals the sorted counts dotted with the weights 2i - L - 1.
    That is the largest ``w @ counts`` over the averages of reorderings of those weights,
    a set called the permutahedron. So no variable for a pair of labels is needed.
    """

    scale = 1.0

    def __init__(self, n_labels: int) -> None:
        self.weights = rank_weights(n_labels)
        self._spacing = 1 + n_labels % 2  # with an odd number of labels every weight is even

    def value(self, counts: NDArray[Any]) -> Any:
        """Evaluate along the last axis."""
        return (np.sort(counts) * self.weights).sum(axis=-1)

    def marginals(self, counts: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return the change if each count alone went up by one, and down by one."""
        n_labels = len(counts)
        if n_labels > _FEW_LABELS and np.ptp(counts) < _NARROW_RANGE * n_labels:
            heights = counts - counts.min()  # counting them is faster than sorting
            n_equal = np.bincount(heights)
            n_up_to = n_equal.cumsum()[heights]
            n_below = n_up_to - n_equal[heights]
        else:
            ordered = np.sort(counts)
            n_up_to = ordered.searchsorted(counts, side="right")
            n_below = ordered.searchsorted(counts, side="left")
        return 2.0 * n_up_to - (n_labels + 1), (n_labels - 1) - 2.0 * n_below

    def prox(self, point: FloatArray, step: float) -> FloatArray:
        """Pull the counts together, pooling those that would cross."""
        order = point.argsort()
        pulled = np.empty_like(point)
        pulled[order] = isotonic_regression(point[order] - step * self.weights)["x"]
        return pulled

    def slack(self, prices: FloatArray, ceiling: IntArray) -> float:
        """Return 0 for prices in the permutahedron, and less for any outside it."""
        return min(0.0, float(level_slacks(prices).min())) * int(ceiling.max())

    def precision(self, value: float) -> float:
        """Return how closely the relaxation is worth solving."""
        return max(_PRECISION * len(self.weights), 1e-9 * abs(value))

    def resolution(self, value: float) -> float:
        """Return the spacing of the values that unfairness takes."""
        return self._spacing

    def round_up(self, bound: float) -> float:
        """Raise a lower bound to the next value that unfairness can take."""
        return self._spacing * math.ceil(bound / self._spacing)

    def shortcut(self, problem: ChoiceProblem) -> IntArray | None:
        """Solve the cases of one label, of one label a row, and of enough unlabelled rows."""
        if problem.costs.any():
            return None
        if problem.n_labels == 1:  # every choice is fair, so keep the label
            return cheapest(-problem.widths, problem.capacity, problem.k)
        narrowest = cheapest(problem.widths, problem.capacity, problem.k)
        if not problem.widths @ narrowest and not np.ptp(problem.base):
            return narrowest
        return most_even(problem)

    def quick_bound(self, problem: ChoiceProblem) -> float:
        """Bound unfairness from the sum of the counts alone.

        The sum lies between s and what the k widest rows carry. No counts with a given sum are
        more even than those that `raise_lowest` gives. As the sum grows, their unfairness rises and
        falls from one full level to the next, and is never lower at a later full level than at an
        earlier one. So the least is at the least sum, the next full level, or the greatest sum.
        """
        capacity, k, ceiling = problem.capacity, problem.k, problem.ceiling
        least = problem.counts(cheapest(problem.widths, capacity, k)).sum()
        most = problem.counts(cheapest(-problem.widths, capacity, k)).sum()
        first = raise_lowest(0 * ceiling, ceiling, min(max(least, problem.s), most))
        full_level = np.minimum(ceiling, first.max()).sum()
        last = raise_lowest(0 * ceiling, ceiling, min(full_level, most))
        least_cost = problem.cost(cheapest(problem.costs, capacity, k))
        return min(self.value(first), self.value(last)) + least_cost

    def terms(self, spans: IntArray, guesses: list[FloatArray]) -> Terms:
        """Give the paper's z only to the pairs that may change order."""
        # |a - b| >= a - b, with equality as long as a pair keeps its order.
        gaps = guesses[0][:, None] - guesses[0]
        order = (np.sign(gaps) * (np.abs(gaps) > _NEAR)).astype(np.int64)
        tied = ties(guesses[0])
        for tie in tied:
            order[np.ix_(tie, tie)] = 0
        for guess in guesses[1:]:
            order[order * (guess[:, None] - guess) < 0] = 0
        pairs = np.argwhere(np.triu(order == 0, 1))
        return Terms(
            {
                "pairs": pairs,
                "slopes": order.sum(axis=1),
                "ties": [(tie, spans[tie].sum(axis=0) // len(tie)) for tie in tied],
            },
            lambda counts: bool(np.all(order * (counts[:, None] - counts) >= 0)),
            n_rows=len(pairs) + 3 * len(tied),
            n_coefficients=_COEFFICIENTS * (len(pairs) + sum(map(len, tied))),
        )


def rank_weights(n_labels: int) -> IntArray:
    """Return the weight of each rank, from the lowest count to the highest."""
    return 2 * np.arange(n_labels) - (n_labels - 1)


def level_slacks(prices: FloatArray) -> FloatArray:
    """For n = 0..L, bound what unfairness exceeds the prices by on a level of n labels.

    Counts are a stack of levels, each the set of labels that reach some height. A
    level of n labels adds n (L - n) to unfairness, and at most the n highest prices
    to ``prices @ counts``. No entry is negative if prices lie in the permutahedron.
    """
    spare = rank_weights(len(prices))[::-1] - np.sort(prices)[::-1]
    running = np.cumsum(spare)
    # Each subtraction and addition is off by at most eps times its own result.
    error = EPS * np.cumsum(np.abs(running) + np.abs(spare))
    return np.concatenate([[0.0], running - error])


def ties(counts: FloatArray) -> list[IntArray]:
    """Return each *tie*: two or more labels whose fractional counts are equal."""
    order = np.argsort(counts, kind="stable")
    runs = np.split(order, np.flatnonzero(np.diff(counts[order]) > TIE) + 1)
    return [np.sort(run) for run in runs if len(run) > 1]


class Proportional(Objective):
    """Minus the sum of log(1 + X_c): a reward that grows ever more slowly with each count.

    Between whole numbers the function is taken to be straight. That changes no solution,
    and makes the relaxation tighter than the smooth logarithm's.
    """

    def value(self, counts: NDArray[Any]) -> Any:
        """Evaluate along the last axis."""
        if counts.dtype.kind != "f":
            return -np.log1p(counts).sum(axis=-1)
        whole = np.floor(np.maximum(counts, 0))
        return ((counts - whole) * _slope(whole) - np.log1p(whole)).sum(axis=-1)

    def marginals(self, counts: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return the change if each count alone went up by one, and down by one."""
        return _slope(counts), -_slope(counts - 1)

    def prox(self, point: FloatArray, step: float) -> FloatArray:
        """Solve for the smooth logarithm, then on the two segments beside that."""
        shifted = point + 1
        smooth = (shifted + np.sqrt(shifted**2 + 4 * step)) / 2 - 1
        corner = np.maximum(np.rint(smooth), 0)
        above, below = point - step * _slope(corner), point - step * _slope(corner - 1)
        return np.minimum(np.maximum(corner, above), below)

    def slack(self, prices: FloatArray, ceiling: IntArray) -> float:
        """Minimise label by label, at the whole numbers beside the smooth minimum."""
        smooth = -1 / np.minimum(prices, -1e-300) - 1
        counts = np.clip(np.floor(smooth) + np.array([[0], [1]]), 0, ceiling)
        terms = (-np.log1p(counts) - prices * counts).min(axis=0)
        error = (len(terms) + 8) * EPS * np.log1p(ceiling).sum()
        return float(terms.sum() - error)

    def shortcut(self, problem: ChoiceProblem) -> IntArray | None:
        """Solve the cases of one label, and of one label a row."""
        if problem.n_labels == 1 and not problem.costs.any():
            return cheapest(-problem.widths, problem.capacity, problem.k)
        return most_even(problem)

    def terms(self, spans: IntArray, guesses: list[FloatArray]) -> Terms:
        """Take the upper envelope of the lines of the segments near the guesses."""
        curves, modelled, constant = [], [], 0.0
        for (low, _, high), centres in zip(spans, np.rint(guesses).T, strict=True):
            near = centres[:, None] + np.arange(-_REACH, _REACH)
            starts = np.unique(np.clip(near, low, max(low, high - 1)))
            slopes = _slope(starts)
            # Each line rules until it meets the next one: where that starts, unless far off.
            meets, far = starts[1:].copy(), np.diff(starts) > 1
            lag = np.log1p(np.diff(starts) / (1 + starts[:-1])) + slopes[:-1] * np.diff(starts)
            meets[far] += lag[far] / np.diff(slopes)[far]
            meets = np.clip(meets, starts[:-1], starts[1:])
            curves.append((low, np.diff([low, *meets, high]), self.scale * slopes))
            constant += self.scale * (slopes[0] * (low - starts[0]) - np.log1p(starts[0]))
            modelled.append({*starts, *(starts + 1)})
        return Terms(
            {"curves": curves},
            lambda counts: all(n in exact for n, exact in zip(counts, modelled, strict=True)),
            n_rows=len(curves),
            n_coefficients=2 * sum(map(len, modelled)),
            constant=constant,
        )


def _slope(counts: NDArray[Any]) -> FloatArray:
    """Return the change from each count to the next."""
    return -np.log1p(1 / (1 + np.maximum(counts, 0)))


class CostsAlone(Objective):
    """The objective of a problem with no labels, whose value is the cost of its rows.

    `whole` says that the costs are whole numbers.
    """

    def __init__(self, *, whole: bool) -> None:
        self.whole = whole
        self.scale = 1.0 if whole else FRACTIONAL_SCALE

    def value(self, counts: NDArray[Any]) -> Any:
        """Return 0 along the last axis."""
        return counts.sum(axis=-1)

    def marginals(self, counts: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return no changes."""
        return np.zeros(0), np.zeros(0)

    def prox(self, point: FloatArray, step: float) -> FloatArray:
        """Return the empty point."""
        return point

    def slack(self, prices: FloatArray, ceiling: IntArray) -> float:
        """Return 0."""
        return 0.0

    def terms(self, spans: IntArray, guesses: list[FloatArray]) -> Terms:
        """Return no terms."""
        return Terms({}, lambda counts: True)

    def precision(self, value: float) -> float:
        """Return how closely the relaxation is worth solving."""
        return 0.02 if self.whole else 1000 * self.resolution(value)

    def resolution(self, value: float) -> float:
        """Return the least improvement on `value` that counts as one."""
        return 1 if self.whole else super().resolution(value)

    def round_up(self, bound: float) -> float:
        """Raise a lower bound to the next value that the costs can have."""
        return math.ceil(bound) if self.whole else bound

    def shortcut(self, problem: ChoiceProblem) -> IntArray | None:
        """Take the cheapest rows."""
        return cheapest(problem.costs, problem.capacity, problem.k)


def most_even(problem: ChoiceProblem) -> IntArray | None:
    """Solve the case of one label a row and no costs, by raising the lowest counts first.

    No other choice has more even counts, so this minimises every convex objective that
    treats the labels alike. Returns None for any other problem.
    """
    labels, capacity, k = problem.sets.indices, problem.capacity, problem.k
    if problem.costs.any() or np.any(problem.widths != 1) or np.bincount(labels).max() > 1:
        return None
    return raise_lowest(problem.base[labels], capacity, k)


def raise_lowest(base: IntArray, capacity: IntArray, k: int) -> IntArray:
    """Hand out k rows one by one, each to the lowest count that has room. Returns who got them."""
    level, too_high = 0, int((base + capacity).max()) + 1
    while level + 1 < too_high:
        middle = (level + too_high) // 2
        if np.clip(middle - base, 0, capacity).sum() <= k:
            level = middle
        else:
            too_high = middle
    take = np.clip(level - base, 0, capacity)
    can_rise = (base + take == level) & (take < capacity)
    return take + cheapest(-capacity, can_rise.astype(np.int64), k - int(take.sum()))

"""What the solver needs to know of an objective, and the simplest one."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._solver.budget import Budget
from skfair_sampling._solver.convex import Convex
from skfair_sampling._solver.problem import ChoiceProblem, cheapest
from skfair_sampling._solver.program import Program
from skfair_sampling._solver.relaxation import Relaxation

PROOF_TOLERANCE = 1e-9  # of the value, for objectives that do not take whole values
FRACTIONAL_SCALE = 1e6  # lifts that tolerance well above CBC's own

ExactAt = Callable[[IntArray], bool]


class Objective(Convex):
    """A convex function of the label counts that the solver can minimise.

    It need not treat the labels alike. By default its values are any real numbers. One
    that declares a coarser `resolution` needs a problem whose costs are multiples of it.
    """

    scale = FRACTIONAL_SCALE  # what the exact stage multiplies values by

    @abstractmethod
    def write(
        self, program: Program, offsets: range, origin: IntArray, guesses: list[FloatArray]
    ) -> ExactAt:
        """Add costs that never exceed ``scale * (value(counts) - value(origin))``.

        Parameters
        ----------
        program : Program
            Where to add variables, rows and costs.
        offsets : range
            The program's variables for ``counts - origin``, one for each label.
        origin : ndarray of shape (n_labels,)
            Counts near the optimum. Measuring from them keeps the numbers small.
        guesses : list of ndarray
            Counts at and around which the costs must be exact. The first are the
            relaxation's.

        Returns
        -------
        callable
            Tells whether the costs are exact at given counts.
        """

    @abstractmethod
    def size(self, counts: FloatArray) -> tuple[int, int]:
        """Estimate the rows and coefficients that `write` adds for this first guess."""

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

    def tighten(
        self, problem: ChoiceProblem, root: Relaxation, budget: Budget, work: float, cutoff: float
    ) -> tuple[float, Relaxation]:
        """Return a bound that may beat the relaxation's, and the best relaxation to round.

        `root` is the problem's relaxation, `work` the allowance for any further one,
        and `cutoff` a bound that would complete the proof.
        """
        return -math.inf, root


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

    def write(
        self, program: Program, offsets: range, origin: IntArray, guesses: list[FloatArray]
    ) -> ExactAt:
        """Add nothing."""
        return lambda counts: True

    def size(self, counts: FloatArray) -> tuple[int, int]:
        """Return no rows and no coefficients."""
        return 0, 0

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
    base = problem.base[labels]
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

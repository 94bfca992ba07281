"""The proportional objective: minus the sum of log(1 + X_c) over labels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._solver.bound import EPS
from skfair_sampling._solver.objective import ExactAt, Objective, most_even
from skfair_sampling._solver.problem import ChoiceProblem, cheapest
from skfair_sampling._solver.program import Program

_REACH = 4  # counts this far from a guess are modelled exactly


class Proportional(Objective):
    """A reward for each label that grows ever more slowly with its count.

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

    def size(self, counts: FloatArray) -> tuple[int, int]:
        """Estimate the rows and coefficients that `write` adds."""
        return len(counts), 4 * _REACH * len(counts)

    def write(
        self, program: Program, offsets: range, origin: IntArray, guesses: list[FloatArray]
    ) -> ExactAt:
        """Add the costs: the upper envelope of the lines of the segments near the guesses."""
        near = np.arange(-_REACH, _REACH)
        modelled = []
        for label, offset in enumerate(offsets):
            low, high = origin[label] + np.array(program.span(offset))
            centres = np.rint([guess[label] for guess in guesses])
            starts = np.unique(np.clip(centres[:, None] + near, low, max(low, high - 1)))
            slopes = _slope(starts)
            heights = -np.log1p((starts - origin[label]) / (1 + origin[label]))
            # Each line rules until it meets the next one: where that starts, unless far off.
            meets, far = starts[1:].copy(), np.diff(starts) > 1
            lag = heights[:-1] + slopes[:-1] * np.diff(starts) - heights[1:]
            meets[far] += lag[far] / np.diff(slopes)[far]
            meets = np.clip(meets, starts[:-1], starts[1:])
            pieces = program.add(0, np.diff([low, *meets, high]), self.scale * slopes)
            program.require((offset, *pieces), (1, *[-1] * len(pieces)), "=", low - origin[label])
            program.constant += self.scale * (heights[0] + slopes[0] * (low - starts[0]))
            modelled.append({*starts, *(starts + 1)})
        return lambda counts: all(
            count in exact for count, exact in zip(counts, modelled, strict=True)
        )


def _slope(counts: NDArray[Any]) -> FloatArray:
    """Return the change from each count to the next."""
    return -np.log1p(1 / (1 + np.maximum(counts, 0)))

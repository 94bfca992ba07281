"""The proportional objective: minus the sum of log(1 + X_c) over labels."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling.coverage._cbc import Program

_EPS = float(np.finfo(float).eps)
_REACH = 4  # counts this far from a guess are modelled exactly


class Proportional:
    """A reward for each label that grows ever more slowly with its count.

    Between integers the function is taken to be straight. That changes no solution,
    and makes the relaxation tighter than the smooth logarithm's.
    """

    scale = 1e5
    auto_s = 0.0

    def __init__(self, n_labels: int) -> None:
        """Take what every objective is given. This one is the same for any number."""

    def _slope(self, counts: NDArray[Any]) -> FloatArray:
        """Return the change from each count to the next."""
        return -np.log1p(1 / (1 + np.maximum(counts, 0)))

    def value(self, counts: NDArray[Any]) -> Any:
        """Evaluate along the last axis."""
        whole = np.floor(np.maximum(counts, 0))
        rest = (counts - whole) * self._slope(whole)
        return (rest - np.log1p(whole)).sum(axis=-1)

    def marginals(self, counts: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return the change if each count alone went up by one, and down by one."""
        return self._slope(counts), -self._slope(counts - 1)

    def prox(self, point: FloatArray, step: float) -> FloatArray:
        """Solve for the smooth logarithm, then on the two segments beside that."""
        shifted = point + 1
        smooth = (shifted + np.sqrt(shifted**2 + 4 * step)) / 2 - 1
        corner = np.maximum(np.rint(smooth), 0)
        above, below = (point - step * self._slope(corner - i) for i in (0, 1))
        return np.clip(corner, above, below)

    def slack(self, prices: FloatArray, ceiling: IntArray) -> float:
        """Minimise label by label, at the integers beside the smooth minimum."""
        smooth = -1 / np.minimum(prices, -1e-300) - 1
        counts = np.clip(np.floor(smooth) + np.array([[0], [1]]), 0, ceiling)
        terms = (-np.log1p(counts) - prices * counts).min(axis=0)
        error = (len(terms) + 8) * _EPS * np.log1p(ceiling).sum()
        return float(terms.sum() - error)

    def precision(self, value: float) -> float:
        """Return how closely the relaxation is worth solving."""
        return 1e-8 * max(abs(value), 1)

    def resolution(self, value: float) -> float:
        """Return the tolerance of a proof, since the values are not whole numbers."""
        return 1e-9 * max(abs(value), 1)

    def round_up(self, bound: float) -> float:
        """Return the bound as it is."""
        return bound

    def size(self, relaxed: FloatArray) -> int:
        """Estimate the number of coefficients that `write` adds."""
        return 4 * _REACH * len(relaxed)

    def write(
        self, program: Program, variables: range, guesses: list[FloatArray]
    ) -> Callable[[IntArray], bool]:
        """Add the costs: the upper envelope of the segments around the guesses."""
        reach = np.arange(-_REACH, _REACH)
        modelled = []
        for label, count in enumerate(variables):
            low, high = program.variables[count][:2]
            centres = np.rint([guess[label] for guess in guesses])
            starts = np.unique(np.clip(centres[:, None] + reach, low, max(low, high - 1)))
            slopes = self._slope(starts)
            heights = -np.log1p(starts)
            # Each segment's line rules until it meets the next one's.
            leaps = np.diff(starts) > 1
            meets = starts[1:].astype(float)
            lag = heights[:-1] + slopes[:-1] * np.diff(starts) - heights[1:]
            meets[leaps] += lag[leaps] / np.diff(slopes)[leaps]
            lengths = np.diff([low, *meets, high])
            pieces = program.add(0, lengths, self.scale * slopes)
            program.require((count, *pieces), (1, *-np.ones(len(pieces))), "=", low)
            program.constant += self.scale * (heights[0] + slopes[0] * (low - starts[0]))
            modelled.append({*starts, *(starts + 1)})
        return lambda counts: all(
            count in exact for count, exact in zip(counts, modelled, strict=True)
        )

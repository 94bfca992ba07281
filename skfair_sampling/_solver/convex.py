"""What the relaxation and the bounds need to know of an objective."""

from abc import ABC, abstractmethod
from typing import Any

from numpy.typing import NDArray

from skfair_sampling._core.arrays import FloatArray, IntArray


class Convex(ABC):
    """A convex function of the label counts: enough to relax and to bound.

    Counts, prices and points all have the shape (n_labels,).
    """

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
    def precision(self, value: float) -> float:
        """Return how closely the relaxation is worth solving, at about this value."""

"""What the solver needs to know of an objective."""

from collections.abc import Callable
from typing import Any, Protocol

from numpy.typing import NDArray

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling.coverage._cbc import Program


class Convex(Protocol):
    """A convex function of the label counts: enough to relax and to bound."""

    def value(self, counts: NDArray[Any]) -> Any:
        """Evaluate along the last axis."""

    def marginals(self, counts: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return the change if each count alone went up by one, and down by one."""

    def prox(self, point: FloatArray, step: float) -> FloatArray:
        """Minimise ``step * value(x) + |x - point| ** 2 / 2`` over real x."""

    def slack(self, prices: FloatArray, ceiling: IntArray) -> float:
        """Bound ``value(x) - prices @ x`` from below, for ints 0 <= x <= ceiling."""

    def precision(self, value: float) -> float:
        """Return how closely the relaxation is worth solving."""


class Objective(Convex, Protocol):
    """One that treats all labels alike, and that can be written as an ILP."""

    def resolution(self, value: float) -> float:
        """Return the least improvement on `value` that counts as one."""

    def round_up(self, bound: float) -> float:
        """Raise a lower bound to the next value that the objective can take."""

    def size(self, relaxed: FloatArray) -> int:
        """Estimate the number of coefficients that `write` adds."""

    def write(
        self, program: Program, variables: range, guesses: list[FloatArray]
    ) -> Callable[[IntArray], bool]:
        """Add costs that never exceed the objective of the counts in `variables`.

        They must equal it at and around each guess, of which the first is the
        relaxation's optimum. Returns a test of whether they equal it at given counts.
        """

    @property
    def scale(self) -> float:
        """The factor by which `write` multiplies costs, to suit CBC's tolerances."""

    @property
    def auto_s(self) -> float:
        """The place in the range of s that ``"auto"`` stands for."""

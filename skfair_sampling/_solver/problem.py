"""The folded problem, of how many rows to take of each label set, and the budget for it."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.parameters import check_number

EPS = float(np.finfo(float).eps)
_FEW_SETS = 2000  # which are sorted sooner than sifted

StoppedBy = Literal["work_limit", "time_limit", "precision", "solver_error"]


@dataclass(frozen=True)
class Limits:
    """Linear limits on a choice: ``low <= matrix.T @ take <= high``.

    Attributes
    ----------
    matrix : sparse array of shape (n_sets, n_limits)
        What one row of each set adds to each limit's *total*. Whole numbers, as floats.
    low, high : ndarray of shape (n_limits,)
        Whole numbers, or infinite where a side is open.
    """

    matrix: sparse.csr_array
    low: FloatArray
    high: FloatArray

    @classmethod
    def on(cls, matrix: Any, low: ArrayLike = -np.inf, high: ArrayLike = np.inf) -> "Limits":
        """Limit each column of a dense or sparse matrix. A vector is one column."""
        matrix = sparse.csr_array(matrix[:, None] if matrix.ndim == 1 else matrix, dtype=float)
        zeros = np.zeros(matrix.shape[1])
        return cls(matrix, zeros + np.asarray(low), zeros + np.asarray(high))

    @classmethod
    def none(cls, n_sets: int) -> "Limits":
        """Return limits that allow everything."""
        return cls.on(np.zeros((n_sets, 0)))

    def __len__(self) -> int:
        return len(self.low)

    def __and__(self, other: "Limits") -> "Limits":
        matrix = sparse.hstack([self.matrix, other.matrix], format="csr")
        return Limits(matrix, np.append(self.low, other.low), np.append(self.high, other.high))

    @cached_property
    def _by_limit(self) -> sparse.csc_array:
        return self.matrix.T

    def totals(self, take: NDArray[Any]) -> FloatArray:
        """Return the total of each limit."""
        return self._by_limit @ take

    def misses(self, totals: FloatArray) -> FloatArray:
        """Return how far each total is outside its limit, along the last axis."""
        return np.maximum(np.maximum(self.low - totals, totals - self.high), 0)


@dataclass(frozen=True)
class ChoiceProblem:
    """Choose whole numbers ``0 <= take <= capacity`` that sum to k and meet the limits.

    The *value* of a choice is an objective of its label counts, plus the costs of its rows.

    Attributes
    ----------
    sets : sparse array of shape (n_sets, n_labels)
        The labels that each set has, as 0.0 or 1.0.
    capacity : ndarray of shape (n_sets,)
        The most rows that each set can give.
    base : ndarray of shape (n_labels,)
        The label counts of rows that are already chosen, and are no part of k.
    k : int
        The number of rows to take.
    limits : Limits
        What else a choice must meet.
    costs : ndarray of shape (n_sets,)
        What each row of a set adds to the value.
    base_cost : float
        The costs of the rows that are already chosen.
    """

    sets: sparse.csr_array
    capacity: IntArray
    base: IntArray
    k: int
    limits: Limits
    costs: FloatArray
    base_cost: float = 0.0

    @classmethod
    def of_counts(cls, sets: Any, capacity: IntArray, k: int, limits: Limits) -> Self:
        """Return a problem whose value depends on the label counts alone."""
        sets = sparse.csr_array(sets, dtype=float)
        base = np.zeros(sets.shape[1], dtype=np.int64)
        return cls(sets, capacity, base, k, limits, np.zeros(len(capacity)))

    @classmethod
    def of_costs(cls, costs: NDArray[Any], capacity: IntArray, k: int, limits: Limits) -> Self:
        """Return a problem with no labels, whose value is the `costs` of its rows."""
        no_labels = sparse.csr_array((len(costs), 0))
        return cls(no_labels, capacity, np.zeros(0, dtype=np.int64), k, limits, 1.0 * costs)

    def with_costs_alone(self, costs: NDArray[Any]) -> Self:
        """Return the same choices, valued by `costs` and with no label counts."""
        return self.of_costs(costs, self.capacity, self.k, self.limits)

    @property
    def n_labels(self) -> int:
        """The number of labels."""
        return len(self.base)

    @cached_property
    def widths(self) -> IntArray:
        """The number of labels in each set."""
        return np.diff(self.sets.indptr).astype(np.int64)

    @cached_property
    def by_label(self) -> sparse.csc_array:
        """The transpose of `sets`, which SciPy is slow to make."""
        return self.sets.T

    @cached_property
    def effects(self) -> sparse.csr_array:
        """What a row of each set adds to the label counts, and then to the limits' totals."""
        return sparse.hstack([self.sets, self.limits.matrix], format="csr")

    @cached_property
    def s_limit(self) -> int | None:
        """Which of the limits is the paper's s: a lower limit on the labels that the rows carry."""
        matrix, limits = self.limits.matrix, self.limits
        is_alike = (matrix.sum(axis=0) == self.sets.nnz) & (limits.high == math.inf)
        for limit in np.flatnonzero(is_alike & (limits.low > -math.inf)).tolist():
            if self.sets.nnz and np.array_equal(matrix[:, [limit]].toarray().ravel(), self.widths):
                return limit
        return None

    @property
    def s(self) -> int:
        """The least sum of the label counts that `s_limit` allows, or 0 if there is none."""
        return 0 if self.s_limit is None else int(self.base.sum() + self.limits.low[self.s_limit])

    @cached_property
    def ceiling(self) -> IntArray:
        """A count that each label cannot pass."""
        return np.minimum(self.counts(self.capacity), self.base + self.k)

    @cached_property
    def reach(self) -> FloatArray:
        """For each column of `effects`, a size that no k rows' entries add up past."""
        sizes = abs(self.effects)
        return np.minimum(sizes.T @ self.capacity, sizes.data.max(initial=0) * self.k)

    @cached_property
    def costless(self) -> Self:
        """The same choices, all of value 0."""
        return self.with_costs_alone(np.zeros(len(self.capacity)))

    def counts(self, take: IntArray) -> IntArray:
        """Return the label counts that `take` leads to."""
        return self.base + (self.by_label @ take).astype(np.int64)

    def cost(self, take: NDArray[Any]) -> float:
        """Return the costs of all the chosen rows."""
        return self.base_cost + dot(self.costs, take)

    def miss(self, take: NDArray[Any]) -> float:
        """Return by how much, in all, `take` misses the limits."""
        return float(self.limits.misses(self.limits.totals(take)).sum())

    def allows(self, take: IntArray) -> bool:
        """Tell whether `take` is one of the choices."""
        within = np.all((take >= 0) & (take <= self.capacity))
        return bool(within and take.sum() == self.k and not self.miss(take))

    def between(self, low: IntArray, high: IntArray) -> tuple["ChoiceProblem", IntArray]:
        """Confine the choice to ``low <= take <= high``.

        Returns the problem of choosing ``take - low`` for the sets that are still
        *undecided*, and their positions.
        """
        undecided = np.flatnonzero(high > low)
        limits, reached = self.limits, self.limits.totals(low)
        rest = replace(
            self,
            sets=self.sets[undecided],
            capacity=(high - low)[undecided],
            base=self.counts(low),
            k=self.k - int(low.sum()),
            limits=Limits(limits.matrix[undecided], limits.low - reached, limits.high - reached),
            costs=self.costs[undecided],
            base_cost=self.cost(low),
        )
        return rest, undecided


@dataclass
class Budget:
    """Limits on one call of the sampler, and a note of what got in its way.

    Each stage counts its own work against a default times `work_limit`, so that the
    result does not depend on the machine's load. Only `time_limit` reads the clock.
    """

    work_limit: float = 1.0
    time_limit: float | None = None
    verbose: bool = False
    timed_out: bool = False
    cbc_failed: bool = False
    past_precision: bool = False  # CBC finished, with numbers too large to trust it
    _started: float = field(default_factory=time.monotonic)
    _last_report: float = -math.inf

    def __post_init__(self) -> None:
        check_number("work_limit", self.work_limit, 0)
        if self.time_limit is not None and self.time_limit != math.inf:
            check_number("time_limit", self.time_limit, 0)

    @property
    def spent(self) -> Literal["work_limit", "time_limit"]:
        """The limit that the user could raise."""
        return "time_limit" if self.timed_out else "work_limit"

    @property
    def stopped_by(self) -> StoppedBy:
        """Why a search ended with no proof."""
        if self.cbc_failed:
            return "solver_error"
        return "precision" if self.past_precision and not self.timed_out else self.spent

    @contextmanager
    def scaled(self, share: float) -> Iterator[None]:
        """Allow only this share of the work, for a while."""
        whole = self.work_limit
        self.work_limit = share * whole
        try:
            yield
        finally:
            self.work_limit = whole

    def seconds_left(self) -> float:
        """Return the time until the limit, which may be infinite."""
        if self.time_limit is None:
            return math.inf
        return self._started + self.time_limit - time.monotonic()

    def expired(self) -> bool:
        """Tell whether the time is up, and remember it."""
        self.timed_out = self.timed_out or self.seconds_left() <= 0
        return self.timed_out

    def report(self, stage: str, *, throttle: bool = False, **figures: float) -> None:
        """Print a line of progress; with `throttle`, at most one a second."""
        if not self.verbose:
            return
        now = time.monotonic()
        if throttle and now < self._last_report + 1:
            return
        self._last_report = now
        shown = "".join(f"  {name} {value:.10g}" for name, value in figures.items())
        print(f"[{now - self._started:6.2f} s] {stage:<10}{shown}", file=sys.stderr)


def cheapest(costs: NDArray[Any], capacity: IntArray, k: int) -> IntArray:
    """Take the k rows of lowest cost, and return how many come from each set.

    Of sets that cost the same, the earlier come first.
    """
    if not len(costs):
        return capacity.copy()
    # Only the last cost to be paid is read from this order, since a stable sort is far slower.
    order = np.arange(len(costs))
    if _FEW_SETS < len(costs) > 2 * k and capacity.min() > 0:  # then k sets are enough
        order = np.flatnonzero(costs <= np.partition(costs, k)[k])
    order = order[costs[order].argsort()]
    place = int(capacity[order].cumsum().searchsorted(k))
    last = costs[order[min(place, len(order) - 1)]]
    take = capacity * (costs < last)
    tied = np.flatnonzero(costs == last)
    room = capacity[tied]
    take[tied] = np.minimum(np.maximum(k - take.sum() - (room.cumsum() - room), 0), room)
    return take


def dot(a: NDArray[Any], b: NDArray[Any]) -> float:
    """Multiply vectors without BLAS, whose rounding depends on its thread count."""
    return float(np.add.reduce(a * b))

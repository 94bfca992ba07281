"""What may be chosen: the pools of rows, the user's limits, and the best quotas within them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray, total_by
from skfair_sampling._core.cells import Cells
from skfair_sampling._core.factorize import factorize_array
from skfair_sampling._core.messages import listed, suggest
from skfair_sampling._core.parameters import is_int
from skfair_sampling._report.text import joined
from skfair_sampling._solver.problem import Budget, ChoiceProblem, Limits
from skfair_sampling._solver.solve import Solution
from skfair_sampling.coverage._goals import Goal, Task, any_rows
from skfair_sampling.coverage._related import FlowNetwork
from skfair_sampling.exceptions import InfeasibleCoverageError, InputError, WorkLimitError

MAX_LABELS = 20_000
MAX_SETS = 2_000_000
MAX_GROUP_COUNTS = 100_000_000  # sensitive groups times labels

_QUICK = 0.05  # of the work, for solves whose job is to run into max_per_group
_QUICK_SOLVES, _MOST_QUICK_SOLVES, _MOST_FULL_SOLVES = 8, 200, 2
_SMALL = 1000  # pools times quick solves, up to which more of them are allowed


@dataclass(frozen=True)
class Pools:
    """The rows of each label set and sensitive group: one cell, or two if some are kept.

    Attributes
    ----------
    cells : Cells
    of_cell : ndarray of shape (n_cells,)
        The pool that each cell is in.
    sizes, kept, group : ndarray of shape (n_pools,)
        Each pool's rows, how many of them must be chosen, and its sensitive group.
    unlabelled : ndarray of shape (n_pools,)
        Whether the pool's rows are known to have no label.
    targets : sparse array of shape (n_pools, n_targets)
        What a row adds to the counts that are balanced and limited. A *target* is a label
        that some row has or, with sensitive groups, such a (label, group) pair.
    target_label, target_group : ndarray of shape (n_targets,)
        Positions in the cells' labels and groups.
    """

    cells: Cells
    of_cell: IntArray
    sizes: IntArray
    kept: IntArray
    group: IntArray
    unlabelled: BoolArray
    targets: sparse.csr_array
    target_label: IntArray
    target_group: IntArray

    @classmethod
    def of(cls, cells: Cells) -> "Pools":
        """Pool the cells, in which kept rows come right after their like."""
        if len(cells.groups) * len(cells.labels) > MAX_GROUP_COUNTS:
            raise InputError(
                f"There are {len(cells.groups):,} sensitive groups and {len(cells.labels):,} "
                f"labels, whose product is over the limit of {MAX_GROUP_COUNTS:,}. Merge groups "
                "or labels."
            )
        starts_pool = np.ones(len(cells.sizes), dtype=bool)
        second = np.flatnonzero(cells.kept[1:]) + 1
        other_labels = np.diff((cells.sets[second] != cells.sets[second - 1]).indptr) > 0
        starts_pool[second] = other_labels | (cells.group[second] != cells.group[second - 1])
        unlabelled = np.diff(cells.sets.indptr) == 0
        if cells.in_doubt is not None:
            unlabelled &= ~cells.in_doubt
            starts_pool[second] |= unlabelled[second] != unlabelled[second - 1]
        of_cell, n_pools = np.cumsum(starts_pool) - 1, int(starts_pool.sum())
        sets, group = cells.sets[starts_pool], cells.group[starts_pool]

        n_groups = max(len(cells.groups), 1)
        keys = sets.indices.astype(np.int64) * n_groups + np.repeat(group, np.diff(sets.indptr))
        columns, present = factorize_array(keys)
        targets = sparse.csr_array(
            (np.ones(sets.nnz), columns.astype(sets.indices.dtype), sets.indptr),
            shape=(n_pools, len(present)),
        )
        _check_search_size(targets, cells)
        sizes, kept = (total_by(of_cell, cells.sizes * m, n_pools) for m in (1, cells.kept))
        pairs = np.divmod(present, n_groups)
        return cls(cells, of_cell, sizes, kept, group, unlabelled[starts_pool], targets, *pairs)

    @property
    def widths(self) -> IntArray:
        """The number of labels that each pool's rows have."""
        return np.diff(self.targets.indptr).astype(np.int64)

    def counts(self, quotas: IntArray) -> IntArray:
        """Count the rows of each target, given the rows taken from each pool."""
        return (self.targets.T @ quotas).astype(np.int64)

    def name(self, target: Any) -> Any:
        """Return a target as users know it: a label, or a (label, group) pair."""
        label = self.cells.labels[self.target_label[target]]
        return (label, self.cells.groups[self.target_group[target]]) if self.cells.groups else label

    def share_out(self, quotas: IntArray) -> IntArray:
        """Return each cell's quota: kept rows first, and copies as evenly as can be."""
        rounds, rest = np.divmod(quotas, self.sizes)
        of_kept = np.maximum(rounds, 1) * self.kept
        of_kept += (rounds > 0) * np.maximum(rest - (self.sizes - self.kept), 0)
        return np.where(self.cells.kept, of_kept[self.of_cell], (quotas - of_kept)[self.of_cell])


def _check_search_size(targets: sparse.csr_array, cells: Cells) -> None:
    if np.all(np.diff(targets.indptr) == 1):  # classes need no search
        return
    n_sets, n_targets = targets.shape
    if n_targets > MAX_LABELS:
        counted = "(label, group) pairs" if cells.groups else "labels"
        raise InputError(
            f"There are {n_targets:,} {counted}, which is over the limit of {MAX_LABELS:,}. "
            "Drop or merge the rarest."
        )
    if n_sets > MAX_SETS:
        raise InputError(
            f"There are {n_sets:,} distinct label sets, which is over the limit of "
            f"{MAX_SETS:,}. Use fewer labels, or sample parts of the rows separately."
        )


class Choices:
    """All the quotas that are allowed, for any k.

    Parameters
    ----------
    pools : Pools
    network : FlowNetwork or None
        Decides on `max_per_group`, whose limits are added as they come to matter.
    copies : int
        How often a row may appear.
    every_row : bool
        Whether each row must appear, and not just the kept ones.
    budget : Budget

    Attributes
    ----------
    low, high : ndarray of shape (n_pools,)
        The least and the most that each quota may be.
    limits : Limits
        What the quotas must meet together, as the user set it.
    """

    def __init__(
        self,
        pools: Pools,
        network: FlowNetwork | None,
        copies: int,
        every_row: bool,
        budget: Budget,
    ) -> None:
        self.pools, self.network, self.budget = pools, network, budget
        self.low, self.high = pools.sizes if every_row else pools.kept, copies * pools.sizes
        self.limits = self._group_limits = Limits.none(len(pools.sizes))
        self._names: list[tuple[str, str, str]] = []  # each limit's total, and its two sides
        if network is not None:
            self.high = network.most_of(sparse.eye_array(len(pools.sizes), format="csr"))
            self._group_limits = network.first_limits(pools.widths)

    @property
    def are_plain(self) -> bool:
        """Whether any quotas from `low` to `high` are allowed."""
        return not len(self.limits) and self.network is None

    def limit_counts(self, least: FloatArray, most: FloatArray) -> None:
        """Require from `least` to `most` rows of each target."""
        pools = self.pools
        fewest, reach = pools.counts(self.low), self._reach(pools.targets)
        for missed, wanted, got, name, verb in (
            (least > reach, least, reach, "min_count", "can reach"),
            (most < fewest, most, fewest, "max_count", "must have"),
        ):
            if missed.any():
                found = [
                    f"{pools.name(t)!r} {verb} {got[t]:,} rows, not {wanted[t]:,.0f}"
                    for t in np.flatnonzero(missed)
                ]
                raise InfeasibleCoverageError(
                    f"`{name}` cannot be met: {joined(found)}. Loosen it for those labels,",
                    in_python="as a dict by label or as a share of each label's rows.",
                    on_command_line="as LABEL=N or as a share of each label's rows.",
                )
        if np.all(pools.widths == 1):  # a class is one pool, so this is just a tighter range
            classes = pools.targets.indices
            self.low = np.maximum(self.low, least[classes]).astype(np.int64)
            self.high = np.minimum(self.high, most[classes]).astype(np.int64)
        least = np.where(least > pools.counts(self.low), least, -np.inf)
        most = np.where(most < pools.counts(self.high), most, np.inf)
        targets = np.flatnonzero(np.isfinite(least) | np.isfinite(most))
        self.limits &= Limits.on(pools.targets[:, targets], least[targets], most[targets])
        self._names += [
            (f"rows of label {pools.name(t)!r}", "min_count", "max_count") for t in targets
        ]

    def limit_unlabelled(self, unlabelled: Any, k: int | None) -> None:
        """Require this many rows with no label, or this share of k, which may be unknown."""
        blank = 1 * self.pools.unlabelled
        if k is None and not is_int(unlabelled):
            # Within half a row of the share, in whole numbers that are small enough for the solver.
            part, whole = share_of(unlabelled, 1).limit_denominator(1000).as_integer_ratio()
            self.limits &= Limits.on(whole * blank - part, -(whole // 2), whole // 2)
            self._names.append((f"another share of rows with no label than {unlabelled}", "", ""))
            return
        wanted = unlabelled if is_int(unlabelled) else round(share_of(unlabelled, k or 0))
        fewest, most = blank @ self.low, self._reach(sparse.csr_array(blank[:, None]))[0]
        if not fewest <= wanted <= most:
            raise InfeasibleCoverageError(
                f"`unlabelled={unlabelled!r}` asks for {wanted:,} rows with no label, but "
                f"only from {fewest:,} to {most:,} can be chosen. Give a number in that range."
            )
        self.limits &= Limits.on(blank, wanted, wanted)
        self._names.append(("rows with no label", "unlabelled", "unlabelled"))

    def limit_labels(self, s: int) -> None:
        """Require at least s labels in all."""
        self.limits &= Limits.on(self.pools.widths, low=s)
        self._names.append(("labels in all", "s", ""))

    def limit_rows(self, most: int) -> None:
        """Allow at most this many rows in all."""
        self.limits &= Limits.on(np.ones(len(self.low)), high=most)
        self._names.append((f"more than {most:,} rows", "", ""))

    def allows(self, quotas: IntArray) -> bool:
        """Tell whether quotas from `low` to `high` meet the limits."""
        if self.limits.misses(self.limits.totals(quotas)).any():
            return False
        return self.network is None or not len(self.network.missed_limits(quotas))

    def check_k(self, k: int) -> None:
        """Refuse a k that no quotas add up to."""
        every_pool = sparse.csr_array(np.ones((len(self.low), 1)))
        fewest, most = int(self.low.sum()), int(self._reach(every_pool)[0])
        if k > most:
            name = "`max_count`"
            if self.network is not None:
                name = f"`max_per_group`, with any {name},"
            raise InfeasibleCoverageError(
                f"`k={k!r}` cannot be met: {name} allows at most {most:,} rows. Lower "
                "`k`, or loosen it."
            )
        if k < fewest:
            raise InfeasibleCoverageError(
                f"`k={k!r}` cannot be met: `min_count`, with any kept rows, "
                f"takes at least {fewest:,} rows. Raise `k`, or set `k='min'`."
            )

    def best(
        self, goal: Goal, k: int | None, start: IntArray | None = None, work: float = 1.0
    ) -> Solution:
        """Return the best quotas for `goal`, or raise why there are none.

        The solution's `take` holds whole quotas, not further rows.

        Parameters
        ----------
        goal : callable
            Solves a `Task`.
        k : int or None
            The number of rows, or None if the goal decides it.
        start : ndarray of shape (n_pools,), default=None
            Allowed quotas to fall back on.
        work : float
            The share of the budget's work that the goal gets. If it finds no quotas with that,
            a search for any that meet the limits gets the whole.
        """
        solution = self._attempt(goal, k, start, work)
        if solution.status == "unknown" and not self.budget.expired():
            solution = self._any_rows(k)
            if solution.found:
                solution = self._attempt(goal, k, solution.take, work)
        if solution.found:
            return solution
        rows = "rows" if k is None else f"{k:,} rows"
        nearest = f"The nearest choice found has {self._misses(solution.take)}."
        if solution.status == "infeasible":
            other_k = ""
            if k is not None:
                other_k = ", or change `k` (`k='min'` finds the fewest)"
            raise InfeasibleCoverageError(
                f"No {rows} meet all the limits together. {nearest} Loosen a limit{other_k}."
            )
        raise WorkLimitError(
            f"The search reached its `{self.budget.spent}` before it found {rows} that "
            f"meet all the limits, or ruled them out. {nearest} Raise it, or loosen a limit."
        )

    def _any_rows(self, k: int | None) -> Solution:
        """Meet the limits, with no other goal.

        With `max_per_group`, this chooses among the edges of the network. That problem is much
        larger than the pools', but it leaves no limit out.
        """
        network = self.network
        if network is None:
            return self._solve(any_rows, k, self.high, None)
        limits = network.limits_by_edge(self.limits, self.low, self.high)
        n_left, edges = (k or 0) - int(network.forced.sum()), np.arange(len(network.spare))
        problem = ChoiceProblem.of_costs(0 * edges, network.spare, n_left, limits)
        solution = any_rows(Task(problem, self.budget, edges, 0 * edges, None, k is None))
        taken = total_by(network.pool, solution.take, network.n_pools)
        return replace(solution, take=network.forced + taken)

    def _attempt(self, goal: Goal, k: int | None, start: IntArray | None, work: float) -> Solution:
        with self.budget.scaled(work):
            if self.network is None:
                return self._solve(goal, k, self.high, start)
            return self._solve_with_related_rows(self.network, goal, k, start)

    def _solve(self, goal: Goal, k: int | None, high: IntArray, start: IntArray | None) -> Solution:
        """Solve with the limits known so far, for quotas of at most `high`."""
        if np.any(self.low > high) or not self.low.sum() <= (k or high.sum()) <= high.sum():
            return Solution("infeasible", high, math.inf, math.inf)
        limits = self.limits & self._group_limits
        whole = ChoiceProblem.of_counts(self.pools.targets, high, k or 0, limits)
        problem, undecided = whole.between(self.low, high)
        further = None if start is None else (start - self.low)[undecided]
        solution = goal(Task(problem, self.budget, undecided, self.low, further, k is None))
        quotas = self.low.copy()
        quotas[undecided] += solution.take
        return replace(solution, take=quotas)

    def _solve_with_related_rows(
        self, network: FlowNetwork, goal: Goal, k: int | None, start: IntArray | None
    ) -> Solution:
        """Solve, add the limits that the answer shows to be missing, and solve again.

        Each solve leaves limits out, so its bound holds. If the answers keep running into
        new limits, a last solve chooses among rows that can all be drawn together.
        """
        quick: list[IntArray] = []  # the answers of quick solves,
        full: list[IntArray] = []  # and of those that had all the work
        bound, is_quick = -math.inf, True
        rounds = max(_QUICK_SOLVES, _SMALL // len(self.low)) * max(self.budget.work_limit, 1)
        while len(quick) < min(rounds, _MOST_QUICK_SOLVES) and len(full) < _MOST_FULL_SOLVES:
            with self.budget.scaled(_QUICK if is_quick else 1):
                solution = self._solve(goal, k, self.high, start)
            bound = max(bound, solution.bound)
            if solution.status == "infeasible":
                return solution
            (quick if is_quick else full).append(solution.take)
            missed = network.missed_limits(solution.take)
            self._group_limits &= missed
            self.budget.report("groups", limits=len(self._group_limits), bound=bound)
            if not len(missed):
                if solution.status == "optimal" or not is_quick:
                    return _with_bound(solution, bound)
                start = solution.take if solution.found else start
            is_quick = len(missed) > 0
            if self.budget.expired():
                break
        # Each answer misses other limits, so their mean misses far fewer.
        mean = np.rint(np.mean(full or quick[len(quick) // 3 :], axis=0)).astype(np.int64)
        worth = self.pools.targets @ (1 / (1 + self.pools.counts(mean)))  # of rare labels, mostly
        safe = np.minimum(network.safe_capacity(mean, worth), self.high)
        attempts = [self._solve(goal, k, safe, None)]
        if start is not None:
            safe = np.minimum(network.safe_capacity(start, worth), self.high)
            with self.budget.scaled(_QUICK if attempts[0].found else 1):
                attempts.append(self._solve(goal, k, safe, start))
        return _with_bound(min(attempts, key=lambda attempt: attempt.value), bound)

    def _reach(self, members: sparse.csr_array) -> IntArray:
        """Return the most rows that the pools in each column of `members` can give."""
        reach = (members.T @ self.high).astype(np.int64)
        return reach if self.network is None else np.minimum(reach, self.network.most_of(members))

    def _misses(self, quotas: IntArray) -> str:
        """Say which limits the quotas miss."""
        limits, totals = self.limits, self.limits.totals(quotas)
        misses, found = limits.misses(totals), []
        for limit in np.argsort(-misses, kind="stable")[: np.count_nonzero(misses)]:
            what, *sides = self._names[limit]
            is_over = totals[limit] > limits.high[limit]
            wanted = (limits.high if is_over else limits.low)[limit]
            name = sides[int(is_over)]
            found.append(
                f"{totals[limit]:,.0f} {what} (`{name}` is {wanted:,.0f})" if name else what
            )
        if self.network is not None and (not found or len(self.network.missed_limits(quotas))):
            found.append("more related rows than `max_per_group` allows")
        return joined(found or ["too many or too few rows"])


def _with_bound(solution: Solution, bound: float) -> Solution:
    """Return `solution` with the status that `bound`, and no bound of its own, gives it."""
    if not solution.found:
        return replace(solution, status="unknown", bound=bound)
    if bound >= solution.value:
        return replace(solution, status="optimal", bound=solution.value)
    return replace(solution, status="feasible", bound=bound)


def count_limits(pools: Pools, min_count: Any, max_count: Any) -> tuple[FloatArray, FloatArray]:
    """Return the fewest and the most rows of each target. A share is rounded inwards."""
    least, most = _by_label("min_count", min_count, pools), _by_label("max_count", max_count, pools)
    _refuse_absent(pools, least)
    low, high = _by_target(least, pools, 0, math.ceil), _by_target(most, pools, np.inf, math.floor)
    crossed = np.flatnonzero(low > high)
    if len(crossed):
        found = [f"{pools.name(t)!r} ({low[t]:,.0f} and {high[t]:,.0f})" for t in crossed]
        raise InfeasibleCoverageError(
            f"`min_count` is above `max_count` for {joined(found)}. Loosen one of them."
        )
    return low, high


def _by_label(name: str, value: Any, pools: Pools) -> dict[int, Any]:
    """Return the limit of each label that has one, by its position."""
    labels = pools.cells.labels
    if not hasattr(value, "items"):
        return {} if value is None else dict.fromkeys(range(len(labels)), value)
    limits, known = dict(value.items()), set(labels)
    for label in limits:
        if label not in known:
            raise InputError(
                f"`{name}` names {label!r}, which is no label of y. {suggest(label, labels)}"
            )
    return {position: limits[label] for position, label in enumerate(labels) if label in limits}


def _by_target(
    limits: dict[int, Any], pools: Pools, default: float, whole: Callable[[Fraction], int]
) -> FloatArray:
    if not limits:
        return np.full(len(pools.target_label), 1.0 * default)
    given = (limits.get(label) for label in pools.target_label.tolist())
    return np.array(
        [
            default if limit is None else limit if is_int(limit) else whole(share_of(limit, n_rows))
            for limit, n_rows in zip(given, pools.counts(pools.sizes).tolist(), strict=True)
        ],
        dtype=float,
    )


def _refuse_absent(pools: Pools, least: dict[int, Any]) -> None:
    """Refuse a number of rows for a label that the data, or a sensitive group, lacks."""
    cells = pools.cells
    n_held = np.bincount(pools.target_label, minlength=len(cells.labels))
    lacking = [
        label
        for label, limit in least.items()
        if is_int(limit) and limit > 0 and n_held[label] < max(len(cells.groups), 1)
    ]
    if not lacking:
        return
    names = [cells.labels[label] for label in lacking]
    where = ""
    if cells.groups:
        held = pools.target_group[pools.target_label == lacking[0]]
        without = [cells.groups[g] for g in np.setdiff1d(range(len(cells.groups)), held)]
        where = f" in some sensitive group ({names[0]!r} has none in {listed(without)})"
    raise InfeasibleCoverageError(
        f"`min_count` cannot be met: {listed(names)} can reach 0 rows{where}. Give it "
        "for the other labels only,",
        in_python="as a dict by label, or as a share.",
        on_command_line="as LABEL=N, or as a share.",
    )


def share_of(share: float, total: int) -> Fraction:
    """Multiply as the user wrote it: in floating point, 0.07 * 100 is above 7."""
    return Fraction(str(share)) * total

"""The quotas that meet the user's limits, and the search for the best of them."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import FloatArray, IntArray, total_by
from skfair_sampling._core.parameters import is_int
from skfair_sampling._solver.budget import Budget
from skfair_sampling._solver.problem import ChoiceProblem, Limits
from skfair_sampling._solver.row_costs import keep_most
from skfair_sampling._solver.solve import Solution
from skfair_sampling.coverage._count_limits import in_short, unlabelled_share
from skfair_sampling.coverage._pools import Pools
from skfair_sampling.coverage._related import FlowNetwork, RelatedCells
from skfair_sampling.coverage._sizes import share_of
from skfair_sampling.exceptions import InfeasibleCoverageError, WorkLimitError

_QUICK = 0.05  # of the work, for solves whose job is to run into max_per_group
_QUICK_SOLVES, _MOST_QUICK_SOLVES, _MOST_FULL_SOLVES = 8, 200, 2
_SMALL = 1000  # pools times quick solves, up to which more of them are allowed


class Part(NamedTuple):
    """The solver's problem: to choose further rows of the `undecided` pools, beyond `chosen`."""

    problem: ChoiceProblem
    undecided: IntArray
    chosen: IntArray
    start: IntArray | None  # further rows that are known to be allowed
    any_k: bool  # whether the goal decides the number of rows, and not the problem's k


Goal = Callable[[Part], Solution]


class Choices:
    """All the quotas that are allowed, for any k.

    Parameters
    ----------
    pools : Pools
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
    network : FlowNetwork or None
        Decides on `max_per_group`, whose limits are added as they come to matter.
    """

    def __init__(self, pools: Pools, copies: int, every_row: bool, budget: Budget) -> None:
        self.pools, self.budget = pools, budget
        self.low, self.high = pools.sizes if every_row else pools.kept, copies * pools.sizes
        self.limits = self._group_limits = Limits.none(len(pools.sizes))
        self._names: list[tuple[str, str, str]] = []  # each limit's total, and its two sides
        self.network = None
        if isinstance(pools.cells, RelatedCells):
            self.network = FlowNetwork(pools, copies, every_row)
            self.high = self.network.most_of(sparse.eye_array(len(pools.sizes), format="csr"))
            self._group_limits = self.network.first_limits(pools.widths)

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
                    f"`{name}` cannot be met: {in_short(found)}. Loosen it for those labels,",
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
            # Within half a row of the share, in whole numbers.
            part, whole = unlabelled_share(unlabelled).as_integer_ratio()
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
                f"`k`, or loosen it."
            )
        if k < fewest:
            raise InfeasibleCoverageError(
                f"`k={k!r}` cannot be met: `min_count`, with any kept rows, "
                f"takes at least {fewest:,} rows. Raise `k`, or set "
                f"`k='min'`."
            )

    def best(
        self, goal: Goal, k: int | None, start: IntArray | None = None, work: float = 1.0
    ) -> Solution:
        """Return the best quotas for `goal`, or raise why there are none.

        The solution's `take` holds whole quotas, not further rows.

        Parameters
        ----------
        goal : callable
            Solves a `Part`.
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

        def meet(problem: ChoiceProblem) -> Solution:
            return keep_most(problem, 0 * problem.capacity, self.budget, any_k=k is None)

        network = self.network
        if network is None:
            return self._solve(lambda part: meet(part.problem), k, self.high, None)
        limits = network.limits_by_edge(self.limits, self.low, self.high)
        n_left = (k or 0) - int(network.forced.sum())
        solution = meet(ChoiceProblem.of_costs(0.0 * network.spare, network.spare, n_left, limits))
        taken = total_by(network.pool, solution.take, network.n_pools)
        return replace(solution, take=network.forced + taken)

    def _attempt(self, goal: Goal, k: int | None, start: IntArray | None, work: float) -> Solution:
        with self.budget.scaled(work):
            if self.network is None:
                return self._solve(goal, k, self.high, start)
            return self._solve_in_groups(self.network, goal, k, start)

    def _solve(self, goal: Goal, k: int | None, high: IntArray, start: IntArray | None) -> Solution:
        """Solve with the limits known so far, for quotas of at most `high`."""
        if np.any(self.low > high) or not self.low.sum() <= (k or high.sum()) <= high.sum():
            return Solution("infeasible", high, math.inf, math.inf)
        limits = self.limits & self._group_limits
        whole = ChoiceProblem.of_counts(self.pools.targets, high, k or 0, limits)
        problem, undecided = whole.between(self.low, high)
        further = None if start is None else (start - self.low)[undecided]
        solution = goal(Part(problem, undecided, self.low, further, k is None))
        quotas = self.low.copy()
        quotas[undecided] += solution.take
        return replace(solution, take=quotas)

    def _solve_in_groups(
        self, network: FlowNetwork, goal: Goal, k: int | None, start: IntArray | None
    ) -> Solution:
        """Solve, add the limits that the answer shows to be missing, and solve again.

        Each solve leaves limits out, so its bound holds. If the answers keep running into
        new limits, a last solve chooses among rows that can all be drawn together.
        """
        n_quick = n_full = 0
        bound, is_quick, answers = -math.inf, True, []
        rounds = max(_QUICK_SOLVES, _SMALL // len(self.low)) * max(self.budget.work_limit, 1)
        while n_quick < min(rounds, _MOST_QUICK_SOLVES) and n_full < _MOST_FULL_SOLVES:
            with self.budget.scaled(_QUICK if is_quick else 1):
                solution = self._solve(goal, k, self.high, start)
            n_quick, n_full = n_quick + is_quick, n_full + (not is_quick)
            bound = max(bound, solution.bound)
            if solution.status == "infeasible":
                return solution
            answers.append(solution.take)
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
        mean = np.rint(np.mean(answers[len(answers) // 3 :], axis=0)).astype(np.int64)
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
            name = f"`{sides[int(is_over)]}`"
            found.append(f"{totals[limit]:,.0f} {what} ({name} is {wanted:,.0f})" if name else what)
        if self.network is not None and (not found or len(self.network.missed_limits(quotas))):
            found.append("more related rows than `max_per_group` allows")
        return in_short(found)


def _with_bound(solution: Solution, bound: float) -> Solution:
    """Return `solution` with the status that `bound`, and no bound of its own, gives it."""
    if not solution.found:
        return replace(solution, status="unknown", bound=bound)
    if bound >= solution.value:
        return replace(solution, status="optimal", bound=solution.value)
    return replace(solution, status="feasible", bound=bound)

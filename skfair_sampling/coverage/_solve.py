"""The coverage solver: relax, bound, round and swap, prove."""

from collections.abc import Callable
from functools import partial

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling.coverage._budget import Budget
from skfair_sampling.coverage._dive import dive
from skfair_sampling.coverage._ilp import prove
from skfair_sampling.coverage._levels import bound_by_levels
from skfair_sampling.coverage._objective import Objective
from skfair_sampling.coverage._problem import Problem, cheapest, level
from skfair_sampling.coverage._relaxation import relax
from skfair_sampling.coverage._search import improve, round_take
from skfair_sampling.coverage._unfairness import Unfairness

# Default work, in matrix entries touched. A core does about 5e8 a second.
_RELAX_WORK = 8e8
_PIN_WORK = 1.5e8
_DIVE_WORK = 6e8
_QUICK_SWAP_WORK = 1e8
_LONG_SWAP_WORK = 5e8
_RESTARTS = 8
_LARGE = 400_000  # entries, past which the work grows in step with the problem
# And for CBC, in nodes times coefficients.
_SHORT_PROOF = 2e6
_LONG_PROOF = 2e7
_NEGLIGIBLE = 1e-6  # a gap that is not worth the long proof


def solve(problem: Problem, objective: Objective, budget: Budget) -> tuple[IntArray, float, bool]:
    """Return the rows to take of each set, a lower bound, and whether it is a proof."""
    take = _closed_form(problem, objective)
    if take is not None:
        return take, objective.value(problem.counts(take)), True
    solver = _Solver(problem, objective, budget)
    stages: list[tuple[str, Callable[[], None]]] = [
        ("swap", solver.swap_briefly),
        ("levels", solver.pin_levels),
        ("restart", solver.restart),
        ("ILP", partial(solver.prove, _SHORT_PROOF)),
        *[("dive", solver.dive)] * round(min(budget.work_limit, 1000) + 0.4),
        ("swap", solver.swap_widely),
        ("ILP", solver.prove_at_length),
    ]
    for name, stage in stages:
        if solver.proven or budget.expired():
            break
        stage()
        budget.report(name, best=solver.value, bound=solver.bound)
    return solver.take, min(solver.bound, solver.value), solver.proven


def _closed_form(problem: Problem, objective: Objective) -> IntArray | None:
    """Solve the cases that need no search."""
    if problem.k == 0:
        return np.zeros_like(problem.capacity)
    if problem.k == problem.capacity.sum():
        return problem.capacity
    if problem.n_labels == 1:
        return cheapest(-problem.widths, problem.capacity, problem.k)
    if np.all(problem.widths == 1):
        return level(problem.base[problem.sets.indices], problem.capacity, problem.k)
    if isinstance(objective, Unfairness) and not np.ptp(problem.base):
        # Rows with no label, if s allows them, leave all counts equal.
        blank = problem.k * (problem.widths == 0)
        return blank if problem.allows(blank) else None
    return None


class _Solver:
    """The best solution and bound so far, and the stages that improve them."""

    def __init__(self, problem: Problem, objective: Objective, budget: Budget) -> None:
        self.problem, self.objective, self.budget = problem, objective, budget
        self.effort = budget.work_limit * max(1, problem.sets.nnz / _LARGE)
        # The plan is a function of the counts alone; the user's seed draws the rows.
        self.rng = np.random.default_rng(0)
        self.free = relax(problem, objective, budget, self.effort * _RELAX_WORK)
        self.guide = self.free  # the relaxation that rounding and swaps follow
        self.bound = objective.round_up(self.free.certificate.bound)
        self.take = self._round(self.free.point.take)
        self.value = objective.value(problem.counts(self.take))
        self.breadth = 1500 + 4 * problem.n_labels

    @property
    def proven(self) -> bool:
        return bool(self.value - self.bound < self.objective.resolution(self.value))

    def swap_briefly(self) -> None:
        self._swap(self.take, self.breadth, _QUICK_SWAP_WORK, patience=10)

    def swap_widely(self) -> None:
        self._swap(self.take, 16 * self.breadth, _LONG_SWAP_WORK, patience=100)

    def pin_levels(self) -> None:
        if isinstance(self.objective, Unfairness):
            bound, self.guide = bound_by_levels(
                self.problem, self.free, self.budget, self.effort * _PIN_WORK, self.value
            )
            self._raise_bound(bound)

    def restart(self) -> None:
        # Near the optimum, fresh roundings find it sooner than a longer search does.
        for _ in range(_RESTARTS):
            if self.proven or self.budget.expired():
                break
            take = self._round(self.guide.point.take)
            self._swap(take, self.breadth, 2 * _QUICK_SWAP_WORK / _RESTARTS, patience=25)

    def dive(self) -> None:
        # More work buys more dives, not longer ones.
        share = 1 / max(self.budget.work_limit, 1)
        work = share * self.effort * _DIVE_WORK
        take = self._round(dive(self.problem, self.guide, self.budget, self.rng, work))
        self._swap(take, self.breadth, share * _LONG_SWAP_WORK, patience=1000)

    def prove(self, work: float) -> None:
        take, bound = prove(
            self.problem,
            self.objective,
            self.take,
            self.free.point.counts,
            self.free.certificate,
            self.budget,
            self.budget.work_limit * work,
        )
        self._offer(take)
        self._raise_bound(bound)

    def prove_at_length(self) -> None:
        if self.value - self.bound > _NEGLIGIBLE * abs(self.value) / max(self.effort, 1):
            self.prove(_LONG_PROOF)

    def _round(self, take: FloatArray) -> IntArray:
        return round_take(self.problem, take, self.guide.certificate.reduced, self.rng)

    def _swap(self, take: IntArray, breadth: int, work: float, patience: int) -> None:
        self._offer(
            improve(
                self.problem,
                self.objective,
                take,
                self.guide.certificate.reduced,
                self.budget,
                self.rng,
                breadth=breadth,
                work=self.effort * work,
                patience=patience * self.budget.work_limit,
                target=self.bound + self.objective.resolution(self.value) / 2,
            )
        )

    def _offer(self, take: IntArray) -> None:
        value = self.objective.value(self.problem.counts(take))
        if value < self.value:
            self.take, self.value = take, value

    def _raise_bound(self, bound: float) -> None:
        if bound > self.bound:
            self.bound = self.objective.round_up(bound)

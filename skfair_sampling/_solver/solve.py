"""Run the stages in turn, until there is a proof or the work is spent."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._solver.bound import certify
from skfair_sampling._solver.budget import Budget
from skfair_sampling._solver.dive import dive
from skfair_sampling._solver.exact import polish, prove, value_of
from skfair_sampling._solver.objective import Objective
from skfair_sampling._solver.problem import ChoiceProblem
from skfair_sampling._solver.relaxation import relax
from skfair_sampling._solver.rounding import round_take
from skfair_sampling._solver.search import Effort, improve

# Default work, in matrix entries touched. A core does about 5e8 a second.
_RELAX_WORK = 6e8
_TIGHTEN_WORK = 1e8
_DIVE_WORK = 5e8
_BRIEF_SEARCH_WORK = 3e7
_NARROW_SEARCH_WORK = 2.5e8
_WIDE_SEARCH_WORK = 2e8
_LONG_SEARCH_WORK = 2e8
_LAST_SEARCH_WORK = 4e8
_DECISIVE_WORK = 1.5e9  # for a search that may find the first choice, or a perfect one
_LARGE = 400_000  # entries, past which that work grows in step with the problem
# For CBC, as `cbc.affordable_nodes` counts it. A core does about 1e8 a second.
_SHORT_PROOF_WORK = 8e7
_LONG_PROOF_WORK = 3e8
_POLISH_WORK = 1e8

_BRIEF_PATIENCE, _RESTART_PATIENCE, _DIVE_PATIENCE = 50, 200, 2000  # steps with no gain
_LONG_PATIENCE = 60  # for each set
_FEWEST_RESTARTS, _MOST_RESTARTS = 2, 10
_RESTART_SETS = 600  # restarts times undecided sets: few sets make one cheap, and likely to pay
_SHARPNESS = 100  # how much more precise the relaxation is made,
_SHARPEN_WITHIN = 5  # if the gap is at most this many times its precision
# The gaps that are worth all the work of the narrow search, and of the later ones. A smaller gap
# gets its share of that work.
_NARROW_GAP, _WIDE_GAP = 1e-5, 5e-4
_BREADTH = 1500  # sets that a search may move, and four more for each label or limit
_WIDER = 16
_NARROW_BREADTH = 2.5  # sets that a narrow search may move, for each that the guide has in part
_WHOLE = 0.02  # a fractional number of rows this near a whole one is taken for it
_NEAR_BALANCE = 4  # counts out of place, each of which costs about the number of labels
# CBC does not close a gap that is past all three: as a share, in steps, and in undecided sets.
_HOPELESS_GAP, _HOPELESS_STEPS, _HOPELESS_SETS = 0.02, 10, 100

Status = Literal["optimal", "feasible", "infeasible", "unknown"]


@dataclass(frozen=True)
class Solution:
    """The best choice found, and what is known of the best there is.

    Attributes
    ----------
    status : {"optimal", "feasible", "infeasible", "unknown"}
        The last two say that no choice meets the limits, and that none was found.
    take : ndarray of shape (n_sets,)
        Rows of each set. With no choice that meets the limits, the nearest that was found.
    value : float
        Its value; infinite if it misses a limit.
    bound : float
        No choice has a lower value.
    """

    status: Status
    take: IntArray
    value: float
    bound: float

    @property
    def found(self) -> bool:
        """Whether `take` meets the limits."""
        return self.value < math.inf


def solve(
    problem: ChoiceProblem, objective: Objective, budget: Budget, start: IntArray | None = None
) -> Solution:
    """Minimise the objective of the label counts, plus the costs of the rows.

    The result depends on the arguments alone, unless a time limit ends the search. k must
    be from 0 to the sum of the capacities. `start` is a choice to fall back on.
    """
    if problem.k in (0, problem.capacity.sum()):
        take = problem.capacity * (problem.k > 0)
        if not problem.allows(take):
            return Solution("infeasible", take, math.inf, math.inf)
    else:
        shortcut = objective.shortcut(problem)
        if shortcut is None or not problem.allows(shortcut):
            return _Solver(problem, objective, budget, start).run()
        take = shortcut
    value = value_of(problem, objective, take)
    return Solution("optimal", take, value, value)


class _Solver:
    """The best choice and bound so far, and the stages that improve them."""

    def __init__(
        self, problem: ChoiceProblem, objective: Objective, budget: Budget, start: IntArray | None
    ) -> None:
        self.problem, self.objective, self.budget = problem, objective, budget
        size = max(1, problem.effects.nnz / _LARGE)
        self.effort = budget.work_limit * size
        # A search moves only some of the sets, so its work need not keep pace with their number.
        self.search_effort = budget.work_limit * math.sqrt(size)
        self.breadth = _BREADTH + 4 * problem.effects.shape[1]
        self.rng = np.random.default_rng(0)
        self.root = relax(problem, objective, budget, self.effort * _RELAX_WORK)
        self.guide = self.root  # the relaxation that rounding and the search follow
        self.bound = -math.inf
        self._raise_bound(self.root.certificate.bound)
        unpriced = np.zeros(problem.n_labels), np.zeros(len(problem.limits))
        self._raise_bound(certify(problem, objective, *unpriced).bound)
        self.miss = self.value = math.inf
        self.first = self.take = self._round(self.root.iterate.take)
        self._offer(self.first)
        if start is not None:
            self._offer(start)

    def run(self) -> Solution:
        """Run the stages, the cheap ones first."""
        n_dives = math.ceil(min(self.budget.work_limit, 1000))
        towards_proof = [self.tighten, self.restart, self.prove, self.polish]
        stages: list[Callable[[], None]] = [
            self.swap,
            *([] if self.root.is_coarse else towards_proof),
            self.search_narrowly,
            *[self.dive] * n_dives,
            self.dive_again,
            self.search_widely,
            self.search,
            self.sharpen,
            self.prove_at_length,
        ]
        for stage in stages:
            if self._settled() and stage != self.swap:
                break
            stage()
            self.budget.report(stage.__name__, best=self.value, bound=self.bound)
        if self.miss:
            status: Status = "infeasible" if self.bound == math.inf else "unknown"
            return Solution(status, self.take, math.inf, self.bound)
        if self._proven():
            return Solution("optimal", self.take, self.value, self.value)
        return Solution("feasible", self.take, self.value, self.bound)

    def swap(self) -> None:
        """Search briefly from the rounded relaxation."""
        self._search(self.first, _BRIEF_SEARCH_WORK, min(_BRIEF_PATIENCE, len(self.take)))

    def tighten(self) -> None:
        """Ask the objective for a better bound."""
        work = self.effort * _TIGHTEN_WORK
        bound, self.guide = self.objective.tighten(
            self.problem, self.root, self.budget, work, self._cutoff()
        )
        self._raise_bound(bound)

    def restart(self) -> None:
        """Search from fresh roundings, which find a near optimum sooner than a long search.

        The guide and the root take turns, since the optimum may be near either.
        """
        for done in range(_MOST_RESTARTS):
            enough = done >= _FEWEST_RESTARTS and done * self._n_undecided() > _RESTART_SETS
            if enough or self._settled():
                break
            take = self._round((self.guide, self.root)[done % 2].iterate.take)
            self._search(take, _BRIEF_SEARCH_WORK, min(_RESTART_PATIENCE, len(take)))

    def prove(self, work: float = _SHORT_PROOF_WORK) -> None:
        """Let CBC settle what is left, if that is little."""
        work *= self.budget.work_limit
        take, bound = prove(self.problem, self.objective, self.take, self.root, self.budget, work)
        self._offer(take)
        self._raise_bound(bound)

    def polish(self) -> None:
        """Let CBC look for rows that have the guide's counts."""
        work = self.budget.work_limit * _POLISH_WORK
        before = self.value
        self._offer(polish(self.problem, self.objective, self.take, self.guide, self.budget, work))
        if self.value < before and not self._proven():
            self.prove()  # a better value leaves fewer sets undecided

    def search_narrowly(self, work: float = _NARROW_SEARCH_WORK) -> None:
        """Search among the few sets that cost next to nothing at the guide's prices.

        Nearly every swap of other sets is a loss, which a broad search spends its steps on.
        """
        take = self.guide.iterate.take
        n_fractions = np.sum(np.abs(take - take.round()) > _WHOLE)
        # A corner of the relaxation has at most one fraction for each label, limit and k.
        breadth = int(_NARROW_BREADTH * min(n_fractions, 2 * self.problem.effects.shape[1] + 2))
        if breadth:
            work *= self._share_of_gap(_NARROW_GAP)
            self._search(self.take, work, _LONG_PATIENCE * breadth, breadth)

    def dive(self) -> None:
        """Round in stages, and search from there. More work buys more dives, not longer ones."""
        if self._share_of_gap() < 1:  # a dive cut short is of no use
            return
        share = 1 / max(self.budget.work_limit, 1)
        work = share * self.effort * _DIVE_WORK
        take = dive(self.problem, self.guide, self.budget, self.rng, work, self.value)
        self._search(self._round(take), share * _DIVE_WORK / 2, _DIVE_PATIENCE)

    def dive_again(self) -> None:
        """Dive once more if the gap is wide, since one unlucky stage can spoil a dive."""
        if self._gap() > 2 * _WIDE_GAP:
            self.dive()

    def search_widely(self) -> None:
        """Search from the best choice, among many more sets than the other searches do."""
        if len(self.take) > self.breadth:
            work = self._share_of_gap() * _WIDE_SEARCH_WORK
            self._search(self.take, work, _RESTART_PATIENCE, _WIDER * self.breadth)

    def search(self) -> None:
        """Search at length from the best choice, and longer still if it misses a limit."""
        work = _DECISIVE_WORK if self.miss else self._share_of_gap() * _LONG_SEARCH_WORK
        self._search(self.take, work, _LONG_PATIENCE * len(self.take))

    def sharpen(self) -> None:
        """Solve the relaxation more precisely, if its error may be much of the gap."""
        if self.miss:
            return
        if self.value - self.bound < _SHARPEN_WITHIN * self.objective.precision(self.value):
            work, cutoff = self.effort * _RELAX_WORK / 2, self._cutoff()
            root = relax(
                self.problem,
                self.objective,
                self.budget,
                work,
                self.root.iterate,
                cutoff,
                _SHARPNESS,
            )
            if root.certificate.bound > self.root.certificate.bound:
                self.root = root
                self._raise_bound(root.certificate.bound)

    def prove_at_length(self) -> None:
        """Give CBC more work or, if it could not close the gap with that, search instead."""
        if self._is_hopeless():
            # Where fractions balance exactly, whole rows often can too, and that ends the gap.
            is_near = self.bound == 0 and self.value <= _NEAR_BALANCE * self.problem.n_labels
            self.search_narrowly(_DECISIVE_WORK if is_near else _LAST_SEARCH_WORK)
        else:
            self.prove(_LONG_PROOF_WORK)

    def _step(self) -> float:
        """Return the least improvement that counts as one."""
        return self.objective.resolution(0 if self.miss else self.value)

    def _cutoff(self) -> float:
        """Return what a bound must pass to complete the proof."""
        return self.value - self._step()

    def _gap(self) -> float:
        return math.inf if self.miss else (self.value - self.bound) / max(abs(self.value), 1)

    def _n_undecided(self) -> int:
        """Count the sets whose rows the root's prices leave open, for a better choice."""
        low, high = self.root.certificate.confine(self.problem.capacity, self._cutoff())
        return int(np.sum(high > low))

    def _is_hopeless(self) -> bool:
        """Tell whether a proof is out of CBC's reach. A higher work limit extends that reach."""
        return (
            _HOPELESS_GAP < self._gap() < math.inf
            and self.value - self.bound > _HOPELESS_STEPS * self._step()
            and self._n_undecided() > _HOPELESS_SETS * max(self.budget.work_limit, 1)
        )

    def _share_of_gap(self, full_gap: float = _WIDE_GAP) -> float:
        """Return the share of a search's work that the gap is worth, if `full_gap` is worth all."""
        return min(1, self._gap() / full_gap * max(self.budget.work_limit, 1))

    def _proven(self) -> bool:
        return not self.miss and self.value - self.bound < self._step()

    def _settled(self) -> bool:
        return self._proven() or self.bound == math.inf or self.budget.expired()

    def _round(self, take: FloatArray) -> IntArray:
        return round_take(self.problem, take, self.guide.certificate.reduced, self.rng)

    def _search(self, take: IntArray, work: float, patience: float, breadth: int = 0) -> None:
        if self._proven():
            return
        effort = Effort(
            breadth=breadth or self.breadth,
            work=self.search_effort * work,
            patience=patience * max(self.budget.work_limit, 1),
        )
        self._offer(
            improve(
                self.problem,
                self.objective,
                take,
                self.guide.certificate,
                effort,
                self.budget,
                self.rng,
                target=self.bound + self._step() / 2,
                cutoff=self.value,
            )
        )

    def _offer(self, take: IntArray) -> None:
        """Keep `take` if it misses the limits by less than the best, or has a lower value."""
        miss = self.problem.miss(take)
        value = math.inf if miss else value_of(self.problem, self.objective, take)
        if (miss, value) < (self.miss, self.value):
            self.take, self.miss, self.value = take, miss, value

    def _raise_bound(self, bound: float) -> None:
        if bound > self.bound:
            self.bound = self.objective.round_up(bound) if bound < math.inf else bound

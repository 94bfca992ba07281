"""Run the stages in turn, until there is a proof or the work is spent.

The stages work from two sides: some find better choices, and others raise a bound that no choice
can beat. When the two meet, the choice is proven the best.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._solver.exact import prove
from skfair_sampling._solver.levels import bound_by_levels
from skfair_sampling._solver.objectives import Objective, Unfairness
from skfair_sampling._solver.problem import Budget, ChoiceProblem
from skfair_sampling._solver.relaxation import certify, relax
from skfair_sampling._solver.rounding import pass_messages, round_take
from skfair_sampling._solver.search import Effort, improve

# Default work, in matrix entries touched. A core does about 5e8 a second.
_RELAX_WORK = 6e8
_TIGHTEN_WORK = 1e8
_BRIEF_SEARCH_WORK = 3e7
_MESSAGE_WORK, _ROUNDED_SEARCH_WORK = 1.2e8, 5e7
_TARGET_SEARCH_WORK = 2.5e8
_NARROW_SEARCH_WORK = 2e8
_LONG_SEARCH_WORK = 1e8
_DECISIVE_WORK = 1.5e9  # for a search that may find the first choice
_LARGE = 400_000  # entries, past which that work grows in step with the problem
# With this many labels, unfairness is out of reach of a proof unless the counts balance exactly.
# Passing messages then does most of the good, so the other stages get a share of their work,
# which grows with the size of the problem.
_MANY_LABELS, _SHARE_IF_WIDE = 400, 0.25
# For CBC, as `cbc.affordable_nodes` counts it. A core does about 1e8 a second.
_SHORT_PROOF_WORK = 8e7
_LONG_PROOF_WORK = 3e8

_BRIEF_PATIENCE, _RESTART_PATIENCE, _ROUNDED_PATIENCE = 50, 200, 1000  # steps with no gain
_LONG_PATIENCE = 60  # for each set
_FEWEST_RESTARTS, _MOST_RESTARTS = 2, 10
_RESTART_SETS = 600  # restarts times undecided sets: few sets make one cheap, and likely to pay
_FURTHER_ROUNDINGS = 3  # by passing messages, after the first
# The gaps that are worth all the work of the narrow search, of the broad ones, and of the target
# search. A smaller gap gets its share of that work.
_NARROW_GAP, _BROAD_GAP, _TARGET_GAP = 5e-5, 5e-4, 0.3
_ROUNDING_GAP = 2.5e-5  # a smaller gap is not worth rounding again
_BREADTH = 1500  # sets that a search may move, and four more for each label or limit
_WIDER = 16  # times as many, for the wide search and the target search
_NARROW_BREADTH = 2.5  # sets that a narrow search may move, for each that the guide has in part
_WHOLE = 0.02  # a fractional number of rows this near a whole one is taken for it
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
    value = objective.of_choice(problem, take)
    return Solution("optimal", take, value, value)


class _Solver:
    """The best choice and bound so far, and the stages that improve them."""

    def __init__(
        self, problem: ChoiceProblem, objective: Objective, budget: Budget, start: IntArray | None
    ) -> None:
        self.problem, self.objective, self.budget = problem, objective, budget
        self.size = max(1, problem.effects.nnz / _LARGE)
        self.is_wide = isinstance(objective, Unfairness) and problem.n_labels >= _MANY_LABELS
        self.share = min(_SHARE_IF_WIDE * self.size, 1) if self.is_wide else 1
        self.effort = budget.work_limit * self.size
        self.breadth = _BREADTH + 4 * problem.effects.shape[1]
        self.rng = np.random.default_rng(0)
        self.root = relax(problem, objective, budget, self.effort * _RELAX_WORK, share=self.share)
        self.guide = self.root  # the relaxation that rounding and the search follow
        self.bound = -math.inf
        self._raise_bound(self.root.certificate.bound)
        unpriced = np.zeros(problem.n_labels), np.zeros(len(problem.limits))
        self._raise_bound(certify(problem, objective, *unpriced).bound)
        self._raise_bound(objective.quick_bound(problem))
        self.miss = self.value = math.inf
        self.first = self.take = self._round(self.root.iterate.take)
        self._offer(self.first)
        if start is not None:
            self._offer(start)

    def run(self) -> Solution:
        """Run the stages, the cheap ones first."""
        rounding = [self.round_with_care, self.search_for_targets]
        if self.root.is_coarse:  # so large that the search is cheaper than rounding again
            first, n_roundings = [self.search_narrowly, *rounding], 1
        elif self.is_wide:
            first, n_roundings = [*rounding, self.search_narrowly], 1
        else:
            first = [self.tighten, self.restart, self.prove, *rounding, self.search_narrowly]
            n_roundings = _FURTHER_ROUNDINGS
        further = [self.round_with_care] * math.ceil(
            n_roundings * min(self.budget.work_limit, 1000)
        )
        stages = [
            self.swap,
            *first,
            *further,
            self.search_widely,
            self.search,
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
        """Raise the bound on unfairness, since counts are whole numbers."""
        if isinstance(self.objective, Unfairness):
            work = self.effort * _TIGHTEN_WORK
            bound, self.guide = bound_by_levels(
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

    def round_with_care(self) -> None:
        """Round by passing messages, and search from there. More work buys more tries."""
        share = 1 / max(self.budget.work_limit, 1)
        if self._gap() > share * self.size * _ROUNDING_GAP:
            work = share * self.effort * _MESSAGE_WORK
            take = pass_messages(self.problem, self.guide, self.budget, self.rng, work)
            self._search(self._round(take), share * _ROUNDED_SEARCH_WORK, _ROUNDED_PATIENCE)

    def search_for_targets(self) -> None:
        """Search for the guide's counts. This pays where fractions balance and whole rows may."""
        work = self._share_of_gap(_TARGET_GAP) * _TARGET_SEARCH_WORK
        if self.problem.n_labels:
            patience, targets = _LONG_PATIENCE * len(self.take), self.guide.targets(self.problem)
            self._search(self.take, work, patience, _WIDER * self.breadth, targets)

    def search_narrowly(self) -> None:
        """Search among the few sets that cost next to nothing at the guide's prices.

        Nearly every swap of other sets is a loss, which a broad search spends its steps on.
        """
        take = self.guide.iterate.take
        n_fractions = np.sum(np.abs(take - take.round()) > _WHOLE)
        # A corner of the relaxation has at most one fraction for each label, limit and k.
        breadth = int(_NARROW_BREADTH * min(n_fractions, 2 * self.problem.effects.shape[1] + 2))
        if breadth:
            work = self._share_of_gap(_NARROW_GAP) * _NARROW_SEARCH_WORK
            self._search(self.take, work, _LONG_PATIENCE * breadth, breadth)

    def search_widely(self) -> None:
        """Search briefly from the best choice, among many more sets than `search` does."""
        if len(self.take) > self.breadth:
            work = self._share_of_gap(_BROAD_GAP) * _LONG_SEARCH_WORK
            self._search(self.take, work, _RESTART_PATIENCE, _WIDER * self.breadth)

    def search(self) -> None:
        """Search at length from the best choice, and longer still if it misses a limit."""
        work = self._share_of_gap(_BROAD_GAP) * _LONG_SEARCH_WORK
        self._search(
            self.take, _DECISIVE_WORK if self.miss else work, _LONG_PATIENCE * len(self.take)
        )

    def prove_at_length(self) -> None:
        """Give CBC more work, unless it could not close the gap with that."""
        if not self._is_hopeless():
            before = self.value
            self.prove(_LONG_PROOF_WORK)
            if self.value < before and not self._proven():
                self.prove()  # a better value leaves fewer sets undecided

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

    def _share_of_gap(self, full_gap: float) -> float:
        """Return the share of a search's work that the gap is worth, if `full_gap` is worth all."""
        return min(1, self._gap() / full_gap * max(self.budget.work_limit, 1))

    def _proven(self) -> bool:
        return not self.miss and self.value - self.bound < self._step()

    def _settled(self) -> bool:
        return self._proven() or self.bound == math.inf or self.budget.expired()

    def _round(self, take: FloatArray) -> IntArray:
        return round_take(self.problem, take, self.guide.certificate.reduced, self.rng)

    def _search(
        self,
        take: IntArray,
        work: float,
        patience: float,
        breadth: int = 0,
        targets: tuple[IntArray, FloatArray] | None = None,
    ) -> None:
        if self._proven():
            return
        # A search moves only some of the sets, so its work need not keep pace with their number.
        work *= self.budget.work_limit * math.sqrt(self.size)
        effort = Effort(
            breadth=breadth or self.breadth,
            work=work if self.problem.miss(take) else self.share * work,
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
                targets=targets,
                enough=self.bound + self._step() / 2,
                cutoff=self.value,
            )
        )

    def _offer(self, take: IntArray) -> None:
        """Keep `take` if it misses the limits by less than the best, or has a lower value."""
        miss = self.problem.miss(take)
        value = math.inf if miss else self.objective.of_choice(self.problem, take)
        if (miss, value) < (self.miss, self.value):
            self.take, self.miss, self.value = take, miss, value

    def _raise_bound(self, bound: float) -> None:
        if bound > self.bound:
            self.bound = self.objective.round_up(bound) if bound < math.inf else bound

"""Coverage's plan: from cells and the user's options to a quota for each cell."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.cells import Cells, proportional_quotas, random_quotas
from skfair_sampling._core.parameters import is_int
from skfair_sampling._solver.budget import Budget
from skfair_sampling._solver.problem import cheapest
from skfair_sampling._solver.proportional import Proportional
from skfair_sampling._solver.solve import Solution
from skfair_sampling._solver.unfairness import Unfairness
from skfair_sampling.coverage import _goals
from skfair_sampling.coverage._choices import Choices, Goal
from skfair_sampling.coverage._count_limits import count_limits
from skfair_sampling.coverage._pools import Pools
from skfair_sampling.coverage._related import FlowNetwork
from skfair_sampling.coverage._representative import MixDistance
from skfair_sampling.coverage._result import CoverageResult
from skfair_sampling.coverage._sizes import is_min, resolve_k, resolve_s, share_of
from skfair_sampling.exceptions import InputError

# Each objective, with the place in the range of s that "auto" stands for.
OBJECTIVES = {"unfairness": 0.5, "proportional": 0.0, "representative": 0.0}
MAX_LABELS = 20_000
MAX_SETS = 2_000_000
MAX_GROUP_COUNTS = 100_000_000  # sensitive groups times labels

# Shares of the work, for the solves that only prepare or finish the main one.
_SIDE_WORK = 0.3
_TIE_BREAK_WORK = 0.02


@dataclass(frozen=True)
class Request:
    """The sampler's options that bear on the plan, checked but as the user gave them."""

    k: Any
    s: Any
    objective: str = "unfairness"
    random_share: float = 0.0
    min_count: Any = None
    max_count: Any = None
    unlabelled: Any = None
    max_copies: int = 1


class Coverage(NamedTuple):
    """A plan, and how good it is."""

    quotas: IntArray  # of each cell
    s: int  # the fewest labels that they had to carry
    result: CoverageResult
    uncovered: list[Any]  # labels that got no row, though they have some and may have had
    pools: Pools
    network: FlowNetwork | None  # draws the rows, with max_per_group


def plan_coverage(
    cells: Cells, request: Request, budget: Budget, rng: np.random.Generator
) -> Coverage:
    """Take the kept rows, then the random share, and solve for the rest.

    Parameters
    ----------
    cells : Cells
        The counted rows.
    request : Request
        What the user asked for.
    budget : Budget
    rng : Generator
        Draws the random share, and places the representative mix.
    """
    _check_sizes(cells)
    planner = _Planner(Pools.of(cells), request, budget, rng)
    solution = planner.fewest() if is_min(request.k) else planner.exactly_k()
    pools, choices = planner.pools, planner.choices
    quotas = solution.take
    if choices.network is None and request.objective != "representative":
        # The solver cannot tell rows with no positive label apart, so they are drawn at random.
        limited = pools.unlabelled & (request.unlabelled is not None)
        for alike in (limited, (pools.widths == 0) & ~limited):
            low, high = choices.low[alike], choices.high[alike]
            quotas[alike] = low + random_quotas(high - low, int((quotas[alike] - low).sum()), rng)
    is_whole = is_min(request.k) or request.objective == "unfairness"
    result = _result(pools, quotas, solution, int if is_whole else float, budget)
    wanted = np.unique(pools.target_label[planner.most > 0])
    uncovered = [cells.labels[label] for label in wanted[result.label_counts[wanted] == 0]]
    return Coverage(pools.share_out(quotas), planner.s, result, uncovered, pools, choices.network)


class _Planner:
    """The steps of one plan. They narrow `choices`, and set `s`."""

    def __init__(
        self, pools: Pools, request: Request, budget: Budget, rng: np.random.Generator
    ) -> None:
        _check_search_sizes(pools)
        self.pools, self.request, self.budget, self.rng = pools, request, budget, rng
        self.n_rows = int(pools.sizes.sum())
        self.least, self.most = count_limits(pools, request.min_count, request.max_count)
        self.s = 0

    def exactly_k(self) -> Solution:
        """Minimise the objective over the choices of k rows."""
        k = resolve_k(self.request.k, self.n_rows, self.request.max_copies)
        if self.pools.kept.sum() > k:
            raise InputError(
                f"`keep` marks {self.pools.kept.sum()} rows, but only "
                f"`k={k!r}` are chosen, those included. Raise `k`, or "
                "keep fewer."
            )
        self._open(k, every_row=k > self.n_rows)
        self.choices.check_k(k)
        n_random = round(share_of(self.request.random_share, k - int(self.forced.sum())))
        if is_int(self.request.s):  # a limit like any other, to which the random share gives way
            self._set_s(k, None)
            start = self._take_random_share(n_random, k)
        else:
            start = self._set_s(k, self._take_random_share(n_random, k))
        return self.choices.best(self._objective(k), k, start)

    def fewest(self) -> Solution:
        """Minimise the number of rows, and then briefly the objective."""
        solution, bound = self._fewest(every_row=False), math.inf
        if solution.value > self.n_rows:  # so every row must appear
            bound, solution = solution.bound, self._fewest(every_row=True)
        elif self.request.random_share and self.request.max_copies > 1:
            self.choices.limit_rows(self.n_rows)
        if not solution.value:
            raise InputError(
                "`k='min'` would choose no row, since `min_count` asks for none. Raise it."
            )
        solution = self._grow_random_share(solution)
        if bound <= self.n_rows:
            solution = replace(solution, status="feasible", bound=bound)
        k = int(solution.value)
        quotas = self.choices.best(self._objective(k), k, solution.take, _TIE_BREAK_WORK).take
        return replace(solution, take=quotas)

    def _fewest(self, every_row: bool) -> Solution:
        """Find the fewest rows, with none drawn at random."""
        self._open(None, every_row)
        if is_int(self.request.s) and self.request.s:
            self.s = int(self.request.s)
            self.choices.limit_labels(self.s)
        work = _SIDE_WORK if self.request.random_share else 1.0
        return self.choices.best(partial(_goals.few_rows, self.budget), None, work=work)

    def _grow_random_share(self, plain: Solution) -> Solution:
        """Find the smallest draw that is its share of the fewest rows that go with it.

        `plain` has the fewest rows with no draw. Each draw is the start of one random order of
        the rows. It doubles until it is large enough, and a bisection then finds its size.
        """
        choices, least_quotas = self.choices, self.choices.low
        # Where their number is set, the unlabelled rows are no part of the draw or of its share.
        counted = ~self.pools.unlabelled | (self.request.unlabelled is None)
        too_few, enough = self.forced, np.where(counted, self.drawable, self.forced)
        n_drawable = int((enough - too_few).sum())

        def needed(solution: Solution) -> int:
            n_chosen = int((solution.take - self.forced) @ counted)
            return min(round(share_of(self.request.random_share, n_chosen)), n_drawable)

        best, best_low = plain, least_quotas
        n_drawn = least = needed(plain)
        most = n_drawable + 1 if least else 0  # the smallest draw that is known to be enough
        while least < most:
            drawn = self._draw(too_few, enough, n_drawn - int((too_few - self.forced).sum()))
            choices.low = least_quotas
            start = self._fix_drawn(drawn, None, plain.take)
            solution = choices.best(partial(_goals.few_rows, self.budget), None, start, _SIDE_WORK)
            if needed(solution) <= n_drawn:
                enough, most, best, best_low = drawn, n_drawn, solution, choices.low
            else:
                too_few, least = drawn, needed(solution)
            n_drawn = (least + most) // 2 if most <= n_drawable else min(2 * least, n_drawable)
        choices.low = best_low
        return best

    def _open(self, k: int | None, every_row: bool) -> None:
        """Set up the choices that meet the limits on counts, with nothing drawn yet."""
        request, pools = self.request, self.pools
        enough = k or max(self.least.sum(), request.s if is_int(request.s) else 0, self.n_rows)
        copies = int(min(request.max_copies, enough))
        self.choices = Choices(pools, copies, every_row, self.budget)
        self.forced = self.choices.low  # the rows that must appear, whatever their labels
        self.drawable = pools.sizes * (copies if every_row else 1)
        if request.min_count is not None or request.max_count is not None:
            self.choices.limit_counts(self.least, self.most)
        if request.unlabelled is not None:
            self.choices.limit_unlabelled(request.unlabelled, k)

    def _draw(self, drawn: IntArray, drawable: IntArray, n_rows: int) -> IntArray:
        """Add `n_rows` random rows to the quotas `drawn`, out of the quotas `drawable`."""
        # A priority picks the rows anyway, so chance in their label sets would be pure noise.
        allot = proportional_quotas if self.pools.cells.ranked else random_quotas
        return drawn + allot(drawable - drawn, n_rows, self.rng)

    def _take_random_share(self, n_random: int, k: int) -> IntArray | None:
        """Draw rows, and fix as many as the limits allow. Returns allowed quotas, if known."""
        drawn = self._draw(self.forced, self.drawable, n_random)
        return self._fix_drawn(drawn, k, None) if n_random else None

    def _fix_drawn(self, drawn: IntArray, k: int | None, start: IntArray | None) -> IntArray | None:
        """Require as many of the `drawn` rows as the limits allow.

        `k` and `start` are as in `Choices.best`. Returns allowed quotas, if known.
        """
        choices = self.choices
        low = np.clip(drawn, choices.low, choices.high)
        if k is not None and choices.are_plain and low.sum() <= k:
            choices.low = low
            return None
        quotas = low if start is None else np.maximum(low, start)
        if k is not None or not choices.allows(quotas):
            goal = partial(_goals.drawn_rows, drawn, self.budget)
            quotas = choices.best(goal, k, start, _SIDE_WORK).take
        choices.low = np.minimum(low, quotas)
        return quotas

    def _set_s(self, k: int, start: IntArray | None) -> IntArray | None:
        """Resolve s and require it. Returns allowed quotas, if known."""
        choices, widths, s = self.choices, self.pools.widths, self.request.s
        s = OBJECTIVES[self.request.objective] if isinstance(s, str) else s
        spare, n_left = choices.high - choices.low, k - int(choices.low.sum())
        narrowest: IntArray = choices.low + cheapest(widths, spare, n_left)
        widest: IntArray = choices.low + cheapest(-widths, spare, n_left)
        inevitable = widths @ narrowest
        if not choices.are_plain and not is_int(s) and s > 0:
            # A share is a place in the range that the limits leave, so that it can be met.
            most, fewest = (partial(_goals.carried_labels, sign, self.budget) for sign in (-1, 1))
            start = widest = choices.best(most, k, start, _SIDE_WORK).take
            narrowest = choices.best(fewest, k, start, _SIDE_WORK).take
        self.s = resolve_s(s, k, int(widths @ narrowest), int(widths @ widest))
        if s and self.s > inevitable:
            choices.limit_labels(self.s)
        return start if start is not None and widths @ start >= self.s else None

    def _objective(self, k: int) -> Goal:
        name, n_targets = self.request.objective, self.pools.targets.shape[1]
        if name == "representative":
            distance = MixDistance.of(self.pools, k, int(self.rng.integers(self.n_rows)))
            return partial(_goals.data_mix, distance, self.budget)
        of_counts = {"unfairness": Unfairness(n_targets), "proportional": Proportional()}
        return partial(_goals.even_counts, of_counts[name], self.budget)


def _check_sizes(cells: Cells) -> None:
    if len(cells.groups) * len(cells.labels) > MAX_GROUP_COUNTS:
        raise InputError(
            f"There are {len(cells.groups):,} sensitive groups and {len(cells.labels):,} labels, "
            f"whose product is over the limit of {MAX_GROUP_COUNTS:,}. Merge groups or labels."
        )


def _check_search_sizes(pools: Pools) -> None:
    if np.all(pools.widths == 1):  # classes need no search
        return
    n_sets, n_targets = pools.targets.shape
    if n_targets > MAX_LABELS:
        counted = "(label, group) pairs" if pools.cells.groups else "labels"
        raise InputError(
            f"There are {n_targets:,} {counted}, which is over the limit of {MAX_LABELS:,}. "
            "Drop or merge the rarest."
        )
    if n_sets > MAX_SETS:
        raise InputError(
            f"There are {n_sets:,} distinct label sets, which is over the limit of "
            f"{MAX_SETS:,}. Use fewer labels, or sample parts of the rows separately."
        )


def _result(
    pools: Pools, quotas: IntArray, solution: Solution, number: type, budget: Budget
) -> CoverageResult:
    """Report on the pools' quotas, with the value and the bound as that type of `number`."""
    cells, of_cells, counts = pools.cells, pools.share_out(quotas), pools.counts(quotas)
    group_counts = {}
    if cells.groups:
        shape = len(cells.groups), len(cells.labels)
        table = sparse.coo_array((counts, (pools.target_group, pools.target_label)), shape)
        group_counts = dict(zip(cells.groups, table.toarray(), strict=True))
    proven = solution.status == "optimal"
    return CoverageResult(
        status="optimal" if proven else "feasible",
        objective_value=number(solution.value),
        bound=number(solution.bound),
        unfairness=int(Unfairness(len(counts)).value(counts)),
        label_counts=cells.label_counts(of_cells),
        available_counts=cells.label_counts(cells.sizes),
        labels=tuple(cells.labels),
        group_counts=group_counts,
        stopped_by=None if proven else budget.stopped_by,
        n_rows=int(quotas.sum()),
        available_rows=int(pools.sizes.sum()),
        unlabelled_rows=int(quotas[pools.unlabelled].sum()),
        available_unlabelled_rows=int(pools.sizes[pools.unlabelled].sum()),
    )

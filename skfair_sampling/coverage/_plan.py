"""Coverage's plan: from cells and the user's options to a quota for each cell."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.cells import Cells, proportional_quotas, random_quotas
from skfair_sampling._core.parameters import check_choice, check_number, is_int, is_real
from skfair_sampling._core.related import Related
from skfair_sampling._solver.objectives import Proportional, Unfairness
from skfair_sampling._solver.problem import Budget, cheapest
from skfair_sampling._solver.solve import Solution, solve
from skfair_sampling.coverage._choices import Choices, Pools, count_limits, share_of
from skfair_sampling.coverage._goals import Goal, carried_labels, data_mix, drawn_rows, fewest_rows
from skfair_sampling.coverage._related import FlowNetwork
from skfair_sampling.coverage._result import CoverageResult
from skfair_sampling.exceptions import InfeasibleCoverageError, InputError

# Each objective, with the place in the range of s that "auto" stands for.
OBJECTIVES = {"unfairness": 0.5, "proportional": 0.0, "representative": 0.0}

# Shares of the work, for the solves that only prepare or finish the main one.
_SIDE_WORK = 0.3
_TIE_BREAK_WORK = 0.02


@dataclass(frozen=True)
class Request:
    """The sampler's options that bear on the plan, as the user gave them."""

    k: Any
    s: Any
    objective: str = "unfairness"
    random_share: float = 0.0
    min_count: Any = None
    max_count: Any = None
    unlabelled: Any = None
    max_copies: int = 1
    max_per_group: Any = None

    def check(self) -> None:
        """Refuse options that no data could make right."""
        check_number("max_copies", self.max_copies, 1, integer=True)
        check_k(self.k, self.max_copies)
        _check_s(self.s)
        _check_count("min_count", self.min_count, self.max_copies)
        _check_count("max_count", self.max_count, self.max_copies)
        if self.unlabelled is not None and not _is_count_or_share(self.unlabelled):
            raise InputError(
                "`unlabelled` must be a number of rows (an int of at least 0) or a share of the "
                f"chosen rows (a float from 0.0 to 1.0); got {self.unlabelled!r}."
            )
        if self.max_per_group is not None:
            check_number("max_per_group", self.max_per_group, 1, integer=True)
        if self.k == "min" and self.min_count is None:
            raise InputError(
                "`k='min'` finds the fewest rows that meet `min_count`, so set that too."
            )
        if self.k == "min" and not is_int(self.s) and self.s not in ("auto", 0):
            raise InputError(
                f"`s={self.s!r}` is a place in a range that depends on the number of rows, which "
                "`k='min'` leaves open. Give `s` as a number of labels, or leave it out."
            )
        check_choice("objective", self.objective, OBJECTIVES)
        check_number("random_share", self.random_share, 0, 1)


class Plan(NamedTuple):
    """The quota of each cell, and how good that choice is."""

    quotas: IntArray
    result: CoverageResult
    uncovered: list[Any]  # labels that got no row, though they have some and may have had
    # With max_per_group, picks the rows, given their priorities and a generator.
    draw: Callable[[FloatArray | None, np.random.Generator], IntArray] | None


def plan_coverage(
    cells: Cells,
    request: Request,
    budget: Budget,
    rng: np.random.Generator,
    related: tuple[IntArray, Related] | None = None,
) -> Plan:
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
    related : tuple, default=None
        For ``max_per_group``: the cell of each row, and its group.
    """
    pools = Pools.of(cells)
    planner = _Planner(pools, request, budget, rng, related)
    solution = planner.fewest() if request.k == "min" else planner.exactly_k()
    choices, quotas = planner.choices, solution.take
    if choices.network is None and request.objective != "representative":
        # The solver cannot tell rows with no positive label apart, so they are drawn at random.
        limited = pools.unlabelled & (request.unlabelled is not None)
        for alike in (limited, (pools.widths == 0) & ~limited):
            low, high = choices.low[alike], choices.high[alike]
            quotas[alike] = low + random_quotas(high - low, int((quotas[alike] - low).sum()), rng)
    result = _result(pools, solution, replace(request, s=planner.s), budget)
    wanted = np.unique(pools.target_label[planner.most > 0])
    uncovered = [cells.labels[label] for label in wanted[result.label_counts[wanted] == 0]]
    draw = None if choices.network is None else partial(choices.network.draw, quotas)
    return Plan(pools.share_out(quotas), result, uncovered, draw)


class _Planner:
    """The steps of one plan. They narrow `choices`, and set `s`."""

    def __init__(
        self,
        pools: Pools,
        request: Request,
        budget: Budget,
        rng: np.random.Generator,
        related: tuple[IntArray, Related] | None,
    ) -> None:
        self.pools, self.request, self.budget, self.rng = pools, request, budget, rng
        self.related, self.n_rows, self.s = related, int(pools.sizes.sum()), 0
        self.least, self.most = count_limits(pools, request.min_count, request.max_count)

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
        return self.choices.best(fewest_rows, None, work=work)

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
            solution = choices.best(fewest_rows, None, start, _SIDE_WORK)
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
        network = None
        if self.related is not None:
            codes, groups = self.related
            rows = pools.of_cell[codes], groups, pools.cells.kept[codes]
            network = FlowNetwork(*rows, request.max_per_group, copies, every_row)
        self.choices = Choices(pools, network, copies, every_row, self.budget)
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
            quotas = choices.best(partial(drawn_rows, drawn), k, start, _SIDE_WORK).take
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
            start = widest = choices.best(partial(carried_labels, -1), k, start, _SIDE_WORK).take
            narrowest = choices.best(partial(carried_labels, 1), k, start, _SIDE_WORK).take
        self.s = _resolve_s(s, k, int(widths @ narrowest), int(widths @ widest))
        if s and self.s > inevitable:
            choices.limit_labels(self.s)
        return start if start is not None and widths @ start >= self.s else None

    def _objective(self, k: int) -> Goal:
        """Return the goal that the user's `objective` names."""
        name, pools = self.request.objective, self.pools
        if name == "representative":
            order = np.lexsort((pools.widths, pools.group))
            return data_mix(pools.sizes, order, k, int(self.rng.integers(self.n_rows)))
        objective = Unfairness(pools.targets.shape[1]) if name == "unfairness" else Proportional()
        return lambda task: solve(task.problem, objective, task.budget, task.start)


def _result(pools: Pools, solution: Solution, request: Request, budget: Budget) -> CoverageResult:
    """Report on the pools' quotas, which `solution` holds."""
    quotas = solution.take
    number = int if request.k == "min" or request.objective == "unfairness" else float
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
        n_pairs=math.comb(len(counts), 2),
        settings=vars(request)
        | {
            "sensitive_names": cells.sensitive_names,
            "ranked": cells.ranked,
            "n_kept": int(pools.kept.sum()),
        },
    )


def check_k(k: Any, max_copies: int | None = None) -> None:
    """Refuse a k that no data could make right.

    `max_copies` is None for a sampler that has no limits, and so no copies and no ``"min"``.
    """
    if is_int(k) and k == 1:
        raise InputError(
            "The int `k=1` would choose a single row, which is rarely meant. Write "
            "`k=1.0` for all the rows."
        )
    if k >= 1 if is_int(k) else is_real(k) and 0 < k <= (max_copies or 1):
        return
    shares = " or a share of them (a float above 0 and at most 1.0)"
    if max_copies is not None:
        if isinstance(k, str) and k == "min":
            return
        most = f"`max_copies`, {max_copies:.1f}"
        shares = f", a share of them (a float above 0 and at most {most}) or 'min'"
    raise InputError(f"`k` must be a number of rows (an int of at least 2){shares}; got {k!r}.")


def resolve_k(k: Any, n_rows: int, max_copies: int | None = None) -> int:
    """Return the number of rows to choose. `max_copies` is as in `check_k`."""
    if not is_int(k):
        return max(1, round(share_of(k, n_rows)))
    copies = int(max_copies or 1)
    if k > n_rows * copies:
        copied = f", {copies} times over" if copies > 1 else ""
        more_copies = " raise `max_copies`," if max_copies else ""
        raise InputError(
            f"`k={int(k)}` is more than the {n_rows} rows there are{copied}. Lower "
            f"`k`,{more_copies} or give it as a share such as 0.5, which also fits "
            "every cross-validation fold."
        )
    return int(k)


def _check_s(s: Any) -> None:
    """Refuse an s that no data could make right."""
    if is_int(s) and s == 1:
        raise InputError(
            "The int `s=1` asks for one label in total, which is rarely meant. Write "
            "`s=1.0` for the most labels that the rows can carry, or "
            "`s=0` for no minimum."
        )
    if not (_is_count_or_share(s) or (isinstance(s, str) and s == "auto")):
        raise InputError(
            f"`s` must be 'auto', a number of labels (an int of at least 0) or a place "
            f"in their feasible range (a float from 0.0 to 1.0); got {s!r}."
        )


def _resolve_s(s: Any, k: int, low: int, high: int) -> int:
    """Return the fewest labels to carry, given that k rows carry `low` to `high`."""
    if not is_int(s):
        return low + math.ceil(share_of(s, high - low))
    if s > high:
        raise InfeasibleCoverageError(
            f"`s={int(s)}` is more than {k} rows can carry: the range is {low} to {high} "
            f"labels. Lower it, raise `k`, or give `s` as a float from "
            "0.0 to 1.0, which is always feasible."
        )
    return int(s)


def _check_count(name: str, value: Any, max_copies: int) -> None:
    """Refuse a `min_count` or `max_count` that no data could make right."""
    if value is None:
        return
    for label, limit in value.items() if hasattr(value, "items") else [(None, value)]:
        if not _is_count_or_share(limit, max_copies):
            where = f" for {label!r}" if limit is not value else ""
            raise InputError(
                f"`{name}` must be a number of rows (an int of at least 0), a share of a "
                f"label's rows (a float from 0.0 to {max_copies:.1f}), or",
                in_python=f"a dict of those by label; got {limit!r}{where}.",
                on_command_line=f"either as LABEL=N; got {limit!r}{where}.",
            )


def _is_count_or_share(value: Any, most_share: int = 1) -> bool:
    return value >= 0 if is_int(value) else is_real(value) and 0 <= value <= most_share

"""The relaxation: the best choice if rows could be taken in fractions, its prices and their bound.

Rows and prices take turns. The rows move towards the sets that are cheap at the present
prices, and the prices rise on the counts that the rows then make too high. That step is
Chambolle and Pock's (2011). The reflection, the averaging with an anchor (Halpern's) and
the restarts follow Lu and Yang (2024, arXiv:2407.16144). Between restarts only a working
set of label sets moves, which makes each step both cheaper and longer.

The bound holds for any prices, however they were found, so the iteration may stop early.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._solver.objectives import TIE, Objective, ties
from skfair_sampling._solver.problem import EPS, Budget, ChoiceProblem, cheapest, dot

# Work is counted in matrix entries touched. These are the costs of everything else.
_STEP_WORK = 35_000
_WORK_PER_SET = 6
_WORK_PER_PRICE = 20
_RESTART_STEPS = 25  # a restart costs as much as this many steps,
_RESTART_PASSES = 10  # and this many passes over the whole problem

_SHORTEST_RUN, _LONGEST_RUN = 30, 1000  # caps on the steps between restarts
_CHECK_EVERY = 10  # steps between looks at the progress
_ENOUGH_PROGRESS = 0.04  # restart once the squared step is this share of the first,
_STALLED_PROGRESS = 0.64  # or this share and growing again
_SPARE_SETS = 400  # in the working set, beside those that must move
_LIMIT_STRENGTH = 0.5  # the limits' norm, as a share of the labels'
_POWER_STEPS = 12
_NORM_MARGIN = 1.08  # the power method approaches the norm from below
_MOST_REBALANCE = 3.0  # the factor by which a restart may change the balance
_BALANCE_RANGE = 1e20  # keeps a side that has stopped moving from causing an overflow
_NEGLIGIBLE_MISS = 0.05  # rows by which a converged iterate may miss k, the limits or a count
_SUM_DEPTH = 200  # NumPy adds vectors pairwise, fewer than this many terms deep
_ROUGH = 2e-4  # the error of a rough solution, as a share of its value
_COSTLY, _COARSE = 7e8, 1e-5  # after this much work, an error of this share of the value will do


@dataclass(frozen=True)
class Iterate:
    """A fractional choice and its prices, at some point of the iteration.

    Attributes
    ----------
    take : ndarray of shape (n_sets,)
        Rows of each set. They meet k and the limits only in the end.
    counts : ndarray of shape (n_labels,)
        The label counts as the objective sees them, in which ties are exact.
    prices : ndarray of shape (n_labels,)
    limit_prices : ndarray of shape (n_limits,)
    row_price : float
        The price of k, which every row pays.
    balance : float
        The prices' step size over that of the rows, as a square root.
    """

    take: FloatArray
    counts: FloatArray
    prices: FloatArray
    limit_prices: FloatArray
    row_price: float
    balance: float


@dataclass(frozen=True)
class Certificate:
    """A lower bound, and what it costs to depart from the rows that attain it.

    Attributes
    ----------
    bound : float
        No choice has a lower value. It is infinite if there is no choice at all.
    reduced : ndarray of shape (n_sets,)
        The *reduced cost* of each set. If positive, each of its rows that is taken
        lifts the value that far above the bound. If negative, each one left out does.
    prices : ndarray of shape (n_labels,)
        The prices of the labels, which the bound rests on.
    limit_prices : ndarray of shape (n_limits,)
        What each unit between a total and its limit adds: negative for a
        lower limit, positive for an upper one.
    """

    bound: float
    reduced: FloatArray
    prices: FloatArray
    limit_prices: FloatArray

    def confine(self, capacity: IntArray, target: float) -> tuple[IntArray, IntArray]:
        """Return the least and most rows of each set in any choice of value <= `target`."""
        room = max(target - self.bound, 0.0)
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            affordable = np.floor(room / np.abs(self.reduced) * (1 + 1e-9))
        reach = np.fmin(affordable, capacity).astype(np.int64)
        low = np.where(self.reduced < 0, capacity - reach, 0)
        return low, np.where(self.reduced > 0, reach, capacity)

    def margins(self, take: IntArray | FloatArray, capacity: IntArray) -> FloatArray:
        """Return what it costs to move each set from `take`: minus infinity if part taken."""
        if_full = np.where(take >= capacity, -self.reduced, -np.inf)
        return np.where(take <= 0, self.reduced, if_full)


class Relaxation(NamedTuple):
    """The last iterate for an objective, and the best certificate met on the way.

    A *coarse* relaxation was costly, and was stopped short of the objective's precision.
    """

    objective: Objective
    iterate: Iterate
    certificate: Certificate
    is_coarse: bool = False

    def targets(self, problem: ChoiceProblem) -> tuple[IntArray, FloatArray]:
        """Return whole counts to aim for, and about what it costs each to be one row off.

        Tied labels share one target. If all are tied, any level is perfect, and the lowest that
        meets s and the relaxation's is the easiest to reach.
        """
        counts = self.iterate.counts
        targets = np.rint(counts).astype(np.int64)
        for tie in ties(counts):
            targets[tie] = round(level := counts[tie].mean())
            if len(tie) == len(counts):
                targets[tie] = max(math.floor(level + TIE), math.ceil(problem.s / len(tie)))
        return targets, np.add(*self.objective.marginals(targets)) / 2


def relax(
    problem: ChoiceProblem,
    objective: Objective,
    budget: Budget,
    work: float,
    start: Iterate | None = None,
    cutoff: float = math.inf,
    share: float = 1.0,
) -> Relaxation:
    """Iterate until the bound converges or passes `cutoff`, or `work` is spent.

    The certificate is valid however early that is.

    Parameters
    ----------
    problem, objective
        What to relax.
    budget : Budget
    work : float
        The most matrix entries to touch.
    start : Iterate, default=None
        An iterate of a problem with the same sets, labels and limits.
    cutoff : float
        A bound that is high enough to stop at.
    share : float
        Once this share of the work is spent, a rough solution will do.
    """
    iterate = start or _first_iterate(problem, objective)
    best = latest = certify(problem, objective, iterate.prices, iterate.limit_prices)
    rates = _rates(problem)
    steps_done, spent, run = 0, 0, None
    while spent < work and not budget.expired():
        working = _working_set(problem, iterate.take, latest)
        if run is None or not np.array_equal(run.working, working):
            run = _Run(problem, objective, working, rates[working])
        most_steps = min(_LONGEST_RUN, max(_SHORTEST_RUN, steps_done // 2))
        iterate, steps = run.until_restart(iterate, most_steps)
        steps_done += steps
        spent += (steps + _RESTART_STEPS) * run.step_work + _RESTART_PASSES * problem.effects.nnz
        latest = certify(problem, objective, iterate.prices, iterate.limit_prices)
        best = max(best, latest, key=lambda certificate: certificate.bound)
        budget.report("relax", throttle=True, bound=best.bound)
        if best.bound > cutoff:
            break
        miss = problem.miss(iterate.take) + abs(iterate.take.sum() - problem.k)
        if miss < _NEGLIGIBLE_MISS:
            counts = problem.base + problem.by_label @ iterate.take
            value = objective.value(counts) + problem.cost(iterate.take)
            agree = np.all(np.abs(counts - iterate.counts) < _NEGLIGIBLE_MISS)
            error = abs(value - best.bound)
            will_do = share * work < spent < work and error < _ROUGH * abs(value)
            if will_do or (agree and error < objective.precision(value)):
                break
            if spent > _COSTLY * max(budget.work_limit, 1) and error < _COARSE * abs(value):
                return Relaxation(objective, iterate, best, is_coarse=True)
        # A lone limit's price refutes it at once or never, since only its sign matters.
        elif (len(problem.limits) > 1 or steps == steps_done) and refutes(
            problem, iterate.limit_prices
        ):
            best = replace(latest, bound=math.inf)
            break
    return Relaxation(objective, iterate, best)


def _first_iterate(problem: ChoiceProblem, objective: Objective) -> Iterate:
    """Start from the same share of every set, priced by the objective's slopes there."""
    take = problem.capacity * (problem.k / problem.capacity.sum())
    counts = problem.base + problem.by_label @ take
    up, down = objective.marginals(np.rint(counts).astype(np.int64))
    prices, rates = (up - down) / 2, _rates(problem)
    row_price = -dot(rates, problem.sets @ prices + problem.costs) / rates.sum()
    price_size = max(dot(up, up), dot(down, down)) or dot(rates, (problem.costs + row_price) ** 2)
    balance = math.sqrt((price_size or 1.0) / dot(take, take / rates))
    return Iterate(take, counts, prices, np.zeros(len(problem.limits)), row_price, balance)


def _rates(problem: ChoiceProblem) -> FloatArray:
    """Return each set's relative step: long if it has many rows, short if many labels."""
    entries = problem.widths if problem.n_labels else np.diff(problem.effects.indptr)
    return np.sqrt(problem.capacity) / np.maximum(entries, 1)


def _working_set(problem: ChoiceProblem, take: FloatArray, certificate: Certificate) -> IntArray:
    """Return the sets that are part taken or mispriced, and those nearest to it."""
    margins = certificate.margins(take, problem.capacity)
    size = np.count_nonzero(margins <= 0) + _SPARE_SETS + 2 * problem.effects.shape[1]
    if size >= len(take):
        return np.arange(len(take))
    return np.flatnonzero(margins <= np.partition(margins, size)[size])


class _Run:
    """The steps from one restart to the next, on the working set.

    One matrix holds a column for each label, for each limit, and for k. Two changes of
    scale, which leave the problem as it is, let the steps be long. Each column counts
    from its mean, since k fixes the rest. And the columns of the limits and of k are
    multiplied by *gains*, so that their prices move about as fast as the labels' do.
    """

    def __init__(
        self, problem: ChoiceProblem, objective: Objective, working: IntArray, rates: FloatArray
    ) -> None:
        self.problem, self.objective = problem, objective
        self.working, self.rates = working, rates
        self.effects = problem.effects[working]
        self.by_column = self.effects.T.tocsr()
        self.means = self.by_column @ rates / rates.sum()
        self.gains, self.norm = self._gains_and_norm()
        self.step_work = (
            _STEP_WORK
            + self.effects.nnz
            + _WORK_PER_SET * len(working)
            + _WORK_PER_PRICE * len(self.means)
        )

    def until_restart(self, start: Iterate, most_steps: int) -> tuple[Iterate, int]:
        """Step until progress calls for a restart. Returns the iterate and the steps made."""
        problem, means = self.problem, self.means
        n_labels, n_sets, limits = problem.n_labels, len(self.working), problem.limits
        take = start.take.copy()
        take[self.working] = 0  # what is left stands still, and joins the base
        base = np.append(problem.base + problem.by_label @ take, limits.totals(take))
        k = problem.k - take.sum()
        capacity, costs = 1.0 * problem.capacity[self.working], problem.costs[self.working]

        row_steps = self.rates / (self.norm * start.balance)
        label_step = start.balance / self.norm
        price_steps = label_step * self.gains**2
        k_step = label_step * self.norm**2 / self.rates.sum()
        weights = 1 / np.concatenate([row_steps, price_steps, [k_step]])

        # One vector holds the rows, the prices, and what an average row costs in all.
        prices = np.concatenate([start.prices, start.limit_prices])
        mean_cost = start.row_price + dot(means, prices)
        anchor = np.concatenate([start.take[self.working], prices, [mean_cost]])
        state, stepped = anchor.copy(), np.empty_like(anchor)
        rows, prices = state[:n_sets], state[n_sets:-1]
        new_rows, new_prices = stepped[:n_sets], stepped[n_sets:-1]
        first = previous = math.inf
        for done in range(1, most_steps + 1):
            row_costs = self.effects @ prices + (costs + (state[-1] - dot(means, prices)))
            np.minimum(np.maximum(rows - row_steps * row_costs, 0), capacity, out=new_rows)
            ahead = 2 * new_rows - rows
            extra = np.add.reduce(ahead) - k
            point = prices / price_steps + base + self.by_column @ ahead - extra * means
            counts = self.objective.prox(point[:n_labels], 1 / label_step)
            point[:n_labels] -= counts
            point[n_labels:] -= np.minimum(np.maximum(point[n_labels:], limits.low), limits.high)
            np.multiply(price_steps, point, out=new_prices)
            stepped[-1] = state[-1] + k_step * extra
            change = stepped - state
            if done == 1 or done % _CHECK_EVERY == 0:
                moved = dot(change, change * weights)
                first = moved if done == 1 else first
                stalled = previous < moved <= _STALLED_PROGRESS * first
                if done > _CHECK_EVERY and (moved <= _ENOUGH_PROGRESS * first or stalled):
                    break
                previous = moved
            # Go twice as far, then back towards the anchor by a share that shrinks.
            change += stepped
            change -= anchor
            change *= done / (done + 1)
            np.add(anchor, change, out=state)

        take[self.working] = new_rows
        # Rebalance, so that rows and prices have equally far to go.
        distances = (stepped - anchor) ** 2 * weights
        ratio = (distances[n_sets:].sum() + 1e-30) / (distances[:n_sets].sum() + 1e-30)
        factor = min(max(ratio**0.25, 1 / _MOST_REBALANCE), _MOST_REBALANCE)
        iterate = Iterate(
            take=take,
            counts=counts,
            prices=new_prices[:n_labels],
            limit_prices=new_prices[n_labels:],
            row_price=stepped[-1] - dot(means, new_prices),
            balance=min(max(start.balance * factor, 1 / _BALANCE_RANGE), _BALANCE_RANGE),
        )
        return iterate, done

    def _gains_and_norm(self) -> tuple[FloatArray, float]:
        """Return the gain of each column, and the norm of the matrix with those gains."""
        is_label = np.arange(len(self.means)) < self.problem.n_labels
        label_norm = self._norm(1.0 * is_label) if is_label.any() else 0.0
        if is_label.all():
            return np.ones(len(is_label)), label_norm or 1.0
        squares: sparse.csr_array = self.by_column.power(2)
        variances = squares @ self.rates - self.means**2 * self.rates.sum()
        gains = ~is_label / np.sqrt(np.maximum(variances, self.rates.min() / 2))
        if len(self.problem.limits) > 1:
            gains /= self._norm(gains)
        limit_norm = _LIMIT_STRENGTH * label_norm or 1.0
        return is_label + limit_norm * gains, math.hypot(label_norm, limit_norm)

    def _norm(self, gains: FloatArray) -> float:
        """Estimate how far the totals move for a unit move that keeps the number of rows."""
        vector = np.sin(np.arange(1.0, len(gains) + 1) ** 2)  # any irregular start will do
        length = 1.0
        for _ in range(_POWER_STEPS):
            prices = gains * vector
            row_costs = self.effects @ prices - dot(self.means, prices)
            vector = gains * (self.by_column @ (self.rates * row_costs))
            length = math.sqrt(dot(vector, vector))
            if length < 1e-9:
                return 1.0
            vector /= length
        return _NORM_MARGIN * math.sqrt(length)


def certify(
    problem: ChoiceProblem, objective: Objective, prices: FloatArray, limit_prices: FloatArray
) -> Certificate:
    """Bound the value, given any price for each label and for each limit.

    The objective is at least ``prices @ counts`` plus its slack at those prices.
    """
    linear = certify_linear(problem, prices, limit_prices)
    slack = objective.slack(prices, problem.ceiling)
    return replace(linear, bound=linear.bound + slack)


def certify_linear(
    problem: ChoiceProblem, prices: FloatArray, limit_prices: FloatArray
) -> Certificate:
    """Bound ``prices @ counts`` plus the costs: no k rows cost less than the k cheapest.

    A choice that meets a limit is not made dearer by adding ``price * (total - limit)``,
    with the upper limit for a positive price and the lower one for a negative price.
    """
    sides = np.where(limit_prices > 0, problem.limits.high, problem.limits.low)
    is_open = np.isinf(sides)
    limit_prices, sides = np.where(is_open, 0, limit_prices), np.where(is_open, 0, sides)
    all_prices = np.concatenate([prices, limit_prices])
    row_costs = problem.effects @ all_prices + problem.costs
    take = cheapest(row_costs, problem.capacity, problem.k)
    terms = np.concatenate([prices * problem.base, -limit_prices * sides, [problem.base_cost]])
    bound = float(terms.sum()) + dot(row_costs, take)

    # A sum of m terms is off by at most m eps times the sum of their magnitudes.
    depth = _SUM_DEPTH + int(np.diff(problem.effects.indptr).max())
    magnitude = (
        float(np.abs(terms).sum())
        + dot(np.abs(all_prices), problem.reach)
        + float(np.abs(problem.costs).max()) * problem.k
    )
    dearest_taken = row_costs[take > 0].max(initial=row_costs.min())
    error = 2 * EPS * depth * magnitude
    return Certificate(bound - error, row_costs - dearest_taken, prices, limit_prices)


def refutes(problem: ChoiceProblem, limit_prices: FloatArray) -> bool:
    """Tell whether these prices prove that no choice meets the limits.

    With no costs every choice has the value 0, so a bound above 0 leaves none.
    """
    return certify_linear(problem.costless, np.zeros(0), limit_prices).bound > 0

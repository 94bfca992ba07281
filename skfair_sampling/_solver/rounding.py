"""Turn a fractional choice into whole rows: quickly by chance, or with care by passing messages."""

import numpy as np
from scipy.special import expit, logit

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray
from skfair_sampling._solver.problem import Budget, ChoiceProblem, cheapest, dot
from skfair_sampling._solver.relaxation import Relaxation

_SHARPNESS = 4.0  # minus the log odds of a typical count being one row off its target
_VARIETY = 2  # each try is up to this many times sharper or softer
_HOPELESS_ODDS = 6  # a set whose reduced cost gives it worse log odds than this stays as it is
_HOPELESS_ODDS_OF_COSTS = 1.5  # with no labels, reduced costs are most of the gap
_LEAST_DOUBT = 0.05  # the least chance, to begin with, of rounding a set the other way
_NOISE = 0.3  # on the first log odds, so that each try differs
_HUMILITY = 0.3  # of the counts' mean squared error, which is added to their variances
_STEP = 0.7  # the share of a new message that is taken up; all of it would oscillate
_MOST_HOLD = 1.5  # the greatest weight of a set's earlier opinion in its next
_MOST_ROUNDS = 300
_ROUND_WORK, _PASSES_PER_ROUND = 80_000, 6  # a round's cost: a fixed part, and matrix products
_BULK_SHARE = 4  # one trade makes up at most a quarter of what a limit is missed by
_MOST_TRIED = 50_000  # sets, to mend one limit


def round_take(
    problem: ChoiceProblem, take: FloatArray, reduced: FloatArray, rng: np.random.Generator
) -> IntArray:
    """Return whole numbers near `take` that sum to k and fit the capacities.

    A lone one-sided limit, such as s, is met if any choice meets it. Several limits are
    mended one by one. What they are still missed by is left to `search.improve`.

    Parameters
    ----------
    problem : ChoiceProblem
    take : ndarray of shape (n_sets,)
        Fractional rows of each set.
    reduced : ndarray of shape (n_sets,)
        Reduced costs, which say where to add or drop rows that are still missing or over.
    rng : Generator
        Decides which fractions round up.
    """
    # Systematic sampling keeps the sum, and by width it nearly keeps the labels too.
    order = np.lexsort((rng.random(len(take)), np.diff(problem.effects.indptr)))
    whole = np.floor(take + 1e-9).astype(np.int64)
    running = np.floor(np.cumsum((take - whole)[order]) + rng.random())
    whole[order] += np.diff(running, prepend=0).astype(np.int64)
    whole = _with_k_rows(problem, np.clip(whole, 0, problem.capacity), reduced)
    if not problem.miss(whole):
        return whole
    if len(problem.limits) > 1:
        return min(whole, _mend(problem, whole, reduced), key=problem.miss)
    limits = problem.limits
    amounts = limits.matrix.toarray().ravel().astype(np.int64)
    if amounts @ whole < limits.low[0]:
        return _raise_total(amounts, int(limits.low[0]), whole, problem.capacity, reduced)
    return _raise_total(-amounts, -int(limits.high[0]), whole, problem.capacity, reduced)


def _mend(problem: ChoiceProblem, take: IntArray, reduced: FloatArray) -> IntArray:
    """Add or drop rows for each limit that is missed, and then restore k.

    A move never takes another limit out of its range, unless k cannot be restored otherwise.
    So lower limits alone are always met, if there are enough other rows to drop.
    """
    limits, take = problem.limits, take.copy()
    by_set, by_limit, totals = limits.matrix, limits.matrix.tocsc(), limits.totals(take)

    def move(sign: int, sets: IntArray, effects: FloatArray, missing: float) -> None:
        """Add or drop the cheapest rows of `sets`, until their `effects` make up `missing`."""
        spare = (problem.capacity[sets] - take[sets] if sign > 0 else take[sets]) * (effects > 0)
        usable = np.flatnonzero(spare)
        for place in usable[np.argsort(sign * reduced[sets[usable]], kind="stable")[:_MOST_TRIED]]:
            if missing <= 0:
                return
            entries = slice(*by_set.indptr[sets[place] : sets[place] + 2])
            touched, amounts = by_set.indices[entries], sign * by_set.data[entries]
            sides = np.where(amounts > 0, limits.high[touched], limits.low[touched])
            room = np.floor((sides - totals[touched]) / amounts).min(initial=spare[place])
            rows = int(max(min(room, -(-missing // effects[place])), 0))
            take[sets[place]] += sign * rows
            totals[touched] += rows * amounts
            missing -= rows * effects[place]

    for limit in np.flatnonzero(limits.misses(totals)):
        entries = slice(*by_limit.indptr[limit : limit + 2])
        for sign in (1, -1):
            short, over = limits.low[limit] - totals[limit], totals[limit] - limits.high[limit]
            if max(short, over) > 0:
                effects = (sign if short > 0 else -sign) * by_limit.data[entries]
                move(sign, by_limit.indices[entries], effects, max(short, over))
    extra = int(take.sum()) - problem.k
    move(-1 if extra > 0 else 1, np.arange(len(take)), np.ones(len(take)), abs(extra))
    return _with_k_rows(problem, take, reduced)


def _with_k_rows(problem: ChoiceProblem, take: IntArray, reduced: FloatArray) -> IntArray:
    """Drop the dearest rows, or add the cheapest, until there are k."""
    extra = int(take.sum()) - problem.k
    if extra > 0:
        return take - cheapest(-reduced, take, extra)
    return take + cheapest(reduced, problem.capacity - take, -extra) if extra else take


def _raise_total(
    amounts: IntArray, wanted: int, take: IntArray, capacity: IntArray, reduced: FloatArray
) -> IntArray:
    """Trade rows until ``amounts @ take >= wanted``, the cheapest for a unit gained first."""
    while (missing := wanted - int(amounts @ take)) > 0:
        out = _cheapest_of_each(amounts, -reduced, take > 0)
        into = _cheapest_of_each(amounts, reduced, take < capacity)
        gains = amounts[into] - amounts[out][:, None]
        if not np.any(gains > 0):
            break
        costs = (reduced[into] - reduced[out][:, None]) / np.clip(gains, 1, missing)
        i, j = np.unravel_index(np.argmin(np.where(gains > 0, costs, np.inf)), gains.shape)
        leaving = take * (amounts == amounts[out[i]])
        entering = (capacity - take) * (amounts == amounts[into[j]])
        rows = min(max(missing // (_BULK_SHARE * gains[i, j]), 1), leaving.sum(), entering.sum())
        take = take - cheapest(-reduced, leaving, rows) + cheapest(reduced, entering, rows)
    return take


def _cheapest_of_each(amounts: IntArray, costs: FloatArray, allowed: BoolArray) -> IntArray:
    """Return the cheapest allowed set for each distinct amount."""
    candidates = np.flatnonzero(allowed)
    by_cost = candidates[np.argsort(costs[candidates], kind="stable")]
    return by_cost[np.unique(amounts[by_cost], return_index=True)[1]]


def pass_messages(
    problem: ChoiceProblem, guide: Relaxation, budget: Budget, rng: np.random.Generator, work: float
) -> FloatArray:
    """Return rows of each set with few fractions left, whose errors cancel in the label counts.

    Each set has a chance of being rounded up. From those chances, each count is about normal, and
    tells its sets how far it is from its target. The sets revise their chances, and hold on to
    their earlier opinion ever more firmly, until all have decided. This is approximate message
    passing (Rangan, 2011) with reinforcement (Braunstein and Zecchina, 2006).

    Parameters
    ----------
    problem : ChoiceProblem
    guide : Relaxation
        What to round. Its reduced costs are the sets' own preferences.
    budget : Budget
    rng : Generator
        Makes each try differ.
    work : float
        In matrix entries touched.
    """
    fractional, certificate = guide.iterate.take, guide.certificate
    targets, stiffness = guide.targets(problem)
    stiffness = np.append(stiffness, np.abs(certificate.limit_prices))
    sharpness = (
        _SHARPNESS
        * _VARIETY ** rng.uniform(-1, 1)
        / (np.sqrt(dot(stiffness, stiffness) / max(len(stiffness), 1)) or 1)
    )
    hopeless = _HOPELESS_ODDS if problem.n_labels else _HOPELESS_ODDS_OF_COSTS
    is_open = sharpness * np.abs(certificate.reduced) < hopeless
    floor = np.where(is_open, np.minimum(fractional, problem.capacity - 1), fractional + 0.5)
    floor = floor.astype(np.int64)
    rest, movable = problem.between(floor, floor + is_open)
    dislike = sharpness * certificate.reduced[movable]

    # A column is a label or a limit. A limit that has a price should be met with nothing to spare.
    limits, prices = rest.limits, certificate.limit_prices
    low = np.append(targets - rest.base, np.where(prices > 0, limits.high, limits.low))
    high = np.append(targets - rest.base, np.where(prices < 0, limits.low, limits.high))
    leeway = 1 / (2 * sharpness * stiffness + 1e-9)  # the variance that a column may keep
    leeway[rest.n_labels :] = np.minimum(leeway[rest.n_labels :], 1 / _SHARPNESS)
    says = (np.arange(len(low)) < (rest.n_labels or len(low))) / leeway  # in the mean error
    by_set, squares = rest.effects, rest.effects.power(2)
    by_column, squares_by_column = by_set.T.tocsr(), squares.T.tocsr()

    n_rounds = min(_MOST_ROUNDS, int(work / (_ROUND_WORK + _PASSES_PER_ROUND * by_set.nnz)))
    odds = logit(np.clip((fractional - floor)[movable], _LEAST_DOUBT, 1 - _LEAST_DOUBT))
    odds += _NOISE * rng.normal(size=len(odds))
    chances, pulls, row_pull = expit(odds), np.zeros(len(low)), 0.0
    first_doubt = dot(chances, 1 - chances)
    for done in range(n_rounds):
        doubts = chances * (1 - chances)
        doubt = np.add.reduce(doubts)
        if doubt < 0.5 or budget.expired():
            break
        # Since k is fixed, each column counts from its mean, as in the relaxation.
        means = by_column @ doubts / doubt
        variances = np.maximum(squares_by_column @ doubts - means**2 * doubt, 0)
        # What each total would be, had its sets not heard from it (the Onsager correction).
        totals = by_column @ chances - means * (chances.sum() - rest.k) - variances * pulls
        errors = np.clip(totals, low, high) - totals
        variances += leeway + _HUMILITY * dot(errors**2, says) / (says.sum() or 1)
        firmness = (errors != 0) / variances
        pulls += _STEP * (errors * firmness - pulls)

        inertia = squares @ firmness - 2 * (by_set @ (firmness * means)) + dot(firmness, means**2)
        heard = by_set @ pulls - dot(means, pulls) + inertia * (chances - 0.5) + row_pull - dislike
        # The sets hold on to their opinions just so much that their doubt runs out on time.
        planned = first_doubt * (1 - done / n_rounds) ** 3
        hold = min(max(1 + np.log(doubt / planned), 0), _MOST_HOLD)
        odds += _STEP * (heard + (hold - 1) * odds)
        shift = np.clip((rest.k - expit(odds).sum()) / (doubt + 1), -1, 1)  # towards k rows
        odds, row_pull = odds + shift, row_pull + shift
        chances = expit(odds)
    take = floor.astype(float)
    take[movable] += chances
    return take

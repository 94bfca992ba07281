"""The exact stage: CBC finds a better choice among the undecided sets, or rules one out."""

import math
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._solver.cbc import COST_TOLERANCE, affordable_nodes, optimize
from skfair_sampling._solver.objectives import Objective
from skfair_sampling._solver.problem import Budget, ChoiceProblem, cheapest
from skfair_sampling._solver.relaxation import Relaxation

_MOST_REWRITES = 6
_REWRITE_WORK = 0.7  # of the program's before it, so that all stay within a multiple of the first
_FEWEST_NODES = 40  # a program that cannot afford these is not started
_TRUSTED_ROWS = 1_000_000  # undecided rows, past which CBC's tolerances could hide a gain
_WINDOW = 1000  # the largest offset of a set, in a search that claims no proof


def prove(
    problem: ChoiceProblem,
    objective: Objective,
    take: IntArray,
    root: Relaxation,
    budget: Budget,
    work: float,
) -> tuple[IntArray, float]:
    """Look for a better choice than `take`, among all that the prices leave possible.

    The program's costs never exceed the objective, and equal it near the relaxation's
    optimum. If its solution strays further, it is written again to be exact there too.

    Parameters
    ----------
    problem, objective
        What to solve.
    take : ndarray of shape (n_sets,)
        The best choice so far. If it misses a limit, any that meets them is better.
    root : Relaxation
        The relaxation of this very problem.
    budget : Budget
    work : float
        For the first program, as `cbc.affordable_nodes` counts it. Each rewrite gets less.

    Returns
    -------
    take : ndarray of shape (n_sets,)
        The best choice.
    bound : float
        A lower bound: minus infinity if nothing was learnt, infinity if there is no choice.
    """

    def value_if_allowed(choice: IntArray) -> float:
        return objective.of_choice(problem, choice) if problem.allows(choice) else math.inf

    guesses, bound, scale = [root.iterate.counts], -math.inf, objective.scale
    for _ in range(_MOST_REWRITES):
        step = objective.resolution(objective.of_choice(problem, take))
        cutoff = value_if_allowed(take) - step / 2
        low, high = root.certificate.confine(problem.capacity, cutoff)
        n_left, n_spare = problem.k - int(low.sum()), int(high.sum()) - problem.k
        if min(n_left, n_spare) <= 0 or np.count_nonzero(high > low) == 1:  # one candidate at most
            only = low + cheapest(np.zeros(len(low)), high - low, n_left)
            take = min(take, only, key=value_if_allowed)
            return take, min(cutoff, value_if_allowed(take))
        low, high = np.maximum(low, high - n_spare), np.minimum(high, low + n_left)

        # Each undecided row may hide a gain as large as CBC's tolerance on costs.
        trusted = (high - low).sum() <= min(_TRUSTED_ROWS, scale * step / (10 * COST_TOLERANCE))
        origin = np.clip(take, low, high)
        if not trusted:
            low, high = np.maximum(low, origin - _WINDOW), np.minimum(high, origin + _WINDOW)
        rest, undecided = problem.between(low, high)
        n_rows = 1 + rest.effects.shape[1]
        n_coefficients = rest.effects.nnz + 2 * len(undecided) + 2 * rest.n_labels
        if affordable_nodes(n_rows, n_coefficients, work) < _FEWEST_NODES:
            break
        program = _program(rest, (origin - low)[undecided], scale)
        terms = objective.terms(program["counts"], guesses)
        nodes = affordable_nodes(n_rows + terms.n_rows, n_coefficients + terms.n_coefficients, work)
        if nodes < _FEWEST_NODES:
            break
        constant = terms.constant + scale * problem.cost(origin)
        outcome = optimize(
            program | terms.arguments,
            budget,
            nodes=nodes,
            gap=scale * step / 4,
            cutoff=scale * cutoff - constant,
        )
        found = None
        if outcome.values is not None:
            found = low.copy()
            found[undecided] += outcome.values
            if not problem.allows(found):
                break
            take = min(take, found, key=value_if_allowed)
        settled = outcome.finished and (found is None or terms.is_exact(problem.counts(found)))
        if not trusted:
            budget.past_precision |= settled
        elif settled:
            return take, value_if_allowed(take) - step / 2
        else:
            bound = max(bound, (outcome.bound + constant) / scale - step / 2)
        if found is None or settled or not outcome.finished:
            break
        guesses.append(problem.counts(found).astype(float))
        work *= _REWRITE_WORK
    return take, bound


def _program(problem: ChoiceProblem, likely: IntArray, scale: float) -> dict[str, Any]:
    """Return the arguments of `integer_program.fairer_coverage`, but for the objective's.

    `likely` is a good choice. The costs of the rows count from it, and are multiplied by `scale`.
    """
    subsets = np.column_stack([0 * likely, likely, problem.capacity])
    by_label, by_limit = problem.sets.tocsc(), problem.limits.matrix.tocsc()
    limits = []
    for limit, (low, high) in enumerate(zip(problem.limits.low, problem.limits.high, strict=True)):
        entries = slice(*by_limit.indptr[limit : limit + 2])
        sets, amounts = by_limit.indices[entries], by_limit.data[entries]
        if not len(sets):  # no undecided set can mend this limit, but CBC needs a term
            sets, amounts = np.zeros(1, dtype=int), np.zeros(1)
        ends = amounts * problem.capacity[sets]
        if ends[ends < 0].sum() < low and limit != problem.s_limit:
            limits.append((sets, amounts, ">", low))
        if ends[ends > 0].sum() > high:
            limits.append((sets, amounts, "<", high))
    holders = np.split(by_label.indices, by_label.indptr[1:])[:-1]
    return {
        "subsets": subsets,
        "C": [[(1, [subset]) for subset in sets.tolist()] for sets in holders],
        "k": problem.k,
        "s": problem.s,
        "counts": np.column_stack([problem.counts(take) for take in subsets.T]),
        "kept": problem.base,
        "pairs": [],
        "slopes": [],
        "limits": limits,
        "costs": np.column_stack([scale * problem.costs, likely]),
    }

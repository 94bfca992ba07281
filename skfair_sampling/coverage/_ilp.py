"""The exact stage: the folded ILP, over the sets that the bound leaves undecided."""

import math

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling.coverage._bound import Certificate
from skfair_sampling.coverage._budget import Budget
from skfair_sampling.coverage._cbc import Program, optimize
from skfair_sampling.coverage._objective import Objective
from skfair_sampling.coverage._problem import Problem

_LARGEST = 20_000  # coefficients; past this CBC seldom gains on the swaps
_ROUNDS = 6


def prove(
    problem: Problem,
    objective: Objective,
    take: IntArray,
    relaxed_counts: FloatArray,
    certificate: Certificate,
    budget: Budget,
    work: float,
) -> tuple[IntArray, float]:
    """Look for a better solution than `take`. Return the best, and a lower bound.

    The program's costs never exceed the objective, and equal it near the relaxation's
    optimum. If its solution strays further, it is written again to be exact there too.
    `work` is in nodes times coefficients.
    """
    guesses = [relaxed_counts]
    bound = -math.inf
    largest = _LARGEST * math.sqrt(max(budget.work_limit, 1))
    for _ in range(_ROUNDS):
        value = objective.value(problem.counts(take))
        step = objective.resolution(value)
        low, high = certificate.confine(problem.capacity, value - step / 2)
        rest, free = problem.between(low, high)
        if not 0 < rest.k < rest.capacity.sum():  # one candidate at most is left
            only = low if rest.k <= 0 else high
            if problem.allows(only) and objective.value(problem.counts(only)) < value:
                take, value = only, objective.value(problem.counts(only))
            return take, value - step / 2
        size = rest.sets.nnz + 3 * len(free) + objective.size(relaxed_counts)
        if size > min(largest, work) or budget.expired():
            break
        program, counts = _write(rest)
        is_exact = objective.write(program, counts, guesses)
        budget.report("ILP", variables=len(program.variables), rows=len(program.rows))
        outcome = optimize(
            program,
            budget,
            nodes=math.ceil(work / program.size),
            gap=objective.scale * step * 0.49,
            cutoff=objective.scale * (value - step / 2),
        )
        if outcome.values is None:
            margin = 0 if outcome.finished else step / 10
            return take, max(bound, outcome.bound / objective.scale - margin)
        found = low.copy()
        found[free] += np.rint(outcome.values[: len(free)]).astype(np.int64)
        if not problem.allows(found):
            break
        found_counts = problem.counts(found)
        found_value = objective.value(found_counts)
        if found_value < value:
            take = found
        if outcome.finished and is_exact(found_counts):
            return take, min(value, found_value) - step / 2
        bound = max(bound, outcome.bound / objective.scale - step / 2)
        if not outcome.finished:
            break
        guesses.append(found_counts.astype(float))
    return take, bound


def _write(problem: Problem) -> tuple[Program, range]:
    """Write the constraints. Returns the program and its label-count variables."""
    program = Program()
    take = program.add(0, problem.capacity, integer=True)
    counts = program.add(problem.base, problem.ceiling, integer=True)
    program.require(take, np.ones(len(take)), "=", problem.k)
    program.require(take, problem.widths, ">", problem.s)
    by_label = problem.sets.tocsc()
    for label, holders in enumerate(np.split(by_label.indices, by_label.indptr[1:-1])):
        factors = (1, *-np.ones(len(holders)))
        program.require((counts[label], *holders), factors, "=", problem.base[label])
    return program, counts

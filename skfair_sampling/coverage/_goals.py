"""What the planner may ask the solver for. Each goal is a function of a `Part`."""

from dataclasses import replace

import numpy as np

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._solver.budget import Budget
from skfair_sampling._solver.objective import CostsAlone, Objective
from skfair_sampling._solver.row_costs import fewest_rows, keep_most, minimise_rising
from skfair_sampling._solver.solve import Solution, solve
from skfair_sampling.coverage._choices import Part
from skfair_sampling.coverage._representative import MixDistance


def even_counts(objective: Objective, budget: Budget, part: Part) -> Solution:
    """Minimise an objective of the label counts."""
    return solve(part.problem, objective, budget, part.start)


def data_mix(distance: MixDistance, budget: Budget, part: Part) -> Solution:
    """Stay near the data's mix of label sets."""
    cost = distance.beyond(part.chosen, part.undecided)
    centre = np.clip(cost.even - cost.chosen, 0, part.problem.capacity)
    solution = minimise_rising(part.problem, cost, centre, budget, part.start)
    return replace(solution, bound=max(solution.bound, 0.0))


def carried_labels(sign: int, budget: Budget, part: Part) -> Solution:
    """Carry the fewest labels, for a `sign` of 1, or the most, for -1."""
    problem = part.problem.with_costs_alone(sign * part.problem.widths)
    return solve(problem, CostsAlone(whole=True), budget, part.start)


def drawn_rows(drawn: IntArray, budget: Budget, part: Part) -> Solution:
    """Keep as many as can be of the `drawn` quotas."""
    wanted = np.maximum(drawn - part.chosen, 0)[part.undecided]
    return keep_most(part.problem, wanted, budget, part.start, any_k=part.any_k)


def few_rows(budget: Budget, part: Part) -> Solution:
    """Take the fewest rows. The value and the bound count the chosen ones too."""
    solution = fewest_rows(part.problem, budget, part.start)
    n_chosen = int(part.chosen.sum())
    return replace(solution, value=solution.value + n_chosen, bound=solution.bound + n_chosen)

"""The rules that leave a model's decisions as they are."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.stored import Stored
from skfair_sampling.classifiers._fair.rules.cutoffs import Cutoffs, lead_of, top_cutoff
from skfair_sampling.classifiers._fair.rules.problem import Evidence, RuleProblem


@dataclass(frozen=True)
class MostLikely(Stored):
    """Give each row the class with its highest score."""

    def decide(self, evidence: Evidence) -> IntArray:
        """Return each row's class."""
        return evidence.scores.argmax(axis=1)

    def margin(self, evidence: Evidence, column: int) -> FloatArray:
        """Return each row's distance from a tie."""
        scores = evidence.scores
        lead, _ = lead_of(scores, column)
        return lead - scores.mean(axis=1) if scores.shape[1] == 2 else lead


@dataclass(frozen=True)
class ModelDecisions(Stored):
    """Keep what the model's own ``predict`` gives, which need not follow its highest score."""

    nearest: MostLikely | Cutoffs  # the rule on the scores that comes nearest to those decisions

    @classmethod
    def of(cls, problem: RuleProblem) -> Self:
        """Find where the model draws its line, from its decisions in `problem`."""
        evidence, column = problem.evidence, problem.held[0]
        follows = np.array_equal(evidence.decisions, MostLikely().decide(evidence))
        if follows or len(problem.held) > 1:
            return cls(MostLikely())
        return cls(top_cutoff(problem, problem.shares(evidence.decisions)[column]))

    def decide(self, evidence: Evidence) -> IntArray:
        """Return each row's class."""
        return evidence.decisions

    def margin(self, evidence: Evidence, column: int) -> FloatArray:
        """Return each row's distance from the model's line, on the side of its decision."""
        distance = np.abs(self.nearest.margin(evidence, column))
        return np.where(evidence.decisions == column, distance, -distance)

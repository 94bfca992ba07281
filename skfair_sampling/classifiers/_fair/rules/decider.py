"""The rules of a whole outcome: one for a vector of classes, or one for each label."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.stored import Stored
from skfair_sampling.classifiers._fair.rules.beliefs import Beliefs
from skfair_sampling.classifiers._fair.rules.cutoffs import Cutoffs
from skfair_sampling.classifiers._fair.rules.problem import Evidence, Rule
from skfair_sampling.classifiers._fair.rules.untreated import ModelDecisions, MostLikely


class Readings(NamedTuple):
    """What the models say of some rows, for all classes or labels."""

    scores: FloatArray  # (n_rows, n_columns)
    decisions: IntArray | None  # the model's own: (n_rows,) classes, or a 0/1 matrix of labels
    group: IntArray | None  # (n_rows,); None for a blind rule
    inferred: FloatArray | None  # for a blind rule, the output of the model of the groups

    def evidence(self, key: int, is_matrix: bool, are_probabilities: bool) -> Evidence:
        """Return the evidence for one decision. A label's classes are no and yes."""
        if not is_matrix:
            return Evidence(self.scores, self.group, self.decisions)
        scores = np.column_stack([are_probabilities - self.scores[:, key], self.scores[:, key]])
        decisions = None if self.decisions is None else self.decisions[:, key]
        return Evidence(scores, self.group, decisions)


@dataclass(frozen=True)
class Decider(Stored):
    """Turns a model's scores into decisions."""

    rules: dict[int, Rule]  # by label; a vector of classes has one, under 0
    beliefs: dict[int, Beliefs]  # likewise, for the rules that read them
    is_matrix: bool
    are_probabilities: bool
    n_columns: int

    @property
    def reads_decisions(self) -> bool:
        """Whether some rule keeps the model's own decisions."""
        return any(isinstance(rule, ModelDecisions) for rule in self.rules.values())

    def _each(self, readings: Readings) -> Iterator[tuple[Rule, Evidence]]:
        """Yield the rule and the evidence of each decision."""
        for key in range(self.n_columns if self.is_matrix else 1):
            evidence = readings.evidence(key, self.is_matrix, self.are_probabilities)
            if key in self.beliefs:
                evidence = self.beliefs[key].add_to(evidence, readings.inferred)
            yield self.rules.get(key, MostLikely()), evidence

    def decide(self, readings: Readings) -> IntArray:
        """Return each row's class as a column of the scores, or a 0/1 matrix of labels."""
        decisions = [rule.decide(evidence) for rule, evidence in self._each(readings)]
        return np.column_stack(decisions) if self.is_matrix else decisions[0]

    def margins(self, readings: Readings, classes: list[int]) -> FloatArray:
        """Return each row's distance above the cut-off of each label, or of each of `classes`."""
        columns = []
        for rule, evidence in self._each(readings):
            decided = rule.decide(evidence)
            for column in [1] if self.is_matrix else classes:
                margin = rule.margin(evidence, column)
                # A row that ties with the cut-off, and is refused, is just below it.
                below = np.minimum(margin, -np.finfo(float).tiny)
                columns.append(np.where(decided == column, np.maximum(margin, 0), below))
        return np.column_stack(columns)

    def thresholds(self, n_groups: int) -> FloatArray:
        """Return each group's threshold, and each label's, if the rules are no prices."""
        two_classes = self.is_matrix or self.n_columns == 2
        usual = 0.5 if two_classes and self.are_probabilities else 0.0
        found = np.full((n_groups, self.n_columns if self.is_matrix else 1), usual)
        for key, rule in self.rules.items():
            cutoffs = rule.nearest if isinstance(rule, ModelDecisions) else rule
            if isinstance(cutoffs, Cutoffs):
                found[:, key] = cutoffs.thresholds
        return found if self.is_matrix else found[:, 0]

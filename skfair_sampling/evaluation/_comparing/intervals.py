"""Intervals for a mean over cross-validation folds, and for a metric of their pooled rows."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import stats

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.containers import column_at
from skfair_sampling._core.predictions import Outcomes
from skfair_sampling._core.rates import RATES, row_kinds
from skfair_sampling._core.registry import GROUP_METRICS
from skfair_sampling._core.sensitive import Groups
from skfair_sampling.evaluation._audit.estimates import Estimate, Sample
from skfair_sampling.evaluation._audit.rates import estimate_rate
from skfair_sampling.evaluation._measures.disparity import MOST_GROUPS, Disparity
from skfair_sampling.evaluation._measures.measure import (
    OVERLAP,
    UNDEFINED,
    Measure,
    RunningSum,
    difference,
    f1_from_overlap,
    measure_of,
    widened,
    zero_if_undefined,
)
from skfair_sampling.metrics._scorers import Scorer
from skfair_sampling.model_selection._inner import Split

ALPHA = 0.05  # the chance that an interval misses
_MOST_PAIRS = 20 * MOST_GROUPS**2  # of sensitive groups, over all labels


def interval(values: Any, test_to_train: float) -> dict[str, float]:
    """Summarise fold scores, leaving out those that are NaN.

    Folds share training rows, so their scores are correlated and the usual t interval
    is too narrow. Nadeau and Bengio (2003) add the ratio of test to training rows to
    the 1 / n of the variance.
    """
    values = np.asarray(values, dtype=float)
    values = values[np.isfinite(values)]
    n = len(values)
    mean = float(values.mean()) if n else math.nan
    deviation = reach = math.nan
    if n > 1:
        deviation = float(values.std(ddof=1))
        reach = _reach(deviation**2, n, test_to_train)
    return {"mean": mean, "std": deviation, "low": mean - reach, "high": mean + reach, "splits": n}


def _reach(variance: float, n_splits: int, test_to_train: float) -> float:
    """Return how far the interval of a mean reaches, given the `variance` of the folds."""
    error = math.sqrt(variance * (1 / n_splits + test_to_train))
    return float(stats.t.isf(ALPHA / 2, n_splits - 1)) * error


def ratio_of_sizes(splits: list[Split]) -> float:
    """Return the ratio of test rows to training rows."""
    return sum(len(test) for _, test in splits) / sum(len(train) for train, _ in splits)


class PooledIntervals:
    """The intervals of one of our scorers on the pooled rows.

    They are those of `evaluate`, for the rows. But each split has a model of its own, so whatever
    the splits vary beyond what their rows explain is added, as `interval` would count it.

    Parameters
    ----------
    scorer : Scorer
        What is measured.
    groups : Groups or None
        The sensitive groups of the pooled rows, if the scorer compares any.
    baseline : Outcomes
        The pooled truth, and the decisions that differences are taken from.
    splits : list of pairs
        The training and test rows of each split. The test rows were pooled in this order.
    draw : ndarray of shape (n_rows,)
        Numbers the sets of related rows, before pooling.
    """

    def __init__(
        self,
        scorer: Scorer,
        groups: Groups | None,
        baseline: Outcomes,
        splits: list[Split],
        draw: IntArray,
    ) -> None:
        self.scorer, self.metric = scorer, GROUP_METRICS.get(scorer.name.removeprefix("neg_"))
        tests = [test for _, test in splits]
        rows, self.counted = np.concatenate(tests), baseline.weights > 0
        self.test_to_train, self.repeats = ratio_of_sizes(splits), len(rows) / len(np.unique(rows))
        group: Any = np.zeros(len(rows), dtype=np.intp) if groups is None else groups.codes
        if groups and self.metric and self.metric.by_class and scorer.unprivileged is not None:
            group = groups.matching(scorer.unprivileged, all_rows=False)[group]
        present, group = np.unique(group[self.counted], return_inverse=True)
        weights = baseline.weights[self.counted] / baseline.weights.max()
        split = np.repeat(np.arange(len(tests)), list(map(len, tests)))
        self.samples = [  # with related rows as the draws, and with whole splits
            Sample(group, len(present), weights if np.ptp(weights) else None, of[self.counted])
            for of in (draw[rows], split)
        ]
        self.baseline, self.of_baseline = baseline, self._figures(baseline)

    def of(self, outcomes: Outcomes) -> tuple[tuple[float, float], tuple[float, float]]:
        """Return the interval of an estimator's score, and that of its lead over the baseline."""
        figures = self.of_baseline if outcomes is self.baseline else self._figures(outcomes)
        alone = self._over_splits(*(f.measure if isinstance(f, Disparity) else f for f in figures))
        paired = self._over_splits(*map(_minus, figures, self.of_baseline))
        if self.scorer.name.startswith("neg_"):
            return alone.subtracted_from(0).ends(-1, 0), paired.subtracted_from(0).ends(-1, 1)
        return alone.ends(0, 1), paired.ends(-1, 1)

    def _over_splits(self, by_draw: Measure, by_split: Measure) -> Measure:
        """Widen a measure by what the splits' models add to the error of the rows."""
        n_splits = len(by_split.influence)
        if n_splits < 2 or not by_draw.is_defined:
            return by_draw
        seen = n_splits**2 * np.var(by_split.influence, ddof=1)
        explained = n_splits * (by_draw.influence @ by_draw.influence) / self.repeats
        return widened(by_draw, _reach(max(0.0, seen - explained), n_splits, self.test_to_train))

    def _figures(self, outcomes: Outcomes) -> list[Measure | Disparity]:
        return [self._figure(outcomes, sample) for sample in self.samples]

    def _figure(self, outcomes: Outcomes, sample: Sample) -> Measure | Disparity:
        if self.scorer.name == "macro_f1":
            total = RunningSum(ALPHA)
            for kinds in self._kinds(outcomes, range(len(outcomes.names))):
                f1 = f1_from_overlap(measure_of(estimate_rate(sample, kinds, OVERLAP), ALPHA))
                # As in scikit-learn, an absent label scores 0, and an absent class is left out.
                total.add(zero_if_undefined(f1) if outcomes.is_matrix else f1)
            return total.mean()
        if self.metric is None:
            errors = measure_of(self._errors(outcomes, sample), ALPHA)
            return errors.subtracted_from(1) if self.scorer.name == "accuracy" else errors
        if not self.metric.by_class:
            columns, rates = [0], iter([self._errors(outcomes, sample)])
        else:
            outcomes, columns = outcomes.counting(self.scorer.pos_label)
            rates = (
                estimate_rate(sample, kinds, RATES[rate])
                for kinds in self._kinds(outcomes, columns)
                for rate in self.metric.rates
            )
        if len(columns) * sample.n_groups**2 > _MOST_PAIRS:
            return UNDEFINED
        return Disparity(list(rates), self.metric.is_ratio, ALPHA)

    def _kinds(self, outcomes: Outcomes, columns: Any) -> Iterator[IntArray]:
        """Yield the kind of each row, for one label after another."""
        kinds = row_kinds(outcomes.true, outcomes.predicted, outcomes.unknown).tocsc()
        for column in columns:
            yield column_at(kinds, column)[self.counted]

    def _errors(self, outcomes: Outcomes, sample: Sample) -> Estimate:
        """Estimate the share of rows with any wrong label."""
        wrong = outcomes.wrong
        kinds = row_kinds(wrong, wrong, outcomes.checked_weights == 0)
        return estimate_rate(sample, kinds[self.counted], RATES["base_rate"])


def _minus(figure: Measure | Disparity, baseline: Measure | Disparity) -> Measure:
    if isinstance(figure, Disparity) and isinstance(baseline, Disparity):
        return figure.minus(baseline)
    if isinstance(figure, Measure) and isinstance(baseline, Measure):
        return difference(figure, baseline, ALPHA)
    return UNDEFINED

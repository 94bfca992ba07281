"""Measure one model on one label, with the audit's estimates."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from skfair_sampling._core.arrays import BoolArray, FloatArray
from skfair_sampling._core.rates import (
    FALSE_POSITIVE,
    RATES,
    TRUE_NEGATIVE,
    Rate,
    row_kinds,
)
from skfair_sampling._core.registry import GROUP_METRICS
from skfair_sampling.evaluation._audit.estimates import Sample
from skfair_sampling.evaluation._audit.rates import estimate_rates
from skfair_sampling.evaluation._audit.scores import estimate_roc_auc
from skfair_sampling.evaluation._measures.average_precision import measure_average_precision
from skfair_sampling.evaluation._measures.disparity import Disparity
from skfair_sampling.evaluation._measures.measure import (
    OVERLAP,
    UNDEFINED,
    Measure,
    difference,
    f1_from_overlap,
    measure_of,
    zero_if_undefined,
)

_OVERALL_RATES = {
    "f1": OVERLAP,
    "recall": RATES["true_positive_rate"],
    "precision": RATES["precision"],
    "specificity": Rate([TRUE_NEGATIVE], [TRUE_NEGATIVE, FALSE_POSITIVE]),
}
_GROUP_RATES = {name: RATES[name] for metric in GROUP_METRICS.values() for name in metric.rates}


class Measured(NamedTuple):
    """One metric of one model and label."""

    n: int  # the rows that it is read from
    measure: Measure
    term: Measure  # what it adds to the mean over labels
    disparity: Disparity | None = None

    def minus(self, baseline: "Measured", alpha: float) -> "Measured":
        """Return the paired difference from the same figure of another model."""
        term = difference(self.term, baseline.term, alpha)
        if self.disparity is None or baseline.disparity is None:
            return Measured(self.n, term, term)
        return Measured(self.n, self.disparity.minus(baseline.disparity), term)


class LabelMeasurer:
    """Measures one model after another on one label.

    Parameters
    ----------
    overall, by_group : Sample
        All rows, as one group and by sensitive group. With no sensitive groups, that is None.
    truth, unknown : ndarray of shape (n_rows,)
        Where the label is positive, and where it is not known. `unknown` may be None.
    alpha : float
        The chance that an interval misses.
    rng : Generator
        For the bias of the group metrics.
    """

    def __init__(
        self,
        overall: Sample,
        by_group: Sample | None,
        truth: BoolArray,
        unknown: BoolArray | None,
        alpha: float,
        rng: np.random.Generator,
    ) -> None:
        self.overall, self.by_group, self.alpha, self.rng = overall, by_group, alpha, rng
        self.truth, self.unknown = truth, unknown
        self.known = slice(None) if unknown is None else ~unknown
        self.of_known = overall if unknown is None else overall.only(~unknown)

    def measure(
        self, scores: FloatArray, threshold: float | None
    ) -> Iterator[tuple[str, Measured]]:
        """Yield each metric by name. All are undefined if the label has no positive row."""
        figures = dict(self._of_ranking(scores[self.known]))
        if threshold is not None:
            kinds = row_kinds(self.truth, scores >= threshold, self.unknown)
            figures |= self._of_decisions(kinds)
            if self.by_group is not None:
                figures |= self._of_groups(self.by_group, kinds)
        for metric, figure in figures.items():
            yield metric, figure if self.truth.any() else Measured(figure.n, UNDEFINED, UNDEFINED)

    def _of_ranking(self, scores: FloatArray) -> Iterator[tuple[str, Measured]]:
        auc = precision = UNDEFINED
        if self.truth.any():
            ranked = self.of_known, self.truth[self.known], scores, np.argsort(scores)
            auc = measure_of(estimate_roc_auc(*ranked), self.alpha)
            precision = measure_average_precision(*ranked, self.alpha)
        yield "roc_auc", Measured(len(scores), auc, auc)
        yield "average_precision", Measured(len(scores), precision, precision)

    def _of_decisions(self, kinds: Any) -> Iterator[tuple[str, Measured]]:
        for metric, estimate in estimate_rates(self.overall, kinds, _OVERALL_RATES).items():
            measure, n = measure_of(estimate, self.alpha), int(estimate.n[0])
            if metric == "f1":
                measure, n = f1_from_overlap(measure), len(self.of_known.group)
            elif metric == "precision":
                measure = zero_if_undefined(measure)
            yield metric, Measured(n, measure, measure)

    def _of_groups(self, by_group: Sample, kinds: Any) -> Iterator[tuple[str, Measured]]:
        estimates = estimate_rates(by_group, kinds, _GROUP_RATES)
        for name, metric in GROUP_METRICS.items():
            rates = [estimates[rate] for rate in metric.rates]
            disparity = Disparity(rates, metric.is_ratio, self.alpha)
            n = sum(int(rate.n.sum()) for rate in rates)
            yield name, Measured(n, disparity.measure, disparity.term_of_mean(self.rng), disparity)

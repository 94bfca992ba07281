"""Measure every model on every label, and lay the figures out as tidy tables."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from skfair_sampling.evaluation._audit.comparisons import holm
from skfair_sampling.evaluation._audit.estimates import Sample
from skfair_sampling.evaluation._audit.tables import TidyTable
from skfair_sampling.evaluation._evaluating.inputs import MACRO, HeldOutRows
from skfair_sampling.evaluation._evaluating.metrics import LabelMeasurer, Measured
from skfair_sampling.evaluation._measures.measure import Measure, RunningSum

_NAMES = dict.fromkeys(["model", "label", "metric"], object)
_COLUMNS = _NAMES | {"n": np.int64} | dict.fromkeys(["value", "low", "high", "p_value"], float)


def measure_all(
    rows: HeldOutRows, alpha: float, rng: np.random.Generator
) -> tuple[TidyTable, TidyTable]:
    """Return the tables ``scores`` and ``differences``. An interval misses with chance `alpha`."""
    overall = Sample(np.zeros(len(rows.draw), dtype=np.intp), 1, None, rows.draw)
    by_group = None
    if rows.sensitive is not None:
        by_group = Sample(rows.sensitive.codes, len(rows.sensitive.values), None, rows.draw)
    scores, differences = _GrowingTable(alpha, lowest=0), _GrowingTable(alpha, lowest=-1)
    for position, (truth, unknown) in enumerate(rows.labels()):
        measurer = LabelMeasurer(overall, by_group, truth, unknown, alpha, rng)
        label, baseline = rows.outcomes.names[rows.columns[position]], None
        for name, of_labels, thresholds in rows.models:
            threshold = None if thresholds is None else thresholds[position]
            measured = dict(measurer.measure(of_labels[position], threshold))
            for metric, figure in measured.items():
                scores.add(name, label, metric, figure)
                if baseline is not None:
                    differences.add(name, label, metric, figure.minus(baseline[metric], alpha))
            baseline = baseline or measured

    has_macro = len(rows.columns) > 1
    of_models, paired = scores.columns(has_macro), differences.columns(has_macro)
    del of_models["p_value"]
    return of_models, {
        "model": paired["model"],
        "baseline": np.fromiter([rows.models[0].name] * len(paired["model"]), object),
        "label": paired["label"],
        "metric": paired["metric"],
        "difference": paired["value"],
        "low": paired["low"],
        "high": paired["high"],
        "significant": _significant(paired, alpha, has_macro),
    }


def _significant(paired: TidyTable, alpha: float, has_macro: bool) -> Any:
    """Mark differences, with at most `alpha` chance that any mark is false.

    The means over labels are few and matter most, so they get half of that chance to themselves.
    """
    if not has_macro:
        return holm(paired["p_value"], alpha)
    is_macro = np.array([label == MACRO for label in paired["label"]], dtype=bool)
    marks = [holm(np.where(m, paired["p_value"], np.nan), alpha / 2) for m in (is_macro, ~is_macro)]
    return marks[0] | marks[1]


class _GrowingTable:
    """Takes figures label by label, and keeps their ends and their means, but no influence.

    Its figures lie between `lowest` and 1.
    """

    def __init__(self, alpha: float, lowest: float) -> None:
        self.alpha, self.lowest = alpha, lowest
        self.rows: dict[Any, list[tuple[Any, ...]]] = defaultdict(list)  # by model
        self.sums: dict[Any, dict[str, RunningSum]] = defaultdict(dict)  # by model and metric

    def add(self, model: Any, label: Any, metric: str, figure: Measured) -> None:
        self.rows[model].append((model, label, metric, figure.n, *self._numbers(figure.measure)))
        self.sums[model].setdefault(metric, RunningSum(self.alpha)).add(figure.term)

    def _numbers(self, measure: Measure) -> tuple[float, ...]:
        return measure.value, *measure.ends(self.lowest), measure.p_value(self.alpha)

    def _all_rows(self, has_macro: bool) -> Iterator[tuple[Any, ...]]:
        for model, rows in self.rows.items():
            yield from rows
            for metric, total in self.sums[model].items() if has_macro else ():
                yield model, MACRO, metric, total.n_terms, *self._numbers(total.mean())

    def columns(self, has_macro: bool) -> TidyTable:
        rows = list(self._all_rows(has_macro))
        return {
            name: np.fromiter((row[i] for row in rows), kind)
            for i, (name, kind) in enumerate(_COLUMNS.items())
        }

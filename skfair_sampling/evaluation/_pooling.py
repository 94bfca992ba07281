"""Apply this package's scorers to all the out-of-fold predictions of a comparison at once.

A small fold has some gap between groups by chance, even for a fair model, so a mean of the folds'
gaps is too high. The test rows of all splits are therefore put one after another, or *pooled*.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.containers import column_at, take_rows
from skfair_sampling._core.factorize import factorize_array
from skfair_sampling._core.labels import Labels
from skfair_sampling._core.predictions import Outcomes, match_labels, read_outcomes
from skfair_sampling._core.rates import RATES, row_kinds
from skfair_sampling._core.registry import GROUP_METRICS
from skfair_sampling._core.related import read_related
from skfair_sampling._core.sensitive import Groups
from skfair_sampling._core.statistics import Estimate, Sample, estimate_rates
from skfair_sampling.evaluation._comparison import ALPHA, half_width, ratio_of_sizes
from skfair_sampling.evaluation._measures import (
    MOST_GROUPS,
    OVERLAP,
    UNDEFINED,
    Measure,
    RunningSum,
    difference,
    f1_from_overlap,
    measure_disparity,
    measure_of,
    widened,
    zero_if_undefined,
)
from skfair_sampling.metrics import group_table, label_report
from skfair_sampling.metrics._scorers import Scorer
from skfair_sampling.model_selection._inner import Split

_COLUMNS = ["estimator", "metric", "value", "low", "high"]
_MOST_PAIRS = 20 * MOST_GROUPS**2  # of sensitive groups, over all labels

# Those of ``predict`` under None, and by its name those of each scorer with a selection rate.
Decisions = dict[str | None, Any]


class OutOfFold:
    """The truth about the test rows of all splits, one split after another.

    Parameters
    ----------
    X, y, groups
        As in `compare`.
    labels : Labels
        What y holds.
    splits : list of pairs
        The training and test rows of each split.
    scorers : dict
        By name, each scorer and its arguments for all rows.

    Attributes
    ----------
    scorers : dict
        By name, each of our scorers, with the sensitive groups and weights of the pooled rows.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        labels: Labels,
        splits: list[Split],
        groups: Any,
        scorers: Mapping[str, tuple[Any, dict[str, Any]]],
    ) -> None:
        tests = [test for _, test in splits]
        rows = np.concatenate(tests)
        self.labels, self.test_to_train = labels, ratio_of_sizes(splits)
        # A matrix keeps the labels that no tested row has.
        self.truth = labels.take(rows) if labels.is_matrix else take_rows(y, rows)
        self.split_of_row = np.repeat(np.arange(len(tests)), list(map(len, tests)))
        self.repeats = len(rows) / np.count_nonzero(np.bincount(rows))
        # Related rows, and one row that several splits test, count as one observation.
        if groups is not None:
            self.cluster = read_related(groups, labels.shape[0]).codes[rows]
        else:  # sums over clusters are quickest if those are in order
            self.cluster = rows if self.repeats > 1 else np.arange(len(rows))
        self.scorers: dict[str, tuple[Scorer, Groups | None, Any]] = {}
        for metric, (scorer, arguments) in scorers.items():
            if isinstance(scorer, Scorer):
                weights, features = map(arguments.get, ("sample_weight", "sensitive_features"))
                self.scorers[metric] = (
                    scorer,
                    scorer.groups_in(X, features).take(rows) if scorer.by_group else None,
                    None if weights is None else take_rows(weights, rows),
                )

    def sensitive_columns(self) -> tuple[Any, ...]:
        """Name the columns that form the sensitive groups of the frame ``by_group``."""
        return next((tuple(groups.names) for _, groups, _ in self.scorers.values() if groups), ())

    def joined(self, decisions: Mapping[str, list[Decisions]], key: str | None) -> dict[str, Any]:
        """Stack each estimator's decisions under `key`. Named ones first get the columns of y."""
        stacked = {}
        for name, folds in decisions.items():
            parts = [fold[key] for fold in folds]
            if isinstance(parts[0], Labels):
                parts = [match_labels(self.labels, p, ("y", "y_pred"))[1].per_row() for p in parts]
            stack = sparse.vstack if sparse.issparse(parts[0]) else np.concatenate
            stacked[name] = stack(parts)
        return stacked


def pooled_frames(
    tested: OutOfFold | None, decisions: Mapping[str, list[Decisions]], baseline: str
) -> dict[str, Any]:
    """Return the frames of a `Comparison` that are read from the pooled rows, by name.

    Parameters
    ----------
    tested : OutOfFold or None
        None for regressors, whose frames are empty.
    decisions : dict
        For each estimator, the ``decisions`` of each of its folds.
    baseline : str
        The estimator that differences are taken from.
    """
    import pandas as pd

    pooled: list[Any] = []
    differences: list[Any] = []
    by_group: list[Any] = []
    by_label: list[Any] = []
    if tested is not None:
        of_predict = tested.joined(decisions, None)
        classes, last_read = tested.labels.names, None
        for metric, (scorer, groups, weights) in tested.scorers.items():
            predicted = tested.joined(decisions, metric) if scorer.selection_rate else of_predict
            # Most scorers judge the same decisions in the same way, so those are read once.
            how = metric if scorer.selection_rate else None, id(weights), repr(scorer.pos_label)
            if how != last_read:
                last_read = how
                outcomes = {
                    name: read_outcomes(tested.truth, y_pred, weights, scorer.pos_label, classes)
                    for name, y_pred in predicted.items()
                }
            for name, figure, lead in _measure(tested, metric, predicted, outcomes, baseline):
                pooled.append((name, metric, *figure))
                if name != baseline:
                    differences.append((name, metric, *lead))
            if groups is not None and not by_group:
                options = {"pos_label": scorer.pos_label, "sample_weight": weights}
                for name, y_pred in predicted.items():
                    table = group_table(tested.truth, y_pred, sensitive_features=groups, **options)
                    by_group.append(pd.DataFrame({"estimator": name, **table}))
        weights = next((weights for _, _, weights in tested.scorers.values()), None)
        for name, y_pred in of_predict.items():
            report = label_report(
                tested.truth, y_pred, y_train=tested.labels, sample_weight=weights
            )
            columns = {"label": list(report.labels), "count": report.counts, "f1": report.f1}
            by_label.append(pd.DataFrame({"estimator": name, **columns}))
    for rows in (pooled, differences):
        rows.sort(key=lambda row: list(decisions).index(row[0]))
    return {
        "pooled": pd.DataFrame(pooled, columns=_COLUMNS),
        "pooled_differences": pd.DataFrame(differences, columns=_COLUMNS),
        "by_group": pd.concat(by_group or [pd.DataFrame()], ignore_index=True),
        "by_label": pd.concat(by_label or [pd.DataFrame()], ignore_index=True),
    }


def _measure(
    tested: OutOfFold,
    metric: str,
    predicted: dict[str, Any],
    outcomes: dict[str, Outcomes],
    baseline: str,
) -> Iterator[tuple[str, tuple[float, ...], tuple[float, ...]]]:
    """Yield each estimator, its score, and its lead over the baseline, with their intervals.

    `predicted` has each estimator's decisions as they came, and `outcomes` as they were read.
    """
    scorer, groups, weights = tested.scorers[metric]
    values = {
        name: scorer.score(tested.truth, y_pred, groups, weights, tested.labels.names)
        for name, y_pred in predicted.items()
    }
    intervals = PooledIntervals(tested, scorer, groups, outcomes[baseline])
    for name, value in values.items():
        ends, of_difference = intervals.of(outcomes[name])
        yield name, _holding(value, ends), _holding(value - values[baseline], of_difference)


def _holding(value: float, ends: tuple[float, float]) -> tuple[float, float, float]:
    """Return a value and its interval, which rounding must not move past it."""
    if math.isnan(value + ends[0]):
        return value, math.nan, math.nan
    return value, min(ends[0], value), max(ends[1], value)


class PooledIntervals:
    """The intervals of one of our scorers on the pooled rows.

    They are those of `evaluate`, for the rows. But each split has a model of its own, so whatever
    the splits vary beyond what their rows explain is added, as it counts for a mean over folds.

    Parameters
    ----------
    tested : OutOfFold
        The pooled rows.
    scorer : Scorer
        What is measured.
    groups : Groups or None
        The sensitive groups of the pooled rows, if the scorer compares any.
    baseline : Outcomes
        The pooled truth, and the decisions that differences are taken from.
    """

    def __init__(
        self, tested: OutOfFold, scorer: Scorer, groups: Groups | None, baseline: Outcomes
    ) -> None:
        self.scorer, self.metric = scorer, GROUP_METRICS.get(scorer.name.removeprefix("neg_"))
        self.tested, self.counted = tested, baseline.weights > 0
        group: Any = np.zeros_like(tested.cluster) if groups is None else groups.codes
        if groups and self.metric and self.metric.by_class and scorer.unprivileged is not None:
            group = groups.matching(scorer.unprivileged, all_rows=False)[group]
        group, present = factorize_array(group[self.counted])
        weights = baseline.weights[self.counted] / baseline.weights.max()
        self.samples = [  # with related rows as the observations, and with whole splits
            Sample(group, len(present), weights if np.ptp(weights) else None, of[self.counted])
            for of in (tested.cluster, tested.split_of_row)
        ]
        self.baseline, self.of_baseline = baseline, self._figures(baseline)

    def of(self, outcomes: Outcomes) -> tuple[tuple[float, float], tuple[float, float]]:
        """Return the interval of an estimator's score, and that of its lead over the baseline."""
        figures = self.of_baseline if outcomes is self.baseline else self._figures(outcomes)
        differs = (outcomes.predicted != self.baseline.predicted).nnz > 0
        pairs = zip(figures, self.of_baseline, strict=True)
        alone = self._over_splits(*figures)
        paired = self._over_splits(*(difference(*pair, ALPHA, differs) for pair in pairs))
        if self.scorer.name.startswith("neg_"):
            return alone.subtracted_from(0).ends(-1, 0), paired.subtracted_from(0).ends(-1, 1)
        return alone.ends(0, 1), paired.ends(-1, 1)

    def _over_splits(self, by_row: Measure, by_split: Measure) -> Measure:
        """Widen a measure by what the splits' models add to the error of the rows."""
        n_splits = len(by_split.influence)
        if n_splits < 2 or not by_row.is_defined:
            return by_row
        seen = n_splits**2 * np.var(by_split.influence, ddof=1)
        explained = n_splits * (by_row.influence @ by_row.influence) / self.tested.repeats
        return widened(
            by_row, half_width(max(0.0, seen - explained), n_splits, self.tested.test_to_train)
        )

    def _figures(self, outcomes: Outcomes) -> list[Measure]:
        """Measure the score in each of the two samples."""
        if self.scorer.function is not None:  # nothing is known of its error
            return [UNDEFINED, UNDEFINED]
        if self.scorer.name == "macro_f1":
            return self._macro_f1(outcomes)
        if self.metric and self.metric.by_class:
            outcomes, columns = outcomes.counting(self.scorer.pos_label)
            n_labels, by_label = len(columns), self._kinds(outcomes, columns)
            rates = {rate: RATES[rate] for rate in self.metric.rates}
        else:  # to have any wrong label is taken as the row's one true label
            wrong = outcomes.wrong
            kinds = row_kinds(wrong, wrong, outcomes.checked_weights == 0)[self.counted]
            n_labels, by_label, rates = 1, iter([kinds]), {"wrong": RATES["base_rate"]}
        if n_labels * self.samples[0].n_groups ** 2 > _MOST_PAIRS:
            return [UNDEFINED, UNDEFINED]
        estimates: list[list[Estimate]] = [[], []]
        for kinds in by_label:
            for own, sample in zip(estimates, self.samples, strict=True):
                own += estimate_rates(sample, kinds, rates).values()
        if self.metric:
            return [measure_disparity(own, self.metric.is_ratio, ALPHA) for own in estimates]
        errors = [measure_of(own, ALPHA) for (own,) in estimates]
        return (
            [own.subtracted_from(1) for own in errors] if self.scorer.name == "accuracy" else errors
        )

    def _macro_f1(self, outcomes: Outcomes) -> list[Measure]:
        totals = [RunningSum(ALPHA) for _ in self.samples]
        for kinds in self._kinds(outcomes, range(len(outcomes.names))):
            for total, sample in zip(totals, self.samples, strict=True):
                overlap = estimate_rates(sample, kinds, {"f1": OVERLAP})["f1"]
                f1 = f1_from_overlap(measure_of(overlap, ALPHA))
                # As in scikit-learn, an absent label scores 0, and an absent class is left out.
                total.add(zero_if_undefined(f1) if outcomes.is_matrix else f1)
        return [total.mean() for total in totals]

    def _kinds(self, outcomes: Outcomes, columns: Iterable[int]) -> Iterator[IntArray]:
        """Yield the kind of each row, for one label after another."""
        kinds = row_kinds(outcomes.true, outcomes.predicted, outcomes.unknown).tocsc()
        for column in columns:
            yield column_at(kinds, column)[self.counted]

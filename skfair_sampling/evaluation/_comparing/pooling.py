"""Metrics on all out-of-fold predictions at once."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.containers import take_rows
from skfair_sampling._core.labels import Labels, read_labels
from skfair_sampling._core.predictions import match_labels, read_outcomes
from skfair_sampling._core.sensitive import Groups
from skfair_sampling.evaluation._comparing.entrants import Scoring
from skfair_sampling.evaluation._comparing.folds import Fold
from skfair_sampling.evaluation._comparing.intervals import PooledIntervals
from skfair_sampling.metrics import group_table, label_report
from skfair_sampling.metrics._scorers import Scorer
from skfair_sampling.model_selection._inner import Split

_POOLED = ["estimator", "metric", "value", "low", "high"]


class Pooled(NamedTuple):
    """One of our scorers, with the sensitive groups and weights of the pooled rows."""

    scorer: Scorer
    groups: Groups | None
    weights: Any


class Pool:
    """The test rows of all splits, one split after another.

    It is made before anything is fitted, so that bad input is refused at once.

    Parameters
    ----------
    X, y
        As in `compare`.
    splits : list of pairs
        The training and test rows of each split.
    draw : ndarray of shape (n_rows,)
        Numbers the sets of related rows.
    scorings : dict
        The scorers by name, of which ours are pooled.
    """

    def __init__(
        self, X: Any, y: Any, splits: list[Split], draw: IntArray, scorings: dict[str, Scoring]
    ) -> None:
        rows = np.concatenate([test for _, test in splits])
        self.labels = read_labels(y, unknown=True)
        # A matrix keeps the labels that no tested row has.
        self.truth = self.labels.take(rows) if self.labels.is_matrix else take_rows(y, rows)
        self.splits, self.draw, self.scorers = splits, draw, {}
        for metric, (scorer, arguments) in scorings.items():
            if isinstance(scorer, Scorer):
                weights, features = map(arguments.get, ("sample_weight", "sensitive_features"))
                self.scorers[metric] = Pooled(
                    scorer,
                    scorer.groups_in(X, features).take(rows) if scorer.by_group else None,
                    None if weights is None else take_rows(weights, rows),
                )

    def sensitive_columns(self) -> tuple[Any, ...]:
        """Name the columns that form the sensitive groups of the frame ``by_group``."""
        return next((tuple(of.groups.names) for of in self.scorers.values() if of.groups), ())

    def frames(self, folds: dict[str, list[Fold]], baseline: str) -> dict[str, Any]:
        """Return the frames of a comparison that are read from each estimator's `folds`."""
        import pandas as pd

        plain = {name: self._joined([f.predictions for f in of]) for name, of in folds.items()}
        pooled: list[Any] = []
        differences: list[Any] = []
        by_group: list[Any] = []
        for metric, (scorer, groups, weights) in self.scorers.items():
            decisions = plain
            if scorer.selection_rate:
                decisions = {
                    name: self._joined([fold.top_shares[metric] for fold in of])
                    for name, of in folds.items()
                }
            figures, paired = self._measure(metric, decisions, baseline)
            pooled, differences = pooled + figures, differences + paired
            if groups is not None and not by_group:
                options = {"pos_label": scorer.pos_label, "sample_weight": weights}
                for name, y_pred in decisions.items():
                    table = group_table(self.truth, y_pred, sensitive_features=groups, **options)
                    by_group.append(pd.DataFrame({"estimator": name, **table}))
        by_label, weights = [], next((of.weights for of in self.scorers.values()), None)
        for name, y_pred in plain.items():
            report = label_report(self.truth, y_pred, y_train=self.labels, sample_weight=weights)
            columns = {"label": list(report.labels), "count": report.counts, "f1": report.f1}
            by_label.append(pd.DataFrame({"estimator": name, **columns}))
        for rows in (pooled, differences):
            rows.sort(key=lambda row: list(folds).index(row[0]))
        return as_frames(pooled, differences, by_group, by_label)

    def _measure(
        self, metric: str, decisions: dict[str, Any], baseline: str
    ) -> tuple[list[Any], list[Any]]:
        """Return one scorer's rows of ``pooled``, and those of ``pooled_differences``."""
        (scorer, groups, weights), classes = self.scorers[metric], self.labels.names
        values, outcomes = {}, {}
        for name, y_pred in decisions.items():
            values[name] = scorer.score(self.truth, y_pred, groups, weights, classes)
            outcomes[name] = read_outcomes(self.truth, y_pred, weights, scorer.pos_label, classes)
        intervals = PooledIntervals(scorer, groups, outcomes[baseline], self.splits, self.draw)
        figures, paired = [], []
        for name, value in values.items():
            ends, of_difference = intervals.of(outcomes[name])
            figures.append((name, metric, *_holding(value, ends)))
            if name != baseline:
                paired.append((name, metric, *_holding(value - values[baseline], of_difference)))
        return figures, paired

    def _joined(self, parts: list[Any]) -> Any:
        """Stack the splits' predictions. Named ones are first given the columns of y."""
        if isinstance(parts[0], Labels):
            parts = [match_labels(self.labels, p, ("y", "y_pred"))[1].per_row() for p in parts]
        return sparse.vstack(parts) if sparse.issparse(parts[0]) else np.concatenate(parts)


def _holding(value: float, ends: tuple[float, float]) -> tuple[float, float, float]:
    """Return a value and its interval, which rounding must not move past it."""
    if math.isnan(value + ends[0]):
        return value, math.nan, math.nan
    return value, min(ends[0], value), max(ends[1], value)


def as_frames(
    pooled: Sequence[Any] = (),
    differences: Sequence[Any] = (),
    by_group: Sequence[Any] = (),
    by_label: Sequence[Any] = (),
) -> dict[str, Any]:
    """Return the pooled frames of a comparison by name. Those of regressors are empty.

    Parameters
    ----------
    pooled, differences : sequence of tuples
        The rows of two frames.
    by_group, by_label : sequence of DataFrame
        Each estimator's part of two more.
    """
    import pandas as pd

    return {
        "pooled": pd.DataFrame(list(pooled), columns=_POOLED),
        "pooled_differences": pd.DataFrame(list(differences), columns=_POOLED),
        "by_group": pd.concat(by_group or [pd.DataFrame()], ignore_index=True),
        "by_label": pd.concat(by_label or [pd.DataFrame()], ignore_index=True),
    }

"""The result of `compare`."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from skfair_sampling._core.files import PathLike
from skfair_sampling._core.stored import Stored
from skfair_sampling._report.page import render_tables, render_text, write_report
from skfair_sampling.evaluation._comparing.intervals import interval
from skfair_sampling.evaluation._comparing.layout import Layout
from skfair_sampling.evaluation._comparing.scorers import ScoreKind

_COLUMNS = ["estimator", "metric", "mean", "std", "low", "high", "splits"]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Stored):
    """What :func:`compare` returns. It prints its findings, and has tidy pandas frames.

    Attributes
    ----------
    scores : DataFrame
        Every fold's scores: ``estimator``, ``split``, ``metric`` and ``value``.
    pooled : DataFrame
        This package's scorers on all out-of-fold predictions at once: ``estimator``,
        ``metric``, and the ``value`` with its 95% interval from ``low`` to ``high``. Read
        disparities here: a small fold has some gap by chance, even for a fair model.
    pooled_differences : DataFrame
        The same for each of those values minus the baseline's.
    by_group : DataFrame
        Each estimator's :func:`~skfair_sampling.metrics.group_table` on those
        predictions, for the groups of the first scorer that has any.
    by_label : DataFrame
        Each estimator's ``f1`` on them by ``label``, rarest first, with its ``count``.
    baseline : str
        The estimator that `differences` are taken from.
    fit_seconds : dict
        Each estimator's time to fit, summed over the folds.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skfair_sampling.evaluation import compare
    >>> result = compare({"bayes": GaussianNB()}, *load_iris(return_X_y=True))
    >>> result.summary.round(2)
      estimator metric  mean   std  low  high  splits
    0     bayes  score  0.95  0.03  0.9   1.0       5
    """

    scores: Any
    pooled: Any
    pooled_differences: Any = None
    by_group: Any
    by_label: Any
    baseline: str
    fit_seconds: dict[str, float]
    _test_to_train: float
    _resampling: dict[str, Any]
    _settings: list[tuple[str, str]]
    _sensitive_columns: tuple[Any, ...] = ()
    _scorer_names: dict[str, str] = field(default_factory=dict)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "pooled_differences" not in state:  # before release 2, pooled values had no intervals
            pooled = state["pooled"].assign(low=math.nan, high=math.nan)
            state = state | {"pooled": pooled, "pooled_differences": pooled[:0]}
        super().__setstate__(state)

    @cached_property
    def summary(self) -> Any:
        """The ``mean`` and ``std`` of each score, and its 95% interval ``low`` to ``high``.

        The interval has Nadeau and Bengio's correction for overlapping training sets.
        ``splits`` counts the folds whose score is defined; the others are left out.
        """
        return self._summarise(self.scores, are_differences=False)

    @cached_property
    def differences(self) -> Any:
        """The same for each score minus the baseline's on the same fold."""
        is_baseline = self.scores["estimator"] == self.baseline
        paired = self.scores[~is_baseline].merge(
            self.scores[is_baseline], on=["split", "metric"], suffixes=("", "_baseline")
        )
        paired["value"] -= paired["value_baseline"]
        return self._summarise(paired, are_differences=True)

    @cached_property
    def findings(self) -> tuple[str, ...]:
        """Where each estimator differs from the baseline, in sentences. Disparities come first."""
        return tuple(self._layout().findings())

    def to_html(self, path: PathLike, title: str | None = None) -> None:
        """Write a report as one file that needs no network.

        It has the findings, tables and plots, what each metric means, and the versions and seeds.

        Parameters
        ----------
        path : path
            The file to write or replace.
        title : str, default=None
            The heading. None names the estimators.
        """
        layout = self._layout()
        sections = [*layout.summary(), *layout.plots(self._resampling, self._sensitive_columns)]
        write_report(path, title or layout.title(), sections, layout.meanings(), self._settings)

    def _summarise(self, scores: Any, *, are_differences: bool) -> Any:
        import pandas as pd

        rows = []
        for (name, key), values in scores.groupby(_COLUMNS[:2], sort=False)["value"]:
            row, (lowest, highest) = interval(values, self._test_to_train), self._kind(key).limits
            if are_differences:
                lowest, highest = lowest - highest, highest - lowest
            ends = {"low": max(row["low"], lowest), "high": min(row["high"], highest)}
            rows.append({"estimator": name, "metric": key, **row, **ends})
        return pd.DataFrame(rows, columns=_COLUMNS).astype({"low": float, "high": float})

    def _kind(self, key: str) -> ScoreKind:
        return ScoreKind(key, self._scorer_names.get(key, key))

    def _layout(self) -> Layout:
        return Layout(self, {key: self._kind(key) for key in self.scores["metric"]})

    def __repr__(self) -> str:
        return render_text(self._layout().summary())

    def _repr_html_(self) -> str:
        return render_tables(self._layout().summary())

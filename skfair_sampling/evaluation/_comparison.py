"""The result of `compare`: its frames, the intervals of means over folds, and its report."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.registry import GROUP_METRICS
from skfair_sampling._report.intervals import Entry, IntervalPlot, side_by_side
from skfair_sampling._report.page import (
    Figure,
    Reported,
    Section,
    Settings,
)
from skfair_sampling._report.text import (
    capitalized,
    column_text,
    joined,
    meaning_of,
    plain_name,
    plural,
)
from skfair_sampling.evaluation._displays import AccumulatedF1Display, SelectionRateDisplay
from skfair_sampling.metrics._scorers import SCORER_NAMES

ALPHA = 0.05  # the chance that an interval misses
_COLUMNS = ["estimator", "metric", "mean", "std", "low", "high", "splits"]
# How the names of scikit-learn's scorers begin. Many have an ending, such as _macro.
_SHARES = (
    *("accuracy", "balanced_accuracy", "top_k_accuracy", "average_precision", "roc_auc"),
    *("f1", "precision", "recall", "jaccard"),
)
_AT_MOST_ONE = ("r2", "d2_", "explained_variance", "matthews_corrcoef")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Reported):
    """What :func:`compare` returns. It prints its findings, and has tidy pandas frames.

    Attributes
    ----------
    scores : DataFrame
        Every fold's scores: ``estimator``, ``split``, ``metric`` and ``value``.
    pooled : DataFrame
        This package's scorers on all out-of-fold predictions at once: ``estimator``,
        ``metric``, and the ``value`` with its 95% interval from ``low`` to ``high``. Read
        disparities here: a small fold has some gap by chance, even for a fair model. The
        interval is for a model trained on these rows, and is NaN for a scorer made from your own
        function. This frame and the next three are empty for regressors.
    pooled_differences : DataFrame
        The same for each of those values minus the baseline's.
    by_group : DataFrame
        Each estimator's :func:`~skfair_sampling.metrics.group_table` on those
        predictions, for the groups of the first scorer that has any. It is empty if none has.
    by_label : DataFrame
        Each estimator's ``f1`` on them by ``label``, rarest first, with its ``count``.
    baseline : str
        The estimator that `differences` are taken from.
    fit_seconds : dict
        Each estimator's time to fit, summed over the folds.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.model_selection import StratifiedKFold
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skfair_sampling.evaluation import compare
    >>> result = compare({"bayes": GaussianNB()}, *load_iris(return_X_y=True), cv=StratifiedKFold())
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
        """Where each estimator differs from the baseline, in sentences. Disparities come first.

        A difference is named if its own 95% interval leaves out 0, however many are looked at.
        """
        return tuple(Report(self).findings())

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

    def _kind(self, key: str) -> "ScoreKind":
        return ScoreKind(key, self._scorer_names.get(key, key))

    def _summary(self) -> list[Section]:
        return Report(self).summary()

    def _page(self) -> tuple[str, list[Section], Mapping[str, str], Settings]:
        report = Report(self)
        sections = [*report.summary(), *report.plots()]
        return report.title(), sections, report.meanings(), self._settings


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
        reach = half_width(deviation**2, n, test_to_train)
    return {"mean": mean, "std": deviation, "low": mean - reach, "high": mean + reach, "splits": n}


def half_width(variance: float, n_splits: int, test_to_train: float) -> float:
    """Return how far the interval of a mean reaches, given the `variance` of the folds."""
    error = math.sqrt(variance * (1 / n_splits + test_to_train))
    return float(stats.t.isf(ALPHA / 2, n_splits - 1)) * error


def ratio_of_sizes(splits: list[tuple[IntArray, IntArray]]) -> float:
    """Return the ratio of test rows to training rows."""
    return sum(len(test) for _, test in splits) / sum(len(train) for train, _ in splits)


class ScoreKind(NamedTuple):
    """A key of ``scoring``, and the name of the known scorer that it stands for, or ""."""

    key: str
    scorer: str

    @property
    def _metric(self) -> str:
        return self.scorer.removeprefix("neg_")

    @property
    def is_negated(self) -> bool:
        """Whether it is minus a loss or a gap, which reports show without the sign."""
        return self._metric != self.scorer

    @property
    def is_disparity(self) -> bool:
        """Whether it compares sensitive groups."""
        return self._metric in GROUP_METRICS

    @property
    def name(self) -> str:
        """What a report calls it. A name that the user chose stays."""
        is_given_name = self.scorer and self.key in (self.scorer, "score")
        return plain_name(self._metric) if is_given_name else self.key

    @property
    def meaning(self) -> str:
        """What a report says of it."""
        return f"{meaning_of(self._metric)} {'Lower' if self.is_negated else 'Higher'} is better."

    @property
    def limits(self) -> tuple[float, float]:
        """The lowest and highest score that is possible."""
        if self.scorer in SCORER_NAMES or self.scorer.startswith(_SHARES):
            return (-1, 0) if self.is_negated else (0, 1)
        if self.is_negated:
            return -math.inf, 0
        return -math.inf, 1 if self.scorer.startswith(_AT_MOST_ONE) else math.inf


Entries = dict[tuple[str, Any], Entry]  # by the key of the scorer and the name of the estimator


class Report:
    """The sentences, tables and plots of a `Comparison`.

    Each score is shown once: a disparity on the pooled rows, and any other as a mean over folds.
    """

    def __init__(self, comparison: Comparison) -> None:
        kinds = {key: comparison._kind(key) for key in comparison.scores["metric"]}
        self.comparison, self.kinds, self.baseline = comparison, kinds, comparison.baseline
        self.estimators = list(comparison.fit_seconds)
        self.others = [name for name in self.estimators if name != self.baseline]
        pooled = set(comparison.pooled["metric"])
        self.disparities = [key for key in kinds if key in pooled and kinds[key].is_disparity]
        self.scores = [key for key in kinds if key not in self.disparities]
        names = [kind.name for kind in kinds.values()]
        self.names = {k: kinds[k].name if names.count(kinds[k].name) == 1 else k for k in kinds}
        self.figures = self._entries(comparison.pooled, comparison.summary, False)
        self.differences = self._entries(
            comparison.pooled_differences, comparison.differences, True
        )

    def _entries(self, pooled: Any, of_folds: Any, are_differences: bool) -> Entries:
        entries, n_splits = {}, self.comparison.scores["split"].nunique()
        for keys, frame in ((self.disparities, pooled), (self.scores, of_folds)):
            for row in frame.to_dict("records"):
                if (key := row["metric"]) not in keys:
                    continue
                name, splits = row["estimator"], row.get("splits", n_splits)
                value, low, high = row.get("value", row.get("mean")), row["low"], row["high"]
                if self.kinds[key].is_negated:
                    value, low, high = -value, -high, -low
                column = f"{name} minus {self.baseline}" if are_differences else name
                mark = f" in {plural(splits, 'split')}" if 0 < splits < n_splits else ""
                entry = Entry(self.names[key], column, value, low, high, are_differences, mark)
                entries[key, name] = entry
        return entries

    def title(self) -> str:
        """Name the report."""
        if not self.others:
            return f"Cross-validation of {self.baseline}"
        return (
            f"Cross-validation of {joined(list(map(str, self.others)), 3)} against {self.baseline}"
        )

    def findings(self) -> Iterator[str]:
        """Yield where each estimator differs from the baseline, with the disparities first."""
        if not self.others:
            figures = [f"{entry.row} {entry.text}" for entry in self.figures.values()]
            yield f"{self.baseline} has {joined(figures, len(figures))}."
        for name in self.others:
            found: dict[str, list[str]] = {"fairer": [], "less fair": [], "better": [], "worse": []}
            unclear = []
            for key in self.disparities + self.scores:
                paired = self.differences.get((key, name))
                if paired is None or not (paired.low > 0 or paired.high < 0):
                    unclear.append(self.names[key])
                    continue
                good, bad = (
                    ("fairer", "less fair") if key in self.disparities else ("better", "worse")
                )
                first, second = (self.figures[key, of] for of in (name, self.baseline))
                found[good if (paired.low > 0) != self.kinds[key].is_negated else bad].append(
                    f"{self.names[key]}, {first.text} against {second.text}"
                    if key in self.disparities
                    else f"{self.names[key]} ({first.value:.3f} against {second.value:.3f})"
                )
            for word in ("fairer", "less fair"):
                for figures_text in found[word]:
                    yield f"{name} is {word} than {self.baseline} in {figures_text}."
            for word in ("better", "worse"):
                if found[word]:
                    yield f"{name} is {word} than {self.baseline} in {joined(found[word], 12)}."
            if unclear:
                yield (
                    f"These folds do not show whether {name} or {self.baseline} is better in "
                    f"{joined(unclear, 12)}."
                )

    def summary(self) -> list[Section]:
        """Return the findings and the tables."""
        sections = [Section("Findings", "", points=list(self.findings()))]
        texts = {
            "Disparities": "On all out-of-fold predictions at once, with 95% intervals. A gap is "
            "best at 0, and a ratio at 1.",
            "Scores": "The mean over the folds, with its 95% interval.",
        }
        for (title, text), keys in zip(texts.items(), (self.disparities, self.scores), strict=True):
            figures, differences = (
                [entry for (key, _), entry in entries.items() if key in keys]
                for entries in (self.figures, self.differences)
            )
            if differences:
                text += " Where a difference's interval holds 0, either may be the better."
            if len(self.others) == 1:
                figures, differences = figures + differences, []
            if figures:
                sections.append(Section(title, text, side_by_side(figures)))
            if differences:
                sections.append(Section("Differences", "", side_by_side(differences), level=3))
        return sections

    def plots(self) -> Iterator[Section]:
        """Yield the sections with plots."""
        if self.others:
            figures = []
            for key in self.disparities + self.scores:
                entries = [self.figures.get((key, name)) for name in self.estimators]
                plot = IntervalPlot(e._replace(row=e.column, column="") for e in entries if e)
                figures.append(Figure(capitalized(self.names[key]), [plot]))
            text = "Two intervals that overlap can still differ, since the estimators share folds."
            yield Section("Intervals", text, figures=figures)
        by_group, by_label = self.comparison.by_group, self.comparison.by_label
        if len(by_group):
            parts = by_group.groupby("estimator", sort=False)
            figures = [Figure(str(name), [SelectionRateDisplay(part)]) for name, part in parts]
            table = (
                by_group.rename(columns={"size": "rows"}).rename(columns=plain_name).to_dict("list")
            )
            columns = self.comparison._sensitive_columns
            names = [column_text(name) for name in columns if name is not None]
            by = f", by {joined(names)}" if names else ""
            text = f"Rates in the out-of-fold predictions{by}."
            yield Section("Sensitive groups", text, table, figures)
        if len(by_label) > 2 * len(self.estimators):  # two classes make no curve
            curves = [
                AccumulatedF1Display(list(part["label"]), part["f1"], name=name)
                for name, part in by_label.groupby("estimator", sort=False)
            ]
            text = "F1 in the out-of-fold predictions, averaged from the rarest label up."
            yield Section("Labels", text, figures=[Figure("Accumulated F1", curves)])
        if resampling := self.comparison._resampling:
            figures = [Figure(str(name), [shown]) for name, shown in resampling.items()]
            text = "On the training rows of the first split."
            yield Section("What the samplers did", text, figures=figures)

    def meanings(self) -> dict[str, str]:
        """Say what each score means."""
        return {self.names[key]: self.kinds[key].meaning for key in self.disparities + self.scores}

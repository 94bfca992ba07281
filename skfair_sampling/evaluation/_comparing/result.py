"""The result of `compare`, and its layout as a report."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from skfair_sampling._core.files import PathLike
from skfair_sampling._core.stored import Stored
from skfair_sampling._report.canvas import BLUE, Display, name_ticks
from skfair_sampling._report.glossary import meaning_of
from skfair_sampling._report.page import Figure, Section, render_tables, write_report
from skfair_sampling.evaluation._comparing.intervals import interval
from skfair_sampling.evaluation._displays.groups import SelectionRateDisplay
from skfair_sampling.evaluation._displays.labels import AccumulatedF1Display

_COLUMNS = ["estimator", "metric", "mean", "std", "low", "high", "splits"]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Stored):
    """What :func:`compare` returns. The tables are tidy pandas frames.

    Attributes
    ----------
    scores : DataFrame
        Every fold's scores: ``estimator``, ``split``, ``metric`` and ``value``.
    pooled : DataFrame
        This package's scorers on all out-of-fold predictions at once: ``estimator``,
        ``metric`` and ``value``. Read disparities here, not from a mean over folds.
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
    0     bayes  score  0.95  0.03  0.9  1.01       5
    """

    scores: Any
    pooled: Any
    by_group: Any
    by_label: Any
    baseline: str
    fit_seconds: dict[str, float]
    _test_to_train: float
    _resampling: dict[str, Any]
    _settings: list[tuple[str, str]]
    _scorer_names: dict[str, str] = field(default_factory=dict)

    @cached_property
    def summary(self) -> Any:
        """The ``mean`` and ``std`` of each score, and its 95% interval ``low`` to ``high``.

        The interval has Nadeau and Bengio's correction for overlapping training sets.
        ``splits`` counts the folds whose score is defined; the others are left out.
        """
        return self._summarise(self.scores)

    @cached_property
    def differences(self) -> Any:
        """The same for each score minus the baseline's on the same fold."""
        is_baseline = self.scores["estimator"] == self.baseline
        paired = self.scores[~is_baseline].merge(
            self.scores[is_baseline], on=["split", "metric"], suffixes=("", "_baseline")
        )
        return self._summarise(paired.assign(value=paired["value"] - paired["value_baseline"]))

    def _summarise(self, scores: Any) -> Any:
        import pandas as pd

        rows = [
            {"estimator": name, "metric": metric, **interval(values, self._test_to_train)}
            for (name, metric), values in scores.groupby(_COLUMNS[:2], sort=False)["value"]
        ]
        return pd.DataFrame(rows, columns=_COLUMNS)

    def to_html(self, path: PathLike) -> None:
        """Write a report as one file that needs no network.

        It has the findings, tables and plots, what each metric means, and the versions and seeds.

        Parameters
        ----------
        path : path
            The file to write or replace.
        """
        sections = [*self._findings(), *self._tables(), *self._plots()]
        metrics = {
            key: meaning_of(self._scorer_names.get(key, key)) for key in self.scores["metric"]
        }
        write_report(path, "Did sampling help?", sections, metrics, self._settings)

    def _findings(self) -> list[Section]:
        """Say where each estimator's interval of differences leaves out 0."""
        sentences = []
        for name, own in self.differences.groupby("estimator", sort=False):
            for word, clear in (("better", own["low"] > 0), ("worse", own["high"] < 0)):
                if clear.any():
                    rows = own[clear].itertuples()
                    metrics = ", ".join(f"{row.metric} ({row.mean:+.3f})" for row in rows)
                    sentences.append(f"{name} is {word} than {self.baseline} in {metrics}.")
            if len(unclear := own["metric"][~(own["low"] > 0) & ~(own["high"] < 0)]):
                sentences.append(
                    f"These folds do not show whether {name} or {self.baseline} is better in "
                    f"{', '.join(unclear)}."
                )
        return [Section("Findings", "", points=sentences)] if sentences else []

    def _tables(self) -> list[Section]:
        sections = [
            Section(
                "Scores",
                "The mean over the folds and its 95% interval, which allows for their "
                "shared training rows. Greater is better for every score.",
                _wide(self.summary, "{mean:.3f} ({low:.3f} to {high:.3f})"),
            ),
            Section(
                f"Differences from {self.baseline}",
                "Paired by fold. Where an interval includes 0, these folds do not show "
                "which is better.",
                _wide(self.differences, "{mean:+.3f} ({low:+.3f} to {high:+.3f})"),
            ),
            Section(
                "Pooled out-of-fold predictions",
                "Read disparities here. A small fold shows some disparity by chance, so "
                "a mean over folds stays away from parity even for a fair model.",
                _wide(self.pooled, "{value:.3f}"),
            ),
        ]
        return [section for section in sections if section.table]

    def _plots(self) -> list[Section]:
        by_metric = self.summary.groupby("metric", sort=False)
        figures = [Figure(str(metric), [_Intervals(part)]) for metric, part in by_metric]
        sections = [Section("Scores and their intervals", "", figures=figures)]
        if len(self.by_group):
            parts = self.by_group.groupby("estimator", sort=False)
            figures = [Figure(str(name), [SelectionRateDisplay(part)]) for name, part in parts]
            text = (
                "Rates in the pooled predictions. A group is named by its values in the "
                "sensitive columns of the first scorer that is listed at the end."
            )
            sections.append(Section("Groups", text, self.by_group.to_dict("list"), figures))
        if len(self.by_label):
            curves: list[Display] = [
                AccumulatedF1Display(list(part["label"]), part["f1"], name=name)
                for name, part in self.by_label.groupby("estimator", sort=False)
            ]
            text = "The left of a curve is the rarest labels, and its end is macro F1."
            sections.append(Section("Labels", text, figures=[Figure("Accumulated F1", curves)]))
        if self._resampling:
            figures = [Figure(str(name), [shown]) for name, shown in self._resampling.items()]
            text = "On the training rows of the first split."
            sections.append(Section("What the samplers did", text, figures=figures))
        return sections

    def __repr__(self) -> str:
        import pandas as pd

        return "\n\n".join(
            f"{section.title}\n{pd.DataFrame(section.table).to_string(index=False)}"
            for section in self._tables()
        )

    def _repr_html_(self) -> str:
        return render_tables(self._tables())


def _wide(tidy: Any, form: str) -> dict[str, list[Any]]:
    """Lay out a tidy frame with a row for each metric and a column for each estimator."""
    cells = {}
    for row in tidy.to_dict("records"):
        partly = row.get("splits", 0) < max(tidy.get("splits", [0]))
        note = f" in {row['splits']} splits" if partly else ""
        cells[row["metric"], row["estimator"]] = form.format(**row) + note
    metrics, names = (list(dict.fromkeys(tidy[key])) for key in ("metric", "estimator"))
    columns = {name: [cells.get((metric, name), "") for metric in metrics] for name in names}
    return {"": metrics, **columns} if cells else {}


class _Intervals(Display):
    """Each estimator's mean and interval for one metric."""

    def __init__(self, summary: Any) -> None:
        self.summary = summary

    def _size(self) -> tuple[float, float]:
        return 6.4, 0.6 + 0.35 * len(self.summary)

    def plot(self, ax: Any = None) -> "_Intervals":
        ax, rows = self._axes(ax), self.summary
        ax.hlines(range(len(rows)), rows["low"], rows["high"], color=BLUE)
        ax.plot(rows["mean"], range(len(rows)), "o", color=BLUE)
        name_ticks(ax.yaxis, rows["estimator"])
        ax.set_ylim(len(rows) - 0.5, -0.5)
        ax.grid(axis="x", alpha=0.3)
        return self

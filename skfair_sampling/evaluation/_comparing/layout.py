"""Put a comparison into sentences, tables and plots."""

from collections.abc import Iterator
from typing import Any

from skfair_sampling._report.canvas import Display
from skfair_sampling._report.intervals import Entry, IntervalPlot, side_by_side
from skfair_sampling._report.page import Figure, Section
from skfair_sampling._report.text import capitalized, column_text, joined, plural
from skfair_sampling.evaluation._audit.wording import METRICS
from skfair_sampling.evaluation._comparing.scorers import ScoreKind
from skfair_sampling.evaluation._displays.groups import SelectionRateDisplay
from skfair_sampling.evaluation._displays.labels import AccumulatedF1Display

Entries = dict[tuple[str, Any], Entry]  # by the key of the scorer and the name of the estimator


class Layout:
    """The parts of the report on a `Comparison`, whose scorers are of these `kinds`.

    Each score is shown once: a disparity on the pooled rows, and any other as a mean over folds.
    """

    def __init__(self, comparison: Any, kinds: dict[str, ScoreKind]) -> None:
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

    def plots(self, resampling: dict[str, Display], columns: tuple[Any, ...]) -> Iterator[Section]:
        """Yield the sections with plots.

        `resampling` shows what each estimator's sampler did. `columns` are the sensitive ones.
        """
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
            nouns = {name: words.noun for name, words in METRICS.items()} | {"size": "rows"}
            table = by_group.rename(columns=nouns).to_dict("list")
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
        if resampling:
            figures = [Figure(str(name), [shown]) for name, shown in resampling.items()]
            text = "On the training rows of the first split."
            yield Section("What the samplers did", text, figures=figures)

    def meanings(self) -> dict[str, str]:
        """Say what each score means."""
        return {self.names[key]: self.kinds[key].meaning for key in self.disparities + self.scores}

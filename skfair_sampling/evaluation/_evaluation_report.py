"""Put an evaluation into sentences, tables and plots."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from skfair_sampling._core.registry import GROUP_METRICS
from skfair_sampling._report.displays import MOST_NAMED
from skfair_sampling._report.intervals import Entry, IntervalPlot, side_by_side
from skfair_sampling._report.page import Figure, Section, TidyTable
from skfair_sampling._report.text import (
    capitalized,
    column_text,
    joined,
    meaning_of,
    percent_text,
    plain_name,
    plural,
    text_of,
)

MACRO = "macro"  # stands in the place of a label, for the mean over labels
ONLY_MODEL = "model"  # the name of a model that was not given in a dict
_GROUP_METRICS_SHOWN = ("roc_auc", "recall", "precision", "selection_rate")
_HEADLINE_METRICS = ("roc_auc", "average_precision", "f1")
_HEADLINE_GAPS = ("statistical_parity", "equal_opportunity")


class Line(NamedTuple):
    """A row of the table ``scores`` or ``differences``."""

    model: Any
    label: Any
    metric: str
    entry: Entry  # which stands in the model's column, or in that of its difference
    n: int = 0

    @property
    def is_better(self) -> bool:
        """Whether a difference favours the model over the baseline."""
        is_gap = self.metric in GROUP_METRICS and not GROUP_METRICS[self.metric].is_ratio
        return (self.entry.value > 0) != is_gap


class Layout:
    """The parts of the report on an evaluation's three tables."""

    def __init__(
        self, scores: TidyTable, differences: TidyTable, by_group: TidyTable, confidence: float
    ) -> None:
        self.by_group = by_group
        self.models, self.labels, self.metrics = (
            list(dict.fromkeys(scores[name])) for name in ("model", "label", "metric")
        )
        self.level, self.has_macro = percent_text(confidence), len(self.labels) > 1
        self.overall = self.labels[-1]  # the macro mean, or else the only label
        self.scores = [
            Line(model, label, metric, Entry(label, model, *numbers), n)
            for model, label, metric, n, *numbers in zip(*scores.values(), strict=True)
        ]
        self.differences = []
        rows = zip(*differences.values(), strict=True)
        for model, baseline, label, metric, value, low, high, is_significant in rows:
            column, mark = f"{model} minus {baseline}", " *" if is_significant else ""
            entry = Entry(label, column, value, low, high, is_difference=True, mark=mark)
            self.differences.append(Line(model, label, metric, entry))

    def title(self) -> str:
        """Name the report."""
        others = f"{joined(list(map(str, self.models[1:])), 3)} against " if self.models[1:] else ""
        return f"Evaluation of {others}{self.models[0]}"

    def findings(self, reversed_labels: Mapping[Any, list[Any]]) -> Iterator[str]:
        """Yield how well the models do, where they differ, and what they rank in reverse."""
        for model in self.models:
            subject = "The model" if self.models == [ONLY_MODEL] else model
            text = f"{subject} has {self._figures(model, _HEADLINE_METRICS)}."
            if _HEADLINE_GAPS[0] in self.metrics:
                text += f" Between sensitive groups, it has {self._figures(model, _HEADLINE_GAPS)}."
            yield text
        for model in self.models[1:]:
            yield from self._differences(model)
        for model, labels in filter(lambda item: item[1], reversed_labels.items()):
            yield (
                f"{model} ranks {joined(list(map(text_of, labels)))} worse than chance. Check that "
                "its high scores mean the label, and that its columns are in the labels' order."
            )

    def _figures(self, model: Any, metrics: tuple[str, ...]) -> str:
        figures = [
            f"{plain_name(line.metric)} {line.entry.text}"
            for line in self._overall(self.scores)
            if line.model == model and line.metric in metrics
        ]
        return f"{'macro ' if self.has_macro else ''}{joined(figures)}"

    def _overall(self, lines: list[Line]) -> list[Line]:
        return [line for line in lines if line.label == self.overall]

    def _differences(self, model: Any) -> Iterator[str]:
        """Yield where a model is better than the baseline and where worse, then what is unclear."""
        lines, baseline = [own for own in self.differences if own.model == model], self.models[0]
        start = "On average over the labels, " if self.has_macro else ""
        for word, is_better in (("better", True), ("worse", False)):
            marked = [own for own in lines if own.entry.mark and own.is_better == is_better]
            figures = [f"{plain_name(x.metric)} by {_size(x.entry)}" for x in self._overall(marked)]
            if figures:
                yield f"{start}{model} is {word} than {baseline} in {joined(figures, 12)}."
            if labels := dict.fromkeys(text_of(x.label) for x in marked if x.label != self.overall):
                yield f"In some metric, {model} is {word} for {joined(list(labels))}."
        if unclear := [plain_name(x.metric) for x in self._overall(lines) if not x.entry.mark]:
            yield (
                f"Allowing for all comparisons, these rows do not show whether {model} or "
                f"{baseline} is better{' on average' if self.has_macro else ''} in "
                f"{joined(unclear, 12)}."
            )

    def overall_table(self) -> Section:
        """Return the means over labels, or the figures of the only label."""
        entries = []
        for line in self._overall(self.scores + self.differences):
            entry = line.entry._replace(row=plain_name(line.metric))
            if self.has_macro and 0 < line.n < len(self.labels) - 1:
                entry = entry._replace(mark=f", of {plural(line.n, 'label')}")
            entries.append(entry)
        text = f"Brackets hold {self.level} intervals."
        if self.differences:
            text += (
                f" Differences are from {self.models[0]}, on the same rows. An interval is for its "
                "own figure. A * marks a difference beyond chance, allowing for all of them."
            )
        if GROUP_METRICS.keys() & set(self.metrics):
            text += " A gap is best at 0, and every other figure at 1."
        return Section(
            "Means over labels" if self.has_macro else "Figures", text, side_by_side(entries)
        )

    def group_tables(self) -> Iterator[Section]:
        """Yield each group's main figures, in a table for each attribute and model."""
        tables: dict[tuple[Any, Any], list[Entry]] = {}
        for model, attribute, group, label, metric, _, *ends in zip(
            *self.by_group.values(), strict=True
        ):
            if label == self.overall and metric in _GROUP_METRICS_SHOWN:
                entry = Entry(group, plain_name(metric), *ends)
                tables.setdefault((attribute, model), []).append(entry)
        for (attribute, model), entries in tables.items():
            whose = f", for {model}" if len(self.models) > 1 else ""
            title = (
                f"{'Means' if self.has_macro else 'Figures'} by {column_text(attribute, 80)}{whose}"
            )
            yield Section(title, "", side_by_side(entries, "group"), level=3)

    def label_sections(self) -> Iterator[Section]:
        """Yield plots of the main metrics, and then a table of each metric, by label."""
        if not self.has_macro:
            return
        shown = set(self.labels[:MOST_NAMED]) - {MACRO}
        figures = [
            Figure(
                capitalized(plain_name(metric)),
                [
                    IntervalPlot(
                        x.entry for x in self.scores if x.metric == metric and x.label in shown
                    )
                ],
            )
            for metric in self.metrics
            if metric in _HEADLINE_METRICS
        ]
        text = f"Each line is a {self.level} interval."
        if len(shown) < len(self.labels) - 1:
            text += f" The plots show the first {MOST_NAMED} labels."
        if self.differences:
            text += " Two that overlap can still differ, since the models share their rows."
        yield Section("By label", text, figures=figures)
        for metric in self.metrics:
            entries = [x.entry for x in self.scores + self.differences if x.metric == metric]
            table = side_by_side(entries, "label")
            yield Section(capitalized(plain_name(metric)), "", table, level=3)

    def method(self) -> Section:
        """Return the section on the method, and on what it cannot show."""
        points = [
            "The intervals say how far a figure may be from that of many more rows from the same "
            "source. They do not cover training the model again, or a change of source. They "
            "hold only if these rows had no part in training, or in choosing the thresholds.",
            "Each interval is Clopper and Pearson's, for the number of independent rows that "
            "would be as uncertain. Those of means combine these. That of a difference comes from "
            "how the two models differ on each row.",
            "Average precision and the widest gap between groups both run high in small samples. "
            "Their intervals allow for that, so a figure can lie at one end of its interval.",
        ]
        if self.differences:
            points.append(
                f"Holm's correction allows for all {len(self.differences):,} comparisons. If the "
                f"models are equally good, about {self.level} of such reports mark none."
            )
        return Section("Method and limits", "", points=points)

    def meanings(self) -> dict[str, str]:
        """Say what each metric means."""
        metrics = [*self.metrics, *self.by_group["metric"]]
        return {capitalized(plain_name(metric)): meaning_of(metric) for metric in metrics}


def _size(difference: Entry) -> str:
    """Write a difference and its interval without their sign."""
    low, high = sorted(map(abs, (difference.low, difference.high)))
    return Entry(None, None, abs(difference.value), low, high).text

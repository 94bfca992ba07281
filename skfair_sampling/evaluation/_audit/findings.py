"""Put an audit's figures into sentences, the weightiest first."""

import math
from collections.abc import Iterator, Mapping
from itertools import groupby
from types import SimpleNamespace
from typing import Any

from skfair_sampling._report.text import group_text, joined, plural, text_of
from skfair_sampling.evaluation._audit.tables import TidyTable
from skfair_sampling.evaluation._audit.wording import (
    METRICS,
    difference_text,
    ratio_text,
    value_text,
)

FOUR_FIFTHS = 0.8  # the ratio of selection rates below which US hiring guidelines ask why


class Findings:
    """The sentences of one audit.

    The *headline* metric is the selection rate or, with no decisions, the base rate. It is
    the one that is held against four fifths.
    """

    def __init__(
        self, rates: TidyTable, disparities: TidyTable, columns: Mapping[Any, Any]
    ) -> None:
        self.rates = {(r.attribute, r.group, r.label, r.metric): r for r in _rows(rates)}
        self.comparisons, self.columns = _rows(disparities), columns
        self.decided = "selection_rate" in set(rates["metric"])
        self.headline = "selection_rate" if self.decided else "base_rate"
        self.n_labels = len(set(rates["label"]))

    def differences(self, most_of_a_kind: int | None = None) -> list[str]:
        """Return sentences for the significant comparisons, or one to say there are none."""
        rows = [row for row in self.comparisons if row.significant]
        n_tests = sum(not math.isnan(row.p_value) for row in self.comparisons)
        if not rows and n_tests:
            return [f"No difference is beyond chance, in {plural(n_tests, 'comparison')}."]
        rows.sort(key=lambda row: (self._kind(row), -self._least_size(row)))
        kinds = [list(own)[:most_of_a_kind] for _, own in groupby(rows, self._kind)]
        sentences = [self._sentence(row) for own in kinds for row in own]
        if n_more := len(rows) - len(sentences):
            sentences.append(f"The tables mark {plural(n_more, 'more difference')} beyond chance.")
        return sentences

    def limits(self) -> list[str]:
        """Say what the other comparisons of the headline metric do and do not show."""
        rest = [r for r in self.comparisons if r.metric == self.headline and not r.significant]
        unused = self._unused_labels()
        rest = [row for row in rest if row.label not in unused]
        close = [row for row in rest if _is_surely_close(row)]
        unclear = [row for row in rest if not _is_surely_close(row)]
        noun, sentences = METRICS[self.headline].noun, list(self._lone_groups())
        if unused:
            which = f" for {joined(list(map(text_of, unused)))}" * (self.n_labels > 1)
            verb = "is selected" if self.decided else "has the outcome"
            sentences.append(f"No row {verb}{which}, so the {noun}s have no ratio.")
        if unclear:
            sentences.append(
                f"There are too few rows to tell whether the {noun} is within four fifths of "
                f"the reference's for {self._groups_in(unclear)}. No evidence is not a pass."
            )
        if close:
            sentences.append(
                f"The {noun} is within four fifths of the reference's, over its whole "
                f"interval, for {self._groups_in(close)}."
            )
        if n_undefined := sum(math.isnan(rate.value) for rate in self.rates.values()):
            sentences.append(
                f"Undefined for lack of rows, and so not compared: {plural(n_undefined, 'rate')}."
            )
        return sentences

    def _kind(self, row: Any) -> int:
        """Rank the headline first, then the errors, then the rest; combinations last in each."""
        is_combination = len(self.columns[row.attribute]) > 1
        if row.metric == self.headline:
            return int(is_combination)
        return 2 + (is_combination or row.metric == "base_rate")

    def _least_size(self, row: Any) -> float:
        """Return how large a difference is at the least, by its interval."""
        if row.metric == self.headline:
            return max(row.ratio_low, 1 / row.ratio_high)
        return max(row.difference_low, -row.difference_high)

    def _sentence(self, row: Any) -> str:
        group, reference = (
            group_text(self.columns[row.attribute], g) for g in (row.group, row.reference)
        )
        opening = f'For "{text_of(row.label, 60)}", ' if self.n_labels > 1 else ""
        own, base = (
            value_text(row.metric, self.rates[row.attribute, g, row.label, row.metric].value)
            for g in (row.group, row.reference)
        )
        if row.metric != self.headline:
            words = METRICS[row.metric]
            low, high = (
                difference_text(row.metric, v) for v in (row.difference_low, row.difference_high)
            )
            return (
                f"{opening}{group} has {'an' if words.noun[0] == 'e' else 'a'} {words.noun} of "
                f"{own}, against {base} for {reference} (a difference of {low} to {high}"
                f"{' points' * words.is_share})."
            )
        verb = "is selected" if self.decided else "has the outcome"
        if math.isinf(row.ratio):
            return f"{opening}{group} {verb} at a rate of {own}, and {reference} never."
        size = f"{ratio_text(row.ratio)} {'of' if row.ratio < 1 else 'times'}"
        return (
            f"{opening}{group} {verb} at {size} the rate of {reference} "
            f"({ratio_text(row.ratio_low)} to {ratio_text(row.ratio_high)}), {_verdict(row)}."
        )

    def _unused_labels(self) -> dict[Any, None]:
        """Return, in order, the labels whose headline rate is 0 in every group."""
        rates = [rate for rate in self.rates.values() if rate.metric == self.headline]
        used = {rate.label for rate in rates if rate.value > 0}
        return dict.fromkeys(rate.label for rate in rates if rate.label not in used)

    def _lone_groups(self) -> Iterator[str]:
        compared = {row.attribute for row in self.comparisons}
        lone = {r.attribute: r.group for r in self.rates.values() if r.attribute not in compared}
        for attribute, group in lone.items():
            name = group_text(self.columns[attribute], group)
            yield f"Every row has {name}, so there is no other group to compare it with."

    def _groups_in(self, rows: list[Any]) -> str:
        """List the groups of some comparisons, with their rows or their labels."""
        labels: dict[tuple[Any, Any], list[Any]] = {}
        for row in rows:
            labels.setdefault((row.attribute, row.group), []).append(row.label)
        texts = []
        for (attribute, group), own in labels.items():
            detail = plural(self.rates[attribute, group, own[0], self.headline].n, "row")
            if self.n_labels > 1:
                detail = (
                    "every label"
                    if len(own) == self.n_labels
                    else joined(list(map(text_of, own)), 2)
                )
            texts.append(f"{group_text(self.columns[attribute], group)} ({detail})")
        return joined(texts, between="; ")


def _rows(table: TidyTable) -> list[Any]:
    values = zip(*(column.tolist() for column in table.values()), strict=True)
    return [SimpleNamespace(**dict(zip(table, row, strict=True))) for row in values]


def _is_surely_close(row: Any) -> bool:
    return row.ratio_low >= FOUR_FIFTHS and row.ratio_high <= 1 / FOUR_FIFTHS


def _verdict(row: Any) -> str:
    """Hold a significant ratio against four fifths, in whichever direction it goes."""
    if row.ratio < 1:
        opening, ratio, low, high = "which is", row.ratio, row.ratio_low, row.ratio_high
    else:
        opening, ratio = "which puts the latter", 1 / row.ratio
        low, high = 1 / row.ratio_high, 1 / row.ratio_low if row.ratio_low else math.inf
    if ratio < FOUR_FIFTHS and not math.isclose(ratio, FOUR_FIFTHS):
        return f"{opening} below four fifths" + ", though not surely" * (high >= FOUR_FIFTHS)
    return f"{opening} within four fifths" + ", though not surely" * (low < FOUR_FIFTHS)

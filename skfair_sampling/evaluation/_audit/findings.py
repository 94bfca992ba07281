"""Put an audit's figures into sentences, the weightiest first."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import groupby
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from skfair_sampling._report.text import (
    column_text,
    group_text,
    joined,
    plural,
    text_of,
)
from skfair_sampling.evaluation._audit.comparisons import pair_intervals
from skfair_sampling.evaluation._audit.evidence import MOST_PAIRED
from skfair_sampling.evaluation._audit.measurements import (
    MIN_SHARE,
    WHOLE_ROW,
    Division,
    Measurements,
)
from skfair_sampling.evaluation._audit.pairs import Margin, Pair, worst_doubt, worst_failure
from skfair_sampling.evaluation._audit.phrases import (
    base_rates_text,
    rows_needed_text,
    unjudged_sentences,
)
from skfair_sampling.evaluation._audit.tables import TidyTable, rows_of
from skfair_sampling.evaluation._audit.wording import (
    FOUR_FIFTHS,
    METRICS,
    difference_text,
    ratio_text,
    value_text,
)

# Groups are *alike* in a metric if every pair of large ones is shown to be inside its margin.
_HEADLINE_MARGIN = Margin(FOUR_FIFTHS, is_ratio=True)
_SHARE_MARGIN, _SCORE_MARGIN = Margin(0.1), Margin(0.05)
_ANY_GAP = Margin(0)
_FEW = 3  # attributes, past which a table says how each metric stands
_VERBS = {
    "selection_rate": "is selected",
    "scoring_rate": "beats the median",
    "base_rate": "has the outcome",
}


class _Standing(NamedTuple):
    """Whether one metric of one label differs, is alike or is undecided, by one attribute."""

    division: Division
    label: Any
    metric: str
    differing: Pair | None  # a pair that differs beyond chance
    doubt: Pair | None  # a pair that is not shown to be inside the margin
    is_inside: bool
    suspect: Pair | None  # a pair that would differ beyond chance, if no other metric were tested

    @property
    def word(self) -> str:
        """What the table says."""
        if self.differing:
            return "differs slightly" if self.is_inside else "differs"
        return "alike" if self.is_inside else "undecided"


class Findings:
    """The sentences of one audit.

    The *headline* metric is the selection rate, or else the scoring rate or the base rate. It is
    the one that is held against four fifths. A stored audit of release 1.1 has only its tables,
    so `measured` is None, and its findings are its significant differences.
    """

    def __init__(
        self,
        rates: TidyTable,
        disparities: TidyTable,
        columns: Mapping[Any, Any],
        measured: Measurements | None,
    ) -> None:
        self.rates = {(r.attribute, r.group, r.label, r.metric): r for r in rows_of(rates)}
        self.comparisons, self.columns, self.measured = (
            list(rows_of(disparities)),
            columns,
            measured,
        )
        first = next((m for m in _VERBS if m in rates["metric"]), "base_rate")
        self.headline = measured.headline if measured else first
        self.n_labels = len(set(rates["label"]))

    def sentences(self, most_of_a_kind: int | None = None) -> list[str]:
        """Return the differences beyond chance, and then how the other metrics stand."""
        rows = [row for row in self.comparisons if row.significant]
        rows += list(self._between_others(rows))
        rows.sort(key=lambda row: (self._kind(row), -self._least_size(row)))
        kinds = [list(own) for _, own in groupby(rows, self._kind)]
        sentences = [self._difference(row) for own in kinds for row in own[:most_of_a_kind]]
        if more := [row for own in kinds for row in own[most_of_a_kind or len(own) :]]:
            nouns = list(dict.fromkeys(METRICS[row.metric].noun for row in more))
            sentences.append(
                f"The tables have {plural(len(more), 'more difference')} beyond chance, in the "
                f"{joined(nouns, len(nouns))}."
            )
        if (measured := self.measured) is None:
            return sentences
        if measured.n_tests and not self._has_suspect(measured):
            is_open = any(own.word == "undecided" for own in self._standings)
            sentences.append(
                f"No difference is beyond chance, in {plural(measured.n_tests, 'comparison')}."
                + (" That does not show that the groups are alike." if is_open else "")
            )
        sentences += [*self._undecided(measured), *self._alike()]
        sentences += unjudged_sentences(measured, measured.judged(MIN_SHARE), MIN_SHARE)
        if n_undefined := sum(math.isnan(rate.value) for rate in self.rates.values()):
            sentences.append(
                f"Undefined for lack of rows, and so not compared: {plural(n_undefined, 'rate')}."
            )
        return sentences

    def table(self) -> dict[str, list[str]] | None:
        """Return how each metric stands by attribute and label, if sentences would be long."""
        rows: dict[tuple[Any, Any], dict[str, str]] = {}
        for own in self._standings:
            names = {"label": text_of(own.label, 60)} if self.n_labels > 1 else {}
            names["by"] = column_text(own.division.name, 80)
            row = rows.setdefault((own.division.name, own.label), names)
            row[METRICS[own.metric].noun] = own.word
        if not rows or (len(rows) <= _FEW and self.n_labels == 1):
            return None
        return {name: [row[name] for row in rows.values()] for name in next(iter(rows.values()))}

    def _margin(self, metric: str) -> Margin | None:
        """Return a metric's margin. A mean score has none, since its units are the user's."""
        if metric == self.headline:
            return _HEADLINE_MARGIN
        if metric == "mean_score":
            return None
        return _SHARE_MARGIN if METRICS[metric].is_share else _SCORE_MARGIN

    @cached_property
    def _standings(self) -> list[_Standing]:
        if (measured := self.measured) is None:
            return []
        judged, levels = measured.judged(MIN_SHARE), (measured.alpha, measured.level)
        standings = []
        for metric in filter(measured.metrics.__contains__, METRICS):
            margin, alone = self._margin(metric), measured.level_alone(metric)
            for division, label, evidence in measured.each(metric):
                if len(division.groups) < 2:
                    continue
                outside = worst_failure(evidence, margin, *levels) if margin else None
                differing = outside or worst_failure(evidence, _ANY_GAP, *levels)
                groups, doubt, is_inside = np.flatnonzero(judged[division.name]), None, False
                if margin and not outside and 1 < len(groups) <= MOST_PAIRED:
                    doubt = worst_doubt(evidence, groups, margin, *levels)
                    is_inside = doubt is None
                suspect = differing or worst_failure(evidence, _ANY_GAP, measured.alpha, alone)
                found = differing, doubt, is_inside, suspect
                standings.append(_Standing(division, label, metric, *found))
        return standings

    def _has_suspect(self, measured: Measurements) -> bool:
        """Tell whether some pair differs in a way that could fail a limit."""
        whole_rows = (
            measured.each(WHOLE_ROW) if measured.rate_for("error_rate") == WHOLE_ROW else ()
        )
        return any(own.suspect for own in self._standings) or any(
            worst_failure(evidence, _ANY_GAP, measured.alpha, measured.level_alone(WHOLE_ROW))
            for *_, evidence in whole_rows
        )

    def _between_others(self, listed: list[Any]) -> Iterator[Any]:
        """Yield the widest difference in each metric, if the reference is neither of its groups."""
        known = {
            (r.attribute, r.label, r.metric, frozenset([r.group, r.reference])) for r in listed
        }
        for division, label, metric, pair, *_ in self._standings:
            if pair is None or self.measured is None:
                continue
            lower, higher = division.groups[pair.lower], division.groups[pair.higher]
            if (division.name, label, metric, frozenset([lower, higher])) not in known:
                evidence = self.measured.evidence[division.name, label, metric]
                sides = evidence.sides(*np.array([[pair.lower], [pair.higher]]))
                (figures,) = rows_of(pair_intervals(*sides, self.measured.alpha))
                names = {"attribute": division.name, "label": label, "metric": metric}
                yield SimpleNamespace(**names, group=lower, reference=higher, **vars(figures))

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

    def _difference(self, row: Any) -> str:
        within = self.measured and self.measured.within
        opening = f'For "{text_of(row.label, 60)}", ' if self.n_labels > 1 else ""
        if not opening and self.measured and self.measured.is_named and row.metric == self.headline:
            opening = f"For {self.measured.outcomes[row.label]}, "
        if within:
            opening += f"{'within' if opening else 'Within'} {within}, "
        if row.metric == self.headline:
            return opening + self._ratio(row)
        groups, words = (row.group, row.reference), METRICS[row.metric]
        group, reference = (group_text(self.columns[row.attribute], g) for g in groups)
        own, base = (
            value_text(row.metric, self.rates[row.attribute, g, row.label, row.metric].value)
            for g in groups
        )
        size, low, high = (
            difference_text(row.metric, value)
            for value in (row.difference, row.difference_low, row.difference_high)
        )
        unit = " points" if words.is_share else ""
        if within:
            return (
                f"{opening}the {words.noun} of {group} differs from that of {reference} by "
                f"{size}{unit} ({low} to {high})."
            )
        return (
            f"{opening}{group} has {'an' if words.noun[0] == 'e' else 'a'} {words.noun} of {own}, "
            f"against {base} for {reference} (a difference of {low} to {high}{unit})."
        )

    def _ratio(self, row: Any) -> str:
        """Write a difference in the headline metric, as the lower rate over the higher."""
        groups, ratios = [row.group, row.reference], [row.ratio, row.ratio_low, row.ratio_high]
        if row.ratio > 1:
            groups.reverse()
            ratios = [1 / r if r else math.inf for r in (row.ratio, row.ratio_high, row.ratio_low)]
        lower, higher = (group_text(self.columns[row.attribute], g) for g in groups)
        ratio, low, high = map(ratio_text, ratios)
        text = f"{lower} {_VERBS[row.metric]} at {ratio} of the rate of {higher} ({low} to {high})"
        if round(ratios[0], 9) >= FOUR_FIFTHS:
            return f"{text}."
        text += ", which is below four fifths."
        if ratios[2] >= FOUR_FIFTHS:
            text += " The interval reaches above that."
        if self.measured is not None:
            (division,) = (own for own in self.measured.divisions if own.name == row.attribute)
            positions = map(division.groups.index, groups)
            text += base_rates_text(self.measured, row.attribute, row.label, *positions)
        return text

    def _undecided(self, measured: Measurements) -> Iterator[str]:
        """Yield a sentence for each undecided metric with a wide gap, and one for the others."""
        undecided = [own for own in self._standings if own.word == "undecided"]
        quiet: dict[str, list[str]] = {}
        for metric, same in groupby(undecided, lambda own: own.metric):
            standings, noun = list(same), METRICS[metric].noun
            wide = [
                (own, pair)
                for own in standings
                if (pair := own.suspect or own.doubt)
                and (pair.is_outside or metric == self.headline)
            ]
            if not wide:
                quiet.setdefault(self._where(standings), []).append(noun)
                continue
            own, pair = max(wide, key=lambda both: (bool(both[0].suspect), _width(both[1])))
            yield f"The {noun} is undecided {self._where(standings)}. " + self._doubt(
                measured, own, pair
            )
        for where, nouns in quiet.items():
            verb = "are" if len(nouns) > 1 else "is"
            yield f"The {joined(nouns)} {verb} undecided {where}: no gap is shown, nor ruled out."

    def _doubt(self, measured: Measurements, own: _Standing, pair: Pair) -> str:
        """Describe the pair that leaves a metric undecided."""
        lower, higher = (own.division.text(group) for group in (pair.lower, pair.higher))
        opening = f"For {measured.outcomes[own.label]}, it" if self.n_labels > 1 else "It"
        if math.isnan(pair.lower_value + pair.higher_value):
            return f"{opening} cannot be compared between {lower} and {higher}, for lack of rows."
        if own.metric == self.headline and not pair.higher_value:
            return f"{opening} is 0 for both {lower} and {higher}, so there is no ratio."
        low, high = (value_text(own.metric, v) for v in (pair.lower_value, pair.higher_value))
        pooled = f", pooled within {measured.within}" if measured.within else ""
        text = f"{opening} is {low} for {lower} and {high} for {higher}{pooled}"
        if own.suspect:
            return (
                f"{text}, which are not shown to be alike. That gap is beyond chance if this rate "
                f"alone is tested, as under a limit, but not among all {measured.n_tests:,} "
                "comparisons."
            )
        needed = rows_needed_text(own.division, pair)
        return f"{text}, which are not shown to be alike, nor to differ.{needed}"

    def _alike(self) -> Iterator[str]:
        """Yield a sentence for the metrics that are alike in the same places, by one margin."""
        nouns: dict[tuple[str, Margin | None], list[str]] = {}
        alike = [own for own in self._standings if own.word == "alike"]
        for metric, same in groupby(alike, lambda own: own.metric):
            key = self._where(list(same)), self._margin(metric)
            nouns.setdefault(key, []).append(METRICS[metric].noun)
        bounds: dict[Margin | None, str] = {
            _HEADLINE_MARGIN: f"every ratio is shown to be at least {FOUR_FIFTHS}",
            _SHARE_MARGIN: f"every gap is shown to be at most {100 * _SHARE_MARGIN.value:g} points",
            _SCORE_MARGIN: f"every gap is shown to be at most {_SCORE_MARGIN.value}",
        }
        divisions = self.measured.divisions if self.measured else []
        among = "" if all(own.is_large().all() for own in divisions) else "among the large groups, "
        for (where, margin), own in nouns.items():
            verb = "are" if len(own) > 1 else "is"
            yield f"The {joined(own)} {verb} alike {where}: {among}{bounds[margin]}."

    def _where(self, standings: list[_Standing]) -> str:
        """Name the attributes of some standings of one metric, and count their labels."""
        labels: dict[Any, list[Any]] = {}
        for own in standings:
            labels.setdefault(own.division.name, []).append(own.label)
        texts = [
            f"by {column_text(name, 80)}"
            + (f" for {len(own):,} of {self.n_labels:,} labels" if self.n_labels > 1 else "")
            for name, own in labels.items()
        ]
        return joined(texts, _FEW)


def _width(pair: Pair) -> float:
    return float(np.nan_to_num(pair.higher_value - pair.lower_value))

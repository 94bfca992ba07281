"""Put an audit into sentences: what it found, the weightiest first, and what it looked at."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import groupby
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._report.page import TidyTable, as_columns, as_rows
from skfair_sampling._report.text import (
    FOUR_FIFTHS,
    NOT_SHARES,
    difference_text,
    group_text,
    joined,
    percent_text,
    plain_name,
    plural,
    ratio_text,
    text_of,
    value_text,
)
from skfair_sampling.evaluation._evidence import WHOLE_ROW, Measurements, medians, pair_intervals
from skfair_sampling.evaluation._inputs import MIN_SHARE, Subject
from skfair_sampling.evaluation._pairs import (
    FAILED,
    OPEN,
    PASSED,
    POOLED,
    Judge,
    Margin,
    Pairs,
    base_rates_text,
    scopes_of,
    small_group_sentences,
)

# The order in which findings and reports take the metrics.
METRICS = (
    *("selection_rate", "scoring_rate", "mean_score", "true_positive_rate", "false_positive_rate"),
    *("precision", "error_rate", "roc_auc", "calibration_gap", "base_rate"),
)
# Groups are *alike* in a metric if every judged pair is shown to be inside its margin.
_RATIO_MARGIN, _SHARE_MARGIN, _SCORE_MARGIN = Margin(FOUR_FIFTHS, True), Margin(0.1), Margin(0.05)
_ANY_GAP = Margin(0)
_MARGIN_TEXTS = {
    _RATIO_MARGIN: f"every ratio is shown to be at least {FOUR_FIFTHS}",
    _SHARE_MARGIN: f"every gap is shown to be at most {100 * _SHARE_MARGIN.value:g} points",
    _SCORE_MARGIN: f"every gap is shown to be at most {_SCORE_MARGIN.value}",
    _ANY_GAP: "there is no gap",
}
_FEW = 3  # attributes, past which a table says how each metric stands
_VERBS = {
    "selection_rate": "is selected",
    "scoring_rate": "beats the median",
    "base_rate": "has the outcome",
}


class _Standing(NamedTuple):
    """Whether one metric of one label differs, is alike or is undecided, by one attribute."""

    judge: Judge
    worst: Pairs  # the pair that is furthest from a pass
    suspect: Pairs | None  # the widest that is beyond chance if no other metric is tested
    differing: Pairs | None  # the widest that is beyond chance among all comparisons

    @property
    def word(self) -> str:
        """What the table says."""
        if self.differing is not None:
            return "differs slightly" if self.worst.status == PASSED else "differs"
        return "alike" if self.worst.status == PASSED else "undecided"


class Findings:
    """The sentences on one audit's tables.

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
        self.rates, self.disparities = rates, disparities
        self.columns, self.measured = columns, measured
        first = next((metric for metric in _VERBS if metric in rates["metric"]), "base_rate")
        self.headline = measured.headline if measured else first
        self.labels = list(dict.fromkeys(rates["label"]))

    def sentences(self, most_of_a_kind: int | None = None) -> list[str]:
        """Return the differences beyond chance, and then how the other metrics stand."""
        kinds = [list(rows) for _, rows in groupby(self._differences, self._kind)]
        sentences = [self._difference_text(row) for rows in kinds for row in rows[:most_of_a_kind]]
        if more := [row for rows in kinds for row in rows[most_of_a_kind or len(rows) :]]:
            nouns = list(dict.fromkeys(plain_name(row.metric) for row in more))
            sentences.append(
                f"The tables have {plural(len(more), 'more difference')} beyond chance, in the "
                f"{joined(nouns, len(nouns))}."
            )
        if (measured := self.measured) is None:
            return sentences
        if measured.n_tests and not sentences and not self._could_fail_a_limit(measured):
            is_open = any(own.word == "undecided" for own in self._standings)
            sentences.append(
                f"No difference is beyond chance, in {plural(measured.n_tests, 'comparison')}."
                + (" That does not show that the groups are alike." if is_open else "")
            )
        sentences += [*self._undecided(measured), *self._alike()]
        named: dict[Any, set[int]] = {own.name: set() for own in measured.attributes}
        for row in self._differences:
            named[row.attribute] |= set(row.positions[1:])
        scopes = scopes_of(measured, measured.attributes, MIN_SHARE, False)
        sentences += small_group_sentences(scopes, named, MIN_SHARE)
        if n_undefined := np.isnan(self.rates["value"]).sum():
            sentences.append(
                f"Undefined for lack of rows, and so not compared: {plural(n_undefined, 'rate')}."
            )
        return sentences

    def table(self) -> dict[str, list[str]] | None:
        """Return how each metric stands by attribute and label, if sentences would be long."""
        rows: dict[tuple[Any, int], dict[str, str]] = {}
        for own in self._standings:
            attribute, label = own.judge.scope.attribute, own.worst.label
            names = {"label": text_of(self.labels[label], 60)} if len(self.labels) > 1 else {}
            row = rows.setdefault((attribute.name, label), names | {"by": attribute.title})
            row[plain_name(own.judge.metric)] = own.word
        return as_columns(list(rows.values())) if len(rows) > _FEW or len(self.labels) > 1 else None

    # How each metric stands

    @cached_property
    def _standings(self) -> list[_Standing]:
        if (measured := self.measured) is None:
            return []
        standings, level = [], measured.level
        for metric in filter(measured.metrics.__contains__, METRICS):
            for judge in self._judges(measured, metric):
                pairs = judge.pairs()
                keys = -pairs.least, pairs.stratum != POOLED, pairs.status != FAILED
                widest = pairs.take(np.lexsort(keys))
                worst, suspect, differing = (
                    _first_of_each_label(own)
                    for own in (
                        pairs,
                        *(widest.take(widest.p_value <= p) for p in (judge.level, level)),
                    )
                )
                standings += [
                    _Standing(judge, pair, suspect.get(label), differing.get(label))
                    for label, pair in worst.items()
                ]
        return standings

    def _judges(self, measured: Measurements, metric: str) -> list[Judge]:
        """Return a judge for each attribute, at the level that a limit on `metric` would have."""
        margin = _SCORE_MARGIN if metric in NOT_SHARES else _SHARE_MARGIN
        if metric == "mean_score":  # a difference would be in the user's own units
            margin = _RATIO_MARGIN if measured.has_amounts else _ANY_GAP
        elif metric in (self.headline, WHOLE_ROW):
            margin = _RATIO_MARGIN if metric == self.headline else _ANY_GAP
        level = measured.level_among(measured.attributes, [metric])
        scopes = scopes_of(measured, measured.attributes, MIN_SHARE, False)
        return [Judge(measured, scope, metric, margin, level) for scope in scopes]

    def _could_fail_a_limit(self, measured: Measurements) -> bool:
        has_whole_rows = measured.rate_for("error_rate") == WHOLE_ROW
        judges = self._judges(measured, WHOLE_ROW) if has_whole_rows else []
        return any(own.suspect for own in self._standings) or any(
            FAILED in judge.pairs().status for judge in judges
        )

    def _undecided(self, measured: Measurements) -> Iterator[str]:
        """Yield a sentence for each undecided metric with a wide gap, and one for the others."""
        undecided = [own for own in self._standings if own.word == "undecided"]
        quiet: dict[str, list[str]] = {}
        for metric, same in groupby(undecided, lambda own: own.judge.metric):
            standings = list(same)
            wide = [own for own in standings if own.suspect or self._is_worth_naming(own)]
            if not wide:
                quiet.setdefault(self._where(standings), []).append(plain_name(metric))
                continue
            own = max(wide, key=lambda own: (bool(own.suspect), np.nan_to_num(own.worst.gap)))
            pair, opening = own.suspect or own.worst, "It"
            if len(self.labels) > 1:
                opening = f"For {measured.outcomes[self.labels[pair.label]]}, it"
            text = f"{opening} {own.judge.values_text(pair)}"
            if own.suspect:
                text += (
                    ", which are not shown to be alike. That gap is beyond chance if this rate "
                    f"alone is tested, as under a limit, but not among all {measured.n_tests:,} "
                    "comparisons."
                )
            elif math.isnan(pair.gap):
                text += ", so there is no ratio." if pair.higher_value == pair.lower_value else "."
            else:
                text += (
                    f", which are not shown to be alike, nor to differ.{own.judge.doubt_text(pair)}"
                )
            yield f"The {plain_name(metric)} is undecided {self._where(standings)}. {text}"
        for where, nouns in quiet.items():
            verb = "are" if len(nouns) > 1 else "is"
            yield f"The {joined(nouns)} {verb} undecided {where}: no gap is shown, nor ruled out."

    def _is_worth_naming(self, standing: _Standing) -> bool:
        """Tell whether the open pair of a standing deserves a sentence of its own."""
        judge, pair = standing.judge, standing.worst
        is_wide = pair.gap > judge.margin.width or judge.metric == self.headline
        return pair.status == OPEN and judge.margin != _ANY_GAP and is_wide

    def _alike(self) -> Iterator[str]:
        """Yield a sentence for the metrics that are alike in the same places, by one margin."""
        nouns: dict[tuple[str, Margin], list[str]] = {}
        alike = [own for own in self._standings if own.word == "alike"]
        for metric, same in groupby(alike, lambda own: own.judge.metric):
            standings = list(same)
            key = self._where(standings), standings[0].judge.margin
            nouns.setdefault(key, []).append(plain_name(metric))
        among = (
            "" if all(own.judge.scope.alone.all() for own in alike) else "among the large groups, "
        )
        for (where, margin), own in nouns.items():
            verb = "are" if len(own) > 1 else "is"
            yield f"The {joined(own)} {verb} alike {where}: {among}{_MARGIN_TEXTS[margin]}."

    def _where(self, standings: list[_Standing]) -> str:
        """Name the attributes of some standings of one metric, and count their labels."""
        n_labels, texts = len(self.labels), []
        for title, same in groupby(standings, lambda own: own.judge.scope.attribute.title):
            labels = f" for {len(list(same)):,} of {n_labels:,} labels" if n_labels > 1 else ""
            texts.append(f"by {title}{labels}")
        return joined(texts, _FEW)

    # The differences that are beyond chance

    @cached_property
    def _differences(self) -> list[Any]:
        """Rows like those of ``disparities``, by kind, with what affects the most rows first."""
        rows = list(self._from_the_reference())
        known = {(r.attribute, r.metric, r.positions[0], *sorted(r.positions[1:])) for r in rows}
        # The widest difference may be between two other groups, or in one stratum.
        for judge, _, _, pair in self._standings:
            attribute = judge.scope.attribute
            if pair is None:
                continue
            key = attribute.name, judge.metric, pair.label, *sorted([pair.lower, pair.higher])
            if pair.stratum != POOLED or key not in known:
                rows.append(self._from_a_pair(judge, pair))

        def rows_affected(row: Any) -> float:
            return row.n * max(row.difference_low, -row.difference_high)

        return sorted(rows, key=lambda row: (self._kind(row), -rows_affected(row)))

    def _from_the_reference(self) -> Iterator[Any]:
        """Yield the significant rows of ``disparities``, with what their sentences need."""
        keys = [self.rates[name] for name in ("attribute", "label", "metric", "group")]
        places = {key: place for place, key in enumerate(zip(*keys, strict=True))}
        order = {name: dict.fromkeys(self.rates["group"][keys[0] == name]) for name in self.columns}
        positions = {name: {group: i for i, group in enumerate(order[name])} for name in order}
        label_positions = {label: position for position, label in enumerate(self.labels)}
        marked = self.disparities["significant"]
        for row in as_rows({name: column[marked] for name, column in self.disparities.items()}):
            name, label, groups = row["attribute"], row["label"], (row["group"], row["reference"])
            both = [places[name, label, row["metric"], group] for group in groups]
            yield SimpleNamespace(
                **row,
                names=[group_text(self.columns[name], group) for group in groups],
                positions=[label_positions[label], *(positions[name][group] for group in groups)],
                values=self.rates["value"][both],
                n=self.rates["n"][both].min(),
                stratum=None,
            )

    def _from_a_pair(self, judge: Judge, pair: Pairs) -> Any:
        """Return such a row for a pair that the table lacks."""
        sides, attribute, measured = judge.sides(pair), judge.scope.attribute, judge.measured
        (figures,) = as_rows(
            pair_intervals(*sides, measured.alpha, measured.has_ratio(judge.metric))
        )
        return SimpleNamespace(
            **figures,
            attribute=attribute.name,
            label=self.labels[pair.label],
            metric=judge.metric,
            names=[attribute.text(pair.lower), attribute.text(pair.higher)],
            positions=[pair.label, pair.lower, pair.higher],
            values=[pair.lower_value, pair.higher_value],
            n=min(side.n[0] for side in sides),
            stratum=judge.stratum_text(pair),
        )

    def _kind(self, row: Any) -> int:
        """Rank the headline first, then the errors, then the rest; combinations last in each."""
        is_combination = len(self.columns[row.attribute]) > 1
        if row.metric == self.headline:
            return int(is_combination)
        return 2 + (is_combination or row.metric == "base_rate")

    def _difference_text(self, row: Any) -> str:
        measured = self.measured
        opening = f'For "{text_of(row.label, 60)}", ' if len(self.labels) > 1 else ""
        if not opening and measured and measured.is_named and row.metric == self.headline:
            opening = f"For {measured.outcomes[row.label]}, "
        if within := row.stratum or (measured and measured.within):
            opening += f"{'within' if opening else 'Within'} {within}, "
        if row.metric == self.headline:
            return opening + self._ratio_text(row)
        (group, reference), noun = row.names, plain_name(row.metric)
        own, base = (value_text(row.metric, value) for value in row.values)
        size, low, high = (
            difference_text(row.metric, value)
            for value in (row.difference, row.difference_low, row.difference_high)
        )
        unit = "" if row.metric in NOT_SHARES else " points"
        ending = "."
        if row.metric == "mean_score" and not math.isnan(row.ratio):
            ending = f", a ratio of {ratio_text(row.ratio)}."
        if within:
            return (
                f"{opening}the {noun} of {group} differs from that of {reference} by "
                f"{size}{unit} ({low} to {high}){ending}"
            )
        return (
            f"{opening}{group} has {'an' if noun[0] == 'e' else 'a'} {noun} of {own}, against "
            f"{base} for {reference} (a difference of {low} to {high}{unit}){ending}"
        )

    def _ratio_text(self, row: Any) -> str:
        """Write a difference in the headline metric, as the lower rate over the higher."""
        (lower, higher), (label, *groups) = row.names, row.positions
        ratios = [row.ratio, row.ratio_low, row.ratio_high]
        if row.ratio > 1:
            lower, higher, groups = higher, lower, groups[::-1]
            ratios = [1 / r if r else math.inf for r in (row.ratio, row.ratio_high, row.ratio_low)]
        ratio, low, high = map(ratio_text, ratios)
        text = f"{lower} {_VERBS[row.metric]} at {ratio} of the rate of {higher} ({low} to {high})"
        if round(ratios[0], 9) >= FOUR_FIFTHS:
            return f"{text}."
        text += ", which is below four fifths."
        if ratios[2] >= FOUR_FIFTHS:
            text += " The interval reaches above that."
        if self.measured is not None and row.stratum is None:
            (attribute,) = (own for own in self.measured.attributes if own.name == row.attribute)
            text += base_rates_text(self.measured, attribute, (label, *groups))
        return text


def _first_of_each_label(pairs: Pairs) -> dict[int, Pairs]:
    labels, first = np.unique(pairs.label, return_index=True)
    return dict(zip(labels.tolist(), map(pairs.take, first), strict=True))


# What was audited, and what was assumed where the user was silent


def describe(subject: Subject, measured: Measurements, cluster: IntArray | None) -> Iterator[str]:
    """Yield the notes of an audit."""
    yield _outcome_note(subject, measured)
    yield from _decision_notes(subject, measured)
    if subject.outcomes.unknown is not None:
        counts = [int(np.sum(np.asarray(label.unknown))) for label in subject.labels()]
        most = "up to " if min(counts) < max(counts) else ""
        selection = "Selection rates use all the rows, and the others" * subject.has_decisions
        if max(counts):
            yield (
                f"The true outcome is unknown in {most}{plural(max(counts), 'row')}. "
                f"{selection or 'The rates use'} only the known ones, which may be unlike the rest."
            )
    yield from row_notes(subject, cluster)
    if measured.within:
        yield (
            f"Groups are compared within each value of {measured.within}, and the results are "
            "pooled. Each group's own rates are still those of all its rows."
        )
    for attribute in measured.attributes:
        references = np.unique(measured.references[attribute.name])
        why = f"the highest {plain_name(measured.headline)}"
        if not attribute.may_lead.all():
            why += f" among the known groups with at least {percent_text(MIN_SHARE)} of the rows"
        if len(references) > 1:
            yield f"By {attribute.title}, each label's reference has {why}."
        elif len(attribute.groups) > 1:
            ending = f", which has {why}" if attribute.chosen is None else ""
            yield f"The reference is {attribute.text(references[0])}{ending}."
        yield from attribute.notes()


def _outcome_note(subject: Subject, measured: Measurements) -> str:
    names, is_matrix = list(measured.outcomes.values()), subject.outcomes.is_matrix
    if not (subject.has_labels or subject.has_predictions):
        return f"Only scores are audited: {joined(names)}."
    if len(names) > 1 and is_matrix:
        return f"Each of {plural(len(names), 'label')} is audited in turn."
    if len(names) > 1:
        return f"No outcome was named, so each is audited against the others: {joined(names)}."
    default = ", by default" if measured.is_class_assumed else ""
    others = " No other label is audited." if is_matrix else ""
    return f"The outcome that is counted is {names[0]}{default}.{others}"


def _decision_notes(subject: Subject, measured: Measurements) -> Iterator[str]:
    sign, scores = subject.sign, subject.scores
    if subject.thresholds is not None and scores is not None:
        cuts, side = sign * np.array(subject.thresholds), "more" if sign > 0 else "less"
        if len(cuts) == 1:
            share = np.average(sign * scores[0] >= sign * cuts[0], weights=subject.outcomes.weights)
            yield f"A score of {cuts[0]:.6g} or {side} is selected, and {share:.1%} have one."
        elif np.ptp(cuts):
            span = f"{cuts.min():.6g} to {cuts.max():.6g}"
            yield f"A row is selected at its label's threshold ({span}) or {side}."
        else:
            yield f"A score of {cuts[0]:.6g} or {side} is selected."
    elif subject.has_labels and not subject.has_predictions:
        yield "There are no decisions, so the rates are those of the true labels."
    elif not subject.has_predictions:
        whose = f"its value of {measured.within}"
        if not measured.within:
            middles = (
                medians(np.asarray(own.scores), subject.weights, None) for own in subject.labels()
            )
            whose = f"all rows, which is {joined([f'{sign * own[0]:,.6g}' for own in middles])}"
        side = "above" if sign > 0 else "below"
        yield f"The scoring rate is the share {side} the median of {whose}."
    if subject.has_decisions and not subject.has_labels:
        yield "There are no true labels, so it is not known which decisions were right."
    if scores is not None and subject.has_labels:
        if not subject.has_probabilities:
            yield "Some scores are outside 0 to 1, so calibration is not measured."
        elif sign < 0:
            yield "A low score means the outcome, so its chance is taken as one minus the score."
    yield from order_notes(subject)


def order_notes(subject: Subject) -> Iterator[str]:
    """Say in what order columns of scores that have no names were given to labels that have."""
    if subject.is_paired_by_position:
        names = [text_of(name, 60) for name in subject.outcomes.names]
        yield f"The columns of the scores have no names, and are taken to be {joined(names)}."


def row_notes(subject: Subject, cluster: IntArray | None) -> Iterator[str]:
    """Say how many rows count, whether they are related, and whether they are weighted."""
    n_rows, n_counted = subject.outcomes.shape[0], int(np.count_nonzero(subject.outcomes.weights))
    if cluster is None:
        yield f"The {n_counted:,} rows are taken to be independent of each other."
    else:
        yield (
            f"The {n_counted:,} rows are in {plural(len(np.unique(cluster)), 'set')} of related "
            "rows. Each set counts as one observation."
        )
    if n_counted < n_rows:
        yield f"Left out for a weight of 0: {plural(n_rows - n_counted, 'row')}."
    if subject.weights is not None:
        yield "The rates are weighted."

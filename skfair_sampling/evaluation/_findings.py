"""Put an audit into sentences: what it found, the weightiest first, and what it looked at."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._report.page import as_columns, as_rows
from skfair_sampling._report.text import (
    FOUR_FIFTHS,
    NOT_SHARES,
    difference_text,
    joined,
    percent_text,
    plain_name,
    plural,
    ratio_text,
    text_of,
    value_text,
)
from skfair_sampling.evaluation._evidence import Measurements, pair_intervals
from skfair_sampling.evaluation._inputs import MIN_SHARE, Subject, row_notes
from skfair_sampling.evaluation._pairs import (
    FAILED,
    PASSED,
    POOLED,
    Judge,
    Margin,
    Pairs,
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
    """How one metric of one label stands, by one attribute."""

    judge: Judge
    word: str  # "differs", "differs slightly", "alike" or "undecided"
    pair: Pairs  # the one that is furthest from a pass


class _Difference(NamedTuple):
    """A difference beyond chance. The first two fields sort it."""

    kind: int  # the headline metric first, then the errors, then the rest; combinations last
    minus_rows_affected: float
    metric: str
    sentence: str


class Findings:
    """The sentences on one audit.

    The *headline* metric is the selection rate, or else the scoring rate or the base rate. It is
    the one that is held against four fifths.
    """

    def __init__(self, measured: Measurements) -> None:
        self.measured, self.labels = measured, list(measured.outcomes)
        self.scopes = scopes_of(measured, measured.attributes, MIN_SHARE, False)
        self.standings: list[_Standing] = []
        self.differences: list[_Difference] = []
        # By attribute, the groups that some difference names.
        self.named: dict[Any, set[int]] = {own.name: set() for own in measured.attributes}
        # Whether a pair is beyond chance if only its own metric is tested, as under a limit.
        self.could_fail = False
        for metric in filter(measured.metrics.__contains__, METRICS):
            level = measured.level_among(measured.attributes, [metric])
            for scope in self.scopes:
                self._look_at(Judge(measured, scope, metric, self._margin(metric), level))
        self.differences.sort(key=lambda own: own[:2])

    def sentences(self, most_of_a_kind: int | None = None) -> list[str]:
        """Return the differences beyond chance, and then how the other metrics stand."""
        kinds = [list(same) for _, same in groupby(self.differences, lambda own: own.kind)]
        sentences = [own.sentence for same in kinds for own in same[:most_of_a_kind]]
        if more := [own for same in kinds for own in same[most_of_a_kind or len(same) :]]:
            nouns = list(dict.fromkeys(plain_name(own.metric) for own in more))
            sentences.append(
                f"The tables have {plural(len(more), 'more difference')} beyond chance, in the "
                f"{joined(nouns, len(nouns))}."
            )
        if (n_tests := self.measured.n_tests) and not self.could_fail:
            is_open = any(own.word == "undecided" for own in self.standings)
            sentences.append(
                f"No difference is beyond chance, in {plural(n_tests, 'comparison')}."
                + (" That does not show that the groups are alike." if is_open else "")
            )
        small_groups = small_group_sentences(self.scopes, self.named, MIN_SHARE)
        return [*sentences, *self._undecided(), *self._alike(), *small_groups]

    def table(self) -> dict[str, list[str]] | None:
        """Return how each metric stands by attribute and label, if sentences would be long."""
        rows: dict[tuple[Any, int], dict[str, str]] = {}
        for judge, word, pair in self.standings:
            attribute, label = judge.scope.attribute, pair.label
            names = {"label": text_of(self.labels[label], 60)} if len(self.labels) > 1 else {}
            row = rows.setdefault((attribute.name, label), names | {"by": attribute.title})
            row[plain_name(judge.metric)] = word
        return as_columns(list(rows.values())) if len(rows) > _FEW or len(self.labels) > 1 else None

    def _margin(self, metric: str) -> Margin:
        if metric == "mean_score":  # a difference would be in the user's own units
            return _RATIO_MARGIN if self.measured.has_amounts else _ANY_GAP
        if metric == self.measured.headline:
            return _RATIO_MARGIN
        return _SCORE_MARGIN if metric in NOT_SHARES else _SHARE_MARGIN

    def _look_at(self, judge: Judge) -> None:
        """Record how one metric stands by one attribute, and its differences beyond chance.

        Those are the differences from the reference, and each label's widest. That may be between
        two other groups, or in one stratum.
        """
        pairs = judge.pairs()
        self.could_fail |= bool(np.any(pairs.p_value <= judge.level))
        differing = pairs.take(pairs.p_value <= self.measured.level)
        for pair in map(pairs.take, np.unique(pairs.label, return_index=True)[1]):
            if pair.label in differing.label:
                word = "differs slightly" if pair.status == PASSED else "differs"
            else:
                word = "alike" if pair.status == PASSED else "undecided"
            self.standings.append(_Standing(judge, word, pair))

        keys = -differing.least, differing.stratum != POOLED, differing.status != FAILED
        differing = differing.take(np.lexsort(keys))
        is_pooled, name = differing.stratum == POOLED, judge.scope.attribute.name
        reference = self.measured.references[name][differing.label]
        is_told = is_pooled & ((differing.lower == reference) | (differing.higher == reference))
        is_told[np.unique(differing.label, return_index=True)[1]] = True
        self.named[name] |= {*differing.lower[is_told], *differing.higher[is_told]}
        for told in (differing.take(is_told & is_pooled), differing.take(is_told & ~is_pooled)):
            self.differences += self._differences(judge, told) if len(told.label) else ()

    def _differences(self, judge: Judge, pairs: Pairs) -> Iterator[_Difference]:
        """Describe some pairs, which are all pooled, or each in one stratum."""
        measured, metric, (lower, higher) = self.measured, judge.metric, judge.sides(pairs)
        figures = as_rows(pair_intervals(lower, higher, measured.alpha, measured.has_ratio(metric)))
        kind = int(len(judge.scope.attribute.columns) > 1)
        if metric != measured.headline:
            kind = 3 if metric == "base_rate" else 2 + kind
        for i, row in enumerate(figures):
            affected = -row["difference_high"] * min(lower.n[i], higher.n[i])
            yield _Difference(kind, -affected, metric, self._sentence(judge, pairs.take(i), row))

    def _sentence(self, judge: Judge, pair: Pairs, row: Mapping[str, float]) -> str:
        """Write the difference of one pair, given its `row` from `pair_intervals`."""
        measured, metric, label = self.measured, judge.metric, self.labels[pair.label]
        lower, higher = map(judge.scope.attribute.text, (pair.lower, pair.higher))
        opening = f'For "{text_of(label, 60)}", ' if len(self.labels) > 1 else ""
        if not opening and measured.is_named and metric == measured.headline:
            opening = f"For {measured.outcomes[label]}, "
        if within := judge.stratum_text(pair) or measured.within:
            opening += f"{'within' if opening else 'Within'} {within}, "
        if metric == measured.headline:
            ratio, low, high = (ratio_text(row[f"ratio{end}"]) for end in ("", "_low", "_high"))
            text = f"{opening}{lower} {_VERBS[metric]} at {ratio} of the rate of {higher}"
            text += f" ({low} to {high})"
            if round(row["ratio"], 9) >= FOUR_FIFTHS:
                return f"{text}."
            reach = " The interval reaches above that." if row["ratio_high"] >= FOUR_FIFTHS else ""
            return f"{text}, which is below four fifths.{reach}{judge.base_rates_text(pair)}"
        own, base = (value_text(metric, value) for value in (pair.lower_value, pair.higher_value))
        low, high = (difference_text(metric, row[f"difference_{end}"]) for end in ("low", "high"))
        noun, unit = plain_name(metric), "" if metric in NOT_SHARES else " points"
        return (
            f"{opening}{lower} has {'an' if noun[0] == 'e' else 'a'} {noun} of {own}, against "
            f"{base} for {higher} (a difference of {low} to {high}{unit})."
        )

    def _undecided(self) -> Iterator[str]:
        """Yield a sentence for each undecided metric: its widest gap, if that is outside."""
        quiet: dict[str, list[str]] = {}
        for where, standings in self._with_word("undecided"):
            judge, _, pair = max(standings, key=lambda own: np.nan_to_num(own.pair.gap))
            noun = plain_name(judge.metric)
            if judge.metric != self.measured.headline and not pair.gap > judge.margin.width:
                quiet.setdefault(where, []).append(noun)
                continue
            label = self.measured.outcomes[self.labels[pair.label]]
            opening = f"For {label}, it" if len(self.labels) > 1 else "It"
            yield (
                f"The {noun} is undecided {where}. {opening} {judge.values_text(pair)}, which are "
                "not shown to be alike."
            )
        for where, nouns in quiet.items():
            verb = "are" if len(nouns) > 1 else "is"
            yield f"The {joined(nouns)} {verb} undecided {where}: no gap is shown, nor ruled out."

    def _alike(self) -> Iterator[str]:
        """Yield a sentence for the metrics that are alike in the same places, by one margin."""
        nouns: dict[tuple[str, Margin], list[str]] = {}
        for where, ((judge, _, _), *_) in self._with_word("alike"):
            nouns.setdefault((where, judge.margin), []).append(plain_name(judge.metric))
        among = "" if all(own.alone.all() for own in self.scopes) else "among the large groups, "
        for (where, margin), own in nouns.items():
            verb = "are" if len(own) > 1 else "is"
            yield f"The {joined(own)} {verb} alike {where}: {among}{_MARGIN_TEXTS[margin]}."

    def _with_word(self, word: str) -> Iterator[tuple[str, list[_Standing]]]:
        """Yield each metric's standings that have a `word`, after a phrase on where they are."""
        chosen, n_labels = [own for own in self.standings if own.word == word], len(self.labels)
        for _, same in groupby(chosen, lambda own: own.judge.metric):
            standings = list(same)
            counts = Counter(own.judge.scope.attribute.title for own in standings)
            of_labels = f" for {{:,}} of {n_labels:,} labels" if n_labels > 1 else ""
            texts = [f"by {title}{of_labels.format(n)}" for title, n in counts.items()]
            yield joined(texts, _FEW), standings


# What was audited, and what was assumed where the user was silent


def describe(subject: Subject, measured: Measurements, cluster: IntArray | None) -> Iterator[str]:
    """Yield the notes of an audit."""
    yield _outcome_note(subject, measured)
    yield from _decision_notes(subject, measured)
    yield from row_notes(subject, cluster)
    if measured.within:
        yield (
            f"Groups are compared within each value of {measured.within}, and the results are "
            "pooled. Each group's own rates are still those of all its rows."
        )
    for attribute in measured.attributes:
        references = np.unique(measured.references[attribute.name])
        why = f"the highest {plain_name(measured.headline)}"
        if not attribute.may_be_reference.all():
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
        if np.ptp(cuts):
            yield f"A score of its label's threshold or {side} is selected."
        else:
            yield f"A score of {cuts[0]:.6g} or {side} is selected."
    elif subject.has_labels and not subject.has_predictions:
        yield "There are no decisions, so the rates are those of the true labels."
    elif not subject.has_predictions:
        whose = f"its value of {measured.within}" if measured.within else "all rows"
        side = "above" if sign > 0 else "below"
        yield f"The scoring rate is the share of rows {side} the median of {whose}."
    if subject.has_decisions and not subject.has_labels:
        yield "There are no true labels, so it is not known which decisions were right."
    if scores is not None and subject.has_labels:
        if not subject.has_probabilities:
            yield "Some scores are outside 0 to 1, so calibration is not measured."
        elif sign < 0:
            yield "A low score means the outcome, so its chance is taken as one minus the score."

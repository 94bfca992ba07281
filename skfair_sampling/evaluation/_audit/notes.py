"""Say what an audit looked at, and what it assumed where the user was silent."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.factorize import kind_of
from skfair_sampling._report.text import column_text, group_text, joined, plural
from skfair_sampling.evaluation._audit.attributes import Attribute
from skfair_sampling.evaluation._audit.measurements import MIN_SHARE, Measurements
from skfair_sampling.evaluation._audit.subject import Subject, median
from skfair_sampling.evaluation._audit.tables import TidyTable
from skfair_sampling.evaluation._audit.wording import METRICS, percent_text

_MOST_NUMBERS = 12  # a numeric attribute with more values than this is better cut into bands


def describe(
    subject: Subject,
    attributes: list[Attribute],
    measured: Measurements,
    disparities: TidyTable,
    draw: IntArray | None,
) -> Iterator[str]:
    """Yield the notes, as sentences."""
    yield from _outcome(subject, measured)
    yield from _decisions(subject)
    yield from _unknown(subject)
    yield from _rows(subject, draw)
    if measured.within:
        yield (
            f"Groups are compared within each value of {measured.within}, and the results are "
            "pooled. Each group's own rates are still those of all its rows."
        )
    for attribute in attributes:
        is_own = np.fromiter((name == attribute.name for name in disparities["attribute"]), bool)
        references = list(dict.fromkeys(disparities["reference"][is_own]))
        yield from _reference(attribute, references, METRICS[measured.headline].noun)
        yield from _values(attribute)


def _outcome(subject: Subject, measured: Measurements) -> Iterator[str]:
    names, outcomes = list(measured.outcomes.values()), subject.outcomes
    if not (subject.has_labels or subject.has_predictions):
        yield f"Only scores are audited: {joined(names)}."
    elif len(names) > 1 and outcomes.is_matrix:
        yield f"Each of {plural(len(names), 'label')} is audited in turn."
    elif len(names) > 1:
        yield f"No outcome was named, so each is audited against the others: {joined(names)}."
    else:
        default = ", by default" if measured.is_class_assumed else ""
        others = " No other label is audited." if outcomes.is_matrix else ""
        yield f"The outcome that is counted is {names[0]}{default}.{others}"


def _decisions(subject: Subject) -> Iterator[str]:
    sign, scores = subject.sign, subject.scores
    if subject.thresholds is not None and scores is not None:
        cuts, side = sign * np.array(subject.thresholds), "more" if sign > 0 else "less"
        if len(cuts) == 1:
            share = np.average(scores[0] >= sign * cuts[0], weights=subject.outcomes.weights)
            yield f"A score of {cuts[0]:.6g} or {side} is selected, and {share:.1%} have one."
        elif np.ptp(cuts):
            span = f"{cuts.min():.6g} to {cuts.max():.6g}"
            yield f"A row is selected at its label's threshold ({span}) or {side}."
        else:
            yield f"A score of {cuts[0]:.6g} or {side} is selected."
    elif subject.has_labels and not subject.has_predictions:
        yield "There are no decisions, so the rates are those of the true labels."
    elif not subject.has_predictions:
        medians = [
            f"{sign * median(label.scores, subject.weights):,.6g}"
            for label in subject.labels()
            if label.scores is not None
        ]
        yield (
            f"The scoring rate is the share {'above' if sign > 0 else 'below'} the median of all "
            f"rows, which is {joined(medians)}."
        )
    if subject.has_decisions and not subject.has_labels:
        yield "There are no true labels, so it is not known which decisions were right."
    if scores is not None and subject.has_labels:
        if not subject.has_probabilities:
            yield "Some scores are outside 0 to 1, so calibration is not measured."
        elif sign < 0:
            yield "A low score means the outcome, so its chance is taken as one minus the score."


def _unknown(subject: Subject) -> Iterator[str]:
    if subject.outcomes.unknown is None:
        return
    counts = [int(label.unknown.sum()) for label in subject.labels() if label.unknown is not None]
    if max(counts):
        most = "up to " if min(counts) < max(counts) else ""
        selection = "Selection rates use all the rows, and the others" * subject.has_decisions
        yield (
            f"The true outcome is unknown in {most}{plural(max(counts), 'row')}. "
            f"{selection or 'The rates use'} only the known ones, which may be unlike the rest."
        )


def _rows(subject: Subject, draw: IntArray | None) -> Iterator[str]:
    n_rows = len(subject.outcomes.weights)
    n_counted = n_rows if subject.counted is None else int(subject.counted.sum())
    if draw is None:
        yield f"The {n_counted:,} rows are taken to be independent of each other."
    else:
        n_draws = int(np.count_nonzero(np.bincount(draw)))
        yield f"The {n_counted:,} rows are in {plural(n_draws, 'set')} of related rows."
    if n_counted < n_rows:
        yield f"Left out for a weight of 0: {plural(n_rows - n_counted, 'row')}."
    if subject.weights is not None:
        yield "The rates are weighted."


def _reference(attribute: Attribute, references: list[Any], noun: str) -> Iterator[str]:
    why = f"the highest {noun}"
    if not attribute.division.may_lead.all():
        why += f" among the known groups with at least {percent_text(MIN_SHARE)} of the rows"
    if len(references) > 1:
        yield f"By {column_text(attribute.name, 80)}, each label's reference has {why}."
    elif references:
        ending = f", which has {why}" if attribute.chosen is None else ""
        yield f"The reference is {group_text(attribute.columns, references[0])}{ending}."


def _values(attribute: Attribute) -> Iterator[str]:
    name = column_text(attribute.name, 80)
    if attribute.ranges:
        ranges = attribute.ranges.items()
        bands = [f'"{band}" holds {low:.15g} to {high:.15g}' for band, (low, high) in ranges]
        yield f"Of the bands of {name}, {'; '.join(bands)}."
    if attribute.groups[-1] is None:
        n_missing = int(attribute.division.sizes[-1])
        yield f"{name} is missing in {plural(n_missing, 'row')}, audited as a group of its own."
    if sum(kind_of(group) == "number" for group in attribute.groups) > _MOST_NUMBERS:
        yield (
            f"{name} has {len(attribute.groups):,} values, each a group. If it is a number such "
            f"as an age, cut it into bands with `bins`."
        )

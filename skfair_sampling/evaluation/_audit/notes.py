"""Say what an audit looked at, and what it assumed where the user was silent."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.inputs.factorize import kind_of
from skfair_sampling._report.text import column_text, group_text, joined, plural, text_of
from skfair_sampling.evaluation._audit.attributes import Attribute
from skfair_sampling.evaluation._audit.subject import Subject

_MOST_NUMBERS = 12  # a numeric attribute with more values than this is better cut into bands


def describe(
    subject: Subject, attributes: list[Attribute], draw: IntArray | None, pos_label: Any
) -> tuple[str, ...]:
    """Return the notes, as sentences."""
    return (
        _outcome(subject, pos_label),
        *_decisions(subject),
        *_scores(subject),
        *_rows(subject, draw),
        *(note for attribute in attributes for note in _attribute(attribute)),
    )


def _outcome(subject: Subject, pos_label: Any) -> str:
    names = [text_of(name) for name in subject.names]
    if subject.outcomes.is_matrix and pos_label is None:
        return (
            f"Each of {plural(len(names), 'label')} is audited in turn, as if it were favourable."
        )
    if len(names) > 1:
        return (
            "No favourable outcome was named, so each class is audited against the others: "
            f"{joined(names)}."
        )
    name = f'"{names[0]}"' if isinstance(subject.names[0], str) else names[0]
    if subject.outcomes.is_matrix:
        label = f"the label {name}" if subject.outcomes.is_named else f"the label in column {name}"
        return f"The favourable outcome is {label}. No other label is audited."
    return f"The favourable outcome is {name}{', by default' * (pos_label is None)}."


def _decisions(subject: Subject) -> Iterator[str]:
    if subject.thresholds is not None and subject.scores is not None:
        if len(subject.thresholds) == 1:
            (scores,), (cut,) = subject.scores, subject.thresholds
            share = np.average(scores >= cut, weights=subject.outcomes.weights)
            yield f"A row is selected at a score of {cut:.4g} or more, which {share:.1%} have."
        else:
            low, high = min(subject.thresholds), max(subject.thresholds)
            cuts = (
                f"{low:.4g}" if low == high else f"its label's threshold ({low:.4g} to {high:.4g})"
            )
            yield f"A row is selected at a score of {cuts} or more."
    elif not subject.has_predictions:
        yield "There are no decisions, so the rates are those of the true labels."


def _scores(subject: Subject) -> Iterator[str]:
    if subject.scores is not None and len(subject.scores) == 1:
        _, truth, _, scores = next(subject.labels())
        if (
            scores is not None
            and 0 < truth.mean() < 1
            and scores[truth].mean() < scores[~truth].mean()
        ):
            yield (
                "Rows with the favourable outcome score lower than the others. Check that the "
                "scores are for that outcome, and not for its opposite."
            )
    if subject.scores is not None and not subject.has_probabilities:
        yield "Some scores are outside 0 to 1, so calibration is not measured."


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
    if np.ptp(subject.outcomes.weights[subject.outcomes.weights > 0]):
        yield "The rates are weighted."


def _attribute(attribute: Attribute) -> Iterator[str]:
    name = column_text(attribute.name, 80)
    if len(attribute.groups) > 1:
        reference = group_text(attribute.columns, attribute.groups[attribute.reference])
        sizes = np.bincount(attribute.codes)
        largest = "largest" if sizes[attribute.reference] == sizes.max() else "largest known"
        why = "" if attribute.chosen is not None else f", the {largest} group"
        yield f"The reference is {reference}{why}."
    if attribute.groups[-1] is None:
        n_missing = int(np.sum(attribute.codes == len(attribute.groups) - 1))
        yield f"{name} is missing in {plural(n_missing, 'row')}, audited as a group of its own."
    if sum(kind_of(group) == "number" for group in attribute.groups) > _MOST_NUMBERS:
        yield (
            f"{name} has {len(attribute.groups):,} values, each a group. If it is a number such "
            "as an age, cut it into bands with bins."
        )

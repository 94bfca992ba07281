"""Match labels to the columns of another argument, by name and never by a guess."""

import re
from collections.abc import Sequence
from dataclasses import replace
from os.path import commonprefix
from typing import Any

import numpy as np
from scipy import sparse

from skfair_sampling._core.inputs.factorize import factorize
from skfair_sampling._core.inputs.spelling import respelled, spelling
from skfair_sampling._core.outcomes.labels import Labels
from skfair_sampling._core.wording import argument, listed, way_out
from skfair_sampling.exceptions import InputError

Arguments = tuple[str, str]  # what messages call the two sides


def column_order(labels: list[Any], columns: list[Any] | None, arguments: Arguments) -> list[int]:
    """Return the position of each label among equally many columns.

    A column is a label's if it has the label's name in any spelling, perhaps among other words,
    as ``P(oak)`` and ``oak_score`` have. Anything less certain is refused.

    Parameters
    ----------
    labels : list
        The names of the labels or classes.
    columns : list or None
        The names of the columns. With None they have none, and are taken in order.
    arguments : pair of str
        What the two sides are called, for the error.
    """
    if columns is None or columns == labels:
        return list(range(len(labels)))
    ours, theirs = [_words(label) for label in labels], [_words(column) for column in columns]
    order = (
        _equal_names(labels, columns)
        or _equal_names(ours, theirs)
        or _equal_names(_stems(ours), _stems(theirs))
        or _names_within(ours, theirs)
        or _names_within(_stems(ours), theirs)
        or _equal_names(*(_stems(["".join(words) for words in side]) for side in (ours, theirs)))
    )
    # p1 may be for y1, or just the first of p1 and p2, so numbers do not reorder named labels.
    only_numbers = all(re.fullmatch(r"\d+", "".join(stem)) for stem in _stems(ours))
    is_doubtful = only_numbers and set(ours).isdisjoint(theirs) and ours != _stems(ours)
    if order is None or (is_doubtful and order != sorted(order)):
        raise _unlike_error(labels, columns, arguments)
    return order


def _words(name: Any) -> tuple[str, ...]:
    """Split a name into its words and numbers, in one spelling."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name) if isinstance(name, str) else name
    return tuple(re.findall(r"(?:(?<!\w)-)?\d+|[^\W\d]+|[<>=+]", spelling(spaced)))


def _stems(names: list[Any]) -> list[Any]:
    """Drop the start and the end that all the names share. They are texts, or tuples of words."""
    if len(names) < 2:
        return names
    names = [name[len(commonprefix(names)) :] for name in names]  # noqa: RUF071
    shared_end = len(commonprefix([name[::-1] for name in names]))  # noqa: RUF071
    return [name[: len(name) - shared_end] for name in names]


def _equal_names(labels: Sequence[Any], columns: Sequence[Any]) -> list[int] | None:
    position = {name: column for column, name in enumerate(columns)}
    if len(position) == len(labels) and position.keys() == set(labels):
        return [position[label] for label in labels]
    return None


def _names_within(labels: list[Any], columns: list[tuple[str, ...]]) -> list[int] | None:
    """Give each column the one longest label that stands among its words."""
    known, found = set(labels), []
    for words in columns:
        runs = {words[i:j] for i in range(len(words)) for j in range(i + 1, len(words) + 1)}
        longest = max(map(len, runs & known), default=0)
        matches = [run for run in runs & known if len(run) == longest]
        if len(matches) != 1:
            return None
        found.append(matches[0])
    return _equal_names(labels, found)


def _unlike_error(labels: list[Any], columns: list[Any], arguments: Arguments) -> InputError:
    first, second = map(argument, arguments)
    return InputError(
        f"{first} has the labels {listed(labels)} but {second} has {listed(columns)}, and it is "
        "not clear which column is which label's. "
        + way_out(
            "Name the labels of both in the same way, or pass an array to pair them by position.",
            f"Say so in {second}, with LABEL=COLUMN for each.",
        )
    )


def match_labels(first: Labels, second: Labels, arguments: Arguments) -> tuple[Labels, Labels]:
    """Give two label matrices the same columns: in the order of the first, or sorted for lists.

    Columns match as in `column_order`. Lists of labels may also lack a label that no row has.
    """
    if first.is_matrix != second.is_matrix and (first.is_lists or second.is_lists):
        lists, classes = arguments if first.is_lists else arguments[::-1]
        raise InputError(
            f"{lists} has lists of labels, but {classes} is read as one class for each row. If "
            f"its rows list their labels too, pass [set(row) for row in {classes}]."
        )
    if first.is_matrix and second.is_named and _differ_only_by_absent_labels(first, second):
        every = list(dict.fromkeys(first.names + second.names))
        every = factorize(np.fromiter(every, object))[1] if first.is_lists else every
        return _with_columns(first, every), _with_columns(second, every)
    are_named = first.is_named and second.is_named
    widths = [len(labels.names) if labels.is_matrix else 1 for labels in (first, second)]
    if widths[0] != widths[1] or first.is_matrix != second.is_matrix:
        if are_named and (first.is_lists or second.is_lists):
            raise _unlike_error(first.names, second.names, arguments)
        raise InputError(
            f"{argument(arguments[0])} has {widths[0]} columns but {argument(arguments[1])} has "
            f"{widths[1]}. Pass two class vectors, or two 0/1 matrices with the same labels."
        )
    if are_named or (second.is_named and not set(first.names).isdisjoint(second.names)):
        order = column_order(first.names, second.names, arguments)
        if order != sorted(order):
            second = _with_columns(second, [second.names[column] for column in order])
    return first, replace(second, names=first.names)


def in_order_of(known: list[Any], labels: Labels, arguments: Arguments, *, kind: str) -> Labels:
    """Give `labels` the columns of a fitted model, and refuse any label that it does not know.

    Parameters
    ----------
    known : list
        The model's classes, or its labels.
    labels : Labels
        Those of other rows. A class vector, or lists, need not show every one.
    arguments : pair of str
        What the model and `labels` are called, for the error.
    kind : {"classes", "names", "positions"}
        What `known` holds: classes, the names of labels, or just their positions.
    """
    if kind == "classes":
        if not labels.is_matrix and set(labels.names) <= set(known):
            return _with_columns(labels, known)
    else:
        no_rows = np.empty(0, dtype=np.intp), sparse.csr_array((0, len(known)), dtype=bool)
        model = Labels(*no_rows, known, is_matrix=True, is_named=kind == "names")
        matched = match_labels(model, labels, arguments)[1]
        if matched.names == known:
            return matched
    noun = "classes" if kind == "classes" else "labels"
    raise InputError(
        f"{arguments[1]} holds the {noun} {listed(labels.names)}, but {arguments[0]} has "
        f"{listed(known)}. Write the {noun} of both in the same way, and pass no others."
    )


def _differ_only_by_absent_labels(first: Labels, second: Labels) -> bool:
    """Tell whether the names agree, but for labels that one side's lists happen to lack."""
    ours, theirs = set(first.names), set(second.names)
    repeats = len(ours) + len(theirs) < len(first.names) + len(second.names)
    unrelated = ours and theirs and ours.isdisjoint(theirs)
    lacking = (theirs - ours and not first.is_lists) or (ours - theirs and not second.is_lists)
    return not (repeats or unrelated or lacking or respelled(ours, theirs))


def _with_columns(labels: Labels, names: list[Any]) -> Labels:
    """Move each label to its place among `names`, which hold them all."""
    if labels.names == names:
        return labels
    position = {name: column for column, name in enumerate(names)}
    columns = np.array([position[name] for name in labels.names], dtype=np.intp)

    def moved(sets: sparse.csr_array) -> sparse.csr_array:
        parts = sets.data, columns[sets.indices], sets.indptr
        return sparse.csr_array(parts, (sets.shape[0], len(names))).sorted_indices()

    unknown = None if labels.unknown is None else moved(labels.unknown)
    return replace(labels, sets=moved(labels.sets), names=names, unknown=unknown)

"""Read true and predicted labels into one form, and match their columns by name."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from os.path import commonprefix
from typing import Any

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray
from skfair_sampling._core.containers import (
    check_index_order,
    check_rows,
    count_rows,
    declared_values,
    read_weights,
)
from skfair_sampling._core.factorize import factorize, kind_of, respelled, spelling
from skfair_sampling._core.labels import (
    Labels,
    ScoresError,
    counted_columns,
    is_plain_binary,
    read_labels,
)
from skfair_sampling._core.messages import listed, suggest
from skfair_sampling.exceptions import InputError

Arguments = tuple[str, str]  # what messages call the two sides


@dataclass(frozen=True)
class Outcomes:
    """Truth and prediction as boolean matrices of shape (n_rows, n_labels). A class is a label."""

    true: sparse.csr_array
    predicted: sparse.csr_array
    weights: FloatArray
    names: list[Any]  # of the classes or labels
    is_matrix: bool  # whether a row may have any number of labels
    is_named: bool = True  # whether `names` are more than the positions of columns
    is_lists: bool = False  # whether they were read from lists, and so have no fixed positions
    unknown: sparse.csr_array | None = None  # where the truth is not known; `true` is False there
    declared: tuple[Any, ...] = ()  # classes that are real, even if no row truly has them

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of labels."""
        return len(self.weights), len(self.names)

    @property
    def predicted_where_known(self) -> sparse.csr_array:
        """The predictions, without those that cannot be checked."""
        return self.predicted if self.unknown is None else self.predicted > self.unknown

    @property
    def wrong(self) -> BoolArray:
        """Whether each row has a wrong class, or any label that is known to be wrong."""
        return np.diff((self.true != self.predicted_where_known).indptr) > 0

    @property
    def checked_weights(self) -> FloatArray:
        """The weights, with 0 for each row of which no label is known."""
        if self.unknown is None:
            return self.weights
        return self.weights * (np.diff(self.unknown.indptr) < len(self.names))

    def counting(self, pos_label: Any) -> tuple["Outcomes", list[int]]:
        """Return the outcomes, and the columns of `pos_label`: all, if that is left open.

        The classes in a list are merged into one column, which is named "a or b".
        """
        if not isinstance(pos_label, list):
            if self.is_lists and pos_label is not None and pos_label not in self.names:
                raise InputError(
                    f"`pos_label={pos_label!r}` is none of the labels. "
                    + suggest(pos_label, self.names)
                )
            columns = counted_columns(self.names, pos_label, is_matrix=self.is_matrix)
            self._check_predicted_classes(columns)
            return self, columns
        merged = sorted({column for one in pos_label for column in self.counting(one)[1]})
        if len(merged) == 1:
            return self, merged
        if self.is_matrix or len(merged) in (0, len(self.names)):
            raise InputError(
                f"`pos_label` lists {pos_label}, but a list must hold some of the "
                "classes of a class vector, and not all. Name one label, or fewer classes."
            )
        others = [column for column in range(len(self.names)) if column not in merged]
        place = np.zeros(len(self.names), dtype=np.intp)
        place[others] = np.arange(1, len(others) + 1)
        move = sparse.eye_array(len(others) + 1, dtype=bool, format="csr")[place]
        names = [" or ".join(str(self.names[column]) for column in merged)]
        return replace(
            self,
            true=self.true @ move,
            predicted=self.predicted @ move,
            unknown=None if self.unknown is None else self.unknown @ move,
            names=names + [self.names[column] for column in others],
        ), [0]

    def _check_predicted_classes(self, counted: list[int]) -> None:
        """Refuse a predicted class that the truth lacks, where it may be a true one renamed.

        That is likely if the truth has two classes, or if no counted class is ever predicted.
        """
        if self.is_matrix or is_plain_binary(self.names):
            return
        true, predicted = (set(np.flatnonzero(y.sum(axis=0))) for y in (self.true, self.predicted))
        strangers = [self.names[c] for c in sorted(predicted - true)]
        strangers = [name for name in strangers if name not in self.declared]
        if strangers and (len(true) == 2 or set(counted) <= true - predicted):
            raise InputError(
                f"`y_true` holds only {listed([self.names[c] for c in sorted(true)])}, "
                f"but `y_pred` also holds {listed(strangers)}. Write the classes of "
                "both in the same way.",
                in_python="If it is a class of its own, pass pandas.Categorical(y_true, "
                "categories) with all the classes.",
                on_command_line="If it stands for no decision, pass it as --unknown, with "
                "--missing exclude.",
            )


def read_outcomes(
    y_true: Any,
    y_pred: Any,
    sample_weight: Any,
    pos_label: Any = None,
    classes: Iterable[Any] | None = None,
    *,
    unknown_classes: bool = False,
    **per_row: Any,
) -> Outcomes:
    """Check true and predicted labels against each other, and give them the same columns.

    Parameters
    ----------
    y_true, y_pred, sample_weight, pos_label
        As in the metrics. NaN in a matrix `y_true` is an unknown label.
    classes : iterable or None
        Given by a caller that holds a fitted model, or only a part of the rows: the classes
        that count even where no row has them. The truth is then trusted to hold classes.
    unknown_classes : bool
        Whether a class vector `y_true` may have missing values, which are then unknown.
    **per_row
        Other arguments, which are only checked for the order of their index.
    """
    n_rows = count_rows(y_true, "y_true")
    if not n_rows:
        raise InputError("y_true is empty. Pass at least one row.")
    check_rows(y_pred, "y_pred", n_rows, "y_true")
    weights = read_weights(sample_weight, n_rows, "y_true")
    check_index_order(y_true=y_true, y_pred=y_pred, sample_weight=sample_weight, **per_row)
    true = read_labels(
        y_true,
        "`y_true`",
        unknown=True,
        unknown_classes=unknown_classes,
        trusted=classes is not None,
    )
    try:
        predicted = true if y_pred is y_true else read_labels(y_pred, "y_pred", trusted=True)
    except ScoresError as error:
        raise ScoresError(
            f"y_true holds {listed(true.names)} but y_pred holds continuous scores, such as "
            f"{error.example}. Turn them into classes with a threshold first. In an audit, "
            "pass them as y_score."
        ) from None
    if true.is_matrix or predicted.is_matrix:
        true, predicted = match_labels(true, predicted, ("y_true", "y_pred"))
        kind = true.is_matrix, true.is_named, true.is_lists
        unknown = true.unknown_per_row()
        return Outcomes(true.per_row(), predicted.per_row(), weights, true.names, *kind, unknown)

    classes = [] if classes is None else list(classes)
    declared = [*classes, *(declared_values(y_true) or [])]
    if not {*true.names, *predicted.names} <= set(declared):
        check_same_classes(true.names, list(dict.fromkeys([*predicted.names, *classes])))
    seen = [*true.names, *predicted.names, *classes]
    if len(set(seen)) == 1 and not isinstance(pos_label, list):
        # Every row is of one class, so a fold may simply lack the counted one.
        absent = 1 if pos_label is None and is_plain_binary(seen) else pos_label
        if absent is not None and kind_of(absent) == kind_of(seen[0]):
            seen.append(absent)
    codes, names = factorize(np.fromiter(seen, object))
    unknown = None
    if true.unknown is not None:  # a row of an unknown class may be of any
        is_unknown = np.diff(true.unknown.indptr) > 0
        unknown = sparse.csr_array(np.outer(is_unknown, np.ones(len(names), bool)))[true.codes]
    return Outcomes(
        _one_hot(true, codes[: len(true.names)], len(names)),
        _one_hot(predicted, codes[len(true.names) :], len(names)),
        weights,
        names,
        is_matrix=False,
        unknown=unknown,
        declared=tuple(declared),
    )


# Two class vectors


def _one_hot(classes: Labels, columns: IntArray, n_columns: int) -> sparse.csr_array:
    """Mark each row's class in its column among `columns`. A row of unknown class has no mark.

    `Labels.per_row` could do this too, but is slower, since it allows for several labels a row.
    """
    is_known = classes.codes < classes.sets.nnz
    indices = columns[classes.sets.indices].astype(np.int32)[classes.codes[is_known]]
    starts = np.concatenate([[0], is_known.cumsum()])
    return sparse.csr_array(
        (np.ones(len(indices), bool), indices, starts), (len(is_known), n_columns)
    )


def check_same_classes(true: Sequence[Any], predicted: Sequence[Any], name: str = "y_pred") -> None:
    """Refuse `predicted` classes that are written or coded unlike the `true` ones.

    Scored as they are, the two would never agree, and every group would look alike. A class
    that is never predicted is no fault, and nor is one that a small test set happens to lack.
    """
    ours, theirs = set(true), set(predicted)
    if theirs <= ours:
        return
    cause = f"`y_true` holds {listed(true)} but `{name}` holds {listed(predicted)}."
    kinds = set(map(kind_of, ours))
    is_numeric = kinds | set(map(kind_of, theirs)) == {"number"}
    if is_numeric and len(ours) == 2 < len(theirs - ours):
        raise InputError(
            f"{cause} If those are scores,",
            in_python="turn them into classes with a threshold first.",
            on_command_line="pass them as --score, with --threshold or --top.",
        )
    if (
        kinds.isdisjoint(map(kind_of, theirs))
        or respelled(ours, theirs)
        or (len(ours) > 1 and ours.isdisjoint(theirs))
        or (is_numeric and _is_recoded(sorted(ours), sorted(theirs)))
    ):
        raise InputError(f"{cause} Write the classes of both in the same way.")


def _is_recoded(true: list[float], predicted: list[float]) -> bool:
    """Tell whether one list counts from 0 and the other from 1, or says -1 for 0."""
    from_zero, from_one = list(range(len(true))), list(range(1, len(true) + 1))
    codings = [from_zero, from_one, [-1, 1]]
    return len(true) > 1 and true in codings and predicted in codings


# Two matrices of labels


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
            f"`{arguments[0]}` has {widths[0]} columns but `{arguments[1]}` has "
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


# Which column is which label's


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
    first, second = arguments
    return InputError(
        f"`{first}` has the labels {listed(labels)} but `{second}` has {listed(columns)}, and it "
        "is not clear which column is which label's.",
        in_python="Name the labels of both in the same way, or pass an array to pair them by "
        "position.",
        on_command_line=f"Say so in `{second}`, with LABEL=COLUMN for each.",
    )

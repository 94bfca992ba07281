"""Line up the label columns of two arguments."""

from collections.abc import Iterable
from dataclasses import replace
from os.path import commonprefix
from typing import Any

import numpy as np
from scipy import sparse

from skfair_sampling._core.inputs.factorize import factorize
from skfair_sampling._core.outcomes.labels import Labels, is_label_lists, read_labels
from skfair_sampling._core.wording import listed
from skfair_sampling.exceptions import InputError


def match_labels(first: Labels, second: Labels, names: tuple[str, str]) -> tuple[Labels, Labels]:
    """Give two label matrices the same columns: in the order of the first, or sorted for lists.

    Columns match by name, and ``predicted_a`` counts as a name for ``a``. They match by
    position only where one side has no names, or no name contradicts the order. `names` are
    those of the two arguments.
    """
    if first.is_matrix and second.is_named and first.names != second.names:
        if _match_by_name(first, second):
            every = list(dict.fromkeys(first.names + second.names))
            every = factorize(np.fromiter(every, object))[1] if first.is_lists else every
            return _with_columns(first, every), _with_columns(second, every)
        if first.is_lists or second.is_lists or _contradict(first.names, second.names):
            raise _unlike_error(first.names, second.names, names)
        if first.is_named and (order := _order_by_stem(first.names, second.names, names)):
            second = _with_columns(second, [second.names[column] for column in order])
    widths = [len(labels.names) if labels.is_matrix else 1 for labels in (first, second)]
    if first.is_matrix != second.is_matrix and (first.is_lists or second.is_lists):
        lists, classes = names if first.is_lists else names[::-1]
        raise InputError(
            f"{lists} has lists of labels, but {classes} is read as one class for each row. If "
            f"its rows list their labels too, pass [set(row) for row in {classes}]."
        )
    if widths[0] != widths[1] or first.is_matrix != second.is_matrix:
        raise InputError(
            f"{names[0]} has {widths[0]} columns but {names[1]} has {widths[1]}. Pass two "
            "class vectors, or two 0/1 matrices with the same labels."
        )
    return first, replace(second, names=first.names)


def final_estimator(estimator: Any) -> Any:
    """Return the model that predicts for a fitted pipeline or search, or else `estimator`."""
    if hasattr(estimator, "steps"):
        return final_estimator(estimator.steps[-1][1])
    if hasattr(estimator, "best_estimator_"):
        return final_estimator(estimator.best_estimator_)
    return estimator


def learnt_labels(estimator: Any) -> list[Any] | None:
    """Return the names of the labels that a fitted model predicts, if it kept them."""
    names = getattr(final_estimator(estimator), "label_names_", None)
    return None if names is None else np.asarray(names, dtype=object).tolist()


def with_label_names(predicted: Any, estimator: Any, y: Any) -> Any:
    """Return a model's predictions of `y` in a form that has its labels' names, if it kept them."""
    names = learnt_labels(estimator)
    if names is None:
        return predicted
    labels = read_labels(predicted, "y_pred")
    if not labels.is_matrix:
        return predicted
    # A model that learnt from lists knows only the labels of its training rows.
    return replace(labels, names=names, is_named=True, is_lists=is_label_lists(y))


def column_order(
    labels: list[Any], is_named: bool, columns: list[Any] | None, names: tuple[str, str]
) -> list[int]:
    """Return the position of each label among equally many `columns`, as `match_labels` would.

    Unless `is_named`, the labels are only positions.
    """
    if columns is not None and columns != list(range(len(columns))):
        if set(columns) == set(labels):
            return [columns.index(label) for label in labels]
        if _contradict(labels, columns):
            raise _unlike_error(labels, columns, names)
        if is_named and (order := _order_by_stem(labels, columns, names)):
            return order
    return list(range(len(labels)))


def _order_by_stem(first: list[Any], second: list[Any], names: tuple[str, str]) -> list[int] | None:
    """Find each of the first names among the second, where they differ by a start or an end."""
    ours, theirs = (stems(map(_spelling, own)) for own in (first, second))
    position = {stem: column for column, stem in enumerate(theirs)}
    if ours == theirs or len(position) < len(theirs) or sorted(ours) != sorted(theirs):
        return None
    if all(stem.isdigit() for stem in ours):  # column_1 may be for label_1, or just the second
        raise _unlike_error(first, second, names)
    return [position[stem] for stem in ours]


def stems(names: Iterable[str]) -> list[str]:
    """Drop the start and the end that all the names share."""
    names = list(names)
    start = commonprefix(names)  # noqa: RUF071
    names = [name.removeprefix(start) for name in names]
    end = commonprefix([name[::-1] for name in names])[::-1]  # noqa: RUF071
    return [name.removesuffix(end) for name in names]


def _unlike_error(first: list[Any], second: list[Any], names: tuple[str, str]) -> InputError:
    return InputError(
        f"{names[0]} has the labels {listed(first)} but {names[1]} has {listed(second)}. Name "
        "the labels of both in the same way."
    )


def _match_by_name(first: Labels, second: Labels) -> bool:
    ours, theirs = set(first.names), set(second.names)
    repeats = len(ours) + len(theirs) < len(first.names) + len(second.names)
    unrelated = ours and theirs and ours.isdisjoint(theirs)
    # Lists of labels simply lack a label that no row has. A frame cannot.
    lacking = (theirs - ours and not first.is_lists) or (ours - theirs and not second.is_lists)
    return not (repeats or unrelated or lacking or respelled(ours, theirs))


def respelled(first: set[Any], second: set[Any]) -> bool:
    """Tell whether the second set has another spelling of a name in the first."""
    return not set(map(_spelling, first)).isdisjoint(map(_spelling, second - first))


def _spelling(name: Any) -> str:
    """Write a class or label without what people vary: case, spaces, _ and a full stop."""
    text = str(int(name) if isinstance(name, float) and name.is_integer() else name)
    return text.strip(" \t\r\n.'\"").replace("_", " ").casefold()


def _contradict(first: list[Any], second: list[Any]) -> bool:
    """Tell whether some name is in both lists, at different positions."""
    ours, theirs = list(map(_spelling, first)), list(map(_spelling, second))
    known = set(ours)
    return any(own != other and other in known for own, other in zip(ours, theirs, strict=False))


def _with_columns(labels: Labels, names: list[Any]) -> Labels:
    position = {name: column for column, name in enumerate(names)}
    columns = np.array([position[name] for name in labels.names], dtype=np.intp)
    sets = labels.sets
    moved = sparse.csr_array(
        (sets.data, columns[sets.indices], sets.indptr), (sets.shape[0], len(names))
    )
    return replace(labels, sets=moved.sorted_indices(), names=names)

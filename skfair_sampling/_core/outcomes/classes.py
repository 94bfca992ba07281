"""Check that classes are classes, and find the one that is positive."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from skfair_sampling._core.inputs.factorize import kind_of
from skfair_sampling._core.inputs.parameters import is_int
from skfair_sampling._core.inputs.spelling import respelled
from skfair_sampling._core.wording import argument, listed, setting, suggest, way_out
from skfair_sampling.exceptions import InputError

_FEW_CLASSES = 20  # no more whole numbers than this are always taken for classes
_MANY_CLASSES = 300  # more than this are classes only if they are numbered from about 0
_ROUND_AMOUNT = 100  # multiples of this are amounts, such as rounded salaries
_MARK_AS_CLASSES = "If each value is one class, pass pandas.Categorical({})."


class ScoresError(InputError):
    """Scores or amounts were passed in place of classes. `example` is one of them."""

    def __init__(self, message: str, example: float | None = None) -> None:
        super().__init__(message)
        self.example = example


def is_plain_binary(classes: Sequence[Any]) -> bool:
    """Tell whether the classes are 0/1, -1/1 or booleans, of which 1 is the positive one."""
    return set(classes) <= {0, 1} or set(classes) <= {-1, 1}


def counted_columns(names: list[Any], pos_label: Any, *, is_matrix: bool) -> list[int]:
    """Return the position of `pos_label` among the classes or labels, or all if it is left open.

    In a matrix, an int that is no label's name is a position.
    """
    if pos_label is None:
        if is_matrix or not is_plain_binary(names):
            return list(range(len(names)))
        pos_label = 1
    if pos_label in names:
        return [names.index(pos_label)]
    if is_matrix and is_int(pos_label) and 0 <= pos_label < len(names):
        return [int(pos_label)]
    raise InputError(
        f"{setting('pos_label', pos_label)} is none of the labels. {suggest(pos_label, names)}"
    )


def positive_class(classes: list[Any], pos_label: Any, needed_by: str) -> Any:
    """Return the class that `needed_by` counts. Only plain binary classes have a default."""
    if pos_label is not None:
        return classes[counted_columns(classes, pos_label, is_matrix=False)[0]]
    if is_plain_binary(classes):
        return 1
    raise InputError(
        f"{needed_by} needs {argument('pos_label')}, to know which class is counted. Choose "
        f"from {listed(classes)}."
    )


def check_not_fractions(classes: Sequence[Any], name: str) -> None:
    """Refuse the distinct values of the argument `name` if one is a fraction."""
    for value in classes:
        if isinstance(value, float) and not value.is_integer():
            raise ScoresError(
                f"Unknown label type: continuous. {name} holds {value}, which is no "
                "class. Bin or threshold it first.",
                value,
            )


def check_not_amounts(classes: Sequence[Any], n_rows: int, name: str) -> None:
    """Refuse whole numbers that are clearly amounts, such as salaries, and not classes.

    `classes` are the sorted distinct values of `n_rows` rows. Classes that are numbered from
    about 0 always pass, even in a small test set where most rows have one of their own.
    """
    n_classes = len(classes)
    if n_classes <= _FEW_CLASSES or {kind_of(value) for value in classes} != {"number"}:
        return
    lowest, highest = classes[0], classes[-1]
    step = (highest - lowest) / n_classes
    if -1 <= lowest <= 5 * step + 1 and step < _FEW_CLASSES:
        return
    are_round = math.gcd(*map(int, classes)) % _ROUND_AMOUNT == 0
    if are_round or n_classes > min(n_rows / 2, _MANY_CLASSES):
        raise ScoresError(
            f"Unknown label type: continuous. {name} holds {n_classes:,} different numbers in "
            f"{n_rows:,} rows, from {lowest} to {highest}, which look like amounts and not like "
            "classes. Bin or threshold them first. "
            + way_out(_MARK_AS_CLASSES.format(name), "If they are codes, give them a letter."),
            highest,
        )


def check_not_joined(classes: Sequence[Any], name: str) -> None:
    """Refuse classes that are clearly several labels, as in ``"oak|elm"`` or ``("oak", "elm")``."""
    texts = [value for value in classes if isinstance(value, str)]
    found: list[Any] = []
    way_to_split = ""
    if collections := [value for value in classes if isinstance(value, tuple | frozenset)]:
        found, way_to_split = collections, f"pass [set(row) for row in {name}]"
    elif len(texts) > 1 and all(re.fullmatch(r"\[.*\]|\{.*\}", text) for text in texts):
        found = texts
        way_to_split = (
            f"pass [set(ast.literal_eval(row)) for row in {name}]. Dask makes text of lists "
            'unless you call dask.config.set({"dataframe.convert-string": False}) first'
        )
    else:
        for separator in "|;, ":
            if found := _joined_by(separator, texts):
                parts = f"map(str.strip, row.split({separator!r}))"
                way_to_split = f"pass [set({parts}) for row in {name}]"
                break
    if found:
        raise InputError(
            f"{name} holds values such as {found[0]!r}, which look like several labels in one. "
            f"To read them so, {way_to_split}. {_MARK_AS_CLASSES.format(name)}"
        )


def _joined_by(separator: str, texts: list[str]) -> list[str]:
    """Return the texts whose parts recur as labels do, and unlike the words of a name."""
    parts = {text: {part.strip() for part in text.split(separator)} - {""} for text in texts}
    uses = Counter(part for words in parts.values() for part in words)
    alone = {part for words in parts.values() if len(words) == 1 for part in words}
    joined = [text for text in texts if len(parts[text]) > 1]
    if len(texts) > 2 * len(uses):  # there are far more combinations than words
        return joined
    if separator in "|;":
        return [text for text in joined if any(uses[part] > 1 for part in parts[text])]
    # Commas and spaces also stand inside names, such as "strongly agree" beside "agree".
    are_numbers = all(part.isdigit() for part in uses)
    return [text for text in joined if are_numbers or parts[text] <= alone]


def check_same_classes(true: Sequence[Any], predicted: Sequence[Any], name: str = "y_pred") -> None:
    """Refuse `predicted` classes that are written or coded unlike the `true` ones.

    Scored as they are, the two would never agree, and every group would look alike. A class
    that is never predicted is no fault, and nor is one that a small test set happens to lack.
    """
    advice = _mismatch(set(true), set(predicted))
    if advice:
        raise InputError(
            f"{argument('y_true')} holds {listed(true)} but {argument(name)} holds "
            f"{listed(predicted)}. {advice}"
        )


def _mismatch(true: set[Any], predicted: set[Any]) -> str | None:
    unknown = predicted - true
    if not unknown:
        return None
    kinds = set(map(kind_of, true))
    is_numeric = kinds | set(map(kind_of, predicted)) == {"number"}
    if is_numeric and len(true) == 2 < len(unknown):
        return "If those are scores, " + way_out(
            "turn them into classes with a threshold first.",
            "pass them as --score, with --threshold or --top.",
        )
    if (
        kinds.isdisjoint(map(kind_of, predicted))
        or respelled(true, predicted)
        or (len(true) > 1 and true.isdisjoint(predicted))
        or (is_numeric and _is_recoded(sorted(true), sorted(predicted)))
    ):
        return "Write the classes of both in the same way."
    return None


def _is_recoded(true: list[float], predicted: list[float]) -> bool:
    """Tell whether one list counts from 0 and the other from 1, or says -1 for 0."""
    from_zero, from_one = list(range(len(true))), list(range(1, len(true) + 1))
    codings = [from_zero, from_one, [-1, 1]]
    return len(true) > 1 and true in codings and predicted in codings

"""Refuse true and predicted classes that cannot be the same ones.

Scored as they are, they would never agree, and every group would look alike.
"""

from collections.abc import Sequence
from typing import Any

from skfair_sampling._core.inputs.factorize import kind_of
from skfair_sampling._core.outcomes.label_names import respelled
from skfair_sampling._core.wording import listed
from skfair_sampling.exceptions import InputError


def check_same_classes(true: Sequence[Any], predicted: Sequence[Any], name: str = "y_pred") -> None:
    """Raise if the `predicted` classes are written or coded unlike the `true` ones.

    A class that is never predicted is no fault, and nor is one that a small test set
    happens to lack.
    """
    way_out = _mismatch(set(true), set(predicted))
    if way_out:
        raise InputError(
            f"y_true holds {listed(true)} but {name} holds {listed(predicted)}. {way_out}"
        )


def _mismatch(true: set[Any], predicted: set[Any]) -> str | None:
    unknown = predicted - true
    if not unknown:
        return None
    kinds = set(map(kind_of, true))
    is_numeric = kinds | set(map(kind_of, predicted)) == {"number"}
    if is_numeric and len(true) == 2 < len(unknown):
        return "If those are scores, turn them into classes with a threshold first."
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

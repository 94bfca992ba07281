"""Refuse rows that are paired by position but do not belong together."""

from collections.abc import Mapping
from typing import Any

from skfair_sampling._core.inputs.frames import is_pandas
from skfair_sampling.exceptions import InputError


def check_index_order(**arguments: Any) -> None:
    """Refuse two pandas arguments that hold the same index in different orders.

    A dict counts as its values. Other arguments, None too, are passed over.
    """
    indexes = [
        (name, part.index)
        for name, given in arguments.items()
        for part in (given.values() if isinstance(given, Mapping) else [given])
        if is_pandas(part)
    ]
    for position, (name, index) in enumerate(indexes):
        for earlier_name, earlier in indexes[:position]:
            if _is_reordered(index, earlier):
                raise InputError(
                    f"{earlier_name} and {name} hold the same index in different orders, "
                    "but rows are paired by position. To pair them by index, pass "
                    f"{name}.loc[{earlier_name}.index]. If they are in order already, "
                    f"pass {name}.to_numpy()."
                )


def _is_reordered(index: Any, other: Any) -> bool:
    if len(index) != len(other) or index.nlevels != other.nlevels or index.equals(other):
        return False
    return bool(index.isin(other).all() and other.isin(index).all())

"""Find the fit arguments that have an entry for each row, and make them follow their rows."""

from collections.abc import Mapping
from typing import Any

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.inputs.containers import count_rows, has_rows, take_rows


def per_row_names(params: Mapping[str, Any], n_rows: int) -> list[str]:
    """Name the arguments with one entry for each training row. A dict of such columns is one.

    Validation data is never among them, even if it happens to be as long.
    """

    def is_per_row(name: str, value: Any) -> bool:
        if isinstance(value, Mapping):
            return bool(value) and all(is_per_row(name, column) for column in value.values())
        return has_rows(value) and count_rows(value, name) == n_rows

    return [
        name
        for name, value in params.items()
        if not (name.endswith("_val") or name.rpartition("__")[2].startswith("eval_"))
        and is_per_row(name, value)
    ]


def follow_rows(params: dict[str, Any], rows: IntArray, n_rows: int) -> dict[str, Any]:
    """Index every per-row argument by `rows`."""

    def take(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {name: take(column) for name, column in value.items()}
        return take_rows(value, rows)

    return params | {name: take(params[name]) for name in per_row_names(params, n_rows)}

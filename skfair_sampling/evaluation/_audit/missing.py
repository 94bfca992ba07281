"""Leave out the rows that have a missing value."""

from typing import Any

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import BoolArray
from skfair_sampling._core.containers import (
    as_array,
    as_table,
    check_rows,
    column_at,
    column_names,
    count_columns,
    name_of,
    take_rows,
)
from skfair_sampling._core.factorize import factorize
from skfair_sampling._core.labels import is_label_lists
from skfair_sampling._core.sensitive import Columns
from skfair_sampling._report.text import joined, plural, text_of
from skfair_sampling.exceptions import InputError


def without_missing(
    given: dict[str, Any], columns: Columns, n_rows: int
) -> tuple[dict[str, Any], Columns, str]:
    """Return the arguments and the sensitive `columns` without such rows, and a note on them.

    Parameters
    ----------
    given : dict
        The other arguments of `audit` that have an entry for each row, or are None. A missing
        true label is just unknown: its row stays if it has a decision, a score or other labels.
    columns : list
        The names and the values of the sensitive columns, and of the factors.
    n_rows : int
        How many rows they have.
    """
    searched = [(name or "sensitive_features", column) for name, column in columns]
    is_alone = given["y_pred"] is None and given["y_score"] is None
    for name, values in given.items():
        if values is None:
            continue
        check_rows(values, name, n_rows, "sensitive_features")
        table = as_table(values)
        width = count_columns(table)
        if sparse.issparse(table) or (name.startswith("y_") and is_label_lists(table)):
            continue
        if name == "y_true" and not (is_alone and width in (None, 1)):
            continue
        if width is None:
            searched.append((name_of(values) or name, table))
        else:
            names = column_names(table) or [name] * width
            searched += [(own, column_at(table, i)) for i, own in enumerate(names)]
    missing: dict[Any, BoolArray] = {}
    for name, column in searched:
        if (rows := _is_missing(column)).any():
            missing[name] = rows | missing.get(name, False)
    if not missing:
        return given, columns, "No row has a missing value, so none is left out."
    kept = np.flatnonzero(~np.any(list(missing.values()), axis=0))
    counts = joined([f"{rows.sum():,} in {text_of(name)}" for name, rows in missing.items()])
    if not len(kept):
        raise InputError(f"Every row has a missing value ({counts}), so none is left to audit.")
    return (
        {
            name: None if values is None else take_rows(values, kept)
            for name, values in given.items()
        },
        [(name, take_rows(column, kept)) for name, column in columns],
        f"Left out for a missing value: {plural(n_rows - len(kept), 'row')} ({counts}).",
    )


def _is_missing(column: Any) -> BoolArray:
    if getattr(getattr(column, "dtype", None), "kind", "") == "f":
        return np.isnan(as_array(column).astype(float))
    codes, values = factorize(column)
    return np.array([value is None for value in values], dtype=bool)[codes]

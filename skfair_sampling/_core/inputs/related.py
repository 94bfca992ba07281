"""Read scikit-learn's ``groups``: rows that belong together, such as one patient's."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.inputs.containers import as_table, check_rows, column_at, count_columns
from skfair_sampling._core.inputs.factorize import factorize, kind_of
from skfair_sampling._core.inputs.spelling import check_one_spelling
from skfair_sampling._core.wording import argument, way_out
from skfair_sampling.exceptions import InputError

_WHOLE_NUMBER = re.compile(r"0*(-?\d+)(?:\.0*)?")


@dataclass(frozen=True)
class Related:
    """The groups of related rows."""

    codes: IntArray  # (n_rows,): the group that each row is in
    names: list[Any]  # of the groups


def read_related(groups: Any, n_rows: int, other: str = "y", name: str = "groups") -> Related:
    """Check scikit-learn's `groups`, and number its values.

    Values that `plain_ids` writes alike are one. Other spellings of one value are refused.

    Parameters
    ----------
    groups : array-like of shape (n_rows,)
        Each row's id.
    n_rows, other
        The number of rows, and the name of the argument that has them.
    name : str
        What messages about the values call `groups`.
    """
    check_rows(groups, "groups", n_rows, other)
    table = as_table(groups)
    if count_columns(table) not in (None, 1) or getattr(table, "ndim", 1) > 2:
        raise InputError(
            f"groups has shape {table.shape}. Pass one value for each row, such as its "
            "patient's id. If rows that share any of several ids are related, pass "
            "related_rows(groups). If the columns form one id together, join them into one."
        )
    codes, names = factorize(column_at(table, 0) if count_columns(table) else table)
    # Numbers sort first, so the last name tells whether there is anything else.
    if not names or kind_of(names[-1]) == "number":
        return Related(codes, names)
    texts = plain_ids("" if value is None else value for value in names)
    if "" in texts:
        missing = np.flatnonzero(np.array([not text for text in texts])[codes])
        raise InputError(
            f"{argument(name)} has a missing value in {len(missing):,} of its rows, first in "
            f"{row_name(missing[0])}, so their relatives are unknown. Drop such rows, or "
            + way_out("pass related_rows(groups) if they have none.", "give each an id of its own.")
        )
    first_spelling = dict(zip(texts[::-1], names[::-1], strict=True))
    advice = way_out(
        "Or pass related_rows(groups), which ignores letter case. If they differ, pass "
        "numpy.unique(groups, return_inverse=True)[1].",
        "Or pass --case merge. If they differ, pass --case keep.",
    )
    check_one_spelling(list(dict.fromkeys(texts)), argument(name), advice)
    if len(first_spelling) == len(names):
        return Related(codes, names)
    # Whole numbers keep their order, so that a seed gives the split that clean ids would get.
    merged = sorted(first_spelling, key=lambda text: (len(text) if text.isdigit() else inf, text))
    code_of = {text: code for code, text in enumerate(merged)}
    renumbered = np.array([code_of[text] for text in texts], dtype=codes.dtype)
    return Related(renumbered[codes], [first_spelling[text] for text in merged])


def plain_ids(values: Iterable[Any]) -> list[str]:
    """Write ids as text, so that 7, 7.0, " 7" and "007" are all "7".

    One id gets such spellings when tables from several sources are joined.
    """
    texts = map(str.strip, map(str, values))
    return [
        number[1]
        if ("." in text or text[:1] == "0") and (number := _WHOLE_NUMBER.fullmatch(text))
        else text
        for text in texts
    ]


def row_name(position: int) -> str:
    """Name a row for a message. Python counts rows from 0, and the command line from 1."""
    return way_out(f"row {position}", f"row {position + 1}")

"""Read scikit-learn's ``groups``: rows that belong together, such as one patient's."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.inputs.containers import as_table, check_rows, column_at, count_columns
from skfair_sampling._core.inputs.factorize import factorize, kind_of
from skfair_sampling._core.wording import argument, way_out
from skfair_sampling.exceptions import InputError

_WHOLE_NUMBER = re.compile(r"0*(-?\d+)(?:\.0*)?")


@dataclass(frozen=True)
class Related:
    """The groups of related rows."""

    codes: IntArray  # (n_rows,): the group that each row is in
    names: list[Any]  # of the groups


def read_related(groups: Any, n_rows: int, other: str = "y") -> Related:
    """Check scikit-learn's `groups` against the argument `other`, and number its values.

    Values that `plain_ids` writes alike are one group.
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
    texts = plain_ids("" if name is None else name for name in names)
    if "" in texts:
        missing = np.flatnonzero(np.array([not text for text in texts])[codes])
        raise InputError(
            f"{argument('groups')} has a missing value in {len(missing):,} of its rows, first in "
            f"{row_name(missing[0])}, so their relatives are unknown. Drop such rows, or "
            + way_out("pass related_rows(groups) if they have none.", "give each an id of its own.")
        )
    if len(set(map(str.casefold, texts))) == len(texts):
        return Related(codes, names)
    return _merge_spellings(codes, names, texts)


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


def _merge_spellings(codes: IntArray, names: list[Any], texts: list[str]) -> Related:
    """Merge the `names` that have the same plain text, and refuse two letter cases of one."""
    first: dict[str, int] = {}
    same_as = [first.setdefault(text.casefold(), code) for code, text in enumerate(texts)]
    for code, earlier in enumerate(same_as):
        if texts[code] != texts[earlier]:
            advice = way_out(
                "If they are the same, pass related_rows(groups). If they differ, pass "
                "numpy.unique(groups, return_inverse=True)[1].",
                "Pass --case merge if they are the same, or --case keep if they differ.",
            )
            raise InputError(
                f"{argument('groups')} has {names[earlier]!r} beside {names[code]!r}. {advice}"
            )
    kept, merged = np.unique(same_as, return_inverse=True)
    return Related(merged.astype(codes.dtype)[codes], [names[code] for code in kept])

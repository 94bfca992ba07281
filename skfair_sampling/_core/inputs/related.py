"""Read scikit-learn's ``groups``: rows that belong together, such as one patient's."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.inputs.containers import as_table, check_rows, column_at, count_columns
from skfair_sampling._core.inputs.factorize import factorize
from skfair_sampling.exceptions import InputError


@dataclass(frozen=True)
class Related:
    """The groups of related rows."""

    codes: IntArray  # (n_rows,): the group that each row is in
    names: list[Any]  # of the groups


def read_related(groups: Any, n_rows: int, other: str = "y") -> Related:
    """Check scikit-learn's `groups` against the argument `other`, and number its values."""
    check_rows(groups, "groups", n_rows, other)
    table = as_table(groups)
    if count_columns(table) not in (None, 1) or getattr(table, "ndim", 1) > 2:
        raise InputError(
            f"groups has shape {table.shape}. Pass one value for each row, such as its "
            "patient's id. If several columns identify a group, join them into one."
        )
    codes, names = factorize(column_at(table, 0) if count_columns(table) else table)
    if names and names[-1] is None:
        missing = np.flatnonzero(codes == len(names) - 1)
        raise InputError(
            f"groups has a missing value in {len(missing):,} of its rows, first in row "
            f"{missing[0]}, so their relatives are unknown. Drop such rows, or give each "
            "a group of its own."
        )
    return Related(codes, names)

"""Read ``fixed``: the parts that some rows already have."""

from typing import Any

import numpy as np

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.containers import as_array, check_rows
from skfair_sampling._core.related import Related
from skfair_sampling.exceptions import InputError

FREE = -1  # in place of a part, for a row that is still to be placed


def read_fixed(fixed: Any, n_rows: int, n_parts: int, related: Related | None) -> IntArray:
    """Return the part of each unit (a row, or a group of `related` rows), or `FREE`."""
    parts = _read_parts(fixed, n_rows, n_parts)
    if related is None:
        return parts
    rows = np.flatnonzero(parts != FREE)
    part_of_group = np.full(len(related.names), FREE)
    part_of_group[related.codes[rows]] = parts[rows]
    cut = rows[part_of_group[related.codes[rows]] != parts[rows]]
    if len(cut):
        group = related.codes[cut[0]]
        other = ((related.codes == group) & (parts == part_of_group[group])).argmax()
        raise InputError(
            f"The fixed rows already cut {len(np.unique(related.codes[cut])):,} of the sets of "
            f"related rows. For one, {related.row_name(cut[0])} and {related.row_name(other)} are "
            "in different parts, so a model that was trained on either side has seen both. Drop "
            "the rows on one side, or",
            in_python="set their parts to -1 so that they join the others.",
            on_command_line="blank their parts so that they join the others.",
        )
    return part_of_group


def _read_parts(fixed: Any, n_rows: int, n_parts: int) -> IntArray:
    check_rows(fixed, "fixed", n_rows, "y")
    rule = (
        f"fixed must give each row its part, from 0 to {n_parts - 1}, or -1 if it is still to be "
        "placed"
    )
    values = as_array(fixed)
    if values.dtype == object:  # a list, or a column with nulls
        values = np.array(values.tolist())
    if values.shape != (n_rows,) or values.dtype == bool:
        raise InputError(f"{rule}; got {values.dtype} values of shape {values.shape}.")
    allowed = range(FREE, n_parts)
    if values.dtype.kind in "iuf":
        wrong = values[~np.isin(values, allowed)].tolist()
    else:
        wrong = [v for v in values.tolist() if not (isinstance(v, int) and v in allowed)]
    if wrong:
        raise InputError(
            f"{rule}; found {wrong[0]!r}. Number the parts in the order of sizes, and fill "
            "blanks with -1."
        )
    return values.astype(np.intp)

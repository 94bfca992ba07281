"""Read a column whose cells are lists or sets of labels."""

from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from skfair_sampling._core.inputs.containers import as_array, count_rows, take_rows
from skfair_sampling._core.inputs.factorize import factorize
from skfair_sampling._core.inputs.spelling import check_one_spelling
from skfair_sampling.exceptions import InputError

_COLLECTIONS = (list, set, np.ndarray)  # tuples and frozen sets can be classes
_ROWS_TO_LOOK_AT = 100


def holds_lists(column: Any) -> bool:
    """Tell whether a column's cells are lists, sets or arrays."""
    first_rows = np.arange(min(count_rows(column, "y"), _ROWS_TO_LOOK_AT))
    return any(isinstance(cell, _COLLECTIONS) for cell in as_array(take_rows(column, first_rows)))


def read_label_lists(column: Any, name: str) -> tuple[sparse.csr_array, list[Any] | None]:
    """Return a matrix of shape (n_rows, n_labels), and the sorted labels.

    Equally long lists of 0 and 1 are the matrix's own rows. Their labels have no names.
    """
    cells = as_array(column)
    for row, cell in enumerate(cells):
        if not isinstance(cell, (*_COLLECTIONS, tuple, frozenset)):
            raise InputError(
                f"{name} holds lists of labels, but row {row} is {cell!r}. Make every row "
                "a list, with [] for a row that has no label."
            )
    lengths = np.fromiter(map(len, cells), np.intp, len(cells))
    starts = np.append(0, lengths.cumsum())
    codes, labels = factorize(np.fromiter(chain.from_iterable(cells), object, starts[-1]))
    are_rows = lengths.min() == lengths.max() > 1 and not any(isinstance(c, set) for c in cells)
    if are_rows and set(labels) <= {0, 1, None}:
        values = np.array(labels, dtype=float)[codes]  # None becomes NaN
        return sparse.csr_array(values.reshape(len(cells), -1)), None
    for code, label in enumerate(labels):
        if label is None or (isinstance(label, float) and not label.is_integer()):
            row = int(np.searchsorted(starts, np.argmax(codes == code), side="right")) - 1
            raise InputError(
                f"Row {row} of {name} is {cells[row]!r}, which holds a missing value or a "
                "score. Pass lists of labels, or of 0 and 1."
            )
    are_flags = set(labels) <= {0, 1} and not any(isinstance(cell, set) for cell in cells)
    if are_flags and lengths.max() > len(labels):
        raise InputError(
            f"{name} holds lists of 0 and 1, but they have from {lengths.min()} to "
            f"{lengths.max()} entries. Give every row one entry for each label."
        )
    check_one_spelling(labels, name, "If they differ, pass a 0/1 matrix with a column for each.")
    present = np.ones(len(codes), dtype=bool)
    matrix = sparse.csr_array((present, codes.astype(np.intp), starts), (len(cells), len(labels)))
    matrix.sum_duplicates()
    return matrix, labels

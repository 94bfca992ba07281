"""Read a y that counts objects, such as the cars and birds in each image."""

from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import tally
from skfair_sampling._core.containers import (
    as_array,
    as_table,
    column_at,
    count_columns,
    declared_values,
    given_names,
    is_pandas,
)
from skfair_sampling._core.labels import Labels, check_plausible, read_labels
from skfair_sampling._core.parameters import is_real
from skfair_sampling.exceptions import InputError

MOST_OBJECTS = 1_000_000  # of one label in one row
_LEAST_SERIAL = 20  # fewer rows may count 1, 2, 3 and so on by chance


def read_objects(y: Any) -> tuple[Labels, sparse.csr_array | None]:
    """Return the labels that each row has, and how many of each, if that is ever above 1.

    The counts have the shape (n_rows, n_labels).
    """
    try:
        labels = read_labels(y, unknown=True, unknown_classes=True)
    except InputError:
        counts = _count_matrix(y)
        if counts is None:
            raise
    else:
        if labels.unknown is not None and len(labels.names) < 2:
            raise InputError(
                f"y has missing values, and no class but {labels.names}. A missing class counts "
                'as unknown, but these probably mean "no". Fill them in.'
            )
        return labels, _repeats_in_lists(y, labels) if labels.is_lists else None
    _check_counts(y, counts)
    labels = read_labels(counts.sign(), unknown=True, trusted=True)
    labels = replace(labels, names=given_names(y) or labels.names)
    check_plausible(labels, y, "y", len(labels.codes))
    counts.data = np.nan_to_num(counts.data)
    counts.eliminate_zeros()
    return labels, counts.astype(np.int64)


def _count_matrix(y: Any) -> sparse.csr_array | None:
    """Return y as a sparse matrix if it holds whole numbers from 0 up, some of them above 1."""
    table = as_table(y)
    if (count_columns(table) or 0) < 2:
        return None
    try:
        if is_pandas(table) and all(getattr(kind, "fill_value", 1) == 0 for kind in table.dtypes):
            table = table.sparse.to_coo()
        elif is_pandas(table):
            table = table.astype("Float64").to_numpy(float, na_value=np.nan)
        elif not sparse.issparse(table) and (table := as_array(table)).dtype.kind not in "iu":
            table = table.astype(float)
        matrix = sparse.csr_array(table, dtype=float, copy=True)
    except (TypeError, ValueError):
        return None
    matrix.sum_duplicates()
    known = matrix.data[~np.isnan(matrix.data)]
    are_counts = (known >= 0).all() and (known == np.floor(known)).all() and (known > 1).any()
    return matrix if are_counts else None


def _check_counts(y: Any, counts: sparse.csr_array) -> None:
    """Refuse whole numbers that may well mean something else."""
    largest = np.nanmax(counts.data)
    if isinstance(y, list | tuple):
        raise InputError(
            f"y is a list of equally long rows with numbers up to {largest:g}, which could be "
            "counts or labels. If they count objects, pass numpy.array(y). If each row lists "
            "its labels, pass [set(row) for row in y]."
        )
    if largest > MOST_OBJECTS:
        raise InputError(
            f"y holds {largest:g}, which is over the limit of {MOST_OBJECTS:,} objects of one "
            "label in a row. Pass only columns of labels or counts."
        )
    if largest == 2 and counts.count_nonzero() == np.prod(counts.shape):
        raise InputError(
            "y holds 1 and 2 but no 0, so these are codes, and no counts of objects. Write 1 "
            "where a row has the label, and 0 where it has not."
        )
    for column, name in enumerate(given_names(y) or ()):
        if declared_values(column_at(y, column)) is not None:
            raise InputError(
                f"y has the categorical column {name!r}, and numbers up to {largest:g}. Pass one "
                "column of classes as y, and any others as sensitive_features. If the numbers "
                "count objects, make them plain integers."
            )
    n_rows = counts.shape[0]
    is_full = tally(counts.indices, counts.shape[1]) >= max(n_rows, _LEAST_SERIAL) - 1
    for column in np.flatnonzero(is_full).tolist():
        if (np.diff(np.sort(counts[:, [column]].toarray().ravel())) == 1).all():
            name = (given_names(y) or range(counts.shape[1]))[column]
            raise InputError(
                f"Column {name!r} numbers the rows, and is no label or count of objects. Leave it "
                "out of the labels."
            )


def _repeats_in_lists(y: Any, labels: Labels) -> sparse.csr_array | None:
    """Count the labels in each row's list. Return None if no list repeats one."""
    table = as_table(y)
    cells = as_array(column_at(table, 0) if count_columns(table) else table)
    starts = np.cumsum([0, *map(len, cells)])
    if starts[-1] == tally(labels.codes, labels.sets.shape[0]) @ np.diff(labels.sets.indptr):
        return None
    if len(cells) > 1 and not np.ptp(np.diff(starts)) and all(map(is_real, labels.names)):
        raise InputError(
            "y holds equally long lists in which numbers repeat, so they could be counts or "
            "labels. If they count objects, pass numpy.stack(y). If they are labels, pass "
            "[set(row) for row in y], or write them as text to count the repeats."
        )
    position = {name: column for column, name in enumerate(labels.names)}
    columns = [position[name] for name in chain.from_iterable(cells)]
    counts = sparse.csr_array((np.ones(len(columns), np.int64), columns, starts), labels.shape)
    counts.sum_duplicates()
    return counts

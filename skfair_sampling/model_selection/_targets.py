"""Read y as what a split shares out: labels, columns of classes, bands of numbers, or objects."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import representatives, tally
from skfair_sampling._core.bands import cut
from skfair_sampling._core.containers import (
    as_array,
    as_column,
    as_table,
    column_at,
    count_columns,
    count_rows,
    declared_values,
    given_names,
    is_pandas,
    is_sparse,
)
from skfair_sampling._core.factorize import combine
from skfair_sampling._core.labels import (
    Labels,
    ScoresError,
    check_not_fractions,
    check_plausible,
    read_label_lists,
    read_labels,
)
from skfair_sampling._core.messages import suggest, warn
from skfair_sampling._core.parameters import is_int, is_real
from skfair_sampling._core.sensitive import split_features
from skfair_sampling.exceptions import InputError, SplitWarning

MOST_OBJECTS = 1_000_000  # of one label in one row
# A dense matrix is suspected of holding codes of classes if its columns take few values in all,
# and many of its cells are above 1. Counts of objects are mostly 0 or 1.
MOST_CODES = 100
_MANY_ABOVE_ONE = 0.25
_LEAST_SERIAL = 20  # fewer rows may count 1, 2, 3 and so on by chance


def read_target(y: Any, bins: Any) -> tuple[Labels, sparse.csr_array | None]:
    """Return the labels that each row has, and how many of each, if that is ever above 1.

    A class and a band are labels too. The counts have the shape (n_rows, n_labels).
    """
    try:
        return _read_labels_or_objects(y) if bins is None else (_read_columns(y, bins), None)
    except ScoresError as error:
        raise InputError(
            f"{error.cause} To stratify on five bands of a number, pass `bins=5`.",
            in_python=error.in_python,
            on_command_line=error.on_command_line,
        ) from None


def _read_labels_or_objects(y: Any) -> tuple[Labels, sparse.csr_array | None]:
    """Try y as one column or a 0/1 matrix, then as columns of classes, and then as counts."""
    try:
        labels = read_labels(y, unknown=True, unknown_classes=True)
    except InputError as error:
        refusal = error
    else:
        if labels.unknown is not None and len(labels.names) < 2:
            raise InputError(
                f"y has missing values, and no class but {labels.names}. A missing class counts "
                'as unknown, but these probably mean "no". Fill them in.'
            )
        return labels, _repeats_in_lists(y, labels) if labels.is_lists else None
    table = as_table(y)
    width = count_columns(table) or 1
    if width > 1 and getattr(table, "ndim", 2) == 2:
        # In a list of lists, text names each row's labels, wherever in the row it stands.
        has_columns = not (isinstance(y, list | tuple) or sparse.issparse(y))
        if has_columns and any(_holds_classes(column_at(table, i)) for i in range(width)):
            return _read_columns(y, {}), None
        if (counts := _as_counts(table)) is not None:
            return _read_objects(y, counts)
    raise refusal


# Columns of classes, and bands of numbers


def _holds_classes(column: Any) -> bool:
    """Tell whether a column is categorical, or has text."""
    if declared_values(column) is not None:
        return True
    values = as_array(column)
    return values.dtype.kind not in "biuf" and any(isinstance(v, str | bytes) for v in values)


def _read_columns(y: Any, bins: Any) -> Labels:
    """Make a label of each class of each column. Columns that `bins` applies to are cut first."""
    columns = split_features(y, count_rows(y, "y"), "y", called="y")
    if len(columns) == 1:
        names = ["y" if columns[0][0] is None else columns[0][0]]
    else:
        names = [position if name is None else name for position, (name, _) in enumerate(columns)]
    values = [column for _, column in columns]
    if not isinstance(bins, Mapping):
        numeric = [name for name, own in zip(names, values, strict=True) if not _holds_classes(own)]
        bins = dict.fromkeys(numeric or names, bins)  # `cut` explains why text cannot be cut
    if strangers := [name for name in bins if name not in names]:
        raise InputError(
            f"`bins` names {strangers[0]!r}, which is no column of y. "
            + suggest(strangers[0], names)
        )
    each = [
        _read_bands(column, bins[name], name)
        if name in bins
        else read_labels(column, f"y[{name!r}]", unknown=True, unknown_classes=True)
        for name, column in zip(names, values, strict=True)
    ]
    return each[0] if len(each) == 1 else _join_columns(each, names)


def _read_bands(column: Any, bins: Any, name: Any) -> Labels:
    """Make a class of each band that has rows. A missing number is an unknown class."""
    band, band_names = cut(column, bins, name)
    band_or_nan = np.where(band == len(band_names) - 1, np.nan, band)
    labels = read_labels(band_or_nan, unknown_classes=True, trusted=True)
    names = [band_names[int(band)] for band in labels.names]
    if len(names) == 1 and not is_int(bins):
        raise InputError(
            f"All of {name!r} falls in the band {names[0]!r}, so it would not be stratified. Give "
            "`bins` edges in that column's own units, or a number of bands.",
            in_python="To cut only some columns, pass a dict by their names.",
        )
    return replace(labels, names=names)


def _join_columns(each: list[Labels], column_names: list[Any]) -> Labels:
    """Join the classes of several columns into one matrix, with labels such as "grade=a"."""
    codes, n_sets = combine([own.codes for own in each], [own.sets.shape[0] for own in each])
    one_of_each = [own.take(representatives(codes, n_sets)) for own in each]
    sets = sparse.hstack([own.per_row() for own in one_of_each], format="csr")
    unknown = [
        sparse.csr_array(own.shape, dtype=bool) if own.unknown is None else own.unknown_per_row()
        for own in one_of_each
    ]
    missing = sparse.hstack(unknown, format="csr")
    names = [
        f"{column}={name}"
        for column, own in zip(column_names, each, strict=True)
        for name in own.names
    ]
    return Labels(codes, sets, names, is_matrix=True, unknown=missing if missing.nnz else None)


# Counts of objects


def _as_counts(table: Any) -> sparse.csr_array | None:
    """Return a table as a sparse matrix if it holds whole numbers from 0 up, some above 1."""
    try:
        if is_pandas(table) and is_sparse(table):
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
    check_not_fractions(known[known != np.floor(known)][:1].tolist(), "y")
    return matrix if (known >= 0).all() and (known > 1).any() else None


def _read_objects(y: Any, counts: sparse.csr_array) -> tuple[Labels, sparse.csr_array]:
    """Return the labels and the objects of a y that `_as_counts` has made into `counts`."""
    _check_counts(y, counts)
    labels = read_labels(counts.sign(), unknown=True, trusted=True)
    labels = replace(labels, names=given_names(y) or labels.names)
    check_plausible(labels, y, "y", len(labels.codes))
    counts.data = np.nan_to_num(counts.data)
    counts.eliminate_zeros()
    if _may_be_codes(y, counts):
        warn(
            "y is read as counts of objects, so each column's sum is shared out. If its numbers "
            "stand for classes, pass pandas.DataFrame(y).astype('category'). If they are amounts, "
            "pass `bins`. If they do count objects, say so by passing a sparse matrix or frame.",
            SplitWarning,
        )
    return labels, counts.astype(np.int64)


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
            "label in a row. Pass only columns of labels or counts. To stratify on five bands of "
            "each number, pass `bins=5`."
        )
    if largest == 2 and counts.count_nonzero() == np.prod(counts.shape) and not is_sparse(y):
        raise InputError(
            "y holds 1 and 2 but no 0, so these are codes, and no counts of objects. Write 1 "
            "where a row has the label, and 0 where it has not.",
            in_python="If they are classes, pass pandas.DataFrame(y).astype('category'). If they "
            "do count objects, pass a sparse matrix or frame.",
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


def _may_be_codes(y: Any, counts: sparse.csr_array) -> bool:
    """Tell whether the whole numbers in y look like codes of classes."""
    if is_sparse(y):  # in which nobody keeps them
        return False
    if np.count_nonzero(counts.data > 1) < _MANY_ABOVE_ONE * np.prod(counts.shape):
        return False
    return len(np.unique(counts.indices * (MOST_OBJECTS + 1.0) + counts.data)) <= MOST_CODES


def _repeats_in_lists(y: Any, labels: Labels) -> sparse.csr_array | None:
    """Count the labels in each row's list. Return None if no list repeats one."""
    cells = as_array(as_column(y))
    lengths = np.fromiter(map(len, cells), np.intp)
    if lengths.sum() == tally(labels.codes, labels.sets.shape[0]) @ np.diff(labels.sets.indptr):
        return None
    if len(cells) > 1 and not np.ptp(lengths) and all(map(is_real, labels.names)):
        raise InputError(
            "y holds equally long lists in which numbers repeat, so they could be counts or "
            "labels. If they count objects, pass numpy.stack(y). If they are labels, pass "
            "[set(row) for row in y], or write them as text to count the repeats."
        )
    return read_label_lists(cells, "y", np.int64)[0]

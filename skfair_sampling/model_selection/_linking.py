"""Find the rows that are related through any of several ids, or through pairs."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from narwhals.dependencies import get_pandas
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.containers import (
    as_array,
    check_index_order,
    count_rows,
    is_pandas,
)
from skfair_sampling._core.factorize import factorize
from skfair_sampling._core.messages import warn
from skfair_sampling._core.related import same_ids
from skfair_sampling._core.sensitive import split_features
from skfair_sampling.exceptions import InputError, SplitWarning

# Chains get a warning if they join more than this share of the rows, and this many rows.
LARGE_SHARE = 0.1
LARGE_ROWS = 10
# Ids that relate no rows are probably the wrong column.
NO_REPEATS = (
    "No value of `groups` repeats, so no rows are kept together. If the id is part of a longer "
    "value, such as a path, take it out first: with pandas' str.extract, or on the command line "
    "with --group-pattern."
)


def related_rows(*ids: Any, pairs: Any = None) -> IntArray:
    """Give rows that are related, directly or through others, one value for ``groups``.

    Two rows are related if they share a value in one of `ids`, or are one of the `pairs`.
    So are the relatives of their relatives, and so on.

    Parameters
    ----------
    *ids : array-like of shape (n_rows,) or (n_rows, n_columns)
        Columns such as the patient, the family, or the text itself. Each column is compared
        only with itself. A missing or blank value links nothing. Letter case, spacing and
        the way that a whole number is written (7, 7.0, ``"007"``) make no difference.
    pairs : array-like of shape (n_pairs, 2), default=None
        The positions of rows that are related, as a finder of near duplicates gives them. If
        the rows have no id, pass ``range(n_rows)`` as one.

    Returns
    -------
    ndarray of shape (n_rows,)
        For each row, the position of the first of its related rows, itself included.

    Warns
    -----
    SplitWarning
        If no two rows are related, or if chains join over a tenth of the rows.

    See Also
    --------
    stratified_split : Keeps the related rows together.

    Examples
    --------
    >>> from skfair_sampling.model_selection import related_rows
    >>> patient = ["ann", "bob", "ann", "cat", "dan", "eve"]
    >>> family = [None, "lee", "lee", None, None, None]
    >>> related_rows(patient, family, pairs=[(5, 3)])
    array([0, 0, 0, 3, 4, 3])
    """
    if not ids:
        raise InputError(
            "related_rows needs at least one column of ids, which also tells it how many rows "
            "there are. With only pairs, call related_rows(range(n_rows), pairs=pairs)."
        )
    n_rows = count_rows(ids[0], "ids[0]")
    named = {f"ids[{position}]": given for position, given in enumerate(ids)}
    check_index_order(**named)
    columns = [
        column
        for name, given in named.items()
        for _, column in split_features(given, n_rows, "ids[0]", called=name)
    ]
    links = _read_pairs(pairs, n_rows)
    if not n_rows:
        return np.arange(0)
    codes = [_codes(column) for column in columns]
    component = _components(codes, links)

    first_row = np.full(component.max() + 1, n_rows)
    np.minimum.at(first_row, component, np.arange(n_rows))
    sizes = np.bincount(component)
    largest = sizes.max()
    if largest == 1:
        warn(NO_REPEATS, SplitWarning)
    elif largest > max(LARGE_SHARE * n_rows, LARGE_ROWS) and all(
        np.bincount(column).max() < largest for column in codes
    ):
        warn(
            f"Chains of related rows join {largest:,} rows, or {largest / n_rows:.0%} of all, "
            f"beginning with `row {first_row[sizes.argmax()]}`. A split must keep them in one "
            "part. Look for an id that stands for 'unknown' and blank it, or leave a loose "
            "link out of `ids`.",
            SplitWarning,
        )
    return first_row[component]


def _read_pairs(pairs: Any, n_rows: int) -> IntArray:
    """Return the positions as an array of shape (n_pairs, 2)."""
    links = as_array(list(pairs) if isinstance(pairs, set | Iterator) else pairs)
    if pairs is None or not links.size:
        return np.empty((0, 2), dtype=np.intp)
    if links.dtype == object and links.ndim == 2:
        links = np.array(links.tolist())
    if links.shape[1:] != (2,) or links.dtype.kind not in "iu":
        raise InputError(
            "pairs must list two positions of rows for each pair, as in [(0, 5), (2, 3)]; got "
            f"{links.dtype} values of shape {links.shape}. Look names up first, as with "
            "pandas.Index(names).get_indexer, and turn a matrix of links into "
            "numpy.transpose(matrix.nonzero())."
        )
    if len(outside := links[(links < 0) | (links >= n_rows)]):
        raise InputError(
            f"pairs holds the position {outside[0]}, but there are {n_rows:,} rows. Use 0 to "
            f"{n_rows - 1}, and drop the pairs whose rows are not in the data."
        )
    return links


def _codes(column: Any) -> IntArray:
    """Give a number to each id. Every row whose id is missing gets a new one."""
    codes, values = _distinct(column)
    if values.dtype.kind not in "biufmM":
        codes = np.append(same_ids(values.tolist()), -1)[codes]
    missing = np.flatnonzero(codes < 0)
    codes[missing] = len(values) + np.arange(len(missing))
    return codes


def _distinct(column: Any) -> tuple[IntArray, Any]:
    """Return each row's position in the distinct values, or -1 if it has none, and the values."""
    if (pandas := get_pandas()) is not None:
        # pandas hashes the values. `factorize` also sorts them, which is slow for millions.
        with suppress(TypeError, NotImplementedError):  # `factorize` explains these
            codes, values = pandas.factorize(column if is_pandas(column) else as_array(column))
            return codes, np.asarray(values)
    codes, found = factorize(column)
    return codes.astype(np.intp), np.fromiter(found, object)


def _components(codes: list[IntArray], pairs: IntArray) -> IntArray:
    """Return, for each row, the number of its set of related rows.

    The sets are the connected components of a graph with a node for each id of each column. A
    row joins its id in the first column to each of its others. A pair joins two of the first.
    """
    main, *others = codes
    if not others and not len(pairs):
        return main
    n_main = n_nodes = int(main.max()) + 1
    starts, ends = [main[pairs[:, 0]]], [main[pairs[:, 1]]]
    for other in others:
        # A patient's rows mostly name the same family, and one edge does for all of those.
        usual = np.full(n_main, -1)
        usual[main] = other
        present, unusual = np.flatnonzero(usual >= 0), np.flatnonzero(usual[main] != other)
        starts += [present, main[unusual]]
        ends += [n_nodes + usual[present], n_nodes + other[unusual]]
        n_nodes += int(other.max()) + 1
    start, end = np.concatenate(starts), np.concatenate(ends)
    graph = sparse.csr_matrix((np.ones(len(start)), (start, end)), shape=(n_nodes, n_nodes))
    return connected_components(graph, directed=False)[1][main]

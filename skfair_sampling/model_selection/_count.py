"""Count: fold rows, or groups of related rows, into kinds of interchangeable units."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import IntArray, representatives
from skfair_sampling._core.inputs.factorize import combine, factorize_array
from skfair_sampling._core.inputs.related import Related
from skfair_sampling._core.inputs.sensitive import Groups
from skfair_sampling._core.outcomes.labels import Labels


class Units(NamedTuple):
    """The units of a split. `Problem` explains the words, and the order of the columns."""

    kinds: IntArray  # (n_units,): the kind of each row, or of each group
    amounts: sparse.csr_array  # (n_kinds, n_columns)
    n_extras: int


def count_units(labels: Labels, related: Related | None, sensitive: Groups | None) -> Units:
    """Return the kind of each unit, and what a unit of each kind adds to the columns."""
    cells, sets = labels.codes, labels.sets
    blocks = [sets]
    if sensitive is not None:
        n_sensitive = len(sensitive.values)
        cells, n_cells = combine([cells, sensitive.codes], [sets.shape[0], n_sensitive])
        rows = representatives(cells, n_cells)
        sets, group = sets[labels.codes[rows]], sensitive.codes[rows].astype(np.int64)
        blocks = [sets, _pairs(sets, group, n_sensitive), _one_hot(group, n_sensitive)]
    amounts = _side_by_side(_ones(sets.shape[0]), *blocks)
    n_extras = 0 if sensitive is None else len(sensitive.values)
    if related is None:
        return Units(cells, amounts, n_extras)
    n_groups = len(related.names)
    members = sparse.csr_array(
        (np.ones(len(cells), dtype=np.int64), (related.codes, cells)),
        shape=(n_groups, amounts.shape[0]),
    )
    kinds, amounts = _fold(members @ amounts)
    return Units(kinds, _side_by_side(amounts, _ones(amounts.shape[0])), n_extras + 1)


def _pairs(sets: sparse.csr_array, group: IntArray, n_groups: int) -> sparse.csr_array:
    """Give each (label, sensitive group) pair that occurs a column."""
    keys = sets.indices.astype(np.int64) * n_groups + np.repeat(group, np.diff(sets.indptr))
    present, columns = np.unique(keys, return_inverse=True)
    return sparse.csr_array((sets.data, columns, sets.indptr), shape=(len(group), len(present)))


def _one_hot(codes: IntArray, n_codes: int) -> sparse.csr_array:
    return sparse.eye_array(n_codes, dtype=bool, format="csr")[codes]


def _ones(n_rows: int) -> sparse.csr_array:
    return sparse.csr_array(np.ones((n_rows, 1), dtype=bool))


def _side_by_side(*blocks: sparse.csr_array) -> sparse.csr_array:
    joined = sparse.csr_array(sparse.hstack(blocks, format="csr", dtype=np.int64))
    joined.sort_indices()
    return joined


def _fold(matrix: sparse.csr_array) -> tuple[IntArray, sparse.csr_array]:
    """Return a code for each row, and the distinct rows. Hashes are checked for clashes."""
    matrix.sort_indices()
    for attempt in itertools.count():
        salt = np.random.PCG64(attempt).random_raw(matrix.shape[1])
        codes, hashes = factorize_array(matrix.astype(np.uint64) @ salt)
        distinct = matrix[representatives(codes, len(hashes))]
        if not (distinct[codes] != matrix).nnz:
            break
    return codes, distinct

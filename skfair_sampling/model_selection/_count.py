"""Count: fold rows, or groups of related rows, into kinds of interchangeable units."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import IntArray, representatives
from skfair_sampling._core.factorize import combine, factorize_array
from skfair_sampling._core.labels import Labels
from skfair_sampling._core.related import Related
from skfair_sampling._core.sensitive import Groups


class Units(NamedTuple):
    """The units of a split. `_problem.py` explains the words."""

    kinds: IntArray  # (n_units,): the kind of each row, or of each group
    amounts: sparse.csr_array  # (n_kinds, n_columns)
    n_extras: int


def count_units(
    labels: Labels,
    objects: sparse.csr_array | None,
    related: Related | None,
    sensitive: Groups | None,
) -> Units:
    """Return the kind of each unit, and what a unit of each kind adds to the columns.

    The columns count the rows, each label (its objects, if it has any), the known rows of each
    label that some row leaves unknown, and each (label, sensitive group) pair. The extras follow:
    the rows that have each label of which a row can have several, the rows of each sensitive
    group, and the groups of related rows.

    Parameters
    ----------
    labels : Labels
        The labels that each row has.
    objects : sparse matrix of shape (n_rows, n_labels), or None
        How many of each it has.
    related, sensitive
        The related rows and the sensitive groups, if there are any.
    """
    set_codes, present = factorize_array(labels.codes)  # some sets may have no row
    factors = [(set_codes, len(present))]
    if objects is not None:
        object_codes, distinct = _fold(objects)
        factors.append((object_codes, distinct.shape[0]))
    if sensitive is not None:
        factors.append((sensitive.codes, len(sensitive.values)))
    cells, n_cells = combine([codes for codes, _ in factors], [size for _, size in factors])
    rows = representatives(cells, n_cells)

    sets = labels.sets[labels.codes[rows]]
    counts = sets if objects is None else objects[rows]
    stratified, extras = [_ones(n_cells), counts], []
    if labels.unknown is not None:
        stratified.append(_known(labels.unknown[labels.codes[rows]]))
    if objects is not None:
        extras.append(sets[:, np.unique(counts.indices[counts.data > 1])])
    if sensitive is not None:
        group, n_sensitive = sensitive.codes[rows].astype(np.int64), len(sensitive.values)
        stratified.append(_pairs(counts, group, n_sensitive))
        extras.append(_one_hot(group, n_sensitive))
    amounts = _side_by_side(*stratified, *extras)
    n_extras = sum(block.shape[1] for block in extras)
    if related is None:
        return Units(cells, amounts, n_extras)
    members = count_pairs(related.codes, cells, (len(related.names), n_cells))
    kinds, amounts = _fold(members @ amounts)
    return Units(kinds, _side_by_side(amounts, _ones(amounts.shape[0])), n_extras + 1)


def count_pairs(first: IntArray, second: IntArray, shape: tuple[int, int]) -> sparse.csr_array:
    """Count how often each pair of codes occurs."""
    return sparse.csr_array((np.ones(len(first), dtype=np.int64), (first, second)), shape=shape)


def _known(unknown: sparse.csr_array) -> sparse.csr_array:
    """Mark the known rows of the labels that have `unknown` ones. Equal columns become one."""
    by_label = sparse.csr_array(unknown[:, np.unique(unknown.indices)].T)
    return sparse.csr_array(~_fold(by_label)[1].toarray().T)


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

"""Priorities: which of the rows with the same labels to take first."""

import math
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils import check_array
from sklearn.utils.extmath import safe_sparse_dot

from skfair_sampling._core.arrays import FloatArray, IntArray, chunks
from skfair_sampling._core.cells import count_cells
from skfair_sampling._core.containers import as_array, check_rows
from skfair_sampling.exceptions import InputError

_POOL = 2048


def typicality(X: Any, y: Any) -> FloatArray:
    """Score how typical each row is of its labels.

    The score is the mean cosine between the row and the centroids of its labels. Rows
    with no positive label are compared with their own centroid. To train a model on the chosen
    rows, :func:`herding` is usually the better priority.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_features)
        Numeric features on one scale, such as TF-IDF vectors or embeddings.
    y : array-like or sparse matrix of shape (n_rows, n_labels) or (n_rows,)
        A 0/1 matrix of labels, or a vector of classes.

    Returns
    -------
    ndarray of shape (n_rows,)
        From -1 to 1; higher is more typical. Use it, or this function itself, as the
        ``priority`` of :class:`FairerCoverageSampler`.

    Examples
    --------
    >>> from skfair_sampling import FairerCoverageSampler, typicality
    >>> X = [[1, 0], [1, 1], [0, 1], [-1, 0]]
    >>> y = ["a", "a", "a", "b"]
    >>> typicality(X, y).round(2)
    array([0.71, 1.  , 0.71, 1.  ])
    >>> FairerCoverageSampler(k=2, priority=typicality).fit(X, y).sample_indices_
    array([1, 3])
    """
    X = _read_features(X, y, "typicality")
    cells, codes = count_cells(y, [])
    members = cells.sets[codes]
    blank = sparse.csr_array(np.diff(members.indptr)[:, None] == 0)
    members = normalize(sparse.hstack([members, blank], "csr", dtype=float), "l1")
    centroids = normalize(safe_sparse_dot((members > 0).T.astype(X.dtype), X))
    scores = np.empty(X.shape[0])
    for rows in chunks(len(scores), max(1, 2**22 // members.shape[1])):
        cosines = safe_sparse_dot(X[rows], centroids.T, dense_output=True)
        scores[rows] = np.ravel(members[rows].multiply(cosines).sum(axis=1))
    return scores


def herding(X: Any, y: Any) -> FloatArray:
    """Rank the rows of each label set so that the first few stand for them all.

    The most typical row comes first. Each next one brings the mean of the rows so far
    closest to the mean of the label set, so it adds what they lack, where
    :func:`typicality` would pick look-alikes. This is kernel herding (Chen, Welling and
    Smola, 2010) with the cosine. It looks at up to 2,048 rows of a set at a time.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_features)
        Numeric features on one scale, such as TF-IDF vectors or embeddings.
    y : array-like or sparse matrix of shape (n_rows, n_labels) or (n_rows,)
        A 0/1 matrix of labels, or a vector of classes.

    Returns
    -------
    ndarray of shape (n_rows,)
        Minus each row's rank in its label set. Use it, or this function itself, as the
        ``priority`` of :class:`FairerCoverageSampler`.

    Examples
    --------
    >>> from skfair_sampling import herding
    >>> herding([[1, 0], [1, 0], [1, 0], [0, 1], [0, 1]], ["a"] * 5)
    array([ 0., -2., -4., -1., -3.])
    """
    X = _read_features(X, y, "herding")
    _, codes = count_cells(y, [])
    scores = np.zeros(len(codes))
    ends = np.cumsum(np.bincount(codes))[:-1]
    for rows in np.split(np.argsort(codes, kind="stable"), ends):
        if len(rows) > 1:
            n_pools = math.ceil(len(rows) / _POOL)
            pools = (rows[i::n_pools] for i in range(n_pools))
            order = np.concatenate([pool[_herd(X[pool])] for pool in pools])
            scores[order] = -np.arange(len(rows))
    return scores


def _herd(X: Any) -> IntArray:
    # Rounded, so that ties fall the same way however many threads multiply.
    cosines = np.rint(1e6 * safe_sparse_dot(X, X.T, dense_output=True))
    typical, covered = cosines.mean(axis=0), np.zeros(len(cosines))
    order = np.empty(len(cosines), dtype=np.intp)
    for rank in range(len(order)):
        order[rank] = row = np.argmax((rank + 1) * typical - covered)
        covered += cosines[row]
        covered[row] = np.inf
    return order


def _read_features(X: Any, y: Any, name: str) -> Any:
    refusal = (
        f"{name} needs a table of finite numbers. For text or images, pass "
        f"{name}(vectors, y) when fitting, as priority."
    )
    X = unit_rows(X, "X", refusal, np.float64)
    check_rows(y, "y", X.shape[0])
    return X


def unit_rows(features: Any, name: str, refusal: str, dtype: Any = None) -> Any:
    """Return a copy, dense or CSR, whose rows have length 1 or are all zero.

    Parameters
    ----------
    features : array-like or sparse matrix of shape (n_rows, n_features)
        Numbers on any scale.
    name : str
        The argument that they came in.
    refusal : str
        What to say if they are not a table of finite numbers.
    dtype : type, default=None
        The type of the copy. None keeps float32, and makes the rest float64.
    """
    if np.ma.isMaskedArray(features):  # scikit-learn would read what is under the mask
        features = as_array(features)
    try:
        table = check_array(
            features,
            accept_sparse="csr",
            dtype=dtype or [np.float64, np.float32],
            copy=True,
            input_name=name,
        )
    except ValueError as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(f"{refusal} {cause}") from error
    # The squares of tiny or huge numbers vanish or overflow. So each row is first brought
    # near 1 by a power of two, which changes no digit.
    if sparse.issparse(table):
        table.sum_duplicates()
        _, exponents = np.frexp(abs(table).max(axis=1).toarray().ravel())
        np.ldexp(table.data, -exponents.repeat(np.diff(table.indptr)), out=table.data)
    else:
        _, exponents = np.frexp(np.maximum(table.max(axis=1), -table.min(axis=1)))
        np.ldexp(table, -exponents[:, None], out=table)
    return normalize(table, copy=False)

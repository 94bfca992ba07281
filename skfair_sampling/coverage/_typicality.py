"""A priority that prefers rows near the centres of their labels."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils import check_array
from sklearn.utils.extmath import safe_sparse_dot

from skfair_sampling._core.arrays import FloatArray, chunks
from skfair_sampling._core.containers import check_rows
from skfair_sampling._core.labels import read_labels


def typicality(X: Any, y: Any) -> FloatArray:
    """Score how typical each row is of its labels.

    The score is the mean cosine between the row and the centroids of its labels. Rows
    with no label are compared with their own centroid.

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
    try:
        X = normalize(check_array(X, accept_sparse="csr", dtype=(float, np.float32)))
    except ValueError as error:
        raise ValueError(
            "typicality needs a table of finite numbers. For text or images, pass "
            "typicality(vectors, y) to fit_resample as priority. "
            + str(error).partition("\n")[0][:200]
        ) from error
    check_rows(y, "y", X.shape[0])
    members = read_labels(y).per_row()
    blank = sparse.csr_array(np.diff(members.indptr)[:, None] == 0)
    members = normalize(sparse.hstack([members, blank], "csr", dtype=float), "l1")
    centroids = normalize(safe_sparse_dot((members > 0).T.astype(X.dtype), X))
    scores = np.empty(X.shape[0])
    for rows in chunks(len(scores), max(1, 2**22 // members.shape[1])):
        cosines = safe_sparse_dot(X[rows], centroids.T, dense_output=True)
        scores[rows] = np.ravel(members[rows].multiply(cosines).sum(axis=1))
    return scores

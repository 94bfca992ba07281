"""Take rows of X, which for a precomputed kernel means its columns too."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import get_tags

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.containers import take_rows
from skfair_sampling.exceptions import InputError


def takes_kernel(estimator: Any) -> bool:
    """Tell whether the columns of the estimator's X are the training rows."""
    return get_tags(estimator).input_tags.pairwise


def check_kernel(estimator: Any, X: Any, sensitive_columns: Any = None) -> None:
    """Refuse a kernel to train on that is not square, or is said to hold the groups."""
    if not takes_kernel(estimator):
        return
    shape = np.shape(X)
    if len(shape) != 2 or shape[0] != shape[1]:
        raise InputError(
            f"The estimator takes a precomputed kernel, but X has shape {shape}. Pass a "
            "square matrix, with a row and a column for each training row."
        )
    if sensitive_columns is not None:
        raise InputError(
            f"X is a precomputed kernel, so it has no sensitive_columns={sensitive_columns!r}. "
            "Pass the groups as sensitive_features."
        )


def kernel_columns(X: Any, train: IntArray) -> Any:
    """Return the columns of a kernel that belong to the rows `train`."""
    return (X.tocsr() if sparse.issparse(X) else np.asarray(X))[:, train]


def rows_for(estimator: Any, X: Any, rows: IntArray, train: IntArray) -> Any:
    """Return `rows` of X, as the estimator takes them when it learns from the rows `train`."""
    taken = take_rows(X, rows)
    return kernel_columns(taken, train) if takes_kernel(estimator) else taken

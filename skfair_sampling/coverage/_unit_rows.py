"""Read features as rows of length 1, whose products are cosines."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils import check_array

from skfair_sampling._core.containers import as_array
from skfair_sampling.exceptions import InputError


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

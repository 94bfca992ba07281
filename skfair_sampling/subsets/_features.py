"""Read the features that rows are chosen by."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from skfair_sampling.coverage._unit_rows import unit_rows

# Herding keeps a dense sum of each feature for each label. Wider sparse features are
# hashed into fewer, which keeps their cosines on average (Weinberger et al., ICML 2009).
MOST_SUMS = 2**24
FEWEST_HASHED = 1024


def herding_vectors(features: Any, name: str, n_labels: int) -> Any:
    """Return a float32 copy, dense or CSR, whose rows have length 1 or are all zero."""
    table = unit_rows(
        features,
        name,
        f"HerdingSampler compares rows by {name}, which must be a table of finite numbers. "
        "For text, paths or categories, put an encoder before the sampler, or pass "
        "vectors as features=; a pipeline hands those on only after "
        "sklearn.set_config(enable_metadata_routing=True).",
    )
    if sparse.issparse(table):
        table = normalize(_narrowed(table, max(MOST_SUMS // (n_labels + 1), FEWEST_HASHED)))
    return table.astype(np.float32, copy=False)


def _narrowed(table: Any, most: int) -> sparse.csr_array:
    """Drop the unused columns, and hash the others into `most` if they are more."""
    used, columns = np.unique(table.indices, return_inverse=True)
    values = table.data.copy()
    if len(used) > most:
        rng = np.random.default_rng(0)
        values *= rng.choice([-1, 1], len(used))[columns]
        columns = rng.permutation(len(used))[columns] % most
    shape = table.shape[0], int(np.clip(len(used), 1, most))
    narrow = sparse.csr_array(
        (values, columns.astype(table.indices.dtype), table.indptr.copy()), shape=shape
    )
    narrow.sum_duplicates()
    return narrow

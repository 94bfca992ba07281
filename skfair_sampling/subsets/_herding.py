"""Kernel herding across label sets: pick rows whose sums of features match the data's.

Label c is to get t(c) rows, and its rows in the data have the mean features m(c). The
chosen rows should make this *mismatch* small::

    sum over labels c of |sum of the chosen rows of c - t(c) m(c)|^2 / t(c)

Every row also has one constant feature, whose sum is the label's count, so counts are
pulled towards t(c) without being fixed. And every row has one more label, with t = k, so
the subset as a whole resembles the data, unlabelled rows included.

Step j takes the row that brings the sums nearest to j / k of their targets, as in Chen,
Welling and Smola, "Super-Samples from Kernel Herding", UAI 2010. A second pass lets each
chosen row be replaced. A step looks only at a pool of rows, so time is linear in the rows.
"""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import row_norms

from skfair_sampling._core.arrays import FloatArray, IntArray, chunks
from skfair_sampling.coverage._priorities import unit_rows

COUNT_WEIGHT = 0.2  # the square of the constant feature; the others' squares add up to 1
POOL = 2048  # rows that a step chooses from
BATCH = 128  # steps that share a pool
REPLACED_SHARE = 1 / 16  # the most of the chosen rows that the second pass takes out at once
_CHUNK_VALUES = 2**18
# Herding keeps a dense sum of each feature for each label. Wider sparse features are
# hashed into fewer, which keeps their cosines on average (Weinberger et al., ICML 2009).
MOST_SUMS = 2**24
FEWEST_HASHED = 1024


def herd(
    features: Any, members: sparse.csr_array, counts: IntArray, k: int, rng: np.random.Generator
) -> IntArray:
    """Return the ascending positions of k rows.

    Parameters
    ----------
    features : ndarray or CSR array of shape (n_rows, n_features)
        Rows of length 1, or 0.
    members : boolean CSR array of shape (n_rows, n_labels)
        The labels of each row. Every label has a row.
    counts : ndarray of shape (n_labels,)
        The rows that each label should get, at least 1.
    k : int
        The number of rows to choose.
    rng : Generator
        Draws the pools, and breaks ties.
    """
    if k == features.shape[0]:
        return np.arange(k)
    subset = Subset(features, members, counts, k)
    pools = _Candidates(subset, rng)
    while subset.size < k:
        pool = pools.draw()
        subset.extend(pool, min(BATCH, k - subset.size, -(-len(pool) // 2)))
    chosen = rng.permutation(np.flatnonzero(subset.chosen))
    for batch in chunks(k, int(np.clip(REPLACED_SHARE * k, 1, BATCH // 2))):
        pool = np.append(chosen[batch], pools.draw())
        subset.change(chosen[batch], -1)
        subset.extend(pool, k - subset.size)
    _bring_in_missing_labels(subset)
    return np.flatnonzero(subset.chosen)


class Subset:
    """Chosen rows, with the sums that the mismatch is made of. `herd` has the arguments."""

    def __init__(self, features: Any, members: sparse.csr_array, counts: IntArray, k: int) -> None:
        n_rows = features.shape[0]
        every_row = sparse.csr_array(np.ones((n_rows, 1)))
        self.features, self.k = features, k
        self.members = sparse.csr_array(sparse.hstack([members, every_row], "csr", dtype=float))
        self.targets = np.append(counts, k).astype(float)
        self.chosen = np.zeros(n_rows, dtype=bool)
        self.size = 0
        self.sums = np.zeros((len(self.targets), features.shape[1]))
        self.counts = np.zeros(len(self.targets))
        squares = row_norms(features, squared=True) + COUNT_WEIGHT
        self.lone_cost = (self.members @ (1 / self.targets)) * squares / 2

        # The targets are the sums over all rows, scaled down.
        every = np.arange(n_rows)
        self.change(every, 1)
        self.rates = self.targets / self.counts  # the share of each label's rows to take
        self.sums *= self.rates[:, None]
        self.counts = self.targets.copy()
        self.wanted = self._likeness(every)  # how much each row is like the targets
        self.chosen[:] = self.sums[:] = self.counts[:] = self.size = 0

    def change(self, rows: IntArray, sign: int) -> None:
        """Add `rows` to the subset, or with a `sign` of -1, take them out."""
        for some in self._chunks(rows):
            members = self.members[rows[some]]
            labels = np.unique(members.indices)
            by_label = members[:, labels].T
            sums = by_label @ self.features[rows[some]]
            if sparse.issparse(sums):
                sums = sums.tocoo()
                self.sums[labels[sums.row], sums.col] += sign * sums.data
            else:
                self.sums[labels] += sign * sums
            self.counts[labels] += sign * by_label.sum(axis=1)
        self.chosen[rows] = sign > 0
        self.size += sign * len(rows)

    def extend(self, pool: IntArray, n_rows: int) -> None:
        """Add `n_rows` of `pool`, one at a time. Each is the one that helps most."""
        features, members = self.features[pool], self.members[pool]
        costs, wanted = self.lone_cost[pool] + self._likeness(pool), self.wanted[pool]
        picked = np.empty(n_rows, dtype=np.intp)
        for step in range(n_rows):
            progress = (self.size + step + 1) / self.k
            picked[step] = best = np.argmin(costs - progress * wanted)
            shared_labels = members @ (_dense_row(members, best) / self.targets)
            costs += shared_labels * (features @ _dense_row(features, best) + COUNT_WEIGHT)
            costs[best] = np.inf
        self.change(pool[picked], 1)

    def effect(self, rows: IntArray, sign: int) -> FloatArray:
        """Return half the rise in the mismatch if one of `rows` alone came in or went out."""
        return self.lone_cost[rows] + sign * (self._likeness(rows) - self.wanted[rows])

    def _likeness(self, rows: IntArray) -> FloatArray:
        """For each row, add up its products with the sums of its labels, each over t(c)."""
        likeness = np.empty(len(rows))
        for some in self._chunks(rows):
            features = self.features[rows[some]]
            weighted = self.members[rows[some]]
            weighted.data /= self.targets[weighted.indices]
            if sparse.issparse(features):
                # One entry for each of a row's labels times each of its features.
                row = np.repeat(np.arange(features.shape[0]), np.diff(weighted.indptr))
                entries = features[row].tocoo()
                pair = entries.row
                products = entries.data * self.sums[weighted.indices[pair], entries.col]
                found = np.bincount(row[pair], products * weighted.data[pair], features.shape[0])
            else:
                found = np.einsum("ij,ij->i", weighted @ self.sums, features)
            likeness[some] = found + COUNT_WEIGHT * (weighted @ self.counts)
        return likeness

    def _chunks(self, rows: IntArray) -> list[slice]:
        """Cut `rows` into runs that are small enough to stay in cache."""
        n_rows, width = self.features.shape
        if sparse.issparse(self.features):
            width = self.features.nnz * self.members.nnz // n_rows**2 + 1
        return list(chunks(len(rows), max(_CHUNK_VALUES // width, 1)))


class _Candidates:
    """Draws pools of unchosen rows, in which rows of rare labels turn up more often."""

    def __init__(self, subset: Subset, rng: np.random.Generator) -> None:
        self.subset, self.rng = subset, rng
        members = subset.members
        self.chance = np.maximum.reduceat(subset.rates[members.indices], members.indptr[:-1])
        self._list_free_rows()

    def draw(self) -> IntArray:
        """Return distinct rows in a random order: up to `POOL`, or all if few are left."""
        chosen = self.subset.chosen
        if len(chosen) - self.subset.size <= POOL:
            return self.rng.permutation(np.flatnonzero(~chosen))
        points = np.sort(self.rng.random(2 * POOL)) * self.cumulative[-1]
        drawn = self.free[np.searchsorted(self.cumulative, points)]
        drawn = drawn[~chosen[drawn]]
        if len(drawn) < POOL:  # most of the list has been chosen since it was made
            self._list_free_rows()
        return self.rng.permutation(np.unique(drawn))[:POOL]

    def _list_free_rows(self) -> None:
        self.free = np.flatnonzero(~self.subset.chosen)
        self.cumulative = np.cumsum(self.chance[self.free])


def _bring_in_missing_labels(subset: Subset) -> None:
    """Trade rows until every label has one, or each chosen row is some label's last."""
    if subset.counts.all():
        return
    members, holders = subset.members, subset.members.tocsc()
    # From the row that is least missed to the one that is most.
    chosen = np.flatnonzero(subset.chosen)
    spare = chosen[np.argsort(subset.effect(chosen, -1), kind="stable")]
    while len(missing := np.flatnonzero(subset.counts == 0)):
        label = missing[np.argmax(subset.rates[missing])]
        rows = holders.indices[holders.indptr[label] : holders.indptr[label + 1]]
        brought = members[rows] @ (subset.counts == 0)
        best = rows[np.lexsort((subset.effect(rows, 1), -brought))[:1]]
        subset.change(best, 1)
        can_go = np.flatnonzero(members[spare] @ (subset.counts == 1) == 0)
        if not len(can_go):
            subset.change(best, -1)
            return
        subset.change(spare[can_go[:1]], -1)
        spare = np.append(np.delete(spare, can_go[0]), best)


def _dense_row(matrix: Any, row: Any) -> FloatArray:
    if not sparse.issparse(matrix):
        return matrix[row]
    entries = slice(matrix.indptr[row], matrix.indptr[row + 1])
    values = np.zeros(matrix.shape[1], dtype=matrix.dtype)
    values[matrix.indices[entries]] = matrix.data[entries]
    return values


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

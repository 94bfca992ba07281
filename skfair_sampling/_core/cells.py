"""Count the rows into cells, and draw each cell's quota of rows.

A *cell* holds interchangeable rows: those of one sensitive group with the same labels. Its *quota*
is the number of rows that a sampler takes from it.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import (
    CHUNK_ROWS,
    BoolArray,
    FloatArray,
    IntArray,
    chunks,
    look_up,
    representatives,
    tally,
)
from skfair_sampling._core.containers import count_columns, name_of
from skfair_sampling._core.factorize import combine
from skfair_sampling._core.labels import Labels, read_labels
from skfair_sampling._core.sensitive import Columns, read_groups
from skfair_sampling.exceptions import InputError

_HYPERGEOMETRIC_LIMIT = 10**9  # NumPy's
_ROWS_PER_KEY = 8  # in an average cell, so that the table of keys is smaller than the rows


@dataclass(frozen=True)
class Cells:
    """All that a planner knows of the data. It does not grow with the rows."""

    sizes: IntArray  # (n_cells,): rows in each cell, all positive
    sets: sparse.csr_array  # (n_cells, n_labels): each cell's labels
    group: IntArray  # (n_cells,): each cell's position in `groups`
    kept: BoolArray  # (n_cells,): whether all the cell's rows must be chosen
    labels: list[Any]
    groups: list[Any]  # empty if no groups were given
    ranked: bool = False  # whether a priority, and not chance, picks a cell's rows
    weights: FloatArray | None = None  # (n_cells,): the total weight of each, if rows have any
    sensitive_names: tuple[Any, ...] = ()  # of the sensitive columns; None where one has none
    y_name: Any = None
    # (n_cells,), if any label is unknown: whether the cell has such a label and no positive one
    in_doubt: BoolArray | None = None

    def label_counts(self, quotas: IntArray) -> IntArray:
        """Count the rows of each label, given the rows taken from each cell."""
        return self.sets.T @ quotas.astype(np.int64)

    def check_labelled(self) -> None:
        """Refuse labels that leave nothing to balance."""
        if not len(self.sizes):
            raise InputError("y is empty: it has 0 samples. Pass at least two rows.")
        present = np.flatnonzero(tally(self.sets.indices, len(self.labels)))
        if len(present) == 0:
            raise InputError(
                "y holds only zeros, so it has no class or label to balance. Mark each "
                "row's labels with 1."
            )
        if len(present) == 1 and self.sets.nnz == len(self.sizes):
            raise InputError(
                f"y has only one class, {self.labels[present[0]]!r}, so there is "
                "nothing to balance. Pass rows of at least two classes."
            )


# Counting


def count_cells(
    y: Any, columns: Columns, keep: BoolArray | None = None, max_sets: float = math.inf
) -> tuple[Cells, IntArray]:
    """Return the cells, and the cell of each row.

    Rows share a cell when they agree in sensitive group, in positive labels and in being kept.
    A row with no positive label and an unknown one never shares a cell with unlabelled rows.

    Parameters
    ----------
    y : array-like, or Labels
    columns : list of (name, values)
        The sensitive columns, if any.
    keep : ndarray of shape (n_rows,), default=None
        Marks the rows that must be chosen.
    max_sets : float
        More distinct label sets than this are refused.
    """
    labels = _by_positives(read_labels(y, "y", max_sets, unknown=True))
    groups = read_groups(columns) if columns else None
    factors = [(labels.codes, labels.sets.shape[0])]
    if groups is not None:
        factors.insert(0, (groups.codes, len(groups.values)))
    if keep is not None:
        factors.append((keep.view(np.uint8), 2))
    codes, n_cells = combine([c for c, _ in factors], [size for _, size in factors])
    rows = representatives(codes, n_cells)
    cells = Cells(
        sizes=tally(codes, n_cells),
        sets=labels.sets[labels.codes[rows]],
        group=groups.codes[rows].astype(np.intp) if groups else np.zeros_like(rows),
        kept=np.zeros(n_cells, dtype=bool) if keep is None else keep[rows],
        labels=labels.names,
        groups=groups.labels if groups else [],
        sensitive_names=tuple(name for name, _ in columns),
        y_name=name_of(y) if count_columns(y) is None else None,
        in_doubt=None if labels.unknown is None else _in_doubt(labels)[labels.codes[rows]],
    )
    return cells, codes


def _by_positives(labels: Labels) -> Labels:
    """Merge the label sets that differ only in unknown labels, but keep the empty set apart."""
    if labels.unknown is None:
        return labels
    doubt = sparse.csr_array(_in_doubt(labels)[:, None])
    merged = read_labels(sparse.hstack([labels.sets, doubt], "csr"))
    first = representatives(merged.codes, merged.sets.shape[0])
    codes = merged.codes[labels.codes]
    return replace(labels, codes=codes, sets=labels.sets[first], unknown=labels.unknown[first])


def _in_doubt(labels: Labels) -> BoolArray:
    """Mark the label sets that have no positive label, but are not known to be unlabelled."""
    assert labels.unknown is not None
    return (np.diff(labels.sets.indptr) == 0) & (np.diff(labels.unknown.indptr) > 0)


# Quotas that are left to chance


def proportional_quotas(sizes: IntArray, k: int, rng: np.random.Generator) -> IntArray:
    """Give each cell its share of k, rounded up or down at random."""
    total = max(int(sizes.sum()), 1)
    passed = (np.cumsum(sizes) * k + rng.integers(total)) // total
    return np.diff(passed, prepend=0)


def random_quotas(sizes: IntArray, k: int, rng: np.random.Generator) -> IntArray:
    """Count each cell's rows in a uniform draw of k, by halving the list of cells."""
    totals = [np.pad(sizes, (0, 2 ** len(sizes).bit_length() - len(sizes)))]
    while len(totals[-1]) > 2:
        totals.append(totals[-1].reshape(-1, 2).sum(axis=1))
    quotas = np.array([k])
    for halves in reversed(totals):
        first = _hypergeometric(halves[::2], halves[1::2], quotas, rng)
        quotas = np.column_stack([first, quotas - first]).ravel()
    return quotas[: len(sizes)]


def split_quotas(
    quotas: IntArray,
    sizes: IntArray,
    parts: Iterable[tuple[IntArray, IntArray]],
    rng: np.random.Generator,
) -> Iterator[IntArray]:
    """Share the quotas between parts of the data, as one uniform draw would.

    In such a draw, the number of a cell's rows that falls in one part is hypergeometric. Those
    numbers are drawn here, one part after another. Each part then draws uniformly within itself.

    Parameters
    ----------
    quotas, sizes : ndarray of shape (n_cells,)
        The rows that each cell gives, and has, in all.
    parts : iterable of (cells, sizes)
        The cells that each part has, and their rows in it. It gets a quota for each.
    rng : Generator
    """
    copies, wanted = np.divmod(quotas, sizes)
    later = sizes.copy()
    for cells, here in parts:
        later[cells] -= here
        share = _hypergeometric(here, later[cells], wanted[cells], rng)
        wanted[cells] -= share
        yield copies[cells] * here + share


def _hypergeometric(
    good: IntArray, bad: IntArray, draws: IntArray, rng: np.random.Generator
) -> IntArray:
    """Count the good items in draws without replacement, for urns of any size."""
    taken = np.zeros_like(good)
    while max(good.max(initial=0), bad.max(initial=0)) >= _HYPERGEOMETRIC_LIMIT:
        # Toss a coin for each item, and draw from the heads before the tails.
        good_heads, bad_heads = rng.binomial(good, 0.5), rng.binomial(bad, 0.5)
        spills = good_heads + bad_heads < draws
        taken += spills * good_heads
        draws = draws - spills * (good_heads + bad_heads)
        good = np.where(spills, good - good_heads, good_heads)
        bad = np.where(spills, bad - bad_heads, bad_heads)
    return taken + rng.hypergeometric(good, bad, draws)


# Drawing the rows


def draw_rows(
    codes: IntArray, sizes: IntArray, quotas: IntArray, rng: np.random.Generator
) -> IntArray:
    """Return the ascending positions of a uniform draw of each cell's quota.

    Each row gets a random key, and a cell gives its rows with the lowest keys. Keys are single
    bytes, so they can be counted in place of being sorted. Only the rows that share a cell's
    last key need a shuffle.

    Parameters
    ----------
    codes : ndarray of shape (n_rows,)
        The cell of each row.
    sizes, quotas : ndarray of shape (n_cells,)
        The rows that each cell has, and gives. A quota above the size takes every row, in
        numbers of copies that differ by at most one.
    rng : Generator
    """
    n_rows, n_cells = len(codes), len(sizes)
    copies = np.maximum(quotas - 1, 0) // np.maximum(sizes, 1)
    wanted = quotas - copies * sizes
    n_keys = 2 ** (min(max(n_rows // (_ROWS_PER_KEY * n_cells + 1), 1), 256).bit_length() - 1)
    keys = rng.integers(n_keys, size=n_rows, dtype=np.uint8)
    counts = np.zeros(n_cells * n_keys, dtype=np.int64)
    for rows in chunks(n_rows, max(CHUNK_ROWS, len(counts))):
        pairs = np.multiply(codes[rows], n_keys, dtype=np.intp)
        pairs += keys[rows]
        counts += np.bincount(pairs, minlength=len(counts))
    by_key = counts.reshape(n_cells, n_keys)
    is_below = by_key.cumsum(axis=1) < wanted[:, None]
    last_key = is_below.sum(axis=1)

    last_of_row = look_up(last_key.astype(np.uint8), codes)
    chosen, tied = keys < last_of_row, np.flatnonzero(keys == last_of_row)
    del keys, last_of_row
    still_wanted = wanted - (by_key * is_below).sum(axis=1)
    chosen[tied] = first_of_each(codes[tied], rng.permutation(len(tied)), still_wanted)
    if not copies.any():
        return np.flatnonzero(chosen)
    drawn, end = np.empty(quotas.sum(), dtype=np.intp), 0
    for rows in chunks(n_rows):
        picked = np.arange(rows.start, rows.stop).repeat(copies.take(codes[rows]) + chosen[rows])
        drawn[end : end + len(picked)] = picked
        end += len(picked)
    return drawn


def draw_by_priority(
    codes: IntArray,
    sizes: IntArray,
    quotas: IntArray,
    priority: FloatArray,
    rng: np.random.Generator,
) -> IntArray:
    """Fill each cell's quota from its highest priority, breaking ties at random.

    A quota above its cell's size takes every row, and the highest once more. `priority` has a
    number for each row, and the other arguments are as in `draw_rows`.
    """
    copies, extra = np.divmod(quotas, sizes)
    chosen = first_of_each(codes, ranking(-priority, rng), extra)
    return np.repeat(np.arange(len(codes)), copies[codes] + chosen)


def draw_across_weights(
    codes: IntArray,
    sizes: IntArray,
    quotas: IntArray,
    weights: FloatArray,
    rng: np.random.Generator,
) -> IntArray:
    """Draw each cell's quota at even steps through its rows, from lightest to heaviest.

    Each row is as likely as in `draw_rows`, but the drawn rows' total weight varies far less.
    `weights` has a number for each row, and the other arguments are as there.
    """
    by_weight = ranking(weights, rng)
    order = by_weight[np.argsort(codes[by_weight], kind="stable")]
    cell = codes[order]
    rank = np.arange(len(order)) - (np.cumsum(sizes) - sizes)[cell]
    position = rank * quotas[cell] + rng.integers(sizes)[cell]
    times = np.empty(len(order), dtype=np.intp)
    times[order] = (position + quotas[cell]) // sizes[cell] - position // sizes[cell]
    return np.repeat(np.arange(len(order)), times)


def ranking(values: FloatArray, rng: np.random.Generator) -> IntArray:
    """Sort the rows by rising value, breaking ties at random."""
    shuffled = rng.permutation(len(values))
    return shuffled[np.argsort(values[shuffled], kind="stable")]


def first_of_each(codes: IntArray, order: IntArray, wanted: IntArray) -> BoolArray:
    """Mark the ``wanted[code]`` rows of each code that come first in `order`, or all if fewer."""
    sizes = tally(codes, len(wanted))
    wanted = np.minimum(wanted, sizes)
    return deal_rows(codes, order, np.column_stack([wanted, sizes - wanted])) == 0


def deal_rows(codes: IntArray, order: IntArray, quotas: IntArray) -> IntArray:
    """Return each row's part. In `order`, a cell's rows fill its quota for one part after another.

    `codes` has the cell of each row, and `quotas` the shape (n_cells, n_parts).
    """
    n_cells, n_parts = quotas.shape
    by_cell = order.take(np.argsort(codes.take(order), kind="stable"))
    numbers = np.arange(n_parts, dtype=np.min_scalar_type(n_parts))
    parts = np.empty(len(codes), dtype=numbers.dtype)
    parts[by_cell] = np.repeat(np.tile(numbers, n_cells), quotas.ravel())
    return parts

"""Draw: pick each cell's quota of rows."""

from collections.abc import Iterable, Iterator

import numpy as np

from skfair_sampling._core.arrays import CHUNK_ROWS, BoolArray, FloatArray, IntArray, chunks

_HYPERGEOMETRIC_LIMIT = 10**9  # NumPy's


def split_quotas(
    quotas: IntArray,
    sizes: IntArray,
    parts: Iterable[tuple[IntArray, IntArray]],
    rng: np.random.Generator,
) -> Iterator[IntArray]:
    """Share the quotas between parts of the data, as one uniform draw would.

    Each part is given as its cells and their sizes in it, and gets a quota for each.
    """
    copies, wanted = np.divmod(quotas, sizes)
    later = sizes.copy()
    for cells, here in parts:
        later[cells] -= here
        share = hypergeometric(here, later[cells], wanted[cells], rng)
        wanted[cells] -= share
        yield copies[cells] * here + share


def hypergeometric(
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


def random_quotas(sizes: IntArray, k: int, rng: np.random.Generator) -> IntArray:
    """Count each cell's rows in a uniform draw of k, by halving the list of cells."""
    totals = [np.pad(sizes, (0, 2 ** len(sizes).bit_length() - len(sizes)))]
    while len(totals[-1]) > 2:
        totals.append(totals[-1].reshape(-1, 2).sum(axis=1))
    quotas = np.array([k])
    for halves in reversed(totals):
        first = hypergeometric(halves[::2], halves[1::2], quotas, rng)
        quotas = np.column_stack([first, quotas - first]).ravel()
    return quotas[: len(sizes)]


def proportional_quotas(sizes: IntArray, k: int, rng: np.random.Generator) -> IntArray:
    """Give each cell its share of k, rounded up or down at random."""
    total = max(int(sizes.sum()), 1)
    passed = (np.cumsum(sizes) * k + rng.integers(total)) // total
    return np.diff(passed, prepend=0)


def draw_rows(
    codes: IntArray, sizes: IntArray, quotas: IntArray, rng: np.random.Generator
) -> IntArray:
    """Return the ascending positions of a uniform draw of each cell's quota.

    A quota above its cell's size takes every row, in numbers of copies that differ by
    at most one. The rows go by in chunks, which keeps the shuffles in cache.
    """
    n_cells = len(sizes)
    blocks = list(chunks(len(codes), max(CHUNK_ROWS, 4 * n_cells)))
    local = [np.bincount(codes[rows], minlength=n_cells) for rows in blocks]
    every = np.arange(n_cells)
    shares = split_quotas(quotas, sizes, ((every, here) for here in local), rng)
    drawn = np.empty(quotas.sum(), dtype=np.intp)
    end = 0
    for rows, here, share in zip(blocks, local, shares, strict=True):
        copies, extra = np.divmod(share, np.maximum(here, 1))
        block = codes[rows]
        times = _first_of_each(block, rng.permutation(len(block)), here, extra)
        picked = np.repeat(np.arange(rows.start, rows.stop), copies.take(block) + times)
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

    A quota above its cell's size takes every row, and the highest once more.
    """
    copies, extra = np.divmod(quotas, sizes)
    chosen = _first_of_each(codes, _ranking(-priority, rng), sizes, extra)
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
    """
    by_weight = _ranking(weights, rng)
    order = by_weight[np.argsort(codes[by_weight], kind="stable")]
    cell = codes[order]
    rank = np.arange(len(order)) - (np.cumsum(sizes) - sizes)[cell]
    position = rank * quotas[cell] + rng.integers(sizes)[cell]
    times = np.empty(len(order), dtype=np.intp)
    times[order] = (position + quotas[cell]) // sizes[cell] - position // sizes[cell]
    return np.repeat(np.arange(len(order)), times)


def _ranking(values: FloatArray, rng: np.random.Generator) -> IntArray:
    """Sort the rows by rising value, breaking ties at random."""
    shuffled = rng.permutation(len(values))
    return shuffled[np.argsort(values[shuffled], kind="stable")]


def _first_of_each(
    codes: IntArray, order: IntArray, sizes: IntArray, wanted: IntArray
) -> BoolArray:
    """Mark the `wanted` rows of each cell that come first in `order`."""
    by_cell = order.take(np.argsort(codes.take(order), kind="stable"))
    runs = np.column_stack([wanted, sizes - wanted]).ravel()
    marked = np.empty(len(codes), dtype=bool)
    marked[by_cell] = np.repeat(np.tile([True, False], len(sizes)), runs)
    return marked

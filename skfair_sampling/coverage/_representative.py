"""The representative objective: how far a choice is from the data's own mix of label sets."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaln

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling.coverage._pools import Pools


@dataclass(frozen=True)
class MixDistance:
    """About k times the Kullback-Leibler divergence of the chosen mix from the data's.

    Rounding each pool's share to the nearest whole number would drop every rare label set.
    So the pools' shares are laid end to end, and rows are picked at steps of 1 from a
    random start, which gives each pool its share on average. That *even draw* has the
    distance 0. Row j = 0, 1, ... of a pool then costs ``log((j + offset) / share)``, which
    is negative for just the rows of the even draw.

    Attributes
    ----------
    shares : ndarray of shape (n_pools,)
        Each pool's part of k, unrounded.
    offsets : ndarray of shape (n_pools,)
        How far into each pool's share its first pick falls, from 0 to 1.
    even : ndarray of shape (n_pools,)
        The even draw: each share, rounded up or down.
    chosen : ndarray of shape (n_pools,)
        Rows that are chosen already, on top of which the methods count.
    """

    shares: FloatArray
    offsets: FloatArray
    even: IntArray
    chosen: IntArray
    constant: float = 0.0  # the distance of the pools that are left out

    @classmethod
    def of(cls, pools: Pools, k: int, start: int) -> "MixDistance":
        """Lay out k rows, by sensitive group and by number of labels. 0 <= start < n_rows."""
        order = np.lexsort((pools.widths, pools.group))
        n_rows = int(pools.sizes.sum())
        # In units of 1 / n_rows, and as Python's ints, since k times n_rows can be huge.
        ends = np.cumsum(np.append(0, pools.sizes[order])).astype(object) * k
        picked = ((ends - start + n_rows - 1) // n_rows).astype(np.int64)
        offsets = (((start - ends[:-1]) % n_rows).astype(float) + 0.5) / n_rows
        place = np.argsort(order)
        even = np.diff(picked)[place]
        return cls(pools.sizes * (k / n_rows), offsets[place], even, np.zeros_like(even))

    def beyond(self, chosen: IntArray, undecided: IntArray) -> "MixDistance":
        """Return the distance as a function of further rows of the `undecided` pools."""
        part = MixDistance(
            self.shares[undecided], self.offsets[undecided], self.even[undecided], chosen[undecided]
        )
        return replace(part, constant=self.value(chosen) - part.value(0 * undecided))

    def value(self, take: IntArray) -> float:
        """Return the distance, once `take` more rows of each pool are chosen."""
        rows = self.chosen + take
        logs = gammaln(rows + self.offsets) - gammaln(self.even + self.offsets)
        terms = logs - (rows - self.even) * np.log(self.shares)
        return self.constant + float(np.maximum(terms, 0).sum())

    def of_next_row(self, taken: IntArray | FloatArray) -> FloatArray:
        """Return what one more row adds, given rows taken in the shape (n_pools, any)."""
        return np.log((taken + (self.chosen + self.offsets)[:, None]) / self.shares[:, None])

"""The one table of group rates, behind the metrics, the audit and the fair rules.

For one label, each row is of one of six *kinds*: its truth is no, yes or unknown, and it is
selected or not. Every rate is the share of some kinds among some more.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray, ratio

N_KINDS = 6
TRUE_NEGATIVE, FALSE_POSITIVE, FALSE_NEGATIVE, TRUE_POSITIVE = _KNOWN = [0, 1, 2, 3]
UNKNOWN_REFUSED, UNKNOWN_SELECTED = 4, 5
_POSITIVE, _NEGATIVE = [FALSE_NEGATIVE, TRUE_POSITIVE], [TRUE_NEGATIVE, FALSE_POSITIVE]


class Rate(NamedTuple):
    """The share of the rows of the `counted` kinds, `among` the rows of those and some more."""

    counted: list[int]
    among: list[int]

    def takes(self, truth: BoolArray) -> BoolArray:
        """Mark the rows in the denominator, for a rate in which the truth alone decides that."""
        return np.isin(2 * truth, self.among)


RATES = {
    "base_rate": Rate(_POSITIVE, _KNOWN),
    "selection_rate": Rate([FALSE_POSITIVE, TRUE_POSITIVE, UNKNOWN_SELECTED], [*range(N_KINDS)]),
    "true_positive_rate": Rate([TRUE_POSITIVE], _POSITIVE),
    "false_positive_rate": Rate([FALSE_POSITIVE], _NEGATIVE),
    "precision": Rate([TRUE_POSITIVE], [FALSE_POSITIVE, TRUE_POSITIVE]),
    "error_rate": Rate([FALSE_POSITIVE, FALSE_NEGATIVE], _KNOWN),
}


def row_kinds(truth: Any, selected: Any, unknown: Any = None) -> Any:
    """Return the kind of each entry, given boolean arrays or sparse matrices of one shape.

    `truth` must be False where `unknown` is True.
    """
    kinds = 2 * truth.astype(np.uint8) + selected.astype(np.uint8)
    return kinds if unknown is None else kinds + 4 * unknown.astype(np.uint8)


@dataclass(frozen=True)
class GroupCounts:
    """The weight of each kind of row, in each sensitive group and perhaps for each label."""

    by_kind: FloatArray  # (N_KINDS, n_groups) or (N_KINDS, n_groups, n_labels)

    def denominator(self, rate: str) -> FloatArray:
        """Return the weight of the rows that a rate is a share of."""
        return self.by_kind[RATES[rate].among].sum(axis=0)

    def rate(self, name: str) -> FloatArray:
        """Return a rate, which is NaN where it is a share of no rows."""
        return ratio(self.by_kind[RATES[name].counted].sum(axis=0), self.denominator(name))


def compare_groups(
    rates: FloatArray, *, is_ratio: bool, axis: int = 0, skip_undefined: bool = False
) -> FloatArray:
    """Return the highest rate along `axis` minus the lowest or, as a ratio, the lowest over it.

    A rate that is NaN makes the result NaN, unless `skip_undefined`.
    """
    least, most = (np.fmin, np.fmax) if skip_undefined else (np.minimum, np.maximum)
    lowest, highest = least.reduce(rates, axis), most.reduce(rates, axis)
    return ratio(lowest, highest) if is_ratio else highest - lowest


def count_kinds(
    kinds: Any, group: IntArray, n_groups: int, weights: FloatArray | None = None
) -> GroupCounts:
    """Count the rows of each kind in each sensitive group.

    Parameters
    ----------
    kinds : ndarray of shape (n_rows,), or sparse matrix of shape (n_rows, n_labels)
        From `row_kinds`.
    group : ndarray of shape (n_rows,)
        Each row's sensitive group, from 0 to `n_groups` - 1.
    weights : ndarray of shape (n_rows,) or None
        With None, each row counts once.
    """
    group = group.astype(np.intp, copy=False)
    if not sparse.issparse(kinds):
        counts: Any = np.bincount(N_KINDS * group + kinds, weights, N_KINDS * n_groups)
        return GroupCounts(counts.reshape(n_groups, N_KINDS).T)
    entries, shape = kinds.tocoo(), (N_KINDS, n_groups, kinds.shape[1])
    cells = np.ravel_multi_index((entries.data, group[entries.row], entries.col), shape)
    weight_of_entry = None if weights is None else weights[entries.row]
    by_kind = np.bincount(cells, weight_of_entry, np.prod(shape)).reshape(shape).astype(float)
    # True negatives are not stored, so they are what is left, but for rounding.
    size = np.bincount(group, weights, n_groups)[:, None]
    left = size - by_kind[1:].sum(axis=0)
    by_kind[TRUE_NEGATIVE] = np.where(left > 1e-12 * size, left, 0)
    return GroupCounts(by_kind)

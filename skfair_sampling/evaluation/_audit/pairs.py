"""Hold every pair of sensitive groups against a margin. The findings and `check` both do so.

A pair *fails* if it is outside the margin and differs beyond chance, allowing for all pairs. It
is *shown inside* if a one-sided bound on its gap is. A pass needs that of every pair at once,
which is why those bounds need no correction (Berger, 1982).
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from skfair_sampling._core.arrays import FloatArray, IntArray, ratio
from skfair_sampling.evaluation._audit.comparisons import pair_intervals
from skfair_sampling.evaluation._audit.evidence import Evidence, pairs_among

_ROUNDING = 1e-9  # a gap this near a margin is on it


class Margin(NamedTuple):
    """The least that a ratio of the lower to the higher rate may be, or the most a difference."""

    value: float
    is_ratio: bool = False

    @property
    def width(self) -> float:
        """How far from parity a pair may be."""
        return 1 - self.value if self.is_ratio else self.value


class Pair(NamedTuple):
    """Two groups by their positions, and the metric in each."""

    lower: int
    higher: int
    lower_value: float
    higher_value: float
    # How many times the rows would settle the matter, if the values stayed as they are.
    more_rows: float = math.nan
    is_outside: bool = False


class _Gaps(NamedTuple):
    """How far from parity each pair is: a difference, or one minus a ratio."""

    groups: IntArray  # (2, n_pairs), the lower one first
    values: FloatArray  # likewise
    gap: FloatArray
    least: FloatArray  # one-sided bounds on the gap
    most: FloatArray

    def pair(self, i: int, more_rows: float = math.nan, is_outside: bool = False) -> Pair:
        """Return one of the pairs."""
        (lower, higher), (low, high) = self.groups[:, i].tolist(), self.values[:, i].tolist()
        return Pair(lower, higher, low, high, more_rows, is_outside)


def _gaps(
    evidence: Evidence, pairs: tuple[IntArray, IntArray], is_ratio: bool, alpha: float
) -> _Gaps:
    sides = evidence.sides(*pairs)
    found = pair_intervals(*sides, min(2 * alpha, 1))
    values = np.array([side.value for side in sides])
    swapped = values[0] > values[1]
    groups, values = (np.where(swapped, both[::-1], both) for both in (np.array(pairs), values))
    if is_ratio:
        gap = 1 - ratio(*values)
        first_below, second_below = 1 - found["ratio_low"], 1 - ratio(1, found["ratio_high"])
        least = 1 - np.where(swapped, ratio(1, found["ratio_low"]), found["ratio_high"])
    else:
        gap = values[1] - values[0]
        first_below, second_below = -found["difference_low"], found["difference_high"]
        least = np.where(swapped, found["difference_low"], -found["difference_high"])
    return _Gaps(groups, values, gap, least, np.maximum(first_below, second_below))


def worst_failure(evidence: Evidence, margin: Margin, alpha: float, level: float) -> Pair | None:
    """Return the failing pair that is most surely far apart, or None if no pair fails.

    Parameters
    ----------
    evidence, margin
        What is judged, and against what.
    alpha : float
        One minus the confidence.
    level : float
        The p-value at which a difference is beyond chance.
    """
    first, second = pairs_among(evidence.contenders(level))
    differ = evidence.differ(first, second, level)
    if not differ.any():
        return None
    gaps = _gaps(evidence, (first[differ], second[differ]), margin.is_ratio, alpha)
    outside = gaps.gap > margin.width + _ROUNDING
    if not outside.any():
        return None
    return gaps.pair(int(np.where(outside, gaps.least, -np.inf).argmax()), is_outside=True)


def worst_doubt(
    evidence: Evidence, groups: IntArray, margin: Margin, alpha: float, level: float
) -> Pair | None:
    """Return the pair of `groups` that most stands in the way of a pass, or None for a pass.

    That is the pair outside the margin that is nearest to failing. With none outside, it is the
    pair that needs the most rows. The other arguments are as in `worst_failure`.
    """
    gaps = _gaps(evidence, pairs_among(groups), margin.is_ratio, alpha)
    in_doubt = ~(gaps.most <= margin.width + _ROUNDING)
    if not in_doubt.any():
        return None
    # The distance from a gap to its bound shrinks as the square root of the rows.
    outside = gaps.gap > margin.width + _ROUNDING
    if outside.any():
        plain = _gaps(evidence, (gaps.groups[0], gaps.groups[1]), False, alpha)
        wider = special.ndtri(level / 2) / special.ndtri(min(alpha, 0.49))
        needed = ratio(wider * (plain.gap - plain.least), plain.gap) ** 2
        nearest = int(np.where(outside, needed, np.inf).argmin())
        return gaps.pair(nearest, float(needed[nearest]), True)
    room = margin.width - gaps.gap
    needed = ratio(gaps.most - gaps.gap, np.where(room > _ROUNDING, room, 0)) ** 2
    furthest = int(np.where(in_doubt, needed, -np.inf).argmax())  # an undefined pair comes first
    return gaps.pair(furthest, float(needed[furthest]))

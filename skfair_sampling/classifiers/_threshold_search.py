"""Three ways to choose one label's threshold.

- The *plain search* takes the threshold that does best on the rows at hand.
- The *confident search* takes the best one whose recall or precision is shown to reach a target,
  by a one-sided binomial test. For independent rows of equal weight this is Clopper and Pearson's
  exact test, and for recall it picks the order statistic of Tong, Feng and Li (2018). Otherwise
  the rows count by their effective size, as they do in an audit.
- The *expected best* is the default. With few positive rows, the threshold that does best on them
  has fitted their luck, so each row counts by its calibrated chance of having the label instead.
  As a label's positive rows grow, their observed outcomes take over from the chances, and the
  result approaches that of the plain search.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray, ratio
from skfair_sampling._core.scores import between, half_way
from skfair_sampling._core.statistics import (
    binomial_p_values,
    clopper_pearson,
    effective_size,
    kish_size,
    more_rows_needed,
)
from skfair_sampling.classifiers._calibration import calibrate
from skfair_sampling.exceptions import InputError

Objective = str | Callable[..., Any]  # a name, or a function of (tp, fp, fn, tn)

_ROUNDING = 1e-12  # rates that differ by less are equal
_MOST_CLUSTERS = 10**9  # a target that takes more is out of reach
_BIN_WIDTH = 0.15  # in the logit of a score's rank, so that bins are finest at both ends
_EQUAL_TRUST = 300  # with this many positive rows, outcomes count as much as chances
_LEAST_CHANCE = 0.03  # a label that no row has is flagged only where its chance is this high
_LEAST_STEP = 0.05  # a threshold lies at least this share of the way from one score to the next
_NARROW_GAP = 2**-6  # relative; a short step in a narrower gap would be lost in half precision


class LabelRows(NamedTuple):
    """The rows that tune one label: its outcome is known, and their weight is above 0.

    Weights are at most 1. A *cluster* is a set of related rows, or else one row.
    """

    truth: BoolArray
    scores: FloatArray
    weights: FloatArray
    groups: IntArray | None  # related rows share a code

    def cluster_totals(self, chosen: BoolArray) -> FloatArray:
        """Return the weight of each cluster among the chosen rows."""
        if self.groups is None:
            return self.weights[chosen]
        totals = np.bincount(self.groups[chosen], self.weights[chosen]).astype(float)
        return totals[totals > 0]

    def cluster_weight(self, chosen: BoolArray) -> float:
        """Return the weight that counts as one observation, by Kish's effective sample size."""
        clusters = self.cluster_totals(chosen)
        return clusters.sum() / kish_size(clusters.sum(), clusters @ clusters)


class Curve(NamedTuple):
    """The weight of one label's flagged rows, at each of a rising list of thresholds."""

    hits: FloatArray  # flagged, and positive
    flagged: FloatArray
    positives: float
    total: float

    @property
    def recall(self) -> FloatArray:
        return self.hits / self.positives

    @property
    def precision(self) -> FloatArray:
        return self.hits / np.where(self.flagged > 0, self.flagged, 1)

    @property
    def f1(self) -> FloatArray:
        return 2 * self.hits / (self.flagged + self.positives)

    @property
    def youden(self) -> FloatArray:
        return self.recall - (self.flagged - self.hits) / (self.total - self.positives or 1)

    def values(self, objective: Objective) -> FloatArray:
        """Return the objective at each threshold. A function's NaN counts as the worst value."""
        if not callable(objective):
            return getattr(self, objective)
        false_alarms = self.flagged - self.hits
        rejected = self.positives - self.hits, self.total - self.positives - false_alarms
        with np.errstate(divide="ignore", invalid="ignore"):
            values = np.asarray(objective(*np.maximum([self.hits, false_alarms, *rejected], 0)))
        if values.shape != self.hits.shape or np.isnan(values).all():
            raise InputError(
                f"objective got arrays of counts for {len(self.hits):,} thresholds, and must "
                f"return a number for each; got {values!r}. Use NumPy's elementwise operations."
            )
        return np.where(np.isnan(values), -np.inf, values)


class Choice(NamedTuple):
    """A threshold for one label, and what its rows can promise."""

    threshold: float
    is_met: bool
    # If the target is not met: the label's positive clusters, and about how many would be enough.
    n_clusters: int = 0
    n_needed: int | None = None  # None if no number would do


# The plain search


def search(
    rows: LabelRows,
    candidates: FloatArray | None,
    objective: Objective,
    target: float | None,
    confidence: float | None,
) -> Choice:
    """Choose one label's threshold from its rows alone, of which at least one is positive.

    It is one of the rising `candidates` or, with None, one between any two distinct scores. The
    other options are those of `tune_thresholds`.
    """
    # `reached` is how many of the thresholds each row's score reaches.
    if candidates is not None:
        tried, reached = candidates, np.searchsorted(candidates, rows.scores, side="right")
    else:
        distinct, positions = np.unique(rows.scores, return_inverse=True)
        tried, reached = between(distinct), positions + 1
        if callable(objective):
            tried = np.append(tried, _above(distinct[-1]))
    positive_weights = rows.weights[rows.truth]
    curve = Curve(
        _flagged_weight(reached[rows.truth], positive_weights, len(tried)),
        _flagged_weight(reached, rows.weights, len(tried)),
        positive_weights.sum(),
        rows.weights.sum(),
    )
    if target is not None and confidence is not None and curve.hits.any():
        return _confident_choice(rows, tried, reached, curve, objective, target, 1 - confidence)
    position = _best_position(curve, objective, target)
    is_met = target is None or curve.values(objective)[position] >= target - _ROUNDING
    return Choice(tried[position], is_met)


def _above(score: float) -> float:
    """Return a threshold that `score` does not reach, at any precision."""
    return score + max(abs(score) * _NARROW_GAP, float(np.finfo(np.float16).tiny))


def _flagged_weight(reached: IntArray, weights: FloatArray, n_thresholds: int) -> FloatArray:
    """Sum the weights of the flagged rows at every threshold, given how many each row reaches."""
    return np.bincount(reached, weights, n_thresholds + 1)[:0:-1].cumsum()[::-1]


def _best_position(curve: Curve, objective: Objective, target: float | None = None) -> int:
    """Return the position of the best threshold. A target out of reach is lowered.

    Where several are equally good, it is the middle one of the longest run of them, which is
    furthest from worse ones.
    """
    values = curve.values(objective)
    if target is None:
        best = _highest(values)
    else:
        best = _highest(np.minimum(values, target))
        if objective == "precision":
            best = _highest(np.where(best, curve.recall, -np.inf))
        best = _highest(np.where(best, -curve.flagged / curve.total, -np.inf))
    starts, stops = np.flatnonzero(np.diff(best, prepend=False, append=False)).reshape(-1, 2).T
    run = np.argmax(stops - starts)
    return (starts[run] + stops[run] - 1) // 2


def _highest(values: FloatArray) -> BoolArray:
    return np.isclose(values, values.max(), rtol=_ROUNDING, atol=_ROUNDING)


# The confident search


def _confident_choice(
    rows: LabelRows,
    tried: FloatArray,
    reached: IntArray,
    curve: Curve,
    objective: Objective,
    target: float,
    risk: float,
) -> Choice:
    """Choose the best threshold that is shown to meet the target, or else the nearest to it.

    Parameters
    ----------
    rows : LabelRows
        One label's rows.
    tried : ndarray of shape (n_thresholds,)
        The rising thresholds. The first flags at least one positive row.
    reached : ndarray of shape (n_rows,)
        How many of them each row reaches.
    curve : Curve
        The rows' counts at each.
    objective : {"recall", "precision"}
        The rate that must reach the target.
    target, risk : float
        The rate to reach on new rows, and the chance of missing it.
    """
    # The highest threshold for each number of hits. A lower one only adds false alarms.
    useful = np.flatnonzero(np.diff(curve.hits, append=0) < 0)
    rates = curve.values(objective).clip(0, 1)
    if rows.groups is None and rows.weights.min() == 1:  # plain rows count as themselves
        sizes = np.full(len(tried), curve.positives) if objective == "recall" else curve.flagged
    else:
        sizes = (_recall_sizes if objective == "recall" else _precision_sizes)(rows, reached, curve)
    if objective == "recall":
        passed = useful[binomial_p_values(rates[useful], sizes[useful], target) <= risk]
        is_met = len(passed) > 0
        position = passed[-1] if is_met else useful[0]
    else:
        # Precision need not rise with the threshold, and among many thresholds some pass by luck.
        # So the most convincing one must pass a stricter test. From there the threshold is
        # lowered until a test fails, which is wrong only if the first imprecise one passes.
        p_values, hopeful = np.ones(len(tried)), rates >= target
        p_values[hopeful] = binomial_p_values(rates[hopeful], sizes[hopeful], target)
        start = np.argmin(p_values)
        failed = np.flatnonzero(p_values[:start] > risk)
        position = useful[np.searchsorted(useful, failed[-1] + 1 if len(failed) else 0)]
        strict_risk = risk / _n_looks(rows, target, risk)
        is_met = p_values[start] <= strict_risk
        if not is_met:
            lower_bounds, _ = clopper_pearson(rates[useful], sizes[useful], min(2 * risk, 1))
            position = useful[np.argmax(lower_bounds)]
        risk = strict_risk
    # Of the thresholds that flag the same rows, take the middle one.
    same = np.flatnonzero(curve.flagged == curve.flagged[position])
    threshold = tried[(same[0] + same[-1]) // 2]
    if is_met:
        return Choice(threshold, True)

    def is_enough(factor: float) -> bool:
        return bool(binomial_p_values(rates[position], factor * sizes[position], target) <= risk)

    n_clusters = len(rows.cluster_totals(rows.truth))
    factor = more_rows_needed(is_enough, most=_MOST_CLUSTERS / n_clusters, tolerance=1e-6)
    return Choice(threshold, False, n_clusters, math.ceil(factor * n_clusters) if factor else None)


def _recall_sizes(rows: LabelRows, reached: IntArray, curve: Curve) -> FloatArray:
    """Return the effective size of the recall at each threshold."""
    n_thresholds, clusters = len(curve.hits), rows.cluster_totals(rows.truth)
    groups = None if rows.groups is None else rows.groups[rows.truth]
    weights = [rows.weights[rows.truth]]
    (of_hits,) = _flagged_squares(weights, groups, reached[rows.truth], n_thresholds)
    # The rows that a threshold misses are those that it flags when the order is reversed.
    (of_misses,) = _flagged_squares(
        weights, groups, n_thresholds - reached[rows.truth], n_thresholds
    )
    squares = of_hits, of_misses[::-1], np.full(n_thresholds, clusters @ clusters)
    misses = np.maximum(curve.positives - curve.hits, 0)
    sizes = effective_size(curve.hits, misses, squares, _weight_tilt(rows, reached, n_thresholds))
    return np.minimum(sizes, rows.truth.sum())


def _precision_sizes(rows: LabelRows, reached: IntArray, curve: Curve) -> FloatArray:
    """Return the effective size of the precision at each threshold."""
    sides = [rows.weights * rows.truth, rows.weights * ~rows.truth, rows.weights]
    squares = _flagged_squares(sides, rows.groups, reached, len(curve.hits))
    # All negative rows tell what a false alarm weighs: heavy ones may happen not to be flagged.
    false_alarm = rows.cluster_weight(rows.truth if rows.truth.all() else ~rows.truth)
    expected = (1 - curve.precision) * rows.cluster_weight(
        rows.truth
    ) + curve.precision * false_alarm
    heavier = np.fmax(1, ratio(expected * curve.flagged, squares[2]))
    return effective_size(curve.hits, np.maximum(curve.flagged - curve.hits, 0), squares, heavier)


def _flagged_squares(
    weightings: list[FloatArray], groups: IntArray | None, reached: IntArray, n_thresholds: int
) -> list[FloatArray]:
    """Sum the squares of the clusters' flagged weights at every threshold, for each weighting."""
    weights = np.array(weightings)
    squares = weights**2
    if groups is not None:
        # As the threshold falls, each row adds to the square of its group's flagged weight.
        order = np.argsort(groups.astype(np.int64) * (n_thresholds + 1) - reached)
        weights, reached, groups = weights[:, order], reached[order], groups[order]
        before = weights.cumsum(axis=1) - weights
        squares = weights * (weights + 2 * (before - before[:, np.searchsorted(groups, groups)]))
    return [_flagged_weight(reached, own, n_thresholds) for own in squares]


def _weight_tilt(rows: LabelRows, reached: IntArray, n_thresholds: int) -> FloatArray:
    """Return how much heavier the negative rows are below each threshold than above, or 1.

    Where low scores were sampled thinly and weighted up, a missed positive weighs that much more
    than those seen, and there may be none among the rows to show it.
    """
    weights, reached = rows.weights[~rows.truth], reached[~rows.truth]
    above = _flagged_weight(reached, weights, n_thresholds)
    n_above = _flagged_weight(reached, np.ones(len(weights)), n_thresholds)
    below, n_below = weights.sum() - above, len(weights) - n_above
    tilt = np.ones(n_thresholds)
    np.divide(below * n_above, above * n_below, out=tilt, where=(n_above > 0) & (n_below > 0))
    return np.maximum(tilt, 1)


def _n_looks(rows: LabelRows, target: float, risk: float) -> float:
    """Count the separate chances that a precision has to pass by luck.

    Near thresholds flag nearly the same rows. So there is one chance at the fewest hits that
    could pass, and another each time that they double.
    """
    n_positives = rows.weights[rows.truth].sum() / rows.cluster_weight(rows.truth)
    fewest = max(np.log(risk) / np.log(target), 1) if 0 < target < 1 else np.inf
    return 1 + np.log2(max(n_positives / fewest, 1))


# The expected best


class _Bins(NamedTuple):
    """One label's rows, in bins of rising scores. Sizes are in effective rows."""

    lowest: FloatArray
    highest: FloatArray
    means: FloatArray
    sizes: FloatArray
    positives: FloatArray
    unit: float  # the weight of an effective row


def expected_best(
    labels: Iterable[LabelRows], objective: Objective, probabilities: bool
) -> FloatArray:
    """Return each label's threshold, or NaN where neither its rows nor the others give one.

    Parameters
    ----------
    labels : iterable of LabelRows
        The rows of each label. At least one label has a positive row.
    objective : {"f1", "youden"} or callable
        What to make highest.
    probabilities : bool
        Whether the scores are probabilities.
    """
    binned = [_bin_rows(rows, objective) for rows in labels]
    means, sizes, positives = np.zeros((3, len(binned), max(len(bins.sizes) for bins in binned)))
    for label, bins in enumerate(binned):
        filled = label, slice(len(bins.sizes))
        means[filled], sizes[filled], positives[filled] = bins.means, bins.sizes, bins.positives
    chances = calibrate(means, sizes, positives, probabilities)
    return np.array(
        [
            _best_threshold(bins, chances[label, : len(bins.sizes)], objective)
            for label, bins in enumerate(binned)
        ]
    )


def _curve(positives: FloatArray, sizes: FloatArray) -> Curve:
    hits, flagged = positives[::-1].cumsum()[::-1], sizes[::-1].cumsum()[::-1]
    return Curve(hits, flagged, hits[0], flagged[0])


def _bin_rows(rows: LabelRows, objective: Objective) -> _Bins:
    """Sum up a label's rows in at most a few hundred bins, however many rows there are."""
    distinct, positions = np.unique(rows.scores, return_inverse=True)
    sizes = np.bincount(positions, rows.weights).astype(float)
    positives = np.bincount(positions, rows.weights * rows.truth).astype(float)
    running = sizes.cumsum()
    steps = np.arange(np.log(2 * len(rows.scores)) / _BIN_WIDTH) * _BIN_WIDTH
    edges = np.searchsorted(running - sizes / 2, expit(np.append(-steps, steps)) * running[-1])
    # The plain search's threshold is an edge too, so that it can be chosen.
    plain = np.argmax(_curve(positives, sizes).values(objective)) if rows.truth.any() else 0
    starts = np.unique(np.append(edges[edges < len(distinct)], [0, plain]))
    lowest, highest = distinct[starts], distinct[np.append(starts[1:], 0) - 1]
    bin_sizes = np.add.reduceat(sizes, starts)
    means = np.add.reduceat(sizes / running[-1] * distinct, starts) / (bin_sizes / running[-1])
    unit = _effective_row(rows)
    return _Bins(
        lowest,
        highest,
        np.clip(means, lowest, highest),
        bin_sizes / unit,
        np.add.reduceat(positives, starts) / unit,
        unit,
    )


def _effective_row(rows: LabelRows) -> float:
    """Return the weight that tells as much about a label as one independent row.

    That lies mostly in its positive rows. Related rows tell more than one row and less than all,
    so the geometric mean of the two is taken: a few large groups, such as sites, still count.
    """
    informative = rows.truth if rows.truth.any() else ~rows.truth
    return np.sqrt(
        rows.cluster_weight(informative) * rows._replace(groups=None).cluster_weight(informative)
    )


def _best_threshold(bins: _Bins, chances: FloatArray, objective: Objective) -> float:
    """Return the threshold that is best for the chances and the outcomes together, or NaN."""
    n_positives = bins.positives.sum()
    trust = n_positives / (n_positives + _EQUAL_TRUST)
    positives, sizes = trust * bins.positives + (1 - trust) * chances * bins.sizes, bins.sizes
    if callable(objective):  # an empty last bin lets it flag no row
        positives, sizes = np.append(positives * bins.unit, 0), np.append(sizes * bins.unit, 0)
    curve = _curve(positives, sizes)
    if not n_positives and chances[-1] < _LEAST_CHANCE:
        return np.nan
    first = _best_position(curve, objective)
    if not n_positives:
        first = max(first, int(np.argmax(chances >= _LEAST_CHANCE)))
    if first == len(chances):
        return _above(bins.highest[-1])
    if first == 0:
        return bins.lowest[0] if n_positives else np.nan

    low, high = bins.highest[first - 1], bins.lowest[first]
    rise = chances[first] - chances[first - 1]
    if callable(objective) or rise <= 0 or high / 2 - low / 2 < _NARROW_GAP * abs(low) / 2:
        return half_way(low, high)
    # A new row is worth flagging if its chance is above half of the best F1 (Lipton, Elkan and
    # Naryanaswamy, 2014) or, for Youden's index, above the label's share of the rows.
    break_even = curve.f1[first] / 2 if objective == "f1" else curve.positives / curve.total
    step = np.clip(break_even - chances[first - 1], _LEAST_STEP * rise, rise) / rise
    return np.clip((1 - step) * low + step * high, np.nextafter(low, high), high)

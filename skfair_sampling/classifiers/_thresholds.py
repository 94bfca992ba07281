"""The search for each label's decision threshold."""

from typing import Any

import numpy as np

from skfair_sampling._core.arrays import BoolArray, FloatArray
from skfair_sampling._core.parameters import listed
from skfair_sampling._core.warn import warn
from skfair_sampling.classifiers._scores import check_finite
from skfair_sampling.exceptions import UntunedThresholdWarning

GRID = np.arange(1, 101) / 100  # section 2.3 of the Fairer Coverage paper


def read_candidates(thresholds: Any, probabilities: bool = True) -> FloatArray | None:
    """Return the sorted thresholds to try, or None for every distinct score."""
    if isinstance(thresholds, str):
        if thresholds in ("auto", "all"):
            return GRID if thresholds == "auto" and probabilities else None
    else:
        values = np.asarray(thresholds)
        numeric = values.dtype.kind in "iuf" and values.ndim == 1 and len(values)
        if numeric and np.isfinite(values).all():
            return np.unique(values.astype(float))
    raise ValueError(f'thresholds must be "auto", "all" or a list of numbers; got {thresholds!r}.')


def search_thresholds(
    truth: BoolArray,
    scores: FloatArray,
    candidates: FloatArray | None,
    labels: list[Any],
    weights: FloatArray,
    default: float = 0.5,
) -> FloatArray:
    """For each label, find the t at which ``score >= t`` has the best F1."""
    check_finite(scores)
    found = np.full(len(labels), default)
    tunable = weights @ truth > 0
    for label in np.flatnonzero(tunable):
        own = scores[:, label].astype(float)
        trials = _between(own) if candidates is None else candidates
        found[label] = _middle_of_best(trials, _f1(trials, own, truth[:, label], weights))
    if not tunable.all():
        warn(
            f"No validation row is positive for {np.sum(~tunable)} of the labels, so "
            f"they keep the threshold {default}: "
            f"{listed([labels[c] for c in np.flatnonzero(~tunable)])}. Validate on more "
            "rows, or drop labels that are this rare.",
            UntunedThresholdWarning,
        )
    return found


def _between(scores: FloatArray) -> FloatArray:
    """Return a threshold for each distinct score, half way to the one below."""
    distinct = np.unique(scores)
    middles = (distinct[:-1] + distinct[1:]) / 2
    return np.append(distinct[0], np.where(middles > distinct[:-1], middles, distinct[1:]))


def _f1(
    trials: FloatArray, scores: FloatArray, truth: BoolArray, weights: FloatArray
) -> FloatArray:
    """Score all thresholds at once, from a histogram of how many each row passes."""
    passed = np.searchsorted(trials, scores, side="right")
    hits, selected = (
        np.bincount(passed, w, len(trials) + 1)[:0:-1].cumsum()[::-1]
        for w in (weights * truth, weights)
    )
    return 2 * hits / (selected + weights[truth].sum())


def _middle_of_best(trials: FloatArray, f1: FloatArray) -> float:
    """Take the middle of the longest run of best scores, as far as can be from worse."""
    best = f1 >= f1.max() - 1e-12
    starts, stops = np.flatnonzero(np.diff(best, prepend=False, append=False)).reshape(-1, 2).T
    run = np.argmax(stops - starts)
    return trials[(starts[run] + stops[run] - 1) // 2]

"""The search for each label's decision threshold."""

from typing import Any, NamedTuple

import numpy as np

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray
from skfair_sampling._core.inputs.parameters import check_choice, check_number
from skfair_sampling._core.outcomes.models import check_finite
from skfair_sampling._core.warn import warn
from skfair_sampling._core.wording import listed
from skfair_sampling.exceptions import InputError, UntunedThresholdWarning

GRID = np.arange(1, 101) / 100  # section 2.3 of the Fairer Coverage paper
_ROUNDING = 1e-12
_TARGETED = ("recall", "precision")


class _Curve(NamedTuple):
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


def check_objective(objective: Any, target: Any) -> None:
    """Refuse an objective that is unknown, lacks its target, or has no use for one."""
    check_choice("objective", objective, ("f1", "youden", *_TARGETED))
    if objective in _TARGETED:
        check_number(f"With objective={objective!r}, target", target, 0, 1)
    elif target is not None:
        raise InputError(
            f"objective={objective!r} takes no target; got target={target!r}. Leave it out, "
            'or set objective to "recall" or "precision".'
        )


def read_candidates(thresholds: Any, on_grid: bool = True) -> FloatArray | None:
    """Return the sorted thresholds to try, or None for every distinct score.

    `on_grid` says whether "auto" means the grid.
    """
    if isinstance(thresholds, str):
        if thresholds in ("auto", "all"):
            return GRID if thresholds == "auto" and on_grid else None
    else:
        values = np.asarray(thresholds)
        numeric = values.dtype.kind in "iuf" and values.ndim == 1 and len(values)
        if numeric and np.isfinite(values).all():
            return np.unique(values.astype(float))
    raise InputError(f'thresholds must be "auto", "all" or a list of numbers; got {thresholds!r}.')


def search_thresholds(
    truth: BoolArray,
    scores: FloatArray,
    candidates: FloatArray | None,
    labels: list[Any],
    weights: FloatArray,
    default: float = 0.5,
    objective: str = "f1",
    target: Any = None,
) -> FloatArray:
    """For each label, find the t at which ``score >= t`` does best by the objective.

    Parameters
    ----------
    truth, scores : ndarray of shape (n_rows, n_labels)
        Which rows have each label, and the model's score for it.
    candidates : ndarray or None
        The rising thresholds to try. None is one for every distinct score.
    labels : list
        The labels' names, for warnings.
    weights : ndarray of shape (n_rows,)
        A row of weight 0 is left out.
    default : float
        The threshold of a label that no row has.
    objective, target
        As in `tune_thresholds`.
    """
    check_finite(scores)
    found = np.full(len(labels), default)
    tunable, short = weights @ truth > 0, []
    counted = weights > 0
    for label in np.flatnonzero(tunable):
        own = scores[counted, label].astype(float)
        trials = between(own) if candidates is None else candidates
        curve = _count(trials, own, truth[counted, label], weights[counted])
        best = _middle_of_longest_run(_best(curve, objective, target))
        found[label] = trials[best]
        if objective in _TARGETED and getattr(curve, objective)[best] < target - _ROUNDING:
            short.append(labels[label])
    if not tunable.all():
        warn(
            f"No validation row is positive for {np.sum(~tunable)} of the labels, so "
            f"they keep the threshold {default}: "
            f"{listed([labels[c] for c in np.flatnonzero(~tunable)])}. Validate on more "
            "rows, or drop labels that are this rare.",
            UntunedThresholdWarning,
        )
    if short:
        warn(
            f"No threshold reaches a {objective} of {target} for {len(short)} of the labels, "
            f"so they get the one that comes nearest: {listed(short)}. Lower the target.",
            UntunedThresholdWarning,
        )
    return found


def warn_if_all_flagged(
    thresholds: FloatArray, scores: FloatArray, labels: list[Any], weights: FloatArray
) -> None:
    """Warn of the labels whose threshold every row reaches."""
    flags_all = np.flatnonzero(scores[weights > 0].min(axis=0) >= thresholds)
    if len(flags_all):
        warn(
            f"The threshold flags every row for {len(flags_all)} of the labels: "
            f"{listed([labels[c] for c in flags_all])}. The scores tell too little for this "
            'objective. Improve the model, or tune for another, such as "youden".',
            UntunedThresholdWarning,
        )


def _count(trials: FloatArray, scores: FloatArray, truth: BoolArray, weights: FloatArray) -> _Curve:
    """Count at all thresholds at once, from a histogram of how many each row passes."""
    passed = np.searchsorted(trials, scores, side="right")
    hits, flagged = (
        np.bincount(passed, w, len(trials) + 1)[:0:-1].cumsum()[::-1]
        for w in (weights * truth, weights)
    )
    return _Curve(hits, flagged, weights[truth].sum(), weights.sum())


def _best(curve: _Curve, objective: str, target: Any) -> BoolArray:
    """Mark the thresholds that are equally best. A target out of reach is lowered."""
    if objective == "f1":
        return _highest(2 * curve.hits / (curve.flagged + curve.positives))
    if objective == "youden":
        negatives = curve.total - curve.positives
        return _highest(curve.recall - (curve.flagged - curve.hits) / (negatives or 1))
    best = _highest(np.minimum(getattr(curve, objective), target))
    if objective == "precision":
        best = _highest(np.where(best, curve.recall, -np.inf))
    return _highest(np.where(best, -curve.flagged / curve.total, -np.inf))


def _highest(values: FloatArray) -> BoolArray:
    return values >= values.max() - _ROUNDING


def _middle_of_longest_run(best: BoolArray) -> int:
    """Return a marked position that is as far as can be from unmarked ones."""
    starts, stops = np.flatnonzero(np.diff(best, prepend=False, append=False)).reshape(-1, 2).T
    run = np.argmax(stops - starts)
    return (starts[run] + stops[run] - 1) // 2


ROUNDING = 1e-12  # rates that differ by less are equal


class LabelRows(NamedTuple):
    """The rows that tune one label: its outcome is known, and their weight is above 0."""

    truth: BoolArray
    scores: FloatArray
    weights: FloatArray
    groups: IntArray | None  # related rows share a code

    def draws(self, chosen: BoolArray) -> FloatArray:
        """Return the weight of each independent draw among the chosen rows."""
        if self.groups is None:
            return self.weights[chosen]
        totals = np.bincount(self.groups[chosen], self.weights[chosen])
        return totals[totals > 0]

    def draw_weight(self, chosen: BoolArray) -> float:
        """Return the weight that counts as one draw, by Kish's effective sample size."""
        draws = self.draws(chosen)
        return draws @ draws / draws.sum()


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


def between(scores: FloatArray) -> FloatArray:
    """Return a threshold for each distinct score, half way to the one below."""
    distinct = np.unique(scores)
    return np.append(distinct[0], half_way(distinct[:-1], distinct[1:]))


def half_way(low: Any, high: Any) -> Any:
    """Return a threshold that `high` reaches and `low` does not, at any precision.

    The exact middle of two adjacent float32 scores can round onto the lower one, when the two
    are compared in float32. The next number above the middle rounds onto the higher one.
    """
    return np.minimum(np.nextafter(low / 2 + high / 2, np.inf), high)


def place_rows(scores: FloatArray, candidates: FloatArray | None) -> tuple[FloatArray, IntArray]:
    """Return the thresholds to try, and how many of them each score reaches.

    The rising `candidates` are tried or, with None, a threshold for each distinct score.
    """
    if candidates is not None:
        return candidates, np.searchsorted(candidates, scores, side="right")
    distinct, positions = np.unique(scores, return_inverse=True)
    return between(distinct), positions + 1


def flagged_weight(reached: IntArray, weights: FloatArray, n_thresholds: int) -> FloatArray:
    """Sum the weights of the flagged rows at every threshold, given how many each row reaches."""
    return np.bincount(reached, weights, n_thresholds + 1)[:0:-1].cumsum()[::-1]


def count_curve(rows: LabelRows, reached: IntArray, n_thresholds: int) -> Curve:
    """Count a label's rows at every threshold, given how many each row reaches."""
    positive_weights = rows.weights[rows.truth]
    return Curve(
        flagged_weight(reached[rows.truth], positive_weights, n_thresholds),
        flagged_weight(reached, rows.weights, n_thresholds),
        positive_weights.sum(),
        rows.weights.sum(),
    )


def best_position(curve: Curve, objective: str, target: float | None = None) -> int:
    """Return the position of the best threshold. A target out of reach is lowered.

    Where several are equally good, it is the middle one of the longest run of them, which is
    furthest from worse ones.
    """
    values = getattr(curve, objective)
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

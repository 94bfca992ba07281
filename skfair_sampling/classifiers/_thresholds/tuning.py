"""Each label's threshold from held-out scores: the options, the method, and the warnings."""

from typing import Any

import numpy as np

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray
from skfair_sampling._core.messages import listed, warn
from skfair_sampling._core.parameters import check_choice, check_number
from skfair_sampling._core.scores import check_finite
from skfair_sampling.classifiers._thresholds.confidence import Choice, confident_choice
from skfair_sampling.classifiers._thresholds.expected import expected_best
from skfair_sampling.classifiers._thresholds.search import (
    ROUNDING,
    LabelRows,
    best_position,
    count_curve,
    place_rows,
)
from skfair_sampling.exceptions import InputError, UntunedThresholdWarning

GRID = np.arange(1, 101) / 100  # section 2.3 of the Fairer Coverage paper
_TARGETED = ("recall", "precision")
_DEFAULT_CONFIDENCE = 0.9
_NOISE = 1e-9  # scores that differ by a smaller share of their size differ only by rounding
_LEAST_WEIGHT = 1e-30  # as a share of the heaviest; keeps squares of weights above 0
_MOST_NAMED = 8  # labels in one warning


def check_objective(objective: Any, target: Any, confidence: Any) -> None:
    """Refuse an objective that is unknown, lacks its target, or has no use for one."""
    check_choice("objective", objective, ("f1", "youden", *_TARGETED))
    if confidence is not None:
        check_number("confidence, unless None,", confidence, 0, 1, exclusive=True)
    if objective in _TARGETED:
        check_number(f"With objective={objective!r}, target", target, 0, 1)
    elif target is not None or confidence not in (None, _DEFAULT_CONFIDENCE):
        name, value = ("confidence", confidence) if target is None else ("target", target)
        raise InputError(
            f"objective={objective!r} takes no {name}; got {name}={value!r}. Leave it out, "
            'or set objective to "recall" or "precision".'
        )


def check_thresholds(thresholds: Any) -> None:
    """Refuse a value of `thresholds` that is neither a method nor a list of numbers."""
    if isinstance(thresholds, str):
        is_valid = thresholds in ("auto", "paper", "all")
    else:
        values = np.asarray(thresholds)
        is_numbers = values.dtype.kind in "iuf" and values.ndim == 1 and len(values) > 0
        is_valid = is_numbers and bool(np.isfinite(values).all())
    if not is_valid:
        raise InputError(
            f'thresholds must be "auto", "paper", "all" or a list of numbers; got {thresholds!r}.'
        )


def check_no_pos_label(pos_label: Any) -> None:
    """Refuse a `pos_label` beside a matrix of labels."""
    if pos_label is not None:
        raise InputError(
            f"pos_label={pos_label!r} names a class, but y holds several labels, and each is "
            "tuned for its 1s. Leave pos_label out."
        )


def find_thresholds(
    truth: BoolArray,
    scores: FloatArray,
    names: list[Any],
    *,
    thresholds: Any = "auto",
    weights: FloatArray | None = None,
    known: BoolArray | None = None,
    groups: IntArray | None = None,
    learnt: BoolArray | None = None,
    probabilities: bool | None = None,
    objective: str = "f1",
    target: float | None = None,
    confidence: float | None = None,
) -> FloatArray:
    """For each label, find the t at which to flag ``score >= t``, and warn of useless ones.

    Parameters
    ----------
    truth, scores : ndarray of shape (n_rows, n_labels)
        Which rows have each label, and the model's held-out score for it.
    names : list
        The labels' names, for warnings.
    thresholds, objective, target, confidence
        As in `tune_thresholds`, and already checked.
    weights : ndarray of shape (n_rows,), default=None
        Only their ratios matter. A row of weight 0 is left out.
    known : ndarray of shape (n_rows, n_labels), default=None
        Where the outcome is known. A label is tuned on those rows.
    groups : ndarray of shape (n_rows,), default=None
        Codes from 0. Rows with the same code count as one draw.
    learnt : ndarray of shape (n_labels,), default=None
        The labels that the model was shown a positive row of, if that is known. Only they can
        borrow a threshold when no row here has them.
    probabilities : bool, default=None
        Whether the scores are probabilities. By default they are if all lie from 0 to 1.

    Returns
    -------
    ndarray of shape (n_labels,)
    """
    weights = np.ones(len(truth)) if weights is None else weights / weights.max()
    counted = np.broadcast_to(weights[:, None] > 0, truth.shape)
    weights = np.maximum(weights, _LEAST_WEIGHT)
    if known is not None:
        counted = counted & known
    lowest, highest = _score_ranges(scores, counted)
    are_shares = bool(lowest.min() >= 0 and highest.max() <= 1)
    probabilities = are_shares if probabilities is None else probabilities
    candidates = _candidates(thresholds, probabilities)

    def rows_of(label: int | np.integer) -> LabelRows:
        kept = counted[:, label]
        rows = slice(None) if kept.all() else np.flatnonzero(kept)
        return LabelRows(
            np.ascontiguousarray(truth[rows, label]),
            np.ascontiguousarray(scores[rows, label], dtype=float),
            weights[rows],
            None if groups is None else groups[rows],
        )

    found = np.full(len(names), np.nan)
    tuned, missed = (truth & counted).any(axis=0), []
    if isinstance(thresholds, str) and thresholds == "auto" and target is None and tuned.any():
        can_borrow = highest > lowest + _NOISE * np.abs(highest)
        tuned |= can_borrow if learnt is None else can_borrow & learnt
        # A predict_proba that strays from 0 to 1, as a regression's does, has no logits.
        has_logits = probabilities and are_shares
        found[tuned] = expected_best(map(rows_of, np.flatnonzero(tuned)), objective, has_logits)
    else:
        for label in np.flatnonzero(tuned):
            found[label], choice = _search(
                rows_of(label), candidates, objective, target, confidence
            )
            if not choice.is_met:
                missed.append((names[label], choice))

    default, untuned = 0.5 if probabilities else 0.0, np.isnan(found)
    _warn_of_untuned([names[label] for label in np.flatnonzero(untuned)], default)
    _warn_of_missed(missed, objective, target, confidence, "rows" if groups is None else "groups")
    _warn_of_all_flagged([names[label] for label in np.flatnonzero(found <= lowest)], objective)
    return np.where(untuned, default, found)


def _score_ranges(scores: FloatArray, counted: BoolArray) -> tuple[FloatArray, FloatArray]:
    """Return each label's lowest and highest counted score, which must be finite."""
    where = True if counted.all() else counted
    lowest = scores.min(axis=0, where=where, initial=np.inf).astype(float)
    highest = scores.max(axis=0, where=where, initial=-np.inf).astype(float)
    has_rows = counted.any(axis=0)
    check_finite(np.append(lowest[has_rows], highest[has_rows]))
    return np.where(has_rows, lowest, 0), np.where(has_rows, highest, 0)


def _candidates(thresholds: Any, probabilities: bool) -> FloatArray | None:
    """Return the rising thresholds that a plain search tries, or None for every distinct score."""
    if not isinstance(thresholds, str):
        return np.unique(np.asarray(thresholds, dtype=float))
    if thresholds != "paper":
        return None
    if not probabilities:
        raise InputError(
            'thresholds="paper" tries 0.01 to 1.00, but the scores are not probabilities. '
            'Use "all" for the same search over every score, or "auto".'
        )
    return GRID


def _search(
    rows: LabelRows,
    candidates: FloatArray | None,
    objective: str,
    target: float | None,
    confidence: float | None,
) -> tuple[float, Choice]:
    """Choose one label's threshold from its rows alone. The options are `find_thresholds`'s."""
    tried, reached = place_rows(rows.scores, candidates)
    curve = count_curve(rows, reached, len(tried))
    if target is not None and confidence is not None:
        choice = confident_choice(rows, reached, curve, objective, target, confidence)
    else:
        position = best_position(curve, objective, target)
        is_met = target is None or getattr(curve, objective)[position] >= target - ROUNDING
        choice = Choice(position, is_met)
    return tried[choice.position], choice


def _warn_of_untuned(names: list[Any], default: float) -> None:
    if names:
        warn(
            f"No validation row is positive for {len(names)} of the labels, so they keep the "
            f"threshold {default}: {listed(names)}. Validate on more rows, or drop labels that "
            "are this rare.",
            UntunedThresholdWarning,
        )


def _warn_of_missed(
    missed: list[tuple[Any, Choice]],
    objective: str,
    target: float | None,
    confidence: float | None,
    draws: str,
) -> None:
    """Warn of the labels that miss the target. `draws` is the word for what is independent."""
    if hopeless := [name for name, choice in missed if choice.n_needed is None]:
        if confidence is not None and target == 1:
            problem = f"No number of rows can promise a {objective} of 1 on new ones"
            advice = "Lower the target, or set confidence=None to aim at it on these rows."
        else:
            problem, advice = f"No threshold reaches a {objective} of {target}", "Lower the target."
        warn(
            f"{problem} for {len(hopeless)} of the labels, so they get the threshold that comes "
            f"nearest: {listed(hopeless)}. {advice}",
            UntunedThresholdWarning,
        )
    if too_few := [(name, choice) for name, choice in missed if choice.n_needed is not None]:
        counts = "; ".join(
            f"label {listed([name])} has {choice.n_draws:,} and needs at least {choice.n_needed:,}"
            for name, choice in too_few[:_MOST_NAMED]
        )
        if len(too_few) > _MOST_NAMED:
            counts += f"; and {len(too_few) - _MOST_NAMED} more"
        warn(
            f"There are too few positive {draws} to promise a {objective} of {target} with "
            f"confidence={confidence} for {len(too_few)} of the labels, so they get the threshold "
            f"that comes nearest: {counts}. Tune on more rows, or lower target or confidence.",
            UntunedThresholdWarning,
        )


def _warn_of_all_flagged(names: list[Any], objective: str) -> None:
    if names:
        advice = {
            "f1": ', or take objective="youden" in tune_thresholds or PerLabelThresholdClassifier',
            "recall": ", or lower the target",
            "precision": ", or raise the target",
        }
        warn(
            f"The threshold flags every row for {len(names)} of the labels: {listed(names)}. The "
            f"scores tell too little for this objective. Improve the model"
            f"{advice.get(objective, '')}.",
            UntunedThresholdWarning,
        )

"""Each label's threshold from held-out scores: the function, its options and its warnings.

The searches themselves, for one label at a time, are in `_threshold_search`.
"""

from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray
from skfair_sampling._core.containers import check_index_order, count_rows, read_weights
from skfair_sampling._core.labels import Labels, is_plain_binary, positive_class, read_labels
from skfair_sampling._core.messages import listed, warn
from skfair_sampling._core.parameters import check_choice, check_number
from skfair_sampling._core.predictions import in_order_of
from skfair_sampling._core.related import read_related
from skfair_sampling._core.scores import check_finite, read_scores, score_names, with_scored_labels
from skfair_sampling._core.statistics import Sample, estimate_roc_auc, ranks_worse_than_chance
from skfair_sampling.classifiers._held_out import known_labels
from skfair_sampling.classifiers._threshold_search import (
    Choice,
    LabelRows,
    Objective,
    expected_best,
    search,
)
from skfair_sampling.exceptions import InputError, InputTypeError, UntunedThresholdWarning

GRID = np.arange(1, 101) / 100  # section 2.3 of the Fairer Coverage paper
_TARGETED = ("recall", "precision")
_DEFAULT_CONFIDENCE = 0.9
_NOISE = 1e-9  # scores that differ by a smaller share of their size differ only by rounding
_LEAST_WEIGHT = 1e-30  # as a share of the heaviest; keeps squares of weights above 0
_MOST_NAMED = 8  # labels in one warning


def tune_thresholds(
    y: Any,
    scores: Any,
    *,
    labels: Any = None,
    objective: Objective = "f1",
    target: float | None = None,
    confidence: float | None = 0.9,
    pos_label: Any = None,
    thresholds: Any = "auto",
    sample_weight: Any = None,
    groups: Any = None,
) -> FloatArray:
    """Find each label's best decision threshold, for scores from any model.

    A row is flagged where its score is at least the threshold. An
    :class:`~skfair_sampling.exceptions.UntunedThresholdWarning` names the labels that cannot
    be tuned, that cannot be shown to meet the target, or whose threshold flags every row.

    Parameters
    ----------
    y : array-like or sparse matrix of shape (n_rows, n_labels) or (n_rows,)
        A 0/1 matrix of labels, a list of labels for each row, or a vector of two classes. Use
        rows that the model did not learn from. In a matrix, NaN means that the label is not
        known for that row.
    scores : array-like of shape (n_rows, n_labels) or (n_rows,)
        Probabilities, logits or any numbers that rise with the label's likelihood, or
        whatever ``predict_proba`` returned. A vector holds the scores of `pos_label`. Named
        columns are matched to those of y by name.
    labels : sequence, default=None
        The names of the columns of `scores`, in order. They are required if y lists each row's
        labels by name, and `scores` has no names of its own.
    objective : {"f1", "youden", "recall", "precision"} or callable, default="f1"
        ``"f1"`` takes the best F1, and ``"youden"`` the largest true minus false positive
        rate. ``"recall"`` flags the fewest rows that reach a recall of `target`.
        ``"precision"`` takes the best recall at a precision of `target` or more. A
        ``function(tp, fp, fn, tn)`` gets one label's weighted counts of true and false positives
        and negatives, as arrays with an entry for each threshold. It returns an array, in which
        greater is better. The best threshold may then be one that flags no row.
    target : float, default=None
        The recall or precision to reach, from 0 to 1.
    confidence : float or None, default=0.9
        The chance that a label meets `target` on new rows. None aims at the target itself,
        and so misses it about half the time. It rests on a binomial test, which is exact for the
        recall of a fixed model on independent, unweighted rows, and otherwise approximate. A
        recall of 0.9 takes at least 22 positive rows at the default.
    pos_label : scalar, default=None
        Which of two classes to tune for. It is required unless the classes are 0/1, -1/1
        or booleans.
    thresholds : "auto", "paper", "all" or array-like, default="auto"
        ``"auto"`` takes the best expected value of the objective on new rows, for which rare
        labels borrow from the others. With a `target` it is ``"all"``. The rest are plain
        searches on these rows: ``"paper"`` tries 0.01 to 1.00 in steps of 0.01, as the Fairer
        Coverage paper does; ``"all"`` tries every distinct score; and a list tries its values.
    sample_weight : array-like of shape (n_rows,), default=None
        The weight of each row. A heavy row is still one observation.
    groups : array-like of shape (n_rows,), default=None
        Marks related rows, such as one patient's. They count as one observation for
        `confidence`, and as fewer than their number for ``"auto"``. A plain search ignores them.

    Returns
    -------
    ndarray of shape (n_labels,)
        In the order of the columns of `scores`. Two classes have one threshold. A label
        that cannot be tuned gets 0.5, or 0 if any score is outside 0 to 1.

    See Also
    --------
    PerLabelThresholdClassifier : Does this for an estimator, on out-of-fold scores.

    Examples
    --------
    >>> import numpy as np
    >>> from skfair_sampling import tune_thresholds
    >>> rng = np.random.default_rng(0)
    >>> scores = rng.beta(1, 4, size=1000)
    >>> y = rng.random(1000) < scores
    >>> tune_thresholds(y, scores).round(2)
    array([0.22])
    >>> tune_thresholds(y, scores, objective="recall", target=0.9).round(2)
    array([0.09])

    If a miss costs nine times as much as a false alarm, a chance of 0.1 is worth flagging:

    >>> tune_thresholds(y, scores, objective=lambda tp, fp, fn, tn: -(9 * fn + fp)).round(1)
    array([0.1])
    """
    check_objective(objective, target, confidence)
    check_thresholds(thresholds)
    n_rows = count_rows(y, "y")
    if not n_rows:
        raise InputError("y is empty. Pass at least one row.")
    check_index_order(y=y, scores=scores, sample_weight=sample_weight, groups=groups)
    outcomes = with_scored_labels(
        read_labels(y, unknown=True), score_names(scores, labels, "scores")
    )
    if not outcomes.is_matrix and len(outcomes.names) == 1 and is_plain_binary(outcomes.names):
        both = [0, 1] if outcomes.names == [1] else [*outcomes.names, 1]
        outcomes = in_order_of(both, outcomes, ("scores", "y"), kind="classes")
    counted = tuned_columns(outcomes, pos_label, "tune_thresholds")
    read = read_scores(scores, outcomes, counted, ("y", "scores"), labels)
    as_given = np.argsort(read.positions)
    columns = np.take(counted, as_given)
    truth, known = outcomes.per_row().toarray()[:, columns], known_labels(outcomes)
    weights = read_weights(sample_weight, n_rows, "y")
    related = None if groups is None else read_related(groups, n_rows).codes
    if pos_label is not None:
        sample = Sample.of_all(n_rows, weights, related)
        _check_direction(sample, truth[:, 0], read.values[0], pos_label)
    return find_thresholds(
        truth,
        np.array([read.values[label] for label in as_given]).T,
        [outcomes.names[column] for column in columns],
        thresholds=thresholds,
        weights=weights,
        known=None if known is None else known[:, columns],
        groups=related,
        objective=objective,
        target=target,
        confidence=confidence,
    )


def tuned_columns(labels: Labels, pos_label: Any, owner: str, source: str = "y") -> list[int]:
    """Return the positions of all labels of a matrix, or of the positive one of two classes.

    Errors name the `owner` that tunes, and the `source` of the classes.
    """
    names = labels.names
    if labels.is_matrix:
        if pos_label is not None:
            raise InputError(
                f"pos_label={pos_label!r} names a class, but y holds several labels, and each is "
                "tuned for its 1s. Leave pos_label out."
            )
        return list(range(len(names)))
    if len(names) == 1:
        raise InputError(
            f"A threshold needs more than one class, but {source} has only the class "
            f"{listed(names)}. Pass rows of both classes."
        )
    if len(names) > 2:
        raise InputError(  # scikit-learn's checks look for the first words
            f"Only binary classification is supported, or multi-label, but {source} has "
            f"{len(names)} classes: {listed(names)}. For one threshold a class, pass y one-hot."
        )
    return [names.index(positive_class(names, pos_label, owner))]


def _check_direction(sample: Sample, truth: BoolArray, scores: FloatArray, pos_label: Any) -> None:
    """Refuse scores that are clearly those of the other class."""
    auc = estimate_roc_auc(sample, truth, scores)
    if np.any(ranks_worse_than_chance(auc)):
        raise InputError(
            f"The scores are lower for pos_label={pos_label!r} than for the other class, with a "
            f"ROC AUC of {auc.value[0]:.2f}. Pass the scores of {pos_label!r}: both columns of "
            "predict_proba, or 1 - scores, or -scores for logits."
        )


def check_objective(objective: Any, target: Any, confidence: Any) -> None:
    """Refuse an objective that is unknown, lacks its target, or has no use for one."""
    if not callable(objective):
        check_choice("objective", objective, ("f1", "youden", *_TARGETED))
    else:
        try:
            signature(objective).bind(0, 0, 0, 0)
        except TypeError:
            raise InputTypeError(
                "A function as objective must take the counts (tp, fp, fn, tn); got "
                f"{objective!r}. For F2, write lambda tp, fp, fn, tn: 5 * tp / (5 * tp + 4 * fn + "
                "fp)."
            ) from None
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
    objective: Objective = "f1",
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
        A row of weight 0 is left out.
    known : ndarray of shape (n_rows, n_labels), default=None
        Where the outcome is known. A label is tuned on those rows.
    groups : ndarray of shape (n_rows,), default=None
        Codes from 0. Rows with the same code count as one observation.
    learnt : ndarray of shape (n_labels,), default=None
        The labels that the model was shown a positive row of, if that is known. Only they can
        borrow a threshold when no row here has them.
    probabilities : bool, default=None
        Whether the scores are probabilities. By default they are if all lie from 0 to 1.

    Returns
    -------
    ndarray of shape (n_labels,)
    """
    weights = np.ones(len(truth)) if weights is None else weights
    heaviest = weights.max()
    if callable(objective):  # it is owed the counts in the units of the weights as given
        objective = partial(_in_units_of, heaviest, objective)
    weights = weights / heaviest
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
            choice = search(rows_of(label), candidates, objective, target, confidence)
            found[label] = choice.threshold
            if not choice.is_met:
                missed.append((names[label], choice))

    default, untuned = 0.5 if probabilities else 0.0, np.isnan(found)
    _warn_of_untuned([names[label] for label in np.flatnonzero(untuned)], default)
    _warn_of_missed(missed, objective, target, confidence, "rows" if groups is None else "groups")
    _warn_of_all_flagged([names[label] for label in np.flatnonzero(found <= lowest)], objective)
    return np.where(untuned, default, found)


def _in_units_of(weight: float, objective: Callable[..., Any], *counts: FloatArray) -> Any:
    return objective(*(weight * count for count in counts))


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
    objective: Objective,
    target: float | None,
    confidence: float | None,
    units: str,
) -> None:
    """Warn of the labels that miss the target. `units` is the word for what is independent."""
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
            f"label {listed([name])} has {own.n_clusters:,} and needs at least {own.n_needed:,}"
            for name, own in too_few[:_MOST_NAMED]
        )
        if len(too_few) > _MOST_NAMED:
            counts += f"; and {len(too_few) - _MOST_NAMED} more"
        warn(
            f"There are too few positive {units} to promise a {objective} of {target} with "
            f"confidence={confidence} for {len(too_few)} of the labels, so they get the threshold "
            f"that comes nearest: {counts}. Tune on more rows, or lower target or confidence.",
            UntunedThresholdWarning,
        )


def _warn_of_all_flagged(names: list[Any], objective: Objective) -> None:
    if names:
        advice = {
            "f1": ', or take objective="youden" in tune_thresholds or PerLabelThresholdClassifier',
            "recall": ", or lower the target",
            "precision": ", or raise the target",
        }
        warn(
            f"The threshold flags every row for {len(names)} of the labels: {listed(names)}. The "
            f"scores tell too little for this objective. Improve the model"
            f"{advice.get(str(objective), '')}.",
            UntunedThresholdWarning,
        )

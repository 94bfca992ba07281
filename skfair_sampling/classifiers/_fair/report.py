"""What FairThresholdClassifier tells its user: its tables, and its warnings."""

from typing import Any

import numpy as np

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling._core.outcomes.models import own_threshold
from skfair_sampling._core.warn import warn
from skfair_sampling._core.wording import listed
from skfair_sampling.classifiers._criterion import ROUNDING, Criterion
from skfair_sampling.classifiers._fair.rules.path import Point, is_hollow
from skfair_sampling.classifiers._fair.rules.problem import FEWEST_ROWS
from skfair_sampling.classifiers._wrapping.deciders import own_decider
from skfair_sampling.classifiers._wrapping.held_out import Scored
from skfair_sampling.exceptions import ParityWarning, SmallGroupsWarning

_LARGE_GAP = 0.05  # a gap that is worth a warning, even if chance could have made it
_LAX = 0.5  # a limit on the disparity above this is more likely a slip than meant
_TOO_FEW_ERRORS = 0.05  # as a share of the errors of always guessing the commonest class
_FEW_SCORES = 50  # with no more distinct scores than this, ties stand in the way
_SHARE_MISSED = 0.02  # how far the share selected may be from `selection_rate`


def strength_of(point: Point, untreated: Point) -> float:
    """Return the share of the model's own disparity that a point aims to remove."""
    return 0.0 if point is untreated else round(1 - point.limit / untreated.disparity, 4)


def curve(points: list[Point], criterion: Criterion) -> dict[str, Any]:
    """Return ``cv_results_``."""
    results = {
        "strength": np.array([strength_of(point, points[0]) for point in points]),
        "disparity": np.array([point.disparity for point in points]),
        "accuracy": np.array([point.accuracy for point in points]),
    }
    return results | ({"ratio": 1 - results["disparity"]} if criterion.is_ratio else {})


def rates_table(
    untreated: Point, chosen: Point, groups: list[Any], compared: list[tuple[Any, str]]
) -> dict[str, Any]:
    """Return ``rates_``. `compared` has the label and the name of each column of rates."""
    treated, sizes = chosen.rates.values.T.ravel(), chosen.rates.sizes.T.ravel()
    labels, metrics = zip(*compared, strict=True)
    return {
        "group": np.tile(np.fromiter(groups, object), len(compared)),
        "label": np.repeat(np.fromiter(labels, object), len(groups)),
        "metric": np.repeat(metrics, len(groups)),
        "n": sizes,
        "untreated": untreated.rates.values.T.ravel(),
        "treated": treated,
        "standard_error": np.sqrt(np.abs(treated * (1 - treated)) / sizes),
    }


def warn_of_lax_target(criterion: Criterion) -> None:
    """Warn of a target that looks like a ratio given for a gap, or the other way round."""
    if criterion.limit <= _LAX:
        return
    meaning = (
        'the smallest ratio that will do. For a gap, set fairness="statistical_parity"'
        if criterion.is_ratio
        else 'the largest gap that will do. For a ratio, set fairness="disparate_impact"'
    )
    warn(f"target={criterion.target} asks for little, since it is {meaning}.", ParityWarning)


def warn_of_lost_thresholds(estimator: Any) -> None:
    """Warn if a fitted estimator has thresholds of its own, which the rule passes over."""
    if (decider := own_decider(estimator)) is not None:
        warn(
            f"The rule reads only the scores, so the thresholds of the {type(decider).__name__} "
            "inside are lost. Wrap the plain model, and set selection_rate to select more or "
            "fewer rows.",
            UserWarning,
        )


def warn_if_memorised(scored: Scored) -> None:
    """Warn if a fitted model is so seldom wrong that it may have learnt the rows to tune on."""
    if scored.is_matrix:
        wrong = (scored.scores >= own_threshold(scored.estimator)) != scored.truth
        shares = scored.truth.mean(axis=0)
        by_guessing = np.minimum(shares, 1 - shares).mean()
    else:
        wrong = scored.scores.argmax(axis=1) != scored.truth.argmax(axis=1)
        by_guessing = 1 - scored.truth.mean(axis=0).max()
    if wrong.mean() < _TOO_FEW_ERRORS * by_guessing:
        warn(
            f"The fitted model gets {1 - wrong.mean():.1%} of these decisions right. If it was "
            "fitted on the same rows, the rule will not hold on new ones: pass other rows, or "
            "set cv to a number of folds.",
            UserWarning,
        )


def warn_of_small_groups(pooled: list[Any], rates: dict[str, Any]) -> None:
    """Name the groups that were pooled, and the rates that have too few rows to judge."""
    if len(pooled) > 1:
        warn(
            f"{len(pooled)} groups have fewer than {FEWEST_ROWS} rows, so they are treated as "
            f"one: {listed(pooled)}. Bin columns such as a raw age, and leave out ids.",
            SmallGroupsWarning,
        )
    few = np.flatnonzero(rates["n"] < FEWEST_ROWS - ROUNDING)
    if len(few):
        named = [(rates["group"][i], rates["label"][i], str(rates["metric"][i])) for i in few]
        warn(
            f"{len(few)} (group, label, rate) figures rest on fewer than {FEWEST_ROWS} rows, so "
            f"they are not held to the target, nor counted in disparity_: {listed(named, 4)}. "
            "Pass more rows, or merge small groups.",
            SmallGroupsWarning,
        )


def warn_of_miss(
    chosen: Point, criterion: Criterion, scores: FloatArray, *, treated: bool, blind: bool
) -> None:
    """Say so, and why, if the target was missed. With none, a negligible disparity will do."""
    if not chosen.disparity > criterion.limit + ROUNDING:
        return
    rates = chosen.rates.reliable
    gap = np.fmax.reduce(Criterion().disparities(rates))
    if criterion.target is None and not chosen.is_biased and gap <= _LARGE_GAP:
        return
    if not chosen.is_biased:
        fewest = chosen.rates.sizes[~np.isnan(rates)].min()
        kept = "" if treated else ", so the model's own decisions are kept"
        cause = (
            f"Chance alone can give that, with as few as {fewest:,.0f} rows behind a rate{kept}. "
            "Pass more rows, or loosen the target."
        )
    elif min(len(np.unique(own)) for own in scores.T) <= _FEW_SCORES:
        cause = (
            "Rows with equal scores get equal decisions, and the model gives too many rows the "
            "same score. Use a model with finer scores, such as a forest in place of a tree."
        )
    elif chosen.is_final:
        cause = (
            "The rule was tuned on the folds' models, and the final one scores rows very "
            'differently. Use a steadier model, or fit it first and set cv="prefit".'
        )
    elif blind:
        cause = (
            "A blind rule infers the groups from the other columns, and could not do so well "
            "enough. Try another group_estimator, or blind=False."
        )
    elif len(criterion.rates) > 1:
        cause = (
            "One threshold for each group cannot match two rates if the model ranks some groups "
            'better than others. Try fairness="equal_opportunity", or loosen the target.'
        )
    else:
        cause = "No rule that was tried does better. rates_ shows which groups are left apart."
    aim = "parity" if criterion.target is None else f"target={criterion.target}"
    where = "With the final model" if chosen.is_final else "Out of fold"
    warn(
        f"{where}, the rule leaves {criterion.describe(chosen.disparity)} in "
        f"{criterion.name}, short of {aim}. {cause}",
        ParityWarning,
    )


def warn_of_shares(
    untreated: Point, chosen: Point, held: list[tuple[Any, int]], selection_rate: float | None
) -> None:
    """Warn of decisions that are all alike, or that miss the selection rate.

    `held` has each problem's label, and the column of the class that it selects.
    """
    hollow, missed = [], []
    for (label, column), before, after in zip(held, untreated.shares, chosen.shares, strict=True):
        if selection_rate is not None and abs(after[column] - selection_rate) > _SHARE_MISSED:
            missed.append((label, round(float(after[column]), 3)))
        elif is_hollow(after, before):
            hollow.append(label)
    if missed:
        warn(
            f"selection_rate={selection_rate} is missed, because too few rows have a score of "
            f"their own. The labels and their shares are {listed(missed)}.",
            ParityWarning,
        )
    if hollow:
        warn(
            f"All rows, or nearly all, get the same decision for {listed(hollow)}, so parity "
            "there says little. Set selection_rate to the share of rows that you would select.",
            ParityWarning,
        )

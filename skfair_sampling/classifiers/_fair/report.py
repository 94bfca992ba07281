"""What FairThresholdClassifier tells its user: its tables, and its warnings."""

from typing import Any

import numpy as np

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling._core.messages import listed, warn
from skfair_sampling.classifiers._fair.rules.finder import is_hollow
from skfair_sampling.classifiers._fair.rules.path import Point
from skfair_sampling.classifiers._fair.rules.tuning import Tuned
from skfair_sampling.classifiers._parity.criterion import ROUNDING, Criterion
from skfair_sampling.classifiers._parity.shortfalls import too_few_rows
from skfair_sampling.exceptions import ParityWarning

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
    treated, sizes, independent = (table.T.ravel() for table in chosen.rates)
    labels, metrics = zip(*compared, strict=True)
    return {
        "group": np.tile(np.fromiter(groups, object), len(compared)),
        "label": np.repeat(np.fromiter(labels, object), len(groups)),
        "metric": np.repeat(metrics, len(groups)),
        "n": sizes,
        "untreated": untreated.rates.values.T.ravel(),
        "treated": treated,
        "standard_error": np.sqrt(np.abs(treated * (1 - treated)) / independent),
    }


def warn_of_miss(
    tuned: Tuned, criterion: Criterion, groups: list[Any], n_rows: int, cause: str
) -> None:
    """Say so, and why, if the target was missed or cannot be promised.

    Parameters
    ----------
    tuned : Tuned
        What was reached.
    criterion : Criterion
        What was aimed at. With no target, a disparity that could be chance is no miss.
    groups : list
        The sensitive groups.
    n_rows : int
        The number of rows that ``fit`` was given.
    cause : str
        What `likely_cause` blames a real disparity on.
    """
    chosen, promise = tuned.chosen, tuned.promise
    is_missed = chosen.disparity > criterion.limit + ROUNDING
    if not (is_missed and criterion.is_biased(chosen.rates)):
        if promise is not None and not promise.is_kept(criterion):
            message = too_few_rows(criterion, promise.rates, promise.variance, groups, n_rows)
            warn(message, ParityWarning)
            return
        if criterion.target is None or not is_missed:
            return
        fewest = chosen.rates.independent[~np.isnan(chosen.rates.reliable)].min()
        cause = (
            f"Chance alone can give that, with as few as {fewest:,.0f} rows behind a rate. "
            "Pass more rows, or loosen the target."
        )
    aim = "parity" if criterion.target is None else f"target={criterion.target}"
    where = "With the final model" if chosen.is_final else "Out of fold"
    warn(
        f"{where}, the rule leaves {criterion.describe(chosen.disparity)} in "
        f"{criterion.name}, short of {aim}. {cause}",
        ParityWarning,
    )


def likely_cause(chosen: Point, criterion: Criterion, scores: FloatArray, *, blind: bool) -> str:
    """Say what would keep the rule `chosen` from its aim, given the `scores` that it decides by."""
    if min(len(np.unique(column)) for column in scores.T) <= _FEW_SCORES:
        return (
            "Rows with equal scores get equal decisions, and the model gives too many rows the "
            "same score. Use a model with finer scores, such as a forest in place of a tree."
        )
    if chosen.is_final:
        return (
            "The rule was tuned on the folds' models, and the final one scores rows very "
            'differently. Use a steadier model, or fit it first and set cv="prefit".'
        )
    if blind:
        return (
            "A blind rule infers the groups from the other columns, and could not do so well "
            "enough. Try another group_estimator, or blind=False."
        )
    if len(criterion.rates) > 1:
        return (
            "One threshold for each group cannot match two rates if the model ranks some groups "
            'better than others. Try fairness="equal_opportunity", or loosen the target.'
        )
    return "No rule that was tried does better. rates_ shows which groups are left apart."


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

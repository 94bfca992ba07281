"""What an audit reads from scores: their mean, how well they rank, and their calibration."""

import numpy as np

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray, ratio
from skfair_sampling.evaluation._audit.estimates import (
    HALF_TRUSTED_DRAWS,
    Estimate,
    Sample,
    effective_size,
)

# Every row of the rarer outcome tells of an AUC's variance, so that is trusted sooner than a
# share's: with this many degrees of freedom, as much as the variance of random scores.
_HALF_TRUSTED_FOR_AUC = 2
_BEYOND_DOUBT = 1e-4  # the alpha at which scores are taken to rank worse than chance


def estimate_roc_auc(
    sample: Sample, truth: BoolArray, scores: FloatArray, by_score: IntArray
) -> Estimate:
    """Estimate the chance that a positive row outscores a negative one of its group.

    `by_score` sorts the rows by score. The variance is that of DeLong et al. (1988), summed
    over related rows as in Obuchowski (1997).
    """
    placement = _placements(sample, truth, scores, by_score)
    positives, negatives = sample.by_unit(truth), sample.by_unit(~truth)
    auc, of_positives = sample.mean(sample.by_unit(placement * truth), positives)
    _, of_negatives = sample.mean(sample.by_unit(placement * ~truth), negatives)
    influence = of_positives + of_negatives
    draws = np.array([sample.draws(positives), sample.draws(negatives)])
    rarer, n = draws.min(axis=0), sample.count(slice(None))
    auc = np.where(rarer > 0, auc.clip(0, 1), np.nan)
    # Random scores give an AUC that varies as a share of this many rows does.
    assumed = ratio(3 * draws.prod(axis=0), draws.sum(axis=0))
    # With no row misplaced, the data shows nothing of the variance.
    freedom = np.where(np.minimum(auc, 1 - auc) > 1e-12, np.maximum(rarer - 1, 0), 0)
    variance = sample.by_group(influence**2) * rarer / np.maximum(freedom, 1)
    size = effective_size(auc, variance, assumed, freedom, n, _HALF_TRUSTED_FOR_AUC)
    return Estimate(auc, n, size, sample.by_draw(influence))


def is_worse_than_chance(auc: Estimate, n_labels: int) -> BoolArray:
    """Mark the AUCs that are below 0.5 beyond doubt, allowing for `n_labels` such looks."""
    return auc.interval(_BEYOND_DOUBT / n_labels)[1] < 0.5


def _placements(
    sample: Sample, truth: BoolArray, scores: FloatArray, by_score: IntArray
) -> FloatArray:
    """For each row, the share of its group's other outcome that it is rightly ranked against.

    A tie counts as half.
    """
    narrow = sample.group[by_score].astype(np.min_scalar_type(sample.n_groups))
    order = by_score[np.argsort(narrow, kind="stable")]
    group, truth, scores = sample.group[order], truth[order], scores[order]
    weights = np.ones(len(order)) if sample.weights is None else sample.weights[order]
    starts_level = np.ones(len(order), dtype=bool)
    starts_level[1:] = (scores[1:] != scores[:-1]) | (group[1:] != group[:-1])
    level, group_of_level = starts_level.cumsum() - 1, group[starts_level]

    def share_below(marked: BoolArray) -> FloatArray:
        at_level = np.bincount(level, weights * marked)
        in_group = np.bincount(group_of_level, at_level, sample.n_groups)
        in_earlier_groups = (in_group.cumsum() - in_group)[group_of_level]
        below = at_level.cumsum() - at_level / 2 - in_earlier_groups
        return np.nan_to_num(ratio(below, in_group[group_of_level]), posinf=0, neginf=0)[level]

    placement = np.empty(len(order))
    placement[order] = np.where(truth, share_below(~truth), 1 - share_below(truth))
    return placement


def estimate_calibration_gap(sample: Sample, truth: BoolArray, scores: FloatArray) -> Estimate:
    """Estimate the mean score minus the base rate."""
    positives, negatives = sample.by_unit(truth), sample.by_unit(~truth)
    every, n = positives + negatives, sample.count(slice(None))
    base_rate, _ = sample.mean(positives, every)
    gap, influence = sample.mean(sample.by_unit(scores - truth), every)
    variance = sample.by_group(influence**2)
    rarer = np.minimum(sample.draws(positives), sample.draws(negatives))
    size = effective_size(base_rate, variance, sample.draws(every), rarer, n)
    return Estimate(gap, n, size, sample.by_draw(influence), base_rate, np.sqrt(variance))


def estimate_mean(sample: Sample, scores: FloatArray) -> Estimate:
    """Estimate the mean score.

    A few rows can happen to lie close together, so a small group is taken to vary at least
    about as much as rows do within all the groups.
    """
    every, n = sample.by_unit(np.ones(len(scores))), sample.count(slice(None))
    mean, influence = sample.mean(sample.by_unit(scores), every)
    draws = sample.draws(every)
    freedom, n_filled = np.maximum(draws - 1, 0), np.count_nonzero(n)
    variance = np.nan_to_num(sample.by_group(influence**2)) * draws / np.maximum(freedom, 1)
    pooled = np.var(scores)
    if len(scores) > n_filled:
        pooled = np.sum((scores - mean[sample.group]) ** 2) / (len(scores) - n_filled)
    trust = freedom / (freedom + HALF_TRUSTED_DRAWS)
    variance += (1 - trust) * np.maximum(ratio(pooled, draws) - variance, 0)
    return Estimate(mean, n, draws, sample.by_draw(influence), None, np.sqrt(variance))

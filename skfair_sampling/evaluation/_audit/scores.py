"""What an audit reads from scores: how well they rank, and whether they are calibrated."""

import numpy as np

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray, ratio
from skfair_sampling.evaluation._audit.estimates import Estimate, Sample, effective_size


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
    # No AUC is less certain than a share of as many draws as the rarer outcome has.
    rarer = np.minimum(sample.draws(positives), sample.draws(negatives))
    auc, n = np.where(rarer > 0, auc.clip(0, 1), np.nan), sample.count(slice(None))
    # Near 0 or 1, it is the few misplaced rows that the variance is measured from.
    evidence = 2 * rarer * np.nan_to_num(np.minimum(auc, 1 - auc))
    size = effective_size(auc, sample.by_group(influence**2), rarer, evidence, n)
    return Estimate(auc, n, size, sample.by_draw(influence))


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
    starts_level = np.append(True, (scores[1:] != scores[:-1]) | (group[1:] != group[:-1]))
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

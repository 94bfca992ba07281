"""The chance of a label given its score, from one model of all labels.

It is a logistic regression with random effects. All labels share the coefficients of a few
features of the score. Each label adds an intercept and a slope, which have normal priors around
0, so a label with few positive rows follows the others and one with many follows its own rows.
The priors' variances are estimated too, by expectation maximisation: labels that turn out to
differ share less.

`calibrate` serves the choice of thresholds, and `platt_scaling` the image classifier. Inside both,
an array has a row for each label and a column for each bin of similar scores, in rising order.
Bins of size 0 pad the rows to one length.
"""

from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, logit, ndtri

from skfair_sampling._core.arrays import BoolArray, FloatArray, sum_by

# These were chosen on yeast, bibtex and tmc2007. A factor of two in any of them matters little.
_PROBABILITY_MARGIN = 1e-4  # keeps the logits of 0 and 1 finite
_LINEAR_RANGE = 3.0  # scores beyond this many standard deviations are compressed
_LEAST_SPREAD = 0.05  # keeps the logarithm of a label's spread finite
_SHARED_VARIANCE = 1.0  # of the prior on the shared coefficients
_FIRST_VARIANCE = 1 / 8  # the first guess at the variance of the labels' intercepts and slopes
_FIRST_VARIANCE_LABELS = 4  # that guess counts as much as this many labels
_PIVOT_ROWS = 3  # average rows that join the positive ones in placing a slope's pivot

# For Platt scaling, whose priors are centred on each label's own share and on a usual slope.
_USUAL_SLOPE = 7.4
_LEAST_SLOPE = 1e-3  # as a share of that
_FREEDOM = np.array([2.0, 1.0])  # widens the first guess at the spread of intercepts and slopes
_N_BINS = 128

_INTERCEPT_VARIANCE = 1e3  # leaves the shared intercept free
_MAX_STEPS = 50
_MAX_HALVINGS = 30
_SETTLED = 0.02  # a smaller change in every log-odds and log-variance ends the fit


def calibrate(
    scores: FloatArray, sizes: FloatArray, positives: FloatArray, probabilities: bool
) -> FloatArray:
    """Estimate the chance that a row of each bin has its label.

    Parameters
    ----------
    scores : ndarray of shape (n_labels, n_bins)
        The mean score of each bin.
    sizes, positives : ndarray of shape (n_labels, n_bins)
        How many rows each bin has, and how many of them have the label.
    probabilities : bool
        Whether the scores are probabilities.

    Returns
    -------
    ndarray of shape (n_labels, n_bins)
    """
    shares = sizes / sizes.sum(axis=1, keepdims=True)
    shared, standard = _features(scores, shares, probabilities)
    # A label's slope turns about its positive rows, so that it hardly moves their level.
    pivot = positives + _PIVOT_ROWS * shares
    slope = standard - _mean(standard, pivot / pivot.sum(axis=1, keepdims=True))
    per_label = np.stack([np.ones_like(slope), slope], axis=2)
    return expit(_fit_log_odds(shared, per_label, sizes, positives))


def platt_scaling(
    scores: FloatArray,
    truth: BoolArray,
    known: BoolArray,
    weights: FloatArray,
    *,
    multi_label: bool,
) -> tuple[FloatArray, FloatArray]:
    """Return the slopes and intercepts that make ``slopes * scores + intercepts`` logits.

    This is the model with the score as its only feature, so that it can be a network's last
    layer. The slopes are positive, which keeps the order of each label's scores.

    Parameters
    ----------
    scores : ndarray of shape (n_rows, n_labels)
        Held-out scores of a regression on `truth`: near 1 where a row has the label, else near 0.
    truth, known : ndarray of shape (n_rows, n_labels)
        Which rows have each label, and for which rows that is known.
    weights : ndarray of shape (n_rows,)
        Only their ratios matter.
    multi_label : bool
        Whether the logits go into a sigmoid for each label, or into one softmax.
    """
    weights, n_labels = weights / weights[weights > 0].mean(), truth.shape[1]
    centres = np.average(scores, axis=0, weights=weights)
    rises = _USUAL_SLOPE * (scores - centres)
    # Bins are of equal width. The first two stay empty: the line is read off there, at 0 and 1.
    places = (rises - rises.min(axis=0)) / (np.ptp(rises, axis=0) + 1e-9)
    bins = 2 + (places * (_N_BINS - 3)).astype(np.intp) + _N_BINS * np.arange(n_labels)
    sizes, positives, sums = (
        sum_by(bins.ravel(), (weights[:, None] * own).ravel(), n_labels * _N_BINS).reshape(
            -1, _N_BINS
        )
        for own in (known, truth, known * rises)
    )
    means = sums / np.where(sizes > 0, sizes, 1)
    means[:, 1] = 1
    features = np.stack([np.ones_like(means), means], axis=2)
    base = logit((positives.sum(axis=1) + 0.5) / (sizes.sum(axis=1) + 1))
    usual = base[:, None] + means
    at_0, at_1 = _fit_log_odds(features, features * _FREEDOM, sizes, positives, usual)[:, :2].T
    slopes = _USUAL_SLOPE * np.maximum(at_1 - at_0, _LEAST_SLOPE)
    intercepts = at_0 - slopes * centres
    if multi_label:
        return slopes, intercepts
    factor, shifts = _for_softmax(slopes * scores + intercepts, truth, weights)
    return factor * slopes, factor * intercepts + shifts


def _for_softmax(
    logits: FloatArray, truth: BoolArray, weights: FloatArray
) -> tuple[float, FloatArray]:
    """Return one factor, and a shift for each class, that suit one-vs-rest logits to a softmax.

    As they are, a softmax would count the evidence more than once: twice, for two classes.
    """
    n_classes = truth.shape[1]
    usual_factor = max(1 - 1 / n_classes, 0.5)

    def loss_and_gradient(point: FloatArray) -> tuple[float, FloatArray]:
        scaled = usual_factor * np.exp(point[0]) * logits
        log_chances = log_softmax(scaled + point[1:], axis=1)
        errors = weights[:, None] * (np.exp(log_chances) - truth)
        loss = -weights @ (truth * log_chances).sum(axis=1) + point @ point / (2 * _FIRST_VARIANCE)
        return loss, np.append(
            np.sum(errors * scaled), errors.sum(axis=0)
        ) + point / _FIRST_VARIANCE

    point = minimize(
        loss_and_gradient,
        np.zeros(1 + n_classes),
        jac=True,
        method="L-BFGS-B",
        options={"gtol": 0.05},
    ).x
    return usual_factor * np.exp(point[0]), point[1:]


def _features(
    scores: FloatArray, shares: FloatArray, probabilities: bool
) -> tuple[FloatArray, FloatArray]:
    """Return the shared features, along a third axis, and the standard score among them."""
    if probabilities:
        values, level = _soft_logit(scores), _soft_logit(_mean(scores, shares))
    else:
        values = _on_common_scale(scores, shares)
        level = _mean(values, shares)
    standard, spread = _standardise(values, shares)
    largest = np.abs(scores).max(axis=1, keepdims=True)
    raw_standard, _ = _standardise(scores / np.where(largest > 0, largest, 1), shares)
    ranks = np.clip(shares.cumsum(axis=1) - shares / 2, 1e-9, 1 - 1e-9)
    log_spread = np.log(spread + _LEAST_SPREAD)
    columns = np.broadcast_arrays(
        1.0,
        values - _mean(values, shares).mean(),
        ndtri(ranks),
        standard,
        raw_standard,
        level - level.mean(),
        log_spread - log_spread.mean(),
    )
    return np.stack(columns, axis=2), standard


def _mean(values: FloatArray, shares: FloatArray) -> FloatArray:
    return (shares * values).sum(axis=1, keepdims=True)


def _soft_logit(probabilities: FloatArray) -> FloatArray:
    return logit(_PROBABILITY_MARGIN + (1 - 2 * _PROBABILITY_MARGIN) * probabilities)


def _on_common_scale(scores: FloatArray, shares: FloatArray) -> FloatArray:
    """Centre and scale all labels' scores together, by quantiles, and pull in the wild ones."""
    filled = shares > 0
    order = np.argsort(scores[filled])
    rising, ranks = scores[filled][order], shares[filled][order].cumsum() / len(shares)
    low, middle, high = rising[np.searchsorted(ranks, [0.05, 0.5, 0.95])]
    # These quantiles of a normal distribution are 3.3 standard deviations apart.
    unit = (high - low) / 3.3 or rising[-1] - rising[0] or 1.0
    with np.errstate(over="ignore"):
        scaled = np.clip((scores - middle) / unit, -1e6, 1e6)
    return _LINEAR_RANGE * np.arcsinh(scaled / _LINEAR_RANGE)


def _standardise(values: FloatArray, shares: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the arcsinh of the z-scores within each label, and each label's spread."""
    centred = values - _mean(values, shares)
    spread = np.sqrt(_mean(centred**2, shares))
    return np.arcsinh(centred / np.maximum(spread, 1e-9)), spread


def _fit_log_odds(
    shared: FloatArray,
    per_label: FloatArray,
    sizes: FloatArray,
    positives: FloatArray,
    usual: Any = 0.0,
) -> FloatArray:
    """Fit the model by Newton's method, and return each bin's log-odds.

    Parameters
    ----------
    shared : ndarray of shape (n_labels, n_bins, n_shared)
        The features whose coefficients all labels share. The first is constant.
    per_label : ndarray of shape (n_labels, n_bins, n_effects)
        The features whose coefficients, the *effects*, belong to one label.
    sizes, positives : ndarray of shape (n_labels, n_bins)
        As in `calibrate`.
    usual : float or ndarray of shape (n_labels, n_bins)
        The log-odds where all coefficients are 0.
    """
    n_labels, _, n_shared = shared.shape
    flat = shared.reshape(-1, n_shared)
    shared_variances = np.append(_INTERCEPT_VARIANCE, np.full(n_shared - 1, _SHARED_VARIANCE))
    variances = np.full(per_label.shape[2], _FIRST_VARIANCE)
    coefficients, effects = np.zeros(n_shared), np.zeros((n_labels, len(variances)))
    share, usual_share = (positives.sum() + 0.5) / (sizes.sum() + 1), np.sum(sizes * expit(usual))
    coefficients[0] = logit(share) - logit((usual_share + 0.5) / (sizes.sum() + 1))
    log_odds = usual + np.full(sizes.shape, coefficients[0])

    def loss(log_odds: FloatArray, coefficients: FloatArray, effects: FloatArray) -> float:
        misfit = np.sum(sizes * np.logaddexp(0, log_odds) - positives * log_odds)
        penalty = np.sum(coefficients**2 / shared_variances) + np.sum(effects**2 / variances)
        return misfit + penalty / 2

    for _ in range(_MAX_STEPS):
        chances = expit(log_odds)
        residuals, curvature = positives - sizes * chances, sizes * chances * (1 - chances)
        weighted = (per_label * curvature[..., None]).transpose(0, 2, 1)
        covariances = np.linalg.inv(weighted @ per_label + np.diag(1 / variances))
        coupling = weighted @ shared
        effect_gradient = (residuals[:, None] @ per_label)[:, 0] - effects / variances

        # Each label's effects are eliminated first, so the work is linear in the labels.
        alone = (covariances @ effect_gradient[..., None])[..., 0]
        response = covariances @ coupling
        hessian = (flat.T * curvature.ravel()) @ flat + np.diag(1 / shared_variances)
        gradient = residuals.ravel() @ flat - coefficients / shared_variances
        step = np.linalg.solve(
            hessian - np.tensordot(coupling, response, axes=([0, 1], [0, 1])),
            gradient - np.tensordot(alone, coupling),
        )
        effect_step = alone - response @ step
        change = shared @ step + (per_label @ effect_step[..., None])[..., 0]

        before = loss(log_odds, coefficients, effects)
        for length in 0.5 ** np.arange(_MAX_HALVINGS):
            moved = (
                log_odds + length * change,
                coefficients + length * step,
                effects + length * effect_step,
            )
            if loss(*moved) <= before:
                break
        log_odds, coefficients, effects = moved

        squares = np.sum(effects**2 + np.diagonal(covariances, axis1=1, axis2=2), axis=0)
        previous = variances
        variances = (squares + _FIRST_VARIANCE_LABELS * _FIRST_VARIANCE) / (
            n_labels + _FIRST_VARIANCE_LABELS
        )
        moves = np.append(length * change[sizes > 0], np.log(variances / previous))
        if np.abs(moves).max() < _SETTLED:
            break
    return log_odds

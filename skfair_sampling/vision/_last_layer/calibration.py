"""Turn a regression's scores into logits, by a slope and an intercept for each label.

This is Platt scaling. Each label's values have a normal prior around those that all labels share,
so a label with few positive rows follows the others. Slopes are positive, which keeps the order.
"""

import numpy as np
from scipy.optimize import minimize

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling.vision._targets import Targets, probabilities

_USUAL_LOG_SLOPE = 2.0  # for scores that are near 1 where a row has the label, and else near 0
_LOG_SLOPE_RANGE = 8.0  # either way; keeps a trial step from overflowing
_SHARED_DEVIATIONS = np.array([[1.0], [3.0]])  # of the priors on the log-slope and the intercept
_LABEL_DEVIATIONS = np.array([[0.3], [0.7]])


def fit_scaling(scores: FloatArray, targets: Targets) -> tuple[FloatArray, FloatArray]:
    """Return the slopes and intercepts that make ``slopes * scores + intercepts`` logits.

    `scores` are held out, and have shape (n_rows, n_labels).
    """
    weights, base = targets.unit_weights(), targets.base_logits()
    means = np.average(scores, axis=0, weights=weights)
    centred, n_labels = scores - means, len(base)
    n_terms = weights.sum() * (n_labels if targets.multi_label else 1)
    # The rows are the log-slopes and the intercepts. The first column is what all labels share.
    deviations = np.hstack([_SHARED_DEVIATIONS, np.tile(_LABEL_DEVIATIONS, n_labels)])
    # In these units all the values are about equally well determined, which speeds up the search.
    positives = weights @ targets.truth
    units = 1 / np.sqrt(np.append(positives.sum(), positives) / 2 + deviations**-2)

    def slopes_and_levels(values: FloatArray) -> tuple[FloatArray, FloatArray]:
        log_slopes, shifts = values[:, :1] + values[:, 1:]
        log_slopes = _USUAL_LOG_SLOPE + log_slopes.clip(-_LOG_SLOPE_RANGE, _LOG_SLOPE_RANGE)
        return np.exp(log_slopes), base + shifts

    def loss_and_gradient(point: FloatArray) -> tuple[float, FloatArray]:
        values = units * point.reshape(2, -1)
        slopes, levels = slopes_and_levels(values)
        logits = slopes * centred + levels
        errors = targets.known * (probabilities(logits, targets.multi_label) - targets.truth)
        by_label = np.array([slopes * (weights @ (errors * centred)), weights @ errors])
        gradient = np.column_stack([by_label.sum(axis=1), by_label]) + values / deviations**2
        loss = n_terms * targets.loss(logits) + np.sum((values / deviations) ** 2) / 2
        return loss, (units * gradient).ravel()

    found = minimize(
        loss_and_gradient, np.zeros(units.size), jac=True, method="L-BFGS-B", options={"gtol": 0.05}
    )
    slopes, levels = slopes_and_levels(units * found.x.reshape(2, -1))
    return slopes, levels - slopes * means

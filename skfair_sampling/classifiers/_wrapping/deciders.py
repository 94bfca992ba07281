"""Find the thresholds that a model has of its own."""

from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV

from skfair_sampling._core.outcomes.models import final_estimator


def own_decider(estimator: Any) -> Any:
    """Return the part of a fitted model that decides by more than its highest score, or None."""
    if isinstance(estimator, FrozenEstimator):
        return own_decider(estimator.estimator)
    estimator = final_estimator(estimator)
    if isinstance(estimator, FixedThresholdClassifier | TunedThresholdClassifierCV):
        return estimator
    # Only this library's wrappers have the attribute.
    moves = getattr(estimator, "_moves_decisions", None)
    if moves is None:
        return None
    return estimator if moves else own_decider(estimator.estimator_)

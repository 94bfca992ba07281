"""Fit and score one estimator on one split, predicting only once."""

from collections.abc import Mapping
from inspect import signature
from typing import Any, NamedTuple

from sklearn.metrics import check_scoring
from sklearn.model_selection import cross_validate
from sklearn.utils.metadata_routing import get_routing_for_object

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.inputs.containers import take_rows
from skfair_sampling._core.outcomes.models import with_label_names
from skfair_sampling._report.canvas import Display, fitted_parts
from skfair_sampling._report.cells_display import CellsDisplay
from skfair_sampling._report.label_counts_display import LabelCountsDisplay
from skfair_sampling.coverage import CoverageResult
from skfair_sampling.evaluation._comparing.entrants import Entrant
from skfair_sampling.evaluation._comparing.pooling import Predictions
from skfair_sampling.metrics._cache import CachedModel
from skfair_sampling.metrics._scorers import Scorer


class Fold(NamedTuple):
    """What one estimator did on one split."""

    scores: dict[str, float]
    seconds: float
    predictions: Predictions | None
    resampling: Display | None


def run_fold(
    entrant: Entrant, y: Any, scoring: Any, number: int, split: tuple[IntArray, ...]
) -> Fold:
    """Run ``cross_validate`` on the split of that `number`."""
    predict_params: dict[str, Any] = {}
    if entrant.predicts_with is not None:
        predict_params["sensitive_features"] = take_rows(entrant.predicts_with, split[1])
        if "random_state" in signature(entrant.estimator.predict).parameters:
            predict_params["random_state"] = number  # fairlearn's decisions are random
    try:
        scorer = _SharedScoring(entrant, scoring, predict_params)
        result = cross_validate(
            entrant.estimator,
            entrant.X,
            y,
            scoring=scorer,
            cv=[split],
            params=entrant.params,
            error_score="raise",
            return_estimator=True,
        )
    except Exception as error:
        raise RuntimeError(
            f"The estimator {entrant.name!r} failed on split {number}: "
            f"{type(error).__name__}: {error}"
        ) from error
    scores = {k[5:]: float(v[0]) for k, v in result.items() if k.startswith("test_")}
    resampling = _resampling(result["estimator"][0])
    return Fold(scores, result["fit_time"][0], scorer.predictions, resampling)


class _SharedScoring:
    """All of ``scoring`` as one scorer, which keeps the predictions that it scored."""

    def __init__(self, entrant: Entrant, scoring: Any, predict_params: dict[str, Any]) -> None:
        self.scorer = check_scoring(entrant.estimator, scoring)
        self.classifies = entrant.classifies
        self.predict_params = predict_params
        named = scoring.items() if isinstance(scoring, Mapping) else ()
        self.by_rank = {n: s for n, s in named if isinstance(s, Scorer) and s.selection_rate}
        self.predictions: Predictions | None = None

    def __call__(self, estimator: Any, X: Any, y: Any, **metadata: Any) -> Any:
        if self.classifies:
            estimator = CachedModel(estimator, X, **self.predict_params)
            top_shares = {
                name: scorer.decide(estimator, X, None, scorer.requested("sample_weight", metadata))
                for name, scorer in self.by_rank.items()
            }
            self.predictions = Predictions(
                with_label_names(estimator.predict(X), estimator, y),
                {name: with_label_names(own, estimator, y) for name, own in top_shares.items()},
            )
        return self.scorer(estimator, X, y, **metadata)

    def get_metadata_routing(self) -> Any:
        return get_routing_for_object(self.scorer)


def _resampling(fitted: Any) -> Display | None:
    """Return what one of our samplers inside `fitted` did."""
    for part in fitted_parts(fitted):
        if hasattr(part, "cells_"):
            return CellsDisplay(part.cells_)
        if isinstance(result := getattr(part, "result_", None), CoverageResult):
            return LabelCountsDisplay(result.labels, result.available_counts, result.label_counts)
    return None

"""Fit and score one estimator on one split, predicting only once."""

import time
from inspect import signature
from typing import Any, NamedTuple

from sklearn import config_context
from sklearn.base import clone

from skfair_sampling._core.containers import count_rows, follow_rows, take_rows
from skfair_sampling._core.estimators import parts_of
from skfair_sampling._core.scores import with_label_names
from skfair_sampling._report.canvas import Display
from skfair_sampling._report.cells_display import CellsDisplay
from skfair_sampling._report.label_counts_display import LabelCountsDisplay
from skfair_sampling.classifiers._fitting import rows_for
from skfair_sampling.coverage import CoverageResult
from skfair_sampling.evaluation._comparing.entrants import Entrant
from skfair_sampling.metrics._decisions import CachedModel
from skfair_sampling.metrics._scorers import Scorer
from skfair_sampling.model_selection._inner import Split


class Fold(NamedTuple):
    """What one estimator did on one split."""

    scores: dict[str, float]
    seconds: float
    predictions: Any  # from ``predict``; None for a regressor
    top_shares: dict[str, Any]  # the decisions of each scorer that has a selection rate
    resampling: Display | None


def run_fold(entrant: Entrant, y: Any, number: int, split: Split) -> Fold:
    """Fit and score on the split of that `number`. An error names the estimator and the split."""
    try:
        with config_context(enable_metadata_routing=entrant.uses_routing):
            return _fit_and_score(entrant, y, number, split)
    except Exception as error:
        raise RuntimeError(
            f"The estimator {entrant.name!r} failed on split {number}: "
            f"{type(error).__name__}: {error}"
        ) from error


def _fit_and_score(entrant: Entrant, y: Any, number: int, split: Split) -> Fold:
    (train, test), n_rows = split, count_rows(y, "y")
    X_train, X_test = (rows_for(entrant.estimator, entrant.X, rows, train) for rows in split)
    fitted, started = clone(entrant.estimator), time.perf_counter()
    fitted.fit(X_train, take_rows(y, train), **follow_rows(entrant.fit_params, train, n_rows))
    seconds = time.perf_counter() - started

    model, y_test, predictions = CachedModel(fitted, X_test), take_rows(y, test), None
    if entrant.classifies:
        decider = fitted
        needed: dict[str, Any] = {}
        if entrant.predicts_with is not None:
            needed |= follow_rows({"sensitive_features": entrant.predicts_with}, test, n_rows)
            decider = getattr(fitted, "best_estimator_", fitted)  # a search passes on only X
        if "random_state" in signature(decider.predict).parameters:  # fairlearn's decide at random
            needed["random_state"] = number
        model.answers["predict"] = decider.predict(X_test, **needed)
        predictions = with_label_names(model.predict(X_test), fitted, y_test)
    scores: dict[str, float] = {}
    top_shares = {}
    for metric, (scorer, arguments) in entrant.scorings.items():
        arguments = follow_rows(arguments, test, n_rows)
        score = scorer(model, X_test, y_test, **arguments)
        scores |= score if isinstance(score, dict) else {metric: score}
        if isinstance(scorer, Scorer) and scorer.selection_rate:
            decisions = scorer.decide(model, X_test, None, arguments.get("sample_weight"))
            top_shares[metric] = with_label_names(decisions, fitted, y_test)
    scores = {metric: float(score) for metric, score in scores.items()}
    return Fold(scores, seconds, predictions, top_shares, _resampling(fitted))


def _resampling(fitted: Any) -> Display | None:
    """Return what one of our samplers inside `fitted` did."""
    for part in parts_of(fitted, fitted=True):
        if hasattr(part, "cells_"):
            return CellsDisplay(part.cells_)
        if isinstance(result := getattr(part, "result_", None), CoverageResult):
            return LabelCountsDisplay(result.labels, result.available_counts, result.label_counts)
    return None

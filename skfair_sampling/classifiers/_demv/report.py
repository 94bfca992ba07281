"""What DEMVClassifierCV tells its user: its curve, and why a disparity is left."""

from typing import Any

import numpy as np

from skfair_sampling._core.inputs.containers import count_rows, take_rows
from skfair_sampling._core.inputs.sensitive import locate_columns
from skfair_sampling.classifiers._criterion import ROUNDING, Criterion, differ_beyond_noise
from skfair_sampling.classifiers._demv.strength import STRONGEST, Trial
from skfair_sampling.classifiers._wrapping.columns import with_columns_shuffled

_FOUR_FIFTHS = 0.8  # the ratio of selection rates below which US guidelines see adverse impact
_ROWS_TO_PROBE = 1000
_THRESHOLDS = "FairThresholdClassifier moves each group's decisions on their own."


def curve(trials: list[Trial], floor: float, *, scored: bool) -> dict[str, Any]:
    """Return ``cv_results_``. `scored` says that the budget is not in accuracy."""
    scores = np.array([trial.score for trial in trials])
    results = {
        "strength": np.array([trial.strength for trial in trials]),
        "disparity": np.array([trial.disparity for trial in trials]),
        "accuracy": np.array([trial.table.accuracy for trial in trials]),
        "within_budget": scores >= floor - ROUNDING,
    }
    if trials[0].criterion.is_ratio:
        results["ratio"] = 1 - results["disparity"]
    return results | ({"score": scores} if scored else {})


def adverse_impact(trial: Trial) -> str:
    """Describe the lowest ratio of selection rates that is under 0.8 beyond noise, if any."""
    table = trial.table
    ratios = 1 - Criterion("disparate_impact").disparities(table.rate("selection_rate"))
    for column in np.argsort(ratios):
        rates = table.rate("selection_rate")[:, [column]]
        if ratios[column] < _FOUR_FIFTHS - ROUNDING and differ_beyond_noise(rates, table.size):
            return (
                f"The group {table.groups[rates.argmin()]!r} gets the class "
                f"{table.classes[column]!r} only {ratios[column]:.2f} times as often as "
                f"{table.groups[rates.argmax()]!r}, a ratio under {_FOUR_FIFTHS}."
            )
    return ""


def cause_of_shortfall(
    search: Any, X: Any, chosen: Trial, trials: list[Trial], treated: bool
) -> str:
    """Say what stopped a fitted `search` at `chosen`. `trials` rise in strength."""
    best = min(trials, key=lambda trial: trial.disparity)
    if not treated:
        cause = "The labels do not depend on the groups, so resampling has nothing to undo."
        return f"{cause} {_THRESHOLDS}"
    if best.disparity < chosen.disparity:
        units = "accuracy" if search.scoring is None else "score"
        return (
            f"max_accuracy_drop={search.max_accuracy_drop} stops it short: strength "
            f"{best.strength:g} leaves {best.criterion.describe(best.disparity)}, but costs "
            f"{trials[0].score - best.score:.3f} in {units}. Raise the budget to allow that."
        )
    if chosen is not trials[-1]:
        cause = "No strength that was tried does better."
    elif not isinstance(search.strengths, str):
        cause = "That is the highest of strengths, and a higher one may do better."
    elif chosen.strength == STRONGEST:
        cause = f"The search stops at strength {STRONGEST:g}. Pass higher strengths to go on."
    else:
        cause = "The search ended there. Pass strengths to try others."
    empty = np.count_nonzero(search.sampler_.cells_["observed"] == 0)
    if empty:
        cause += f" There are {empty} (group, class) cells with no row to copy."
    if search.sensitive_columns is None:
        cause += " The groups came apart from X: if X lacks them, resampling is weak."
    elif not _reads_groups(search, X):
        cause += " The model does not read the sensitive columns, which makes resampling weak."
    elif len(chosen.rates) > 2:
        cause += f" One strength moves all {len(chosen.rates)} groups, each by its own amount."
    return f"{cause} {_THRESHOLDS}"


def _reads_groups(search: Any, X: Any) -> bool:
    """Tell whether the fitted model's output changes when the sensitive columns are shuffled."""
    rng, model = np.random.default_rng(0), search.estimator_
    rows = take_rows(X, rng.permutation(count_rows(X, "X"))[:_ROWS_TO_PROBE])
    positions = [position for _, position in locate_columns(X, search.sensitive_columns)]
    method = next(m for m in ("predict_proba", "decision_function", "predict") if hasattr(model, m))
    own, shuffled = (
        getattr(model, method)(own) for own in (rows, with_columns_shuffled(rows, positions, rng))
    )
    return not (np.array_equal if method == "predict" else np.allclose)(own, shuffled)

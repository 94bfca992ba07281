"""What DEMVClassifierCV tells its user: its curve, and why a disparity is left."""

from typing import Any

import numpy as np

from skfair_sampling._core.containers import column_at, column_names, count_rows, take_rows
from skfair_sampling._core.messages import warn
from skfair_sampling._core.sensitive import locate_columns
from skfair_sampling.classifiers._columns import with_columns, without_columns
from skfair_sampling.classifiers._demv.strength import STRONGEST, VARIANCE, Trial
from skfair_sampling.classifiers._parity.criterion import ROUNDING, Criterion
from skfair_sampling.classifiers._parity.shortfalls import too_few_rows
from skfair_sampling.exceptions import ParityWarning

_LOW_RATIO = 0.5  # of selection rates that a small gap hides
_SMALL_GAP = 0.05
_ROWS_TO_PROBE = 1000
_THRESHOLDS = "FairThresholdClassifier moves each group's decisions on their own."


def curve(trials: list[Trial], floor: float, *, scored: bool) -> dict[str, Any]:
    """Return ``cv_results_``. `scored` says that the budget is not in accuracy."""
    scores = np.array([trial.score for trial in trials])
    results = {
        "strength": np.array([trial.strength for trial in trials]),
        "disparity": np.array([trial.disparity for trial in trials]),
        "accuracy": np.array([trial.accuracy for trial in trials]),
        "within_budget": scores >= floor - ROUNDING,
    }
    if trials[0].criterion.is_ratio:
        results["ratio"] = 1 - results["disparity"]
    return results | ({"score": scores} if scored else {})


def warn_of_shortfall(
    search: Any, X: Any, chosen: Trial, trials: list[Trial], groups: list[Any], *, treated: bool
) -> None:
    """Say so, and why, if the target was missed or cannot be promised.

    Parameters
    ----------
    search : DEMVClassifierCV
        It is fitted.
    X : array-like of n_rows rows
        What it was fitted on.
    chosen : Trial
        One of the `trials`, which rise in strength.
    groups : list
        The sensitive groups.
    treated : bool
        Whether there was a bias in the labels, for resampling to undo.
    """
    criterion = chosen.criterion
    if not chosen.falls_short:
        return
    is_missed = chosen.disparity > criterion.limit and criterion.is_biased(chosen.rates)
    is_over_budget = any(trial.meets_target for trial in trials)
    if criterion.confidence is not None and not (is_missed or is_over_budget):
        message = too_few_rows(criterion, chosen.rates, VARIANCE, groups, count_rows(X, "X"))
    else:
        message = f"Strength {chosen.strength:g} leaves {criterion.describe(chosen.disparity)}"
        if chosen.disparity <= criterion.limit:
            message += f", and on new rows perhaps {criterion.describe(chosen.bound)}"
        if criterion.target is not None:
            message += f", short of target={criterion.target}"
        message += f". {_cause(search, X, chosen, trials, treated)}"
    warn(message, ParityWarning)


def warn_of_hidden_ratio(chosen: Trial, groups: list[Any], favourable: Any) -> None:
    """Warn if the gap in selection rates is small only because the `favourable` class is rare."""
    rates = chosen.rates.reliable
    ratio = 1 - Criterion("disparate_impact").disparity(chosen.rates)
    if chosen.disparity <= _SMALL_GAP and ratio < _LOW_RATIO and chosen.rates.differ_beyond_noise:
        warn(
            f"The gap is small, but the group {groups[np.nanargmin(rates)]!r} gets the class "
            f"{favourable!r} only {ratio:.2f} times as often as {groups[np.nanargmax(rates)]!r}. "
            'To aim at that ratio, set fairness="disparate_impact" and target=0.8.',
            ParityWarning,
        )


def _cause(search: Any, X: Any, chosen: Trial, trials: list[Trial], treated: bool) -> str:
    """Say what stopped the search at `chosen`. The arguments are `warn_of_shortfall`'s."""
    best = min(trials, key=lambda trial: trial.bound)
    if not treated:
        cause = "The labels do not depend on the groups, so resampling has nothing to undo."
        return f"{cause} {_THRESHOLDS}"
    if best.bound < chosen.bound:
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
    elif len(chosen.rates.values) > 2:
        cause += (
            f" One strength moves all {len(chosen.rates.values)} groups, each by its own amount."
        )
    return f"{cause} {_THRESHOLDS}"


def _reads_groups(search: Any, X: Any) -> bool:
    """Tell whether the fitted model's output changes when the sensitive columns are shuffled."""
    rng, model = np.random.default_rng(0), search.estimator_
    rows = take_rows(X, rng.permutation(count_rows(X, "X"))[:_ROWS_TO_PROBE])
    positions = [position for _, position in locate_columns(X, search.sensitive_columns)]
    method = next(m for m in ("predict_proba", "decision_function", "predict") if hasattr(model, m))
    others = take_rows(rows, rng.permutation(count_rows(rows, "X")))
    columns = {position: column_at(others, position) for position in positions}
    shuffled = with_columns(without_columns(rows, positions), columns, column_names(X))
    before, after = (getattr(model, method)(table) for table in (rows, shuffled))
    return not (np.array_equal if method == "predict" else np.allclose)(before, after)

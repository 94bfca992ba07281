"""Cross-validate several estimators on the same folds."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from skfair_sampling._core.containers import check_rows, check_target
from skfair_sampling._core.messages import require, suggest
from skfair_sampling._core.related import read_related
from skfair_sampling.evaluation._comparing.entrants import Entrant, make_entrants
from skfair_sampling.evaluation._comparing.folds import Fold, run_fold
from skfair_sampling.evaluation._comparing.intervals import ratio_of_sizes
from skfair_sampling.evaluation._comparing.pooling import Pool, as_frames
from skfair_sampling.evaluation._comparing.result import Comparison
from skfair_sampling.evaluation._comparing.scorers import known_names, read_scoring
from skfair_sampling.evaluation._comparing.splits import outer_splits
from skfair_sampling.exceptions import InputError, InputTypeError
from skfair_sampling.model_selection._inner import Split

_QUIET_SECONDS = 3


def compare(
    estimators: Mapping[str, Any],
    X: Any,
    y: Any,
    *,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    baseline: str | None = None,
    groups: Any = None,
    params: Mapping[str, Any] | None = None,
    verbose: bool = True,
) -> Comparison:
    """Cross-validate named estimators on the same folds, and compare them.

    The scores are those of ``cross_val_score``. Each scorer from
    :mod:`skfair_sampling.metrics` is also applied to the pooled out-of-fold predictions,
    because a mean of per-fold disparities has a floor of noise.

    Parameters
    ----------
    estimators : dict of estimators
        The estimators or pipelines, by name. One whose ``predict`` takes
        ``sensitive_features``, such as fairlearn's ``ThresholdOptimizer``, gets those in
        `params`, or else the columns that the scorers name.
    X, y : array-like of n_rows rows
        The data.
    scoring : str, callable, list or dict, default=None
        As in ``cross_validate``, for example ``fairness_scorers("sex")``.
    cv : int, splitter or iterable, default=None
        As in ``cross_validate``. It is split once, so even unseeded folds are shared. With
        `groups`, a number of folds gives stratified ones that keep related rows together.
    n_jobs : int, default=None
        The number of fits to run at once.
    baseline : str, default=None
        The estimator that differences are taken from. None is the first.
    groups : array-like of shape (n_rows,), default=None
        Marks related rows, such as one patient's. These are not the sensitive groups. They stay
        together in the folds, and in those of tuners and searches inside the estimators. A
        splitter that cuts them is an error.
    params : dict, default=None
        Arguments for ``fit``, as in ``cross_validate``. With metadata routing on,
        ``sample_weight`` also weights the scores. With it on or off, ``sensitive_features``
        reaches every estimator and scorer that asks for it.
    verbose : bool, default=True
        Whether a run of more than a few seconds shows a progress bar.

    Returns
    -------
    Comparison
        The findings, and the scores and their differences with intervals.

    Raises
    ------
    RuntimeError
        If an estimator or scorer fails. It names the estimator and the split.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skfair_sampling.evaluation import compare
    >>> models = {"guess": DummyClassifier(), "bayes": GaussianNB()}
    >>> result = compare(models, *load_iris(return_X_y=True), scoring="accuracy")
    >>> result.differences.round(2)
      estimator    metric  mean   std   low  high  splits
    0     bayes  accuracy  0.62  0.03  0.56  0.68       5
    """
    require("plot", "compare", "pandas", "tqdm")
    import pandas as pd

    if not isinstance(estimators, Mapping) or not estimators:
        raise InputTypeError(
            "estimators must be a dict such as {'plain': model, 'fair': pipeline}; got "
            f"{estimators!r:.80}."
        )
    baseline = next(iter(estimators)) if baseline is None else baseline
    if baseline not in estimators:
        raise InputError(f"There is no estimator {baseline!r}. {suggest(baseline, estimators)}")
    params = {name: value for name, value in (params or {}).items() if value is not None}
    groups = params.get("groups") if groups is None else groups
    n_rows = check_target(X, y, groups=groups, params=params)
    if "sample_weight" in params:
        check_rows(params["sample_weight"], "sample_weight", n_rows)
    draw = np.arange(n_rows) if groups is None else read_related(groups, n_rows).codes
    scoring = read_scoring(scoring)
    entrants = make_entrants(estimators, X, scoring, params, groups)
    classifies = all(entrant.classifies for entrant in entrants)
    splits, how_split = outer_splits(cv, X, y, groups, classifies)
    pool = Pool(X, y, splits, draw, entrants[0].scorings) if classifies else None

    folds = _run_all(entrants, y, splits, n_jobs, verbose)
    scores = [
        (name, number, metric, value)
        for name, of_estimator in folds.items()
        for number, fold in enumerate(of_estimator)
        for metric, value in fold.scores.items()
    ]
    settings = [("Rows", f"{n_rows:,}"), ("Splits", f"{len(splits)}, {how_split}")]
    if "sample_weight" in params:
        weighted = [key for key, of in entrants[0].scorings.items() if "sample_weight" in of[1]]
        settings.append(("Scores that use sample_weight", ", ".join(weighted) or "none"))
    return Comparison(
        scores=pd.DataFrame(scores, columns=["estimator", "split", "metric", "value"]),
        **(pool.frames(folds, baseline) if pool else as_frames()),
        baseline=baseline,
        fit_seconds={name: sum(fold.seconds for fold in of) for name, of in folds.items()},
        _test_to_train=ratio_of_sizes(splits),
        _resampling={name: of[0].resampling for name, of in folds.items() if of[0].resampling},
        _settings=settings + _settings(estimators, scoring),
        _sensitive_columns=pool.sensitive_columns() if pool else (),
        _scorer_names=known_names(scoring, estimators.values()),
    )


def _run_all(
    entrants: list[Entrant], y: Any, splits: list[Split], n_jobs: int | None, verbose: bool
) -> dict[str, list[Fold]]:
    """Run every estimator on every split. `compare` documents `y`, `n_jobs` and `verbose`."""
    from tqdm import tqdm

    # Split by split, so that an estimator that cannot fit fails at the start.
    results = Parallel(n_jobs, return_as="generator")(
        delayed(run_fold)(entrant, y, number, split)
        for number, split in enumerate(splits)
        for entrant in entrants
    )
    n_fits = len(splits) * len(entrants)
    done = list(
        tqdm(results, "compare", n_fits, unit="fit", delay=_QUIET_SECONDS, disable=not verbose)
    )
    return {entrant.name: done[i :: len(entrants)] for i, entrant in enumerate(entrants)}


def _settings(estimators: Mapping[str, Any], scoring: dict[str, Any]) -> list[tuple[str, str]]:
    """Describe the scorers and estimators, with every seed, so that the run can be repeated."""
    by_group = [repr(scorer) for scorer in scoring.values() if getattr(scorer, "by_group", False)]
    settings = [("Scorers of disparity", ", ".join(by_group))] if by_group else []
    for name, estimator in estimators.items():
        params = estimator.get_params().items()
        seeds = [f"{key}={seed}" for key, seed in params if key.endswith("random_state")]
        settings.append((f"Estimator {name}", " ".join(repr(estimator).split())))
        settings.append((f"Seeds of {name}", ", ".join(seeds) or "none"))
    return settings

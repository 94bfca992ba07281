"""Cross-validate several estimators on the same folds."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils.parallel import Parallel, delayed

from skfair_sampling._core.extras import require
from skfair_sampling._core.inputs.containers import check_target
from skfair_sampling._core.inputs.related import read_related
from skfair_sampling._core.outcomes.labels import is_label_lists
from skfair_sampling._core.warn import warn
from skfair_sampling._core.wording import suggest
from skfair_sampling.evaluation._comparing.entrants import make_entrants, split_groups
from skfair_sampling.evaluation._comparing.folds import run_fold
from skfair_sampling.evaluation._comparing.pooling import pool, poolable
from skfair_sampling.evaluation._comparing.result import Comparison
from skfair_sampling.exceptions import InputError, InputTypeError
from skfair_sampling.metrics._decisions import routing_is_on
from skfair_sampling.metrics._scorers import Scorer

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
        As in ``cross_validate``. It is split once, so even unseeded folds are shared.
    n_jobs : int, default=None
        The number of fits to run at once.
    baseline : str, default=None
        The estimator that differences are taken from. None is the first.
    groups : array-like of shape (n_rows,), default=None
        Related rows, for splitters such as ``GroupKFold``. These are not the sensitive
        groups. For estimators with folds of their own, put them in `params` as well.
    params : dict, default=None
        As in ``cross_validate``, for example ``sensitive_features`` with routing on.
    verbose : bool, default=True
        Whether a run of more than a few seconds shows a progress bar.

    Returns
    -------
    Comparison
        Scores, intervals, differences and pooled metrics.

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
    from tqdm import tqdm

    if not isinstance(estimators, Mapping) or not estimators:
        raise InputTypeError(
            "estimators must be a dict such as {'plain': model, 'fair': pipeline}; got "
            f"{estimators!r:.80}."
        )
    baseline = next(iter(estimators)) if baseline is None else baseline
    if baseline not in estimators:
        raise InputError(f"There is no estimator {baseline!r}. {suggest(baseline, estimators)}")
    n_rows = check_target(X, y, groups=groups, params=params)
    if isinstance(scoring, Scorer):
        scoring = {scoring.name: scoring}
    elif isinstance(scoring, str):
        scoring = [scoring]
    groups, params = split_groups(groups, params or {}, cv)
    entrants = make_entrants(estimators, X, scoring, params, groups)
    classifiers = all(entrant.classifies for entrant in entrants)
    # scikit-learn refuses lists of labels. They get plain folds, as their matrix would.
    splitter = check_cv(cv, y, classifier=classifiers and not is_label_lists(y))
    splits = [tuple(map(np.asarray, split)) for split in splitter.split(X, y, groups)]
    _check_splits(splits, cv, groups, n_rows)

    rows = np.concatenate([test for _, test in splits])
    scorers = poolable(scoring, rows, X, params if routing_is_on() else {})

    # Split by split, so that an estimator that cannot fit fails at the start.
    jobs = [(name, i) for i in range(len(splits)) for name in estimators]
    by_name = {entrant.name: entrant for entrant in entrants}
    results = Parallel(n_jobs, return_as="generator")(
        delayed(run_fold)(by_name[name], y, scoring, i, splits[i]) for name, i in jobs
    )
    bar = tqdm(results, "compare", len(jobs), unit="fit", delay=_QUIET_SECONDS, disable=not verbose)
    done = dict(zip(jobs, bar, strict=True))
    folds = {name: [done[name, i] for i in range(len(splits))] for name in estimators}
    scores = [
        (name, i, metric, value)
        for name, own in folds.items()
        for i, fold in enumerate(own)
        for metric, value in fold.scores.items()
    ]
    predictions = {
        name: [f.predictions for f in own if f.predictions] for name, own in folds.items()
    }
    return Comparison(
        scores=pd.DataFrame(scores, columns=["estimator", "split", "metric", "value"]),
        **pool(predictions if classifiers else {}, rows, y, scorers),
        baseline=baseline,
        fit_seconds={name: sum(f.seconds for f in own) for name, own in folds.items()},
        _test_to_train=len(rows) / sum(len(train) for train, _ in splits),
        _resampling={n: own[0].resampling for n, own in folds.items() if own[0].resampling},
        _settings=_settings(estimators, scoring, splitter, len(splits), n_rows),
        _scorer_names=_scorer_names(scoring),
    )


def _check_splits(splits: list[Any], cv: Any, groups: Any, n_rows: int) -> None:
    """Check splits that were given by hand. A splitter says itself that it ignores `groups`."""
    if not splits:
        raise InputError(
            "cv gave no splits. If it is a generator, it was used up: pass the splitter, or a list."
        )
    if groups is not None and isinstance(cv, Iterable):
        codes = read_related(groups, n_rows).codes
        if any(np.isin(codes[test], codes[train]).any() for train, test in splits):
            warn(
                "The splits in cv have related rows on both sides, whatever groups says, so the "
                "scores may be too good. Pass a splitter such as GroupKFold.",
                UserWarning,
            )


def _scorer_names(scoring: Any) -> dict[str, str]:
    """Say which known scorer each key of a dict stands for. An unknown one is ""."""
    named = scoring.items() if isinstance(scoring, Mapping) else ()
    return {
        key: scorer.name
        if isinstance(scorer, Scorer)
        else scorer
        if isinstance(scorer, str)
        else ""
        for key, scorer in named
    }


def _settings(
    estimators: Mapping[str, Any], scoring: Any, splitter: Any, n_splits: int, n_rows: int
) -> list[tuple[str, str]]:
    """Describe the run, with every seed, so that it can be repeated."""
    folds = (
        "given by hand" if hasattr(splitter, "cv") and isinstance(splitter.cv, list) else splitter
    )
    settings = [("Rows", f"{n_rows:,}"), ("Splits", f"{n_splits}, {folds}")]
    for name, scorer in scoring.items() if isinstance(scoring, Mapping) else ():
        if getattr(scorer, "by_group", False):
            settings.append((f"Scorer {name}", repr(scorer)))
    for name, estimator in estimators.items():
        params = estimator.get_params().items()
        seeds = [f"{key}={seed}" for key, seed in params if key.endswith("random_state")]
        settings.append((f"Estimator {name}", " ".join(repr(estimator).split())))
        settings.append((f"Seeds of {name}", ", ".join(seeds) or "none"))
    return settings

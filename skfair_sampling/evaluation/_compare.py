"""Cross-validate several estimators on the same folds.

`compare` decides what each estimator and scorer is given, fits every estimator on every split, and
hands the out-of-fold predictions to `_pooling`. The result and its report are in `_comparison`.
"""

import time
from collections.abc import Iterable, Mapping
from inspect import Parameter, signature
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.metrics import check_scoring
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.parallel import Parallel, delayed

from skfair_sampling._core.containers import (
    as_array,
    check_rows,
    check_target,
    count_rows,
    follow_rows,
    is_pandas,
    take_rows,
)
from skfair_sampling._core.estimators import (
    final_estimator,
    is_wrapper,
    parts_of,
    routing_is_on,
    transformed,
    unwrap,
)
from skfair_sampling._core.labels import read_labels
from skfair_sampling._core.messages import listed, require, suggest
from skfair_sampling._core.parameters import is_int
from skfair_sampling._core.scores import gives_probabilities, with_label_names
from skfair_sampling._core.sensitive import find_columns
from skfair_sampling._report.displays import CellsDisplay, Display, LabelCountsDisplay
from skfair_sampling.classifiers._fitting import (
    SHARED,
    Learner,
    RelatedFolds,
    route,
    routed,
    routing_of,
    rows_for,
)
from skfair_sampling.coverage import CoverageResult
from skfair_sampling.evaluation._comparison import Comparison, ratio_of_sizes
from skfair_sampling.evaluation._pooling import Decisions, OutOfFold, pooled_frames
from skfair_sampling.exceptions import InputError, InputTypeError
from skfair_sampling.metrics._decisions import CachedModel, decides_by_group
from skfair_sampling.metrics._scorers import Scorer, make_fairness_scorer
from skfair_sampling.model_selection._inner import Split, check_folds

_QUIET_SECONDS = 3  # a run that is shorter shows no progress bar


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

    On given folds, the scores are those of ``cross_val_score``. Each scorer from
    :mod:`skfair_sampling.metrics` is also applied to the pooled out-of-fold predictions,
    because a small fold has some gap between groups by chance. It needs the extra ``plot``.

    Parameters
    ----------
    estimators : dict of estimators
        The estimators or pipelines, by name. One whose ``predict`` takes
        ``sensitive_features``, such as fairlearn's ``ThresholdOptimizer``, gets those in
        `params`, or else the columns that the scorers name.
    X, y : array-like of n_rows rows
        The data.
    scoring : str, callable, list or dict, default=None
        As in ``cross_validate``, for example ``fairness_scorers("sex")``. None is the estimators'
        own ``score``, or macro F1 where a row can have several labels. Scorers of a ranking, such
        as ``"roc_auc"``, read a ``FairThresholdClassifier``'s ``unadjusted_scores``.
    cv : int, splitter or iterable, default=None
        A number of folds, or None for 5. These are shuffled, always in the same way, and for
        classifiers stratified. A splitter or a list of splits is used as in ``cross_validate``,
        such as ``TimeSeriesSplit()`` for rows in order of time. It is split once, so even unseeded
        folds are shared.
    n_jobs : int, default=None
        The number of fits to run at once.
    baseline : str, default=None
        The estimator that differences are taken from. None is the first.
    groups : array-like of shape (n_rows,), default=None
        Marks related rows, such as one patient's. These are not the sensitive groups. They stay
        together in the folds, and in the inner folds of searches and of this package's
        classifiers. A splitter that cuts them is an error.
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
    >>> result.differences[["estimator", "metric", "mean"]].round(1)
      estimator    metric  mean
    0     bayes  accuracy   0.6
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
    classifies = all(_classifies(estimator, params) for estimator in estimators.values())
    labels = read_labels(y, unknown=True) if classifies else None
    if scoring is None and labels is not None and labels.is_matrix:
        # A classifier's own score would count only the rows whose labels are all right.
        scoring = make_fairness_scorer("macro_f1")
    scoring = _by_name(scoring)
    candidates = [_prepare(*named, X, scoring, params, groups) for named in estimators.items()]
    _check_all_used(params, groups, candidates)
    check_folds(cv)
    splits = list(RelatedFolds(cv, classifies).split(X, y, groups))
    # This reads the sensitive groups, so that bad ones are refused before anything is fitted.
    tested = OutOfFold(X, y, labels, splits, groups, candidates[0].scorers) if labels else None

    folds = _run_all(candidates, y, splits, n_jobs, verbose)
    scores = [
        (name, number, metric, value)
        for name, of_estimator in folds.items()
        for number, fold in enumerate(of_estimator)
        for metric, value in fold.scores.items()
    ]
    decisions = {name: [fold.decisions for fold in of] for name, of in folds.items()}
    how_split = _describe_folds(cv, classifies, groups)
    settings = [("Rows", f"{n_rows:,}"), ("Splits", f"{len(splits)}, {how_split}")]
    if "sample_weight" in params:
        weighted = [key for key, of in candidates[0].scorers.items() if "sample_weight" in of[1]]
        settings.append(("Scores that use sample_weight", ", ".join(weighted) or "none"))
    return Comparison(
        scores=pd.DataFrame(scores, columns=["estimator", "split", "metric", "value"]),
        **pooled_frames(tested, decisions, baseline),
        baseline=baseline,
        fit_seconds={name: sum(fold.seconds for fold in of) for name, of in folds.items()},
        _test_to_train=ratio_of_sizes(splits),
        _resampling={name: of[0].resampling for name, of in folds.items() if of[0].resampling},
        _settings=settings + _describe_models(estimators, scoring),
        _sensitive_columns=tested.sensitive_columns() if tested else (),
        _scorer_names=_known_names(scoring, estimators.values()),
    )


# What each estimator and scorer is given


class Candidate(NamedTuple):
    """One of the compared estimators, with what it is fitted on and scored by."""

    name: str
    learner: Learner
    X: Any
    classifies: bool
    predict_params: dict[str, Any]  # the sensitive features of all rows, if ``predict`` needs them
    scorers: dict[str, tuple[Any, dict[str, Any]]]  # each with its arguments for all rows


def _by_name(scoring: Any) -> dict[str, Any]:
    """Turn any form of ``scoring`` into a dict by name."""
    if isinstance(scoring, Mapping):
        named = dict(scoring)
    else:
        several = scoring if isinstance(scoring, list | tuple | set) else [scoring]
        named = {_known_name(scorer) or "score": scorer for scorer in several}
        if len(named) < len(several):
            raise InputError(f"scoring has two scorers of one name: {scoring!r}. Pass a dict.")
    if not named:
        raise InputError("scoring is empty. Pass a scorer, or None for the estimators' own score.")
    return named


def _classifies(estimator: Any, params: dict[str, Any]) -> bool:
    """Tell whether an estimator predicts classes. fairlearn's do not say that they do."""
    return (
        is_classifier(estimator)
        or decides_by_group(final_estimator(estimator))
        or ("sensitive_features" in params and _hides_its_arguments(estimator))
    )


def _prepare(
    name: str, estimator: Any, X: Any, scoring: dict[str, Any], params: dict[str, Any], groups: Any
) -> Candidate:
    """Give one estimator, and its scorers, their share of the arguments of `compare`."""
    classifies, predict_params = _classifies(estimator, params), {}
    if decides_by_group(final_estimator(estimator)):
        predict_params["sensitive_features"] = _sensitive_features(name, X, scoring, params)
        if not is_classifier(estimator):
            X = _in_double_precision(X)
    learner = route(
        estimator, {"groups": groups, **params, **predict_params}, classifies=classifies
    )
    if _hides_its_arguments(estimator):
        learner.params.update({key: params[key] for key in SHARED if key in params})
    scorers = {}
    for metric, given in scoring.items():
        if given is None and predict_params:  # ``score`` may not take the groups
            given = "accuracy"
        scorer = check_scoring(estimator, given)
        scorers[metric] = scorer, _scorer_arguments(metric, scorer, params, isinstance(given, str))
    return Candidate(name, learner, X, classifies, predict_params, scorers)


def _sensitive_features(name: str, X: Any, scoring: dict[str, Any], params: dict[str, Any]) -> Any:
    """Find the sensitive features for the estimator `name`, in `params` or by the scorers."""
    if "sensitive_features" in params:
        return params["sensitive_features"]
    for scorer in scoring.values():
        if isinstance(scorer, Scorer) and scorer.sensitive_columns is not None:
            columns = find_columns(X, scorer.sensitive_columns, None)
            return np.stack([as_array(values) for _, values in columns], axis=1, dtype=object)
    raise InputError(
        f"The estimator {name!r} needs the sensitive groups. Pass "
        "params={'sensitive_features': ...}, or scorers that name their columns."
    )


def _in_double_precision(X: Any) -> Any:
    """Fairlearn's ThresholdOptimizer fails on the float32 scores that float32 X gives."""
    if is_pandas(X) and X.ndim == 2:
        return X.astype({name: float for name, kind in X.dtypes.items() if kind == np.float32})
    return X.astype(float) if getattr(X, "dtype", None) == np.float32 else X


def _hides_its_arguments(estimator: Any) -> bool:
    """Tell whether ``fit`` takes any argument and declares none, as fairlearn's reductions do."""
    return _takes_any(estimator.fit) and not isinstance(routing_of(estimator), MetadataRouter)


def _takes_any(function: Any) -> bool:
    return any(p.kind is Parameter.VAR_KEYWORD for p in signature(function).parameters.values())


def _scorer_arguments(
    name: str, scorer: Any, params: Mapping[str, Any], is_by_name: bool
) -> dict[str, Any]:
    """Return the entries of `params` that a scorer gets.

    As in ``cross_validate``, weights are for scoring only if metadata routing is on.

    Parameters
    ----------
    name : str
        What the comparison calls the scorer.
    scorer : callable
        As ``check_scoring`` returns it.
    params : dict
        As in `compare`.
    is_by_name : bool
        Whether the user gave only its name, and so could set no requests on it.
    """
    if not routing_is_on():
        params = {key: value for key, value in params.items() if key != "sample_weight"}
    follows_routing = routing_is_on() and hasattr(scorer, "get_metadata_routing")
    if isinstance(scorer, Scorer) or (follows_routing and not is_by_name):
        return routed(scorer, "score", params)
    accepted = signature(scorer).parameters
    if "sample_weight" in params and "sample_weight" not in accepted and not _takes_any(scorer):
        raise InputError(
            f"params holds sample_weight, but the scorer {name!r} does not take it, so its "
            "scores would be unweighted. Give it the argument sample_weight."
        )
    wanted = ["sample_weight", *accepted.keys() & {"sensitive_features"}]
    return {argument: params[argument] for argument in wanted if argument in params}


def _check_all_used(params: dict[str, Any], groups: Any, candidates: list[Candidate]) -> None:
    """Refuse an entry of `params` that nothing takes. Routing may have given it another name."""
    given = [candidate.learner.params for candidate in candidates]
    given += [arguments for candidate in candidates for _, arguments in candidate.scorers.values()]
    used = {id(groups)} | {id(value) for arguments in given for value in arguments.values()}
    if unused := [name for name, value in params.items() if id(value) not in used]:
        raise InputError(
            f"params holds {listed(unused)}, which no estimator or scorer takes. Check the "
            "spelling, or leave it out."
        )


# Fitting and scoring


class Fold(NamedTuple):
    """What one estimator did on one split."""

    scores: dict[str, float]
    seconds: float
    decisions: Decisions
    resampling: Display | None


def _run_all(
    candidates: list[Candidate], y: Any, splits: list[Split], n_jobs: int | None, verbose: bool
) -> dict[str, list[Fold]]:
    """Run every estimator on every split. `compare` documents `y`, `n_jobs` and `verbose`."""
    from tqdm import tqdm

    # Split by split, so that an estimator that cannot fit fails at the start.
    results = Parallel(n_jobs, return_as="generator")(
        delayed(_run_fold)(candidate, y, number, split)
        for number, split in enumerate(splits)
        for candidate in candidates
    )
    n_fits = len(splits) * len(candidates)
    done = list(
        tqdm(results, "compare", n_fits, unit="fit", delay=_QUIET_SECONDS, disable=not verbose)
    )
    return {candidate.name: done[i :: len(candidates)] for i, candidate in enumerate(candidates)}


def _run_fold(candidate: Candidate, y: Any, number: int, split: Split) -> Fold:
    """Fit and score on the split of that `number`. An error names the estimator and the split."""
    try:
        started = time.perf_counter()
        fitted = candidate.learner.fit(candidate.X, y, split[0])
        seconds = time.perf_counter() - started
        with config_context(enable_metadata_routing=candidate.learner.uses_routing):
            scores, decisions = _score(candidate, fitted, y, number, split)
    except Exception as error:
        raise RuntimeError(
            f"The estimator {candidate.name!r} failed on split {number}: "
            f"{type(error).__name__}: {error}"
        ) from error
    return Fold(scores, seconds, decisions, None if number else _resampling(fitted))


def _score(
    candidate: Candidate, fitted: Any, y: Any, number: int, split: Split
) -> tuple[dict[str, float], Decisions]:
    """Return the scores and the decisions of a `Fold`, asking the model only once for each."""
    (train, test), n_rows = split, count_rows(y, "y")
    X_test = rows_for(candidate.learner.estimator, candidate.X, test, train)
    model, y_test = CachedModel(fitted, X_test), take_rows(y, test)
    _offer_unadjusted_scores(model, fitted)
    scores: dict[str, float] = {}
    decisions: Decisions = {}
    if candidate.classifies:
        needed = follow_rows(candidate.predict_params, test, n_rows)
        # A search would pass on only X.
        decider = getattr(fitted, "best_estimator_", fitted) if needed else fitted
        if "random_state" in signature(decider.predict).parameters:  # fairlearn's decide at random
            needed["random_state"] = number
        decisions[None] = model.answers["predict"] = decider.predict(X_test, **needed)
    for metric, (scorer, arguments) in candidate.scorers.items():
        arguments = follow_rows(arguments, test, n_rows)
        score = scorer(model, X_test, y_test, **arguments)
        scores |= score if isinstance(score, dict) else {metric: score}
        if isinstance(scorer, Scorer) and scorer.selection_rate:
            decisions[metric] = scorer.decide(model, X_test, None, arguments.get("sample_weight"))
    return (
        {metric: float(score) for metric, score in scores.items()},
        {key: with_label_names(own, fitted, y_test) for key, own in decisions.items()},
    )


def _offer_unadjusted_scores(model: CachedModel, fitted: Any) -> None:
    """Let scorers of a ranking read a ``FairThresholdClassifier``'s scores by their usual name.

    The classifier itself has no such method, so that no outer model takes them for its decisions.
    """
    transformers, final = unwrap(fitted, wrappers=False)
    if hasattr(final, "unadjusted_scores"):

        def scores(X: Any) -> Any:
            return final.unadjusted_scores(transformed(X, transformers))

        has_probabilities = gives_probabilities(final.estimator_)
        scores.__name__ = "predict_proba" if has_probabilities else "decision_function"
        setattr(model, scores.__name__, scores)


def _resampling(fitted: Any) -> Display | None:
    """Return what one of our samplers inside `fitted` did."""
    for part in parts_of(fitted, fitted=True):
        if hasattr(part, "cells_"):
            return CellsDisplay(part.cells_)
        if isinstance(result := getattr(part, "result_", None), CoverageResult):
            return LabelCountsDisplay(result.labels, result.available_counts, result.label_counts)
    return None


# What the report says of the run


def _describe_folds(cv: Any, classifies: bool, groups: Any) -> str:
    if cv is None or is_int(cv):
        text = "stratified and shuffled" if classifies else "shuffled"
    else:
        text = repr(cv) if hasattr(cv, "split") else "given as a list"
    return text if groups is None else f"{text}, with related rows kept together"


def _describe_models(
    estimators: Mapping[str, Any], scoring: dict[str, Any]
) -> list[tuple[str, str]]:
    """Describe the scorers and estimators, with every seed, so that the run can be repeated."""
    by_group = [repr(scorer) for scorer in scoring.values() if getattr(scorer, "by_group", False)]
    settings = [("Scorers of disparity", ", ".join(by_group))] if by_group else []
    for name, estimator in estimators.items():
        params = estimator.get_params().items()
        seeds = [f"{key}={seed}" for key, seed in params if key.endswith("random_state")]
        settings.append((f"Estimator {name}", " ".join(repr(estimator).split())))
        settings.append((f"Seeds of {name}", ", ".join(seeds) or "none"))
    return settings


def _known_names(scoring: dict[str, Any], estimators: Iterable[Any]) -> dict[str, str]:
    """Say which known scorer each key stands for. An unknown one is ""."""
    defaults = set(map(_default_score, estimators))
    default = defaults.pop() if len(defaults) == 1 else ""
    return {key: default if given is None else _known_name(given) for key, given in scoring.items()}


def _known_name(scorer: Any) -> str:
    if isinstance(scorer, Scorer):
        return scorer.name
    return scorer if isinstance(scorer, str) else ""


def _default_score(estimator: Any) -> str:
    final = final_estimator(estimator)
    method = getattr(type(final), "score", None)
    if method is ClassifierMixin.score or is_wrapper(final):
        return "accuracy"
    return "r2" if method is RegressorMixin.score else ""

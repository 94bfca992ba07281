"""Decide what each estimator of a comparison is given.

They share one ``params``, but only some of them take related rows or sensitive groups.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring

from skfair_sampling._core.containers import as_array, is_pandas
from skfair_sampling._core.estimators import routing_is_on
from skfair_sampling._core.messages import listed
from skfair_sampling._core.sensitive import find_columns
from skfair_sampling.evaluation._comparing.arguments import (
    SEARCHES,
    asking_for,
    hides_its_arguments,
    names_without_routing,
    requests,
    routed,
    scorer_arguments,
)
from skfair_sampling.exceptions import InputError
from skfair_sampling.metrics._decisions import decides_by_group
from skfair_sampling.metrics._scorers import Scorer

_ONLY_IF_REQUESTED = ("groups", "sensitive_features")


class Scoring(NamedTuple):
    """A scorer, and its arguments for all rows."""

    scorer: Any
    arguments: dict[str, Any]


class Entrant(NamedTuple):
    """An estimator, and what it is fitted on and scored by."""

    name: str
    estimator: Any
    X: Any
    fit_params: dict[str, Any]
    uses_routing: bool  # whether `fit_params` need metadata routing
    predicts_with: Any  # the sensitive features, if its ``predict`` needs them
    classifies: bool
    scorings: dict[str, Scoring]


def make_entrants(
    estimators: Mapping[str, Any],
    X: Any,
    scoring: dict[str, Any],
    params: dict[str, Any],
    groups: Any,
) -> list[Entrant]:
    """Give each estimator and scorer its share of `params`, and refuse what none takes.

    Parameters
    ----------
    estimators, X, params, groups
        As in `compare`.
    scoring : dict
        By name, a scorer or the name of one. None is the estimator's own ``score``.
    """
    entrants = [_entrant(*named, X, scoring, params, groups) for named in estimators.items()]
    given = [entrant.fit_params for entrant in entrants]
    given += [arguments for entrant in entrants for _, arguments in entrant.scorings.values()]
    used = {id(groups)} | {id(value) for arguments in given for value in arguments.values()}
    if unused := [name for name, value in params.items() if id(value) not in used]:
        raise InputError(
            f"params holds {listed(unused)}, which no estimator or scorer takes. Check the "
            "spelling, or leave it out."
        )
    return entrants


def _entrant(
    name: str, estimator: Any, X: Any, scoring: dict[str, Any], params: dict[str, Any], groups: Any
) -> Entrant:
    offered = {"groups": groups, **params} if groups is not None else dict(params)
    features = None
    if decides_by_group(_last_step(estimator)):
        features = params.get("sensitive_features")
        features = _features_of_scorers(name, X, scoring) if features is None else features
        offered["sensitive_features"] = features
        if not is_classifier(estimator):
            X = _in_double_precision(X)
    # fairlearn's post-processors and reductions do not say that they are classifiers.
    is_reduction = "sensitive_features" in params and hides_its_arguments(estimator)
    classifies = is_classifier(estimator) or features is not None or is_reduction
    if optional := [argument for argument in _ONLY_IF_REQUESTED if argument in offered]:
        estimator = asking_for(estimator, optional, classifies)
    fit_params, uses_routing = _fit_arguments(name, estimator, offered)
    if hides_its_arguments(estimator):
        fit_params |= {argument: params[argument] for argument in optional if argument in params}

    scorings = {}
    for metric, given in scoring.items():
        if given is None and features is not None:  # ``score`` may not take the groups
            given = "accuracy"
        scorer = check_scoring(estimator, given)
        arguments = scorer_arguments(metric, scorer, params, isinstance(given, str))
        scorings[metric] = Scoring(scorer, arguments)
    return Entrant(name, estimator, X, fit_params, uses_routing, features, classifies, scorings)


def _fit_arguments(
    name: str, estimator: Any, offered: dict[str, Any]
) -> tuple[dict[str, Any], bool]:
    """Return the arguments of ``fit``, and whether they need metadata routing."""
    others = {key: value for key, value in offered.items() if key not in _ONLY_IF_REQUESTED}
    requested = {
        key: value
        for key, value in offered.items()
        if key not in others and requests(estimator, key)
    }
    if routing_is_on():
        return routed(estimator, "fit", others | requested), True
    names = {key: names_without_routing(estimator, key) for key in requested}
    if None not in names.values():
        return {own: requested[key] for key in names for own in names[key] or ()} | others, False
    if others:
        raise InputError(
            f"Only metadata routing can get {listed(list(requested))} to the inner parts of "
            f"{name!r}, and params also holds {listed(list(others))}. Call "
            "sklearn.set_config(enable_metadata_routing=True), and request those with "
            "set_fit_request."
        )
    return requested, True


def _last_step(estimator: Any) -> Any:
    """Return the model that will predict for an unfitted pipeline or search."""
    if hasattr(estimator, "steps"):
        return _last_step(estimator.steps[-1][1])
    return _last_step(estimator.estimator) if isinstance(estimator, SEARCHES) else estimator


def _features_of_scorers(name: str, X: Any, scoring: dict[str, Any]) -> Any:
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

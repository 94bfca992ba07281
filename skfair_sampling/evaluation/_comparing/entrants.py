"""Decide what each estimator of a comparison is given.

They share one ``params``, but only some of them take related rows or sensitive groups.
"""

from collections.abc import Mapping
from inspect import Parameter, signature
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from skfair_sampling._core.inputs.containers import as_array
from skfair_sampling._core.inputs.frames import is_pandas
from skfair_sampling._core.inputs.sensitive import find_columns
from skfair_sampling._core.warn import warn
from skfair_sampling.exceptions import InputError
from skfair_sampling.metrics._decisions import decides_by_group, routing_is_on
from skfair_sampling.metrics._scorers import Scorer


class Entrant(NamedTuple):
    """An estimator, and what it is fitted on."""

    name: str
    estimator: Any
    X: Any
    params: dict[str, Any]
    predicts_with: Any  # the sensitive features, if its ``predict`` needs them

    @property
    def classifies(self) -> bool:
        """Whether it predicts classes. fairlearn's post-processors do not say so."""
        return is_classifier(self.estimator) or self.predicts_with is not None


def split_groups(groups: Any, params: Mapping[str, Any], cv: Any) -> tuple[Any, dict[str, Any]]:
    """Return the ``groups`` for the splitter, and the parameters for everything else."""
    params = dict(params)
    if routing_is_on() and groups is not None:
        params.setdefault("groups", groups)
    if groups is None and "groups" in params and _splits_by_groups(cv):
        groups = params["groups"] if routing_is_on() else params.pop("groups")
    return groups, params


def _splits_by_groups(cv: Any) -> bool:
    # A splitter from outside scikit-learn cannot say, so it is offered them.
    if not hasattr(cv, "get_metadata_routing"):
        return hasattr(cv, "split")
    return bool(get_routing_for_object(cv).consumes("split", ["groups"]))


def make_entrants(
    estimators: Mapping[str, Any], X: Any, scoring: Any, params: dict[str, Any], splits_by: Any
) -> list[Entrant]:
    """Give each estimator its share of `params`. The splitter got `splits_by` as groups."""
    optional = ["groups"]
    if any(map(decides_by_group, estimators.values())):
        optional.append("sensitive_features")
    entrants = []
    for name, estimator in estimators.items():
        own = {
            n: v for n, v in params.items() if n not in optional or _takes(estimator, scoring, n)
        }
        if decides_by_group(estimator):
            entrants.append(_with_sensitive_features(name, estimator, X, scoring, own))
        else:
            entrants.append(Entrant(name, estimator, X, own, None))
    taken = any("groups" in entrant.params for entrant in entrants)
    if "groups" in params and not taken and params["groups"] is not splits_by:
        warn(
            "params holds groups, but no estimator takes them. To keep related rows in one "
            "fold, pass them as groups, with a splitter such as GroupKFold.",
            UserWarning,
        )
    return entrants


def _takes(estimator: Any, scoring: Any, name: str) -> bool:
    arguments = signature(estimator.fit).parameters
    if name in arguments:
        return True
    if routing_is_on():
        askers = {"fit": estimator, "score": check_scoring(estimator, scoring)}
        return any(get_routing_for_object(own).consumes(m, [name]) for m, own in askers.items())
    takes_any = any(argument.kind is Parameter.VAR_KEYWORD for argument in arguments.values())
    return name == "groups" and takes_any and not isinstance(estimator, Pipeline)


def _with_sensitive_features(
    name: str, estimator: Any, X: Any, scoring: Any, params: dict[str, Any]
) -> Entrant:
    """Set up an estimator whose ``fit`` and ``predict`` both take the sensitive groups."""
    features = params.get("sensitive_features")
    if features is None:
        features = _features_of_scorers(name, X, scoring)
    if routing_is_on() and hasattr(estimator, "set_fit_request"):
        estimator = clone(estimator).set_fit_request(sensitive_features=True)
    if not is_classifier(estimator):
        X = _in_double_precision(X)
    return Entrant(name, estimator, X, params | {"sensitive_features": features}, features)


def _features_of_scorers(name: str, X: Any, scoring: Any) -> Any:
    for scorer in scoring.values() if isinstance(scoring, Mapping) else ():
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

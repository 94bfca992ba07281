"""Find out how an argument with a value for each row reaches an estimator or a scorer."""

from collections.abc import Iterator, Mapping
from inspect import Parameter, signature
from typing import Any

from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from skfair_sampling._core.estimators import routing_is_on
from skfair_sampling._core.parameters import is_int
from skfair_sampling.classifiers._fitting import RelatedFolds
from skfair_sampling.exceptions import InputError
from skfair_sampling.metrics._scorers import Scorer

SEARCHES = GridSearchCV | RandomizedSearchCV


def asking_for(estimator: Any, names: list[str], classifies: bool) -> Any:
    """Return a clone in which every part that can use the arguments `names` requests them.

    A search or other estimator of scikit-learn that has folds of its own would ignore
    ``groups``, so its `cv` is replaced by folds that honour them.
    """
    estimator = clone(estimator)
    with config_context(enable_metadata_routing=True):
        for part in _parts(estimator):
            if "groups" in names and _has_foreign_folds(part):
                given, part.cv = part.cv, RelatedFolds(part.cv, classifies)
                if not requests(part, "groups"):  # it would not pass them to its splitter
                    part.cv = given
            own_requests: Any = getattr(_routing(part), "fit", None)
            for name in names if own_requests and hasattr(part, "predict") else ():
                if own_requests.requests.get(name, False) is None:
                    part.set_fit_request(**{name: True})
        for part in _parts(estimator) if "groups" in names else ():
            if isinstance(part, SEARCHES):
                _check_candidates_get_groups(part)
    return estimator


def _check_candidates_get_groups(search: Any) -> None:
    """Refuse a search whose grid swaps in a tuner. It routes only what its own estimator asks."""
    grid = search.param_grid if isinstance(search, GridSearchCV) else search.param_distributions
    for candidate in _parts(grid):
        has_folds = "cv" in candidate.get_params(deep=False) and requests(candidate, "groups")
        if has_folds and not requests(search.estimator, "groups"):
            raise InputError(
                f"A search has a {type(candidate).__name__} in its grid, which groups cannot "
                "reach, so its folds would cut related rows. Make it part of the search's "
                "estimator, or compare it as an estimator of its own."
            )


def _parts(value: Any) -> Iterator[Any]:
    """Yield an estimator, and every estimator that it will fit."""
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _parts(item)
    elif hasattr(value, "get_params") and not isinstance(value, type | FrozenEstimator):
        yield value
        yield from _parts(value.get_params(deep=False))


def _is_ours(estimator: Any) -> bool:
    return any(cls.__module__.startswith("skfair_sampling.") for cls in type(estimator).__mro__)


def _has_foreign_folds(estimator: Any) -> bool:
    cv = estimator.get_params(deep=False).get("cv", "none")
    makes_folds = cv is None or is_int(cv) or hasattr(cv, "get_n_splits")
    return makes_folds and not _is_ours(estimator) and _routing(estimator) is not None


def _routing(estimator: Any) -> Any:
    try:
        return get_routing_for_object(estimator)
    except NotImplementedError:  # as for AdaBoost
        return None


def requests(estimator: Any, name: str) -> bool:
    """Tell whether metadata routing would hand the argument `name` to some part of a fit."""
    routing = _routing(estimator)
    return routing is not None and bool(routing.consumes("fit", [name]))


def names_without_routing(estimator: Any, name: str) -> list[str] | None:
    """Return what to call an argument so that it reaches every part that requests it.

    The answer is None if only metadata routing can get it there.
    """
    if hasattr(estimator, "steps"):
        found = []
        for step_name, step in estimator.steps:
            inner = names_without_routing(step, name)
            if inner is None:
                return None
            found += [f"{step_name}__{own}" for own in inner]
        return found
    if not requests(estimator, name):
        return []
    inside = list(_parts(estimator))[1:]
    if any(hasattr(part, "predict") and requests(part, name) for part in inside):
        return None
    is_for_splitter = name == "groups" and isinstance(estimator, SEARCHES)
    takes_it = is_for_splitter or _is_ours(estimator) or has_fit_parameter(estimator, name)
    return [name] if takes_it else None


def hides_its_arguments(estimator: Any) -> bool:
    """Tell whether ``fit`` takes any argument and declares none, as fairlearn's reductions do."""
    return _takes_any(estimator.fit) and not isinstance(_routing(estimator), MetadataRouter)


def _takes_any(function: Any) -> bool:
    return any(p.kind is Parameter.VAR_KEYWORD for p in signature(function).parameters.values())


def routed(receiver: Any, method: str, params: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments that metadata routing gives to a method of `receiver`."""
    if not params:
        return {}
    mapping = MethodMapping().add(caller=method, callee=method)
    router = MetadataRouter(owner="compare").add(receiver=receiver, method_mapping=mapping)
    return dict(router.route_params(caller=method, params=params)["receiver"][method])


def scorer_arguments(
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

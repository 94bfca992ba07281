"""Fit a clone of any estimator on some of the rows, with the arguments that its parts read.

The wrappers and `compare` all fit this way. `route` finds out once how each fit argument reaches
its readers, with metadata routing on or off, and the `Learner` that it returns is then fitted on
each fold.
"""

from collections.abc import Iterator, Mapping
from inspect import signature
from itertools import dropwhile
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import BaseCrossValidator, check_cv
from sklearn.multioutput import ClassifierChain
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.containers import count_rows, follow_rows, take_rows
from skfair_sampling._core.estimators import is_search, is_wrapper, parts_of, routing_is_on
from skfair_sampling._core.labels import read_labels
from skfair_sampling._core.parameters import is_int
from skfair_sampling._core.stored import Stored
from skfair_sampling.exceptions import InputError, InputTypeError
from skfair_sampling.model_selection._inner import inner_splits, takes_groups

SHARED = "groups", "sensitive_features"  # fit arguments that any number of parts may read


class Learner(NamedTuple):
    """An unfitted estimator, and the arguments of its ``fit`` on all rows."""

    estimator: Any
    params: dict[str, Any]
    uses_routing: bool | None = None  # whether `params` need metadata routing; None leaves it be

    def fit(self, X: Any, y: Any, rows: IntArray | None = None) -> Any:
        """Return a clone of the estimator, fitted on these `rows` or, by default, on all."""
        params = self.params
        if rows is not None:
            params = follow_rows(params, rows, count_rows(X, "X"))
            X, y = rows_for(self.estimator, X, rows, rows), take_rows(y, rows)
        model = clone(self.estimator)
        with config_context(enable_metadata_routing=self.uses_routing):
            model.fit(X, y, **params)
        return model

    @property
    def weights(self) -> Any:
        """The weights among the arguments that reach the model itself, or None."""
        return self.params.get("sample_weight", self.params.get(weight_name(self.estimator)))


def route(estimator: Any, params: Mapping[str, Any], *, classifies: bool = True) -> Learner:
    """Decide what an estimator's ``fit`` is given, and under which names.

    Parameters
    ----------
    estimator : estimator
        It is not changed.
    params : dict
        ``groups`` and ``sensitive_features`` go to every part that can use them, which may be
        none. With metadata routing on, the others go where they are requested. With it off they
        are passed as they are, but for ``sample_weight``, which goes to a pipeline's last step.
    classifies : bool, default=True
        Whether the folds that are made for ``groups`` are stratified.
    """
    shared = {name: params[name] for name in SHARED if params.get(name) is not None}
    others = {name: value for name, value in params.items() if name not in SHARED}
    # Routing can be turned on for a fit unless other arguments were named without it.
    can_route = routing_is_on() or not others
    if shared:
        can_route = can_route and routing_of(estimator) is not None
        estimator = _asking_for(clone(estimator), list(shared), classifies, can_route)
    requested = {name: value for name, value in shared.items() if requests(estimator, name)}
    if routing_is_on():
        return Learner(estimator, routed(estimator, "fit", others | requested), True)

    names = {name: _names_without_routing(estimator, name) for name in shared}
    if unreachable := [name for name, found in names.items() if found is None]:
        if can_route:
            return Learner(estimator, requested, True)
        raise InputError(
            f"Only metadata routing can get {unreachable[0]} to the inner parts of this "
            f"{type(estimator).__name__}, and fit also got {', '.join(others)}. Call "
            "sklearn.set_config(enable_metadata_routing=True), and request those with "
            "set_fit_request."
        )
    if "sample_weight" in others and (name := weight_name(estimator)) != "sample_weight":
        if name in others:
            raise InputError(f"The model got weights twice, as sample_weight and {name}. Pass one.")
        others[name] = others.pop("sample_weight")
    renamed = {own: shared[name] for name, found in names.items() for own in found or ()}
    return Learner(estimator, renamed | others, False)


def _asking_for(estimator: Any, names: list[str], classifies: bool, can_route: bool) -> Any:
    """Change the estimator, so that every part that can use the arguments `names` requests them.

    An estimator of scikit-learn that has folds of its own would ignore ``groups``, so it gets
    folds that honour them. Unless it is a search, only metadata routing can bring them there.
    Nothing can bring them past a pipeline's sampler, which would leave them on the wrong rows.
    """
    resampled = {id(part) for whole in parts_of(estimator) for part in _after_sampler(whole)}
    with config_context(enable_metadata_routing=True):
        for part in parts_of(estimator):
            can_reach = is_search(part) or (can_route and id(part) not in resampled)
            if "groups" in names and can_reach and _ignores_groups(part):
                given, part.cv = part.cv, RelatedFolds(part.cv, classifies)
                if not (is_search(part) or requests(part, "groups")):  # it keeps them from its cv
                    part.cv = given
            own = getattr(routing_of(part), "fit", None) if hasattr(part, "predict") else None
            for name in names:
                if own is not None and own.requests.get(name, False) is None:
                    part.set_fit_request(**{name: True})
        if "groups" in names:
            for search in filter(is_search, parts_of(estimator)):
                _check_candidates_get_groups(search)
    return estimator


def _after_sampler(estimator: Any) -> Iterator[Any]:
    """Yield the parts of a pipeline from its first sampler on, if it is one and has one."""
    steps = [step for _, step in getattr(estimator, "steps", [])]
    return parts_of(list(dropwhile(lambda step: not hasattr(step, "fit_resample"), steps)))


def _ignores_groups(estimator: Any) -> bool:
    """Tell whether another library's estimator makes folds that may cut related rows."""
    cv = estimator.get_params(deep=False).get("cv", "none")
    cuts = cv is None or is_int(cv) or (hasattr(cv, "get_n_splits") and not takes_groups(cv))
    # To a chain, None means no folds at all.
    return cuts and not (_is_ours(estimator) or isinstance(estimator, ClassifierChain))


def _check_candidates_get_groups(search: Any) -> None:
    """Refuse a search whose grid swaps in a tuner. It routes only what its own estimator asks."""
    grids = [getattr(search, name, None) for name in ("param_grid", "param_distributions")]
    for candidate in parts_of(grids):
        is_tuned = _is_ours(candidate) and requests(candidate, "groups")
        if is_tuned and not requests(search.estimator, "groups"):
            raise InputError(
                f"A search has a {type(candidate).__name__} in its grid, which groups cannot "
                "reach, so its folds would cut related rows. Make it part of the search's "
                "estimator, or compare it as an estimator of its own."
            )


def _names_without_routing(estimator: Any, name: str) -> list[str] | None:
    """Return what to call an argument so that it reaches every part that requests it.

    That is ``["tuner__groups"]`` for a pipeline, and None if only routing can get it there.
    """
    if isinstance(estimator, FrozenEstimator) or hasattr(estimator, "fit_resample"):
        return []  # without routing, a pipeline passes a sampler nothing
    if hasattr(estimator, "steps"):
        found = []
        for step_name, step in estimator.steps:
            inner = _names_without_routing(step, name)
            if inner is None:
                return None
            found += [f"{step_name}__{own}" for own in inner]
        return found
    if is_search(estimator):  # it keeps groups for its own folds, and passes on the rest
        inner = _names_without_routing(estimator.estimator, name)
        if name != "groups":
            return inner
        return None if inner is None or name in inner else [name, *inner]
    if not requests(estimator, name):
        return []
    return [name] if _is_ours(estimator) or has_fit_parameter(estimator, name) else None


def _is_ours(estimator: Any) -> bool:
    return isinstance(estimator, Stored)


def weight_name(estimator: Any) -> str:
    """Name the argument by which weights reach the model itself, with metadata routing off."""
    if isinstance(estimator, FrozenEstimator) or is_wrapper(estimator) or is_search(estimator):
        return weight_name(estimator.estimator)
    if hasattr(estimator, "steps"):
        name, model = estimator.steps[-1]
        return f"{name}__{weight_name(model)}"
    return "sample_weight"


def routing_of(estimator: Any) -> Any:
    """Return an object's metadata routing, or None if it cannot take part in routing."""
    try:
        return get_routing_for_object(estimator)
    except (NotImplementedError, RecursionError):  # as AdaBoost and RidgeClassifierCV raise
        return None


def requests(estimator: Any, name: str, method: str = "fit") -> bool:
    """Tell whether metadata routing would hand the argument `name` to some part of a method."""
    routing = routing_of(estimator)
    return routing is not None and bool(routing.consumes(method, [name]))


def routed(receiver: Any, method: str, params: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments that metadata routing gives to a method of `receiver`."""
    if not params:
        return {}
    mapping = MethodMapping().add(caller=method, callee=method)
    router = MetadataRouter(owner="fit").add(receiver=receiver, method_mapping=mapping)
    return dict(router.route_params(caller=method, params=params)["receiver"][method])


class RelatedFolds(Stored, BaseCrossValidator):
    """The folds that `cv` asks for. They keep related rows together, or it is an error."""

    __metadata_request__split: ClassVar = {"groups": True}

    def __init__(self, cv: Any, stratify: bool) -> None:
        self.cv, self.stratify = cv, stratify

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Any:
        """Yield the training and test rows of each split. The same rows give the same folds."""
        is_stratified = self.stratify and (self.cv is None or is_int(self.cv))
        strata = y if is_stratified else np.zeros(count_rows(X, "X"), dtype=bool)
        labels = read_labels(strata, unknown=True, trusted=True)
        yield from inner_splits(self.cv, labels, groups=groups, random_state=0, X=X, y=y)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of splits."""
        return check_cv(self.cv).get_n_splits(X, y, groups)


def rows_for(estimator: Any, X: Any, rows: IntArray, train: IntArray) -> Any:
    """Return `rows` of X, as the estimator takes them when it learns from the rows `train`."""
    taken = take_rows(X, rows)
    return kernel_columns(taken, train) if takes_kernel(estimator) else taken


def takes_kernel(estimator: Any) -> bool:
    """Tell whether the estimator's X is a precomputed kernel, whose columns are training rows."""
    return get_tags(estimator).input_tags.pairwise


def kernel_columns(X: Any, train: IntArray) -> Any:
    """Return the columns of a kernel that belong to the rows `train`."""
    return (X.tocsr() if sparse.issparse(X) else np.asarray(X))[:, train]


def check_kernel(estimator: Any, X: Any, sensitive_columns: Any = None) -> None:
    """Refuse a kernel to train on that is not square, or is said to hold the groups."""
    if not takes_kernel(estimator):
        return
    shape = np.shape(X)
    if len(shape) != 2 or shape[0] != shape[1]:
        raise InputError(
            f"The estimator takes a precomputed kernel, but X has shape {shape}. Pass a "
            "square matrix, with a row and a column for each training row."
        )
    if sensitive_columns is not None:
        raise InputError(
            f"X is a precomputed kernel, so it has no sensitive_columns={sensitive_columns!r}. "
            "Pass the groups as sensitive_features."
        )


def sampler_arguments(sampler: Any) -> list[str]:
    """Name the arguments that a sampler's ``fit_resample`` takes after X and y."""
    return list(signature(sampler.fit_resample).parameters)[2:]


def check_sampler(sampler: Any) -> None:
    """Refuse what is neither a sampler nor None."""
    if sampler is not None and not hasattr(sampler, "fit_resample"):
        raise InputTypeError(
            f"sampler must have a fit_resample method; got {sampler!r}. Pass a sampler "
            "such as FairerCoverageSampler(), or None."
        )

"""Every use of a private name of scikit-learn, imbalanced-learn, Dask or Keras.

When one of them changes, this is the module to mend.
"""

import sys
from collections.abc import Callable, Iterator
from importlib import import_module
from types import FrameType
from typing import Any, ClassVar, NamedTuple

import numpy as np


class UncheckedSampler:
    """Mixin for a ``BaseSampler`` that overrides ``fit_resample`` and checks its own input.

    imbalanced-learn's checks convert X and refuse multi-label y.
    """

    fit_resample: Callable[..., tuple[Any, Any]]
    _sampling_type = "bypass"
    _parameter_constraints: ClassVar[dict[str, Any]] = {}

    def _fit_resample(self, X: Any, y: Any, **params: Any) -> tuple[Any, Any]:
        return self.fit_resample(X, y, **params)


class ScorerInternals:
    """What scikit-learn reads from a scorer, given the two methods named here."""

    score_decisions: Callable[..., float]
    get_metadata_routing: Callable[..., Any]
    _sign = 1

    def _accept_sample_weight(self) -> bool:
        # GridSearchCV asks this of each scorer in a dict.
        return True

    @property
    def _score_func(self) -> Callable[..., float]:
        # TunedThresholdClassifierCV calls this, with `_kwargs`, at each threshold.
        return self.score_decisions

    @property
    def _kwargs(self) -> dict[str, Any]:
        return {}

    def _get_metadata_request(self) -> Any:
        # In scikit-learn 1.6, TunedThresholdClassifierCV asks for the routing by this name.
        return self.get_metadata_routing()


def empty_partition(collection: Any) -> Any:
    """Return a frame or array with no rows, typed like a Dask collection's partitions."""
    return collection._meta


def keras_has_policy() -> bool:
    """Tell whether Keras has a global dtype policy yet. Its public getter would set one."""
    state = import_module("keras.src.backend.common.global_state")
    return state.get_global_attribute("dtype_policy") is not None


def first_leaf_sizes(boosting: Any) -> Any:
    """Return the training rows in each leaf of histogram boosting's first tree, by rising value."""
    nodes = boosting._predictors[0][0].nodes
    leaves = nodes[nodes["is_leaf"] > 0]
    # Leaves of one value cannot be told apart by the model's scores, so they count as one.
    return np.bincount(np.unique(leaves["value"], return_inverse=True)[1], leaves["count"])


class Resampled(NamedTuple):
    """What the samplers of a running pipeline have done so far."""

    samplers: list[Any]  # fitted, in order
    X: Any  # as the pipeline got it
    y: Any
    steps: list[Any]  # all that have run, the samplers among them
    last_step: Any  # which is being fitted
    X_now: Any  # what that step got
    y_now: Any


def _callers(module: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name and variables of each running function of a module, the innermost first.

    A pipeline tells its steps nothing of each other, nor a cross-validation its estimator of the
    groups. So there is no public way to find out but to look up the call stack. If their code
    changes, nothing is found, and a test fails.
    """
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_globals.get("__name__", "").startswith(module):
            yield frame.f_code.co_name, frame.f_locals
        frame = frame.f_back


def _running_pipelines() -> Iterator[dict[str, Any]]:
    """Yield the variables of each pipeline that is being fitted, and its running ``step``."""
    for method, seen in _callers("imblearn.pipeline"):
        if "cloned_transformer" in seen:  # one of the steps before the last is running
            yield {**seen, "step": seen["cloned_transformer"], "method": "fit_resample"}
        elif "yt" in seen:
            name, step = seen["self"].steps[-1]
            yield {**seen, "name": name, "step": step, "method": method}


def pipeline_around(sampler: Any) -> tuple[list[str], list[tuple[str, Any, dict[str, Any]]]]:
    """Describe the pipeline that is fitting `sampler`. Both lists are empty if there is none.

    Returns
    -------
    dropped : list of str
        The fit arguments that were given for the sampler, and not passed to it.
    later : list of tuple
        The name, the object and the fit arguments of each later step.
    """
    seen = next(_running_pipelines(), None)
    if seen is None or seen["step"] is not sampler:
        return [], []
    routed, steps = seen["routed_params"] or {}, seen["self"].steps

    def arguments(step: str, *methods: str) -> dict[str, Any]:
        given = [item for m in methods for item in routed.get(step, {}).get(m, {}).items()]
        return {name: value for name, value in given if value is not None}

    passed = arguments(seen["name"], seen["method"])
    dropped = [name for name in arguments(seen["name"], "fit") if name not in passed]
    later = steps[[name for name, _ in steps].index(seen["name"]) + 1 :]
    return dropped, [(name, step, arguments(name, "fit", "fit_resample")) for name, step in later]


def resampled_before() -> Resampled | None:
    """Tell an estimator that is being fitted whether a pipeline around it has resampled its rows.

    The estimator may be that pipeline's last step, or inside that step. It is the step itself
    if its X and y are ``X_now`` and ``y_now``.
    """
    for seen in _running_pipelines():
        steps = [step for _, step in seen["self"].steps[:-1]]
        samplers = [step for step in steps if hasattr(step, "fit_resample")]
        if samplers and "yt" in seen:
            now = seen["step"], seen["Xt"], seen["yt"]
            return Resampled(samplers, seen["X"], seen["y"], steps, *now)
    return None


def validated_with_groups() -> Iterator[tuple[str, Any]]:
    """Yield the name and estimator of each running cross-validation that was given ``groups``.

    The estimator of a search is the search itself. A worker process sees none of them.
    """
    for function, seen in _callers("sklearn.model_selection._"):
        splitter = (seen.get("routed_params") or {}).get("splitter", {})
        if splitter.get("split", {}).get("groups") is None:
            continue
        if "self" in seen:
            yield type(seen["self"]).__name__, seen["self"]
        elif "estimator" in seen:
            yield function, seen["estimator"]

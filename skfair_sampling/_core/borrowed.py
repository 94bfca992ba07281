"""Every use of a private name of scikit-learn, imbalanced-learn or Dask.

When one of them changes, this is the module to mend.
"""

import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, ClassVar, NamedTuple

from imblearn.base import BaseSampler
from imblearn.pipeline import Pipeline


class UncheckedSampler(BaseSampler):
    """An imbalanced-learn sampler that overrides ``fit_resample`` and checks its own input.

    imbalanced-learn's checks convert X and refuse multi-label y.
    """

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


class Surroundings(NamedTuple):
    """The running pipeline, as one of its samplers sees it."""

    dropped: list[str]  # fit arguments that were given for the sampler, and not passed to it
    later: list[tuple[str, Any, dict[str, Any]]]  # each later step's name, object and arguments


class Resampled(NamedTuple):
    """What the samplers of a running pipeline have done so far."""

    samplers: list[Any]  # fitted, in order
    X: Any  # as the pipeline got it
    y: Any
    steps: list[Any]  # all that have run, the samplers among them
    X_now: Any  # what the step that is being fitted got
    y_now: Any


def _running_pipelines() -> Iterator[dict[str, Any]]:
    """Yield the variables of each pipeline that is being fitted, the innermost first.

    A pipeline tells its steps nothing of each other, so there is no public way to find out but
    to look up the call stack. If its code changes, nothing is found, and a test fails.
    """
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_globals.get("__name__") == Pipeline.__module__:
            seen = frame.f_locals
            if "cloned_transformer" in seen:  # one of the steps before the last is running
                yield {**seen, "step": seen["cloned_transformer"], "y_now": seen["y"]}
            elif "yt" in seen:
                name, step = seen["self"].steps[-1]
                method = frame.f_code.co_name
                yield {**seen, "name": name, "step": step, "y_now": seen["yt"], "method": method}
        frame = frame.f_back


def pipeline_around(sampler: Any) -> Surroundings:
    """Return the surroundings of `sampler` in the pipeline that is fitting it, if there is one."""
    seen = next(_running_pipelines(), None)
    if seen is None or seen["step"] is not sampler:
        return Surroundings([], [])
    routed, steps = seen["routed_params"] or {}, seen["self"].steps

    def arguments(step: str, *methods: str) -> dict[str, Any]:
        given = [item for m in methods for item in routed.get(step, {}).get(m, {}).items()]
        return {name: value for name, value in given if value is not None}

    passed = arguments(seen["name"], seen.get("method", "fit_resample"))
    position = [name for name, _ in steps].index(seen["name"])
    return Surroundings(
        [name for name in arguments(seen["name"], "fit") if name not in passed],
        [
            (name, step, arguments(name, "fit", "fit_resample"))
            for name, step in steps[position + 1 :]
        ],
    )


def resampled_before() -> Resampled | None:
    """Tell an estimator that is being fitted whether a pipeline around it has resampled its rows.

    The estimator may be that pipeline's last step, or inside that step. It is the step itself
    if its X and y are ``X_now`` and ``y_now``.
    """
    for seen in _running_pipelines():
        steps = [step for _, step in seen["self"].steps[:-1]]
        samplers = [step for step in steps if hasattr(step, "fit_resample")]
        if samplers and "yt" in seen:
            return Resampled(samplers, seen["X"], seen["y"], steps, seen["Xt"], seen["y_now"])
    return None

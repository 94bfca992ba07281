"""Every use of a private name of scikit-learn, imbalanced-learn or Dask.

When one of them changes, this is the module to mend.
"""

import sys
from collections.abc import Callable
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


class PipelineArguments(NamedTuple):
    """The fit arguments of a running pipeline, as one of its samplers sees them."""

    dropped: list[str]  # given for the sampler, and not passed to it
    later: dict[str, dict[str, Any]]  # those of each step after it


def pipeline_arguments(sampler: Any) -> PipelineArguments:
    """Look up the call stack for the pipeline that is fitting `sampler`.

    A pipeline tells its steps nothing of this, so there is no public way to find out.
    If its code changes, nothing is found, and a test fails.
    """
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code is not Pipeline._fit.__code__:
        frame = frame.f_back
    seen = {} if frame is None else frame.f_locals
    routed, step = seen.get("routed_params"), seen.get("name")
    if not routed or seen.get("cloned_transformer") is not sampler:
        return PipelineArguments([], {})
    steps = [name for name, _ in seen["self"].steps]
    given, passed = (routed[step].get(method, {}) for method in ("fit", "fit_resample"))
    return PipelineArguments(
        [name for name, value in given.items() if name not in passed and value is not None],
        {name: routed.get(name, {}).get("fit", {}) for name in steps[steps.index(step) + 1 :]},
    )

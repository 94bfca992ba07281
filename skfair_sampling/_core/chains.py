"""The four chains of estimators that are refused, because they would go wrong in silence.

1. A sampler before one of our tuners, which would tune to a mix of rows that new rows lack.
2. Copies of rows before a search, whose folds would test on copies of their training rows.
3. An argument for each row that would land on other rows, or be dropped.
4. A tuner inside a cross-validation that was given ``groups``, which never reach the tuner.

Any other estimator follows our samplers as it follows imbalanced-learn's.
"""

from typing import Any

import numpy as np
from sklearn.utils.metadata_routing import get_routing_for_object

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.borrowed import pipeline_around, validated_with_groups
from skfair_sampling._core.containers import as_array, per_row_names
from skfair_sampling._core.estimators import is_search, is_tuner, parts_of
from skfair_sampling.exceptions import InputError


def check_later_steps(sampler: Any, rows: IntArray, n_rows: int) -> None:
    """Refuse later steps of the pipeline that would go wrong on the chosen `rows`, of `n_rows`.

    A step whose class sets ``_sees_rows_before_sampling`` finds the chosen rows itself.
    """
    _, later = pipeline_around(sampler)
    if not later or np.array_equal(rows, np.arange(n_rows)):
        return
    for step_name, step, arguments in later:
        if getattr(step, "_sees_rows_before_sampling", False):
            continue
        check_no_tuner(step, sampler)
        check_no_search(step, sampler, rows)
        for argument in per_row_names(arguments, n_rows):
            values = as_array(arguments[argument])
            if values.ndim == 0 or not np.array_equal(values[rows], values):
                raise InputError(
                    f"The pipeline hands {argument} to the step {step_name!r} as it came, but "
                    f"{type(sampler).__name__} has changed the rows, so it would belong to other "
                    "rows. Use ResampledClassifier(sampler, model), which resamples it too."
                )


def check_no_tuner(estimator: Any, sampler: Any) -> None:
    """Refuse an estimator that follows `sampler`, if it is a tuner or holds one."""
    for tuner in filter(is_tuner, parts_of(estimator)):
        name, before = type(tuner).__name__, type(sampler).__name__
        if hasattr(tuner, "strengths"):
            advice = f"{name} resamples by itself, so leave the sampler out."
        elif hasattr(sampler, "strengths"):
            advice = f"Swap the two: {name}({before}(model, ...), ...)."
        else:
            advice = f"Put the sampler inside it: {name}(ResampledClassifier(sampler, model), ...)."
        raise InputError(
            f"{name} would tune on rows that {before} has resampled, so its result would not "
            f"hold on new rows. {advice}"
        )


def check_no_search(estimator: Any, sampler: Any, rows: IntArray) -> None:
    """Refuse an estimator that is a search or holds one, if some of the chosen `rows` repeat."""
    for search in filter(is_search, parts_of(estimator)):
        if np.bincount(rows).max() > 1:
            name = type(search).__name__
            raise InputError(
                f"{type(sampler).__name__} has copied rows, so {name} would test its candidates "
                "on copies of their training rows, and pick one that learns them by heart. Put "
                f"the search outermost, as in {name}(ResampledClassifier(sampler, model), ...)."
            )


def check_arguments_arrived(sampler: Any) -> None:
    """Refuse to run without an argument that was given to the pipeline for this sampler."""
    dropped, _ = pipeline_around(sampler)
    if dropped:
        raise InputError(
            f"The pipeline did not pass {', '.join(dropped)} to {type(sampler).__name__}. Use "
            "ResampledClassifier(sampler, model) in place of the pipeline, or call "
            "sklearn.set_config(enable_metadata_routing=True) and leave out the step's prefix."
        )


def check_groups_arrived(tuner: Any, groups: Any) -> None:
    """Refuse to tune without `groups`, if a cross-validation around `tuner` was given some.

    ``set_fit_request(groups=False)`` is how a user says that they are not meant for the tuner.
    """
    if groups is not None:
        return
    for caller, estimator in validated_with_groups():
        is_inside = any(type(part) is type(tuner) for part in parts_of(estimator))
        if is_inside and get_routing_for_object(tuner).consumes("fit", ["groups"]):
            name = type(tuner).__name__
            raise InputError(
                f"{caller} was given groups, but does not pass them on to the {name} inside. "
                "That would tune on rows that are related to its training rows, and miss its aim "
                "on new ones. Call sklearn.set_config(enable_metadata_routing=True), and then "
                "cross_validate(..., params={'groups': groups}) or search.fit(X, y, "
                f"groups=groups). {name} must be in the search's estimator, not only in its grid."
            )

"""Fit a classifier on a sampler's draw, with weights in place of copies where it takes them."""

from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.containers import (
    as_array,
    count_rows,
    follow_rows,
    per_row_names,
    read_weights,
    take_rows,
)
from skfair_sampling._core.estimators import parts_of, stops_early
from skfair_sampling._core.sampler import check_no_validation
from skfair_sampling._core.scores import final_estimator
from skfair_sampling.classifiers._wrapping.fit_arguments import weight_name
from skfair_sampling.classifiers._wrapping.kernels import rows_for, takes_kernel
from skfair_sampling.exceptions import InputError
from skfair_sampling.metrics._decisions import routing_is_on

_COUNTS = "draw_counts"  # the name under which a pipeline routes the counts to its model


def fit_resampled(
    estimator: Any,
    sampler: Any,
    X: Any,
    y: Any,
    sampler_params: dict[str, Any],
    params: dict[str, Any],
) -> tuple[Any, IntArray | None]:
    """Fit a sampler, and then a clone of the estimator on what it drew.

    Parameters
    ----------
    estimator, sampler
        Both unfitted. The sampler is fitted in place.
    X, y : array-like of n_rows rows
        The rows before sampling.
    sampler_params, params : dict
        The fit arguments of the sampler, and of the estimator.

    Returns
    -------
    model : classifier
    rows : ndarray or None
        The rows of X that the model was given, or None if the sampler made new ones.
    """
    new_X, new_y = sampler.fit_resample(X, y, **sampler_params)
    # With shrinkage, imbalanced-learn's RandomOverSampler adds noise to the rows that it lists.
    if hasattr(sampler, "sample_indices_") and not getattr(sampler, "shrinkage", None):
        return fit_on_draw(estimator, sampler, X, y, sampler.sample_indices_, params)
    n_rows, name = count_rows(X, "X"), type(sampler).__name__
    followers = ["A kernel"] if takes_kernel(estimator) else per_row_names(params, n_rows)
    if followers and not hasattr(sampler, "sample_indices_"):
        raise InputError(
            f"{followers[0]} cannot follow the rows, because {name} has no sample_indices_. "
            "Use a sampler that picks rows and makes no new ones."
        )
    if followers:
        params = follow_rows(params, sampler.sample_indices_, n_rows)
    return clone(estimator).fit(new_X, new_y, **params), None


def fit_on_draw(
    estimator: Any, sampler: Any, X: Any, y: Any, drawn: IntArray, params: dict[str, Any]
) -> tuple[Any, IntArray]:
    """Fit a clone of the estimator on the rows `drawn`, which may repeat.

    A model that holds rows out, as for early stopping, would validate on copies of its training
    rows. So it gets each row once, weighted by its count, or else it is refused. The arguments and
    the result are those of `fit_resampled`.
    """
    model, n_rows = clone(estimator), count_rows(X, "X")
    counts = np.bincount(drawn, minlength=n_rows)
    is_weighted = _takes_weights(model, params)
    if is_weighted and getattr(final_estimator(model), "_sees_rows_before_sampling", False):
        rows: IntArray = np.arange(n_rows)
    elif is_weighted and counts.max() > 1:
        rows = np.flatnonzero(counts)
    else:
        rows, is_weighted = drawn, False
        if counts.max() > 1:
            check_no_validation(model, sampler, len(drawn), params)
    taken = rows_for(model, X, rows, rows), take_rows(y, rows)
    params = follow_rows(params, rows, n_rows)
    if not is_weighted:
        return model.fit(*taken, **params), rows
    for part in parts_of(model):
        # "auto" goes by the number of rows, which must be that of the draw.
        if getattr(part, "early_stopping", None) == "auto" and stops_early(part, len(drawn)):
            part.set_params(early_stopping=True)
    weights = counts.astype(float)
    if _balances_classes(final_estimator(model)):
        # The model would balance the distinct rows, on top of what the draw has done.
        weights[drawn] *= compute_sample_weight("balanced", as_array(take_rows(y, drawn)))
        final_estimator(model).set_params(class_weight=None)
    with config_context(enable_metadata_routing=routing_is_on() and bool(params)):
        return model.fit(*taken, **_with_counts(model, params, weights[rows])), rows


def _takes_weights(estimator: Any, params: dict[str, Any]) -> bool:
    """Tell whether weights can stand for copies, given the estimator's other fit arguments."""
    steps = [step for _, step in getattr(estimator, "steps", [])]
    if steps:  # a later sampler counts rows, and not their weights
        has_sampler = any(hasattr(step, "fit_resample") for step in steps)
        return not has_sampler and _takes_weights(steps[-1], params)
    if hasattr(estimator, "_sees_rows_before_sampling"):
        return True
    is_router = isinstance(get_routing_for_object(estimator), MetadataRouter)
    if is_router and routing_is_on() and params:  # each part would have to ask for the counts
        return False
    parts = [part for part in parts_of(estimator) if hasattr(part, "fit")]
    if any(hasattr(part, "fit_resample") or _balances_classes(part) for part in parts[1:]):
        return False  # they would count the distinct rows
    return all(has_fit_parameter(part, "sample_weight") for part in parts)


def _balances_classes(estimator: Any) -> bool:
    return getattr(estimator, "class_weight", None) in ("balanced", "balanced_subsample")


def _with_counts(model: Any, params: dict[str, Any], counts: FloatArray) -> dict[str, Any]:
    """Return the fit arguments, with the model's weights multiplied by the `counts`."""
    name = weight_name(model)
    if routing_is_on() and hasattr(model, "steps"):
        last = final_estimator(model)
        request = get_routing_for_object(last).fit.requests.get("sample_weight")
        name = "sample_weight" if request is True else request  # an alias, False or None
        if name not in params:
            name = _COUNTS
            last.set_fit_request(sample_weight=name)
    return params | {name: counts * read_weights(params.get(name), len(counts))}

"""The splits that the package makes for itself: in the wrappers, the network and `compare`."""

from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import numpy as np
from sklearn.utils.metadata_routing import get_routing_for_object

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.labels import Labels
from skfair_sampling._core.messages import listed
from skfair_sampling._core.parameters import check_number, is_int, is_real, make_rng
from skfair_sampling._core.related import read_related
from skfair_sampling.exceptions import InputError
from skfair_sampling.model_selection._split import as_fraction, split_labels

Split = tuple[IntArray, IntArray]  # the positions of the training rows and of the test rows
_DEFAULT_FOLDS = 5  # what cv=None means in scikit-learn


def check_folds(cv: Any, *, share: bool = False, prefit: bool = False) -> None:
    """Refuse a `cv` that gives no folds. The flags allow a share to hold out, and "prefit"."""
    if is_int(cv):
        check_number("An int cv", cv, 2, integer=True)
    elif share and is_real(cv):
        check_number("A float cv", cv, 0, 1, exclusive=True)
    elif isinstance(cv, str) or not (
        cv is None or hasattr(cv, "split") or isinstance(cv, Iterable)
    ):
        if prefit and cv == "prefit":
            return
        others = "a share to hold out, " * share + '"prefit", ' * prefit
        raise InputError(
            f"cv must be a number of folds, {others}a splitter or a list of splits; got {cv!r}."
        )


def inner_splits(
    cv: Any,
    labels: Labels,
    *,
    groups: Any = None,
    random_state: Any = None,
    X: Any = None,
    y: Any = None,
    **split_params: Any,
) -> list[Split]:
    """Split the rows as `cv` says. Related rows stay together, or it is an error.

    Parameters
    ----------
    cv : int, float, splitter, iterable or None
        A number of folds (5 for None), or a share to hold out: both are shuffled and stratified.
        In a hold-out, a label that one row or group alone has stays in training.
    labels : Labels
        What to stratify. Nothing warns if a part lacks a label: the caller knows what that means.
    groups : array-like of shape (n_rows,) or None
        The related rows.
    random_state : int, RandomState, Generator or None
        Decides the folds that are made here.
    X, y, **split_params
        For a splitter that the user gave.
    """
    n_rows = len(labels.codes)
    if cv is None or is_real(cv):
        rng = make_rng(random_state)
        if cv is None or is_int(cv):
            n_folds = int(cv or _DEFAULT_FOLDS)
            tests = split_labels(labels, [Fraction(1, n_folds)] * n_folds, rng, groups).indices
        else:
            shares = [1 - as_fraction(cv), as_fraction(cv)]
            tests = split_labels(labels, shares, rng, groups, ranks=[2, 1]).indices[1:]
        return [(np.delete(np.arange(n_rows), test), test) for test in tests]

    if hasattr(cv, "split"):
        if groups is not None and takes_groups(cv):
            split_params["groups"] = groups
        cv = cv.split(X, y, **split_params)
    splits = [(_positions(train), _positions(test)) for train, test in cv]
    if not splits:
        raise InputError(
            "cv gave no splits. If it is a generator, it is used up: pass a list or a splitter."
        )
    if groups is not None:
        _check_not_cut(splits, groups, n_rows)
    return splits


def takes_groups(cv: Any) -> bool:
    """Tell whether a splitter reads ``groups``. One from outside scikit-learn is offered them."""
    if not hasattr(cv, "get_metadata_routing"):
        return hasattr(cv, "split")
    return bool(get_routing_for_object(cv).consumes("split", ["groups"]))


def _positions(rows: Any) -> IntArray:
    rows = np.asarray(rows)
    return np.flatnonzero(rows) if rows.dtype == bool else rows


def _check_not_cut(splits: list[Split], groups: Any, n_rows: int) -> None:
    related = read_related(groups, n_rows)
    for train, test in splits:
        if len(cut := np.intersect1d(related.codes[train], related.codes[test])):
            raise InputError(
                f"cv puts related rows on both sides of a split, for {len(cut):,} of the values "
                f"of groups: {listed([related.names[code] for code in cut])}. Held-out scores "
                "would look too good. Set cv to a number of folds, or to a group splitter such "
                "as MultilabelStratifiedGroupKFold."
            )

"""The inner folds that the wrappers tune on, and what happens when there are none."""

from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold, StratifiedKFold, check_cv
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import has_fit_parameter

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.inputs.containers import check_rows, count_rows, take_rows
from skfair_sampling._core.inputs.parameters import check_number, is_int, is_real, make_rng
from skfair_sampling._core.inputs.related import read_related
from skfair_sampling._core.outcomes.labels import Labels
from skfair_sampling._core.split import hold_out
from skfair_sampling._core.warn import warn
from skfair_sampling._core.wording import listed
from skfair_sampling.classifiers._wrapping.fit_arguments import follow_rows
from skfair_sampling.classifiers._wrapping.kernels import rows_for
from skfair_sampling.exceptions import InputError, InputTypeError, SplitWarning
from skfair_sampling.model_selection import MultilabelStratifiedGroupKFold
from skfair_sampling.model_selection._split import hold_out_groups, split_labels

Split = tuple[IntArray, IntArray]  # the positions of the training rows and of the test rows
_DEFAULT_FOLDS = 5  # what cv=None means in scikit-learn
_TUNING_FOLDS = 3


def is_prefit(cv: Any, estimator: Any) -> bool:
    """Tell whether the estimator is to be used as it is."""
    return (isinstance(cv, str) and cv == "prefit") or isinstance(estimator, FrozenEstimator)


def is_share(cv: Any) -> bool:
    """Tell whether `cv` is a share of the rows to hold out."""
    return is_real(cv) and not is_int(cv)


def check_folds(cv: Any, *, share: bool = False, prefit: bool = False) -> None:
    """Refuse a `cv` that gives no folds. The flags allow a float and "prefit"."""
    if is_int(cv):
        check_number("An int cv", cv, 2, integer=True)
    elif share and is_share(cv):
        check_number("A float cv", cv, 0, 1, exclusive=True)
    elif not (
        prefit and cv == "prefit"
        if isinstance(cv, str)
        else cv is None or hasattr(cv, "split") or isinstance(cv, Iterable)
    ):
        others = ", a share to hold out" * share + ', "prefit"' * prefit
        raise InputError(
            f"cv must be a number of folds{others}, a splitter or a list of splits; got {cv!r}."
        )


def check_jobs(n_jobs: Any) -> None:
    """Refuse an `n_jobs` that is no number of processes."""
    if n_jobs is not None and not (is_int(n_jobs) and n_jobs):
        raise InputError(f"n_jobs must be None, or an int other than 0; got {n_jobs!r}.")


def check_prefit_arguments(estimator: Any, params: dict[str, Any]) -> None:
    """Answer for fit arguments that have nowhere to go, since nothing is split or fitted.

    One that a fit would have taken warns. Any other is a mistake.
    """
    model = estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator
    steps = [step[0] for step in getattr(model, "steps", [])]
    unused = [name for name in params if not name.endswith("__sample_weight")]
    for name in unused:
        taken = name.partition("__")[0] in steps or has_fit_parameter(model, name)
        if name != "groups" and not taken:
            raise InputTypeError(
                f"fit got the argument {name!r}, which nothing takes: the estimator is "
                "already fitted. Check its spelling, or leave it out."
            )
    if unused:
        warn(
            f"The estimator is already fitted, so fit has no use for {listed(unused)}. "
            "Leave that out, or set cv to a number of folds.",
            UserWarning,
        )


def splitter_to_route_to(cv: Any) -> Any:
    """Return the object whose metadata requests stand for those of `cv`.

    The splits that we make ourselves take ``groups``, as a group splitter does.
    """
    return MultilabelStratifiedGroupKFold() if cv is None or is_real(cv) else cv


def make_splits(
    cv: Any,
    X: Any,
    y: Any,
    labels: Labels,
    params: dict[str, Any],
    random_state: Any,
    *,
    shuffle: bool,
) -> list[Split]:
    """Split the rows as `cv` says. Related rows stay together, or a warning says they do not.

    `params` are the splitter's arguments, such as ``groups``. `random_state` decides a
    held-out share and, with `shuffle`, a number of folds; it is then an int.
    """
    groups = params.get("groups")
    if groups is not None:
        check_rows(groups, "groups", len(labels.codes))
    if is_share(cv):
        rng = make_rng(random_state)
        return [
            hold_out(labels, cv, rng)
            if groups is None
            else hold_out_groups(labels, cv, groups, rng)
        ]
    if groups is not None and (cv is None or is_int(cv)):
        return folds_of_groups(labels, cv or _DEFAULT_FOLDS, groups, random_state if shuffle else 0)
    if shuffle and is_int(cv):
        if not labels.is_matrix:
            check_classification_targets(y)
        cv = (KFold if labels.is_matrix else StratifiedKFold)(
            cv, shuffle=True, random_state=random_state
        )
    given = check_cv(cv, y, classifier=True).split(X, y, **params)
    splits = [(_positions(train), _positions(test)) for train, test in given]
    if not splits:
        raise InputError(
            "cv gave no splits. If it is a generator, it is used up: pass a list or a splitter."
        )
    if groups is not None:
        _warn_if_cut(splits, groups)
    return splits


def folds_of_groups(labels: Labels, n_folds: int, groups: Any, seed: int) -> list[Split]:
    """Make stratified folds that keep the rows of each of `groups` together."""
    shares = [Fraction(1, int(n_folds))] * n_folds
    rows, tests = np.arange(len(labels.codes)), split_labels(labels, shares, make_rng(seed), groups)
    return [(np.delete(rows, test), test) for test in tests.indices]


def tuning_folds(rows: IntArray, weights: FloatArray, groups: Any, seed: int) -> list[Split]:
    """Split `rows`, which may repeat, into three. Copies and related rows stay together."""
    units = rows
    if groups is not None:
        units = read_related(groups, count_rows(groups, "groups")).codes[rows]
    weighted = np.unique(units[weights > 0])
    if len(weighted) < _TUNING_FOLDS:
        raise InputError(
            f"There are {len(weighted)} {'rows' if groups is None else 'groups'} to tune on, but "
            f"a rule is judged on {_TUNING_FOLDS} folds of them. Pass more."
        )
    fold_of_unit = np.zeros(units.max() + 1, dtype=np.intp)
    fold_of_unit[weighted] = np.random.default_rng(seed).permutation(len(weighted)) % _TUNING_FOLDS
    fold = fold_of_unit[units]
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(_TUNING_FOLDS)]


def _positions(rows: Any) -> IntArray:
    rows = np.asarray(rows)
    return np.flatnonzero(rows) if rows.dtype == bool else rows


def _warn_if_cut(splits: list[Split], groups: Any) -> None:
    related = read_related(groups, count_rows(groups, "groups"))
    for train, test in splits:
        if len(cut := np.intersect1d(related.codes[train], related.codes[test])):
            warn(
                f"cv puts rows of the same group on both sides of a split, for {len(cut)} of "
                f"the groups: {listed([related.names[code] for code in cut])}. The held-out scores "
                "will look too good. Set cv to a number of folds, or to a group splitter.",
                SplitWarning,
            )
            return


def fit_on(estimator: Any, X: Any, y: Any, rows: IntArray, params: dict[str, Any]) -> Any:
    """Fit a clone of the estimator on some rows, with its per-row arguments cut to match."""
    params = follow_rows(params, rows, count_rows(X, "X"))
    return clone(estimator).fit(rows_for(estimator, X, rows, rows), take_rows(y, rows), **params)

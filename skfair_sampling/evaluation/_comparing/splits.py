"""Make the folds of a comparison, and those of the searches inside its estimators."""

from typing import Any

from sklearn.model_selection import check_cv

from skfair_sampling._core.containers import as_table, count_columns
from skfair_sampling._core.labels import is_label_lists
from skfair_sampling._core.parameters import is_int
from skfair_sampling.classifiers._fitting import RelatedFolds
from skfair_sampling.model_selection._inner import Split, check_folds


def outer_splits(cv: Any, X: Any, y: Any, groups: Any, classifies: bool) -> tuple[list[Split], str]:
    """Split the rows once for all estimators.

    Parameters
    ----------
    cv, X, y, groups
        As in `compare`. With no `groups`, a number of folds means what it does in scikit-learn.
    classifies : bool
        Whether y holds classes or labels, and not numbers to regress on.

    Returns
    -------
    splits : list of pairs
        The training and test rows of each.
    description : str
        How they were made, for the report.
    """
    check_folds(cv)
    if not (cv is None or is_int(cv)):
        description = repr(cv) if hasattr(cv, "split") else "given as a list"
    elif groups is not None:
        description = "stratified and shuffled" if classifies else "shuffled"
    else:
        has_one_class_a_row = not is_label_lists(y) and count_columns(as_table(y)) in (None, 1)
        cv = check_cv(cv, y, classifier=classifies and has_one_class_a_row)
        description = repr(cv)
    if groups is not None:
        description += ", with related rows kept together"
    return list(RelatedFolds(cv, classifies).split(X, y, groups)), description

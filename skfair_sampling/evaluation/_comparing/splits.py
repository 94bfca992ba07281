"""Make the folds of a comparison, and those of the searches inside its estimators."""

from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import BaseCrossValidator, check_cv

from skfair_sampling._core.containers import as_table, count_columns, count_rows
from skfair_sampling._core.labels import Labels, is_label_lists, read_labels
from skfair_sampling._core.parameters import is_int
from skfair_sampling.model_selection._inner import Split, check_folds, inner_splits


class RelatedFolds(BaseCrossValidator):
    """The folds that `cv` asks for. They keep related rows together, or it is an error."""

    __metadata_request__split: ClassVar = {"groups": True}

    def __init__(self, cv: Any, stratify: bool) -> None:
        self.cv, self.stratify = cv, stratify

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Any:
        """Yield the training and test rows of each split. The same rows give the same folds."""
        is_stratified = self.stratify and (self.cv is None or is_int(self.cv))
        labels = read_labels(y, unknown=True, trusted=True) if is_stratified else _one_class(X)
        yield from inner_splits(self.cv, labels, groups=groups, random_state=0, X=X, y=y)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of splits."""
        return check_cv(self.cv).get_n_splits(X, y, groups)


def _one_class(X: Any) -> Labels:
    return read_labels(np.zeros(count_rows(X, "X"), dtype=bool))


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

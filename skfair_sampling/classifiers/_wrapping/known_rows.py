"""Let any classifier learn from a matrix of labels in which some are unknown."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.multioutput import ClassifierChain
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.metaestimators import available_if

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling._core.containers import count_rows
from skfair_sampling._core.labels import read_labels
from skfair_sampling._core.scores import gives_probabilities, own_threshold, scores_of
from skfair_sampling._core.stored import Stored
from skfair_sampling.classifiers._wrapping.base import Wrapper
from skfair_sampling.classifiers._wrapping.held_out import fit_on
from skfair_sampling.classifiers._wrapping.kernels import kernel_columns, takes_kernel
from skfair_sampling.exceptions import InputError


def fitting_known_rows(estimator: Any) -> Any:
    """Return an unfitted `estimator` whose classifier learns each label from its known rows.

    Samplers and the earlier steps of a pipeline still see all rows and all labels, once.
    """
    if getattr(estimator, "_takes_unknown_labels", False):
        return estimator
    if hasattr(estimator, "steps"):
        name, last = estimator.steps[-1]
        return clone(estimator).set_params(**{name: fitting_known_rows(last)})
    if isinstance(estimator, Wrapper):
        return clone(estimator).set_params(estimator=fitting_known_rows(estimator.estimator))
    if isinstance(estimator, ClassifierChain):
        raise InputError(
            "y has unknown labels, but a ClassifierChain needs every label of every row. Use "
            "OneVsRestClassifier, or drop the rows that have an unknown label."
        )
    return KnownRowsClassifier(estimator)


class KnownRowsClassifier(Stored, ClassifierMixin, BaseEstimator):
    """Fit a clone of a classifier for each label, on the rows where that label is known.

    Attributes
    ----------
    estimators_ : list
        Each label's classifier or, if its known rows all agree, their value as a bool.
    """

    _takes_unknown_labels = True

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        """Fit the classifiers to a 0/1 matrix `y`, in which NaN means unknown."""
        labels = read_labels(y, unknown=True, trusted=True)
        positive, unknown = labels.per_row().tocsc(), labels.unknown_per_row()
        unknown = None if unknown is None else unknown.tocsc()
        takes_vector = get_tags(self.estimator).target_tags.single_output
        self.estimators_, self._kernel_rows = [], []
        for label in range(len(labels.names)):
            column, rows = positive[:, [label]].toarray().astype(int), np.arange(labels.shape[0])
            if unknown is not None:
                rows = np.flatnonzero(~unknown[:, [label]].toarray())
            if 0 < column.sum() < len(rows):
                target = column[:, 0] if takes_vector else column
                self.estimators_.append(fit_on(self.estimator, X, target, rows, params))
            else:
                self.estimators_.append(bool(column.any()))
            self._kernel_rows.append(rows if takes_kernel(self.estimator) else None)
        self.classes_ = np.arange(len(labels.names))
        return self

    def _first(self) -> Any:
        """Return a classifier that stands for all: a fitted one, if there is any."""
        fitted = getattr(self, "estimators_", [])
        return next((model for model in fitted if not isinstance(model, bool)), self.estimator)

    @property
    def n_features_in_(self) -> int:
        """The number of columns that `fit` was given."""
        return self._first().n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        """The names of those columns, if all are strings."""
        return self._first().feature_names_in_

    def _scores(self, X: Any) -> FloatArray:
        never = 0.0 if gives_probabilities(self._first()) else -1.0
        columns = []
        for model, rows in zip(self.estimators_, self._kernel_rows, strict=True):
            if isinstance(model, bool):
                columns.append(np.full(count_rows(X, "X"), 1.0 if model else never))
            else:
                inputs = X if rows is None else kernel_columns(X, rows)
                columns.append(scores_of(model, inputs, None)[:, -1])
        return np.column_stack(columns)

    @available_if(lambda self: hasattr(self._first(), "predict_proba"))
    def predict_proba(self, X: Any) -> FloatArray:
        """Return each label's probability, in a column of its own."""
        return self._scores(X)

    @available_if(lambda self: not hasattr(self._first(), "predict_proba"))
    def decision_function(self, X: Any) -> FloatArray:
        """Return each label's decision function, if there are no probabilities."""
        return self._scores(X)

    def predict(self, X: Any) -> Any:
        """Return a 0/1 matrix of labels."""
        return (self._scores(X) >= own_threshold(self._first())).astype(int)

    def get_metadata_routing(self) -> Any:
        """Ask for the fit arguments that the classifier asks for."""
        return get_routing_for_object(self.estimator)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        tags.classifier_tags.multi_label = True
        return tags

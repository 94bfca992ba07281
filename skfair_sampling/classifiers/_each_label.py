"""Let any classifier learn a matrix of labels, by fitting it once for each label."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.metaestimators import available_if

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling._core.containers import count_rows
from skfair_sampling._core.estimators import final_estimator, is_wrapper
from skfair_sampling._core.labels import Labels, read_labels
from skfair_sampling._core.scores import own_threshold, scores_of
from skfair_sampling._core.stored import Stored
from skfair_sampling.classifiers._fitting import Learner, kernel_columns, takes_kernel
from skfair_sampling.exceptions import InputError

# Their tags say truly whether a model takes a matrix. Others often leave the default, which is no.
_TAGGED_LIBRARIES = {"sklearn", "imblearn", "lightgbm", "xgboost"}


def for_labels(estimator: Any, labels: Labels) -> Any:
    """Return an estimator that can learn this matrix of labels: the same one, if that can.

    Otherwise its classifier is fitted for each label, on the rows where that label is known.
    Samplers and the earlier steps of a pipeline still see all rows and all labels, once.
    """
    model = final_estimator(estimator)
    if is_wrapper(model) or hasattr(model, "_takes_unknown_labels"):
        return estimator
    if labels.unknown is None and not _takes_one_label(model):
        return estimator
    if isinstance(model, ClassifierChain):
        raise InputError(
            "y has unknown labels, but a ClassifierChain needs every label of every row. Use "
            "OneVsRestClassifier, or drop the rows that have an unknown label."
        )
    if hasattr(estimator, "steps"):
        name, last = estimator.steps[-1]
        return clone(estimator).set_params(**{name: for_labels(last, labels)})
    return KnownRowsClassifier(estimator)


def _takes_one_label(model: Any) -> bool:
    """Tell whether a model is known to refuse a matrix of labels."""
    library = getattr(getattr(model, "fit", None), "__module__", "").partition(".")[0]
    if library not in _TAGGED_LIBRARIES or isinstance(model, OneVsRestClassifier):
        return False
    tags = get_tags(model)
    return not (tags.target_tags.multi_output or getattr(tags.classifier_tags, "multi_label", True))


class KnownRowsClassifier(Stored, ClassifierMixin, BaseEstimator):
    """Fit a clone of a classifier for each label, on the rows where that label is known.

    Attributes
    ----------
    estimators_ : list
        Each label's classifier or, if its known rows all agree, their value as a bool.
    """

    _takes_unknown_labels = True
    # A model from release 2.0 cuts its scores at 0.5 or 0, and does not ask each label's `predict`.
    _added_attributes: ClassVar = {"_decides_by_scores": True}

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        """Fit the classifiers to a 0/1 matrix `y`, in which NaN means unknown."""
        labels = read_labels(y, unknown=True, trusted=True)
        positive, unknown = labels.per_row().tocsc(), labels.unknown_per_row()
        unknown = None if unknown is None else unknown.tocsc()
        takes_vector = get_tags(self.estimator).target_tags.single_output
        learner = Learner(self.estimator, params)
        self.estimators_, self._kernel_rows = [], []
        for label in range(len(labels.names)):
            column, rows = positive[:, [label]].toarray().astype(int), np.arange(labels.shape[0])
            if unknown is not None:
                rows = np.flatnonzero(~unknown[:, [label]].toarray())
            if 0 < column.sum() < len(rows):
                target = column[:, 0] if takes_vector else column
                self.estimators_.append(learner.fit(X, target, None if unknown is None else rows))
            else:
                self.estimators_.append(bool(column.any()))
            self._kernel_rows.append(rows if takes_kernel(self.estimator) else None)
        self.classes_ = np.arange(len(labels.names))
        self._decides_by_scores = False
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

    def _columns(self, X: Any, answer: Callable[[Any, Any], Any], never: float) -> FloatArray:
        """Stack each label's ``answer(classifier, X)``. A label that no row had gets `never`."""
        columns = []
        for model, rows in zip(self.estimators_, self._kernel_rows, strict=True):
            if isinstance(model, bool):
                columns.append(np.full(count_rows(X, "X"), 1.0 if model else never))
            else:
                columns.append(answer(model, X if rows is None else kernel_columns(X, rows)))
        return np.column_stack(columns)

    @available_if(lambda self: hasattr(self._first(), "predict_proba"))
    def predict_proba(self, X: Any) -> FloatArray:
        """Return each label's probability, in a column of its own."""
        return self._columns(X, lambda model, rows: scores_of(model, rows, None)[:, -1], 0)

    @available_if(lambda self: hasattr(self._first(), "decision_function"))
    def decision_function(self, X: Any) -> FloatArray:
        """Return each label's decision function, in a column of its own."""
        return self._columns(X, lambda model, rows: model.decision_function(rows), -1)

    def predict(self, X: Any) -> Any:
        """Return a 0/1 matrix of labels."""
        if self._decides_by_scores:
            return (scores_of(self, X, None) >= own_threshold(self)).astype(int)
        return self._columns(X, lambda model, rows: model.predict(rows), 0).astype(int)

    def get_metadata_routing(self) -> Any:
        """Ask for the fit arguments that the classifier asks for."""
        return get_routing_for_object(self.estimator)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        tags.classifier_tags.multi_label = True
        return tags

"""What every classifier that wraps another has in common."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.estimators import routing_is_on
from skfair_sampling._core.predictions import read_outcomes
from skfair_sampling._core.scores import with_label_names
from skfair_sampling._core.stored import Stored
from skfair_sampling.classifiers._fitting import SHARED, Learner, kernel_columns, route, routing_of
from skfair_sampling.exceptions import InputError


class Wrapper(Stored, ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Base of classifiers that fit a clone of ``estimator``, and keep it as ``estimator_``."""

    __metadata_request__fit: ClassVar[dict[str, Any]] = {"sample_weight": UNUSED}

    estimator: Any
    estimator_: Any
    # If a kernel was resampled: the columns that the estimator takes, and how many X has.
    _kernel: tuple[IntArray, int] | None = None

    @property
    def classes_(self) -> Any:
        """The classes of the fitted estimator."""
        return self._fitted().classes_

    @property
    def n_features_in_(self) -> int:
        """The number of columns that `fit` was given."""
        return self._fitted().n_features_in_ if self._kernel is None else self._kernel[1]

    @property
    def feature_names_in_(self) -> Any:
        """The names of the columns that the fitted estimator saw, if all are strings."""
        return self._fitted().feature_names_in_

    def predict(self, X: Any) -> Any:
        """Predict with the fitted estimator. No row is resampled.

        Parameters
        ----------
        X : array-like of n_rows rows
            As for the estimator.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_labels)
            Classes, or a 0/1 matrix of labels.
        """
        return self._fitted().predict(self._inputs(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. With several labels, a row is right if all known ones are.

        Parameters
        ----------
        X : array-like of n_rows rows
            As for the estimator.
        y : array-like of shape (n_rows,) or (n_rows, n_labels)
            The truth. Named label columns are matched by name, and unknown labels left out.
        sample_weight : array-like of shape (n_rows,), default=None
            The weight of each row.

        Returns
        -------
        float
            The share of rows that are predicted rightly.
        """
        return self._accuracy(y, self.predict(X), sample_weight)

    def _accuracy(self, y: Any, predicted: Any, sample_weight: Any) -> float:
        if np.ndim(predicted) == 1:
            return float(accuracy_score(y, predicted, sample_weight=sample_weight))
        outcomes = read_outcomes(y, with_label_names(predicted, self, y), sample_weight)
        return float(np.average(~outcomes.wrong, weights=outcomes.checked_weights))

    def _inputs(self, X: Any) -> Any:
        """Return new rows as the fitted estimator takes them."""
        if self._kernel is None:
            return X
        columns, width = self._kernel
        if np.shape(X)[1:] != (width,):
            raise InputError(
                f"X has shape {np.shape(X)}, but a precomputed kernel needs a column for each "
                f"of the {width} rows that fit was given. Pass them all."
            )
        return kernel_columns(X, columns)

    def _fitted(self) -> Any:
        check_is_fitted(self, "estimator_")
        return self.estimator_

    @property
    def _passes_rows_on(self) -> bool:
        """Whether the estimator gets new rows just as they come."""
        return self._kernel is None

    def _learner(self, params: dict[str, Any]) -> Learner:
        """Return the estimator, with its share of the fit arguments."""
        if routing_is_on() and (others := {n: v for n, v in params.items() if n not in SHARED}):
            self.get_metadata_routing().validate_metadata(method="fit", params=others)
        return route(self.estimator, params)

    def _routes_to(self) -> dict[str, tuple[Any, str]]:
        """Name the objects that get arguments from `fit`, and their methods."""
        return {"estimator": (self.estimator, "fit")}

    def _self_request(self) -> Any:
        """Return the metadata that the wrapper itself asks for."""
        return super().get_metadata_routing()

    def get_metadata_routing(self) -> MetadataRouter:
        """Return how fit arguments are routed.

        Returns
        -------
        MetadataRouter
            The routing to the wrapped objects.
        """
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self._self_request())
        for name, (child, method) in self._routes_to().items():
            if (routing := routing_of(child)) is not None:
                mapping = MethodMapping().add(caller="fit", callee=method)
                router.add(method_mapping=mapping, **{name: routing})
        return router

    def __sklearn_tags__(self) -> Any:
        tags, wrapped = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags = wrapped.input_tags
        if wrapped.classifier_tags is not None:
            tags.classifier_tags.multi_label = wrapped.classifier_tags.multi_label
        return tags


def _wrapped_has(method: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(getattr(self, "estimator_", self.estimator), method)


class ScoresMixin:
    """Gives a `Wrapper` the scores of its estimator.

    One whose decisions do not follow from those scores leaves it out, so that no outer estimator
    can read the scores in place of the decisions.
    """

    _fitted: Callable[[], Any]
    _inputs: Callable[[Any], Any]

    @available_if(_wrapped_has("predict_proba"))
    def predict_proba(self, X: Any) -> Any:
        """Return the fitted estimator's probabilities.

        Parameters
        ----------
        X : array-like of n_rows rows
            As for the estimator.

        Returns
        -------
        ndarray or list of ndarray
            As the estimator gives them.
        """
        return self._fitted().predict_proba(self._inputs(X))

    @available_if(_wrapped_has("decision_function"))
    def decision_function(self, X: Any) -> Any:
        """Return the fitted estimator's decision function.

        Parameters
        ----------
        X : array-like of n_rows rows
            As for the estimator.

        Returns
        -------
        ndarray
            As the estimator gives it.
        """
        return self._fitted().decision_function(self._inputs(X))

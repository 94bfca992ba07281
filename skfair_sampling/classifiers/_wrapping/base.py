"""What every classifier that wraps another has in common."""

from collections.abc import Callable, Collection
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.predictions import read_outcomes
from skfair_sampling._core.scores import with_label_names
from skfair_sampling._core.stored import Stored
from skfair_sampling.classifiers._wrapping.fit_arguments import asks_for, names_for, weight_name
from skfair_sampling.classifiers._wrapping.kernels import kernel_columns, takes_kernel
from skfair_sampling.classifiers._wrapping.resampling import fit_resampled
from skfair_sampling.exceptions import InputError
from skfair_sampling.metrics._decisions import routing_is_on

_SHARED = "groups", "sensitive_features"  # fit arguments that several parts may read


def _wrapped_has(method: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(getattr(self, "estimator_", self.estimator), method)


class Wrapper(Stored, ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Base of classifiers whose scores are those of a fitted ``estimator_``."""

    __metadata_request__fit: ClassVar[dict[str, Any]] = {"sample_weight": UNUSED}

    estimator: Any
    estimator_: Any
    # If a kernel was resampled: the columns that the estimator takes, and how many X has.
    _kernel: tuple[IntArray, int] | None = None

    @property
    def _passes_rows_on(self) -> bool:
        """Whether the estimator gets new rows just as they come."""
        return self._kernel is None

    @property
    def _moves_decisions(self) -> bool:
        """Whether `predict` has thresholds of its own, which the scores do not show."""
        return False

    def _fit_resampled(
        self, estimator: Any, sampler: Any, X: Any, y: Any, routed: dict[str, dict[str, Any]]
    ) -> None:
        """Fit `sampler`, and a clone of `estimator` on its draw, with their `routed` arguments."""
        params = routed["sampler"], routed["estimator"]
        self.estimator_, rows = fit_resampled(estimator, sampler, X, y, *params)
        self._kernel = None
        if rows is not None and takes_kernel(estimator):
            self._kernel = rows, np.shape(X)[1]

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

    def _helpers(self) -> dict[str, tuple[Any, str]]:
        """Name the objects beside the estimator that `fit` calls, and their methods."""
        return {}

    def _routes_to(self) -> dict[str, tuple[Any, str]]:
        """Name all the objects that get arguments from `fit`, and their methods."""
        return {"estimator": (self.estimator, "fit"), **self._helpers()}

    def _self_request(self) -> Any:
        """Return the metadata that the wrapper itself asks for."""
        return super().get_metadata_routing()

    def _reads(self, argument: str) -> bool:
        """Tell whether the wrapper, or anything inside it, reads a fit argument."""
        askers = [(self._self_request(), "fit"), *self._helpers().values()]
        return any(asks_for(*asker, argument) for asker in askers) or bool(
            names_for(self.estimator, argument)
        )

    def _route(
        self, params: dict[str, Any], claimed: Collection[str] = (), **offered: Any
    ) -> dict[str, dict[str, Any]]:
        """Share fit arguments between the estimator and the helpers.

        Parameters
        ----------
        params : dict
            With routing on, each goes where it is requested. With it off, they go to the estimator.
        claimed : collection of str
            With routing off, the arguments that go to the sampler instead.
        **offered
            Arguments that the wrapper has used, and which go only to those who read them too.
        """
        offered = {name: value for name, value in offered.items() if value is not None}
        shared = {name: params[name] for name in _SHARED if name in params} | offered
        readers = {name: names_for(self.estimator, name) for name in shared}
        if routing_is_on():
            routes = self._routes_to()
            wanted = [n for n in offered if any(asks_for(*route, n) for route in routes.values())]
            routed = process_routing(self, "fit", **params, **{n: offered[n] for n in wanted})
            return {name: dict(routed[name][method]) for name, (_, method) in routes.items()}
        passed = {key: shared[name] for name, keys in readers.items() for key in keys}
        for name, value in params.items():
            if name == "sample_weight":
                passed[self._free_weight_name(params)] = value
            elif name not in claimed and not readers.get(name):
                passed[name] = value
        return {"estimator": passed, "sampler": {n: params[n] for n in claimed if n in params}}

    def _free_weight_name(self, params: dict[str, Any]) -> str:
        """Name the argument by which ``sample_weight`` reaches the model, unless it is taken."""
        name = weight_name(self.estimator)
        if name != "sample_weight" and name in params:
            raise InputError(f"The model got weights twice, as sample_weight and {name}. Pass one.")
        return name

    def get_metadata_routing(self) -> MetadataRouter:
        """Return how fit arguments are routed.

        Returns
        -------
        MetadataRouter
            The routing to the wrapped objects.
        """
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self._self_request())
        for name, (child, method) in self._routes_to().items():
            mapping = MethodMapping().add(caller="fit", callee=method)
            router.add(method_mapping=mapping, **{name: child})
        return router

    def __sklearn_tags__(self) -> Any:
        tags, wrapped = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags = wrapped.input_tags
        if wrapped.classifier_tags is not None:
            tags.classifier_tags.multi_label = wrapped.classifier_tags.multi_label
        return tags

"""What every classifier that wraps another has in common."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.metrics import accuracy_score
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.inputs.containers import read_weights
from skfair_sampling._core.outcomes.labels import read_labels
from skfair_sampling._core.outcomes.models import learnt_labels, with_label_names
from skfair_sampling._core.outcomes.names import match_labels
from skfair_sampling._core.stored import Stored
from skfair_sampling.classifiers._wrapping.fit_arguments import resample
from skfair_sampling.classifiers._wrapping.kernels import kernel_columns, takes_kernel
from skfair_sampling.exceptions import InputError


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
    def _moves_decisions(self) -> bool:
        """Whether `predict` has thresholds of its own, which the scores do not show."""
        return False

    def _fit_resampled(
        self, sampler: Any, X: Any, y: Any, own: dict[str, Any], params: dict[str, Any]
    ) -> None:
        """Fit `sampler`, if any, with its `own` arguments, and the estimator on its output."""
        kernel = None
        if sampler is not None:
            X, y, params = resample(sampler, X, y, own, params)
        if sampler is not None and takes_kernel(self.estimator):
            if not hasattr(sampler, "sample_indices_"):
                raise InputError(
                    f"A precomputed kernel cannot follow {type(sampler).__name__}, which has "
                    "no sample_indices_. Use a sampler that picks rows and makes no new ones."
                )
            kernel = sampler.sample_indices_, np.shape(X)[1]
            X = kernel_columns(X, sampler.sample_indices_)
        self.estimator_, self._kernel = clone(self.estimator).fit(X, y, **params), kernel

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
            The truth. Named label columns are matched by name.
        sample_weight : array-like of shape (n_rows,), default=None
            The weight of each row.

        Returns
        -------
        float
            The share of rows that are predicted rightly.
        """
        return self._accuracy(y, self.predict(X), sample_weight)

    def _accuracy(self, y: Any, predicted: Any, sample_weight: Any) -> float:
        labels = read_labels(y, unknown=True, trusted=True)
        if learnt_labels(self) is None and labels.unknown is None:
            return float(accuracy_score(y, predicted, sample_weight=sample_weight))
        named = read_labels(with_label_names(predicted, self, y))
        named, labels = match_labels(named, labels, ("the fitted classifier", "y"))
        predicted, y = named.per_row().toarray(), labels.per_row().toarray()
        if (unknown := labels.unknown_per_row()) is not None:
            known = ~unknown.toarray()
            predicted = predicted & known
            sample_weight = read_weights(sample_weight, len(y), "y") * known.any(axis=1)
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    def _helpers(self) -> dict[str, tuple[Any, str]]:
        """Name the objects beside the estimator that `fit` calls, and their methods."""
        return {}

    def _route(
        self, sample_weight: Any, params: dict[str, Any], **claims: Any
    ) -> dict[str, dict[str, Any]]:
        """Share fit arguments between the estimator and the helpers.

        With routing off, each helper takes the names that it `claims`, and the
        estimator gets the rest. It gets ``groups`` as well if its ``fit`` names them.
        """
        if sample_weight is not None:
            params = {**params, "sample_weight": sample_weight}
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **params)
            methods = {"estimator": (self.estimator, "fit"), **self._helpers()}
            return {name: dict(routed[name][m]) for name, (_, m) in methods.items()}
        rest = dict(params)
        shares = {
            helper: {name: rest.pop(name) for name in names if name in rest}
            for helper, names in claims.items()
        }
        if "groups" in params and has_fit_parameter(self.estimator, "groups"):
            rest["groups"] = params["groups"]
        return {"estimator": rest, **shares}

    def _own_request(self) -> Any:
        """Return the metadata that the wrapper itself asks for."""
        return super().get_metadata_routing()

    def get_metadata_routing(self) -> MetadataRouter:
        """Return how fit arguments are routed.

        Returns
        -------
        MetadataRouter
            The routing to the wrapped objects.
        """
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self._own_request())
        methods = {"estimator": (self.estimator, "fit"), **self._helpers()}
        for name, (child, method) in methods.items():
            mapping = MethodMapping().add(caller="fit", callee=method)
            router.add(method_mapping=mapping, **{name: child})
        return router

    def __sklearn_tags__(self) -> Any:
        tags, wrapped = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags = wrapped.input_tags
        if wrapped.classifier_tags is not None:
            tags.classifier_tags.multi_label = wrapped.classifier_tags.multi_label
        return tags

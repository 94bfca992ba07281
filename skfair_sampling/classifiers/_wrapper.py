"""What every classifier that wraps another has in common."""

from collections.abc import Callable
from typing import Any, ClassVar

from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted


def _wrapped_has(method: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(getattr(self, "estimator_", self.estimator), method)


class Wrapper(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Base of classifiers whose scores are those of a fitted ``estimator_``."""

    __metadata_request__fit: ClassVar[dict[str, Any]] = {"sample_weight": UNUSED}

    estimator: Any
    estimator_: Any

    def _fitted(self) -> Any:
        check_is_fitted(self, "estimator_")
        return self.estimator_

    @property
    def classes_(self) -> Any:
        """The classes of the fitted estimator."""
        return self._fitted().classes_

    @property
    def n_features_in_(self) -> int:
        """The number of columns that the fitted estimator saw."""
        return self._fitted().n_features_in_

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
        return self._fitted().predict(X)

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
        return self._fitted().predict_proba(X)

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
        return self._fitted().decision_function(X)

    def _helpers(self) -> dict[str, tuple[Any, str]]:
        """Name the objects beside the estimator that `fit` calls, and their methods."""
        return {}

    def _route(
        self, sample_weight: Any, params: dict[str, Any], **claims: Any
    ) -> dict[str, dict[str, Any]]:
        """Share fit arguments between the estimator and the helpers.

        With routing off, each helper takes the names that it `claims`, and the
        estimator gets the rest.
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
        return {"estimator": rest, **shares}

    def get_metadata_routing(self) -> MetadataRouter:
        """Return how fit arguments are routed.

        Returns
        -------
        MetadataRouter
            The routing to the wrapped objects.
        """
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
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

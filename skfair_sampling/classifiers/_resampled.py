"""A sampler and a classifier as one, with fit arguments that follow their rows."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone

from skfair_sampling._core.inputs.alignment import check_index_order
from skfair_sampling._core.inputs.containers import as_array, check_rows, count_rows, has_rows
from skfair_sampling._core.inputs.frames import given_names
from skfair_sampling._core.outcomes.labels import is_label_lists
from skfair_sampling._core.outcomes.models import learnt_labels
from skfair_sampling.classifiers._wrapping.base import Wrapper
from skfair_sampling.classifiers._wrapping.fit_arguments import (
    check_sampler,
    model_weights,
    sampler_arguments,
)
from skfair_sampling.classifiers._wrapping.kernels import check_kernel


class ResampledClassifier(Wrapper):
    """Resample the training rows, and every per-row fit argument with them.

    A pipeline hands ``sample_weight`` to its last step as it came, so after a sampler
    the weights belong to other rows, often with no error. This class indexes them by
    the sampler's ``sample_indices_``.

    Parameters
    ----------
    sampler : sampler or None
        Anything with ``fit_resample``. None resamples nothing, as a baseline in a grid.
    estimator : classifier
        The classifier or pipeline to fit on the resampled rows.

    Attributes
    ----------
    sampler_ : sampler or None
        The fitted clone of `sampler`.
    estimator_ : classifier
        The fitted clone of `estimator`.
    label_names_ : list or None
        The names of the labels, if the estimator kept them or the columns of y had any.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from skfair_sampling import FairerCoverageSampler, ResampledClassifier
    >>> X, y, weights = [[0], [1], [2], [3]], [0, 0, 0, 1], [1, 1, 1, 3]
    >>> model = ResampledClassifier(FairerCoverageSampler(k=2), DummyClassifier())
    >>> model.fit(X, y, sample_weight=weights).estimator_.class_prior_
    array([0.25, 0.75])
    """

    _added_attributes: ClassVar = {"label_names_": None}

    def __init__(self, sampler: Any, estimator: Any) -> None:
        self.sampler = sampler
        self.estimator = estimator

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Resample, then fit the estimator.

        Parameters
        ----------
        X, y : array-like of n_rows rows
            The training data.
        sample_weight : array-like of shape (n_rows,), default=None
            Weights for the estimator. A sampler that takes weights, as ``DEMVSampler``
            does, gets those that the estimator gets, a ``step__sample_weight`` too.
        **params : dict
            With metadata routing on, each goes where it is requested. With it off,
            those that the sampler takes, such as ``sensitive_features``, go to it and
            the rest to the estimator. Whatever has n_rows entries follows its rows,
            except validation data (``*_val`` and ``eval_*``).

        Returns
        -------
        self
            The fitted classifier.
        """
        check_sampler(self.sampler)
        if self.sampler is not None:
            check_kernel(self.estimator, X, getattr(self.sampler, "sensitive_columns", None))
        if sample_weight is not None:
            check_rows(sample_weight, "sample_weight", count_rows(X, "X"))
        check_index_order(X=X, sample_weight=sample_weight)
        sampler = None if self.sampler is None else clone(self.sampler)
        claimed = [] if sampler is None else sampler_arguments(sampler)
        routed = self._route(sample_weight, params, sampler=set(claimed) - {"sample_weight"})
        own = routed.get("sampler", {})
        if "sample_weight" in claimed:
            own = {"sample_weight": model_weights(routed["estimator"])} | own
        try:
            self._fit_resampled(sampler, X, y, own, routed["estimator"])
        except ValueError as error:
            if has_rows(y) and is_label_lists(y):
                error.add_note(
                    "y holds lists of labels, which scikit-learn's own classifiers do not take. "
                    "For those, pass a 0/1 matrix, as MultiLabelBinarizer makes."
                )
            raise
        self.sampler_ = sampler
        self.label_names_ = learnt_labels(self.estimator_) or _label_names(y)
        return self

    def _helpers(self) -> dict[str, tuple[Any, str]]:
        return {} if self.sampler is None else {"sampler": (self.sampler, "fit_resample")}


def _label_names(y: Any) -> list[str] | None:
    """Name the columns of y, if they are labels and not several outputs of other classes."""
    names = given_names(y)
    return names if names and len(names) > 1 and np.isin(as_array(y), (0, 1)).all() else None

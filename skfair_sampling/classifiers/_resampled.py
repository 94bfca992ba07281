"""A sampler and a classifier as one, with fit arguments that follow their rows."""

from typing import Any, ClassVar, Self

from sklearn.base import clone

from skfair_sampling._core.containers import (
    as_table,
    check_rows,
    check_target,
    count_columns,
    given_names,
)
from skfair_sampling._core.labels import (
    Labels,
    check_plausible,
    is_label_lists,
    read_labels,
)
from skfair_sampling._core.sampler import check_no_tuner
from skfair_sampling._core.scores import learnt_labels
from skfair_sampling.classifiers._wrapping.base import Wrapper
from skfair_sampling.classifiers._wrapping.fit_arguments import (
    asks_for,
    check_sampler,
    model_weights,
    names_for,
    sampler_arguments,
)
from skfair_sampling.classifiers._wrapping.kernels import check_kernel
from skfair_sampling.classifiers._wrapping.known_rows import fitting_known_rows
from skfair_sampling.exceptions import InputError


class ResampledClassifier(Wrapper):
    """Resample the training rows, and every per-row fit argument with them.

    A pipeline cannot do that: it hands ``sample_weight`` to its last step as it came.

    Where the sampler copies rows, a model that takes ``sample_weight`` gets each drawn row once,
    weighted by its count. So a model that stops early never validates on a copy of a training
    row. Other models get the copies, and are refused if they would validate on them.

    Parameters
    ----------
    sampler : sampler or None
        Anything with ``fit_resample``. None resamples nothing, as a baseline in a grid.
    estimator : classifier
        The classifier or pipeline to fit on the resampled rows. A tuner, such as
        :class:`PerLabelThresholdClassifier`, goes around this class and not inside it.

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
            The training data. NaN in a matrix of labels means that the label is not known.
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
        given = {"sample_weight": sample_weight, **params}
        params = {name: value for name, value in given.items() if value is not None}
        n_rows = check_target(X, y, **params)
        if sample_weight is not None:
            check_rows(sample_weight, "sample_weight", n_rows)
        labels = _read_label_matrix(y)
        has_unknown = labels is not None and labels.unknown is not None
        model = fitting_known_rows(self.estimator) if has_unknown else self.estimator
        try:
            self._fit(model, X, y, params)
        except ValueError as error:
            if is_label_lists(y):
                error.add_note(
                    "y holds lists of labels, which scikit-learn's own classifiers do not take. "
                    "For those, pass a 0/1 matrix, as MultiLabelBinarizer makes."
                )
            raise
        self.label_names_ = learnt_labels(self.estimator_) or (given_names(y) if labels else None)
        return self

    def _fit(self, model: Any, X: Any, y: Any, params: dict[str, Any]) -> None:
        """Fit the sampler and `model`, which is the estimator as it takes this y."""
        if self.sampler is None:
            self.estimator_ = clone(model).fit(X, y, **self._route(params)["estimator"])
            self.sampler_ = self._kernel = None
            return
        check_no_tuner(model, self.sampler)
        check_kernel(model, X, getattr(self.sampler, "sensitive_columns", None))
        sampler, arguments = clone(self.sampler), set(sampler_arguments(self.sampler))
        claimed = arguments - {"sample_weight"}
        is_for_model = "groups" in params and names_for(model, "groups")
        if is_for_model and not asks_for(sampler, "fit_resample", "groups"):
            claimed.discard("groups")
        routed = self._route(params, claimed)
        if "sample_weight" in arguments:
            routed["sampler"].setdefault("sample_weight", model_weights(model, routed["estimator"]))
        self._fit_resampled(model, sampler, X, y, routed)
        self.sampler_ = sampler

    def _helpers(self) -> dict[str, tuple[Any, str]]:
        return {} if self.sampler is None else {"sampler": (self.sampler, "fit_resample")}


def _read_label_matrix(y: Any) -> Labels | None:
    """Read y if it is a matrix of labels. What else it may be is the estimator's business."""
    if (count_columns(as_table(y)) or 0) < 2:
        return None
    try:
        labels = read_labels(y, unknown=True, trusted=True)
    except InputError:  # such as several outputs, with classes other than 0 and 1
        return None
    check_plausible(labels, y, "y", len(labels.codes))
    return labels

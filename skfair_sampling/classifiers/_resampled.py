"""A sampler and a classifier as one, with fit arguments that follow their rows."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.validation import has_fit_parameter

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.chains import check_no_search, check_no_tuner
from skfair_sampling._core.containers import (
    as_table,
    check_rows,
    check_target,
    count_columns,
    count_rows,
    follow_rows,
    given_names,
    per_row_names,
    read_weights,
)
from skfair_sampling._core.estimators import final_estimator, parts_of, routing_is_on
from skfair_sampling._core.labels import Labels, check_plausible, is_label_lists, read_labels
from skfair_sampling._core.scores import learnt_labels
from skfair_sampling.classifiers._each_label import KnownRowsClassifier, for_labels
from skfair_sampling.classifiers._fitting import (
    SHARED,
    Learner,
    check_kernel,
    check_sampler,
    requests,
    routed,
    routing_of,
    sampler_arguments,
    takes_kernel,
    weight_name,
)
from skfair_sampling.classifiers._wrapper import ScoresMixin, Wrapper
from skfair_sampling.exceptions import InputError, InputTypeError

_EARLY_STOPPING_ROWS = 10_000  # above this, early_stopping="auto" means True in scikit-learn
_COUNTS = "draw_counts"  # the name under which a pipeline routes the counts to its model


class ResampledClassifier(ScoresMixin, Wrapper):
    """Resample the training rows, and every per-row fit argument with them.

    A pipeline cannot do that: it hands ``sample_weight`` to its last step as it came.

    The model is the one that the resampled rows give, copies included. The exception is a model
    that holds rows out, to stop early or for its own folds. If it takes ``sample_weight``, it gets
    each drawn row once, weighted by its count, and so never validates on a copy of a training row.
    That is not done if the model balances the classes by their numbers of rows, as with
    ``class_weight="balanced"``, if `estimator` has a sampler of its own, or if `sampler` makes new
    rows, as ``SMOTE`` does.

    Parameters
    ----------
    sampler : sampler or None
        Anything with ``fit_resample``. None resamples nothing, as a baseline in a grid.
    estimator : classifier
        The classifier or pipeline to fit on the resampled rows. One that takes no matrix of
        labels is fitted for each label. A search, or a :class:`PerLabelThresholdClassifier`,
        goes around this class and not inside it.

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
        learner, of_sampler = self._share_out(params)
        if labels is not None:
            learner = learner._replace(estimator=for_labels(learner.estimator, labels))
        sampler = None if self.sampler is None else clone(self.sampler)
        try:
            self.estimator_, self._kernel = fit_resampled(learner, sampler, X, y, of_sampler)
        except ValueError as error:
            if is_label_lists(y):
                error.add_note(
                    "y holds lists of labels, which scikit-learn's own classifiers do not take. "
                    "For those, pass a 0/1 matrix, as MultiLabelBinarizer makes."
                )
            raise
        self.sampler_ = sampler
        self.label_names_ = learnt_labels(self.estimator_) or (given_names(y) if labels else None)
        return self

    def _share_out(self, params: dict[str, Any]) -> tuple[Learner, dict[str, Any]]:
        """Return the estimator with its fit arguments, and the arguments of the sampler."""
        arguments = [] if self.sampler is None else sampler_arguments(self.sampler)
        if routing_is_on():
            learner = self._learner(params)
            of_sampler = routed(self.sampler, "fit_resample", params) if arguments else {}
        else:
            of_sampler = {
                n: v for n, v in params.items() if n in arguments and n != "sample_weight"
            }
            others = {n: v for n, v in params.items() if n not in of_sampler or n in SHARED}
            learner = self._learner(others)
        for name in params.keys() & SHARED:
            if any(value is params[name] for value in learner.params.values()):
                if not requests(self.sampler, name, "fit_resample"):  # it is meant for the model
                    of_sampler.pop(name, None)
            elif not any(value is params[name] for value in of_sampler.values()):
                raise InputTypeError(
                    f"fit got {name}, which neither the sampler nor the estimator takes. Leave "
                    "it out."
                )
        if "sample_weight" in arguments:
            of_sampler.setdefault("sample_weight", learner.weights)
        return learner, of_sampler

    def _routes_to(self) -> dict[str, tuple[Any, str]]:
        sampler = {} if self.sampler is None else {"sampler": (self.sampler, "fit_resample")}
        return super()._routes_to() | sampler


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


def fit_resampled(
    learner: Learner, sampler: Any, X: Any, y: Any, sampler_params: dict[str, Any]
) -> tuple[Any, tuple[IntArray, int] | None]:
    """Fit a sampler in place, and then the learner on what it drew.

    Parameters
    ----------
    learner : Learner
        The estimator, with its fit arguments for the rows before sampling.
    sampler : sampler or None
        None resamples nothing.
    X, y : array-like of n_rows rows
        The rows before sampling.
    sampler_params : dict
        The arguments of the sampler's ``fit_resample``.

    Returns
    -------
    model : classifier
    kernel : tuple or None
        If X is a precomputed kernel: the columns that the model takes, and how many X has.
    """
    if sampler is None:
        return learner.fit(X, y), None
    check_no_tuner(learner.estimator, sampler)
    check_kernel(learner.estimator, X, getattr(sampler, "sensitive_columns", None))
    is_kernel, n_rows = takes_kernel(learner.estimator), count_rows(X, "X")
    new_X, new_y = sampler.fit_resample(X, y, **sampler_params)
    drawn = getattr(sampler, "sample_indices_", None)
    # With shrinkage, imbalanced-learn's RandomOverSampler adds noise to the rows that it lists.
    if drawn is not None and not getattr(sampler, "shrinkage", None):
        model, rows = fit_on_draw(learner, sampler, X, y, drawn)
        return model, (rows, n_rows) if is_kernel else None
    if followers := ["A kernel"] if is_kernel else per_row_names(learner.params, n_rows):
        if drawn is None:
            raise InputError(
                f"{followers[0]} cannot follow the rows, because {type(sampler).__name__} has no "
                "sample_indices_. Use a sampler that picks rows and makes no new ones."
            )
        learner = learner._replace(params=follow_rows(learner.params, drawn, n_rows))
    return learner.fit(new_X, new_y), None


def fit_on_draw(
    learner: Learner, sampler: Any, X: Any, y: Any, drawn: IntArray
) -> tuple[Any, IntArray]:
    """Fit the learner on the rows that `sampler` has `drawn`, and say which rows it was given.

    A model that holds rows out would validate on copies of its training rows. If it can, it gets
    each row once instead, weighted by its count. Any other model gets the copies, since weights
    would give another model: a forest's bootstrap and a leaf's least size both count rows.
    """
    check_no_search(learner.estimator, sampler, drawn)
    counts = np.bincount(drawn, minlength=count_rows(X, "X"))
    model = final_estimator(learner.estimator)
    sees_all = getattr(model, "_sees_rows_before_sampling", False)
    validates = counts.max() > 1 and any(_validates(part, len(drawn)) for part in parts_of(model))
    if not ((sees_all or validates) and _takes_counts(learner)):
        return learner.fit(X, y, drawn), drawn
    estimator = clone(learner.estimator)
    for part in parts_of(estimator):
        # "auto" goes by the number of rows, which must be that of the draw.
        if getattr(part, "early_stopping", None) == "auto" and _validates(part, len(drawn)):
            part.set_params(early_stopping=True)
    rows = np.arange(len(counts)) if sees_all else np.flatnonzero(counts)
    return _weighted(learner._replace(estimator=estimator), counts).fit(X, y, rows), rows


def _validates(model: Any, n_rows: int) -> bool:
    """Tell whether a model holds out some of its rows, for its own folds or to stop early."""
    if "cv" in vars(model):
        return hasattr(model, "predict")
    if getattr(model, "validation_fraction", None) is None:
        return False
    stops = getattr(model, "early_stopping", getattr(model, "n_iter_no_change", None))
    return n_rows > _EARLY_STOPPING_ROWS if stops == "auto" else bool(stops)


def _takes_counts(learner: Learner) -> bool:
    """Tell whether the learner's model takes weights, and treats them as it would copies."""
    model = final_estimator(learner.estimator)
    if any(hasattr(step, "fit_resample") for _, step in getattr(learner.estimator, "steps", [])):
        return False  # a later sampler counts rows, and not their weights
    if hasattr(model, "_sees_rows_before_sampling"):
        return True
    if any(name.endswith("X_val") for name in learner.params):
        return False  # it validates on those rows instead
    if learner.uses_routing and learner.params and isinstance(routing_of(model), MetadataRouter):
        return False  # each of its parts would have to ask for the counts
    return all(
        has_fit_parameter(part, "sample_weight") and not _balances_classes(part)
        for part in parts_of(model)
        if hasattr(part, "fit") and not isinstance(part, KnownRowsClassifier)
    )


def _balances_classes(model: Any) -> bool:
    """Tell whether a model evens out the classes by their numbers of rows, whatever they weigh."""
    is_weighting = str(getattr(model, "class_weight", None)).startswith("balanced")
    is_sampling = hasattr(model, "sampling_strategy")
    return is_weighting or is_sampling or getattr(model, "is_unbalance", False)


def _weighted(learner: Learner, counts: IntArray) -> Learner:
    """Return the learner with its model's weights multiplied by `counts`. It may be changed."""
    estimator, params, _ = learner
    name, uses_routing = weight_name(estimator), bool(learner.uses_routing and params)
    if uses_routing and hasattr(estimator, "steps"):
        model = final_estimator(estimator)
        alias = routing_of(model).fit.requests.get("sample_weight")  # True, a name, False or None
        name = "sample_weight" if alias is True else alias
        if name not in params:
            name = _COUNTS
            with config_context(enable_metadata_routing=True):
                is_per_label = isinstance(model, KnownRowsClassifier)
                (model.estimator if is_per_label else model).set_fit_request(sample_weight=name)
    weights = counts * read_weights(params.get(name), len(counts))
    return Learner(estimator, params | {name: weights}, uses_routing)

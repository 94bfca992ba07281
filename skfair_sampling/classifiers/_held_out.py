"""Scores of rows that the model did not learn from, which is what the tuners tune on."""

from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils.parallel import Parallel, delayed

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray
from skfair_sampling._core.borrowed import resampled_before
from skfair_sampling._core.chains import check_groups_arrived, check_no_tuner
from skfair_sampling._core.containers import as_table, count_columns, read_weights
from skfair_sampling._core.estimators import routing_is_on, transformed, unwrap
from skfair_sampling._core.labels import Labels, read_labels
from skfair_sampling._core.parameters import check_seed, is_int
from skfair_sampling._core.predictions import in_order_of
from skfair_sampling._core.related import read_related
from skfair_sampling._core.scores import check_finite, learnt_labels, scores_of
from skfair_sampling.classifiers._each_label import for_labels
from skfair_sampling.classifiers._fitting import (
    Learner,
    check_kernel,
    routed,
    rows_for,
    weight_name,
)
from skfair_sampling.classifiers._prefit import check_label_order, check_new_rows
from skfair_sampling.classifiers._wrapper import Wrapper
from skfair_sampling.exceptions import InputError, InputTypeError
from skfair_sampling.model_selection._inner import Split, inner_splits


class Folds(NamedTuple):
    """The inner splits of a tuner, and what its fit arguments say of the rows."""

    splits: list[Split]
    learner: Learner  # the estimator, and its fit arguments for all rows
    weights: FloatArray  # (n_rows,): what each row of X counts for in tuning
    rows: IntArray  # the test rows of each split in turn; a row repeats if test folds overlap
    clusters: IntArray | None  # for each of `rows`, its cluster; None if all are independent


class Scored(NamedTuple):
    """Held-out scores beside the truth, with a column for each class or label."""

    estimator: Any  # fitted, and ready for new rows
    splits: list[Split]  # whose test rows were scored; none if the estimator came fitted
    rows: IntArray  # (n,): their positions in X
    labels: Labels  # of those rows, with the columns in the estimator's order
    truth: BoolArray  # (n, n_columns)
    scores: FloatArray  # (n, n_columns)
    decisions: IntArray | None  # the estimator's own, as `decisions_of` gives them
    weights: FloatArray  # (n,)
    clusters: IntArray | None  # as in `Folds`

    @property
    def label_names(self) -> list[Any] | None:
        """The names of the columns, if they are labels with names of their own."""
        return self.labels.names if self.labels.is_named else None


class Tuner(Wrapper):
    """Base of wrappers that choose something on rows that the estimator did not learn from."""

    __metadata_request__fit: ClassVar = {"groups": True}
    _tunes = True

    cv: Any
    n_jobs: int | None
    random_state: Any

    def _check_tuner(self) -> None:
        """Refuse a wrong `n_jobs` or `random_state`."""
        if self.n_jobs is not None and not (is_int(self.n_jobs) and self.n_jobs):
            raise InputError(f"n_jobs must be None, or an int other than 0; got {self.n_jobs!r}.")
        check_seed(self.random_state)

    def _score_held_out(
        self,
        X: Any,
        y: Any,
        labels: Labels,
        params: dict[str, Any],
        seed: Any,
        *,
        decide: bool = False,
        **offered: Any,
    ) -> Scored:
        """Score rows that the estimator did not learn from, and fit it unless it is fitted.

        With `decide`, its own decisions are kept too. The other arguments are as in `_folds`.
        """
        if not self._is_prefit:
            check_kernel(self.estimator, X)
            folds = self._folds(X, y, labels, params, seed, **offered)
            return _score_out_of_fold(X, y, labels, folds, self.n_jobs, decide)
        groups, params = self._take_groups(X, params)
        if unused := params.keys() - {"sample_weight", weight_name(self.estimator)}:
            raise InputTypeError(
                f"fit got the argument {min(unused)!r}, which nothing takes: the estimator is "
                "already fitted. Check its spelling, leave it out, or pass an unfitted estimator."
            )
        weights = read_weights(Learner(self.estimator, params).weights, len(labels.codes))
        return _score_prefit(self.estimator, X, labels, weights, groups, decide)

    def _folds(
        self, X: Any, y: Any, labels: Labels, params: dict[str, Any], seed: Any, **offered: Any
    ) -> Folds:
        """Split the rows, and share out the fit arguments.

        Parameters
        ----------
        X, y, labels
            The training data, and y as it was read.
        params : dict
            The arguments of ``fit``, with ``sample_weight`` among them.
        seed : int, Generator or None
            Decides the folds.
        **offered
            Further arguments, which the estimator gets only if it reads them.
        """
        groups, params = self._take_groups(X, params)
        learner = self._learner(params | offered | {"groups": groups})
        if labels.is_matrix:
            learner = learner._replace(estimator=for_labels(learner.estimator, labels))
        of_splitter = {"groups": groups}
        if routing_is_on() and "splitter" in self._routes_to():
            of_splitter |= routed(self.cv, "split", params)
        splits = inner_splits(self.cv, labels, random_state=seed, X=X, y=y, **of_splitter)
        rows, n_rows = np.concatenate([test for _, test in splits]), len(labels.codes)
        weights = read_weights(Learner(self.estimator, params).weights, n_rows)
        return Folds(splits, learner, weights, rows, _clusters(rows, of_splitter["groups"], n_rows))

    def _take_groups(self, X: Any, params: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """Return ``groups``, and the other fit arguments that are not None.

        It refuses rows that a pipeline around this tuner has resampled, and groups that were
        lost on their way here. Rows that are related for one step of a pipeline are so here too.
        """
        if (pipeline := resampled_before()) is not None:
            # A last step of the user's own may fit a tuner on other rows than it was given.
            step = self if X is pipeline.X_now else pipeline.last_step
            check_no_tuner(step, pipeline.samplers[-1])
        others = {name: value for name, value in params.items() if value is not None}
        of_step = next((value for name, value in others.items() if name.endswith("__groups")), None)
        groups = others.pop("groups", of_step)
        check_groups_arrived(self, groups)
        return groups, others

    @property
    def _is_prefit(self) -> bool:
        """Whether the estimator is already fitted, and is to be used as it is."""
        is_asked = isinstance(self.cv, str) and self.cv == "prefit"
        return is_asked or isinstance(self.estimator, FrozenEstimator)

    def _routes_to(self) -> dict[str, tuple[Any, str]]:
        if self._is_prefit:
            return {}
        is_splitter = hasattr(self.cv, "split") and not isinstance(self.cv, str)
        return super()._routes_to() | ({"splitter": (self.cv, "split")} if is_splitter else {})

    def _self_request(self) -> Any:
        request = super()._self_request()
        if self._is_prefit:  # no fitted estimator asks for them, but they count in tuning
            request.fit.add_request(param="sample_weight", alias=True)
        return request


def _score_out_of_fold(
    X: Any, y: Any, labels: Labels, folds: Folds, n_jobs: int | None, decide: bool
) -> Scored:
    """Score each split's test rows, `n_jobs` splits at once, and then fit on all rows."""
    learner, classes = folds.learner, None if labels.is_matrix else labels.names

    def score_fold(train: IntArray, test: IntArray) -> tuple[FloatArray, IntArray | None]:
        model = learner.fit(X, y, train)
        held_out = rows_for(learner.estimator, X, test, train)
        scores = scores_of(model, held_out, classes)
        return scores, decisions_of(model, held_out, classes) if decide else None

    parts = Parallel(n_jobs)(delayed(score_fold)(*split) for split in folds.splits)
    scores = np.vstack([scores for scores, _ in parts])
    decisions = np.concatenate([decisions for _, decisions in parts]) if decide else None
    labels = labels.take(folds.rows)
    return Scored(
        truth=_checked_truth(labels, scores),
        estimator=learner.fit(X, y),
        splits=folds.splits,
        rows=folds.rows,
        labels=labels,
        scores=scores,
        decisions=decisions,
        weights=folds.weights[folds.rows],
        clusters=folds.clusters,
    )


def _score_prefit(
    estimator: Any, X: Any, labels: Labels, weights: FloatArray, groups: Any, decide: bool
) -> Scored:
    """Score the rows with a fitted estimator, to which they must be new.

    Our own network knows its training rows, and has held-out scores for them or leaves them out.
    """
    arguments, classes = ("the fitted estimator", "y"), None
    learnt = learnt_labels(estimator)
    is_matched_by_name = labels.is_named and bool(learnt)
    if not labels.is_matrix:
        classes = _classes_of(estimator)
        labels = in_order_of(classes, labels, arguments, kind="classes")
    elif learnt is not None:
        labels = replace(in_order_of(learnt, labels, arguments, kind="names"), is_named=True)
    transformers, model = unwrap(estimator)
    if hasattr(model, "_held_out_scores"):
        rows, scores = model._held_out_scores(transformed(X, transformers))
        labels, scores = labels.take(rows), np.asarray(scores, dtype=float)
        decisions = _as_decisions(model._decide(scores), classes) if decide else None
    else:
        rows, scores = np.arange(len(weights)), scores_of(estimator, X, classes)
        decisions = decisions_of(estimator, X, classes) if decide else None
        check_new_rows(model, transformers, X)
    truth = _checked_truth(labels, scores)
    if not is_matched_by_name:
        check_label_order(truth, scores, labels)
    clusters = _clusters(rows, groups, len(weights))
    return Scored(estimator, [], rows, labels, truth, scores, decisions, weights[rows], clusters)


def _classes_of(estimator: Any) -> list[Any]:
    if not hasattr(estimator, "classes_"):
        raise NotFittedError(
            f'cv="prefit" needs a fitted classifier, but this {type(estimator).__name__} '
            "has no classes_. Fit it first, or set cv to a number of folds."
        )
    classes = [np.asarray(name).tolist() for name in estimator.classes_]
    if any(isinstance(name, list) for name in classes):
        raise InputError(
            "y is a class vector, but the estimator was fitted on several labels. Pass them all."
        )
    return classes


def _checked_truth(labels: Labels, scores: FloatArray) -> BoolArray:
    """Return the labels as a matrix, having checked that the `scores` are theirs, and finite."""
    if labels.shape != scores.shape:
        raise InputError(
            f"y has {labels.shape[1]} labels, but the estimator scores "
            f"{scores.shape[1]}. Pass the columns that it was fitted on."
        )
    check_finite(scores)
    return labels.per_row().toarray()


def _clusters(rows: IntArray, groups: Any, n_rows: int) -> IntArray | None:
    """Return the cluster of each of the held-out `rows`, or None if all are independent.

    Related rows are one cluster, and so are the scores that one row got in several folds.
    """
    if groups is not None:
        return read_related(groups, n_rows).codes[rows]
    return rows if np.bincount(rows).max() > 1 else None


def read_target(y: Any) -> tuple[Any, Labels]:
    """Return y as an estimator takes it, which is no lists of labels, and its labels.

    NaN in a matrix is an unknown label.
    """
    labels = read_labels(y, unknown=True)
    if labels.is_lists and len(labels.names) == 1:
        raise InputError(
            f"y lists only the one label {labels.names[0]!r}, which a classifier takes as two "
            f"classes. Pass [{labels.names[0]!r} in row for row in y]."
        )
    if labels.is_lists or (labels.is_matrix and count_columns(as_table(y)) != len(labels.names)):
        y, known = labels.per_row().toarray().astype(int), known_labels(labels)
        y = y if known is None else np.where(known, y, np.nan)
    return y, labels


def known_labels(labels: Labels) -> BoolArray | None:
    """Mark the labels that are known in each row, unless all are."""
    unknown = labels.unknown_per_row()
    return None if unknown is None else ~unknown.toarray()


def decisions_of(model: Any, X: Any, classes: list[Any] | None) -> IntArray:
    """Return what a model predicts: positions in `classes` or, with None, a 0/1 matrix."""
    return _as_decisions(model.predict(X), classes)


def _as_decisions(predicted: Any, classes: list[Any] | None) -> IntArray:
    if classes is None:
        return np.asarray(predicted.toarray() if sparse.issparse(predicted) else predicted, int)
    found, codes = np.unique(np.ravel(predicted), return_inverse=True)
    return np.array([classes.index(name) for name in found.tolist()])[codes]

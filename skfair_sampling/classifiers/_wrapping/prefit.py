"""Refuse a fitted model that is clearly being tuned on the wrong rows or the wrong labels.

Being right about every row is no evidence, since a good model is that on new rows too.
"""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.stats import poisson, rankdata
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier

from skfair_sampling._core.arrays import BoolArray, FloatArray
from skfair_sampling._core.estimators import transformed, unwrap
from skfair_sampling._core.messages import listed
from skfair_sampling._core.scores import own_threshold, scores_of
from skfair_sampling.classifiers._wrapping.held_out import Scored
from skfair_sampling.exceptions import InputError

_SAMPLE = 5000  # rows that are enough to see a clear pattern
_FEWEST = 20  # coincidences that cannot all be chance
_TREES = 5
_FEW_ERRORS = 1 / 3  # as a share of the errors of always guessing the commonest class
_MOST_ROWS_TO_REFIT = 20_000
_QUICK_LIBRARIES = {"sklearn", "imblearn", "lightgbm", "xgboost"}
_MOST_LABELS = 1000
# Another score column must fit a label better by this many standard errors, and this much AUC.
_CLEAR_ERRORS, _CLEAR_AUC = 6, 0.2


def check_new_rows(scored: Scored, X: Any, y: Any) -> None:
    """Refuse the rows that the fitted model of `scored` was trained on."""
    transformers, model = unwrap(scored.estimator)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they would be about calls that the user never made
        is_known = _holds_the_rows(model, transformers, X) or (
            _is_seldom_wrong(scored) and _is_reproduced(scored, model, transformers, X, y)
        )
    if is_known:
        raise InputError(
            f"The fitted {type(model).__name__} was trained on these rows. It scores them better "
            "than it will new ones, so what is tuned on them would not hold. Pass other rows, or "
            "an unfitted estimator with cv set to a number of folds."
        )


def _holds_the_rows(model: Any, transformers: list[Any], X: Any) -> bool:
    """Tell whether the rows match what trees, or nearest neighbours, have kept of theirs."""
    if isinstance(model, KNeighborsClassifier) and model.n_samples_fit_ > _FEWEST:
        distances, _ = model.kneighbors(transformed(X, transformers)[: 10 * _FEWEST], 2)
        nearest, second = distances.T
        # Where rows repeat by chance, they do so among the training rows too.
        return len(distances) >= _FEWEST and np.mean(nearest < 1e-4 * second) > 0.9
    trees: Any = np.ravel(getattr(model, "estimators_", [model])) if hasattr(model, "apply") else []
    if not (len(trees) and hasattr(trees[0], "tree_")):
        return False
    inputs, expected = transformed(X, transformers), 0.0
    for tree in trees[:_TREES]:
        # Its training rows fill every leaf again. New rows leave some of the smallest short.
        leaves = np.flatnonzero(tree.tree_.children_left < 0)
        sizes = tree.tree_.n_node_samples[leaves]
        found = np.bincount(tree.apply(inputs), minlength=tree.tree_.node_count)[leaves]
        if np.any(found < sizes):
            return False
        smallest = sizes == sizes.min()
        expected += smallest.sum() * poisson.cdf(sizes.min() - 1, found[smallest].mean())
    return expected >= _FEWEST


def _is_seldom_wrong(scored: Scored) -> bool:
    """Tell whether the model is right so often that it may have learnt the rows by heart."""
    shares = scored.truth.mean(axis=0)
    if scored.is_matrix:
        wrong = (scored.scores >= own_threshold(scored.estimator)) != scored.truth
        return wrong.mean() < _FEW_ERRORS * np.minimum(shares, 1 - shares).mean()
    wrong = scored.scores.argmax(axis=1) != scored.truth.argmax(axis=1)
    return wrong.mean() < _FEW_ERRORS * (1 - shares.max())


def _is_reproduced(scored: Scored, model: Any, transformers: list[Any], X: Any, y: Any) -> bool:
    """Tell whether fitting a clone of the model to these rows gives the very same scores."""
    is_quick = type(model).__module__.partition(".")[0] in _QUICK_LIBRARIES
    # Two different models may well agree on a few distinct scores, such as 0 and 1.
    is_telling = len(np.unique(scored.scores.round(4))) >= _FEWEST
    if not (is_quick and is_telling and len(scored.rows) <= _MOST_ROWS_TO_REFIT):
        return False
    inputs, classes = transformed(X, transformers), None if scored.is_matrix else scored.names
    try:
        again = scores_of(clone(model).fit(inputs, y), inputs, classes)
    except Exception:  # it needs other arguments, such as validation rows
        return False
    return again.shape == scored.scores.shape and np.allclose(again, scored.scores, atol=1e-5)


def check_label_order(scored: Scored) -> None:
    """Refuse labels or classes that clearly belong to other columns of the model's scores."""
    rows = np.unique(np.linspace(0, len(scored.rows) - 1, _SAMPLE).astype(int))
    columns = np.argsort(-scored.truth[rows].sum(axis=0), kind="stable")[:_MOST_LABELS]
    truth, scores = (part[np.ix_(rows, columns)] for part in (scored.truth, scored.scores))
    fit, clear = _rank_test(truth, scores)
    # Each label takes one column of scores, and its own has a head start.
    _, taken = linear_sum_assignment(fit + np.diag(clear), maximize=True)
    moved = np.flatnonzero(taken != np.arange(len(taken)))
    if len(moved):
        label, other = (scored.names[columns[at]] for at in (moved[0], taken[moved[0]]))
        advice = (
            "Put the columns of y in the order that the model learnt them in."
            if scored.is_matrix
            else "Code the classes of y as they were when the model was fitted."
        )
        raise InputError(
            f"y does not match the fitted model for {len(moved)} of its labels: {listed([label])} "
            f"in y is predicted far better by the model's score for {listed([other])}. {advice}"
        )


def _rank_test(truth: BoolArray, scores: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return how well each label is ranked by each score, and the gain that is beyond doubt.

    Both are in standard errors of Mann and Whitney's test. Their shapes are (n_labels, n_scores)
    and (n_labels,).
    """
    n_rows, n_positive = len(truth), truth.sum(axis=0)
    pairs = n_positive * (n_rows - n_positive)
    error = np.sqrt(np.maximum(pairs, 1) * (n_rows + 1) / 12)
    excess = sparse.csr_array(truth.T, dtype=float) @ (rankdata(scores, axis=0) - (n_rows + 1) / 2)
    return excess / error[:, None], np.maximum(_CLEAR_ERRORS, _CLEAR_AUC * pairs / error)

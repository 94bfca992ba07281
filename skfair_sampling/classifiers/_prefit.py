"""Refuse a fitted model that is clearly being tuned on the wrong rows or the wrong labels.

Being right about every row is no evidence, since a good model is that on new rows too. But trees
keep the number of training rows in each leaf, and nearest neighbours keep the rows themselves.
"""

import re
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.stats import poisson, rankdata
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.neighbors import KNeighborsClassifier

from skfair_sampling._core.arrays import BoolArray, FloatArray
from skfair_sampling._core.borrowed import first_leaf_sizes
from skfair_sampling._core.estimators import transformed
from skfair_sampling._core.labels import Labels
from skfair_sampling._core.messages import listed
from skfair_sampling.exceptions import InputError

_FEWEST = 20  # coincidences that cannot all be chance
_TREES = 20
_BEYOND_CHANCE = 1e-4
_SAMPLE = 5000  # rows that are enough to see a clear pattern
_MOST_LABELS = 1000
# Another score column must fit a label better by this many standard errors, and this much AUC.
_CLEAR_ERRORS, _CLEAR_AUC = 6, 0.2


def check_new_rows(model: Any, transformers: list[Any], X: Any) -> None:
    """Refuse the rows that a fitted model was trained on. They pass through `transformers`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they would be about calls that the user never made
        if isinstance(model, KNeighborsClassifier):
            is_known = _are_their_own_neighbours(model, transformed(X, transformers))
        else:
            is_known = _fill_every_leaf(list(_leaf_counts(model, transformers, X)))
    if is_known:
        raise InputError(
            f"The fitted {type(model).__name__} was trained on these rows. It scores them better "
            "than it will new ones, so what is tuned on them would not hold. Pass other rows, or "
            "an unfitted estimator with cv set to a number of folds."
        )


def _are_their_own_neighbours(model: KNeighborsClassifier, X: Any) -> bool:
    if min(model.n_samples_fit_, np.shape(X)[0]) <= _FEWEST:
        return False
    nearest, second = model.kneighbors(X[: 10 * _FEWEST], 2)[0].T
    # Where rows repeat by chance, they do so among the training rows too.
    return np.mean(nearest < 1e-4 * second) > 0.9


def _fill_every_leaf(trees: list[tuple[Any, Any]]) -> bool:
    """Tell whether the rows fill each leaf again, where new rows would leave some leaves short."""
    if not trees or any(len(found) != len(sizes) or any(found < sizes) for sizes, found in trees):
        return False
    log_chances = [
        poisson.logsf(sizes - 1, sizes * found.sum() / sizes.sum()).sum() for sizes, found in trees
    ]
    # Trees of one model are alike, so together they tell less than the sum of what each does.
    return sum(log_chances) / np.sqrt(len(trees)) < np.log(_BEYOND_CHANCE)


def _leaf_counts(model: Any, transformers: list[Any], X: Any) -> Iterator[tuple[Any, Any]]:
    """Yield, for the first trees of a model, each leaf's training rows and its rows of X.

    A leaf that no row of X reaches is missing from the second array.
    """

    def count(leaves: Any) -> Any:
        return np.unique(np.reshape(leaves, (len(leaves), -1))[:, 0], return_counts=True)[1]

    library = type(model).__module__.partition(".")[0]
    if isinstance(model, HistGradientBoostingClassifier):
        values = next(model.staged_decision_function(transformed(X, transformers)))
        yield first_leaf_sizes(model), count(values)
    elif library == "lightgbm":
        sizes = re.findall("leaf_count=(.*)", model.booster_.model_to_string(1))[0].split()
        leaves = model.predict(transformed(X, transformers), num_iteration=1, pred_leaf=True)
        yield np.array(sizes, dtype=int), count(leaves)
    elif library == "xgboost" and model.booster != "gblinear" and not model.multi_strategy:
        dump = model.get_booster()[:1].get_dump(with_stats=True)[0]
        covers = np.array(re.findall(r"(\d+):leaf=.*cover=(.*)", dump), dtype=float)
        covers = covers[covers[:, 0].argsort(), 1]  # in the first tree, in proportion to the rows
        found = count(model.apply(transformed(X, transformers), iteration_range=(0, 1)))
        yield np.rint(covers * found.sum() / covers.sum()), found
    elif hasattr(model, "apply"):
        inputs = transformed(X, transformers)
        for tree in np.ravel(getattr(model, "estimators_", [model]))[:_TREES]:
            if hasattr(tree, "tree_"):
                is_leaf = tree.tree_.children_left < 0
                yield tree.tree_.n_node_samples[is_leaf], count(tree.apply(inputs))


def check_label_order(truth: BoolArray, scores: FloatArray, labels: Labels) -> None:
    """Refuse labels or classes that clearly belong to other columns of the model's scores."""
    rows = np.unique(np.linspace(0, len(truth) - 1, _SAMPLE).astype(int))
    columns = np.argsort(-truth[rows].sum(axis=0), kind="stable")[:_MOST_LABELS]
    truth, scores = (part[np.ix_(rows, columns)] for part in (truth, scores))
    fit, clear = _rank_test(truth, scores)
    # Each label takes one column of scores, and its own has a head start.
    _, taken = linear_sum_assignment(fit + np.diag(clear), maximize=True)
    moved = np.flatnonzero(taken != np.arange(len(taken)))
    if len(moved):
        label, other = (labels.names[columns[at]] for at in (moved[0], taken[moved[0]]))
        advice = (
            "Put the columns of y in the order that the model learnt them in."
            if labels.is_matrix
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

"""The model by which a blind rule infers the sensitive groups from the other columns."""

import warnings
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, StandardScaler

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.containers import column_names, count_rows
from skfair_sampling._core.estimators import transformed, unwrap
from skfair_sampling._core.scores import check_finite, gives_probabilities, scores_of
from skfair_sampling._core.sensitive import Groups
from skfair_sampling._core.stored import Stored
from skfair_sampling.classifiers._fair.rules.beliefs import as_inputs
from skfair_sampling.classifiers._fitting import Learner, kernel_columns, rows_for, takes_kernel
from skfair_sampling.classifiers._parity.known_groups import pool_small
from skfair_sampling.classifiers._parity.rates import FEWEST_ROWS
from skfair_sampling.model_selection._inner import Split

_MOST_CATEGORIES = 32  # of one column. Rarer ones share a code.
_MOST_COLUMNS_FOR_TREES = 500


def attributes_to_infer(groups: Groups, sides: IntArray | None) -> list[IntArray]:
    """Return each row's code in each sensitive column, or just its side of `unprivileged`.

    A model for each column costs less than one for their combinations, and each of its
    classes has more rows to learn from. A column with too few rows of a second value is left out.
    """
    attributes = [] if sides is None else [sides]
    for values in zip(*groups.values, strict=True) if sides is None else ():
        places: dict[Any, int] = {}
        codes = np.array([places.setdefault(value, len(places)) for value in values])[groups.codes]
        attributes.append(pool_small(np.bincount(codes))[0][codes])
    return [codes for codes in attributes if np.sum(np.bincount(codes) >= FEWEST_ROWS) > 1]


@dataclass(frozen=True)
class GroupModel(Stored):
    """Scores how likely each sensitive value is, from the other columns.

    It keeps the models of the folds and averages them, which saves a fit on all rows.
    """

    models: list[list[tuple[Any, IntArray | None]]]  # by attribute and fold; a kernel's columns
    classes: list[list[int] | None]  # of each attribute; None if it was fitted one-hot
    transformers: list[Any] = field(default_factory=list)  # fitted; X passes through them first

    def __call__(self, X: Any) -> FloatArray:
        """Return the scores of new rows, as the inputs of a calibration."""
        parts: list[FloatArray] = [np.empty((count_rows(X, "X"), 0))]
        X = transformed(X, self.transformers)
        for by_fold, classes in zip(self.models, self.classes, strict=True):
            scores = [
                scores_of(model, X if columns is None else kernel_columns(X, columns), classes)
                for model, columns in by_fold
            ]
            parts.append(_checked_inputs(np.mean(scores, axis=0), by_fold[0][0]))
        return np.hstack(parts)


class GroupLearner(NamedTuple):
    """A classifier that can learn the groups, and its input."""

    estimator: Any
    X: Any
    transformers: list[Any]  # fitted; they turned the rows that ``fit`` got into X
    is_one_hot: bool = False  # whether it takes a matrix of labels


def choose_learner(X: Any, given: Any, fitted: Any, is_matrix: bool) -> GroupLearner:
    """Return the user's learner, or else one that reads whatever the model reads.

    A clone of the model would inherit what suits only y: a binary objective, constraints, early
    stopping. So the default is logistic regression for a linear model, or for wide or sparse
    columns, and otherwise boosted trees. Only X that is no table, such as images, takes a clone.

    Parameters
    ----------
    X : array-like of n_rows rows
        What the model got.
    given : classifier or None
        The user's ``group_estimator``.
    fitted : classifier
        The model.
    is_matrix : bool
        Whether it learnt a matrix of labels.
    """
    if given is not None:
        return GroupLearner(given.estimator if isinstance(given, FrozenEstimator) else given, X, [])
    transformers, model = unwrap(fitted)
    X = transformed(X, transformers)
    if column_names(X) is not None and (texts := _text_columns(X)):
        encoder = OneHotEncoder(handle_unknown="ignore", max_categories=_MOST_CATEGORIES)
        encode = make_column_transformer(
            (encoder.set_params(sparse_output=False), texts), remainder="passthrough"
        )
        X, transformers = encode.fit_transform(X), [*transformers, encode]
    elif not (column_names(X) or sparse.issparse(X) or _is_numeric_table(X)):
        return GroupLearner(model, X, transformers, is_matrix)
    if hasattr(model, "coef_") or sparse.issparse(X) or np.shape(X)[1] > _MOST_COLUMNS_FOR_TREES:
        scaler = MaxAbsScaler() if sparse.issparse(X) else StandardScaler()
        steps = SimpleImputer(keep_empty_features=True), scaler, LogisticRegression(max_iter=300)
        return GroupLearner(make_pipeline(*steps), X, transformers)
    trees = HistGradientBoostingClassifier(
        learning_rate=0.2, max_iter=40, max_leaf_nodes=15, early_stopping=False, random_state=0
    )
    return GroupLearner(trees, X, transformers)


def _text_columns(frame: Any) -> list[int]:
    """Return the positions of a frame's columns that hold neither numbers nor booleans."""
    kinds = nw.from_native(frame, eager_only=True).schema.dtypes()
    return [at for at, kind in enumerate(kinds) if not (kind.is_numeric() or kind == nw.Boolean)]


def _is_numeric_table(X: Any) -> bool:
    try:
        return np.asarray(X[:1], dtype=float).ndim == 2
    except (TypeError, ValueError):
        return False


def fit_group_model(
    learner: GroupLearner, attributes: list[IntArray], splits: list[Split]
) -> tuple[GroupModel, FloatArray]:
    """Return the model of the `attributes`, and its output for each split's test rows in turn."""
    models, all_classes = [], []
    parts: list[FloatArray] = [np.empty((sum(len(test) for _, test in splits), 0))]
    for codes in attributes:
        n_values = codes.max() + 1
        target = np.eye(n_values, dtype=int)[codes] if learner.is_one_hot else codes
        classes = None if learner.is_one_hot else list(range(n_values))
        by_fold, scores = [], []
        for train, test in splits:
            model = _fit_fold(learner, target, train)
            scores.append(scores_of(model, rows_for(model, learner.X, test, train), classes))
            by_fold.append((model, train if takes_kernel(model) else None))
        models.append(by_fold)
        all_classes.append(classes)
        parts.append(_checked_inputs(np.vstack(scores), model))
    return GroupModel(models, all_classes, learner.transformers), np.hstack(parts)


def _fit_fold(learner: GroupLearner, target: IntArray, train: IntArray) -> Any:
    try:
        with warnings.catch_warnings():
            # A rough fit will do, since the rule is judged by the true groups.
            warnings.simplefilter("ignore", ConvergenceWarning)
            return Learner(learner.estimator, {}).fit(learner.X, target, train)
    except Exception as error:
        error.add_note(
            "With blind=True, a second model learns the sensitive groups from X, and this is its "
            "error. Set group_estimator to a classifier that can."
        )
        raise


def _checked_inputs(scores: FloatArray, model: Any) -> FloatArray:
    check_finite(scores)
    return as_inputs(scores, gives_probabilities(model))

"""What a blind rule does without the groups: hide their columns, and infer them from the others."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, StandardScaler

from skfair_sampling._core.arrays import FloatArray, IntArray, representatives
from skfair_sampling._core.containers import (
    as_array,
    as_table,
    column_at,
    column_names,
    count_columns,
    count_rows,
    is_pandas,
    take_rows,
)
from skfair_sampling._core.estimators import parts_of, transformed, unwrap
from skfair_sampling._core.factorize import factorize
from skfair_sampling._core.parameters import is_int
from skfair_sampling._core.scores import check_finite, gives_probabilities, scores_of
from skfair_sampling._core.sensitive import Columns, locate_columns
from skfair_sampling._core.stored import Stored
from skfair_sampling.classifiers._criteria import FEWEST_ROWS
from skfair_sampling.classifiers._fitting import Learner, kernel_columns, rows_for, takes_kernel
from skfair_sampling.classifiers._held_out import Scored
from skfair_sampling.classifiers._prices import as_inputs
from skfair_sampling.exceptions import InputError
from skfair_sampling.model_selection._inner import Split

# The parameters by which well-known models, and our samplers, pick columns of X,
_PICKS_COLUMNS = (
    *("sensitive_columns", "categorical_features", "categorical_feature", "cat_features"),
    *("interaction_cst", "interaction_constraints"),
)
# and those that have an entry for each column, or for each of some names.
_FOR_EACH_COLUMN = (
    *("monotonic_cst", "monotone_constraints", "feature_types", "feature_weights", "feature_name"),
    *("categories", "min_categories"),
)
_ROWS_TO_SCREEN = 300
_MOST_CATEGORIES = 32  # of one column. Rarer ones share a code.
_MOST_COLUMNS_FOR_TREES = 500


@dataclass(frozen=True)
class Blindfold(Stored):
    """Takes the sensitive columns out of X, or gives all rows the same values in them."""

    positions: list[int]
    width: int  # of X in fit
    names: list[Any] | None  # of the columns of X in fit
    constants: list[Any] | None = None  # for each position, a column of one row to repeat

    @classmethod
    def of(cls, X: Any, positions: list[int], group: IntArray, estimator: Any, params: Any) -> Self:
        """Hide columns in the way that suits the estimator.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_columns)
            The training rows.
        positions : list of int
            The columns to hide.
        group : ndarray of shape (n_rows,)
            Each row's sensitive group. The constants are those of the largest.
        estimator, params
            What will get the result, and its fit arguments, which are None if it is fitted.
        """
        if len(positions) == _width_of(X):
            raise InputError(
                f"X has {len(positions)} feature(s), all sensitive, so with blind=True the "
                "model has nothing to learn from. Pass other columns too."
            )
        _check_not_resampled_by(estimator, X, positions)
        constants = None
        if _needs_columns(estimator, params, X, positions):
            typical = take_rows(X, np.flatnonzero(group == np.bincount(group).argmax())[:1])
            constants = [column_at(typical, position) for position in positions]
        return cls(positions, _width_of(X), column_names(X), constants)

    def __call__(self, X: Any) -> Any:
        """Return X as the model gets it. It may come with or without the sensitive columns."""
        visible = self._visible(X)
        if self.constants is None:
            return visible
        first = np.zeros(count_rows(X, "X"), dtype=np.intp)
        columns = [take_rows(constant, first) for constant in self.constants]
        return _with_columns(visible, dict(zip(self.positions, columns, strict=True)), self.names)

    def fit_arguments(self, params: dict[str, Any]) -> dict[str, Any]:
        """Hide the columns in validation rows too, which models take for early stopping."""

        def hide(name: str, value: Any) -> Any:
            if name == "eval_set":
                pairs = [value] if isinstance(value, tuple) else value
                return [(self(X), *rest) for X, *rest in pairs]
            if name not in ("X_val", "eval_X"):
                return value
            return tuple(map(self, value)) if isinstance(value, tuple) else self(value)

        return {
            name: None if value is None else hide(name.rpartition("__")[2], value)
            for name, value in params.items()
        }

    @property
    def note(self) -> str:
        """What to add to an error of the estimator, which may come of the hiding."""
        if self.constants is None:
            return (
                "With blind=True, the sensitive columns were taken out of X. If the estimator "
                "needs them in their places, start it with a ColumnTransformer that lists them."
            )
        return (
            "With blind=True, the sensitive columns of X were given one value for all rows. To "
            "do without them, drop them from X and pass them as sensitive_features."
        )

    def _visible(self, X: Any) -> Any:
        """Return the other columns. Names say which those are, or else the width of X."""
        names, width = column_names(X), _width_of(X)
        if names and self.names and all(isinstance(name, str) for name in names + self.names):
            hidden = [self.names[position] for position in self.positions]
            return _without_columns(X, [i for i, name in enumerate(names) if name in hidden])
        if width == self.width:
            return _without_columns(X, self.positions)
        if not width:
            raise InputError(
                "X must be a table, but has only one axis. Reshape your data to have a "
                "row for each case."
            )
        if width != self.width - len(self.positions):
            raise InputError(
                f"X has {width} features, but FairThresholdClassifier is expecting {self.width} "
                f"features as input, or {self.width - len(self.positions)} without the "
                "sensitive columns."
            )
        return X


def _needs_columns(estimator: Any, params: Any, X: Any, positions: list[int]) -> bool:
    """Tell whether an estimator counts on the columns at `positions` being in their places.

    A fitted one does if it was fitted with them. Any other does if it picks columns by position,
    names one of these, has a setting for each column, or runs code that may do any of that.
    """
    width, names = _width_of(X), column_names(X)
    if params is None and hasattr(estimator, "n_features_in_"):
        return bool(estimator.n_features_in_ == width)
    hidden = [names[at] for at in positions] if names else []

    def picks(keys: Any) -> bool:
        """Tell whether a choice of columns needs the hidden ones."""
        if isinstance(keys, slice):
            return picks([keys.start, keys.stop])
        if isinstance(keys, str):
            return keys in hidden
        if not isinstance(keys, Collection):
            return is_int(keys) or (callable(keys) and not isinstance(keys, make_column_selector))
        is_mask = all(isinstance(key, bool | np.bool_) for key in keys)
        return len(keys) == width if is_mask else any(map(picks, keys))

    def covers(setting: Any) -> bool:
        """Tell whether a setting for each column has an entry for the hidden ones."""
        entries = setting.split(",") if isinstance(setting, str) else setting  # as "(0, 1, 0)"
        if isinstance(entries, dict):
            return picks(entries)
        return isinstance(entries, Collection) and len(entries) == width

    settings = [(name.rpartition("__")[2], value) for name, value in (params or {}).items()]
    for part in parts_of(estimator, fitted=True):
        lists = (
            [keys for _, _, keys in part.transformers]
            if isinstance(part, ColumnTransformer)
            else []
        )
        if picks(lists) or _runs_other_code(part):
            return True
        settings += part.get_params(deep=False).items()
    return any(
        (name in _PICKS_COLUMNS and picks(value)) or (name in _FOR_EACH_COLUMN and covers(value))
        for name, value in settings
    )


def _runs_other_code(part: Any) -> bool:
    """Tell whether a step transforms X by code of which nothing is known here."""
    if not hasattr(part, "transform"):
        return False
    library = type(part).__module__.partition(".")[0]
    function = getattr(part, "func", None)  # of a FunctionTransformer
    return library not in ("sklearn", "imblearn") or not isinstance(function, np.ufunc | None)


def _check_not_resampled_by(estimator: Any, X: Any, positions: list[int]) -> None:
    """Refuse a sampler inside the estimator that would look in X for the hidden columns."""
    for part in parts_of(estimator, fitted=True):
        keys = getattr(part, "sensitive_columns", None)
        if keys is not None and any(at in positions for _, at in locate_columns(X, keys)):
            raise InputError(
                f"blind=True hides sensitive_columns={keys!r} from the {type(part).__name__} "
                "inside. Leave its sensitive_columns out, as in ResampledClassifier("
                "DEMVSampler(), model), and it is handed the sensitive groups apart from X."
            )


def find_in(X: Any, columns: Columns) -> list[int]:
    """Return the positions at which X holds sensitive `columns` that were given apart from it.

    A column of X counts if it has the same name, the same values under any coding, or marks the
    rows of one value, as one-hot encoding does.
    """
    if not _width_of(X):
        return []
    named = [name for name, _ in columns if isinstance(name, str)]
    found = {at for at, name in enumerate(column_names(X) or []) if name in named}
    for _, values in columns:
        codes, distinct = factorize(values)
        first = representatives(codes, len(distinct))
        for position in _fixed_by(X, codes, first).tolist():
            theirs, _ = factorize(column_at(X, position))
            spread = np.bincount(theirs[first])  # how many sensitive values each of its values has
            is_coding = len(spread) == len(distinct) or (len(spread) == 2 and spread.min() == 1)
            if len(spread) > 1 and is_coding and np.array_equal(theirs, theirs[first][codes]):
                found.add(position)
    return sorted(found)


def _fixed_by(X: Any, codes: IntArray, first: IntArray) -> IntArray:
    """Return the columns of X that may depend on `codes` alone, judging by a few rows.

    `first` has the position of one row of each code.
    """
    if column_names(X) is not None or not hasattr(X, "shape"):
        return np.arange(_width_of(X))
    rows = np.linspace(0, len(codes) - 1, _ROWS_TO_SCREEN).astype(int)
    X = X.tocsr() if sparse.issparse(X) else np.asarray(X)
    if X.ndim != 2 or X.dtype == object:
        return np.arange(X.shape[1] if X.ndim == 2 else 0)

    def differ(some: IntArray, others: IntArray) -> Any:
        return np.ravel((X[some] != X[others]).sum(axis=0)) > 0

    return np.flatnonzero(differ(first, np.roll(first, 1)) & ~differ(rows, first[codes[rows]]))


@dataclass(frozen=True)
class GroupModel(Stored):
    """Scores how likely each sensitive value is, from the other columns.

    A model for each sensitive column costs less than one for their combinations, and each of its
    classes has more rows to learn from. The models of the folds are kept and averaged, which saves
    a fit on all rows.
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


def fit_group_model(
    given: Any, X: Any, attributes: list[IntArray], scored: Scored, folds: list[Split]
) -> tuple[GroupModel, FloatArray]:
    """Return a model of the groups, and its out-of-fold output for the rows that were scored.

    Parameters
    ----------
    given : classifier or None
        The user's ``group_estimator``.
    X : array-like of n_rows rows
        What the model of y got.
    attributes : list of ndarray of shape (n_rows,)
        What to infer, as codes. Rare values count as one, and a column left with one is skipped.
    scored : Scored
        The model of y. Its splits are used again or, if it came fitted, the `folds` of its rows.
    """
    splits = scored.splits or [(scored.rows[train], scored.rows[test]) for train, test in folds]
    learner = given.estimator if isinstance(given, FrozenEstimator) else given
    transformers: list[Any] = []
    is_one_hot = False
    if given is None:
        transformers, model = unwrap(scored.estimator)
        X = transformed(X, transformers)
        if encoder := _text_encoder(X):
            X, transformers = encoder.fit_transform(X), [*transformers, encoder]
        learner = _default_learner(model, X)
        is_one_hot = scored.labels.is_matrix and learner is model
    group_model = GroupModel([], [], transformers)
    parts: list[FloatArray] = [np.empty((len(scored.rows), 0))]
    for values in attributes:
        is_rare = np.bincount(values) < FEWEST_ROWS
        codes = np.where(is_rare, np.sum(~is_rare), np.cumsum(~is_rare) - 1)[values]
        n_values = codes.max() + 1
        if np.sum(np.bincount(codes) >= FEWEST_ROWS) < 2:
            continue
        target = np.eye(n_values, dtype=int)[codes] if is_one_hot else codes
        classes = None if is_one_hot else list(range(n_values))
        by_fold, scores = [], []
        for train, test in splits:
            model = _fit_fold(learner, X, target, train)
            scores.append(scores_of(model, rows_for(model, X, test, train), classes))
            by_fold.append((model, train if takes_kernel(model) else None))
        group_model.models.append(by_fold)
        group_model.classes.append(classes)
        parts.append(_checked_inputs(np.vstack(scores), model))
    order = slice(None) if scored.splits else np.argsort(np.hstack([test for _, test in folds]))
    return group_model, np.hstack(parts)[order]


def _text_encoder(X: Any) -> Any:
    """Return an encoder of a frame's columns that are neither numbers nor booleans, if any are."""
    kinds = [] if column_names(X) is None else nw.from_native(X, eager_only=True).schema.dtypes()
    texts = [at for at, kind in enumerate(kinds) if not (kind.is_numeric() or kind == nw.Boolean)]
    encoder = OneHotEncoder(
        handle_unknown="ignore", max_categories=_MOST_CATEGORIES, sparse_output=False
    )
    return make_column_transformer((encoder, texts), remainder="passthrough") if texts else None


def _default_learner(model: Any, X: Any) -> Any:
    """Return a classifier that can learn the groups from the X that `model` reads.

    A clone of the model would inherit what suits only y: a binary objective, constraints, early
    stopping. So it is logistic regression for a linear model, or for wide or sparse columns, and
    otherwise boosted trees. Only X that is no table, such as images, takes the model itself.
    """
    is_sparse = sparse.issparse(X)
    if not (column_names(X) or is_sparse or _is_numeric_table(X)):
        return model
    if hasattr(model, "coef_") or is_sparse or np.shape(X)[1] > _MOST_COLUMNS_FOR_TREES:
        scaler = MaxAbsScaler() if is_sparse else StandardScaler()
        imputer = SimpleImputer(keep_empty_features=True)
        return make_pipeline(imputer, scaler, LogisticRegression(max_iter=300))
    return HistGradientBoostingClassifier(
        learning_rate=0.2, max_iter=40, max_leaf_nodes=15, early_stopping=False, random_state=0
    )


def _is_numeric_table(X: Any) -> bool:
    try:
        return np.asarray(X[:1], dtype=float).ndim == 2
    except (TypeError, ValueError):
        return False


def _fit_fold(learner: Any, X: Any, target: IntArray, train: IntArray) -> Any:
    try:
        with warnings.catch_warnings():
            # A rough fit will do, since the rule is judged by the true groups.
            warnings.simplefilter("ignore", ConvergenceWarning)
            return Learner(learner, {}).fit(X, target, train)
    except Exception as error:
        error.add_note(
            "With blind=True, a second model learns the sensitive groups from X, and this is its "
            "error. Set group_estimator to a classifier that can."
        )
        raise


def _checked_inputs(scores: FloatArray, model: Any) -> FloatArray:
    check_finite(scores)
    return as_inputs(scores, gives_probabilities(model))


# Columns of any container


def _width_of(X: Any) -> int:
    """Return the number of columns of a table, and 0 for anything else."""
    return count_columns(as_table(X[:1] if isinstance(X, Sequence) else X)) or 0


def _without_columns(X: Any, positions: list[int]) -> Any:
    """Return X without some of its columns."""
    return _select(X, [position for position in range(_width_of(X)) if position not in positions])


def _with_columns(X: Any, columns: dict[int, Any], names: list[Any] | None) -> Any:
    """Return a copy of X with more columns, undoing `_without_columns`.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_columns)
        The table.
    columns : dict
        The values of each new column, by its position in the result.
    names : list or None
        The names of all the columns of the result, if they have any.
    """
    width = _width_of(X)
    added: dict[Any, Any] = {names[at] if names else at: values for at, values in columns.items()}
    if is_pandas(X):
        X = X.copy(deep=False)
        for name, values in added.items():  # `array` keeps the type, and leaves out the index
            X.insert(X.shape[1], name, getattr(values, "array", values), allow_duplicates=True)
    elif column_names(X) is not None:
        frame = nw.from_native(X, eager_only=True)
        backend = nw.get_native_namespace(frame)
        series = [nw.new_series(n, as_array(v).tolist(), backend=backend) for n, v in added.items()]
        X = frame.with_columns(*series).to_native()
    elif isinstance(X, Sequence):
        more = zip(*(as_array(values).tolist() for values in added.values()), strict=True)
        X = [[*row, *values] for row, values in zip(X, more, strict=True)]
    else:
        block = np.column_stack([as_array(values) for values in added.values()])
        X = sparse.hstack([X, block]) if sparse.issparse(X) else np.hstack([X, block])
    others = [position for position in range(width + len(columns)) if position not in columns]
    return _select(X, np.argsort([*others, *columns]).tolist())


def _select(X: Any, positions: list[int]) -> Any:
    if is_pandas(X):
        return X.iloc[:, positions]
    if column_names(X) is not None:
        return nw.from_native(X, eager_only=True)[:, positions].to_native()
    if isinstance(X, Sequence):
        return [[row[position] for position in positions] for row in X]
    return (X.tocsr() if sparse.issparse(X) else np.asarray(X))[:, positions]

"""The settings that fair decisions are measured in, and fairlearn's and OxonFair's decisions.

Each peer takes a training fold and a test fold, and returns its decisions on the test
fold for each limit on the gap that it was given.
"""

import warnings
from typing import NamedTuple

import joblib
import numpy as np
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from benchmarks import datasets, demv_models
from skfair_sampling._core.estimators import unwrap

LIMITS = (0.0, 0.02, 0.05, 0.1)
OXONFAIR_FINEST = 0.01  # near 0 it can only give every row the same decision
FAIRLEARN_NAMES = {
    "statistical_parity": "demographic_parity",
    "equal_opportunity": "true_positive_rate_parity",
    "equalized_odds": "equalized_odds",
}


class Setting(NamedTuple):
    """A data set, a model and a criterion."""

    data: str
    model: str
    blind: bool = False
    fairness: str = "statistical_parity"

    def load(self, folder):
        """Return the data, and its sensitive columns: both for parity, else sex alone."""
        data = datasets.tabular(folder, self.data)
        return data, data.sensitive if self.fairness == "statistical_parity" else ["sex"]

    def estimator(self):
        """Return the unfitted model."""
        if self.model == "logistic":
            return demv_models.logistic()
        if self.model == "balanced logistic":
            return demv_models.logistic("balanced")
        return HistGradientBoostingClassifier(
            max_iter=40, max_leaf_nodes=15, learning_rate=0.2, early_stopping=False
        )

    def __str__(self):
        return f"{self.data}, {self.model}{', blind' * self.blind}"


def inner_folds(seed):
    return StratifiedKFold(3, shuffle=True, random_state=seed)


def group_codes(X, sensitive):
    return X.groupby(sensitive).ngroup().to_numpy()


def _fit(model, X, y, key):
    return clone(model).fit(X, y)


class Shared(ClassifierMixin, BaseEstimator):
    """A model whose fits are kept in a folder, so that methods and limits share them."""

    def __init__(self, model, folder):
        self.model = model
        self.folder = folder

    def fit(self, X, y):
        """Fit the model on a frame, unless it has been fitted on these rows and columns."""
        key = repr(self.model), X.index.to_numpy(), list(X), np.asarray(y, dtype=int)
        fit = joblib.Memory(self.folder, verbose=0).cache(_fit, ignore=["model", "X", "y"])
        self.model_ = fit(self.model, X, y, key)
        self.classes_ = self.model_.classes_
        return self

    @property
    def coef_(self):
        """A linear model's coefficients, by which a blind rule chooses its model of the groups."""
        _, model = unwrap(self.model_)
        return model.coef_

    def predict(self, X):
        """Predict with the model."""
        return self.model_.predict(X)

    def predict_proba(self, X):
        """Return the model's probabilities."""
        return self.model_.predict_proba(X)


def reduction(setting):
    """Return fairlearn's Exponentiated Gradient, held as near to parity as it goes."""
    return ExponentiatedGradient(
        setting.estimator(),
        DemographicParity(difference_bound=0.001),
        max_iter=20,
        sample_weight_name="model__" * (setting.model == "logistic") + "sample_weight",
    )


def exponentiated_gradient(folder, setting, seed):
    """Return the reduction's out-of-fold decisions."""
    data, sensitive = setting.load(folder)
    X, groups = data.X.drop(columns=sensitive).to_numpy(), group_codes(data.X, sensitive)
    y, decisions = data.y.to_numpy(), np.zeros(len(X), dtype=int)
    for train, test in demv_models.folds(seed, 3).split(X):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # it uses what pandas deprecates
            fitted = reduction(setting).fit(X[train], y[train], sensitive_features=groups[train])
        decisions[test] = fitted.predict(X[test], random_state=seed)
    return decisions


def threshold_optimizer(model, setting, data, sensitive, train, test, seed):
    """Return the decisions of fairlearn's ThresholdOptimizer, which draws lots."""
    X, y = data.X, data.y
    groups, fitted = group_codes(X, sensitive), clone(model).fit(X.iloc[train], y.iloc[train])
    # It favours class 1. Equal true positive rates for class 0 are equal false ones for that.
    constraints = FAIRLEARN_NAMES[setting.fairness]
    constraints = constraints if data.pos_label else constraints.replace("true", "false")
    found = {}
    for limit in LIMITS if setting.fairness != "equalized_odds" else [0.0]:  # it has no tol
        peer = ThresholdOptimizer(
            estimator=fitted,
            constraints=constraints,
            prefit=True,
            predict_method="predict_proba",
            tol=limit or None,
        )
        peer.fit(X.iloc[train], y.iloc[train], sensitive_features=groups[train])
        found[limit] = peer.predict(
            X.iloc[test], sensitive_features=groups[test], random_state=seed
        )
    return found


def oxonfair(model, setting, data, sensitive, train, test, seed):
    """Return the decisions of OxonFair, tuned like ours on out-of-fold scores."""
    from oxonfair import DataDict, FairPredictor, group_metrics

    X = data.X.drop(columns=sensitive) if setting.blind else data.X
    groups, y = group_codes(data.X, sensitive), data.y.to_numpy()
    folds = list(inner_folds(seed).split(train, y[train]))

    def scores(target, averaged=False):
        rows, known = X.iloc[train], target[train]
        tuning = cross_val_predict(model, rows, known, cv=folds, method="predict_proba")
        parts = [own for own, _ in folds] if averaged else [slice(None)]
        final = [clone(model).fit(rows.iloc[own], known[own]) for own in parts]
        return tuning, np.mean([own.predict_proba(X.iloc[test]) for own in final], axis=0)

    # It reads the classes' scores, and then the groups or their scores, from one matrix.
    order = [1 - data.pos_label, data.pos_label]
    of_group = groups[train, None], groups[test, None]
    if setting.blind:  # like ours, it gets a model of each sensitive column
        first, second = (
            scores(data.X[name].to_numpy(dtype=int), averaged=True) for name in sensitive
        )
        of_group = [
            (a[:, :, None] * b[:, None]).reshape(len(a), -1)
            for a, b in zip(first, second, strict=True)
        ]
    tuning, new = (np.hstack([a[:, order], b]) for a, b in zip(scores(y), of_group, strict=True))
    peer = FairPredictor(
        lambda rows: rows[:, :2].copy(),
        DataDict(y[train] == data.pos_label, tuning),
        groups=groups[train] if setting.blind else 2,
        inferred_groups=setting.blind and (lambda rows: rows[:, 2:]),
        threshold=0,  # no fifth group of unsure rows, which makes its search ten times as long
    )
    gap = {
        "statistical_parity": group_metrics.pos_pred_rate.max_diff,
        "equal_opportunity": group_metrics.recall.max_diff,
        "equalized_odds": group_metrics.equalized_odds_max,
    }[setting.fairness]
    found = {}
    for limit in LIMITS:
        peer.fit(group_metrics.accuracy, gap, max(limit, OXONFAIR_FINEST), recompute=not found)
        found[limit] = np.array(order)[peer.predict(new)]
    return found

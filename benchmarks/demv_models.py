"""The models that the DEMV benchmarks compare, on the authors' protocol."""

import numpy as np
from fairlearn.reductions import (
    BoundedGroupLoss,
    DemographicParity,
    ExponentiatedGradient,
    ZeroOneLoss,
)
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from skfair_sampling import DEMVSampler, ResampledClassifier


def folds(seed=0, n_splits=10):
    return KFold(n_splits, shuffle=True, random_state=seed)


def logistic(class_weight=None):
    model = LogisticRegression(max_iter=1000, class_weight=class_weight)
    return Pipeline([("scale", StandardScaler()), ("model", model)])


def demv(model, sensitive, strength, seed):
    sampler = DEMVSampler(sensitive, strength=strength, random_state=seed)
    return ResampledClassifier(sampler, model)


class Reweighing(ClassifierMixin, BaseEstimator):
    """Kamiran and Calders (2012): weigh each row by expected over observed cell size."""

    def __init__(self, model, sensitive):
        self.model = model
        self.sensitive = sensitive

    def fit(self, X, y):
        """Fit the pipeline with those weights."""
        groups = [X[column] for column in self.sensitive]
        n_group, n_class, n_cell = (
            y.groupby(keys).transform("size") for keys in (groups, y, [*groups, y])
        )
        weights = n_group * n_class / (len(y) * n_cell)
        self.model_ = clone(self.model).fit(X, y, model__sample_weight=weights)
        self.classes_ = self.model_.classes_
        return self

    def predict(self, X):
        """Predict with the pipeline."""
        return self.model_.predict(X)


class Reduction(ClassifierMixin, BaseEstimator):
    """Fairlearn's Exponentiated Gradient, set up as the DEMV authors describe.

    Two classes are held to demographic parity, and more to a bound on each group's loss.
    """

    def __init__(self, model, sensitive, random_state=0):
        self.model = model
        self.sensitive = sensitive
        self.random_state = random_state

    def fit(self, X, y):
        """Fit the reduction."""
        self.classes_ = np.unique(y)
        constraint = DemographicParity()
        if len(self.classes_) > 2:
            constraint = BoundedGroupLoss(ZeroOneLoss(), upper_bound=0.1)
        self.reduction_ = ExponentiatedGradient(
            clone(self.model), constraint, sample_weight_name="model__sample_weight"
        )
        self.reduction_.fit(X, y, sensitive_features=X[self.sensitive])
        return self

    def predict(self, X):
        """Predict with a seeded draw from the reduction's classifiers."""
        predicted = self.reduction_.predict(X, random_state=self.random_state)
        return predicted.astype(self.classes_.dtype)

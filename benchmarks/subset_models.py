"""Train on a subset and tune thresholds on untouched rows, as the paper does."""

import tempfile
import warnings

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import train_test_split
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

from benchmarks import datasets
from skfair_sampling import PerLabelThresholdClassifier


def load(folder, name):
    """Return L2-normalised features and 0/1 labels. No label goes into a feature."""
    if name == "ucmerced":
        from skfair_sampling.vision import resnet50_features

        with tempfile.TemporaryDirectory() as scratch:
            paths, y = datasets.uc_merced(folder, scratch)
            return normalize(resnet50_features(paths, image_size=96)), y.to_numpy()
    X, y = datasets.features(folder, name), datasets.label_matrix(folder, name)
    if name == "goemotions":
        return TfidfVectorizer(min_df=2, sublinear_tf=True).fit_transform(X), y
    return normalize(X.toarray() if sparse.issparse(X) else X), y


def compressed(X):
    """Reduce features to 32 dense ones, which boosting can fit in fair time."""
    return TruncatedSVD(32, random_state=0).fit_transform(X)


class RidgeScores(ClassifierMixin, BaseEstimator):
    """Ridge regression on 0/1 labels, with its outputs taken as probabilities."""

    def fit(self, X, y):
        """Fit the regression."""
        self.ridge_ = Ridge().fit(X, y.astype(X.dtype))
        return self

    def predict_proba(self, X):
        """Return the regression's outputs."""
        return self.ridge_.predict(X)


def linear_model(name):
    if name != "ucmerced":
        return RidgeScores()
    return make_pipeline(StandardScaler(), OneVsRestClassifier(LogisticRegression(max_iter=500)))


def boosting():
    trees = HistGradientBoostingClassifier(
        max_iter=30, max_leaf_nodes=8, min_samples_leaf=5, max_bins=32, l2_regularization=1
    )
    return OneVsRestClassifier(trees)


class OnSubset(ClassifierMixin, BaseEstimator):
    """Hold out a fifth of the rows for thresholds, and fit on a subset of the rest.

    With `n_model_features`, only the last columns of X go to the model, and only the
    others to the sampler.
    """

    def __init__(self, sampler, model, n_model_features=None):
        self.sampler = sampler
        self.model = model
        self.n_model_features = n_model_features

    def fit(self, X, y):
        """Split, sample, fit and tune. The seed follows the fold, and so varies."""
        seed = int(np.arange(len(y)) @ y.sum(axis=1, dtype=int)) % 2**32
        train, valid = train_test_split(np.arange(len(y)), test_size=0.2, random_state=seed)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # small subsets lack labels
            seen = X[:, : -self.n_model_features] if self.n_model_features else X
            sampler = clone(self.sampler).set_params(random_state=seed)
            rows = train[sampler.fit(seen[train], y[train]).sample_indices_]
            model = clone(self.model).fit(self._inputs(X[rows]), y[rows])
            self.tuned_ = PerLabelThresholdClassifier(model, cv="prefit")
            self.tuned_.fit(self._inputs(X[valid]), y[valid])
        self.classes_ = np.arange(y.shape[1])
        return self

    def predict(self, X):
        """Predict with the tuned thresholds."""
        return self.tuned_.predict(self._inputs(X))

    def _inputs(self, X):
        if not self.n_model_features:
            return X
        own = X[:, -self.n_model_features :]
        return own.toarray() if sparse.issparse(own) else own

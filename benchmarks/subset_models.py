"""The data, models and peer with which training subsets are compared."""

import tempfile

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score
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


class KMeansRows(BaseEstimator):
    """A peer that picks by features alone: the row nearest to each of k centres."""

    def __init__(self, k, random_state=None):
        self.k = k
        self.random_state = random_state

    def fit(self, X, y):
        """Cluster 64 SVD components, which keeps thousands of centres affordable."""
        small = normalize(
            TruncatedSVD(64, n_iter=2, random_state=self.random_state).fit_transform(X)
        )
        means = KMeans(self.k, init="random", n_init=1, max_iter=10, random_state=self.random_state)
        clusters = means.fit_predict(small)
        by_distance = np.argsort(np.linalg.norm(small - means.cluster_centers_[clusters], axis=1))
        rows = by_distance[np.unique(clusters[by_distance], return_index=True)[1]]
        others = np.setdiff1d(np.arange(len(small)), rows)  # for clusters that ended empty
        others = np.random.default_rng(self.random_state).permutation(others)
        self.sample_indices_ = np.append(rows, others[: self.k - len(rows)])
        return self


def long_tail(y, rng):
    """Thin the rows, so that label counts fall geometrically to about five. Return a mask."""
    counts = y.sum(axis=0, dtype=int)
    wanted = np.empty(len(counts))
    wanted[np.argsort(-counts, kind="stable")] = np.geomspace(counts.max(), 5, len(counts))
    kept = np.minimum(wanted / np.maximum(counts, 1), 1)
    return rng.random(len(y)) < np.where(y, kept, 1).min(axis=1)


def score_rows(model, X, y, rows, valid, test):
    """Fit on `rows`, tune thresholds on `valid`, and return the macro F1 on `test`."""
    tuned = PerLabelThresholdClassifier(clone(model).fit(X[rows], y[rows]), cv="prefit")
    predicted = tuned.fit(X[valid], y[valid]).predict(X[test])
    return f1_score(y[test], predicted, average="macro", zero_division=0)

"""
Does the subset train a better model?
=====================================

Train on 300 rows, chosen in three ways, and tune thresholds on rows that were not resampled. Each
curve is the mean F1 of the rarest labels, taking in commoner ones towards the right, where it ends
at macro F1. Rare labels are hard to learn here, which is when even counts help.
"""

import numpy as np
from imblearn.pipeline import make_pipeline
from matplotlib import pyplot as plt
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import train_test_split

from skfair_sampling import FairerCoverageSampler, PerLabelThresholdClassifier, herding
from skfair_sampling.evaluation import AccumulatedF1Display

rng = np.random.default_rng(0)
shares = 0.6 ** np.arange(8) / np.sum(0.6 ** np.arange(8))
y = (rng.multinomial(1, shares, 12_000) + (rng.random((12_000, 8)) < shares / 4)).clip(max=1)
X = 0.35 * y @ rng.normal(size=(8, 80)) + rng.normal(size=(12_000, 80))
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)

methods = {
    "random": {"random_share": 1.0},
    "even counts": {},
    "softer, with herding": {"objective": "proportional", "random_share": 0.7, "priority": herding},
}
_, ax = plt.subplots(layout="constrained")
for name, params in methods.items():
    sampler = FairerCoverageSampler(k=300, random_state=0, **params)
    pipeline = make_pipeline(sampler, RidgeClassifier(alpha=100))
    model = PerLabelThresholdClassifier(pipeline, cv=3).fit(X_train, y_train)
    AccumulatedF1Display.from_estimator(model, X_test, y_test, name=name, ax=ax)

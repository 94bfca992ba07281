"""
Even out label counts
=====================

Choose 1,500 of 20,000 rows whose 14 labels have a long tail. The paper's objective pulls the
counts to one level. The proportional one lifts the rare labels and leaves the common ones more.
Neither can give a label more rows than the data has, which the printed results point out.
"""

import numpy as np
from matplotlib import pyplot as plt

from skfair_sampling import FairerCoverageSampler
from skfair_sampling.evaluation import LabelCountsDisplay

rng = np.random.default_rng(0)
y = rng.random((20_000, 14)) < 0.5 * 0.65 ** np.arange(14)

_, axes = plt.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
for ax, objective in zip(axes, ["unfairness", "proportional"], strict=True):
    sampler = FairerCoverageSampler(k=1500, objective=objective, random_state=0).fit(y, y)
    LabelCountsDisplay.from_estimator(sampler, ax=ax)
    ax.set_xlabel(f"objective={objective!r}")
    print(sampler.result_)

"""
Balance findings by sex
=======================

Three findings are much rarer in women than in men. Balancing labels alone keeps that skew;
balancing (label, group) pairs removes it, as far as the data allows.
"""

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt

from skfair_sampling import FairerCoverageSampler
from skfair_sampling.evaluation import LabelCountsDisplay

rng = np.random.default_rng(0)
sex = rng.choice(["women", "men"], 20_000)
rates = np.where(sex[:, None] == "women", [0.1, 0.02, 0.01], [0.3, 0.15, 0.08])
y = pd.DataFrame(rng.random((20_000, 3)) < rates, columns=["effusion", "nodule", "hernia"])
pairs = pd.concat([y.mul(sex == g, axis=0).add_suffix(f", {g}") for g in ("men", "women")], axis=1)

_, axes = plt.subplots(1, 2, figsize=(9, 4), sharey=True, layout="constrained")
for ax, (name, groups) in zip(axes, {"labels alone": None, "pairs": sex}.items(), strict=True):
    sampler = FairerCoverageSampler(k=500, s=0.3, random_state=0)
    rows = sampler.fit(y, y, sensitive_features=groups).sample_indices_
    LabelCountsDisplay(list(pairs), pairs.sum(), pairs.iloc[rows].sum()).plot(ax)
    ax.set_xlabel(f"Balancing {name}")

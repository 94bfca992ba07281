"""
The price of parity
===================

Here a second column carries the group too, so full balance leaves a gap, and a strength above 1
closes it. Past that point the bias reverses, and both parity and accuracy get worse.
"""

import numpy as np
from sklearn.linear_model import LogisticRegression

from skfair_sampling import DEMVClassifierCV
from skfair_sampling.evaluation import TradeOffDisplay

rng = np.random.default_rng(0)
group = rng.integers(2, size=20_000)
X = np.column_stack([group, rng.normal(0.3 * group), rng.normal(size=20_000)])
y = (X @ [0.5, 1, 1] + rng.normal(size=20_000) > 0.4).astype(int)

model = DEMVClassifierCV(
    LogisticRegression(),
    sensitive_columns=0,
    strengths=[0.5, 1, 1.5, 2, 2.5, 3],
    max_accuracy_drop=0.03,
    random_state=0,
).fit(X, y)

display = TradeOffDisplay.from_estimator(model)

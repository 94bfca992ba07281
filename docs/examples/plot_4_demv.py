"""
What DEMV does to the data and to the model
===========================================

Hiring here favours men and older applicants. DEMV moves each cell to its expected size, and the
model that is trained on the result selects the four groups at closer rates.
"""

import numpy as np
import pandas as pd
from imblearn.pipeline import make_pipeline
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

from skfair_sampling import DEMVSampler
from skfair_sampling.evaluation import CellsDisplay, SelectionRateDisplay

rng, n = np.random.default_rng(0), 12_000
X = pd.DataFrame({"sex": rng.choice(["woman", "man"], n), "age": rng.choice(["young", "old"], n)})
X["skill"] = rng.normal(size=n)
merit = X["skill"] + 0.7 * (X["sex"] == "man") + 0.4 * (X["age"] == "old") + rng.normal(size=n)
y = pd.Series(np.where(merit > 0.7, "hired", "refused"))

groups = ["sex", "age"]
encoder = make_column_transformer((OneHotEncoder(), groups), remainder="passthrough")
model = make_pipeline(DEMVSampler(groups, random_state=0), encoder, LogisticRegression())
display = CellsDisplay.from_estimator(model.fit(X[:6000], y[:6000]))

# %%
# On new rows, the true rates still differ, and the predicted ones much less.

display = SelectionRateDisplay.from_estimator(
    model, X[6000:], y[6000:], sensitive_columns=groups, pos_label="hired"
)

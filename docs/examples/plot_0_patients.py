"""
Patients with rare findings, from split to evaluation
=====================================================

A hospital has several scans of each patient, and six findings, of which some are rare. There is
time to train on only 1,000 scans. The data here is generated, with a flaw to find: the findings
show less clearly in women's scans.
"""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from skfair_sampling import HerdingSampler, tune_thresholds
from skfair_sampling.evaluation import SplitDisplay, audit, evaluate
from skfair_sampling.model_selection import stratified_split

rng, n_patients = np.random.default_rng(0), 8000
shares = {
    "opacity": 0.3,
    "fluid": 0.15,
    "nodule": 0.06,
    "mass": 0.03,
    "edema": 0.02,
    "hernia": 0.01,
}
patient = np.repeat(np.arange(n_patients), rng.geometric(0.4, n_patients))
sex = rng.choice(["female", "male"], n_patients)[patient]
has = rng.random((n_patients, len(shares))) < list(shares.values())
y = pd.DataFrame(has[patient].astype(int), columns=list(shares))

clarity = np.where(sex == "female", 0.35, 0.5)[:, None]
anatomy = rng.normal(size=(n_patients, 40))[patient]  # what makes a patient's scans alike
X = clarity * (y.to_numpy() @ rng.normal(size=(6, 40))) + 0.7 * anatomy
X += 0.7 * rng.normal(size=X.shape)

# %%
# Split
# -----
# No patient may be in two parts, or the test would reward knowing the patient. Each part still
# gets its share of every finding, for each sex.

split = stratified_split(
    y, (0.6, 0.15, 0.25), groups=patient, sensitive_features=sex, random_state=0
)
train, valid, test = split.indices
display = SplitDisplay.from_result(split, names=("train", "valid", "test"))

# %%
# Sample and train
# ----------------
# Only the training part is sampled. The other two keep their real mix of findings. A random
# subset of the same size shows later whether choosing the scans helped.

sampler = HerdingSampler(1000, random_state=0).fit(X[train], y.iloc[train])
subsets = {
    "random": rng.choice(train, 1000, replace=False),
    "herding": train[sampler.sample_indices_],
}
models = {
    name: OneVsRestClassifier(LogisticRegression(C=0.1)).fit(X[rows], y.iloc[rows])
    for name, rows in subsets.items()
}
print(pd.DataFrame({name: y.iloc[rows].mean() for name, rows in subsets.items()}))

# %%
# Decide
# ------
# For a rare finding, 0.5 is not the right threshold, and sampling moves the right one. Tune one for
# each finding, on the validation part.

thresholds = {
    name: tune_thresholds(y.iloc[valid], model.predict_proba(X[valid]))
    for name, model in models.items()
}
scores = {name: model.predict_proba(X[test]) for name, model in models.items()}

# %%
# Audit
# -----
# ``groups`` makes a patient's scans count as one observation. The audit finds the flaw for
# the two commonest findings. For the others it says that there are too few patients to tell.

audited = audit(
    y.iloc[test],
    scores["herding"] >= thresholds["herding"],
    sensitive_features={"sex": sex[test]},
    groups=patient[test],
)
print(*audited.findings, sep="\n")

# %%
# Evaluate
# --------
# Each figure has an interval by patient, and the two models are compared on the same scans.

result = evaluate(y.iloc[test], scores, labels=list(y), threshold=thresholds, groups=patient[test])
print(result)

# %%
# Herding is shown to be more precise. For the other means, 2,000 patients are too few to tell.

"""
A lending model that may not see the groups
===========================================

A lender may record its applicants' ethnicity to check its decisions, but may not decide by it.
Leaving the column out is not enough, since income and district carry the same information. The
data here is generated.
"""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from skfair_sampling import FairThresholdClassifier
from skfair_sampling.evaluation import TradeOffDisplay, audit
from skfair_sampling.model_selection import stratified_split

rng, n = np.random.default_rng(0), 20_000
minority = rng.random(n) < 0.3
X = pd.DataFrame(
    {
        "ethnicity": np.where(minority, "minority", "majority"),
        "income": rng.normal(size=n) - 0.7 * minority,
        "history": rng.normal(size=n) - 0.3 * minority,
        "district": rng.normal(size=n) - 1.5 * minority,
    }
)
repaid = (X["income"] + X["history"] + rng.logistic(size=n) > 0).astype(int)

split = stratified_split(repaid, (0.6, 0.4), sensitive_features=X["ethnicity"], random_state=0)
X_train, X_test = (X.iloc[rows] for rows in split.indices)
y_train, y_test = (repaid.iloc[rows] for rows in split.indices)
groups = X_test.pop("ethnicity")  # no model below gets it at prediction

# %%
# Audit the plain model
# ---------------------

plain = LogisticRegression().fit(X_train.drop(columns="ethnicity"), y_train)
before = audit(y_test, plain.predict(X_test), sensitive_features=groups, pos_label=1)
print(before.check(min_disparate_impact=0.8))

# %%
# Ask for a ratio
# ---------------
# With ``blind=True``, ethnicity is used only in ``fit``, to tune the rule. It aims as far
# above four fifths as it takes for new applicants to meet that. The curve shows what each step
# towards parity costs.

fair = FairThresholdClassifier(
    LogisticRegression(),
    sensitive_columns="ethnicity",
    fairness="disparate_impact",
    target=0.8,
    blind=True,
    random_state=0,
).fit(X_train, y_train)
display = TradeOffDisplay.from_estimator(fair)

# %%
# Audit again, on rows that the rule has not seen
# -----------------------------------------------

print(f"Accuracy: from {plain.score(X_test, y_test):.3f} to {fair.score(X_test, y_test):.3f}\n")
after = audit(y_test, fair.predict(X_test), sensitive_features=groups, pos_label=1)
print(after.check(min_disparate_impact=0.8), after, sep="\n\n")

# %%
# The ratio is met, but too narrowly for 8,000 rows to prove it, so the verdict is inconclusive. A
# lender who must show a pass needs a higher target. The audit also shows the price: the groups'
# precision differs widely. And the rule estimates each applicant's group from the other columns,
# which the law may treat as using the group. Ask before you deploy it.

"""
Search over k and s
===================

How many rows, and how many labels must they carry? Give both as floats, which fit every fold. k is
then a share of the rows, and s runs from the fewest labels that k rows can carry to the most.
"""

from imblearn.pipeline import Pipeline
from sklearn.datasets import make_multilabel_classification
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier

from skfair_sampling import FairerCoverageSampler
from skfair_sampling.evaluation import GridDisplay
from skfair_sampling.metrics import make_fairness_scorer

X, y = make_multilabel_classification(1500, n_classes=6, allow_unlabeled=False, random_state=0)
search = GridSearchCV(
    Pipeline([("sampler", FairerCoverageSampler(random_state=0)), ("knn", KNeighborsClassifier())]),
    {"sampler__k": [0.1, 0.25, 0.5], "sampler__s": [0.0, 0.25, 0.5, 0.75, 1.0]},
    scoring={"macro_f1": make_fairness_scorer("macro_f1")},
    refit="macro_f1",
    cv=3,
    error_score="raise",
).fit(X, y)

display = GridDisplay.from_estimator(search)

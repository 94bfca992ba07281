"""Measure what per-label thresholds gain on yeast: python -m benchmarks.thresholds DATA."""

from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from benchmarks import datasets, harness
from skfair_sampling import PerLabelThresholdClassifier
from skfair_sampling.metrics import macro_f1

TRAINING_ROWS = 1500  # the set's customary split


def main():
    arguments = harness.parser(__doc__).parse_args()
    harness.start(arguments)
    X = datasets.features(arguments.data, "yeast")
    y = datasets.label_matrix(arguments.data, "yeast")
    train, test = slice(TRAINING_ROWS), slice(TRAINING_ROWS, None)
    models = {
        "logistic regression": OneVsRestClassifier(LogisticRegression()),
        "extra trees": ExtraTreesClassifier(10 if arguments.quick else 100, random_state=0),
    }
    rows = []
    for name, model in models.items():
        plain, tuned = (
            macro_f1(y[test], own.fit(X[train], y[train]).predict(X[test]))
            for own in (model, PerLabelThresholdClassifier(model))
        )
        rows.append({"model": name, "at 0.5": plain, "tuned": tuned, "gain": tuned - plain})
    harness.show("Test macro F1 on yeast", rows)


if __name__ == "__main__":
    main()

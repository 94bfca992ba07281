"""Today's objects come through a pickle unchanged, and name nothing that may move.

Before a release, ``python tests/test_pickles.py`` stores them for later releases to open. Run it at
the lowest declared versions, since the pickles of pandas do not open in its earlier versions. The
wrapped model is naive Bayes, whose pickles open across versions of scikit-learn.
"""

import json
import pickle
import pickletools
import warnings
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import precision_score
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB

import skfair_sampling
from skfair_sampling import (
    DEMVClassifierCV,
    DEMVSampler,
    FairerCoverageSampler,
    FairThresholdClassifier,
    HerdingSampler,
    PerLabelThresholdClassifier,
    ResampledClassifier,
    evaluation,
    herding,
    metrics,
    model_selection,
)
from skfair_sampling._core.stored import Stored
from skfair_sampling.vision import ResNet50Classifier

STORED = Path(__file__).with_name("stored")


def table():
    """Return the X, classes and labels of `people_with_a_proxy` in test_stored.py."""
    row = np.arange(600)
    X = np.column_stack([row % 2, np.sin(row), np.cos(3 * row), row % 2 + np.cos(7 * row)])
    y = (X[:, 1] + 0.5 * X[:, 0] + np.sin(row**2) > 0.2).astype(int)
    return X, y, np.column_stack([y, X[:, 2] > 0.7, row % 7 == 0]).astype(int)


def classifiers(X, y, labels):
    model, seeded, person = GaussianNB(), {"random_state": 0}, np.arange(600) // 3
    search = GridSearchCV(model, {"var_smoothing": [1e-9, 1]}, cv=2)

    def fair(y, **options):
        return FairThresholdClassifier(model, 0, **seeded, **options).fit(X, y)

    return {
        "seeing": fair(y, target=0.1),
        "blind": fair(y, blind=True, group_estimator=model),
        "blind odds": fair(y, blind=True, group_estimator=model, fairness="equalized_odds"),
        "classes": fair(y + labels[:, 1]),
        "labels": fair(labels),
        "untreated": fair(y, target=0.7),
        "thresholds": PerLabelThresholdClassifier(model, **seeded).fit(X, labels),
        "related": PerLabelThresholdClassifier(search, **seeded).fit(X, y, groups=person),
        "tuned": DEMVClassifierCV(model, 0, selection_rate=0.3, **seeded).fit(X, y),
        "resampled": ResampledClassifier(FairerCoverageSampler(200, **seeded), model).fit(
            X, labels
        ),
        "each label": ResampledClassifier(
            None, PerLabelThresholdClassifier(GaussianNB(), **seeded)
        ).fit(X, np.where(person[:, None] % 9 == 0, np.nan, labels)),
    }


def other_objects(X, y, labels):
    seeded, person, sex = {"random_state": 0}, np.arange(600) // 3, {"sex": X[:, 0]}
    scores = {"old": X[:, 1], "new": X[:, 1] + 0.5 * X[:, 0]}
    audit = evaluation.audit(y, scores["new"] > 0.2, sensitive_features=sex, within=labels[:, 2])
    coverage = FairerCoverageSampler(50, min_count=10, priority=herding, **seeded).fit(X, labels)
    demv = DEMVSampler(0, **seeded).fit(X, y, sample_weight=1 + person % 2)
    models = {"plain": GaussianNB(), "demv": ResampledClassifier(demv, GaussianNB())}
    scorers = metrics.fairness_scorers(0)
    return {
        "coverage": coverage,
        "demv": demv,
        "herding": HerdingSampler(50, **seeded).fit(X, labels),
        "split": model_selection.stratified_split(labels, (0.7, 0.3), groups=person, **seeded),
        "folds": model_selection.MultilabelStratifiedKFold(3, bins=2),
        "scorer": metrics.make_fairness_scorer(precision_score, 0),
        "refit": evaluation.fairest_within(0.02),
        "report": metrics.label_report(labels, labels[::-1]),
        "audit": audit,
        "verdict": audit.check(min_disparate_impact=0.8),
        "evaluation": evaluation.evaluate(y, scores, threshold=0.2, sensitive_features=sex),
        "comparison": evaluation.compare(models, X, y, scoring=scorers, cv=2),
        "resnet": ResNet50Classifier.load(STORED / "model-v4.safetensors"),
    }


def todays_objects():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # 600 rows are too few for some targets
        return classifiers(*table()), other_objects(*table())


@pytest.fixture(scope="module")
def today():
    return todays_objects()


def test_loading_takes_no_object_of_today_for_an_old_one(today, monkeypatch):
    """What `Stored` fills in is how an earlier release behaved, so none of it may be missing."""
    fill_in, gained = Stored.__setstate__, []

    def recording(self, state):
        fill_in(self, state)
        gained.extend((type(self).__name__, name) for name in vars(self).keys() - state.keys())

    monkeypatch.setattr(Stored, "__setstate__", recording)
    loaded, _ = pickle.loads(pickle.dumps(today))
    assert gained == []
    X = table()[0]
    assert all(
        np.array_equal(loaded[name].predict(X), today[0][name].predict(X)) for name in loaded
    )


def test_a_pickle_names_no_private_module(today):
    texts = {
        text for _, text, _ in pickletools.genops(pickle.dumps(today)) if isinstance(text, str)
    }
    ours = {text for text in texts if text.startswith("skfair_sampling")}
    assert "skfair_sampling.classifiers:RelatedFolds" in ours
    assert [text for text in ours if "._" in text] == []


if __name__ == "__main__":
    (fitted, others), (X, y, _), release = todays_objects(), table(), skfair_sampling.__version__
    expected = {name: model.predict(X[:60]).tolist() for name, model in fitted.items()} | {
        "margins": fitted["blind"].decision_margin(X[:8]).tolist(),
        "scorer": others["scorer"](fitted["seeing"], X, y),
        "rows": {name: others[name].sample_indices_.tolist() for name in ("coverage", "herding")},
        "weights": others["demv"].sample_weights_[:12].tolist(),
        "verdict": others["verdict"].table["low"].tolist(),
        "evaluation": others["evaluation"].by_group["low"].tolist(),
        "comparison": others["comparison"].pooled["value"].tolist(),
    }
    with (STORED / f"objects-{release}.pickle").open("xb") as file:  # never over an earlier one
        pickle.dump(fitted | others, file, protocol=4)
    (STORED / f"expected-{release}.json").write_text(json.dumps(expected) + "\n")

"""Any chain of samplers, wrappers and pipelines is refused, or claims what new rows confirm.

A patient's rows are nearly equal, and the model learns them by heart. So a chain that cuts a
patient, or tunes on resampled rows, claims far more than it delivers.
"""

from collections import Counter

import numpy as np
import pytest
import sklearn
from imblearn.pipeline import Pipeline
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from skfair_sampling import (
    DEMVClassifierCV,
    DEMVSampler,
    FairerCoverageSampler,
    FairThresholdClassifier,
    HerdingSampler,
    PerLabelThresholdClassifier,
    ResampledClassifier,
)
from skfair_sampling.evaluation import compare
from skfair_sampling.exceptions import InputError
from skfair_sampling.metrics import statistical_parity

pytestmark = pytest.mark.filterwarnings(
    "ignore::skfair_sampling.exceptions.ParityWarning",
    "ignore::skfair_sampling.exceptions.EmptyCellWarning",
)
N_PATIENTS, N_CHAINS, RECALL = 1200, 24, 0.8
ERROR = 0.08  # about three standard errors of a gap between two halves of the patients


def patients(n_patients, rows_each, seed):
    """Return X, y and each row's patient. The first column is the sex, and the last the patient."""
    rng = np.random.default_rng(seed)
    sex, traits = rng.integers(2, size=n_patients), rng.normal(size=(n_patients, 4))
    y = traits[:, 0] + 1.2 * sex + rng.normal(size=n_patients) > 1.1
    patient = rng.permutation(np.repeat(np.arange(n_patients), rows_each))
    measured = traits[patient] + 0.01 * rng.normal(size=(len(patient), 4))
    return np.column_stack([sex[patient], measured, patient]), y[patient].astype(int), patient


class Watchful(KNeighborsClassifier):
    """Fails when it is asked to score only some of a patient's rows."""

    def fit(self, X, y):
        return super().fit(X[:, :-1], y)

    def predict_proba(self, X):
        rows_each = np.unique(X[:, -1], return_counts=True)[1]
        assert len(set(rows_each)) == 1, "a patient was cut"
        return super().predict_proba(X[:, :-1])

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def random_chain(seed):
    """Wrap a model in one to three layers, each drawn at random."""
    rng = np.random.default_rng(seed)
    seeded = {"random_state": seed}
    samplers = [
        DEMVSampler(0, **seeded),
        FairerCoverageSampler(0.6, **seeded),
        FairerCoverageSampler(1.3, max_copies=3, **seeded),
        HerdingSampler(150, **seeded),
    ]
    layers = [
        lambda model, sampler: Pipeline([("sampler", sampler), ("model", model)]),
        lambda model, sampler: ResampledClassifier(sampler, model),
        lambda model, _: Pipeline([("scaler", StandardScaler()), ("model", model)]),
        lambda model, _: FairThresholdClassifier(model, 0, **seeded),
        lambda model, _: DEMVClassifierCV(model, 0, strengths=[1], max_accuracy_drop=0.1, **seeded),
        lambda model, _: PerLabelThresholdClassifier(
            model, objective="recall", target=RECALL, **seeded
        ),
    ]
    model = Watchful(20, weights="distance")
    for layer in rng.integers(len(layers), size=rng.integers(1, 4)):
        model = layers[layer](model, samplers[rng.integers(len(samplers))])
    return model


def outermost(model):
    """Return the outermost wrapper, or else the model, and the prefix of its fit arguments."""
    if isinstance(model, Pipeline):
        inner, prefix = outermost(model["model"])
        return inner, f"model__{prefix}"
    return model, ""


def has_a_tuner(model):
    return any(name.endswith("cv") for name in model.get_params())


def check_claims(model, related, routed):
    X, y, patient = patients(N_PATIENTS, 3 if related else 1, 0)
    new, truth, _ = patients(4000, 1, 1)
    tuner, prefix = outermost(model)
    given = {"groups" if routed else f"{prefix}groups": patient}
    decided = model.fit(X, y, **(given if related and has_a_tuner(model) else {})).predict(new)
    accuracy = np.mean(decided == truth)
    gap = statistical_parity(truth, decided, sensitive_features=new[:, 0])
    if isinstance(tuner, PerLabelThresholdClassifier):
        assert RECALL - ERROR / 2 < decided[truth == 1].mean() < RECALL + 2 * ERROR
    elif hasattr(tuner, "cv_results_"):
        chosen = np.abs(tuner.cv_results_["strength"] - tuner.strength_).argmin()
        assert tuner.cv_results_["accuracy"][chosen] == pytest.approx(accuracy, abs=ERROR)
        assert tuner.cv_results_["disparity"][chosen] == pytest.approx(gap, abs=1.5 * ERROR)
    options = {"scoring": "accuracy", "cv": 2, "groups": patient if related else None}
    compared = compare({"chain": model}, X, y, verbose=False, **options)
    assert compared.summary["mean"][0] == pytest.approx(accuracy, abs=ERROR)


@pytest.mark.parametrize("routed", [False, True])
@pytest.mark.parametrize("related", [False, True])
def test_a_chain_is_refused_or_its_claims_hold(related, routed):
    first, ends = N_CHAINS * (2 * related + routed), Counter()
    for seed in range(first, first + N_CHAINS):
        model = random_chain(seed)
        try:
            with sklearn.config_context(enable_metadata_routing=routed):
                check_claims(model, related, routed)
        except InputError:
            assert has_a_tuner(model), f"{model} was refused for nothing"
            ends["refused"] += 1
        except Exception as error:
            error.add_note(f"Seed {seed} gave {model}")
            raise
        else:
            ends["tuned" if has_a_tuner(model) else "plain"] += 1
    assert min(ends[end] for end in ("refused", "tuned", "plain")) >= 2, ends


@pytest.mark.parametrize("name", ["fair", "recall"])
def test_the_checks_notice_a_patient_on_both_sides(name):
    X, y, _ = patients(N_PATIENTS, 3, 0)
    tuner = {
        "fair": FairThresholdClassifier(Watchful(), 0),
        "recall": PerLabelThresholdClassifier(Watchful(), objective="recall", target=RECALL),
    }[name]
    with pytest.raises(AssertionError, match="a patient was cut"):
        tuner.fit(X, y)

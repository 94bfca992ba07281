"""Measure how often a fairness target holds on new rows: python -m benchmarks.fair_targets DATA."""

import warnings
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import binomtest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.utils.parallel import Parallel, delayed

from benchmarks import datasets, demv_models, harness
from benchmarks.decisions import GAPS, signed
from skfair_sampling import DEMVClassifierCV, FairThresholdClassifier
from skfair_sampling.exceptions import ParityWarning
from skfair_sampling.metrics import disparate_impact

FIRST_SEED = 7000  # no seed from here was used to design the rules
ROWS, ADULT_ROWS, NEW_ROWS = 5000, 20_000, 100_000
ROWS_OF_A_PATIENT = 5
TWO, THREE = (0.6, 0.4), (0.75, 0.15, 0.1)


class Setting(NamedTuple):
    """A source of rows, a method and a target."""

    method: str  # "thresholds", "blind" or "DEMV"
    groups: tuple  # the shares of simulated groups, or the sensitive columns of Adult
    fairness: str
    target: float
    model: str = "logistic"
    rows: str = "simulated"  # or "related", "three classes" or "Adult"
    fits: int = 80


SETTINGS = [
    Setting("thresholds", THREE, "disparate_impact", 0.8),
    Setting("thresholds", TWO, "statistical_parity", 0.05),
    Setting("thresholds", THREE, "equal_opportunity", 0.1),
    Setting("thresholds", TWO, "equalized_odds", 0.1),
    Setting("thresholds", TWO, "statistical_parity", 0.1, rows="related", fits=40),
    Setting("thresholds", TWO, "statistical_parity", 0.05, rows="three classes", fits=40),
    Setting("thresholds", TWO, "statistical_parity", 0.05, model="forest", fits=40),
    Setting("blind", TWO, "statistical_parity", 0.05, fits=40),
    Setting("DEMV", TWO, "statistical_parity", 0.05),
    Setting("DEMV", THREE, "disparate_impact", 0.8, fits=40),
    Setting("thresholds", ("sex",), "statistical_parity", 0.05, rows="Adult", fits=20),
    Setting("thresholds", ("sex", "race"), "disparate_impact", 0.8, rows="Adult", fits=20),
    Setting("DEMV", ("sex",), "statistical_parity", 0.05, rows="Adult", fits=20),
]


def simulate(setting, n_rows, rng, rows_of_a_patient=1):
    """Return X, y and each row's patient. Column 0 is the group, which the class depends on."""
    patient = np.arange(n_rows) // rows_of_a_patient
    group = rng.choice(len(setting.groups), n_rows, p=setting.groups)[patient]
    skill, luck, proxy = rng.normal(size=(3, n_rows))[:, patient]
    cuts = [-0.6, 0.4] if setting.rows == "three classes" else [0.0]
    y = np.digitize(skill - 0.4 * group + 0.8 * luck, cuts)
    measured = np.column_stack([skill - 0.2 * group, proxy + 1.5 * group])
    measured += 0.3 * rng.normal(size=measured.shape)
    return np.column_stack([group, measured]), y, patient


@cache
def adult(folder):
    return datasets.tabular(folder, "adult")


def fit_once(folder, setting, seed):
    """Return what one draw of training rows reaches on new rows, by confidence."""
    rng = np.random.default_rng(seed)
    if setting.rows == "Adult":  # drawn with replacement, so that the whole set is their source
        data, model, related = adult(folder), demv_models.logistic(), {}
        new, truth = data.X.to_numpy(), data.y.to_numpy()
        columns = [list(data.X).index(name) for name in setting.groups]
        rows = rng.integers(len(truth), size=ADULT_ROWS)
        X, y = new[rows], truth[rows]
    else:
        model, columns, is_related = LogisticRegression(), [0], setting.rows == "related"
        X, y, patient = simulate(setting, ROWS, rng, ROWS_OF_A_PATIENT if is_related else 1)
        new, truth, _ = simulate(setting, NEW_ROWS, rng)
        related = {"groups": patient} if is_related else {}
    if setting.model == "forest":
        model = RandomForestClassifier(20, min_samples_leaf=3, max_samples=0.5, random_state=seed)
    aim = {"fairness": setting.fairness, "target": setting.target, "random_state": seed}
    if setting.method == "DEMV":
        tuner = DEMVClassifierCV(model, columns, max_accuracy_drop=0.05, **aim)
    else:
        tuner = FairThresholdClassifier(model, columns, blind=setting.method == "blind", **aim)
    found = {}
    for confidence in (0.9, None):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            decided = tuner.set_params(confidence=confidence).fit(X, y, **related).predict(new)
        given = {"sensitive_features": new[:, columns]}
        if setting.fairness == "disparate_impact":
            met = disparate_impact(truth, decided, **given) >= setting.target
        else:
            met = GAPS[setting.fairness](truth, decided, **given) <= setting.target
        warned = any(warning.category is ParityWarning for warning in caught)
        found[confidence] = {"met": met, "warned": warned, "accuracy": np.mean(decided == truth)}
    return found


def share(met):
    if not len(met):
        return ""
    low, high = binomtest(int(met.sum()), len(met)).proportion_ci(method="wilson")
    return f"{met.mean():.2f} ({low:.2f} to {high:.2f})"


def summary(runs):
    sure, plain = (pd.DataFrame([run[confidence] for run in runs]) for confidence in (0.9, None))
    return {
        "met with None": f"{plain['met'].mean():.2f}",
        "promised": f"{np.sum(~sure['warned'])} of {len(sure)}",
        "met, of those": share(sure["met"][~sure["warned"]]),
        "met, of all": f"{sure['met'].mean():.2f}",
        "accuracy lost": signed(plain["accuracy"] - sure["accuracy"]),
    }


def main():
    arguments = harness.parser(__doc__).parse_args()
    harness.start(arguments)
    rows, pooled = [], []
    for setting in [SETTINGS[0]._replace(fits=3)] if arguments.quick else SETTINGS:
        first = FIRST_SEED + len(pooled)  # each setting has seeds of its own
        runs = Parallel(arguments.jobs)(
            delayed(harness.resumable)(arguments.out, fit_once, arguments.data, setting, seed)
            for seed in range(first, first + setting.fits)
        )
        rows.append(setting._asdict() | summary(runs))
        pooled += runs
    harness.show("Targets at confidence=0.9, with 95% intervals", [*rows, summary(pooled)])


if __name__ == "__main__":
    main()

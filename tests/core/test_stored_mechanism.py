"""Old pickles open after their class has grown or moved."""

import pickle
import re
import warnings
from dataclasses import dataclass, field
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import InconsistentVersionWarning

from skfair_sampling import herding
from skfair_sampling._core.stored import Stored

MULTI_LABEL = ("coverage", "thresholds")


class Grown(Stored, BaseEstimator):
    _added_attributes: ClassVar = {"notes_": []}

    def __init__(self, old=1, *, new="as before"):
        self.old, self.new = old, new


@dataclass(frozen=True)
class Record(Stored):
    old: int
    new: int = 2
    notes: list = field(default_factory=list)


def unpickled(cls, **state):
    made = cls.__new__(cls)
    made.__setstate__(state)
    return made


def test_a_new_parameter_gets_its_default():
    model = unpickled(Grown, old=5)
    assert clone(model).get_params() == {"old": 5, "new": "as before"}
    assert not hasattr(model, "notes_")


def test_only_a_fitted_object_gets_new_attributes_and_they_are_its_own():
    first, second = (unpickled(Grown, old=5, fitted_=True) for _ in range(2))
    first.notes_.append("mine")
    assert second.notes_ == []
    assert unpickled(Grown, notes_=["kept"]).notes_ == ["kept"]


def test_a_frozen_record_gets_its_new_fields():
    assert unpickled(Record, old=1) == Record(1, 2, [])


def test_new_pickles_name_no_private_module():
    stored = (Path(__file__).parents[1] / "stored" / "objects-1.1.0.pickle").read_bytes()
    with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
        again = pickle.dumps([pickle.loads(stored), herding])
    assert b"skfair_sampling.classifiers" in again
    assert not re.findall(rb"skfair_sampling[a-z_.]*\._[a-z_.]+", again)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.filterwarnings("ignore::skfair_sampling.exceptions.UntunedThresholdWarning")
@pytest.mark.parametrize("name", ["coverage", "demv", "resampled", "thresholds", "tuned"])
def test_what_1_0_0_stored_prints_clones_and_refits_with_a_new_parameter(name, monkeypatch):
    stored = (Path(__file__).parents[1] / "stored" / "estimators-1.0.0.pickle").read_bytes()
    cls = type(pickle.loads(stored)[name])
    original = cls.__init__

    def grown(self, *arguments, added="default", **options):
        original(self, *arguments, **options)
        self.added = added

    added = Parameter("added", Parameter.KEYWORD_ONLY, default="default")
    grown.__signature__ = Signature([*signature(original).parameters.values(), added])
    monkeypatch.setattr(cls, "__init__", grown)

    model = pickle.loads(stored)[name]
    assert model.get_params()["added"] == "default"
    assert repr(clone(model)) == repr(model)
    row = np.arange(600)
    X = np.column_stack([row % 2, np.sin(row), np.cos(3 * row)])
    y = (X[:, 1] + 0.5 * X[:, 0] + np.sin(row**2) > 0.2).astype(int)
    target = np.column_stack([y, X[:, 2] > 0.7, row % 7 == 0]) if name in MULTI_LABEL else y
    assert model.fit(X, target.astype(int)).n_features_in_ == 3

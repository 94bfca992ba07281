"""Old pickles open after their class has grown or moved."""

import pickle
import sys
from dataclasses import dataclass, field
from typing import ClassVar

import pytest
from sklearn.base import BaseEstimator, clone

from skfair_sampling._core.stored import Stored, moved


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


def test_a_class_is_found_from_a_module_that_is_gone():
    old = "skfair_sampling.demv._gone"
    moved(old, DEMVSampler="skfair_sampling.demv._sampler")
    try:
        assert pickle.loads(f"c{old}\nDEMVSampler\n.".encode()).__name__ == "DEMVSampler"
        with pytest.raises(AttributeError, match="Other"):
            pickle.loads(f"c{old}\nOther\n.".encode())
    finally:
        del sys.modules[old]

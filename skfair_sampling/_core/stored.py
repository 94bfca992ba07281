"""Keep the pickles of earlier releases opening after a class has grown or moved."""

import copy
import dataclasses
import inspect
import sys
from importlib import import_module
from types import ModuleType
from typing import Any, ClassVar


class Stored:
    """Mixin that gives an old pickle whatever its class has gained since.

    A new constructor parameter, or dataclass field, gets its default, so that default
    must mean what the class did before. A new fitted attribute gets its value in
    `_added_attributes`, if the object was fitted. List this before ``BaseEstimator``.
    """

    _added_attributes: ClassVar[dict[str, Any]] = {}

    def __setstate__(self, state: dict[str, Any]) -> None:
        gained = _parameter_defaults(type(self))
        if any(name.endswith("_") for name in state):
            gained |= copy.deepcopy(self._added_attributes)
        # scikit-learn's own method warns of a pickle from another of its versions.
        getattr(super(), "__setstate__", self.__dict__.update)(gained | state)


def _parameter_defaults(cls: type) -> dict[str, Any]:
    parameters = inspect.signature(cls).parameters.values()
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    for field in dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ():
        if field.default_factory is not dataclasses.MISSING:
            defaults[field.name] = field.default_factory()
    return defaults


def moved(old_module: str, **new_modules: str) -> None:
    """Let pickles find classes and functions that have left `old_module`.

    Each keyword is a name, and its value the module that has it. Call this in the old
    module or, if that is gone, in its package's ``__init__``, which pickle imports first.
    """

    def forward(name: str) -> Any:
        if name not in new_modules:
            raise AttributeError(f"module {old_module!r} has no attribute {name!r}")
        return getattr(import_module(new_modules[name]), name)

    vars(sys.modules.setdefault(old_module, ModuleType(old_module)))["__getattr__"] = forward

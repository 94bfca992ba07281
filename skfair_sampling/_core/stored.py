"""Keep the pickles of earlier releases opening after a class has grown or moved."""

import copy
import copyreg
import dataclasses
import inspect
import sys
from collections.abc import Iterable
from functools import partial
from types import ModuleType
from typing import Any, ClassVar

from skfair_sampling import _restore


class Stored:
    """Mixin that gives an old pickle whatever its class has gained since.

    A new constructor parameter, or dataclass field, gets its default. A fitted object also
    gets `_added_attributes`, whose values must make it predict as it did. List this class
    before ``BaseEstimator``.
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


def publish(package: str, *parts: type, formerly: Iterable[str] = ()) -> None:
    """Make pickles name a public package, so that its private modules are free to move.

    Parameters
    ----------
    package : str
        The ``__name__`` of the package, whose ``__all__`` lists what is public.
    *parts : type
        Private classes that end up in pickles, such as the parts of a fitted estimator. The
        package must have imported them.
    formerly : iterable of str
        Private modules of the package that are gone, but which pickles of releases 1.0 and 1.1
        name. They find the same names in the package.
    """
    home = sys.modules[package]
    for item in [*(vars(home)[name] for name in home.__all__ if name in vars(home)), *parts]:
        if not item.__module__.startswith("skfair_sampling"):
            continue  # another library's
        if isinstance(item, type):
            copyreg.pickle(item, partial(_reduce, f"{package}:{item.__name__}"))
        else:
            item.__module__ = package  # pickle has no other way to name a function
    for name in formerly:
        stand_in = sys.modules[f"{package}.{name}"] = ModuleType(f"{package}.{name}")
        vars(stand_in)["__getattr__"] = partial(_published, home)


def _reduce(public_name: str, instance: Any) -> tuple[Any, ...]:
    """Describe an object as pickle would, but give its class by its public name."""
    _, (_, *arguments), *state = instance.__reduce_ex__(2)
    return _restore, (public_name, *arguments), *state


def _published(home: ModuleType, name: str) -> Any:
    if name.startswith("__"):  # such as __file__, which tools ask of every module
        raise AttributeError(name)
    return getattr(home, name)

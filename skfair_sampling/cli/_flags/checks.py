"""See that no flag is passed over in silence, and that messages speak of flags."""

import argparse
from argparse import Namespace
from typing import Any

from skfair_sampling.cli._terminal.messages import say
from skfair_sampling.exceptions import InputError

_MAY_BE_EMPTY = ("--label-sep", "--absent", "--unknown")
# These say what to measure. A second value is likelier meant as "both" than as a correction.
_ONLY_ONCE = ("--label", "--prediction", "--group", "--priority", "--keep", "--id")

# The library's arguments whose flags have other names.
_RENAMED = {
    "y": "the labels",
    "y_pred": "--prediction",
    "y_score": "--score",
    "sensitive_features": "--sensitive",
    "selection_rate": "--top",
    "groups": "--group",
    "ids": "--group",
    "greater_is_better": "--low-is-better",
}


class Parser(argparse.ArgumentParser):
    """A parser that lists, in ``typed``, each flag and the values that it was given."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.register("action", None, _Store)


class _Store(argparse.Action):
    """Store a flag's value. If it takes several, a repeat adds to those before."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        flag = (self.option_strings or [self.dest])[-1]
        typed = vars(namespace).setdefault("typed", {})
        if self.nargs is None:
            typed.setdefault(flag, []).append(values)
        else:
            values = typed[flag] = [*typed.get(flag, []), *values]
        setattr(namespace, self.dest, values)


def check_flags(options: Namespace) -> None:
    """Refuse an empty value, and a second value where only one can be meant."""
    for flag, values in options.typed.items():
        if "" in values and flag not in _MAY_BE_EMPTY:
            raise InputError(f"{flag} is empty, as an unset shell variable is. Give it a value.")
        takes_several = isinstance(vars(options).get(flag.lstrip("-")), list)
        if flag in _ONLY_ONCE and not takes_several and len(set(values)) > 1:
            raise InputError(f"{flag} takes one value, but got {_listed(values)}. Choose one.")


def warn_of_repeats(options: Namespace) -> None:
    """Say which value counted, where a later one replaced an earlier one."""
    for flag, values in getattr(options, "typed", {}).items():
        used = vars(options)[flag.lstrip("-").replace("-", "_")]
        if not isinstance(used, list) and len(set(map(repr, values))) > 1:
            say("warning", f"{flag} got {_listed(values)}. Only the last one counts.")


def flags_by_argument(options: Namespace) -> dict[str, str]:
    """Map the library's arguments to the flags of the command that is running."""
    flags = {name: f"--{name.replace('_', '-')}" for name in vars(options)} | _RENAMED
    return flags | {"y_true": "--labels" if vars(options).get("labels") else "--label"}


def _listed(values: list[Any]) -> str:
    return " and ".join(map(repr, values))

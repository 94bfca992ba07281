"""The wording that messages share, warnings, and the advice to install an extra."""

import sys
import warnings
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from importlib.util import find_spec
from typing import Any, Self

import numpy as np

from skfair_sampling.exceptions import _unmarked

# Pipelines and searches stand between the user's line and ours.
_LIBRARIES = {"skfair_sampling", "sklearn", "imblearn", "joblib", "contextlib", "functools"}
_VISION = ("huggingface_hub", "keras", "PIL", "psutil", "safetensors", "tifffile", "tqdm")
_MODULES = {
    "plot": ("jinja2", "matplotlib", "pandas", "tqdm"),
    "cli": ("pandas", "pyarrow", "python_calamine", "rich", "xlsxwriter"),
    "dask": ("dask", "distributed", "pandas", "pyarrow"),
    "vision": _VISION,
    "keras": _VISION,  # and TensorFlow, for which another back end may stand in
}


def listed(values: Sequence[Any], most: int = 8) -> str:
    """Write the first few `values`, and say how many more there are."""
    shown = ", ".join(
        repr(value.item() if isinstance(value, np.generic) else value) for value in values[:most]
    )
    return shown if len(values) <= most else f"{shown} and {len(values) - most} more"


def suggest(wrong: Any, known: Iterable[Any]) -> str:
    """Name the `known` values that are near `wrong`, or else the first few."""
    by_text = {str(value).casefold(): value for value in known}
    near = get_close_matches(str(wrong).casefold(), by_text, n=5)
    if near:
        return f"Did you mean {' or '.join(repr(by_text[text]) for text in near)}?"
    return f"Choose from {listed(list(by_text.values()))}."


class Advice(str):
    """A sentence of a result that names an argument, which is given with backticks around it.

    It reads as plain text, and is stored as that. Like an error or a warning, it keeps the marked
    form as ``cause``, in which a command puts its flag in place of the argument.
    """

    cause: str

    def __new__(cls, marked: str) -> Self:
        advice = super().__new__(cls, _unmarked(marked))
        advice.cause = marked
        return advice

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def warn(message: str, category: type[Warning]) -> None:
    """Warn, in the name of the nearest caller that is not one of the libraries.

    The warning keeps the `message` with its marks as ``cause``, as an `InputError` does.
    """
    warning: Any = category(_unmarked(message))
    warning.cause = message
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        level, frame = level + 1, frame.f_back
    warnings.warn(warning, stacklevel=level)


def require(extra: str, feature: str, *modules: str) -> None:
    """Raise an error with the install command unless `extra` is there.

    Where the feature needs only some of the extra's modules, name them.
    """
    missing = [name for name in modules or _MODULES[extra] if find_spec(name) is None]
    if missing:
        raise ImportError(
            f"{feature} needs {', '.join(missing)}. Install the {extra!r} extra: in "
            f'your clone of skfair_sampling, run pip install ".[{extra}]"'
        )

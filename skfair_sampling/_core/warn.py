"""Warnings that point at the user's line, however deep the call."""

import sys
import warnings
from types import FrameType

# Pipelines and searches stand between the user's line and ours.
_LIBRARIES = {"skfair_sampling", "sklearn", "imblearn", "joblib", "contextlib", "functools"}


def warn(message: str, category: type[Warning]) -> None:
    """Warn, in the name of the nearest caller that is not one of the libraries."""
    level, frame = 1, sys._getframe()
    while _is_library(frame) and frame.f_back is not None:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def _is_library(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES

"""Import Keras with a back end that is installed."""

import json
import os
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from skfair_sampling._core.messages import require

_BACKENDS = ("tensorflow", "jax", "torch")


def import_keras() -> Any:
    """Return Keras. The user's choice of back end stands, if they made one.

    Left alone, Keras asks for TensorFlow even where only another is installed.
    """
    if "keras" in sys.modules or os.environ.get("KERAS_BACKEND"):
        return import_module("keras")
    installed = installed_backends()
    if not installed:
        require("keras", "Keras, without jax or torch,", "tensorflow")
    os.environ["KERAS_BACKEND"] = installed[0]
    try:
        return import_module("keras")
    finally:
        del os.environ["KERAS_BACKEND"]


def installed_backends() -> list[str]:
    """Name the back ends that are installed, the configured one first."""
    return [name for name in (*_configured(), *_BACKENDS) if find_spec(name)]


def _configured() -> list[str]:
    """Return the back end that keras.json names, if there is one."""
    folder = os.environ.get("KERAS_HOME") or "~/.keras"
    try:
        return [json.loads(Path(folder, "keras.json").expanduser().read_bytes())["backend"]]
    except (OSError, ValueError, KeyError):
        return []

"""Keras's back end: which one is imported, what device it has, and at what precision it works."""

import json
import os
import sys
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from skfair_sampling._core.borrowed import keras_has_policy
from skfair_sampling._core.messages import require

_BACKENDS = ("tensorflow", "jax", "torch")
_FIRST_WITH_BFLOAT16 = 8  # NVIDIA's compute capability, from the A100 on
_UNCHOSEN_POLICIES: list[Any] = []  # those that Keras filled in by itself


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


def dtype_policy(*, may_mix: bool = True) -> str:
    """Name the precision for a network: the user's policy, or else the fastest that is safe.

    Keras fills in its global policy when that is first read, and then cannot tell it from one
    that the user chose. So this first asks whether there is one.
    """
    keras = import_keras()
    if not keras_has_policy():
        _UNCHOSEN_POLICIES.append(keras.config.dtype_policy())
    policy = keras.config.dtype_policy()
    is_chosen = not any(policy is unchosen for unchosen in _UNCHOSEN_POLICIES)
    if may_mix and not is_chosen and accelerator() == "bfloat16":
        return "mixed_bfloat16"
    return policy.name


def accelerator() -> str | None:
    """Return None on a CPU, and else "bfloat16" if the device has that type, or "float32"."""
    name = import_keras().backend.backend()
    library = import_module(name)
    # The first number of an NVIDIA GPU's compute capability, or 0 for another maker's.
    if name == "jax" and (device := library.devices()[0]).platform != "cpu":
        if device.platform == "tpu":
            return "bfloat16"
        major = str(getattr(device, "compute_capability", "")).partition(".")[0]
        generation = int(major) if major.isdigit() else 0
    elif name == "tensorflow" and (gpus := library.config.get_visible_devices("GPU")):
        details = library.config.experimental.get_device_details(gpus[0])
        generation = details.get("compute_capability", (0, 0))[0]
    elif name == "torch" and library.cuda.is_available():
        generation = library.cuda.get_device_capability()[0]
    else:
        return "float32" if name == "torch" and library.backends.mps.is_available() else None
    return "bfloat16" if generation >= _FIRST_WITH_BFLOAT16 else "float32"


def keeping_the_global_seed() -> AbstractContextManager[Any]:
    """Undo the draw from PyTorch's global generator that each of its data loaders makes."""
    if import_keras().backend.backend() == "torch":
        return import_module("torch").random.fork_rng(devices=[])
    return nullcontext()

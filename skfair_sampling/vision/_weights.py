"""ResNet50's weights as plain arrays, named and laid out as in timm and torchvision."""

import math
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file

from skfair_sampling.exceptions import InputError, InputTypeError
from skfair_sampling.vision._decoding import is_path

Weights = dict[str, NDArray[Any]]

REPOSITORY = "timm/resnet50.a1_in1k"
REVISION = "767268603ca0cb0bfe326fa87277f19c419566ef"
NORM_PARTS = ("weight", "bias", "running_mean", "running_var")  # in Keras's order
_N_STAGES = 4


def check_weights(weights: Any) -> None:
    """Refuse a value of the parameter `weights` that names nothing."""
    if weights is not None and not is_path(weights):
        raise InputTypeError(
            f'weights must be "imagenet", the path of a safetensors file, or None; got {weights!r}.'
        )
    if weights not in (None, "imagenet") and not Path(weights).expanduser().is_file():
        raise InputError(
            f"Cannot read the weights in {weights}: there is no such file. Pass a safetensors "
            'file, weights="imagenet", or None for random weights.'
        )


def backbone_weights(weights: Any, rng: np.random.Generator) -> Weights:
    """Return the arrays that the parameter `weights` stands for, without a head."""
    check_weights(weights)
    if weights is None:
        return random_weights(rng)
    path = _download() if weights == "imagenet" else Path(weights).expanduser()
    try:
        arrays = load_file(path)
    except (OSError, SafetensorError, TypeError) as error:  # the last for a type such as bfloat16
        raise InputError(
            f"Cannot read the weights in {path}: {error}. Pass a safetensors file of float32 "
            'or float16 weights, or weights="imagenet".'
        ) from error
    backbone = {
        name: array.astype(np.float32, copy=False)
        for name, array in arrays.items()
        if name.startswith(("conv1.", "bn1.", "layer")) and not name.endswith("batches_tracked")
    }
    try:
        _check_layout(backbone)
    except ValueError as error:
        raise InputError(
            f"{path} is no ResNet50 in the layout of timm and torchvision: {error}. Use "
            f"model.safetensors of {REPOSITORY}, or one like it."
        ) from error
    return backbone


def block_names(weights: Weights) -> list[str]:
    """Name the residual blocks, in order."""
    return [
        name
        for stage in range(1, _N_STAGES + 1)
        for name in takewhile(
            lambda block: f"{block}.conv1.weight" in weights,
            (f"layer{stage}.{block}" for block in count()),
        )
    ]


def feature_width(weights: Weights) -> int:
    """Return the number of features that the backbone gives."""
    return len(weights[f"{block_names(weights)[-1]}.conv3.weight"])


def _check_layout(weights: Weights) -> None:
    """Refuse a backbone that the graph would not use in full, or could not hold.

    Depth and width are free. A relative such as SE-ResNet has all of ResNet50's arrays
    and more, so it would otherwise load and give wrong features.
    """
    unused = dict(weights)

    def take(name: str, *shape: int) -> None:
        if name not in unused:
            raise InputError(f"it has no {name}")
        array = unused.pop(name)
        if array.shape != shape:
            raise InputError(f"{name} has shape {array.shape}, where {shape} is needed")
        if not np.isfinite(array).all():
            raise InputError(f"{name} has NaN or infinite values")

    def layer(conv: str, norm: str, into: int, side: int, out: int | None = None) -> int:
        out = out or (np.shape(weights.get(f"{conv}.weight", 0)) or (0,))[0]
        take(f"{conv}.weight", out, into, side, side)
        for part in NORM_PARTS:
            take(f"{norm}.{part}", out)
        return out

    width = layer("conv1", "bn1", 3, 7)
    for name in block_names(weights) or ["layer1.0"]:
        inner = layer(f"{name}.conv1", f"{name}.bn1", width, 1)
        inner = layer(f"{name}.conv2", f"{name}.bn2", inner, 3)
        if name.endswith(".0"):
            width = layer(f"{name}.downsample.0", f"{name}.downsample.1", width, 1)
        layer(f"{name}.conv3", f"{name}.bn3", inner, 1, width)
    if unused:
        raise InputError(f"it has layers that ResNet50 lacks, such as {min(unused)}")


def _download() -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(REPOSITORY, "model.safetensors", revision=REVISION))
    except Exception as error:  # the client's errors have no common base
        raise OSError(
            "The ImageNet weights are not cached, and could not be downloaded "
            f"({type(error).__name__}). On a machine with a network, get "
            f"model.safetensors from the Hugging Face repository {REPOSITORY} at revision "
            f'{REVISION}, and pass its path as weights="path/to/model.safetensors".'
        ) from error


def random_weights(
    rng: np.random.Generator, blocks: tuple[int, ...] = (3, 4, 6, 3), width: int = 64
) -> Weights:
    """Initialise as He et al. do, with each residual branch starting small."""
    weights: Weights = {}

    def add(conv: str, norm: str, out: int, into: int, side: int, gain: float = 1) -> None:
        kernel = rng.standard_normal((out, into, side, side), dtype=np.float32)
        weights[f"{conv}.weight"] = kernel * math.sqrt(2 / (into * side**2))
        for part, value in zip(NORM_PARTS, (gain, 0, 0, 1), strict=True):
            weights[f"{norm}.{part}"] = np.full(out, value, dtype=np.float32)

    add("conv1", "bn1", width, 3, 7)
    into = width
    for stage, n_blocks in enumerate(blocks):
        inner = width * 2**stage
        for block in range(n_blocks):
            name = f"layer{stage + 1}.{block}"
            add(f"{name}.conv1", f"{name}.bn1", inner, into, 1)
            add(f"{name}.conv2", f"{name}.bn2", inner, inner, 3)
            add(f"{name}.conv3", f"{name}.bn3", 4 * inner, inner, 1, gain=0.1)
            if block == 0:
                add(f"{name}.downsample.0", f"{name}.downsample.1", 4 * inner, into, 1)
            into = 4 * inner
    return weights

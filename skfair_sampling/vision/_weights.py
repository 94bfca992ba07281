"""ResNet50's weights as plain arrays, named and laid out as in timm and torchvision."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file

from skfair_sampling.vision._decode import is_path

Weights = dict[str, NDArray[Any]]

REPOSITORY = "timm/resnet50.a1_in1k"
REVISION = "767268603ca0cb0bfe326fa87277f19c419566ef"
NORM_PARTS = ("weight", "bias", "running_mean", "running_var")  # in Keras's order


def backbone_weights(weights: Any, rng: np.random.Generator) -> Weights:
    """Return the arrays that the parameter `weights` stands for, without a head."""
    if weights is None:
        return random_weights(rng)
    if not is_path(weights):
        raise TypeError(
            f'weights must be "imagenet", the path of a safetensors file, or None; got {weights!r}.'
        )
    path = _download() if weights == "imagenet" else Path(weights).expanduser()
    try:
        arrays = load_file(path)
    except (OSError, SafetensorError) as error:
        raise ValueError(
            f"Cannot read the weights in {path}: {error}. Pass a safetensors file, or "
            'weights="imagenet".'
        ) from error
    if "layer1.0.conv3.weight" not in arrays:
        raise ValueError(
            f"{path} has no layer1.0.conv3.weight, so it is no ResNet50 in the layout of "
            f"timm and torchvision. Use model.safetensors of {REPOSITORY}, or one like it."
        )
    return {
        name: array.astype(np.float32)
        for name, array in arrays.items()
        if name.startswith(("conv1.", "bn1.", "layer")) and name.endswith(NORM_PARTS)
    }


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

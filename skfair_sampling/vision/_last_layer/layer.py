"""The last layer, which turns an image's features into a logit for each label.

A fine-tuned network has a linear one. A frozen network first compares the features with those of
some training images, the *landmarks*, by a Gaussian kernel. Its scores are linear in those
similarities, and a rising function for each label, the *link*, turns them into logits.
"""

import numpy as np

from skfair_sampling._core.arrays import FloatArray, chunks
from skfair_sampling.exceptions import InputError
from skfair_sampling.vision._network.weights import Weights, feature_width

_ROWS_AT_ONCE = 4096


def apply_last_layer(weights: Weights, features: FloatArray) -> FloatArray:
    """Return logits of shape (n_images, n_labels)."""
    outputs = linear_outputs(weights, features)
    return apply_link(weights, outputs) if "fc.link" in weights else outputs


def linear_outputs(weights: Weights, features: FloatArray) -> FloatArray:
    """Return a linear layer's logits, or a kernel layer's scores."""
    inputs = similarities(weights, features) if "fc.landmarks" in weights else features
    return (inputs @ weights["fc.weight"].T + weights["fc.bias"]).astype(float)


def apply_link(weights: Weights, scores: FloatArray) -> FloatArray:
    """Turn a kernel layer's scores into logits."""
    means, bends, slopes, intercepts = weights["fc.link"]
    return slopes * np.arcsinh(bends * (scores - means)) + intercepts


def directions(features: FloatArray, centre: FloatArray) -> FloatArray:
    """Return the features' square roots, less `centre`, scaled to length 1.

    The square root keeps a few strong features from outweighing the many weak ones.
    """
    centred = np.sqrt(features) - centre
    lengths = np.linalg.norm(centred, axis=1, keepdims=True)
    return centred / np.maximum(lengths, np.finfo(np.float32).tiny)


def similarities(kernel: Weights, features: FloatArray) -> FloatArray:
    """Return each image's similarity to each landmark, which is 1 for the landmark itself."""
    found = np.empty((len(features), len(kernel["fc.landmarks"])), dtype=np.float32)
    for rows in chunks(len(features), _ROWS_AT_ONCE):
        cosines = directions(features[rows], kernel["fc.centre"]) @ kernel["fc.landmarks"].T
        np.exp(kernel["fc.sharpness"] * (cosines - 1), out=found[rows])
    return found


def check_last_layer(weights: Weights, n_labels: int) -> None:
    """Refuse a last layer whose arrays do not fit each other, the backbone or the labels."""
    width = n_inputs = feature_width(weights)
    needed: dict[str, tuple[int, ...]] = {}
    if "fc.landmarks" in weights or "fc.link" in weights:
        n_inputs = len(weights["fc.landmarks"])
        needed = {"fc.landmarks": (n_inputs, width), "fc.centre": (width,), "fc.sharpness": ()}
        needed["fc.link"] = 4, n_labels
    needed |= {"fc.weight": (n_labels, n_inputs), "fc.bias": (n_labels,)}
    if any(weights[name].shape != shape for name, shape in needed.items()):
        raise InputError("its last layer does not fit its labels and its other layers")

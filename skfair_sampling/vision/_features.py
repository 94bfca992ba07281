"""The frozen features of images, for models and samplers of the user's own."""

from typing import Any

import numpy as np

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling.vision._network.backbone import Backbone
from skfair_sampling.vision._network.cache import memory_folder
from skfair_sampling.vision._network.weights import backbone_weights
from skfair_sampling.vision._reading.images import Reader
from skfair_sampling.vision._reading.stream import all_images, check_bit_depth


def resnet50_features(
    X: Any,
    *,
    image_size: int = 512,
    weights: Any = "imagenet",
    channel: Any = None,
    channel_axis: int | None = None,
    bit_depth: int | None = None,
    value_range: tuple[float, float] | None = None,
    batch_size: int = 16,
    memory: Any = None,
    verbose: bool = False,
) -> FloatArray:
    """Compute the pooled ResNet50 features of images.

    A search over many subsets can compute these once and fit any scikit-learn model on
    them. They also let :func:`~skfair_sampling.herding` score images.

    Parameters
    ----------
    X : sequence of paths, or array of shape (n_images, height, width[, channels])
        The images.
    image_size, weights, channel, channel_axis, bit_depth, value_range, batch_size, memory, verbose
        As in :class:`ResNet50Classifier`.

    Returns
    -------
    ndarray of shape (n_images, 2048)
        The mean of the last convolutional stage over the image.

    Examples
    --------
    >>> import numpy as np
    >>> from skfair_sampling.vision import resnet50_features
    >>> images = np.zeros((2, 40, 30), dtype=np.uint8)
    >>> resnet50_features(images, image_size=32, weights=None).shape
    (2, 2048)
    """
    reader = Reader(image_size, channel, bit_depth, value_range, channel_axis)
    folder, images = memory_folder(memory), all_images(X, reader, batch_size)
    check_bit_depth(images)
    backbone = Backbone(backbone_weights(weights, np.random.default_rng(0)), image_size)
    return backbone.features(images, folder, verbose=verbose)

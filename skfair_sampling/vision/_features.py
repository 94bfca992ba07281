"""Run a network over a stream of images."""

from typing import Any

import numpy as np
from tqdm import tqdm

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling._core.parameters import check_number
from skfair_sampling.vision._images import Reader
from skfair_sampling.vision._resnet import Network
from skfair_sampling.vision._stream import Images, Source, in_order, read_items
from skfair_sampling.vision._weights import backbone_weights


def run(network: Network, source: Source, verbose: bool, flip: int = 0) -> FloatArray:
    """Return the network's output for every row."""
    outputs = np.empty((len(source), network.model.output_shape[1]), dtype=np.float32)
    done = 0
    with tqdm(total=len(source), unit="image", leave=False, disable=not verbose) as bar:
        for batch in in_order(source, flip):
            outputs[done : done + len(batch)] = network.model.predict_on_batch(batch)
            done += len(batch)
            bar.update(len(batch))
    return outputs


def all_images(X: Any, reader: Reader, batch_size: int, name: str = "X") -> Images:
    """Check X, and return a stream of all its rows."""
    check_number("batch_size", batch_size, 1, integer=True)
    items = read_items(X, name)
    return Images(items, np.arange(len(items)), reader, batch_size)


def resnet50_features(
    X: Any,
    *,
    image_size: int = 512,
    weights: Any = "imagenet",
    channel: Any = None,
    bit_depth: int | None = None,
    value_range: tuple[float, float] | None = None,
    batch_size: int = 16,
    verbose: bool = False,
) -> FloatArray:
    """Compute the pooled ResNet50 features of images.

    A search over many subsets can compute these once and fit any scikit-learn model on
    them. They also let :func:`~skfair_sampling.herding` score images.

    Parameters
    ----------
    X : sequence of paths, or array of shape (n_images, height, width[, channels])
        The images.
    image_size, weights, channel, bit_depth, value_range, batch_size, verbose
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
    images = all_images(X, Reader(image_size, channel, bit_depth, value_range), batch_size)
    network = Network(backbone_weights(weights, np.random.default_rng(0)), image_size)
    return run(network, images, verbose)

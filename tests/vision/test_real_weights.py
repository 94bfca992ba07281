"""The graph, with the ImageNet weights, against a forward pass written in NumPy."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose
from safetensors.numpy import load_file

from skfair_sampling.vision import resnet50_features


def forward(w, image):
    """ResNet50 v1.5, channels first, as torchvision documents it."""

    def windows(x, side, stride):
        padded = np.pad(x, [(0, 0), *[(side // 2, side // 2)] * 2])
        return sliding_window_view(padded, (side, side), axis=(1, 2))[:, ::stride, ::stride]

    def layer(x, conv, norm, stride=1):
        kernel = w[f"{conv}.weight"]
        x = np.tensordot(kernel, windows(x, kernel.shape[-1], stride), ([1, 2, 3], [0, 3, 4]))
        x = (x.T - w[f"{norm}.running_mean"]) / np.sqrt(w[f"{norm}.running_var"] + 1e-5)
        return (x * w[f"{norm}.weight"] + w[f"{norm}.bias"]).T

    x = ((image - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)
    x = windows(layer(x, "conv1", "bn1", 2).clip(0), 3, 2).max(axis=(3, 4))
    for stage, n_blocks in enumerate([3, 4, 6, 3], 1):
        for block in range(n_blocks):
            at, stride = f"layer{stage}.{block}.", 2 if stage > 1 and block == 0 else 1
            y = layer(x, at + "conv1", at + "bn1").clip(0)
            y = layer(y, at + "conv2", at + "bn2", stride).clip(0)
            if block == 0:
                x = layer(x, at + "downsample.0", at + "downsample.1", stride)
            x = (x + layer(y, at + "conv3", at + "bn3")).clip(0)
    return x.mean(axis=(1, 2))


def test_pooled_features_match(imagenet):
    image = np.kron(np.random.default_rng(0).random((10, 10, 3)), np.ones((7, 7, 1)))
    expected = forward(load_file(imagenet), image)
    assert expected.max() > 0.5
    assert_allclose(resnet50_features([image], image_size=70)[0], expected, atol=1e-4)

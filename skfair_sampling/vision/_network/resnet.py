"""ResNet50 v1.5 as a Keras graph, whose depth and width are read from its weights.

`keras.applications.ResNet50` is v1, with other strides and padding. It would load these
weights and give wrong features that look right.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling.vision._network.backend import import_keras
from skfair_sampling.vision._network.weights import NORM_PARTS, Weights, block_names

_MEAN = np.array([0.485, 0.456, 0.406])
_DEVIATION = np.array([0.229, 0.224, 0.225])
_LAST = {"data_format": "channels_last"}


class Network:
    """A Keras model that is filled from, and read back into, named arrays.

    Every initialiser is constant, since random ones would advance Keras's global seed.
    Without ``fc`` in `weights` it gives features.
    """

    def __init__(
        self, weights: Weights, image_size: int, *, train_batch_norm: bool = False
    ) -> None:
        self._keras = import_keras()
        self._weights, self._train_batch_norm = weights, train_batch_norm
        self._variables: dict[str, Any] = {}
        inputs = self._keras.Input((image_size, image_size, 3))
        x = self._backbone(inputs)
        if "fc.weight" in weights:
            head = self._keras.layers.Dense(
                len(weights["fc.bias"]), kernel_initializer="zeros", dtype="float32"
            )
            x = head(x)
            self._variables |= {"fc.weight": head.kernel, "fc.bias": head.bias}
        self.model = self._keras.Model(inputs, x)
        self.load(weights)

    def predict(
        self, batches: Iterable[FloatArray], n_rows: int, report: Callable[[int], Any] = int
    ) -> FloatArray:
        """Return the output for `n_rows` images, and `report` the size of each batch done."""
        outputs = np.empty((n_rows, self.model.output_shape[1]), dtype=np.float32)
        done = 0
        for batch in batches:
            outputs[done : done + len(batch)] = self.model.predict_on_batch(batch)
            done += len(batch)
            report(len(batch))
        return outputs

    def load(self, weights: Weights) -> None:
        """Set the variables."""
        for name, variable in self._variables.items():
            array = weights[name]
            variable.assign(array.transpose(2, 3, 1, 0) if array.ndim == 4 else array.T)

    def dump(self) -> Weights:
        """Return a copy of the variables."""
        arrays = {name: np.array(v.numpy()) for name, v in self._variables.items()}
        return {
            name: np.ascontiguousarray(a.transpose(3, 2, 0, 1) if a.ndim == 4 else a.T)
            for name, a in arrays.items()
        }

    def _backbone(self, images: Any) -> Any:
        layers = self._keras.layers
        x = layers.Normalization(mean=_MEAN, variance=_DEVIATION**2)(images)
        x = layers.ReLU()(self._convolve(x, "conv1", "bn1", stride=2))
        x = layers.MaxPooling2D(3, 2, **_LAST)(layers.ZeroPadding2D(1, **_LAST)(x))
        for name in block_names(self._weights):
            halves = name.endswith(".0") and name != "layer1.0"
            x = self._block(x, name, 2 if halves else 1)
        return layers.GlobalAveragePooling2D(name="pool", **_LAST)(x)

    def _block(self, x: Any, name: str, stride: int) -> Any:
        layers = self._keras.layers
        y = layers.ReLU()(self._convolve(x, f"{name}.conv1", f"{name}.bn1"))
        y = layers.ReLU()(self._convolve(y, f"{name}.conv2", f"{name}.bn2", stride))
        y = self._convolve(y, f"{name}.conv3", f"{name}.bn3")
        if f"{name}.downsample.0.weight" in self._weights:
            x = self._convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return layers.ReLU()(x + y)

    def _convolve(self, x: Any, conv: str, norm: str, stride: int = 1) -> Any:
        layers = self._keras.layers
        filters, _, side, _ = self._weights[f"{conv}.weight"].shape
        # "same" pads unevenly under a stride, which would shift every feature.
        if stride > 1 and side > 1:
            x = layers.ZeroPadding2D(side // 2, **_LAST)(x)
        convolution = layers.Conv2D(
            filters,
            side,
            stride,
            padding="same" if stride == 1 else "valid",
            use_bias=False,
            kernel_initializer="zeros",
            **_LAST,
        )
        normalisation = layers.BatchNormalization(
            momentum=0.9, epsilon=1e-5, trainable=self._train_batch_norm
        )
        x = normalisation(convolution(x))
        self._variables[f"{conv}.weight"] = convolution.kernel
        parts = ("gamma", "beta", "moving_mean", "moving_variance")
        for ours, theirs in zip(NORM_PARTS, parts, strict=True):
            self._variables[f"{norm}.{ours}"] = getattr(normalisation, theirs)
        return x

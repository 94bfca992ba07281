"""ResNet50 v1.5 in Keras, whose depth and width are read from its weights.

`keras.applications.ResNet50` is v1, with other strides and padding. It would load these weights and
give wrong features that look right.

This is the one module that imports Keras, which takes seconds, so the others import it only when
they need a graph. Every initialiser is constant, since random ones would advance Keras's seed.
"""

import threading
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling.vision._backend import dtype_policy, import_keras, keeping_the_global_seed
from skfair_sampling.vision._images import Pixels, Reader
from skfair_sampling.vision._weights import NORM_PARTS, Weights, block_names

import_keras()  # with a back end that is installed

import keras  # noqa: E402
from keras import layers, ops  # noqa: E402

# The images, where to sample each (see `_crop_and_flip`), their targets and their weights.
Batch = tuple[tuple[Pixels, FloatArray], FloatArray, FloatArray]
UNKNOWN = -1.0  # among targets that are otherwise 0 or 1

_IMAGENET_MEAN = 255 * np.array([0.485, 0.456, 0.406], dtype=np.float32)
_IMAGENET_DEVIATION = 255 * np.array([0.229, 0.224, 0.225], dtype=np.float32)
_EPSILON = 1e-5  # of batch normalisation
_LAST = {"data_format": "channels_last"}


class Network:
    """A Keras model of fixed weights, from pixels to features.

    Grey images cross to the device as one channel, and 8-bit images as 8 bits. They are scaled
    there. Each batch normalisation is folded into the kernel before it.
    """

    def __init__(self, weights: Weights, shape: tuple[int, int], policy: str) -> None:
        self._weights, self._shape, self._policy = weights, shape, policy
        self._lock = threading.Lock()  # on JAX, Keras empties the variables while it predicts

    @cached_property
    def model(self) -> Any:
        """The Keras model."""
        pixels = keras.Input((*self._shape, None), dtype="float32")
        return keras.Model(pixels, self._output(pixels))

    def predict(self, pixels: Pixels, batch_size: int) -> FloatArray:
        """Return the model's output for an array of images."""
        with self._lock, keeping_the_global_seed():
            if len(pixels) <= batch_size:  # which spares the start of a data pipeline
                return self.model.predict_on_batch(pixels)
            return self.model.predict(pixels, batch_size=batch_size, verbose=0)

    def _output(self, pixels: Any) -> Any:
        relu, options = partial(layers.ReLU, dtype=self._policy), _LAST | {"dtype": self._policy}
        x = ops.divide(ops.subtract(pixels, _IMAGENET_MEAN), _IMAGENET_DEVIATION)
        x = relu()(self._convolve(x, "conv1", "bn1", stride=2))
        x = layers.MaxPooling2D(3, 2, **options)(layers.ZeroPadding2D(1, **options)(x))
        blocks = block_names(self._weights)
        for name in blocks:
            stride = 2 if name.endswith(".0") and name != "layer1.0" else 1
            y = relu()(self._convolve(x, f"{name}.conv1", f"{name}.bn1"))
            y = relu()(self._convolve(y, f"{name}.conv2", f"{name}.bn2", stride))
            y = self._convolve(y, f"{name}.conv3", f"{name}.bn3")
            if name.endswith(".0"):
                x = self._convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
            # Checkpoints list Adam's moments in the graph's order, which `y + x` would change.
            x = relu(name="feature_map" if name == blocks[-1] else None)(x + y)
        return layers.GlobalAveragePooling2D(name="features", dtype="float32", **_LAST)(x)

    def _convolve(self, x: Any, conv: str, norm: str, stride: int = 1) -> Any:
        """Apply the convolution and the batch normalisation of these names."""
        filters, _, side, _ = self._weights[f"{conv}.weight"].shape
        # "same" pads unevenly under a stride, which would shift every feature.
        if stride > 1 and side > 1:
            x = layers.ZeroPadding2D(side // 2, dtype=self._policy, **_LAST)(x)
        options = _LAST | {
            "filters": filters,
            "kernel_size": side,
            "strides": stride,
            "padding": "same" if stride == 1 else "valid",
            "kernel_initializer": "zeros",
            "dtype": self._policy,
        }
        return self._apply_convolution(x, conv, norm, options)

    def _apply_convolution(self, x: Any, conv: str, norm: str, options: dict[str, Any]) -> Any:
        scale, shift = self._folded(norm)
        kernel = _to_keras_layout(self._weights[f"{conv}.weight"])
        return _apply(layers.Conv2D(**options), x, kernel * scale, shift)

    def _folded(self, norm: str) -> tuple[FloatArray, FloatArray]:
        """Return the scale and the shift that a frozen batch normalisation amounts to."""
        gain, bias, mean, variance = (self._weights[f"{norm}.{part}"] for part in NORM_PARTS)
        scale = gain / np.sqrt(variance + _EPSILON)
        return scale, bias - scale * mean


def _apply(layer: Any, x: Any, *arrays: FloatArray) -> Any:
    """Apply a new layer, and fill its variables."""
    output = layer(x)
    layer.set_weights(arrays)
    return output


def _dense(x: Any, weight: FloatArray, bias: FloatArray, **options: Any) -> Any:
    layer = layers.Dense(len(bias), kernel_initializer="zeros", dtype="float32", **options)
    return _apply(layer, x, weight.T, bias)


def _to_keras_layout(array: FloatArray) -> FloatArray:
    return array.transpose(2, 3, 1, 0) if array.ndim == 4 else array.T


def _to_timm_layout(array: FloatArray) -> FloatArray:
    return np.array(array.transpose(3, 2, 0, 1) if array.ndim == 4 else array.T, order="C")


# Exporting


def export(weights: Weights, reader: Reader, multi_label: bool) -> Any:
    """Return a float32 model of Keras's own layers, from pixels to probabilities."""
    dtype_policy()  # which must look at the global policy before any layer does
    n_bands = None if reader.picks_bands else 3
    x = pixels = keras.Input((*reader.shape, n_bands), dtype="float32", name="pixels")
    if reader.picks_bands or len(reader.bands) == 1:
        x = ops.stack([pixels[..., band] for band in reader.bands], axis=-1)
    x = Network(weights, reader.shape, "float32")._output(x)
    weight, bias = weights["fc.weight"], weights["fc.bias"]
    if "fc.landmarks" in weights:  # this is `apply_last_layer`, in layers
        # Many features are 0, where the square root has no gradient.
        x = ops.subtract(ops.sqrt(ops.maximum(x, 1e-20)), weights["fc.centre"])
        x = layers.UnitNormalization(dtype="float32")(x)
        sharpness, landmarks = weights["fc.sharpness"], weights["fc.landmarks"]
        offsets = np.full(len(landmarks), -sharpness)
        x = _dense(x, sharpness * landmarks, offsets, activation="exponential")
        means, bends, slopes, intercepts = weights["fc.link"]
        x = ops.arcsinh(_dense(x, bends[:, None] * weight, bends * (bias - means)))
        logits = ops.add(ops.multiply(x, slopes), intercepts)
    else:
        logits = _dense(x, weight, bias)
    link = "sigmoid" if multi_label else "softmax"
    output = layers.Activation(link, dtype="float32", name="probabilities")(logits)
    return keras.Model(pixels, output, name="resnet50")


# Training


class FineTuner(Network):
    """A network from pixels to logits, of which Adam trains every convolution and the last layer.

    Parameters
    ----------
    weights : dict
        The starting weights, with a linear last layer.
    shape : tuple of two ints
        The height and the width of the images.
    policy : str
        The precision, as Keras names it.
    multi_label : bool
        Whether the logits go into a sigmoid for each label, or into one softmax.
    train_batch_norm : bool
        Whether batch normalisation is trained too.
    cosine : tuple of a float and two ints, or None
        The highest learning rate, the steps that rise to it, and all the steps. With None, each
        call of `learn` sets the rate.
    """

    def __init__(
        self,
        weights: Weights,
        shape: tuple[int, int],
        policy: str,
        *,
        multi_label: bool,
        train_batch_norm: bool = False,
        cosine: tuple[float, int, int] | None = None,
    ) -> None:
        self._train_batch_norm = train_batch_norm
        self._trained: dict[str, Any] = {}  # the variables that change, by their names in timm
        super().__init__(weights, shape, policy)
        last = self.model.layers[-1]
        self._trained |= {"fc.weight": last.kernel, "fc.bias": last.bias}
        rate: Any = 0.0
        if cosine is not None:
            peak, n_rising, n_steps = cosine
            rate = keras.optimizers.schedules.CosineDecay(
                peak / (n_rising + 1), n_steps - n_rising, warmup_target=peak, warmup_steps=n_rising
            )
        self._adam = keras.optimizers.Adam(rate)
        pixels = keras.Input((*shape, None), dtype="float32")
        grids = keras.Input((2, 2), dtype="float32")
        crop = layers.Lambda(_crop_and_flip, output_shape=(*shape, None), dtype="float32")
        self.trainer = keras.Model([pixels, grids], self.model(crop([pixels, grids])))
        class_loss = keras.losses.CategoricalCrossentropy(from_logits=True)
        # Under mixed_float16, Keras wraps Adam in an optimiser that scales the loss.
        self.trainer.compile(self._adam, _label_loss if multi_label else class_loss)
        self.trainer.optimizer.build(self.trainer.trainable_variables)

    def learn(
        self,
        batch_at: Callable[[int], Batch],
        n_steps: int,
        rate: float | None,
        after_step: Callable[[int], Any],
    ) -> tuple[float, float]:
        """Take a step on each batch. Return the rows' mean loss, and the first learning rate.

        Keras's own loop sends a batch ahead, and waits for no step's loss, so the device stays
        busy. `after_step` gets each step's number, on another thread.
        """
        if rate is not None:
            self._adam.learning_rate = rate
        first_rate = float(self._adam.learning_rate) if rate is None else rate
        report = keras.callbacks.LambdaCallback(
            on_train_batch_end=lambda step, logs: after_step(step), async_safe=True
        )
        with keeping_the_global_seed():
            batches = _Batches(batch_at, n_steps)
            result = self.trainer.fit(batches, shuffle=False, verbose=0, callbacks=[report])
        return float(result.history["loss"][0]), first_rate

    def dump(self) -> Weights:
        """Return the weights as they are now."""
        trained = self._trained.items()
        return self._weights | {name: _to_timm_layout(value.numpy()) for name, value in trained}

    def dump_optimiser(self) -> list[NDArray[Any]]:
        """Return the loss scale's variables, if there is one, and then Adam's."""
        return [np.array(variable.numpy()) for variable in self.trainer.optimizer.variables]

    def load_optimiser(self, arrays: list[NDArray[Any]]) -> None:
        """Set them. If the precision has changed, the loss scale starts afresh or is dropped."""
        variables = self.trainer.optimizer.variables
        if len(variables) != len(arrays):
            variables = self._adam.variables
        for variable, array in zip(variables, arrays[-len(variables) :], strict=True):
            variable.assign(array)

    def _output(self, pixels: Any) -> Any:
        return _dense(super()._output(pixels), self._weights["fc.weight"], self._weights["fc.bias"])

    def _apply_convolution(self, x: Any, conv: str, norm: str, options: dict[str, Any]) -> Any:
        kernel = _to_keras_layout(self._weights[f"{conv}.weight"])
        if self._train_batch_norm:
            convolution = layers.Conv2D(use_bias=False, **options)
            layer = layers.BatchNormalization(momentum=0.9, epsilon=_EPSILON, dtype=self._policy)
            names = [f"{norm}.{part}" for part in NORM_PARTS]
            x = _apply(
                layer, _apply(convolution, x, kernel), *(self._weights[name] for name in names)
            )
            self._trained.update(zip(names, layer.weights, strict=True))
        else:
            convolution = _FoldedConvolution(use_bias=False, **options)
            x = _apply(convolution, x, kernel, *self._folded(norm))
        self._trained[f"{conv}.weight"] = convolution.kernel
        return x


class _FoldedConvolution(layers.Conv2D):
    """A convolution that folds a frozen batch normalisation into its kernel at each step.

    Scaling the kernel costs far less than scaling the output. The variable stays the plain kernel,
    since Adam would move a scaled one by other amounts.
    """

    def build(self, input_shape: Any) -> None:
        super().build(input_shape)
        self.scale = self.add_weight((self.filters,), "zeros", trainable=False)
        self.shift = self.add_weight((self.filters,), "zeros", trainable=False)

    def convolution_op(self, inputs: Any, kernel: Any) -> Any:
        return ops.add(super().convolution_op(inputs, ops.multiply(kernel, self.scale)), self.shift)


class _Batches(keras.utils.PyDataset):
    """An epoch's batches, in the form that Keras's ``fit`` takes."""

    def __init__(self, batch_at: Callable[[int], Batch], n_steps: int) -> None:
        super().__init__()
        self._batch_at, self._n_steps = batch_at, n_steps

    def __len__(self) -> int:
        return self._n_steps

    def __getitem__(self, step: int) -> Batch:
        return self._batch_at(step)


def _crop_and_flip(inputs: list[Any]) -> Any:
    """Crop and flip images on the device, by bilinear interpolation along each axis.

    The inputs are the images and their grids, of shape (n_images, 2, 2). For the rows and for the
    columns, a grid has the position of the first sample, and the step to the next.
    """
    pixels, grids = inputs

    def shares(axis: int) -> Any:  # of each source line in each new line
        lines = np.arange(pixels.shape[axis + 1], dtype=np.float32)
        positions = ops.add(grids[:, axis, :1], ops.multiply(grids[:, axis, 1:], lines))
        return ops.relu(1 - ops.abs(ops.subtract(positions[..., None], lines)))

    return ops.einsum("bjx,bixc->bijc", shares(1), ops.einsum("biy,byxc->bixc", shares(0), pixels))


def _label_loss(targets: Any, logits: Any) -> Any:
    """Return each row's mean binary cross-entropy, to which an unknown label adds 0."""
    losses = ops.binary_crossentropy(ops.relu(targets), logits, from_logits=True)
    return ops.mean(ops.where(ops.equal(targets, UNKNOWN), 0.0, losses), axis=-1)

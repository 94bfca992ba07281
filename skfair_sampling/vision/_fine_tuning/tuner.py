"""The network with its loss and its optimiser."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling.vision._network.backend import import_keras
from skfair_sampling.vision._network.resnet import Network
from skfair_sampling.vision._network.weights import Weights

Batch = tuple[FloatArray, FloatArray, FloatArray]  # images, their targets and their weights
UNKNOWN = -1.0  # among targets that are otherwise 0 or 1


class FineTuner(Network):
    """A network of which Adam trains every layer."""

    def __init__(
        self, weights: Weights, image_size: int, multi_label: bool, train_batch_norm: bool = False
    ) -> None:
        super().__init__(weights, image_size, train_batch_norm=train_batch_norm)
        keras = import_keras()
        class_loss = keras.losses.CategoricalCrossentropy(from_logits=True)
        # Under mixed_float16, Keras wraps Adam in an optimiser that scales the loss.
        self._adam = keras.optimizers.Adam()
        self.model.compile(self._adam, _label_loss if multi_label else class_loss)
        self.model.optimizer.build(self.model.trainable_variables)

    def learn(self, batches: Iterable[Batch], rate: float) -> float:
        """Take a step on each batch, and return the rows' mean loss."""
        self._adam.learning_rate = rate
        total, n_rows = 0.0, 0
        for images, targets, weights in batches:
            self.model.reset_metrics()
            total += len(images) * float(self.model.train_on_batch(images, targets, weights))
            n_rows += len(images)
        return total / n_rows

    def dump_optimiser(self) -> list[NDArray[Any]]:
        """Return the loss scale's variables, if there is one, and then Adam's."""
        return [np.array(variable.numpy()) for variable in self.model.optimizer.variables]

    def load_optimiser(self, arrays: list[NDArray[Any]]) -> None:
        """Set them. If the precision has changed, the loss scale starts afresh or is dropped."""
        variables = self.model.optimizer.variables
        if len(variables) != len(arrays):
            variables = self._adam.variables
        for variable, array in zip(variables, arrays[-len(variables) :], strict=True):
            variable.assign(array)


def _label_loss(targets: Any, logits: Any) -> Any:
    """Return each row's mean binary cross-entropy, to which an unknown label adds 0."""
    ops = import_keras().ops
    losses = ops.binary_crossentropy(ops.relu(targets), logits, from_logits=True)
    return ops.mean(ops.where(ops.equal(targets, UNKNOWN), 0.0, losses), axis=-1)

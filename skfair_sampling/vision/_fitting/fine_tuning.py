"""Train the whole network, with Keras."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling.vision._fitting.training import Batch, Rows, Schedule, Trained, new_head, train
from skfair_sampling.vision._network.backend import import_keras
from skfair_sampling.vision._network.resnet import Network
from skfair_sampling.vision._network.weights import Weights, feature_width
from skfair_sampling.vision._reading.stream import Images, in_order


def fine_tune(
    backbone: Weights, training: Rows, validation: Rows, schedule: Schedule, train_batch_norm: bool
) -> Trained:
    """Fit every layer to rows whose sources are images."""
    for rows in (training, validation):  # a corrupt file should not wait for its batch
        for _ in in_order(rows.source):
            pass
    weights = backbone | new_head(feature_width(backbone), training, schedule)
    size = training.source.reader.image_size
    tuner = FineTuner(weights, size, schedule.multi_label, train_batch_norm)
    return train(tuner, training, validation, schedule)


class FineTuner(Network):
    """A network and its optimiser: the `Learner` of a fine-tuned fit."""

    def __init__(
        self, weights: Weights, image_size: int, multi_label: bool, train_batch_norm: bool = False
    ) -> None:
        super().__init__(weights, image_size, train_batch_norm=train_batch_norm)
        keras = import_keras()
        losses = keras.losses
        loss = losses.BinaryCrossentropy if multi_label else losses.CategoricalCrossentropy
        # Under mixed_float16, Keras wraps Adam in an optimiser that scales the loss.
        self._adam = keras.optimizers.Adam()
        self.model.compile(self._adam, loss(from_logits=True))
        self.model.optimizer.build(self.model.trainable_variables)

    def learn(self, batches: Iterable[Batch], n_batches: int, rate: float) -> float:
        """Take a step on each batch, and return the rows' mean loss."""
        self._adam.learning_rate = rate
        total, n_rows = 0.0, 0
        for images, truth, weights in batches:
            self.model.reset_metrics()
            total += len(truth) * float(self.model.train_on_batch(images, truth, weights))
            n_rows += len(truth)
        return total / n_rows

    def logits(self, source: Images) -> FloatArray:
        """Return the output for every row, unflipped."""
        return self.predict(in_order(source), len(source))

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

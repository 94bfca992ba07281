"""Train the last layer alone, on frozen features.

This is plain NumPy, with Keras's losses and Adam. A step is so small that a call to Keras
would take many times longer than its arithmetic.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling.vision._fitting.training import (
    Batch,
    Rows,
    Schedule,
    Trained,
    new_head,
    row_losses,
    train,
)
from skfair_sampling.vision._network.weights import Weights
from skfair_sampling.vision._reading.stream import Features

_BATCH = 64
_MEAN_DECAY, _SQUARE_DECAY, _EPSILON = 0.9, 0.999, 1e-7  # Keras's defaults for Adam
_SPREAD_FLOOR = 0.1  # of the mean spread; keeps a feature that is nearly constant from blowing up


def train_head(training: Rows, validation: Rows, schedule: Schedule) -> Trained:
    """Fit ``fc`` to rows whose sources are features of shape (n_flips, n_rows, width)."""
    # One learning rate suits any images once their features are standardised.
    mean, spread = training.source.mean(axis=(0, 1)), training.source.std(axis=(0, 1))
    spread += _SPREAD_FLOOR * spread.mean() + 1e-6
    training, validation = (
        rows._replace(source=Features((rows.source - mean) / spread, _BATCH))
        for rows in (training, validation)
    )
    head = Head(new_head(len(mean), training, schedule), schedule.multi_label)
    trained = train(head, training, validation, schedule)
    kernel = trained.weights["fc.weight"] / spread
    return trained._replace(
        weights={"fc.weight": kernel, "fc.bias": trained.weights["fc.bias"] - kernel @ mean}
    )


class Head:
    """A linear layer and its optimiser: the `Learner` of a frozen fit."""

    def __init__(self, weights: Weights, multi_label: bool) -> None:
        self._multi_label = multi_label
        self.load(weights)
        self._steps, self._rate = 0, 0.0
        # The running mean and mean square of the kernel's gradient, then of the bias's.
        self._moments = [np.zeros_like(a) for a in (self._kernel, self._bias) for _ in range(2)]

    def learn(self, batches: Iterable[Batch], n_batches: int, rate: float) -> float:
        """Take a step on each batch, and return the rows' mean loss."""
        total, n_rows, self._rate = 0.0, 0, rate
        for features, truth, weights in batches:
            logits = features @ self._kernel + self._bias
            total += float(weights @ row_losses(logits, truth > 0, self._multi_label))
            n_rows += len(truth)
            if self._multi_label:
                slopes = (expit(logits) - truth) / truth.shape[1]
            else:
                slopes = softmax(logits, axis=1) - truth
            slopes *= weights[:, None] / len(truth)
            self._steps += 1
            self._step(self._kernel, features.T @ slopes, *self._moments[:2])
            self._step(self._bias, slopes.sum(axis=0), *self._moments[2:])
        return total / n_rows

    def _step(
        self, values: FloatArray, gradient: FloatArray, mean: FloatArray, square: FloatArray
    ) -> None:
        """Move `values` in place, as in section 2 of Kingma and Ba's "Adam" (2015)."""
        mean += (1 - _MEAN_DECAY) * (gradient - mean)
        square += (1 - _SQUARE_DECAY) * (gradient * gradient - square)
        unbiased = math.sqrt(1 - _SQUARE_DECAY**self._steps) / (1 - _MEAN_DECAY**self._steps)
        values -= self._rate * unbiased * mean / (np.sqrt(square) + _EPSILON)

    def logits(self, source: Features) -> FloatArray:
        """Return the output for every row, unflipped."""
        return source.by_flip[0] @ self._kernel + self._bias

    def dump(self) -> Weights:
        """Return a copy of the weights."""
        return {"fc.weight": self._kernel.T.copy(), "fc.bias": self._bias.copy()}

    def load(self, weights: Weights) -> None:
        """Set the weights."""
        self._kernel, self._bias = weights["fc.weight"].T.copy(), weights["fc.bias"].copy()

    def dump_optimiser(self) -> list[NDArray[Any]]:
        """Return Adam's variables, in Keras's order."""
        return [np.array(self._steps), np.array(self._rate, dtype=np.float32), *self._moments]

    def load_optimiser(self, arrays: list[NDArray[Any]]) -> None:
        """Set Adam's variables, which are the last of `arrays`."""
        steps, _, *moments = arrays[-len(self.dump_optimiser()) :]
        self._steps = int(steps)
        for own, stored in zip(self._moments, moments, strict=True):
            own[:] = stored

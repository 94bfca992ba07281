"""What a model should say of some images, and how far its logits are from that."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, log_softmax, softmax

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class Targets:
    """The labels or classes of some rows, and the rows' weights."""

    truth: BoolArray  # (n_rows, n_labels); False where the label is unknown
    known: BoolArray  # (n_rows, n_labels)
    weights: FloatArray  # (n_rows,)
    multi_label: bool  # whether logits go into a sigmoid for each label, or into one softmax

    def take(self, rows: IntArray) -> Self:
        """Return the targets of some of the rows."""
        return replace(
            self, truth=self.truth[rows], known=self.known[rows], weights=self.weights[rows]
        )

    def unit_weights(self) -> FloatArray:
        """Return the weights, scaled so that those above 0 have a mean of 1."""
        return self.weights / self.weights[self.weights > 0].mean()

    def base_logits(self) -> FloatArray:
        """Return the logits of a model that knows only how common each label is."""
        weights = self.unit_weights()
        shares = (weights @ self.truth + 0.5) / (weights @ self.known + 1)
        return np.log(shares / (1 - shares) if self.multi_label else shares)

    def loss(self, logits: FloatArray) -> float:
        """Return the mean cross-entropy, over the rows and labels. An unknown label adds 0."""
        if self.multi_label:
            losses = self.known * np.logaddexp(0, np.where(self.truth, -logits, logits))
            return float(np.average(losses.mean(axis=1), weights=self.weights))
        return float(np.average(-log_softmax(logits, axis=1)[self.truth], weights=self.weights))


def probabilities(logits: FloatArray, multi_label: bool) -> FloatArray:
    """Return the chance of each label, or of each class."""
    return expit(logits) if multi_label else softmax(logits, axis=1)

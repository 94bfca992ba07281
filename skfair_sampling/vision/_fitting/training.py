"""The training loop: a falling learning rate, early stopping and checkpoints."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax
from tqdm import tqdm

from skfair_sampling._core.arrays import BoolArray, FloatArray
from skfair_sampling.exceptions import InputError
from skfair_sampling.vision._network.weights import Weights
from skfair_sampling.vision._reading.stream import N_FLIPS
from skfair_sampling.vision._saving.checkpoints import Checkpoint, History, Progress

Batch = tuple[FloatArray, FloatArray, FloatArray]  # inputs, their 0/1 targets and their weights

_DECAY = 0.1


class Rows(NamedTuple):
    """Inputs, their 0/1 targets and their weights."""

    source: Any  # Images or Features
    truth: BoolArray
    weights: FloatArray


class Trained(NamedTuple):
    """The best epoch's weights and validation logits, and every epoch's losses."""

    weights: Weights
    logits: FloatArray
    history: History


@dataclass(frozen=True)
class Schedule:
    """How to train."""

    epochs: int
    learning_rate: float
    patience: int
    lr_patience: int
    flips: bool
    multi_label: bool
    seed: int
    checkpoint: Checkpoint | None
    verbose: bool


class Learner(Protocol):
    """A model with its optimiser."""

    def learn(self, batches: Iterable[Batch], n_batches: int, rate: float) -> float:
        """Take a step on each batch, and return the rows' mean loss."""

    def logits(self, source: Any) -> FloatArray:
        """Return the output for every row, unflipped."""

    def dump(self) -> Weights:
        """Return a copy of the weights."""

    def load(self, weights: Weights) -> None:
        """Set the weights."""

    def dump_optimiser(self) -> list[NDArray[Any]]:
        """Return the optimiser's variables."""

    def load_optimiser(self, arrays: list[NDArray[Any]]) -> None:
        """Set the optimiser's variables."""


def new_head(width: int, training: Rows, schedule: Schedule) -> Weights:
    """Start from each label's frequency, which a slow learning rate takes long to find."""
    share = (training.truth.sum(axis=0) + 0.5) / (len(training.truth) + 1)
    bias = np.log(share / (1 - share) if schedule.multi_label else share)
    return {
        "fc.weight": np.zeros((len(bias), width), dtype=np.float32),
        "fc.bias": bias.astype(np.float32),
    }


def train(learner: Learner, training: Rows, validation: Rows, schedule: Schedule) -> Trained:
    """Train until the validation loss stops falling, from the checkpoint if there is one."""
    history, best = _resume(learner, schedule.checkpoint)
    while len(history["loss"]) < schedule.epochs:
        rate, stale = _replay(history["val_loss"], schedule)
        if stale >= schedule.patience:
            break
        training_loss = run_epoch(learner, training, history, schedule, rate)
        logits = learner.logits(validation.source).astype(float)
        losses = row_losses(logits, validation.truth, schedule.multi_label)
        validation_loss = float(np.average(losses, weights=validation.weights))
        if not np.isfinite(validation_loss):
            raise InputError(
                f"Training diverged in epoch {len(history['loss']) + 1}. Lower "
                f"learning_rate from {rate:g}."
            )
        if validation_loss < min(history["val_loss"], default=np.inf):
            best = learner.dump()
        history["loss"].append(training_loss)
        history["val_loss"].append(validation_loss)
        history["learning_rate"].append(rate)
        if schedule.checkpoint is not None:
            progress = Progress(history, learner.dump(), best, learner.dump_optimiser())
            schedule.checkpoint.write(progress)
    learner.load(best)
    return Trained(best, learner.logits(validation.source), history)


def _resume(learner: Learner, checkpoint: Checkpoint | None) -> tuple[History, Weights]:
    """Load the checkpoint, if there is one. Return the history and the best weights."""
    if checkpoint is None or checkpoint.found is None:
        return {"loss": [], "val_loss": [], "learning_rate": []}, {}
    return checkpoint.restore(learner)


def _replay(losses: list[float], schedule: Schedule) -> tuple[float, int]:
    """Return the learning rate after these losses, and the epochs since the best one."""
    rate, stale, lowest = schedule.learning_rate, 0, np.inf
    for loss in losses:
        stale, lowest = 0 if loss < lowest else stale + 1, min(loss, lowest)
        if stale and stale % schedule.lr_patience == 0:
            rate *= _DECAY
    return rate, stale


def run_epoch(
    learner: Learner, training: Rows, history: History, schedule: Schedule, rate: float
) -> float:
    """Pass over the rows once, and return their mean loss."""
    epoch, n_rows = len(history["loss"]), len(training.truth)
    # A generator for each epoch lets a resumed fit repeat an unbroken one.
    rng = np.random.default_rng([schedule.seed, epoch])
    order = rng.permutation(n_rows)
    flips = rng.integers(N_FLIPS if schedule.flips else 1, size=n_rows)

    def batches(bar: tqdm) -> Iterator[Batch]:
        done = 0
        for inputs in training.source.batches(order, flips):
            rows = order[done : done + len(inputs)]
            truth, weights = (a[rows].astype(np.float32) for a in training[1:])
            yield inputs, truth, weights
            done += len(rows)
            bar.update(len(rows))

    with tqdm(
        desc=f"Epoch {epoch + 1}/{schedule.epochs}",
        total=n_rows,
        unit="image",
        postfix={"val_loss": history["val_loss"][-1]} if epoch else None,
        leave=False,
        disable=not schedule.verbose,
    ) as bar:
        return learner.learn(batches(bar), math.ceil(n_rows / training.source.batch_size), rate)


def row_losses(logits: FloatArray, truth: BoolArray, multi_label: bool) -> FloatArray:
    """Return each row's cross-entropy: the mean over its labels, or that of its class."""
    if multi_label:
        return np.logaddexp(0, np.where(truth, -logits, logits)).mean(axis=1)
    return -log_softmax(logits, axis=1)[truth]

"""The training loop: a falling learning rate, early stopping and checkpoints."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling.exceptions import InputError
from skfair_sampling.vision._fine_tuning.tuner import UNKNOWN, Batch, FineTuner
from skfair_sampling.vision._network.weights import Weights
from skfair_sampling.vision._reading.stream import N_FLIPS, Images, in_order
from skfair_sampling.vision._saving.checkpoints import Checkpoint, History, Progress
from skfair_sampling.vision._targets import Targets

LabelledImages = tuple[Images, Targets]

_DECAY = 0.1


@dataclass(frozen=True)
class Schedule:
    """How to train."""

    epochs: int
    learning_rate: float
    patience: int
    lr_patience: int
    flips: bool
    seed: int
    checkpoint: Checkpoint | None
    verbose: bool


def train_network(
    tuner: FineTuner, training: LabelledImages, validation: LabelledImages, schedule: Schedule
) -> tuple[Weights, History, FloatArray]:
    """Train until the validation loss stops falling, from the checkpoint if there is one.

    Parameters
    ----------
    tuner : FineTuner
        The network, with its starting weights.
    training, validation : tuple of Images and Targets
        The rows to learn from, and those whose loss decides the rate and the end.
    schedule : Schedule
        How to train.

    Returns
    -------
    tuple
        The best epoch's weights, every epoch's losses, and the best epoch's validation logits.
    """
    images, targets = validation

    def validation_logits() -> FloatArray:
        return tuner.predict(in_order(images), len(images)).astype(float)

    history, best = _resume(tuner, schedule.checkpoint)
    while len(history["loss"]) < schedule.epochs:
        rate, stale = _replay(history["val_loss"], schedule)
        if stale >= schedule.patience:
            break
        training_loss = run_epoch(tuner, training, history, schedule, rate)
        validation_loss = targets.loss(validation_logits())
        if not np.isfinite(validation_loss):
            raise InputError(
                f"Training diverged in epoch {len(history['loss']) + 1}. Lower "
                f"learning_rate from {rate:g}."
            )
        if validation_loss < min(history["val_loss"], default=np.inf):
            best = tuner.dump()
        history["loss"].append(training_loss)
        history["val_loss"].append(validation_loss)
        history["learning_rate"].append(rate)
        if schedule.checkpoint is not None:
            progress = Progress(history, tuner.dump(), best, tuner.dump_optimiser())
            schedule.checkpoint.write(progress)
    tuner.load(best)
    return best, history, validation_logits()


def _resume(tuner: FineTuner, checkpoint: Checkpoint | None) -> tuple[History, Weights]:
    """Load the checkpoint, if there is one. Return the history and the best weights."""
    if checkpoint is None or checkpoint.found is None:
        return {"loss": [], "val_loss": [], "learning_rate": []}, {}
    return checkpoint.restore(tuner)


def _replay(losses: list[float], schedule: Schedule) -> tuple[float, int]:
    """Return the learning rate after these losses, and the epochs since the best one."""
    rate, stale, lowest = schedule.learning_rate, 0, np.inf
    for loss in losses:
        stale, lowest = 0 if loss < lowest else stale + 1, min(loss, lowest)
        if stale and stale % schedule.lr_patience == 0:
            rate *= _DECAY
    return rate, stale


def run_epoch(
    tuner: FineTuner, training: LabelledImages, history: History, schedule: Schedule, rate: float
) -> float:
    """Pass over the `training` rows at the learning `rate`, and return their mean loss.

    `history` holds the epochs before this one.
    """
    images, targets = training
    epoch, n_rows = len(history["loss"]), len(images)
    # A generator for each epoch lets a resumed fit repeat an unbroken one.
    rng = np.random.default_rng([schedule.seed, epoch])
    order = rng.permutation(n_rows)
    flips = rng.integers(N_FLIPS if schedule.flips else 1, size=n_rows)

    def batches(bar: tqdm) -> Iterator[Batch]:
        done = 0
        for pixels in images.batches(order, flips):
            rows = order[done : done + len(pixels)]
            wanted = np.where(targets.known[rows], targets.truth[rows], UNKNOWN)
            yield pixels, wanted.astype(np.float32), targets.weights[rows].astype(np.float32)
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
        return tuner.learn(batches(bar), rate)

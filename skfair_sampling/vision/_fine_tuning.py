"""Train the whole network, epoch by epoch, by one of two recipes.

``"auto"`` is short: the learning rate rises for a tenth of the steps and then falls along a cosine,
each image is cropped at random, and the last epoch's weights are kept.

``"paper"`` is the schedule of the Fairer Coverage paper: the rate falls tenfold, and later training
stops, when the validation loss has not fallen for a while. The best epoch's weights are kept.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np
from joblib import cpu_count
from tqdm import tqdm

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling._core.messages import warn
from skfair_sampling.exceptions import InputError
from skfair_sampling.vision._backend import accelerator, dtype_policy
from skfair_sampling.vision._features import N_FLIPS, outputs_of
from skfair_sampling.vision._images import Images, progress_bar, stack
from skfair_sampling.vision._rows import LabelledImages
from skfair_sampling.vision._saving import Checkpoint, write_checkpoint

_EPOCHS = {"auto": 12, "paper": 200}
_LEARNING_RATES = {"auto": 3e-4, "paper": 1e-5}
_WARM_UP = 0.1  # the share of the steps in which the short recipe's rate rises
_SMALLEST_CROP = 0.75  # of each side
_DECAY = 0.1  # of the paper's rate
_PIXELS_A_SECOND = 1e5  # that one CPU core trains on, with the fastest back end


def epochs_of(model: Any) -> int:
    """Return the most epochs that a ResNet50Classifier trains for."""
    return _EPOCHS[model.recipe] if model.epochs == "auto" else model.epochs


def learning_rate_of(model: Any) -> float:
    """Return the highest learning rate of a ResNet50Classifier."""
    given = model.learning_rate
    return _LEARNING_RATES[model.recipe] if given == "auto" else float(given)


def fine_tune(
    model: Any,
    state: Checkpoint,
    path: Path | None,
    training: LabelledImages,
    validation: LabelledImages,
) -> None:
    """Run the epochs that `state` lacks, and record each there.

    Parameters
    ----------
    model : ResNet50Classifier
        Its parameters say how to train.
    state : Checkpoint
        How far the fit has come. Its last weights are those to go on from.
    path : Path or None
        Where to write `state` after each epoch.
    training, validation : tuple of Images and Targets
        The rows to learn from, and those whose loss is watched.
    """
    from skfair_sampling.vision._network import FineTuner

    (images, targets), history, epochs = training, state.history, epochs_of(model)
    is_short = model.recipe == "auto"
    n_steps = epochs * math.ceil(len(images) / model.batch_size)
    network = FineTuner(
        state.last,
        images.reader.shape,
        dtype_policy(),
        multi_label=targets.multi_label,
        train_batch_norm=model.train_batch_norm or model.weights is None,
        cosine=(learning_rate_of(model), int(_WARM_UP * n_steps), n_steps) if is_short else None,
    )
    if state.optimiser:
        network.load_optimiser(state.optimiser)

    n_done = len(history["loss"])
    with progress_bar("Training", epochs * len(images), model.verbose, n_done * len(images)) as bar:
        for epoch in range(n_done, epochs):
            rate, stale = (None, 0) if is_short else _papers_schedule(model, history["val_loss"])
            if stale >= model.patience:
                break
            bar.set_description(f"Epoch {epoch + 1}/{epochs}", refresh=False)
            # A generator for each epoch lets a resumed fit repeat an unbroken one.
            rng = np.random.default_rng([state.seed, epoch])
            loss, rate = _run_epoch(model, network, training, rate, rng, bar)
            logits = outputs_of(network, validation[0], model.batch_size).astype(float)
            if not np.isfinite(logits).all():
                raise InputError(
                    f"Training diverged in epoch {epoch + 1}. Lower learning_rate from "
                    f"{learning_rate_of(model):g}."
                )
            validation_loss = validation[1].loss(logits)
            bar.set_postfix(val_loss=validation_loss, refresh=False)

            state.last = network.dump()
            if not is_short and validation_loss < min(history["val_loss"], default=np.inf):
                state.best = state.last
            history["loss"].append(loss)
            history["val_loss"].append(validation_loss)
            history["learning_rate"].append(rate)
            if path is not None:
                state.optimiser = network.dump_optimiser()
                write_checkpoint(path, state)


def _papers_schedule(model: Any, losses: list[float]) -> tuple[float, int]:
    """Return the learning rate after these validation losses, and the epochs since the best one."""
    rate, stale, lowest = learning_rate_of(model), 0, np.inf
    for loss in losses:
        stale, lowest = 0 if loss < lowest else stale + 1, min(loss, lowest)
        if stale and stale % model.lr_patience == 0:
            rate *= _DECAY
    return rate, stale


def _run_epoch(
    model: Any,
    network: Any,
    training: LabelledImages,
    rate: float | None,
    rng: np.random.Generator,
    bar: tqdm,
) -> tuple[float, float]:
    """Pass over the training rows once. Return their mean loss, and the first learning rate."""
    from skfair_sampling.vision._network import UNKNOWN, Batch

    (images, targets), size = training, model.batch_size
    order = rng.permutation(len(images))
    grids = _sampling_grids(images, model.flips, model.recipe == "auto", rng)
    # Keras wants every batch in one form, so a single colour or deep image widens them all.
    kept = [images.pixels(row) for row in images.rows.tolist()]
    widest = np.zeros(max(image.shape for image in kept), np.result_type(*{i.dtype for i in kept}))

    def batch_at(step: int) -> Batch:
        part = slice(step * size, (step + 1) * size)
        some = targets.take(order[part])
        pixels = stack([widest, *(kept[position] for position in order[part])])[1:]
        wanted = np.where(some.known, some.truth, UNKNOWN).astype(np.float32)
        return (pixels, grids[part]), wanted, some.weights.astype(np.float32)

    def after_step(step: int) -> None:
        bar.update(min(size, len(images) - step * size))

    return network.learn(batch_at, math.ceil(len(images) / size), rate, after_step)


def _sampling_grids(
    images: Images, flips: bool, crops: bool, rng: np.random.Generator
) -> FloatArray:
    """Draw the flips and the crops, which the device then makes.

    The result has shape (n_images, 2, 2). For an image's rows and for its columns, it has the
    position of the first sample, and the step to the next, which is negative for a flip.
    """
    is_flipped = (rng.integers(N_FLIPS if flips else 1, size=len(images))[:, None] & [1, 2]) > 0
    steps = rng.uniform(_SMALLEST_CROP if crops else 1, 1, size=is_flipped.shape)
    last_line = np.subtract(images.reader.shape, 1)
    starts = rng.random(steps.shape) * (1 - steps) * last_line
    firsts = np.where(is_flipped, starts + steps * last_line, starts)
    return np.stack([firsts, np.where(is_flipped, -steps, steps)], axis=2, dtype=np.float32)


def warn_of_hours(model: Any, state: Checkpoint, images: Images) -> None:
    """Say so if training on these images will take a CPU hours."""
    n_epochs = epochs_of(model) - len(state.history["loss"])
    if model.recipe == "paper":  # which stops no sooner than this
        stale = _papers_schedule(model, state.history["val_loss"])[1]
        n_epochs = min(n_epochs, model.patience - stale)
    n_pixels = n_epochs * len(images) * math.prod(images.reader.shape)
    hours = n_pixels / (_PIXELS_A_SECOND * cpu_count() * 3600)
    if hours >= 1.5 and accelerator() is None:
        warn(
            f"Keras has no GPU here, and fine-tuning on {len(images):,} images of "
            f"image_size={model.image_size} will take about {hours:,.0f} hours or more. Set "
            "fine_tune=False, which is some 30 times as fast and often as good, or lower "
            "image_size.",
            UserWarning,
        )

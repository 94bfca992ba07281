"""The training loop: Adam, a falling learning rate, early stopping and checkpoints."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax
from tqdm import tqdm

from skfair_sampling._core.arrays import BoolArray, FloatArray
from skfair_sampling.vision._backend import import_keras
from skfair_sampling.vision._features import run
from skfair_sampling.vision._resnet import Network
from skfair_sampling.vision._storage import read_arrays, write_arrays
from skfair_sampling.vision._stream import N_FLIPS, Features, Images, in_order
from skfair_sampling.vision._weights import Weights

History = dict[str, list[float]]

CHECKPOINT = "checkpoint"
_HEAD_BATCH = 64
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
    checkpoint: Path | None
    verbose: bool


def fine_tune(
    backbone: Weights, train: Rows, valid: Rows, schedule: Schedule, train_batch_norm: bool
) -> Trained:
    """Train the whole network."""
    for rows in (train, valid):  # a corrupt file should not wait for its batch
        for _ in in_order(rows.source):
            pass
    width = len(backbone[max(name for name in backbone if name.endswith("bn3.bias"))])
    network = Network(
        backbone | _new_head(width, train, schedule),
        train.source.reader.image_size,
        train_batch_norm=train_batch_norm,
    )
    return _train(network, train, valid, schedule)


def train_head(backbone: Weights, train: Rows, valid: Rows, schedule: Schedule) -> Trained:
    """Compute the features once, and train the last layer alone."""
    network = Network(backbone, train.source.reader.image_size)

    def features(images: Images, n_flips: int) -> FloatArray:
        distinct, copies = np.unique(images.rows, return_inverse=True)
        once = replace(images, rows=distinct)
        return np.stack([run(network, once, schedule.verbose, f)[copies] for f in range(n_flips)])

    known = features(train.source, N_FLIPS if schedule.flips else 1)
    # One learning rate suits any images once their features are standardised.
    mean, spread = known.mean(axis=(0, 1)), known.std(axis=(0, 1))
    spread += 0.1 * spread.mean() + 1e-6
    train = train._replace(source=Features((known - mean) / spread, _HEAD_BATCH))
    held_out = (features(valid.source, 1) - mean) / spread
    valid = valid._replace(source=Features(held_out, 64 * _HEAD_BATCH))
    head = Network(_new_head(len(mean), train, schedule), 0)
    trained = _train(head, train, valid, schedule)
    kernel = trained.weights["fc.weight"] / spread
    raw = {"fc.weight": kernel, "fc.bias": trained.weights["fc.bias"] - kernel @ mean}
    return trained._replace(weights=backbone | raw)


def _new_head(width: int, train: Rows, schedule: Schedule) -> Weights:
    """Start from each label's frequency, which a slow learning rate takes long to find."""
    share = (train.truth.sum(axis=0) + 0.5) / (len(train.truth) + 1)
    bias = np.log(share / (1 - share) if schedule.multi_label else share)
    return {
        "fc.weight": np.zeros((len(bias), width), dtype=np.float32),
        "fc.bias": bias.astype(np.float32),
    }


def _train(network: Network, train: Rows, valid: Rows, schedule: Schedule) -> Trained:
    keras = import_keras()
    optimizer = keras.optimizers.Adam(schedule.learning_rate)
    losses = keras.losses
    loss = losses.BinaryCrossentropy if schedule.multi_label else losses.CategoricalCrossentropy
    network.model.compile(optimizer, loss(from_logits=True))
    optimizer.build(network.model.trainable_variables)
    history, best = _resume(network, schedule.checkpoint)
    while len(history["loss"]) < schedule.epochs:
        rate, stale = _progress(history["val_loss"], schedule)
        if stale >= schedule.patience:
            break
        optimizer.learning_rate = rate
        training_loss = _epoch(network, train, history, schedule)
        validation_loss = _loss(run(network, valid.source, False), valid, schedule)
        if not np.isfinite(validation_loss):
            raise ValueError(
                f"Training diverged in epoch {len(history['loss']) + 1}. Lower "
                f"learning_rate from {rate:g}."
            )
        if validation_loss < min(history["val_loss"], default=np.inf):
            best = network.dump()
        history["loss"].append(training_loss)
        history["val_loss"].append(validation_loss)
        history["learning_rate"].append(rate)
        if schedule.checkpoint is not None:
            _write_checkpoint(network, best, history, schedule.checkpoint, schedule.seed)
    network.load(best)
    return Trained(best, run(network, valid.source, False), history)


def _progress(losses: list[float], schedule: Schedule) -> tuple[float, int]:
    """Replay the losses for the learning rate, and the epochs since the best one."""
    rate, stale, lowest = schedule.learning_rate, 0, np.inf
    for loss in losses:
        stale, lowest = 0 if loss < lowest else stale + 1, min(loss, lowest)
        if stale and stale % schedule.lr_patience == 0:
            rate *= _DECAY
    return rate, stale


def _epoch(network: Network, train: Rows, history: History, schedule: Schedule) -> float:
    """Pass over the rows once, and return their mean loss."""
    epoch, n_rows = len(history["loss"]), len(train.truth)
    # A generator for each epoch lets a resumed fit repeat an unbroken one.
    rng = np.random.default_rng([schedule.seed, epoch])
    order = rng.permutation(n_rows)
    flips = rng.integers(N_FLIPS if schedule.flips else 1, size=n_rows)
    total, done = 0.0, 0
    with tqdm(
        desc=f"Epoch {epoch + 1}/{schedule.epochs}",
        total=n_rows,
        unit="image",
        postfix={"val_loss": history["val_loss"][-1]} if epoch else None,
        leave=False,
        disable=not schedule.verbose,
    ) as bar:
        for batch in train.source.batches(order, flips):
            rows = order[done : done + len(batch)]
            truth, weights = (a[rows].astype(np.float32) for a in train[1:])
            network.model.reset_metrics()
            total += len(rows) * float(network.model.train_on_batch(batch, truth, weights))
            done += len(rows)
            bar.update(len(rows))
    return total / n_rows


def _loss(logits: FloatArray, valid: Rows, schedule: Schedule) -> float:
    logits = logits.astype(float)
    if schedule.multi_label:
        by_row = np.logaddexp(0, np.where(valid.truth, -logits, logits)).mean(axis=1)
    else:
        by_row = -log_softmax(logits, axis=1)[valid.truth]
    return float(np.average(by_row, weights=valid.weights))


def _write_checkpoint(
    network: Network, best: Weights, history: History, path: Path, seed: int
) -> None:
    moments = enumerate(network.model.optimizer.variables)
    groups = {
        "last": network.dump(),
        "best": best,
        "adam": {str(i): np.array(variable.numpy()) for i, variable in moments},
    }
    arrays = {f"{g}/{name}": a for g, named in groups.items() for name, a in named.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    write_arrays(path, CHECKPOINT, arrays, {"history": history, "seed": seed})


def _resume(network: Network, path: Path | None) -> tuple[History, Weights]:
    """Load the checkpoint, if there is one. Return the history and the best weights."""
    if path is None or not path.exists():
        return {"loss": [], "val_loss": [], "learning_rate": []}, {}
    arrays, about = read_arrays(path, CHECKPOINT)
    last, best = (
        {n.removeprefix(group): a for n, a in arrays.items() if n.startswith(group)}
        for group in ("last/", "best/")
    )
    network.load(last)
    for i, variable in enumerate(network.model.optimizer.variables):
        variable.assign(arrays[f"adam/{i}"])
    return about["history"], best

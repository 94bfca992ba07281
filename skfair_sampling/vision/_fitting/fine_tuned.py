"""A fit with ``fine_tune=True``: split off validation rows, resample the rest, and train.

This is the protocol of the Fairer Coverage paper, except that training starts from a fitted last
layer, as Kumar et al. (ICLR 2022) advise.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.messages import warn
from skfair_sampling.coverage import FairerCoverageSampler
from skfair_sampling.exceptions import InputError
from skfair_sampling.model_selection._inner import inner_splits
from skfair_sampling.vision._fine_tuning.epochs import Schedule, train_network
from skfair_sampling.vision._fine_tuning.tuner import FineTuner
from skfair_sampling.vision._fitting.checkpoint_names import find_checkpoint
from skfair_sampling.vision._fitting.data import FitData
from skfair_sampling.vision._fitting.split import Relations, version_1_hold_out
from skfair_sampling.vision._fitting.steps import (
    FeatureTable,
    Outcome,
    choose_training_rows,
    draw_seed,
    settle_bit_depth,
    weights_with_copies,
)
from skfair_sampling.vision._last_layer.fitting import FeatureRows, blank_layer, fit_linear_layer
from skfair_sampling.vision._network.backbone import Backbone
from skfair_sampling.vision._network.cache import memory_folder
from skfair_sampling.vision._network.weights import backbone_weights, feature_width
from skfair_sampling.vision._reading.stream import Images, in_order
from skfair_sampling.vision._saving.checkpoints import Checkpoint, Start
from skfair_sampling.vision._targets import Targets

_PAPERS_RATE = 1e-5


def fit_fine_tuned(model: Any, data: FitData, relations: Relations) -> Outcome:
    """Train as the parameters of `model`, a ResNet50Classifier, say."""
    start, checkpoint = Start(draw_seed(model.random_state)), None
    if model.checkpoint is not None:
        checkpoint = find_checkpoint(model, data, start.seed)
        start = checkpoint.start
    resumes = checkpoint is not None and checkpoint.found is not None
    depth_is_settled = settle_bit_depth(data, resumes=resumes)

    rng = np.random.default_rng(start.seed)
    held_out = _hold_out(data, relations, model.validation_fraction, start, rng)
    images, for_stopping, for_thresholds = _validation_rows(data, relations, held_out)
    backbone = Backbone(backbone_weights(model.weights, rng), model.image_size)
    features = FeatureTable(backbone, data.images, memory_folder(model.memory), model.verbose)
    barred = held_out if resumes else np.append(held_out, relations.in_x_val)
    sampler, train = choose_training_rows(model.sampler, data, barred, start.seed, features)
    if start.train is not None and not np.array_equal(train, start.train):
        sampler, train = None, start.train
    elif start.train is None and start.first_version == 1:
        _warn_of_other_rows(sampler, data)

    distinct = np.unique(train)
    targets = weights_with_copies(data, train).take(distinct)
    _read_through(images)
    if resumes or model.weights is None:  # random weights have no features worth fitting to
        _read_through(replace(data.images, rows=distinct))
        layer = blank_layer(feature_width(backbone.weights), targets)
    else:
        rows = FeatureRows(features.of(distinct), targets, relations.among(distinct))
        layer = fit_linear_layer(rows)
    trains_norms = model.train_batch_norm or model.weights is None
    tuner = FineTuner(backbone.weights | layer, model.image_size, targets.multi_label, trains_norms)
    del backbone, features  # which frees the frozen graph before training

    if checkpoint is not None:
        checkpoint = replace(checkpoint, start=start._replace(train=train, validation=held_out))
    training = replace(data.images, rows=train), data.targets.take(train)
    schedule = make_schedule(model, start.seed, checkpoint)
    weights, history, logits = train_network(tuner, training, (images, for_stopping), schedule)
    return Outcome(
        weights=weights,
        history=history,
        backbone=Backbone(weights, model.image_size),
        sampler=sampler,
        train=train,
        held_out=held_out,
        logits=logits,
        validation=for_thresholds,
        depth_is_settled=depth_is_settled,
    )


def make_schedule(model: Any, seed: int, checkpoint: Checkpoint | None) -> Schedule:
    """Gather the parameters of a ResNet50Classifier that steer its epochs."""
    return Schedule(
        epochs=model.epochs,
        learning_rate=_PAPERS_RATE if model.learning_rate == "auto" else float(model.learning_rate),
        patience=model.patience,
        lr_patience=model.lr_patience,
        flips=model.flips,
        seed=seed,
        checkpoint=checkpoint,
        verbose=model.verbose,
    )


def _hold_out(
    data: FitData, relations: Relations, share: float, start: Start, rng: np.random.Generator
) -> IntArray:
    """Return the rows of X to validate on: none, a checkpoint's, or a new `share` of them."""
    if data.validation is not None:
        return data.images.rows[:0]
    if start.first_version == 1:
        # Drawn even when they are stored: random weights come next from the same generator.
        drawn = version_1_hold_out(data.labels, share, rng)
        return drawn if start.validation is None else start.validation
    if start.validation is not None:
        return start.validation
    groups = relations.codes if relations.codes.max() + 1 < len(relations.codes) else None
    return inner_splits(float(share), data.labels, groups=groups, random_state=start.seed)[0][1]


def _validation_rows(
    data: FitData, relations: Relations, held_out: IntArray
) -> tuple[Images, Targets, Targets]:
    """Return the validation images, and their targets for early stopping and for thresholds.

    Early stopping watches the loss that is trained, so it has `sample_weight` unless the user
    gave `sample_weight_val`. Thresholds never have `sample_weight`.
    """
    if data.validation is not None:
        return *data.validation, data.validation[1]
    for_thresholds = replace(data.targets, weights=relations.validation_weights).take(held_out)
    is_weighted = data.validation_weights is not None
    for_stopping = for_thresholds if is_weighted else data.targets.take(held_out)
    if not for_stopping.weights.any():
        raise InputError(
            f"{'sample_weight_val' if is_weighted else 'sample_weight'} is 0 for all "
            f"{len(held_out)} validation rows. Give more rows a weight, or pass X_val and y_val."
        )
    return replace(data.images, rows=held_out), for_stopping, for_thresholds


def _read_through(images: Images) -> None:
    """Decode every image, so that a corrupt file does not wait for its batch."""
    for _ in in_order(images):
        pass


def _warn_of_other_rows(sampler: Any, data: FitData) -> None:
    if isinstance(sampler, FairerCoverageSampler) and data.labels.is_matrix:
        warn(
            "The checkpoint is from release 1.0.0, which did not record the sampler's rows. It "
            "resumes with the same validation rows, but the sampler may choose other training "
            "rows than it did then. To start afresh, empty the folder.",
            UserWarning,
        )

"""A fit with ``fine_tune=False``: every image trains the last layer, and validates it too."""

from dataclasses import replace
from typing import Any

import numpy as np

from skfair_sampling.vision._fitting.data import FitData
from skfair_sampling.vision._fitting.split import Relations
from skfair_sampling.vision._fitting.steps import (
    FeatureTable,
    Outcome,
    choose_training_rows,
    draw_seed,
    settle_bit_depth,
    weights_with_copies,
)
from skfair_sampling.vision._last_layer.fitting import FeatureRows, fit_kernel_layer, fit_link
from skfair_sampling.vision._last_layer.layer import apply_link, linear_outputs
from skfair_sampling.vision._network.backbone import Backbone
from skfair_sampling.vision._network.cache import memory_folder
from skfair_sampling.vision._network.weights import backbone_weights
from skfair_sampling.vision._reading.stream import N_FLIPS, Images


def fit_frozen(model: Any, data: FitData, relations: Relations) -> Outcome:
    """Fit as the parameters of `model`, a ResNet50Classifier, say."""
    depth_is_settled, seed = settle_bit_depth(data), draw_seed(model.random_state)
    rng = np.random.default_rng(seed)
    backbone = Backbone(backbone_weights(model.weights, rng), model.image_size)
    # The features are all that a stopped fit could resume from.
    folder = memory_folder(model.memory) or memory_folder(model.checkpoint)
    features = FeatureTable(backbone, data.images, folder, model.verbose)
    sampler, train = choose_training_rows(model.sampler, data, relations.in_x_val, seed, features)

    # Thresholds need the data's own mix of labels, and so the rows that were not chosen too.
    needs_all = data.labels.is_matrix and data.validation is None
    scored = data.images.rows if needs_all else np.unique(train)
    training = weights_with_copies(data, train).take(scored)
    rows = FeatureRows(features.of(scored), training, relations.among(scored))
    if model.flips:
        rows = _with_flips(rows, replace(data.images, rows=scored), features)
    layer, held_out_scores = fit_kernel_layer(rows, rng)
    held_out_scores = scores = held_out_scores[: len(scored)]

    held_out = scored
    if data.validation is None:
        validation = replace(data.targets, weights=relations.validation_weights).take(scored)
    else:
        images, validation = data.validation
        held_out, scores = scored[:0], linear_outputs(layer, features.compute(images))
    # Classes have no thresholds, so the shift that a sampler or weights make is what is wanted.
    if data.labels.is_matrix:
        layer |= fit_link(scores, validation)
    else:
        layer |= fit_link(held_out_scores, training)

    logits = apply_link(layer, scores)
    history = {
        "loss": [training.loss(apply_link(layer, held_out_scores))],
        "val_loss": [validation.loss(logits)],
        "learning_rate": [0.0],
    }
    return Outcome(
        weights=backbone.weights | layer,
        history=history,
        backbone=backbone,
        sampler=sampler,
        train=train,
        held_out=held_out,
        logits=logits,
        validation=validation,
        depth_is_settled=depth_is_settled,
    )


def _with_flips(rows: FeatureRows, images: Images, features: FeatureTable) -> FeatureRows:
    """Append the flips of the training rows, as their relatives. `images` are those of `rows`."""
    trained = np.flatnonzero(rows.targets.weights)
    chosen = replace(images, rows=images.rows[trained])
    flipped = [features.compute(chosen, flip) for flip in range(1, N_FLIPS)]
    sources = np.append(np.arange(len(images)), np.tile(trained, len(flipped)))
    return FeatureRows(
        np.vstack([rows.features, *flipped]), rows.targets.take(sources), rows.related[sources]
    )

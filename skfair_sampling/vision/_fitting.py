"""The course of a fit, frozen or fine-tuned, and the finding of its checkpoint.

Fine-tuning follows the protocol of the Fairer Coverage paper: split off validation rows, resample
the rest, and train. It starts from a fitted last layer, as Kumar et al. (ICLR 2022) advise.
"""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import average_precision_score

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.messages import listed, warn
from skfair_sampling._core.parameters import is_int, make_rng
from skfair_sampling.exceptions import InputError
from skfair_sampling.vision._digests import changed_parameters, digest, file_digest
from skfair_sampling.vision._features import N_FLIPS, Backbone, memory_folder
from skfair_sampling.vision._fine_tuning import (
    epochs_of,
    fine_tune,
    learning_rate_of,
    warn_of_hours,
)
from skfair_sampling.vision._images import Images
from skfair_sampling.vision._last_layer import (
    Targets,
    apply_last_layer,
    apply_link,
    blank_layer,
    fit_kernel_layer,
    fit_linear_layer,
    fit_link,
    linear_outputs,
    probabilities,
)
from skfair_sampling.vision._rows import (
    FitData,
    LabelledImages,
    choose_training_rows,
    hold_out,
    version_1_hold_out,
)
from skfair_sampling.vision._saving import Checkpoint, History, read_checkpoint
from skfair_sampling.vision._weights import Weights, backbone_weights, feature_width

# These parameters may change between a fit and its resumption. The short recipe's rate depends on
# `epochs`, so there it may not.
_FREE_TO_CHANGE = ("checkpoint", "epochs", "memory", "patience", "recipe", "thresholds", "verbose")
_VERSION_1_FILES = "?" * 32 + ".safetensors"
_SAME_LOSS = 2e-3  # losses that differ by a smaller share were computed from the same rows


class FitResult(NamedTuple):
    """What a fit found."""

    backbone: Backbone
    layer: Weights  # the last one
    is_fine_tuned: bool
    history: History
    sampler: Any  # fitted, or None
    train: IntArray  # the rows of X that were trained on, with their copies
    held_out: IntArray  # the rows of X that were validated on
    validation_logits: FloatArray  # of those rows or of X_val, from a fit without them
    scored: IntArray  # all the rows of X that have such logits, in rising order
    scored_logits: FloatArray
    depth_is_settled: bool  # whether later 16-bit images are scaled without a check
    predates_3_0: bool = False  # whether the fit began in an earlier release


def fit_network(model: Any, data: FitData) -> FitResult:
    """Fit as the parameters of `model`, a ResNet50Classifier, say."""
    # All draws follow from one seed. None reads no global state.
    rng = np.random.default_rng() if model.random_state is None else make_rng(model.random_state)
    seed = int(rng.integers(2**32))
    if model.fine_tune:
        return _fit_fine_tuned(model, data, seed)
    depth_is_settled = _check_bit_depth(data)
    start = _StartingNetwork(model, data, np.random.default_rng(seed))
    return _fit_frozen(model, data, start, seed, depth_is_settled)


class _StartingNetwork:
    """The starting weights, and the features under them. A row's are computed only once."""

    def __init__(self, model: Any, data: FitData, rng: np.random.Generator) -> None:
        self.backbone, self.rng = Backbone(backbone_weights(model.weights, rng)), rng
        self._model, self._images = model, data.images
        self._folder = memory_folder(model.memory)
        if not model.fine_tune:  # its features are all that a stopped fit could resume from
            self._folder = self._folder or memory_folder(model.checkpoint)
        width = feature_width(self.backbone.weights)
        self._table = np.empty((len(data.images), width), dtype=np.float32)
        self._is_filled = np.zeros(len(data.images), dtype=bool)

    def features_of(self, rows: IntArray) -> FloatArray:
        """Return the features of some rows of X."""
        if len(new := np.unique(rows[~self._is_filled[rows]])):
            self._table[new] = self.compute(self._images.take(new))
            self._is_filled[new] = True
        return self._table[rows]

    def compute(self, images: Images, flip: int = 0) -> FloatArray:
        """Return the features of any images."""
        batch_size, verbose = self._model.batch_size, self._model.verbose
        return self.backbone.features(images, batch_size, self._folder, verbose, flip=flip)


def _check_bit_depth(data: FitData, *, resumes: bool = False) -> bool:
    """Check the depth of X and X_val, and return whether later 16-bit images need no check.

    A fit that `resumes` reads its images as it did before, however dark they are.
    """
    return any(images.check_bit_depth(may_be_dark=resumes) for images, _ in data.parts)


# Frozen


def _fit_frozen(
    model: Any,
    data: FitData,
    start: _StartingNetwork,
    seed: int,
    depth_is_settled: bool,
    also_score: IntArray | None = None,
) -> FitResult:
    """Fit only a kernel layer. Every image may train it, and validates it too, when left out."""
    sampler, train = choose_training_rows(
        model.sampler, data, data.in_x_val, seed, start.features_of
    )
    # Thresholds need the data's own mix of labels, and so the rows that were not chosen too.
    if data.labels.is_matrix and data.validation is None:
        scored = data.images.rows
    else:
        scored = np.union1d(train, train if also_score is None else also_score)
    training, related = data.training_targets(train).take(scored), data.related_among(scored)
    features, sources = start.features_of(scored), np.arange(len(scored))
    if model.flips:  # an image's flips are its relatives
        trained = np.flatnonzero(training.weights)
        chosen = data.images.take(scored[trained])
        features = np.vstack([features, *(start.compute(chosen, f) for f in range(1, N_FLIPS))])
        sources = np.append(sources, np.tile(trained, N_FLIPS - 1))
    layer, scores = fit_kernel_layer(features, training.take(sources), related[sources], start.rng)
    scores = validation_scores = scores[: len(scored)]

    images, validation = data.validation_rows(scored)
    if data.validation is not None:
        validation_scores = linear_outputs(layer, start.compute(images))
    # Classes have no thresholds, so the shift that a sampler or weights make is what is wanted.
    if data.labels.is_matrix:
        layer |= fit_link(validation_scores, validation)
    else:
        layer |= fit_link(scores, training)
    logits, validation_logits = apply_link(layer, scores), apply_link(layer, validation_scores)
    return FitResult(
        backbone=start.backbone,
        layer=layer,
        is_fine_tuned=False,
        history={
            "loss": [training.loss(logits)],
            "val_loss": [validation.loss(validation_logits)],
            "learning_rate": [0.0],
        },
        sampler=sampler,
        train=train,
        held_out=scored if data.validation is None else scored[:0],
        validation_logits=validation_logits,
        scored=scored,
        scored_logits=logits,
        depth_is_settled=depth_is_settled,
    )


# Fine-tuned


def _fit_fine_tuned(model: Any, data: FitData, seed: int) -> FitResult:
    """Train the whole network. Under the short recipe, the frozen model may still win."""
    path, state = _find_checkpoint(model, data, seed)
    resumes, predates_3_0 = bool(state.last), state.first_version < 3
    if predates_3_0:
        data = _as_before_3_0(data)
    depth_is_settled = _check_bit_depth(data, resumes=resumes)
    start = _StartingNetwork(model, data, np.random.default_rng(state.seed))

    # Divide the rows, unless the checkpoint has them, and decode those that every epoch needs.
    if state.validation is None:
        state.validation = hold_out(data, model.validation_fraction, state.seed)
    held_out = state.validation
    images, validation = data.validation_rows(held_out)
    watched = _watched_rows(data, held_out)
    excluded = held_out if predates_3_0 else np.append(held_out, data.in_x_val)
    sampler, train = choose_training_rows(
        model.sampler, data, excluded, state.seed, start.features_of
    )
    if state.train is not None and not np.array_equal(train, state.train):
        sampler, train = None, state.train  # an earlier release drew others from this seed
    state.train, distinct = train, np.unique(train)
    warn_of_hours(model, state, data.images.take(train))
    data.images.take(distinct).keep(model.verbose)
    images.keep(model.verbose)

    # Fit the frozen model and a last layer to start from, and then train.
    training, related = data.training_targets(train).take(distinct), data.related_among(distinct)
    frozen = None
    if model.recipe == "auto":
        frozen = _fit_frozen(model, data, start, state.seed, depth_is_settled, held_out)
    if not resumes:
        if model.weights is None:  # random weights have no features worth fitting to
            layer = blank_layer(feature_width(start.backbone.weights), training)
        else:
            layer = fit_linear_layer(start.features_of(distinct), training, related)
        state.last = start.backbone.weights | layer
    del start  # and its features
    fine_tune(model, state, path, (data.images.take(train), data.targets.take(train)), watched)

    # Score the validation rows. The short recipe first gets the frozen model's kind of last layer.
    weights = state.best or state.last
    backbone = Backbone(weights)
    layer = {name: weights[name] for name in ("fc.weight", "fc.bias")}
    features = backbone.features(images, model.batch_size, None, model.verbose)
    if model.recipe == "auto":
        trained = data.images.take(distinct)
        learnt = backbone.features(trained, model.batch_size, None, model.verbose)
        layer, _ = fit_kernel_layer(learnt, training, related, np.random.default_rng(state.seed))
        # The network has learnt the training rows, so even their left-out scores are too good.
        layer |= fit_link(linear_outputs(layer, features), validation)
        if not data.labels.is_matrix:  # keep the shift that a sampler or weights make
            layer["fc.link"][3] += training.base_logits() - validation.base_logits()
    logits = apply_last_layer(layer, features)

    if frozen is not None:
        frozen_logits = frozen.validation_logits
        if data.validation is None:
            frozen_logits = frozen.scored_logits[np.searchsorted(frozen.scored, held_out)]
        if not _ranks_better(logits, frozen_logits, validation):
            return frozen._replace(history=state.history)
    return FitResult(
        backbone=backbone,
        layer=layer,
        is_fine_tuned=True,
        history=state.history,
        sampler=sampler,
        train=train,
        held_out=held_out,
        validation_logits=logits,
        scored=held_out,
        scored_logits=logits[: len(held_out)],
        depth_is_settled=depth_is_settled,
        predates_3_0=predates_3_0,
    )


def _watched_rows(data: FitData, held_out: IntArray) -> LabelledImages:
    """Return the validation rows, with the weights of the loss that is watched in training.

    That is the loss that is trained, so it has `sample_weight` unless `sample_weight_val` is given.
    """
    images, targets = data.validation_rows(held_out)
    name = "sample_weight_val"
    if data.validation is None and data.validation_weights is None:
        name, targets = "sample_weight", data.targets.take(held_out)
    if not targets.weights.any():
        raise InputError(
            f"{name} is 0 for all {len(held_out)} validation rows. Give more rows a weight, or "
            "pass X_val and y_val."
        )
    return images, targets


def _ranks_better(logits: FloatArray, frozen_logits: FloatArray, targets: Targets) -> bool:
    """Tell whether `logits` beat the frozen model's by over a standard error, in mean precision.

    The measure is each label's average precision, which needs no thresholds. A near tie goes to
    the frozen model, since it tunes its thresholds on all the rows, and not on a fifth of them.
    """
    ours, theirs = (
        probabilities(values, targets.multi_label) for values in (logits, frozen_logits)
    )
    gains = []
    for label, truth in enumerate(targets.truth.T):
        weights = targets.weights * targets.known[:, label]
        if weights[truth].any():
            precisions = [
                average_precision_score(truth, chances[:, label], sample_weight=weights)
                for chances in (ours, theirs)
            ]
            gains.append(precisions[0] - precisions[1])
    return bool(gains) and bool(np.mean(gains) > np.std(gains) / math.sqrt(len(gains)))


def _as_before_3_0(data: FitData) -> FitData:
    """Return the data with its images read as they were before release 3.0."""
    reader = replace(data.images.reader, predates_3_0=True)
    (images, _), *others = [(replace(part, reader=reader), wanted) for part, wanted in data.parts]
    return replace(data, images=images, validation=others[0] if others else None)


# Finding a checkpoint


def _find_checkpoint(model: Any, data: FitData, seed: int) -> tuple[Path | None, Checkpoint]:
    """Return where this fit writes its checkpoint, if anywhere, and how far it has come."""
    folder = memory_folder(model.checkpoint)
    if folder is None:
        return None, Checkpoint(seed)
    path, papers = (folder / _name(model, data, recipe) for recipe in (model.recipe, "paper"))
    if path.exists():
        return path, read_checkpoint(path)
    oldest = sorted(folder.glob(_VERSION_1_FILES))
    if model.recipe == "paper":
        return path, _from_version_1(model, data, seed, oldest) or Checkpoint(seed)
    if oldest or (papers.exists() and read_checkpoint(papers).first_version < 3):
        warn(
            f"{folder} has a checkpoint from before release 3.0, but this fit starts afresh, by "
            'the new default recipe. To resume the old one, set recipe="paper".',
            UserWarning,
        )
    return path, Checkpoint(seed)


def _name(model: Any, data: FitData, recipe: str) -> str:
    """Name a checkpoint by what its fit depends on, so that folds and candidates share a folder.

    Only content is hashed: no path, and no pickle of a library's objects. What is at its default
    is left out, so that fits keep the names that they had in earlier releases.
    """
    changed = changed_parameters(model).items()
    parameters = {name: value for name, value in changed if name not in _FREE_TO_CHANGE}
    if recipe == "auto":
        parameters |= {"recipe": recipe, "epochs": epochs_of(model)}
    if parameters.get("channel") == "first":  # which reads what None does, and refuses less
        del parameters["channel"]
    if parameters.get("weights") is not None:  # a path, since "imagenet" is the default
        parameters["weights"] = file_digest(Path(parameters["weights"]).expanduser())
    content = [[images.digests(), wanted.truth, wanted.weights] for images, wanted in data.parts]
    named = [parameters, content, data.labels.is_matrix, data.groups, data.sampler_params]
    rare: list[Any] = [None if wanted.known.all() else wanted.known for _, wanted in data.parts]
    rare += [data.validation_weights, data.drawn]
    return digest(named if all(value is None for value in rare) else named + rare) + ".safetensors"


def _from_version_1(model: Any, data: FitData, seed: int, paths: list[Path]) -> Checkpoint | None:
    """Return the checkpoint of release 1.0.0 that belongs to this fit, if one of `paths` does.

    Their names depend on the versions of other libraries, so they are known by what they hold.
    """
    found = {}
    for path in paths:
        state = read_checkpoint(path)
        has_seed = state.seed == seed or not is_int(model.random_state)
        if has_seed and _repeats_version_1(model, _as_before_3_0(data), state):
            found[path.name] = state
    if len(found) > 1:
        raise InputError(
            f"The checkpoints {listed(list(found))} of release 1.0.0 all fit this data and these "
            f"parameters. Move all but the one to resume out of {paths[0].parent}."
        )
    if found:
        warn(
            f"The fit resumes from {listed(list(found))}. That checkpoint is from release 1.0.0, "
            "which recorded neither flips nor the sampler's rows, so check that it is this fit's. "
            "The sampler may choose other rows than it did. To start afresh, empty the folder.",
            UserWarning,
        )
    return next(iter(found.values()), None)


def _repeats_version_1(model: Any, data: FitData, state: Checkpoint) -> bool:
    """Draw the rows of an old checkpoint into it. Tell whether they give what it recorded.

    That is its first learning rate, its number of steps, and the loss of its best weights.
    """
    is_alike = "conv1.weight" in state.best and len(state.best["fc.bias"]) == len(data.labels.names)
    if not (is_alike and math.isclose(state.history["learning_rate"][0], learning_rate_of(model))):
        return False
    rng, held_out = np.random.default_rng(state.seed), data.images.rows[:0]
    if data.validation is None:
        held_out = version_1_hold_out(data.labels, model.validation_fraction, rng)
    features_of = _StartingNetwork(model, data, rng).features_of
    _, train = choose_training_rows(model.sampler, data, held_out, state.seed, features_of)
    n_steps = len(state.history["loss"]) * math.ceil(len(train) / model.batch_size)
    if state.optimiser[0] != n_steps:
        return False
    state.validation, state.train = held_out, train
    images, targets = _watched_rows(data, held_out)
    features = Backbone(state.best).features(images, model.batch_size, None, False, may_mix=False)
    loss = targets.loss(apply_last_layer(state.best, features))
    return math.isclose(loss, min(state.history["val_loss"]), rel_tol=_SAME_LOSS)

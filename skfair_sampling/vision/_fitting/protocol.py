"""The paper's protocol: split off validation rows, resample the rest, and train."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.inputs.parameters import make_rng
from skfair_sampling._core.split import hold_out
from skfair_sampling._core.warn import warn
from skfair_sampling.coverage import FairerCoverageSampler
from skfair_sampling.exceptions import InputError
from skfair_sampling.model_selection._split import hold_out_groups
from skfair_sampling.vision._fitting.data import FitData
from skfair_sampling.vision._fitting.fine_tuning import fine_tune
from skfair_sampling.vision._fitting.head import train_head
from skfair_sampling.vision._fitting.sampling import resample, takes_groups
from skfair_sampling.vision._fitting.training import Rows, Schedule, Trained
from skfair_sampling.vision._network.backbone import Backbone
from skfair_sampling.vision._network.cache import memory_folder
from skfair_sampling.vision._network.weights import backbone_weights
from skfair_sampling.vision._reading.stream import N_FLIPS, Images
from skfair_sampling.vision._saving.checkpoints import Start
from skfair_sampling.vision._saving.naming import find_checkpoint

_FINE_TUNING_RATE = 1e-5
_HEAD_RATE = 1e-3


class Outcome(NamedTuple):
    """What a fit found."""

    trained: Trained
    backbone: Backbone  # of the trained network
    sampler: Any  # fitted, or None
    train: IntArray
    held_out: IntArray
    validation: Rows


def follow_protocol(model: Any, data: FitData) -> Outcome:
    """Train as the parameters of `model`, a ResNet50Classifier, say."""
    unseeded = model.random_state is None
    rng = np.random.default_rng() if unseeded else make_rng(model.random_state)
    start, checkpoint = Start(int(rng.integers(2**32))), None
    if model.checkpoint is not None:
        checkpoint = find_checkpoint(model, data, start.seed)
        start = checkpoint.start

    rng = np.random.default_rng(start.seed)
    train, held_out = _split(data, model.validation_fraction, start, rng)
    validation = data.validation or data.rows(held_out)
    backbone = Backbone(backbone_weights(model.weights, rng), model.image_size)
    features = _FeatureTable(model, backbone, data.images)
    sampler = None
    if model.sampler is not None:
        sampler, train = _resample(model.sampler, data, train, start, features)
    training = data.rows(train)
    _check_weighted(training, validation)

    if checkpoint is not None:
        checkpoint = replace(checkpoint, start=start._replace(train=train, validation=held_out))
    schedule = _schedule(model, data.labels.is_matrix, start.seed, checkpoint)
    if model.fine_tune:
        train_batch_norm = model.train_batch_norm or model.weights is None
        trained = fine_tune(backbone.weights, training, validation, schedule, train_batch_norm)
        backbone = Backbone(trained.weights, model.image_size)
    else:
        flips = range(N_FLIPS if model.flips else 1)
        training = training._replace(source=np.stack([features.of(train, f) for f in flips]))
        held = validation._replace(source=features.compute(validation.source)[None])
        trained = train_head(training, held, schedule)
        trained = trained._replace(weights=backbone.weights | trained.weights)
    return Outcome(trained, backbone, sampler, train, held_out, validation)


def _split(
    data: FitData, share: float, start: Start, rng: np.random.Generator
) -> tuple[IntArray, IntArray]:
    """Return the rows left for training, and the rows held out."""
    rows = data.images.rows
    if data.validation is not None:
        return rows, rows[:0]
    held_out = start.validation
    if start.first_version == 1:
        # Drawn even when it is stored: random weights come next from the same generator.
        drawn = hold_out(data.labels, share, rng)[1]
        held_out = drawn if held_out is None else held_out
    elif held_out is None:
        held_out = hold_out_groups(data.labels, share, data.groups, make_rng(start.seed))[1]
    return np.setdiff1d(rows, held_out), held_out


class _FeatureTable:
    """Computes the features of a row of X once, however often it is asked for."""

    def __init__(self, model: Any, backbone: Backbone, images: Images) -> None:
        self._backbone, self._images = backbone, images
        self._memory, self._verbose = memory_folder(model.memory), model.verbose
        self._known: dict[tuple[int, int], FloatArray] = {}

    def of(self, rows: IntArray, flip: int = 0) -> FloatArray:
        """Return the features of some rows of X."""
        new = [row for row in np.unique(rows).tolist() if (row, flip) not in self._known]
        if new:
            computed = self.compute(replace(self._images, rows=np.array(new)), flip)
            self._known.update(zip([(row, flip) for row in new], computed, strict=True))
        return np.stack([self._known[row, flip] for row in rows.tolist()])

    def compute(self, images: Images, flip: int = 0) -> FloatArray:
        """Return the features of any images."""
        return self._backbone.features(images, self._memory, flip=flip, verbose=self._verbose)


def _resample(
    sampler: Any, data: FitData, part: IntArray, start: Start, features: _FeatureTable
) -> tuple[Any, IntArray]:
    """Return the fitted sampler and its rows, or None and a checkpoint's rows if they differ."""
    params = data.sampler_params
    if data.groups is not None and takes_groups(sampler):
        params = params | {"groups": data.groups}
    sampler, rows = resample(
        sampler, data.y, part, len(data.images), start.seed, params, features.of
    )
    if start.train is not None:
        return sampler if np.array_equal(rows, start.train) else None, start.train
    solved = isinstance(sampler, FairerCoverageSampler) and data.labels.is_matrix
    if start.first_version == 1 and solved:
        warn(
            "The checkpoint is from release 1.0.0, which did not record the sampler's rows. It "
            "resumes with the same validation rows, but the sampler may choose other training "
            "rows than it did then. To start afresh, empty the folder.",
            UserWarning,
        )
    return sampler, rows


def _check_weighted(training: Rows, validation: Rows) -> None:
    for name, rows in (("training", training), ("validation", validation)):
        if not rows.weights.any():
            raise InputError(
                f"sample_weight is 0 for all {len(rows.weights)} {name} rows. Drop the rows "
                "of weight 0 from X and y."
            )


def _schedule(model: Any, multi_label: bool, seed: int, checkpoint: Any) -> Schedule:
    auto = _FINE_TUNING_RATE if model.fine_tune else _HEAD_RATE
    return Schedule(
        epochs=model.epochs,
        learning_rate=auto if model.learning_rate == "auto" else float(model.learning_rate),
        patience=model.patience,
        lr_patience=model.lr_patience,
        flips=model.flips,
        multi_label=multi_label,
        seed=seed,
        checkpoint=checkpoint,
        verbose=model.verbose,
    )

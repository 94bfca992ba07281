"""The steps that a frozen fit and a fine-tuned one share, and what both return."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.parameters import make_rng
from skfair_sampling.exceptions import InputError
from skfair_sampling.vision._fitting.data import FitData
from skfair_sampling.vision._fitting.sampling import resample
from skfair_sampling.vision._network.backbone import Backbone
from skfair_sampling.vision._network.weights import Weights, feature_width
from skfair_sampling.vision._reading.stream import Images, check_bit_depth
from skfair_sampling.vision._saving.checkpoints import History
from skfair_sampling.vision._targets import Targets


class Outcome(NamedTuple):
    """What a fit found."""

    weights: Weights
    history: History
    backbone: Backbone  # of the trained network
    sampler: Any  # fitted, or None
    train: IntArray  # the rows of X that were trained on, with their copies
    held_out: IntArray  # the rows of X that were validated on
    logits: FloatArray  # of the validation rows, from a fit without them
    validation: Targets  # of those rows, with the weights that thresholds are tuned by
    depth_is_settled: bool  # whether later 16-bit images are scaled without a check


class FeatureTable:
    """Computes features under the starting weights, and those of a row of X only once."""

    def __init__(
        self, backbone: Backbone, images: Images, folder: Path | None, verbose: bool
    ) -> None:
        self._backbone, self._images = backbone, images
        self._folder, self._verbose = folder, verbose
        self._table = np.empty((len(images), feature_width(backbone.weights)), dtype=np.float32)
        self._is_filled = np.zeros(len(images), dtype=bool)

    def of(self, rows: IntArray) -> FloatArray:
        """Return the features of some rows of X."""
        if len(new := np.unique(rows[~self._is_filled[rows]])):
            self._table[new] = self.compute(replace(self._images, rows=new))
            self._is_filled[new] = True
        return self._table[rows]

    def compute(self, images: Images, flip: int = 0) -> FloatArray:
        """Return the features of any images."""
        return self._backbone.features(images, self._folder, flip=flip, verbose=self._verbose)


def settle_bit_depth(data: FitData, *, resumes: bool = False) -> bool:
    """Check the depth of X and X_val, and return whether later 16-bit images need no check.

    A fit that `resumes` reads its images as it did before, however dark they are.
    """
    return any(check_bit_depth(images, may_be_dark=resumes) for images in data.all_images)


def draw_seed(random_state: Any) -> int:
    """Return the one seed that a fit's draws follow from. None reads no global state."""
    rng = np.random.default_rng() if random_state is None else make_rng(random_state)
    return int(rng.integers(2**32))


def choose_training_rows(
    sampler: Any, data: FitData, held_out: IntArray, seed: int, features: FeatureTable
) -> tuple[Any, IntArray]:
    """Return a fitted clone of the sampler, or None, and the rows to train on.

    Parameters
    ----------
    sampler : sampler or None
        The classifier's own. Those of a pipeline have run already.
    data : FitData
        The arguments of ``fit``.
    held_out : ndarray
        The rows of X that must not be trained on.
    seed : int
        For a sampler that has none.
    features : FeatureTable
        For a sampler that looks at the images.
    """
    rows = data.images.rows if data.given.drawn is None else data.given.drawn
    rows = rows[~np.isin(rows, held_out)]
    if not len(rows):
        raise InputError(
            "Every training image is among those to validate on. If X_val repeats X, leave out "
            "X_val and y_val, and fit holds images out itself. Otherwise pass more images."
        )
    if sampler is not None:
        sampler, rows = resample(sampler, data.given, rows, len(data.images), seed, features.of)
    if not data.targets.weights[rows].any():
        raise InputError(
            f"sample_weight is 0 for all {len(rows)} training rows. Drop the rows of weight 0 "
            "from X and y."
        )
    return sampler, rows[data.targets.weights[rows] > 0]


def weights_with_copies(data: FitData, train: IntArray) -> Targets:
    """Return the targets of all rows of X, each weighted by how often `train` holds it too."""
    copies = np.bincount(train, minlength=len(data.images))
    return replace(data.targets, weights=copies * data.targets.weights)

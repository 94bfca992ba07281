"""Keep related images together, copies among them, and choose the rows to validate on."""

from typing import NamedTuple

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.labels import Labels
from skfair_sampling.exceptions import InputError
from skfair_sampling.model_selection import related_rows
from skfair_sampling.vision._digests import image_digest
from skfair_sampling.vision._fitting.data import FitData

_FEWEST_DISTINCT = 10  # a toy set of fewer distinct images has nothing but copies to validate on


class Relations(NamedTuple):
    """How the rows of X are related to each other and to X_val."""

    codes: IntArray  # rows share a code if they share one of `groups`, or are the same image
    in_x_val: IntArray  # the rows whose image is in X_val too
    validation_weights: FloatArray  # sample_weight_val, or else 1 for each distinct image

    def among(self, rows: IntArray) -> IntArray:
        """Return the codes by which to hold some training rows out of the last layer's fit.

        Rows that are all related, as one site's are, can only be held out one by one.
        """
        return self.codes[rows] if np.ptp(self.codes[rows]) else rows


def find_relations(data: FitData) -> Relations:
    """Find the copies by their content, and join them to the groups."""
    n_rows = len(data.images)
    digests = [image_digest(part, row) for part in data.all_images for row in range(len(part))]
    distinct, content = np.unique(digests, return_inverse=True)
    if len(distinct) < _FEWEST_DISTINCT:
        content = np.arange(len(digests))
    content, in_validation = content[:n_rows], content[n_rows:]
    n_copies = np.bincount(content)[content]
    codes = content if data.groups is None else data.groups
    if data.groups is not None and n_copies.max() > 1:
        codes = related_rows(content, data.groups)
    codes = np.unique(codes, return_inverse=True)[1]
    if data.validation is None and not codes.any():
        raise InputError(
            "All the images are related, so none can be held out to validate on. Pass at least "
            "2 groups, or X_val and y_val."
        )
    weights = 1 / n_copies if data.validation_weights is None else data.validation_weights
    return Relations(codes, np.flatnonzero(np.isin(content, in_validation)), weights)


def version_1_hold_out(labels: Labels, share: float, rng: np.random.Generator) -> IntArray:
    """Return the rows that release 1.0.0 validated on, which its checkpoints do not record.

    This is iterative stratification (Sechidis et al., 2011): from the rarest label up,
    each label's undecided rows make up its share. A label with one row trains.
    """
    by_label = labels.per_row().tocsc()
    n_rows = by_label.shape[0]
    side = np.full(n_rows, -1, dtype=np.int8)  # undecided, training, held out
    holders = sorted(np.split(by_label.indices, by_label.indptr[1:-1]), key=len)
    for rows in [*holders, np.arange(n_rows)]:
        wanted = min(max(round(share * len(rows)), 1), len(rows) - 1)
        missing = max(wanted - int(np.sum(side[rows] == 1)), 0)
        free = rng.permutation(rows[side[rows] < 0])
        missing = min(missing, len(free) - (not np.any(side[rows] == 0)))
        side[free] = np.arange(len(free)) < missing
    if not side.any():  # every row has a label of its own
        side[rng.integers(n_rows)] = 1
    return np.flatnonzero(side == 1)

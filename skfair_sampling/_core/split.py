"""Hold out a share of the rows, keeping rare labels on both sides."""

import numpy as np

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.outcomes.labels import Labels
from skfair_sampling.exceptions import InputError


def hold_out(labels: Labels, share: float, rng: np.random.Generator) -> tuple[IntArray, IntArray]:
    """Return the positions of the training rows and of the held-out rows.

    This is iterative stratification (Sechidis et al., 2011): from the rarest label up,
    each label's undecided rows make up its share. A label with one row trains.
    """
    by_label = labels.per_row().tocsc()
    n_rows = by_label.shape[0]
    if n_rows < 2:
        raise InputError(f"{n_rows} sample cannot be split for validation. Pass at least two rows.")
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
    return np.flatnonzero(side == 0), np.flatnonzero(side == 1)

"""Hold numbers against a threshold, or a band's edge, as the user wrote both."""

import numpy as np

from skfair_sampling._core.arrays import FloatArray


def as_stored(edge: float, values: FloatArray) -> float:
    """Return the least value that counts as at or above `edge`.

    In single precision 0.7 is stored as 0.69999999, which must still reach an edge of 0.7.
    """
    with np.errstate(over="ignore"):
        single = np.float32(edge)
    is_same = float(str(single)) == edge and float(single) < edge
    return float(single) if is_same and (values == float(single)).any() else edge

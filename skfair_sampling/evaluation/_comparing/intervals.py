"""Intervals for a mean over cross-validation folds."""

import math
from typing import Any

import numpy as np
from scipy import stats

CONFIDENCE = 0.95


def interval(values: Any, test_to_train: float) -> dict[str, float]:
    """Summarise fold scores, leaving out those that are NaN.

    Folds share training rows, so their scores are correlated and the usual t interval
    is too narrow. Nadeau and Bengio (2003) add the ratio of test to training rows to
    the 1 / n of the variance.
    """
    values = np.asarray(values, dtype=float)
    values = values[np.isfinite(values)]
    n = len(values)
    mean = float(values.mean()) if n else math.nan
    deviation = reach = math.nan
    if n > 1:
        deviation = float(values.std(ddof=1))
        error = deviation * math.sqrt(1 / n + test_to_train)
        reach = float(stats.t.ppf((1 + CONFIDENCE) / 2, n - 1)) * error
    return {"mean": mean, "std": deviation, "low": mean - reach, "high": mean + reach, "splits": n}

"""Each group metric, as a function of the per-group table."""

import math
import warnings

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling._core.parameters import listed
from skfair_sampling.metrics._outcomes import ratio
from skfair_sampling.metrics._table import Table


def parity(table: Table) -> float:
    """Return statistical parity."""
    gaps = _gaps(table, table.selection_rate)
    return _worst(table, "statistical_parity", gaps, np.abs(gaps))


def impact(table: Table) -> float:
    """Return disparate impact."""
    if len(table.classes) > 2:
        raise ValueError(
            f"With {len(table.classes)} classes disparate_impact needs pos_label, since "
            f"one rare class could set it to 0. Choose from {listed(table.classes)}."
        )
    rates = table.selection_rate
    top, bottom = rates if table.signed else (rates.min(axis=0), rates.max(axis=0))
    ratios = ratio(top, bottom)
    why = "no row is predicted to be of class {}"
    return _worst(table, "disparate_impact", ratios, -fold(ratios), why)


def opportunity(table: Table) -> float:
    """Return the gap in true positive rates."""
    gaps = _gaps(table, table.true_positive_rate)
    why = "some group has no row of class {}"
    return _worst(table, "equal_opportunity", gaps, np.abs(gaps), why)


def odds(table: Table) -> float:
    """Return the larger of the gaps in true and in false positive rates."""
    rates = table.true_positive_rate, table.false_positive_rate
    gaps = np.maximum(*(np.abs(_gaps(table, rate)) for rate in rates))
    why = "in some group no row, or every row, is of class {}"
    return _worst(table, "equalized_odds", gaps, gaps, why)


def error_gap(table: Table) -> float:
    """Return the spread of the error rates."""
    gaps = np.ptp(table.error_rate, axis=0)
    return _worst(table, "zero_one_loss_difference", gaps, gaps)


def fold(ratios: FloatArray) -> FloatArray:
    """Return min(r, 1 / r), which is 1 at parity whichever side is favoured."""
    return np.minimum(ratios, ratio(np.ones_like(ratios), ratios))


def _gaps(table: Table, rates: FloatArray) -> FloatArray:
    return rates[0] - rates[1] if table.signed else np.ptp(rates, axis=0)


def _worst(table: Table, metric: str, values: FloatArray, harm: FloatArray, why: str = "") -> float:
    """Return the value of the class with most harm, or NaN if any is undefined."""
    defect = table.defect
    if defect is None and np.isnan(values).any():
        defect = why.format(repr(table.classes[np.isnan(values).argmax()]))
    if defect is not None:
        warnings.warn(
            f"{metric} is undefined, and so NaN, because {defect}. Score more rows at "
            "once, or merge small groups.",
            UndefinedMetricWarning,
            stacklevel=4,
        )
        return math.nan
    # Two classes have equal and opposite gaps. The last is scikit-learn's positive one.
    return float(values[harm >= harm.max() - 1e-12][-1])

"""What both fair classifiers say when they have too few rows."""

from typing import Any

import numpy as np

from skfair_sampling._core.messages import listed, warn
from skfair_sampling.classifiers._parity.criterion import ROUNDING, Criterion
from skfair_sampling.classifiers._parity.rates import FEWEST_ROWS, Rates
from skfair_sampling.exceptions import SmallGroupsWarning


def warn_of_small_groups(
    rates: Rates, groups: list[Any], compared: list[tuple[Any, str]], pooled: list[Any]
) -> None:
    """Name the groups that were pooled, and the rates that have too few rows to judge.

    Parameters
    ----------
    rates : Rates
        It has a row for each of `groups`.
    compared : list of (label, str)
        The class or label, and the name, of each column of `rates`.
    pooled : list
        The groups that are treated as one.
    """
    if len(pooled) > 1:
        warn(
            f"{len(pooled)} groups have fewer than {FEWEST_ROWS} rows, so they are treated as "
            f"one: {listed(pooled)}. Bin columns such as a raw age, and leave out ids.",
            SmallGroupsWarning,
        )
    few = np.argwhere(rates.sizes.T < FEWEST_ROWS - ROUNDING)
    if len(few):
        named = [(groups[group], *compared[column]) for column, group in few]
        warn(
            f"{len(few)} (group, label, rate) figures rest on fewer than {FEWEST_ROWS} rows, so "
            f"they are not held to the target, nor counted in the disparity: {listed(named, 4)}. "
            "Pass more rows, or merge small groups.",
            SmallGroupsWarning,
        )


def too_few_rows(
    criterion: Criterion, rates: Rates, variance: float, groups: list[Any], n_rows: int
) -> str:
    """Say that the target cannot be promised, and how many rows it would take.

    Parameters
    ----------
    criterion, rates, variance
        As for `Criterion.bound`, which is beyond the target.
    groups : list
        The groups of the `rates`.
    n_rows : int
        The number of rows that ``fit`` was given.
    """
    message = (
        f"target={criterion.target} cannot be promised with confidence={criterion.confidence}: "
        f"on new rows there may be {criterion.describe(criterion.bound(rates, variance))}."
    )
    factor = criterion.more_rows_needed(rates, variance)
    if factor is None:
        return f"{message} Loosen the target."
    sizes = np.where(np.isnan(rates.reliable), np.inf, rates.independent).min(axis=1)
    return (
        f"{message} It would take about {float(f'{factor * n_rows:.2g}'):,.0f} rows like these "
        f"{n_rows:,}. The least certain rate is that of the group {groups[sizes.argmin()]!r}, with "
        f"{sizes.min():,.0f} independent rows. Pass more rows, loosen the target, or lower "
        "confidence."
    )

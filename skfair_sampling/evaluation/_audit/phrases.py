"""The phrases about pairs of groups that the findings and the verdicts share."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import BoolArray
from skfair_sampling._report.text import joined, plural
from skfair_sampling.evaluation._audit.measurements import WHOLE_ROW, Division, Measurements
from skfair_sampling.evaluation._audit.pairs import Pair
from skfair_sampling.evaluation._audit.wording import METRICS, percent_text, value_text

_MOST_NAMED = 4
_OUT_OF_REACH = 1000  # times the rows


def rates_text(
    measured: Measurements, division: Division, label: Any, metric: str, pair: Pair
) -> str:
    """Write a metric in both groups of a pair, as a clause."""
    metric = "error_rate" if metric == WHOLE_ROW else metric
    noun = METRICS[metric].noun + (f" ({measured.outcomes[label]})" if label is not None else "")
    lower, higher = division.text(pair.lower), division.text(pair.higher)
    within = f", pooled within {measured.within}," if measured.within else ""
    if math.isnan(pair.lower_value + pair.higher_value):
        return f"no rows compare the {noun} of {lower} with that of {higher}"
    low, high = (value_text(metric, value) for value in (pair.lower_value, pair.higher_value))
    return f"the {noun}{within} is {low} for {lower} and {high} for {higher}"


def base_rates_text(
    measured: Measurements | None, attribute: Any, label: Any, lower: int, higher: int
) -> str:
    """Give the base rates beside unequal selection rates, which they may explain."""
    if measured is None or not measured.has_labels or measured.headline != "selection_rate":
        return ""
    sides = measured.evidence[attribute, label, "base_rate"].sides(*np.array([[lower], [higher]]))
    values = [float(side.value[0]) for side in sides]
    if math.isnan(sum(values)):
        return ""
    return " The two groups' base rates are {} and {}.".format(
        *(value_text("base_rate", v) for v in values)
    )


def rows_needed_text(division: Division, pair: Pair) -> str:
    """Say about how many rows would settle a pair that is in doubt."""
    if math.isnan(pair.more_rows):
        return ""
    if pair.more_rows > _OUT_OF_REACH:
        return " That is too near the limit for more rows to settle it soon."
    n_rows = int(division.sizes.sum())
    needed = math.ceil(max(pair.more_rows, 1.1) * n_rows)
    step = 10 ** max(len(str(needed)) - 2, 0)
    return (
        f" At these rates, about {math.ceil(needed / step) * step:,} rows in place of {n_rows:,} "
        "would settle it."
    )


def unjudged_sentences(
    measured: Measurements, judged: Mapping[Any, BoolArray], min_share: float
) -> list[str]:
    """Name the groups that are too small to judge, and those with no other to compare with."""
    small = [
        f"{own.text(group)} ({plural(int(own.sizes[group]), 'row')})"
        for own in measured.divisions
        for group in np.flatnonzero(~judged[own.name]).tolist()
    ]
    sentences = [
        f"Every row has {own.text(0)}, so there is no other group to compare it with."
        for own in measured.divisions
        if len(own.groups) == 1
    ]
    if small:
        sentences.append(
            f"Too small to judge, with under {percent_text(min_share)} of the rows: "
            f"{joined(small, _MOST_NAMED, between='; ')}."
        )
    return sentences

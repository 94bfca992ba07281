"""The table of impact ratios that New York City's Local Law 144 asks of a bias audit.

Its columns and terms follow the law's rules, 6 RCNY § 5-300 and § 5-301.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from skfair_sampling._report.page import Section
from skfair_sampling._report.text import column_text, plural, text_of
from skfair_sampling.evaluation._audit.measurements import MIN_SHARE, Division, Measurements
from skfair_sampling.evaluation._audit.wording import METRICS, percent_text, ratio_text, value_text


def impact_sections(measured: Measurements) -> Iterator[Section]:
    """Yield a heading, and a table for each attribute and label."""
    noun = METRICS[measured.headline].noun
    text = (
        f"An impact ratio is a category's {noun} over the highest one. Unknown categories, and "
        f"those with under {percent_text(MIN_SHARE)} of the rows, get none. These are the figures "
        "that New York City's Local Law 144 asks for, but this report does not show compliance: "
        "the law also needs an independent auditor, its own categories and a published summary."
    )
    if measured.within:
        text += f" Unlike the findings, they make no allowance for {measured.within}."
    yield Section("Impact ratios", text)
    for division, label, evidence in measured.each(measured.headline):
        title = f"Impact ratios by {column_text(division.name, 80)}"
        if len(measured.outcomes) > 1:
            title += f", for {measured.outcomes[label]}"
        n_unknown = int(division.sizes[~division.is_known].sum())
        unknown = f"In an unknown category: {plural(n_unknown, 'row')}."
        if n_left_out := measured.totals.get("rows_left_out"):
            unknown = f"Left out for a missing value: {plural(n_left_out, 'row')}."
        table = _table(measured, division, evidence.estimate.value)
        yield Section(title, "", table, points=[unknown], level=3)


def _table(measured: Measurements, division: Division, rates: Any) -> dict[str, list[Any]]:
    metric, known, rated = measured.headline, np.flatnonzero(division.is_known), division.may_lead
    highest, too_small = rates[rated].max(), f"under {percent_text(MIN_SHARE)} of the rows"
    ratios = [ratio_text(rate / highest) if highest else "undefined" for rate in rates]
    table = {
        "category": [text_of(division.groups[g], 120) for g in known],
        "rows": division.sizes[known].tolist(),
    }
    if not measured.is_weighted:
        hits = "selected" if metric == "selection_rate" else "beat the median"
        table[hits] = np.rint(rates * division.sizes)[known].astype(int).tolist()
    table[METRICS[metric].noun] = [value_text(metric, rates[g]) for g in known]
    table["impact ratio"] = [ratios[g] if rated[g] else too_small for g in known]
    return table

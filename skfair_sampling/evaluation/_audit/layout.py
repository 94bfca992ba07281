"""Lay an audit out as the sections of a report."""

import math
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import Any

from skfair_sampling._report.page import Figure, Section
from skfair_sampling._report.text import capitalized, column_text, group_text
from skfair_sampling.evaluation._audit.plots import RatePlot
from skfair_sampling.evaluation._audit.tables import TidyTable, rows_of
from skfair_sampling.evaluation._audit.wording import (
    METRICS,
    difference_text,
    interval_text,
    percent_text,
    ratio_text,
    value_text,
)

_SMALLEST_SHOWN_P = 0.0001
_WITHOUT_RATIO = ("calibration_gap", "mean_score")

# By attribute and metric: each row of `rates`, with its row of `disparities` or None.
Blocks = dict[Any, dict[str, list[tuple[Any, Any]]]]


def blocks_of(rates: TidyTable, disparities: TidyTable) -> Blocks:
    """Sort the rows of an audit's two tables into those that are shown together."""
    compared = {(r.attribute, r.metric, r.group, r.label): r for r in rows_of(disparities)}
    blocks: Blocks = {}
    for row in sorted(rows_of(rates), key=lambda row: list(METRICS).index(row.metric)):
        against = compared.get((row.attribute, row.metric, row.group, row.label))
        blocks.setdefault(row.attribute, {}).setdefault(row.metric, []).append((row, against))
    return blocks


def plot_sections(blocks: Blocks, confidence: float) -> Iterator[Section]:
    """Yield a section for each attribute, with a plot of each metric."""
    text = (
        f"Each line is a {percent_text(confidence)} interval. A filled marker differs from the "
        "reference group beyond chance."
    )
    for attribute, by_metric in blocks.items():
        figures = []
        for metric, rows in by_metric.items():
            reference = next(rate.group for rate, against in rows if against is None)
            marked = {(r.group, r.label) for _, r in rows if r is not None and r.significant}
            plot = RatePlot([rate for rate, _ in rows], reference, marked)
            part = "" if plot.is_whole else " (in part)"
            figures.append(Figure(capitalized(METRICS[metric].noun) + part, [plot]))
        yield Section(f"By {column_text(attribute, 80)}", text, figures=figures)


def table_sections(
    blocks: Blocks, columns: Mapping[Any, Any], metrics: Collection[str] = METRICS
) -> Iterator[Section]:
    """Yield a table for each attribute, and each of the `metrics` that was measured."""
    for attribute, by_metric in blocks.items():
        for metric in filter(metrics.__contains__, by_metric):
            several_labels = len({rate.label for rate, _ in by_metric[metric]}) > 1
            rows = [
                ({"label": rate.label} if several_labels else {})
                | {"group": group_text(columns[attribute], rate.group), "rows": rate.n}
                | _cells(metric, rate, against)
                for rate, against in by_metric[metric]
            ]
            table = {name: [row[name] for row in rows] for name in rows[0]}
            title = f"{capitalized(METRICS[metric].noun)} by {column_text(attribute, 80)}"
            yield Section(title, "", table, level=3)


def _cells(metric: str, rate: Any, compared: Any) -> dict[str, str]:
    value = interval_text(partial(value_text, metric), rate.value, rate.low, rate.high)
    cells = {"value": value, "difference": "reference", "ratio": "", "p": ""}
    if compared is not None:
        differences = compared.difference, compared.difference_low, compared.difference_high
        cells["difference"] = interval_text(partial(difference_text, metric), *differences)
        ratios = compared.ratio, compared.ratio_low, compared.ratio_high
        cells["ratio"] = interval_text(ratio_text, *ratios)
        cells["p"] = _p_text(compared.p_value) + ("*" if compared.significant else "")
    if metric in _WITHOUT_RATIO:
        del cells["ratio"]
    return cells


def _p_text(p_value: float) -> str:
    if math.isnan(p_value):
        return ""
    return f"<{_SMALLEST_SHOWN_P}" if p_value < _SMALLEST_SHOWN_P else f"{p_value:.2g}"


def tables_heading(confidence: float, within: str | None) -> Section:
    """Return the section that says how to read the tables."""
    pooled = f", and pooled within {within}" if within else ""
    return Section(
        "Tables",
        f"Brackets hold {percent_text(confidence)} intervals. Differences and ratios are from the "
        f"reference group{pooled}. Differences of rates are in percentage points. A p-value is "
        "for its comparison alone; a * marks those that stay significant among all of them.",
    )


def method_section(confidence: float, within: str | None) -> Section:
    """Return the section on the method, and on what it cannot show."""
    test = "Cochran, Mantel and Haenszel's test" if within else "Fisher's exact test"
    return Section(
        "Method and limits",
        "",
        points=[
            "A rate's interval is Clopper and Pearson's. Those of differences and ratios combine "
            "the two groups' intervals. Each holds for its own figure, not for all at once.",
            f"Rates are compared by {test}, and other figures by their intervals. Holm's "
            "correction allows for every pair of groups, in every metric: if no group differs, at "
            f"most {percent_text(1 - confidence)} of such audits find anything.",
            "With weights or related rows, each rate counts as the smaller number of independent "
            "rows that would be as uncertain.",
            "Four fifths is a rule of thumb from US hiring guidelines, which compare each group "
            "with the most selected one. This is no legal advice.",
            "An audit shows that groups differ, not why. It takes any labels as true, and says "
            "nothing of individuals, of other attributes, or of people who are not in the data.",
        ],
    )

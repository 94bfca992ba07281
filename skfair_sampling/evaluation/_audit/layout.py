"""Lay an audit out as the sections of a report."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from skfair_sampling._report.page import Figure, Section
from skfair_sampling._report.text import column_text, group_text
from skfair_sampling.evaluation._audit.plots import RatePlot
from skfair_sampling.evaluation._audit.wording import (
    METRICS,
    difference_text,
    ratio_text,
    value_text,
)

_SMALLEST_SHOWN_P = 0.0001


def plot_sections(rates: Any, disparities: Any, confidence: float) -> Iterator[Section]:
    """Yield a section for each attribute, with a plot of each metric."""
    text = (
        f"Each line is a {_percent(confidence)} interval. A filled marker differs from the "
        "reference group beyond chance."
    )
    for attribute in dict.fromkeys(rates["attribute"]):
        figures = []
        for metric, own, compared in _by_metric(rates, disparities, attribute):
            reference = (compared["reference"] if len(compared) else own["group"]).iloc[0]
            marked = {(row.group, row.label) for row in compared.itertuples() if row.significant}
            plot = RatePlot(own, reference, marked)
            figures.append(Figure(_title(metric) + " (in part)" * (not plot.is_whole), [plot]))
        yield Section(f"By {column_text(attribute, 80)}", text, figures=figures)


def table_sections(
    rates: Any, disparities: Any, columns: Mapping[Any, Any], only: str | None = None
) -> Iterator[Section]:
    """Yield a table for each attribute and metric, or for the metric `only`."""
    several_labels = len(set(rates["label"])) > 1
    for attribute in dict.fromkeys(rates["attribute"]):
        for metric, own, compared in _by_metric(rates, disparities, attribute):
            if only not in (None, metric):
                continue
            against = {(row.group, row.label): row for row in compared.itertuples()}
            rows = [
                ({"label": row.label} if several_labels else {})
                | {"group": group_text(columns[attribute], row.group), "rows": row.n}
                | _cells(metric, row, against.get((row.group, row.label)))
                for row in own.itertuples()
            ]
            table = {name: [row[name] for row in rows] for name in rows[0]}
            yield Section(f"{_title(metric)} by {column_text(attribute, 80)}", "", table, level=3)


def _by_metric(rates: Any, disparities: Any, attribute: Any) -> Iterator[tuple[str, Any, Any]]:
    rates, disparities = (frame[frame["attribute"] == attribute] for frame in (rates, disparities))
    for metric in METRICS:
        if (own := rates["metric"] == metric).any():
            yield metric, rates[own], disparities[disparities["metric"] == metric]


def _cells(metric: str, rate: Any, compared: Any) -> dict[str, str]:
    def with_interval(write: Any, value: float, low: float, high: float) -> str:
        return (
            "undefined" if math.isnan(value) else f"{write(value)} ({write(low)} to {write(high)})"
        )

    value = with_interval(lambda v: value_text(metric, v), rate.value, rate.low, rate.high)
    cells = {"value": value, "difference": "reference", "ratio": "", "p": ""}
    if compared is not None:
        differences = compared.difference, compared.difference_low, compared.difference_high
        cells["difference"] = with_interval(lambda v: difference_text(metric, v), *differences)
        ratios = compared.ratio, compared.ratio_low, compared.ratio_high
        cells["ratio"] = with_interval(ratio_text, *ratios)
        cells["p"] = _p_text(compared.p_value) + "*" * compared.significant
    if metric == "calibration_gap":
        del cells["ratio"]
    return cells


def _p_text(p_value: float) -> str:
    if math.isnan(p_value):
        return ""
    return f"<{_SMALLEST_SHOWN_P}" if p_value < _SMALLEST_SHOWN_P else f"{p_value:.2g}"


def _title(metric: str) -> str:
    noun = METRICS[metric].noun
    return noun[0].upper() + noun[1:]


def _percent(share: float) -> str:
    return f"{100 * share:.6g}%"


def tables_heading(confidence: float) -> Section:
    """Return the section that says how to read the tables."""
    return Section(
        "Tables",
        f"Brackets hold {_percent(confidence)} intervals. Differences and ratios are from the "
        "reference group, and differences of rates are in percentage points. A p-value is for "
        "its comparison alone; a * marks those that stay significant among all of them.",
    )


def method_section(n_tests: int, confidence: float) -> Section:
    """Return the section on the method, and on what it cannot show."""
    return Section(
        "Method and limits",
        "",
        points=[
            "A rate's interval is Clopper and Pearson's. Those of differences and ratios combine "
            "the two groups' intervals. Each holds for its own figure, not for all at once.",
            "Rates are compared by Fisher's exact test, and ROC AUC and calibration by their "
            f"intervals. Holm's correction allows for all {n_tests:,} comparisons: if no group "
            f"differs, at most {_percent(1 - confidence)} of such audits find anything.",
            "With weights or related rows, each rate counts as the smaller number of independent "
            "rows that would be as uncertain.",
            "Four fifths is a rule of thumb from US hiring guidelines, which compare each group "
            "with the most favoured one. Here each is compared with its reference alone. This is "
            "no legal advice.",
            "An audit shows that groups differ, not why. It takes the labels as true, and says "
            "nothing of individuals, of other attributes, or of people who are not in the data.",
        ],
    )

"""Lay an audit's tables out as the sections of a report."""

import math
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from skfair_sampling._report.displays import MARKERS, MOST_NAMED
from skfair_sampling._report.intervals import Entry, IntervalPlot
from skfair_sampling._report.page import Figure, Section, TidyTable, as_columns, as_rows
from skfair_sampling._report.text import (
    NOT_SHARES,
    capitalized,
    column_text,
    difference_text,
    group_text,
    interval_text,
    percent_text,
    plain_name,
    plural,
    ratio_text,
    text_of,
    value_text,
)
from skfair_sampling.evaluation._evidence import Measurements
from skfair_sampling.evaluation._findings import METRICS
from skfair_sampling.evaluation._inputs import MIN_SHARE

_SMALLEST_SHOWN_P = 0.0001

# By attribute and metric: the rows of `rates`. But for a reference's, each also has the columns of
# its row of `disparities`.
Blocks = dict[Any, dict[str, list[dict[str, Any]]]]


def blocks_of(rates: TidyTable, disparities: TidyTable, metrics: Collection[str]) -> Blocks:
    """Sort the rows on some `metrics` into those that are shown together."""

    def key(row: Mapping[str, Any]) -> tuple[Any, ...]:
        return row["attribute"], row["metric"], row["group"], row["label"]

    compared = {key(row): row for row in as_rows(disparities)}
    blocks: Blocks = {}
    for row in sorted(as_rows(rates), key=lambda row: METRICS.index(row["metric"])):
        if row["metric"] in metrics:
            block = blocks.setdefault(row["attribute"], {}).setdefault(row["metric"], [])
            block.append(row | compared.get(key(row), {}))
    return blocks


def plot_sections(blocks: Blocks, confidence: float) -> Iterator[Section]:
    """Yield a section for each attribute, with a plot of each metric."""
    text = (
        f"Each line is a {percent_text(confidence)} interval. A filled marker differs from the "
        "reference group beyond chance."
    )
    for attribute, by_metric in blocks.items():
        figures = [_figure(metric, rows) for metric, rows in by_metric.items()]
        yield Section(f"By {column_text(attribute, 80)}", text, figures=figures)


def _figure(metric: str, rows: list[dict[str, Any]]) -> Figure:
    """Plot a line for each group or, with several labels, for each label, with a colour a group.

    Only the reference, the largest groups and the first labels are drawn.
    """
    reference = next(row for row in rows if "reference" not in row)
    labels = list(dict.fromkeys(row["label"] for row in rows))[: MOST_NAMED // 2]
    sizes = {row["group"]: row["n"] for row in rows} | {reference["group"]: math.inf}
    is_one = len(labels) == 1
    most_groups = MOST_NAMED if is_one else len(MARKERS)
    groups = sorted(sizes, key=sizes.__getitem__, reverse=True)[:most_groups]
    entries = [
        Entry(
            row["group" if is_one else "label"],
            "" if is_one else row["group"],
            row["value"],
            row["low"],
            row["high"],
            mark="*" if row.get("significant") else "",
        )
        for row in rows
        if row["group"] in groups and row["label"] in labels
    ]
    line = reference["value"] if is_one else None
    plot = IntervalPlot(
        entries, are_shares=metric not in NOT_SHARES, fill_marked=True, reference=line
    )
    part = "" if len(entries) == len(rows) else " (in part)"
    return Figure(capitalized(plain_name(metric)) + part, [plot])


def table_sections(
    blocks: Blocks, columns: Mapping[Any, Any], confidence: float, within: str | None
) -> Iterator[Section]:
    """Yield how to read the tables, and then one for each attribute and metric."""
    pooled = f", and pooled within {within}" if within else ""
    yield Section(
        "Tables",
        f"Brackets hold {percent_text(confidence)} intervals. Differences and ratios are from the "
        f"reference group{pooled}. Differences of rates are in percentage points. A p-value is "
        "for its comparison alone; a * marks those that stay significant among all of them.",
    )
    for attribute, by_metric in blocks.items():
        for metric, rows in by_metric.items():
            table = as_columns([_cells(row, columns[attribute]) for row in rows])
            if len(set(table["label"])) == 1:
                del table["label"]
            if metric in NOT_SHARES and set(table["ratio"]) <= {"", "undefined"}:
                del table["ratio"]
            title = f"{capitalized(plain_name(metric))} by {column_text(attribute, 80)}"
            yield Section(title, "", table, level=3)


def _cells(row: Mapping[str, Any], columns: Any) -> dict[str, Any]:
    def with_interval(write: Any, name: str) -> str:
        return interval_text(write, row[name], row[f"{name}_low"], row[f"{name}_high"])

    metric = row["metric"]
    cells = {
        "label": row["label"],
        "group": group_text(columns, row["group"]),
        "rows": row["n"],
        "value": interval_text(partial(value_text, metric), row["value"], row["low"], row["high"]),
    }
    if "reference" not in row:
        return cells | {"difference": "reference", "ratio": "", "p": ""}
    p_value = row["p_value"]
    p_text = f"<{_SMALLEST_SHOWN_P}" if p_value < _SMALLEST_SHOWN_P else f"{p_value:.2g}"
    return cells | {
        "difference": with_interval(partial(difference_text, metric), "difference"),
        "ratio": with_interval(ratio_text, "ratio"),
        "p": "" if math.isnan(p_value) else p_text + "*" * row["significant"],
    }


def impact_sections(measured: Measurements) -> Iterator[Section]:
    """Yield the tables of impact ratios that New York City's Local Law 144 asks of a bias audit.

    Their columns and terms follow the law's rules, 6 RCNY § 5-300 and § 5-301.
    """
    metric, too_small = measured.headline, f"under {percent_text(MIN_SHARE)} of the rows"
    text = (
        f"An impact ratio is a category's {plain_name(metric)} over the highest one. Unknown "
        f"categories, and those with {too_small}, get none. These are the figures that New York "
        "City's Local Law 144 asks for, but this report does not show compliance: the law also "
        "needs an independent auditor, its own categories and a published summary."
    )
    if measured.within and metric == "scoring_rate":
        text += f" Here each value of {measured.within} has its own median."
    elif measured.within:
        text += f" Unlike the findings, they make no allowance for {measured.within}."
    yield Section("Impact ratios", text)
    for attribute in measured.attributes:
        sizes, known = attribute.sizes, np.flatnonzero(attribute.is_known)
        rated = attribute.may_be_reference
        unknown = f"In an unknown category: {plural(sizes.sum() - sizes[known].sum(), 'row')}."
        if n_left_out := measured.totals.get("rows_left_out"):
            unknown = f"Left out for a missing value: {plural(n_left_out, 'row')}."
        by_label = measured.evidence[attribute.name, metric].estimate.value.reshape(-1, len(sizes))
        for outcome, rates in zip(measured.outcomes.values(), by_label, strict=True):
            highest = rates[rated].max()
            ratios = [ratio_text(rate / highest) if highest else "undefined" for rate in rates]
            table: dict[str, Any] = {
                "category": [text_of(attribute.groups[g], 120) for g in known],
                "rows": sizes[known].tolist(),
            }
            if not measured.is_weighted:
                hits = "selected" if metric == "selection_rate" else "beat the median"
                table[hits] = np.rint(rates * sizes)[known].astype(int).tolist()
            table[plain_name(metric)] = [value_text(metric, rates[g]) for g in known]
            table["impact ratio"] = [ratios[g] if rated[g] else too_small for g in known]
            title = f"Impact ratios by {attribute.title}" + f", for {outcome}" * (len(by_label) > 1)
            yield Section(title, "", table, points=[unknown], level=3)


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

"""Lay the figures of an audit out as tidy tables."""

from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skfair_sampling._core.messages import require
from skfair_sampling.evaluation._audit.attributes import Attribute
from skfair_sampling.evaluation._audit.comparisons import pair_intervals
from skfair_sampling.evaluation._audit.evidence import Evidence
from skfair_sampling.evaluation._audit.measurements import Measurements

TidyTable = dict[str, NDArray[Any]]  # columns by name


def tabulate(measured: Measurements, attributes: list[Attribute]) -> tuple[TidyTable, TidyTable]:
    """Return the tables ``rates`` and ``disparities``, the second without ``significant``."""
    rates, disparities = [], []
    for attribute in attributes:
        groups = np.fromiter(attribute.groups, object)
        for label in measured.outcomes:
            reference = _reference(
                attribute, measured.evidence[attribute.name, label, measured.headline]
            )
            others = np.delete(np.arange(len(groups)), reference)
            pairs = others, np.full_like(others, reference)
            for metric in measured.metrics:
                evidence = measured.evidence[attribute.name, label, metric]
                estimate, about = evidence.estimate, {"label": label, "metric": metric}
                low, high = estimate.interval(measured.alpha)
                figures = {"n": estimate.n, "value": estimate.value, "low": low, "high": high}
                rates.append(_rows(attribute, groups, about) | figures)
                figures = pair_intervals(*evidence.sides(*pairs), measured.alpha)
                figures["p_value"] = evidence.p_values(*pairs)
                about = {"reference": groups[reference], **about}
                disparities.append(_rows(attribute, groups[others], about) | figures)
    return _joined(rates), _joined(disparities)


def _reference(attribute: Attribute, headline: Evidence) -> int:
    """Return the group that the user named, or else the one with the highest headline rate."""
    if attribute.chosen is not None:
        return attribute.chosen
    division = attribute.division
    rates = headline.estimate.value if headline.strata is None else headline.strata.standing()
    rates = np.nan_to_num(rates, nan=-1).round(12)
    return int(np.lexsort((-np.arange(len(rates)), division.sizes, rates, division.may_lead))[-1])


def _rows(attribute: Attribute, groups: Any, shared: dict[str, Any]) -> dict[str, Any]:
    """Return the columns that name one row for each of `groups`."""
    columns = {"attribute": attribute.name, "group": None, **shared}
    repeated = {name: np.fromiter([v] * len(groups), object) for name, v in columns.items()}
    return repeated | {"group": groups}


def _joined(parts: list[dict[str, Any]]) -> TidyTable:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def rows_of(table: Mapping[str, Any]) -> Iterator[Any]:
    """Yield the rows of a table, with its columns as attributes."""
    for row in zip(*(column.tolist() for column in table.values()), strict=True):
        yield SimpleNamespace(**dict(zip(table, row, strict=True)))


def as_frame(table: TidyTable) -> Any:
    """Turn a table into a pandas frame."""
    require("plot", "A table of results", "pandas")
    import pandas as pd

    # With its type given, pandas leaves the user's values as they are, None included.
    return pd.DataFrame({name: pd.Series(own, dtype=own.dtype) for name, own in table.items()})

"""Measure every label by every attribute, and lay the figures out as tidy tables."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.extras import require
from skfair_sampling._core.rates import RATES, row_kinds
from skfair_sampling.evaluation._audit.attributes import Attribute
from skfair_sampling.evaluation._audit.comparisons import compare_groups, holm
from skfair_sampling.evaluation._audit.estimates import Estimate, Sample
from skfair_sampling.evaluation._audit.rates import estimate_rates
from skfair_sampling.evaluation._audit.scores import estimate_calibration_gap, estimate_roc_auc
from skfair_sampling.evaluation._audit.subject import Label, Subject
from skfair_sampling.exceptions import InputError

MAX_CELLS = 50_000  # groups times labels, over all attributes

TidyTable = dict[str, NDArray[Any]]  # columns by name


def measure_all(
    subject: Subject, attributes: list[Attribute], draw: IntArray | None, confidence: float
) -> tuple[TidyTable, TidyTable]:
    """Return the tables ``rates`` and ``disparities``. `draw` numbers sets of related rows."""
    _check_size(attributes, len(subject.columns))
    alpha, weights = 1 - confidence, subject.outcomes.weights
    weights = weights if subject.counted is None else weights[subject.counted]
    weights = weights / weights.max()  # they are squared, which must not overflow or vanish
    rates: dict[int, list[dict[str, Any]]] = {i: [] for i in range(len(attributes))}
    disparities: dict[int, list[dict[str, Any]]] = {i: [] for i in range(len(attributes))}
    samples = [
        Sample(own.codes, len(own.groups), weights if np.ptp(weights) else None, draw)
        for own in attributes
    ]
    references, calibrated = [own.reference for own in attributes], subject.has_probabilities
    for label in subject.labels():
        by_score = None if label.scores is None else np.argsort(label.scores)
        for i, (attribute, reference) in enumerate(zip(attributes, references, strict=True)):
            groups = np.fromiter(attribute.groups, object)
            others = np.delete(np.arange(len(groups)), reference)
            for metric, estimate in _estimates(samples[i], label, by_score, calibrated):
                low, high = estimate.interval(alpha)
                figures = {"n": estimate.n, "value": estimate.value, "low": low, "high": high}
                about = {"label": label.name, "metric": metric}
                rates[i].append(_rows(attribute, groups, about) | figures)
                about = {"reference": groups[reference], **about}
                figures = compare_groups(estimate, others, reference, alpha, metric in RATES)
                disparities[i].append(_rows(attribute, groups[others], about) | figures)
    compared = _joined(disparities)
    return _joined(rates), compared | {"significant": holm(compared["p_value"], alpha)}


def _check_size(attributes: list[Attribute], n_labels: int) -> None:
    n_groups = sum(len(attribute.groups) for attribute in attributes)
    if n_groups * n_labels > MAX_CELLS:
        widest = max(attributes, key=lambda attribute: len(attribute.groups))
        raise InputError(
            f"{n_groups:,} groups by {n_labels:,} labels is over the limit of {MAX_CELLS:,}; "
            f"{widest.name!r} alone has {len(widest.groups):,} groups. Cut numbers into bands "
            "with bins, leave out ids, or set pos_label."
        )


def _estimates(
    sample: Sample, label: Label, by_score: IntArray | None, calibrated: bool
) -> Iterator[tuple[str, Estimate]]:
    decided = label.decisions is not None
    kinds = row_kinds(label.truth, label.decisions if decided else label.truth)
    yield from estimate_rates(
        sample, kinds, RATES if decided else {"base_rate": RATES["base_rate"]}
    ).items()
    if label.scores is not None and by_score is not None:
        yield "roc_auc", estimate_roc_auc(sample, label.truth, label.scores, by_score)
        if calibrated:
            yield "calibration_gap", estimate_calibration_gap(sample, label.truth, label.scores)


def _rows(attribute: Attribute, groups: Any, shared: dict[str, Any]) -> dict[str, Any]:
    """Return the columns that name one row for each of `groups`."""
    columns = {"attribute": attribute.name, "group": None, **shared}
    repeated = {name: np.fromiter([v] * len(groups), object) for name, v in columns.items()}
    return repeated | {"group": groups}


def _joined(parts_by_attribute: dict[int, list[dict[str, Any]]]) -> TidyTable:
    parts = [part for own in parts_by_attribute.values() for part in own]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def as_frame(table: TidyTable) -> Any:
    """Turn a table into a pandas frame."""
    require("plot", "A table of results", "pandas")
    import pandas as pd

    # With its type given, pandas leaves the user's values as they are, None included.
    return pd.DataFrame({name: pd.Series(own, dtype=own.dtype) for name, own in table.items()})

"""The words and number formats that an audit's sentences and tables share."""

import math
from collections.abc import Callable
from typing import NamedTuple

FOUR_FIFTHS = 0.8  # the ratio of selection rates below which US hiring guidelines ask why


class MetricWords(NamedTuple):
    """What a reader calls a metric, and what it means."""

    noun: str
    meaning: str
    is_share: bool = True  # shown as a percentage


METRICS = {
    "selection_rate": MetricWords("selection rate", "The share of rows that are selected."),
    "scoring_rate": MetricWords(
        "scoring rate", "The share of rows whose score is better than the median of all rows."
    ),
    "mean_score": MetricWords("mean score", "The mean of the scores.", is_share=False),
    "true_positive_rate": MetricWords(
        "true positive rate", "The share that is selected, of rows that truly have the outcome."
    ),
    "false_positive_rate": MetricWords(
        "false positive rate", "The share that is selected, of rows that do not have the outcome."
    ),
    "precision": MetricWords(
        "precision", "The share that truly has the outcome, of rows that are selected."
    ),
    "error_rate": MetricWords(
        "error rate", "The share of rows that are wrongly selected or wrongly passed over."
    ),
    "roc_auc": MetricWords(
        "ROC AUC",
        "The chance that a row with the outcome scores above a row of the same group without "
        "it. 0.5 is guessing.",
        is_share=False,
    ),
    "calibration_gap": MetricWords(
        "calibration gap",
        "The mean score minus the base rate. Above 0, the scores are too high for that group.",
        is_share=False,
    ),
    "base_rate": MetricWords("base rate", "The share of rows that truly have the outcome."),
}


def value_text(metric: str, value: float) -> str:
    """Write a metric's value. A small share keeps two digits."""
    if not METRICS[metric].is_share:
        return _number(value, "")
    return f"{100 * value:.2g}%" if 0.0001 <= value < 0.01 else f"{value:.1%}"


def difference_text(metric: str, value: float) -> str:
    """Write a difference, of shares in percentage points."""
    if not METRICS[metric].is_share:
        return _number(value, "+")
    return f"{100 * value:+.{2 if abs(value) < 0.01 else 1}f}"


def _number(value: float, sign: str) -> str:
    if 0 < abs(value) < 0.001:
        return f"{value:{sign}.2g}"
    return f"{value:{sign},.{3 if abs(value) < 10 else 1 if abs(value) < 1000 else 0}f}"


def ratio_text(value: float, limit: float = FOUR_FIFTHS) -> str:
    """Write a ratio, never rounding it up to a `limit` that it is below."""
    if math.isinf(value):
        return "∞"
    if round(value, 9) < limit <= round(value, 2):
        return f"{math.floor(value * 1000) / 1000:.3f}"
    return f"{value:.2f}"


def percent_text(share: float) -> str:
    """Write a share that the user set, such as the confidence."""
    return f"{100 * share:.6g}%"


def interval_text(write: Callable[[float], str], value: float, low: float, high: float) -> str:
    """Write a figure with its interval in brackets."""
    return "undefined" if math.isnan(value) else f"{write(value)} ({write(low)} to {write(high)})"

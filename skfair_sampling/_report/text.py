"""The words of a report: names, lists, numbers, and what each figure means."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from skfair_sampling._core.registry import GROUP_METRICS

FOUR_FIFTHS = 0.8  # the ratio of selection rates below which US hiring guidelines ask why
NOT_SHARES = "mean_score", "roc_auc", "calibration_gap"  # of an audit's metrics


def text_of(value: Any, longest: int = 32) -> str:
    """Write a name, or a group's values, on one short line."""
    if isinstance(value, tuple):
        value = ", ".join(text_of(part, longest) for part in value)
    elif isinstance(value, float) and value.is_integer():
        value = int(value)
    text = "(missing)" if value is None else str(value)
    text = "".join(c if c.isprintable() else " " for c in text)
    return text if len(text) <= longest else text[: longest - 1] + "…"


def column_text(name: Any, longest: int = 32) -> str:
    """Name a sensitive column, which may have only a position, or nothing."""
    if name is None:
        return "group"
    return f"column {name}" if isinstance(name, int) else text_of(name, longest)


def group_text(columns: Sequence[Any], group: Any) -> str:
    """Name a group as the user would: ``sex=female, race=Black``."""
    values = group if len(columns) > 1 else [group]
    names = map(column_text, columns)
    return ", ".join(f"{n}={text_of(v, 60)}" for n, v in zip(names, values, strict=True))


def plural(count: int, noun: str) -> str:
    """Write a count with its noun."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def joined(texts: Sequence[str], most: int = 6, between: str = ", ") -> str:
    """List the first few `texts` in a sentence."""
    shown = [*texts[:most], f"{len(texts) - most:,} more"] if len(texts) > most + 1 else list(texts)
    return " and ".join(filter(None, [between.join(shown[:-1]), shown[-1]]))


def capitalized(text: str) -> str:
    """Begin with a capital, and leave the other letters as they are."""
    return text[:1].upper() + text[1:]


# Numbers


def percent_text(share: float) -> str:
    """Write a share that the user set, such as the confidence."""
    return f"{100 * share:.6g}%"


def value_text(metric: str, value: float) -> str:
    """Write a metric's value. A share is a percentage, and a small one keeps two digits."""
    if math.isnan(value):
        return "undefined"
    if metric in NOT_SHARES:
        return _number(value, "")
    return f"{100 * value:.2g}%" if 0.0001 <= value < 0.01 else f"{value:.1%}"


def difference_text(metric: str, value: float) -> str:
    """Write a difference, of shares in percentage points."""
    if metric in NOT_SHARES:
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


def interval_text(write: Callable[[float], str], value: float, low: float, high: float) -> str:
    """Write a figure with its interval in brackets."""
    return "undefined" if math.isnan(value) else f"{write(value)} ({write(low)} to {write(high)})"


# The glossary

_MEANINGS = {
    **{name: metric.meaning for name, metric in GROUP_METRICS.items()},
    "zero_one_loss": "The share of rows with a wrong class, or with any wrong label.",
    "accuracy": "The share of rows with the right class, or with all labels right.",
    "macro_f1": (
        "The mean over labels of F1, which balances precision and recall. A rare label "
        "counts as much as a common one. 1 is best."
    ),
    "roc_auc": "The chance that a row with the outcome scores above one without. 0.5 is guessing.",
    "average_precision": (
        "The mean precision, over every threshold that finds one more row with the label. "
        "Guessing gives the label's share of the rows."
    ),
    "f1": "The harmonic mean of precision and recall. 1 is best.",
    "recall": "The share that is selected, of rows with the outcome. Also called sensitivity.",
    "precision": "The share that truly has the outcome, of rows that are selected.",
    "specificity": "The share that is not selected, of rows that do not have the outcome.",
    "base_rate": "The share of rows that truly have the outcome.",
    "selection_rate": "The share of rows that are selected.",
    "scoring_rate": "The share of rows whose score is better than the median.",
    "mean_score": "The mean of the scores.",
    "true_positive_rate": "The share that is selected, of rows that truly have the outcome.",
    "false_positive_rate": "The share that is selected, of rows that do not have the outcome.",
    "error_rate": "The share of rows that are wrongly selected or wrongly passed over.",
    "calibration_gap": (
        "The mean score minus the base rate. Above 0, the scores are too high for that group."
    ),
    "score": "The estimator's own score, or that of the scorer that was passed.",
    "unfairness": (
        "The sum of the differences between the counts of every two labels. 0 means that "
        "all labels have equally many rows."
    ),
    "status": '"optimal" only if it is proven that no choice of rows is better.',
    "bound": "No choice of rows has a lower objective value than this.",
    "gap": "How far above the bound the objective value is, as a share of that value.",
    "observed": "The rows of a group and class in the input.",
    "expected": "The rows it would have if class did not depend on group.",
    "final": "The rows it has in the output.",
}
_MEANINGS["f1_macro"] = _MEANINGS["macro_f1"]
_NAMES = {
    "statistical_parity": "statistical parity gap",
    "disparate_impact": "disparate impact ratio",
    "equal_opportunity": "equal opportunity gap",
    "equalized_odds": "equalized odds gap",
    "zero_one_loss_difference": "error rate gap",
    "zero_one_loss": "error rate",
    "row_error_rate": "error rate",
    "f1_macro": "macro_f1",
}
_CAPITALS = {"f1": "F1", "roc": "ROC", "auc": "AUC", "r2": "R²"}


def plain_name(metric: str) -> str:
    """Name a metric as a sentence would: ``roc_auc`` is ROC AUC."""
    return " ".join(_CAPITALS.get(word, word) for word in _NAMES.get(metric, metric).split("_"))


def meaning_of(metric: str) -> str:
    """Explain a metric, given its name."""
    return _MEANINGS.get(metric, "A scorer from scikit-learn or of your own.")

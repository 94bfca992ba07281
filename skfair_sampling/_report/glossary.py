"""What each figure in a report is called, and what it means, in plain words."""

from skfair_sampling._core.registry import GROUP_METRICS

_MEANINGS = {
    **{name: metric.meaning for name, metric in GROUP_METRICS.items()},
    "zero_one_loss": "The share of rows with a wrong class, or with any wrong label.",
    "accuracy": "The share of rows with the right class, or with all labels right.",
    "macro_f1": (
        "The mean over labels of F1, which balances precision and recall. A rare label "
        "counts as much as a common one. 1 is best."
    ),
    "roc_auc": "The chance that a row with the label scores above one without. 0.5 is guessing.",
    "average_precision": (
        "The mean precision, over every threshold that finds one more row with the label. "
        "Guessing gives the label's share of the rows."
    ),
    "f1": "The harmonic mean of precision and recall. 1 is best.",
    "recall": "The share that is flagged, of rows that have the label. Also called sensitivity.",
    "precision": "The share that has the label, of rows that are flagged.",
    "specificity": "The share that is not flagged, of rows that do not have the label.",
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
    "f1_macro": "macro_f1",
}
_CAPITALS = {"f1": "F1", "roc": "ROC", "auc": "AUC", "r2": "R²"}


def plain_name(metric: str) -> str:
    """Name a metric as a sentence would: ``roc_auc`` is ROC AUC."""
    return " ".join(_CAPITALS.get(word, word) for word in _NAMES.get(metric, metric).split("_"))


def meaning_of(metric: str) -> str:
    """Explain a metric, given its name."""
    return _MEANINGS.get(metric, "A scorer from scikit-learn or of your own.")

"""What each figure in a report means, in plain words."""

from skfair_sampling._core.registry import GROUP_METRICS

_MEANINGS = {
    **{name: metric.meaning for name, metric in GROUP_METRICS.items()},
    "zero_one_loss": "The share of rows with a wrong class, or with any wrong label.",
    "accuracy": "The share of rows with the right class, or with all labels right.",
    "macro_f1": (
        "The mean over labels of F1, which balances precision and recall. A rare label "
        "counts as much as a common one. 1 is best."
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


def meaning_of(metric: str) -> str:
    """Explain a metric or a scorer, given its name."""
    plain = metric.removeprefix("neg_")
    if plain not in _MEANINGS:
        return "A scorer from scikit-learn or of your own. Greater is better."
    flipped = " Its size is shown with a minus sign, so that greater is better."
    return _MEANINGS[plain] + flipped * (plain != metric)

"""What each figure in a report means, in plain words."""

_MEANINGS = {
    "statistical_parity": (
        "How much more often one group gets the favourable outcome than another: the "
        "highest minus the lowest group rate, or a named group's rate minus everyone "
        "else's. 0 is parity. It does not say whether the outcomes are right."
    ),
    "disparate_impact": (
        "The ratio of two groups' rates of the favourable outcome. 1 is parity. As a "
        "score, the lower rate is divided by the higher."
    ),
    "equal_opportunity": (
        "The gap between groups in the share of truly favourable rows that are predicted "
        "so. 0 is equality."
    ),
    "equalized_odds": (
        "The larger of the gaps between groups in true and in false positive rate. 0 is equality."
    ),
    "zero_one_loss_difference": "The highest minus the lowest group error rate.",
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

"""Group fairness metrics, per-label scores, and scorers for model selection."""

from sklearn.metrics import zero_one_loss

from skfair_sampling._core.stored import publish
from skfair_sampling.metrics._by_group import (
    disparate_impact,
    equal_opportunity,
    equalized_odds,
    group_table,
    statistical_parity,
    zero_one_loss_difference,
)
from skfair_sampling.metrics._by_label import LabelReport, label_report, macro_f1
from skfair_sampling.metrics._scorers import Scorer, fairness_scorers, make_fairness_scorer

__all__ = [
    "LabelReport",
    "disparate_impact",
    "equal_opportunity",
    "equalized_odds",
    "fairness_scorers",
    "group_table",
    "label_report",
    "macro_f1",
    "make_fairness_scorer",
    "statistical_parity",
    "zero_one_loss",
    "zero_one_loss_difference",
]

publish(__name__, Scorer)

"""Every metric that compares groups, declared once.

The functions, the scorers, the fair classifiers, the audit's limits and the reports' glossary all
read this list. It imports nothing, so that ``--help`` stays quick.
"""

from typing import NamedTuple


class GroupMetric(NamedTuple):
    """A comparison of one or more rates between the sensitive groups."""

    name: str
    rates: tuple[str, ...]  # keys of `rates.RATES`; of several, the worst counts
    meaning: str  # in plain words, for reports
    is_ratio: bool = False  # a ratio, with parity at 1; else a difference, with parity at 0
    undefined_if: str = ""  # why a rate can be undefined; {} is the class
    needs_truth: bool = True  # whether it sets predictions against true labels
    by_class: bool = True  # whether it has a favourable class and an unprivileged group

    def needs_class(self, n_classes: int) -> bool:
        """Tell whether the metric needs ``pos_label``, for classes that are not plain binary.

        Of two classes, a ratio or a true positive rate depends on which is counted. Of more, the
        worst one is a fair summary of gaps, but one rare class could set a ratio to 0.
        """
        return self.is_ratio or (n_classes == 2 and self.rates == ("true_positive_rate",))

    @property
    def scorer(self) -> str:
        """The name of its scorer, for which greater is better."""
        return self.name if self.is_ratio else f"neg_{self.name}"

    @property
    def limit(self) -> str:
        """The name of the command line's limit on it."""
        return f"{'min' if self.is_ratio else 'max'}_{self.name}"


GROUP_METRICS = {
    metric.name: metric
    for metric in (
        GroupMetric(
            "statistical_parity",
            ("selection_rate",),
            "How much more often one group is selected than another: the "
            "highest minus the lowest group rate, or a named group's rate minus everyone "
            "else's. 0 is parity. It does not say whether the outcomes are right.",
            needs_truth=False,
        ),
        GroupMetric(
            "disparate_impact",
            ("selection_rate",),
            "The ratio of two groups' selection rates. 1 is parity. As a "
            "score, the lower rate is divided by the higher.",
            is_ratio=True,
            undefined_if="no row is predicted to be of class {}",
            needs_truth=False,
        ),
        GroupMetric(
            "equal_opportunity",
            ("true_positive_rate",),
            "The gap between groups in the share that is selected, of rows that truly "
            "have the outcome. 0 is equality.",
            undefined_if="some group has no row of class {}",
        ),
        GroupMetric(
            "equalized_odds",
            ("true_positive_rate", "false_positive_rate"),
            "The larger of the gaps between groups in true and in false positive rate. 0 "
            "is equality.",
            undefined_if="in some group no row, or every row, is of class {}",
        ),
        GroupMetric(
            "zero_one_loss_difference",
            ("error_rate",),
            "The highest minus the lowest group error rate.",
            by_class=False,
        ),
    )
}

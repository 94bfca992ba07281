"""The per-group table that every group metric is read from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling._core.inputs.sensitive import Groups, read_groups, split_features
from skfair_sampling._core.outcomes.predictions import ratio, read_outcomes, warn_of_unknown_classes
from skfair_sampling._core.wording import listed
from skfair_sampling.exceptions import InputError

MAX_ENTRIES = 20_000_000
_COUNTS = ("size", "errors", "positives", "selected", "hits")


@dataclass(frozen=True)
class Table:
    """Weighted counts, with a row for each group and a column for each class.

    The classes are the favourable one, or all of them where that is left open. With an
    unprivileged group there are two rows: that group, and everyone else.
    """

    groups: list[Any]
    classes: list[Any]
    size: FloatArray  # one column, like `errors`
    errors: FloatArray
    positives: FloatArray
    selected: FloatArray
    hits: FloatArray  # rows that are both positive and selected
    is_matrix: bool = False  # whether the classes are labels, of which a row has any number
    signed: bool = False
    defect: str | None = None  # why the groups cannot be compared

    @property
    def selection_rate(self) -> FloatArray:
        """The share of each group that is predicted to be of each class."""
        return ratio(self.selected, self.size)

    @property
    def true_positive_rate(self) -> FloatArray:
        """The selection rate among rows that are of the class."""
        return ratio(self.hits, self.positives)

    @property
    def false_positive_rate(self) -> FloatArray:
        """The selection rate among rows that are not."""
        negatives = self.size - self.positives
        negatives[negatives <= 1e-12 * self.size] = np.nan
        return (self.selected - self.hits) / negatives

    @property
    def error_rate(self) -> FloatArray:
        """The share of each group with any label wrong."""
        return ratio(self.errors, self.size)

    @property
    def label_error_rate(self) -> FloatArray:
        """The share of each group for which each label is missed or wrongly given."""
        return ratio((self.positives - self.hits) + (self.selected - self.hits), self.size)


def tabulate(
    y_true: Any,
    y_pred: Any,
    sensitive_features: Any,
    pos_label: Any = None,
    unprivileged: Any = None,
    sample_weight: Any = None,
    classes: Sequence[Any] = (),
) -> Table:
    """Check the arguments of a metric, and count."""
    outcomes = read_outcomes(
        y_true, y_pred, sample_weight, pos_label, classes, sensitive_features=sensitive_features
    )
    n_rows = len(outcomes.weights)
    groups = sensitive_features
    if not isinstance(groups, Groups):
        groups = read_groups(split_features(sensitive_features, n_rows, "y_true"))
    columns = outcomes.favourable(pos_label)
    if not len(classes):
        warn_of_unknown_classes(outcomes, columns)
    if len(groups.values) * len(columns) > MAX_ENTRIES:
        raise InputError(
            f"{len(groups.values):,} groups by {len(columns):,} classes is over the "
            f"limit of {MAX_ENTRIES:,}. Bin the sensitive columns, or set pos_label."
        )
    members = sparse.csc_array(
        (outcomes.weights, groups.codes.astype(np.intp), np.arange(n_rows + 1)),
        shape=(len(groups.values), n_rows),
    ).tocsr()
    true, predicted = outcomes.true[:, columns], outcomes.predicted[:, columns]
    table = Table(
        groups=groups.labels,
        classes=[outcomes.labels[column] for column in columns],
        size=members @ np.ones((n_rows, 1)),
        errors=members @ outcomes.wrong[:, None],
        positives=(members @ true).toarray(),
        selected=(members @ predicted).toarray(),
        hits=(members @ true.multiply(predicted)).toarray(),
        is_matrix=outcomes.is_matrix,
    )
    if unprivileged is None:
        return _weighted_groups(table)
    return _against_the_rest(table, groups, unprivileged)


def _weighted_groups(table: Table) -> Table:
    """Leave out groups whose weights are all zero, as if they had no rows."""
    there = np.flatnonzero(table.size)
    names = [table.groups[group] for group in there]
    counts: dict[str, Any] = {name: getattr(table, name)[there] for name in _COUNTS}
    defect = f"there is only one group, {listed(names)}" if len(names) < 2 else None
    return replace(table, groups=names, defect=defect, **counts)


def _against_the_rest(table: Table, groups: Groups, unprivileged: Any) -> Table:
    marked = groups.matching(unprivileged)
    sides = np.array([marked, ~marked], dtype=float)
    counts: dict[str, Any] = {name: sides @ getattr(table, name) for name in _COUNTS}
    defect = None
    if not counts["size"].all():
        defect = (
            f"{'every' if counts['size'][0] else 'no'} row is in the group "
            f"unprivileged={unprivileged!r} (the groups are {listed(table.groups)})"
        )
    names = [unprivileged, "everyone else"]
    return replace(table, groups=names, signed=True, defect=defect, **counts)

"""Count a metric's arguments into the table of group rates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import FloatArray, ratio
from skfair_sampling._core.cells import check_cells
from skfair_sampling._core.messages import listed
from skfair_sampling._core.predictions import read_outcomes
from skfair_sampling._core.rates import GroupCounts, count_kinds, row_kinds
from skfair_sampling._core.sensitive import Groups, read_groups, split_features


@dataclass(frozen=True)
class Table:
    """Weighted counts, with a row for each group and a column for each class.

    The classes are the counted one, or all of them where that is left open. With an
    unprivileged group there are two rows: that group, and everyone else.
    """

    groups: list[Any]
    classes: list[Any]
    counts: GroupCounts
    row_errors: FloatArray  # (2, n_groups): the rows with a wrong label, and with a known one
    is_matrix: bool = False  # whether the classes are labels, of which a row has any number
    signed: bool = False  # whether the first group is the unprivileged one
    defect: str | None = None  # why the groups cannot be compared

    @property
    def size(self) -> FloatArray:
        """The weight of each group, as one column."""
        return self.counts.denominator("selection_rate")[:, :1]

    @property
    def accuracy(self) -> float:
        """The share of all rows with no wrong label."""
        wrong, checked = self.row_errors.sum(axis=1)
        return float(1 - wrong / checked)

    def rate(self, name: str) -> FloatArray:
        """Return a rate by group and class. The error rate is that of whole rows, in one column."""
        return ratio(*self.row_errors)[:, None] if name == "error_rate" else self.counts.rate(name)


def tabulate(
    y_true: Any,
    y_pred: Any,
    sensitive_features: Any,
    pos_label: Any = None,
    unprivileged: Any = None,
    sample_weight: Any = None,
    classes: Sequence[Any] | None = None,
) -> Table:
    """Check the arguments of a metric, and count. `read_outcomes` explains `classes`."""
    outcomes = read_outcomes(
        y_true, y_pred, sample_weight, pos_label, classes, sensitive_features=sensitive_features
    )
    groups = sensitive_features
    if not isinstance(groups, Groups):
        groups = read_groups(split_features(sensitive_features, outcomes.shape[0], "y_true"))
    outcomes, columns = outcomes.counting(pos_label)
    check_cells(len(groups.values), len(columns))
    if unprivileged is None:
        # A group whose weights are all zero is left out, as if it had no rows.
        has_weight = np.bincount(groups.codes, outcomes.weights, len(groups.values)) > 0
        names = [name for name, kept in zip(groups.labels, has_weight, strict=True) if kept]
        group = np.maximum(np.cumsum(has_weight) - 1, 0)[groups.codes]
        defect = f"there is only one group, {listed(names)}" if len(names) < 2 else None
    else:
        marked = groups.matching(unprivileged, all_rows=classes is None)
        names, group, defect = [unprivileged, "everyone else"], (~marked)[groups.codes], None
        sides = np.bincount(group, outcomes.weights, 2)
        if not sides.all():
            defect = (
                f"{'every' if sides[0] else 'no'} row is in the group "
                f"unprivileged={unprivileged!r} (the groups are {listed(groups.labels)})"
            )
    kinds = row_kinds(outcomes.true, outcomes.predicted, outcomes.unknown)[:, columns]
    checked = outcomes.checked_weights
    return Table(
        groups=names,
        classes=[outcomes.names[column] for column in columns],
        counts=count_kinds(kinds, group, len(names), outcomes.weights),
        row_errors=np.array(
            [np.bincount(group, of, len(names)) for of in (checked * outcomes.wrong, checked)]
        ),
        is_matrix=outcomes.is_matrix,
        signed=unprivileged is not None,
        defect=defect,
    )

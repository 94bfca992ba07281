"""Plot one metric of an audit: a dot and an interval for each group."""

from typing import Any, Self

import numpy as np

from skfair_sampling._report.canvas import (
    BLUE,
    COLORS,
    GREY,
    MARKERS,
    MOST_NAMED,
    ORANGE,
    Display,
    legend,
    name_ticks,
)
from skfair_sampling._report.text import text_of
from skfair_sampling.evaluation._audit.wording import METRICS

_WIDTH = 4.8  # inches; narrow, so that the text stays legible on a phone
_LONGEST_NAME = 40
_INCHES_A_LETTER = 0.08


class RatePlot(Display):
    """The rates of one attribute and metric.

    With one label, each group has a line. With several, each label has one, and the groups
    are told apart by colour. Only the largest groups, and the first labels, are drawn.

    Parameters
    ----------
    rates : list
        Rows of ``Audit.rates``.
    reference : group
        The reference group of the first label.
    significant : set of (group, label)
        What differs from its reference beyond chance.
    """

    def __init__(self, rates: list[Any], reference: Any, significant: set[tuple[Any, Any]]) -> None:
        self.metric = rates[0].metric
        self.reference, self.significant = reference, significant
        self.rows = {(row.group, row.label): row for row in rates}
        labels = list(dict.fromkeys(row.label for row in rates))
        sizes = {group: row.n for (group, _), row in self.rows.items()}
        most = MOST_NAMED if len(labels) == 1 else len(MARKERS)
        largest = sorted(sizes, key=lambda group: (group != reference, -sizes[group]))[:most]
        self.groups, self.labels = [g for g in sizes if g in largest], labels[: MOST_NAMED // 2]
        self.is_whole = len(self.groups) * len(self.labels) == len(self.rows)

    def _size(self) -> tuple[float, float]:
        names = self.groups if len(self.labels) == 1 else self.labels
        longest = max(len(text_of(name, _LONGEST_NAME)) for name in names)
        width = max(_WIDTH, _WIDTH / 2 + _INCHES_A_LETTER * longest)
        if len(self.labels) == 1:
            return width, 0.5 + 0.27 * len(self.groups)
        key = 0.25 * len(self.groups)
        return width, 0.5 + key + len(self.labels) * (0.14 + 0.08 * len(self.groups))

    def plot(self, ax: Any = None) -> Self:
        """Draw. A filled marker differs from the reference beyond chance."""
        ax = self._axes(ax)
        one_label, handles = len(self.labels) == 1, []
        for i, group in enumerate(self.groups):
            rows = [self.rows[group, label] for label in self.labels]
            filled = np.array([(group, label) in self.significant for label in self.labels])
            value, low, high = np.array([(row.value, row.low, row.high) for row in rows]).T
            offset = 0.7 * ((i + 0.5) / len(self.groups) - 0.5)
            y = np.array([i]) if one_label else np.arange(len(rows)) + offset
            color = (ORANGE if filled.any() else BLUE) if one_label else COLORS[i]
            style = {"color": color, "marker": "o" if one_label else MARKERS[i], "ls": "", "ms": 5}
            ax.hlines(y, low, high, color=color)
            handles += ax.plot(value, y, mfc="white", label=text_of(group), **style)
            ax.plot(value[filled], y[filled], **style)
        names = self.groups if one_label else self.labels
        name_ticks(ax.yaxis, names, _LONGEST_NAME)
        ax.set_ylim(len(names) - 0.5, -0.5)
        if one_label:
            ax.axvline(self.rows[self.reference, self.labels[0]].value, color=GREY, zorder=0)
        else:
            legend(ax, handles, n_columns=1)
        if METRICS[self.metric].is_share:
            ax.set_xlim(left=0)
            ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
        ax.locator_params(axis="x", nbins=4)
        ax.grid(axis="x", alpha=0.2)
        return self

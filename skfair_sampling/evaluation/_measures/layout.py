"""Show figures with intervals, in tables and in plots, with the models side by side."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from skfair_sampling._report.canvas import COLORS, MARKERS, Display, legend, name_ticks
from skfair_sampling._report.text import text_of
from skfair_sampling.evaluation._audit.wording import interval_text

_WIDTH = 4.8  # inches; narrow, so that the text stays legible on a phone


class Entry(NamedTuple):
    """A figure with its interval, and where it stands in a table."""

    row: Any
    column: Any
    value: float
    low: float
    high: float
    is_difference: bool = False
    mark: str = ""  # written after it

    @property
    def text(self) -> str:
        """The figure, with its interval in brackets if it has one."""

        def write(number: float) -> str:
            # An end that rounds to 0 keeps its sign, which shows whether the interval holds 0.
            return f"{number + 0.0:+.3f}" if self.is_difference else f"{number:z.3f}"

        if math.isnan(self.low) and not math.isnan(self.value):
            return write(self.value) + self.mark
        return interval_text(write, self.value, self.low, self.high) + self.mark


def side_by_side(entries: Iterable[Entry], heading: str = "") -> dict[Any, list[Any]]:
    """Lay entries out as a table. The first column has the `heading`, and names the rows."""
    cells = {(entry.row, entry.column): entry.text for entry in entries}
    rows, columns = (list(dict.fromkeys(key[side] for key in cells)) for side in (0, 1))
    table = {column: [cells.get((row, column), "") for row in rows] for column in columns}
    while heading in table:  # a model may have any name
        heading += " "
    return {heading: [text_of(row, 200) for row in rows], **table} if cells else {}


class IntervalPlot(Display):
    """A dot and a line for each entry. Each row has a tick, and each column a colour."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self.entries = list(entries)
        self.rows = list(dict.fromkeys(entry.row for entry in self.entries))
        self.columns = list(dict.fromkeys(entry.column for entry in self.entries))

    def _size(self) -> tuple[float, float]:
        if len(self.columns) == 1:
            return _WIDTH, 0.5 + 0.3 * len(self.rows)
        key = 0.25 * len(self.columns)
        return _WIDTH, 0.5 + key + len(self.rows) * (0.14 + 0.09 * len(self.columns))

    def plot(self, ax: Any = None) -> Self:
        """Draw."""
        ax, handles = self._axes(ax), []
        for i, column in enumerate(self.columns):
            entries = [entry for entry in self.entries if entry.column == column]
            value, low, high = np.array([(e.value, e.low, e.high) for e in entries]).T
            offset = 0.7 * ((i + 0.5) / len(self.columns) - 0.5)
            y = [self.rows.index(entry.row) + offset for entry in entries]
            color, marker = COLORS[i % len(COLORS)], MARKERS[i % len(MARKERS)]
            ax.hlines(y, low, high, color=color)
            handles += ax.plot(value, y, marker, color=color, markersize=5, label=text_of(column))
        name_ticks(ax.yaxis, self.rows, 24)
        ax.set_ylim(len(self.rows) - 0.5, -0.5)
        ax.locator_params(axis="x", nbins=5)
        ax.grid(axis="x", alpha=0.2)
        if len(handles) > 1:
            legend(ax, handles, n_columns=1)
        return self

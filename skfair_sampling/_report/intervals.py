"""Show figures with their intervals, in a table or in a plot."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from skfair_sampling._report.displays import (
    COLORS,
    GREY,
    MARKERS,
    ORANGE,
    Display,
    legend,
    name_ticks,
)
from skfair_sampling._report.text import interval_text, text_of

_WIDTH = 4.8  # inches; narrow, so that the text stays legible on a phone
_LONGEST_NAME, _INCHES_A_LETTER = 40, 0.08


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
    """A dot and a line for each entry. Each row has a tick, and each column a colour.

    Parameters
    ----------
    entries : iterable of Entry
        What is drawn.
    are_shares : bool
        Whether the axis shows percentages, from 0.
    fill_marked : bool
        Whether only the entries that have a ``mark`` get a filled dot.
    reference : float or None
        Where a vertical line stands.
    """

    def __init__(
        self,
        entries: Iterable[Entry],
        *,
        are_shares: bool = False,
        fill_marked: bool = False,
        reference: float | None = None,
    ) -> None:
        self.entries, self.are_shares = list(entries), are_shares
        self.fill_marked, self.reference = fill_marked, reference
        self.rows = list(dict.fromkeys(entry.row for entry in self.entries))
        self.columns = list(dict.fromkeys(entry.column for entry in self.entries))

    def _size(self) -> tuple[float, float]:
        longest = max(len(text_of(row, _LONGEST_NAME)) for row in self.rows)
        width = max(_WIDTH, _WIDTH / 2 + _INCHES_A_LETTER * longest)
        if len(self.columns) == 1:
            return width, 0.5 + 0.3 * len(self.rows)
        key = 0.25 * len(self.columns)
        return width, 0.5 + key + len(self.rows) * (0.14 + 0.09 * len(self.columns))

    def plot(self, ax: Any = None) -> Self:
        """Draw."""
        ax, handles = self._axes(ax), []
        for i, column in enumerate(self.columns):
            entries = [entry for entry in self.entries if entry.column == column]
            value, low, high = np.array([(e.value, e.low, e.high) for e in entries]).T
            filled = np.array([bool(entry.mark) or not self.fill_marked for entry in entries])
            offset = 0.7 * ((i + 0.5) / len(self.columns) - 0.5)
            y = np.array([self.rows.index(entry.row) + offset for entry in entries])
            color, marker = COLORS[i % len(COLORS)], MARKERS[i % len(MARKERS)]
            ax.hlines(y, low, high, color=color)
            style = {"color": color, "ms": 5, "mfc": "white" if self.fill_marked else color}
            handles += ax.plot(value, y, marker, label=text_of(column), **style)
            fill = ORANGE if self.fill_marked and len(self.columns) == 1 else color
            ax.plot(value[filled], y[filled], marker, color=fill, ms=5)
        name_ticks(ax.yaxis, self.rows, _LONGEST_NAME)
        ax.set_ylim(len(self.rows) - 0.5, -0.5)
        if self.reference is not None:
            ax.axvline(self.reference, color=GREY, zorder=0)
        if self.are_shares:
            ax.set_xlim(left=0)
            ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
        ax.locator_params(axis="x", nbins=4)
        ax.grid(axis="x", alpha=0.2)
        if len(handles) > 1:
            legend(ax, handles, n_columns=1)
        return self

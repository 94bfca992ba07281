"""A plot of the sizes of DEMV's cells."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from skfair_sampling._report.canvas import (
    BLUE,
    GREY,
    MOST_NAMED,
    ORANGE,
    Display,
    fitted_attribute,
    legend,
    name_ticks,
)
from skfair_sampling._report.text import text_of


class RowsDisplay(Display):
    """A table by group and class, as pairs of bars or, when long, as points."""

    table: dict[str, Any]

    def __init__(self, table: Mapping[str, Any]) -> None:
        self.table = {name: table[name] for name in table}

    def _size(self) -> tuple[float, float]:
        n = len(self.table["group"])
        return 6.4, 1.5 + 0.26 * n if n <= MOST_NAMED else 4.0

    def _bars(self, ax: Any, wide: tuple[str, str], narrow: tuple[str, str]) -> list[Any]:
        """Draw two columns, each given with its name in the legend."""
        groups, classes = self.table["group"], self.table["class"]
        names = [text_of(group, 26) for group in groups]
        if len(set(classes)) > 1:
            names = [f"{n} | {text_of(c, 12)}" for n, c in zip(names, classes, strict=True)]
        places = np.arange(len(names))
        name_ticks(ax.yaxis, names, 41)
        ax.set_ylim(len(names) - 0.4, -0.6)
        ax.set_ylabel("Group | class" if len(set(classes)) > 1 else "Group")
        return [
            ax.barh(places, self.table[wide[0]], 0.85, color=GREY, label=wide[1]),
            ax.barh(places, self.table[narrow[0]], 0.45, color=BLUE, label=narrow[1]),
        ]


class CellsDisplay(RowsDisplay):
    """DEMV's observed, expected and final cell sizes.

    Parameters
    ----------
    table : dict of array-like
        The ``cells_`` of a fitted ``DEMVSampler``.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.

    Examples
    --------
    >>> from skfair_sampling import DEMVSampler
    >>> from skfair_sampling.evaluation import CellsDisplay
    >>> sampler = DEMVSampler(0).fit([["f"]] * 4 + [["m"]] * 4, [0, 0, 0, 1, 0, 1, 1, 1])
    >>> CellsDisplay.from_estimator(sampler).table["final"]
    array([2, 2, 2, 2])
    """

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Plot the cells of a fitted DEMV sampler.

        Parameters
        ----------
        estimator : estimator
            A fitted ``DEMVSampler``, or a pipeline, search or classifier that holds one.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        CellsDisplay
            The display.
        """
        return cls(fitted_attribute(estimator, "cells_", "DEMVSampler")).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw bars for each cell, or with over 40, sizes against the expected size.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        self
            The display.
        """
        ax = self._axes(ax)
        expected = np.asarray(self.table["expected"])
        if len(expected) <= MOST_NAMED:
            handles = self._bars(ax, ("observed", "observed"), ("final", "final"))
            mark = {"color": "black", "markersize": 13, "markeredgewidth": 2}
            handles += ax.plot(expected, range(len(expected)), "|", label="expected", **mark)
            ax.set_xlabel("Rows")
        else:
            ends = [expected.min(), expected.max()]
            handles = [
                *ax.plot(expected, self.table["observed"], "x", color=ORANGE, label="observed"),
                *ax.plot(expected, self.table["final"], ".", color=BLUE, label="final"),
                *ax.plot(ends, ends, color="black", linewidth=1, label="expected"),
            ]
            ax.set(xlabel="Expected rows of each cell", ylabel="Rows")
            if ends[1] > 100 * ends[0]:
                ax.set(xscale="symlog", yscale="symlog")
        legend(ax, handles)
        return self

"""A plot of how a split shares each label between its parts."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from skfair_sampling._report.canvas import (
    COLORS,
    MARKERS,
    MOST_NAMED,
    Display,
    legend,
    name_ticks,
)
from skfair_sampling.exceptions import InputError


class SplitDisplay(Display):
    """The share of each label's rows that each part of a split has.

    A line marks the share that a part was to get, and a point what it got of one label.
    A cross marks a label that the part lacks.

    Parameters
    ----------
    labels : sequence
        The names of the labels.
    label_counts : array-like of shape (n_parts, n_labels)
        The rows of each label in each part.
    shares : array-like of shape (n_parts,)
        The share of the rows that each part was to get.
    names : sequence, default=None
        The names of the parts. None numbers them from 0.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.

    Examples
    --------
    >>> from skfair_sampling.evaluation import SplitDisplay
    >>> from skfair_sampling.model_selection import stratified_split
    >>> split = stratified_split(["a"] * 8 + ["b"] * 4, (0.75, 0.25))
    >>> SplitDisplay.from_result(split, names=("train", "test")).label_counts
    array([[6, 3],
           [2, 1]])
    """

    def __init__(
        self,
        labels: Sequence[Any],
        label_counts: Any,
        shares: Any,
        names: Sequence[Any] | None = None,
    ) -> None:
        self.labels = labels
        self.label_counts = np.asarray(label_counts)
        self.shares = np.asarray(shares)
        self.names = names

    @classmethod
    def from_result(
        cls, result: Any, *, names: Sequence[Any] | None = None, ax: Any = None
    ) -> Self:
        """Plot a split.

        Parameters
        ----------
        result : SplitResult
            What :func:`~skfair_sampling.model_selection.stratified_split` returned.
        names : sequence, default=None
            The names of the parts, such as ``("train", "valid", "test")``.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        SplitDisplay
            The display.
        """
        return cls(result.labels, result.label_counts, result.shares, names).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the labels that have rows, from the commonest to the rarest.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        self
            The display.
        """
        n_parts = len(self.shares)
        names = [f"part {part}" for part in range(n_parts)] if self.names is None else self.names
        if len(names) != n_parts:
            raise InputError(
                f"names has {len(names)} names for {n_parts} parts. Give one for each."
            )
        ax = self._axes(ax)
        totals = self.label_counts.sum(axis=0)
        order = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
        got = self.label_counts[:, order] / totals[order]
        named = len(order) <= MOST_NAMED
        # Side by side, since parts of one size would hide each other.
        places = np.arange(len(order)) + np.linspace(-0.4, 0.4, n_parts + 2)[1:-1, None]
        handles = []
        for part, name in enumerate(names):
            color, marker = COLORS[part % len(COLORS)], MARKERS[part % len(MARKERS)]
            ax.axhline(self.shares[part], color=color, linewidth=0.6)
            style = {"color": color, "markersize": 4 if named else 1.5, "label": str(name)}
            handles += ax.plot(places[part], got[part], marker, **style)
        if len(absent := places[got == 0]):
            handles += ax.plot(absent, 0 * absent, "kx", label="no rows")
        if named and len(order):
            name_ticks(ax.xaxis, [self.labels[label] for label in order], 24)
        else:
            ax.set_xlabel("Labels, from the commonest to the rarest")
        top = max(got.max(initial=0), self.shares.max())
        ax.set_ylim(-0.04 * top, 1.1 * top)
        ax.yaxis.set_major_formatter("{x:.0%}")
        ax.set_ylabel("Share of the label's rows")
        legend(ax, handles)
        return self

"""What all plots share, and the plots of what a sampler or a split did.

A display holds its numbers, and draws them when `plot` is called. Names always stay plain text.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from skfair_sampling._core.estimators import parts_of
from skfair_sampling._core.messages import require
from skfair_sampling._core.stored import Stored
from skfair_sampling._report.text import text_of
from skfair_sampling.exceptions import InputError

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, ORANGE = COLORS[:2]
GREY = "#B8B8B8"
MARKERS = "os^Dv"
MOST_NAMED = 40  # more items than this are drawn as curves, by rank
_FLOOR = 0.6  # where a count of 0 is drawn on a logarithmic axis


class Display(Stored):
    """Base of the displays. `plot` sets ``ax_`` and ``figure_``."""

    def _axes(self, ax: Any) -> Any:
        if ax is None:
            require("plot", type(self).__name__, "matplotlib")
            from matplotlib import pyplot

            _, ax = pyplot.subplots(figsize=self._size(), layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
        ax.set_axisbelow(True)
        self.ax_, self.figure_ = ax, ax.figure
        return ax

    def _size(self) -> tuple[float, float]:
        """Return the inches that a figure of its own needs."""
        return 6.4, 4.0


def name_ticks(axis: Any, names: Iterable[Any], longest: int = 32) -> None:
    """Put a name at 0, 1, 2 and so on."""
    texts = [text_of(name, longest) for name in names]
    style: dict[str, Any] = {"fontsize": "small" if len(texts) > 12 else None}
    if axis.axis_name == "x" and len(texts) * max(map(len, texts)) > 50:
        slant = 90 if len(texts) > 24 else 50
        style |= {"rotation": slant, "ha": "right", "va": "center", "rotation_mode": "anchor"}
    axis.set_ticks(range(len(texts)), texts, parse_math=False, **style)


def legend(ax: Any, handles: Iterable[Any], n_columns: int | None = None) -> None:
    """Draw a legend above the axes, whatever characters the names have."""
    handles = list(handles)
    names = [text_of(handle.get_label()) for handle in handles]
    box = ax.legend(
        handles,
        ["-"] * len(handles),
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=n_columns or (3 if max(map(len, names)) < 16 else 2),
        frameon=False,
        borderaxespad=0.2,
    )
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)


def fitted_attribute(estimator: Any, attribute: str, owner: str) -> Any:
    """Return `attribute` of the first part of `estimator` that has it."""
    for part in parts_of(estimator, fitted=True):
        if hasattr(part, attribute):
            return getattr(part, attribute)
    raise InputError(
        f"This {type(estimator).__name__} holds no fitted {owner}. Pass one, or a "
        "fitted pipeline or search that contains one."
    )


class LabelCountsDisplay(Display):
    """Label counts before and after sampling, on a log2 axis.

    This is Figure 2 of the Fairer Coverage paper.

    Parameters
    ----------
    labels : sequence
        The names of the labels.
    before, after : array-like of shape (n_labels,)
        Their counts.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.

    Examples
    --------
    >>> from skfair_sampling import FairerCoverageSampler
    >>> from skfair_sampling.evaluation import LabelCountsDisplay
    >>> y = ["a"] * 8 + ["b"] * 2
    >>> LabelCountsDisplay.from_estimator(FairerCoverageSampler(k=4).fit(y, y)).after
    array([2, 2])
    """

    def __init__(self, labels: Sequence[Any], before: Any, after: Any) -> None:
        self.labels = labels
        self.before = np.asarray(before)
        self.after = np.asarray(after)

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Plot the counts of a fitted coverage sampler.

        Parameters
        ----------
        estimator : estimator
            A fitted ``FairerCoverageSampler``, or a pipeline or search that holds one.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        LabelCountsDisplay
            The display.
        """
        result = fitted_attribute(estimator, "result_", "FairerCoverageSampler")
        return cls(result.labels, result.available_counts, result.label_counts).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the labels from the commonest to the rarest.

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
        order = np.argsort(-self.before, kind="stable")
        before, after = (np.maximum(c[order], _FLOOR) for c in (self.before, self.after))
        places = np.arange(len(order))
        if len(order) <= MOST_NAMED:
            handles = [
                ax.bar(places, before, 0.85, color=GREY, label="before"),
                ax.bar(places, after, 0.5, color=BLUE, label="after"),
            ]
            name_ticks(ax.xaxis, [self.labels[label] for label in order], 24)
        else:
            handles = [
                ax.fill_between(places, _FLOOR, before, step="mid", color=GREY, label="before"),
                *ax.plot(places, after, ".", color=BLUE, markersize=3, label="after"),
            ]
            ax.set_xlabel("Labels, from the commonest to the rarest")
        if len(lost := places[(after < 1) & (before >= 1)]):
            handles += ax.plot(lost, [0.7] * len(lost), "x", color=ORANGE, label="none left")
        ax.set_yscale("log", base=2)
        ax.set_ylim(_FLOOR, 1.5 * max(before.max(), after.max(), 2))
        ax.yaxis.set_major_formatter("{x:,.0f}")
        ax.set_ylabel("Rows (log2 scale)")
        legend(ax, handles)
        return self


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

"""Plots with one entry for each sensitive group."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from skfair_sampling._core.inputs.sensitive import find_columns, no_groups_error, read_groups
from skfair_sampling._core.outcomes.label_names import with_label_names
from skfair_sampling.evaluation._displays.canvas import (
    BLUE,
    GREY,
    MOST_NAMED,
    ORANGE,
    Display,
    fitted_attribute,
    legend,
    name_ticks,
    text_of,
)
from skfair_sampling.metrics import group_table
from skfair_sampling.metrics._decisions import predict


class _RowsDisplay(Display):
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


class CellsDisplay(_RowsDisplay):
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


class SelectionRateDisplay(_RowsDisplay):
    """How often each group has the favourable class, in truth and in predictions.

    Parameters
    ----------
    table : dict of array-like
        What :func:`~skfair_sampling.metrics.group_table` returns. Without its column
        ``selection_rate``, only the true rates are drawn.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.

    Examples
    --------
    >>> from skfair_sampling.evaluation import SelectionRateDisplay
    >>> display = SelectionRateDisplay.from_predictions(
    ...     [0, 1, 0, 1], [0, 1, 1, 1], sensitive_features=["f", "f", "m", "m"]
    ... )
    >>> display.table["selection_rate"]
    array([0.5, 1. ])
    """

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        sensitive_columns: Any = None,
        sensitive_features: Any = None,
        pos_label: Any = None,
        ax: Any = None,
    ) -> Self:
        """Plot a fitted classifier's rates on test rows.

        Parameters
        ----------
        estimator : classifier
            A fitted classifier or pipeline.
        X, y : array-like
            The test rows.
        sensitive_columns : str, int or list of them, default=None
            Names or positions of the sensitive columns of X.
        sensitive_features, pos_label, ax
            As in :meth:`from_predictions`.

        Returns
        -------
        SelectionRateDisplay
            The display.
        """
        columns = find_columns(X, sensitive_columns, sensitive_features)
        if not columns:
            raise no_groups_error(cls.__name__)
        return cls.from_predictions(
            y,
            with_label_names(predict(estimator, X, sensitive_features), estimator, y),
            sensitive_features=read_groups(columns),
            pos_label=pos_label,
            ax=ax,
        )

    @classmethod
    def from_predictions(
        cls,
        y_true: Any,
        y_pred: Any,
        *,
        sensitive_features: Any,
        pos_label: Any = None,
        ax: Any = None,
    ) -> Self:
        """Plot the rates of predictions.

        Parameters
        ----------
        y_true, y_pred, sensitive_features, pos_label
            As in :func:`~skfair_sampling.metrics.group_table`.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        SelectionRateDisplay
            The display.
        """
        table = group_table(
            y_true, y_pred, sensitive_features=sensitive_features, pos_label=pos_label
        )
        return cls(table).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw bars for each group, or with over 40, points in order of true rate.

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
        classes, true = set(self.table["class"]), np.asarray(self.table["base_rate"])
        which = f"class {text_of(next(iter(classes)))}" if len(classes) == 1 else "that class"
        predicted = "selection_rate" in self.table
        if len(true) <= MOST_NAMED:
            second = ("selection_rate" if predicted else "base_rate", "predicted")
            handles = self._bars(ax, ("base_rate", "true"), second)
            if not predicted:
                handles.pop().remove()
            axis = ax.xaxis
        else:
            order = np.argsort(true)
            handles = ax.plot(true[order], color="black", label="true")
            if predicted:
                rates = np.asarray(self.table["selection_rate"])[order]
                handles += ax.plot(rates, ".", color=BLUE, markersize=3, label="predicted")
            ax.set_xlabel(f"Groups{' and classes' * (len(classes) > 1)}, by true rate")
            axis = ax.yaxis
        axis.set_label_text(f"Share of the group with {which}", parse_math=False)
        legend(ax, handles)
        return self

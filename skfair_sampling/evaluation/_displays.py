"""Plots of a model's predictions: rates by sensitive group, and F1 by label."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from skfair_sampling._core.scores import with_label_names
from skfair_sampling._core.sensitive import find_columns, no_groups_error, read_groups
from skfair_sampling._report.displays import (
    BLUE,
    COLORS,
    MARKERS,
    MOST_NAMED,
    Display,
    RowsDisplay,
    legend,
    name_ticks,
)
from skfair_sampling._report.text import text_of
from skfair_sampling.metrics import group_table, label_report
from skfair_sampling.metrics._decisions import predict


class SelectionRateDisplay(RowsDisplay):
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


class AccumulatedF1Display(Display):
    """Macro F1 of the n rarest labels, for every n.

    This is Figure 3 of the Fairer Coverage paper. Draw several models on one axes to
    compare them; the last point of each curve is its macro F1.

    Parameters
    ----------
    labels : sequence
        The names of the labels, rarest first.
    f1 : array-like of shape (n_labels,)
        The F1 score of each.
    name : str, default=None
        The curve's name in the legend.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.
    line_ : matplotlib Line2D
        The curve.

    Examples
    --------
    >>> from skfair_sampling.evaluation import AccumulatedF1Display
    >>> display = AccumulatedF1Display.from_predictions([0, 0, 1], [0, 0, 0])
    >>> display.line_.get_ydata()
    array([0. , 0.4])
    """

    def __init__(self, labels: Sequence[Any], f1: Any, *, name: str | None = None) -> None:
        self.labels = labels
        self.f1 = np.asarray(f1)
        self.name = name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        y_train: Any = None,
        name: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot a fitted classifier's scores on test rows.

        Parameters
        ----------
        estimator : classifier
            A fitted classifier or pipeline.
        X, y : array-like
            The test rows.
        y_train, name, ax
            As in :meth:`from_predictions`.

        Returns
        -------
        AccumulatedF1Display
            The display.
        """
        y_pred = with_label_names(estimator.predict(X), estimator, y)
        return cls.from_predictions(y, y_pred, y_train=y_train, name=name, ax=ax)

    @classmethod
    def from_predictions(
        cls,
        y_true: Any,
        y_pred: Any,
        *,
        y_train: Any = None,
        name: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot the scores of predictions.

        Parameters
        ----------
        y_true, y_pred : array-like of shape (n_rows,) or (n_rows, n_labels)
            True and predicted classes, or 0/1 matrices of labels.
        y_train : array-like, default=None
            The labels that say how rare each is. None uses `y_true`.
        name : str, default=None
            The curve's name in the legend.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        AccumulatedF1Display
            The display.
        """
        report = label_report(y_true, y_pred, y_train=y_train)
        return cls(report.labels, report.f1, name=name).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the curve, in the next colour and marker of the axes.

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
        n, drawn = len(self.f1), len(ax.lines)
        named = n <= MOST_NAMED
        (self.line_,) = ax.plot(
            np.arange(n) + (not named),
            np.cumsum(self.f1) / np.arange(1, n + 1),
            color=COLORS[drawn % len(COLORS)],
            marker=MARKERS[drawn % len(MARKERS)],
            markersize=4,
            markevery=1 if named else n // 12,
            label=f"model {drawn + 1}" if self.name is None else str(self.name),
        )
        if named:
            name_ticks(ax.xaxis, self.labels, 24)
        ax.set(xlabel="Labels included, rarest first", ylabel="Macro F1 so far")
        ax.grid(axis="y", alpha=0.3)
        if drawn or self.name is not None:
            legend(ax, ax.lines)
        return self

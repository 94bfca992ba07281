"""Plots with one entry for each sensitive group."""

from typing import Any, Self

import numpy as np

from skfair_sampling._core.scores import with_label_names
from skfair_sampling._core.sensitive import find_columns, no_groups_error, read_groups
from skfair_sampling._report.canvas import BLUE, MOST_NAMED, legend
from skfair_sampling._report.cells_display import RowsDisplay
from skfair_sampling._report.text import text_of
from skfair_sampling.metrics import group_table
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

"""A plot of the label counts before and after sampling."""

from collections.abc import Sequence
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

_FLOOR = 0.6  # where a count of 0 is drawn on a logarithmic axis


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

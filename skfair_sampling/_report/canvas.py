"""What the displays share: colours, axes, and names that stay plain text."""

from collections.abc import Iterable
from typing import Any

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

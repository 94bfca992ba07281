"""Find out whether sampling helped, and show it. Plots and tables need the extra `plot`."""

from skfair_sampling.evaluation._compare import compare
from skfair_sampling.evaluation._comparison import Comparison
from skfair_sampling.evaluation._group_displays import CellsDisplay, SelectionRateDisplay
from skfair_sampling.evaluation._label_displays import AccumulatedF1Display, LabelCountsDisplay
from skfair_sampling.evaluation._refit import fairest_within
from skfair_sampling.evaluation._search_displays import GridDisplay, TradeOffDisplay

__all__ = [
    "AccumulatedF1Display",
    "CellsDisplay",
    "Comparison",
    "GridDisplay",
    "LabelCountsDisplay",
    "SelectionRateDisplay",
    "TradeOffDisplay",
    "compare",
    "fairest_within",
]

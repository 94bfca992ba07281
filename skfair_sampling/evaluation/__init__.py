"""Audit decisions, and find out whether sampling helped. Plots and tables need the extra `plot`."""

from skfair_sampling.evaluation._audit._function import audit
from skfair_sampling.evaluation._audit._result import Audit
from skfair_sampling.evaluation._compare import compare
from skfair_sampling.evaluation._comparison import Comparison
from skfair_sampling.evaluation._group_displays import CellsDisplay, SelectionRateDisplay
from skfair_sampling.evaluation._label_displays import AccumulatedF1Display, LabelCountsDisplay
from skfair_sampling.evaluation._refit import fairest_within
from skfair_sampling.evaluation._search_displays import GridDisplay, TradeOffDisplay
from skfair_sampling.evaluation._split_display import SplitDisplay

__all__ = [
    "AccumulatedF1Display",
    "Audit",
    "CellsDisplay",
    "Comparison",
    "GridDisplay",
    "LabelCountsDisplay",
    "SelectionRateDisplay",
    "SplitDisplay",
    "TradeOffDisplay",
    "audit",
    "compare",
    "fairest_within",
]

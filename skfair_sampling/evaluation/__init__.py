"""Audit decisions, evaluate scores, compare estimators. Plots and frames need the extra `plot`."""

from skfair_sampling._core.stored import publish
from skfair_sampling._report.cells_display import CellsDisplay
from skfair_sampling._report.label_counts_display import LabelCountsDisplay
from skfair_sampling._report.split_display import SplitDisplay
from skfair_sampling.evaluation._audit.estimates import Estimate
from skfair_sampling.evaluation._audit.evidence import Evidence
from skfair_sampling.evaluation._audit.function import audit
from skfair_sampling.evaluation._audit.measurements import Division, Measurements
from skfair_sampling.evaluation._audit.result import Audit
from skfair_sampling.evaluation._audit.strata import Strata
from skfair_sampling.evaluation._audit.verdict import Verdict
from skfair_sampling.evaluation._comparing.function import compare
from skfair_sampling.evaluation._comparing.refit import FairestWithin, fairest_within
from skfair_sampling.evaluation._comparing.result import Comparison
from skfair_sampling.evaluation._displays.groups import SelectionRateDisplay
from skfair_sampling.evaluation._displays.labels import AccumulatedF1Display
from skfair_sampling.evaluation._displays.searches import GridDisplay, TradeOffDisplay
from skfair_sampling.evaluation._evaluating.function import evaluate
from skfair_sampling.evaluation._evaluating.result import Evaluation

__all__ = [
    "AccumulatedF1Display",
    "Audit",
    "CellsDisplay",
    "Comparison",
    "Evaluation",
    "GridDisplay",
    "LabelCountsDisplay",
    "SelectionRateDisplay",
    "SplitDisplay",
    "TradeOffDisplay",
    "Verdict",
    "audit",
    "compare",
    "evaluate",
    "fairest_within",
]

publish(
    __name__,
    Division,
    Estimate,
    Evidence,
    FairestWithin,
    Measurements,
    Strata,
    formerly=[
        "_audit._function",
        "_audit._result",
        "_compare",
        "_comparison",
        "_group_displays",
        "_label_displays",
        "_refit",
        "_search_displays",
        "_split_display",
    ],
)

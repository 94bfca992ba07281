"""Audit decisions, evaluate scores, compare estimators. Plots and frames need the extra `plot`."""

from typing import TYPE_CHECKING

from skfair_sampling._core.statistics import Estimate
from skfair_sampling._core.stored import publish
from skfair_sampling._report.displays import CellsDisplay, LabelCountsDisplay, SplitDisplay
from skfair_sampling.evaluation._audit import Audit, audit
from skfair_sampling.evaluation._comparison import Comparison
from skfair_sampling.evaluation._displays import AccumulatedF1Display, SelectionRateDisplay
from skfair_sampling.evaluation._evaluate import Evaluation, evaluate
from skfair_sampling.evaluation._evidence import Evidence, Measurements, Strata
from skfair_sampling.evaluation._inputs import Attribute
from skfair_sampling.evaluation._searches import (
    FairestWithin,
    GridDisplay,
    TradeOffDisplay,
    fairest_within,
)
from skfair_sampling.evaluation._verdict import Verdict

if TYPE_CHECKING:
    from skfair_sampling.evaluation._compare import compare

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

Division = Attribute  # its name in the pickles of release 2

publish(
    __name__,
    Attribute,
    Estimate,
    Evidence,
    FairestWithin,
    Measurements,
    Strata,
    formerly=[
        "_audit._function",
        "_audit._result",
        "_group_displays",
        "_label_displays",
        "_refit",
        "_search_displays",
        "_split_display",
    ],
)


def __getattr__(name: str) -> object:
    # Only `compare` fits models. The rest starts sooner without it, and without imbalanced-learn.
    if name != "compare":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from skfair_sampling.evaluation._compare import compare

    return compare

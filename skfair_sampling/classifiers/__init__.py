"""Classifiers that wrap another one, and thresholds for any model's scores."""

from skfair_sampling._core.stored import publish
from skfair_sampling.classifiers._blind import Blindfold, GroupModel
from skfair_sampling.classifiers._criteria import KnownGroups
from skfair_sampling.classifiers._demv_cv import DEMVClassifierCV
from skfair_sampling.classifiers._each_label import KnownRowsClassifier
from skfair_sampling.classifiers._fair_rules import Decider
from skfair_sampling.classifiers._fair_threshold import FairThresholdClassifier
from skfair_sampling.classifiers._fitting import RelatedFolds
from skfair_sampling.classifiers._group_thresholds import Cutoffs, ModelDecisions, MostLikely
from skfair_sampling.classifiers._per_label import PerLabelThresholdClassifier
from skfair_sampling.classifiers._prices import Beliefs, Calibration, Prices
from skfair_sampling.classifiers._resampled import ResampledClassifier
from skfair_sampling.classifiers._thresholds import tune_thresholds

__all__ = [
    "DEMVClassifierCV",
    "FairThresholdClassifier",
    "PerLabelThresholdClassifier",
    "ResampledClassifier",
    "tune_thresholds",
]

_PARTS = [
    Beliefs,
    Blindfold,
    Calibration,
    Cutoffs,
    Decider,
    GroupModel,
    KnownGroups,
    KnownRowsClassifier,
    ModelDecisions,
    MostLikely,
    Prices,
    RelatedFolds,
]
_GONE = [
    *("_sensitive", "_tune", "_rules"),
    *("_rules.beliefs", "_rules.cutoffs", "_rules.decider", "_rules.path", "_rules.prices"),
]
publish(__name__, *_PARTS, formerly=_GONE)

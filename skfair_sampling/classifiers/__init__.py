"""Classifiers that wrap another one, and thresholds for any model's scores."""

from skfair_sampling._core.stored import publish
from skfair_sampling.classifiers._demv.classifier import DEMVClassifierCV
from skfair_sampling.classifiers._each_label import KnownRowsClassifier
from skfair_sampling.classifiers._fair.blindfold import Blindfold
from skfair_sampling.classifiers._fair.classifier import FairThresholdClassifier
from skfair_sampling.classifiers._fair.group_model import GroupModel
from skfair_sampling.classifiers._fair.rules.beliefs import Beliefs, Calibration
from skfair_sampling.classifiers._fair.rules.cutoffs import Cutoffs
from skfair_sampling.classifiers._fair.rules.decider import Decider
from skfair_sampling.classifiers._fair.rules.prices import Prices
from skfair_sampling.classifiers._fair.rules.untreated import ModelDecisions, MostLikely
from skfair_sampling.classifiers._fitting import RelatedFolds
from skfair_sampling.classifiers._parity.known_groups import KnownGroups
from skfair_sampling.classifiers._per_label import PerLabelThresholdClassifier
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
    *("_blind", "_demv_cv", "_fair_threshold", "_sensitive", "_tune", "_rules"),
    *("_rules.beliefs", "_rules.cutoffs", "_rules.decider", "_rules.path", "_rules.prices"),
]
publish(__name__, *_PARTS, formerly=_GONE)

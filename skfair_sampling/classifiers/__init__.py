"""Classifiers that wrap another one, and thresholds for any model's scores."""

from skfair_sampling.classifiers._demv_cv import DEMVClassifierCV
from skfair_sampling.classifiers._fair_threshold import FairThresholdClassifier
from skfair_sampling.classifiers._per_label import PerLabelThresholdClassifier
from skfair_sampling.classifiers._resampled import ResampledClassifier
from skfair_sampling.classifiers._tune import tune_thresholds

__all__ = [
    "DEMVClassifierCV",
    "FairThresholdClassifier",
    "PerLabelThresholdClassifier",
    "ResampledClassifier",
    "tune_thresholds",
]

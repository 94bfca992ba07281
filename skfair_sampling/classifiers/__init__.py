"""Classifiers that wrap another one."""

from skfair_sampling.classifiers._demv_cv import DEMVClassifierCV
from skfair_sampling.classifiers._per_label import PerLabelThresholdClassifier
from skfair_sampling.classifiers._resampled import ResampledClassifier

__all__ = ["DEMVClassifierCV", "PerLabelThresholdClassifier", "ResampledClassifier"]

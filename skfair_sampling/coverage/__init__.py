"""Fairer Coverage, after Dantas et al."""

from skfair_sampling._core.stored import publish
from skfair_sampling.coverage._cover import fairer_cover
from skfair_sampling.coverage._priorities import herding, typicality
from skfair_sampling.coverage._result import CoverageResult
from skfair_sampling.coverage._sampler import FairerCoverageSampler

__all__ = ["CoverageResult", "FairerCoverageSampler", "fairer_cover", "herding", "typicality"]

publish(__name__)

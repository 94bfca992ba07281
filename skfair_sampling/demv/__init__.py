"""The Debiaser for Multiple Variables of d'Aloisio et al."""

from skfair_sampling._core.stored import publish
from skfair_sampling.demv._sampler import DEMVSampler

__all__ = ["DEMVSampler"]

publish(__name__)

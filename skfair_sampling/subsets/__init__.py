"""Choose the rows that train the best model."""

from skfair_sampling._core.stored import publish
from skfair_sampling.subsets._sampler import HerdingSampler

__all__ = ["HerdingSampler"]

publish(__name__)

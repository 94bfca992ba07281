"""Choose the rows that train the best model."""

from skfair_sampling.subsets._sampler import HerdingSampler

__all__ = ["HerdingSampler"]

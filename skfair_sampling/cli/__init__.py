"""The ``skfair-sampling`` command. Nothing heavy loads until its arguments are read."""

from skfair_sampling.cli._main import main

__all__ = ["main"]

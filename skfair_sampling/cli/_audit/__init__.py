"""The command `audit`."""

from skfair_sampling.cli._audit._command import run

__all__ = ["run"]

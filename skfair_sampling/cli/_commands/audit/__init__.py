"""The command `audit`."""

from skfair_sampling.cli._commands.audit.command import run

__all__ = ["run"]

"""Warnings and errors that can be filtered or caught by class."""

import re

__all__ = [
    "EmptyCellWarning",
    "InfeasibleCoverageError",
    "InputError",
    "InputTypeError",
    "ParityWarning",
    "SmallGroupsWarning",
    "SolverWarning",
    "SplitWarning",
    "UncoveredLabelWarning",
    "UntunedThresholdWarning",
    "WorkLimitError",
]

# A message marks what a command would call otherwise with backticks: an argument as `k`, one with
# its value as `k='min'`, and a row as `row 12`. A user's own text stands in quotes, and is no mark.
_MARK = re.compile(
    r"""(?<!['"])`(?:row (?P<row>\d+)[^`]*|(?P<name>\w+)(?:=(?P<value>[^`]+)|\[[^`]+\])?)`"""
)


def _unmarked(message: str) -> str:
    """Return a message as Python shows it."""
    return _MARK.sub(lambda mark: mark[0][1:-1], message)


class UncoveredLabelWarning(UserWarning):
    """The chosen rows hold no example of a label that the data has."""


class EmptyCellWarning(UserWarning):
    """A sensitive group has no row of some class or label, so no sampler can supply one."""


class SmallGroupsWarning(UserWarning):
    """There is only one sensitive group, or most hold a row or two: too few to balance."""


class UntunedThresholdWarning(UserWarning):
    """A label's threshold could not be tuned, or is so low that it flags every row."""


class ParityWarning(UserWarning):
    """Tuning stopped short of parity, or of the target that was set."""


class SolverWarning(UserWarning):
    """The exact stage of the solver failed, so the rows are the best found without it."""


class SplitWarning(UserWarning):
    """A split could not give every part each label, or its size."""


class InputError(ValueError):
    """The package refused an argument or a file. The message names the cause and a way out.

    Parameters
    ----------
    cause : str
        What is wrong, with any advice that suits both Python and the command line.
    in_python, on_command_line : str, default=""
        The end of the message, where the way out differs by more than the names of arguments.
    """

    def __init__(self, cause: str, *, in_python: str = "", on_command_line: str = "") -> None:
        super().__init__(_unmarked(f"{cause} {in_python}".rstrip()))
        self.cause, self.in_python, self.on_command_line = cause, in_python, on_command_line


class InputTypeError(InputError, TypeError):
    """The package refused an argument for its type."""


class InfeasibleCoverageError(InputError):
    """No choice of ``k`` rows or subsets can cover ``s`` elements."""


class WorkLimitError(RuntimeError):
    """The search ran out of work before it found a cover or ruled one out."""

    def __init__(self, cause: str) -> None:
        super().__init__(_unmarked(cause))
        self.cause = cause

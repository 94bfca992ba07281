"""Warnings and errors that can be filtered or caught by class."""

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
    """The package refused an argument or a file. The message names the cause and a way out."""


class InputTypeError(InputError, TypeError):
    """The package refused an argument for its type."""


class InfeasibleCoverageError(InputError):
    """No choice of ``k`` rows or subsets can cover ``s`` elements."""


class WorkLimitError(RuntimeError):
    """The search ran out of work before it found a cover or ruled one out."""

"""Warnings and errors that can be filtered or caught by class."""

__all__ = [
    "EmptyCellWarning",
    "InfeasibleCoverageError",
    "ParityWarning",
    "SmallGroupsWarning",
    "UncoveredLabelWarning",
    "UntunedThresholdWarning",
    "WorkLimitError",
]


class UncoveredLabelWarning(UserWarning):
    """The chosen rows hold no example of a label that the data has."""


class EmptyCellWarning(UserWarning):
    """A group has no row of some class, so DEMV cannot fill that cell."""


class SmallGroupsWarning(UserWarning):
    """Most sensitive groups hold a row or two, which is too few to balance."""


class UntunedThresholdWarning(UserWarning):
    """A label has no positive validation row, so it keeps the default threshold."""


class ParityWarning(UserWarning):
    """Tuning stopped short of parity."""


class InfeasibleCoverageError(ValueError):
    """No choice of ``k`` rows or subsets can cover ``s`` elements."""


class WorkLimitError(RuntimeError):
    """The search ran out of work before it found a cover or ruled one out."""

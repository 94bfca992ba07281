"""Splits that stratify every label, and keep related rows together."""

from skfair_sampling._core.stored import publish
from skfair_sampling.model_selection._result import SplitResult
from skfair_sampling.model_selection._split import stratified_split
from skfair_sampling.model_selection._splitters import (
    MultilabelStratifiedGroupKFold,
    MultilabelStratifiedKFold,
    MultilabelStratifiedShuffleSplit,
)

__all__ = [
    "MultilabelStratifiedGroupKFold",
    "MultilabelStratifiedKFold",
    "MultilabelStratifiedShuffleSplit",
    "SplitResult",
    "stratified_split",
]

publish(__name__)

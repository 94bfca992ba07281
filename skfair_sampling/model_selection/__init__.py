"""Splits that stratify every label, and keep related rows together."""

from skfair_sampling._core.stored import publish
from skfair_sampling.model_selection._linking import related_rows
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
    "related_rows",
    "stratified_split",
]

publish(__name__)

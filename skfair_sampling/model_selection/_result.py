"""The record of a split."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.files import PathLike
from skfair_sampling._core.stored import Stored
from skfair_sampling._report.page import Settings
from skfair_sampling.model_selection._report import write_split

_LABELS_PRINTED = 20
_LONGEST_NAME = 32


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class SplitResult(Stored):
    """The parts of a split, and how near to exact they are.

    A count is *exact* if it is the floor or the ceiling of its ideal, which is the part's
    share of that label's rows.

    Attributes
    ----------
    indices : tuple of ndarray
        For each part, the ascending positions of its rows.
    parts : ndarray of shape (n_rows,)
        Each row's part, from 0, as ``fixed`` takes it.
    label_counts : ndarray of shape (n_parts, n_labels)
        The rows of each label in each part, or its objects if y counts them.
    deviation : int
        The sum, over parts and labels, of the rows by which a count is not exact. With
        sensitive groups, the sum is over the (label, sensitive group) pairs too, and with
        unknown labels, over each label's known rows, of which equal sets count once.
    status : {"optimal", "feasible"}
        ``"optimal"`` only when it is proven that no split with the same fixed rows
        is better.
    labels : tuple
        The labels or classes, in the order of the counts.
    shares : tuple of float
        The share of the rows that each part was to get.
    sizes : tuple of int
        The rows that it got.
    n_groups : tuple of int, or None
        Its sets of related rows. None without ``groups``.
    shortfalls : tuple of str
        What could not be done, in the words of the warnings.
    label_rows : ndarray of shape (n_parts, n_labels), or None
        If y counts objects, the rows that have each label in each part.
    n_fixed : int
        The rows that were fixed, or are related to one that was.
    sensitive_names : tuple
        The names of the sensitive columns, with None for one that has no name.

    Examples
    --------
    >>> from skfair_sampling.model_selection import stratified_split
    >>> stratified_split(["cat"] * 8 + ["dog"] * 4, (0.75, 0.25), random_state=0)
    Split of 12 rows into 2 parts: deviation 0, optimal
    part  0  1
    rows  9  3
    cat   6  2
    dog   3  1
    """

    indices: tuple[IntArray, ...]
    label_counts: IntArray
    deviation: int
    status: Literal["optimal", "feasible"]
    labels: tuple[Any, ...]
    shares: tuple[float, ...]
    sizes: tuple[int, ...]
    n_groups: tuple[int, ...] | None
    shortfalls: tuple[str, ...]
    label_rows: IntArray | None = None
    n_fixed: int = 0
    sensitive_names: tuple[Any, ...] = ()

    @property
    def parts(self) -> IntArray:
        """Each row's part, from 0."""
        parts = np.empty(sum(self.sizes), dtype=np.intp)
        for part, rows in enumerate(self.indices):
            parts[rows] = part
        return parts

    def to_html(
        self,
        path: PathLike,
        title: str | None = None,
        *,
        names: Sequence[Any] | None = None,
        settings: Settings = (),
    ) -> None:
        """Write a report of the split as one page. It needs the extra ``plot``.

        Parameters
        ----------
        path : str or path
            The file to write.
        title : str, default=None
            The page's heading. None is "Split".
        names : sequence, default=None
            The names of the parts, such as ``("train", "test")``. None numbers them from 0.
        settings : sequence of (str, str), default=()
            More lines for the end of the page, such as ``[("Data", "loans.csv")]``.
        """
        write_split(self, path, "Split" if title is None else title, names, settings)

    def __repr__(self) -> str:
        table: list[tuple[str, Any]] = [("part", range(len(self.sizes))), ("rows", self.sizes)]
        if self.n_groups is not None:
            table.append(("groups", self.n_groups))
        # Of many labels, the rarest are the ones to check.
        rarest = np.argsort(self.label_counts.sum(axis=0), kind="stable")[:_LABELS_PRINTED]
        table += [(_name(self.labels[c]), self.label_counts[:, c]) for c in np.sort(rarest)]
        largest = max(*self.sizes, self.label_counts.max(initial=0))
        left, width = max(len(name) for name, _ in table), len(f"{largest:,}") + 2
        width = max(width, len(f"{len(self.sizes) - 1:,}") + 2)
        lines = [
            f"Split of {sum(self.sizes):,} rows into {len(self.sizes)} parts: "
            f"deviation {self.deviation:,}, {self.status}",
            *(name.ljust(left) + "".join(f"{n:{width},}" for n in row) for name, row in table),
        ]
        if self.label_rows is not None:
            lines.append("The labels count objects, of which a row may have several.")
        if len(rarest) < len(self.labels):
            lines.append(f"These are the {len(rarest)} rarest of {len(self.labels):,} labels.")
        return "\n".join([*lines, *self.shortfalls])


def _name(label: Any) -> str:
    text = " ".join(label.split()) if isinstance(label, str) else f"label {label}"
    return text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 3] + "..."

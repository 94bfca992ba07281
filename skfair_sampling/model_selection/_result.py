"""The result of a split, as it prints and as a report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.files import PathLike
from skfair_sampling._core.stored import Stored
from skfair_sampling._report.displays import SplitDisplay
from skfair_sampling._report.page import Figure, Section, Settings, write_report
from skfair_sampling._report.text import column_text, joined, plural, text_of
from skfair_sampling.exceptions import InputError

_LABELS_PRINTED = 20
_METHOD = (
    "The aims come in this order. Fixed rows stay where they are, and related rows stay together. "
    "Each label reaches every part if it can, the largest parts first. Sizes and label counts are "
    "exact.",
    "A search settles how many rows, or sets of related rows, of each kind go to each part. Which "
    "ones go is left to chance, and a seed repeats it.",
    "The split knows only the columns that it was given. It does not find duplicates, nor keep "
    "earlier rows apart from later ones.",
)
_MEANINGS = {
    "exact": "A count is exact if it is the part's share of that label, rounded up or down.",
    "deviation": "By how much counts are not exact, summed over all parts and labels, and over "
    "the pairs of a label and a sensitive group.",
    "status": '"optimal" only if it is proven that no split is better.',
}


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
        sensitive groups, the sum is over the (label, sensitive group) pairs too.
    status : {"optimal", "feasible"}
        ``"optimal"`` only when it is proven that no split with the same fixed rows
        is better in reaching every part with each label, in its sizes and in its deviation.
    labels : tuple
        The labels, classes or bands, in the order of the counts. Those of several columns
        are named as in ``"grade=a"``.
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
        n_parts = len(self.sizes)
        given = range(n_parts) if names is None else names
        names = [_name(name, "part") for name in given]
        if not len(set(names) - {"label", "total"}) == len(names) == n_parts:
            raise InputError(
                f"names must be {n_parts} different names, other than 'label' and 'total'; got "
                f"{names}."
            )
        noun = "row" if self.label_rows is None else "object"
        plot = SplitDisplay(self.labels, self.label_counts, self.shares, names)
        parts = {"part": names, "share": [f"{s:.1%}" for s in self.shares], "rows": self.sizes}
        if self.n_groups is not None:
            parts["sets of related rows"] = self.n_groups
        order = np.argsort(-self.label_counts.sum(axis=0), kind="stable")

        def by_label(counts: Any) -> dict[str, Any]:
            table = {"label": [self.labels[c] for c in order], "total": counts.sum(axis=0)[order]}
            return table | dict(zip(names, counts[:, order], strict=True))

        sections = [
            Section("Findings", "", points=list(self._findings(names, noun))),
            Section(
                "Labels by part",
                "A line is the share that a part was to get, and a point what it got of one label.",
                figures=[Figure(f"Share of each label's {noun}s", [plot])],
            ),
            Section(
                "Tables", f"The deviation is {self.deviation:,}, and the status {self.status}."
            ),
            Section("Parts", "", parts, level=3),
            Section(f"{noun.title()}s of each label", "", by_label(self.label_counts), level=3),
        ]
        if self.label_rows is not None:
            sections.append(Section("Rows of each label", "", by_label(self.label_rows), level=3))
        sections.append(Section("Method and limits", "", points=_METHOD))
        write_report(path, title or "Split", sections, _MEANINGS, settings)

    def _findings(self, names: list[str], noun: str) -> Iterator[str]:
        """Say what the split achieved. `names` are the parts', and a label counts `noun`s."""
        n_rows = sum(self.sizes)
        sizes = [
            f"{name} ({size:,}, or {size / n_rows:.1%})"
            for name, size in zip(names, self.sizes, strict=True)
        ]
        yield f"The {n_rows:,} rows are divided into {joined(sizes)}."
        if self.n_fixed:
            yield (
                f"The parts of {plural(self.n_fixed, 'row')} were fixed, for themselves or for a "
                f"related row. That left {n_rows - self.n_fixed:,} to place."
            )
        yield from self._exactness(names, noun)
        yield from self.shortfalls
        if self.n_groups is None:
            yield (
                "Rows are taken to be unrelated. If several come from one person or source, say "
                "which with groups, or a model will be tested on what it has seen."
            )
        elif sum(self.n_groups) < n_rows:
            yield f"Each of the {sum(self.n_groups):,} sets of related rows is in one part only."

    def _exactness(self, names: list[str], noun: str) -> Iterator[str]:
        within = ""
        if None in self.sensitive_names:
            within = ", also within each sensitive group"
        elif self.sensitive_names:
            columns = joined([column_text(name) for name in self.sensitive_names])
            within = f", also within each group of {columns}"
        if not self.deviation:
            yield f"Each part has its share of every label, to the {noun}{within}."
            return
        proof = "No split does better" if self.status == "optimal" else "A better split may exist"
        yield (
            f"The label counts are {plural(self.deviation, noun)} away from their shares in "
            f"all{within}. {proof}."
        )
        ideal = np.outer(self.shares, self.label_counts.sum(axis=0))
        distance = np.abs(self.label_counts - ideal)
        part, label = np.unravel_index(distance.argmax(), distance.shape)
        if distance[part, label] >= 1:
            got = plural(int(self.label_counts[part, label]), noun)
            yield (
                f"The furthest is the label {text_of(self.labels[label], 60)} in {names[part]}, "
                f"with {got} for a share of {ideal[part, label]:,.1f}."
            )

    def __repr__(self) -> str:
        table: list[tuple[str, Any]] = [("part", range(len(self.sizes))), ("rows", self.sizes)]
        if self.n_groups is not None:
            table.append(("groups", self.n_groups))
        # Of many labels, the rarest are the ones to check.
        rarest = np.argsort(self.label_counts.sum(axis=0), kind="stable")[:_LABELS_PRINTED]
        table += [
            (_name(self.labels[c], "label"), self.label_counts[:, c]) for c in np.sort(rarest)
        ]
        largest = max(*self.sizes, self.label_counts.max(initial=0), len(self.sizes) - 1)
        left, width = max(len(name) for name, _ in table), len(f"{largest:,}") + 2
        lines = [
            f"Split of {sum(self.sizes):,} rows into {len(self.sizes)} parts: "
            f"deviation {self.deviation:,}, {self.status}",
            *(name.ljust(left) + "".join(f"{n:{width},}" for n in row) for name, row in table),
        ]
        if self.label_rows is not None:
            lines.append("The labels count objects. If they are classes, make them categorical.")
        if len(rarest) < len(self.labels):
            lines.append(f"These are the {len(rarest)} rarest of {len(self.labels):,} labels.")
        return "\n".join([*lines, *self.shortfalls])


def _name(value: Any, noun: str) -> str:
    """Name a label or a part, which may have only a number."""
    return text_of(value) if isinstance(value, str) else f"{noun} {value}"

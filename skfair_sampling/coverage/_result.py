"""What a choice of rows achieves: the figures, and the report in words."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.parameters import is_int
from skfair_sampling._report.displays import LabelCountsDisplay
from skfair_sampling._report.page import Figure, Reported, Section, Settings, cell_text
from skfair_sampling._report.text import group_text, joined, meaning_of, plural, text_of
from skfair_sampling._solver.problem import StoppedBy

_AIMS = {
    "unfairness": "to make the label counts as equal as possible (Dantas and others, 2023)",
    "proportional": "to lift the rare labels without throwing the common ones away",
    "representative": "to stay as near as possible to the input's own mix of label sets",
}
_FIGURES = ("status", "unfairness", "objective_value", "bound", "gap")


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class CoverageResult(Reported):
    """What a choice of rows achieves, and how far from the best it can be.

    Printing it gives the :attr:`findings`, and :meth:`to_html` writes a report with a plot.

    Attributes
    ----------
    status : {"optimal", "feasible"}
        ``"optimal"`` only when it is proven that no choice is better. For the
        objectives that are not whole numbers, proofs hold to one part in 10**9.
    objective_value : float
        The value that was minimised. For the paper's objective it is `unfairness`, and
        with ``k="min"`` the number of rows.
    bound : float
        No choice has a lower objective value.
    gap : float
        ``(objective_value - bound) / abs(objective_value)``, or 0 if they are equal. It is
        100% whenever the bound is 0, however even the counts are, so see :attr:`gap_per_pair`.
    unfairness : int
        The sum of ``|X_c - X_d|`` over pairs of the labels that the data has. With
        groups, it is over pairs of the (label, group) counts.
    label_counts : ndarray of shape (n_labels,)
        Chosen rows of each label. In :func:`fairer_cover`, covered elements.
    available_counts : ndarray of shape (n_labels,)
        The same counts in the whole input.
    labels : tuple
        The labels, classes or colours, in the order of the counts.
    group_counts : dict of ndarray
        For each group, its part of `label_counts`. Empty without groups.
    indices : ndarray or None
        Ascending positions of the chosen rows or subsets. None for Dask input.
    stopped_by : {"work_limit", "time_limit", "precision", "solver_error"} or None
        What ended the search before a proof: a limit; counts too large for the exact
        stage to vouch for; or a failure of that stage, which also warns.
    n_rows, available_rows : int or None
        How many rows were chosen, and how many the input has. These and the fields below
        are None where subsets share elements, and in results stored by version 1.0.
    unlabelled_rows, available_unlabelled_rows : int or None
        How many of each are known to have no label.
    labels_per_row, available_labels_per_row : float or None
        The mean number of labels that they have.
    n_pairs : int or None
        How many pairs `unfairness` adds up. None in results stored before version 3.0.
    settings : dict
        What the sampler was asked for, as :meth:`to_html` states it. Empty for
        :func:`fairer_cover`, and in results stored before version 2.0.

    Examples
    --------
    >>> from skfair_sampling import FairerCoverageSampler
    >>> y = ["a", "a", "a", "b"]
    >>> result = FairerCoverageSampler(k=3).fit(y, y).result_
    >>> result.status, result.unfairness, result.label_counts
    ('optimal', 1, array([2, 1]))
    """

    status: Literal["optimal", "feasible"]
    objective_value: float
    bound: float
    gap: float = field(init=False)
    unfairness: int
    label_counts: IntArray
    available_counts: IntArray
    labels: tuple[Any, ...]
    group_counts: dict[Any, IntArray] = field(default_factory=dict)
    indices: IntArray | None = None
    stopped_by: StoppedBy | None = None
    n_rows: int | None = None
    available_rows: int | None = None
    unlabelled_rows: int | None = None
    available_unlabelled_rows: int | None = None
    labels_per_row: float | None = field(default=None, init=False)
    available_labels_per_row: float | None = field(default=None, init=False)
    n_pairs: int | None = None
    settings: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        distance = self.objective_value - self.bound
        gap = distance / abs(self.objective_value) if distance else 0.0
        object.__setattr__(self, "gap", gap)
        for name, counts, n_rows in (
            ("labels_per_row", self.label_counts, self.n_rows),
            ("available_labels_per_row", self.available_counts, self.available_rows),
        ):
            object.__setattr__(self, name, int(counts.sum()) / n_rows if n_rows else None)
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                frozen = value.view()
                frozen.flags.writeable = False
                object.__setattr__(self, name, frozen)

    @property
    def gap_per_pair(self) -> float | None:
        """How much nearer the best choice could bring two counts, on average, in rows.

        It is ``(unfairness - bound) / n_pairs``, or None if unfairness was not the aim.
        """
        aim = self.settings.get("objective", "unfairness")
        if self.n_pairs is None or aim != "unfairness" or self.settings.get("k") == "min":
            return None
        return (self.unfairness - self.bound) / max(self.n_pairs, 1)

    @property
    def findings(self) -> list[str]:
        """The result in sentences: the counts after and before, and how near the best they are."""
        return [*self._counts_in_words(), self._proof_in_words(), *self._mix_in_words()]

    def _summary(self) -> list[Section]:
        return [Section("Selection", "", points=self.findings)]

    def _page(self) -> tuple[str, list[Section], Mapping[str, str], Settings]:
        order = np.argsort(-self.available_counts, kind="stable")
        before, after = self.available_counts[order], self.label_counts[order]
        names = {"label": [self.labels[label] for label in order]}
        shares = [f"{new / old:.1%}" if old else "" for old, new in zip(before, after, strict=True)]
        table = names | {"before": before, "after": after, "after, as a share": shares}
        plot = LabelCountsDisplay(self.labels, self.available_counts, self.label_counts)
        sections = [
            Section("Findings", "", points=self.findings),
            Section("Before and after", "", figures=[Figure("Rows of each label", [plot])]),
            Section("Tables", "A row counts for each label that it has.", table),
        ]
        if by_group := {group: counts[order] for group, counts in self._by_group().items()}:
            sections.append(Section("Chosen rows by group", "", names | by_group, level=3))
        figures = {name.replace("_", " "): cell_text(getattr(self, name)) for name in _FIGURES}
        figures["gap"] = f"{100 * self.gap:.2g}%"
        table = {"figure": list(figures), "value": list(figures.values())}
        sections.append(Section("Figures", "", table, level=3))
        if self.settings:
            sections.append(Section("Method and limits", "", points=list(_method(self.settings))))
        meanings = {name: meaning_of(name) for name in _FIGURES if name != "objective_value"}
        meanings["objective value"] = "What the search made as small as it could."
        return "Selection", sections, meanings, ()

    def _by_group(self) -> dict[str, IntArray]:
        columns = self.settings.get("sensitive_names", ["group"])
        return {group_text(columns, group): counts for group, counts in self.group_counts.items()}

    def _name(self, label: Any) -> str:
        name = self.labels[label]
        return text_of(name, 60) if isinstance(name, str) else f"label {text_of(name, 60)}"

    def _counts_in_words(self) -> Iterator[str]:
        before, after = self.available_counts, self.label_counts
        present = np.argsort(-before, kind="stable")[: np.count_nonzero(before)]
        noun = "element" if self.n_rows is None else "row"

        def spread(counts: IntArray) -> str:
            low, high = (present[pick(counts[present])] for pick in (np.argmin, np.argmax))
            if counts[low] == counts[high]:
                return f"every label has {plural(int(counts[low]), noun)}"
            return (
                f"the labels have from {plural(int(counts[low]), noun)} ({self._name(low)}) to "
                f"{counts[high]:,} ({self._name(high)})"
            )

        if self.n_rows is None:
            yield f"In the choice, {spread(after)}. In the input, {spread(before)}."
        else:
            yield (
                f"In the {plural(self.n_rows, 'chosen row')}, {spread(after)}. In the input's "
                f"{self.available_rows:,}, {spread(before)}."
            )
        if lost := [self._name(c) for c in present if not after[c]]:
            yield f"No chosen {noun} has {joined(lost)}."
        lacks = [
            f"{group} ({self._name(c)})"
            for group, counts in self._by_group().items()
            for c in present[counts[present] == 0]
        ]
        if lacks:
            yield f"Some groups have no chosen row of a label: {joined(lacks, between='; ')}."

    def _proof_in_words(self) -> str:
        wants_fewest = self.settings.get("k") == "min"
        if self.status == "optimal" and wants_fewest:
            return "It is proven that no fewer rows meet the limits."
        if self.status == "optimal":
            return "It is proven that no other choice of rows meets the aim better."
        if wants_fewest:
            text = f"No fewer than {plural(int(self.bound), 'row')} can meet the limits."
        elif self.gap_per_pair is not None and self.n_pairs:
            text = (
                f"Two counts differ by {self.unfairness / self.n_pairs:,.2f} "
                f"{'elements' if self.n_rows is None else 'rows'} on average, and no other choice "
                f"lowers that by more than {math.ceil(100 * self.gap_per_pair) / 100:,.2f}."
            )
        else:
            text = f"No other lowers its objective value by more than {100 * self.gap:.2g}%."
        if self.stopped_by in ("work_limit", "time_limit"):
            text += f" A larger {self.stopped_by.replace('_', ' ')} may narrow that."
        return f"This choice is not proven the best. {text}"

    def _mix_in_words(self) -> Iterator[str]:
        if self.n_rows is None or self.available_rows is None or self.unlabelled_rows is None:
            return
        yield (
            f"A chosen row has {self.labels_per_row:.2f} labels on average, against "
            f"{self.available_labels_per_row:.2f} in the input."
        )
        if self.available_unlabelled_rows:
            yield (
                f"Of the chosen rows, {self.unlabelled_rows / self.n_rows:.1%} have no label, "
                f"against {self.available_unlabelled_rows / self.available_rows:.1%}."
            )
        before, after = self.available_counts, self.label_counts
        spent = [
            self._name(c) for c in np.argsort(before, kind="stable") if after[c] == before[c] > 0
        ]
        if spent and self.n_rows < self.available_rows and self.settings.get("max_copies", 1) == 1:
            yield f"Every row of {joined(spent)} is taken, which leaves none for another subset."


def _method(settings: Mapping[str, Any]) -> Iterator[str]:
    aim = _AIMS[settings["objective"]]
    if settings["k"] == "min":
        aim = f"to take the fewest rows, and then {aim}"
    if settings["sensitive_names"]:
        aim += ", within each sensitive group"
    yield f"The aim was {aim}."
    if limits := list(_limits(settings)):
        yield f"The limits were {joined(limits, most=20, between='; ')}."
    if settings["random_share"]:
        share = settings["random_share"]
        yield f"{share:.0%} of the rows are a random draw, which the others balance."
    yield (
        "Rows with the same labels are interchangeable. A solver settles how many of each kind to "
        f"take, and they are then picked {'by priority' if settings['ranked'] else 'at random'}."
    )
    if settings["objective"] != "representative":
        yield (
            "Even counts favour rows with many labels, so they make a poor test set, and do not "
            "promise a better model. Check on test rows that were set aside before this choice."
        )


def _limits(settings: Mapping[str, Any]) -> Iterator[str]:
    def amount(count: Any) -> str:
        return plural(count, "row") if is_int(count) else f"{100 * count:g}% of the rows"

    if settings["s"]:
        yield f"at least {plural(settings['s'], 'label')} in all the rows together"
    for end, limit in (("at least", settings["min_count"]), ("at most", settings["max_count"])):
        if isinstance(limit, Mapping):
            for count in dict.fromkeys(limit.values()):
                labels = [text_of(label, 60) for label in limit if limit[label] == count]
                each = "each of " if len(labels) > 1 else ""
                yield f"{end} {amount(count)} of {each}{joined(labels)}"
        elif limit is not None:
            yield f"{end} {amount(limit)} of each label"
    if settings["unlabelled"] is not None:
        yield f"{amount(settings['unlabelled'])} with no label"
    if settings["max_per_group"] is not None:
        yield f"at most {amount(settings['max_per_group'])} of each set of related rows"
    if settings["max_copies"] > 1:
        yield f"no row more than {settings['max_copies']} times"
    if settings["n_kept"]:
        yield f"the {amount(settings['n_kept'])} that had to be kept"

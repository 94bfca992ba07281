"""Say what a split could not do."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import IntArray, tally
from skfair_sampling._core.messages import listed
from skfair_sampling._core.related import Related
from skfair_sampling.model_selection._problem import ROWS, SplitProblem

SIZE_TOLERANCE = 0.05  # whole groups seldom add up exactly, so a smaller miss is no news


def absent_labels(
    problem: SplitProblem, counts: IntArray, names: list[Any], unit: str
) -> Iterator[str]:
    """Name the labels that some part lacks. `unit` is what to call the units."""
    present = counts[problem.importance > 0, problem.labels] > 0
    n_parts = len(present)
    is_fixed = problem.fixed[problem.importance > 0, problem.labels] > 0
    too_rare = problem.holders[problem.labels] < (~is_fixed).sum(axis=0)
    if too_rare.any():
        cause = f"being in fewer than {n_parts} {unit}"
        if problem.fixed.any():
            cause = f"being in too few of the {unit} that are not fixed"
        yield (
            f"{too_rare.sum():,} of the labels cannot reach all {n_parts} parts, {cause}: "
            f"{_named(names, too_rare)}. A part that lacks a label cannot score it. Add such "
            "rows, drop or merge such labels, or use fewer parts."
        )
    missed = ~present.all(axis=0) & ~too_rare
    if missed.any():
        yield (
            f"{missed.sum():,} of the labels did not reach all {n_parts} parts: "
            f"{_named(names, missed)}. No split was found that spreads them without taking "
            "another label from a part. Drop or merge rare labels, or use fewer parts."
        )


def no_repeats() -> str:
    """Say that the ids relate no rows, which is what the wrong column does."""
    return (
        "No value of `groups` repeats, so no rows are kept together. If the id is "
        "part of a longer value, such as a path, take it out first: with pandas' str.extract, or "
        "on the command line with --group-pattern."
    )


def large_groups(problem: SplitProblem, related: Related, part_of_group: IntArray) -> Iterator[str]:
    """Name the worst of the groups that alone have more rows than their part should."""
    sizes = tally(related.codes, len(related.names))
    room = problem.exact[1][part_of_group, ROWS]
    if n_too_large := np.count_nonzero(sizes > room):
        worst = int(np.argmax(sizes - room))
        first = related.row_name(int(np.argmax(related.codes == worst)))
        also = f" In all, {n_too_large:,} sets are too large." if n_too_large > 1 else ""
        yield (
            f"The set of related rows that begins with {first} is too large for its part: it has "
            f"{sizes[worst]:,} rows, and the part should have {room[worst]:,}.{also} Use fewer or "
            "larger parts, or drop some of its rows."
        )


def wrong_sizes(problem: SplitProblem, counts: IntArray) -> Iterator[str]:
    """Give the parts' sizes, if they are not those asked for."""
    ideal = np.array([float(share) for share in problem.shares]) * problem.totals[ROWS]
    tolerance = SIZE_TOLERANCE * ideal if problem.is_grouped else 0
    if not (problem.outside(counts)[:, ROWS] > tolerance).any():
        return
    if (problem.fixed > problem.exact[1])[:, ROWS].any():
        cause = "a part has more fixed rows than that. Add rows, or ask for other sizes."
    else:
        first = "keeping related rows together and " if problem.is_grouped else ""
        cause = (
            f"{first}bringing each label to every part comes first. Use fewer parts or more "
            "equal ones, or drop the rarest labels."
        )
    yield (
        f"The parts have {listed(counts[:, ROWS].tolist())} rows, where about "
        f"{listed([round(size) for size in ideal])} were asked for, because {cause}"
    )


def _named(names: list[Any], marked: Any) -> str:
    return listed([names[label] for label in np.flatnonzero(marked)])

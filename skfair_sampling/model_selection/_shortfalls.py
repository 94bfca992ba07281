"""Say what a split could not do."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import IntArray, tally
from skfair_sampling._core.inputs.related import Related
from skfair_sampling._core.wording import listed
from skfair_sampling.model_selection._problem import ROWS, Problem

SIZE_TOLERANCE = 0.05  # whole groups seldom add up exactly, so a smaller miss is no news


def absent_labels(problem: Problem, counts: IntArray, names: list[Any], unit: str) -> Iterator[str]:
    """Name the labels that some part lacks. `unit` is "rows" or "groups"."""
    present = counts[problem.importance > 0, problem.labels] > 0
    n_parts = len(present)
    too_rare = problem.holders[problem.labels] < n_parts
    if too_rare.any():
        yield (
            f"{too_rare.sum():,} of the labels cannot reach all {n_parts} parts, being in "
            f"fewer than {n_parts} {unit}: {_named(names, too_rare)}. A part that lacks a "
            "label cannot score it. Drop or merge such labels, or use fewer parts."
        )
    missed = ~present.all(axis=0) & ~too_rare
    if missed.any():
        yield (
            f"{missed.sum():,} of the labels did not reach all {n_parts} parts: "
            f"{_named(names, missed)}. No split was found that spreads them without taking "
            "another label from a part. Drop or merge rare labels, or use fewer parts."
        )


def large_groups(problem: Problem, related: Related, part_of_group: IntArray) -> Iterator[str]:
    """Name the groups that alone have more rows than their part should."""
    sizes = tally(related.codes, len(related.names))
    room = problem.exact[1][part_of_group, ROWS]
    too_large = np.flatnonzero(sizes > room)
    if len(too_large):
        worst, *others = too_large[np.argsort((room - sizes)[too_large], kind="stable")]
        also = f" Also too large: {listed([related.names[g] for g in others])}." if others else ""
        yield (
            f"Group {related.names[worst]!r} is too large for its part: it has "
            f"{sizes[worst]:,} rows, and part {part_of_group[worst]} should have "
            f"{room[worst]:,}.{also} Use fewer or larger parts, or drop some of its rows."
        )


def wrong_sizes(problem: Problem, counts: IntArray) -> Iterator[str]:
    """Give the parts' sizes, if they are not those asked for."""
    ideal = np.array([float(share) for share in problem.shares]) * problem.totals[ROWS]
    grouped = problem.largest[ROWS] > 1
    if (problem.outside(counts)[:, ROWS] > grouped * SIZE_TOLERANCE * ideal).any():
        first = "keeping groups whole and " if grouped else ""
        yield (
            f"The parts have {listed(counts[:, ROWS].tolist())} rows, where about "
            f"{listed([round(size) for size in ideal])} were asked for, because {first}"
            "bringing each label to every part comes first. Use fewer parts or more equal "
            "ones, or drop the rarest labels."
        )


def _named(names: list[Any], marked: Any) -> str:
    return listed([names[label] for label in np.flatnonzero(marked)])

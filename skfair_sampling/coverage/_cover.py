"""The paper's general problem, on subsets of any hashable elements."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.cells import count_cells, draw_rows
from skfair_sampling._core.parameters import check_number
from skfair_sampling._solver.budget import Budget
from skfair_sampling.coverage._overlap import Family, solve_cover
from skfair_sampling.coverage._plan import MAX_LABELS, Request, plan_coverage
from skfair_sampling.coverage._result import CoverageResult
from skfair_sampling.exceptions import InputError, InputTypeError


def fairer_cover(
    subsets: Iterable[Iterable[Hashable]],
    colors: Mapping[Any, Hashable],
    k: int,
    s: int,
    *,
    work_limit: float = 1.0,
    time_limit: float | None = None,
    verbose: bool = False,
) -> CoverageResult:
    """Choose k subsets that cover at least s elements, as evenly by colour as can be.

    This is the Fairer Coverage problem in full: subsets may share elements, and a
    covered element counts once. A colour that no subset reaches is left out of the
    objective. The answer involves no random draw.

    Parameters
    ----------
    subsets : sequence of collections
        The elements of each subset, which are any hashable values.
    colors : mapping
        The colour of each element, also any hashable value.
    k : int
        The number of subsets to choose.
    s : int
        The fewest elements to cover.
    work_limit : float, default=1.0
        Scales the limits on swaps and on nodes.
    time_limit : float, default=None
        Seconds after which the best cover so far is returned.
    verbose : bool, default=False
        Whether to print progress to standard error.

    Returns
    -------
    CoverageResult
        Its ``indices`` are the chosen subsets, and its ``labels`` are the colours, in
        the order in which `colors` first has them.

    Raises
    ------
    InfeasibleCoverageError
        If no k subsets cover s elements.
    WorkLimitError
        If a limit ended the search before it found such a cover or ruled one out.

    Examples
    --------
    >>> from skfair_sampling import fairer_cover
    >>> colors = {1: "red", 2: "red", 3: "red", 4: "blue", 5: "blue"}
    >>> result = fairer_cover([{1, 2, 3}, {1, 4}, {1, 2, 4, 5}], colors, k=2, s=4)
    >>> result.indices, result.label_counts, result.status
    (array([1, 2]), array([2, 2]), 'optimal')
    """
    budget = Budget(work_limit, time_limit, verbose)
    family, names, reached = _read_family(subsets, colors)
    check_number("k", k, 1, family.members.shape[0], integer=True)
    check_number("s", s, 0, integer=True)
    rows = family.members @ family.palette
    disjoint = family.members.nnz == len(family.color)
    if disjoint and rows.nnz == family.members.nnz and rows.shape[1] > 1 and s != 1:
        # No shared element and no repeated colour: this is a multi-label data set.
        cells, codes = count_cells(rows, [])
        rng = np.random.default_rng(0)
        plan = plan_coverage(cells, Request(k, s), budget, rng)
        result = replace(plan.result, indices=draw_rows(codes, cells.sizes, plan.quotas, rng))
    else:
        result = solve_cover(family, int(k), int(s), budget)
    counts = np.zeros((2, len(names)), dtype=np.int64)
    counts[:, reached] = result.label_counts, result.available_counts
    return replace(result, labels=names, label_counts=counts[0], available_counts=counts[1])


def _read_family(subsets: Any, colors: Any) -> tuple[Family, tuple[Any, ...], IntArray]:
    """Return the family in numbers, the colours, and which of them it reaches."""
    if not hasattr(colors, "items") or isinstance(subsets, Mapping):
        raise InputTypeError(
            "subsets must be a sequence and colors a mapping from element to colour; "
            f"got {type(subsets).__name__} and {type(colors).__name__}. Convert them "
            "with list() and dict()."
        )
    # Numbers follow `colors`, since the order within a set changes between runs.
    codes: dict[Any, int] = {}
    numbers = {element: i for i, (element, _) in enumerate(colors.items())}
    color = [codes.setdefault(name, len(codes)) for _, name in colors.items()]
    flat: list[int] = []
    ends = [0]
    for position, subset in enumerate(subsets):
        try:
            flat += sorted({numbers[element] for element in subset})
        except KeyError as error:
            raise InputError(
                f"Subset {position} holds {error.args[0]!r}, which has no colour. Add it to colors."
            ) from None
        except TypeError as error:
            raise InputTypeError(
                f"Subset {position} must be a collection of hashable elements: {error}."
            ) from None
        ends.append(len(flat))
    if not flat:
        raise InputError("subsets holds no element, so there is nothing to cover.")
    used, elements = np.unique(flat, return_inverse=True)
    reached, element_color = np.unique(np.array(color)[used], return_inverse=True)
    if len(reached) > MAX_LABELS:
        raise InputError(
            f"The subsets have {len(reached):,} colours, which is over the limit of "
            f"{MAX_LABELS:,}. Drop or merge the rarest."
        )
    members = sparse.csr_array((np.ones(len(flat), dtype=np.int64), elements, ends))
    return Family(members, element_color), tuple(codes), reached

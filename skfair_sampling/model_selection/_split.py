"""Count, plan and draw a split."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import IntArray, tally
from skfair_sampling._core.inputs.alignment import check_index_order
from skfair_sampling._core.inputs.containers import count_rows, is_dask
from skfair_sampling._core.inputs.parameters import make_rng
from skfair_sampling._core.inputs.related import read_related
from skfair_sampling._core.inputs.sensitive import read_groups, split_features
from skfair_sampling._core.outcomes.labels import Labels, read_labels
from skfair_sampling._core.warn import warn
from skfair_sampling.exceptions import InputError, InputTypeError, SplitWarning
from skfair_sampling.model_selection import _shortfalls
from skfair_sampling.model_selection._count import count_units
from skfair_sampling.model_selection._plan import plan_split
from skfair_sampling.model_selection._problem import ROWS, Problem
from skfair_sampling.model_selection._result import SplitResult
from skfair_sampling.model_selection._sizes import as_fraction, read_sizes

MAX_COUNTS = 10_000_000  # parts times labels and pairs
MAX_QUOTAS = 200_000_000  # parts times kinds of row or group


def stratified_split(
    y: Any,
    sizes: Any,
    *,
    groups: Any = None,
    sensitive_features: Any = None,
    random_state: Any = None,
) -> SplitResult:
    """Split rows into parts that each get their share of every label.

    The aims, in order, are these. Related rows stay together. Each label reaches every
    part if it can, the largest parts first. Sizes and label counts are *exact*: the floor
    or the ceiling of the part's share. Last, each part gets its share of the groups.

    Parameters
    ----------
    y : array-like or sparse matrix of shape (n_rows, n_labels) or (n_rows,)
        A 0/1 matrix of labels, a list of labels for each row, or a vector of classes.
    sizes : sequence of float or of int
        The size of each part: shares that add up to 1, or rows that add up to n_rows.
    groups : array-like of shape (n_rows,), default=None
        Rows with the same value, such as one patient's images, go to the same part.
    sensitive_features : array-like of shape (n_rows,) or (n_rows, n_columns), default=None
        The values that form sensitive groups, such as sex. The (label, sensitive group)
        pairs are then stratified as well as the labels.
    random_state : int, RandomState instance or None, default=None
        An int repeats the split.

    Returns
    -------
    SplitResult
        The positions of each part's rows, its label counts, and how exact they are.

    Warns
    -----
    SplitWarning
        If a label is absent from a part, a group is too large for its part, or the sizes
        are not met.

    See Also
    --------
    MultilabelStratifiedKFold, MultilabelStratifiedGroupKFold : The same, as ``cv``.

    Examples
    --------
    >>> import numpy as np
    >>> from skfair_sampling.model_selection import stratified_split
    >>> y = np.random.default_rng(0).random((600, 3)) < [0.5, 0.2, 0.05]
    >>> patient = np.arange(600) // 3
    >>> split = stratified_split(y, (0.7, 0.15, 0.15), groups=patient, random_state=0)
    >>> train, valid, test = split.indices
    >>> split.sizes, split.deviation, split.status
    ((420, 90, 90), 0, 'optimal')
    >>> set(patient[train]) & set(patient[test])
    set()
    """
    n_rows = rows_in_memory(y, groups=groups, sensitive_features=sensitive_features)
    shares = read_sizes(sizes, n_rows)
    rng = make_rng(random_state)
    result = split_labels(read_labels(y), shares, rng, groups, sensitive_features)
    for shortfall in result.shortfalls:
        warn(shortfall, SplitWarning)
    return result


def hold_out_groups(
    labels: Any, share: float, groups: Any, rng: np.random.Generator
) -> tuple[IntArray, IntArray]:
    """Return the positions of training rows and of held-out rows, with no group in both.

    `labels` is `Labels`, or y. About `share` of the rows are held out, and a label that
    one group alone has stays in training. This never warns: the caller knows best what
    an absent label means.
    """
    held = as_fraction(share)
    train, held_out = split_labels(
        read_labels(labels), [1 - held, held], rng, groups, ranks=[2, 1]
    ).indices
    return train, held_out


def rows_in_memory(y: Any, **others: Any) -> int:
    """Refuse a missing y, and lazy collections. Return the number of rows.

    It warns if the arguments hold one pandas index in different orders.
    """
    if y is None:
        raise InputError("A stratified split needs the labels, but y is None. Pass y.")
    if any(map(is_dask, (y, *others.values()))):
        raise InputTypeError(
            "A split gives the positions of rows, and a Dask collection has none. Call "
            ".compute() on the labels and groups first; X can stay where it is."
        )
    check_index_order(y=y, **others)
    return count_rows(y, "y")


def split_labels(
    labels: Labels,
    shares: Sequence[Fraction],
    rng: np.random.Generator,
    groups: Any = None,
    sensitive_features: Any = None,
    ranks: Sequence[int] | None = None,
) -> SplitResult:
    """Do as `stratified_split`, but do not warn. `Problem` explains `ranks`."""
    n_rows, n_parts = len(labels.codes), len(shares)
    related = None if groups is None else read_related(groups, n_rows)
    unit, n_units = ("rows", n_rows) if related is None else ("groups", len(related.names))
    if n_units < n_parts:
        raise InputError(
            f"{n_parts} parts need at least {n_parts} {unit}, but the data has {n_units} "
            f"(n_samples={n_rows}). Pass more {unit}, or ask for fewer parts."
        )
    sensitive = None
    if sensitive_features is not None:
        sensitive = read_groups(split_features(sensitive_features, n_rows, "y"))

    kinds, amounts, n_extras = count_units(labels, related, sensitive)
    _check_limits(amounts.shape[0], amounts.shape[1], n_parts)
    problem = Problem(
        amounts=amounts,
        supply=tally(kinds, amounts.shape[0]),
        n_labels=len(labels.names),
        n_extras=n_extras,
        shares=shares,
        ranks=np.array(ranks_by_size(shares) if ranks is None else ranks),
    )
    quotas, proven = plan_split(problem, rng)
    part_of_unit = _draw(kinds, quotas, rng)

    counts = problem.counts(quotas)
    shortfalls = list(_shortfalls.absent_labels(problem, counts, labels.names, unit))
    if related is not None:
        shortfalls += _shortfalls.large_groups(problem, related, part_of_unit)
    shortfalls += _shortfalls.wrong_sizes(problem, counts)
    part_of_row = part_of_unit if related is None else part_of_unit[related.codes]
    by_part = np.argsort(part_of_row, kind="stable")
    return SplitResult(
        indices=tuple(np.split(by_part, counts[:-1, ROWS].cumsum())),
        label_counts=counts[:, problem.labels],
        deviation=int(problem.outside(counts)[:, problem.stratified].sum()),
        status="optimal" if proven else "feasible",
        labels=tuple(labels.names),
        shares=tuple(map(float, shares)),
        sizes=tuple(counts[:, ROWS].tolist()),
        n_groups=None if related is None else tuple(quotas.sum(axis=0).tolist()),
        shortfalls=tuple(shortfalls),
    )


def ranks_by_size(sizes: Sequence[Any]) -> list[int]:
    """Rank the parts: 1 for the smallest size, 2 for the next, and so on."""
    rank = {size: place for place, size in enumerate(sorted(set(sizes)), start=1)}
    return [rank[size] for size in sizes]


def _draw(kinds: IntArray, quotas: IntArray, rng: np.random.Generator) -> IntArray:
    """Return each unit's part. Which units of a kind fill which quota is left to chance."""
    n_kinds, n_parts = quotas.shape
    shuffled = rng.permutation(len(kinds))
    by_kind = shuffled[np.argsort(kinds[shuffled], kind="stable")]
    numbers = np.arange(n_parts, dtype=np.min_scalar_type(n_parts))
    parts = np.empty(len(kinds), dtype=numbers.dtype)
    parts[by_kind] = np.repeat(np.tile(numbers, n_kinds), quotas.ravel())
    return parts


def _check_limits(n_kinds: int, n_columns: int, n_parts: int) -> None:
    if n_columns * n_parts > MAX_COUNTS:
        raise InputError(
            f"{n_parts:,} parts have {n_columns * n_parts:,} counts of labels and pairs to "
            f"balance, which is over the limit of {MAX_COUNTS:,}. Use fewer parts, or drop "
            "or merge the rarest labels."
        )
    if n_kinds * n_parts > MAX_QUOTAS:
        raise InputError(
            f"{n_parts:,} parts times {n_kinds:,} distinct kinds of row or group is over "
            f"the limit of {MAX_QUOTAS:,}. Use fewer parts, or fewer labels."
        )

"""Count, plan and draw a split."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import IntArray, tally
from skfair_sampling._core.containers import check_index_order, count_rows, is_dask
from skfair_sampling._core.labels import Labels
from skfair_sampling._core.messages import warn
from skfair_sampling._core.parameters import make_rng
from skfair_sampling._core.related import read_related
from skfair_sampling._core.sensitive import read_groups, split_features
from skfair_sampling.exceptions import InputError, InputTypeError, SplitWarning
from skfair_sampling.model_selection import _shortfalls
from skfair_sampling.model_selection._count import count_pairs, count_units
from skfair_sampling.model_selection._fixed import FREE, read_fixed
from skfair_sampling.model_selection._objects import read_objects
from skfair_sampling.model_selection._plan import plan_split
from skfair_sampling.model_selection._problem import ROWS, SplitProblem
from skfair_sampling.model_selection._result import SplitResult
from skfair_sampling.model_selection._sizes import read_sizes

MAX_COUNTS = 10_000_000  # parts times labels and pairs
MAX_QUOTAS = 200_000_000  # parts times kinds of row or group
_SETS = "sets of related rows"


def stratified_split(
    y: Any,
    sizes: Any,
    *,
    groups: Any = None,
    sensitive_features: Any = None,
    fixed: Any = None,
    random_state: Any = None,
) -> SplitResult:
    """Split rows into parts that each get their share of every label.

    The aims, in order, are these. Fixed rows stay where they are, and related rows stay
    together. Each label reaches every part if it can, the largest parts first. Sizes and
    label counts are *exact*: the floor or the ceiling of the part's share. Last, each part
    gets its share of the sets of related rows.

    Parameters
    ----------
    y : array-like or sparse matrix of shape (n_rows, n_labels) or (n_rows,)
        A 0/1 matrix of labels, a list of labels for each row, or one column of classes. A
        matrix of counts, or labels repeated in a list, stand for objects, which are then
        shared out. NaN is unknown, and each label's known rows are shared out.
    sizes : sequence of float or of int
        The size of each part: shares that add up to 1, or rows that add up to n_rows.
    groups : array-like of shape (n_rows,), default=None
        Rows with the same value, such as one patient's images, go to the same part.
        :func:`related_rows` makes such values from several ids.
    sensitive_features : array-like of shape (n_rows,) or (n_rows, n_columns), default=None
        The values that form sensitive groups, such as sex. The (label, sensitive group)
        pairs are then stratified as well as the labels.
    fixed : array-like of int of shape (n_rows,), default=None
        Each row's part, from 0, or -1 for a row that is still to be placed. Use the ``parts``
        of an earlier split to extend it. Fixed rows never move, their related rows join
        them, and the others make the whole as exact as it can be.
    random_state : int, RandomState instance or None, default=None
        An int repeats the split.

    Returns
    -------
    SplitResult
        The positions of each part's rows, its label counts, and how exact they are.

    Warns
    -----
    SplitWarning
        If a label is absent from a part, related rows are too many for their part, the
        sizes are not met, or no value of `groups` repeats.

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

    When the data has grown, the old rows keep their parts:

    >>> more = np.vstack([y, y[:60]])
    >>> fixed = np.append(split.parts, [-1] * 60)
    >>> stratified_split(more, (0.7, 0.15, 0.15), fixed=fixed, random_state=0).sizes
    (462, 99, 99)
    """
    n_rows = rows_in_memory(y, groups=groups, sensitive_features=sensitive_features, fixed=fixed)
    shares = read_sizes(sizes, n_rows)
    rng = make_rng(random_state)
    labels, objects = read_objects(y)
    result = split_labels(
        labels, shares, rng, groups, sensitive_features, objects=objects, fixed=fixed
    )
    for shortfall in result.shortfalls:
        warn(shortfall, SplitWarning)
    return result


def rows_in_memory(y: Any, **others: Any) -> int:
    """Refuse a missing y, and lazy collections. Return the number of rows.

    Arguments that hold one pandas index in different orders are refused too.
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
    objects: sparse.csr_array | None = None,
    fixed: Any = None,
) -> SplitResult:
    """Do as `stratified_split`, but do not warn.

    Parameters
    ----------
    labels : Labels
        The labels that each row has.
    shares : sequence of Fraction
        Of each part. They add up to 1.
    rng : Generator
        Decides among equally good splits.
    groups, sensitive_features, fixed
        As in `stratified_split`.
    ranks : sequence of int, default=None
        Which parts get a rare label first, as `SplitProblem` explains. None goes by size.
    objects : sparse matrix of shape (n_rows, n_labels), default=None
        How many of each label each row has.
    """
    n_rows, n_parts = len(labels.codes), len(shares)
    related = None if groups is None else read_related(groups, n_rows)
    unit, n_units = ("rows", n_rows) if related is None else (_SETS, len(related.names))
    if n_units < n_parts:
        raise InputError(
            f"{n_parts} parts need at least {n_parts} {unit}, but the data has {n_units} "
            f"(n_samples={n_rows}). Pass more {unit}, or ask for fewer parts."
        )
    sensitive = None
    if sensitive_features is not None:
        sensitive = read_groups(split_features(sensitive_features, n_rows, "y"))
    given = None if fixed is None else read_fixed(fixed, n_rows, n_parts, related)

    kinds, amounts, n_extras = count_units(labels, objects, related, sensitive)
    _check_limits(amounts.shape[0], amounts.shape[1], n_parts)
    problem = SplitProblem(
        amounts=amounts,
        supply=tally(kinds, amounts.shape[0]),
        fixed=np.zeros((n_parts, amounts.shape[1]), dtype=np.int64),
        is_grouped=n_units < n_rows,
        n_labels=len(labels.names),
        n_extras=n_extras,
        shares=shares,
        ranks=np.array(ranks_by_size(shares) if ranks is None else ranks),
    )
    if given is not None:
        problem, kinds = _take_out_fixed(problem, kinds, given, unit)
    quotas, proven = plan_split(problem, rng)
    part_of_unit = drawn = _draw(kinds, quotas, rng)
    if given is not None:
        part_of_unit = given.copy()
        part_of_unit[given == FREE] = drawn

    counts = problem.counts(quotas)
    shortfalls = list(_shortfalls.absent_labels(problem, counts, labels.names, unit))
    if related is not None:
        shortfalls += _shortfalls.large_groups(problem, related, part_of_unit)
        if not problem.is_grouped:
            shortfalls.append(_shortfalls.no_repeats())
    shortfalls += _shortfalls.wrong_sizes(problem, counts)
    part_of_row = part_of_unit if related is None else part_of_unit[related.codes]
    by_part = np.argsort(part_of_row, kind="stable")
    label_rows = None
    if objects is not None:
        sets_by_part = count_pairs(part_of_row, labels.codes, (n_parts, labels.sets.shape[0]))
        label_rows = (sets_by_part @ labels.sets).toarray()
    return SplitResult(
        indices=tuple(np.split(by_part, counts[:-1, ROWS].cumsum())),
        label_counts=counts[:, problem.labels],
        deviation=int(problem.outside(counts)[:, problem.stratified].sum()),
        status="optimal" if proven else "feasible",
        labels=tuple(labels.names),
        shares=tuple(map(float, shares)),
        sizes=tuple(counts[:, ROWS].tolist()),
        n_groups=None if related is None else tuple(tally(part_of_unit, n_parts).tolist()),
        shortfalls=tuple(shortfalls),
        label_rows=label_rows,
        n_fixed=int(problem.fixed[:, ROWS].sum()),
        sensitive_names=() if sensitive is None else tuple(sensitive.names),
    )


def _take_out_fixed(
    problem: SplitProblem, kinds: IntArray, parts: IntArray, unit: str
) -> tuple[SplitProblem, IntArray]:
    """Return the problem that the fixed units leave, and the kinds of the others in it.

    Parameters
    ----------
    problem : SplitProblem
        With all the units still to be placed.
    kinds, parts : ndarray of shape (n_units,)
        Each unit's kind, and its part or `FREE`.
    unit : str
        What a message calls the units.
    """
    is_free, shape = parts == FREE, (len(problem.shares), len(problem.supply))
    fixed = (count_pairs(parts[~is_free], kinds[~is_free], shape) @ problem.amounts).toarray()
    n_empty = np.count_nonzero(fixed[:, ROWS] == 0)
    if n_empty > is_free.sum():
        raise InputError(
            f"The fixed rows leave {n_empty} of the {len(fixed)} parts empty, and only "
            f"{is_free.sum()} {unit} are still to be placed. Add rows, or ask for fewer parts."
        )
    left, kinds, supply = np.unique(kinds[is_free], return_inverse=True, return_counts=True)
    return replace(problem, amounts=problem.amounts[left], supply=supply, fixed=fixed), kinds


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

"""Make a stratified split: read the arguments, count, plan, draw, and say what fell short."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import compress
from typing import Any

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import IntArray, tally
from skfair_sampling._core.cells import deal_rows
from skfair_sampling._core.containers import (
    as_array,
    check_index_order,
    check_rows,
    count_rows,
    has_rows,
    is_dask,
)
from skfair_sampling._core.labels import Labels
from skfair_sampling._core.messages import Advice, listed, warn
from skfair_sampling._core.parameters import is_int, is_real, make_rng
from skfair_sampling._core.related import Related, read_related
from skfair_sampling._core.sensitive import read_groups, split_features
from skfair_sampling.exceptions import InputError, InputTypeError, SplitWarning
from skfair_sampling.model_selection._linking import NO_REPEATS
from skfair_sampling.model_selection._plan import plan_split
from skfair_sampling.model_selection._problem import ROWS, SplitProblem, count_pairs, count_units
from skfair_sampling.model_selection._result import SplitResult
from skfair_sampling.model_selection._targets import read_target

FREE = -1  # in place of a part, for a row that is still to be placed
SIZE_TOLERANCE = 0.05  # whole groups seldom add up exactly, so a smaller miss is no news
_ROUNDING = 1e-6  # shares may miss a sum of 1 by this much


def stratified_split(
    y: Any,
    sizes: Any,
    *,
    bins: Any = None,
    groups: Any = None,
    sensitive_features: Any = None,
    fixed: Any = None,
    random_state: Any = None,
) -> SplitResult:
    """Split rows into parts that each get their share of every label.

    The aims, in order, are these. Fixed rows stay where they are, and related rows stay
    together. Each label reaches every part if it can, the largest parts first. Sizes and
    label counts are *exact*: the floor or the ceiling of the part's share. Last, each part
    gets its share of the sets of related rows, of each sensitive group's rows, and of the
    unknown rows of each label that is unknown in 5% of the rows or more.

    Parameters
    ----------
    y : array-like or sparse matrix of shape (n_rows, n_labels) or (n_rows,)
        What to share out, which is one of these:

        - A 0/1 matrix of labels, a list of labels for each row, or one column of classes.
        - A frame with text or categorical columns. Each of its columns then holds classes.
        - Numbers, such as a regression target, with `bins`.
        - A matrix of whole numbers, or lists that repeat labels. These count objects.

        So make classes that are coded 0, 1, 2 in several columns categorical. NaN is unknown.
    sizes : sequence of float or of int
        The size of each part: shares that add up to 1, or rows that add up to n_rows.
    bins : int, sequence of numbers or dict, default=None
        Cuts the numbers in y into bands, which are shared out as classes are. An int gives that
        many bands of equal size, or fewer if numbers tie. A sequence gives the edges, each of
        which is in the band above it. A dict gives either by the name of a column, and the
        columns that it leaves out hold classes.
    groups : array-like of shape (n_rows,), default=None
        Rows with the same value, such as one patient's images, go to the same part. Letter case,
        spacing and the way that a whole number is written make no difference.
        None may be missing. :func:`related_rows` makes such values from several ids, or from
        ids with gaps.
    sensitive_features : array-like of shape (n_rows,) or (n_rows, n_columns), default=None
        The values that form sensitive groups, such as sex. The (label, sensitive group)
        pairs are then stratified as well as the labels.
    fixed : array-like of int of shape (n_rows,), default=None
        Each row's part, from 0, or -1 for a row that is still to be placed. Use the ``parts``
        of an earlier split to extend it. Fixed rows never move, their related rows join
        them, and the others make the whole as exact as it can be.
    random_state : int, RandomState instance or None, default=None
        An int repeats the split, within one release. To keep a split, store its ``parts``.

    Returns
    -------
    SplitResult
        The positions of each part's rows, its label counts, and how exact they are.

    Warns
    -----
    SplitWarning
        If a label is absent from a part, related rows are too many for their part, the
        sizes are not met (with related rows, by over 5%), no value of `groups` repeats, or
        counts look like codes of classes.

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

    A number is shared out in bands:

    >>> stratified_split(np.arange(20, 80), (0.8, 0.2), bins=3, random_state=0)
    Split of 60 rows into 2 parts: deviation 0, optimal
    part             0   1
    rows            48  12
    under 40        16   4
    40 to under 60  16   4
    60 and over     16   4
    """
    n_rows = rows_in_memory(y, groups=groups, sensitive_features=sensitive_features, fixed=fixed)
    shares = _read_sizes(sizes, n_rows)
    rng = make_rng(random_state)
    labels, objects = read_target(y, bins)
    result = split_labels(
        labels, shares, rng, groups, sensitive_features, objects=objects, fixed=fixed
    )
    for shortfall in result.shortfalls:
        warn(shortfall, SplitWarning)
    return replace(result, shortfalls=tuple(map(Advice, result.shortfalls)))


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
    """Do as `stratified_split`, but do not warn. The shortfalls keep the marks that `warn` takes.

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
    unit = "rows" if related is None else "sets of related rows"
    n_units = n_rows if related is None else len(related.names)
    if n_units < n_parts:
        raise InputError(
            f"{n_parts} parts need at least {n_parts} {unit}, but the data has {n_units} "
            f"(n_samples={n_rows}). Pass more {unit}, or ask for fewer parts."
        )
    sensitive = None
    if sensitive_features is not None:
        sensitive = read_groups(split_features(sensitive_features, n_rows, "y"))

    ranks = ranks_by_size(shares) if ranks is None else ranks
    problem, kinds = count_units(labels, objects, related, sensitive, shares, ranks)
    part_of_unit = np.full(n_units, FREE, dtype=np.min_scalar_type(-n_parts))
    if fixed is not None:
        part_of_unit[:] = _read_fixed(fixed, n_rows, n_parts, related, unit)
        problem, kinds = problem.with_fixed(kinds, part_of_unit)
    quotas, proven = plan_split(problem, rng)
    # Which units of a kind fill which of its quotas is left to chance.
    part_of_unit[part_of_unit == FREE] = deal_rows(kinds, rng.permutation(len(kinds)), quotas)

    counts = problem.counts(quotas)
    shortfalls = list(_absent_labels(problem, counts, labels.names, unit))
    if related is not None:
        shortfalls += _large_groups(problem, related, part_of_unit)
        if not problem.is_grouped:
            shortfalls.append(NO_REPEATS)
    shortfalls += _wrong_sizes(problem, counts)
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


def ranks_by_size(sizes: Sequence[Any]) -> list[int]:
    """Rank the parts: 1 for the smallest size, 2 for the next, and so on."""
    return (np.unique(sizes, return_inverse=True)[1] + 1).tolist()


# Reading the arguments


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


def _read_sizes(sizes: Any, n_rows: int) -> list[Fraction]:
    """Return each part's share, given the shares or the numbers of rows."""
    values = (
        list(np.asarray(sizes) if hasattr(sizes, "dtype") else sizes) if has_rows(sizes) else []
    )
    if len(values) < 2:
        raise InputError(
            "`sizes` must list a size for each of at least two parts, such as "
            f"0.8 and 0.2; got {listed(values) or repr(sizes)}."
        )
    if not all(is_real(value) and value > 0 for value in values):
        raise InputError(
            f"Each of `sizes` must be a number above 0; got {listed(values)}. Leave out a "
            "part that is to get no rows."
        )
    if all(map(is_int, values)):
        total = sum(map(int, values))
        if total != n_rows:
            raise InputError(
                f"`sizes` {listed(values)} are numbers of rows that add up to {total:,}, but "
                f"there are {n_rows:,}. Add a part for the rest, or give shares that add up to "
                "1, such as 0.8 and 0.2."
            )
        return [Fraction(int(value), n_rows) for value in values]
    shares = [as_fraction(value) for value in values]
    whole = sum(shares)
    if abs(float(whole) - 1) > _ROUNDING:
        raise InputError(
            f"`sizes` {listed(values)} are shares that add up to {float(whole):.7g}, not to 1. "
            "Give a share for every part, or give them all as ints, for numbers of rows."
        )
    return [share / whole for share in shares]


def as_fraction(share: float) -> Fraction:
    """Read a float as the user meant it: 0.7 is 7/10, and 1 / 3 is a third."""
    return Fraction(str(share)).limit_denominator(10**12)


def _read_fixed(
    fixed: Any, n_rows: int, n_parts: int, related: Related | None, unit: str
) -> IntArray:
    """Return the part of each `unit` (a row, or a set of `related` rows), or `FREE`."""
    parts = _read_parts(fixed, n_rows, n_parts)
    if related is not None:
        parts = _parts_of_groups(parts, related)
    n_free, *n_fixed = tally(parts - FREE, n_parts + 1).tolist()
    if n_fixed.count(0) > n_free:
        raise InputError(
            f"The fixed rows leave {n_fixed.count(0)} of the {n_parts} parts empty, and only "
            f"{n_free} {unit} are still to be placed. Add rows, or ask for fewer parts."
        )
    return parts


def _read_parts(fixed: Any, n_rows: int, n_parts: int) -> IntArray:
    check_rows(fixed, "fixed", n_rows, "y")
    rule = (
        f"fixed must give each row its part, from 0 to {n_parts - 1}, or -1 if it is still to be "
        "placed"
    )
    values = as_array(fixed)
    if values.dtype == object:  # a list, or a column with nulls
        values = np.array(values.tolist())
    if values.shape != (n_rows,) or values.dtype == bool:
        raise InputError(f"{rule}; got {values.dtype} values of shape {values.shape}.")
    allowed = range(FREE, n_parts)
    if values.dtype.kind in "iuf":
        wrong = values[~np.isin(values, allowed)].tolist()
    else:
        wrong = [v for v in values.tolist() if not (isinstance(v, int) and v in allowed)]
    if wrong:
        raise InputError(
            f"{rule}; found {wrong[0]!r}. Number the parts in the order of sizes, and fill "
            "blanks with -1."
        )
    return values.astype(np.intp)


def _parts_of_groups(parts: IntArray, related: Related) -> IntArray:
    """Give each set of related rows the part that some of its rows have, or `FREE`."""
    rows = np.flatnonzero(parts != FREE)
    part_of_group = np.full(len(related.names), FREE)
    part_of_group[related.codes[rows]] = parts[rows]
    cut = rows[part_of_group[related.codes[rows]] != parts[rows]]
    if len(cut):
        group = related.codes[cut[0]]
        other = ((related.codes == group) & (parts == part_of_group[group])).argmax()
        raise InputError(
            f"The fixed rows already cut {len(np.unique(related.codes[cut])):,} of the sets of "
            f"related rows. For one, {related.row_name(cut[0])} and {related.row_name(other)} are "
            "in different parts, so a model that was trained on either side has seen both. Drop "
            "the rows on one side, or",
            in_python="set their parts to -1 so that they join the others.",
            on_command_line="blank their parts so that they join the others.",
        )
    return part_of_group


# Saying what the split could not do


def _absent_labels(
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
            f"{listed([*compress(names, too_rare)])}. A part that lacks a label cannot score it. "
            "Add such rows, drop or merge such labels, or use fewer parts."
        )
    missed = ~present.all(axis=0) & ~too_rare
    if missed.any():
        yield (
            f"{missed.sum():,} of the labels did not reach all {n_parts} parts: "
            f"{listed([*compress(names, missed)])}. No split was found that spreads them without "
            "taking another label from a part. Drop or merge rare labels, or use fewer parts."
        )


def _large_groups(
    problem: SplitProblem, related: Related, part_of_group: IntArray
) -> Iterator[str]:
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


def _wrong_sizes(problem: SplitProblem, counts: IntArray) -> Iterator[str]:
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

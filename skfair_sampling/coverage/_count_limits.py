"""Check `min_count`, `max_count` and `unlabelled`, and turn them into whole numbers."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling._core.messages import listed, suggest
from skfair_sampling._core.parameters import is_int, is_real
from skfair_sampling.coverage._pools import Pools
from skfair_sampling.coverage._sizes import share_of
from skfair_sampling.exceptions import InfeasibleCoverageError, InputError


def check_count(name: str, value: Any, max_copies: int) -> None:
    """Refuse a `min_count` or `max_count` that no data could make right."""
    if value is None:
        return
    for label, limit in value.items() if hasattr(value, "items") else [(None, value)]:
        if not (limit >= 0 if is_int(limit) else is_real(limit) and 0 <= limit <= max_copies):
            where = f" for {label!r}" if limit is not value else ""
            raise InputError(
                f"`{name}` must be a number of rows (an int of at least 0), a share of a "
                f"label's rows (a float from 0.0 to {max_copies:.1f}), or",
                in_python=f"a dict of those by label; got {limit!r}{where}.",
                on_command_line=f"either as LABEL=N; got {limit!r}{where}.",
            )


def check_unlabelled(value: Any) -> None:
    """Refuse an `unlabelled` that no data could make right."""
    if value is not None and not (
        value >= 0 if is_int(value) else is_real(value) and 0 <= value <= 1
    ):
        raise InputError(
            f"`unlabelled` must be a number of rows (an int of at least 0) or a share "
            f"of the chosen rows (a float from 0.0 to 1.0); got {value!r}."
        )


def count_limits(pools: Pools, min_count: Any, max_count: Any) -> tuple[FloatArray, FloatArray]:
    """Return the fewest and the most rows of each target. A share is rounded inwards."""
    least, most = _by_label("min_count", min_count, pools), _by_label("max_count", max_count, pools)
    _refuse_absent(pools, least)
    low, high = _by_target(least, pools, 0, math.ceil), _by_target(most, pools, np.inf, math.floor)
    crossed = np.flatnonzero(low > high)
    if len(crossed):
        found = [f"{pools.name(t)!r} ({low[t]:,.0f} and {high[t]:,.0f})" for t in crossed]
        raise InfeasibleCoverageError(
            f"`min_count` is above `max_count` for {in_short(found)}. Loosen one of them."
        )
    return low, high


def unlabelled_share(share: float) -> Fraction:
    """Return a share with a denominator small enough for the solver's whole numbers."""
    return share_of(share, 1).limit_denominator(1000)


def in_short(phrases: list[str], most: int = 8) -> str:
    """Join the first few phrases, and say how many more there are."""
    others = f" and {len(phrases) - most:,} more" if len(phrases) > most else ""
    return ", ".join(phrases[:most]) + others


def _by_label(name: str, value: Any, pools: Pools) -> dict[int, Any]:
    """Return the limit of each label that has one, by its position."""
    labels = pools.cells.labels
    if not hasattr(value, "items"):
        return {} if value is None else dict.fromkeys(range(len(labels)), value)
    limits, known = dict(value.items()), set(labels)
    for label in limits:
        if label not in known:
            raise InputError(
                f"`{name}` names {label!r}, which is no label of y. {suggest(label, labels)}"
            )
    return {position: limits[label] for position, label in enumerate(labels) if label in limits}


def _by_target(
    limits: dict[int, Any], pools: Pools, default: float, whole: Callable[[Fraction], int]
) -> FloatArray:
    if not limits:
        return np.full(len(pools.target_label), 1.0 * default)
    given = (limits.get(label) for label in pools.target_label.tolist())
    return np.array(
        [
            default if limit is None else limit if is_int(limit) else whole(share_of(limit, n_rows))
            for limit, n_rows in zip(given, pools.counts(pools.sizes).tolist(), strict=True)
        ],
        dtype=float,
    )


def _refuse_absent(pools: Pools, least: dict[int, Any]) -> None:
    """Refuse a number of rows for a label that the data, or a sensitive group, lacks."""
    cells = pools.cells
    n_held = np.bincount(pools.target_label, minlength=len(cells.labels))
    lacking = [
        label
        for label, limit in least.items()
        if is_int(limit) and limit > 0 and n_held[label] < max(len(cells.groups), 1)
    ]
    if not lacking:
        return
    names = [cells.labels[label] for label in lacking]
    where = ""
    if cells.groups:
        held = pools.target_group[pools.target_label == lacking[0]]
        without = [cells.groups[g] for g in np.setdiff1d(range(len(cells.groups)), held)]
        where = f" in some sensitive group ({names[0]!r} has none in {listed(without)})"
    raise InfeasibleCoverageError(
        f"`min_count` cannot be met: {listed(names)} can reach 0 rows{where}. Give it "
        "for the other labels only,",
        in_python="as a dict by label, or as a share.",
        on_command_line="as LABEL=N, or as a share.",
    )

"""Fairer Coverage's integer program, as Dantas et al. (2023) state it in section 2.1.

This is the model that CBC solves for `exact` and for ``fairer_cover``. Only the helper process
imports it (see `cbc`), so its arguments are plain lists.
"""
# ruff: noqa: E741

from itertools import combinations
from typing import Any

import mip
from mip import xsum

Span = tuple[int, int, int]  # the least value of a whole number, a likely one, and the greatest


def fairer_coverage(
    model: mip.Model,
    subsets: list[Span],
    C: list[list[tuple[int, list[int]]]],
    k: int,
    s: int,
    counts: list[Span],
    kept: list[int],
    pairs: list[tuple[int, int]],
    slopes: list[float],
    **additions: Any,
) -> list[Any]:
    """Choose k subsets that cover s elements, as evenly by colour as can be. Returns y.

    In a data set, a subset is a row, an element is one label of one row, and its colour is that
    label. Rows with the same labels are interchangeable, so they *fold* into one subset: y[l]
    then counts the rows taken of label set l, where the paper has a 0 or 1 for each row.

    C[c] lists the elements of colour c: how many are alike, and the subsets that hold them.
    X[c] counts the covered ones, of which kept[c] are covered whatever the choice.
    `subsets` and `counts` give the range of each y and X, and `pairs` the colours that get a z.
    """
    y = [whole_number(model, *span) for span in subsets]  # (1g)
    X = [whole_number(model, *span) for span in counts]

    def x(holders: list[int]) -> Any:
        if len(holders) == 1:  # as in any data set; (1b) and (1c) then say that x_j = y_l
            return y[holders[0]]
        x_j = model.add_var(ub=1)
        model.add_constr(x_j <= xsum(y[l] for l in holders))  # (1b)
        for l in holders:
            model.add_constr(y[l] <= x_j)  # (1c)
        return x_j

    for c, elements in enumerate(C):
        model += X[c] == kept[c] + xsum(n_alike * x(holders) for n_alike, holders in elements)
    model += xsum(y) == k  # (1d)
    if s:
        model += xsum(X) >= s  # (1e)
    z = {}
    for c, d in pairs:
        z[c, d] = model.add_var()
        model += X[c] - X[d] <= z[c, d]  # (1f)
        z[d, c] = z[c, d] - (X[c] - X[d])  # the other direction needs no variable of its own
    # Outside `pairs` it is known which count is larger, so those z add up to a multiple of each X.
    unfairness = xsum(z.values()) + xsum(slope * X[c] for c, slope in enumerate(slopes))
    model.objective = mip.minimize(unfairness + extend(model, y, X, z, **additions))  # (1a)
    return y


def whole_number(model: mip.Model, low: int, likely: int, high: int) -> Any:
    """Add an integer variable. CBC sees only its distance from `likely`, which stays small."""
    return likely + model.add_var(lb=low - likely, ub=high - likely, var_type=mip.INTEGER)


def extend(
    model: mip.Model,
    y: list[Any],
    X: list[Any],
    z: dict[tuple[int, int], Any],
    ties: Any = (),
    limits: Any = (),
    curves: Any = (),
    costs: Any = (),
) -> Any:
    """Add what the paper does not have, and return what that adds to the objective.

    Parameters
    ----------
    model, y, X, z
        The paper's model and its variables.
    ties : list of (colours, span)
        Colours whose counts the relaxation makes equal, and the span of their whole mean.
    limits : list of (subsets, amounts, sense, total)
        The user's other limits, such as ``min_count``.
    curves : list of (start, lengths, slopes)
        For each colour, a convex cost of its count in straight pieces: another objective.
    costs : list of (cost, likely)
        For each subset, what a row costs beyond the likely number.
    """
    for tie, span in ties:
        # g whole counts that sum to g q + r differ by at least r (g - r) in all. Without this,
        # CBC holds them at one fractional level at no cost, and branching hardly moves its bound.
        g = len(tie)
        q = whole_number(model, *span)
        is_remainder = {r: model.add_var(var_type=mip.BINARY) for r in range(1, g)}
        model += xsum(is_remainder.values()) <= 1
        model += xsum(X[c] for c in tie) == g * q + xsum(r * b for r, b in is_remainder.items())
        differences = xsum(z[c, d] + z[d, c] for c, d in combinations(tie, 2))
        model += differences >= xsum(r * (g - r) * b for r, b in is_remainder.items())
    for members, amounts, sense, total in limits:
        reached = xsum(amount * y[l] for l, amount in zip(members, amounts, strict=True))
        model += reached >= total if sense == ">" else reached <= total
    added = [cost * (y[l] - likely) for l, (cost, likely) in enumerate(costs) if cost]
    for c, (start, lengths, slopes) in enumerate(curves):
        pieces = [model.add_var(ub=length) for length in lengths]
        model += X[c] == start + xsum(pieces)
        added += [slope * piece for slope, piece in zip(slopes, pieces, strict=True)]
    return xsum(added)

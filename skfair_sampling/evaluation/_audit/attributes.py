"""Read what an audit divides the rows by: attributes, their bands and their references."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import BoolArray, IntArray, representatives
from skfair_sampling._core.containers import has_rows
from skfair_sampling._core.factorize import combine, factorize, is_missing, kind_of
from skfair_sampling._core.messages import listed, suggest
from skfair_sampling._core.parameters import is_real
from skfair_sampling._core.scores import as_stored
from skfair_sampling._core.sensitive import Columns, Groups, read_groups
from skfair_sampling._report.text import column_text, text_of
from skfair_sampling.evaluation._audit.measurements import Division
from skfair_sampling.exceptions import InputError

_THE_REST = "everyone else"


@dataclass(frozen=True)
class Attribute:
    """A sensitive column, the combination of several, or the unprivileged rows and the rest."""

    columns: tuple[Any, ...]  # their names
    codes: IntArray  # (n_rows,): each row's position in `groups`
    groups: list[Any]  # plain values, or tuples of them for a combination
    chosen: int | None = None  # the reference group, if the user named one
    ranges: dict[str, tuple[float, float]] | None = None  # each band's least and greatest value
    is_pooled: bool = False

    @property
    def name(self) -> Any:
        """What the result's tables call it."""
        name = self.columns[0] if len(self.columns) == 1 else " & ".join(map(str, self.columns))
        return f"{name} (pooled)" if self.is_pooled and self.groups[1] == _THE_REST else name

    @cached_property
    def division(self) -> Division:
        """What the result keeps of it."""
        sizes = np.bincount(self.codes)
        return Division(self.name, self.columns, self.groups, sizes, self.is_pooled)


def choose_attributes(
    each: list[Attribute], intersections: bool | str, unprivileged: Any
) -> list[Attribute]:
    """Return what is audited, given an attribute for `each` column and the options of `audit`."""
    if not isinstance(intersections, bool | np.bool_) and intersections != "only":
        raise InputError(f'intersections must be True, False or "only"; got {intersections!r}.')
    is_only = intersections == "only" or len(each) == 1
    if intersections and intersections != "only" and len(each) == 1:
        raise InputError(
            "intersections=True combines attributes, but sensitive_features has only one "
            "column. Pass more, or leave it out."
        )
    if unprivileged is None and not intersections:
        return each
    whole = intersect(each) if len(each) > 1 else each[0]
    if unprivileged is None:
        return [whole] if is_only else [*each, whole]
    if is_only and any(own.chosen is not None for own in each):
        raise InputError(
            "With `unprivileged`, the reference is everyone else. Leave out "
            "`reference`, or `unprivileged`."
        )
    pooled = _pool(whole, unprivileged)
    return [pooled] if is_only else [pooled, *each, *([whole] if intersections else [])]


def read_attributes(
    columns: Columns, bins: Any, reference: Any, counted: BoolArray | None = None
) -> list[Attribute]:
    """Return an attribute for each column, over the `counted` rows or all."""
    names = [
        name if name is not None else "group" if len(columns) == 1 else position
        for position, (name, _) in enumerate(columns)
    ]
    if len(set(names)) < len(names):
        raise InputError(f"sensitive_features repeats a name: {listed(names)}. Rename a column.")
    edges, references = _by_name(bins, "bins", names), _by_name(reference, "reference", names)
    attributes = []
    for name, (_, column) in zip(names, columns, strict=True):
        read, ranges = read_groups([(name, column)]), None
        codes, groups = read.codes, read.labels
        if name in edges:
            numbers = np.array([np.nan if kind_of(v) != "number" else v for v in groups], float)
            band, groups = _bands(name, groups, edges[name])
            held = {groups[b]: numbers[band == b] for b in np.unique(band) if groups[b]}
            ranges = {text: (own.min(), own.max()) for text, own in held.items()}
            codes = band[codes]
        codes, present = factorize(codes if counted is None else codes[counted])
        attribute = Attribute((name,), codes, [groups[code] for code in present], ranges=ranges)
        if name in references:
            wanted = references[name]
            if name in edges and is_real(wanted):  # a number stands for its band
                band, every = _bands(name, [wanted], edges[name])
                wanted = every[band[0]]
            attribute = replace(attribute, chosen=_position(wanted, attribute))
        attributes.append(attribute)
    return attributes


def intersect(attributes: list[Attribute]) -> Attribute:
    """Return the combination of the attributes.

    Its reference is its largest group that has every reference which the user named.
    """
    codes, n_groups = combine([a.codes for a in attributes], [len(a.groups) for a in attributes])
    rows = representatives(codes, n_groups)
    by_column = [[own.groups[code] for code in own.codes[rows]] for own in attributes]
    names = tuple(own.name for own in attributes)
    combination = Attribute(names, codes, list(zip(*by_column, strict=True)))
    named = [own.codes[rows] == own.chosen for own in attributes if own.chosen is not None]
    sizes = np.bincount(codes) * np.all(named, axis=0)
    return (
        replace(combination, chosen=int(sizes.argmax())) if named and sizes.any() else combination
    )


def _pool(whole: Attribute, unprivileged: Any) -> Attribute:
    """Return the rows that `unprivileged` describes, and everyone else as their reference."""
    values = whole.groups if len(whole.columns) > 1 else list(zip(whole.groups))
    groups = Groups(whole.codes, values, list(whole.columns))
    is_named = groups.matching(unprivileged)
    if is_named.all() or not is_named.any():
        raise InputError(
            f"{'Every' if is_named.any() else 'No'} row is among those that "
            f"`unprivileged` names, so there is nothing to compare. Name some of "
            f"{listed(whole.groups)}."
        )
    codes = (~is_named).astype(np.uint8)[whole.codes]
    named = [value for value, is_in in zip(values, is_named, strict=True) if is_in]
    used = list(range(len(whole.columns)))
    if isinstance(unprivileged, Mapping):
        used = [whole.columns.index(name) for name in unprivileged]
    texts = [" or ".join(dict.fromkeys(text_of(value[i]) for value in named)) for i in used]
    column = " & ".join(column_text(whole.columns[i]) for i in used)
    sides = [" & ".join(texts), _THE_REST]
    if len(values) == 2 and len(whole.columns) == 1:
        sides = [whole.groups[is_named.argmax()], whole.groups[is_named.argmin()]]
    return Attribute((column,), codes, sides, chosen=1, is_pooled=True)


def _by_name(given: Any, option: str, names: list[Any]) -> dict[Any, Any]:
    """Read an option that is a dict by attribute, or else is for the only attribute."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        if len(names) > 1:
            raise InputError(
                f"With the attributes {listed(names)}, {option}={given!r} is ambiguous. Pass a "
                f"dict, such as {{{names[0]!r}: {given!r}}}."
            )
        return {names[0]: given}
    for name in given:
        if name not in names:
            raise InputError(
                f"{option} names {name!r}, which is none of the attributes. {suggest(name, names)}"
            )
    return dict(given)


def _position(wanted: Any, attribute: Attribute) -> int:
    wanted = None if is_missing(wanted) else wanted
    if wanted not in attribute.groups:
        raise InputError(
            f"The reference {wanted!r} is no group of {attribute.name!r}. "
            + suggest(wanted, attribute.groups)
        )
    return attribute.groups.index(wanted)


def _bands(name: Any, values: list[Any], edges: Any) -> tuple[IntArray, list[Any]]:
    """Return the band of each value, and the bands' names. An edge is in the band above it."""
    cuts = list(edges) if has_rows(edges) else []
    if not cuts or not all(map(is_real, cuts)) or any(a >= b for a, b in pairwise(cuts)):
        raise InputError(
            f"The bins of {name!r} must be rising numbers, such as [25, 40, 62]; got {edges!r}."
        )
    if others := [value for value in values if value is not None and kind_of(value) != "number"]:
        raise InputError(
            f"bins cuts numbers, but {name!r} holds {listed(others)}. Convert it to numbers."
        )
    texts = [f"{cut:.15g}" for cut in cuts]
    between = [f"{low} to under {high}" for low, high in pairwise(texts)]
    names = [f"under {texts[0]}", *between, f"{texts[-1]} and over", None]
    numbers = np.array(values, dtype=float)
    cuts = [as_stored(float(cut), numbers) for cut in cuts]
    band = np.where(np.isnan(numbers), len(cuts) + 1, np.searchsorted(cuts, numbers, side="right"))
    return band, names

"""Read whom an audit compares: the rows that count, and the groups that they are in."""

from argparse import Namespace
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skfair_sampling._core.inputs.sensitive import Groups
from skfair_sampling._report.text import joined, plural, text_of
from skfair_sampling.cli._cells import spellings
from skfair_sampling.cli._cells import values as _values
from skfair_sampling.cli._cells.columns import Column, places
from skfair_sampling.cli._cells.names import find_all
from skfair_sampling.cli._formats.source import Source
from skfair_sampling.cli._terminal.messages import say
from skfair_sampling.evaluation._audit.attributes import Attribute, intersect, read_attributes
from skfair_sampling.exceptions import InputError

_THE_REST = "everyone else"


@dataclass(frozen=True)
class Pooled(Attribute):
    """The rows that --unprivileged names, and everyone else, in that order."""

    @property
    def name(self) -> str:
        """What the tables call it, beside the attribute that it is made from."""
        return f"{self.columns[0]} (pooled)"


@dataclass(frozen=True)
class Division:
    """One way to divide the rows, on which the metrics are measured."""

    attribute: Attribute
    unprivileged: dict[str, list[Any]] | None = None  # for each column, the values to pool
    pooled: Attribute | None = None  # those against the rest, if both have rows

    @property
    def groups(self) -> Groups:
        """Return the groups, as the metrics take them."""
        own = self.attribute
        values = own.groups if len(own.columns) > 1 else list(zip(own.groups))
        return Groups(own.codes, values, list(own.columns))


def without_missing(source: Source, options: Namespace) -> tuple[Source, list[str]]:
    """Apply --missing exclude. Return what is left, and a sentence on what is not."""
    if options.missing != "exclude":
        return source, []
    missing = {}
    for option, positions in source.found.items():
        is_label_set = options.labels and option in ("labels", "prediction")
        if is_label_set and (len(positions) == 1 or "" in options.absent):
            continue  # there a blank means "no label"
        for column in source.columns(option):
            if not column.is_list and any(gaps := _values.gaps(column)):
                rows = places(source.table[column.position], column.distinct)
                missing[column.name] = np.array(gaps)[rows]
    if not missing:
        return source, ["No row has a missing value, so none is left out."]
    left_out = np.any(list(missing.values()), axis=0)
    counts = joined([f"{rows.sum():,} in {text_of(name)}" for name, rows in missing.items()])
    if left_out.all():
        raise InputError(f"Every row has a missing value ({counts}), so none is left to audit.")
    sentence = f"Left out for a missing value: {plural(int(left_out.sum()), 'row')} ({counts})."
    return source.only_rows(np.flatnonzero(~left_out)), [sentence]


def read_divisions(source: Source, options: Namespace) -> list[Division]:
    """Return the combination of the sensitive columns, and with --each then each of them."""
    columns = source.columns("sensitive")
    names = [column.name for column in columns]
    bins = _bins(options.bins, names)
    meanings = [
        _numbers(column, source)
        if column.name in bins
        else _values.read_sensitive([column], options.case)[0]
        for column in columns
    ]
    for meaning in meanings if options.missing == "exclude" else ():
        for value in meaning.values:
            if isinstance(value, str) and value.lower() in spellings.PLACEHOLDERS:
                say(
                    "note",
                    f"{value!r} in {meaning.column.name!r} is a group. Blank it to exclude it.",
                )
    cells = [(meaning.column.name, meaning.categories(source.table)) for meaning in meanings]
    each = read_attributes(cells, bins, None)
    for name, texts in _by_column(options.reference, names, "--reference").items():
        if len(set(texts)) > 1:
            raise InputError(f"--reference names {len(texts)} groups of {name!r}. Choose one.")
        own = each[names.index(name)]
        chosen = own.groups.index(spellings.typed(texts[0], own.groups, "--reference"))
        each[names.index(name)] = replace(own, chosen=chosen)

    whole = Division(each[0] if len(each) == 1 else intersect(each))
    if options.unprivileged:
        conditions = {}
        for name, texts in _by_column(options.unprivileged, names, "--unprivileged").items():
            known = each[names.index(name)].groups
            values = (spellings.typed(text, known, "--unprivileged") for text in texts)
            conditions[name] = list(dict.fromkeys(values))
        whole = replace(whole, unprivileged=conditions, pooled=_pooled(whole, conditions))
    return [whole, *map(Division, each if options.each and len(each) > 1 else ())]


def _by_column(terms: list[str] | None, names: list[str], flag: str) -> dict[str, list[str]]:
    """Read COLUMN=VALUE terms. With one sensitive column, the value alone will do."""
    values: dict[str, list[str]] = {}
    for term in terms or ():
        # A column's name can hold = too, as one-hot columns' names do.
        spelled = [name for name in names if term.casefold().startswith(f"{name.casefold()}=")]
        name, equals, text = term.partition("=")
        if spelled:
            name = term[: len(max(spelled, key=len))]
            text = term[len(name) + 1 :]
        elif len(names) == 1 and not (equals and name.strip(" <>")):
            name, text = names[0], term
        elif not equals:
            raise InputError(f"{flag} takes COLUMN=VALUE; got {term!r}.")
        try:
            position = find_all({flag: [name]}, names)[flag][0]
        except ValueError as error:
            raise InputError(f"{flag} takes a column of --sensitive. {error}") from None
        values.setdefault(names[position], []).append(text)
    return values


def _bins(terms: list[str], names: list[str]) -> dict[str, list[float]]:
    """Read age=25,40 or age=25 40, or with one sensitive column 25 40."""
    whole: list[str] = []
    for term in terms:
        whole = [*whole, term] if "=" in term or not whole else [*whole[:-1], f"{whole[-1]},{term}"]
    bins = {}
    for name, texts in _by_column(whole, names, "--bins").items():
        try:
            bins[name] = [float(edge) for text in texts for edge in text.split(",") if edge]
        except ValueError:
            raise InputError(
                f"--bins takes numbers, as in {name}=25,40,62; got {','.join(texts)!r}."
            ) from None
    return bins


def _numbers(column: Column, source: Source) -> _values.Meaning:
    """Read a column that is to be cut into bands, in which a gap stays one."""
    gaps = _values.gaps(column)
    filled = [value for value, gap in zip(column.distinct, gaps, strict=True) if not gap]
    numbers = iter(_values.read_scores(replace(column, distinct=filled), source.where).values)
    return _values.Meaning(column, [None if gap else next(numbers) for gap in gaps])


def _pooled(whole: Division, conditions: dict[str, list[Any]]) -> Attribute | None:
    own = whole.attribute
    is_named = whole.groups.matching(conditions)
    if is_named.all() or not is_named.any():
        return None
    codes = (~is_named).astype(np.uint8)[own.codes]
    if len(own.groups) == 2 and own.chosen is None:  # the same division, with a reference
        groups = [own.groups[is_named.argmax()], own.groups[is_named.argmin()]]
        return Attribute(own.columns, codes, groups, chosen=1)
    named = " & ".join(" or ".join(map(text_of, values)) for values in conditions.values())
    return Pooled((" & ".join(conditions),), codes, [named, _THE_REST], chosen=1)


def attributes_of(divisions: list[Division]) -> list[Attribute]:
    """Return what the library is to audit, with no name twice."""
    whole, *each = divisions
    listed = [whole.pooled, *(division.attribute for division in each), whole.attribute]
    by_name: dict[Any, Attribute] = {}
    for attribute in filter(None, listed):
        by_name.setdefault(attribute.name, attribute)
    return list(by_name.values())

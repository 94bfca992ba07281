"""Read the columns that tie rows together: --group, --id, and the parts of a split."""

import re
from argparse import Namespace
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.messages import listed
from skfair_sampling._core.related import read_related
from skfair_sampling.cli._cells.columns import Column, Where, only
from skfair_sampling.cli._cells.label_sets import label_frame
from skfair_sampling.cli._cells.names import find_all, has_all
from skfair_sampling.cli._cells.spellings import key_of, shell_words, typed
from skfair_sampling.cli._cells.values import Meaning, gaps, read_id_column, read_sensitive
from skfair_sampling.cli._formats.source import Source
from skfair_sampling.exceptions import InputError
from skfair_sampling.model_selection import related_rows

_NO_ID = {"NA", "N/A", "NaN", "nan", "NULL", "null"}  # as R, pandas and SQL write none


def read_groups(
    columns: list[Column], table: Any, options: Namespace, where: Where, may_be_blank: bool = False
) -> Any:
    """Return scikit-learn's ``groups`` from the `columns` of --group, or None if there are none.

    --group-pattern applies to the first. Of several columns, a blank cell links nothing. One
    column may have blanks only if the caller allows that with `may_be_blank`.
    """
    if not columns:
        if options.group_pattern is not None:
            raise InputError("--group-pattern needs the column to look in. Name it with --group.")
        return None
    first, *others = columns
    may_be_blank |= bool(others)
    ids = [_read_ids(first, table, options, where, options.group_pattern, may_be_blank)]
    ids += [_read_ids(column, table, options, where, None, True) for column in others]
    return related_rows(*ids) if others else ids[0]


def _read_ids(
    column: Column,
    table: Any,
    options: Namespace,
    where: Where,
    pattern: re.Pattern[str] | None = None,
    may_be_blank: bool = False,
) -> Any:
    """Read a column of ids for the library.

    Parameters
    ----------
    column, table, options, where
        The column, the cells, the flags, and the function that finds a value in the input.
    pattern : regular expression, default=None
        Finds the id in a cell.
    may_be_blank : bool
        Whether a row may have no id, as it may in one of several columns.
    """
    ids = _without_gaps(column)
    if not may_be_blank and None in ids:
        read_id_column(column, options.case, where)  # which says where, and what to do
    if pattern is not None:
        ids = [None if v is None else _find(pattern, v, column, where) for v in ids]
    if may_be_blank and options.case != "keep" and (words := [v for v in ids if v in _NO_ID]):
        raise InputError(
            f"Column {column.name!r} has {words[0]!r}, which would link all its rows. If it means "
            f"no id, pass --unknown {shell_words([*options.unknown, *words])}. If it is one, pass "
            "--case keep."
        )
    # Unless --case has settled them, two spellings of an id are left to the library.
    found = replace(column, distinct=ids, unknown=())
    (meaning,) = read_sensitive([found], options.case or "keep")
    series = replace(meaning, column=column).categories(table)
    # The library would take 007 for 7, and refuse ab beside AB.
    return series.cat.codes.where(series.notna()) if options.case == "keep" else series


def _find(pattern: re.Pattern[str], cell: Any, column: Column, where: Where) -> str:
    """Return what the pattern matches in a cell or, if it has brackets, what those do."""
    match = pattern.search(str(cell))
    if found := match and "/".join(match.groups("") or [match[0]]):
        return found
    raise InputError(
        f"{where(column, cell)} has {cell!r}, in which --group-pattern '{pattern.pattern}' finds "
        "no id. The pattern must match in every cell of the first column of --group."
    )


def _without_gaps(column: Column) -> list[Any]:
    cells = zip(column.distinct, gaps(column), strict=True)
    return [None if is_gap else cell for cell, is_gap in cells]


def row_namer(source: Source, samples: "Samples | None") -> Callable[[int], str]:
    """Return what names a row, or one of the `samples`, by its place in the input and its ids."""
    columns = dict.fromkeys([*source.found.get("id", []), *source.found.get("group", [])])

    def name(position: int) -> str:
        row = int(position if samples is None else samples.first_rows[position])
        ids = [f"{source.table.field(i).name} {source.table[i][row].as_py()!r}" for i in columns]
        return f"{source.place(row)} ({', '.join(ids)})" if ids else source.place(row)

    return name


def report_title(title: str, options: Namespace) -> str:
    """Say in a report's `title` that with --id, its rows are samples."""
    return f"{title}, with each {options.id} as one row" if options.id else title


def part_column(header: list[str], options: Namespace) -> int | None:
    """Return the position of the column that names each row's part, if the input has it."""
    if not has_all({"column": [options.column]}, header):
        return None
    return find_all({"column": [options.column]}, header)["column"][0]


def part_keys(column: Column) -> list[Any]:
    """Give each distinct cell the key of its part's name, which is "" if it is blank."""
    return list(map(key_of, _without_gaps(column)))


def rows_to_resample(column: Column, options: Namespace) -> Meaning | None:
    """Mark the parts that --part names. Return None if the column has only one, and it is not."""
    keys = part_keys(column)
    names = sorted(
        {str(cell).strip() for cell, key in zip(column.distinct, keys, strict=True) if key != ""}
    )
    if not options.part:
        if len(set(keys)) < 2:
            return None
        example = next((name for name in names if key_of(name) == "train"), names[0])
        raise InputError(
            f"Column {column.name!r} divides the rows into the parts {listed(names)}, and test "
            f"rows must stay as they are. Name the part to resample, as in --part "
            f"{shell_words([example])}, and the others are passed through. --part takes several."
        )
    wanted = [key_of(typed(name, names, "--part")) for name in options.part]
    return Meaning(column, [key in wanted for key in keys])


@dataclass(frozen=True)
class Samples:
    """The samples of a file that has a row for each label of a sample."""

    rows: Source
    of_row: IntArray  # each row's sample, numbered in the order in which they first appear

    @classmethod
    def read(cls, source: Source, options: Namespace) -> "Samples":
        """Find the samples by the column of --id."""
        ids = _read_ids(only(source.columns("id")), source.table, options, source.where)
        return cls(source, pd.factorize(read_related(ids, len(ids), name="id").codes)[0])

    @cached_property
    def first_rows(self) -> IntArray:
        """The first row of each sample."""
        return np.unique(self.of_row, return_index=True)[1]

    def as_source(self, shared: Collection[str], case: str | None) -> Source:
        """Return one row of each sample, whose rows must agree in the `shared` options' columns."""
        for option in sorted(shared):
            for meaning in read_sensitive(self.rows.columns(option), case or "merge"):
                codes = meaning.categories(self.rows.table).cat.codes.to_numpy()
                self.value_of_each(codes.astype(int) + 1, meaning.column.name)
        return self.rows.only_rows(self.first_rows)

    def value_of_each(self, codes: IntArray, column_name: str) -> IntArray:
        """Return the code that each sample's rows share. -1 is a blank, which agrees with any."""
        filled = np.flatnonzero(codes >= 0)
        chosen = self.first_rows.copy()
        chosen[self.of_row[filled]] = filled
        if len(odd := filled[codes[filled] != codes[chosen][self.of_row[filled]]]):
            places = self.rows.place(odd[0]), self.rows.place(chosen[self.of_row[odd[0]]])
            raise InputError(
                f"Column {column_name!r} differs between {places[0]} and {places[1]}, which --id "
                "makes one sample. Give all the rows of a sample one value there."
            )
        return codes[chosen]

    def labels(self, y: pd.DataFrame, counts: bool) -> pd.DataFrame:
        """Add up the labels of each sample's rows. With `counts`, keep the sums above 1.

        A label is unknown if some row leaves it unknown and none has it.
        """
        n_rows, by_row = len(self.of_row), sparse.csr_array(y.sparse.to_coo(), dtype=float)
        members = sparse.csr_array((np.ones(n_rows), (self.of_row, np.arange(n_rows))))
        unknown = by_row.copy()
        unknown.data, by_row.data = np.isnan(by_row.data) * 1.0, np.nan_to_num(by_row.data)
        total = members @ by_row
        only_unknown = ((members @ unknown) > 0) > (total > 0)
        marked = (total if counts else total.sign()) + only_unknown * np.nan
        return label_frame(marked, list(y.columns), np.float32)

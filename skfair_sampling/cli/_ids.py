"""Read the columns that tie rows together: --group, --id, and the parts of a split."""

import re
from argparse import Namespace
from itertools import chain, zip_longest
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from skfair_sampling._core.messages import listed
from skfair_sampling.cli._cells import (
    PLACEHOLDERS,
    Column,
    find_value,
    key_of,
    missing_as_none,
    plain,
    read_values,
    shell_words,
    single,
)
from skfair_sampling.cli._files import Source
from skfair_sampling.cli._labels import label_frame
from skfair_sampling.cli._output import say
from skfair_sampling.cli._tables import TEXT_TYPES, rows_at
from skfair_sampling.exceptions import InputError

_NO_ID = {"NA", "N/A", "NaN", "nan", "NULL", "null"}  # as R, pandas and SQL write none
_FEWEST_IDS, _TOP_ROWS = 10, 100  # that make a column one of ids, and that show what it holds
# Names of columns, as words in lower case.
_PERSON_OR_FILE = re.compile(
    r"(patient|subject|person|participant|speaker|user|customer|image|img|photo|video|recording"
    r"|slide|scan|study|file)( ?(id|uid|no|nr|nbr|num|number|name|path))?"
)
_ANY_ID = re.compile(r"(.* )?(id|uid|uuid|guid)|id .*")
_FILE_OR_HASH = re.compile(
    r"\.(jpe?g|png|tiff?|bmp|gif|webp|dcm|nii(\.gz)?|svs|npy|wav|mp[34]|flac|ogg|avi|mov|pdf|txt)$"
    r"|^(?=.*[a-f])[\da-f-]{32,}$",
    re.IGNORECASE,
)
_PLAIN = (*TEXT_TYPES, pa.float32(), pa.float64(), pa.bool_())
_HASH_FACTOR = 1_000_003  # as Python combines the hashes of a tuple


# --group


def read_groups(
    columns: list[Column], table: Any, options: Namespace, may_be_blank: bool = False
) -> Any:
    """Return scikit-learn's ``groups`` from the `columns` of --group, or None if there are none.

    --group-pattern applies to the first. Of several columns, a blank cell links nothing. One
    column may have blanks only if the caller allows that with `may_be_blank`.
    """
    if not columns:
        if options.group_pattern is not None:
            raise InputError("--group-pattern needs the column to look in. Name it with --group.")
        return None
    ids = []
    for column, pattern in zip_longest(columns, [options.group_pattern]):
        column = _read_ids(column, options, pattern, may_be_blank or len(columns) > 1)
        series = read_values([column], options.case or "keep")[0].categories(table)
        # The library takes 007 for 7, and ab for AB, but it leaves codes as they are.
        ids.append(series.cat.codes.where(series.notna()) if options.case == "keep" else series)
    if len(ids) == 1:
        return ids[0]
    from skfair_sampling.model_selection import related_rows  # which is slow to import

    return related_rows(*ids)


def _read_ids(
    column: Column, options: Namespace, pattern: re.Pattern[str] | None, may_be_blank: bool
) -> Column:
    """Read a column of ids, or of cells in which a `pattern` finds them. No id is None."""
    ids = missing_as_none(column).values
    if not may_be_blank and None in ids:
        raise InputError(
            f"{column.where(column.cells[ids.index(None)])} has no id. Fill it in, with an id of "
            "its own if need be."
        )
    if pattern is not None:
        ids = [None if cell is None else _find(pattern, cell, column) for cell in ids]
    if may_be_blank and options.case != "keep" and (words := [v for v in ids if v in _NO_ID]):
        say("note", f"{words[0]!r} in {column.name!r} means no id. If it is one, pass --case keep.")
        ids = [None if cell in _NO_ID else cell for cell in ids]
    return column.with_values(ids)


def _find(pattern: re.Pattern[str], cell: Any, column: Column) -> str:
    """Return what the pattern matches in a cell or, if it has brackets, what those do."""
    match = pattern.search(str(cell))
    if found := match and "/".join(match.groups("") or [match[0]]):
        return found
    raise InputError(
        f"{column.where(cell)} has {cell!r}, in which --group-pattern '{pattern.pattern}' finds "
        "no id. The pattern must match in every cell of the first column of --group."
    )


# Ids and copies that no flag names


def undeclared_groups(source: Source, fixed: Any) -> Any:
    """Guard a split that names no ids: refuse an id that repeats, and tie equal rows together.

    Returns ``groups`` for the equal rows, or None if there are none. In a file of few columns, most
    rows are equal by chance, so they are tied only if more than half of the rows are distinct.
    `fixed` has the parts that rows have already, or is None.
    """
    ids = _id_columns(source)
    repeating = {name: own for name, own in ids.items() if len(own[0].unique()) < len(own[0])}
    # An id that never repeats shows that no rows are equal.
    codes = _equal_rows(source) if len(repeating) == len(ids) else source.positions
    is_first = ~pd.Index(codes).duplicated()
    are_copies = 1 / 2 < is_first.mean() < 1
    _check_no_id_repeats(repeating, is_first | (not are_copies))
    if not are_copies or fixed is None:
        return codes if are_copies else None
    # An earlier split may have parted copies. They stay so, and a new copy joins one of them.
    parts = np.where(fixed < 0, pd.Series(fixed).groupby(codes).transform("max"), fixed)
    groups = codes + len(codes) * parts
    return groups if pd.Index(groups).has_duplicates else None


def _id_columns(source: Source) -> dict[str, tuple[pa.Array, float]]:
    """Return, by name, the cells and the `_fewest_ids` of each column that may hold ids."""
    named, ids = set(chain(*source.found.values())), {}
    others = [
        position
        for position, kind in enumerate(source.schema.types)
        if position not in named and not pa.types.is_nested(kind) and "binary" not in str(kind)
    ]
    for position, top in zip(others, next(source.batches(others)).table[:_TOP_ROWS], strict=True):
        name, first = source.schema.names[position], [str(c) for c in top.to_pylist() if c]
        if fewest := _fewest_ids(name, first, len(source.positions)):
            cells = pa.concat_tables(rows.table for rows in source.batches([position]))[0]
            ids[name] = plain(cells, name), fewest
    return ids


def _fewest_ids(name: str, cells: list[str], n_rows: int) -> float | None:
    """Return how many distinct values make a column one of ids, or None if no number does.

    File names need only a few, and so do the numbers of people or recordings. Any other id needs
    many, since a code such as a department's ties no rows together. `cells` are the first few.
    """
    words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)).lower()
    is_file = 2 * sum(bool(_FILE_OR_HASH.search(cell)) for cell in cells) > len(cells)
    if is_file or (_PERSON_OR_FILE.fullmatch(words) and re.search(r"\d", "".join(cells))):
        return _FEWEST_IDS
    is_id = _PERSON_OR_FILE.fullmatch(words) or _ANY_ID.fullmatch(words)
    return max(_FEWEST_IDS, 2 * n_rows**0.5) if is_id else None


def _check_no_id_repeats(ids: dict[str, tuple[pa.Array, float]], is_counted: Any) -> None:
    """Refuse those of the `_id_columns` that repeat among the marked rows."""
    repeated = {}
    for name, (cells, fewest) in ids.items():
        counts = cells.filter(is_counted).to_pandas().value_counts()
        twice = (id_ for id_ in counts.index[counts > 1] if key_of(id_) not in ("", *PLACEHOLDERS))
        if len(counts) >= fewest and (example := next(twice, None)) is not None:
            repeated[name] = len(counts), example
    if repeated:
        name = max(repeated, key=lambda name: repeated[name][0])
        raise InputError(
            f"Column {name!r} looks like ids, and {repeated[name][1]!r} is in several rows, which "
            f"could land in different parts. Pass --group {shell_words(repeated)} to keep such "
            f"rows together, --id {shell_words([name])} if they are the labels or boxes of one "
            "sample, or --independent if they are unrelated."
        )


def _equal_rows(source: Source) -> Any:
    """Give one code to the rows that are equal in every column but that of the parts.

    Each column in turn is hashed, for only the rows that still have an equal. Most files are thus
    settled by one or two columns, and a column of images is seldom read.
    """
    hashes, has_equal = np.zeros_like(source.positions), np.ones_like(source.positions, bool)
    is_plain = [pa.types.is_integer(kind) or kind in _PLAIN for kind in source.schema.types]
    compared = [i for i in range(len(is_plain)) if i not in source.found["column"]]
    for position in sorted(compared, key=is_plain.__getitem__, reverse=True):
        found = []
        for rows in rows_at(source.batches([position]), np.flatnonzero(has_equal)):
            cells, places = rows.table[0].combine_chunks(), slice(None)
            if is_plain[position]:  # then each distinct cell is hashed once
                encoded = cells.dictionary_encode(null_encoding="encode")
                cells, places = encoded.dictionary, encoded.indices
            found.append(np.fromiter(map(hash, map(str, cells.to_pylist())), np.int64)[places])
        hashes[has_equal] = hashes[has_equal] * _HASH_FACTOR + np.concatenate(found)
        has_equal[has_equal] = pd.Index(hashes[has_equal]).duplicated(keep=False)
        if not has_equal.any():
            break
    return pd.factorize(hashes)[0]


# --id


class Samples:
    """The samples that --id names, in a file that has a row for each label of a sample.

    Attributes
    ----------
    rows : Source
        All the rows.
    of_row : ndarray of shape (n_rows,)
        Each row's sample. They are numbered in the order in which they first appear.
    first_rows : ndarray of shape (n_samples,)
        Each sample's first row.
    """

    def __init__(self, rows: Source) -> None:
        column = _read_ids(single(rows.columns("id")), rows.options, None, False)
        if rows.options.case != "keep":  # one id gets both 7 and 007 when tables are joined
            column = column.with_values(
                re.sub(r"^\s*0+(?=\d+$)", "", str(v)) for v in column.values
            )
        codes = read_values([column], rows.options.case)[0].categories(rows.table).cat.codes
        self.rows, self.of_row = rows, pd.factorize(codes)[0]
        self.first_rows = np.unique(self.of_row, return_index=True)[1]

    def as_source(self, *flags: str) -> Source:
        """Return one row of each sample, whose rows must agree in the columns that `flags` name."""
        for column in (column for flag in flags for column in self.rows.columns(flag)):
            (read,) = read_values([column], self.rows.options.case or "merge")
            codes = read.categories(self.rows.table).cat.codes.to_numpy(int)
            self.value_of_each(codes + 1, column.name)
        return self.rows.filter(np.isin(np.arange(len(self.of_row)), self.first_rows))

    def value_of_each(self, codes: Any, column_name: str) -> Any:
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


# The column of parts


def _part_keys(column: Column) -> list[Any]:
    """Give each distinct cell the key of its part's name, which is "" if it is blank."""
    return list(map(key_of, missing_as_none(column).values))


def rows_to_resample(column: Column, options: Namespace) -> Column:
    """Read the column of parts as whether --part names each. It need not, if there is only one."""
    keys = _part_keys(column)
    names = sorted(
        {str(cell).strip() for cell in missing_as_none(column).values if cell is not None}
    )
    if not options.part and len(set(keys)) > 1:
        example = next((name for name in names if key_of(name) == "train"), names[0])
        raise InputError(
            f"Column {column.name!r} divides the rows into the parts {listed(names)}, and test "
            f"rows must stay as they are. Name the part to resample, as in --part "
            f"{shell_words([example])}, and the others are passed through. --part takes several."
        )
    wanted = [key_of(find_value(name, names, "--part")) for name in options.part or ()] or keys
    return column.with_values(key in wanted for key in keys)


def fixed_parts(source: Source, names: list[Any]) -> Any:
    """Return each row's position among the parts' `names`, or -1 where its cell is blank."""
    column = single(source.columns("column"))
    number_of = {key_of(name): number for number, name in enumerate(names)} | {"": -1}
    numbers = list(map(number_of.get, _part_keys(column)))
    if None in numbers:
        cell = column.cells[numbers.index(None)]
        raise InputError(
            f"{column.where(cell)} has {cell!r}, which is none of the parts {listed(names)}. Give "
            "a size for each part that the file has, and name them in that order with --names."
        )
    return column.with_values(numbers).array(source.table)

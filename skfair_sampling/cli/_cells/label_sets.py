"""Read label sets as a matrix: from a column for each label, or from one that lists them."""

from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.inputs.factorize import factorize
from skfair_sampling._core.wording import listed, suggest
from skfair_sampling.cli._cells.columns import Column, Where, places, plain
from skfair_sampling.cli._cells.label_text import split_cells
from skfair_sampling.cli._cells.spellings import PLACEHOLDERS, key_of, meanings, shell_words
from skfair_sampling.cli._cells.values import Meaning, read_marks
from skfair_sampling.cli._terminal.messages import say
from skfair_sampling.exceptions import InputError

_MOST_LABELS = 20_000
_Keep = Callable[[list[Any]], list[int]]  # from labels to the positions of those that count


class LabelReader(NamedTuple):
    """The labels of the input, and how to read each row's."""

    names: list[Any]
    matrix: Callable[[Any], Any]  # from a table to a sparse matrix, with NaN where unknown
    dtype: Any
    counts: bool  # whether a label that a row has twice counts twice

    def read(self, table: Any) -> pd.DataFrame:
        """Read a table's rows as a sparse frame, with a column for each label."""
        matrix = sparse.csc_array(self.matrix(table))
        matrix.data = matrix.data if self.counts else np.minimum(matrix.data, 1)
        return label_frame(matrix, self.names, self.dtype)


def label_reader(
    columns: list[Column],
    options: Namespace,
    where: Where,
    keep_all: bool = False,
    counts: bool = False,
) -> LabelReader:
    """Settle how the labels are written, from the columns' distinct values.

    Parameters
    ----------
    columns, options, where
        The label columns, the flags, and the function that finds a value in the input.
    keep_all : bool
        Whether --ignore is left to the caller, with the check that enough labels remain.
    counts : bool
        Whether to keep how often a row has each label.
    """
    keep = _named if keep_all else partial(kept_labels, ignored=options.ignore)
    is_wide = len(columns) > 1 or _is_one_label(columns[0], options)
    for flag, value in (("--label-sep", options.label_sep), ("--label-min", options.label_min)):
        if value is not None and (is_wide or columns[0].is_list):
            say(
                "warning", f"{flag} has no effect on {columns[0].name!r}, which needs no splitting."
            )
    if is_wide:
        names, matrix = _from_columns(columns, keep, options, where, counts)
    else:
        names, matrix = _from_lists(columns[0], keep, options, where)
    dtype = np.float32 if options.unknown else np.uint32 if counts else np.uint8
    return LabelReader(names, matrix, dtype, counts)


def kept_labels(names: list[Any], ignored: list[str]) -> list[int]:
    """Return the positions of the labels that are not ignored."""
    texts = [str(name).casefold() for name in names]
    dropped = [label.strip().casefold() for label in ignored]
    for label, text in zip(ignored, dropped, strict=True):
        if text not in texts:
            raise InputError(f"There is no label {label!r} to ignore. {suggest(label, names)}")
    kept = [i for i in _named(names) if texts[i] not in dropped]
    if not kept:
        raise InputError("There are no labels. Check --labels, --label-sep and --ignore.")
    return kept


def label_frame(matrix: Any, names: list[Any], dtype: Any = np.uint8) -> pd.DataFrame:
    """Keep the labels' names with them, so that the library's messages can use them."""
    matrix = sparse.csc_matrix(matrix, dtype=dtype)
    matrix.eliminate_zeros()
    columns = [pd.arrays.SparseArray.from_spmatrix(matrix[:, [i]]) for i in range(len(names))]
    return pd.DataFrame(dict(enumerate(columns)), copy=False).set_axis(names, axis=1)


def _named(names: list[Any]) -> list[int]:
    return [i for i, name in enumerate(names) if name is not None]


def _is_one_label(column: Column, options: Namespace) -> bool:
    """Tell whether a column that stands alone has the 0s and 1s that --absent speaks of."""
    if not options.absent or column.is_list or options.label_sep is not None:
        return False
    is_joined = any(mark in str(cell) for cell in column.known for mark in "|[({")
    return not is_joined and 1 in map(key_of, column.known)


def _from_columns(
    columns: list[Column], keep: _Keep, options: Namespace, where: Where, counts: bool
) -> tuple[list[Any], Any]:
    """Return the labels that each have a column, and the function that reads their matrix."""
    names = [column.name for column in columns]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Two label columns are named {twice[0]!r}. Rename one of them.")
    columns = [columns[i] for i in keep(names)]
    for column in columns:
        keys = set(map(key_of, column.known)) - {"", *map(key_of, options.absent)}
        if column.is_list or (len(keys) > 1 and keys.isdisjoint([0, 1])):
            raise InputError(
                f"Column {column.name!r} holds {listed(column.distinct, 4)}, and not 0 and 1. "
                "Pass it alone to --labels, and any other column of classes to --sensitive."
            )
    marks = read_marks(
        [column.distinct for column in columns],
        lambda number, value: where(columns[number], value),
        options.absent,
        options.unknown,
        counts,
    )
    return [c.name for c in columns], partial(_stack, list(map(Meaning, columns, marks)))


def _stack(marks: list[Meaning], table: Any) -> Any:
    return sparse.hstack([sparse.csc_array(meaning.array(table)[:, None]) for meaning in marks])


@dataclass(frozen=True)
class _Lists:
    """A column whose cells are lists of items. An item is a label, or a mark in a vector."""

    column: Column
    items: list[Any]
    cells: list[list[int]] | None  # of a column of text, the items in each distinct cell

    def _rows(self, table: Any) -> tuple[IntArray, IntArray, Any]:
        """Return the rows' items end to end, where each row starts, and which are unknown."""
        cells = plain(table[self.column.position])
        if self.cells is None:
            items = places(cells.flatten(), self.items)
            unknown = np.asarray(cells.is_null()) & self.column.is_unknown(None)
        else:
            rows = places(cells, self.column.distinct)
            cells = pa.array(self.cells, pa.large_list(pa.int32())).take(rows)
            items = cells.flatten().to_numpy()
            unknown = np.array(list(map(self.column.is_unknown, self.column.distinct)))[rows]
        lengths = pc.list_value_length(cells).fill_null(0).to_numpy()
        return items, np.append(0, lengths.cumsum()), unknown

    def matrix(
        self, labels: IntArray | None, marks: FloatArray, kept: list[int], table: Any
    ) -> Any:
        """Read a table's rows.

        Parameters
        ----------
        labels : ndarray of shape (n_items,), or None
            Each item's label. None says that an item's place in its list is its label.
        marks : ndarray of shape (n_items,)
            What each item adds to its label.
        kept : list of int
            The labels to return.
        table : table
            The rows.
        """
        items, starts, unknown = self._rows(table)
        if labels is None:
            columns = np.arange(len(items)) - np.repeat(starts[:-1], np.diff(starts))
        else:
            columns = labels[items]
        shape = len(unknown), max(max(kept, default=0), int(columns.max(initial=0))) + 1
        matrix = sparse.csr_array((marks[items], columns, starts), shape)
        if labels is not None:  # a row that lists an unknown label may have any other
            unknown |= np.isnan(matrix.sum(axis=1))
        matrix = matrix[:, kept]
        matrix.sum_duplicates()
        rows, columns = np.nonzero(matrix[np.flatnonzero(unknown)].toarray() == 0)
        gaps = np.full(len(rows), np.nan, np.float32), (np.flatnonzero(unknown)[rows], columns)
        return matrix + sparse.csr_array(gaps, matrix.shape)


def _from_lists(
    column: Column, keep: _Keep, options: Namespace, where: Where
) -> tuple[list[Any], Any]:
    """Return the labels that one column lists, and the function that reads their matrix."""
    if column.is_list:
        lists, lengths = _Lists(column, column.distinct, None), set(column.lengths or ())
    else:
        codes: dict[Any, int] = {}
        split = split_cells(column, options, where)
        cells = [[codes.setdefault(item, len(codes)) for item in cell] for cell in split]
        lists, lengths = _Lists(column, list(codes), cells), set(map(len, cells)) - {0}

    def where_item(_: int, item: Any) -> str:
        if not column.is_list:
            item = next(
                cell for cell, items in zip(column.distinct, split, strict=True) if item in items
            )
        return where(column, item)

    labels = None
    if _are_vectors(lists, lengths):
        names: list[Any] = list(range(max(lengths)))
        (marks,) = read_marks([lists.items], where_item, options.absent, options.unknown)
        say("note", f"Each cell of {column.name!r} is a vector, of the labels 0 to {names[-1]}.")
    else:
        _check_names(lists, options, where_item)
        known = [None if column.is_unknown(item) else item for item in lists.items]
        read = meanings(known, options.case, f"Column {column.name!r}", are_codes=True)
        labels, names = factorize(np.fromiter(read, object))
        marks = [np.nan if column.is_unknown(item) else 1 for item in lists.items]
    if len(names) > _MOST_LABELS:
        raise InputError(
            f"Column {column.name!r} has {len(names):,} labels, which is over the limit "
            f"of {_MOST_LABELS:,}. Check --labels and --label-sep."
        )
    kept = keep(names)
    if len(kept) == 1 and keep is not _named:
        raise InputError(
            "There is only one label, but two are needed. Check --labels, --label-sep and --ignore."
        )
    return [names[i] for i in kept], partial(lists.matrix, labels, np.array(marks, "f4"), kept)


def _are_vectors(lists: _Lists, lengths: set[int]) -> bool:
    """Tell whether each cell has a place for every label, as [1, 0, 0] has.

    Two labels named 0 and 1 would give cells of different lengths, none above two.
    """
    keys = [key_of(item) for item in lists.items if not lists.column.is_unknown(item)]
    keys = [key for key in keys if key != ""]
    if max(lengths, default=0) < 2 or any(isinstance(key, str) or abs(key) > 1 for key in keys):
        return False
    if len(lengths) > 1 and max(lengths) > len(keys):
        raise InputError(
            f"Column {lists.column.name!r} looks like vectors of 0 and 1, but they have from "
            f"{min(lengths)} to {max(lengths)} places. Give each a place for every label."
        )
    return len(lengths) == 1 and bool(keys)


def _check_names(lists: _Lists, options: Namespace, where: Callable[[int, Any], str]) -> None:
    """Refuse items that may be no labels, and flags that cannot apply to named labels."""
    if options.absent:
        raise InputError(
            f"--absent is for columns of 0 and 1, but {lists.column.name!r} names its labels. To "
            "leave a label out, pass --ignore in its place."
        )
    settled = set(map(key_of, [*options.ignore, *options.literal, *options.unknown]))
    words = [
        item for item in lists.items if key_of(item) in PLACEHOLDERS and key_of(item) not in settled
    ]
    if words:
        typed = shell_words(words)
        raise InputError(
            f"{where(0, words[0])} has {words[0]!r}. Pass --ignore {typed} if that means no "
            f"label, --unknown {typed} if the row's labels are not known, or --literal {typed} "
            "if it is a label."
        )

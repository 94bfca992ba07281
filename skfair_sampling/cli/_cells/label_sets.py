"""Read label sets as a matrix: from a column for each label, or from one that lists them."""

from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from skfair_sampling._core.factorize import factorize
from skfair_sampling._core.messages import listed, suggest
from skfair_sampling.cli._cells.columns import Column, Where, places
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


def _from_lists(
    column: Column, keep: _Keep, options: Namespace, where: Where
) -> tuple[list[Any], Any]:
    """Return the labels that one column lists, and the function that reads their matrix."""
    cells = split_cells(column, options, where)
    lengths = np.fromiter(map(len, cells), np.intp)
    starts = np.append(0, lengths.cumsum())
    seen: dict[Any, int] = {}
    codes = np.array([seen.setdefault(item, len(seen)) for cell in cells for item in cell], np.intp)
    items = replace(column, distinct=list(seen))  # labels, or the 0s and 1s of vectors
    is_unknown = np.array(list(map(column.is_unknown, column.distinct)))

    def where_item(_: int, item: Any) -> str:
        return where(column, column.distinct[[item in cell for cell in cells].index(True)])

    if _are_vectors(items, set(lengths.tolist()) - {0}):
        names: list[Any] = list(range(lengths.max()))
        (marks,) = read_marks([items.distinct], where_item, options.absent, options.unknown)
        labels: Any = np.arange(len(codes)) % len(names)
        say("note", f"Each cell of {column.name!r} is a vector, of the labels 0 to {names[-1]}.")
    else:
        _check_names(items, options, where_item)
        read = meanings(items.known, options.case, f"Column {column.name!r}", are_codes=True)
        labels, names = factorize(np.fromiter(read, object))
        labels, marks = labels[codes], [1] * len(read)
        # A row that lists an unknown label may have any other.
        is_unknown |= [bool(column.unknown) and any(map(column.is_unknown, c)) for c in cells]
    kept = keep(names)
    if len(names) > _MOST_LABELS or (len(kept) == 1 and keep is not _named):
        raise InputError(
            f"Column {column.name!r} must have from 2 to {_MOST_LABELS:,} labels, but it has "
            f"{len(kept):,}. Check --labels, --label-sep and --ignore."
        )
    values = np.array(marks, np.float32)[codes]
    sets = sparse.csr_array((values, labels, starts), (len(cells), len(names)))[:, kept]
    sets.sum_duplicates()
    rows, gaps = np.nonzero(sets[np.flatnonzero(is_unknown)].toarray() == 0)
    unknown = np.full(len(rows), np.nan), (np.flatnonzero(is_unknown)[rows], gaps)
    sets += sparse.csr_array(unknown, sets.shape, np.float32)
    return [names[i] for i in kept], partial(_rows_of, sets, column)


def _rows_of(sets: sparse.csr_array, column: Column, table: Any) -> Any:
    return sets[places(table[column.position], column.distinct)]


def _are_vectors(items: Column, lengths: set[int]) -> bool:
    """Tell whether each cell has a place for every label, as [1, 0, 0] has.

    Two labels named 0 and 1 would give cells of different lengths, none above two.
    """
    keys = [key for key in map(key_of, items.known) if key != ""]
    if max(lengths, default=0) < 2 or any(isinstance(key, str) or abs(key) > 1 for key in keys):
        return False
    if len(lengths) > 1 and max(lengths) > len(keys):
        raise InputError(
            f"Column {items.name!r} looks like vectors of 0 and 1, but they have from "
            f"{min(lengths)} to {max(lengths)} places. Give each a place for every label."
        )
    return len(lengths) == 1 and bool(keys)


def _check_names(items: Column, options: Namespace, where: Callable[[int, Any], str]) -> None:
    """Refuse items that may be no labels, and a flag that cannot apply to named labels."""
    if options.absent:
        raise InputError(
            f"--absent is for columns of 0 and 1, but {items.name!r} names its labels. To leave "
            "a label out, pass --ignore in its place."
        )
    doubtful = PLACEHOLDERS - set(map(key_of, [*options.ignore, *options.literal]))
    if words := [item for item in items.known if key_of(item) in doubtful]:
        typed = shell_words(words)
        raise InputError(
            f"{where(0, words[0])} has {words[0]!r}. Pass --ignore {typed} if that means no "
            f"label, --unknown {typed} if the row's labels are not known, or --literal {typed} "
            "if it is a label."
        )

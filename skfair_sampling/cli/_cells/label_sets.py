"""Read label sets: from joined text, from lists, or from 0/1 columns or vectors."""

from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from scipy import sparse

from skfair_sampling._core.arrays import BoolArray
from skfair_sampling._core.inputs.factorize import factorize
from skfair_sampling._core.wording import suggest
from skfair_sampling.cli._cells.columns import Column, Where, places, plain
from skfair_sampling.cli._cells.label_cells import looks_like_collection, parse
from skfair_sampling.cli._cells.values import (
    PLACEHOLDERS,
    Meaning,
    as_number,
    flag_meanings,
    meanings,
)
from skfair_sampling.cli._terminal.messages import say
from skfair_sampling.coverage._plan import MAX_LABELS
from skfair_sampling.exceptions import InputError

_Keep = Callable[[list[Any]], list[int]]  # from labels to the positions of those that count


class LabelReader(NamedTuple):
    """The labels of the input, and how to read each row's."""

    names: list[Any]
    read: Callable[[Any], pd.DataFrame]  # from a table to a sparse 0/1 frame


def label_reader(
    columns: list[Column], options: Namespace, where: Where, keep_all: bool = False
) -> LabelReader:
    """Settle how the labels are written, from the columns' distinct values.

    With `keep_all`, --ignore is left to the caller, and so is the check that two remain.
    """
    keep = _named if keep_all else partial(kept_labels, ignored=options.ignore)
    if len(columns) > 1:
        return _flags_reader(columns, keep, options, where)
    (column,) = columns
    if column.is_list:
        _warn_of_idle_separator(options, "the labels are lists already")
        lists = [[value] for value in column.distinct]
        lengths = set(column.lengths or ())
    else:
        lists = _items(column, options.label_sep, where)
        lengths = set(map(len, lists)) - {0}
    items = list(dict.fromkeys(chain.from_iterable(lists)))
    if _are_vectors(items, lengths, column):
        return _vector_reader(column, lists, items, lengths.pop(), keep, options, where)
    if options.absent:
        raise InputError(
            f"--absent is for columns of 0 and 1, but {column.name!r} names its labels. To "
            "leave a label out, pass --ignore."
        )

    read = meanings(items, options.case, f"Column {column.name!r}", are_codes=True)
    codes, names = factorize(np.fromiter(read, object))
    _check_count(len(names), column)
    code_of = dict(zip(items, codes.tolist(), strict=True))
    held = np.array([code_of[item] for own in lists for item in own], dtype=np.intp)
    ends = np.cumsum([0, *map(len, lists)])
    sets = sparse.csr_array((np.ones(len(held), bool), held, ends), (len(lists), len(names)))
    kept = keep(names)
    for name in (names[i] for i in kept if str(names[i]).lower() in PLACEHOLDERS):
        say("note", f"{name!r} counts as a label. If it means none, pass --ignore {name!r}.")
    names = [names[i] for i in kept]
    return LabelReader(names, partial(_from_sets, column, sets[:, kept], names))


def _flags_reader(
    columns: list[Column], keep: _Keep, options: Namespace, where: Where
) -> LabelReader:
    _warn_of_idle_separator(options, "each label has a column")
    names = [column.name for column in columns]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Two label columns are named {twice[0]!r}. Rename one of them.")
    columns = [columns[i] for i in keep(names)]
    for column in columns:
        if column.is_list:
            raise InputError(f"Column {column.name!r} holds lists. Pass it alone to --labels.")
    flags = flag_meanings(
        [column.distinct for column in columns],
        options.absent,
        lambda number, value: where(columns[number], value),
    )
    read = partial(_from_flags, list(map(Meaning, columns, flags)))
    return LabelReader([column.name for column in columns], read)


def _are_vectors(items: list[Any], lengths: set[int], column: Column) -> bool:
    """Tell whether each cell has a place for every label, as [1, 0, 0] has.

    Two labels named 0 and 1 would give cells of different lengths, none above two.
    """
    numbers = [as_number(item) for item in items if item not in (None, "") and item == item]
    if max(lengths, default=0) < 2 or not all(n is not None and abs(n) <= 1 for n in numbers):
        return False
    if len(lengths) > 1 and max(lengths) > len(numbers):
        raise InputError(
            f"Column {column.name!r} looks like vectors of 0 and 1, but they have from "
            f"{min(lengths)} to {max(lengths)} places. Give each a place for every label."
        )
    return len(lengths) == 1 and bool(numbers)


def _vector_reader(
    column: Column,
    lists: list[list[Any]],
    items: list[Any],
    width: int,
    keep: _Keep,
    options: Namespace,
    where: Where,
) -> LabelReader:
    def where_item(_: int, item: Any) -> str:
        cell = next(i for i, own in enumerate(lists) if item in own)
        return where(column, column.distinct[cell])

    _check_count(width, column)
    (flags,) = flag_meanings([items], options.absent, where_item)
    say("note", f"Each cell of {column.name!r} is a vector, of the labels 0 to {width - 1}.")
    kept = keep(list(range(width)))
    if column.is_list:
        return LabelReader(kept, partial(_from_vectors, column, np.array(flags), width, kept))
    is_set = dict(zip(items, flags, strict=True))
    held = [[place for place, item in enumerate(own) if is_set[item]] for own in lists]
    ends = np.cumsum([0, *map(len, held)])
    indices = np.fromiter(chain.from_iterable(held), np.intp)
    sets = sparse.csr_array((np.ones(len(indices), bool), indices, ends), (len(lists), width))
    return LabelReader(kept, partial(_from_sets, column, sets[:, kept], kept))


def _warn_of_idle_separator(options: Namespace, reason: str) -> None:
    if options.label_sep is not None:
        say("warning", f"--label-sep has no effect, since {reason}.")


def _check_count(n_labels: int, column: Column) -> None:
    if n_labels > MAX_LABELS:
        raise InputError(
            f"Column {column.name!r} has {n_labels:,} labels, which is over the limit "
            f"of {MAX_LABELS:,}. Check --labels and --label-sep."
        )


def _named(names: list[Any]) -> list[int]:
    return [i for i, name in enumerate(names) if name is not None]


def kept_labels(names: list[Any], ignored: list[str]) -> list[int]:
    """Return the positions of the labels that are not ignored, which must be two or more."""
    texts = [str(name).casefold() for name in names]
    dropped = [label.strip().casefold() for label in ignored]
    for label, text in zip(ignored, dropped, strict=True):
        if text not in texts:
            raise InputError(f"There is no label {label!r} to ignore. {suggest(label, names)}")
    kept = [i for i in _named(names) if texts[i] not in dropped]
    if len(kept) < 2:
        raise InputError(
            f"There {'is only one label' if kept else 'are no labels'}, but two are "
            "needed. Check --labels, --label-sep and --ignore."
        )
    return kept


def _items(column: Column, separator: str | None, where: Where) -> list[list[Any]]:
    """Return the labels in each distinct cell, or refuse to guess."""
    texts = {value: value.strip() for value in column.distinct if isinstance(value, str)}
    texts = {value: text for value, text in texts.items() if text}
    if separator == "":
        split = {value: [text] for value, text in texts.items()}
    elif _are_collections(list(texts.values()), separator):
        split = _parsed(texts, column, where)
    elif separator is None and not any("|" in text for text in texts.values()):
        _check_spaces(column.name, sorted(texts.values()))
        split = {value: text.split() for value, text in texts.items()}
    else:
        split = {value: text.split(separator or "|") for value, text in texts.items()}
    return [
        split.get(value or "", []) if isinstance(value, str | None) else [value]
        for value in column.distinct
    ]


def _are_collections(texts: list[str], separator: str | None) -> bool:
    """Tell lists from labels that only have brackets in their names, such as "(none)"."""
    if separator is not None and separator.strip() not in ("", ","):
        return False
    opened = [text for text in texts if looks_like_collection(text)]
    whole = sum(text[-1] in ")]}" for text in opened)
    is_quoted = any(text[1:2] in ("'", '"') for text in opened)
    return is_quoted or (whole > 0 and 2 * whole >= len(texts) + (len(opened) < len(texts)))


def _parsed(texts: dict[str, str], column: Column, where: Where) -> dict[str, list[str]]:
    """Parse each cell. A dict's keys are its labels, unless all values say yes or no."""
    parsed = {}
    for value, text in texts.items():
        try:
            parsed[value] = parse(text)
        except ValueError as error:
            raise InputError(
                f"{where(column, value)} has {text[:60]!r}, which is no list of labels: {error}. "
                "Fix the cell, or if these are no lists, name what joins labels with --label-sep."
            ) from error
    values = {value for cell in parsed.values() for value in cell.values or ()}
    numbers = {value: as_number(value) for value in values}
    if values and set(numbers.values()) <= {0, 1}:
        return {
            value: [key for i, key in enumerate(keys) if flags is None or numbers[flags[i]]]
            for value, (keys, flags) in parsed.items()
        }
    if values:
        say("note", f"Each key in {column.name!r} is a label, whatever its value.")
    return {value: cell.items for value, cell in parsed.items()}


def _check_spaces(name: str, texts: list[str]) -> None:
    """Allow spaces to separate labels only if nothing speaks against it."""
    for text in texts:
        if mark := next((mark for mark in ",;" if mark in text), None):
            raise InputError(
                f"Column {name!r} has {text!r}. If {mark!r} joins labels, pass "
                f"--label-sep '{mark}'; if each cell is one label, pass --label-sep ''."
            )
    spaced = [text for text in texts if len(text.split()) > 1]
    if not spaced or all(as_number(word) is not None for text in spaced for word in text.split()):
        return
    uses = Counter(word for text in texts for word in set(text.split()))
    if max(uses.values()) == 1:
        raise InputError(
            f"Column {name!r} has {spaced[0]!r}, which could be one label or several. "
            "Pass --label-sep '' for one, or --label-sep ' ' for several."
        )
    say("note", f"Spaces separate labels, as in {spaced[0]!r}. If not, pass --label-sep ''.")


def _from_flags(flags: list[Meaning], table: Any) -> pd.DataFrame:
    columns = [sparse.csc_array(flag.array(table)[:, None]) for flag in flags]
    return label_frame(sparse.hstack(columns), [flag.column.name for flag in flags])


def _from_vectors(
    column: Column, flags: BoolArray, width: int, kept: list[int], table: Any
) -> pd.DataFrame:
    cells = plain(table[column.position])
    is_set = flags[places(cells.flatten(), column.distinct)].reshape(-1, width)
    rows, labels = np.nonzero(is_set[:, kept])
    with_vector = np.flatnonzero(pc.list_value_length(cells).fill_null(0).to_numpy())
    ones = np.ones(len(rows), bool)
    return label_frame(
        sparse.csr_array((ones, (with_vector[rows], labels)), (len(cells), len(kept))), kept
    )


def _from_sets(
    column: Column, sets: sparse.csr_array, names: list[Any], table: Any
) -> pd.DataFrame:
    cells = plain(table[column.position])
    if not column.is_list:
        return label_frame(sets[places(cells, column.distinct)], names)
    items = places(cells.flatten(), column.distinct)
    ends = np.append(0, np.cumsum(pc.list_value_length(cells).fill_null(0).to_numpy()))
    holds = sparse.csr_array((np.ones(len(items), bool), items, ends), (len(cells), sets.shape[0]))
    return label_frame(holds @ sets, names)


def label_frame(matrix: Any, names: list[Any]) -> pd.DataFrame:
    """Keep the labels' names with them, so that the sampler's messages can use them."""
    matrix = sparse.csc_matrix(matrix)
    matrix.sum_duplicates()  # a label typed twice in one cell
    return pd.DataFrame.sparse.from_spmatrix(matrix.astype(np.uint8), columns=names)

"""Read label sets: from joined text, from a list column, or from 0/1 columns."""

import re
from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from scipy import sparse

from skfair_sampling._core.factorize import factorize
from skfair_sampling._core.parameters import suggest
from skfair_sampling.cli._messages import say
from skfair_sampling.cli._source import Column, plain
from skfair_sampling.cli._values import Meaning, Where, meanings, places, read_flags
from skfair_sampling.coverage._plan import MAX_LABELS

# A list as Python, JSON or NumPy writes it, and one item of such a list.
_LIST = re.compile(r"[\[{(](.*)[\]})]", re.DOTALL)
_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|([^,'"]+)""")


def label_reader(columns: list[Column], options: Namespace, where: Where) -> Callable[[Any], Any]:
    """Return a function from a table to its labels, as a sparse 0/1 frame."""
    if len(columns) > 1:
        kept = _kept([column.name for column in columns], options.ignore)
        flags = [read_flags(columns[i], where) for i in kept]
        return partial(_from_flags, flags)
    (column,) = columns
    split = _splitter(column, options.label_sep)
    lists = [split(value) if isinstance(value, str) else [value] for value in column.distinct]
    items = meanings((i for own in lists for i in own), options.case, f"Column {column.name!r}")
    codes, names = factorize(np.fromiter(items, object))
    if len(names) > MAX_LABELS:
        raise ValueError(
            f"Column {column.name!r} has {len(names):,} labels, which is over the limit "
            f"of {MAX_LABELS:,}. Check --labels and --label-sep."
        )
    ends = np.cumsum([0, *map(len, lists)])
    sets = sparse.csr_array((np.ones(len(codes), bool), codes, ends), (len(lists), len(names)))
    kept = _kept(names, options.ignore)
    return partial(_from_sets, column, sets[:, kept], [names[i] for i in kept])


def _kept(names: list[Any], ignored: list[str]) -> list[int]:
    texts = [str(name).casefold() for name in names]
    dropped = [label.strip().casefold() for label in ignored]
    for label, text in zip(ignored, dropped, strict=True):
        if text not in texts:
            raise ValueError(f"There is no label {label!r} to ignore. {suggest(label, names)}")
    kept = [i for i, name in enumerate(names) if name is not None and texts[i] not in dropped]
    if len(kept) < 2:
        raise ValueError(
            f"There {'is only one label' if kept else 'are no labels'}, so there is "
            "nothing to balance. Check --labels, --label-sep and --ignore."
        )
    return kept


def _splitter(column: Column, separator: str | None) -> Callable[[str], list[str]]:
    """Decide how a cell falls into labels, or refuse to guess."""
    texts = {v.strip() for v in column.distinct if isinstance(v, str) and v.strip()}
    if column.is_list or separator == "":
        return lambda text: [text]
    if separator is None and texts and all(map(_LIST.fullmatch, texts)):
        return _items_of_list
    if separator is None and not any("|" in text for text in texts):
        _check_spaces(column.name, sorted(texts))
        return str.split
    return lambda text: text.split(separator or "|")


def _items_of_list(text: str) -> list[str]:
    inside = text.strip()[1:-1]
    if not re.search("[,'\"]", inside) and all(map(str.isdigit, inside.split())):
        return inside.split()
    return ["".join(match) for match in _ITEM.findall(inside)]


def _check_spaces(name: str, texts: list[str]) -> None:
    """Allow spaces to separate labels only if nothing speaks against it."""
    for text in texts:
        if mark := next((mark for mark in ",;" if mark in text), None):
            raise ValueError(
                f"Column {name!r} has {text!r}. If {mark!r} joins labels, pass "
                f"--label-sep '{mark}'; if each cell is one label, pass --label-sep ''."
            )
    spaced = [text for text in texts if len(text.split()) > 1]
    if not spaced:
        return
    uses = Counter(word for text in texts for word in set(text.split()))
    if max(uses.values()) == 1:
        raise ValueError(
            f"Column {name!r} has {spaced[0]!r}, which could be one label or several. "
            "Pass --label-sep '' for one, or --label-sep ' ' for several."
        )
    say("note", f"Spaces separate labels, as in {spaced[0]!r}. If not, pass --label-sep ''.")


def _from_flags(flags: list[Meaning], table: Any) -> pd.DataFrame:
    columns = [sparse.csc_array(flag.array(table)[:, None]) for flag in flags]
    return _frame(sparse.hstack(columns), [flag.column.name for flag in flags])


def _from_sets(
    column: Column, sets: sparse.csr_array, names: list[Any], table: Any
) -> pd.DataFrame:
    cells = plain(table[column.position])
    if not column.is_list:
        return _frame(sets[places(cells, column.distinct)], names)
    items = places(cells.flatten(), column.distinct)
    ends = np.append(0, np.cumsum(pc.list_value_length(cells).fill_null(0).to_numpy()))
    holds = sparse.csr_array((np.ones(len(items), bool), items, ends), (len(cells), sets.shape[0]))
    return _frame(holds @ sets, names)


def _frame(matrix: Any, names: list[Any]) -> pd.DataFrame:
    """Keep the labels' names with them, so that the sampler's messages can use them."""
    matrix = sparse.csc_matrix(matrix)
    matrix.sum_duplicates()  # a label typed twice in one cell
    return pd.DataFrame.sparse.from_spmatrix(matrix.astype(np.uint8), columns=names)

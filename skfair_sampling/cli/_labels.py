"""Read --labels as a matrix: from a column for each label, or from one column that lists them."""

import ast
import codecs
import json
import re
import unicodedata
from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skfair_sampling._core.messages import listed, suggest
from skfair_sampling.cli._cells import (
    BETWEEN_ITEMS,
    PLACEHOLDERS,
    Column,
    as_number,
    first_fraction,
    key_of,
    parse_values,
    read_marks,
    shell_words,
    to_text,
)
from skfair_sampling.cli._flags import is_given
from skfair_sampling.cli._output import say
from skfair_sampling.exceptions import InputError

_MOST_LABELS = 20_000
_LIKELY_SEPARATORS = ",;|\N{IDEOGRAPHIC COMMA}"
_LONE_LABEL = re.compile(r"[^\[\]{}(),;|]+")
_SURELY_A_LIST = re.compile(r"""[\[({]['"{]|[\[{][^,]*,.*[\]}]$""")
# The keys under which annotation tools keep an object's label, the likeliest first.
_LABEL_KEYS = [
    "label",
    "labels",
    "choices",
    "rectanglelabels",
    "polygonlabels",
    "class",
    "category",
    "category_id",
    "tags",
    "name",
]
# A list of objects, an object with words or a list under such a key, or one with only a list.
_OBJECTS = re.compile(
    rf"""\s*(\[\s*\{{|\{{.*['"]({"|".join(_LABEL_KEYS)})['"]\s*:\s*['"\[]|\{{[^:]*:\s*\[[^:]*$)""",
    re.DOTALL,
)


def label_reader(
    columns: list[Column], options: Namespace, counts: bool = False
) -> tuple[list[Any], Callable[[Any], pd.DataFrame]]:
    """Settle how the labels are written.

    Parameters
    ----------
    columns : list of Column
        The columns of labels.
    options : Namespace
        The flags.
    counts : bool, default=False
        Whether to keep how often a row has each label.

    Returns
    -------
    names : list
        The labels.
    read : callable
        Turns a table's rows into a sparse frame with a column for each label. NaN is unknown.
    """
    is_wide = len(columns) > 1 or _is_one_label(columns[0], options)
    is_text = not (is_wide or columns[0].is_list)
    has_effect = {
        "--label-sep": is_text,
        "--label-min": is_text and any("{" in str(cell) for cell in columns[0].cells),
        "--counts": len(columns) > 1,
    }
    for flag in (flag for flag in has_effect if is_given(flag, options) and not has_effect[flag]):
        say(
            "warning", f"{flag} has no effect on labels that are written as in {columns[0].name!r}."
        )
    if is_wide:
        names, read_matrix = _from_columns(columns, options)
    else:
        names, read_matrix = _from_lists(columns[0], options)
    dtype = np.float32 if columns[0].unknown else np.uint32 if counts else np.uint8

    def read(table: Any) -> pd.DataFrame:
        matrix = sparse.csc_array(read_matrix(table))
        matrix.data = matrix.data if counts else np.minimum(matrix.data, 1)
        return label_frame(matrix, names, dtype)

    return names, read


def label_frame(matrix: Any, names: list[Any], dtype: Any = np.uint8) -> pd.DataFrame:
    """Keep the labels' names with them, so that the library's messages can use them."""
    matrix = sparse.csc_matrix(matrix, dtype=dtype)
    matrix.eliminate_zeros()
    columns = [pd.arrays.SparseArray.from_spmatrix(matrix[:, [i]]) for i in range(len(names))]
    return pd.DataFrame(dict(enumerate(columns)), copy=False).set_axis(names, axis=1)


def kept_labels(names: list[Any], ignored: list[str]) -> list[int]:
    """Return the positions of the labels that --ignore does not name."""
    texts = [str(name).casefold() for name in names]
    dropped = [label.strip().casefold() for label in ignored]
    for label, text in zip(ignored, dropped, strict=True):
        if text not in texts:
            raise InputError(f"There is no label {label!r} to ignore. {suggest(label, names)}")
    return [i for i, text in enumerate(texts) if text not in dropped]


def with_the_same_labels(
    true: pd.DataFrame, predicted: pd.DataFrame, options: Namespace
) -> list[pd.DataFrame]:
    """Read the names of both frames as one column's values, and give both a column for each."""
    spelled = [str(name) for name in (*true, *predicted)]
    shared = parse_values(spelled, options.case, "--labels with --prediction", are_codes=True)
    ours, theirs = shared[: true.shape[1]], shared[true.shape[1] :]
    if theirs and set(ours).isdisjoint(theirs):
        raise InputError(
            f"The labels are {listed(ours)}, but the predictions are {listed(theirs)}. "
            "Write the labels of both in the same way."
        )
    names = list(dict.fromkeys(shared))
    if unknown := [names[i] for i in kept_labels(names, options.ignore) if names[i] not in ours]:
        say("warning", f"No row truly has {listed(unknown)}, which --prediction names.")

    def widened(frame: pd.DataFrame, own: list[Any]) -> pd.DataFrame:
        places = pd.Index(names, dtype=object).get_indexer(own)
        moves = sparse.eye_array(len(names), format="csr")[places]
        held = frame.sparse.to_coo() if own else sparse.coo_array((len(frame), 0))
        return label_frame((held @ moves).minimum(1), names, np.float32)

    return [widened(true, ours), widened(predicted, theirs)]


# A column for each label


def _is_one_label(column: Column, options: Namespace) -> bool:
    """Tell whether a column that stands alone has the 0s and 1s that --absent speaks of."""
    if not options.absent or column.is_list or options.label_sep is not None:
        return False
    is_joined = any(mark in str(cell) for cell in column.values for mark in "|[({")
    return not is_joined and (1 in (keys := _marks_in(column, options)) or len(keys) == 1)


def _marks_in(column: Column, options: Namespace) -> set[Any]:
    """Return the keys of a column's cells, but for those that are unknown, blank, or mean no."""
    return set(map(key_of, column.values)) - {"", 0, *map(key_of, options.absent)}


def _from_columns(columns: list[Column], options: Namespace) -> tuple[list[Any], Any]:
    """Return the labels that each have a column, and the function that reads their matrix."""
    names = [column.name for column in columns]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Two label columns are named {twice[0]!r}. Rename one of them.")
    columns = [columns[i] for i in kept_labels(names, options.ignore)]
    if not columns:
        raise InputError("There are no labels. Check --labels and --ignore.")
    found = [_marks_in(column, options) for column in columns]
    are_words = all(
        isinstance(key, str) and key not in PLACEHOLDERS for own in found for key in own
    )
    if are_words and max(map(len, found)) == 1 and not any(own.is_list for own in columns):
        # A survey's tick boxes: each column holds the text of its choice, or nothing.
        marks = [
            column.with_values(
                np.nan if column.is_unknown(c) else key_of(c) in own for c in column.cells
            )
            for column, own in zip(columns, found, strict=True)
        ]
    else:
        for column in columns:
            _check_no_classes(column, options)
        marks = read_marks(columns, options.absent, "counts" in options and options.counts)
    return [column.name for column in columns], lambda table: sparse.hstack(
        [sparse.csc_array(column.array(table)[:, None]) for column in marks]
    )


def _check_no_classes(column: Column, options: Namespace) -> None:
    """Refuse a column that may hold classes, where each column should be one label."""
    keys, is_split = _marks_in(column, options), options.command == "split"
    numbers = is_split and any(isinstance(key, int) and key > 1 for key in keys)
    has_classes = len(keys) > 1 and {0, 1}.isdisjoint(map(key_of, column.values))
    if not column.is_list and (vars(options).get("counts") or not (has_classes or numbers)):
        return
    way_out = (
        f"For columns of classes, pass --label {shell_words(options.labels)}. If the numbers count "
        "objects, pass --counts. If one marks doubt, use --unknown."
        if is_split
        else "Pass it alone to --labels, and any other column of classes to --sensitive."
    )
    raise InputError(
        f"Column {column.name!r} holds {listed(column.cells, 4)}, and not 0 and 1. {way_out} "
        "If a word means no, name it with --absent."
    )


# One column that lists the labels


def _from_lists(column: Column, options: Namespace) -> tuple[list[Any], Any]:
    """Return the labels that one column lists, and the function that reads their matrix."""
    if options.label_sep is None and (fraction := first_fraction(column)):
        in_bands = f"To stratify on a number, pass --label {shell_words([column.name])} --bins 5. "
        raise InputError(
            f"{column.where(fraction)} has {fraction}, which is no label. "
            f"{in_bands if options.command == 'split' else ''}If such numbers are the codes of "
            "labels, pass --label-sep ''."
        )
    lists = _split_cells(column, options)
    lengths = np.fromiter(map(len, lists), np.intp)
    seen: dict[Any, int] = {}
    codes = np.array([seen.setdefault(item, len(seen)) for own in lists for item in own], np.intp)
    is_unknown = np.array(list(map(column.is_unknown, column.cells)))
    values = [None if column.is_unknown(item) else item for item in seen]
    # The items are labels, or the 0s and 1s of vectors.
    items = replace(column, cells=list(seen), values=values, locate=None)
    if _are_vectors(items, set(lengths.tolist()) - {0}):
        names: list[Any] = list(range(lengths.max()))
        labels = np.arange(len(codes)) % len(names)
        marks = np.array(read_marks([items], options.absent)[0].values)[codes]
        say("note", f"Each cell of {column.name!r} is a vector, of the labels 0 to {names[-1]}.")
    else:
        _check_names(items, options)
        read = parse_values(items.values, options.case, f"Column {column.name!r}", are_codes=True)
        labels, found = pd.factorize(np.fromiter(read, object), sort=True)
        # A blank item is no label. It gets a column past the last, which is dropped below.
        names, labels, marks = list(found), labels[codes] % (len(found) + 1), np.ones(len(codes))
        # A row that lists an unknown label may have any other.
        is_unknown |= [bool(column.unknown) and any(map(column.is_unknown, own)) for own in lists]
    kept = kept_labels(names, options.ignore)
    if len(names) > _MOST_LABELS or (len(kept) < 2 and options.command != "audit"):
        raise InputError(
            f"Column {column.name!r} must have from 2 to {_MOST_LABELS:,} labels, but it has "
            f"{len(kept):,}. Check --labels, --label-sep and --ignore."
        )
    starts, shape = np.append(0, lengths.cumsum()), (len(lists), len(names) + 1)
    sets = sparse.csr_array((marks, labels, starts), shape, np.float32)[:, kept]
    sets.sum_duplicates()
    rows, unlisted = np.nonzero(sets[np.flatnonzero(is_unknown)].toarray() == 0)
    unknown = np.full(len(rows), np.nan), (np.flatnonzero(is_unknown)[rows], unlisted)
    sets += sparse.csr_array(unknown, sets.shape, np.float32)
    return [names[i] for i in kept], lambda table: sets[column.indices(table)]


def _are_vectors(items: Column, lengths: set[int]) -> bool:
    """Tell whether each cell has a place for every label, as [1, 0, 0] has.

    Two labels named 0 and 1 would give cells of different lengths, none above two.
    """
    keys = [key for key in map(key_of, items.values) if key != ""]
    if max(lengths, default=0) < 2 or any(isinstance(key, str) or abs(key) > 1 for key in keys):
        return False
    if len(lengths) > 1 and max(lengths) > len(keys):
        raise InputError(
            f"Column {items.name!r} looks like vectors of 0 and 1, but they have from "
            f"{min(lengths)} to {max(lengths)} places. Give each a place for every label."
        )
    return len(lengths) == 1 and bool(keys)


def _check_names(items: Column, options: Namespace) -> None:
    """Refuse items that may be no labels, and a flag that cannot apply to named labels."""
    if options.absent:
        raise InputError(
            f"--absent is for columns of 0 and 1, but {items.name!r} names its labels. To leave "
            "a label out, pass --ignore in its place."
        )
    doubtful = PLACEHOLDERS - set(map(key_of, [*options.ignore, *options.literal]))
    if words := [item for item in items.values if key_of(item) in doubtful]:
        typed = shell_words(words)
        raise InputError(
            f"{items.where(words[0])} has {words[0]!r}. Pass --ignore {typed} if that means no "
            f"label, --unknown {typed} if the row's labels are not known, or --literal {typed} "
            "if it is a label."
        )


def _split_cells(column: Column, options: Namespace) -> list[list[Any]]:
    """Return the labels in each distinct cell, or refuse to guess."""
    texts = {cell: cell.strip() for cell in column.values if isinstance(cell, str) and cell.strip()}
    separator = options.label_sep
    if separator is None and any("|" in text for text in texts.values()):
        separator = "|"
    if column.is_list:
        labels = {cell: cell[1:-1].split(BETWEEN_ITEMS) for cell in texts if cell != "[]"}
    elif separator == "":
        labels = {cell: [text] for cell, text in texts.items()}
    elif _are_collections(list(texts.values()), options.label_sep):
        # Annotation tools write a lone label with no brackets.
        labels = {cell: [text] for cell, text in texts.items() if _LONE_LABEL.fullmatch(text)}
        others = [cell for cell in texts if cell not in labels]
        if options.label_min is None and any(_OBJECTS.match(cell) for cell in others):
            labels |= _labels_of_objects(others, column)
        else:
            labels |= _keys_that_count(others, column, options.label_min)
    else:
        split = _splitter(column.name, sorted(texts.values()), separator, options.case)
        labels = {cell: split(text) for cell, text in texts.items()}
    return [labels.get(c or "", []) if isinstance(c, str | None) else [c] for c in column.values]


def _are_collections(texts: list[str], separator: str | None) -> bool:
    """Tell lists from labels that only have brackets in their names, such as "(none)"."""
    if separator is not None and separator.strip() not in ("", ","):
        return False
    opened = [text for text in texts if _OPENING.match(text)]
    whole = sum(text[-1] in ")]}" for text in opened)
    return any(map(_SURELY_A_LIST.match, opened)) or (
        whole > 0 and 2 * whole >= len(texts) + (len(opened) < len(texts))
    )


def _labels_of_objects(cells: list[str], column: Column) -> dict[str, list[str]]:
    """Return the labels in cells such as ``[{"label": "oak"}]`` or ``{"choices": ["oak"]}``."""
    objects = {cell: _parse(_objects, cell, column) for cell in cells}
    keys = list(dict.fromkeys(key for own in objects.values() for found in own for key in found))
    fitting = keys if len(keys) == 1 else [key for key in _LABEL_KEYS if key in keys]
    if not fitting:
        raise InputError(
            f"Column {column.name!r} holds objects with the keys {listed(keys)}. Rename the key "
            "that holds the label to 'label', or if the keys are the labels, pass --label-min any."
        )
    say("note", f"The labels of {column.name!r} are read from the key {fitting[0]!r}.")
    values = {cell: [found.get(fitting[0]) for found in own] for cell, own in objects.items()}
    return {
        cell: [to_text(label) for v in own for label in (v if isinstance(v, list) else [v])]
        for cell, own in values.items()
    }


def _objects(text: str) -> list[dict[Any, Any]]:
    """Parse one object or a list of them, as JSON or Python print them."""
    found = ast.literal_eval(text) if re.match(r"[\[{\s]*'", text) else json.loads(text)
    return [{**own} for own in (found if isinstance(found, list) else [found])]


def _keys_that_count(
    cells: list[str], column: Column, least: float | str | None
) -> dict[str, list[str]]:
    """Return the items of each list, and the keys of each dict whose values reach `least`."""
    parsed = {cell: _parse(parse, cell, column) for cell in cells}
    numbers = {value: key_of(value) for _, values in parsed.values() for value in values}
    odd = [value for value, number in numbers.items() if number not in (0, 1)]
    words = [value for value in odd if isinstance(numbers[value], str)]
    if least != "any" and (words or (odd and least is None)):
        by_size = "--label-min 0.5 for the keys with at least that value, or "
        raise InputError(
            f"Column {column.name!r} has dicts with values such as {(words or odd)[0]}, which say "
            f"neither yes nor no. Pass {'' if words else by_size}--label-min any for all keys."
        )
    least = 1 if least is None else least
    return {
        cell: keys
        if not values or least == "any"
        else [key for key, value in zip(keys, values, strict=True) if numbers[value] >= least]
        for cell, (keys, values) in parsed.items()
    }


def _splitter(name: str, texts: list[str], separator: str | None, case: str | None) -> Any:
    """Return the function that splits the `texts` of the column `name`.

    With no `separator`, only numbers may be joined, by spaces. The full-width form of a
    separator separates too, unless `case` is "keep".
    """
    wide = {c: unicodedata.normalize("NFKC", c) for c in sorted(set("".join(texts)))}
    if separator is None:
        marks = [c for c in wide if wide[c] in _LIKELY_SEPARATORS]
        phrases = (t for t in texts if len(t.split()) > 1 and None in map(as_number, t.split()))
        if text := next((t for t in texts if marks[0] in t) if marks else phrases, None):
            raise InputError(
                f"Column {name!r} has {text!r}, which could be one label or several. Pass "
                f"--label-sep '' for one, or --label-sep {(marks or ' ')[0]!r} for several."
            )
    if separator in (None, " "):
        return str.split
    forms = [c for c in wide if wide[c] == unicodedata.normalize("NFKC", separator)]
    return re.compile(
        "|".join(map(re.escape, [separator, *(forms if case != "keep" else [])]))
    ).split


# Lists, sets and dicts, as JSON, Python, NumPy, R or SQL print them
#
# Python's own parser will not do: it reads NumPy's ['oak' 'elm'] as one string, and the codes
# 1.1 and 1.10 as one number. Here every item stays the text that was typed.

_OPENING = re.compile(
    r"(?:(np|numpy)\.\w+|array|tensor|list|tuple|(frozen)?set|character|c)?\(|[\[{]"
)
_KEYWORDS = re.compile(
    r"""(,\s*\w+=('[^']*'|"[^"]*"|\([^()]*\)|[\w.<>]+))+(?=\)$)"""
)  # dtype='<U3'
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
# Bare text may hold an apostrophe or a remark in brackets, as in: Crohn's (mild)
_BARE = r"""(?:[^,'"()\[\]{}:]|(?<=\w)'|(?<=[\w ])\([^()]*\)|%s)++"""
_NESTED = r"[\[({](?:" + _QUOTED + r"|[^\[\](){}]|%s)*+[\])}]"
_ITEM = (
    r"\s*(?P<scalar>(?:np\.|numpy\.|tensor)\w*\()?"  # as in np.int64(3)
    rf"(?:[ub]?(?P<quoted>{_QUOTED})|(?P<bare>{_BARE}))(?(scalar)\))"
)
_VALUE = rf"\s*:\s*(?P<value>{_QUOTED}|{_NESTED % (_NESTED % (_NESTED % '(?!)'))}|[^,]+)"
_END = r"(?P<end>\s*,\s*|\s+|$)"
_LIST_ENTRY = re.compile(_ITEM % ":" + _END, re.DOTALL)
_DICT_ENTRY = re.compile(
    _ITEM % r"(?<=[^\W\d]):(?=\w)" + f"(?:{_VALUE})?{_END}", re.DOTALL
)  # GO:01
_PRINTED_NUMBER = re.compile(r"[+-]?(\d++\.?\d*+|\.\d+)(e[+-]?\d+)?|true|false|nan", re.IGNORECASE)
_NOTHING = ("None", "null", "NULL", "nan", "NaN", "<NA>")


def _parse(parser: Callable[[str], Any], cell: str, column: Column) -> Any:
    """Apply `parser` to a cell, and name the cell if that fails."""
    try:
        return parser(cell.strip())
    except (ValueError, TypeError, SyntaxError, RecursionError) as error:
        raise InputError(
            f"{column.where(cell)} has {cell[:60]!r}, which is no list of labels: {error}. "
            "Fix the cell, or if these are no lists, name what joins labels with --label-sep."
        ) from error


def parse(text: str) -> tuple[list[str], list[str]]:
    """Return the items of a list or set and no values, or the keys and values of a dict.

    A null is "". Raise ValueError, with the reason, if `text` is no flat collection.
    """
    if text == "character(0)":  # R's empty vector
        return [], []
    if text[0].isalpha() and (call := _OPENING.match(text)) and text[call.end() :][:1] in "[({":
        text = _KEYWORDS.sub("", text)[call.end() : -1]  # as in array([1, 2], dtype=int8)
    opening = _OPENING.match(text)
    if not opening or opening[0][-1] + text[-1] not in ("()", "[]", "{}"):
        raise InputError("it is not in a pair of brackets")
    entry = _DICT_ENTRY if text[0] == "{" else _LIST_ENTRY
    text, at = text[opening.end() : -1].strip(), 0
    items, values, has_commas = [], [], set()
    while at < len(text):
        if not (match := entry.match(text, at)):
            raise InputError(f"{text[at : at + 20]!r} is no plain item")
        items += [_unquoted(match["quoted"])] if match["quoted"] else _words(match["bare"])
        if value := match.groupdict().get("value"):
            values.append(re.sub(r"^np\.\w+\((.*)\)$", r"\1", value.strip()).strip("'\""))
        at = match.end()
        if at < len(text):
            has_commas.add("," in match["end"])
    if len(has_commas) > 1 or len(values) not in (0, len(items)):
        raise InputError("a comma or a colon is missing")
    return items, values


def _words(bare: str) -> list[str]:
    """Read one item, or several where only spaces separate numbers."""
    words = bare.split()
    if "..." in words:
        raise InputError("it was shortened with ... when it was printed")
    if not all(map(_PRINTED_NUMBER.fullmatch, words)):
        words = [bare.strip()]
    return ["" if word in _NOTHING else word for word in words]


def _unquoted(literal: str) -> str:
    if "\\" not in literal:
        return literal[1:-1]
    # JSON has no \x or \U, and Python does not join the two halves of an emoji.
    if literal[0] == '"' and not re.search(r"\\[xU]", literal):
        return json.loads(literal)
    return codecs.decode(literal[1:-1].encode("latin-1", "backslashreplace"), "unicode_escape")

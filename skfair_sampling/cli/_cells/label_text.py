"""Find the labels in a cell, which are a list, are joined by a separator, or are printed."""

import re
import unicodedata
from argparse import Namespace
from typing import Any

from skfair_sampling.cli._cells.columns import BETWEEN_ITEMS, Column, Where
from skfair_sampling.cli._cells.printed_lists import Parsed, looks_like_collection, parse
from skfair_sampling.cli._cells.spellings import as_number, key_of
from skfair_sampling.cli._terminal.messages import say
from skfair_sampling.exceptions import InputError

_LIKELY_SEPARATORS = ",;|\N{IDEOGRAPHIC COMMA}"


def split_cells(column: Column, options: Namespace, where: Where) -> list[list[Any]]:
    """Return the labels in each distinct cell, or refuse to guess."""
    texts = {cell: cell.strip() for cell in column.known if isinstance(cell, str) and cell.strip()}
    separator = options.label_sep
    if options.label_min is not None and not any("{" in text for text in texts.values()):
        say("warning", f"--label-min has no effect on {column.name!r}, which holds no dicts.")
    if separator is None and any("|" in text for text in texts.values()):
        separator = "|"
    if column.is_list:
        labels = {cell: cell[1:-1].split(BETWEEN_ITEMS) for cell in texts if cell != "[]"}
    elif separator == "":
        labels = {cell: [text] for cell, text in texts.items()}
    elif _are_collections(list(texts.values()), options.label_sep):
        parsed = {cell: _parse(cell, column, where) for cell in texts}
        labels = _keys_that_count(parsed, column, options.label_min)
    else:
        split = _splitter(column.name, sorted(texts.values()), separator, options.case)
        labels = {cell: split(text) for cell, text in texts.items()}
    return [labels.get(c or "", []) if isinstance(c, str | None) else [c] for c in column.known]


def _are_collections(texts: list[str], separator: str | None) -> bool:
    """Tell lists from labels that only have brackets in their names, such as "(none)"."""
    if separator is not None and separator.strip() not in ("", ","):
        return False
    opened = [text for text in texts if looks_like_collection(text)]
    whole = sum(text[-1] in ")]}" for text in opened)
    is_quoted = any(text[1:2] in ("'", '"') for text in opened)
    return is_quoted or (whole > 0 and 2 * whole >= len(texts) + (len(opened) < len(texts)))


def _parse(cell: str, column: Column, where: Where) -> Parsed:
    try:
        return parse(cell.strip())
    except ValueError as error:
        raise InputError(
            f"{where(column, cell)} has {cell[:60]!r}, which is no list of labels: {error}. "
            "Fix the cell, or if these are no lists, name what joins labels with --label-sep."
        ) from error


def _keys_that_count(
    parsed: dict[str, Parsed], column: Column, least: float | str | None
) -> dict[str, list[str]]:
    """Return the items of each list, and the keys of each dict whose values reach `least`."""
    numbers = {value: key_of(value) for cell in parsed.values() for value in cell.values or ()}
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
        if values is None or least == "any"
        else [key for key, value in zip(keys, values, strict=True) if numbers[value] >= least]
        for cell, (keys, values) in parsed.items()
    }


def _splitter(name: str, texts: list[str], separator: str | None, case: str | None) -> Any:
    """Return the function that splits the `texts` of the column `name`.

    With no `separator`, only numbers may be joined, by spaces. The full-width form of a
    separator is another spelling of it, which `case` settles.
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
    form = unicodedata.normalize("NFKC", separator)
    others = [c for c in wide if wide[c] == form and c != separator and case != "keep"]
    if others and case is None:
        raise InputError(
            f"Column {name!r} has {next(t for t in texts if others[0] in t)!r}, with "
            f"{others[0]!r} in place of {separator!r}. Pass --case merge if both join labels, or "
            "--case keep if it is part of a name."
        )
    return re.compile("|".join(map(re.escape, [separator, *others]))).split

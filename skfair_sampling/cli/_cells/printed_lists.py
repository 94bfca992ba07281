"""Parse a cell that holds a list, set or dict, as JSON, Python, NumPy, R or SQL print one.

Python's own parser will not do: it reads NumPy's ``['oak' 'elm']`` as one string, and the
codes 1.1 and 1.10 as one number. Here every item stays the text that was typed.
"""

import codecs
import json
import re
from typing import NamedTuple

from skfair_sampling.exceptions import InputError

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


class Parsed(NamedTuple):
    """The items of a list or set, or the keys and values of a dict. A null is ""."""

    items: list[str]
    values: list[str] | None = None


def looks_like_collection(text: str) -> bool:
    """Tell whether `text` starts as a collection does."""
    return bool(_OPENING.match(text))


def parse(text: str) -> Parsed:
    """Parse one cell. Raise ValueError, with the reason, if it is no flat collection."""
    if text == "character(0)":  # R's empty vector
        return Parsed([])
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
    return Parsed(items, values or None)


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

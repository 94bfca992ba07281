"""Parse a cell that holds a list, set or dict, as JSON, Python, NumPy, R or SQL print one.

Python's own parser will not do: it reads NumPy's ``['oak' 'elm']`` as one string, and the
codes 1.1 and 1.10 as one number. Here every item stays the text that was typed.

    collection = wrapper "(" [collection | items] ")" | opener items closer
    items      = item [":" value], separated by commas, or by spaces as NumPy does
    item       = quoted text | wrapper "(" item ")" | bare text
"""

import ast
import json
import re
import warnings
from typing import NamedTuple

from skfair_sampling.exceptions import InputError

_CLOSERS = {"[": "]", "(": ")", "{": "}"}
_WRAPPER = re.compile(r"((np|numpy)\.\w+|array|tensor|list|tuple|set|frozenset|character|c)\(")
_KEYWORD = re.compile(r"""\w+=('[^']*'|"[^"]*"|\([^()]*\)|[\w.<>]+)""")  # such as dtype='<U3'
_QUOTED = re.compile(r"""[ub]?('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")""", re.DOTALL)
# Bare text may hold an apostrophe or a remark in brackets, as in: Crohn's (mild)
_BARE = r"""(?:[^,'"()\[\]{}:]|(?<=\w)'|(?<=[\w ])\([^()]*\)|%s)++"""
_BARE_ITEM = re.compile(_BARE % ":")
_BARE_KEY = re.compile(_BARE % r"(?<=[^\W\d]):(?=\w)")  # GO:0001 is one name
_PRINTED_NUMBER = re.compile(r"[+-]?(\d++\.?\d*+|\.\d+)(e[+-]?\d+)?|true|false|nan", re.IGNORECASE)
_NOTHING = ("None", "null", "NULL", "nan", "NaN", "<NA>")
_SPACES = re.compile(r"\s*")
_MOST_DEPTH = 20


class Parsed(NamedTuple):
    """The items of a list or set, or the keys and values of a dict. A null is ""."""

    items: list[str]
    values: list[str] | None = None  # a value that is itself a collection is "..."


def looks_like_collection(text: str) -> bool:
    """Tell whether `text` starts as a collection does."""
    return text[:1] in _CLOSERS or bool(_WRAPPER.match(text))


def parse(text: str) -> Parsed:
    """Parse one cell. Raise ValueError, with the reason, if it is no flat collection."""
    parser = _Parser(text)
    parsed = parser.collection(depth=0, flat=True)
    if parser.peek():
        raise parser.error("text follows the closing bracket")
    return parsed


class _Parser:
    """A recursive descent over the text, from the position `at`."""

    def __init__(self, text: str) -> None:
        self.text, self.at = text, 0

    def error(self, reason: str) -> InputError:
        return InputError(f"{reason}, at character {self.at + 1}")

    def peek(self) -> str:
        """Pass over spaces, and return the next character, or "" at the end."""
        self.take(_SPACES)
        return self.text[self.at : self.at + 1]

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.at):
            self.at = match.end()
        return match

    def skip(self, character: str) -> bool:
        found = self.peek() == character
        self.at += found
        return found

    def collection(self, depth: int, flat: bool) -> Parsed:
        """Read a collection. Unless it is `flat`, its items may be collections too."""
        if depth > _MOST_DEPTH:
            raise self.error("the brackets go too deep")
        opener = self.peek()
        if wrapper := self.take(_WRAPPER):
            if self.peek() not in _CLOSERS:
                listed = self.items(")", depth, flat)
                return Parsed([]) if wrapper[1] == "character" else listed  # R's character(0)
            inner = self.collection(depth + 1, flat)
            self.end_call()
            return inner
        if opener not in _CLOSERS:
            raise self.error("there is no opening bracket")
        self.at += 1
        return self.items(_CLOSERS[opener], depth, flat)

    def end_call(self) -> None:
        while self.skip(","):
            if not (self.peek() and self.take(_KEYWORD)):
                raise self.error("a comma is out of place")
        if not self.skip(")"):
            raise self.error("')' is missing")

    def items(self, closer: str, depth: int, flat: bool) -> Parsed:
        items, values, commas = [], [], set()
        while not self.skip(closer):
            items += self.item(_BARE_KEY if closer == "}" else _BARE_ITEM, depth, flat)
            if closer == "}" and self.skip(":"):
                values.append(" ".join(self.item(_BARE_ITEM, depth, flat=False)))
            has_comma = self.skip(",")
            if self.peek() not in (closer, ""):
                commas.add(has_comma)
                if len(commas) > 1 or not (has_comma or self.text[self.at - 1].isspace()):
                    raise self.error("a comma is missing")
        if values and len(values) != len(items):
            raise self.error("only some items have a value")
        return Parsed(items, values or None)

    def item(self, bare: re.Pattern[str], depth: int, flat: bool) -> list[str]:
        """Read one item, or several where only spaces separate numbers."""
        if not self.peek():
            raise self.error("the closing bracket is missing")
        if quoted := self.take(_QUOTED):
            return [self.unescaped(quoted[1])]
        if self.peek() in _CLOSERS or _WRAPPER.match(self.text, self.at):
            is_scalar = self.text.startswith(("np.", "numpy.", "tensor("), self.at)
            inner = self.collection(depth + 1, flat).items
            if is_scalar and len(inner) == 1:
                return inner
            if flat:
                raise self.error("it has one list inside another")
            return ["..."]
        if not (match := self.take(bare)):
            raise self.error(f"{self.peek()!r} is out of place")
        words = match[0].split()
        if "..." in words:
            raise self.error("it was shortened with ... when it was printed")
        if not all(map(_PRINTED_NUMBER.fullmatch, words)):
            words = [match[0].strip()]
        return ["" if word in _NOTHING else word for word in words]

    def unescaped(self, literal: str) -> str:
        if "\\" not in literal:
            return literal[1:-1]
        try:
            # JSON has no \x or \U, and Python does not join the two halves of an emoji.
            if literal[0] == '"' and not re.search(r"\\[xU]", literal):
                return json.loads(literal)
            with warnings.catch_warnings():
                warnings.simplefilter("error")  # an unknown escape
                return ast.literal_eval(literal)
        except (ValueError, SyntaxError):
            raise self.error("a backslash is out of place") from None

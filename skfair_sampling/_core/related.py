"""Read scikit-learn's ``groups``: rows that belong together, such as one patient's."""

import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from math import inf
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.containers import as_column, check_rows, count_columns
from skfair_sampling._core.factorize import INVISIBLE, PLAINER, factorize, kind_of
from skfair_sampling.exceptions import InputError

_ODD_SPACES = ("  ", *"\t\n\v\f\r\x1c\x1d\x1e\x1f\x85\u1680\u2028\u2029")  # that NFKC leaves
# These two search the text of `_spellings`, in which null characters part the ids.
_LEADING_ZEROS = re.compile(r"\0(?=[0][0-9]++\0)0+(?=[0-9])")
# A number with a point, an exponent or a sign. R writes 100000 as 1e+05.
_WRITTEN_NUMBER = re.compile(
    r"\0([-+]?[0-9]++(?:\.0*+|(?:\.[0-9]++)?e\+[0-9][0-9]?)|[-+][0-9]++)(?=\0)"
)

_BYTES_HASHED = 128  # of each id. Ids that begin alike for longer are compared in full.
_FIRST_BYTES = np.array([256**n - 1 for n in range(9)], dtype=np.uint64)  # masks that keep n bytes
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # odd, so that a product with it loses nothing


@dataclass(frozen=True)
class Related:
    """The groups of related rows."""

    codes: IntArray  # (n_rows,): the group that each row is in
    names: list[Any]  # of the groups

    def row_name(self, position: int) -> str:
        """Name a row and its id, for a message."""
        return f"`row {position} (id {self.names[self.codes[position]]!r})`"


def read_related(groups: Any, n_rows: int, other: str = "y") -> Related:
    """Check scikit-learn's `groups`, and number its values.

    Values that are one id to `same_ids` get one number.

    Parameters
    ----------
    groups : array-like of shape (n_rows,)
        Each row's id.
    n_rows, other
        The number of rows, and the name of the argument that has them.
    """
    check_rows(groups, "groups", n_rows, other)
    column = as_column(groups)
    if count_columns(column) is not None:
        raise InputError(
            f"groups has shape {column.shape}. Pass one value for each row, such as its "
            "patient's id. If rows that share any of several ids are related, pass "
            "related_rows(groups). If the columns form one id together, join them into one."
        )
    codes, names = factorize(column)
    # Numbers sort first, so the last name tells whether there is anything else.
    if not names or kind_of(names[-1]) == "number":
        return Related(codes, names)
    first = same_ids(names)
    if (first < 0).any():
        missing = np.flatnonzero(first[codes] < 0)
        raise InputError(
            f"`groups` has a missing value in {len(missing):,} of its rows, first in "
            f"`row {missing[0]}`, so their relatives are unknown. Drop such rows, or",
            in_python="pass related_rows(groups) if they have none.",
            on_command_line="give each an id of its own.",
        )
    kept = np.flatnonzero(first == np.arange(len(names))).tolist()
    if len(kept) == len(names):
        return Related(codes, names)
    # Whole numbers keep their order, so that a seed gives the split that clean ids would get.
    spellings = _spellings(names).split("\0")[1:-1]
    places = [(len(text) if text.isdigit() else inf, text) for text in spellings]
    kept.sort(key=places.__getitem__)
    renumbered = np.empty(len(names), dtype=codes.dtype)
    renumbered[kept] = np.arange(len(kept))
    return Related(renumbered[first][codes], [names[code] for code in kept])


# One id in several spellings


def same_ids(values: list[Any]) -> IntArray:
    """Return, for each of some distinct values, the position of the first that is the same id.

    One id gets several spellings when tables from several sources are joined. So letter case,
    spacing, quotes, a closing full stop and the way that a whole number is written (7, 7.0,
    "007", b"7") make no difference. None and blank values are no id, and get -1.
    """
    text = _spellings(values).encode(errors="surrogatepass")
    nulls = np.flatnonzero(np.frombuffer(text, np.uint8) == 0)
    starts, ends = nulls[:-1] + 1, nulls[1:]
    # Usually few ids are alike, so only those whose hashes repeat are compared.
    hashes = _hashes(text, starts, ends - starts)
    ordered = np.sort(hashes)
    alike = np.flatnonzero(np.isin(hashes, ordered[1:][ordered[1:] == ordered[:-1]]))
    first = np.arange(len(values))
    seen: dict[bytes, int] = {}
    first[alike] = [seen.setdefault(text[starts[i] : ends[i]], i) for i in alike.tolist()]
    first[starts == ends] = -1
    return first


def _hashes(text: bytes, starts: IntArray, lengths: IntArray) -> IntArray:
    """Hash some stretches of `text` all at once, eight bytes at a time."""
    word_at = np.ndarray(len(text), "<u8", text + bytes(8), strides=(1,))
    hashes = np.zeros(len(starts), dtype=np.uint64)
    for offset in range(0, min(lengths.max(initial=0), _BYTES_HASHED), 8):
        words = word_at[np.minimum(starts + offset, len(text) - 1)]
        hashes ^= words & _FIRST_BYTES[np.clip(lengths - offset, 0, 8)]
        hashes *= _MIXER
        hashes ^= hashes >> np.uint64(32)
    return hashes


def _spellings(values: list[Any]) -> str:
    """Write each id in its plainest way, with a null character on both sides of it.

    Each step works on all the ids as one text, which is many times as fast as a loop over them.
    """
    try:
        text = "\0".join(values)
    except TypeError:
        return _spellings(list(map(_as_text, values)))
    if text.count("\0") >= len(values):
        return _spellings([value.replace("\0", " ") for value in values]) if values else "\0"
    if not text.isascii():
        text = unicodedata.normalize("NFKC", INVISIBLE.sub("", text))
    text = f"\0{text.casefold()}\0"
    for character, plainer in PLAINER.items():
        text = text.replace(character, plainer)
    if any(space in text for space in _ODD_SPACES):
        text = " ".join(text.split())
    # The slower steps are left out where no id begins or ends as they require.
    octets = np.frombuffer(text.encode(errors="surrogatepass"), np.uint8)
    nulls = np.flatnonzero(octets == 0)
    firsts, lasts = octets[nulls[:-1] + 1].tobytes(), octets[nulls[1:] - 1].tobytes()
    if _has_any(firsts, b" '\"") or _has_any(lasts, b" '\"."):
        text = "\0".join(map(_trimmed, text.split("\0")))
    elif not (_has_any(firsts, b"+-0123456789") and _has_any(lasts, b"0123456789")):
        return text
    return _WRITTEN_NUMBER.sub(_as_whole_number, _LEADING_ZEROS.sub("\0", text))


def _has_any(text: bytes, characters: bytes) -> bool:
    return any(character in text for character in characters)


def _as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(value)


def _trimmed(text: str) -> str:
    """Drop outer spaces and quotes, and a closing full stop, unless they are all that there is."""
    return text.strip(" '\"").rstrip(". ") or text.strip()


def _as_whole_number(match: re.Match[str]) -> str:
    number = Decimal(match[1])
    whole = number.to_integral_value()
    return f"\0{whole:f}" if number == whole else match[0]

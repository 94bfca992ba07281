"""Match the column names that a user typed to those of a table."""

import unicodedata
from collections.abc import Mapping, Sequence

from skfair_sampling._core.parameters import listed, suggest

Wanted = Mapping[str, Sequence[str]]  # for each option, what the user typed
Found = dict[str, list[int]]  # and the positions of those columns


def tidy(text: str) -> str:
    """Remove differences that cannot be seen: outer spaces, and how accents are stored."""
    return unicodedata.normalize("NFC", text).strip()


def find_all(wanted: Wanted, header: Sequence[str]) -> Found:
    """Return the positions of the wanted columns."""
    names = list(map(tidy, header))
    return {
        option: list(dict.fromkeys(i for text in texts for i in _expand(tidy(text), names)))
        for option, texts in wanted.items()
    }


def has_all(wanted: Wanted, cells: Sequence[str]) -> bool:
    """Tell whether `cells` could be the header, even one with a name repeated."""
    known = {tidy(cell).casefold() for cell in cells}
    return all(
        text in known or {part.strip() for part in text.replace("..", ",").split(",")} <= known
        for texts in wanted.values()
        for text in (tidy(text).casefold() for text in texts)
    )


def _expand(text: str, names: list[str]) -> list[int]:
    """Read one name, several with commas, or a run FIRST..LAST."""
    found = [i for i, name in enumerate(names) if name == text]
    found = found or [i for i, name in enumerate(names) if name.casefold() == text.casefold()]
    if len(found) > 1:
        raise ValueError(
            f"{text!r} could be any of the columns {listed([names[i] for i in found])}. "
            "Type it in the same letter case, or rename one of them."
        )
    if found:
        return found
    if "," in text:
        return [i for part in text.split(",") for i in _expand(part.strip(), names)]
    if text.count("..") == 1:
        first, last = sorted(_expand(end.strip(), names)[0] for end in text.split(".."))
        return list(range(first, last + 1))
    raise ValueError(f"There is no column {text!r}. {suggest(text, names)}")

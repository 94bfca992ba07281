"""Match the column names that a user typed to those of a table."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence

from skfair_sampling._core.messages import listed, suggest
from skfair_sampling.exceptions import InputError

Wanted = Mapping[str, Sequence[str]]  # for each option, what the user typed
Found = dict[str, list[int]]  # and the positions of those columns
AreEqual = Callable[[int, int], bool]  # whether two columns have the same cells


def tidy(text: str) -> str:
    """Remove differences that cannot be seen: outer spaces, and how accents are stored."""
    return unicodedata.normalize("NFC", text).strip()


def find_all(
    wanted: Wanted, header: Sequence[str], are_equal: AreEqual = lambda *_: False
) -> Found:
    """Return the positions of the wanted columns. Of equal ones with one name, the first."""
    names = list(map(tidy, header))
    return {
        option: list(dict.fromkeys(i for t in texts for i in _expand(tidy(t), names, are_equal)))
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


def _expand(text: str, names: list[str], are_equal: AreEqual) -> list[int]:
    """Read one name, several with commas, or a run FIRST..LAST."""
    found = [i for i, name in enumerate(names) if name == text]
    found = found or [i for i, name in enumerate(names) if name.casefold() == text.casefold()]
    if not all(are_equal(found[0], other) for other in found[1:]):
        raise InputError(
            f"{text!r} could be any of the columns {listed([names[i] for i in found])}, "
            "which differ. Type it in the same letter case, or rename one of them."
        )
    if found:
        return found[:1]
    if not all(part.strip() for part in text.replace("..", ",").split(",")):
        raise InputError(f"{text!r} has an empty name in it. Leave no space after a comma.")
    if "," in text:
        return [i for part in text.split(",") for i in _expand(part.strip(), names, are_equal)]
    if text.count("..") == 1:
        first, last = sorted(_expand(end.strip(), names, are_equal)[0] for end in text.split(".."))
        return list(range(first, last + 1))
    raise InputError(f"There is no column {text!r}. {suggest(text, names)}")

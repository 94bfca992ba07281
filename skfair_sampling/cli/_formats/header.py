"""Find the header of a text file or a sheet: the first line with the wanted columns."""

from argparse import Namespace
from collections.abc import Sequence

from skfair_sampling._core.messages import listed
from skfair_sampling.cli._cells.names import Wanted, find_all, has_all
from skfair_sampling.cli._cells.spellings import as_number
from skfair_sampling.cli._terminal.messages import say
from skfair_sampling.exceptions import InputError

HEAD_LINES = 200  # the header is looked for in these
SEPARATORS = "\t,;|"  # that are tried, in this order
IF_NO_HEADER = (
    "If the file has no header, pass --no-header, and name the columns 1, 2, 3 and so on."
)

Head = Sequence[Sequence[str]]  # the cells of each of the first lines


def filled(cells: Sequence[str]) -> int:
    """Count the cells that are not blank."""
    return sum(bool(cell.strip()) for cell in cells)


def numbered(width: int) -> list[str]:
    """Name the columns of a file that has no header."""
    return [str(number) for number in range(1, width + 1)]


def find_header(heads: Sequence[Head], wanted: Wanted, options: Namespace) -> tuple[int, int]:
    """Return which of `heads` has the header, and how many lines are above it.

    `heads` are the ways to read the same lines, one for each separator. With --no-header, the
    first line that is not empty stands in for it.
    """
    lines = [
        (line, way, cells)
        for way, head in enumerate(heads)
        for line, cells in enumerate(head)
        if filled(cells) and options.header in (None, line + 1)
    ]
    if not lines:
        what = f"Line {options.header}, which --header names," if options.header else "The file"
        raise InputError(f"{what} is empty. It needs a header and at least one row.")
    if options.no_header:
        return _steady_way(heads), min(lines)[0]
    # A lone cell may be a title, so it comes last.
    found = [(len(c) == 1, line, -len(c), way) for line, way, c in lines if has_all(wanted, c)]
    if not found:
        likeliest = max((line < 10, filled(cells), -line, cells) for line, _, cells in lines)
        raise _not_found(likeliest[-1], wanted)
    _, line, _, way = min(found)
    if not options.header:
        _check_title(heads[way], line)
    return way, line


def _steady_way(heads: Sequence[Head]) -> int:
    """With no header to go by, choose the separator that gives most lines the same width."""
    widths = [[len(cells) for cells in head if filled(cells)] or [1] for head in heads]
    steady = [found.count(found[0]) if found[0] > 1 else 0 for found in widths]
    best = [SEPARATORS[way] for way, n_lines in enumerate(steady) if n_lines == max(steady)]
    if len(best) > 1 and max(steady) and "\t" not in best:
        raise InputError(
            f"The separator is not clear. Pass --sep {best[0]!r} or --sep {best[1]!r}."
        )
    return steady.index(max(steady))


def _not_found(cells: Sequence[str], wanted: Wanted) -> InputError:
    """Word the error for the line that is most like a header."""
    typed = [text for texts in wanted.values() for text in texts]
    message = f"No line has all of the columns {listed(typed)}."
    try:
        find_all(wanted, cells, lambda *_: True)
    except InputError as error:
        message = str(error)
    if len(cells) == 1:
        message += " For another separator, pass --sep, or --sep whitespace for aligned columns."
    if cells[0].startswith("{") or not "".join(cells).replace("\t", "").isprintable():
        message += " If the names are garbled, try --encoding utf-16-le or --format jsonl."
    elif any(as_number(text) is not None for text in [*cells, *typed]):
        message += f" {IF_NO_HEADER}"
    return InputError(message)


def _check_title(head: Head, line: int) -> None:
    """Refuse to drop what is above the header's `line`, unless it looks like a title."""
    width = len(head[line])
    for number, cells in enumerate(head[:line], 1):
        if len(cells) == width and 2 * filled(cells) > width and not cells[0].startswith("#"):
            raise InputError(
                f"Line {line + 1} is the first with the columns that you name, but line {number} "
                f"above it looks like a row. {IF_NO_HEADER} To leave out all that is above line "
                f"{line + 1}, pass --header {line + 1}."
            )
    if any(map(filled, head[:line])):
        say("note", f"The header is on line {line + 1}; what is above it is left out.")

"""The flags that several commands have, and how a flag's value is read."""

import argparse
import os
import re
from functools import partial
from typing import Any

from skfair_sampling.cli._output import say
from skfair_sampling.exceptions import InputError

SEVERAL = "Name several with spaces or commas, or a run of them as FIRST..LAST."
_MAY_BE_EMPTY = ("--label-sep", "--absent", "--unknown")
# These say what to measure. A second value is likelier meant as "both" than as a correction.
_ONLY_ONCE = ("--label", "--prediction", "--priority", "--keep", "--id", "--weight")


class Store(argparse.Action):
    """Store a flag's value, and pass over none in silence. ``typed`` gets each flag that is given.

    If a flag takes several values, a repeat adds to those before.
    """

    def __call__(self, parser: Any, namespace: Any, value: Any, option_string: Any = None) -> None:
        """Check and store one use of the flag."""
        flag = (self.option_strings or [self.dest])[-1]
        typed = vars(namespace).setdefault("typed", {})
        if "" in (value if self.nargs else [value]) and flag not in _MAY_BE_EMPTY:
            raise InputError(f"{flag} is empty, as an unset shell variable is. Give it a value.")
        if self.nargs:
            value = [*typed.get(flag, []), *value]
        elif typed.get(flag, value) != value and flag in _ONLY_ONCE:
            raise InputError(
                f"{flag} takes one value, but got {typed[flag]!r} and {value!r}. Choose one."
            )
        elif repr(typed.get(flag, value)) != repr(value):
            say("warning", f"{flag} got {typed[flag]!r} and {value!r}. Only the last one counts.")
        typed[flag] = vars(namespace)[self.dest] = value


def is_given(flag: str, options: argparse.Namespace) -> bool:
    """Tell whether the user typed a flag. One that takes no value does not pass through `Store`."""
    return flag in options.typed or vars(options).get(flag[2:].replace("-", "_")) is True


# Flags that commands share


def add_list(parser: Any, flag: str, text: str, metavar: str = "COLUMN", **more: Any) -> None:
    """Add a flag that takes several values, which by default are the names of columns."""
    parser.add_argument(flag, nargs="+", default=[], metavar=metavar, help=text, **more)


def add_labels(parser: Any, either: Any = None) -> None:
    """Add --labels, and the flags that say how its cells are written.

    `either` is the group of --label, in a command that has that too.
    """
    add_list(
        either or parser,
        "--labels",
        "labels, of which a row can have several: one column of joined labels, lists, vectors, "
        "dicts or objects, or a column for each label, of 0 and 1, -1 and 1, true and false, "
        f"yes and no, or a survey's tick boxes. {SEVERAL}",
        required=either is None,
    )
    parser.add_argument(
        "--label-sep",
        metavar="TEXT",
        help="what joins labels, or '' if a cell is one label (default: |, or spaces between "
        "numbers)",
    )
    parser.add_argument(
        "--label-min",
        type=partial(number, word="any"),
        metavar="X",
        help="a key of a dict is a label if its value is X or more; 'any' takes every key",
    )
    add_list(parser, "--literal", "words such as NA or none that are real labels", "LABEL")
    add_list(parser, "--ignore", "labels to leave out, such as 'No Finding'", "LABEL")
    add_list(parser, "--absent", "cells of 0/1 columns that also mean no, such as ''", "VALUE")


def check_label_forms(options: argparse.Namespace) -> None:
    """Refuse the flags that say how labels are written, if --labels is not given."""
    forms = ["--label-sep", "--label-min", "--literal", "--ignore", "--absent", "--counts"]
    if not options.labels and (idle := [flag for flag in forms if is_given(flag, options)]):
        raise InputError(
            f"{idle[0]} is for several labels a row. Pass --labels in place of --label, or leave "
            "it out."
        )


def add_related(parser: Any, purpose: str) -> None:
    """Add --group and --group-pattern. `purpose` says what becomes of the related rows."""
    parser.add_argument(
        "--group",
        nargs="+",
        metavar="COLUMN",
        help=f"rows that share a value in any of these, such as a patient or a family, {purpose}",
    )
    parser.add_argument(
        "--group-pattern",
        type=regular_expression,
        metavar="REGEX",
        help=r"finds the id in the first column of --group, as 'patient\d+' does in a path; with "
        "brackets, the id is what they match",
    )


def add_samples(parser: argparse.ArgumentParser) -> None:
    """Add --id."""
    parser.add_argument(
        "--id",
        metavar="COLUMN",
        help="names each row's sample, in a file with a row for each label or box, as image_id "
        "does in a COCO file; samples are then counted in place of rows, and taken whole",
    )


def add_drawing(parser: argparse.ArgumentParser) -> None:
    """Add the flags of a command that draws rows and writes them."""
    parser.add_argument(
        "--column", default="split", metavar="NAME", help="names each row's part (default: split)"
    )
    parser.add_argument(
        "--seed", type=int, help="repeat a run (default: a new seed, which is printed)"
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="PATH",
        help="a .csv, .tsv or .jsonl file (or with .gz), a .parquet, .feather or .xlsx file, or - "
        "for CSV on standard output (JSON Lines if the input is JSON). If the input is a folder, "
        "Parquet is written as a folder. Without this flag, no rows are written",
    )


def add_resampling(parser: argparse.ArgumentParser) -> None:
    """Add the flags of a command that runs a sampler, on a file or a folder."""
    parser.add_argument(
        "--part",
        nargs="+",
        metavar="NAME",
        help="in a file that is split, resample these parts, such as train, and pass the others "
        "through",
    )
    add_drawing(parser)
    parser.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="the Dask scheduler for a folder, whose workers must see the input and the output "
        "under the same paths (default: a cluster on this machine)",
    )


def add_files(parser: argparse.ArgumentParser) -> None:
    """Add the input, and the flags for reading and reporting."""
    parser.add_argument(
        "input",
        help="a CSV, TSV, JSON Lines, JSON, COCO, Parquet or Feather file or a workbook (also as "
        ".gz, .bz2, .xz or .zip), a folder of Parquet files, or - for standard input",
    )
    reading = parser.add_argument_group("reading and reporting")
    add = reading.add_argument
    add(
        "--format",
        metavar="SUFFIX",
        help="such as jsonl, xlsx or csv.gz, for an input whose name does not say (default: text)",
    )
    add(
        "--sep",
        help="what is between cells: a character, tab or whitespace (default: the tab, comma, "
        "semicolon or | that the header has)",
    )
    add("--encoding", default="utf-8", help="of a text file (default: utf-8)")
    either = reading.add_mutually_exclusive_group().add_argument
    either(
        "--no-header", action="store_true", help="the first line is data; columns are 1, 2, 3..."
    )
    either(
        "--header",
        type=line_number,
        metavar="LINE",
        help="the header's line (default: the first that has the columns you name)",
    )
    add(
        "--lines",
        type=line_range,
        metavar="FIRST..LAST",
        help="the lines that hold data, such as 3.. below a row of units, or ..80 above a footnote",
    )
    either = reading.add_mutually_exclusive_group().add_argument
    either("--no-quoting", action="store_true", help='read " as an ordinary character')
    either(
        "--quoting", action="store_true", help="a quoted cell may hold lines that look like rows"
    )
    add(
        "--sheet", metavar="NAME", help="of a workbook (default: the one with the columns you name)"
    )
    add(
        "--case",
        choices=["merge", "keep"],
        help="whether values such as Male and male are one or two (default: stop and ask); keep "
        "also tells ids such as 7 and 007 apart",
    )
    add_list(
        reading,
        "--unknown",
        "cells of label, prediction, score or sensitive columns that are not known, such as -1, "
        "'?' or ''",
        "VALUE",
    )
    add(
        "--json",
        action="store_true",
        help='print the result as JSON, with null for an undefined value and "inf" for infinity',
    )
    add("--report", metavar="FILE.html", help="also write a report with plots")
    add("--force", action="store_true", help="replace output that exists, but never the input")
    add("--debug", action="store_true", help="show where in the code an error arose")


# Reading their values


def seed_of(options: argparse.Namespace) -> int:
    """Return the user's seed, or a new one that the result will state."""
    if options.seed is not None and not 0 <= options.seed < 2**32:
        raise InputError(f"--seed must be from 0 to {2**32 - 1:,}; got {options.seed}.")
    return int.from_bytes(os.urandom(4)) // 2 if options.seed is None else options.seed


def number(text: str, word: str | None = None) -> Any:
    """Read an int or a float, which mean different things, or a `word` such as "auto"."""
    if text.strip().lower() == word:
        return word
    try:
        return int(text) if text.strip().lstrip("+-").isdigit() else float(text)
    except ValueError:
        allowed = f"a number or {word}" if word else "a number"
        raise argparse.ArgumentTypeError(f"write {allowed}; got {text!r}") from None


def by_column(terms: list[str], names: list[str], flag: str) -> dict[str, list[str]]:
    """Read COLUMN=VALUE terms. With one column in `names`, the value alone will do."""
    values: dict[str, list[str]] = {}
    for term in terms:
        # A column's name can hold = too, as one-hot columns' names do, so the longest one counts.
        typed = [name for name in names if term.casefold().startswith(f"{name.casefold()}=")]
        if typed:
            name = max(typed, key=lambda name: (len(name), term.startswith(name)))
            values.setdefault(name, []).append(term[len(name) + 1 :])
        elif len(names) == 1 and "=" not in term.lstrip(" <>="):  # a value may be >=50
            values.setdefault(names[0], []).append(term)
        else:
            raise InputError(
                f"{flag} takes COLUMN=VALUE, for the column {' or '.join(names)}; got {term!r}."
            )
    return values


def read_bins(terms: list[str], names: list[str]) -> dict[str, list[float]]:
    """Read age=25,40 or age=25 40, or with one column 25 40."""
    whole: list[str] = []
    for term in terms:
        whole = [*whole, term] if "=" in term or not whole else [*whole[:-1], f"{whole[-1]},{term}"]
    bins = {}
    for name, texts in by_column(whole, names, "--bins").items():
        try:
            bins[name] = [float(edge) for text in texts for edge in text.split(",") if edge]
        except ValueError:
            raise InputError(
                f"--bins takes numbers, as in {name}=25,40,62; got {','.join(texts)!r}."
            ) from None
    return bins


def line_number(text: str) -> int:
    """Read an int of at least 1."""
    if not isinstance(number(text), int) or int(text) < 1:
        raise argparse.ArgumentTypeError(f"write a line's number, counted from 1; got {text!r}")
    return int(text)


def line_range(text: str) -> tuple[int | None, int | None]:
    """Read FIRST..LAST, of which either end may be left out."""
    if not re.fullmatch(r"\d*\.\.\d*", text):
        raise argparse.ArgumentTypeError(f"write FIRST..LAST, such as 3.. or ..80; got {text}")
    first, last = (line_number(end) if end else None for end in text.split(".."))
    return first, last


def regular_expression(text: str) -> re.Pattern[str]:
    """Read a regular expression."""
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is no regular expression: {error}") from error

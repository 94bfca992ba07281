"""Show results on standard output, as text or JSON, and messages on standard error.

What is slow to load is imported only inside functions, since ``--help`` loads this module.
"""

import math
import os
import re
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from skfair_sampling.exceptions import _MARK

STANDARD_STREAM = "-"  # in place of a path
_MOST_ROWS = 60  # of a table on a terminal
# The library's arguments whose flags have other names.
_RENAMED = {
    "y": "the labels",
    "y_pred": "--prediction",
    "y_score": "--score",
    "sensitive_features": "--sensitive",
    "selection_rate": "--top",
    "sample_weight": "--weight",
    "attributes": "--judge",
    "groups": "--group",
    "ids": "--group",
    "greater_is_better": "--low-is-better",
}


# Results


def present(
    options: Namespace,
    facts: dict[str, Any],
    tables: Mapping[str, Any],
    more: Mapping[str, Any] | None = None,
    first: Iterable[str] = (),
) -> None:
    """Print a command's result.

    Parameters
    ----------
    options : Namespace
        The flags.
    facts : dict
        Single figures, by name.
    tables : dict
        Tables by name, each a dict of columns.
    more : dict, default=None
        What only the JSON has.
    first : iterable of str, default=()
        What only the text has, at its top.
    """
    import json

    if options.json:
        listed = {name: _records(table) for name, table in tables.items()}
        text = json.dumps(jsonable({**facts, **listed, **(more or {})}), indent=2, default=str)
    else:
        width = max(map(len, facts))
        lines = [f"{key:<{width}}  {_fact_text(key, value)}" for key, value in facts.items()]
        text = "\n".join([*first, *map(table_text, tables.values()), *lines])
    rows_go_there = vars(options).get("output") == STANDARD_STREAM
    with until_closed():
        print(text, file=sys.stderr if rows_go_there else sys.stdout)


def _records(table: Any) -> list[dict[str, Any]]:
    columns = [table[name] for name in table]
    return [dict(zip(table, row, strict=True)) for row in zip(*columns, strict=True)]


def jsonable(value: Any) -> Any:
    """Use JSON's own types. It has no NaN, which becomes null, and no infinity."""
    if isinstance(value, dict):
        return {key: jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    value = value.item() if hasattr(value, "dtype") else value  # a NumPy scalar
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value.isoformat() if hasattr(value, "isoformat") else value


def _fact_text(key: str, value: Any) -> str:
    from skfair_sampling._report.page import cell_text
    from skfair_sampling._report.text import text_of

    if key == "gap":
        return f"{100 * value:.2g}%"
    if key == "favourable":
        return "each in turn" if value is None else text_of(value, 200)
    if isinstance(value, list):
        return ", ".join(map(text_of, value)) or "none"
    return str(value) if key == "seed" else cell_text(value)


def table_text(table: Mapping[str, Any], title: str = "") -> str:
    """Lay out a dict of columns. A terminal gets only the first rows of a long one."""
    from skfair_sampling._report.page import Section, render_text

    shown = Section(title, "", {name.replace("_", " "): table[name] for name in table})
    return render_text([shown], _MOST_ROWS if sys.stdout.isatty() else None).lstrip() + "\n"


@contextmanager
def until_closed() -> Iterator[None]:
    """Write to standard output, and stop quietly if its reader, such as `head`, has left."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more at exit, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def save_report(
    options: Namespace, title: str, to_html: Callable[..., None], seed: int | None = None
) -> None:
    """Have a result's ``to_html`` write the page that --report asks for, if it does.

    The page names the input in its title, and ends with the command and its `seed`.
    """
    from pathlib import Path

    if options.report:
        name = "standard input" if options.input == STANDARD_STREAM else Path(options.input).name
        if vars(options).get("id"):
            title += f", with each {options.id} as one row"
        origin = [("Command", shlex.join(["skfair-sampling", *options.arguments]))]
        origin += [] if seed is None else [("Seed", str(seed))]
        to_html(options.report, title=f"{title}: {name}", settings=origin)


# Messages


def say(kind: str, message: object) -> None:
    """Print a message to standard error, without codes that a terminal would obey."""
    text = "".join(c if c.isprintable() else " " for c in str(message))
    print(f"{kind}: {text}", file=sys.stderr)


def show_warning(options: Namespace, warning: object, *_: Any) -> None:
    """Print one of the library's warnings."""
    say("warning", in_flags(warning, options))


def in_flags(message: object, options: Namespace) -> str:
    """Word one of the library's messages with a command's flags, and with its file's lines."""
    flags = {name: f"--{name.replace('_', '-')}" for name in vars(options)} | _RENAMED
    flags["y_true"] = "--labels" if vars(options).get("labels") else "--label"

    def reword(mark: re.Match[str]) -> str:
        if mark["row"]:
            return options.name_row(int(mark["row"]))
        flag = flags.get(mark["name"])
        if flag is None or mark["value"] in (None, "True", "False"):
            return flag or mark[0][1:-1]
        return flag + " " + mark["value"].strip("'")

    text = f"{getattr(message, 'cause', message)} {getattr(message, 'on_command_line', '')}"
    return _MARK.sub(reword, text.rstrip())


def stage(description: str) -> AbstractContextManager[Any]:
    """Show what is under way, if standard error is a terminal."""
    if not sys.stderr.isatty():
        return nullcontext()
    from rich.console import Console

    return Console(stderr=True).status(description)

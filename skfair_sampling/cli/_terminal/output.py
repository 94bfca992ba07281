"""Show a command's result: on the terminal, as JSON, and as a report."""

import json
import shlex
import sys
import textwrap
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from skfair_sampling._report.page import (
    Section,
    cell_text,
    stating_origin,
    table_rows,
    write_report,
)
from skfair_sampling._report.text import text_of
from skfair_sampling.cli._formats.rows import jsonable
from skfair_sampling.cli._terminal.messages import STANDARD_STREAM, until_closed

_MOST_ROWS = 60  # on a terminal
_UNWRAPPED = 10_000
_WIDEST_TEXT = 96


@contextmanager
def stage(description: str) -> Iterator[None]:
    """Show what is under way and for how long, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    columns = progress.SpinnerColumn(), description, progress.TimeElapsedColumn()
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        bar.add_task(description)
        yield


def present(
    options: Namespace,
    facts: dict[str, Any],
    tables: dict[str, Any],
    sections: Sequence[Section] | None = None,
    more: Mapping[str, Any] | None = None,
) -> None:
    """Print the `facts` and `tables`, as JSON or as text. A table is a dict of columns.

    `sections` stand in for the tables in text, and `more` is only for JSON.
    """
    if options.json:
        listed = {name: records(table) for name, table in tables.items()}
        text = json.dumps(jsonable({**facts, **listed, **(more or {})}), indent=2, default=str)
    else:
        shown = sections or [Section("", "", table) for table in tables.values()]
        width = max(map(len, facts))
        lines = [f"{key:<{width}}  {_fact_text(key, value)}" for key, value in facts.items()]
        text = "\n".join([*map(_section_text, shown), *lines])
    rows_go_there = getattr(options, "output", None) == STANDARD_STREAM
    with until_closed():
        print(text, file=sys.stderr if rows_go_there else sys.stdout)


def records(table: Any) -> list[dict[str, Any]]:
    """Turn a dict of columns, or a data frame, into a dict for each row."""
    columns = [table[name] for name in table]
    return [dict(zip(table, row, strict=True)) for row in zip(*columns, strict=True)]


def save_report(
    options: Namespace, title: str, to_html: Callable[..., None], seed: int | None = None
) -> None:
    """Have a result's ``to_html`` write the page that --report asks for, if it does.

    The page names the input in its title, and ends with the command and its `seed`.
    """
    if not options.report:
        return
    name = "standard input" if options.input == STANDARD_STREAM else Path(options.input).name
    origin = [("Command", shlex.join(["skfair-sampling", *options.arguments]))]
    if seed is not None:
        origin.append(("Seed", str(seed)))
    with stating_origin(origin):
        to_html(options.report, title=f"{title}: {name}")


def write_page(
    options: Namespace, title: str, sections: Sequence[Section], meanings: Mapping[str, str]
) -> None:
    """Write the report that --report asks for. It ends with the command that made it."""
    name = "standard input" if options.input == STANDARD_STREAM else Path(options.input).name
    command = shlex.join(["skfair-sampling", *options.arguments])
    write_report(options.report, f"{title}: {name}", sections, meanings, [("Command", command)])


def facts_section(facts: dict[str, Any]) -> Section:
    """Lay out the figures that the terminal prints last."""
    names = [name.replace("_", " ") for name in facts]
    values = [_fact_text(*fact) for fact in facts.items()]
    return Section("Figures", "", {"figure": names, "value": values}, level=3)


def _section_text(section: Section) -> str:
    width = min(Console().width, _WIDEST_TEXT) if sys.stdout.isatty() else _UNWRAPPED
    bullet = textwrap.TextWrapper(width, "- ", "  ", break_on_hyphens=False)
    lines = [section.title] * bool(section.title) + list(map(bullet.fill, section.points))
    return "\n".join([*lines, _table_text(section.table) if section.table else ""])


def _fact_text(key: str, value: Any) -> str:
    if key == "gap":
        return f"{100 * value:.2g}%"
    if key == "favourable":
        return "each in turn" if value is None else text_of(value, 200)
    if isinstance(value, list):
        return ", ".join(map(text_of, value)) or "none"
    return str(value) if key == "seed" else cell_text(value)


def _table_text(table: Mapping[str, Any]) -> str:
    on_terminal = sys.stdout.isatty()
    shown = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for i, name in enumerate(table):
        heading = Text(name.replace("_", " "))
        shown.add_column(
            heading, justify="right" if i and name != "group" else "left", overflow="fold"
        )
    rows = table_rows(table)
    most = _MOST_ROWS if on_terminal else len(rows)
    for row in rows[:most]:
        shown.add_row(*map(Text, row))
    console = Console(width=None if on_terminal else _UNWRAPPED)
    with console.capture() as captured:
        console.print(shown)
    more = f"and {len(rows) - most:,} more; --json has them all\n" if len(rows) > most else ""
    return captured.get() + more

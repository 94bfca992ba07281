"""Show a command's result: on the terminal, as JSON, and as a report."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from skfair_sampling._core.extras import require
from skfair_sampling.cli._formats.rows import jsonable
from skfair_sampling.cli._messages import STANDARD_STREAM, until_closed
from skfair_sampling.evaluation._canvas import text_of
from skfair_sampling.evaluation._report import Figure, Section, cell_text, table_rows, write_report

_MOST_ROWS = 60  # on a terminal
_UNWRAPPED = 10_000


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
    title: str,
    facts: dict[str, Any],
    name: str,
    table: dict[str, Any],
    display: Any,
    explained: list[str],
) -> None:
    """Show a table called `name` and the `facts`, in the forms that the options ask for."""
    if options.report:
        require("plot", "--report")
        summary = {"figure": list(facts), "value": [_fact_text(*fact) for fact in facts.items()]}
        sections = [
            Section("Result", "", summary),
            Section(name.capitalize(), "", table, [Figure(title, [display])]),
        ]
        given = {k: v for k, v in vars(options).items() if v not in (None, []) and v is not False}
        del given["typed"]
        settings = [("Options", ", ".join(f"{k}={v}" for k, v in given.items()))]
        heading = f"{title}: {Path(options.input).name}"
        write_report(options.report, heading, sections, explained, settings)
    if options.json:
        rows = [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
        text = json.dumps(jsonable({**facts, name: rows}), indent=2, default=str)
    else:
        width = max(map(len, facts))
        lines = [f"{key:<{width}}  {_fact_text(key, value)}" for key, value in facts.items()]
        text = "\n".join([_table_text(table), *lines])
    with until_closed():
        rows_go_there = getattr(options, "output", None) == STANDARD_STREAM
        print(text, file=sys.stderr if rows_go_there else sys.stdout)


def _fact_text(key: str, value: Any) -> str:
    if key == "gap":
        return f"{100 * value:.2g}%"
    if isinstance(value, list):
        return ", ".join(map(text_of, value)) or "none"
    return str(value) if key == "seed" else cell_text(value)


def _table_text(table: dict[str, Any]) -> str:
    on_terminal = sys.stdout.isatty()
    shown = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for i, name in enumerate(table):
        heading = Text(name.replace("_", " "))
        shown.add_column(heading, justify="right" if i else "left", overflow="fold")
    rows = table_rows(table)
    most = _MOST_ROWS if on_terminal else len(rows)
    for row in rows[:most]:
        shown.add_row(*map(Text, row))
    console = Console(width=None if on_terminal else _UNWRAPPED)
    with console.capture() as captured:
        console.print(shown)
    more = f"and {len(rows) - most:,} more; --json has them all\n" if len(rows) > most else ""
    return captured.get() + more

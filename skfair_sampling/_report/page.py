"""Turn a result into text, a notebook view and a self-contained HTML page.

A result describes itself as a list of `Section`. `Reported` gives it all three forms from that.
"""

import base64
import io
import math
import platform
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import fields
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skfair_sampling import __version__
from skfair_sampling._core.files import PathLike, atomic
from skfair_sampling._core.messages import require
from skfair_sampling._core.stored import Stored
from skfair_sampling._report.text import text_of

TidyTable = dict[str, NDArray[Any]]  # columns by name
Settings = Sequence[tuple[str, str]]  # lines of "How this was made", each a name and a text

_PACKAGES = ("scikit-learn", "imbalanced-learn", "numpy", "scipy", "mip")
_MOST_ROWS = 2000  # of a table on a page
_LINE_WIDTH = 96


class Figure(NamedTuple):
    """Displays that are drawn on one axes."""

    caption: str
    displays: Sequence[Any]


class Section(NamedTuple):
    """A heading and what stands under it. A table is a dict of columns."""

    title: str
    text: str  # says how to read the section; plain text leaves it out
    table: Mapping[Any, Any] | None = None
    figures: Sequence[Figure] = ()
    points: Sequence[str] = ()  # sentences, shown as a list
    level: int = 2  # of the heading


class Reported(Stored):
    """Base of a result that is a dataclass, and that prints, shows in notebooks and has a page.

    A subclass gives `_summary`, and `_page` if the page has more. Declare it with ``repr=False``.
    """

    def _summary(self) -> list[Section]:
        """Return what is printed, and shown in a notebook."""
        raise NotImplementedError

    def _page(self) -> tuple[str, list[Section], Mapping[str, str], Settings]:
        """Return the page's own title, its sections, what its figures mean, and its settings."""
        return type(self).__name__, self._summary(), {}, ()

    def to_html(self, path: PathLike, title: str | None = None, *, settings: Settings = ()) -> None:
        """Write a report as one file that needs no network, and that prints well.

        It has the findings, plots, tables, what each figure means, and the versions used.

        Parameters
        ----------
        path : path
            The file to write or replace.
        title : str, default=None
            The heading. None says what the report is on.
        settings : sequence of (str, str), default=()
            More lines for the end of the page, such as ``[("Data", "loans.csv")]``.
        """
        own_title, sections, meanings, own_settings = self._page()
        write_report(path, title or own_title, sections, meanings, [*settings, *own_settings])

    def __repr__(self) -> str:
        return render_text(self._summary())

    def _repr_html_(self) -> str:
        require("plot", "The notebook view", "jinja2")
        return _template("sections.html.jinja").render(sections=self._summary())

    def __getstate__(self) -> dict[str, Any]:
        # Without cached frames, a pickle opens under any version of pandas, or none.
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]


def write_report(
    path: PathLike,
    title: str,
    sections: Sequence[Section],
    meanings: Mapping[str, str],
    settings: Settings,
) -> None:
    """Write the page. It ends with the `meanings` of its terms, and with how it was made."""
    require("plot", "The HTML report")
    versions = [f"skfair_sampling {__version__}", f"Python {platform.python_version()}"]
    versions += [f"{package} {version(package)}" for package in _PACKAGES]
    page = _template("report.html.jinja").render(
        title=title,
        sections=sections,
        meanings=list(meanings.items()),
        settings=[*settings, ("Versions", ", ".join(versions))],
    )
    with atomic(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def render_text(sections: Sequence[Section], most_rows: int | None = 60) -> str:
    """Return the sections' titles, points and tables, as a terminal shows them.

    A table is cut to `most_rows`, unless that is None.
    """
    bullet = textwrap.TextWrapper(_LINE_WIDTH, "- ", "  ", break_on_hyphens=False)
    return "\n\n".join(
        "\n".join(
            [section.title, *map(bullet.fill, section.points), *_aligned(section.table, most_rows)]
        )
        for section in sections
        if section.points or section.table
    )


def _aligned(table: Mapping[Any, Any] | None, most_rows: int | None) -> list[str]:
    if not table:
        return []
    shown = table_rows({name: list(own)[:most_rows] for name, own in table.items()})
    rows, n_rows = [list(map(str, table)), *shown], len(next(iter(table.values())))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return lines + [f"These are the first {len(shown)} of {n_rows:,} rows."] * (n_rows > len(shown))


def cell_text(value: Any) -> str:
    """Write a value for a table."""
    if isinstance(value, float | np.floating):
        return "undefined" if math.isnan(value) else f"{value:,.3f}"
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return f"{value:,}"
    return text_of(value, 200)


def table_rows(table: Mapping[Any, Any]) -> list[list[str]]:
    """Write a table's cells. Names are never formatted as numbers."""
    columns = [
        [text_of(v, 200) if name in ("group", "class", "label") else cell_text(v) for v in values]
        for name, values in table.items()
    ]
    return [list(row) for row in zip(*columns, strict=True)]


def as_columns(rows: Sequence[Mapping[Any, Any]]) -> dict[Any, list[Any]]:
    """Turn rows, each a dict with the same keys, into a table. No rows make an empty one."""
    return {name: [row[name] for row in rows] for name in (rows[0] if rows else ())}


def as_rows(table: TidyTable) -> list[dict[str, Any]]:
    """Turn a table into rows of plain Python values."""
    columns = [column.tolist() for column in table.values()]
    return [dict(zip(table, row, strict=True)) for row in zip(*columns, strict=True)]


def tidy_table(rows: Sequence[Sequence[Any]], types: Mapping[str, Any]) -> TidyTable:
    """Turn tuples into a table whose columns have these names and `types`."""
    return {
        name: np.fromiter((row[i] for row in rows), kind)
        for i, (name, kind) in enumerate(types.items())
    }


def as_frame(table: TidyTable) -> Any:
    """Turn a table into a pandas frame."""
    require("plot", "A table of results", "pandas")
    import pandas as pd

    # With its type given, pandas leaves the user's values as they are, None included.
    return pd.DataFrame({name: pd.Series(own, dtype=own.dtype) for name, own in table.items()})


def _template(name: str) -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("skfair_sampling._report", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"rows": table_rows, "image": _image, "most_rows": _MOST_ROWS}
    return environment.get_template(name)


def _image(figure: Figure) -> str:
    """Draw as SVG, without pyplot, and return a data URL."""
    import matplotlib
    import matplotlib.figure

    style: Any = {"svg.fonttype": "none", "svg.hashsalt": "", "text.usetex": False, "font.size": 12}
    svg = io.BytesIO()
    with matplotlib.rc_context(style), warnings.catch_warnings():
        # The text stays text, so the browser's fonts draw what matplotlib's lack.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
        canvas = matplotlib.figure.Figure(figure.displays[0]._size(), layout="constrained")
        ax = canvas.subplots()
        for display in figure.displays:
            display.plot(ax)
        canvas.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()

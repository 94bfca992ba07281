"""Render tables and plots as one self-contained HTML page."""

import base64
import io
import math
import platform
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np

from skfair_sampling import __version__
from skfair_sampling._core.files import PathLike, atomic
from skfair_sampling._core.messages import require
from skfair_sampling._report.glossary import meaning_of
from skfair_sampling._report.text import text_of

_PACKAGES = ("scikit-learn", "imbalanced-learn", "numpy", "scipy", "mip")
_MOST_ROWS = 2000
_LINE_WIDTH = 96
_ORIGIN: ContextVar[Sequence[tuple[str, str]]] = ContextVar("origin", default=())


class Figure(NamedTuple):
    """Displays that are drawn on one axes."""

    caption: str
    displays: Sequence[Any]


class Section(NamedTuple):
    """A heading and what stands under it. A table is a dict of columns."""

    title: str
    text: str
    table: Mapping[Any, Any] | None = None
    figures: Sequence[Figure] = ()
    points: Sequence[str] = ()  # sentences, shown as a list
    level: int = 2  # of the heading


@contextmanager
def stating_origin(settings: Sequence[tuple[str, str]]) -> Iterator[None]:
    """Add `settings`, such as the command that is running, to any page that is written."""
    token = _ORIGIN.set(settings)
    try:
        yield
    finally:
        _ORIGIN.reset(token)


def write_report(
    path: PathLike,
    title: str,
    sections: Sequence[Section],
    metrics: Iterable[str] | Mapping[str, str],
    settings: Sequence[tuple[str, str]],
) -> None:
    """Write the page, ending with what `metrics` mean and how the run was made.

    `metrics` are names in the glossary, or a dict of names and meanings.
    """
    require("plot", "The HTML report")
    if not isinstance(metrics, Mapping):
        metrics = {metric: meaning_of(metric) for metric in metrics}
    versions = [f"skfair_sampling {__version__}", f"Python {platform.python_version()}"]
    versions += [f"{package} {version(package)}" for package in _PACKAGES]
    page = _template("report.html.jinja").render(
        title=title,
        sections=sections,
        meanings=list(metrics.items()),
        settings=[*_ORIGIN.get(), *settings, ("Versions", ", ".join(versions))],
    )
    with atomic(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def render_tables(sections: Sequence[Section]) -> str:
    """Return the sections alone, as a notebook shows them."""
    require("plot", "The notebook view", "jinja2")
    return _template("sections.html.jinja").render(sections=sections)


def render_text(sections: Sequence[Section]) -> str:
    """Return the sections' titles, points and tables, as a terminal shows them."""
    bullet = textwrap.TextWrapper(_LINE_WIDTH, "- ", "  ", break_on_hyphens=False)
    return "\n\n".join(
        "\n".join([section.title, *map(bullet.fill, section.points), *_aligned(section.table)])
        for section in sections
    )


def _aligned(table: Mapping[Any, Any] | None) -> list[str]:
    rows = [list(map(str, table)), *table_rows(table)] if table else []
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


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

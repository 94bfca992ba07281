"""The result of `audit`."""

import textwrap
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from skfair_sampling._core.files import PathLike
from skfair_sampling._core.stored import Stored
from skfair_sampling._report.page import Section, render_tables, write_report
from skfair_sampling.evaluation._audit.findings import Findings
from skfair_sampling.evaluation._audit.layout import (
    method_section,
    plot_sections,
    table_sections,
    tables_heading,
)
from skfair_sampling.evaluation._audit.tables import TidyTable, as_frame
from skfair_sampling.evaluation._audit.wording import METRICS

_MOST_OF_A_KIND = 4  # of differences, in a printed summary or a report; `findings` has them all
_LINE_WIDTH = 96


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Audit(Stored):
    """What :func:`audit` returns. It prints its findings.

    Its pandas frames and its report need the extra ``plot``.

    Attributes
    ----------
    confidence : float
        The level of the intervals and tests.
    notes : tuple of str
        What was audited: the favourable outcome, the rows, and the reference groups.

    Examples
    --------
    >>> from skfair_sampling.evaluation import audit
    >>> result = audit([1, 0, 0, 0, 1, 1, 1, 0], sensitive_features=list("ffffmmmm"))
    >>> result.rates[["group", "metric", "n", "value", "low", "high"]].round(2)
      group     metric  n  value   low  high
    0     f  base_rate  4   0.25  0.01  0.81
    1     m  base_rate  4   0.75  0.19  0.99
    >>> result.findings[0]
    'No difference is beyond chance, in 1 comparison.'
    """

    confidence: float
    notes: tuple[str, ...]
    _rates: TidyTable
    _disparities: TidyTable
    _columns: dict[Any, tuple[Any, ...]]  # the names of each attribute's columns

    @cached_property
    def rates(self) -> Any:
        """A frame with a row for each ``attribute``, ``group``, ``label`` and ``metric``.

        ``n`` is the rows in the rate's denominator, and its ``value`` has the interval from
        ``low`` to ``high``. What is undefined is NaN.
        """
        return as_frame(self._rates)

    @cached_property
    def disparities(self) -> Any:
        """A frame that compares each of those rows with that of its ``reference`` group.

        It has ``difference``, ``difference_low``, ``difference_high``, ``ratio``,
        ``ratio_low``, ``ratio_high``, ``p_value`` for that comparison alone, and
        ``significant``, which allows for all of them.
        """
        return as_frame(self._disparities)

    @cached_property
    def findings(self) -> tuple[str, ...]:
        """Each significant difference in a sentence, then what could not be told."""
        writer = self._writer()
        return (*writer.differences(), *writer.limits())

    def to_html(self, path: PathLike) -> None:
        """Write a report as one file that needs no network, and that prints well.

        It has the findings, a plot of each rate, the tables and the method.

        Parameters
        ----------
        path : path
            The file to write or replace.
        """
        write_report(path, "Fairness audit", self._sections(), self._meanings(), [])

    def _writer(self) -> Findings:
        return Findings(self._rates, self._disparities, self._columns)

    def _summary(self) -> list[Section]:
        writer = self._writer()
        return [
            Section(
                "Findings", "", points=[*writer.differences(_MOST_OF_A_KIND), *writer.limits()]
            ),
            Section("What was audited", "", points=self.notes),
        ]

    def _sections(self) -> list[Section]:
        return [
            *self._summary(),
            *plot_sections(self.rates, self.disparities, self.confidence),
            tables_heading(self.confidence),
            *table_sections(self.rates, self.disparities, self._columns),
            method_section(int(self.disparities["p_value"].count()), self.confidence),
        ]

    def _meanings(self) -> dict[str, str]:
        used = set(self.rates["metric"])
        return {words.noun: words.meaning for metric, words in METRICS.items() if metric in used}

    def __getstate__(self) -> dict[str, Any]:
        # Without the frames, a pickle opens under any version of pandas, or none.
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __repr__(self) -> str:
        bullet = textwrap.TextWrapper(_LINE_WIDTH, "- ", "  ", break_on_hyphens=False)
        return "\n\n".join(
            "\n".join([section.title, *map(bullet.fill, section.points)])
            for section in self._summary()
        )

    def _repr_html_(self) -> str:
        headline = self._writer().headline
        tables = table_sections(self.rates, self.disparities, self._columns, headline)
        return render_tables([*self._summary(), tables_heading(self.confidence), *tables])

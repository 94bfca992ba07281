"""The result of `audit`."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from skfair_sampling._core.files import PathLike
from skfair_sampling._core.stored import Stored
from skfair_sampling._report.page import Section, Settings, render_tables, render_text, write_report
from skfair_sampling.evaluation._audit.findings import Findings
from skfair_sampling.evaluation._audit.impact import impact_sections
from skfair_sampling.evaluation._audit.layout import (
    blocks_of,
    method_section,
    plot_sections,
    table_sections,
    tables_heading,
)
from skfair_sampling.evaluation._audit.measurements import MIN_SHARE, Measurements
from skfair_sampling.evaluation._audit.summary import group_metrics, group_rows
from skfair_sampling.evaluation._audit.tables import TidyTable, as_frame, rows_of
from skfair_sampling.evaluation._audit.verdict import Verdict, check
from skfair_sampling.evaluation._audit.wording import METRICS
from skfair_sampling.exceptions import InputError

_MOST_OF_A_KIND = 4  # of differences, in a printed summary or a report; `findings` has them all
_MOST_PRINTED_ROWS = 60  # of a table


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Audit(Stored):
    """What :func:`audit` returns. It prints its findings and its main tables.

    Its pandas frames and its report need the extra ``plot``.

    Attributes
    ----------
    confidence : float
        The level of the intervals and tests.
    notes : tuple of str
        What was audited: the outcome that is counted, the rows, and the reference groups.

    Examples
    --------
    >>> from skfair_sampling.evaluation import audit
    >>> result = audit([1, 0, 0, 0, 1, 1, 1, 0], sensitive_features=list("ffffmmmm"))
    >>> result.rates[["group", "metric", "n", "value", "low", "high"]].round(2)
      group     metric  n  value   low  high
    0     f  base_rate  4   0.25  0.01  0.81
    1     m  base_rate  4   0.75  0.19  0.99
    >>> result.findings[0]
    'No difference is beyond chance, in 1 comparison. That does not show that the ...'
    """

    confidence: float
    notes: tuple[str, ...]
    _rates: TidyTable
    _disparities: TidyTable
    _columns: dict[Any, tuple[Any, ...]]  # the names of each attribute's columns
    _measured: Measurements | None = None  # None in a pickle of release 1.1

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
        ``significant``, which allows for every pair of groups in every metric.
        """
        return as_frame(self._disparities)

    @cached_property
    def findings(self) -> tuple[str, ...]:
        """Each significant difference in a sentence, then what is undecided and what is alike."""
        return tuple(self._writer.sentences())

    def check(
        self,
        *,
        min_disparate_impact: float | None = None,
        max_statistical_parity: float | None = None,
        max_equal_opportunity: float | None = None,
        max_equalized_odds: float | None = None,
        max_zero_one_loss_difference: float | None = None,
        min_share: float = MIN_SHARE,
    ) -> Verdict:
        """Hold every pair of groups, of every attribute and label, against some limits.

        The status is ``"failed"`` if a pair is outside a limit and differs beyond chance,
        allowing for all pairs. It is ``"passed"`` if every pair is shown to be inside every
        limit, at the audit's confidence, and otherwise ``"inconclusive"``.

        Parameters
        ----------
        min_disparate_impact : float, default=None
            The least that the lower selection rate may be, as a share of the higher. With no
            decisions, this and the next limit hold for scoring rates or for base rates.
        max_statistical_parity : float, default=None
            The most that selection rates may differ by.
        max_equal_opportunity : float, default=None
            The most that true positive rates may differ by.
        max_equalized_odds : float, default=None
            The most that true positive rates, or false positive rates, may differ by.
        max_zero_one_loss_difference : float, default=None
            The most that error rates may differ by.
        min_share : float, default=0.02
            A group with a smaller share of the rows can fail a limit, but cannot make it
            inconclusive. If that leaves no two groups to compare, all are judged.

        Returns
        -------
        Verdict
            Its ``status``, and sentences that name the groups. Only a pass is true as a bool.

        Raises
        ------
        InputError
            If ``pos_label`` was not given, and a pass would be a failure for the other class.

        Examples
        --------
        >>> from skfair_sampling.evaluation import audit
        >>> race = ["White"] * 1000 + ["Black"] * 500
        >>> hired = [1] * 600 + [0] * 400 + [1] * 210 + [0] * 290
        >>> audit(y_pred=hired, sensitive_features={"race": race}).check(min_disparate_impact=0.8)
        Verdict: failed
        - Failed: min_disparate_impact=0.8 by race. The selection rate (class 1) is 42.0% for
          race=Black and 60.0% for race=White, a ratio of 0.70. That is beyond chance.
        """
        limits = {
            "min_disparate_impact": min_disparate_impact,
            "max_statistical_parity": max_statistical_parity,
            "max_equal_opportunity": max_equal_opportunity,
            "max_equalized_odds": max_equalized_odds,
            "max_zero_one_loss_difference": max_zero_one_loss_difference,
        }
        return check(self._evidence(), limits, min_share)

    def to_dict(self) -> dict[str, Any]:
        """Return the audit as plain values, which ``skfair-sampling audit --json`` prints.

        Returns
        -------
        dict
            ``rows``, the ``favourable`` outcome if only one is counted, and with labels and
            decisions ``accuracy`` and ``macro_f1``. ``attributes`` has each attribute's group
            metrics, such as ``disparate_impact``. Those of the main attribute also stand by
            name, and ``groups`` has its rates. The main one is the pooled one, or else the last.
            Then come ``findings``, ``notes``, and the rows of ``rates`` and ``disparities``.
        """
        measured = self._evidence()
        divisions, labels = measured.divisions, list(measured.outcomes)
        metrics = {own.name: group_metrics(measured, own) for own in divisions}
        main = divisions[0 if divisions[0].is_pooled else -1]
        return {
            **measured.totals,
            "favourable": labels[0] if len(labels) == 1 else None,
            **metrics[main.name],
            "groups": group_rows(measured, main),
            "attributes": [{"attribute": name} | own for name, own in metrics.items()],
            "findings": list(self.findings),
            "notes": list(self.notes),
            "rates": list(map(vars, rows_of(self._rates))),
            "disparities": list(map(vars, rows_of(self._disparities))),
        }

    def to_html(
        self,
        path: PathLike,
        title: str | None = None,
        *,
        verdict: Verdict | None = None,
        settings: Settings = (),
    ) -> None:
        """Write a report as one file that needs no network, and that prints well.

        It has the findings, a plot of each rate, the tables and the method. With no true labels,
        it has the table of impact ratios that New York City's Local Law 144 asks for.

        Parameters
        ----------
        path : path
            The file to write or replace.
        title : str, default=None
            The heading. None is "Fairness audit".
        verdict : Verdict, default=None
            What :meth:`check` returned, to stand first in the report.
        settings : sequence of (str, str), default=()
            More lines for the end of the page, such as ``[("Data", "loans.csv")]``.
        """
        blocks, within = blocks_of(self._rates, self._disparities), self._within
        sections = [
            *([] if verdict is None else [verdict._section()]),
            *self._summary(),
            *self._impact(),
            *plot_sections(blocks, self.confidence),
            tables_heading(self.confidence, within),
            *table_sections(blocks, self._columns),
            method_section(self.confidence, within),
        ]
        used = set(self._rates["metric"])
        meanings = {words.noun: words.meaning for name, words in METRICS.items() if name in used}
        write_report(path, title or "Fairness audit", sections, meanings, settings)

    def _evidence(self) -> Measurements:
        if self._measured is None:
            raise InputError("This audit was stored with its tables alone. Run the audit again.")
        return self._measured

    @property
    def _within(self) -> str | None:
        return self._measured.within if self._measured else None

    @cached_property
    def _writer(self) -> Findings:
        return Findings(self._rates, self._disparities, self._columns, self._measured)

    def _summary(self) -> list[Section]:
        sentences = self._writer.sentences(_MOST_OF_A_KIND)
        return [
            Section("Findings", "", self._writer.table(), points=sentences),
            Section("What was audited", "", points=self.notes),
        ]

    def _impact(self) -> list[Section]:
        measured = self._measured
        if measured is None or measured.has_labels or measured.headline not in measured.metrics:
            return []
        return list(impact_sections(measured))

    def _main_tables(self) -> list[Section]:
        """Return the tables of the headline metric and of the scores, or else those there are."""
        blocks = blocks_of(self._rates, self._disparities)
        main = {self._writer.headline, "mean_score", "roc_auc"} & set(self._rates["metric"])
        return list(table_sections(blocks, self._columns, main or METRICS))

    def __getstate__(self) -> dict[str, Any]:
        # Without the frames, a pickle opens under any version of pandas, or none.
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __repr__(self) -> str:
        return render_text(list(map(_shortened, [*self._summary(), *self._main_tables()])))

    def _repr_html_(self) -> str:
        heading = tables_heading(self.confidence, self._within)
        return render_tables([*self._summary(), heading, *self._main_tables()])


def _shortened(section: Section) -> Section:
    """Cut a long table to its first rows, and say so in the title."""
    n_rows = len(next(iter(section.table.values()))) if section.table else 0
    if section.table is None or n_rows <= _MOST_PRINTED_ROWS:
        return section
    table = {name: column[:_MOST_PRINTED_ROWS] for name, column in section.table.items()}
    title = f"{section.title} (the table's first {_MOST_PRINTED_ROWS} of {n_rows:,} rows)"
    return section._replace(title=title, table=table)

"""The result of `evaluate`."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from skfair_sampling._core.files import PathLike
from skfair_sampling._core.stored import Stored
from skfair_sampling._report.page import Section, render_tables, render_text, write_report
from skfair_sampling.evaluation._audit.tables import TidyTable, as_frame
from skfair_sampling.evaluation._evaluating.layout import Layout


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Evaluation(Stored):
    """What :func:`evaluate` returns. It prints its findings, and the means over labels.

    Its pandas frames and its report need the extra ``plot``.

    Attributes
    ----------
    confidence : float
        The level of the intervals and tests.
    notes : tuple of str
        What was evaluated, and which labels had few positive rows or none.

    Examples
    --------
    >>> from skfair_sampling.evaluation import evaluate
    >>> result = evaluate([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    >>> result.scores[["metric", "n", "value"]].round(2)
                  metric  n  value
    0            roc_auc  4   0.75
    1  average_precision  4   0.83
    """

    confidence: float
    notes: tuple[str, ...]
    _scores: TidyTable
    _differences: TidyTable

    @cached_property
    def scores(self) -> Any:
        """A frame with a row for each ``model``, ``label`` and ``metric``.

        The ``value`` is read from ``n`` rows, and has the interval from ``low`` to ``high``. What
        is undefined is NaN. With several labels, the label ``"macro"`` is the mean of the ``n``
        that are defined.
        """
        return as_frame(self._scores)

    @cached_property
    def differences(self) -> Any:
        """A frame that compares each of those rows with that of the first model, the ``baseline``.

        The ``difference`` is the model's figure minus the baseline's. Its interval, from ``low``
        to ``high``, is for that comparison alone, while ``significant`` allows for all of them.
        """
        return as_frame(self._differences)

    @cached_property
    def findings(self) -> tuple[str, ...]:
        """How well each model does, and where they differ, in sentences."""
        return tuple(self._layout().findings())

    def to_html(self, path: PathLike, title: str | None = None) -> None:
        """Write a report as one file that needs no network, and that prints well.

        It has the findings, the means, plots and tables by label, and the method.

        Parameters
        ----------
        path : path
            The file to write or replace.
        title : str, default=None
            The heading. None names the models.
        """
        layout = self._layout()
        sections = [*self._summary(), *layout.label_sections(), layout.method()]
        write_report(path, title or layout.title(), sections, layout.meanings(), [])

    def _layout(self) -> Layout:
        return Layout(self._scores, self._differences, self.confidence)

    def _summary(self) -> list[Section]:
        return [
            Section("Findings", "", points=self.findings),
            self._layout().overall_table(),
            Section("What was evaluated", "", points=self.notes),
        ]

    def __getstate__(self) -> dict[str, Any]:
        # Without the frames, a pickle opens under any version of pandas, or none.
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __repr__(self) -> str:
        return render_text(self._summary())

    def _repr_html_(self) -> str:
        return render_tables(self._summary())

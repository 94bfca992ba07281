"""The record of a solve."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.files import PathLike
from skfair_sampling._core.stored import Stored
from skfair_sampling._report.page import Settings
from skfair_sampling._solver.budget import StoppedBy
from skfair_sampling.coverage._report import write_selection


@dataclass(frozen=True, eq=False, kw_only=True)
class CoverageResult(Stored):
    """What a choice of rows achieves, and how far from the best it can be.

    Attributes
    ----------
    status : {"optimal", "feasible"}
        ``"optimal"`` only when it is proven that no choice is better. For the
        objectives that are not whole numbers, proofs hold to one part in 10**9.
    objective_value : float
        The value that was minimised. For the paper's objective it is `unfairness`, and
        with ``k="min"`` the number of rows.
    bound : float
        No choice has a lower objective value.
    gap : float
        ``(objective_value - bound) / abs(objective_value)``, or 0 if they are equal.
    unfairness : int
        The sum of ``|X_c - X_d|`` over pairs of the labels that the data has. With
        groups, it is over pairs of the (label, group) counts.
    label_counts : ndarray of shape (n_labels,)
        Chosen rows of each label. In :func:`fairer_cover`, covered elements.
    available_counts : ndarray of shape (n_labels,)
        The same counts in the whole input.
    labels : tuple
        The labels, classes or colours, in the order of the counts.
    group_counts : dict of ndarray
        For each group, its part of `label_counts`. Empty without groups.
    indices : ndarray or None
        Ascending positions of the chosen rows or subsets. None for Dask input.
    stopped_by : {"work_limit", "time_limit", "precision", "solver_error"} or None
        What ended the search before a proof: a limit; counts too large for the exact
        stage to vouch for; or a failure of that stage, which also warns.
    n_rows, available_rows : int or None
        How many rows were chosen, and how many the input has. These and the fields below
        are None where subsets share elements, and in results stored by version 1.0.
    unlabelled_rows, available_unlabelled_rows : int or None
        How many of each are known to have no label.
    labels_per_row, available_labels_per_row : float or None
        The mean number of labels that they have.
    settings : dict
        What the sampler was asked for, as :meth:`to_html` states it. Empty for
        :func:`fairer_cover`, and in results stored before version 2.0.

    Examples
    --------
    >>> from skfair_sampling import FairerCoverageSampler
    >>> y = ["a", "a", "a", "b"]
    >>> result = FairerCoverageSampler(k=3).fit(y, y).result_
    >>> result.status, result.unfairness, result.label_counts
    ('optimal', 1, array([2, 1]))
    """

    status: Literal["optimal", "feasible"]
    objective_value: float
    bound: float
    gap: float = field(init=False)
    unfairness: int
    label_counts: IntArray
    available_counts: IntArray = field(repr=False)
    labels: tuple[Any, ...] = field(repr=False)
    group_counts: dict[Any, IntArray] = field(default_factory=dict, repr=False)
    indices: IntArray | None = field(default=None, repr=False)
    stopped_by: StoppedBy | None = None
    n_rows: int | None = None
    available_rows: int | None = None
    unlabelled_rows: int | None = None
    available_unlabelled_rows: int | None = None
    labels_per_row: float | None = field(default=None, init=False)
    available_labels_per_row: float | None = field(default=None, init=False)
    settings: dict[str, Any] = field(default_factory=dict, repr=False)

    def to_html(self, path: PathLike, title: str | None = None, *, settings: Settings = ()) -> None:
        """Write a report of the choice as one page. It needs the extra ``plot``.

        Parameters
        ----------
        path : str or path
            The file to write.
        title : str, default=None
            The page's heading. None is "Selection".
        settings : sequence of (str, str), default=()
            More lines for the end of the page, such as ``[("Data", "loans.csv")]``.
        """
        write_selection(self, path, "Selection" if title is None else title, settings)

    def __post_init__(self) -> None:
        distance = self.objective_value - self.bound
        gap = distance / abs(self.objective_value) if distance else 0.0
        object.__setattr__(self, "gap", gap)
        for name, counts, n_rows in (
            ("labels_per_row", self.label_counts, self.n_rows),
            ("available_labels_per_row", self.available_counts, self.available_rows),
        ):
            object.__setattr__(self, name, int(counts.sum()) / n_rows if n_rows else None)
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                frozen = value.view()
                frozen.flags.writeable = False
                object.__setattr__(self, name, frozen)

"""The Fairer Coverage sampler."""

from collections.abc import Callable
from dataclasses import fields, replace
from itertools import islice, pairwise
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.cells import Cells, count_cells, draw_by_priority, draw_rows
from skfair_sampling._core.containers import count_rows, read_keep, read_numbers
from skfair_sampling._core.messages import listed, warn
from skfair_sampling._core.related import Related, read_related
from skfair_sampling._core.sampler import CellSampler
from skfair_sampling._core.sensitive import find_columns
from skfair_sampling._solver.problem import Budget
from skfair_sampling.coverage._choices import MAX_SETS
from skfair_sampling.coverage._plan import Plan, Request, plan_coverage
from skfair_sampling.exceptions import (
    EmptyCellWarning,
    InputError,
    InputTypeError,
    UncoveredLabelWarning,
)

_REQUESTS = {"sensitive_features": True, "priority": True, "keep": True, "groups": True}
_PAIRS_NAMED = 20


class FairerCoverageSampler(CellSampler):
    """Choose k rows whose label counts are as equal as possible.

    The rows carry at least s labels in total. By default they minimise the
    *unfairness* of [1]_: the sum of ``|X_c - X_d|`` over pairs of labels, where
    ``X_c`` counts the chosen rows with label c. A label that no row has is left out.

    A pipeline does not resample ``sample_weight``. Use
    :class:`~skfair_sampling.ResampledClassifier` for weighted fits.

    Parameters
    ----------
    k : int, float or "min", default=0.5
        A number of rows, or a share of them. ``"min"`` takes the fewest that meet
        ``min_count``; the status and the bound are then about that number, and the
        objective only breaks ties, without a proof.
    s : "auto", int or float, default="auto"
        The fewest labels that the rows may carry in total. An int is that number. A
        float in [0, 1] is a place between the fewest and the most that k rows can
        carry within the limits, and is always feasible. ``"auto"`` is 0.5 for the
        paper's objective, and no minimum for the others or with ``k="min"``.
    objective : {"unfairness", "proportional", "representative"}, default="unfairness"
        What to minimise. ``"proportional"`` is minus the sum of ``log(1 + X_c)``,
        which lifts rare labels without throwing away common ones.
        ``"representative"`` is the distance from the data's own mix of label sets: use
        it, with ``min_count``, for evaluation sets.
    min_count, max_count : int, float or dict, default=None
        The fewest and the most rows of each label: a number, a share of that label's
        rows, or a dict of those by label. A share is rounded inwards. The keys are y's
        column names or positions, or the classes, and other labels have no limit. With
        sensitive groups, the limits apply to each (label, group) pair.
    unlabelled : int or float, default=None
        How many of the chosen rows have no label: a number, or a share of k. A row with an
        unknown label is not one of them.
    max_per_group : int, default=None
        The most rows, copies included, to take of each of ``groups``, which
        :meth:`fit_resample` then needs. Not for Dask input.
    max_copies : int, default=1
        How often a row may appear. Above 1, k may pass the number of rows, and then
        every row appears at least once.
    random_share : float, default=0.0
        The share of the rows, kept ones aside, that is a plain random draw. The others
        balance the total. Drawn rows that the limits cannot hold are given up, as few as
        can be. The range of s, the status and the bound are given that draw.
    priority : callable, default=None
        A function of ``(X, y)`` that scores each row, such as
        :func:`~skfair_sampling.herding`. Of rows with the same labels, those that
        score highest are taken. It also picks the rows of the random share, which then
        has each label set in proportion to the data.
    sensitive_columns : str, int or list of them, default=None
        Names or positions of columns of X. With these, or with ``sensitive_features``
        when fitting, the counts to balance are those of (label, group) pairs.
    work_limit : float, default=1.0
        Scales the solver's limits on iterations and nodes. These count work and not
        time, so the rows do not depend on how busy the machine is.
    time_limit : float, default=None
        Seconds after which the solver returns the best rows it has. If that happens,
        a seed no longer fixes the rows.
    verbose : bool, default=False
        Whether to print the solver's progress to standard error.
    random_state : int, RandomState instance or None, default=None
        Decides among rows with the same labels, draws the random share, and rounds the
        representative mix. An int repeats the draw.

    Attributes
    ----------
    result_ : CoverageResult
        The label counts, and how far from the best they can be. Print it.
    k_ : int
        The number of chosen rows.
    s_ : int
        The fewest labels that they had to carry.
    sample_indices_ : ndarray of shape (k,)
        Ascending positions of the chosen rows, once for each copy. Not set for Dask input.
    sample_weights_ : ndarray of shape (n_rows,)
        How often each input row is expected to appear, given the rows planned for its
        label set. With a priority or ``max_per_group`` it is the row's own number of copies.
        It is computed when asked for, and not known for Dask input.
    sampling_strategy_ : dict
        The number of chosen rows of each label.
    n_features_in_ : int
        Number of columns of X, if it is a table.
    feature_names_in_ : ndarray of str
        Their names, if they are all strings.

    Raises
    ------
    InfeasibleCoverageError
        From fitting, if no rows meet the limits.
    WorkLimitError
        From fitting, if a limit on work or time came before any were found or ruled out.

    See Also
    --------
    fairer_cover : The general problem, in which subsets share elements.

    References
    ----------
    .. [1] A. P. S. Dantas, G. B. de Oliveira, D. M. de Oliveira, H. Pedrini, C. C. de
       Souza and Z. Dias, "Algorithmic Fairness Applied to the Multi-Label
       Classification Problem", VISAPP 2023.

    Examples
    --------
    >>> import numpy as np
    >>> from skfair_sampling import FairerCoverageSampler
    >>> y = np.array([[1, 0, 0]] * 6 + [[1, 1, 0]] * 2 + [[0, 1, 1], [0, 0, 1]])
    >>> X = np.arange(10).reshape(-1, 1)
    >>> sampler = FairerCoverageSampler(k=4, random_state=0)
    >>> X_res, y_res = sampler.fit_resample(X, y)
    >>> y.sum(axis=0), y_res.sum(axis=0)
    (array([8, 3, 2]), array([2, 2, 2]))
    >>> sampler.result_.status
    'optimal'
    """

    __metadata_request__fit: ClassVar = _REQUESTS
    __metadata_request__fit_resample: ClassVar = _REQUESTS

    def __init__(
        self,
        k: float | str = 0.5,
        s: float | str = "auto",
        *,
        objective: str = "unfairness",
        min_count: Any = None,
        max_count: Any = None,
        unlabelled: float | None = None,
        max_per_group: int | None = None,
        max_copies: int = 1,
        random_share: float = 0.0,
        priority: Callable[[Any, Any], Any] | None = None,
        sensitive_columns: Any = None,
        work_limit: float = 1.0,
        time_limit: float | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.k = k
        self.s = s
        self.objective = objective
        self.min_count = min_count
        self.max_count = max_count
        self.unlabelled = unlabelled
        self.max_per_group = max_per_group
        self.max_copies = max_copies
        self.random_share = random_share
        self.priority = priority
        self.sensitive_columns = sensitive_columns
        self.work_limit = work_limit
        self.time_limit = time_limit
        self.verbose = verbose
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        priority: Any = None,
        keep: Any = None,
        groups: Any = None,
    ) -> Self:
        """Choose the rows without building the resampled data.

        Parameters
        ----------
        X, y, sensitive_features, priority, keep, groups
            As in :meth:`fit_resample`.

        Returns
        -------
        self
            The fitted sampler.
        """
        per_row = {"priority": self._priority_from(priority), "keep": keep, "groups": groups}
        self._run(X, y, sensitive_features, resample=False, **per_row)
        return self

    def fit_resample(
        self,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        priority: Any = None,
        keep: Any = None,
        groups: Any = None,
    ) -> tuple[Any, Any]:
        """Choose the rows and return them.

        A pipeline hands the keyword arguments on only with metadata routing, and they are an
        error without it. Turn it on, or use :class:`~skfair_sampling.ResampledClassifier`. With
        routing, sensitive features that you pass for a scorer reach the sampler too, unless you
        call ``sampler.set_fit_resample_request(sensitive_features=False)``.

        Parameters
        ----------
        X : array, sparse matrix, frame, list or Dask collection of n_rows rows
            Anything with rows. Only its sensitive columns are read.
        y : array-like or sparse matrix of shape (n_rows, n_labels) or (n_rows,)
            A 0/1 matrix of labels, a column of label lists, or a vector of classes.
            NaN in a matrix marks a label as unknown, and only positive labels are counted.
        sensitive_features : array-like of shape (n_rows,) or (n_rows, n_columns)
            The values that form groups, if ``sensitive_columns`` is None.
        priority : array-like of shape (n_rows,)
            Of rows with the same labels, those with the highest value are taken.
        keep : array-like of bool of shape (n_rows,), or of int
            Rows that must be among the k: a mask, or positions such as an earlier
            ``sample_indices_``. In cross-validation use a mask, which follows its rows.
        groups : array-like of shape (n_rows,)
            Which rows are related, such as each image's patient, for ``max_per_group``.

        Returns
        -------
        X_res, y_res
            The chosen rows in their original order, in the containers that came in.
        """
        per_row = {"priority": self._priority_from(priority), "keep": keep, "groups": groups}
        return self._run(X, y, sensitive_features, resample=True, **per_row)

    def _request(self) -> Request:
        return Request(**{field.name: getattr(self, field.name) for field in fields(Request)})

    def _check_parameters(self) -> None:
        self._request().check()
        Budget(self.work_limit, self.time_limit)  # which checks them
        if self.priority is not None and not callable(self.priority):
            raise InputTypeError(
                "The parameter priority takes a function of (X, y); got "
                f"{type(self.priority).__name__}. Pass one value for each row as "
                "fit_resample(X, y, priority=values)."
            )

    def _priority_from(self, values: Any) -> Any:
        """Return the function, the values or None."""
        if callable(self.priority) and values is not None:
            raise InputError(
                "priority was given twice, as a function and as values. Pass only one."
            )
        return values if self.priority is None else self.priority

    def _select(
        self, X: Any, y: Any, sensitive_features: Any, rng: np.random.Generator, **per_row: Any
    ) -> None:
        n_rows, priority = count_rows(X, "X"), per_row["priority"]
        keep = None if per_row["keep"] is None else read_keep(per_row["keep"], n_rows)
        related = self._read_related(per_row["groups"], n_rows)
        if priority is not None:
            scores = priority(X, y) if callable(priority) else priority
            priority = read_numbers(scores, "priority", n_rows)

        columns = find_columns(X, self.sensitive_columns, sensitive_features)
        cells, codes = count_cells(y, columns, keep, MAX_SETS)
        cells = replace(cells, ranked=priority is not None)

        plan = self._full_plan(cells, rng, None if related is None else (codes, related))

        self._cell_of_row, self._copies = codes, None
        if plan.draw is not None:
            self.sample_indices_ = plan.draw(priority, rng)
        elif priority is not None:
            self.sample_indices_ = draw_by_priority(codes, cells.sizes, plan.quotas, priority, rng)
        else:
            self.sample_indices_ = draw_rows(codes, cells.sizes, plan.quotas, rng)
            self._copies = plan.quotas / cells.sizes
        self.result_ = replace(plan.result, indices=self.sample_indices_)

    def _read_related(self, groups: Any, n_rows: int) -> Related | None:
        """Return the rows' groups, if there is a limit on them."""
        if self.max_per_group is None:
            if groups is not None:
                raise InputError(
                    "groups was given, but the sampler reads it only for max_per_group. Set that, "
                    "or leave groups out. To take related rows whole, use stratified_split."
                )
            return None
        if groups is None:
            raise InputError(
                "max_per_group needs each row's group, such as its patient: pass them as "
                "fit_resample(X, y, groups=...). A Pipeline or a search hands them on only "
                "after sklearn.set_config(enable_metadata_routing=True)."
            )
        return read_related(groups, n_rows)

    def _run_on_dask(
        self,
        X: Any,
        y: Any,
        sensitive_features: Any,
        rng: np.random.Generator,
        per_row: dict[str, Any],
    ) -> tuple[Any, Any]:
        if self.max_per_group is not None:
            raise InputError(
                "`max_per_group` does not work on",
                in_python="Dask collections, where related rows may be in any partition. Leave "
                "it out, or compute the data first.",
                on_command_line="a folder, where related rows may be in any file. Leave it out, "
                "or join the files first.",
            )
        return super()._run_on_dask(X, y, sensitive_features, rng, per_row)

    def _plan(self, cells: Cells, rng: np.random.Generator) -> IntArray:
        return self._full_plan(cells, rng).quotas

    def _full_plan(
        self,
        cells: Cells,
        rng: np.random.Generator,
        related: tuple[IntArray, Related] | None = None,
    ) -> Plan:
        """Plan, store what there is to report, and warn of what the rows lack."""
        cells.check_labelled()
        budget = Budget(self.work_limit, self.time_limit, self.verbose)
        plan = plan_coverage(cells, self._request(), budget, rng, related)
        self.result_, self.k_ = plan.result, int(plan.quotas.sum())
        self.s_ = plan.result.settings["s"]
        counts = plan.result.label_counts.tolist()
        self.sampling_strategy_ = dict(zip(cells.labels, counts, strict=True))
        _warn_of_empty_pairs(cells)
        if plan.uncovered:
            advice = "a `min_count` for them"
            if self.objective == "unfairness" and self.k != "min":
                advice += ", a higher `s`, a higher `k` or `objective='proportional'`"
            warn(
                f"The {self.k_} chosen rows hold no example of {len(plan.uncovered)} of the "
                f"labels: {listed(plan.uncovered)}. Try {advice}.",
                UncoveredLabelWarning,
            )
        return plan

    def get_metadata_routing(self) -> Any:
        """Return the routing: ``groups`` is wanted only if ``max_per_group`` is set.

        Returns
        -------
        MetadataRequest
            What this sampler asks of a meta-estimator.
        """
        routing = super().get_metadata_routing()
        # Searches pass groups for their splitter, which must not reach a sampler with no use.
        for request in (routing.fit, routing.fit_resample):
            if self.max_per_group is None:
                request.requests.pop("groups", None)
        return routing

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _warn_of_empty_pairs(cells: Cells) -> None:
    """Name the labels that the data has, but not in every sensitive group."""
    if not cells.groups:
        return
    n_cells = len(cells.sizes)
    members = sparse.csr_array((np.ones(n_cells), (cells.group, np.arange(n_cells))))
    held = members @ cells.sets  # (n_groups, n_labels)
    present = np.unique(held.indices)
    n_empty = len(cells.groups) * len(present) - held.nnz
    if not n_empty:
        return
    empty = (
        (cells.labels[label], group)
        for group, (start, end) in zip(cells.groups, pairwise(held.indptr), strict=True)
        for label in np.setdiff1d(present, held.indices[start:end])
    )
    named = list(islice(empty, _PAIRS_NAMED))
    others = f" and {n_empty - len(named)} more" if n_empty > len(named) else ""
    warn(
        f"No row has {n_empty} of the (label, sensitive group) pairs: "
        f"{listed(named, _PAIRS_NAMED)}{others}. They are left out of the balance, so even "
        "counts do not mean that each group has each label. Add such rows, or merge groups.",
        EmptyCellWarning,
    )

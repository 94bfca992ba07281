"""The Fairer Coverage sampler."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import BoolArray, IntArray
from skfair_sampling._core.cells import Cells
from skfair_sampling._core.containers import count_rows, has_rows, read_numbers
from skfair_sampling._core.parameters import check_choice, check_number, listed
from skfair_sampling._core.sampler import CellSampler
from skfair_sampling._core.warn import warn
from skfair_sampling._solver.budget import Budget
from skfair_sampling.coverage._plan import MAX_SETS, OBJECTIVES, plan_coverage
from skfair_sampling.coverage._sizes import check_k, check_s, resolve_k
from skfair_sampling.exceptions import EmptyCellWarning, UncoveredLabelWarning

_REQUESTS = {"sensitive_features": True, "priority": True, "keep": True}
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
    k : int or float, default=0.5
        A number of rows, or a share of them in (0, 1].
    s : "auto", int or float, default="auto"
        The fewest labels that the rows may carry in total. An int is that number. A
        float in [0, 1] is a place between the fewest and the most that k rows can
        carry, and is always feasible. ``"auto"`` is 0.5 for the paper's objective, and
        no minimum for the proportional one.
    objective : {"unfairness", "proportional"}, default="unfairness"
        What to minimise. ``"proportional"`` is minus the sum of ``log(1 + X_c)``,
        which lifts rare labels without throwing away common ones.
    random_share : float, default=0.0
        The share of the rows, kept ones aside, that is a plain random draw. The others
        balance the total. The range of s, the status and the bound are given that draw.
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
        Decides among rows with the same labels. An int repeats the draw.

    Attributes
    ----------
    result_ : CoverageResult
        The label counts, the status, the bound and the gap.
    k_ : int
        The number of chosen rows.
    s_ : int
        The fewest labels that they had to carry.
    sample_indices_ : ndarray of shape (k,)
        Ascending positions of the chosen rows. Not set for Dask input.
    sampling_strategy_ : dict
        The number of chosen rows of each label.
    n_features_in_ : int
        Number of columns of X, if it is a table.
    feature_names_in_ : ndarray of str
        Their names, if they are all strings.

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

    _max_label_sets = MAX_SETS
    __metadata_request__fit: ClassVar = _REQUESTS
    __metadata_request__fit_resample: ClassVar = _REQUESTS

    def __init__(
        self,
        k: float = 0.5,
        s: float | str = "auto",
        *,
        objective: str = "unfairness",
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
    ) -> Self:
        """Choose the rows without building the resampled data.

        Parameters
        ----------
        X, y, sensitive_features, priority, keep
            As in :meth:`fit_resample`.

        Returns
        -------
        self
            The fitted sampler.
        """
        priority = self._priority_from(priority)
        self._run(X, y, sensitive_features, resample=False, priority=priority, keep=keep)
        return self

    def fit_resample(
        self,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        priority: Any = None,
        keep: Any = None,
    ) -> tuple[Any, Any]:
        """Choose the rows and return them.

        With metadata routing off, a pipeline silently drops the three keyword
        arguments. Turn it on, or use :class:`~skfair_sampling.ResampledClassifier`.

        Parameters
        ----------
        X : array, sparse matrix, frame, list or Dask collection of n_rows rows
            Anything with rows. Only its sensitive columns are read.
        y : array-like or sparse matrix of shape (n_rows, n_labels) or (n_rows,)
            A 0/1 matrix of labels, or a vector of classes.
        sensitive_features : array-like of shape (n_rows,) or (n_rows, n_columns)
            The values that form groups, if ``sensitive_columns`` is None.
        priority : array-like of shape (n_rows,)
            Of rows with the same labels, those with the highest value are taken.
        keep : array-like of bool of shape (n_rows,), or of int
            Rows that must be among the k: a mask, or positions such as an earlier
            ``sample_indices_``. In cross-validation use a mask, which follows its rows.

        Returns
        -------
        X_res, y_res
            The chosen rows in their original order, in the containers that came in.
        """
        priority = self._priority_from(priority)
        return self._run(X, y, sensitive_features, resample=True, priority=priority, keep=keep)

    def _check_parameters(self) -> None:
        check_k(self.k)
        check_s(self.s)
        check_choice("objective", self.objective, OBJECTIVES)
        check_number("random_share", self.random_share, 0, 1)
        Budget(self.work_limit, self.time_limit, self.verbose)
        if self.priority is not None and not callable(self.priority):
            raise TypeError(
                "The parameter priority takes a function of (X, y); got "
                f"{type(self.priority).__name__}. Pass one value for each row as "
                "fit_resample(X, y, priority=values)."
            )

    def _priority_from(self, values: Any) -> Any:
        """Return the function, the values or None."""
        if callable(self.priority) and values is not None:
            raise ValueError(
                "priority was given twice, as a function and as values. Pass only one."
            )
        return values if self.priority is None else self.priority

    def _select(
        self, X: Any, y: Any, sensitive_features: Any, priority: Any = None, keep: Any = None
    ) -> None:
        n_rows = count_rows(X, "X")
        mask = None if keep is None else _read_keep(keep, n_rows)
        if priority is not None:
            scores = priority(X, y) if callable(priority) else priority
            priority = read_numbers(scores, "priority", n_rows)
        super()._select(X, y, sensitive_features, priority, mask)
        self.result_: Any = replace(self.result_, indices=self.sample_indices_)

    def _plan(self, cells: Cells, rng: np.random.Generator) -> IntArray:
        budget = Budget(self.work_limit, self.time_limit, self.verbose)
        k = resolve_k(self.k, int(cells.sizes.sum()))
        quotas, self.s_, self.result_ = plan_coverage(
            cells, k, self.s, self.objective, self.random_share, budget, rng
        )
        self.k_ = k
        _warn_of_empty_pairs(cells)
        lost = (self.result_.label_counts == 0) & (self.result_.available_counts > 0)
        if lost.any():
            warn(
                f"The {k} chosen rows hold no example of {lost.sum()} of the labels: "
                f"{listed([cells.labels[c] for c in np.flatnonzero(lost)])}. Try a "
                'higher s, a higher k or objective="proportional".',
                UncoveredLabelWarning,
            )
        return quotas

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
        for own, group in enumerate(cells.groups)
        for label in np.setdiff1d(present, held.indices[held.indptr[own] : held.indptr[own + 1]])
    )
    named = list(islice(empty, _PAIRS_NAMED))
    others = f" and {n_empty - len(named)} more" if n_empty > len(named) else ""
    warn(
        f"No row has {n_empty} of the (label, sensitive group) pairs: "
        f"{listed(named, _PAIRS_NAMED)}{others}. They are left out of the balance, so even "
        "counts do not mean that each group has each label. Add such rows, or merge groups.",
        EmptyCellWarning,
    )


def _read_keep(keep: Any, n_rows: int) -> BoolArray:
    """Return a mask of the rows to keep, given a mask or positions."""
    values = np.asarray(sorted(keep) if isinstance(keep, set) else keep)
    mask = np.zeros(n_rows, dtype=bool)
    if not values.size:
        return mask
    if not has_rows(values) or values.ndim != 1 or values.dtype.kind not in "biu":
        raise ValueError(
            "keep must be a boolean mask or a list of row positions; got "
            f"{values.dtype} values of shape {values.shape}. Convert it to one of them."
        )
    if values.dtype == bool:
        return read_numbers(values, "keep", n_rows) > 0
    outside = values[(values < 0) | (values >= n_rows)]
    if len(outside):
        raise ValueError(
            f"keep holds position {outside[0]}, but X has {n_rows} rows. Use 0 to "
            f"{n_rows - 1}, or a boolean mask."
        )
    if len(values) == n_rows > 2 and values.max() <= 1:
        raise ValueError(
            "keep holds a 0 or 1 for each row, but ints are positions. For a mask, "
            "convert it with keep.astype(bool)."
        )
    mask[values] = True
    return mask

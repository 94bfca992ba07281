"""DEMV, the Debiaser for Multiple Variables of d'Aloisio et al. (BIAS 2022).

A *cell* is the rows of one sensitive group s and one class l. Of n rows in all, the paper sets the
share that the cell has against the share that it would have if class did not depend on group::

    W_obs = (rows with S = s and L = l) / n
    W_exp = (rows with S = s) / n * (rows with L = l) / n

It then copies a random row of the cell while W_exp / W_obs > 1, or removes one while that ratio is
below 1. So the cell ends with n * W_exp rows, which `expected_sizes` computes in one step. The
sampler then draws that many rows from each cell.
"""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skfair_sampling._core.arrays import FloatArray, IntArray, sum_by
from skfair_sampling._core.cells import Cells, count_cells, draw_across_weights, draw_rows
from skfair_sampling._core.containers import count_rows, read_weights
from skfair_sampling._core.files import PathLike
from skfair_sampling._core.messages import listed, warn
from skfair_sampling._core.parameters import check_number
from skfair_sampling._core.sampler import CellSampler
from skfair_sampling._core.sensitive import check_cells, find_columns, no_groups_error
from skfair_sampling._report.page import Settings
from skfair_sampling.demv._report import write_debiasing
from skfair_sampling.exceptions import EmptyCellWarning, InputError, SmallGroupsWarning

MAX_STRENGTH = 100
MAX_GROWTH = 1000  # in rows; only weights far apart can come near it

# Routed weights are meant for the model, unless the user requests them here too.
_REQUESTS = {"sensitive_features": True, "sample_weight": False}


def expected_sizes(observed: IntArray, weights: FloatArray | None = None) -> FloatArray:
    """Return the cell sizes at which group and class would be independent.

    `observed` holds the rows of each cell, and has the shape (n_groups, n_classes). If `weights`
    holds each cell's total weight, those totals are made independent instead. A row keeps its
    weight, so a cell then needs its expected total divided by the mean weight of its rows.
    """
    totals = observed if weights is None else weights
    expected = np.outer(totals.sum(axis=1, dtype=float), totals.sum(axis=0)) / totals.sum()
    if weights is None:
        return expected
    overall = np.full(weights.shape, weights.sum() / observed.sum())
    mean_weight = np.divide(weights, observed, out=overall, where=weights > 0)
    # No number of weightless rows changes a total.
    return np.where((observed > 0) & (weights == 0), observed, expected / mean_weight)


def target_sizes(observed: IntArray, expected: FloatArray, strength: float) -> FloatArray:
    """Move each cell `strength` of the way to its expected size, but never to nothing.

    The paper's method has a strength of 1. A lower one stops its loop early.
    """
    return np.maximum(observed + strength * (expected - observed), np.minimum(expected, 1))


def final_sizes(observed: IntArray, target: FloatArray) -> IntArray:
    """Round the `target`. A cell that has rows keeps one, and an empty cell has none to copy."""
    return np.where(observed > 0, np.maximum(np.rint(target), 1), 0).astype(np.int64)


class DEMVSampler(CellSampler):
    """Resize every (sensitive group, class) cell to its size without bias.

    This is the Debiaser for Multiple Variables [1]_. A cell's expected size is
    ``n_group * n_class / n``. Larger cells lose random rows, and smaller ones repeat
    theirs as evenly as possible.

    For weighted fits use :class:`~skfair_sampling.ResampledClassifier`, since a pipeline
    does not resample ``sample_weight``.

    Parameters
    ----------
    sensitive_columns : str, int or list of them, default=None
        Names or positions of the columns of X whose values form the groups. An int
        is always a position. A missing value is a value of its own. With None, pass
        ``sensitive_features`` when fitting.
    strength : float, default=1.0
        How far each cell moves to its expected size: 0 changes nothing, 1 is full
        balance, and above 1 over-corrects. At most 100.
    random_state : int, RandomState instance or None, default=None
        Decides which rows are dropped or repeated. An int repeats the draw.

    Attributes
    ----------
    cells_ : dict of ndarray
        One entry for each pair of a group and a class, in the columns ``group``,
        ``class``, ``observed``, ``expected`` and ``final``. The last three count rows.
    sample_indices_ : ndarray of shape (n_new_rows,)
        Ascending positions of the returned rows. Not set for Dask input.
    sample_weights_ : ndarray of shape (n_rows,)
        How often each input row is expected to appear, before cells are rounded to
        whole rows. At strength 1 these are the weights of Kamiran and Calders [2]_.
    sampling_strategy_ : dict
        The number of returned rows of each class.
    n_features_in_ : int
        Number of columns of X, if it is a table.
    feature_names_in_ : ndarray of str
        Their names, if they are all strings.

    See Also
    --------
    DEMVClassifierCV : Chooses the strength by cross-validation.

    References
    ----------
    .. [1] G. d'Aloisio, G. Stilo, A. Di Marco and A. D'Angelo, "Enhancing Fairness in
       Classification Tasks with Multiple Variables: a Data- and Model-Agnostic
       Approach", BIAS 2022.
    .. [2] F. Kamiran and T. Calders, "Data preprocessing techniques for classification
       without discrimination", Knowledge and Information Systems 33, 2012.

    Examples
    --------
    >>> from skfair_sampling import DEMVSampler
    >>> X = [["f"]] * 4 + [["m"]] * 4
    >>> y = [0, 0, 0, 1, 0, 1, 1, 1]
    >>> sampler = DEMVSampler(sensitive_columns=0, random_state=0)
    >>> X_res, y_res = sampler.fit_resample(X, y)
    >>> sampler.cells_["observed"], sampler.cells_["final"]
    (array([3, 1, 1, 3]), array([2, 2, 2, 2]))
    """

    __metadata_request__fit: ClassVar = _REQUESTS
    __metadata_request__fit_resample: ClassVar = _REQUESTS

    def __init__(
        self, sensitive_columns: Any = None, *, strength: float = 1.0, random_state: Any = None
    ) -> None:
        self.sensitive_columns = sensitive_columns
        self.strength = strength
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, *, sensitive_features: Any = None, sample_weight: Any = None
    ) -> Self:
        """Choose the rows without building the resampled data.

        Parameters
        ----------
        X, y, sensitive_features, sample_weight
            As in :meth:`fit_resample`.

        Returns
        -------
        self
            The fitted sampler.
        """
        self._run(X, y, sensitive_features, resample=False, sample_weight=sample_weight)
        return self

    def fit_resample(
        self, X: Any, y: Any, *, sensitive_features: Any = None, sample_weight: Any = None
    ) -> tuple[Any, Any]:
        """Resample the data.

        Parameters
        ----------
        X : array, sparse matrix, frame, list or Dask collection of n_rows rows
            Only its sensitive columns are read.
        y : array-like of shape (n_rows,) or (n_rows, n_classes)
            Classes, as a vector or one-hot.
        sensitive_features : array-like of shape (n_rows,) or (n_rows, n_columns)
            The values that form the groups, if ``sensitive_columns`` is None.
        sample_weight : array-like of shape (n_rows,), default=None
            Weights that the rows will keep, such as survey weights. The cells' total
            weights are then balanced, in place of their sizes. Give the model
            ``sample_weight[sample_indices_]``, as ``ResampledClassifier`` does.

        Returns
        -------
        X_res, y_res
            The chosen rows in their original order, in the containers that came in.
        """
        return self._run(X, y, sensitive_features, resample=True, sample_weight=sample_weight)

    def to_html(self, path: PathLike, title: str | None = None, *, settings: Settings = ()) -> None:
        """Write a report of what the last fit did as one page. It needs the extra ``plot``.

        Parameters
        ----------
        path : str or path
            The file to write.
        title : str, default=None
            The page's heading. None is "Debiasing".
        settings : sequence of (str, str), default=()
            More lines for the end of the page, such as ``[("Data", "loans.csv")]``.
        """
        check_is_fitted(self, "cells_")
        options = getattr(self, "_settings", {"strength": self.strength})
        write_debiasing(
            self.cells_, options, path, "Debiasing" if title is None else title, settings
        )

    def _check_parameters(self) -> None:
        check_number("strength", self.strength, 0, MAX_STRENGTH)

    def _select(
        self, X: Any, y: Any, sensitive_features: Any, rng: np.random.Generator, **per_row: Any
    ) -> None:
        weights = per_row["sample_weight"]
        if weights is not None:
            weights = read_weights(weights, count_rows(X, "X"))

        cells, codes = count_cells(y, find_columns(X, self.sensitive_columns, sensitive_features))
        if weights is not None and np.ptp(weights) > 0:
            cells = replace(cells, weights=sum_by(codes, weights))

        quotas, unrounded = self._full_plan(cells)

        if cells.weights is None:
            self.sample_indices_ = draw_rows(codes, cells.sizes, quotas, rng)
        else:
            self.sample_indices_ = draw_across_weights(codes, cells.sizes, quotas, weights, rng)
        self._cell_of_row, self._copies = codes, unrounded / cells.sizes

    def _plan(self, cells: Cells, rng: np.random.Generator) -> IntArray:
        return self._full_plan(cells)[0]

    def _full_plan(self, cells: Cells) -> tuple[IntArray, FloatArray]:
        """Return each cell's quota, whole and before rounding. Store what there is to report."""
        cells.check_labelled()
        if not cells.groups:
            raise no_groups_error(type(self).__name__)
        if np.any(np.diff(cells.sets.indptr) != 1):
            raise InputError(
                "Multilabel and multioutput targets are not supported: DEMV needs one "
                "class for each row. To balance labels by group, use "
                "FairerCoverageSampler(sensitive_columns=...)."
            )
        present, cell_class = np.unique(cells.sets.indices, return_inverse=True)
        classes = [cells.labels[label] for label in present]
        check_cells(len(cells.groups), len(classes))
        observed = np.zeros((len(cells.groups), len(classes)), dtype=np.int64)
        observed[cells.group, cell_class] = cells.sizes
        weights = None
        if cells.weights is not None:
            weights = np.zeros(observed.shape)
            weights[cells.group, cell_class] = cells.weights
        _warn_of_thin_cells(observed, weights, cells.groups, classes)
        expected = expected_sizes(observed, weights)
        target = target_sizes(observed, expected, self.strength)
        if target.sum() > MAX_GROWTH * observed.sum():
            group, own_class = np.unravel_index(target.argmax(), target.shape)
            raise InputError(
                f"The rows of the cell {(cells.groups[group], classes[own_class])} weigh so "
                f"little that balance takes {target.max():,.0f} of them. Check sample_weight, "
                "or merge small groups."
            )
        final = final_sizes(observed, target)
        self.cells_ = {
            "group": np.repeat(np.fromiter(cells.groups, object), len(classes)),
            "class": np.tile(np.fromiter(classes, object), len(cells.groups)),
            "observed": observed.ravel(),
            "expected": expected.ravel(),
            "final": final.ravel(),
        }
        self._settings = {
            "strength": self.strength,
            "is_weighted": weights is not None,
            "sensitive_names": cells.sensitive_names,
            "y_name": cells.y_name,
        }
        quotas = final[cells.group, cell_class]
        counts = cells.label_counts(quotas).tolist()
        self.sampling_strategy_ = dict(zip(cells.labels, counts, strict=True))
        return quotas, target[cells.group, cell_class]


def _warn_of_thin_cells(
    observed: IntArray, weights: FloatArray | None, groups: list[Any], classes: list[Any]
) -> None:
    tiny = np.count_nonzero(observed.sum(axis=1) <= 2)
    if len(groups) == 1:
        warn(
            f"Every row is in the one group {groups[0]!r}, so there is nothing to balance and "
            "no row changes. Check the sensitive columns.",
            SmallGroupsWarning,
        )
    elif 2 * tiny > len(groups):
        warn(
            f"{tiny} of the {len(groups)} groups hold only a row or two, which is too "
            "few to balance. Bin columns such as a raw age (pandas.cut), and leave "
            "out ids.",
            SmallGroupsWarning,
        )
    empty = np.argwhere((observed if weights is None else weights) == 0)
    if len(empty):
        named = [(groups[group], classes[c]) for group, c in empty[:8]]
        warn(
            f"{len(empty)} empty (group, class) cells have no row to copy, so their "
            f"groups stay unbalanced: {listed(named)}{', ...' * (len(empty) > 8)}. "
            "Merge small groups or rare classes.",
            EmptyCellWarning,
        )

"""The herding sampler."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from skfair_sampling._core.cells import count_cells
from skfair_sampling._core.chains import check_arguments_arrived, check_later_steps
from skfair_sampling._core.containers import check_rows, check_target, is_dask, take_rows
from skfair_sampling._core.messages import listed, warn
from skfair_sampling._core.parameters import check_seed, make_rng
from skfair_sampling._core.sampler import RowSampler
from skfair_sampling._solver.problem import Budget
from skfair_sampling.coverage._choices import MAX_SETS
from skfair_sampling.coverage._plan import Request, check_k, plan_coverage, resolve_k
from skfair_sampling.exceptions import InputTypeError, UncoveredLabelWarning
from skfair_sampling.subsets._herding import herd, herding_vectors

RANDOM_SHARE = 0.7  # of the planned rows follow the data's own mix; the rest lift rare labels
PLAN_WORK = 0.1  # the counts are only a guide, so the solver need not prove them best


class HerdingSampler(RowSampler):
    """Choose k rows to train a model on, by their labels and their features.

    It plans how many rows each label should get, lifting the rare ones. It then picks
    rows so that each label's chosen rows have the mean features of all its rows. This is
    kernel herding [1]_, done for all labels at once. It is a heuristic, and claims no
    proof.

    If k is at least the number of labels, every label gets a row. Otherwise an
    :class:`~skfair_sampling.exceptions.UncoveredLabelWarning` names those that did not fit.

    Each step looks at no more than 2,048 rows, so time grows in proportion to the rows. Memory
    holds one more copy of the features, and a sum for each label and feature. Sparse features are
    hashed into fewer columns where those sums would pass 16 million.

    Parameters
    ----------
    k : int or float, default=0.5
        A number of rows, or a share of them in (0, 1].
    random_state : int, RandomState instance or None, default=None
        An int repeats the choice.

    Attributes
    ----------
    sample_indices_ : ndarray of shape (k,)
        Ascending positions of the chosen rows.
    k_ : int
        The number of chosen rows.
    sampling_strategy_ : dict
        The number of chosen rows of each label.
    n_features_in_ : int
        Number of columns of X, if it is a table.
    feature_names_in_ : ndarray of str
        Their names, if they are all strings.

    See Also
    --------
    FairerCoverageSampler : Chooses by labels alone, for exact counts.

    References
    ----------
    .. [1] Y. Chen, M. Welling and A. Smola, "Super-Samples from Kernel Herding", UAI 2010.

    Examples
    --------
    >>> from sklearn.datasets import make_multilabel_classification
    >>> from skfair_sampling import HerdingSampler
    >>> X, y = make_multilabel_classification(500, random_state=0)
    >>> X_res, y_res = HerdingSampler(k=50, random_state=0).fit_resample(X, y)
    >>> X_res.shape, bool(y_res.any(axis=0).all())
    ((50, 20), True)
    """

    __metadata_request__fit: ClassVar = {"features": True}
    __metadata_request__fit_resample: ClassVar = {"features": True}

    def __init__(self, k: float = 0.5, *, random_state: Any = None) -> None:
        self.k = k
        self.random_state = random_state

    def fit(self, X: Any, y: Any, *, features: Any = None) -> Self:
        """Choose the rows without building the resampled data.

        Parameters
        ----------
        X, y, features
            As in :meth:`fit_resample`.

        Returns
        -------
        self
            The fitted sampler.
        """
        check_k(self.k)
        check_seed(self.random_state)
        if any(map(is_dask, (X, y, features))):
            raise InputTypeError(
                "HerdingSampler compares rows in memory, and got a Dask collection. Compute "
                "it first, or use FairerCoverageSampler, which needs only the labels."
            )
        check_arguments_arrived(self)
        n_rows = check_target(X, y, features=features)
        if features is not None:
            check_rows(features, "features", n_rows)
        cells, codes = count_cells(y, [], max_sets=MAX_SETS)
        name, given = ("X", X) if features is None else ("features", features)
        vectors = herding_vectors(given, name, len(cells.labels))
        rng = make_rng(self.random_state, type(self).__name__)
        cells.check_labelled()
        self.k_ = resolve_k(self.k, n_rows)
        request = Request(self.k_, "auto", "proportional", RANDOM_SHARE)
        # For ranked cells, the random share has each label set in proportion.
        plan = plan_coverage(replace(cells, ranked=True), request, Budget(PLAN_WORK), rng)

        members = cells.sets[codes]
        available = members.sum(axis=0)
        present = np.flatnonzero(available)
        # One more than planned: a label with a handful of rows would else be let go.
        counts = np.minimum(plan.result.label_counts + 1, available)[present]
        self.sample_indices_ = herd(vectors, members[:, present], counts, self.k_, rng)

        chosen = members[self.sample_indices_].sum(axis=0)
        self.sampling_strategy_ = dict(zip(cells.labels, chosen.tolist(), strict=True))
        self._note_columns(X)
        if lost := [cells.labels[label] for label in present if not chosen[label]]:
            warn(
                f"The {self.k_} chosen rows hold no example of {len(lost)} of the labels: "
                f"{listed(lost)}. Raise k: {len(present)} rows are always enough.",
                UncoveredLabelWarning,
            )
        check_later_steps(self, self.sample_indices_, n_rows)
        return self

    def fit_resample(self, X: Any, y: Any, *, features: Any = None) -> tuple[Any, Any]:
        """Choose the rows and return them.

        A pipeline hands ``features`` on only with metadata routing enabled.

        Parameters
        ----------
        X : array, sparse matrix, frame or list of n_rows rows
            Numeric features or, with `features`, anything with rows.
        y : array-like or sparse matrix of shape (n_rows, n_labels) or (n_rows,)
            A 0/1 matrix of labels, a list of labels for each row, or a vector of classes.
            NaN in a matrix marks a label as unknown, and only positive labels are counted.
        features : array-like or sparse matrix of shape (n_rows, n_features), default=None
            What to compare rows by, in place of X. Rows are compared by their cosine, so
            the columns should be on one scale, as in TF-IDF vectors or embeddings.

        Returns
        -------
        X_res, y_res
            The chosen rows in their original order, in the containers that came in.
        """
        rows = self.fit(X, y, features=features).sample_indices_
        return take_rows(X, rows), take_rows(y, rows)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

"""The stratified split as scikit-learn's cross-validators."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.containers import check_index_order, check_rows
from skfair_sampling._core.messages import warn
from skfair_sampling._core.parameters import check_number, is_int, is_real, make_rng
from skfair_sampling._core.stored import Stored
from skfair_sampling.exceptions import InputError, InputTypeError, SplitWarning
from skfair_sampling.model_selection._result import SplitResult
from skfair_sampling.model_selection._split import (
    as_fraction,
    ranks_by_size,
    rows_in_memory,
    split_labels,
)
from skfair_sampling.model_selection._targets import read_target

Splits = Iterator[tuple[IntArray, IntArray]]
MakeSplit = Callable[..., SplitResult]  # `split_labels`, with the data filled in

_UNSHUFFLED_SEED = 0
_DEFAULT_TEST_SHARE = 0.1  # as in scikit-learn's StratifiedShuffleSplit


class _Splitter(Stored, BaseCrossValidator):
    """Reads the data for a splitter. A subclass gives `_splits`."""

    n_splits: int
    bins: Any
    _needs_groups = False

    __metadata_request__split: ClassVar = {"groups": True}

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of splits.

        Parameters
        ----------
        X, y, groups
            Not needed.

        Returns
        -------
        int
            ``n_splits``.
        """
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Splits:
        """Yield the positions of the training rows and the test rows of each split.

        Parameters
        ----------
        X : array, sparse matrix, frame or list of n_rows rows
            Only its length is read.
        y : array-like or sparse matrix of shape (n_rows, n_labels) or (n_rows,)
            The labels, in any form that :func:`stratified_split` takes.
        groups : array-like of shape (n_rows,), default=None
            Rows with the same value, such as one patient's images, stay on one side.

        Returns
        -------
        iterator of (train, test)
            Two arrays of ascending positions.
        """
        if self._needs_groups and groups is None:
            raise InputError(
                f"{type(self).__name__} needs groups, and got None. Pass groups= to fit or "
                "cross_validate; with metadata routing on, cross_validate takes "
                'params={"groups": ...}. For unrelated rows, use MultilabelStratifiedKFold.'
            )
        n_rows = rows_in_memory(y, groups=groups)
        if X is not None:
            check_rows(X, "X", n_rows, "y")
            check_index_order(X=X, y=y, groups=groups)
        labels, objects = read_target(y, self.bins)
        return self._splits(partial(split_labels, labels, groups=groups, objects=objects), n_rows)

    @abstractmethod
    def _splits(self, split: MakeSplit, n_rows: int) -> Splits:
        """Give the training and test rows of each split, by calling `split` with shares."""


class _Folds(_Splitter):
    """Makes the parts of one split, of equal sizes, the test rows in turn."""

    def __init__(
        self,
        n_splits: int = 5,
        *,
        shuffle: bool = False,
        random_state: Any = None,
        bins: Any = None,
    ) -> None:
        check_number("n_splits", n_splits, 2, integer=True)
        if not isinstance(shuffle, bool | np.bool_):
            raise InputTypeError(f"shuffle must be True or False; got {shuffle!r}.")
        if not shuffle and random_state is not None:
            raise InputError(
                f"random_state={random_state!r} has no effect with shuffle=False. Set "
                "shuffle=True, or leave random_state as None."
            )
        self.n_splits = n_splits
        self.shuffle = shuffle
        self.random_state = random_state
        self.bins = bins

    def _splits(self, split: MakeSplit, n_rows: int) -> Splits:
        rng = make_rng(self.random_state if self.shuffle else _UNSHUFFLED_SEED)
        shares = [Fraction(1, int(self.n_splits))] * self.n_splits
        result = split(shares, rng)
        for shortfall in result.shortfalls:
            warn(shortfall, SplitWarning)
        rows = np.arange(n_rows)
        return ((np.delete(rows, test), test) for test in result.indices)


class MultilabelStratifiedKFold(_Folds):
    """K folds that each get their share of every label.

    The folds are the parts of :func:`stratified_split`, with equal sizes. If ``groups`` are
    passed, related rows stay together. :class:`MultilabelStratifiedGroupKFold` insists on them.

    Parameters
    ----------
    n_splits : int, default=5
        The number of folds, at least 2.
    shuffle : bool, default=False
        Whether `random_state` decides the folds. If False, the same y always gives the
        same folds. They are still a fair sample, and not runs of neighbouring rows.
    random_state : int, RandomState instance or None, default=None
        With ``shuffle=True``, an int repeats the folds.
    bins : int, sequence of numbers or dict, default=None
        Cuts a y of numbers, such as a regression target, into bands that are shared out. See
        :func:`stratified_split`.

    Examples
    --------
    >>> import numpy as np
    >>> from skfair_sampling.model_selection import MultilabelStratifiedKFold
    >>> y = np.array([[1, 0]] * 6 + [[1, 1]] * 2 + [[0, 1]] * 4)
    >>> [y[test].sum(axis=0) for _, test in MultilabelStratifiedKFold(2).split(y, y)]
    [array([4, 3]), array([4, 3])]
    """


class MultilabelStratifiedGroupKFold(_Folds):
    """K folds that keep related rows together, and each get their share of every label.

    The folds are the parts of :func:`stratified_split`, with equal sizes and ``groups``.
    Each also gets its share of the groups.

    Parameters
    ----------
    n_splits : int, default=5
        The number of folds, at least 2.
    shuffle : bool, default=False
        Whether `random_state` decides the folds. If False, the same y and groups always
        give the same folds.
    random_state : int, RandomState instance or None, default=None
        With ``shuffle=True``, an int repeats the folds.
    bins : int, sequence of numbers or dict, default=None
        Cuts a y of numbers, such as a regression target, into bands that are shared out. See
        :func:`stratified_split`.

    Examples
    --------
    >>> import numpy as np
    >>> from skfair_sampling.model_selection import MultilabelStratifiedGroupKFold
    >>> y = np.array([[1, 0], [1, 0], [0, 1], [0, 1], [1, 1], [1, 1], [0, 0], [0, 0]])
    >>> patient = np.array([1, 1, 2, 2, 3, 3, 4, 4])
    >>> folds = MultilabelStratifiedGroupKFold(2).split(y, y, groups=patient)
    >>> sorted(patient[test].tolist() for _, test in folds)
    [[1, 1, 2, 2], [3, 3, 4, 4]]
    """

    _needs_groups = True


class MultilabelStratifiedShuffleSplit(_Splitter):
    """Independent random splits whose two sides each get their share of every label.

    Each is a :func:`stratified_split`. If ``groups`` are passed, related rows stay
    together, and the sizes are still those of rows.

    Parameters
    ----------
    n_splits : int, default=10
        The number of splits.
    test_size, train_size : float, int or None, default=None
        A share of the rows, or a number of them. None takes the rest, and if both are
        None, a tenth is for testing. Rows that neither takes are left out.
    random_state : int, RandomState instance or None, default=None
        An int repeats the splits.
    bins : int, sequence of numbers or dict, default=None
        Cuts a y of numbers, such as a regression target, into bands that are shared out. See
        :func:`stratified_split`.

    Examples
    --------
    >>> import numpy as np
    >>> from skfair_sampling.model_selection import MultilabelStratifiedShuffleSplit
    >>> y = np.array([[1, 0]] * 12 + [[1, 1]] * 4 + [[0, 1]] * 4)
    >>> cv = MultilabelStratifiedShuffleSplit(2, test_size=0.25, random_state=0)
    >>> [y[test].sum(axis=0) for _, test in cv.split(y, y)]
    [array([4, 2]), array([4, 2])]
    """

    def __init__(
        self,
        n_splits: int = 10,
        *,
        test_size: float | None = None,
        train_size: float | None = None,
        random_state: Any = None,
        bins: Any = None,
    ) -> None:
        check_number("n_splits", n_splits, 1, integer=True)
        for name, size in (("test_size", test_size), ("train_size", train_size)):
            if not (
                size is None or (size >= 1 if is_int(size) else is_real(size) and 0 < size < 1)
            ):
                raise InputError(
                    f"{name} must be a number of rows (an int of at least 1), a share of them (a "
                    f"float between 0 and 1) or None; got {size!r}."
                )
        self.n_splits = n_splits
        self.test_size = test_size
        self.train_size = train_size
        self.random_state = random_state
        self.bins = bins

    def _splits(self, split: MakeSplit, n_rows: int) -> Splits:
        sizes = self._train_and_test_rows(n_rows)
        ranks = ranks_by_size(sizes)
        if sum(sizes) < n_rows:
            sizes.append(n_rows - sum(sizes))
            ranks.append(0)
        shares = [Fraction(size, n_rows) for size in sizes]
        rng = make_rng(self.random_state)
        tests_seen, said = set(), set()
        for _ in range(self.n_splits):
            result = split(shares, rng, ranks=ranks)
            train, test = result.indices[:2]
            shortfalls = list(result.shortfalls)
            if (fingerprint := hash(test.tobytes())) in tests_seen:
                shortfalls.append(
                    "Some of the splits have the same test rows, because few splits of this "
                    "data are as well stratified. Their scores will vary too little. Use "
                    "folds, such as those of MultilabelStratifiedGroupKFold."
                )
            tests_seen.add(fingerprint)
            for shortfall in shortfalls:
                if shortfall not in said:
                    said.add(shortfall)
                    warn(shortfall, SplitWarning)
            yield train, test

    def _train_and_test_rows(self, n_rows: int) -> list[int]:
        """Return the rows to train and to test on, rounded as scikit-learn rounds them."""
        train: Any = self.train_size
        test: Any = self.test_size
        if train is None and test is None:
            test = _DEFAULT_TEST_SHARE
        if train is not None and train < 1:
            train = math.floor(as_fraction(train) * n_rows)
        if test is not None and test < 1:
            test = math.ceil(as_fraction(test) * n_rows)
        sizes = [
            n_rows - test if train is None else train,
            n_rows - train if test is None else test,
        ]
        if min(sizes) < 1 or sum(sizes) > n_rows:
            raise InputError(
                f"train_size={self.train_size!r} and test_size={self.test_size!r} do not fit the "
                f"{n_rows:,} rows: each part needs at least one, and the two can have no more "
                "than there are. Change the sizes, or leave one of them as None."
            )
        return list(map(int, sizes))

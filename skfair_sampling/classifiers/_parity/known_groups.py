"""The sensitive groups that a fair classifier tells apart, and how new rows are put in them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import BoolArray, IntArray
from skfair_sampling._core.containers import column_names
from skfair_sampling._core.messages import listed
from skfair_sampling._core.sensitive import Columns, Groups, read_groups
from skfair_sampling._core.stored import Stored
from skfair_sampling.classifiers._parity.rates import FEWEST_ROWS
from skfair_sampling.exceptions import InputError


@dataclass(frozen=True)
class KnownGroups(Stored):
    """Maps each combination of sensitive values seen in `fit` to the group it is treated as."""

    columns: list[Any]  # the names of the sensitive columns; None where there is none
    places: dict[tuple[Any, ...], int]  # a combination of values -> its position in `labels`
    labels: list[Any]  # the groups as users see them

    def codes(self, columns: Columns) -> IntArray:
        """Return each new row's group. Named columns may come in any order."""
        groups = read_groups(self._in_order(columns))
        unseen = [
            label
            for label, key in zip(groups.labels, groups.values, strict=True)
            if key not in self.places
        ]
        if unseen:
            seen = [key[0] if len(key) == 1 else key for key in self.places]
            raise InputError(
                f"These rows have sensitive groups that were unseen in fit: {listed(unseen)}. "
                f"There is a rule only for {listed(seen)}. Write the values as in fit, or fit "
                "on rows of every group."
            )
        return np.array([self.places[key] for key in groups.values], dtype=np.intp)[groups.codes]

    def _in_order(self, columns: Columns) -> Columns:
        names = [name for name, _ in columns]
        by_name = len(names) > 1 and all(isinstance(name, str) for name in names + self.columns)
        if len(names) != len(self.columns) or (by_name and set(names) != set(self.columns)):
            raise InputError(
                f"The sensitive columns are {listed(names)}, but in fit they were "
                f"{listed(self.columns)}. Pass the same ones."
            )
        if by_name and names != self.columns:
            return [columns[names.index(name)] for name in self.columns]
        return columns


def find_again(located: list[tuple[Any, int]], X: Any) -> list[Any]:
    """Return the keys in a new X of the sensitive columns that `locate_columns` found in fit.

    A name counts before a position, so that a frame's columns may come in another order.
    """
    names = [name for name in column_names(X) or [] if isinstance(name, str)]
    return [
        key if names and isinstance(key, str) and names.count(key) < 2 else position
        for key, position in located
    ]


def know_groups(groups: Groups, unprivileged: Any) -> tuple[KnownGroups, IntArray, list[Any]]:
    """Decide which groups to tell apart. Return them, each row's, and those that were pooled.

    With `unprivileged` there are two: those rows, and the rest. Otherwise the groups that
    are too small to tune on are pooled into one, which comes last.
    """
    if len(groups.values) < 2:
        raise InputError(
            f"Fairness is undefined, because there is only one group, {listed(groups.labels)}. "
            "Check the sensitive columns."
        )
    pooled: list[Any] = []
    if unprivileged is None:
        places, small = pool_small(np.bincount(groups.codes))
        names = groups.labels
        labels = [names[group] for group in np.flatnonzero(~small)]
        pooled = [names[group] for group in np.flatnonzero(small)]
        labels += pooled if len(pooled) < 2 else ["the small groups"]
    else:
        marked = groups.matching(unprivileged)
        if marked.all() or not marked.any():
            raise InputError(
                f"Fairness is undefined, because {'every' if marked.any() else 'no'} row is in "
                f"the group unprivileged={unprivileged!r}. The groups are {listed(groups.labels)}."
            )
        places, labels = 1 - marked.astype(np.intp), [unprivileged, "everyone else"]
    known = KnownGroups(
        groups.names, dict(zip(groups.values, places.tolist(), strict=True)), labels
    )
    return known, places[groups.codes], pooled


def pool_small(sizes: IntArray) -> tuple[IntArray, BoolArray]:
    """Return each group's new code, the last being for all small ones, and which those are."""
    small = sizes < FEWEST_ROWS
    return np.where(small, np.count_nonzero(~small), np.cumsum(~small) - 1), small

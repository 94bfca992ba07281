"""Find the sensitive columns, and number the groups that their values form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import BoolArray, IntArray, representatives
from skfair_sampling._core.containers import (
    as_table,
    check_rows,
    column_at,
    column_names,
    count_columns,
    count_rows,
    declared_values,
    has_rows,
    name_of,
)
from skfair_sampling._core.factorize import (
    check_one_spelling,
    combine,
    factorize,
    is_missing,
    kind_of,
    respelled,
)
from skfair_sampling._core.messages import listed, suggest, warn
from skfair_sampling._core.parameters import is_int
from skfair_sampling.exceptions import InputError, InputTypeError

MAX_CELLS = 20_000_000  # in a table of groups by classes, or by labels
Columns = list[tuple[Any, Any]]  # (name, values); the name is None where there is none


# Finding the columns


def find_columns(X: Any, sensitive_columns: Any, sensitive_features: Any) -> Columns:
    """Return the sensitive columns from whichever source is given; [] for neither."""
    if sensitive_columns is not None and sensitive_features is not None:
        raise InputError(
            f"Groups were given twice, as sensitive_columns={sensitive_columns!r} and "
            "as sensitive_features. Pass only one of them."
        )
    if sensitive_columns is not None:
        located = locate_columns(X, sensitive_columns)
        return [(name, column_at(X, position)) for name, position in located]
    if sensitive_features is None:
        return []
    return split_features(sensitive_features, count_rows(X, "X"), "X")


def no_groups_error(owner: str) -> InputError:
    """Build the error for `owner`, which needs groups and got none."""
    return InputError(
        f"{owner} got no groups. Either set sensitive_columns to their names or "
        "positions in X, or pass their values as sensitive_features. A Pipeline, "
        "cross_val_score or GridSearchCV hands sensitive_features on only after "
        "sklearn.set_config(enable_metadata_routing=True)."
    )


def locate_columns(X: Any, sensitive_columns: Any) -> list[tuple[Any, int]]:
    """Return each sensitive column's key and position. An int is a position."""
    keys = list(sensitive_columns) if has_rows(sensitive_columns) else [sensitive_columns]
    if not keys:
        raise no_groups_error("With sensitive_columns=[], it")
    names = column_names(X)
    width = len(names) if names is not None else _width(X)
    if not width:
        raise InputError(
            f"X has 0 feature(s) (shape=({count_rows(X, 'X')}, 0)) while a minimum of 1 "
            "is required for sensitive_columns. Pass sensitive_features instead."
        )
    located = []
    for key in keys:
        if isinstance(key, bool | np.bool_ | set):
            raise InputTypeError(
                f"sensitive_columns holds {key!r}. Pass a list of column names or positions."
            )
        if is_int(key):
            if not -width <= key < width:
                raise InputError(
                    f"sensitive_columns holds position {key}, but X has {width} "
                    f"columns. An int is always a position: use 0 to {width - 1}."
                )
            position = key % width
            named = names is not None and isinstance(names[position], str)
            located.append((names[position] if names and named else key, position))
        elif names is None:
            raise InputError(
                f"sensitive_columns holds {key!r}, but X has no column names. Use "
                "positions, or pass a data frame and put this step before any encoder "
                "or scaler."
            )
        elif key not in names:
            raise InputError(f"X has no column {key!r}. {suggest(key, names)}")
        elif names.count(key) > 1:
            raise InputError(f"X has {names.count(key)} columns named {key!r}. Give its position.")
        else:
            located.append((key, names.index(key)))
    if len({position for _, position in located}) < len(located):
        raise InputError(
            f"sensitive_columns repeats a column: {listed(keys)}. It takes names or "
            "positions; pass the values themselves as sensitive_features."
        )
    return located


def _width(X: Any) -> int:
    if isinstance(X, Sequence) and len(X) and has_rows(X[0]):
        return len(X[0])
    shape = X.shape if hasattr(X, "shape") else np.asarray(X).shape
    if len(shape) != 2:
        raise InputError(
            f"sensitive_columns needs a table, but X has shape {shape}. Pass the "
            "groups as sensitive_features instead."
        )
    return shape[1]


def split_features(
    features: Any, n_rows: int, other: str, called: str = "sensitive_features"
) -> Columns:
    """Split the argument that is so `called` into columns as long as the argument `other`."""
    if isinstance(features, Mapping):
        columns = [(name, _one_column(name, values)) for name, values in features.items()]
    elif not has_rows(features):
        way_out = " To name a column of X, use sensitive_columns." if other == "X" else ""
        raise InputTypeError(
            f"{called} takes one value for each row, as a column, a frame or a dict of "
            f"columns; got {features!r:.80}.{way_out}"
        )
    else:
        table = as_table(features)
        if count_columns(table) is None:
            columns = [(name_of(features), table)]
        else:
            names = column_names(table) or [None] * _width(table)
            columns = [(name, column_at(table, i)) for i, name in enumerate(names)]
    if not columns:
        raise no_groups_error("With an empty sensitive_features, it")
    for _, column in columns:
        check_rows(column, called, n_rows, other)
    return columns


def _one_column(name: Any, values: Any) -> Any:
    width = count_columns(values)
    if width not in (None, 1):
        raise InputError(
            f"sensitive_features[{name!r}] has {width} columns. Give each its own name, or pass "
            "the whole table in place of the dict."
        )
    return column_at(values, 0) if width else values


# Their groups


@dataclass(frozen=True)
class Groups:
    """The combinations of sensitive values that occur."""

    codes: IntArray  # (n_rows,): the group that each row is in
    values: list[tuple[Any, ...]]  # for each group, its value in each column
    names: list[Any]  # of the columns

    @property
    def labels(self) -> list[Any]:
        """Each group as users see it: a tuple, or a plain value for one column."""
        return [value[0] if len(value) == 1 else value for value in self.values]

    def take(self, rows: IntArray) -> "Groups":
        """Return the groups of some rows. Groups that none of them is in stay."""
        return Groups(self.codes[rows], self.values, self.names)

    def matching(self, unprivileged: Any, *, all_rows: bool = True) -> BoolArray:
        """Mark the groups that a dict, tuple or plain value describes.

        A list, array or set of one column's values pools them. Each must occur, unless these
        are not `all_rows`, but a fold that may happen to lack one.
        """
        marked = np.ones(len(self.values), dtype=bool)
        for position, given in self._conditions(unprivileged).items():
            present = [value[position] for value in self.values]
            several = isinstance(given, set) or (has_rows(given) and not isinstance(given, tuple))
            wanted = [None if is_missing(v) else v for v in (given if several else [given])]
            _check_wanted(wanted, present, all_rows)
            marked &= [value in wanted for value in present]
        return marked

    def _conditions(self, unprivileged: Any) -> dict[int, Any]:
        """Map column positions to the values that `unprivileged` asks for."""
        if isinstance(unprivileged, Mapping) and unprivileged:
            for name in unprivileged:
                if name not in self.names:
                    way_out = (
                        "They have no names: pass a tuple with one value for each."
                        if None in self.names
                        else suggest(name, self.names)
                    )
                    raise InputError(
                        f"unprivileged names {name!r}, which is none of the sensitive "
                        f"columns. {way_out}"
                    )
            return {self.names.index(n): value for n, value in unprivileged.items()}
        several = isinstance(unprivileged, tuple | list | Mapping)
        if isinstance(unprivileged, list) and len(self.names) == 1 < len(unprivileged):
            several = False  # they are values of the only column
        values = list(unprivileged) if several else [unprivileged]
        if len(values) != len(self.names):
            raise InputError(
                f"unprivileged={unprivileged!r} gives {len(values)} values for "
                f"{len(self.names)} sensitive columns. Pass a dict by column name, or "
                "a tuple with one value for each column."
            )
        return dict(enumerate(values))


def _check_wanted(wanted: list[Any], present: list[Any], all_rows: bool) -> None:
    """Refuse a value that its column spells otherwise or could not hold, or that a pool lacks."""
    known = [value for value in dict.fromkeys(present) if value is not None]
    kinds = set(map(kind_of, known))
    absent = [value for value in wanted if value not in present]
    is_pooled = len(absent) < len(wanted)  # with none present, the metric says it is undefined
    for value in absent:
        message = f"`unprivileged` asks for {value!r}, but that column holds {listed(known)}."
        is_foreign = value is not None and kinds and kind_of(value) not in kinds
        if is_foreign or respelled(known, [value]) or (is_pooled and all_rows):
            raise InputError(f"{message} Use one of those values, or a list of them.")
        if is_pooled:
            warn(f"{message} The other values are pooled without it.", UserWarning)


def read_groups(columns: Columns) -> Groups:
    """Code the combinations of values in one or more columns."""
    factors = [factorize(column) for _, column in columns]
    for (name, column), (_, values) in zip(columns, factors, strict=True):
        if declared_values(column, ordered=True) is None:
            check_one_spelling(values, "A sensitive column" if name is None else f"Column {name!r}")
    codes, n_groups = combine(
        [codes for codes, _ in factors], [len(values) for _, values in factors]
    )
    rows = representatives(codes, n_groups)
    by_column = [[values[c] for c in coded[rows].tolist()] for coded, values in factors]
    return Groups(codes, list(zip(*by_column, strict=True)), [n for n, _ in columns])


def check_cells(n_groups: int, n_columns: int, columns: str = "classes") -> None:
    """Refuse a number of groups by `columns` that only ids would give."""
    if n_groups * n_columns > MAX_CELLS:
        raise InputError(
            f"{n_groups:,} groups by {n_columns:,} {columns} is over the limit of "
            f"{MAX_CELLS:,} cells. Bin the sensitive columns."
        )

"""Read y, as classes, a 0/1 matrix or lists of labels, and fold its equal rows together."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skfair_sampling._core.arrays import CHUNK_ROWS, BoolArray, IntArray, chunks
from skfair_sampling._core.containers import (
    as_array,
    as_column,
    count_columns,
    count_rows,
    dataset_table,
    declared_values,
    given_names,
    is_dataset,
    is_pandas,
    is_sparse,
    take_rows,
)
from skfair_sampling._core.factorize import (
    check_one_spelling,
    factorize,
    factorize_array,
    factorize_rows,
    is_missing,
    kind_of,
)
from skfair_sampling._core.messages import listed, suggest
from skfair_sampling._core.parameters import is_int
from skfair_sampling.exceptions import InputError

_WORD = 64
_COLLECTIONS = (list, set, np.ndarray)  # tuples and frozen sets can be classes
_ROWS_TO_LOOK_AT = 100
_FEW_CLASSES = 20  # no more whole numbers than this are always taken for classes
_MANY_CLASSES = 300  # more than this are classes only if they are numbered from about 0
_ROUND_AMOUNT = 100  # multiples of this are amounts, such as rounded salaries
_MARK_AS_CLASSES = "If each value is one class, pass pandas.Categorical({})."


class ScoresError(InputError):
    """Scores or amounts were passed in place of classes. `example` is one of them."""

    def __init__(self, message: str, example: float | None = None, **advice: str) -> None:
        super().__init__(message, **advice)
        self.example = example


class _MissingLabelError(InputError):
    """A matrix of labels has a missing value."""


@dataclass(frozen=True)
class Labels:
    """The distinct label sets of y. A class is a set of one label."""

    codes: IntArray  # (n_rows,): the set that each row has
    sets: sparse.csr_array  # (n_sets, n_labels), boolean
    names: list[Any]  # the classes, the column names, or the column positions
    is_matrix: bool  # whether a row may have any number of labels
    is_named: bool = False  # whether `names` are a matrix's own, and not positions
    is_lists: bool = False  # whether `names` are only those labels that some row has
    unknown: sparse.csr_array | None = None  # like `sets`: the labels that are not known, if any

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of labels."""
        return len(self.codes), len(self.names)

    def per_row(self) -> sparse.csr_array:
        """Return y as a boolean matrix of shape (n_rows, n_labels)."""
        return self.sets[self.codes]

    def unknown_per_row(self) -> sparse.csr_array | None:
        """Mark each row's unknown labels, as `per_row` marks its positive ones."""
        return None if self.unknown is None else self.unknown[self.codes]

    def take(self, rows: IntArray) -> "Labels":
        """Return the labels of some rows. Sets that none of them has stay."""
        return replace(self, codes=self.codes[rows])


def read_labels(
    y: Any,
    name: str = "y",
    max_sets: float = math.inf,
    *,
    unknown: bool = False,
    unknown_classes: bool = False,
    trusted: bool = False,
) -> Labels:
    """Check `y`, and fold its equal rows together. A matrix of one column is a class vector.

    Parameters
    ----------
    y : array-like, or Labels
        Classes, a 0/1 matrix, or a collection of labels for each row.
    name : str
        What errors call it.
    max_sets : float
        More distinct rows of a matrix than this are refused.
    unknown, unknown_classes : bool
        Whether a missing value in a matrix, or in a class vector, means "not known". A caller
        that allows this must heed ``Labels.unknown``.
    trusted : bool
        Skip the checks that need all the rows, or that a model's own predictions do not need.
    """
    if isinstance(y, Labels):
        return y
    table = as_column(y)
    width = count_columns(table)
    if width == 0 or getattr(table, "ndim", 1) not in (1, 2):
        raise InputError(
            f"{name} has shape {table.shape}. Pass a class vector of shape (n_rows,), a 0/1 "
            "matrix of shape (n_rows, n_labels), or a set of labels for each row."
        )
    if width:
        names, is_lists = given_names(table), False
    elif _holds_lists(table):
        table, names = read_label_lists(table, name)
        is_lists = names is not None
    else:
        labels = _read_classes(table, name, unknown_classes)
        if not trusted:
            check_plausible(labels, table, name, len(labels.codes))
        return labels
    every = list(range(table.shape[1])) if names is None else names
    try:
        return Labels(*_fold(table, name, max_sets), every, True, names is not None, is_lists)
    except _MissingLabelError:
        if not unknown:
            raise
    codes, both = _fold(_beside_unknown(table, name), name, max_sets)
    positive, missing = both[:, : len(every)], both[:, len(every) :]
    labels = Labels(codes, positive, every, True, names is not None, unknown=missing)
    if not trusted:
        check_plausible(labels, y, name, len(codes))
    return labels


def _read_classes(column: Any, name: str, allow_missing: bool) -> Labels:
    """Make each class a set of one label. A missing class is a last set, with all unknown."""
    codes, classes = factorize(column)
    check_not_fractions(classes, name)
    n_sets, unknown = len(classes), None
    if classes and classes[-1] is None:
        if not allow_missing:
            raise InputError(
                f"{name} has NaN or another missing value, in row "
                f"{np.argmax(codes == n_sets - 1)}. Drop or label such rows first."
            )
        classes = classes[:-1]
        unknown = sparse.csr_array(
            np.outer(np.arange(n_sets) == len(classes), [True] * len(classes))
        )
    sets = sparse.eye_array(n_sets, len(classes), dtype=bool, format="csr")
    return Labels(codes, sets, classes, is_matrix=False, unknown=unknown)


# Lists of labels


def is_label_lists(y: Any) -> bool:
    """Tell, from its first rows, whether `y` is a column of lists or sets."""
    column = as_column(y)
    return count_columns(column) is None and _holds_lists(column)


def _holds_lists(column: Any) -> bool:
    """Tell whether a column's cells are lists, sets or arrays."""
    first_rows = np.arange(min(count_rows(column, "y"), _ROWS_TO_LOOK_AT))
    return any(isinstance(cell, _COLLECTIONS) for cell in as_array(take_rows(column, first_rows)))


def read_label_lists(
    column: Any, name: str, dtype: Any = bool
) -> tuple[sparse.csr_array, list[Any] | None]:
    """Return a matrix of shape (n_rows, n_labels), and the sorted labels.

    Equally long lists of 0 and 1 are the matrix's own rows. Their labels have no names. With a
    `dtype` of whole numbers, the matrix counts how often each row lists each label.
    """
    cells = as_array(column)
    for row, cell in enumerate(cells):
        if not isinstance(cell, (*_COLLECTIONS, tuple, frozenset)):
            raise InputError(
                f"{name} holds lists of labels, but row {row} is {cell!r}. Make every row "
                "a list, with [] for a row that has no label."
            )
    lengths = np.fromiter(map(len, cells), np.intp, len(cells))
    starts = np.append(0, lengths.cumsum())
    codes, labels = factorize(np.fromiter(chain.from_iterable(cells), object, starts[-1]))
    are_flags = set(labels) <= {0, 1, None} and not any(isinstance(cell, set) for cell in cells)
    if are_flags and lengths.min() == lengths.max() > 1:
        values = np.array(labels, dtype=float)[codes]  # None becomes NaN
        return sparse.csr_array(values.reshape(len(cells), -1)), None
    for code, label in enumerate(labels):
        if label is None or _is_fraction(label):
            row = int(np.searchsorted(starts, np.argmax(codes == code), side="right")) - 1
            raise InputError(
                f"Row {row} of {name} is {cells[row]!r}, which holds a missing value or a "
                "score. Pass lists of labels, or of 0 and 1."
            )
    if are_flags and lengths.max() > len(labels):
        raise InputError(
            f"{name} holds lists of 0 and 1, but they have from {lengths.min()} to "
            f"{lengths.max()} entries. Give every row one entry for each label."
        )
    check_one_spelling(labels, name, "If they differ, pass a 0/1 matrix with a column for each.")
    present = np.ones(len(codes), dtype)
    matrix = sparse.csr_array((present, codes.astype(np.intp), starts), (len(cells), len(labels)))
    matrix.sum_duplicates()
    return matrix, labels


# A 0/1 matrix, read in blocks of rows


def _fold(y: Any, name: str, max_sets: float) -> tuple[IntArray, sparse.csr_array]:
    """Return the label set of each row, and the sets.

    They are in the order of their last labels, so that one-hot rows rank as classes do.
    """
    y = _sliceable(y)
    n_labels = y.shape[1]
    if n_labels <= _WORD:
        codes, words = factorize_array(_packed(y, name))
        _check_set_count(len(words), name, max_sets)
        octets = words.astype("<u8").view(np.uint8).reshape(-1, 8)
        unpack = partial(np.unpackbits, axis=1, count=n_labels, bitorder="little")
        return codes, _stack((unpack(octets[rows]) for rows in chunks(len(words))), n_labels)
    matrix = _stack((_block(y, rows, name) for rows in _row_chunks(y)), n_labels)
    codes, sets = factorize_rows(matrix)
    _check_set_count(sets.shape[0], name, max_sets)
    last = np.append(sets.indices, -1)[np.where(np.diff(sets.indptr) > 0, sets.indptr[1:] - 1, -1)]
    order = np.argsort(last, kind="stable")
    return np.argsort(order).astype(codes.dtype)[codes], sets[order]


def _packed(y: Any, name: str) -> NDArray[Any]:
    """Pack each row of at most 64 labels into the bits of one word."""
    n_rows, n_labels = y.shape
    width = next(bits for bits in (8, 16, 32, 64) if bits >= n_labels)
    words = np.empty(n_rows, dtype=f"<u{width // 8}")
    for rows in _row_chunks(y):
        block = _block(y, rows, name)
        if sparse.issparse(block):
            words[rows] = block @ (2 ** np.arange(n_labels, dtype=np.uint64))
        else:
            padded = np.zeros((len(block), width), dtype=bool)
            row = f"V{n_labels}"  # NumPy copies a short row far faster as one item
            padded[:, :n_labels].view(row)[:] = np.ascontiguousarray(block).view(row)
            words[rows] = np.packbits(padded, bitorder="little").view(words.dtype)
    return words


def _check_set_count(n_sets: int, name: str, max_sets: float) -> None:
    if n_sets > max_sets:
        raise InputError(
            f"{name} has {n_sets:,} distinct label sets, which is over the limit of "
            f"{max_sets:,}. Use fewer labels, or sample parts of the rows separately."
        )


def _beside_unknown(y: Any, name: str) -> Any:
    """Return a matrix twice as wide as `y`: its positive labels, and then its missing ones."""
    y, blocks = _sliceable(y), []
    if sparse.issparse(y):
        positive, missing = y.copy(), y.copy()
        positive.data, missing.data = _as_booleans(np.nan_to_num(y.data), name), np.isnan(y.data)
        return sparse.hstack([positive, missing], "csr")
    for rows in _row_chunks(y):
        values = _dense_block(y, rows)
        are_numbers = values.dtype.kind == "f"
        missing = np.isnan(values) if are_numbers else np.vectorize(is_missing, [bool])(values)
        blocks.append(np.hstack([_as_booleans(np.where(missing, 0, values), name), missing]))
    return np.vstack(blocks)


def _sliceable(y: Any) -> Any:
    """Return a matrix of labels in a form that gives blocks of its rows quickly."""
    if is_sparse(y):
        return sparse.csr_array(y.sparse.to_coo() if is_pandas(y) else y)
    return dataset_table(y) if is_dataset(y) else y


def _row_chunks(y: Any) -> list[slice]:
    size = CHUNK_ROWS if sparse.issparse(y) else max(1, 16 * CHUNK_ROWS // y.shape[1])
    return list(chunks(y.shape[0], size))


def _block(y: Any, rows: slice, name: str) -> Any:
    """Return some rows of `y` as booleans, having checked that they are 0 or 1."""
    if not sparse.issparse(y):
        return _as_booleans(_dense_block(y, rows), name)
    block = y[rows].copy()
    block.sum_duplicates()
    block.data = _as_booleans(block.data, name)
    block.eliminate_zeros()
    return block


def _dense_block(y: Any, rows: slice) -> NDArray[Any]:
    """Return some rows as an array. pandas' nullable numbers become floats, not slow objects."""
    block = y.iloc[rows] if is_pandas(y) else y[rows]
    dtypes = set(block.dtypes) if is_pandas(block) else ()
    is_nullable = any(not isinstance(dtype, np.dtype) for dtype in dtypes)
    if is_nullable and all(dtype.kind in "biuf" for dtype in dtypes):
        return block.astype("Float64").to_numpy(float, na_value=np.nan)
    return as_array(block)


def _stack(blocks: Iterable[Any], n_labels: int) -> sparse.csr_array:
    parts = [sparse.csr_array(block, dtype=bool) for block in blocks]
    return sparse.csr_array(sparse.vstack([sparse.csr_array((0, n_labels), dtype=bool), *parts]))


def _as_booleans(values: NDArray[Any], name: str) -> BoolArray:
    """Mark the ones, and refuse any value but 0 and 1."""
    if values.dtype == bool:
        return values
    is_whole = values.dtype.kind in "iu" and values.dtype.isnative
    if is_whole and values.view(f"u{values.itemsize}").max(initial=0) <= 1:
        return values.view(bool) if values.itemsize == 1 else values != 0
    try:
        ones = np.asarray(values == 1)
        wrong = values[~ones & (values != 0)]
    except TypeError:  # pandas.NA will not say whether it equals a number
        wrong = np.array([np.nan])
    if not len(wrong):
        return ones
    value = wrong[:1].tolist()[0]
    if is_missing(value):
        raise _MissingLabelError(
            f"{name} has NaN or another missing value. Fill it with 0 or 1, or drop its row."
        )
    fault = f"A {name} of several columns must hold only 0 and 1; found {value!r}."
    if _is_fraction(value):
        raise ScoresError(f"{fault} If those are scores, apply a threshold first.", value)
    raise InputError(
        f'{fault} Where that means "not known", replace it with NaN, and where it means "no", '
        f"with 0. If the cells are counts, convert them with ({name} > 0). If each row lists its "
        f"labels, pass [set(row) for row in {name}]. Otherwise pass one column of classes."
    )


# Values that seldom mean what they would be read as


def check_plausible(labels: Labels, y: Any, name: str, n_rows: int) -> None:
    """Refuse `labels` that probably do not mean what they were read as.

    `y` is the argument `name` that they came from, which may declare its classes by being
    categorical. It stands for `n_rows` rows.
    """
    if not labels.is_matrix:
        if declared_values(y) is None:
            _check_not_amounts(labels.names, n_rows, name)
            _check_not_joined(labels.names, name)
        if declared_values(y, ordered=True) is None:
            check_one_spelling(labels.names, name)
    elif labels.unknown is not None:
        ones, blanks = (np.ravel(marked.sum(axis=0)) for marked in (labels.sets, labels.unknown))
        lack_zeros = (ones > 0) & (blanks > 0) & (ones + blanks == labels.sets.shape[0])
        if doubtful := [labels.names[column] for column in np.flatnonzero(lack_zeros)]:
            raise InputError(
                f"{name} has 1s and missing values but no 0 for {listed(doubtful)}. A missing "
                'label counts as unknown, but these probably mean "no".',
                in_python="Fill them with 0.",
                on_command_line="Name their cells with --absent, not --unknown.",
            )


def check_not_fractions(classes: Sequence[Any], name: str) -> None:
    """Refuse the distinct values of the argument `name` if one is a fraction."""
    for value in classes:
        if _is_fraction(value):
            raise ScoresError(
                f"Unknown label type: continuous. {name} holds {value}, which is no "
                "class. Bin or threshold it first.",
                value,
            )


def _is_fraction(value: Any) -> bool:
    return isinstance(value, float) and not value.is_integer()


def _check_not_amounts(classes: Sequence[Any], n_rows: int, name: str) -> None:
    """Refuse whole numbers that are clearly amounts, such as salaries, and not classes.

    `classes` are the sorted distinct values of `n_rows` rows. Classes that are numbered from
    about 0 always pass, even in a small test set where most rows have one of their own.
    """
    n_classes = len(classes)
    if n_classes <= _FEW_CLASSES or {kind_of(value) for value in classes} != {"number"}:
        return
    lowest, highest = classes[0], classes[-1]
    step = (highest - lowest) / n_classes
    if -1 <= lowest <= 5 * step + 1 and step < _FEW_CLASSES:
        return
    are_round = math.gcd(*map(int, classes)) % _ROUND_AMOUNT == 0
    if are_round or n_classes > min(n_rows / 2, _MANY_CLASSES):
        raise ScoresError(
            f"Unknown label type: continuous. {name} holds {n_classes:,} different numbers in "
            f"{n_rows:,} rows, from {lowest} to {highest}, which look like amounts and not like "
            "classes. Bin or threshold them first.",
            highest,
            in_python=_MARK_AS_CLASSES.format(name),
            on_command_line="If they are codes, give them a letter.",
        )


def _check_not_joined(classes: Sequence[Any], name: str) -> None:
    """Refuse classes that are clearly several labels, as in ``"oak|elm"`` or ``("oak", "elm")``."""

    def error(example: Any, way_to_split: str) -> InputError:
        return InputError(
            f"{name} holds values such as {example!r}, which look like several labels in one. "
            f"To read them so, pass {way_to_split}. {_MARK_AS_CLASSES.format(name)}"
        )

    if collections := [value for value in classes if isinstance(value, tuple | frozenset)]:
        raise error(collections[0], f"[set(row) for row in {name}]")
    texts = [value for value in classes if isinstance(value, str)]
    if len(texts) > 1 and all(re.fullmatch(r"\[.*\]|\{.*\}", text) for text in texts):
        raise error(
            texts[0],
            f"[set(ast.literal_eval(row)) for row in {name}]. Dask makes text of lists unless you "
            'call dask.config.set({"dataframe.convert-string": False}) first',
        )
    for separator in "|;, ":
        if joined := _joined_by(separator, texts):
            parts = f"map(str.strip, row.split({separator!r}))"
            raise error(joined[0], f"[set({parts}) for row in {name}]")


def _joined_by(separator: str, texts: list[str]) -> list[str]:
    """Return the texts whose parts recur as labels do, and unlike the words of a name."""
    parts = {text: {part.strip() for part in text.split(separator)} - {""} for text in texts}
    uses = Counter(part for words in parts.values() for part in words)
    alone = {part for words in parts.values() if len(words) == 1 for part in words}
    joined = [text for text in texts if len(parts[text]) > 1]
    if len(texts) > 2 * len(uses):  # there are far more combinations than words
        return joined
    if separator in "|;":
        return [text for text in joined if any(uses[part] > 1 for part in parts[text])]
    # Commas and spaces also stand inside names, such as "strongly agree" beside "agree".
    are_numbers = all(part.isdigit() for part in uses)
    return [text for text in joined if are_numbers or parts[text] <= alone]


# The class that is counted


def positive_class(classes: list[Any], pos_label: Any, needed_by: str) -> Any:
    """Return the class that `needed_by` counts. Only plain binary classes have a default."""
    if pos_label is not None:
        return classes[counted_columns(classes, pos_label, is_matrix=False)[0]]
    if is_plain_binary(classes):
        return 1
    raise InputError(
        f"{needed_by} needs `pos_label`, to know which class is counted. Choose "
        f"from {listed(classes)}."
    )


def counted_columns(names: list[Any], pos_label: Any, *, is_matrix: bool) -> list[int]:
    """Return the position of `pos_label` among the classes or labels, or all if it is left open.

    In a matrix, an int that is no label's name is a position.
    """
    if pos_label is None:
        if is_matrix or not is_plain_binary(names):
            return list(range(len(names)))
        pos_label = 1
    if pos_label in names:
        return [names.index(pos_label)]
    if is_matrix and is_int(pos_label) and 0 <= pos_label < len(names):
        return [int(pos_label)]
    raise InputError(
        f"`pos_label={pos_label!r}` is none of the labels. {suggest(pos_label, names)}"
    )


def is_plain_binary(classes: Sequence[Any]) -> bool:
    """Tell whether the classes are 0/1, -1/1 or booleans, of which 1 is the positive one."""
    return set(classes) <= {0, 1} or set(classes) <= {-1, 1}

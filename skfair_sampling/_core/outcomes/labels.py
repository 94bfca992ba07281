"""Read y, as classes, a 0/1 matrix or lists of labels, and fold its equal rows together."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skfair_sampling._core.arrays import CHUNK_ROWS, BoolArray, IntArray, chunks, representatives
from skfair_sampling._core.inputs.containers import as_array, as_table, column_at, count_columns
from skfair_sampling._core.inputs.factorize import factorize, factorize_array
from skfair_sampling._core.inputs.frames import column_names, is_dataset, is_pandas
from skfair_sampling._core.outcomes.label_lists import holds_lists, read_label_lists
from skfair_sampling._core.warn import warn
from skfair_sampling.exceptions import InputError

_WORD = 64


class ScoresError(InputError):
    """Scores were passed in place of classes."""

    def __init__(self, message: str, example: float | None = None) -> None:
        super().__init__(message)
        self.example = example


@dataclass(frozen=True)
class Labels:
    """The distinct label sets of y. A class is a set of one label."""

    codes: IntArray  # (n_rows,): the set that each row has
    sets: sparse.csr_array  # (n_sets, n_labels), boolean
    names: list[Any]  # the classes, the column names, or the column positions
    is_matrix: bool  # whether a row may have any number of labels
    is_named: bool = False  # whether `names` are a matrix's own, and not positions
    is_lists: bool = False  # whether `names` are only those labels that some row has

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of labels."""
        return len(self.codes), len(self.names)

    def per_row(self) -> sparse.csr_array:
        """Return y as a boolean matrix of shape (n_rows, n_labels)."""
        return self.sets[self.codes]


def read_labels(y: Any, name: str = "y", max_sets: float = math.inf) -> Labels:
    """Check `y` and fold it. A matrix of one column is a class vector.

    More than `max_sets` distinct rows of a matrix are refused before they are stored.
    """
    if isinstance(y, Labels):
        return y
    y = as_table(y)
    width = count_columns(y)
    if width == 0 or getattr(y, "ndim", 1) not in (1, 2):
        raise InputError(
            f"{name} has shape {y.shape}. Pass a class vector of shape (n_rows,), a 0/1 "
            "matrix of shape (n_rows, n_labels), or a set of labels for each row."
        )
    if width is not None and width > 1:
        names = column_names(y)
        # pandas numbers the columns of a frame that was given no names.
        is_named = names is not None and not (is_pandas(y) and hasattr(y.columns, "step"))
        return Labels(*_fold(y, name, max_sets), names or list(range(width)), True, is_named)
    column = column_at(y, 0) if width else y.toarray() if sparse.issparse(y) else y
    if not holds_lists(column):
        return _read_classes(column, name)
    matrix, labels = read_label_lists(column, name)
    if labels is None:
        return Labels(*_fold(matrix, name, max_sets), list(range(matrix.shape[1])), True)
    return Labels(*_fold(matrix, name, max_sets), labels, True, is_named=True, is_lists=True)


def is_label_lists(y: Any) -> bool:
    """Tell, from its first rows, whether `y` is a column of lists or sets."""
    table = as_table(y)
    width = count_columns(table)
    if sparse.issparse(table) or width not in (None, 1):
        return False
    return holds_lists(column_at(table, 0) if width else table)


def _read_classes(column: Any, name: str) -> Labels:
    codes, classes = factorize(column)
    for code, value in enumerate(classes):
        if value is None:
            raise InputError(
                f"{name} has NaN or another missing value, in row "
                f"{np.argmax(codes == code)}. Drop or label such rows first."
            )
        if isinstance(value, float) and not value.is_integer():
            raise ScoresError(
                f"Unknown label type: continuous. {name} holds {value}, which is no "
                "class. Bin or threshold it first.",
                value,
            )
    if collections := [value for value in classes if isinstance(value, tuple | frozenset)]:
        warn(
            f"{name} holds values such as {collections[0]!r}, and each is read as one "
            f"class. If they are a row's labels, pass [list(row) for row in {name}].",
            UserWarning,
        )
    sets = sparse.eye_array(len(classes), dtype=bool, format="csr")
    return Labels(codes, sets, classes, False)


def _fold(y: Any, name: str, max_sets: float) -> tuple[IntArray, sparse.csr_array]:
    """Give each row a one-word key, and number the keys."""
    n_labels = y.shape[1]
    if is_pandas(y) and all(getattr(dtype, "fill_value", 1) == 0 for dtype in y.dtypes):
        y = y.sparse.to_coo()
    if is_dataset(y):
        y = y.with_format("arrow")[:]
    if sparse.issparse(y):
        y = sparse.csr_array(y)
    if n_labels <= _WORD:
        codes, words = factorize_array(_packed(y, name))
        _check_set_count(len(words), name, max_sets)
        octets = words.astype("<u8").view(np.uint8).reshape(-1, 8)
        unpack = partial(np.unpackbits, axis=1, count=n_labels, bitorder="little")
        return codes, _stack((unpack(octets[rows]) for rows in chunks(len(words))), n_labels)
    matrix = _stack((_block(y, rows, name) for rows in _row_chunks(y)), n_labels)
    return _fold_by_hash(matrix, name, max_sets)


def _stack(blocks: Iterable[Any], n_labels: int) -> sparse.csr_array:
    parts = [sparse.csr_array(block, dtype=bool) for block in blocks]
    return sparse.csr_array(sparse.vstack([sparse.csr_array((0, n_labels), dtype=bool), *parts]))


def _check_set_count(n_sets: int, name: str, max_sets: float) -> None:
    if n_sets > max_sets:
        raise InputError(
            f"{name} has {n_sets:,} distinct label sets, which is over the limit of "
            f"{max_sets:,}. Use fewer labels, or sample parts of the rows separately."
        )


def _packed(y: Any, name: str) -> NDArray[Any]:
    """Pack each row of at most 64 labels into the bits of one word."""
    n_rows, n_labels = y.shape
    width = next(bits for bits in (8, 16, 32, 64) if bits >= n_labels)
    words = np.empty(n_rows, dtype=f"<u{width // 8}")
    for rows in _row_chunks(y):
        block = _block(y, rows, name)
        if sparse.issparse(block):
            words[rows] = _row_sums(block, 2 ** np.arange(n_labels, dtype=np.uint64))
        else:
            padded = np.zeros((len(block), width), dtype=bool)
            padded[:, :n_labels] = block
            words[rows] = np.packbits(padded, bitorder="little").view(words.dtype)
    return words


def _fold_by_hash(
    matrix: sparse.csr_array, name: str, max_sets: float
) -> tuple[IntArray, sparse.csr_array]:
    """Fold rows too wide for a word. Hashes are checked, so none can merge two sets."""
    n_rows, n_labels = matrix.shape
    for attempt in itertools.count():
        salt = np.random.PCG64(attempt).random_raw(n_labels)
        codes, hashes = factorize_array(_row_sums(matrix, salt))
        _check_set_count(len(hashes), name, max_sets)
        sets = matrix[representatives(codes, len(hashes))]
        if not any((matrix[rows] != sets[codes[rows]]).nnz for rows in chunks(n_rows)):
            break
    # Order by last label, as packed words are, so one-hot rows rank as classes do.
    last = np.append(sets.indices, -1)[np.where(np.diff(sets.indptr) > 0, sets.indptr[1:] - 1, -1)]
    order = np.argsort(last, kind="stable")
    return np.argsort(order).astype(codes.dtype)[codes], sets[order]


def _row_sums(block: sparse.csr_array, values: NDArray[Any]) -> NDArray[Any]:
    """Sum `values` over each row's labels, modulo 2 ** 64."""
    running = np.zeros(block.nnz + 1, dtype=np.uint64)
    np.cumsum(values[block.indices], out=running[1:])
    return np.diff(running[block.indptr])


def _row_chunks(y: Any) -> list[slice]:
    size = CHUNK_ROWS if sparse.issparse(y) else max(1, 16 * CHUNK_ROWS // y.shape[1])
    return list(chunks(y.shape[0], size))


def _block(y: Any, rows: slice, name: str) -> Any:
    """Return some rows of `y` as booleans, having checked that they are 0 or 1."""
    block = y.iloc[rows] if is_pandas(y) else y[rows]
    if not sparse.issparse(block):
        return _as_booleans(as_array(block), name)
    block = block.copy()
    block.sum_duplicates()
    block.data = _as_booleans(block.data, name)
    block.eliminate_zeros()
    return block


def _as_booleans(values: NDArray[Any], name: str) -> BoolArray:
    if values.dtype == bool:
        return values
    try:
        ones = np.asarray(values == 1)
        wrong = values[~ones & (values != 0)]
    except TypeError:  # pandas.NA will not say whether it equals a number
        wrong = np.array([np.nan])
    if len(wrong):
        value = wrong[:1].tolist()[0]
        if value is None or value != value:
            raise InputError(
                f"{name} has NaN or another missing value. Fill it with 0 or 1, or drop its row."
            )
        fault = f"A {name} of several columns must hold only 0 and 1; found {value!r}."
        if isinstance(value, float) and not value.is_integer():
            raise ScoresError(f"{fault} If those are scores, apply a threshold first.", value)
        raise InputError(
            f"{fault} Convert it with ({name} > 0), or pass one column of classes. If each row "
            f"lists its labels, pass [set(row) for row in {name}]."
        )
    return ones

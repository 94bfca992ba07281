"""Read y, as a class vector or a 0/1 matrix, and fold its equal rows together."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skfair_sampling._core.arrays import CHUNK_ROWS, BoolArray, IntArray, chunks, representatives
from skfair_sampling._core.containers import as_table, column_at, column_names
from skfair_sampling._core.factorize import factorize, factorize_array

_WORD = 64


@dataclass(frozen=True)
class Labels:
    """The distinct label sets of y. A class is a set of one label."""

    codes: IntArray  # (n_rows,): the set that each row has
    sets: sparse.csr_array  # (n_sets, n_labels), boolean
    names: list[Any]  # the classes, the column names, or the column positions
    is_matrix: bool

    def per_row(self) -> sparse.csr_array:
        """Return y as a boolean matrix of shape (n_rows, n_labels)."""
        return self.sets[self.codes]


def read_labels(y: Any, name: str = "y") -> Labels:
    """Check `y` and fold it. A matrix of one column is a class vector."""
    y = as_table(y)
    if len(y.shape) == 2 and y.shape[1] > 1:
        codes, sets = _fold(y, name)
        return Labels(codes, sets, column_names(y) or list(range(y.shape[1])), True)
    if len(y.shape) == 2 and y.shape[1] == 1:
        y = column_at(y, 0)
    elif len(y.shape) != 1:
        raise ValueError(
            f"{name} has shape {y.shape}. Pass a class vector of shape (n_rows,) or a "
            "0/1 matrix of shape (n_rows, n_labels)."
        )
    codes, classes = factorize(y.toarray() if sparse.issparse(y) else y)
    for code, value in enumerate(classes):
        if value is None:
            raise ValueError(
                f"{name} has NaN or another missing value, in row "
                f"{np.argmax(codes == code)}. Drop or label such rows first."
            )
        if isinstance(value, float) and not value.is_integer():
            raise ValueError(
                f"Unknown label type: continuous. {name} holds {value}, which is no "
                "class. Bin or threshold it first."
            )
    sets = sparse.eye_array(len(classes), dtype=bool, format="csr")
    return Labels(codes, sets, classes, False)


def _fold(y: Any, name: str) -> tuple[IntArray, sparse.csr_array]:
    """Give each row a one-word key, and number the keys."""
    n_labels = y.shape[1]
    if hasattr(y, "dtypes") and all(getattr(t, "fill_value", 1) == 0 for t in y.dtypes):
        y = y.sparse.to_coo()
    if sparse.issparse(y):
        y = sparse.csr_array(y)
    if n_labels <= _WORD:
        codes, words = factorize_array(_packed(y, name))
        octets = words.astype("<u8").view(np.uint8).reshape(-1, 8)
        bits = np.unpackbits(octets, axis=1, count=n_labels, bitorder="little")
        return codes, sparse.csr_array(bits.view(bool))
    blocks = [sparse.csr_array(_block(y, rows, name)) for rows in _row_chunks(y)]
    matrix = sparse.vstack([sparse.csr_array((0, n_labels), dtype=bool), *blocks])
    return _fold_by_hash(sparse.csr_array(matrix))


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


def _fold_by_hash(matrix: sparse.csr_array) -> tuple[IntArray, sparse.csr_array]:
    """Fold rows too wide for a word. Hashes are checked, so none can merge two sets."""
    n_rows, n_labels = matrix.shape
    for attempt in itertools.count():
        salt = np.random.PCG64(attempt).random_raw(n_labels)
        codes, hashes = factorize_array(_row_sums(matrix, salt))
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
    block = y.iloc[rows] if hasattr(y, "iloc") else y[rows]
    if not sparse.issparse(block):
        return _as_booleans(np.asarray(block), name)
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
            raise ValueError(
                f"{name} has NaN or another missing value. Fill it with 0 or 1, or drop its row."
            )
        raise ValueError(
            f"A {name} of several columns must hold only 0 and 1; found {value!r}. "
            f"Convert it with ({name} > 0) or MultiLabelBinarizer, or pass one column "
            "of classes."
        )
    return ones

"""True and predicted labels, read into one form for every metric."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling._core.containers import check_rows, count_rows, read_weights
from skfair_sampling._core.factorize import factorize, kind_of
from skfair_sampling._core.labels import read_labels
from skfair_sampling._core.parameters import is_int, listed, suggest


@dataclass(frozen=True)
class Outcomes:
    """Truth and prediction as 0/1 matrices over the same classes or labels."""

    true: sparse.csr_array
    predicted: sparse.csr_array
    weights: FloatArray
    labels: list[Any]
    is_matrix: bool

    def favourable(self, pos_label: Any) -> list[int]:
        """Return the column of `pos_label`, or all columns if that is left open."""
        if pos_label is None:
            if self.is_matrix or not _is_plain_binary(self.labels):
                return list(range(len(self.labels)))
            pos_label = 1
        if pos_label in self.labels:
            return [self.labels.index(pos_label)]
        if self.is_matrix and is_int(pos_label) and 0 <= pos_label < len(self.labels):
            return [int(pos_label)]
        raise ValueError(
            f"pos_label={pos_label!r} is none of the labels. " + suggest(pos_label, self.labels)
        )


def read_outcomes(
    y_true: Any, y_pred: Any, sample_weight: Any, pos_label: Any = None, classes: Iterable[Any] = ()
) -> Outcomes:
    """Check the arguments. `classes` count as such even where no row has them."""
    n_rows = count_rows(y_true, "y_true")
    if not n_rows:
        raise ValueError("y_true is empty. Pass at least one row.")
    check_rows(y_pred, "y_pred", n_rows, "y_true")
    weights = read_weights(sample_weight, n_rows, "y_true")
    true, predicted = read_labels(y_true, "y_true"), read_labels(y_pred, "y_pred")
    if true.is_matrix or predicted.is_matrix:
        widths = [len(y.names) if y.is_matrix else 1 for y in (true, predicted)]
        if widths[0] != widths[1]:
            raise ValueError(
                f"y_true has {widths[0]} columns but y_pred has {widths[1]}. Pass two "
                "class vectors, or two 0/1 matrices with the same labels."
            )
        matrix = predicted.per_row()
        if true.names != predicted.names and all(
            isinstance(name, str) and name in predicted.names for name in true.names
        ):
            matrix = matrix[:, [predicted.names.index(name) for name in true.names]]
        return Outcomes(true.per_row(), matrix, weights, true.names, True)

    if set(map(kind_of, true.names)).isdisjoint(map(kind_of, predicted.names)):
        raise ValueError(
            f"y_true holds {listed(true.names)} but y_pred holds "
            f"{listed(predicted.names)}. Write the classes of both in the same way."
        )
    seen = [*true.names, *predicted.names, *classes]
    if len(set(seen)) == 1:
        # Every row is of one class, so a fold may simply lack the favourable one.
        absent = 1 if pos_label is None and _is_plain_binary(seen) else pos_label
        if absent is not None and kind_of(absent) == kind_of(seen[0]):
            seen.append(absent)
    codes, labels = factorize(seen)
    one_hot = sparse.eye_array(len(labels), dtype=bool, format="csr")
    return Outcomes(
        one_hot[codes[true.codes]],
        one_hot[codes[len(true.names) :][predicted.codes]],
        weights,
        labels,
        False,
    )


def _is_plain_binary(labels: list[Any]) -> bool:
    return set(labels) <= {0, 1} or set(labels) <= {-1, 1}


def ratio(top: FloatArray, bottom: FloatArray) -> FloatArray:
    """Divide quietly: 0/0 is NaN, and anything else over 0 is infinite."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return top / bottom

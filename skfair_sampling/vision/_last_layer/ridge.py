"""Ridge regression that also scores each row as if it had not been trained on.

Those held-out scores have a closed form. Let H be the matrix that maps the targets to the fitted
values. A fit that leaves out the rows R gives them the scores

    (I - H[R, R])^-1 (fitted[R] - H[R, R] targets[R]).

So all rows can be trained on, and all can choose the penalty and the thresholds.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray, chunks
from skfair_sampling.vision._targets import Targets

_PENALTIES = 10 ** np.arange(-2, 3.5, 0.5)  # for inputs of length about 1, and weights of mean 1
_FIRST_TRIED = 3
_INTERCEPT_PENALTY = 1e-6  # leaves it free, yet defined where no row is left to train on
_ROWS_AT_ONCE = 2048


class RidgeFit(NamedTuple):
    """A fitted regression."""

    coefficients: FloatArray  # (n_inputs, n_labels)
    intercepts: FloatArray  # (n_labels,)
    held_out: FloatArray  # (n_rows, n_labels): each score, from a fit without the related rows
    penalty: float


def fit_ridge(
    inputs: FloatArray, metric: FloatArray, targets: Targets, related: IntArray
) -> RidgeFit:
    """Regress each label on the inputs, with the penalty of least held-out squared error.

    Parameters
    ----------
    inputs : ndarray of shape (n_rows, n_inputs)
        What the scores are linear in.
    metric : ndarray of shape (n_inputs, n_inputs)
        A label's coefficients c cost ``penalty * c @ metric @ c``. It is positive definite.
    targets : Targets
        Each label is fitted to its known rows. A row of weight 0 is scored, and not trained on.
    related : ndarray of shape (n_rows,)
        Rows with the same code are left out together.
    """
    truth, known, weights = targets.truth, targets.known, targets.unit_weights()
    # Labels that are known for the same rows share a fit. The best-known ones choose the penalty.
    alike: dict[bytes, list[int]] = {}
    for label in np.argsort(-known.sum(axis=0), kind="stable"):
        alike.setdefault(known[:, label].tobytes(), []).append(label)
    coefficients, intercepts = np.empty((len(metric), truth.shape[1])), np.empty(truth.shape[1])
    held_out, penalty = np.empty(truth.shape), 0.0
    for labels in alike.values():
        counted = weights * known[:, labels[0]]
        regression = _Regression(inputs, metric, truth[:, labels], counted, related)
        fit = regression.fit(penalty) if penalty else regression.best_fit()
        coefficients[:, labels], intercepts[labels], held_out[:, labels], penalty = fit
    return RidgeFit(coefficients, intercepts, held_out, penalty)


class _Regression:
    """The normal equations of labels that share their rows. The arguments are `fit_ridge`'s."""

    def __init__(
        self,
        inputs: FloatArray,
        metric: FloatArray,
        truth: BoolArray,
        weights: FloatArray,
        related: IntArray,
    ) -> None:
        self._inputs, self._metric, self._truth, self._weights = inputs, metric, truth, weights
        self._gram, self._moments = self._sums(np.arange(len(inputs)))
        in_order = np.argsort(related, kind="stable")
        groups = np.split(in_order, np.flatnonzero(np.diff(related[in_order])) + 1)
        trained = [rows for rows in groups if weights[rows].any()]
        self._small_groups = [rows for rows in trained if len(rows) <= len(metric)]
        self._large_groups = [rows for rows in trained if len(rows) > len(metric)]

    def best_fit(self) -> RidgeFit:
        """Walk along the penalties for as long as the held-out error falls."""
        position = _FIRST_TRIED
        best = self.fit(_PENALTIES[position])
        for step in (1, -1):
            while 0 <= position + step < len(_PENALTIES):
                trial = self.fit(_PENALTIES[position + step])
                if self._error(trial) >= self._error(best):
                    break
                best, position = trial, position + step
            if position != _FIRST_TRIED:
                break
        return best

    def fit(self, penalty: float) -> RidgeFit:
        """Fit with one penalty."""
        factor = self._factor(self._gram, penalty)
        coefficients = cho_solve((factor, True), self._moments, check_finite=False)
        scores = self._scores(np.arange(len(self._inputs)), coefficients)
        for groups in _batches(self._small_groups):
            self._leave_out(groups, factor, scores)
        for rows in self._large_groups:  # for which it is quicker to fit again
            gram, moments = self._sums(rows)
            without = self._factor(self._gram - gram, penalty), True
            scores[rows] = self._scores(rows, cho_solve(without, self._moments - moments))
        return RidgeFit(coefficients[:-1], coefficients[-1], scores, float(penalty))

    def _leave_out(self, groups: list[IntArray], factor: FloatArray, scores: FloatArray) -> None:
        """Turn the groups' fitted scores into held-out ones, in place."""
        block = self._block(np.concatenate(groups))
        whitened = solve_triangular(factor, block.T, lower=True, check_finite=False).T
        parts = np.split(whitened, np.cumsum([len(rows) for rows in groups[:-1]], dtype=int))
        for rows, part in zip(groups, parts, strict=True):
            hat = part @ part.T * self._weights[rows]
            from_others = scores[rows] - hat @ self._truth[rows]
            scores[rows] = np.linalg.solve(np.eye(len(rows)) - hat, from_others)

    def _error(self, fit: RidgeFit) -> float:
        return float(self._weights @ np.square(fit.held_out - self._truth).sum(axis=1))

    def _block(self, rows: IntArray) -> FloatArray:
        """Return some rows' inputs in double precision, with a 1 for the intercept."""
        return np.column_stack([self._inputs[rows], np.ones(len(rows))])

    def _scores(self, rows: IntArray, coefficients: FloatArray) -> FloatArray:
        parts = chunks(len(rows), _ROWS_AT_ONCE)
        return np.vstack([self._block(rows[part]) @ coefficients for part in parts])

    def _sums(self, rows: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return the weighted products of the inputs with themselves, and with the targets."""
        size, rows = len(self._metric) + 1, rows[self._weights[rows] > 0]
        gram, moments = np.zeros((size, size)), np.zeros((size, self._truth.shape[1]))
        for part in chunks(len(rows), _ROWS_AT_ONCE):
            roots = np.sqrt(self._weights[rows[part], None])
            block = roots * self._block(rows[part])
            gram += block.T @ block
            moments += block.T @ (roots * self._truth[rows[part]])
        return gram, moments

    def _factor(self, gram: FloatArray, penalty: float) -> FloatArray:
        penalised = gram.copy()
        penalised[:-1, :-1] += penalty * self._metric
        penalised[-1, -1] += _INTERCEPT_PENALTY
        return cholesky(penalised.T, lower=True, overwrite_a=True, check_finite=False)


def _batches(groups: Sequence[IntArray]) -> Iterator[list[IntArray]]:
    """Yield whole groups, about `_ROWS_AT_ONCE` rows at a time."""
    batch, n_rows = [], 0
    for position, rows in enumerate(groups, start=1):
        batch.append(rows)
        n_rows += len(rows)
        if n_rows >= _ROWS_AT_ONCE or position == len(groups):
            yield batch
            batch, n_rows = [], 0

"""The last layer, which turns an image's features into a logit for each label, and its fit.

A *linear* layer is where fine-tuning starts from. A *kernel* layer first compares the features
with those of some training images, the *landmarks*, by a Gaussian kernel. Its scores are linear in
those similarities, and a rising function for each label, the *link*, turns them into logits.

Both are fitted in closed form, by ridge regression, and calibrated on held-out scores. Those have a
closed form too. Let H be the matrix that maps the targets to the fitted values. A fit that leaves
out the rows R gives them the scores

    (I - H[R, R])^-1 (fitted[R] - H[R, R] targets[R]).

So all rows can be trained on, and all can choose the penalty and the thresholds.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.special import expit, log_softmax, softmax

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray, chunks
from skfair_sampling.classifiers._calibration import platt_scaling
from skfair_sampling.vision._weights import Weights

# These were chosen on two splits each of UC Merced and Corel-5k, which the benchmark does not use.
_MOST_LANDMARKS = 4096  # beyond this many training rows, the time is linear in the rows
_SHARPNESS = 1.5  # unrelated images have a similarity of about exp(-1.5)
_JITTER = 1e-3  # keeps the kernel of landmarks that are alike positive definite
_BEND = 8.0  # scores further than 1 / _BEND from their mean count for less and less

_PENALTIES = 10 ** np.arange(-2, 3.5, 0.5)  # for inputs of length about 1, and weights of mean 1
_FIRST_TRIED = 3
_INTERCEPT_PENALTY = 1e-6  # leaves it free, yet defined where no row is left to train on
_ROWS_AT_ONCE = 2048


# What a layer computes


def apply_last_layer(weights: Weights, features: FloatArray) -> FloatArray:
    """Return logits of shape (n_images, n_labels)."""
    outputs = linear_outputs(weights, features)
    return apply_link(weights, outputs) if "fc.link" in weights else outputs


def linear_outputs(weights: Weights, features: FloatArray) -> FloatArray:
    """Return a linear layer's logits, or a kernel layer's scores."""
    inputs = similarities(weights, features) if "fc.landmarks" in weights else features
    return (inputs @ weights["fc.weight"].T + weights["fc.bias"]).astype(float)


def apply_link(weights: Weights, scores: FloatArray) -> FloatArray:
    """Turn a kernel layer's scores into logits."""
    means, bends, slopes, intercepts = weights["fc.link"]
    return slopes * np.arcsinh(bends * (scores - means)) + intercepts


def probabilities(logits: FloatArray, multi_label: bool) -> FloatArray:
    """Return the chance of each label, or of each class."""
    return expit(logits) if multi_label else softmax(logits, axis=1)


def directions(features: FloatArray, centre: FloatArray) -> FloatArray:
    """Return the features' square roots, less `centre`, scaled to length 1.

    The square root keeps a few strong features from outweighing the many weak ones.
    """
    centred = np.sqrt(features) - centre
    lengths = np.linalg.norm(centred, axis=1, keepdims=True)
    return centred / np.maximum(lengths, np.finfo(np.float32).tiny)


def similarities(kernel: Weights, features: FloatArray) -> FloatArray:
    """Return each image's similarity to each landmark, which is 1 for the landmark itself."""
    found = np.empty((len(features), len(kernel["fc.landmarks"])), dtype=np.float32)
    for rows in chunks(len(features), _ROWS_AT_ONCE):
        cosines = directions(features[rows], kernel["fc.centre"]) @ kernel["fc.landmarks"].T
        np.exp(kernel["fc.sharpness"] * (cosines - 1), out=found[rows])
    return found


# Fitting a layer


@dataclass(frozen=True)
class Targets:
    """The labels or classes of some rows, and the rows' weights."""

    truth: BoolArray  # (n_rows, n_labels); False where the label is unknown
    known: BoolArray  # (n_rows, n_labels)
    weights: FloatArray  # (n_rows,)
    multi_label: bool  # whether logits go into a sigmoid for each label, or into one softmax

    def take(self, rows: IntArray) -> Self:
        """Return the targets of some of the rows."""
        return replace(
            self, truth=self.truth[rows], known=self.known[rows], weights=self.weights[rows]
        )

    def unit_weights(self) -> FloatArray:
        """Return the weights, scaled so that those above 0 have a mean of 1."""
        return self.weights / self.weights[self.weights > 0].mean()

    def base_logits(self) -> FloatArray:
        """Return the logits of a model that knows only how common each label is."""
        weights = self.unit_weights()
        shares = (weights @ self.truth + 0.5) / (weights @ self.known + 1)
        return np.log(shares / (1 - shares) if self.multi_label else shares)

    def calibrate(self, scores: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the slope and the intercept that turn each label's held-out scores into logits."""
        return platt_scaling(
            scores, self.truth, self.known, self.unit_weights(), multi_label=self.multi_label
        )

    def loss(self, logits: FloatArray) -> float:
        """Return the mean cross-entropy, over the rows and labels. An unknown label adds 0."""
        if self.multi_label:
            losses = self.known * np.logaddexp(0, np.where(self.truth, -logits, logits))
            return float(np.average(losses.mean(axis=1), weights=self.weights))
        return float(np.average(-log_softmax(logits, axis=1)[self.truth], weights=self.weights))


def blank_layer(n_features: int, targets: Targets) -> Weights:
    """Return a linear layer that gives each label its frequency, whatever the image."""
    bias = targets.base_logits()
    return _as_weights({"fc.weight": np.zeros((len(bias), n_features)), "fc.bias": bias})


def fit_linear_layer(features: FloatArray, targets: Targets, related: IntArray) -> Weights:
    """Return a linear layer that gives logits, at the mix of labels that the weights make."""
    centre = features.mean(axis=0)
    spread = np.sqrt(features.var(axis=0).sum()) or 1
    inputs = (features - centre) / spread
    fit = fit_ridge(inputs, np.eye(len(centre)), targets, related)
    slopes, intercepts = targets.calibrate(fit.held_out)
    weight = (slopes * fit.coefficients / spread).T
    bias = slopes * fit.intercepts + intercepts - weight @ centre
    return _as_weights({"fc.weight": weight, "fc.bias": bias})


def fit_kernel_layer(
    features: FloatArray, targets: Targets, related: IntArray, rng: np.random.Generator
) -> tuple[Weights, FloatArray]:
    """Return a kernel layer that gives scores and not yet logits, and each row's held-out score.

    `features` has shape (n_rows, n_features). Rows of weight 0 are only scored, and rows with the
    same code in `related` are held out together.
    """
    landmarks = _choose_landmarks(targets, rng)
    centre = np.sqrt(features[landmarks]).mean(axis=0)
    kernel = {
        "fc.centre": centre,
        "fc.landmarks": directions(features[landmarks], centre),
        "fc.sharpness": np.array(_SHARPNESS),
    }
    inputs = similarities(_as_weights(kernel), features)
    metric = inputs[landmarks] + _JITTER * np.eye(len(landmarks))
    fit = fit_ridge(inputs, metric, targets, related)
    linear = {"fc.weight": fit.coefficients.T, "fc.bias": fit.intercepts}
    return _as_weights(kernel | linear), fit.held_out


def fit_link(scores: FloatArray, targets: Targets) -> Weights:
    """Return the arrays with which a kernel layer turns scores like these into logits."""
    means = np.average(scores, axis=0, weights=targets.weights)
    scale = np.arcsinh(_BEND)  # so that a score of 1 above the mean stays 1
    slopes, intercepts = targets.calibrate(np.arcsinh(_BEND * (scores - means)) / scale)
    link = [means, np.full(len(means), _BEND), slopes / scale, intercepts]
    return _as_weights({"fc.link": np.array(link)})


def _choose_landmarks(targets: Targets, rng: np.random.Generator) -> IntArray:
    """Return all the training rows or, of too many, a draw that favours rare labels."""
    rows = np.flatnonzero(targets.weights)
    if len(rows) <= _MOST_LANDMARKS:
        return rows
    truth = targets.truth[rows]
    rarity = truth @ (1 / np.maximum(truth.sum(axis=0), 1))
    chances = rarity + (rarity.mean() or 1) / 4  # a row with no label has a chance too
    return np.sort(rng.choice(rows, _MOST_LANDMARKS, replace=False, p=chances / chances.sum()))


def _as_weights(arrays: dict[str, FloatArray]) -> Weights:
    return {name: np.asarray(array, dtype=np.float32, order="C") for name, array in arrays.items()}


# Ridge regression with held-out scores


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
        # Small groups are left out by the formula, in batches of about `_ROWS_AT_ONCE` rows.
        small = [rows for rows in trained if len(rows) <= len(metric)]
        self._batches: dict[int, list[IntArray]] = {}
        for rows, end in zip(small, np.cumsum([len(rows) for rows in small]), strict=True):
            self._batches.setdefault(end // _ROWS_AT_ONCE, []).append(rows)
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
        for groups in self._batches.values():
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

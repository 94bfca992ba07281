"""Try one strength of DEMV on the inner folds, predicting each fold once."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.inputs.containers import take_rows
from skfair_sampling._core.inputs.sensitive import Groups
from skfair_sampling._core.outcomes.models import scores_of, select_class
from skfair_sampling.classifiers._criterion import Criterion
from skfair_sampling.classifiers._demv.strength import Trial
from skfair_sampling.classifiers._wrapping.folds import fit_on
from skfair_sampling.classifiers._wrapping.kernels import rows_for
from skfair_sampling.demv import DEMVSampler
from skfair_sampling.exceptions import EmptyCellWarning, InputError, SmallGroupsWarning
from skfair_sampling.metrics._cache import CachedModel
from skfair_sampling.metrics._decisions import top_threshold
from skfair_sampling.metrics._table import Table, tabulate
from skfair_sampling.model_selection._inner import Split


class _Fold(NamedTuple):
    predictions: Any
    score: float  # NaN with no scorer
    threshold: float  # NaN with no selection rate


@dataclass(frozen=True)
class Trials:
    """Everything that a trial needs but its strength."""

    estimator: Any
    X: Any
    y: Any
    params: dict[str, Any]  # for the estimator's fit
    sampler_weights: FloatArray | None
    seed: int
    splits: list[Split]
    n_jobs: int | None
    classes: list[Any]
    groups: Groups
    weights: FloatArray | None  # to measure with
    criterion: Criterion
    pos_label: Any
    unprivileged: Any
    scorer: Any  # or None, for accuracy
    selection_rate: float | None

    def __call__(self, strength: float) -> Trial:
        """Fit and predict every fold at this strength, and pool the results."""
        folds = Parallel(self.n_jobs)(delayed(self._fold)(strength, own) for own in self.splits)
        table = self._tabulate(np.concatenate([fold.predictions for fold in folds]))
        shares = [self._weights_of(test).sum() for _, test in self.splits]
        score = table.accuracy
        if self.scorer is not None:
            score = float(np.average([fold.score for fold in folds], weights=shares))
            if not np.isfinite(score):
                raise InputError(
                    f"scoring gave {score} on an inner fold, so no budget can be kept. Use fewer "
                    "folds, so that each has every class, or another scorer."
                )
        threshold = None
        if self.selection_rate is not None:
            threshold = float(np.average([fold.threshold for fold in folds], weights=shares))
        return Trial(strength, score, *self._rates_of(table), self.criterion, table, threshold)

    def check_defined(self) -> None:
        """Refuse data on which the criterion cannot be measured."""
        table = self._tabulate()
        defect, (rates, _) = table.defect, self._rates_of(table)
        if defect is None and np.isnan(rates).any():
            group, column = np.argwhere(np.isnan(rates))[0]
            defect = (
                f"in the group {table.groups[group]!r} no row, or every row, is of the class "
                f"{table.classes[column % len(table.classes)]!r}"
            )
        if defect:
            raise InputError(
                f"Parity is undefined, because {defect}. Check the sensitive columns and "
                "unprivileged."
            )

    def _tabulate(self, predictions: Any = None) -> Table:
        """Count the predictions of all the test folds by group. None stands for the truth."""
        rows = np.concatenate([test for _, test in self.splits])
        truth, weights = take_rows(self.y, rows), as_counts(self._weights_of(rows))
        predictions = truth if predictions is None else predictions
        focus = self.pos_label, self.unprivileged
        return tabulate(truth, predictions, self.groups.take(rows), *focus, weights, self.classes)

    def _rates_of(self, table: Table) -> tuple[FloatArray, FloatArray]:
        """Return the rates that the criterion compares, and the rows behind each."""
        rates = [table.counts.rate(name) for name in self.criterion.rates]
        sizes = [table.counts.denominator(name) for name in self.criterion.rates]
        return np.hstack(rates), np.hstack(sizes)

    def _weights_of(self, rows: IntArray) -> FloatArray:
        return np.ones(len(rows)) if self.weights is None else self.weights[rows]

    def _fold(self, strength: float, split: Split) -> _Fold:
        train, test = split
        with warnings.catch_warnings():
            # The last fit, on all rows, warns of these once.
            for category in (EmptyCellWarning, SmallGroupsWarning):
                warnings.simplefilter("ignore", category)
            rows, _ = DEMVSampler(strength=strength, random_state=self.seed).fit_resample(
                train,
                take_rows(self.y, train),
                sensitive_features=self.groups.codes[train],
                sample_weight=None if self.sampler_weights is None else self.sampler_weights[train],
            )
        X = rows_for(self.estimator, self.X, test, rows)
        model = CachedModel(fit_on(self.estimator, self.X, self.y, rows, self.params), X)
        score = threshold = np.nan
        if self.selection_rate is not None:
            scores, column = scores_of(model, X, self.classes), self.classes.index(self.pos_label)
            threshold = top_threshold(
                scores[:, column], self.selection_rate, self._weights_of(test)
            )
            model.answers["predict"] = np.array(self.classes)[
                select_class(scores, column, threshold)
            ]
        if self.scorer is not None:
            weighted = {} if self.weights is None else {"sample_weight": self.weights[test]}
            score = self.scorer(model, X, take_rows(self.y, test), **weighted)
        return _Fold(model.predict(X), score, threshold)


def as_counts(weights: FloatArray) -> FloatArray:
    """Scale weights so that they sum to their effective number of rows."""
    return weights * weights.sum() / np.sum(weights**2)

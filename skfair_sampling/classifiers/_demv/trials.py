"""Try one strength of DEMV on the inner folds, predicting each fold once."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.containers import take_rows
from skfair_sampling._core.labels import Labels
from skfair_sampling._core.rates import row_kinds
from skfair_sampling._core.scores import scores_of, select_class
from skfair_sampling.classifiers._demv.strength import Trial
from skfair_sampling.classifiers._fitting import rows_for
from skfair_sampling.classifiers._held_out import Folds, decisions_of
from skfair_sampling.classifiers._parity.criterion import Criterion
from skfair_sampling.classifiers._parity.rates import Population, Rates
from skfair_sampling.classifiers._resampled import fit_on_draw
from skfair_sampling.demv import DEMVSampler
from skfair_sampling.exceptions import EmptyCellWarning, InputError, SmallGroupsWarning
from skfair_sampling.metrics._decisions import CachedModel, top_threshold


class _FoldResult(NamedTuple):
    decisions: IntArray  # positions among the classes
    score: float  # NaN with no scorer
    threshold: float  # NaN with no selection rate


@dataclass(frozen=True)
class Trials:
    """Everything that a trial needs but its strength."""

    estimator: Any
    X: Any
    y: Any
    labels: Labels
    folds: Folds
    n_jobs: int | None
    # What the sampler gets: each row's sensitive group and its weight, and a seed.
    sampler_groups: IntArray
    sampler_weights: FloatArray | None
    seed: int
    population: Population  # of the test rows of each fold in turn
    criterion: Criterion
    held: list[int]  # the classes whose rates must agree
    selection_rate: float | None
    scorer: Any  # or None, for accuracy
    is_weighted: bool  # whether the scorer gets weights

    def __call__(self, strength: float) -> Trial:
        """Fit and predict every fold at this strength, and pool the results."""
        splits = self.folds.splits
        results = Parallel(self.n_jobs)(delayed(self._fold)(strength, *split) for split in splits)
        decisions = np.concatenate([result.decisions for result in results])
        truth = self.labels.codes[self.folds.rows]
        shares = [self.folds.weights[test].sum() for _, test in splits]
        score = accuracy = float(np.average(decisions == truth, weights=self.population.weights))
        if self.scorer is not None:
            score = float(np.average([result.score for result in results], weights=shares))
            if not np.isfinite(score):
                raise InputError(
                    f"scoring gave {score} on an inner fold, so no budget can be kept. Use fewer "
                    "folds, so that each has every class, or another scorer."
                )
        threshold = None
        if self.selection_rate is not None:
            threshold = float(np.average([result.threshold for result in results], weights=shares))
        kinds = (row_kinds(truth == column, decisions == column) for column in self.held)
        rates = Rates.side_by_side([self.population.rates(k, self.criterion.rates) for k in kinds])
        return Trial.of(strength, score, rates, self.criterion)._replace(
            accuracy=accuracy, threshold=threshold
        )

    def _fold(self, strength: float, train: IntArray, test: IntArray) -> _FoldResult:
        sampler = DEMVSampler(strength=strength, random_state=self.seed)
        with warnings.catch_warnings():
            # The last fit, on all rows, warns of these once.
            for category in (EmptyCellWarning, SmallGroupsWarning):
                warnings.simplefilter("ignore", category)
            drawn, _ = sampler.fit_resample(
                train,
                take_rows(self.y, train),
                sensitive_features=self.sampler_groups[train],
                sample_weight=None if self.sampler_weights is None else self.sampler_weights[train],
            )
        fitted, rows = fit_on_draw(self.folds.learner, sampler, self.X, self.y, drawn)
        X, weights = rows_for(self.estimator, self.X, test, rows), self.folds.weights[test]
        model, classes = CachedModel(fitted, X), self.labels.names
        score = threshold = np.nan
        if self.selection_rate is not None:
            scores, column = scores_of(model, X, classes), self.held[0]
            threshold = top_threshold(scores[:, column], self.selection_rate, weights)
            model.answers["predict"] = np.array(classes)[select_class(scores, column, threshold)]
        if self.scorer is not None:
            weighted = {"sample_weight": weights} if self.is_weighted else {}
            score = self.scorer(model, X, take_rows(self.y, test), **weighted)
        return _FoldResult(decisions_of(model, X, classes), score, threshold)

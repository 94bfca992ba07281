"""What the wrappers that tune on held-out rows have in common."""

from typing import Any, ClassVar

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.borrowed import resampled_before
from skfair_sampling._core.containers import read_weights
from skfair_sampling._core.estimators import parts_of
from skfair_sampling._core.labels import Labels
from skfair_sampling._core.parameters import check_seed, is_int
from skfair_sampling._core.related import read_related
from skfair_sampling._core.sampler import check_no_tuner
from skfair_sampling._core.scores import check_has_scores, learnt_labels
from skfair_sampling.classifiers._wrapping.base import Wrapper
from skfair_sampling.classifiers._wrapping.fit_arguments import (
    check_unused,
    model_weights,
    weight_name,
)
from skfair_sampling.classifiers._wrapping.held_out import (
    Folds,
    Scored,
    score_out_of_fold,
    score_prefit,
)
from skfair_sampling.classifiers._wrapping.kernels import check_kernel
from skfair_sampling.classifiers._wrapping.known_rows import fitting_known_rows
from skfair_sampling.classifiers._wrapping.prefit import check_label_order, check_new_rows
from skfair_sampling.exceptions import InputError
from skfair_sampling.model_selection._inner import check_folds, inner_splits


class Tuner(Wrapper):
    """Base of wrappers that choose something on rows that the estimator did not learn from."""

    __metadata_request__fit: ClassVar = {"groups": True}
    _tunes = True

    cv: Any
    n_jobs: int | None
    random_state: Any

    def _check_tuner(self) -> None:
        """Refuse wrong parameters, and rows that a pipeline around this tuner has resampled."""
        if self.n_jobs is not None and not (is_int(self.n_jobs) and self.n_jobs):
            raise InputError(f"n_jobs must be None, or an int other than 0; got {self.n_jobs!r}.")
        check_seed(self.random_state)
        if (resampled := resampled_before()) is not None:
            check_no_tuner(self, resampled.samplers[-1])

    def _folds(
        self, X: Any, y: Any, labels: Labels, params: dict[str, Any], seed: Any, **offered: Any
    ) -> Folds:
        """Split the rows, and share out the fit arguments.

        Parameters
        ----------
        X, y, labels
            The training data, and y as it was read.
        params : dict
            The arguments of ``fit``, with ``sample_weight`` among them.
        seed : int, Generator or None
            Decides the folds.
        **offered
            Further arguments, which the estimator gets only if it reads them.
        """
        groups, params = _take_groups(params)
        routed = self._route(params, groups=groups, **offered)
        split_params = {"groups": groups} | routed.get("splitter", {})
        splits = inner_splits(self.cv, labels, random_state=seed, X=X, y=y, **split_params)
        n_rows = len(labels.codes)
        folds = Folds(splits, routed["estimator"], self._weights(params, n_rows), None)
        return folds._replace(draws=_draws(folds.rows, split_params["groups"], n_rows))

    def _weights(self, params: dict[str, Any], n_rows: int) -> FloatArray:
        """Return the weight that each row has in tuning."""
        return read_weights(model_weights(self.estimator, params), n_rows)

    def _helpers(self) -> dict[str, tuple[Any, str]]:
        is_splitter = hasattr(self.cv, "split") and not isinstance(self.cv, str)
        return {"splitter": (self.cv, "split")} if is_splitter else {}


class ThresholdTuner(Tuner):
    """Base of tuners that decide by thresholds of their own on the estimator's scores."""

    @property
    def _moves_decisions(self) -> bool:
        return True

    @property
    def _is_prefit(self) -> bool:
        """Whether the estimator is already fitted, and is to be used as it is."""
        is_asked = isinstance(self.cv, str) and self.cv == "prefit"
        return is_asked or isinstance(self.estimator, FrozenEstimator)

    def _check_tuner(self) -> None:
        check_has_scores(self.estimator)
        check_folds(self.cv, share=True, prefit=True)
        super()._check_tuner()
        self._check_no_thresholds(self.estimator)

    def _check_no_thresholds(self, estimator: Any) -> None:
        """Refuse an estimator with tuned decisions of its own, since only its scores are read."""
        deciders = FixedThresholdClassifier | TunedThresholdClassifierCV
        for part in parts_of(estimator):
            if isinstance(part, deciders) or (isinstance(part, Wrapper) and part._moves_decisions):
                raise InputError(
                    f"{type(self).__name__} reads only the scores, so the thresholds of the "
                    f"{type(part).__name__} inside it would be lost. Use one of the two, around "
                    "the plain model. To be fair and also select more or fewer rows, set the "
                    "selection_rate of FairThresholdClassifier."
                )

    def _score_held_out(
        self,
        X: Any,
        y: Any,
        labels: Labels,
        params: dict[str, Any],
        seed: Any,
        *,
        decide: bool = False,
        **offered: Any,
    ) -> Scored:
        """Score rows that the estimator did not learn from, and fit it unless it is fitted.

        With `decide`, its own decisions are kept too. The other arguments are as in `_folds`.
        """
        if self._is_prefit:
            groups, params = _take_groups(params)
            check_unused(params.keys() - {"sample_weight", weight_name(self.estimator)})
            rows = np.arange(len(labels.codes))
            weights, draws = self._weights(params, len(rows)), _draws(rows, groups, len(rows))
            scored = score_prefit(self.estimator, X, labels, weights, draws, decide=decide)
            check_new_rows(scored, X, y)
            if not (labels.is_named and learnt_labels(self.estimator)):  # not matched by name
                check_label_order(scored)
            return scored
        check_kernel(self.estimator, X)
        folds = self._folds(X, y, labels, params, seed, **offered)
        model = self.estimator if labels.unknown is None else fitting_known_rows(self.estimator)
        scored = score_out_of_fold(model, X, y, labels, folds, self.n_jobs, decide=decide)
        self._check_no_thresholds(scored.estimator)  # a search may have put some in
        return scored

    def _routes_to(self) -> dict[str, tuple[Any, str]]:
        return {} if self._is_prefit else super()._routes_to()

    def _self_request(self) -> Any:
        request = super()._self_request()
        if self._is_prefit:  # no fitted estimator asks for them, but they count in tuning
            request.fit.add_request(param="sample_weight", alias=True)
        return request


def _take_groups(params: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return ``groups``, and the other fit arguments that are not None.

    Rows that are related for one step of a pipeline are related here too.
    """
    others = {name: value for name, value in params.items() if value is not None}
    of_step = next((value for name, value in others.items() if name.endswith("__groups")), None)
    return others.pop("groups", of_step), others


def _draws(rows: IntArray, groups: Any, n_rows: int) -> IntArray | None:
    """Return the independent draw of each of the held-out `rows`, unless each is one.

    Related rows are one draw, and so are the scores that one row got in several folds.
    """
    if groups is not None:
        return read_related(groups, n_rows).codes[rows]
    return rows if np.bincount(rows).max() > 1 else None

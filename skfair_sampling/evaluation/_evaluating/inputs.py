"""Read the true labels, and each model's scores and thresholds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray
from skfair_sampling._core.containers import column_at
from skfair_sampling._core.messages import listed
from skfair_sampling._core.predictions import Outcomes, read_outcomes
from skfair_sampling._core.related import read_related
from skfair_sampling._core.scores import read_scores, read_thresholds
from skfair_sampling._core.sensitive import Groups, read_groups, split_features
from skfair_sampling.evaluation._measures.disparity import MOST_GROUPS
from skfair_sampling.exceptions import InputError

MACRO = "macro"  # stands in the place of a label, for the mean over labels
_ONLY_MODEL = "model"


class Model(NamedTuple):
    """What one model gave. Each list has an entry for each label that is evaluated."""

    name: Any
    scores: list[FloatArray]
    thresholds: list[float] | None


@dataclass(frozen=True)
class HeldOutRows:
    """The rows that the models are evaluated on."""

    outcomes: Outcomes
    columns: list[int]  # the positions in `outcomes` of the labels that are evaluated
    draw: IntArray  # (n_rows,): numbers the sets of related rows
    sensitive: Groups | None
    models: list[Model]

    @property
    def names(self) -> list[Any]:
        """The labels as the user knows them."""
        return [self.outcomes.names[column] for column in self.columns]

    def labels(self) -> Iterator[tuple[BoolArray, BoolArray | None]]:
        """Yield each label's truth, and where that is unknown, if anywhere."""
        true, unknown = self.outcomes.true.tocsc(), self.outcomes.unknown
        unknown = None if unknown is None else unknown.tocsc()
        for column in self.columns:
            yield column_at(true, column), None if unknown is None else column_at(unknown, column)


def read_rows(
    y_true: Any, y_score: Any, threshold: Any, pos_label: Any, groups: Any, sensitive_features: Any
) -> HeldOutRows:
    """Check the arguments of `evaluate`, which documents them."""
    per_row = {"y_score": y_score, "groups": groups, "sensitive_features": sensitive_features}
    outcomes = read_outcomes(y_true, y_true, None, pos_label, unknown_classes=True, **per_row)
    outcomes, columns = outcomes.counting(pos_label)
    n_rows = outcomes.shape[0]
    if len(columns) > 1 and MACRO in outcomes.names:
        raise InputError(f"y_true has a label {MACRO!r}, which names the mean here. Rename it.")

    by_model = y_score if isinstance(y_score, Mapping) else {_ONLY_MODEL: y_score}
    if not by_model:
        raise InputError("y_score is an empty dict. Pass the scores of at least one model.")
    models = []
    for name, cuts in _thresholds_by_model(threshold, list(by_model)).items():
        called = "y_score" if by_model is not y_score else f"y_score[{name!r}]"
        scores = read_scores(by_model[name], outcomes, columns, ("y_true", called))
        if threshold is not None:
            cuts = read_thresholds(cuts, scores, outcomes.names, columns)
        models.append(Model(name, scores.values, cuts))

    draw = np.arange(n_rows) if groups is None else read_related(groups, n_rows, "y_true").codes
    sensitive = None
    if sensitive_features is not None:
        sensitive = _read_sensitive(sensitive_features, n_rows, threshold is not None)
    return HeldOutRows(outcomes, columns, draw, sensitive, models)


def _thresholds_by_model(threshold: Any, models: list[Any]) -> dict[Any, Any]:
    """Return each model's thresholds. A dict that names no model is by label, and is shared."""
    if not isinstance(threshold, Mapping) or threshold.keys().isdisjoint(models):
        return dict.fromkeys(models, threshold)
    if threshold.keys() != set(models):
        raise InputError(
            f"y_score has the models {listed(models)}, but threshold has "
            f"{listed(list(threshold))}. Give each model its thresholds, and no other."
        )
    return {name: threshold[name] for name in models}


def _read_sensitive(sensitive_features: Any, n_rows: int, has_decisions: bool) -> Groups:
    if not has_decisions:
        raise InputError(
            "The group metrics compare decisions, so sensitive_features needs a threshold. Pass "
            "one, such as threshold=0.5, or call audit for the ROC AUC of each sensitive group."
        )
    sensitive = read_groups(split_features(sensitive_features, n_rows, "y_true"))
    if not 2 <= len(sensitive.values) <= MOST_GROUPS:
        raise InputError(
            f"sensitive_features must form 2 to {MOST_GROUPS} groups, but forms "
            f"{len(sensitive.values):,}: {listed(sensitive.labels)}. Cut numbers into bands, and "
            "pass the ids of related rows as groups."
        )
    return sensitive

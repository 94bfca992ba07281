"""Metrics on all out-of-fold predictions at once."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.inputs.containers import take_rows
from skfair_sampling._core.inputs.sensitive import Groups
from skfair_sampling._core.outcomes.labels import Labels, read_labels
from skfair_sampling._core.outcomes.names import match_labels
from skfair_sampling.metrics import group_table, label_report
from skfair_sampling.metrics._scorers import Scorer


class Predictions(NamedTuple):
    """One estimator's decisions on one split."""

    plain: Any  # from ``predict``
    top_shares: dict[str, Any]  # of each scorer that has a selection rate


class Pooled(NamedTuple):
    """One of our scorers, with the groups and weights of the pooled rows."""

    scorer: Scorer
    groups: Groups | None
    weights: Any


def poolable(scoring: Any, rows: IntArray, X: Any, metadata: dict[str, Any]) -> dict[str, Pooled]:
    """Pick our scorers out of `scoring`, and read what each needs."""
    found = {}
    for metric, scorer in scoring.items() if isinstance(scoring, Mapping) else ():
        if isinstance(scorer, Scorer):
            weights = scorer.requested("sample_weight", metadata)
            features = scorer.requested("sensitive_features", metadata)
            found[metric] = Pooled(
                scorer,
                scorer.groups_in(X, features).take(rows) if scorer.by_group else None,
                None if weights is None else take_rows(weights, rows),
            )
    return found


def pool(
    predictions: dict[str, list[Predictions]], rows: IntArray, y: Any, scorers: dict[str, Pooled]
) -> dict[str, Any]:
    """Return the frames ``pooled``, ``by_group`` and ``by_label`` of a comparison."""
    import pandas as pd

    first = next((metric for metric, own in scorers.items() if own.groups is not None), None)
    pooled, by_group, by_label = [], [], []
    if predictions:
        labels = read_labels(y)
        classes = labels.names
        # A matrix keeps the labels that no tested row has.
        truth = (
            replace(labels, codes=labels.codes[rows]) if labels.is_matrix else take_rows(y, rows)
        )
    for name, parts in predictions.items():
        y_pred = _joined([part.plain for part in parts], labels)
        decisions = dict.fromkeys(scorers, y_pred) | {
            metric: _joined([part.top_shares[metric] for part in parts], labels)
            for metric in parts[0].top_shares
        }
        pooled += [
            (name, metric, scorer.score(truth, decisions[metric], groups, weights, classes))
            for metric, (scorer, groups, weights) in scorers.items()
        ]
        report = label_report(truth, y_pred, y_train=labels)
        columns = {"label": list(report.labels), "count": report.counts, "f1": report.f1}
        by_label.append(pd.DataFrame({"estimator": name, **columns}))
        if first is not None:
            table = group_table(
                truth,
                decisions[first],
                sensitive_features=scorers[first].groups,
                pos_label=scorers[first].scorer.pos_label,
                sample_weight=scorers[first].weights,
            )
            by_group.append(pd.DataFrame({"estimator": name, **table}))
    return {
        "pooled": pd.DataFrame(pooled, columns=["estimator", "metric", "value"]),
        "by_group": pd.concat(by_group or [pd.DataFrame()], ignore_index=True),
        "by_label": pd.concat(by_label or [pd.DataFrame()], ignore_index=True),
    }


def _joined(parts: list[Any], labels: Labels) -> Any:
    """Stack the splits' predictions. Named ones are first given the columns of `labels`."""
    if isinstance(parts[0], Labels):
        parts = [match_labels(labels, part, ("y", "y_pred"))[1].per_row() for part in parts]
    return sparse.vstack(parts) if sparse.issparse(parts[0]) else np.concatenate(parts)

"""Metrics on all out-of-fold predictions at once."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.containers import take_rows
from skfair_sampling._core.labels import read_labels
from skfair_sampling.metrics import group_table, label_report
from skfair_sampling.metrics._scorers import Scorer


def pool(
    predictions: dict[str, list[Any]],
    rows: IntArray,
    X: Any,
    y: Any,
    scoring: Any,
    metadata: dict[str, Any],
) -> dict[str, Any]:
    """Return the frames ``pooled``, ``by_group`` and ``by_label`` of a comparison."""
    import pandas as pd

    given = scoring.items() if isinstance(scoring, Mapping) else ()
    scorers = {name: scorer for name, scorer in given if isinstance(scorer, Scorer)}
    groups, weights = {}, {}
    for metric, scorer in scorers.items():
        weight = scorer.requested("sample_weight", metadata)
        weights[metric] = None if weight is None else take_rows(weight, rows)
        if scorer.by_group:
            features = scorer.requested("sensitive_features", metadata)
            groups[metric] = scorer.groups_in(X, features).take(rows)

    pooled, by_group, by_label = [], [], []
    truth = take_rows(y, rows)
    classes = read_labels(y).names if predictions else []
    for name, parts in predictions.items():
        y_pred = sparse.vstack(parts) if sparse.issparse(parts[0]) else np.concatenate(parts)
        pooled += [
            (name, m, scorer.score(truth, y_pred, groups.get(m), weights[m], classes))
            for m, scorer in scorers.items()
        ]
        report = label_report(truth, y_pred, y_train=y)
        columns = {"label": list(report.labels), "count": report.counts, "f1": report.f1}
        by_label.append(pd.DataFrame({"estimator": name, **columns}))
        if metric := next(iter(groups), ""):
            table = group_table(
                truth,
                y_pred,
                sensitive_features=groups[metric],
                pos_label=scorers[metric].pos_label,
                sample_weight=weights[metric],
            )
            by_group.append(pd.DataFrame({"estimator": name, **table}))
    return {
        "pooled": pd.DataFrame(pooled, columns=["estimator", "metric", "value"]),
        "by_group": pd.concat(by_group or [pd.DataFrame()], ignore_index=True),
        "by_label": pd.concat(by_label or [pd.DataFrame()], ignore_index=True),
    }

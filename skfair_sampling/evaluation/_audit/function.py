"""The function `audit`."""

from typing import Any

import numpy as np

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.inputs.factorize import combine
from skfair_sampling._core.inputs.parameters import check_number, check_seed
from skfair_sampling._core.inputs.related import read_related
from skfair_sampling._core.inputs.sensitive import split_features
from skfair_sampling._core.warn import warn
from skfair_sampling.evaluation._audit.attributes import Attribute, intersect, read_attributes
from skfair_sampling.evaluation._audit.notes import describe
from skfair_sampling.evaluation._audit.result import Audit
from skfair_sampling.evaluation._audit.subject import (
    Subject,
    check_source_of_decisions,
    read_subject,
)
from skfair_sampling.evaluation._audit.tables import measure_all
from skfair_sampling.exceptions import InputError


def audit(
    y_true: Any,
    y_pred: Any = None,
    *,
    sensitive_features: Any,
    y_score: Any = None,
    threshold: Any = None,
    selection_rate: float | None = None,
    pos_label: Any = None,
    reference: Any = None,
    bins: Any = None,
    intersections: bool = False,
    groups: Any = None,
    sample_weight: Any = None,
    confidence: float = 0.95,
    random_state: Any = None,
) -> Audit:
    """Compare sensitive groups, and tell their differences from chance.

    Every rate gets an interval. Every group is compared with a reference group, by a
    difference, a ratio and a test that allows for all the comparisons in the audit.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,) or (n_rows, n_labels)
        True classes, a 0/1 matrix of labels, or a list of labels for each row.
    y_pred : array-like, default=None
        The decisions, in the same form. With no decisions and no scores, the labels
        themselves are audited.
    sensitive_features : array-like of shape (n_rows,) or (n_rows, n_attributes), or dict
        Each column is an attribute, such as sex, and is audited on its own. A missing
        value is a group of its own.
    y_score : array-like of shape (n_rows,) or (n_rows, n_labels), default=None
        Scores for `pos_label`, or a column for each label or sorted class. They add ROC
        AUC and, if they are probabilities, calibration.
    threshold : float, or list or dict with one for each label, default=None
        A score at or above it is a positive decision.
    selection_rate : float, default=None
        Select this share of the rows, from the highest score down. Rows with equal scores
        get equal decisions, with a warning if that misses the share by over a fifth of it.
    pos_label : class or label, default=None
        The favourable outcome. None means 1 for 0/1, -1/1 or boolean labels, and otherwise
        audits each class or label in turn.
    reference : dict, default=None
        By attribute, the group that the others are compared with, as in
        ``{"race": "White"}``. The default is the largest group.
    bins : dict, default=None
        By attribute, the edges that cut a number into bands, as in ``{"age": [25, 40]}``.
        An edge belongs to the band above it.
    intersections : bool, default=False
        Whether to audit the combination of all attributes as well.
    groups : array-like of shape (n_rows,), default=None
        Marks related rows, such as one patient's images, which count as one draw.
    sample_weight : array-like of shape (n_rows,), default=None
        How much each row counts in the rates. Weights never add to the evidence, so repeat
        a row that stands for several people.
    confidence : float, default=0.95
        The level of the intervals. If no group differs, at most ``1 - confidence`` of
        audits have anything significant.
    random_state : int, RandomState instance or None, default=None
        No method here draws at random, so every value gives the same result.

    Returns
    -------
    Audit
        The findings, and the tables ``rates`` and ``disparities``.

    Examples
    --------
    >>> from skfair_sampling.evaluation import audit
    >>> race = ["White"] * 1000 + ["Black"] * 500
    >>> hired = [1] * 600 + [0] * 400 + [1] * 210 + [0] * 290
    >>> result = audit(hired, hired, sensitive_features={"race": race})
    >>> print(result.findings[0])
    race=Black is selected at 0.70 of the rate of race=White (0.62 to 0.78), which is below
    four fifths.
    """
    check_number("confidence", confidence, 0, 1, exclusive=True)
    check_seed(random_state)
    check_source_of_decisions(y_pred, y_score, threshold, selection_rate)
    per_row = {"sensitive_features": sensitive_features, "groups": groups}
    subject = read_subject(
        y_true, y_pred, y_score, threshold, selection_rate, pos_label, sample_weight, **per_row
    )
    columns = split_features(sensitive_features, len(subject.outcomes.weights), "y_true")
    if intersections and len(columns) < 2:
        raise InputError(
            "intersections=True combines attributes, but sensitive_features has only one "
            "column. Pass more, or leave it out."
        )
    attributes = read_attributes(columns, bins, reference, subject.counted)
    if intersections:
        attributes.append(intersect(attributes))
    return audit_attributes(subject, attributes, groups, confidence, pos_label)


def audit_attributes(
    subject: Subject, attributes: list[Attribute], groups: Any, confidence: float, pos_label: Any
) -> Audit:
    """Audit what has been read. `groups` and `pos_label` are as the user gave them."""
    draw = None
    if groups is not None:
        draw = read_related(groups, len(subject.outcomes.weights), "y_true").codes
        draw = draw if subject.counted is None else draw[subject.counted]
        _warn_of_sensitive_groups(draw, attributes)
    rates, disparities = measure_all(subject, attributes, draw, confidence)
    return Audit(
        _rates=rates,
        _disparities=disparities,
        confidence=confidence,
        notes=describe(subject, attributes, draw, pos_label),
        _columns={attribute.name: attribute.columns for attribute in attributes},
    )


def _warn_of_sensitive_groups(draw: IntArray, attributes: list[Attribute]) -> None:
    """Warn if the sets of related rows are just some attribute's groups."""
    n_draws = np.count_nonzero(np.bincount(draw))
    for own in attributes:
        sizes = [len(own.groups), int(draw.max()) + 1]
        if 1 < n_draws == len(own.groups) and combine([own.codes, draw], sizes)[1] == n_draws:
            warn(
                f"groups holds the values of {own.name!r}, so each of its groups counts as one "
                "draw and no difference can show. groups is for related rows, such as one "
                "person's. If there are none, leave it out.",
                UserWarning,
            )

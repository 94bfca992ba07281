"""The function `audit`."""

from dataclasses import replace
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.containers import check_index_order, count_rows
from skfair_sampling._core.factorize import combine, factorize
from skfair_sampling._core.messages import warn
from skfair_sampling._core.parameters import check_choice, check_number
from skfair_sampling._core.related import read_related
from skfair_sampling._core.scores import from_list_form, is_list_form
from skfair_sampling._core.sensitive import Columns, read_groups, split_features
from skfair_sampling._report.text import column_text
from skfair_sampling.evaluation._audit.attributes import (
    Attribute,
    choose_attributes,
    read_attributes,
)
from skfair_sampling.evaluation._audit.comparisons import holm
from skfair_sampling.evaluation._audit.measure import choose_metrics, headline_of, measure
from skfair_sampling.evaluation._audit.measurements import Measurements
from skfair_sampling.evaluation._audit.missing import without_missing
from skfair_sampling.evaluation._audit.notes import describe
from skfair_sampling.evaluation._audit.result import Audit
from skfair_sampling.evaluation._audit.subject import check_source_of_decisions, read_subject
from skfair_sampling.evaluation._audit.summary import totals_of
from skfair_sampling.evaluation._audit.tables import tabulate
from skfair_sampling.exceptions import InputError


def audit(
    y_true: Any = None,
    y_pred: Any = None,
    *,
    sensitive_features: Any,
    y_score: Any = None,
    threshold: Any = None,
    selection_rate: float | None = None,
    greater_is_better: bool = True,
    pos_label: Any = None,
    metrics: Any = None,
    reference: Any = None,
    unprivileged: Any = None,
    bins: Any = None,
    intersections: bool | str | None = None,
    within: Any = None,
    missing: str = "group",
    groups: Any = None,
    sample_weight: Any = None,
    confidence: float = 0.95,
) -> Audit:
    """Compare sensitive groups, and tell their differences from chance.

    Every rate gets an interval. Every group is compared with a reference group, by a
    difference, a ratio and a test that allows for every pair of groups in the audit.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,) or (n_rows, n_labels), default=None
        True classes, a 0/1 matrix of labels, or a list of labels for each row. NaN is an
        unknown outcome, which only selection rates use. With None, as in hiring, the rates that
        need labels are left out.
    y_pred : array-like, default=None
        The decisions, in the same form. With no decisions and no scores, the labels
        themselves are audited.
    sensitive_features : array-like of shape (n_rows,) or (n_rows, n_attributes), or dict
        Each column is an attribute, such as sex, and is audited on its own.
    y_score : array-like of shape (n_rows,) or (n_rows, n_labels), default=None
        Scores for `pos_label`, or a column for each label or sorted class. They add ROC
        AUC and, if they are probabilities, calibration. With no labels they may be any number,
        such as pay, and give ``mean_score`` and ``scoring_rate``, the share above the median.
    threshold : float, or list or dict with one for each label, default=None
        A score at or above it is a positive decision; at or below, if low scores are better.
    selection_rate : float, default=None
        Select this share of the rows, from the best score down. Rows with equal scores
        get equal decisions, with a warning if that misses the share by over a fifth of it.
    greater_is_better : bool, default=True
        False if a low score means `pos_label`, as for a risk.
    pos_label : class or label, or list of classes, default=None
        The outcome that is counted; the classes in a list count as one. None means 1 for 0/1,
        -1/1 or boolean labels, and otherwise audits each class or label in turn.
    metrics : list of str, default=None
        Test and report only these, such as ``["selection_rate"]``. Fewer tests need less evidence.
    reference : dict, default=None
        By attribute, the group that the others are compared with, as in
        ``{"race": "White"}``. The default has the highest selection rate, among the known
        groups with at least 2% of the rows.
    unprivileged : value, list, tuple or dict, default=None
        Pool these rows, as in ``{"region": ["west", "south"]}``, and compare them with everyone
        else. That takes the place of a lone attribute, or of ``intersections="only"``.
    bins : dict, default=None
        By attribute, the edges that cut a number into bands, as in ``{"age": [25, 40]}``.
        An edge belongs to the band above it.
    intersections : bool or "only", default=None
        Whether to audit the combination of all attributes as well, or only that. None does so
        if there are no true labels and no `unprivileged`.
    within : array-like of shape (n_rows,), or dict or frame of such columns, default=None
        A legitimate factor, such as the job applied for. Groups are compared inside each of its
        values, and the results are pooled (Mantel and Haenszel).
    missing : {"group", "exclude"}, default="group"
        Whether a missing sensitive value is a group of its own, or rows with a missing
        sensitive value, decision, score, factor or id are left out.
    groups : array-like of shape (n_rows,), default=None
        Marks related rows, such as one patient's images, which count as one draw.
    sample_weight : array-like of shape (n_rows,), default=None
        How much each row counts in the rates. Weights never add to the evidence, so repeat
        a row that stands for several people.
    confidence : float, default=0.95
        The level of the intervals. If no group differs, at most ``1 - confidence`` of
        audits have anything significant.

    Returns
    -------
    Audit
        The findings, the tables ``rates`` and ``disparities``, and :meth:`Audit.check`.

    Examples
    --------
    >>> from skfair_sampling.evaluation import audit
    >>> race = ["White"] * 1000 + ["Black"] * 500
    >>> hired = [1] * 600 + [0] * 400 + [1] * 210 + [0] * 290
    >>> result = audit(y_pred=hired, sensitive_features={"race": race})
    >>> print(result.findings[0])
    race=Black is selected at 0.70 of the rate of race=White (0.62 to 0.78), which is below
    four fifths.
    """
    check_number("confidence", confidence, 0, 1, exclusive=True)
    check_choice("missing", missing, ("group", "exclude"))
    check_source_of_decisions(y_pred, y_score, threshold, selection_rate)
    y_score = from_list_form(y_score, name="y_score") if is_list_form(y_score) else y_score
    given = {"y_true": y_true, "y_pred": y_pred, "y_score": y_score}
    first = next((name for name, values in given.items() if values is not None), None)
    if first is None:
        raise InputError("There is nothing to audit. Pass y_true, y_pred or y_score.")
    n_rows = count_rows(given[first], first)
    given |= {"groups": groups, "sample_weight": sample_weight}
    check_index_order(**given, sensitive_features=sensitive_features, within=within)
    columns = split_features(sensitive_features, n_rows, first)
    factors = [] if within is None else _split_factors(within, n_rows, first)
    left_out = []
    if missing == "exclude":
        given, both, note = without_missing(given, [*columns, *factors], n_rows)
        columns, factors, left_out = both[: len(columns)], both[len(columns) :], [note]

    subject = read_subject(
        given["y_true"],
        given["y_pred"],
        given["y_score"],
        threshold=threshold,
        selection_rate=selection_rate,
        pos_label=pos_label,
        sample_weight=given["sample_weight"],
        greater_is_better=greater_is_better,
    )
    if intersections is None:
        intersections = y_true is None and unprivileged is None and len(columns) > 1
    each = read_attributes(columns, bins, reference, subject.counted)
    attributes = choose_attributes(each, intersections, unprivileged)
    totals, rows = totals_of(subject), slice(None) if subject.counted is None else subject.counted
    if left_out:
        totals["rows_left_out"] = n_rows - totals["rows"]
    draw = stratum = None
    if groups is not None:
        draw = read_related(given["groups"], totals["rows"], first).codes[rows]
        _warn_of_sensitive_groups(draw, attributes)
    if factors:
        stratum = factorize(read_groups(factors).codes[rows])[0].astype(np.intp)
        _check_overlap(stratum, attributes)

    reported, alpha = choose_metrics(subject, metrics), 1 - confidence
    evidence = measure(subject, attributes, reported, draw, stratum)
    is_matrix = subject.outcomes.is_matrix
    measured = Measurements(
        divisions=[attribute.division for attribute in attributes],
        outcomes={name: subject.outcome(name) for name in subject.names},
        metrics=reported,
        headline=headline_of(subject),
        evidence=evidence,
        alpha=alpha,
        n_tests=sum(own.n_pairs for (*_, metric), own in evidence.items() if metric in reported),
        totals=totals,
        has_labels=subject.has_labels,
        is_matrix=is_matrix,
        is_named=subject.source is not None or isinstance(subject.names[0], str),
        is_class_assumed=pos_label is None and not is_matrix and len(subject.names) == 1,
        is_weighted=subject.weights is not None,
        within=" & ".join(column_text(name) for name, _ in factors) or None,
    )
    rates, disparities = tabulate(measured, attributes)
    significant = holm(disparities["p_value"], alpha, measured.n_tests)
    return Audit(
        _rates=rates,
        _disparities=disparities | {"significant": significant},
        confidence=confidence,
        notes=(*describe(subject, attributes, measured, disparities, draw), *left_out),
        _columns={attribute.name: attribute.columns for attribute in attributes},
        _measured=replace(measured, n_significant=int(significant.sum())),
    )


def _split_factors(within: Any, n_rows: int, other: str) -> Columns:
    """Split `within` into named columns, as ``sensitive_features`` is."""
    columns = split_features(within, n_rows, other, "within")
    return [("the factor" if name is None else name, values) for name, values in columns]


def _check_overlap(stratum: IntArray, attributes: list[Attribute]) -> None:
    """Refuse a factor inside whose values no two groups ever meet."""
    n_strata = int(stratum.max()) + 1
    for own in attributes:
        sizes = [n_strata, len(own.groups)]
        if len(own.groups) > 1 and combine([stratum, own.codes], sizes)[1] == n_strata:
            raise InputError(
                f"No value of `within` has two groups of {own.name!r}, so they cannot "
                "be compared inside it. Use a coarser factor, or leave it out."
            )


def _warn_of_sensitive_groups(draw: IntArray, attributes: list[Attribute]) -> None:
    """Warn if the sets of related rows are just some attribute's groups."""
    n_draws = np.count_nonzero(np.bincount(draw))
    for own in attributes:
        sizes = [len(own.groups), int(draw.max()) + 1]
        if 1 < n_draws == len(own.groups) and combine([own.codes, draw], sizes)[1] == n_draws:
            warn(
                f"`groups` holds the values of {own.name!r}, so each of its groups "
                "counts as one draw and no difference can show. It is for related rows, such as "
                "one person's. If there are none, leave it out.",
                UserWarning,
            )

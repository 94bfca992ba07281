"""Measure every label by every attribute."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray, sum_by
from skfair_sampling._core.containers import has_rows
from skfair_sampling._core.messages import listed, suggest
from skfair_sampling._core.rates import RATES, row_kinds
from skfair_sampling.evaluation._audit.attributes import Attribute
from skfair_sampling.evaluation._audit.estimates import Estimate, Sample
from skfair_sampling.evaluation._audit.evidence import Evidence
from skfair_sampling.evaluation._audit.measurements import WHOLE_ROW
from skfair_sampling.evaluation._audit.rates import estimate_rates
from skfair_sampling.evaluation._audit.scores import (
    estimate_calibration_gap,
    estimate_mean,
    estimate_roc_auc,
    is_worse_than_chance,
)
from skfair_sampling.evaluation._audit.strata import Strata, spread_over_strata
from skfair_sampling.evaluation._audit.subject import Label, Subject, median
from skfair_sampling.exceptions import InputError

MAX_CELLS = 50_000  # groups times labels, over all attributes
MAX_STRATIFIED_CELLS = 2_000_000  # those, times the values of `within`

# Each metric that is a count over a count, and the rate that says which rows it counts.
_SHARES = RATES | {"scoring_rate": RATES["selection_rate"], WHOLE_ROW: RATES["error_rate"]}


def choose_metrics(subject: Subject, chosen: Any) -> list[str]:
    """Return the metrics that can be measured, or those of them that the user has `chosen`."""
    decided, scored = subject.has_decisions, subject.scores is not None
    if subject.has_labels:
        possible = list(RATES) if decided else ["base_rate"]
        possible += ["roc_auc"] * scored + ["calibration_gap"] * subject.has_probabilities
    else:
        possible = ["selection_rate" if decided else "scoring_rate"] + ["mean_score"] * scored
    if chosen is None:
        return possible
    wanted = list(chosen) if has_rows(chosen) or isinstance(chosen, set) else [chosen]
    wrong = [name for name in wanted if name not in possible]
    if wrong or not wanted:
        raise InputError(
            f"`metrics` asks for {listed(wrong) or 'nothing'}, but this audit can "
            f"measure only {listed(possible)}. {suggest(wrong[0], possible) if wrong else ''}"
        )
    return [name for name in possible if name in wanted]


def headline_of(subject: Subject) -> str:
    """Return the metric that is held against four fifths, and that picks the reference."""
    if subject.has_decisions:
        return "selection_rate"
    return "base_rate" if subject.has_labels else "scoring_rate"


class _Rows(NamedTuple):
    """What the metrics of one label are estimated from."""

    label: Label
    kinds: IntArray  # from `row_kinds`
    sign: int
    by_score: IntArray | None  # sorts the known rows by score

    @classmethod
    def of(cls, label: Label, subject: Subject) -> "_Rows":
        """Prepare a label. With no labels and no decisions, a score above the median selects."""
        selected, by_score = label.decisions, None
        if label.scores is not None and subject.has_labels:
            by_score = np.argsort(label.scores[... if label.unknown is None else ~label.unknown])
        elif label.scores is not None and selected is None:
            selected = label.scores > median(label.scores, subject.weights)
        selected = label.truth if selected is None else selected
        return cls(label, row_kinds(label.truth, selected, label.unknown), subject.sign, by_score)

    def estimates(self, sample: Sample, metrics: list[str]) -> dict[str, Estimate]:
        """Estimate the `metrics` in each of the sample's groups."""
        found = estimate_rates(sample, self.kinds, {m: _SHARES[m] for m in metrics if m in _SHARES})
        _, truth, _, scores, unknown = self.label
        if scores is None:
            return found
        if "mean_score" in metrics:
            found["mean_score"] = estimate_mean(sample, self.sign * scores)
        if unknown is not None:
            sample, truth, scores = sample.only(~unknown), truth[~unknown], scores[~unknown]
        if "roc_auc" in metrics and self.by_score is not None:
            found["roc_auc"] = estimate_roc_auc(sample, truth, scores, self.by_score)
        if "calibration_gap" in metrics:
            chances = scores if self.sign > 0 else 1 + scores
            found["calibration_gap"] = estimate_calibration_gap(sample, truth, chances)
        return found

    def mass(self, sample: Sample, metric: str, estimate: Estimate) -> FloatArray:
        """Return the weight of the rows behind each group's `estimate`; 0 if it is undefined."""
        mass = estimate.n.astype(float)
        if sample.weights is not None:
            rate = _SHARES.get(metric, RATES["base_rate"])
            counts = np.isin(self.kinds, rate.among)
            mass = sum_by(sample.group, sample.weights * counts, sample.n_groups)
        return np.where(np.isnan(estimate.value), 0, mass)


def measure(
    subject: Subject,
    attributes: list[Attribute],
    metrics: list[str],
    draw: IntArray | None,
    stratum: IntArray | None,
) -> dict[tuple[Any, Any, str], Evidence]:
    """Return the evidence, by attribute, label and metric.

    Parameters
    ----------
    subject, attributes
        What is audited, and by what.
    metrics : list of str
        Those that are reported. A few more are measured, which the findings and `check` need.
    draw, stratum : ndarray of shape (n_rows,) or None
        The number of each row's set of related rows, and of its value of ``within``.
    """
    n_strata = 1 if stratum is None else int(stratum.max()) + 1
    _check_size(attributes, len(subject.columns), n_strata)
    needed = [*metrics, headline_of(subject), *["base_rate"] * subject.has_labels]
    needed += ["false_positive_rate"] * ("true_positive_rate" in metrics)
    weights, evidence = subject.weights, {}
    samples = [Sample(own.codes, len(own.groups), weights, draw) for own in attributes]
    of_cells = [
        Sample(own.group * n_strata + stratum, own.n_groups * n_strata, weights, draw)
        for own in samples
        if stratum is not None
    ]

    def add(rows: _Rows, names: list[str]) -> None:
        if stratum is not None:
            of_strata = Sample(stratum, n_strata, weights, draw)
            by_stratum = rows.estimates(of_strata, names)
        for i, (attribute, sample) in enumerate(zip(attributes, samples, strict=True)):
            by_cell = rows.estimates(of_cells[i], names) if of_cells else {}
            for metric, estimate in rows.estimates(sample, names).items():
                strata = None
                if by_cell:
                    cells, overall = by_cell[metric], by_stratum[metric]
                    strata = Strata(
                        replace(cells, influence=None),
                        rows.mass(of_cells[i], metric, cells).reshape(-1, n_strata),
                        spread_over_strata(sample, overall, rows.mass(of_strata, metric, overall)),
                    )
                key = attribute.name, rows.label.name, metric
                evidence[key] = Evidence.of(estimate, metric in _SHARES, strata)

    for label in subject.labels():
        rows = _Rows.of(label, subject)
        if rows.by_score is not None:
            _check_direction(rows, subject, draw)
        add(rows, needed)
    if "error_rate" in metrics and (label_of_rows := _whole_rows(subject)) is not None:
        add(_Rows.of(label_of_rows, subject), [WHOLE_ROW])
    return evidence


def _whole_rows(subject: Subject) -> Label | None:
    """Return a label whose errors are those of whole rows, if these are not one label's."""
    if len(subject.columns) == 1 and (subject.thresholds or len(subject.outcomes.names) <= 2):
        return None
    decided = subject.decided()
    rows = slice(None) if subject.counted is None else subject.counted
    wrong, unknown = decided.wrong[rows], decided.checked_weights[rows] == 0
    return Label(None, np.zeros_like(wrong), wrong, None, unknown)


def _check_direction(rows: _Rows, subject: Subject, draw: IntArray | None) -> None:
    """Refuse scores that rank their label worse than chance, beyond doubt."""
    everyone = Sample(np.zeros(len(rows.kinds), np.intp), 1, subject.weights, draw)
    auc = rows.estimates(everyone, ["roc_auc"])["roc_auc"]
    if not is_worse_than_chance(auc, len(subject.columns))[0]:
        return
    option = "`greater_is_better=False`"
    side, advice = (
        ("low", f"pass {option}") if subject.sign > 0 else ("high", f"leave out {option}")
    )
    raise InputError(
        f"The scores rank {subject.outcome(rows.label.name)} worse than chance, with a ROC AUC of "
        f"{auc.value[0]:.2f}. If a {side} score means that outcome, {advice}. If they are for "
        f"another outcome, name it with `pos_label`. If they really are that poor, "
        f"pass the decisions alone, as `y_pred`."
    )


def _check_size(attributes: list[Attribute], n_labels: int, n_strata: int) -> None:
    n_groups = sum(len(attribute.groups) for attribute in attributes)
    if n_groups * n_labels > MAX_CELLS:
        widest = max(attributes, key=lambda attribute: len(attribute.groups))
        raise InputError(
            f"{n_groups:,} groups by {n_labels:,} labels is over the limit of {MAX_CELLS:,}; "
            f"{widest.name!r} alone has {len(widest.groups):,} groups. Cut numbers into bands "
            f"with `bins`, leave out ids, or set `pos_label`."
        )
    if n_groups * n_labels * n_strata > MAX_STRATIFIED_CELLS:
        raise InputError(
            f"`within` has {n_strata:,} values, which with {n_groups:,} groups and "
            f"{n_labels:,} labels is over the limit of {MAX_STRATIFIED_CELLS:,} cells. Use a "
            "coarser factor."
        )

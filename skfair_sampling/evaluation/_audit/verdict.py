"""Hold an audit against limits: `Audit.check` and its result."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from skfair_sampling._core.labels import positive_class
from skfair_sampling._core.parameters import check_number
from skfair_sampling._core.registry import GROUP_METRICS, GroupMetric
from skfair_sampling._core.stored import Stored
from skfair_sampling._report.page import Section, render_tables, render_text
from skfair_sampling._report.text import capitalized, column_text, joined
from skfair_sampling.evaluation._audit.evidence import MOST_PAIRED, Evidence
from skfair_sampling.evaluation._audit.measurements import Division, Measurements
from skfair_sampling.evaluation._audit.pairs import Margin, Pair, worst_doubt, worst_failure
from skfair_sampling.evaluation._audit.phrases import (
    base_rates_text,
    rates_text,
    rows_needed_text,
    unjudged_sentences,
)
from skfair_sampling.evaluation._audit.wording import percent_text, ratio_text
from skfair_sampling.exceptions import InputError

Status = Literal["failed", "inconclusive", "passed"]
_WORST_FIRST: tuple[Status, ...] = ("failed", "inconclusive", "passed")


@dataclass(frozen=True, repr=False)
class Verdict(Stored):
    """What :meth:`Audit.check` returns. It prints as sentences, and is true only for a pass.

    Attributes
    ----------
    status : {"failed", "inconclusive", "passed"}
        The worst status among the limits.
    limits : tuple of dict
        For each limit and attribute, worst first: the ``metric``, the ``attribute``, its
        ``status`` and a ``sentence`` that names the groups.
    notes : tuple of str
        What the verdict does not cover, such as groups that are too small to judge.

    Examples
    --------
    >>> from skfair_sampling.evaluation import audit
    >>> result = audit(y_pred=[1, 0] * 10, sensitive_features={"sex": ["f"] * 10 + ["m"] * 10})
    >>> verdict = result.check(min_disparate_impact=0.8)
    >>> verdict.status, bool(verdict)
    ('inconclusive', False)
    """

    status: Status
    limits: tuple[dict[str, Any], ...]
    notes: tuple[str, ...]

    def __bool__(self) -> bool:
        return self.status == "passed"

    def _section(self) -> Section:
        points = [*(limit["sentence"] for limit in self.limits), *self.notes]
        return Section(f"Verdict: {self.status}", "", points=points)

    def __repr__(self) -> str:
        return render_text([self._section()])

    def _repr_html_(self) -> str:
        return render_tables([self._section()])


class _Test(NamedTuple):
    """One limit on one rate of one label, by one attribute."""

    metric: GroupMetric
    margin: Margin
    division: Division
    label: Any
    rate: str
    evidence: Evidence


class _Outcome(NamedTuple):
    """How a test came out, and the pair of groups that decided that."""

    test: _Test
    status: Status
    pair: Pair | None


def check(measured: Measurements, given: Mapping[str, Any], min_share: float) -> Verdict:
    """Return the verdict on the limits that are `given`, by the names that `Audit.check` has."""
    check_number("min_share", min_share, 0, 1)
    tests = list(_tests(measured, given))
    judged = measured.judged(min_share)
    classes = [] if measured.is_matrix else list(measured.outcomes)
    for test in tests:
        if len(classes) > 2 and test.metric.needs_class(len(classes)):
            positive_class(classes, None, f"`{test.metric.limit}`")
    if len(classes) == 2:  # neither was named, so the verdict must be the same for both
        outcomes, others = (
            _judge(measured, [test for test in tests if test.label == one], judged)
            for one in classes
        )
        if _worst(outcomes) != _worst(others):
            raise InputError(
                f"The verdict is {_worst(outcomes)} for {classes[0]!r}, but {_worst(others)} for "
                f"{classes[1]!r}. Name the favourable outcome with `pos_label`."
            )
    else:
        outcomes = _judge(measured, tests, judged)
    notes = unjudged_sentences(measured, judged, min_share)
    if measured.is_class_assumed and _worst(outcomes) != "failed":
        notes += _for_the_other_class(measured, tests, _worst(outcomes))
    if measured.headline == "base_rate":
        notes.append(
            "There are no decisions, so this verdict is on the labels themselves. To judge a "
            "model, pass its decisions as `y_pred`."
        )
    by_limit: dict[tuple[str, Any], list[_Outcome]] = {}
    for outcome in sorted(outcomes, key=_rank):
        test = outcome.test
        by_limit.setdefault((test.metric.name, test.division.name), []).append(outcome)
    limits = [
        {"metric": name, "attribute": by, "status": own[0].status}
        | {"sentence": _sentence(measured, own, not judged[by].all())}
        for (name, by), own in by_limit.items()
    ]
    return Verdict(_worst(outcomes), tuple(limits), tuple(notes))


def _tests(measured: Measurements, given: Mapping[str, Any]) -> Iterator[_Test]:
    """Yield what the limits ask for, and refuse any that this audit cannot answer."""
    limits = [(own, given[own.limit]) for own in GROUP_METRICS.values()]
    limits = [(metric, value) for metric, value in limits if value is not None]
    if not limits:
        raise InputError("check needs a limit, such as min_disparate_impact=0.8.")
    for metric, value in limits:
        check_number(metric.limit, value, 0, 1)
        for wanted in metric.rates:
            if (rate := measured.rate_for(wanted)) is None:
                raise InputError(f"`{metric.limit}` {_lack(measured, metric, wanted)}")
            margin = Margin(value, metric.is_ratio)
            for division, label, evidence in measured.each(rate):
                yield _Test(metric, margin, division, label, rate, evidence)


def _lack(measured: Measurements, metric: GroupMetric, rate: str) -> str:
    """Say why an audit does not have a `rate` that a limit on `metric` needs."""
    if metric.needs_truth and not measured.has_labels:
        return "needs true labels. Pass `y_true`, or leave the limit out."
    if measured.headline == "base_rate" and (metric.needs_truth or "roc_auc" in measured.metrics):
        return (
            "needs `y_pred`, or `threshold` or "
            "`selection_rate` to decide by scores. Pass one, or leave the limit out."
        )
    rate = measured.headline if rate == "selection_rate" else rate
    return f"needs {rate}, which `metrics` leaves out. Add it there."


def _level(measured: Measurements, tests: list[_Test]) -> float:
    """Return the p-value at which a pair is beyond chance, among all that the tests look at."""
    pairs = {(test.division.name, test.label, test.rate): test.evidence.n_pairs for test in tests}
    level = measured.alpha / max(sum(pairs.values()), 1)
    return max(level, measured.level)  # what the findings call significant must be so here too


def _judge(measured: Measurements, tests: list[_Test], judged: Mapping[Any, Any]) -> list[_Outcome]:
    alpha, level, outcomes = measured.alpha, _level(measured, tests), []
    can_compare = any(marked.sum() > 1 for marked in judged.values())
    for test in tests:
        groups = np.flatnonzero(judged[test.division.name])
        if pair := worst_failure(test.evidence, test.margin, alpha, level):
            outcomes.append(_Outcome(test, "failed", pair))
        elif not can_compare or len(groups) > MOST_PAIRED:
            outcomes.append(_Outcome(test, "inconclusive", None))
        elif len(groups) > 1:
            pair = worst_doubt(test.evidence, groups, test.margin, alpha, level)
            outcomes.append(_Outcome(test, "inconclusive" if pair else "passed", pair))
    return outcomes


def _worst(outcomes: list[_Outcome]) -> Status:
    return min((outcome.status for outcome in outcomes), key=_WORST_FIRST.index)


def _rank(outcome: _Outcome) -> tuple[int, float]:
    """Order by status; then failures by their gap, and doubts by the rows that they need."""
    pair, size = outcome.pair, 0.0
    if pair and outcome.status == "failed":
        is_ratio = outcome.test.margin.is_ratio
        low, high = pair.lower_value, pair.higher_value
        size = 1 - low / high if is_ratio else high - low
    elif pair:
        size = float(np.nan_to_num(pair.more_rows, nan=np.inf))
    return _WORST_FIRST.index(outcome.status), -size


def _for_the_other_class(measured: Measurements, tests: list[_Test], status: Status) -> list[str]:
    """Refuse a pass that would be a failure if 0, and not 1, were the favourable outcome."""
    level = _level(measured, tests)
    for test in tests:
        if not test.metric.needs_class(2):
            continue
        # The other class's true positive rate is one minus this one's false positive rate.
        rate = test.rate if test.margin.is_ratio else "false_positive_rate"
        evidence = measured.evidence[test.division.name, test.label, rate].complement()
        if worst_failure(evidence, test.margin, measured.alpha, level):
            sentence = (
                f"{_limit_text(test)} would fail if the favourable outcome were not "
                f"{measured.outcomes[test.label]}, but the other class. Say which is meant, with "
                f"`pos_label=1` or with the other class's value."
            )
            if status == "passed":
                raise InputError(sentence)
            return [sentence]
    return []


def _limit_text(test: _Test) -> str:
    return f"`{test.metric.limit}={test.margin.value!r}` by {column_text(test.division.name, 80)}"


def _sentence(measured: Measurements, outcomes: list[_Outcome], has_small_groups: bool) -> str:
    """Describe one limit by one attribute, given its `outcomes` with the worst first."""
    test, status, pair = outcomes[0]
    opening = f"{capitalized(status)}: {_limit_text(test)}."
    if status == "passed":
        groups = "the groups that are large enough to judge" if has_small_groups else "groups"
        labels = list(measured.outcomes.values())
        which = labels[0] if len(labels) == 1 else f"each of {len(labels):,} outcomes"
        return (
            f"{opening} For {which}, every pair of {groups} is shown to be inside the limit, at "
            f"{percent_text(1 - measured.alpha)} confidence."
        )
    if pair is None:
        return f"{opening} A pass needs from 2 to {MOST_PAIRED} groups that are judged."
    text = f"{opening} {capitalized(rates_text(measured, *test[2:5], pair))}"
    if test.margin.is_ratio and pair.higher_value > 0:
        text += (
            f", a ratio of {ratio_text(pair.lower_value / pair.higher_value, test.margin.value)}"
        )
    if status == "failed":
        text += ". That is beyond chance."
    elif pair.is_outside:
        text += ". That is outside the limit, but chance could explain it."
    else:
        text += "." if np.isnan(pair.more_rows) else ". The true gap could be outside the limit."
    if test.rate == "selection_rate" and pair.is_outside:
        text += base_rates_text(measured, test.division.name, test.label, pair.lower, pair.higher)
    text += rows_needed_text(test.division, pair)
    alike = dict.fromkeys(own.test.label for own in outcomes if own.status == status)
    if others := [measured.outcomes[label] for label in alike if label != test.label]:
        text += f" The status is the same for {joined(others, 3)}."
    if not test.division.is_known[[pair.lower, pair.higher]].all():
        text += " To leave out rows with a missing value, pass `missing='exclude'`."
    return text

"""Hold an audit against limits: `Audit.check` and its result."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from skfair_sampling._core.containers import has_rows
from skfair_sampling._core.labels import positive_class
from skfair_sampling._core.messages import Advice
from skfair_sampling._core.parameters import check_choice, check_number
from skfair_sampling._core.registry import GROUP_METRICS, GroupMetric
from skfair_sampling._report.intervals import Entry
from skfair_sampling._report.page import (
    Reported,
    Section,
    Settings,
    as_columns,
    as_frame,
    tidy_table,
)
from skfair_sampling._report.text import (
    capitalized,
    column_text,
    joined,
    percent_text,
    plain_name,
    ratio_text,
    text_of,
)
from skfair_sampling.evaluation._evidence import WHOLE_ROW, Measurements
from skfair_sampling.evaluation._inputs import MERGED, Attribute, check_attribute_names
from skfair_sampling.evaluation._pairs import (
    FAILED,
    MOST_PAIRED,
    NOT_JUDGED,
    OPEN,
    PASSED,
    Judge,
    Margin,
    Pairs,
    Scope,
    scopes_of,
    small_group_sentences,
)
from skfair_sampling.exceptions import InputError

_STATUSES: tuple[Any, ...] = "failed", "inconclusive", "passed", "not judged"  # by a pair's status
_MOST_NAMED = 3  # groups of one attribute, in a verdict's first lines
_PAIRS = {
    "all": "All pairs of groups were judged.",
    "reference": "Each group was judged against the reference alone.",
}
_ON_LABELS = Advice(
    "There are no decisions, so this verdict is on the labels themselves. To judge a model, pass "
    "its decisions as `y_pred`."
)
_COLUMNS = {
    **dict.fromkeys(["limit", "attribute", "group"], object),
    **dict.fromkeys(["value", "low", "high"], float),
    **dict.fromkeys(["status", "against", "metric", "label", "within"], object),
}


@dataclass(frozen=True, repr=False)
class Verdict(Reported):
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
    pairs : {"all", "reference"}
        Whether all pairs of groups were judged, or each group against the reference.

    Examples
    --------
    >>> from skfair_sampling.evaluation import audit
    >>> result = audit(y_pred=[1, 0] * 10, sensitive_features={"sex": ["f"] * 10 + ["m"] * 10})
    >>> verdict = result.check(min_disparate_impact=0.8)
    >>> verdict.status, bool(verdict)
    ('inconclusive', False)
    """

    status: Literal["failed", "inconclusive", "passed"]
    limits: tuple[dict[str, Any], ...]
    notes: tuple[str, ...]
    pairs: str = "all"
    _overview: str = field(default="", compare=False)
    _rows: tuple[tuple[Any, ...], ...] = field(default=(), compare=False)

    def __bool__(self) -> bool:
        return self.status == "passed"

    @cached_property
    def table(self) -> Any:
        """A frame with a row for each ``limit``, ``attribute`` and ``group``.

        A row shows the group's worst comparison. Its ``value`` is the group's ``metric`` over that
        of the group that it is held ``against``, or minus it, for one ``label`` and perhaps
        ``within`` one stratum. ``low`` and ``high`` are one-sided bounds at the audit's confidence.

        The ``status`` is a verdict's, or ``"not judged"`` for a small group. A failed pair counts
        against its worse-off group, and an inconclusive one against its smaller group, unless the
        other has failed. A group that no pair counts against shows its best pair, so of two groups
        both rows have the same status.
        """
        return as_frame(tidy_table(self._rows, _COLUMNS))

    def to_dict(self) -> dict[str, Any]:
        """Return the verdict as plain values.

        Returns
        -------
        dict
            ``status``, ``pairs``, ``limits``, ``notes``, and the rows of ``table``.
        """
        return {
            "status": self.status,
            "pairs": self.pairs,
            "limits": [own | {"sentence": str(own["sentence"])} for own in self.limits],
            "notes": list(map(str, self.notes)),
            "table": [dict(zip(_COLUMNS, row, strict=True)) for row in self._rows],
        }

    def _summary(self) -> list[Section]:
        points = [self._overview, *(limit["sentence"] for limit in self.limits), *self.notes]
        return [Section(f"Verdict: {self.status}", "", points=list(filter(None, points)))]

    def _page(self) -> tuple[str, list[Section], Mapping[str, str], Settings]:
        rows = [
            {
                "limit": plain_name(row["limit"].partition("_")[2]),
                "by": column_text(row["attribute"], 80),
                "group": row["group"],
                "against": text_of(row["against"], 200),
                "value": Entry(None, None, row["value"], row["low"], row["high"]).text,
                "status": row["status"],
            }
            for row in self.to_dict()["table"]
        ]
        text = "Each group's worst comparison, as a ratio or a difference, with one-sided bounds."
        table = Section("Each group", text, as_columns(rows), level=3)
        return "Verdict", self._summary() + [table] * bool(rows), {}, ()


def check(
    measured: Measurements, given: Mapping[str, Any], attributes: Any, pairs: str, min_share: float
) -> Verdict:
    """Return the verdict on the limits that are `given`. `Audit.check` documents the rest."""
    check_number("min_share", min_share, 0, 1)
    check_choice("pairs", pairs, _PAIRS)
    limits, chosen = _read_limits(measured, given), _choose(measured, attributes)
    scopes = scopes_of(measured, chosen, min_share, pairs == "reference")
    level = measured.level_among(chosen, {rate for _, _, rates in limits for rate in rates})

    found: list[dict[str, Any]] = []
    rows = []
    standings: dict[Any, dict[int, int]] = {own.name: {} for own in chosen}  # each group's worst
    failing: dict[Any, set[int]] = {own.name: set() for own in chosen}  # in any failed pair
    for metric, margin, rates in limits:
        for scope in scopes:
            attribute = scope.attribute
            judges = {rate: Judge(measured, scope, rate, margin, level) for rate in rates}
            judged = Pairs.concatenate([own.pairs() for own in judges.values()]).worst_first(margin)
            for group, pair in _pair_of_each_group(measured, scope, judged):
                rows.append((metric.limit, *_row(judges[pair.metric], group, pair)))
                worst = standings[attribute.name].get(group, NOT_JUDGED)
                standings[attribute.name][group] = min(worst, pair.status)
            failed = judged.take(judged.status == FAILED)
            failing[attribute.name] |= {*failed.lower, *failed.higher}
            status = judged.status.min(initial=NOT_JUDGED)
            if all(own.judged.sum() < 2 for own in scopes):
                status = min(status, OPEN)
            if status != NOT_JUDGED:
                sentence = f"{capitalized(_STATUSES[status])}: {_limit_text(metric, margin)}, by "
                sentence += f"{attribute.title}. {_reason(judges, judged, status)}"
                about = {"metric": metric.name, "attribute": attribute.name}
                found.append(about | {"status": _STATUSES[status], "sentence": Advice(sentence)})

    found.sort(key=lambda limit: _STATUSES.index(limit["status"]))
    notes, status = list(small_group_sentences(scopes, failing, min_share)), found[0]["status"]
    if measured.is_class_assumed and status != "failed":
        notes += _for_the_other_class(measured, limits, scopes, level, status)
    if measured.headline == "base_rate":
        notes.append(_ON_LABELS)
    overview = _overview(chosen, standings, pairs)
    return Verdict(status, tuple(found), tuple(notes), pairs, overview, tuple(rows))


Limit = tuple[GroupMetric, Margin, list[str]]  # with the audit's metrics that are held to it


def _read_limits(measured: Measurements, given: Mapping[str, Any]) -> list[Limit]:
    """Return the limits that are set, and refuse any that this audit cannot answer."""
    limits, classes = [], list(measured.outcomes)
    is_class_open = not measured.is_matrix and (len(classes) > 1 or measured.is_class_assumed)
    for metric in GROUP_METRICS.values():
        if (value := given[metric.limit]) is None:
            continue
        check_number(metric.limit, value, 0, 1)
        rates = [_rate_for(measured, metric, rate) for rate in metric.rates]
        if is_class_open and metric.needs_class(max(len(classes), 2)):
            positive_class(classes, None, f"`{metric.limit}`")
        is_amount = rates == ["scoring_rate"] and measured.has_amounts
        if metric.is_ratio and is_amount and "mean_score" in measured.metrics:
            rates.append("mean_score")
        limits.append((metric, Margin(value, metric.is_ratio), rates))
    if not limits:
        raise InputError("check needs a limit, such as min_disparate_impact=0.8.")
    return limits


def _rate_for(measured: Measurements, metric: GroupMetric, rate: str) -> str:
    """Return what stands for a `rate` of a limit on `metric`, or say why the audit lacks it."""
    if found := measured.rate_for(rate):
        return found
    rate = measured.headline if rate == "selection_rate" else rate
    lack = f"{rate}, which `metrics` leaves out. Add it there."
    if metric.needs_truth and not measured.has_labels:
        lack = "true labels. Pass `y_true`, or leave the limit out."
    elif measured.headline == "base_rate" and (metric.needs_truth or "roc_auc" in measured.metrics):
        lack = (
            "`y_pred`, or `threshold` or `selection_rate` to decide by scores. Pass one, or leave "
            "the limit out."
        )
    raise InputError(f"`{metric.limit}` needs {lack}")


def _choose(measured: Measurements, attributes: Any) -> list[Attribute]:
    """Return the attributes that the user named, or all."""
    if attributes is None:
        return measured.attributes
    is_several = has_rows(attributes) or isinstance(attributes, set)
    wanted = list(attributes) if is_several else [attributes]
    if not wanted:
        raise InputError("`attributes` is empty. Name at least one, or leave it out to judge all.")
    check_attribute_names(wanted, "attributes", [own.name for own in measured.attributes])
    return [own for own in measured.attributes if own.name in wanted]


def _pair_of_each_group(
    measured: Measurements, scope: Scope, pairs: Pairs
) -> Iterator[tuple[int, Pairs]]:
    """Yield each group with the worst of the `pairs` that count against it, or else its best pair.

    If every pair counted against both groups, one small or low group would hide how the rest stand.
    """
    sizes = np.append(scope.attribute.sizes, scope.attribute.sizes[scope.merged].sum())
    groups = np.array([pairs.lower, pairs.higher])
    high_is_worse = np.isin(pairs.metric, ["error_rate", WHOLE_ROW]) | (
        (pairs.metric == "mean_score") & (not measured.greater_is_better)
    )
    is_small, is_smaller = ~scope.judged[groups], sizes[groups] <= sizes[groups[::-1]]
    counts = is_small | np.select(
        [pairs.status == FAILED, pairs.status == OPEN],
        [np.array([~high_is_worse, high_is_worse]), is_smaller],
        pairs.status == PASSED,
    )
    # A group that fails against a judged one also answers for its other pairs that did not pass.
    has_failed = np.isin(groups, groups[counts & (pairs.status == FAILED) & ~is_small.any(axis=0)])
    counts &= has_failed | ~(has_failed[::-1] & (pairs.status < PASSED))
    position = np.broadcast_to(np.arange(groups.shape[1]), groups.shape)
    rank = np.where(counts, position, 2 * groups.shape[1] - position)
    order = np.lexsort((rank.ravel(), (~counts & (pairs.status == NOT_JUDGED)).ravel()))
    present, first = np.unique(groups.ravel()[order], return_index=True)
    for group, pair in zip(present.tolist(), position.ravel()[order[first]], strict=True):
        yield group, pairs.take(pair)


def _row(judge: Judge, group: int, pair: Pairs) -> tuple[Any, ...]:
    """Return the table's row on a `group`, but for its first column."""
    attribute, is_lower = judge.scope.attribute, group == pair.lower
    names = [*attribute.groups, MERGED]
    gaps = np.array([pair.gap, pair.least, pair.most])
    gaps = -gaps[[0, 2, 1]] if is_lower else gaps
    if judge.margin.is_ratio:
        with np.errstate(divide="ignore"):
            gaps = np.where(gaps < 0, 1 + gaps, 1 / (1 - gaps))
    is_whole_row = judge.metric == WHOLE_ROW
    return (
        attribute.name,
        names[group],
        *(gaps + 0.0).tolist(),
        _STATUSES[pair.status],
        names[pair.higher if is_lower else pair.lower],
        "error_rate" if is_whole_row else judge.metric,
        None if is_whole_row else list(judge.measured.outcomes)[pair.label],
        judge.stratum_text(pair),
    )


def _overview(attributes: list[Attribute], standings: Mapping[Any, Any], pairs: str) -> str:
    """Say what passed, what failed and what is open, given each attribute's statuses by group."""
    parts: dict[int, list[str]] = {PASSED: [], FAILED: [], OPEN: []}
    for own in attributes:
        judged = {g: status for g, status in standings[own.name].items() if status != NOT_JUDGED}
        if judged and (len(judged) <= 2 or len(set(judged.values())) == 1):
            parts[min(judged.values())].append(f"by {own.title}")
            continue
        for status in set(judged.values()):
            groups = [own.text(group) for group in judged if judged[group] == status]
            counted = f"{len(groups):,} of {len(judged):,} groups by {own.title}"
            is_named = len(groups) <= _MOST_NAMED and (status != PASSED or len(own.columns) == 1)
            between = "; " if len(own.columns) > 1 else ", "
            parts[status].append(f"for {joined(groups, between=between) if is_named else counted}")
    sentences = [
        f"{capitalized(_STATUSES[status])} {'; '.join(own)}."
        for status, own in parts.items()
        if own
    ]
    return " ".join([*sentences, _PAIRS[pairs]])


def _limit_text(metric: GroupMetric, margin: Margin) -> str:
    return (
        f"{plain_name(metric.name)} of at {'least' if margin.is_ratio else 'most'} {margin.value}"
    )


def _reason(judges: Mapping[str, Judge], pairs: Pairs, status: int) -> str:
    """Explain the `status` of one limit by one attribute, given its `pairs`, worst first."""
    judge = next(iter(judges.values()))
    measured, scope, margin = judge.measured, judge.scope, judge.margin
    labels = list(measured.outcomes.values())
    if status == PASSED:
        which = labels[0] if len(labels) == 1 else f"each of {len(labels):,} outcomes"
        return (
            f"For {which}, every {'' if scope.alone.all() else 'judged '}pair "
            f"{'with the reference' if scope.by_reference else 'of groups'} is shown to be inside "
            f"the limit, at {percent_text(1 - measured.alpha)} confidence."
        )
    if status == OPEN and not 2 <= scope.judged.sum() <= MOST_PAIRED:
        return f"A pass needs from 2 to {MOST_PAIRED} groups that are judged."
    pair = pairs.take(0)
    judge = judges[pair.metric]
    which = "" if judge.metric == WHOLE_ROW else f" ({labels[pair.label]})"
    text = f"The {plain_name(judge.metric)}{which} {judge.values_text(pair)}"
    if margin.is_ratio and pair.higher_value > 0:
        text += f", a ratio of {ratio_text(1 - pair.gap, margin.value)}"
    text += ". That is outside the limit, and beyond chance." if status == FAILED else "."
    text += judge.base_rates_text(pair) if pair.gap > margin.width else ""
    text += judge.doubt_text(pair) if status == OPEN else ""
    alike = dict.fromkeys(pairs.label[pairs.status == status].tolist())
    if others := [labels[label] for label in alike if label != pair.label]:
        text += f" The status is the same for {joined(others, 3)}."
    if not np.append(scope.attribute.is_known, True)[[pair.lower, pair.higher]].all():
        text += " To leave out rows with a missing value, pass `missing='exclude'`."
    return text


def _for_the_other_class(
    measured: Measurements, limits: list[Limit], scopes: list[Scope], level: float, status: str
) -> list[str]:
    """Refuse a pass that would be a failure if 0, and not 1, were the favourable outcome."""
    for metric, margin, rates in limits:
        # The other class's true positive rate is one minus this one's false positive rate.
        rate = rates[0] if margin.is_ratio else "false_positive_rate"
        for scope in scopes if metric.needs_class(2) else ():
            judge = Judge(measured, scope, rate, margin, level, complement=True)
            if FAILED in judge.pairs().status:
                (outcome,) = measured.outcomes.values()
                sentence = (
                    f"The {_limit_text(metric, margin)}, by {scope.attribute.title}, would fail if "
                    f"the favourable outcome were not {outcome}, but the other class. Say which is "
                    "meant, with `pos_label=1` or with the other class's value."
                )
                if status == "passed":
                    raise InputError(sentence)
                return [Advice(sentence)]
    return []

"""The function `evaluate`, and its result."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain, product
from typing import Any, NamedTuple

import numpy as np

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.containers import check_index_order
from skfair_sampling._core.messages import listed
from skfair_sampling._core.parameters import check_number, make_rng
from skfair_sampling._core.rates import (
    FALSE_POSITIVE,
    RATES,
    TRUE_NEGATIVE,
    UNKNOWN_REFUSED,
    Rate,
    row_kinds,
)
from skfair_sampling._core.registry import GROUP_METRICS
from skfair_sampling._core.related import read_related
from skfair_sampling._core.sensitive import split_features
from skfair_sampling._core.statistics import (
    Sample,
    estimate_rates,
    estimate_roc_auc,
    holm,
    ranks_worse_than_chance,
)
from skfair_sampling._report.page import (
    Reported,
    Section,
    Settings,
    TidyTable,
    as_frame,
    tidy_table,
)
from skfair_sampling._report.text import joined, percent_text, text_of
from skfair_sampling.evaluation._evaluation_report import MACRO, ONLY_MODEL, Layout
from skfair_sampling.evaluation._inputs import (
    MIN_SHARE,
    Attribute,
    Label,
    Subject,
    check_size,
    choose_attributes,
    read_attributes,
    read_subject,
    row_notes,
)
from skfair_sampling.evaluation._measures import (
    MOST_GROUPS,
    OVERLAP,
    UNDEFINED,
    Measure,
    RunningSum,
    difference,
    f1_from_overlap,
    measure_average_precision,
    measure_disparity,
    measure_of,
    measure_roc_auc,
    zero_if_undefined,
)
from skfair_sampling.exceptions import InputError

_FEW_POSITIVES = 20  # independent rows; with fewer, the coverage of an interval is not promised
_RATES = {
    "f1": OVERLAP,
    "recall": RATES["true_positive_rate"],
    "precision": RATES["precision"],
    "specificity": Rate([TRUE_NEGATIVE], [TRUE_NEGATIVE, FALSE_POSITIVE]),
}
_RATES_OF_A_GROUP = _RATES | {"selection_rate": RATES["selection_rate"]}
_COMPARED_RATES = {name: RATES[name] for metric in GROUP_METRICS.values() for name in metric.rates}

_WHAT = dict.fromkeys(["label", "metric"], object)
_FIGURES = {"n": np.int64} | dict.fromkeys(["value", "low", "high"], float)
_SCORES = {"model": object} | _WHAT | _FIGURES
_BY_GROUP = dict.fromkeys(["model", "attribute", "group"], object) | _WHAT | _FIGURES
_DIFFERENCES = dict.fromkeys(["model", "baseline"], object) | _WHAT
_DIFFERENCES |= dict.fromkeys(["difference", "low", "high", "p_value"], float)


def evaluate(
    y_true: Any,
    y_score: Any,
    *,
    threshold: Any = None,
    pos_label: Any = None,
    labels: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    sensitive_features: Any = None,
    bins: Any = None,
    min_share: float = MIN_SHARE,
    confidence: float = 0.95,
    random_state: Any = None,
) -> "Evaluation":
    """Measure models' scores on test rows, with intervals and paired differences.

    Each label gets ``roc_auc`` and ``average_precision``. A `threshold` adds ``f1``, ``recall``,
    ``precision`` and ``specificity``. Several labels also get their macro means. The values are
    scikit-learn's, so the precision of no selected row is 0. But a label with no positive row is
    NaN, and the means leave it out. The intervals cover new rows, and not training again, for
    which there is :func:`compare`.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,) or (n_rows, n_labels)
        True classes, a 0/1 matrix of labels, or a list of labels for each row. NaN means
        unknown, and each label is measured on its known rows.
    y_score : array-like of shape (n_rows,) or (n_rows, n_labels), or dict of them
        Scores for `pos_label`, or a column for each label or sorted class. Named columns are
        matched by name, and others by position. A dict holds several models, of which the first
        is the baseline. Decisions of 0 and 1 need a `threshold`, and get no ROC AUC or average
        precision.
    threshold : float, list or dict, default=None
        A score at or above it flags the row. Give one for all labels or one for each, or a dict
        of those by model. Tune it on other rows than these.
    pos_label : class or label, default=None
        The outcome to measure. None means 1 for 0/1, -1/1 or boolean classes, and otherwise
        measures each class or label against the rest.
    labels : list, default=None
        The names of the columns of `y_score`, in order. It is required if the rows list their
        labels by name, and the columns have no names. It may name classes that no row has.
    groups : array-like of shape (n_rows,), default=None
        Marks related rows, such as one patient's images, which count as one observation.
    sample_weight : array-like of shape (n_rows,), default=None
        How much each row counts in the figures. Only their proportions matter.
    sensitive_features : array-like of shape (n_rows,) or (n_rows, n_columns), or dict, default=None
        The values that form the sensitive groups, which each get their own figures. With a
        `threshold`, they also add the five group metrics of :mod:`skfair_sampling.metrics`, for
        the combinations of all columns. There must be from 2 to 300 such combinations.
    bins : dict, default=None
        By sensitive column, the edges that cut a number into bands, as in ``{"age": [25, 40]}``,
        or the number of equally large bands.
    min_share : float, default=0.02
        In the group metrics, groups with a smaller share of the rows count together as one if
        together they reach it, and are otherwise left out.
    confidence : float, default=0.95
        The level of the intervals. If the models are equally good, up to about
        ``1 - confidence`` of evaluations have any significant difference.
    random_state : int, RandomState instance or None, default=None
        Seeds a small simulation behind the intervals of the group metrics' macro means. Nothing
        else is random.

    Returns
    -------
    Evaluation
        The findings, and the frames ``scores``, ``differences`` and ``by_group``.

    Examples
    --------
    >>> import numpy as np
    >>> from skfair_sampling.evaluation import evaluate
    >>> rng = np.random.default_rng(0)
    >>> y, noise = rng.random(1000) < 0.2, rng.normal(size=1000)
    >>> result = evaluate(y, {"old": y + noise, "new": 1.5 * y + noise})
    >>> result.differences[["metric", "difference", "significant"]].round(2)
                  metric  difference  significant
    0            roc_auc        0.10         True
    1  average_precision        0.18         True
    """
    check_number("confidence", confidence, 0, 1, exclusive=True)
    check_number("min_share", min_share, 0, 1)
    alpha, rng = 1 - confidence, make_rng(random_state, "evaluate")
    per_row = {"groups": groups, "sensitive_features": sensitive_features}
    check_index_order(y_true=y_true, y_score=y_score, sample_weight=sample_weight, **per_row)
    options = {"pos_label": pos_label, "labels": labels, "sample_weight": sample_weight}
    models = _read_models(y_true, y_score, threshold, options)
    subject = next(iter(models.values()))
    n_rows, related = subject.outcomes.shape[0], None
    if groups is not None:
        related = read_related(groups, n_rows, "y_true").codes[subject.counted]
    cluster = np.arange(n_rows)[subject.counted] if related is None else related
    attributes = _read_sensitive(sensitive_features, bins, min_share, subject)

    sample = Sample.of_all(len(cluster), subject.weights, cluster)
    compared = None
    if attributes and subject.has_decisions:
        compared = _compared_groups(attributes[-1], min_share, sample)
    scores, differences = _measure(models, slice(None), sample, _RATES, alpha, compared, rng)
    by_group = list(_measure_groups(models, sample, attributes, alpha))
    notes = [*_label_notes(models, cluster), *row_notes(subject, related)]
    notes += _group_notes(attributes, min_share, subject.has_decisions)
    return Evaluation(
        confidence=confidence,
        notes=tuple(notes),
        _scores=tidy_table(scores, _SCORES),
        _differences=_with_significance(tidy_table(differences, _DIFFERENCES), alpha, subject),
        _by_group=tidy_table(by_group, _BY_GROUP),
        _reversed={
            name: _reversed_labels(name, own, scores, sample) for name, own in models.items()
        },
    )


# Reading


def _read_models(y_true: Any, y_score: Any, threshold: Any, options: Any) -> dict[Any, Subject]:
    """Read each model's scores and thresholds, with the truth and the other `options`."""
    by_model = y_score if isinstance(y_score, Mapping) else {ONLY_MODEL: y_score}
    if not by_model or y_true is None or any(own is None for own in by_model.values()):
        raise InputError(
            "`y_true` or `y_score` is None, or an empty dict. Pass the true labels, and the scores "
            "of at least one model."
        )
    # A dict of thresholds that names no model is by label, and is shared.
    if not isinstance(threshold, Mapping) or threshold.keys().isdisjoint(by_model):
        threshold = dict.fromkeys(by_model, threshold)
    elif threshold.keys() != by_model.keys() or any(own is None for own in threshold.values()):
        raise InputError(
            f"`y_score` has the models {listed(list(by_model))}, but `threshold` has "
            f"{listed(list(threshold))}. Give each model its thresholds, and no other."
        )
    models: dict[Any, Subject] = {}
    for name, scores in by_model.items():
        called = f"y_score[{name!r}]" if by_model is y_score else "y_score"
        models[name] = own = read_subject(
            y_true, None, scores, threshold=threshold[name], scores_called=called, **options
        )
        if own.names != (names := next(iter(models.values())).names):
            raise InputError(
                f"{called} has the labels {listed(own.names)}, but the first model has "
                f"{listed(names)}. Give all the same columns."
            )
        if own.scores_are_decisions and not own.has_decisions:
            raise InputError(
                f"{called} holds only 0 and 1, and decisions cannot be ranked. Pass scores, as "
                "from predict_proba, or pass `threshold=0.5` to measure the decisions alone."
            )
        if len(names) > 1 and MACRO in names:
            raise InputError(f"`y_true` has a label {MACRO!r}, which names the mean. Rename it.")
    return models


def _read_sensitive(
    features: Any, bins: Any, min_share: float, subject: Subject
) -> list[Attribute]:
    """Return an attribute for each sensitive column and, with several, their combination."""
    if features is None:
        if bins is not None or min_share != MIN_SHARE:
            raise InputError(
                f"`{'min_share' if bins is None else 'bins'}` is for sensitive groups, but there "
                "are none. Pass `sensitive_features`, or leave it out."
            )
        return []
    columns = split_features(features, subject.outcomes.shape[0], "y_true")
    each = read_attributes(columns, bins, None, subject.counted)
    attributes = choose_attributes(each, len(each) > 1, None)
    if not 2 <= len(groups := attributes[-1].groups) <= MOST_GROUPS:
        raise InputError(
            f"`sensitive_features` must form 2 to {MOST_GROUPS} groups, but forms {len(groups):,}: "
            f"{listed(groups)}. Cut numbers into bands with `bins`, and pass the ids of related "
            "rows as `groups`."
        )
    check_size(attributes, len(subject.columns))
    return attributes


def _compared_groups(attribute: Attribute, min_share: float, sample: Sample) -> tuple[Any, Sample]:
    """Return the rows that the group metrics compare, and their sample by group.

    Those are the large groups, and the small ones together if they are enough.
    """
    large, merged = attribute.is_large(min_share), attribute.is_merged(min_share)
    if not large.any():
        raise InputError(
            f"None of the {len(large):,} groups of {attribute.name!r} has "
            f"{percent_text(min_share)} of the rows, so the widest gap would be mostly chance. Cut "
            "numbers into bands with `bins`, or lower `min_share`."
        )
    group = np.where(large, large.cumsum() - 1, large.sum())[attribute.codes]
    n_groups = int(large.sum() + merged.any())
    rows = group < n_groups
    weights = None if sample.weights is None else sample.weights[rows]
    return rows, Sample(group[rows], n_groups, weights, np.asarray(sample.cluster)[rows])


# Measuring


class _Figure(NamedTuple):
    """One metric of one model and label."""

    n: int  # the rows that it is read from; for a mean, the labels
    measure: Measure


def _measure(
    models: dict[Any, Subject],
    rows: Any,
    sample: Sample,
    rates: Mapping[str, Rate],
    alpha: float,
    compared: Any = None,
    rng: Any = None,
) -> tuple[list[Any], list[Any]]:
    """Measure the models one label at a time. Return the rows of ``scores`` and ``differences``.

    Parameters
    ----------
    rows, sample
        An index of the rows that are measured, and their weights and clusters.
    rates : dict
        What is measured of any decisions.
    compared, rng
        For the group metrics: what `_compared_groups` returned, and a source of random numbers.
    """
    baseline, names = next(iter(models)), next(iter(models.values())).names
    scores: dict[Any, list[Any]] = {model: [] for model in models}
    differences: dict[Any, list[Any]] = {model: [] for model in models}
    sums: dict[Any, Any] = {model: defaultdict(partial(RunningSum, alpha)) for model in models}
    differs = dict.fromkeys(models, False)  # from the baseline, in any label so far
    has_ranking = not all(own.scores_are_decisions for own in models.values())

    def record(label: Any, figures: dict[Any, dict[str, _Figure]]) -> None:
        for model, own in figures.items():
            for metric, (n, measure) in own.items():
                scores[model].append((model, label, metric, n, measure.value, *measure.ends()))
                if model != baseline:
                    of_baseline = figures[baseline][metric].measure
                    paired = difference(measure, of_baseline, alpha, differs[model])
                    numbers = paired.value, *paired.ends(-1), paired.p_value(alpha)
                    differences[model].append((model, baseline, label, metric, *numbers))

    for name, *labels in zip(names, *(own.labels() for own in models.values()), strict=True):
        figures = {}
        for (model, subject), label in zip(models.items(), labels, strict=True):
            if model != baseline:
                differs[model] |= not all(map(np.array_equal, label, labels[0]))
            label_of_rows, can_rank = label.take(rows), not subject.scores_are_decisions
            own = _of_ranking(sample, label_of_rows, can_rank, alpha) if has_ranking else {}
            if subject.has_decisions:
                own |= _of_decisions(sample, label_of_rows, rates, alpha)
            if compared:
                own |= _of_gaps(compared, label_of_rows, alpha)
            for metric, (_, measure) in own.items():
                disparity = measure.disparity
                sums[model][metric].add(disparity.term_of_mean(rng) if disparity else measure)
            figures[model] = own
        record(name, figures)
    if len(names) > 1:
        means = {
            model: {metric: _Figure(total.n_terms, total.mean()) for metric, total in own.items()}
            for model, own in sums.items()
        }
        record(MACRO, means)
    return list(chain(*scores.values())), list(chain(*differences.values()))


def _measure_groups(
    models: dict[Any, Subject], sample: Sample, attributes: list[Attribute], alpha: float
) -> Iterator[tuple[Any, ...]]:
    """Yield the rows of ``by_group``: each model's figures on each sensitive group's rows alone."""
    for (model, subject), attribute in product(models.items(), attributes):
        for code, group in enumerate(attribute.groups):
            rows = np.flatnonzero(attribute.codes == code)
            own = sample.only(rows)
            cluster = np.unique(np.asarray(own.cluster), return_inverse=True)[1]
            own = Sample.of_all(len(rows), own.weights, cluster)
            scores, _ = _measure({model: subject}, rows, own, _RATES_OF_A_GROUP, alpha)
            yield from ((model, attribute.name, group, *row[1:]) for row in scores)


def _of_ranking(sample: Sample, label: Label, can_rank: bool, alpha: float) -> dict[str, _Figure]:
    """Measure how one model's scores rank one label, on the rows where that is known."""
    (sample, truth, scores), auc, precision = label.known(sample), UNDEFINED, UNDEFINED
    if can_rank and truth.any():
        ranked = sample, truth, scores, scores.argsort()
        auc = measure_roc_auc(*ranked, alpha)
        precision = measure_average_precision(*ranked, alpha)
    n = len(truth)
    return {"roc_auc": _Figure(n, auc), "average_precision": _Figure(n, precision)}


def _of_decisions(
    sample: Sample, label: Label, rates: Mapping[str, Rate], alpha: float
) -> dict[str, _Figure]:
    """Measure some rates. If the label has no positive row, only the selection rate is defined."""
    kinds, figures = row_kinds(label.truth, label.decisions, label.unknown), {}
    for metric, estimate in estimate_rates(sample, kinds, rates).items():
        n, measure = int(estimate.n[0]), measure_of(estimate, alpha)
        if metric == "f1":
            n, measure = int(np.sum(kinds < UNKNOWN_REFUSED)), f1_from_overlap(measure)
        elif metric == "precision":
            measure = zero_if_undefined(measure)
        is_defined = label.truth.any() or metric == "selection_rate"
        figures[metric] = _Figure(n, measure if is_defined else UNDEFINED)
    return figures


def _of_gaps(compared: tuple[Any, Sample], label: Label, alpha: float) -> dict[str, _Figure]:
    """Measure the group metrics of one model and label."""
    (rows, sample), kinds = compared, row_kinds(label.truth, label.decisions, label.unknown)
    estimates, figures = estimate_rates(sample, kinds[rows], _COMPARED_RATES), {}
    for name, metric in GROUP_METRICS.items():
        rates = [estimates[rate] for rate in metric.rates]
        n = sum(int(rate.n.sum()) for rate in rates)
        gap = measure_disparity(rates, metric.is_ratio, alpha) if label.truth.any() else UNDEFINED
        figures[name] = _Figure(n, gap)
    return figures


def _with_significance(differences: TidyTable, alpha: float, subject: Subject) -> TidyTable:
    """Replace the p-values by marks, with at most `alpha` chance that any mark is false.

    The means over labels are few and matter most, so they get half of that chance to themselves.
    """
    p_values, is_macro = differences.pop("p_value"), differences["label"] == MACRO
    families = [is_macro, ~is_macro] if len(subject.names) > 1 else [True]
    marks = [holm(np.where(own, p_values, np.nan), alpha / len(families)) for own in families]
    return differences | {"significant": np.any(marks, axis=0)}


def _reversed_labels(model: Any, subject: Subject, scores: list[Any], sample: Sample) -> list[Any]:
    """Name the labels that a model ranks worse than chance, of those that look so in `scores`."""
    suspects = {
        row[1] for row in scores if (row[0], row[2]) == (model, "roc_auc") and row[-1] < 0.5
    }
    return [
        name
        for name, label in zip(subject.names, subject.labels() if suspects else (), strict=False)
        if name in suspects
        and ranks_worse_than_chance(estimate_roc_auc(*label.known(sample)), len(subject.names))
    ]


# What was evaluated, and what the rows are too few for


def _label_notes(models: dict[Any, Subject], cluster: IntArray) -> Iterator[str]:
    subject = next(iter(models.values()))
    names, is_matrix = [text_of(name, 60) for name in subject.names], subject.outcomes.is_matrix
    what = f"{len(names):,} labels" if is_matrix else f"{len(names):,} classes, each in turn"
    if len(names) == 1:
        what = f"the {'label' if is_matrix else 'class'} {names[0]}"
    yield f"The figures are for {what}."
    # How many independent rows are positive for each label.
    counts = [len(np.unique(cluster[label.truth])) for label in subject.labels()]
    if absent := [name for name, n in zip(names, counts, strict=True) if not n]:
        left_out = ", and the macro means leave such labels out" if len(names) > 1 else ""
        yield f"No row is positive for {joined(absent)}. The figures are undefined{left_out}."
    if few := [
        f"{name} ({n})" for name, n in zip(names, counts, strict=True) if 0 < n < _FEW_POSITIVES
    ]:
        yield (
            f"Fewer than {_FEW_POSITIVES} independent rows are positive for {joined(few)}, so "
            "those intervals are rough."
        )
    if unranked := [str(model) for model, own in models.items() if own.scores_are_decisions]:
        yield f"Only 0 and 1 come from {joined(unranked)}, so there is no ranking to measure."


def _group_notes(attributes: list[Attribute], min_share: float, has_gaps: bool) -> Iterator[str]:
    for attribute in attributes:
        yield from attribute.notes()
    if not (attributes and has_gaps):
        return
    attribute = attributes[-1]
    yield f"Each gap is between the two groups of {attribute.title} that differ most."
    if small := attribute.with_sizes(~attribute.is_large(min_share)):
        what = (
            "Compared together as one"
            if attribute.is_merged(min_share).any()
            else "Too small to compare"
        )
        yield f"{what}, with under {percent_text(min_share)} of the rows: {joined(small, 4, '; ')}."


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Evaluation(Reported):
    """What :func:`evaluate` returns. It prints its findings, and the means over labels.

    Its pandas frames and its report need the extra ``plot``.

    Attributes
    ----------
    confidence : float
        The level of the intervals and tests.
    notes : tuple of str
        What was evaluated, and which labels had few positive rows or none.

    Examples
    --------
    >>> from skfair_sampling.evaluation import evaluate
    >>> result = evaluate([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    >>> result.scores[["metric", "n", "value"]].round(2)
                  metric  n  value
    0            roc_auc  4   0.75
    1  average_precision  4   0.83
    """

    confidence: float
    notes: tuple[str, ...]
    _scores: TidyTable
    _differences: TidyTable
    _by_group: TidyTable = field(default_factory=lambda: tidy_table([], _BY_GROUP))
    _reversed: dict[Any, list[Any]] = field(default_factory=dict)  # each model's reversed labels

    @cached_property
    def scores(self) -> Any:
        """A frame with a row for each ``model``, ``label`` and ``metric``.

        The ``value`` is read from ``n`` rows, and has the interval from ``low`` to ``high``. What
        is undefined is NaN. With several labels, the label ``"macro"`` is the mean of the ``n``
        that are defined.
        """
        return as_frame(self._scores)

    @cached_property
    def differences(self) -> Any:
        """A frame that compares each of those rows with that of the first model, the ``baseline``.

        The ``difference`` is the model's figure minus the baseline's. Its interval, from ``low``
        to ``high``, is for that comparison alone, while ``significant`` allows for all of them.
        """
        return as_frame(self._differences)

    @cached_property
    def by_group(self) -> Any:
        """A frame like ``scores``, on the rows of each ``group`` of each sensitive ``attribute``.

        It also has each group's ``selection_rate``. Several sensitive columns are an attribute
        each, and their combination is one more. With no sensitive groups it is empty.
        """
        return as_frame(self._by_group)

    @cached_property
    def findings(self) -> tuple[str, ...]:
        """How well each model does, and where they differ, in sentences."""
        return tuple(self._layout().findings(self._reversed))

    def _layout(self) -> Layout:
        return Layout(self._scores, self._differences, self._by_group, self.confidence)

    def _summary(self) -> list[Section]:
        layout = self._layout()
        notes = Section("What was evaluated", "", points=self.notes)
        findings = Section("Findings", "", points=self.findings)
        return [findings, layout.overall_table(), *layout.group_tables(), notes]

    def _page(self) -> tuple[str, list[Section], Mapping[str, str], Settings]:
        layout = self._layout()
        sections = [*self._summary(), *layout.label_sections(), layout.method()]
        return layout.title(), sections, layout.meanings(), ()

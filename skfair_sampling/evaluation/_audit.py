"""The function `audit`, and its result.

An audit reads its arguments (`_inputs`), measures each metric in each group (`_evidence`), and
compares every group with a reference. Its findings (`_findings`) and its verdicts (`_verdict`) are
made later, from the same evidence, by holding pairs of groups against margins (`_pairs`).
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray, ratio
from skfair_sampling._core.containers import check_index_order, count_rows, has_rows
from skfair_sampling._core.factorize import combine, factorize
from skfair_sampling._core.files import PathLike
from skfair_sampling._core.messages import listed, suggest, warn
from skfair_sampling._core.parameters import check_choice, check_number
from skfair_sampling._core.rates import RATES, compare_groups
from skfair_sampling._core.registry import GROUP_METRICS, GroupMetric
from skfair_sampling._core.related import read_related
from skfair_sampling._core.scores import from_list_form, is_list_form
from skfair_sampling._core.sensitive import Columns, read_groups, split_features
from skfair_sampling._core.statistics import holm
from skfair_sampling._report.page import (
    Reported,
    Section,
    Settings,
    TidyTable,
    as_frame,
    as_rows,
    write_report,
)
from skfair_sampling._report.text import column_text, group_text, meaning_of, plain_name, text_of
from skfair_sampling.evaluation._audit_report import (
    blocks_of,
    impact_sections,
    method_section,
    plot_sections,
    table_sections,
)
from skfair_sampling.evaluation._evidence import Evidence, Measurements, measure, pair_intervals
from skfair_sampling.evaluation._findings import METRICS, Findings, describe
from skfair_sampling.evaluation._inputs import (
    MIN_SHARE,
    Attribute,
    Subject,
    choose_attributes,
    read_attributes,
    read_subject,
    without_missing,
)
from skfair_sampling.evaluation._pairs import candidate_pairs
from skfair_sampling.evaluation._verdict import Verdict, check
from skfair_sampling.exceptions import InputError
from skfair_sampling.metrics._by_group import as_score
from skfair_sampling.metrics._by_label import report_outcomes

_MOST_OF_A_KIND = 4  # of differences, in a printed summary or a report; `findings` has them all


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
    labels: Any = None,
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
) -> "Audit":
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
        Scores for `pos_label`, or a column for each label or sorted class. With `y_true` they add
        ROC AUC and, if they are probabilities, calibration. Without it they may be any number,
        such as pay, and give ``mean_score``. If there are no decisions either, they also give
        ``scoring_rate``, the share above the median (with `within`, of the row's own stratum).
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
    labels : list, default=None
        The names of the columns of `y_score`, in order. It is required if the rows list their
        labels by name, and the columns have no names. It may name classes that no row has.
    metrics : list of str, default=None
        Test and report only these, such as ``["selection_rate"]``. Fewer tests need less evidence.
    reference : dict, default=None
        By attribute, the group that the others are compared with, as in
        ``{"race": "White"}``. The default has the highest selection rate, among the known
        groups with at least 2% of the rows. With `bins`, give a band's name or a number in it.
    unprivileged : value, list, tuple or dict, default=None
        Pool these rows, as in ``{"region": ["west", "south"]}``, and compare them with everyone
        else. That takes the place of a lone attribute, or of ``intersections="only"``.
    bins : dict, default=None
        By attribute, the edges that cut a number into bands, as in ``{"age": [25, 40]}``, or the
        number of equally large bands. An edge belongs to the band above it.
    intersections : bool or "only", default=None
        Whether to audit the combination of all attributes as well, or only that. None does so
        if there are no true labels and no `unprivileged`.
    within : array-like of shape (n_rows,), or dict or frame of such columns, default=None
        A legitimate factor, such as the job applied for. Groups are compared inside each of its
        values, the strata, and the results are pooled (Mantel and Haenszel). Two groups that have
        10 rows or more between them in one stratum are also compared there alone.
    missing : {"group", "exclude"}, default="group"
        Whether a missing sensitive value is a group of its own, or rows with a missing
        sensitive value, decision, score, factor or id are left out.
    groups : array-like of shape (n_rows,), default=None
        Marks related rows, such as one patient's images, which count as one observation.
        Without it, the intervals of such rows are too narrow.
    sample_weight : array-like of shape (n_rows,), default=None
        How much each row counts in the rates, as in a survey. Only their proportions matter, so
        repeat a row that stands for several people who were each observed.
    confidence : float, default=0.95
        The level of the intervals. If no group differs, at most ``1 - confidence`` of
        audits have anything significant.

    Returns
    -------
    Audit
        The findings, the tables ``rates`` and ``disparities``, and :meth:`Audit.check`.

    Raises
    ------
    InputError
        If the scores clearly rank the outcome worse than chance, and so are probably reversed. Or
        if the groups times the labels are over 50,000, or those times the strata over 2,000,000.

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
    y_score = from_list_form(y_score, name="y_score") if is_list_form(y_score) else y_score
    given = {"y_true": y_true, "y_pred": y_pred, "y_score": y_score}
    first = next((name for name, values in given.items() if values is not None), None)
    if first is None:
        raise InputError("There is nothing to audit. Pass y_true, y_pred or y_score.")
    n_rows = count_rows(given[first], first)
    given |= {"sample_weight": sample_weight, "groups": groups}
    check_index_order(**given, sensitive_features=sensitive_features, within=within)
    columns = split_features(sensitive_features, n_rows, first)
    factors = [] if within is None else split_features(within, n_rows, first, "within")
    factors = [("the factor" if name is None else name, values) for name, values in factors]
    left_out = []
    if missing == "exclude":
        given, both, note = without_missing(given, [*columns, *factors], n_rows)
        columns, factors, left_out = both[: len(columns)], both[len(columns) :], [note]

    groups = given.pop("groups")
    subject = read_subject(
        **given,
        threshold=threshold,
        pos_label=pos_label,
        labels=labels,
        selection_rate=selection_rate,
        greater_is_better=greater_is_better,
    )
    if intersections is None:
        intersections = y_true is None and unprivileged is None and len(columns) > 1
    each = read_attributes(columns, bins, reference, subject.counted)
    attributes = choose_attributes(each, intersections, unprivileged)
    totals, cluster = _totals(subject), None
    if left_out:
        totals["rows_left_out"] = n_rows - totals["rows"]
    if groups is not None:
        cluster = read_related(groups, totals["rows"], first).codes[subject.counted]
        _warn_of_sensitive_groups(cluster, attributes)
    stratum, strata = _read_strata(factors, subject, attributes) if factors else (None, [])

    headline, reported = _choose_metrics(subject, metrics)
    # The findings and the verdicts need a few metrics, even where those are not reported.
    needed = [*reported, headline, *["base_rate"] * subject.has_labels]
    needed += ["false_positive_rate"] * ("true_positive_rate" in reported)
    evidence = measure(subject, attributes, list(dict.fromkeys(needed)), cluster, stratum)
    is_matrix = subject.outcomes.is_matrix
    measured = Measurements(
        attributes=[replace(own, codes=None) for own in attributes],
        outcomes={name: subject.text(name) for name in subject.names},
        metrics=reported,
        headline=headline,
        evidence=evidence,
        references={own.name: _references(own, evidence[own.name, headline]) for own in attributes},
        alpha=1 - confidence,
        totals=totals,
        has_labels=subject.has_labels,
        is_matrix=is_matrix,
        is_named=subject.source is not None or isinstance(subject.names[0], str),
        is_class_assumed=pos_label is None and not is_matrix and len(subject.names) == 1,
        is_weighted=subject.weights is not None,
        within=" & ".join(column_text(name) for name, _ in factors) or None,
        strata=strata,
        has_amounts=bool(subject.score_range[0] >= 0),
        greater_is_better=greater_is_better,
    )
    rates, disparities = _tabulate(measured)
    significant = holm(disparities["p_value"], measured.pooled_alpha, measured.n_tests)
    return Audit(
        confidence=confidence,
        notes=(*describe(subject, measured, cluster), *left_out),
        _rates=rates,
        _disparities=disparities | {"significant": significant},
        _columns={own.name: own.columns for own in attributes},
        _measured=replace(measured, n_significant=int(significant.sum())),
    )


def _totals(subject: Subject) -> dict[str, Any]:
    """Return the number of rows and, if there are labels and decisions, how right those are."""
    totals: dict[str, Any] = {"rows": subject.outcomes.shape[0]}
    if subject.has_labels and subject.has_decisions:
        checked = subject.decided.checked_weights
        totals["accuracy"] = float(1 - ratio(checked @ subject.decided.wrong, checked.sum()))
        totals["macro_f1"] = report_outcomes(subject.decided).macro_f1
    return totals


def _warn_of_sensitive_groups(cluster: IntArray, attributes: list[Attribute]) -> None:
    """Warn if the sets of related rows are just some attribute's groups."""
    n_clusters = np.count_nonzero(np.bincount(cluster))
    for own in attributes:
        sizes = [len(own.groups), int(cluster.max()) + 1]
        if 1 < n_clusters == sizes[0] and combine([own.codes, cluster], sizes)[1] == n_clusters:
            warn(
                f"`groups` holds the values of {own.name!r}, so each of its groups counts as one "
                "observation and no difference can show. It is for related rows, such as one "
                "person's. If there are none, leave it out.",
                UserWarning,
            )


def _read_strata(
    factors: Columns, subject: Subject, attributes: list[Attribute]
) -> tuple[IntArray, list[str]]:
    """Return the stratum of each row, and the strata's names. Two groups must meet in some."""
    read = read_groups(factors)
    stratum, present = factorize(read.codes[subject.counted])
    for own in attributes:
        sizes = [len(present), len(own.groups)]
        if len(own.groups) > 1 and combine([stratum, own.codes], sizes)[1] == len(present):
            raise InputError(
                f"No value of `within` has two groups of {own.name!r}, so they cannot be compared "
                "inside it. Use a coarser factor, or leave it out."
            )
    values = read.labels
    return stratum.astype(np.intp), [group_text(read.names, values[code]) for code in present]


def _choose_metrics(subject: Subject, chosen: Any) -> tuple[str, list[str]]:
    """Return the headline metric, and those that can be measured or that the user has `chosen`."""
    is_scored = subject.scores is not None
    if subject.has_labels:
        headline = "selection_rate" if subject.has_decisions else "base_rate"
        possible = list(RATES) if subject.has_decisions else ["base_rate"]
        possible += ["roc_auc"] * is_scored + ["calibration_gap"] * bool(subject.has_probabilities)
    else:
        headline = "selection_rate" if subject.has_decisions else "scoring_rate"
        possible = [headline] + ["mean_score"] * is_scored
    if chosen is None:
        return headline, possible
    wanted = list(chosen) if has_rows(chosen) or isinstance(chosen, set) else [chosen]
    wrong = [name for name in wanted if name not in possible]
    if wrong or not wanted:
        raise InputError(
            f"`metrics` asks for {listed(wrong) or 'nothing'}, but this audit can measure only "
            f"{listed(possible)}. {suggest(wrong[0], possible) if wrong else ''}"
        )
    return headline, [name for name in possible if name in wanted]


def _references(attribute: Attribute, headline: Evidence) -> IntArray:
    """Return each label's reference: the group that the user named, or the most selected one."""
    n_groups = len(attribute.groups)
    rates = np.nan_to_num(headline.estimate.value, nan=-1).round(12).reshape(-1, n_groups)
    if attribute.chosen is not None:
        return np.full(len(rates), attribute.chosen)
    keys = -np.arange(n_groups), attribute.sizes, rates, attribute.may_be_reference
    return np.lexsort(np.broadcast_arrays(*keys))[:, -1]


def _tabulate(measured: Measurements) -> tuple[TidyTable, TidyTable]:
    """Return the tables ``rates`` and ``disparities``, the second without ``significant``."""
    labels, alpha = np.fromiter(measured.outcomes, object), measured.alpha
    rates, disparities = [], []
    for attribute in measured.attributes:
        groups = np.fromiter(attribute.groups, object)
        entries = np.arange(len(labels) * len(groups))
        label, group = np.divmod(entries, len(groups))
        reference = measured.references[attribute.name][label]
        is_compared = group != reference
        pairs = entries[is_compared], (entries - group + reference)[is_compared]
        whose = {
            "attribute": np.fromiter([attribute.name] * len(entries), object),
            "group": groups[group],
        }
        of_rates, of_disparities = [], []
        for metric in measured.metrics:
            evidence = measured.evidence[attribute.name, metric]
            what = {"label": labels[label], "metric": np.full(len(entries), metric, object)}
            low, value, high = evidence.estimate.ends(alpha)
            figures = {"n": evidence.estimate.n, "value": value, "low": low, "high": high}
            of_rates.append(whose | what | figures)
            names = whose | {"reference": groups[reference]} | what
            of_disparities.append(
                {name: column[is_compared] for name, column in names.items()}
                | pair_intervals(*evidence.sides(*pairs), alpha, measured.has_ratio(metric))
                | {"p_value": evidence.p_values(*pairs)}
            )
        rates.append(_joined(of_rates, len(labels)))
        disparities.append(_joined(of_disparities, len(labels)))
    return _joined(rates, 1), _joined(disparities, 1)


def _joined(tables: list[TidyTable], n_labels: int) -> TidyTable:
    """Join tables that each go label by label, so that the result does too."""
    return {
        name: np.hstack([own[name].reshape(n_labels, -1) for own in tables]).ravel()
        for name in tables[0]
    }


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Audit(Reported):
    """What :func:`audit` returns. It prints its largest findings and its main tables.

    Its pandas frames and its report need the extra ``plot``.

    Attributes
    ----------
    confidence : float
        The level of the intervals and tests.
    notes : tuple of str
        What was audited: the outcome that is counted, the rows, and the reference groups.

    Examples
    --------
    >>> from skfair_sampling.evaluation import audit
    >>> result = audit([1, 0, 0, 0, 1, 1, 1, 0], sensitive_features=list("ffffmmmm"))
    >>> result.rates[["group", "metric", "n", "value", "low", "high"]].round(2)
      group     metric  n  value   low  high
    0     f  base_rate  4   0.25  0.01  0.81
    1     m  base_rate  4   0.75  0.19  0.99
    >>> result.findings[0]
    'No difference is beyond chance, in 1 comparison. That does not show that the ...'
    """

    confidence: float
    notes: tuple[str, ...]
    _rates: TidyTable
    _disparities: TidyTable
    _columns: dict[Any, tuple[Any, ...]]  # the names of each attribute's columns
    _measured: Measurements | None = None  # None in a pickle of release 1.1

    @cached_property
    def rates(self) -> Any:
        """A frame with a row for each ``attribute``, ``group``, ``label`` and ``metric``.

        ``n`` is the rows in the rate's denominator, and its ``value`` has the interval from
        ``low`` to ``high``. What is undefined is NaN.
        """
        return as_frame(self._rates)

    @cached_property
    def disparities(self) -> Any:
        """A frame that compares each of those rows with that of its ``reference`` group.

        It has ``difference``, ``difference_low``, ``difference_high``, ``ratio``,
        ``ratio_low``, ``ratio_high``, ``p_value`` for that comparison alone, and
        ``significant``, which allows for every pair of groups in every metric.
        """
        return as_frame(self._disparities)

    @cached_property
    def findings(self) -> tuple[str, ...]:
        """The significant differences in sentences, then what is undecided and what is alike.

        They are those from the reference, and the widest of each metric, attribute and label.

        Groups are *alike* if a wide gap is ruled out. For the selection rate (or else the scoring
        or base rate) and the mean score, that is a ratio below 0.8. For other rates it is over 10
        points, and for ROC AUC and calibration over 0.05. Otherwise they are *undecided*.
        """
        return tuple(self._sentences())

    def check(
        self,
        *,
        min_disparate_impact: float | None = None,
        max_statistical_parity: float | None = None,
        max_equal_opportunity: float | None = None,
        max_equalized_odds: float | None = None,
        max_zero_one_loss_difference: float | None = None,
        attributes: Any = None,
        pairs: str = "all",
        min_share: float = MIN_SHARE,
    ) -> Verdict:
        """Hold pairs of groups, of every attribute and label, against some limits.

        The status is ``"failed"`` if some pair is shown to be outside a limit, and differs beyond
        chance, allowing for all pairs. It is ``"passed"`` if every judged pair is shown to be
        inside every limit, and otherwise ``"inconclusive"``. To show either takes a one-sided
        bound, at the audit's confidence. An attribute with over 200 judged groups cannot pass.

        With ``within``, one stratum can fail a limit, and one whose gap is clearly unlike the
        pooled gap must pass on its own. A rate cannot pass if the unknown outcomes could move it
        outside its limit.

        Parameters
        ----------
        min_disparate_impact : float, default=None
            The least that the lower selection rate may be, as a share of the higher. With scores
            alone, this and the next limit hold for scoring rates, and with labels alone for base
            rates. This one then also holds for the mean score, if no score is negative.
        max_statistical_parity : float, default=None
            The most that selection rates may differ by.
        max_equal_opportunity : float, default=None
            The most that true positive rates may differ by.
        max_equalized_odds : float, default=None
            The most that true positive rates, or false positive rates, may differ by.
        max_zero_one_loss_difference : float, default=None
            The most that error rates may differ by.
        attributes : list, default=None
            Judge only these, by their names in ``rates``, such as ``["sex", "race & sex"]``.
        pairs : {"all", "reference"}, default="all"
            Whether to judge every pair of groups, or each group against the reference alone.
        min_share : float, default=0.02
            Groups with a smaller share of the rows are judged together as one, if together they
            reach it. Each can fail a limit alone, but cannot make it inconclusive. If that leaves
            no two groups to compare, all are judged.

        Returns
        -------
        Verdict
            Its ``status``, sentences, and a ``table`` by group. Only a pass is true as a bool.

        Raises
        ------
        InputError
            If a limit depends on which class is favourable, and ``pos_label`` was not given. For
            classes of 0 and 1, that is only if a pass for 1 would be a failure for 0.

        Examples
        --------
        >>> from skfair_sampling.evaluation import audit
        >>> race = ["White"] * 1000 + ["Black"] * 500
        >>> hired = [1] * 600 + [0] * 400 + [1] * 210 + [0] * 290
        >>> audit(y_pred=hired, sensitive_features={"race": race}).check(min_disparate_impact=0.8)
        Verdict: failed
        - Failed by race. All pairs of groups were judged.
        - Failed: disparate impact ratio of at least 0.8, by race. The selection rate (class 1) is
          42.0% for race=Black and 60.0% for race=White, a ratio of 0.70. That is outside the limit,
          and beyond chance.
        """
        limits = {
            "min_disparate_impact": min_disparate_impact,
            "max_statistical_parity": max_statistical_parity,
            "max_equal_opportunity": max_equal_opportunity,
            "max_equalized_odds": max_equalized_odds,
            "max_zero_one_loss_difference": max_zero_one_loss_difference,
        }
        return check(self._measurements(), limits, attributes, pairs, min_share)

    def to_dict(self) -> dict[str, Any]:
        """Return the audit as plain values, which ``skfair-sampling audit --json`` prints.

        Returns
        -------
        dict
            ``rows``, the ``favourable`` outcome if only one is counted, and with labels and
            decisions ``accuracy`` and ``macro_f1``. ``attributes`` has each attribute's group
            metrics, such as ``disparate_impact``. Those of the main attribute also stand by
            name, and ``groups`` has its rates. The main one is the pooled one, or else the last.
            Then come ``findings``, ``notes``, and the rows of ``rates`` and ``disparities``.
        """
        measured = self._measurements()
        attributes, labels = measured.attributes, list(measured.outcomes)
        metrics = {own.name: _group_metrics(measured, own) for own in attributes}
        main = attributes[0 if attributes[0].is_pooled else -1]
        values = {
            metric: measured.evidence[main.name, metric].estimate.value.reshape(len(labels), -1)
            for metric in measured.metrics
        }
        return {
            **measured.totals,
            "favourable": labels[0] if len(labels) == 1 else None,
            **metrics[main.name],
            "groups": [
                {"group": group, "class": label, "size": int(main.sizes[j])}
                | {metric: float(own[i, j]) for metric, own in values.items()}
                for j, group in enumerate(main.groups)
                for i, label in enumerate(labels)
            ],
            "attributes": [{"attribute": name} | own for name, own in metrics.items()],
            "findings": list(self.findings),
            "notes": list(map(str, self.notes)),
            "rates": as_rows(self._rates),
            "disparities": as_rows(self._disparities),
        }

    def to_html(
        self,
        path: PathLike,
        title: str | None = None,
        *,
        verdict: Verdict | None = None,
        settings: Settings = (),
    ) -> None:
        """Write a report as one file that needs no network, and that prints well.

        It has the findings, a plot of each rate, the tables and the method. With no true labels,
        it has the table of impact ratios that New York City's Local Law 144 asks for.

        Parameters
        ----------
        path : path
            The file to write or replace.
        title : str, default=None
            The heading. None is "Fairness audit".
        verdict : Verdict, default=None
            What :meth:`check` returned, to stand first in the report.
        settings : sequence of (str, str), default=()
            More lines for the end of the page, such as ``[("Data", "loans.csv")]``.
        """
        blocks, measured = blocks_of(self._rates, self._disparities, METRICS), self._measured
        within = measured.within if measured else None
        sections = [*([] if verdict is None else verdict._page()[1]), *self._opening()]
        if measured and not measured.has_labels and measured.headline in measured.metrics:
            sections += impact_sections(measured)
        sections += plot_sections(blocks, self.confidence)
        sections += table_sections(blocks, self._columns, self.confidence, within)
        sections.append(method_section(self.confidence, within))
        meanings = {plain_name(m): meaning_of(m) for m in METRICS if m in self._rates["metric"]}
        write_report(path, title or "Fairness audit", sections, meanings, settings)

    def _measurements(self) -> Measurements:
        if self._measured is None:
            raise InputError("This audit was stored with its tables alone. Run the audit again.")
        return self._measured

    @cached_property
    def _writer(self) -> Findings:
        return Findings(self._measurements())

    def _sentences(self, most_of_a_kind: int | None = None) -> list[str]:
        if self._measured is not None:
            return self._writer.sentences(most_of_a_kind)
        return [  # release 1.1 stored only the tables
            f"For {text_of(row['label'], 60)}, the {plain_name(row['metric'])} of "
            f"{group_text(self._columns[row['attribute']], row['group'])} differs from that of "
            f"{text_of(row['reference'], 60)} by {row['difference']:+.3f}."
            for row in as_rows(self._disparities)
            if row["significant"]
        ]

    def _opening(self) -> list[Section]:
        table = self._writer.table() if self._measured else None
        return [
            Section("Findings", "", table, points=self._sentences(_MOST_OF_A_KIND)),
            Section("What was audited", "", points=self.notes),
        ]

    def _summary(self) -> list[Section]:
        # The tables of the headline metric and of the scores, or else those that there are.
        headline = self._measured.headline if self._measured else "selection_rate"
        main = {headline, "mean_score", "roc_auc"} & set(self._rates["metric"])
        blocks = blocks_of(self._rates, self._disparities, main or METRICS)
        within = self._measured.within if self._measured else None
        return [*self._opening(), *table_sections(blocks, self._columns, self.confidence, within)]

    def __setstate__(self, state: dict[str, Any]) -> None:
        if hasattr(state.get("_measured"), "divisions"):
            state = state | {
                "_measured": _from_release_2(state["_measured"], state["_disparities"])
            }
        super().__setstate__(state)


def _group_metrics(measured: Measurements, attribute: Attribute) -> dict[str, float]:
    """Return each group metric that the audit has the rates for, at its worst label."""
    values = {}
    for name, metric in GROUP_METRICS.items():
        rates = [measured.rate_for(rate) for rate in metric.rates]
        if None in rates or (metric.is_ratio and len(measured.outcomes) > 2):
            continue
        evidence = [measured.evidence[attribute.name, rate] for rate in rates if rate]
        gaps = np.concatenate([_gaps(metric, attribute, own) for own in evidence])
        values[name] = float(gaps[as_score(metric, gaps).argmin()])  # a NaN comes first
    return values


def _gaps(metric: GroupMetric, attribute: Attribute, evidence: Evidence) -> FloatArray:
    """Compare the pairs that may be the widest. Unprivileged rows are compared with the rest."""
    entries = np.arange(len(evidence.mass)).reshape(-1, len(attribute.groups))
    is_signed = attribute.is_pooled and metric.by_class and len(metric.rates) == 1
    if len(attribute.groups) < 2:
        return np.array([np.nan])
    values = evidence.estimate.value[entries].T  # (n_compared, n_comparisons)
    if evidence.strata is not None:
        pairs = candidate_pairs(evidence, entries, np.zeros(len(entries), dtype=np.intp))
        sides = (evidence.sides(entries[at, one], entries[at, other]) for at, one, other in pairs)
        values = np.hstack([[one.value, other.value] for one, other in sides])
    if is_signed:
        return ratio(*values) if metric.is_ratio else values[0] - values[1]
    return compare_groups(values, is_ratio=metric.is_ratio)


def _from_release_2(old: Any, disparities: TidyTable) -> Measurements:
    """Convert what release 2 stored: evidence by label, and references only in the table."""
    parts: dict[tuple[Any, str], list[Evidence]] = {}
    for (name, _, metric), own in old.evidence.items():
        mass = np.where(np.isnan(own.estimate.value), 0.0, own.estimate.n)
        parts.setdefault((name, metric), []).append(replace(own, mass=mass))
    chosen = {(row["attribute"], row["label"]): row["reference"] for row in as_rows(disparities)}
    references = {
        own.name: np.array(
            [
                own.groups.index(chosen.get((own.name, label), own.groups[0]))
                for label in old.outcomes
            ]
        )
        for own in old.divisions
    }
    evidence = {key: Evidence.concatenate(own) for key, own in parts.items()}
    state = vars(old) | {
        "attributes": old.divisions,
        "evidence": evidence,
        "references": references,
    }
    return Measurements(**{own.name: state[own.name] for own in fields(Measurements)})

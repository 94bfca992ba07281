"""Measure every label by every attribute, and keep enough to compare any two groups later.

With ``within``, the values of the factor are the *strata*, and a *cell* is one sensitive group in
one stratum. Mantel and Haenszel (1959) give a stratum the weight ``a * b / (a + b)``, where a and b
are two groups' rows in it. Their pooled ratio and difference are then those of the two groups'
weighted means over the strata.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse, special

from skfair_sampling._core.arrays import FloatArray, IntArray, ratio, sum_by
from skfair_sampling._core.rates import (
    FALSE_NEGATIVE,
    FALSE_POSITIVE,
    RATES,
    TRUE_NEGATIVE,
    TRUE_POSITIVE,
    Rate,
    row_kinds,
)
from skfair_sampling._core.statistics import (
    Estimate,
    Sample,
    estimate_calibration_gap,
    estimate_mean,
    estimate_rates,
    estimate_roc_auc,
    fisher_p_values,
    interval_p_values,
    lowest_difference,
    lowest_ratio,
    ranks_worse_than_chance,
    size_from_variance,
)
from skfair_sampling._core.stored import Stored
from skfair_sampling.evaluation._inputs import Attribute, Label, Subject, check_size
from skfair_sampling.exceptions import InputError

WHOLE_ROW = "row_error_rate"  # the share of rows with a wrong class, or with any wrong label
# With `within`, this share of the chance of a false finding goes to the pooled comparisons, and
# the rest to those in single strata.
POOLED_SHARE = 0.8
_LEAST_VARIANCE = 5  # of a count, below which the normal approximation is not trusted alone

# Each metric that is a count over a count, and the rate that says which rows it counts.
_SHARES = RATES | {"scoring_rate": RATES["selection_rate"], WHOLE_ROW: RATES["error_rate"]}


@dataclass(frozen=True)
class Measurements(Stored):
    """All that an audit measured, from which its findings, verdicts and reports are read."""

    attributes: list[Attribute]
    outcomes: dict[Any, str]  # for each label, what sentences call it, such as "hired=1"
    metrics: list[str]  # those that are reported
    headline: str  # the selection rate, or else the scoring rate, or else the base rate
    evidence: dict[tuple[Any, str], "Evidence"]  # by the attribute's name and the metric
    references: dict[Any, IntArray]  # by the attribute's name: each label's reference group
    alpha: float  # one minus the confidence
    totals: dict[str, Any]  # figures of all the rows together
    has_labels: bool
    is_matrix: bool
    is_named: bool  # whether the outcomes have names, and not just numbers
    is_class_assumed: bool  # whether 1 is counted only because pos_label was not given
    is_weighted: bool
    within: str | None  # the name of the factor
    strata: list[str] = field(default_factory=list)  # what sentences call its values
    has_amounts: bool = False  # whether no score is negative, so that their means have a ratio
    greater_is_better: bool = True
    n_significant: int = 0  # of the comparisons with the reference

    def n_pairs(self, attributes: Sequence[Attribute], metrics: Collection[str]) -> int:
        """Count the pairs of groups that can be compared, over all labels."""
        total = 0
        for attribute in attributes:
            for metric in metrics:
                values = self.evidence[attribute.name, metric].estimate.value
                n_defined = np.sum(~np.isnan(values.reshape(-1, len(attribute.groups))), axis=1)
                total += int(n_defined @ (n_defined - 1)) // 2
        return total

    @property
    def n_tests(self) -> int:
        """The pairs of groups, over all attributes, labels and reported metrics."""
        return self.n_pairs(self.attributes, self.metrics)

    @property
    def pooled_alpha(self) -> float:
        """The chance of a false finding among those pairs."""
        return self.alpha * (POOLED_SHARE if self.within else 1)

    @property
    def level(self) -> float:
        """The p-value at which any pair differs beyond chance: the last step of Holm's method."""
        return self.pooled_alpha / max(self.n_tests - self.n_significant, 1)

    def level_among(self, attributes: Sequence[Attribute], metrics: Collection[str]) -> float:
        """Return what `level` is if only some comparisons are looked at, as under a limit."""
        n_pairs: float = self.n_pairs(attributes, metrics)
        if len(self.outcomes) == 2 and not self.is_matrix and WHOLE_ROW not in metrics:
            n_pairs /= 2  # the gaps for two classes mirror each other
        return max(self.pooled_alpha / max(n_pairs, 1), self.level)

    def has_ratio(self, metric: str) -> bool:
        """Tell whether a metric is never negative, so that two groups' values have a ratio."""
        return self.has_amounts if metric == "mean_score" else metric != "calibration_gap"

    def rate_for(self, rate: str) -> str | None:
        """Return the metric that stands for a group metric's `rate`, if it is reported."""
        metric = self.headline if rate == "selection_rate" else rate
        if metric not in self.metrics or (metric == "base_rate" and "roc_auc" in self.metrics):
            return None
        has_whole_rows = (self.attributes[0].name, WHOLE_ROW) in self.evidence
        return WHOLE_ROW if metric == "error_rate" and has_whole_rows else metric


@dataclass(frozen=True)
class Evidence(Stored):
    """One metric by one attribute. It holds nothing about single rows.

    It has an *entry* for each label and sensitive group, at ``label * n_groups + group``. Its
    methods take pairs of entries, as two arrays of positions: `first` and `second`.
    """

    estimate: Estimate
    is_share: bool  # whether it is a count over a count
    covariance: Any = None  # sparse (n_entries, n_entries), if rows are related
    strata: "Strata | None" = None
    mass: Any = None  # the weight of the rows in each entry's denominator
    # The lowest and the highest that the metric could be, if some outcomes are unknown.
    extremes: tuple["Evidence", ...] = ()

    @classmethod
    def concatenate(cls, parts: Sequence["Evidence"]) -> "Evidence":
        """Join the evidence on several labels."""
        covariances = [own.covariance for own in parts if own.covariance is not None]
        strata = [own.strata for own in parts if own.strata is not None]
        return cls(
            Estimate.concatenate([own.estimate for own in parts]),
            parts[0].is_share,
            sparse.csr_array(sparse.block_diag(covariances)) if covariances else None,
            Strata.concatenate(strata) if strata else None,
            np.concatenate([own.mass for own in parts]),
            tuple(map(cls.concatenate, zip(*(own.extremes for own in parts), strict=True))),
        )

    def with_merged(self, members: IntArray) -> "Evidence":
        """Add an entry at the end for each row of `members`, which takes those entries as one."""
        mass, (n_merged, n_members) = self.mass[members], members.shape
        weights = ratio(mass, mass.sum(axis=1, keepdims=True))
        covariance, inflation = self.covariance, np.ones(n_merged)
        if covariance is not None:
            n_entries, starts = len(self.mass), n_members * np.arange(n_merged + 1)
            of_merged = np.nan_to_num(weights).ravel(), members.ravel(), starts
            merging = sparse.csr_array(of_merged, (n_merged, n_entries))
            apart = merging**2 @ covariance.diagonal()
            extending = sparse.csr_array(sparse.vstack([sparse.eye_array(n_entries), merging]))
            covariance = sparse.csr_array(extending @ covariance @ extending.T)
            inflation = np.fmax(1, ratio(covariance.diagonal()[n_entries:], apart))
        merged = _weighted_mean(self.estimate, members, weights).take(slice(None), inflation)
        return Evidence(
            Estimate.concatenate([self.estimate, merged]),
            self.is_share,
            covariance,
            self.strata and self.strata.with_merged(members, inflation),
            np.append(self.mass, mass.sum(axis=1)),
            tuple(own.with_merged(members) for own in self.extremes),
        )

    def complement(self) -> "Evidence":
        """Return the evidence on one minus the share, as far as the outcomes are known."""
        estimate, strata = replace(self.estimate, value=1 - self.estimate.value), self.strata
        if strata is not None:
            strata = replace(strata, cells=replace(strata.cells, value=1 - strata.cells.value))
        return replace(self, estimate=estimate, strata=strata, extremes=())

    def sides(
        self, first: IntArray, second: IntArray, stratum: Any = None
    ) -> tuple[Estimate, Estimate]:
        """Return two estimates for each pair, which can be compared as if independent.

        They are pooled over any strata, unless each pair is given a `stratum`.
        """
        inflation, strata = self._inflation(first, second), self.strata
        if strata is None:
            return self.estimate.take(first, inflation), self.estimate.take(second, inflation)
        if stratum is None:
            return strata.sides(first, second, inflation)
        one, other = (own * strata.mass.shape[1] + stratum for own in (first, second))
        return strata.cells.take(one, inflation), strata.cells.take(other, inflation)

    def p_values(
        self, first: IntArray, second: IntArray, stratum: Any = None, relevant: float = 1.0
    ) -> FloatArray:
        """Test each pair on its own. A p-value that is above `relevant` may be given as 1."""
        if self.is_share and self.strata is not None and stratum is None:
            return self.strata.p_values(first, second, self._inflation(first, second))
        test = fisher_p_values if self.is_share else interval_p_values
        return test(*self.sides(first, second, stratum), relevant)

    def _inflation(self, first: IntArray, second: IntArray) -> FloatArray:
        """Return how much more a difference varies than if its two sides were independent.

        Related rows in two groups can pull apart, as when applicants compete for one post.
        Where they pull together, nothing is taken off.
        """
        if self.covariance is None or not len(first):
            return np.ones(len(first))
        variance, shared = self.covariance.diagonal(), np.ravel(self.covariance[first, second])
        return np.fmax(1, 1 - ratio(2 * shared, variance[first] + variance[second]))


@dataclass(frozen=True)
class Strata(Stored):
    """One metric in each stratum of each entry of an `Evidence`."""

    cells: Estimate  # in the order of the flattened `mass`
    mass: FloatArray  # (n_entries, n_strata): the weight of the rows in each cell's denominator
    spread: FloatArray  # (n_entries,): from `_spread_over_strata`

    @classmethod
    def concatenate(cls, parts: Sequence["Strata"]) -> "Strata":
        """Put the entries of several one after another."""
        return cls(
            Estimate.concatenate([own.cells for own in parts]),
            np.concatenate([own.mass for own in parts]),
            np.concatenate([own.spread for own in parts]),
        )

    def cells_of(self, entries: IntArray) -> IntArray:
        """Return the positions in `cells` of some entries, with the strata on a new last axis."""
        return entries[..., None] * self.mass.shape[1] + np.arange(self.mass.shape[1])

    def with_merged(self, members: IntArray, inflation: FloatArray) -> "Strata":
        """Do as `Evidence.with_merged`, in each stratum. The variance grows by `inflation`."""
        cells = self.cells_of(members).swapaxes(1, 2).reshape(-1, members.shape[1])
        mass = self.mass.ravel()[cells]
        merged = _weighted_mean(self.cells, cells, ratio(mass, mass.sum(axis=1, keepdims=True)))
        merged = merged.take(slice(None), inflation.repeat(self.mass.shape[1]))
        added = Strata(merged, self.mass[members].sum(axis=1), self.spread[members].max(axis=1))
        return Strata.concatenate([self, added])

    def _weights(self, first: IntArray, second: IntArray) -> FloatArray:
        """Return each pair's weights, which add up to 1. With no shared stratum they are NaN."""
        a, b = self.mass[first], self.mass[second]
        weights = np.nan_to_num(ratio(a * b, a + b))
        return ratio(weights, weights.sum(axis=1, keepdims=True))

    def sides(
        self, first: IntArray, second: IntArray, inflation: FloatArray
    ) -> tuple[Estimate, Estimate]:
        """Return the pooled estimates of each pair, with the variance grown by `inflation`."""
        weights = self._weights(first, second)
        one, other = (
            _weighted_mean(self.cells, self.cells_of(own), weights).take(
                slice(None), self.spread[own] * inflation
            )
            for own in (first, second)
        )
        return one, other

    def p_values(self, first: IntArray, second: IntArray, inflation: FloatArray) -> FloatArray:
        """Test pairs of shares as Cochran, Mantel and Haenszel do, with a continuity correction.

        Weights and related rows enter through the cells' effective sizes, and each pair's
        `inflation` of the variance. With few hits, Fisher's test of the pooled shares must agree.
        """
        weights, pair = self._weights(first, second), np.array([first, second])
        mass, cells = self.mass[pair], self.cells_of(pair)
        value, size = np.nan_to_num(self.cells.value[cells]), self.cells.size[cells]
        size = np.where(size > 0, size, np.inf)
        common = np.nan_to_num(ratio((mass * value).sum(axis=0), mass.sum(axis=0)))
        unit_variance = common * (1 - common) / (1 - 1 / np.maximum(size.sum(axis=0), 2))
        per_row = (self.spread[pair][:, :, None] / size).sum(axis=0) * inflation[:, None]
        variance = (weights**2 * unit_variance * per_row).sum(axis=1)
        step = (weights**2 * per_row).sum(axis=1)  # how far one hit moves the difference
        excess = np.abs((weights * (value[0] - value[1])).sum(axis=1)) - step / 2
        z = np.where(excess <= 0, 0, ratio(excess, np.sqrt(np.maximum(variance, 0))))
        p_values = 2 * special.ndtr(-z)
        few = np.flatnonzero(variance < _LEAST_VARIANCE * step**2)
        exact = fisher_p_values(*self.sides(first[few], second[few], inflation[few]))
        p_values[few] = np.maximum(p_values[few], exact)
        return p_values


def _weighted_mean(estimate: Estimate, entries: IntArray, weights: FloatArray) -> Estimate:
    """Average independent estimates: for each row of `entries`, with that row of `weights`."""

    def of(values: Any) -> FloatArray:
        return np.nan_to_num(values[entries], posinf=0)

    values, sizes = of(estimate.value), of(estimate.size)
    value, n = (weights * values).sum(axis=1), estimate.n[entries].sum(axis=1)
    per_row = weights**2 / np.where(sizes > 0, sizes, np.inf)
    size = ratio(1, per_row.sum(axis=1))
    if estimate.standard_error is None:
        value = value.clip(0, 1)
        # A small entry shows too little variance, so each gets one row of the mean's.
        within = values * (1 - values) + (value * (1 - value))[:, None] / np.maximum(sizes, 1)
        rarer = size * np.minimum(value, 1 - value)
        variance = (per_row * within).sum(axis=1)
        return Estimate(value, n, size_from_variance(value, variance, size, rarer))
    error, share = np.linalg.norm(weights * of(estimate.standard_error), axis=1), None
    if estimate.subtracted_share is not None:
        share = (weights * of(estimate.subtracted_share)).sum(axis=1).clip(0, 1)
    return Estimate(value, n, size, None, share, error)


def pair_intervals(
    own: Estimate, base: Estimate, alpha: float, has_ratio: bool
) -> dict[str, FloatArray]:
    """Return the difference and any ratio of each entry of `own` to `base`'s, with intervals."""
    first, second = own.ends(alpha), base.ends(alpha)
    ratios = np.full_like(first, np.nan)
    if has_ratio:
        highest = ratio(1, lowest_ratio(second, first))
        ratios = np.array([ratio(own.value, base.value), lowest_ratio(first, second), highest])
    return {
        "difference": own.value - base.value,
        "difference_low": lowest_difference(first, second),
        "difference_high": 0 - lowest_difference(second, first),
        **dict(zip(("ratio", "ratio_low", "ratio_high"), ratios, strict=True)),
    }


# Measuring


def measure(
    subject: Subject,
    attributes: list[Attribute],
    metrics: list[str],
    cluster: IntArray | None,
    stratum: IntArray | None,
) -> dict[tuple[Any, str], Evidence]:
    """Return the evidence on some `metrics`, by the attribute's name and the metric.

    `cluster` numbers each row's set of related rows, and `stratum` its value of ``within``.
    """
    n_strata, weights = 1 if stratum is None else int(stratum.max()) + 1, subject.weights
    check_size(attributes, len(subject.columns), n_strata)
    samples = {}  # the rows by group; and with strata, by cell and by stratum
    for own in attributes:
        sample = Sample(own.codes, len(own.groups), weights, cluster)
        samples[own.name] = [sample]
        if stratum is not None:
            cell, n_cells = sample.group * n_strata + stratum, sample.n_groups * n_strata
            samples[own.name] += [
                Sample(cell, n_cells, weights, cluster, n_strata),
                Sample(stratum, n_strata, weights, cluster),
            ]
    parts = defaultdict(list)

    def add(label: Label, wanted: list[str], by_score: IntArray | None = None) -> None:
        selected = label.truth if label.decisions is None else label.decisions
        kinds = row_kinds(label.truth, selected, label.unknown)
        for name, own in samples.items():
            found = [_estimate(one, label, kinds, wanted, by_score, subject.sign) for one in own]
            for metric in wanted:
                extremes: tuple[Evidence, ...] = ()
                if label.unknown is not None and metric in _SHARES and metric != "selection_rate":
                    extremes = tuple(_extreme(own, kinds, metric, pick) for pick in (min, max))
                estimates = [of_sample[metric] for of_sample in found]
                parts[name, metric].append(_evidence(own, estimates, kinds, metric, extremes))

    for name, label in zip(subject.names, subject.labels(), strict=True):
        by_score = None
        if label.scores is not None and subject.has_labels:
            by_score = np.argsort(label.scores[... if label.unknown is None else ~label.unknown])
            _check_direction(subject, name, label, by_score, cluster)
        elif label.scores is not None and label.decisions is None:
            middle = _medians(label.scores, weights, stratum)
            is_above = label.scores > middle[0 if stratum is None else stratum]
            label = label._replace(decisions=is_above)
        add(label, metrics, by_score)
    # The errors of whole rows are not one label's if there are several, or several other classes.
    is_one_label = len(subject.columns) == 1
    if "error_rate" in metrics and not (is_one_label and len(subject.decided.names) <= 2):
        wrong = subject.decided.wrong
        unknown = None if subject.outcomes.unknown is None else subject.decided.checked_weights == 0
        add(Label(np.zeros_like(wrong), wrong, None, unknown).take(subject.counted), [WHOLE_ROW])
    return {key: Evidence.concatenate(own) for key, own in parts.items()}


def _estimate(
    sample: Sample, label: Label, kinds: IntArray, metrics: list[str], by_score: Any, sign: int
) -> dict[str, Estimate]:
    """Estimate the `metrics` of one label, whose known rows `by_score` sorts, in each group."""
    found = estimate_rates(sample, kinds, {m: _SHARES[m] for m in metrics if m in _SHARES})
    if label.scores is None:
        return found
    sample, truth, scores = label.known(sample)
    if "mean_score" in metrics:
        found["mean_score"] = estimate_mean(sample, sign * scores)
    if "roc_auc" in metrics:
        found["roc_auc"] = estimate_roc_auc(sample, truth, scores, by_score)
    if "calibration_gap" in metrics:
        chances = scores if sign > 0 else 1 + scores
        found["calibration_gap"] = estimate_calibration_gap(sample, truth, chances)
    return found


def _extreme(samples: list[Sample], kinds: IntArray, metric: str, pick: Any) -> Evidence:
    """Measure a rate as if each unknown outcome moved it as far as can be: `pick` is min or max."""
    rate: Rate = _SHARES[metric]

    def effect(kind: int) -> int:
        return 1 if kind in rate.counted else -1 if kind in rate.among else 0

    if_refused, if_selected = [TRUE_NEGATIVE, FALSE_NEGATIVE], [FALSE_POSITIVE, TRUE_POSITIVE]
    filled = np.array([*range(4), pick(if_refused, key=effect), pick(if_selected, key=effect)])
    estimates = [estimate_rates(own, filled[kinds], {metric: rate})[metric] for own in samples]
    return _evidence(samples, estimates, filled[kinds], metric, ())


def _evidence(
    samples: list[Sample], estimates: list[Estimate], kinds: IntArray, metric: str, extremes: Any
) -> Evidence:
    """Keep what the rows by group, and with strata by cell and by stratum, show of one label."""
    masses = []
    for sample, estimate in zip(samples, estimates, strict=True):
        mass: Any = estimate.n
        if sample.weights is not None:
            counts = np.isin(kinds, _SHARES.get(metric, RATES["base_rate"]).among)
            mass = sum_by(sample.group, sample.weights * counts, sample.n_groups)
        masses.append(np.where(np.isnan(estimate.value), 0.0, mass))
    strata, influence = None, estimates[0].influence
    if len(samples) > 1:
        spread = _spread_over_strata(samples[0], estimates[2], masses[2])
        cells = estimates[1].take(slice(None))
        strata = Strata(cells, masses[1].reshape(samples[0].n_groups, -1), spread)
    if influence is None:
        return Evidence(estimates[0], metric in _SHARES, None, strata, masses[0], extremes)
    estimate, covariance = replace(estimates[0], influence=None), influence @ influence.T
    return Evidence(estimate, metric in _SHARES, covariance, strata, masses[0], extremes)


def _spread_over_strata(sample: Sample, by_stratum: Estimate, mass: FloatArray) -> FloatArray:
    """Return how much more each group's pooled estimate varies than if strata were independent.

    Related rows can lie in several strata, as when one person applies for several jobs.

    Parameters
    ----------
    sample : Sample
        The rows, by sensitive group.
    by_stratum : Estimate
        The metric in each stratum, over all the groups.
    mass : ndarray of shape (n_strata,)
        The weight of the rows in each stratum's denominator.
    """
    if by_stratum.influence is None:
        return np.ones(sample.n_groups)
    errors = by_stratum.influence.multiply(mass[:, None])  # (n_strata, n_clusters)
    members = sample.by_cluster(sample.by_unit(np.ones(len(sample.group)))) > 0
    together, apart = errors.sum(axis=0) ** 2, errors.multiply(errors).sum(axis=0)
    return np.fmax(1, ratio(members @ together, members @ apart))


def _medians(
    scores: FloatArray, weights: FloatArray | None, stratum: IntArray | None
) -> FloatArray:
    """Return the value with at most half of the weight on each side: in each stratum, or in all."""
    if weights is None and stratum is None:  # this needs no sorting
        return np.median(scores, keepdims=True)
    stratum = np.zeros(len(scores), dtype=np.intp) if stratum is None else stratum
    weights = np.ones(len(scores)) if weights is None else weights
    order, totals = np.lexsort((scores, stratum)), np.bincount(stratum, weights)
    return scores[order[np.searchsorted(weights[order].cumsum(), totals.cumsum() - totals / 2)]]


def _check_direction(
    subject: Subject, name: Any, label: Label, by_score: IntArray, cluster: IntArray | None
) -> None:
    """Refuse scores that rank the label of this `name` worse than chance, beyond doubt."""
    sample = Sample.of_all(len(label.truth), subject.weights, cluster)
    auc = estimate_roc_auc(*label.known(sample), by_score)
    if ranks_worse_than_chance(auc, len(subject.columns)):
        side, advice = ("low", "pass") if subject.sign > 0 else ("high", "leave out")
        raise InputError(
            f"The scores rank {subject.text(name)} worse than chance, with a ROC AUC of "
            f"{auc.value[0]:.2f}. If a {side} score means that outcome, {advice} "
            "`greater_is_better=False`. If they are for another outcome, name it with `pos_label`. "
            "If they really are that poor, pass the decisions alone, as `y_pred`."
        )

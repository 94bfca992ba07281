"""Fairness criteria: which rates are compared, between which groups, and how surely they differ.

Both fair classifiers measure their held-out decisions with this module. A *disparity* is the
widest gap between two groups' rates or, for a ratio, 1 minus the lowest ratio. It is 0 at parity.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from skfair_sampling._core.arrays import FloatArray, IntArray, ratio, sum_by
from skfair_sampling._core.labels import Labels, counted_columns
from skfair_sampling._core.messages import listed, warn
from skfair_sampling._core.parameters import check_choice, check_number
from skfair_sampling._core.rates import RATES, compare_groups, count_kinds
from skfair_sampling._core.registry import GROUP_METRICS
from skfair_sampling._core.sensitive import (
    Columns,
    Groups,
    find_columns,
    no_groups_error,
    read_groups,
)
from skfair_sampling._core.statistics import (
    Estimate,
    Sample,
    estimate_rates,
    independence_p_value,
    kish_size,
    more_rows_needed,
    tuned_gap_bound,
)
from skfair_sampling._core.stored import Stored
from skfair_sampling.exceptions import InputError, SmallGroupsWarning

FEWEST_ROWS = 20  # a rate from fewer rows than this is mostly chance
NOISE = 0.01  # the p-value above which a difference between groups is put down to chance
NEGLIGIBLE = 0.01  # a disparity, or a gain in it, that is too small to pursue
ROUNDING = 1e-12

_CRITERIA = [name for name, metric in GROUP_METRICS.items() if metric.by_class]
_DEFAULT_CONFIDENCE = 0.9
_SLIP = 0.75  # a limit on the disparity from here is a ratio given for a gap, or the reverse
_POOLED = "the small groups"
_FALSE_ALARMS = 0.05  # how often `Rates.trust` may take groups that are alike to differ
# Where a column matters, up to this many combinations are taken to vary as much again. More of them
# share that variance, since fitting each one's chance differences would then cost more.
_FEW_COMBINATIONS = 4


class Criterion(NamedTuple):
    """A meaning of fairness, and the user's target for it."""

    name: str = "statistical_parity"
    target: float | None = None
    confidence: float | None = None  # None if the aim is the target itself, or parity

    @property
    def rates(self) -> tuple[str, ...]:
        """The names of the rates that should be the same in every group."""
        return GROUP_METRICS[self.name].rates

    @property
    def is_ratio(self) -> bool:
        """Whether rates are compared by dividing, and not by subtracting."""
        return GROUP_METRICS[self.name].is_ratio

    @property
    def limit(self) -> float:
        """The largest disparity that meets the target."""
        if self.target is None:
            return 0.0
        return 1 - self.target if self.is_ratio else self.target

    def disparities(self, rates: FloatArray, axis: int = 0) -> FloatArray:
        """Compare the groups along `axis`. NaN rates are passed over."""
        found = compare_groups(rates, is_ratio=self.is_ratio, axis=axis, skip_undefined=True)
        if not self.is_ratio:
            return found
        return np.where(np.fmax.reduce(rates, axis) == 0, 0, 1 - found)

    def disparity(self, rates: "Rates") -> float:
        """Return the worst disparity in any reliable rate, or NaN if there is none."""
        tables = np.hstack([self.disparities(own.reliable) for own in rates.by_level()])
        return float(np.fmax.reduce(tables))

    def is_biased(self, rates: "Rates") -> bool:
        """Tell whether the disparity is both large enough to matter and beyond noise."""
        return self.disparity(rates) > NEGLIGIBLE and rates.differ_beyond_noise

    def bound(self, rates: "Rates", variance: float = 1.0) -> float:
        """Return the disparity that new rows stay within, with the criterion's confidence.

        `variance` is that of a rate on new rows, as a multiple of its sampling variance. It is
        above 1 where the final model is not the one that was measured.
        """
        tables = [own for own in rates.by_level() if not np.isnan(own.reliable).all()]
        if self.confidence is None or not tables:
            return self.disparity(rates)
        return max(
            tuned_gap_bound(
                own.reliable, own.independent / variance, self.is_ratio, 1 - self.confidence
            )
            for own in tables
        )

    def curve(self, strengths: list[float], points: Sequence[Any]) -> dict[str, Any]:
        """Return ``cv_results_``, given `points` that each have a disparity and an accuracy."""
        disparities = np.array([point.disparity for point in points])
        return {
            "strength": np.array(strengths),
            "disparity": disparities,
            "accuracy": np.array([point.accuracy for point in points]),
        } | ({"ratio": 1 - disparities} if self.is_ratio else {})

    def describe(self, disparity: float) -> str:
        """Write a disparity as the user would set it as a target."""
        if self.is_ratio:
            return f"a ratio of {1 - disparity:.3f}"
        return f"a disparity of {disparity:.3f}"

    def too_few_rows(self, rates: "Rates", variance: float, groups: list[Any], n_rows: int) -> str:
        """Say that the `bound` from `n_rows` rows misses the target, and how many it would take."""
        message = (
            f"target={self.target} cannot be promised with confidence={self.confidence}: "
            f"on new rows there may be {self.describe(self.bound(rates, variance))}."
        )
        factor = more_rows_needed(lambda times: self.bound(rates, variance / times) <= self.limit)
        if factor is None:
            return f"{message} Loosen the target."
        group, size = rates.least_certain()
        return (
            f"{message} It would take about {float(f'{factor * n_rows:.2g}'):,.0f} rows like these "
            f"{n_rows:,}. The least certain rate is that of the group {groups[group]!r}, "
            f"with {size:,.0f} independent rows. Pass more rows, loosen the target, or "
            "lower confidence."
        )


def read_criterion(fairness: Any, target: Any, confidence: Any, selection_rate: Any) -> Criterion:
    """Check the parameters of these names, which say what to aim at."""
    check_choice("fairness", fairness, _CRITERIA)
    if selection_rate is not None:
        check_number("selection_rate", selection_rate, 0, 1, exclusive=True)
    if confidence is not None:
        check_number("confidence, unless None,", confidence, 0, 1, exclusive=True)
    if target is not None:
        check_number("target", target, 0, 1)
    criterion = Criterion(fairness, target)
    if _SLIP <= criterion.limit < 1:
        meaning = (
            'the smallest ratio that will do. For a gap, set fairness="statistical_parity"'
            if criterion.is_ratio
            else 'the largest gap that will do. For a ratio, set fairness="disparate_impact"'
        )
        raise InputError(f"target={target} asks for next to nothing, since it is {meaning}.")
    if criterion.limit > 0:
        return criterion._replace(confidence=confidence)
    if confidence not in (None, _DEFAULT_CONFIDENCE):
        raise InputError(
            f"confidence={confidence} needs a target with some room, since no number of rows can "
            "promise exact parity. Set target, or leave confidence out."
        )
    return criterion


def constrained_columns(
    labels: Labels, criterion: Criterion, pos_label: Any, selection_rate: float | None
) -> list[int]:
    """Return the positions of the classes, or of the labels, whose rates must agree.

    Parameters
    ----------
    labels : Labels
        The classes or labels of y.
    criterion, pos_label, selection_rate
        What the user aims at.
    """
    names = labels.names
    if len(names) < 2:
        raise InputError(f"y has only one class, {listed(names)}. Pass two or more.")
    columns = counted_columns(names, pos_label, is_matrix=labels.is_matrix)
    if labels.is_matrix or len(columns) == 1:
        return columns
    if selection_rate is not None:
        needs = "selection_rate"
    elif GROUP_METRICS[criterion.name].needs_class(len(names)):
        needs = f"fairness={criterion.name!r}"
    else:
        # Two classes have equal and opposite gaps, so either stands for both.
        return columns if len(columns) > 2 else columns[1:]
    raise InputError(
        f"{needs} needs the favourable class. Set pos_label to one of {listed(names)}."
    )


# The groups that are compared


def sensitive_columns_of(owner: Any, X: Any, keys: Any, sensitive_features: Any) -> Columns:
    """Return the columns `keys` of X, or else the features. The estimator `owner` needs some."""
    if not (columns := find_columns(X, keys, sensitive_features)):
        raise no_groups_error(type(owner).__name__)
    return columns


@dataclass(frozen=True)
class KnownGroups(Stored):
    """Maps each combination of sensitive values seen in `fit` to the group it is treated as."""

    columns: list[Any]  # the names of the sensitive columns; None where there is none
    places: dict[tuple[Any, ...], int]  # a combination of values -> its position in `labels`
    labels: list[Any]  # the groups as users see them
    # The rest serves only in fit. `pooled` names the combinations that share a group for being
    # small. With several columns, `attributes` has each group's value in each of them, as a code.
    pooled: tuple[Any, ...] = ()
    attributes: tuple[IntArray, ...] = ()

    @classmethod
    def of(cls, groups: Groups, unprivileged: Any) -> Self:
        """Tell apart the `unprivileged` rows and the rest or, with None, all but small groups."""
        if len(groups.values) < 2:
            raise InputError(
                f"Fairness is undefined, because there is only one group, {listed(groups.labels)}. "
                "Check the sensitive columns."
            )
        if unprivileged is None:
            return cls._pooling_small(groups)
        marked = groups.matching(unprivileged)
        if marked.all() or not marked.any():
            raise InputError(
                f"Fairness is undefined, because {'every' if marked.any() else 'no'} row is in "
                f"the group unprivileged={unprivileged!r}. The groups are {listed(groups.labels)}."
            )
        places = dict(zip(groups.values, np.where(marked, 0, 1).tolist(), strict=True))
        return cls(groups.names, places, [unprivileged, "everyone else"])

    @classmethod
    def _pooling_small(cls, groups: Groups) -> Self:
        """Pool the groups that are too small to tune on. The pools come last.

        A small group gives up one column at a time, first the one with the most values. So the
        small combinations of sex and postcode are pooled within each sex, which is still compared.
        """
        sizes, keys = np.bincount(groups.codes), list(groups.values)
        coarse_first = np.argsort([len(set(own)) for own in zip(*keys, strict=True)], kind="stable")
        for at in coarse_first[::-1]:
            codes = _numbered(keys)
            for group in np.flatnonzero(np.bincount(codes, sizes)[codes] < FEWEST_ROWS):
                keys[group] = (*keys[group][:at], _POOLED, *keys[group][at + 1 :])
        n_members, names = Counter(keys), dict(zip(keys, groups.labels, strict=True))
        pools = [key for key in names if n_members[key] > 1]
        names |= {key: _POOLED if set(key) == {_POOLED} else key for key in pools}
        distinct = sorted(names, key=lambda key: key.count(_POOLED))
        place = {key: position for position, key in enumerate(distinct)}
        attributes = [_numbered([key[at] for key in distinct]) for at in coarse_first]
        return cls(
            groups.names,
            {values: place[key] for values, key in zip(groups.values, keys, strict=True)},
            [names[key] for key in distinct],
            tuple(own for own, key in zip(groups.labels, keys, strict=True) if n_members[key] > 1),
            tuple(attributes) if len(attributes) > 1 else (),
        )

    def codes(self, groups: Groups) -> IntArray:
        """Return the position in `labels` of each row's group."""
        pairs = zip(groups.labels, groups.values, strict=True)
        if unseen := [label for label, key in pairs if key not in self.places]:
            seen = [key[0] if len(key) == 1 else key for key in self.places]
            raise InputError(
                f"These rows have sensitive groups that were unseen in fit: {listed(unseen)}. "
                f"There is a rule only for {listed(seen)}. Write the values as in fit, or fit "
                "on rows of every group."
            )
        return np.array([self.places[key] for key in groups.values], dtype=np.intp)[groups.codes]

    def read(self, columns: Columns) -> Groups:
        """Read the sensitive columns of new rows. Named ones may come in any order."""
        names = [name for name, _ in columns]
        by_name = len(names) > 1 and all(isinstance(name, str) for name in names + self.columns)
        if len(names) != len(self.columns) or (by_name and set(names) != set(self.columns)):
            raise InputError(
                f"The sensitive columns are {listed(names)}, but in fit they were "
                f"{listed(self.columns)}. Pass the same ones."
            )
        if by_name and names != self.columns:
            columns = [columns[names.index(name)] for name in self.columns]
        return read_groups(columns)

    def warn_of_small(self, rates: "Rates", compared: list[tuple[Any, str]]) -> None:
        """Name the groups that were pooled, and the rates that have too few rows to judge.

        `compared` has the class or label, and the name, of each column of `rates`.
        """
        if self.pooled:
            how = "pooled by their other columns" if self.attributes else "treated as one"
            warn(
                f"{len(self.pooled)} groups have fewer than {FEWEST_ROWS} rows, so they are {how}: "
                f"{listed(list(self.pooled))}. Bin columns such as a raw age, and leave out ids.",
                SmallGroupsWarning,
            )
        few = np.argwhere(rates.sizes.T < FEWEST_ROWS - ROUNDING)
        if len(few):
            named = [(self.labels[group], *compared[column]) for column, group in few]
            warn(
                f"{len(few)} (group, label, rate) figures rest on fewer than {FEWEST_ROWS} rows, "
                "so they are not held to the target, nor counted in the disparity: "
                f"{listed(named, 4)}. Pass more rows, or merge small groups.",
                SmallGroupsWarning,
            )


def _numbered(values: list[Any]) -> IntArray:
    """Return a code for each value, counting up as new values come."""
    codes: dict[Any, int] = {}
    return np.array([codes.setdefault(value, len(codes)) for value in values])


# Their rates


class Rates(NamedTuple):
    """Each group's rates. The first three fields have the shape (n_groups, n_rates)."""

    values: FloatArray  # NaN where the rate has no row
    sizes: FloatArray  # the rows behind each. Uneven weights count as fewer rows.
    independent: FloatArray  # the unrelated rows that would tell as much
    attributes: tuple[IntArray, ...] = ()  # as in `KnownGroups`

    @classmethod
    def measure(
        cls,
        sample: Sample,
        kinds: list[IntArray],
        names: tuple[str, ...],
        attributes: tuple[IntArray, ...],
    ) -> Self:
        """Measure the rates called `names` for each class. `kinds` has `row_kinds` for each."""
        columns = []
        for of_class in kinds:
            estimates = estimate_rates(sample, of_class, {name: RATES[name] for name in names})
            for name, estimate in estimates.items():
                sizes = estimate.n.astype(float)
                if sample.weights is not None:
                    total, squares = (
                        count_kinds(of_class, sample.group, sample.n_groups, own).denominator(name)
                        for own in (sample.weights, sample.weights**2)
                    )
                    sizes = kish_size(total, squares)
                columns.append([estimate.value, sizes, _size_for_gaps(estimate, sizes)])
        values, sizes, independent = np.stack(columns, axis=2)
        return cls(values, sizes, independent, attributes)

    @property
    def reliable(self) -> FloatArray:
        """The rates, with NaN for those that have too few rows, or none to compare with."""
        enough = self.sizes >= FEWEST_ROWS - 1e-9
        return np.where(enough & (enough.sum(axis=0) > 1), self.values, np.nan)

    @property
    def levels(self) -> list[IntArray]:
        """The ways to sort the groups: by each of several sensitive columns, then one by one."""
        return [*self.attributes, np.arange(len(self.values))]

    def by_level(self) -> list["Rates"]:
        """Return the rates at each of the `levels`, so first those of each column's values."""
        merged = []
        for codes in self.attributes:
            hits = _add_rows(codes, np.nan_to_num(self.values) * self.sizes)
            sizes, independent = _add_rows(codes, self.sizes), _add_rows(codes, self.independent)
            merged.append(Rates(ratio(hits, sizes), sizes, independent))
        return [*merged, self]

    def least_certain(self) -> tuple[int, float]:
        """Return the group whose rate has the fewest independent rows, and their number.

        Rates that are not reliable are passed over, unless all are.
        """
        counts = ~np.isnan(self.values if np.isnan(self.reliable).all() else self.reliable)
        sizes = np.where(counts, self.independent, np.inf).min(axis=1)
        return int(sizes.argmin()), float(sizes.min())

    @property
    def differ_beyond_noise(self) -> bool:
        """Whether some reliable rate differs by more than chance, at any of the `levels`."""
        p_values: list[float] = []
        for own in self.by_level():
            # Chance enters twice, through the rows scored and through the rows trained on.
            # Halving the counts allows for that.
            counts = np.where(np.isnan(own.reliable), 0, own.independent / 2)
            hits = np.nan_to_num(own.values) * counts
            p_values += map(independence_p_value, np.stack([hits, counts - hits]).T)
        return min(p_values) * len(p_values) < NOISE

    def trust(self) -> FloatArray:
        """Return how far each difference is real and not chance, from 0 to 1.

        This is the weight of empirical Bayes: the variance of the true rates, as a share of that
        plus the rate's sampling variance. A small group's rate is trusted little, and none is
        trusted if the groups differ no more than chance would make them.

        Each of the `levels` is judged on what those before it leave unexplained. So a gap between
        the sexes is trusted on the strength of all their rows, however finely a second column
        divides them.

        Returns
        -------
        ndarray of shape (n_levels, n_groups, n_rates)
        """
        sizes, values = self.independent, np.nan_to_num(self.values)
        mean = ratio(np.sum(sizes * values, axis=0), sizes.sum(axis=0))
        # In these units one row has a variance of 1, so a rate of n rows has 1 / n.
        spread = np.sqrt(np.abs(mean * (1 - mean)))
        residuals = np.where(spread > 1e-6, ratio(values - mean, spread), 0)
        found, least = [], 0.0
        for level, codes in enumerate(self.levels):
            n, sums = _add_rows(codes, sizes), _add_rows(codes, sizes * residuals)
            means = np.nan_to_num(ratio(sums, n))
            between = _variance_beyond_chance(means, n)
            if level == len(self.attributes):
                between = np.maximum(between, least)
            least = max(least, between.min() * min(1, _FEW_COMBINATIONS / len(codes)))
            weight = between[:, None] * n / (1 + between[:, None] * n)
            residuals = residuals - (weight * means)[codes]
            found.append(weight[codes])
        return np.array(found)


def shrink(
    rates: FloatArray, sizes: FloatArray, levels: list[IntArray], trust: FloatArray
) -> FloatArray:
    """Pull each group's rate towards that of all rows, as far as the difference is not trusted.

    Parameters
    ----------
    rates : ndarray of shape (n_groups, n_columns)
        One rate, measured in several ways, such as at each of many thresholds.
    sizes : ndarray of shape (n_groups,)
        The weight in its denominator.
    levels, trust
        As `Rates` gives them, with the trust in this one rate.
    """
    shrunk = sizes @ rates / sizes.sum()
    for codes, weight in zip(levels, trust, strict=True):
        sums = _add_rows(codes, sizes[:, None] * (rates - shrunk))
        means = np.nan_to_num(ratio(sums, np.bincount(codes, sizes)[:, None]))
        shrunk = shrunk + weight[:, None] * means[codes]
    return shrunk.clip(0, 1)


def _add_rows(codes: IntArray, table: FloatArray) -> FloatArray:
    """Add up the rows of a table that have the same code."""
    width = table.shape[1]
    cells = codes[:, None] * width + np.arange(width)
    return sum_by(cells.ravel(), table.ravel()).reshape(-1, width)


def _variance_beyond_chance(means: FloatArray, sizes: FloatArray) -> FloatArray:
    """Estimate how much the true means vary about 0, as it bears on each group.

    Both arguments have the shape (n_groups, n_rates). The rate that varies most counts.
    """
    between = np.zeros(len(sizes))
    for squares, n in zip(means.T**2, sizes.T, strict=True):
        n_groups, total = np.count_nonzero(n), n.sum()
        if n_groups > 1:
            # DerSimonian and Laird's (1986) estimate, counting only what is beyond chance.
            excess = n @ squares - special.chdtri(n_groups - 1, _FALSE_ALARMS)
            common = excess / (total - n @ n / total)
            # One group that stands far from many like ones must not be taken for one of them.
            alone = ratio(n * squares - special.chdtri(1, _FALSE_ALARMS / n_groups), n)
            between = np.maximum(between, np.maximum(common, alone))
    return between


def _size_for_gaps(estimate: Estimate, sizes: FloatArray) -> FloatArray:
    """Return each rate's effective size for comparing it with the others, at most `sizes`.

    Related rows that move all groups alike, as a hospital's do, open no gap. So the variance is
    scaled to that of each rate's distance from the overall rate.
    """
    size = np.fmin(np.where(sizes > 0, estimate.size, 0), sizes)
    if estimate.influence is None or not sizes.any():
        return size
    shares, errors = sizes / sizes.sum(), estimate.influence
    own, overall = np.ravel((errors**2).sum(axis=1)), shares @ errors
    together = own - 2 * (errors @ overall) + overall @ overall
    if_unrelated = own * (1 - 2 * shares) + shares**2 @ own
    inflation = np.where(if_unrelated > 1e-15, ratio(together, if_unrelated), 1)
    effect = np.where(size > 0, inflation * ratio(sizes, size), 1)
    # A small group's own estimate is rough, so it is not believed to be below the others'.
    return sizes / np.maximum(effect, max(shares @ effect, 1))

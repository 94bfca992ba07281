"""Hold pairs of sensitive groups against a margin. The findings and the verdicts both do so.

A pair *fails* if a one-sided bound shows its gap to be outside the margin, and if it differs
beyond chance, allowing for all pairs. It *passes* if such bounds show the gap to be inside. A
verdict passes only if every judged pair does, which is why those bounds need no correction
(Berger, 1982). Any other pair is *open*.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray, chunks, ratio
from skfair_sampling._core.statistics import (
    Estimate,
    gap_between,
    lowest_difference,
    lowest_gap,
    more_rows_needed,
)
from skfair_sampling._report.text import joined, percent_text, plural, value_text
from skfair_sampling.evaluation._evidence import POOLED_SHARE, Evidence, Measurements
from skfair_sampling.evaluation._inputs import Attribute

FAILED, OPEN, PASSED, NOT_JUDGED = range(4)
POOLED = -1  # stands in the place of a stratum
MOST_PAIRED = 200  # groups, of which every pair is looked at
_BATCH = 300_000  # pairs times strata, at one time
_FEWEST_IN_STRATUM = 10  # rows of a pair; fewer can show nothing on their own
_ROUNDING = 1e-9  # a gap this near a margin is on it
_SURELY = 0.001  # the alpha by which very many groups are ranked as high or low
_MOST_NAMED = 4


class Margin(NamedTuple):
    """The least that a ratio of the lower to the higher rate may be, or the most a difference."""

    value: float
    is_ratio: bool = False

    @property
    def width(self) -> float:
        """How wide a gap may be, in the sense of `gap_between`."""
        return (1 - self.value if self.is_ratio else self.value) + _ROUNDING


class Scope(NamedTuple):
    """The groups of one attribute that a pass must be shown for. Any group can fail."""

    attribute: Attribute
    alone: BoolArray  # marks those that are judged on their own
    merged: BoolArray  # marks those that are judged together, as one more group
    by_reference: bool  # whether only the pairs that have the reference group are looked at

    @property
    def judged(self) -> BoolArray:
        """Mark the judged groups, with the merged one after the last."""
        return np.append(self.alone, self.merged.any())


def scopes_of(
    measured: Measurements, attributes: Sequence[Attribute], min_share: float, by_reference: bool
) -> list[Scope]:
    """Decide which groups are judged: the large ones, and the small ones together.

    Where that would leave nothing to compare, all are judged, so that no pass rests on nothing.
    """
    scopes = []
    for own in attributes:
        alone = own.is_large(min_share)
        alone |= not alone.any()
        alone[measured.references[own.name]] |= by_reference
        scopes.append(Scope(own, alone, own.is_merged(min_share) & ~alone, by_reference))
    if any(scope.judged.sum() > 1 for scope in scopes):
        return scopes
    return [scope._replace(alone=np.ones_like(scope.alone)) for scope in scopes]


class Pairs(NamedTuple):
    """Pairs of groups, and how each stands. A field is an array, or for one pair a number."""

    metric: Any
    label: Any  # its position
    higher: Any  # the two groups, by their positions
    lower: Any
    stratum: Any  # or POOLED
    higher_value: Any
    lower_value: Any
    gap: Any  # at least 0
    least: Any  # one-sided bounds on the gap
    most: Any
    p_value: Any  # to be held against the level for all pairs; above that, it may be given as 1
    status: Any
    rests_on_unknown: Any  # whether it is open because unknown outcomes could move it

    @classmethod
    def concatenate(cls, parts: Sequence["Pairs"]) -> "Pairs":
        """Put several lists of pairs one after another."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, which: Any) -> "Pairs":
        """Return some of the pairs or, given one position, that pair."""
        return Pairs(*(field[which] for field in self))

    def worst_first(self, margin: Margin) -> "Pairs":
        """Sort by status. Then pooled pairs lead, and those most surely outside or least sure."""
        is_outside = self.gap > margin.width
        # The distance from a gap to its bound shrinks as the square root of the rows.
        distance = np.nan_to_num(ratio(self.most - self.gap, margin.width - self.gap), nan=np.inf)
        size = np.where(is_outside, self.least, np.where(self.status == OPEN, distance, self.most))
        return self.take(np.lexsort((-size, ~is_outside, self.stratum != POOLED, self.status)))


class Judge:
    """Judges one metric by one attribute, for all labels at once.

    Parameters
    ----------
    measured : Measurements
        The audit.
    scope : Scope
        The attribute, and its groups that are judged.
    metric : str
        What is compared.
    margin : Margin
        What it is held against.
    level : float
        The p-value at which a difference is beyond chance.
    complement : bool
        Whether to judge one minus the metric instead.
    """

    def __init__(
        self,
        measured: Measurements,
        scope: Scope,
        metric: str,
        margin: Margin,
        level: float,
        complement: bool = False,
    ) -> None:
        self.measured, self.scope, self.metric = measured, scope, metric
        self.margin, self.level = margin, level
        evidence, n_groups = measured.evidence[scope.attribute.name, metric], len(scope.alone)
        self.evidence = evidence.complement() if complement else evidence
        self.entries = np.arange(len(evidence.mass)).reshape(-1, n_groups)  # by label and group
        if scope.merged.any():
            self.evidence = self.evidence.with_merged(self.entries[:, scope.merged])
            added = self.entries.size + np.arange(len(self.entries))
            self.entries = np.column_stack([self.entries, added])

    def pairs(self) -> Pairs:
        """Return the pairs that are judged, that differ or that have the reference, worst first."""
        scope, parts = self.scope, []
        references = self.measured.references[scope.attribute.name][: len(self.entries)]
        is_part, merged = np.append(scope.merged, False), len(scope.alone)
        always = np.flatnonzero(scope.judged)[:MOST_PAIRED]
        for label, first, second in candidate_pairs(
            self.evidence, self.entries, references, always
        ):
            has_reference = (first == references[label]) | (second == references[label])
            # A small group is not compared with the merged group that it is a part of.
            overlaps = (is_part[first] & (second == merged)) | (is_part[second] & (first == merged))
            wanted = (has_reference | (not scope.by_reference)) & ~overlaps
            label, first, second = label[wanted], first[wanted], second[wanted]
            parts.append(self._pooled(label, first, second, has_reference[wanted]))
            if self.evidence.strata is not None:
                parts.append(self._in_single_strata(label, first, second))
        return Pairs.concatenate(parts).worst_first(self.margin)

    def _pooled(
        self, label: IntArray, first: IntArray, second: IntArray, is_shown: BoolArray
    ) -> Pairs:
        """Judge pairs on all their rows. Of the unjudged ones, keep those that `is_shown` marks."""
        entries = self.entries[label, first], self.entries[label, second]
        p_values = self.evidence.p_values(*entries, relevant=self.level)
        kept = is_shown | (p_values <= self.level) | self._is_judged(first, second)
        pairs = self._bounded(label[kept], first[kept], second[kept], None, p_values[kept])
        if self.scope.judged.sum() > MOST_PAIRED:  # not every pair was looked at
            pairs.status[pairs.status == PASSED] = OPEN
        return self._allowing_for_unknown(pairs) if self.evidence.extremes else pairs

    def _is_judged(self, first: IntArray, second: IntArray) -> BoolArray:
        return self.scope.judged[first] & self.scope.judged[second]

    def _bounded(
        self, label: IntArray, first: IntArray, second: IntArray, stratum: Any, p_values: FloatArray
    ) -> Pairs:
        """Bound the gaps of some pairs, pooled or each in its `stratum`, and give their status."""
        entries = self.entries[label, first], self.entries[label, second]
        one, other = (self._ends(side) for side in self.evidence.sides(*entries, stratum))
        is_swapped, is_ratio, width = one[1] < other[1], self.margin.is_ratio, self.margin.width
        higher, lower = np.where(is_swapped, [other, one], [one, other])
        least, most = lowest_gap(higher, lower, is_ratio), -lowest_gap(lower, higher, is_ratio)
        status = np.where((most <= width) & (least >= -width), PASSED, OPEN)
        status[~self._is_judged(first, second)] = NOT_JUDGED
        status[(least > width) & (p_values <= self.level)] = FAILED
        return Pairs(
            np.full(len(label), self.metric),
            label,
            np.where(is_swapped, second, first),
            np.where(is_swapped, first, second),
            np.full(len(label), POOLED) if stratum is None else stratum,
            higher[1],
            lower[1],
            gap_between(higher[1], lower[1], is_ratio),
            least,
            most,
            p_values,
            status,
            np.zeros(len(label), dtype=bool),
        )

    def _ends(self, estimate: Estimate) -> FloatArray:
        """Return the estimate between two one-sided bounds, each at the audit's confidence."""
        return estimate.ends(min(2 * self.measured.alpha, 1))

    def _allowing_for_unknown(self, pairs: Pairs) -> Pairs:
        """Widen the bounds to all that the unknown outcomes could be, unless a pair has failed."""
        entries = self.entries[pairs.label, pairs.higher], self.entries[pairs.label, pairs.lower]
        (higher_low, lower_low), (higher_high, lower_high) = (
            [self._ends(side) for side in own.sides(*entries)] for own in self.evidence.extremes
        )
        is_ratio, width = self.margin.is_ratio, self.margin.width
        least = np.minimum(pairs.least, lowest_gap(higher_low, lower_high, is_ratio))
        most = np.maximum(pairs.most, -lowest_gap(lower_low, higher_high, is_ratio))
        widest = np.maximum(
            gap_between(higher_high[1], lower_low[1], is_ratio),
            gap_between(lower_high[1], higher_low[1], is_ratio),
        )
        loses_pass = (pairs.status == PASSED) & ~((most <= width) & (least >= -width))
        is_moved = (pairs.status == OPEN) & (widest > np.maximum(width, pairs.gap + _ROUNDING))
        return pairs._replace(
            least=np.where(pairs.status == FAILED, pairs.least, least),
            most=np.where(pairs.status == FAILED, pairs.most, most),
            status=np.where(loses_pass, OPEN, pairs.status),
            rests_on_unknown=loses_pass | is_moved,
        )

    def _in_single_strata(self, label: IntArray, first: IntArray, second: IntArray) -> Pairs:
        """Return the pairs that differ in one stratum, or whose gap there blocks a pass.

        Opposite gaps cancel when they are pooled. So the pooled gap speaks for a stratum only if
        the stratum's own gap is not clearly unlike it. Otherwise that must pass on its own.
        """
        evidence, strata, is_ratio = self.evidence, self.evidence.strata, self.margin.is_ratio
        assert strata is not None
        one, other = self.entries[label, first], self.entries[label, second]
        n_rows = strata.cells.n[strata.cells_of(one)] + strata.cells.n[strata.cells_of(other)]
        have_both = (strata.mass[one] > 0) & (strata.mass[other] > 0)
        pair, stratum = np.nonzero(have_both & (n_rows >= _FEWEST_IN_STRATUM))
        n_looks = np.bincount(pair)[pair]  # the strata that each one's pair is looked at in
        p_values = evidence.p_values(one[pair], other[pair], stratum, self.level)
        p_values *= n_looks * POOLED_SHARE / (1 - POOLED_SHARE)
        kept = (p_values <= self.level) | self._is_judged(first, second)[pair]
        pair, stratum, n_looks = pair[kept], stratum[kept], n_looks[kept]
        pairs = self._bounded(label[pair], first[pair], second[pair], stratum, p_values[kept])

        own, base = evidence.sides(one, other)
        pooled = gap_between(own.value, base.value, is_ratio)[pair]
        sides = evidence.sides(one[pair], other[pair], stratum)
        of_first, of_second = (side.ends(self.level / n_looks) for side in sides)
        low = lowest_gap(of_first, of_second, is_ratio)
        high = -lowest_gap(of_second, of_first, is_ratio)
        blocks = (pairs.status == OPEN) & ((pooled < low) | (pooled > high))
        pairs.status[(pairs.status != FAILED) & ~blocks] = NOT_JUDGED
        return pairs.take(blocks | (pairs.p_value <= self.level))

    # What sentences say of one pair

    def sides(self, pairs: Pairs) -> tuple[Estimate, Estimate]:
        """Return the estimates for the lower and the higher groups. All are pooled, or none."""
        lower, higher = self.entries[pairs.label, [pairs.lower, pairs.higher]].reshape(2, -1)
        is_pooled = np.all(pairs.stratum == POOLED)
        return self.evidence.sides(lower, higher, None if is_pooled else pairs.stratum)

    def stratum_text(self, pair: Pairs) -> str | None:
        """Name the stratum of a pair, if it has one."""
        if pair.stratum == POOLED:
            return None
        names = self.measured.strata
        return names[pair.stratum] if names else f"one value of {self.measured.within}"

    def values_text(self, pair: Pairs) -> str:
        """Write the metric in both groups of a pair, as a clause that follows its name."""
        lower, higher = map(self.scope.attribute.text, (pair.lower, pair.higher))
        low, high = (value_text(self.metric, v) for v in (pair.lower_value, pair.higher_value))
        text = f"is {low} for {lower} and {high} for {higher}"
        if stratum := self.stratum_text(pair):
            return f"{text}, within {stratum}"
        return f"{text}, pooled within {self.measured.within}" if self.measured.within else text

    def base_rates_text(self, pair: Pairs) -> str:
        """Give the base rates beside unequal selection rates, which they may explain."""
        evidence = self.measured.evidence.get((self.scope.attribute.name, "base_rate"))
        is_plain = pair.stratum == POOLED and len(self.scope.alone) not in (pair.lower, pair.higher)
        if evidence is None or self.metric != "selection_rate" or not is_plain:
            return ""
        sides = evidence.sides(*self.entries[pair.label, [[pair.lower], [pair.higher]]])
        low, high = (value_text("base_rate", side.value[0]) for side in sides)
        return f" The two groups' base rates are {low} and {high}."

    def doubt_text(self, pair: Pairs) -> str:
        """Say why a pair is open, or about how many rows would settle it."""
        if pair.rests_on_unknown:
            return (
                " The unknown outcomes could move that gap outside the limit. If they are unknown "
                "only by chance, audit the known rows alone."
            )
        if math.isnan(pair.gap):
            return ""
        is_ratio, width = self.margin.is_ratio, self.margin.width
        estimates = self.sides(pair)

        def is_settled(times: float) -> bool:
            sides = [side.take(slice(None), 1 / times) for side in estimates]
            lower, higher = map(self._ends, sides)
            least = lowest_gap(higher, lower, is_ratio)[0]
            if pair.gap <= width:
                return min(least, lowest_gap(lower, higher, is_ratio)[0]) >= -width
            lower, higher = (side.ends(self.level) for side in sides)
            return least > width and lowest_difference(higher, lower)[0] > 0

        doubt = " The true gap could be on either side of the limit."
        doubt += " It is unlike the pooled one." if pair.stratum != POOLED else ""
        if (times := more_rows_needed(is_settled)) is None:
            return f"{doubt} It is too near the limit for more rows to settle it soon."
        n_rows = int(self.scope.attribute.sizes.sum())
        needed = math.ceil(max(times, 1.1) * n_rows)
        step = 10 ** max(len(str(needed)) - 2, 0)
        return (
            f"{doubt} At these rates, about {math.ceil(needed / step) * step:,} rows in place of "
            f"{n_rows:,} would settle it."
        )


def candidate_pairs(
    evidence: Evidence, entries: IntArray, references: IntArray, always: Any = ()
) -> Iterator[tuple[IntArray, IntArray, IntArray]]:
    """Yield the label and the two groups of every pair, a batch at a time.

    Of very many groups, only those most surely high or low, and those listed as `always`, are
    paired with each other. The rest are paired with their label's reference. `entries` has the
    position in `evidence` of each label's groups.
    """
    n_labels, n_groups = entries.shape
    groups = np.broadcast_to(np.arange(n_groups), entries.shape)
    n_paired = min(n_groups, MOST_PAIRED + len(always))
    one, other = np.triu_indices(n_paired, 1)
    if n_paired < n_groups:
        low, _, high = evidence.estimate.ends(_SURELY)[:, entries]
        rank = np.minimum((-low).argsort().argsort(), high.argsort().argsort())
        rank[:, list(always)] = -1
        groups = np.column_stack([rank.argsort(kind="stable"), references])
        one = np.append(one, np.arange(n_paired, n_groups))
        other = np.append(other, np.full(n_groups - n_paired, n_groups))
    n_strata = 1 if evidence.strata is None else evidence.strata.mass.shape[1]
    for batch in chunks(max(n_labels * len(one), 1), max(_BATCH // n_strata, 1)):
        label, pair = np.divmod(np.arange(n_labels * len(one))[batch], max(len(one), 1))
        first, second = groups[label, one[pair]], groups[label, other[pair]]
        yield label[first != second], first[first != second], second[first != second]


def small_group_sentences(
    scopes: Sequence[Scope], named: dict[Any, set[int]], min_share: float
) -> Iterator[str]:
    """Say which groups were not judged on their own, but for those already `named` by attribute."""
    too_small, under = [], f"with under {percent_text(min_share)} of the rows"
    for attribute, alone, merged, _ in scopes:
        if len(attribute.groups) == 1:
            yield f"Every row has {attribute.text(0)}, so it has no other group to compare with."
        if merged.any():
            yield (
                f"Judged together as one, each {under}: {plural(merged.sum(), 'group')} of "
                f"{attribute.title}, with {plural(attribute.sizes[merged].sum(), 'row')}."
            )
        is_named = np.isin(np.arange(len(alone)), list(named.get(attribute.name, ())))
        too_small += attribute.with_sizes(~alone & ~merged & ~is_named)
    if too_small:
        yield f"Too small to judge, {under}: {joined(too_small, _MOST_NAMED, between='; ')}."

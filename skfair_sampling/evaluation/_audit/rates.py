"""The rates that an audit reads from true labels and decisions."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skfair_sampling._core.arrays import BoolArray, ratio
from skfair_sampling.evaluation._audit.estimates import Estimate, Sample, effective_size

# A row's kind is twice its true label plus its decision.
TRUE_NEGATIVE, FALSE_POSITIVE, FALSE_NEGATIVE, TRUE_POSITIVE = EVERY_KIND = range(4)
_POSITIVE, _SELECTED = [FALSE_NEGATIVE, TRUE_POSITIVE], [FALSE_POSITIVE, TRUE_POSITIVE]


class Rate(NamedTuple):
    """The share of the rows of some kinds, among those of some more."""

    counted: list[int]
    among: list[int]


RATES = {
    "base_rate": Rate(_POSITIVE, [*EVERY_KIND]),
    "selection_rate": Rate(_SELECTED, [*EVERY_KIND]),
    "true_positive_rate": Rate([TRUE_POSITIVE], _POSITIVE),
    "false_positive_rate": Rate([FALSE_POSITIVE], [TRUE_NEGATIVE, FALSE_POSITIVE]),
    "precision": Rate([TRUE_POSITIVE], _SELECTED),
    "error_rate": Rate([FALSE_POSITIVE, FALSE_NEGATIVE], [*EVERY_KIND]),
}


def estimate_rates(
    sample: Sample, truth: BoolArray, decisions: BoolArray | None
) -> Iterator[tuple[str, Estimate]]:
    """Yield each rate of one label by name. With no decisions, there is only the base rate."""
    kind = 2 * truth.view(np.uint8) + (0 if decisions is None else decisions.view(np.uint8))
    counts = np.bincount(4 * sample.group + kind, minlength=4 * sample.n_groups).reshape(-1, 4).T
    totals = [] if sample.is_plain else [sample.by_unit(kind == own) for own in EVERY_KIND]
    for name in ["base_rate"] if decisions is None else RATES:
        counted, among = RATES[name]
        n = counts[among].sum(axis=0)
        if sample.is_plain:
            yield name, Estimate(ratio(counts[counted].sum(axis=0), n), n, n.astype(float))
            continue
        hits = np.sum([totals[own] for own in counted], axis=0)
        misses = np.sum([totals[own] for own in among if own not in counted], axis=0)
        share, influence = sample.mean(hits, hits + misses)
        rarer = np.minimum(sample.draws(hits), sample.draws(misses))
        variance = sample.by_group(influence**2)
        size = effective_size(share, variance, sample.draws(hits + misses), rarer, n)
        yield name, Estimate(share, n, size, sample.by_draw(influence))

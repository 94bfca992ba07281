"""`Audit.check`, against enumeration and simulation, and beside the findings."""

from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from skfair_sampling.evaluation import audit
from skfair_sampling.exceptions import InputError

LIMIT = {"min_disparate_impact": 0.8}


def hiring(*groups, **options):
    """Audit decisions, given each group's (rows, hired)."""
    race = np.repeat(np.arange(len(groups)), [rows for rows, _ in groups])
    hired = np.concatenate([np.arange(rows) < hits for rows, hits in groups])
    return audit(y_pred=hired, sensitive_features={"race": race}, **{"pos_label": 1} | options)


@pytest.mark.parametrize("seed", range(40))
def test_a_failure_is_a_pair_outside_that_fishers_test_tells_apart(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([3, 40, 400, 3000], 4)
    groups = list(zip(sizes, rng.binomial(sizes, rng.uniform(0.33, 0.47, 4)), strict=True))
    result = hiring(*groups)
    level = 0.05 / (6 - result.disparities["significant"].sum())
    fails = any(
        min(a / n, b / m) < 0.8 * max(a / n, b / m)
        and stats.fisher_exact([[a, n - a], [b, m - b]]).pvalue <= level
        for (n, a), (m, b) in combinations(groups, 2)
    )
    verdict, findings = result.check(**LIMIT), " ".join(result.findings)
    assert (verdict.status == "failed") == fails == ("below four fifths" in findings)
    assert bool(verdict) == (verdict.status == "passed")
    assert verdict or "is alike" not in findings


@pytest.mark.parametrize("seed", range(25))
def test_the_findings_never_deny_a_failure(seed):
    rng = np.random.default_rng(seed)
    sex, y = rng.integers(2, size=(2, 300))
    decided = rng.random(300) < 0.2 + 0.4 * y + 0.14 * sex
    result = audit(y, decided, sensitive_features=sex, pos_label=1)
    limits = ["max_statistical_parity", "max_equalized_odds", "max_zero_one_loss_difference"]
    fails = any(result.check(**{name: 0}).status == "failed" for name in limits)
    assert not (fails and "No difference" in result.findings[0])
    rates = ["selection_rate", "true_positive_rate", "false_positive_rate", "error_rate"]
    assert fails or not any(
        row.significant for row in result.disparities.itertuples() if row.metric in rates
    )


def test_a_pair_on_the_limit_passes_at_most_one_time_in_twenty():
    """Walk along the least count that passes, and add up the chances of all passing tables."""
    chance, lower = 0, 50
    for higher in range(70, 111):
        while not hiring((120, higher), (120, lower)).check(**LIMIT):
            lower += 1
        chance += stats.binom.pmf(higher, 120, 0.75) * stats.binom.sf(lower - 1, 120, 0.6)
    assert 0.02 < chance <= 0.05


@pytest.mark.parametrize(("hits", "settled"), [((50, 47), "passed"), ((50, 38), "failed")])
def test_the_rows_that_it_asks_for_about_settle_it(hits, settled):
    verdict = hiring(*((100, own) for own in hits)).check(**LIMIT)
    asked = int(verdict.limits[0]["sentence"].split("about ")[1].split()[0].replace(",", ""))
    for factor, status in [(0.6, "inconclusive"), (1.3, settled)]:
        times = factor * asked / 200
        more = hiring(*((round(100 * times), round(own * times)) for own in hits))
        assert more.check(**LIMIT).status == status


def test_a_small_group_can_fail_a_limit_but_not_hold_it_up():
    large = (5000, 2000), (3000, 1190)
    verdict = hiring(*large, (1, 0)).check(**LIMIT)
    assert verdict.notes == ("Too small to judge, with under 2% of the rows: race=2 (1 row).",)
    assert verdict
    assert hiring(*large, (1, 0)).check(**LIMIT, min_share=0).status == "inconclusive"
    assert hiring(*large, (60, 2)).check(**LIMIT).status == "failed"


def test_a_pass_never_rests_on_nothing():
    assert hiring((900, 400)).check(**LIMIT).status == "inconclusive"
    assert hiring((900, 400), (5, 2)).check(**LIMIT).status == "inconclusive"
    assert hiring((900, 0), (900, 0)).check(**LIMIT).status == "inconclusive"
    assert hiring((99_000, 40_000), (1000, 400)).check(**LIMIT)


def test_among_thousands_of_groups_the_one_that_differs_is_found():
    verdict = hiring(*[(30, 15)] * 1500, (200, 190), (200, 10)).check(**LIMIT)
    assert "5.0% for race=1501 and 95.0% for race=1500" in verdict.limits[0]["sentence"]


def test_a_pass_that_depends_on_the_favourable_class_asks_for_it():
    groups = (5000, 4500), (3000, 2850)
    with pytest.raises(InputError, match="pos_label=1 or with the other"):
        hiring(*groups, pos_label=None).check(**LIMIT)
    assert hiring(*groups, pos_label=None).check(max_statistical_parity=0.1)
    assert hiring(*groups).check(**LIMIT)
    assert hiring(*groups, pos_label=0).check(**LIMIT).status == "failed"
    words = np.repeat(["no", "yes"] * 2, [4500, 500, 2850, 150])
    with pytest.raises(InputError, match="passed for 'no', but failed for 'yes'"):
        audit(words, sensitive_features=np.repeat([0, 1], [5000, 3000])).check(**LIMIT)


def test_equal_opportunity_for_the_other_class_is_the_false_positive_rate():
    y, sex = np.tile([0, 1], 2000), np.repeat([0, 1], 2000)
    result = audit(y, y | (np.arange(4000) < 800), sensitive_features=sex)
    with pytest.raises(InputError, match="would fail if the favourable outcome"):
        result.check(max_equal_opportunity=0.1)


def test_a_verdict_on_labels_says_so():
    verdict = audit([0, 1] * 500, sensitive_features=[0, 0, 1, 1] * 250).check(**LIMIT)
    assert "this verdict is on the labels themselves" in verdict.notes[-1]


@pytest.mark.parametrize(
    ("given", "limits", "message"),
    [
        ({}, {}, "needs a limit"),
        ({}, {"min_disparate_impact": 80}, "min_disparate_impact must be"),
        ({}, LIMIT | {"min_share": 2}, "min_share must be"),
        ({}, {"max_equal_opportunity": 0.1}, "needs y_pred"),
        ({"y_score": [0, 1] * 3}, LIMIT, "threshold or selection_rate"),
        ({"y_true": None, "y_pred": [0, 1] * 3}, {"max_equalized_odds": 0.1}, "true labels"),
        ({"y_pred": [0, 1] * 3, "metrics": "precision"}, LIMIT, "which metrics leaves out"),
        ({"y_true": list("abc") * 2}, LIMIT, "needs pos_label"),
    ],
)
def test_a_limit_that_cannot_be_judged_is_refused(given, limits, message):
    result = audit(**{"y_true": [0, 1] * 3, "sensitive_features": list("fffmmm")} | given)
    with pytest.raises(InputError, match=message):
        result.check(**limits)

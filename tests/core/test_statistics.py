"""The shared statistics, against SciPy, statsmodels and simulation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from statsmodels.api import WLS

from skfair_sampling import tune_thresholds
from skfair_sampling._core import statistics as ours
from skfair_sampling._core.rates import RATES, row_kinds
from skfair_sampling._core.statistics import Estimate, Sample
from skfair_sampling.evaluation import audit


def counted(hits, n):
    return Estimate(np.asarray(hits) / n, np.asarray(n), np.asarray(n, dtype=float))


@pytest.mark.parametrize("most_rows", [4, 40, 3000, 2_000_000])
def test_fishers_test_equals_scipys(most_rows):
    rng = np.random.default_rng(most_rows)
    n, m = rng.integers(1, most_rows, (2, 60))
    m[:20], share = n[:20], rng.random(60) ** 2  # equal sizes make tables tie
    a, c = rng.binomial(n, share), rng.binomial(m, share * (1 - 2 / np.sqrt(most_rows + 1)))
    tables = np.transpose([[a, n - a], [c, m - c]], (2, 0, 1))
    expected = np.array([stats.fisher_exact(table).pvalue for table in tables])
    assert_allclose(ours.fisher_p_values(counted(a, n), counted(c, m)), expected, rtol=1e-6)
    quick = ours.fisher_p_values(counted(c, m), counted(a, n), relevant=0.01)
    assert ((quick <= 0.01) == (expected <= 0.01)).all()


def test_the_other_tests_equal_scipys():
    table = np.array([[10, 20, 0], [25, 15, 0], [3, 9, 0]])
    expected = stats.chi2_contingency(table[:, :2], correction=False).pvalue
    assert ours.independence_p_value(table) == pytest.approx(expected)
    found = ours.binomial_p_values(np.array([0, 0.9, 1]), np.full(3, 50), 0.8)
    assert_allclose(found, stats.binom.sf([-1, 44, 49], 50, 0.8))


def test_the_effective_size_nears_the_cluster_robust_one():
    rng, patient = np.random.default_rng(0), np.arange(20_000) // 4
    weights = rng.lognormal(0, 0.5, 20_000)
    y = rng.normal(size=5000)[patient] + rng.normal(size=20_000) > 0.5
    sample = Sample.of_all(len(y), weights, patient)
    rate = ours.estimate_rates(sample, row_kinds(y, y), RATES)["base_rate"]
    fit = WLS(y.astype(float), np.ones(len(y)), weights).fit("pinv", "cluster", {"groups": patient})
    assert rate.value == pytest.approx(fit.params)
    assert rate.size == pytest.approx(fit.params * (1 - fit.params) / fit.bse**2, rel=0.02)


@pytest.mark.parametrize("is_ratio", [False, True])
def test_the_bounds_on_a_gap_hold(is_ratio):
    rng, truth = np.random.default_rng(0), np.array([0.3, 0.24])
    first, second = (counted(rng.binomial(400, p, 4000), np.full(4000, 400)) for p in truth)
    gap, ends = ours.gap_between(*truth, is_ratio), (first.ends(0.1), second.ends(0.1))
    assert 0.03 < np.mean(ours.lowest_gap(*ends, is_ratio) > gap) < 0.055
    assert 0.03 < np.mean(-ours.lowest_gap(*ends[::-1], is_ratio) < gap) < 0.055


def test_the_bound_for_tuned_rates_is_the_studentized_range():
    bound = ours.tuned_gap_bound(np.full((5, 1), 0.5), np.full((5, 1), 2500), False, 0.1)
    assert bound == pytest.approx(0.01 * stats.studentized_range.ppf(0.9, 5, np.inf), rel=0.03)


def test_more_rows():
    assert 7 <= ours.more_rows_needed(lambda times: times >= 7) <= 7 * 1.05
    assert ours.more_rows_needed(lambda times: times > 2000) is None


def test_only_clearly_reversed_scores_are_called_so():
    rng, y = np.random.default_rng(0), np.arange(200) % 2 == 0
    sample = Sample.of_all(200, None, None)

    def is_reversed(scores):
        return ours.ranks_worse_than_chance(ours.estimate_roc_auc(sample, y, scores))

    assert is_reversed(rng.normal(size=200) - y)
    assert not any(is_reversed(rng.normal(size=200)) for _ in range(100))


def test_an_audit_and_a_tuner_take_the_rows_to_be_worth_the_same():
    rng, patient = np.random.default_rng(0), np.arange(2000) // 4
    y = (rng.random(500) < 0.5)[patient]
    scores = y + rng.normal(size=2000)
    rows = {"groups": patient, "sample_weight": rng.lognormal(size=2000)}
    goal = {"objective": "recall", "target": 0.8, "confidence": 0.95, "thresholds": "all"}
    cut = tune_thresholds(y, scores, **goal, **rows).item()
    everyone = {"sensitive_features": ["all"] * 2000, "confidence": 0.9}
    rates = audit(y, y_score=scores, threshold=cut, **everyone, **rows).rates
    recall, low = rates.query("metric == 'true_positive_rate'")[["value", "low"]].iloc[0]

    def excess(n, bound):
        return stats.beta.ppf(0.05, n * recall, n * (1 - recall) + 1) - bound

    of_audit, of_tuner = (optimize.brentq(excess, 5, 1e5, (bound,)) for bound in (low, 0.8))
    assert of_audit == pytest.approx(of_tuner, rel=0.05)

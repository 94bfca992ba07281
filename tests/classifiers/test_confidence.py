"""A recall or precision that holds on new rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

from skfair_sampling import PerLabelThresholdClassifier, tune_thresholds
from skfair_sampling.evaluation import audit
from skfair_sampling.exceptions import UntunedThresholdWarning

RECALL = {"objective": "recall", "target": 0.9}
PRECISION = {"objective": "precision", "target": 0.7}


def sample(seed, n_rows=1000):
    """One row in five is positive, and scores two standard deviations higher."""
    rng = np.random.default_rng(seed)
    y = rng.random(n_rows) < 0.2
    return y, 2 * y + rng.normal(size=n_rows)


def true_rate(objective, threshold):
    recall, false_alarms = stats.norm.sf(threshold - 2), stats.norm.sf(threshold)
    return recall if objective == "recall" else recall / (recall + 4 * false_alarms)


@pytest.mark.parametrize("n_positives", [45, 100, 333])
@pytest.mark.parametrize(("target", "confidence"), [(0.9, 0.9), (0.6, 0.99), (0.95, 0.5)])
def test_recall_takes_the_order_statistic_of_the_binomial_test(n_positives, target, confidence):
    y = np.arange(1000) < n_positives
    scores = y + np.random.default_rng(0).normal(size=1000) - 9 * (np.arange(1000) == 999)
    allowed = stats.binom.cdf(np.arange(n_positives), n_positives, 1 - target) <= 1 - confidence
    found = tune_thresholds(y, scores, objective="recall", target=target, confidence=confidence)
    assert np.sum(scores[y] < found) == allowed.sum() - 1


def draw(kind, seed):
    y, scores = sample(seed, 4000 if kind.startswith("thin") else 1000)
    rng = np.random.default_rng([seed, 1])
    if kind == "related":
        rows = np.repeat(np.arange(len(y)), rng.geometric(0.3, len(y)))
        return y[rows], scores[rows], {"groups": rows}
    if kind.startswith("thin"):
        weights = np.where(y if kind == "thin negatives" else scores > 0.7, 1, 6)
        kept = rng.random(len(y)) < 1 / weights
        return y[kept], scores[kept], {"sample_weight": weights[kept]}
    return y, scores, {"sample_weight": rng.exponential(size=len(y))} if kind == "uneven" else {}


@pytest.mark.filterwarnings("ignore:There are too few positive")
@pytest.mark.parametrize("goal", [RECALL, PRECISION], ids=["recall", "precision"])
@pytest.mark.parametrize(
    "kind", ["plain", "uneven", "related", "thin negatives", "thin low scores"]
)
def test_the_target_holds_on_new_rows(goal, kind):
    found = []
    for seed in range(120):
        y, scores, options = draw(kind, seed)
        found.append(tune_thresholds(y, scores, **goal, **options)[0])
    excess = true_rate(goal["objective"], np.array(found)) - goal["target"]
    assert stats.binomtest(int(np.sum(excess >= 0)), 120, 0.9, "less").pvalue > 0.01
    assert excess.mean() < 0.1


def test_none_aims_at_the_target_itself():
    found = [tune_thresholds(*sample(seed), **RECALL, confidence=None)[0] for seed in range(50)]
    assert true_rate("recall", np.array(found)).mean() == pytest.approx(0.9, abs=0.01)


def test_a_precision_just_out_of_reach_seldom_passes_by_luck():
    silent = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        try:
            tune_thresholds(rng.random(2000) < 0.69, rng.random(2000), **PRECISION)
        except UntunedThresholdWarning:
            continue
        silent += 1
    assert silent <= 10


@pytest.mark.parametrize("goal", [RECALL, PRECISION], ids=["recall", "precision"])
def test_related_copies_count_as_one_draw(goal):
    y, scores = sample(0)
    rows = np.tile(np.arange(len(y)), 5)
    expected = tune_thresholds(y, scores, **goal)
    patient = [f"p{row}" for row in rows]
    assert_allclose(tune_thresholds(y[rows], scores[rows], groups=patient, **goal), expected)
    assert tune_thresholds(y[rows], scores[rows], **goal) != expected


def test_a_row_scored_in_several_folds_counts_once():
    y, scores = sample(0)
    folds = list(KFold(3).split(y))
    once, thrice = (
        PerLabelThresholdClassifier(LogisticRegression(), cv=cv, **RECALL).fit(scores[:, None], y)
        for cv in (folds, folds * 3)
    )
    assert_allclose(thrice.thresholds_, once.thresholds_)


@pytest.mark.parametrize("objective", ["recall", "precision"])
def test_too_few_rows_come_nearest_and_say_how_many_it_takes(objective):
    def tune(n_positives, **options):
        y = np.arange(100) >= 100 - n_positives
        return tune_thresholds(y, np.arange(100), objective=objective, target=0.9, **options)

    with pytest.warns(
        UntunedThresholdWarning, match="positive rows.* has 21 and needs at least 22"
    ):
        assert tune(21) == pytest.approx(78.5)
    with pytest.warns(
        UntunedThresholdWarning, match="positive groups.* has 20 and needs at least 22"
    ):
        tune(40, groups=np.arange(100) // 2)
    assert tune(22) == pytest.approx(77.5)


def test_a_target_of_one_cannot_be_promised():
    y, scores = sample(0)
    with pytest.warns(UntunedThresholdWarning, match="can promise a recall of 1.*confidence=None"):
        found = tune_thresholds(y, scores, objective="recall", target=1)
    assert found == tune_thresholds(y, scores, objective="recall", target=1, confidence=None)


@pytest.mark.parametrize("goal", [RECALL, PRECISION], ids=["recall", "precision"])
def test_a_list_of_thresholds_is_rounded_to_the_safe_side(goal):
    y, scores = sample(0)
    free = tune_thresholds(y, scores, **goal)[0]
    listed = tune_thresholds(y, scores, thresholds=np.arange(-8, 9) / 2, **goal)[0]
    assert listed == (np.floor if goal is RECALL else np.ceil)(2 * free) / 2
    with pytest.warns(UntunedThresholdWarning, match="No threshold reaches"):
        assert tune_thresholds(y, scores, thresholds=[99], **goal) == 99


def test_an_audit_of_the_same_rows_bounds_the_recall_at_the_target():
    rng, patient = np.random.default_rng(0), np.arange(2000) // 4
    y = (rng.random(500) < 0.5)[patient]
    scores = y + rng.normal(size=2000)
    rows = {"groups": patient, "sample_weight": rng.lognormal(size=2000)}
    cut = tune_thresholds(y, scores, objective="recall", target=0.8, confidence=0.95, **rows).item()
    everyone = {"sensitive_features": ["all"] * 2000, "confidence": 0.9}  # two-sided
    rates = audit(y, y_score=scores, threshold=cut, **everyone, **rows).rates
    low = rates.query("metric == 'true_positive_rate'")["low"].item()
    assert low == pytest.approx(0.8, abs=0.002)

"""A fairness target that holds on new rows, margins that explain decisions, and unknown labels."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import KFold
from sklearn.multioutput import MultiOutputClassifier
from sklearn.svm import SVC

from skfair_sampling import DEMVClassifierCV, FairThresholdClassifier
from skfair_sampling._core.rates import row_kinds
from skfair_sampling._core.statistics import Sample
from skfair_sampling.classifiers._criteria import Criterion, Rates
from skfair_sampling.exceptions import InputError, ParityWarning

TUNERS = {
    "thresholds": lambda **params: FairThresholdClassifier(LogisticRegression(), 0, **params),
    "strength": lambda **params: DEMVClassifierCV(
        LogisticRegression(), 0, max_accuracy_drop=0.1, **params
    ),
}


def people(seed, n=3000, bias=0.6, cuts=(0.3,)):
    """Columns group, skill and a proxy of the group, and a class that depends on the first two."""
    rng = np.random.default_rng(seed)
    group, skill = (rng.random(n) < 0.6).astype(int), rng.normal(size=n)
    y = np.digitize(skill + bias * (group - 0.5) + 0.8 * rng.normal(size=n), cuts)
    return np.column_stack([group, skill + 0.3 * bias * group, 2 * group + rng.normal(size=n)]), y


NEW, _ = people(999, 40_000)


def gap(decided):
    return abs(decided[NEW[:, 0] == 1].mean() - decided[NEW[:, 0] == 0].mean())


def test_the_bound_on_two_groups_is_the_normal_one():
    sizes = np.array([[4000.0], [1000.0]])
    rates = Rates(np.array([[0.5], [0.4]]), sizes, sizes)
    error = np.sqrt(0.25 / 4000 + 0.24 / 1000)
    bound = Criterion(target=0.2, confidence=0.9).bound(rates)
    assert bound == pytest.approx(0.1 + stats.norm.ppf(0.9) * error, abs=0.001)


@pytest.mark.parametrize("shares_a_group", [False, True], ids=["hospitals", "patients"])
def test_the_independent_rows_give_the_variance_that_the_gap_really_has(shares_a_group):
    """A hospital moves both groups' rates alike, and so leaves their gap as certain as it was."""
    rng, cluster, gaps, variances = np.random.default_rng(0), np.arange(4000) // 20, [], []
    for _ in range(200):
        group = rng.integers(2, size=4000)[cluster if shares_a_group else slice(None)]
        selected = rng.random(4000) < rng.uniform(0.1, 0.9, 200)[cluster]
        sample, kinds = Sample(group, 2, None, cluster), [row_kinds(selected, selected)]
        rates = Rates.measure(sample, kinds, ("selection_rate",), ())
        gaps.append(rates.values[0, 0] - rates.values[1, 0])
        variances.append(np.sum(rates.values * (1 - rates.values) / rates.independent))
    assert 0.85 < np.sqrt(np.mean(variances)) / np.std(gaps) < 1.35


@pytest.mark.parametrize("tuner", TUNERS.values(), ids=TUNERS)
def test_the_target_holds_on_new_rows(tuner):
    gaps = [
        gap(tuner(target=0.1, random_state=seed).fit(*people(seed)).predict(NEW))
        for seed in range(20)
    ]
    assert np.sum(np.less_equal(gaps, 0.1)) >= 16  # which 90% of fits give 24 times in 25
    assert np.mean(gaps) > 0.05  # and not by going all the way to parity


@pytest.mark.parametrize("tuner", TUNERS.values(), ids=TUNERS)
def test_more_confidence_aims_further_inside(tuner):
    models = [tuner(target=0.15, confidence=own, random_state=0) for own in (None, 0.9, 0.999)]
    loose, usual, strict = (gap(model.fit(*people(0, 6000)).predict(NEW)) for model in models)
    assert strict < usual < loose == pytest.approx(0.15, abs=0.03)


@pytest.mark.parametrize("tuner", TUNERS.values(), ids=TUNERS)
def test_too_few_rows_come_near_and_the_number_that_they_ask_for_is_enough(tuner):
    with pytest.warns(ParityWarning, match="cannot be promised") as caught:
        model = tuner(target=0.05, random_state=0).fit(*people(0, 600))
    assert gap(model.predict(NEW)) < 0.12
    needed = int(re.search(r"about ([\d,]+) rows", str(caught[0].message))[1].replace(",", ""))
    assert 900 < needed < 5000
    tuner(target=0.05, random_state=0).fit(*people(0, 3 * needed // 2))  # with no warning


@pytest.mark.parametrize("tuner", TUNERS.values(), ids=TUNERS)
def test_related_rows_count_as_one_draw(tuner):
    (X, y), patient = people(0, 600), np.repeat(np.arange(600), 10)
    model = tuner(target=0.05, random_state=0)
    model.fit(X[patient], y[patient])  # as 6,000 unrelated rows, they would do
    with pytest.warns(ParityWarning, match="cannot be promised.*with 2.. independent rows"):
        model.fit(X[patient], y[patient], groups=patient)


@pytest.mark.parametrize("tuner", TUNERS.values(), ids=TUNERS)
@pytest.mark.parametrize(
    ("params", "message"),
    [({"confidence": 0.95}, "needs a target"), ({"confidence": 90, "target": 0.1}, "confidence")],
)
def test_a_confidence_that_cannot_count_is_refused(hiring, tuner, params, message):
    with pytest.raises(InputError, match=message):
        tuner(**params).fit(*hiring)


def test_unbiased_data_gets_no_warning_of_parity():
    warned = 0
    for seed in range(10):
        X, y = people(seed, 2000, bias=0)
        X[:, 0] = np.random.default_rng(seed + 50).choice(5, 2000, p=[0.7, 0.15, 0.1, 0.035, 0.015])
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            TUNERS["thresholds"](random_state=seed).fit(X, y)
        warned += any(warning.category is ParityWarning for warning in caught)
    assert warned <= 1


@pytest.mark.filterwarnings("ignore:The `probability` parameter")
@pytest.mark.parametrize("blind", [False, True])
def test_where_no_group_differs_a_predict_that_ignores_the_scores_is_kept(blind):
    X, y = people(0, 900, bias=0, cuts=(1.6,))
    inner = SVC(probability=True, class_weight="balanced", random_state=0)
    model = FairThresholdClassifier(inner, 0, blind=blind, random_state=0).fit(X, y)
    own = model.estimator_.predict(X[:, blind:])
    assert_array_equal(model.predict(X), own)
    assert_array_equal(model.decision_margin(X) >= 0, own)
    assert np.mean(own != model.unadjusted_scores(X).argmax(axis=1)) > 0.1


@pytest.mark.parametrize("blind", [False, True])
@pytest.mark.parametrize("estimator", [LogisticRegression(), RidgeClassifier()])
@pytest.mark.parametrize(
    ("classes", "pos_label"),
    [([0, 1], None), ([0, 1], 0), (["no", "yes"], None), ([*"abc"], None), ([*"abc"], "c")],
)
def test_margins_rank_rows_as_the_rule_does(classes, pos_label, estimator, blind):
    X, y = people(0, 2000, cuts=(-0.4, 0.6)[: len(classes) - 1])
    model = FairThresholdClassifier(estimator, 0, blind=blind, pos_label=pos_label, random_state=0)
    decided, margins = model.fit(X, np.array(classes)[y]).predict(X), model.decision_margin(X)
    assert model.strength_ > 0
    assert np.isfinite(margins).all()
    if pos_label is None and classes != [0, 1]:
        assert_array_equal(margins >= 0, decided[:, None] == model.classes_)
    else:
        assert_array_equal(margins >= 0, decided == (1 if pos_label is None else pos_label))
    assert np.abs(margins).min() < 0.01 < 0.2 < np.abs(margins).max()


def test_under_thresholds_a_margin_is_the_score_less_the_threshold():
    X, y = people(0, cuts=(-0.4, 0.6))
    labels, group = np.column_stack([y > 0, y > 1]), X[:, 0].astype(int)
    model = FairThresholdClassifier(MultiOutputClassifier(LogisticRegression()), random_state=0)
    margins = model.fit(X, labels, sensitive_features=group).decision_margin(
        X, sensitive_features=group
    )
    scores = np.column_stack([own[:, 1] for own in model.unadjusted_scores(X)])
    assert_allclose(margins, scores - model.thresholds_[group])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("fairness", ["statistical_parity", "equalized_odds"])
def test_rates_with_unknown_labels_are_those_of_each_labels_known_rows(fairness, seed):
    X, y = people(seed, 4000, cuts=(-0.4, 0.6))
    labels = np.column_stack([y > 0, y > 1]).astype(float)
    labels[np.random.default_rng(seed).random(labels.shape) < 0.3] = np.nan
    model = FairThresholdClassifier(LogisticRegression(), 0, fairness=fairness, cv=KFold(3))
    rates = pd.DataFrame(model.set_params(random_state=0).fit(X, labels).rates_)
    for label, truth in enumerate(labels.T):
        decided, known = np.empty(len(X)), ~np.isnan(truth)
        for train, test in KFold(3).split(X):
            rows = train[known[train]]
            decided[test] = LogisticRegression().fit(X[rows], truth[rows]).predict(X[test])
        among = {"true_positive_rate": truth == 1, "false_positive_rate": truth == 0}
        for metric, own in rates[rates["label"] == label].groupby("metric"):
            rows = among.get(metric, slice(None))
            expected = pd.Series(decided[rows]).groupby(X[rows, 0])
            assert_allclose(own["untreated"], expected.mean())
            assert_allclose(own["n"], expected.size())
    assert model.disparity_ < 0.5 * model.cv_results_["disparity"][0]


def test_a_blind_rule_takes_unknown_labels():
    X, y = people(0, 4000, cuts=(-0.4, 0.6))
    labels = np.column_stack([y > 0, y > 1]).astype(float)
    labels[np.random.default_rng(0).random(labels.shape) < 0.3] = np.nan
    model = FairThresholdClassifier(LogisticRegression(), 0, blind=True, random_state=0)
    assert max(map(gap, model.fit(X, labels).predict(NEW).T)) < 0.04


@pytest.mark.parametrize("tuner", TUNERS.values(), ids=TUNERS)
def test_an_unknown_class_is_refused(hiring, tuner):
    with pytest.raises(InputError, match="missing|NaN"):
        tuner().fit(hiring[0], np.where(np.arange(600) < 9, np.nan, hiring[1]))

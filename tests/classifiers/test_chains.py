"""Steps that would undo each other are refused, and the advice that they get works."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from imblearn.ensemble import BalancedRandomForestClassifier
from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.pipeline import make_pipeline
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.feature_selection import RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, RidgeClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from skfair_sampling import (
    DEMVClassifierCV,
    DEMVSampler,
    FairerCoverageSampler,
    FairThresholdClassifier,
    PerLabelThresholdClassifier,
    ResampledClassifier,
)
from skfair_sampling.exceptions import InputError
from skfair_sampling.metrics import make_fairness_scorer

TUNERS = {
    "fair": lambda model: FairThresholdClassifier(model, 0, random_state=0),
    "thresholds": lambda model: PerLabelThresholdClassifier(model, random_state=0),
    "strength": lambda model: DEMVClassifierCV(model, 0, random_state=0),
}


def people(n, seed, shift=1.0, cut=0.5, noise=1.0):
    """Column 0 is the sensitive one, and the label favours its value 1."""
    rng = np.random.default_rng(seed)
    sex, others = rng.integers(2, size=n), rng.normal(size=(n, 4))
    y = others[:, 0] + shift * sex + noise * rng.normal(size=n) > cut
    return np.column_stack([sex, others]), y.astype(int)


def gap(model, X):
    decided = model.predict(X)
    return abs(decided[X[:, 0] == 1].mean() - decided[X[:, 0] == 0].mean())


@pytest.mark.parametrize("join", [make_pipeline, ResampledClassifier])
@pytest.mark.parametrize("sampler", [DEMVSampler(0), FairerCoverageSampler(200), SMOTE()])
@pytest.mark.parametrize("tuner", TUNERS.values(), ids=TUNERS)
def test_a_sampler_before_a_tuner_is_refused(hiring, tuner, sampler, join):
    with pytest.raises(InputError, match="has resampled.*(sampler inside it|leave the sampler)"):
        join(sampler, tuner(LogisticRegression())).fit(*hiring)


@pytest.mark.parametrize(("cv", "drift"), [(3, 0.06), (10, 0.03)])
def test_in_the_right_order_the_gap_that_is_claimed_is_near_the_real_one(cv, drift):
    """A forest undoes more of DEMV as it gets more rows, so the final one differs from a fold's."""
    forest, (new, _) = RandomForestClassifier(20, random_state=0), people(20_000, 99, 1.5, 1.2)
    fair = TUNERS["fair"](ResampledClassifier(DEMVSampler(0, random_state=0), forest))
    fair.set_params(cv=cv)
    errors = [gap(fair.fit(*people(3000, s, 1.5, 1.2)), new) - fair.disparity_ for s in range(4)]
    assert np.mean(errors) < drift


def test_new_thresholds_around_fair_ones_are_refused_and_the_other_order_works():
    X, y = people(2000, 0)
    fair = make_pipeline(StandardScaler(), TUNERS["fair"](LogisticRegression()))
    with pytest.raises(InputError, match=r"Swap the two: FairThresholdClassifier\(PerLabel"):
        TUNERS["thresholds"](fair).fit(X, y)
    swapped = TUNERS["fair"](TUNERS["thresholds"](LogisticRegression())).fit(X, y)
    assert gap(swapped, people(20_000, 1)[0]) < 0.05


def test_a_search_for_the_strength_goes_inside_the_thresholds():
    X, y = people(2000, 0)
    with pytest.raises(
        InputError, match=r"Swap the two: FairThresholdClassifier\(DEMVClassifierCV"
    ):
        TUNERS["strength"](TUNERS["fair"](LogisticRegression())).fit(X, y)
    inner = DEMVClassifierCV(LogisticRegression(), 0, max_accuracy_drop=0.2, random_state=0)
    assert gap(TUNERS["fair"](inner).fit(X, y), people(20_000, 1)[0]) < 0.05


BY_HEART = {
    "forest": RandomForestClassifier(20, random_state=0),
    "unseeded": ExtraTreesClassifier(20, min_samples_split=3),
    "tree": DecisionTreeClassifier(),
    "neighbours": make_pipeline(StandardScaler(), KNeighborsClassifier(3)),
    "boosting": HistGradientBoostingClassifier(max_iter=40, learning_rate=0.5, min_samples_leaf=3),
    "lightgbm": LGBMClassifier(n_estimators=40, learning_rate=0.5, n_jobs=1, verbose=-1),
    "xgboost": XGBClassifier(n_estimators=40, learning_rate=0.5, n_jobs=1),
}


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")  # LightGBM's own
@pytest.mark.parametrize("model", BY_HEART.values(), ids=BY_HEART)
def test_a_fitted_model_is_refused_on_its_training_rows_and_on_no_others(model):
    X, y = people(1000, 0)
    tuner = TUNERS["thresholds"](FrozenEstimator(sklearn.clone(model).fit(X, y)))
    with pytest.raises(InputError, match="was trained on these rows"):
        tuner.fit(X, y)
    assert tuner.fit(*people(1000, 1)).thresholds_ < 1
    # A model that is right about nearly all new rows is only a good one.
    good = sklearn.clone(model).fit(*people(1000, 0, noise=0))
    new = people(1000, 1, noise=0)
    assert TUNERS["thresholds"](FrozenEstimator(good)).fit(*new).score(*new) > 0.9


def test_a_fitted_model_is_refused_on_reordered_labels(tags, hiring):
    X, y = tags
    fitted = FrozenEstimator(RidgeClassifier().fit(X[:200], y[:200]))
    with pytest.raises(InputError, match="Put the columns of y in the order"):
        TUNERS["thresholds"](fitted).fit(X[200:], y[200:, [1, 0, 2, 3, 4]])
    X, y = hiring
    fitted = FrozenEstimator(LogisticRegression().fit(X[::2], y[::2]))
    with pytest.raises(InputError, match="Code the classes of y as they were"):
        TUNERS["fair"](fitted).fit(X[1::2], 1 - y[1::2])


@pytest.mark.parametrize(("n_rows", "early_stopping"), [(3000, True), (10_001, "auto")])
def test_a_model_that_stops_early_validates_on_no_copy(n_rows, early_stopping):
    X, y = people(n_rows, 0, 1.2, 1.5)
    sampler = DEMVSampler(0, strength=3, random_state=0)
    trees = HistGradientBoostingClassifier(learning_rate=0.2, random_state=0)
    trees.set_params(early_stopping=early_stopping)
    wrapped = ResampledClassifier(sampler, trees).fit(X, y).estimator_.n_iter_
    on_copies = sklearn.clone(trees).fit(*sampler.fit_resample(X, y)).n_iter_
    weighted = trees.fit(X, y, sample_weight=sampler.sample_weights_).n_iter_
    assert wrapped < 1.5 * weighted < on_copies


def test_a_model_deep_inside_does_not_balance_the_classes_a_second_time(hiring):
    X, y = hiring[0], (hiring[0][:, 1] + hiring[1] > 2.3).astype(int)
    voting = VotingClassifier([("trees", DecisionTreeClassifier(class_weight="balanced"))])
    model = ResampledClassifier(RandomOverSampler(random_state=0), voting).fit(X, y)
    assert_allclose(model.estimator_.estimators_[0].tree_.value[0], [[0.5, 0.5]])


@pytest.mark.parametrize("routed", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_counts_as_weights_give_what_copies_give(hiring, class_weight, piped, weighted, routed):
    X, y = hiring
    weights = 1 + 0 * y if class_weight or not weighted else 1 + X[:, 2]
    model = LogisticRegression(class_weight=class_weight, tol=1e-8)
    with sklearn.config_context(enable_metadata_routing=routed):
        inner = sklearn.clone(model)
        inner = inner.set_fit_request(sample_weight=True) if routed and weighted else inner
        sampler = DEMVSampler(0, strength=2, random_state=0)
        wrapper = ResampledClassifier(sampler, make_pipeline(inner) if piped else inner)
        wrapper.fit(X, y, sample_weight=weights if weighted else None)
    rows = wrapper.sampler_.sample_indices_
    assert len(set(rows)) < len(rows)
    expected = model.fit(X[rows], y[rows], weights[rows]).predict_proba(X)
    assert_allclose(wrapper.predict_proba(X), expected, atol=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        KNeighborsClassifier(),
        RandomForestClassifier(5, random_state=0),
        OneVsRestClassifier(GradientBoostingClassifier(n_iter_no_change=3, random_state=0)),
        CalibratedClassifierCV(KNeighborsClassifier()),
        CalibratedClassifierCV(BalancedRandomForestClassifier(5, random_state=0), cv=2),
        HistGradientBoostingClassifier(
            max_iter=9, early_stopping=True, class_weight="balanced", random_state=0
        ),
        SVC(probability=True, random_state=0),
        LGBMClassifier(is_unbalance=True, n_estimators=10, n_jobs=1, verbose=-1),
        BalancedRandomForestClassifier(5, random_state=0),
        make_pipeline(StandardScaler(), LogisticRegression()),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names", "ignore::FutureWarning")
def test_the_model_is_the_one_that_the_copies_give(model):
    (X, y), sampler = people(400, 0, 1.0, 2.5), RandomOverSampler(random_state=0)
    expected = sklearn.clone(model).fit(*sampler.fit_resample(X, y)).predict_proba(X)
    assert_allclose(ResampledClassifier(sampler, model).fit(X, y).predict_proba(X), expected)


@pytest.mark.filterwarnings("ignore::skfair_sampling.exceptions.ParityWarning")
@pytest.mark.parametrize("cv", [None, GroupKFold(2)])
@pytest.mark.parametrize("name", ["fair", "thresholds"])
def test_a_search_inside_a_tuner_keeps_related_rows_together(hiring, name, cv):
    patient = np.arange(600) % 100
    X, y = (part[patient] for part in hiring)
    search = GridSearchCV(DecisionTreeClassifier(random_state=0), {"max_depth": [None]}, cv=cv)
    for weights in ({}, {"sample_weight": np.ones(600)}):
        model = TUNERS[name](search).fit(X, y, groups=patient, **weights)
        assert model.estimator_.best_score_ < 0.9  # with patients cut, it is 1
    assert search.cv is cv


@pytest.mark.parametrize("argument", ["sample_weight", "groups"])
@pytest.mark.parametrize("tuner", TUNERS.values(), ids=TUNERS)
def test_an_index_in_another_order_is_refused(hiring, tuner, argument):
    X, y = pd.DataFrame(hiring[0]), pd.Series(hiring[1])
    shuffled = pd.Series(1 + np.arange(600) % 100).sample(frac=1, random_state=0)
    with pytest.raises(InputError, match="index"):
        tuner(LogisticRegression()).fit(X, y, **{argument: shuffled})


@pytest.mark.parametrize("name", ["fair", "strength"])
def test_pay_is_no_class(hiring, name):
    with pytest.raises(InputError, match="class"):
        TUNERS[name](LogisticRegression()).fit(hiring[0], 30_000 + np.arange(600))


def test_a_search_picks_debiasing_before_boosting_that_stops_early():
    trees = HistGradientBoostingClassifier(max_iter=10, learning_rate=0.3, random_state=0)
    sampler = DEMVSampler(0, random_state=0)
    parity = make_fairness_scorer("neg_statistical_parity", sensitive_columns=0)
    search = GridSearchCV(make_pipeline(sampler, trees), {"demvsampler": ["passthrough", sampler]})
    search.set_params(scoring=parity, cv=3, error_score="raise").fit(*people(16_000, 0, 1.5, 1.2))
    assert search.best_index_ == 1
    assert search.best_estimator_[-1].do_early_stopping_
    assert search.best_estimator_.score(*people(4000, 1, 1.5, 1.2)) > 0.74


@pytest.mark.filterwarnings("ignore::FutureWarning")  # of LogisticRegressionCV's defaults
@pytest.mark.parametrize("join", [make_pipeline, ResampledClassifier])
@pytest.mark.parametrize(
    "model",
    [
        MLPClassifier((32,), early_stopping=True, learning_rate_init=0.01, random_state=0),
        OneVsRestClassifier(LogisticRegressionCV(Cs=3)),
        CalibratedClassifierCV(LogisticRegression()),
        TunedThresholdClassifierCV(LogisticRegression(), cv=2, thresholds=20),
        RFECV(LogisticRegression(), cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_model_that_holds_rows_out_may_follow_copies(model, join):
    chain = join(DEMVSampler(0, random_state=0), sklearn.clone(model))
    assert chain.fit(*people(1500, 0, 1.5, 1.2)).score(*people(4000, 1, 1.5, 1.2)) > 0.71


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("routed", [False, True])
@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("is_matrix", [False, True])
def test_a_model_that_stops_early_gets_counts_as_weights(tags, is_matrix, piped, routed, weighted):
    X, y = tags[0], tags[1][:, 1:3] if is_matrix else tags[1][:, 2]
    weights = 1 + np.arange(400) % 3 if weighted else np.ones(400)
    trees = HistGradientBoostingClassifier(max_iter=3, early_stopping=True, random_state=0)
    with sklearn.config_context(enable_metadata_routing=routed):
        inner = sklearn.clone(trees)
        inner = inner.set_fit_request(sample_weight=True) if routed and weighted else inner
        sampler = FairerCoverageSampler(1.3, max_copies=3, random_state=0)
        wrapper = ResampledClassifier(sampler, make_pipeline(inner) if piped else inner)
        wrapper.fit(X, y, sample_weight=weights if weighted else None)
    rows, counts = np.unique(wrapper.sampler_.sample_indices_, return_counts=True)
    trees.fit(X[rows], tags[1][rows, 2], counts * weights[rows])
    assert_allclose(wrapper.predict_proba(X)[:, -1], trees.predict_proba(X)[:, 1])


def test_a_last_step_may_fit_a_tuner_on_rows_that_were_not_resampled():
    class Model(ClassifierMixin, BaseEstimator):
        def __init__(self, tunes_on_new_rows):
            self.tunes_on_new_rows = tunes_on_new_rows

        def fit(self, X, y):
            rule = FairThresholdClassifier(LogisticRegression().fit(X, y), 0, cv="prefit")
            self.rule_ = rule.fit(*people(2000, 2)) if self.tunes_on_new_rows else rule.fit(X, y)
            return self

    sampler = RandomOverSampler(random_state=0)
    rule = make_pipeline(sampler, Model(True)).fit(*people(2000, 0))[-1].rule_
    assert gap(rule, people(20_000, 1)[0]) < 0.05
    with pytest.raises(InputError, match="RandomOverSampler has resampled"):
        make_pipeline(sampler, Model(False)).fit(*people(2000, 0))


@pytest.mark.parametrize("model", BY_HEART.values(), ids=BY_HEART)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_few_distinct_rows_are_not_mistaken_for_the_training_rows(model):
    def answers(seed):
        X, y = people(600, seed)
        return (X > 0.3).astype(float), y

    tuner = TUNERS["thresholds"](FrozenEstimator(sklearn.clone(model).fit(*answers(0))))
    assert all(tuner.fit(*answers(seed)).thresholds_ < 1 for seed in range(1, 6))

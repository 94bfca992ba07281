import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from fairlearn import metrics as peer
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import (
    KFold,
    ShuffleSplit,
    cross_val_predict,
    cross_validate,
)
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from skfair_sampling import FairThresholdClassifier
from skfair_sampling.evaluation import TradeOffDisplay
from skfair_sampling.exceptions import ParityWarning, SmallGroupsWarning


def people(seed, n=6000, bias=0.5, n_groups=2, cuts=(0.6,)):
    """Columns group, skill and a proxy of the group, and a class that depends on the first two."""
    rng = np.random.default_rng(seed)
    group, skill = rng.integers(n_groups, size=n), rng.normal(size=n)
    lean = group - (n_groups - 1) / 2
    y = np.digitize(skill + bias * lean + 0.8 * rng.normal(size=n), cuts)
    skill += 0.6 * bias * lean  # as it is measured
    return np.column_stack([group, skill, 2 * lean + rng.normal(size=n)]), y


def fair(estimator=None, columns=0, **params):
    estimator = LogisticRegression() if estimator is None else estimator
    return FairThresholdClassifier(estimator, columns, random_state=0, **params)


def spread(selected, group):
    return np.ptp(pd.Series(selected).groupby(group).mean())


NEW, NEW_Y = people(99, 30_000)


@pytest.mark.parametrize("blind", [False, True])
@pytest.mark.parametrize(
    ("fairness", "metric"),
    [
        ("statistical_parity", peer.demographic_parity_difference),
        ("equal_opportunity", peer.equal_opportunity_difference),
        ("equalized_odds", peer.equalized_odds_difference),
    ],
)
def test_the_criterion_holds_on_new_rows(fairness, metric, blind):
    model = fair(fairness=fairness, blind=blind).fit(*people(0, 12_000))
    rows, group = slice(12_000), {"sensitive_features": NEW[:12_000, 0]}
    assert model.cv_results_["disparity"][0] > 0.08
    assert metric(NEW_Y[rows], model.predict(NEW[rows]), **group) < 0.05
    assert model.score(NEW, NEW_Y) > 0.77
    assert model.disparity_ < 0.03


@pytest.mark.parametrize("blind", [False, True])
def test_a_target_is_met_and_not_overshot(blind):
    X, y = people(0)
    model = fair(target=0.08, confidence=None, blind=blind).fit(X, y)
    assert 0.06 < model.disparity_ <= 0.08
    assert spread(model.predict(NEW), NEW[:, 0]) == pytest.approx(0.075, abs=0.025)
    model.set_params(fairness="disparate_impact", target=0.8, selection_rate=0.1).fit(X, y)
    low, high = sorted(pd.Series(model.predict(NEW)).groupby(NEW[:, 0]).mean())
    assert 0.7 < low / high < 0.92
    assert (low + high) / 2 == pytest.approx(0.1, abs=0.01)
    assert model.cv_results_["ratio"][model.cv_results_["strength"] == model.strength_] >= 0.8


def test_the_report_is_of_out_of_fold_decisions_and_the_scores_are_the_models():
    X, y = people(0)
    model, plain = fair(cv=KFold(3)).fit(X, y), LogisticRegression().fit(X, y)
    untreated = cross_val_predict(plain, X, y, cv=KFold(3))
    assert_allclose(model.rates_["untreated"], pd.Series(untreated).groupby(X[:, 0]).mean())
    assert model.cv_results_["accuracy"][0] == pytest.approx(np.mean(untreated == y))
    assert np.ptp(model.rates_["treated"]) == pytest.approx(model.disparity_)
    assert model.rates_["label"].tolist() == [1, 1]
    assert_array_equal(model.unadjusted_scores(NEW), plain.predict_proba(NEW))
    reached = plain.predict_proba(NEW)[:, 1] >= model.thresholds_[NEW[:, 0].astype(int)]
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(NEW), reached)
    assert TradeOffDisplay.from_estimator(model).chosen == len(model.cv_results_["strength"]) - 1


@pytest.mark.parametrize("params", [{"bias": 0}, {"target": 0.5}])
def test_with_nothing_to_mend_the_models_decisions_are_kept(params):
    X, y = people(0, bias=params.get("bias", 0.5))
    model = fair(target=params.get("target")).fit(X, y)
    assert model.strength_ == 0
    assert_array_equal(model.predict(NEW), model.estimator_.predict(NEW))


class Timid(LogisticRegression):
    """Decides as its parent does, but keeps its probabilities near a half."""

    def predict_proba(self, X):
        return 0.4 + super().predict_proba(X) / 5


def test_a_model_that_is_not_calibrated_loses_no_more():
    X, y = people(0)
    expected = fair().fit(X, y).score(NEW, NEW_Y)
    for estimator in (Timid(), RidgeClassifier()):
        assert fair(estimator).fit(X, y).score(NEW, NEW_Y) == pytest.approx(expected, abs=0.004)


@pytest.mark.parametrize("blind", [False, True])
@pytest.mark.parametrize("pos_label", [None, "high"])
def test_several_classes(pos_label, blind):
    names = np.array(["low", "middle", "high"])
    X, y = people(0, 9000, n_groups=3, cuts=(-0.6, 0.6))
    model = fair(pos_label=pos_label, blind=blind).fit(X, names[y])
    X, y = people(1, 30_000, n_groups=3, cuts=(-0.6, 0.6))
    gaps = {name: spread(model.predict(X) == name, X[:, 0]) for name in names}
    assert gaps["high"] < 0.04
    assert gaps["low"] > 0.15 if pos_label else max(gaps.values()) < 0.04
    assert model.score(X, names[y]) > 0.55


@pytest.mark.parametrize("blind", [False, True])
def test_several_labels(blind):
    X, y = people(0, 9000, cuts=(-0.3, 0.6))
    labels = pd.DataFrame({"pass": y > 0, "honours": y > 1, "even": X[:, 1] > 0}).astype(int)
    model = fair(MultiOutputClassifier(LogisticRegression()), blind=blind).fit(X, labels)
    assert max(spread(own, NEW[:, 0]) for own in model.predict(NEW).T) < 0.035
    assert set(model.rates_["label"]) == set(model.label_names_) == set(labels)
    one = model.set_params(pos_label="honours").fit(X, labels).predict(NEW)
    assert spread(one[:, 1], NEW[:, 0]) < 0.035 < 0.1 < spread(one[:, 0], NEW[:, 0])


FRAMES = {
    "numpy": lambda frame: frame.to_numpy(),
    "lists": lambda frame: frame.to_numpy().tolist(),
    "sparse": lambda frame: sparse.csr_array(frame.to_numpy()),
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
}


@pytest.mark.parametrize("form", FRAMES.values(), ids=FRAMES)
def test_a_blind_model_does_not_read_the_sensitive_columns(form):
    X, y = people(0, 2000)
    frame = pd.DataFrame(X, columns=["sex", "skill", "proxy"])
    model = fair(blind=True).fit(form(frame), y)
    expected = model.predict(form(frame))
    assert spread(expected, X[:, 0]) < 0.03
    assert (model.n_features_in_, model.estimator_.n_features_in_) == (3, 2)
    for changed in (frame.assign(sex=X[::-1, 0]), frame.assign(sex=7), frame.drop(columns="sex")):
        assert_array_equal(model.predict(form(changed)), expected)
    assert_array_equal(model.predict(form(frame[5:6])), expected[5:6])
    apart = fair(columns=None, blind=True).fit(X[:, 1:], y, sensitive_features=X[:, 0])
    assert np.mean(apart.predict(X[:, 1:]) == expected) > 0.995


@pytest.mark.parametrize("blind", [False, True])
@pytest.mark.parametrize(
    "cv", ["prefit", "frozen", 0.5, ShuffleSplit(3, test_size=0.5, random_state=0)]
)
def test_other_sources_of_scores(cv, blind):
    (X, y), (old, old_y) = people(0, 8000), people(1, 500)
    fitted = LogisticRegression().fit(old[:, 1:] if blind else old, old_y)
    model = fair(FrozenEstimator(fitted)) if cv == "frozen" else fair(fitted, cv=cv)
    model.set_params(blind=blind).fit(X, y)
    assert spread(model.predict(NEW), NEW[:, 0]) < 0.04
    assert np.array_equal(model.estimator_.coef_, fitted.coef_) == isinstance(cv, str)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("size", [2, 25])
def test_a_small_group_is_not_overfitted(size):
    """It is like everyone else, so its threshold should be theirs."""
    errors, naive = [], []
    NEW, _ = people(99, 4000, bias=0.1)
    for seed in range(8):
        X, y = people(seed, 2000, bias=0.1)
        group = np.where(np.arange(2000) < size, 2, X[:, 0])
        model = fair(columns=None).fit(X, y, sensitive_features=group)
        scores, new = (model.unadjusted_scores(own)[:, 1] for own in (X, NEW))
        rate = model.predict(X, sensitive_features=group).mean()
        errors.append(model.predict(NEW, sensitive_features=[2] * 4000).mean() - rate)
        naive.append(np.mean(new >= np.quantile(scores[:size], 1 - rate)) - rate)
    assert np.mean(np.abs(errors)) < 0.6 * np.mean(np.abs(naive))


def test_tiny_groups_are_pooled_and_named():
    X, y = people(0, 2000)
    X[:6, 0] = [2, 2, 2, 3, 3, 4]
    with pytest.warns(SmallGroupsWarning) as caught:
        model = fair(GaussianNB()).fit(X, y)
    assert "treated as one: 2.0, 3.0, 4.0" in str(caught[0].message)
    assert "not held to the target" in str(caught[1].message)
    assert model.sensitive_groups_ == [0, 1, "the small groups"]


def test_weights_count_in_the_rates():
    X, y = people(0, 12_000)

    def weights(X):
        return np.where((X[:, 0] == 1) & (X[:, 1] > 0), 4.0, 1.0)

    piped = fair(make_pipeline(LogisticRegression()))
    by_step = piped.fit(X, y, logisticregression__sample_weight=weights(X)).predict(NEW)
    decided = fair().fit(X, y, sample_weight=weights(X)).predict(NEW)
    assert_array_equal(by_step, decided)
    rates = [np.average(decided, weights=weights(NEW) * (NEW[:, 0] == g)) for g in (0, 1)]
    assert np.ptp(rates) < 0.03 < 0.1 < spread(decided, NEW[:, 0])


def test_one_group_against_the_rest():
    X, y = people(0, n_groups=3)
    model = fair(unprivileged=0).fit(X, y)
    X, _ = people(1, 30_000, n_groups=3)
    assert spread(model.predict(X), X[:, 0] == 0) < 0.03 < 0.1 < spread(model.predict(X), X[:, 0])


def test_a_missed_target_warns_with_its_cause():
    X, y = people(0)
    stump = make_pipeline(
        make_column_transformer(("passthrough", [1])), DecisionTreeClassifier(max_depth=1)
    )
    with pytest.warns(ParityWarning, match="short of target=0.01. Rows with equal scores"):
        model = fair(stump, target=0.01).fit(X, y)
    assert model.disparity_ > 0.1
    assert 0.1 < model.predict(X).mean() < 0.9  # and not parity by turning everyone down
    with pytest.warns(ParityWarning, match="Chance alone can give that"):
        fair(target=0).fit(*people(0, 500))


class Unsteady(LogisticRegression):
    """Leans to one group if it is fitted on all 6,000 rows, and not in the folds."""

    def fit(self, X, y):
        super().fit(X, y)
        self.coef_[0, -1] += len(X) == 6000
        return self


@pytest.mark.parametrize(("blind", "bias"), [(False, 0), (True, 0.5)])
def test_a_final_model_unlike_the_folds_is_reported_as_it_is(blind, bias):
    with pytest.warns(ParityWarning, match="With the final model.*steadier"):
        model = fair(Unsteady(), blind=blind).fit(*people(0, bias=bias))
    X, _ = people(1, 30_000, bias=bias)
    assert model.disparity_ == pytest.approx(spread(model.predict(X), X[:, 0]), abs=0.03)


def test_an_empty_label_does_not_bring_a_forests_training_rows_into_the_report():
    X, y = people(0, 3000)
    model = fair(ExtraTreesClassifier(25, random_state=0))
    with pytest.warns(ParityWarning, match="get the same decision for 1"):
        model.fit(X, np.column_stack([y, 0 * y]))
    assert model.disparity_ < 0.04
    assert spread(model.predict(NEW[:8000])[:, 0], NEW[:8000, 0]) < 0.06


def test_a_rare_class_is_not_made_fair_by_selecting_no_one():
    X, y = people(0, cuts=(2.8,))
    X[:, 1] += 2 * np.random.default_rng(0).normal(size=len(X))
    model = fair(LogisticRegression(class_weight="balanced")).fit(X, y)
    assert model.predict(X).mean() == pytest.approx(model.estimator_.predict(X).mean(), abs=0.02)
    with pytest.warns(ParityWarning, match="get the same decision"):
        fair().fit(X, y)


def test_an_unseen_group_is_refused_and_named_columns_match_by_name():
    X, y = people(0, 2000)
    who = pd.DataFrame({"sex": np.where(X[:, 0], "m", "f"), "old": np.arange(2000) % 2})
    model = fair(columns=None).fit(X, y, sensitive_features=who)
    expected = model.predict(X, sensitive_features=who)
    assert_array_equal(model.predict(X, sensitive_features=who[["old", "sex"]]), expected)
    for given, message in [
        (who.assign(sex="F"), r"unseen in fit: \('F', 0\)"),
        (who["sex"], "in fit they were 'sex', 'old'"),
        (None, "got no groups"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(X, sensitive_features=given)


def test_too_many_cells_are_refused_before_the_model_is_fitted():
    ids = np.arange(200_000)
    with pytest.raises(ValueError, match="200,000 groups by 5,000 classes or labels is over"):
        fair().fit(ids[:, None], ids % 5000)


def test_a_column_given_by_position_is_found_again_by_its_name():
    X, y = people(0, 2000)
    frame = pd.DataFrame({"sex": X[:, 0], "skill": X[:, 1], "old": np.arange(2000) % 2})
    by_name = make_pipeline(make_column_transformer(("passthrough", ["skill"])), GaussianNB())
    model = fair(by_name, 0).fit(frame, y)
    assert_array_equal(model.predict(frame[["old", "skill", "sex"]]), model.predict(frame))
    with pytest.raises(ValueError, match="no column 'sex'"):
        model.predict(frame[["old", "skill"]])


@pytest.mark.parametrize("blind", [False, True])
def test_routed_groups_reach_fit_and_score(blind):
    X, y = people(0, 3000)
    expected = cross_validate(fair(blind=blind), X, y, cv=2)["test_score"]
    with sklearn.config_context(enable_metadata_routing=True):
        model, params = fair(columns=None, blind=blind), {"sensitive_features": X[:, 0]}
        found = cross_validate(model, X[:, 1:] if blind else X, y, cv=2, params=params)
    assert_allclose(found["test_score"], expected, atol=0.001)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"fairness": "parity"}, "fairness must be one of"),
        ({"target": 80}, "target must be"),
        ({"target": 0.8}, 'largest gap .* set fairness="disparate_impact"'),
        ({"fairness": "disparate_impact", "target": 0.05}, "smallest ratio"),
        ({"selection_rate": 1}, "selection_rate must be"),
        ({"blind": "yes"}, "blind must be"),
        ({"group_estimator": GaussianNB()}, "only by a blind rule"),
        ({"pos_label": 1}, "pos_label=1 is none"),
        ({"fairness": "equal_opportunity"}, "Set pos_label to one of 'no', 'yes'"),
        ({"selection_rate": 0.1}, "selection_rate needs the favourable class"),
        ({"unprivileged": 7}, "no row is in the group"),
        ({"columns": None}, "got no groups"),
        ({"columns": [0, 1, 2], "blind": True}, "all sensitive"),
        ({"columns": 0, "n_groups": 1}, "only one group"),
        ({"columns": 0, "n_groups": 70, "blind": True}, "over the limit of 64"),
    ],
)
def test_bad_input_is_named(params, message):
    params = dict(params)
    X, y = people(0, n_groups=params.pop("n_groups", 2))
    with pytest.raises(ValueError, match=message):
        fair(**params).fit(X, np.array(["no", "yes"])[y])

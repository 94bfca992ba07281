"""A blind rule takes any model, and reads no sensitive column."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

from skfair_sampling import DEMVSampler, FairThresholdClassifier, ResampledClassifier
from skfair_sampling.exceptions import InputError


def people(seed, n=3000):
    """Three regions, a skill as it is measured, and a proxy of the region."""
    rng = np.random.default_rng(seed)
    region, skill = rng.integers(3, size=n), rng.normal(size=n)
    y = (skill + 0.3 * region + 0.8 * rng.normal(size=n) > 0.6).astype(int)
    columns = {"region": region, "skill": skill + 0.2 * region}
    return pd.DataFrame(columns | {"proxy": 2 * region + rng.normal(size=n)}), y


NEW, _ = people(99, 20_000)
VALIDATION = people(1, 500)


def blind(model, columns="region"):
    return FairThresholdClassifier(model, columns, blind=True, random_state=0)


def check_blind_and_fair(model):
    decided = model.predict(NEW)
    assert model.cv_results_["disparity"][0] > 0.1
    assert np.ptp(pd.Series(decided).groupby(NEW["region"]).mean()) < 0.07
    assert_array_equal(model.predict(NEW.assign(region=1)), decided)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(NEW.iloc[:, 1:]), decided)


def trees(**params):
    return HistGradientBoostingClassifier(max_iter=15, max_depth=3, learning_rate=0.3, **params)


def encoded(categories, numbers):
    encoder = make_column_transformer((OneHotEncoder(), categories), (StandardScaler(), numbers))
    return make_pipeline(encoder, LogisticRegression())


def with_interaction(X):
    return X.assign(both=X["region"] * X["skill"])


MODELS = {
    "a constraint for each column": trees(monotonic_cst=[0, 1, 0]),
    "a constraint for each other column": trees(monotonic_cst=[1, 0]),
    "a categorical position": trees(categorical_features=[0]),
    "columns by name": encoded(["region"], ["skill", "proxy"]),
    "columns by position": encoded([0], [1, 2]),
    "a constraint by name": trees(monotonic_cst={"region": 0, "skill": 1}),
    "a mask of categories": trees(categorical_features=[True, False, False]),
    "a mask of the other columns": trees(categorical_features=[False, False]),
    "a function": make_pipeline(FunctionTransformer(with_interaction), LogisticRegression()),
    "a sampler": ResampledClassifier(DEMVSampler(random_state=0), GaussianNB()),
}


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_a_model_that_counts_on_its_columns(model):
    check_blind_and_fair(blind(model).fit(*people(0)))


@pytest.mark.filterwarnings("ignore:.*eval_set.*deprecated")  # later versions prefer eval_X
def test_lightgbm_with_early_stopping():
    model = lightgbm.LGBMClassifier(objective="binary", num_leaves=4, n_jobs=1, verbose=-1)
    stop = [lightgbm.early_stopping(3, verbose=False)]
    fair = blind(model.set_params(learning_rate=0.5))
    fair.fit(*people(0), eval_set=[VALIDATION], callbacks=stop)
    assert 0 < fair.estimator_.best_iteration_ < 90
    check_blind_and_fair(fair)


def test_xgboost_with_early_stopping():
    model = XGBClassifier(early_stopping_rounds=3, max_depth=2, n_jobs=1)
    fair = blind(model).fit(*people(0), eval_set=[VALIDATION], verbose=False)
    assert 0 < fair.estimator_.best_iteration < 90
    check_blind_and_fair(fair)


@pytest.mark.parametrize(("constraints", "width"), [("(0, 1, 0)", 3), ((1, 0), 2)])
def test_xgboost_gets_as_many_columns_as_it_has_constraints(constraints, width):
    model = XGBClassifier(monotone_constraints=constraints, n_estimators=5, n_jobs=1)
    assert blind(model).fit(*people(0)).estimator_.n_features_in_ == width


def test_a_model_that_was_fitted_with_the_column():
    fitted = FrozenEstimator(LogisticRegression().fit(*people(2)))
    check_blind_and_fair(blind(fitted).fit(*people(0)))


class Insistent(LogisticRegression):
    """Reads the region, which nothing about it shows."""

    fits = 0

    def fit(self, X, y):
        Insistent.fits += 1
        return super().fit(X[["region", "skill", "proxy"]], y)


def test_an_error_of_the_model_is_raised_at_once_with_a_way_out():
    with pytest.raises(KeyError) as caught:
        blind(Insistent()).fit(*people(0))
    assert Insistent.fits == 1
    assert "start it with a ColumnTransformer" in caught.value.__notes__[0]
    listing = make_column_transformer(
        ("passthrough", ["region"]), remainder="passthrough", verbose_feature_names_out=False
    )
    model = make_pipeline(listing.set_output(transform="pandas"), Insistent())
    check_blind_and_fair(blind(model).fit(*people(0)))


def test_a_column_that_a_function_cannot_take_is_dropped_as_advised():
    X, y = people(0)
    X["region"] = X["region"].map("region {}".format)
    model = make_pipeline(FunctionTransformer(np.float32), LogisticRegression())
    with pytest.raises(ValueError, match="could not convert") as caught:
        blind(model).fit(X, y)
    assert "pass them as sensitive_features" in caught.value.__notes__[0]
    rule = blind(model, None).fit(X.drop(columns="region"), y, sensitive_features=X["region"])
    assert rule.disparity_ < 0.05


def test_a_model_of_text():
    def words(X):
        return [f"skill{round(s) + 9} proxy{round(p) + 9}" for _, s, p in X.to_numpy()]

    X, y = people(0)
    model = blind(make_pipeline(CountVectorizer(), LogisticRegression()), None)
    decided = model.fit(words(X), y, sensitive_features=X["region"]).predict(words(NEW))
    assert np.ptp(pd.Series(decided).groupby(NEW["region"]).mean()) < 0.07


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, np.asarray, sparse.csr_array])
@pytest.mark.parametrize("coding", ["same", "other codes", "one-hot"])
def test_a_column_that_is_passed_apart_is_found_in_x(coding, form):
    def table(X, region):
        own = {"same": [region], "other codes": [7 - region], "one-hot": [region == 0, region == 2]}
        return form(
            X.drop(columns="region")
            .assign(**dict(zip("ab", own[coding], strict=False)))
            .astype(float)
        )

    X, y = people(0, 1500)
    names = np.array(["north", "south", "west"])[X["region"]]
    model = blind(LogisticRegression(), None)
    model.fit(table(X, X["region"]), y, sensitive_features=names)
    assert model.estimator_.n_features_in_ == 2
    assert_array_equal(model.predict(table(X, 0 * y)), model.predict(table(X, X["region"])))


def test_a_sampler_that_would_look_for_a_hidden_column_is_refused():
    with pytest.raises(InputError, match=r"ResampledClassifier\(DEMVSampler\(\), model\)"):
        blind(ResampledClassifier(DEMVSampler("region"), GaussianNB())).fit(*people(0, 300))

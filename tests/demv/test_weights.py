"""Weights going into DEMV, and coming out of both samplers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from skfair_sampling import DEMVSampler, FairerCoverageSampler
from skfair_sampling.exceptions import EmptyCellWarning
from skfair_sampling.metrics import statistical_parity


def gap(sex, y, weights):
    return statistical_parity(y, y, sensitive_features=sex, sample_weight=weights)


def test_the_weights_are_kamiran_and_calders(hiring):
    X, y = hiring
    rows = pd.DataFrame({"sex": X[:, 0], "y": y, "one": 1})
    size = {str(by): rows.groupby(by)["one"].transform("sum") for by in ("sex", "y", ["sex", "y"])}
    expected = size["sex"] * size["y"] / (len(y) * size["['sex', 'y']"])
    assert_allclose(DEMVSampler(0).fit(X, y).sample_weights_, expected)


@pytest.mark.parametrize("sampler", [DEMVSampler(0, strength=2), FairerCoverageSampler(25)])
def test_the_weights_are_the_mean_of_many_draws(hiring, sampler):
    X, y = hiring[0][:60], hiring[1][:60]
    draws = [sampler.set_params(random_state=seed).fit(X, y).sample_indices_ for seed in range(200)]
    assert_allclose(np.bincount(np.concatenate(draws)) / 200, sampler.sample_weights_, atol=0.2)


def test_rows_picked_by_priority_have_weights_of_0_and_1(hiring):
    X, y = hiring
    sampler = FairerCoverageSampler(25)
    with pytest.raises(NotFittedError):
        _ = sampler.sample_weights_
    sampler.fit(X, y, priority=X[:, 1])
    assert_array_equal(sampler.sample_weights_, np.isin(range(600), sampler.sample_indices_))


@pytest.mark.parametrize("seed", range(5))
def test_weighted_totals_are_balanced(hiring, seed):
    X, y = hiring
    sex, rng = X[:, 0], np.random.default_rng(seed)
    weights = rng.lognormal(size=600) * np.where((sex == 0) & (y == 1), 6, 1)
    blind = DEMVSampler(0, random_state=seed).fit(X, y).sample_indices_
    sampler = DEMVSampler(0, random_state=seed).fit(X, y, sample_weight=weights)
    rows = sampler.sample_indices_
    assert gap(sex[blind], y[blind], weights[blind]) > 0.2
    assert gap(sex[rows], y[rows], weights[rows]) < 0.02
    assert gap(sex, y, weights * sampler.sample_weights_) == pytest.approx(0, abs=1e-12)
    copies = pd.Series(np.bincount(rows, minlength=600)).groupby([sex, y])
    assert_array_equal(copies.sum(), sampler.cells_["final"])
    assert (copies.max() - copies.min()).max() <= 1


def test_equal_weights_change_nothing(hiring):
    sampler = DEMVSampler(0, random_state=0)
    expected = sampler.fit(*hiring).sample_indices_
    assert_array_equal(sampler.fit(*hiring, sample_weight=[2] * 600).sample_indices_, expected)


def test_a_cell_with_little_or_no_weight_is_named():
    X, y = [["f"]] * 4 + [["m"]] * 4, [0, 0, 0, 1, 0, 1, 1, 1]
    with pytest.warns(EmptyCellWarning, match=r"\('f', 1\)"):
        DEMVSampler(0).fit(X, y, sample_weight=[1, 1, 1, 0, 1, 1, 1, 1])
    with pytest.raises(ValueError, match=r"\('f', 1\) weigh so little"):
        DEMVSampler(0).fit(X, y, sample_weight=[1, 1, 1, 1e-9, 1, 1, 1, 1])

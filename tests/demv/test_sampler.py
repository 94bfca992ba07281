import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats.contingency import crosstab, expected_freq
from sklearn.model_selection import cross_val_predict

from benchmarks import datasets, demv_models
from skfair_sampling import DEMVSampler
from skfair_sampling.exceptions import EmptyCellWarning, SmallGroupsWarning
from skfair_sampling.metrics import statistical_parity

# German has few rows, and Trump a gap of only .008 to begin with.
TOLERANCES = {"german": 0.07, "trump": 0.004}


def biased(seed, n=900):
    rng = np.random.default_rng(seed)
    group = rng.integers(4, size=n)
    return group, (rng.random(n) * (2.2 + group / 4)).astype(int)


def papers_loop(group, y, rng):
    """The slides' algorithm: copy or drop one random row until each cell's weight fits."""
    sizes = []
    for g in np.unique(group):
        for label in np.unique(y):
            rows = list(np.flatnonzero((group == g) & (y == label)))
            expected = np.mean(group == g) * np.mean(y == label)
            while abs(expected - len(rows) / len(y)) > 0.5 / len(y) + 1e-12:
                if expected / (len(rows) / len(y)) > 1:
                    rows.append(rng.choice(rows))
                else:
                    rows.pop(rng.integers(len(rows)))
            sizes.append(len(rows))
    return sizes


@pytest.mark.parametrize("seed", range(5))
def test_the_papers_loop_heads_to_the_same_sizes(seed):
    group, y = biased(seed)
    sampler = DEMVSampler().fit(y, y, sensitive_features=group)
    difference = sampler.cells_["final"] - papers_loop(group, y, np.random.default_rng(0))
    half_way = np.isclose(sampler.cells_["expected"] % 1, 0.5)  # may round either way
    assert np.all(np.abs(difference) <= half_way)


@pytest.mark.parametrize("strength", [0, 0.3, 1, 2.5, 50])
def test_cells_move_by_the_strength_and_copy_evenly(strength):
    group, y = biased(0)
    sampler = DEMVSampler(strength=strength).fit(y, y, sensitive_features=group)
    observed = crosstab(group, y).count
    target = np.maximum(observed + strength * (expected_freq(observed) - observed), 1)
    rows = sampler.sample_indices_
    assert_allclose(crosstab(group[rows], y[rows]).count, target, atol=0.5)
    copies = pd.Series(np.bincount(rows, minlength=len(y))).groupby([group, y])
    assert (copies.max() - copies.min()).max() <= 1
    assert_array_equal(copies.sum(), sampler.cells_["final"])


def test_strength_zero_changes_nothing(hiring):
    assert_array_equal(DEMVSampler(0, strength=0).fit(*hiring).sample_indices_, range(600))


def test_groups_are_combinations_of_any_values():
    X = pd.DataFrame(
        {
            "day": pd.to_datetime(["2020-01-01", None] * 16),
            "kind": pd.Categorical(["a", "a", None, None] * 8, ["a", "unused"]),
            "size": [1.5] * 16 + [np.nan] * 16,
        }
    )
    cells = DEMVSampler(list(X)).fit(X, (["no"] * 4 + ["yes"] * 4) * 4).cells_
    assert cells["observed"].tolist() == [2] * 16
    assert cells["group"][0] == (pd.Timestamp("2020-01-01"), "a", 1.5)
    assert (cells["group"][-1], cells["class"][-1]) == ((None, None, None), "yes")


def test_an_empty_cell_is_named():
    with pytest.warns(EmptyCellWarning, match=r"\('f', 1\)"):
        sampler = DEMVSampler(0).fit([["f"]] * 4 + [["m"]] * 4, [0] * 6 + [1] * 2)
    assert sampler.cells_["final"].tolist() == [3, 0, 3, 1]


@pytest.mark.filterwarnings("ignore::skfair_sampling.exceptions.EmptyCellWarning")
def test_a_column_of_ids_gets_advice_to_bin(hiring):
    with pytest.warns(SmallGroupsWarning, match="Bin"):
        DEMVSampler(2).fit(*hiring)


def test_one_group_alone_warns_at_the_users_line():
    with pytest.warns(SmallGroupsWarning, match="one group 'f'") as caught:
        DEMVSampler(0).fit([["f"]] * 4, [0, 1, 1, 1])
    assert caught[0].filename == __file__


@pytest.mark.parametrize("wrong", [{"strength": -1}, {"random_state": "one"}])
def test_parameters_are_checked_before_the_data(wrong):
    with pytest.raises(ValueError, match="strength|seed"):
        DEMVSampler(**wrong).fit(None, None)


def test_bad_input_is_named(hiring, tags):
    with pytest.raises(ValueError, match="strength.*got -1"):
        DEMVSampler(0, strength=-1).fit(*hiring)
    with pytest.raises(ValueError, match="Multilabel"):
        DEMVSampler(0).fit(*tags)
    with pytest.raises(ValueError, match="over the limit of 20,000,000 cells"):
        DEMVSampler().fit(range(5000), range(5000), sensitive_features=range(5000))


@pytest.mark.filterwarnings("ignore::skfair_sampling.exceptions.EmptyCellWarning")
@pytest.mark.parametrize(
    ("name", "parity"),
    list(
        zip(datasets.TABULAR, [0.079, 0.031, 0.043, 0.026, 0.202, 0.041, 0.002, 0.019], strict=True)
    ),
)
def test_real_data_reaches_the_known_parity(data, name, parity):
    own = datasets.tabular(data, name)
    cells = DEMVSampler(own.sensitive).fit(own.X, own.y).cells_
    assert np.abs(cells["final"] - cells["expected"])[cells["observed"] > 0].max() <= 1
    model = demv_models.demv(demv_models.logistic(), own.sensitive, 1.0, 0)
    predicted = cross_val_predict(model, own.X, own.y, cv=demv_models.folds())
    found = statistical_parity(
        own.y, predicted, sensitive_features=own.X[own.sensitive], **own.fairness
    )
    assert abs(found) == pytest.approx(parity, abs=TOLERANCES.get(name, 0.03))
    untreated = cross_val_predict(demv_models.logistic(), own.X, own.y, cv=demv_models.folds())
    gap = statistical_parity(
        own.y, untreated, sensitive_features=own.X[own.sensitive], **own.fairness
    )
    assert abs(gap) > parity + TOLERANCES.get(name, 0.03), "doing nothing would pass"

import fairlearn.metrics as fair
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import zero_one_loss

from skfair_sampling import metrics

PAIRS = [
    (metrics.statistical_parity, fair.demographic_parity_difference),
    (metrics.disparate_impact, fair.demographic_parity_ratio),
    (metrics.equal_opportunity, fair.equal_opportunity_difference),
    (metrics.equalized_odds, fair.equalized_odds_difference),
]
BY_CLASS = [ours for ours, _ in PAIRS]
SEX = ["f"] * 4 + ["m"] * 4
Y = np.array([1, 0, 0, 0, 1, 1, 1, 0])


def case(seed, n_classes=2):
    rng = np.random.default_rng(seed)
    groups = pd.DataFrame({"sex": rng.choice(["f", "m"], 400), "race": rng.integers(3, size=400)})
    weights = rng.random(400) if seed % 2 else None
    return rng.integers(n_classes, size=(2, 400)), {
        "sensitive_features": groups,
        "sample_weight": weights,
    }


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("ours", "theirs"), PAIRS)
def test_equals_fairlearn(ours, theirs, seed):
    y, shared = case(seed)
    expected = pytest.approx(theirs(*y, **shared))
    assert ours(*y, **shared) == expected
    assert ours(*(2 * y - 1), **shared) == expected
    assert ours(*y.astype(bool), **shared) == expected
    assert ours(*np.array(["no", "yes"])[y], pos_label="yes", **shared) == expected


@pytest.mark.parametrize("seed", range(2))
def test_the_table_and_the_error_gap_equal_fairlearns_frame(seed):
    y, shared = case(seed)
    rates = {
        "selection_rate": fair.selection_rate,
        "true_positive_rate": fair.true_positive_rate,
        "false_positive_rate": fair.false_positive_rate,
        "error_rate": zero_one_loss,
    }
    frame = fair.MetricFrame(
        metrics=rates,
        y_true=y[0],
        y_pred=y[1],
        sensitive_features=shared["sensitive_features"],
        sample_params={name: {"sample_weight": shared["sample_weight"]} for name in rates},
    )
    table = pd.DataFrame(metrics.group_table(*y, **shared))
    assert list(table["group"]) == list(frame.by_group.index)
    assert_allclose(table[list(rates)], frame.by_group)
    assert metrics.zero_one_loss_difference(*y, **shared) == pytest.approx(
        frame.difference()["error_rate"]
    )


def test_an_unprivileged_group_is_set_against_everyone_else():
    y, shared = case(0)
    groups = shared["sensitive_features"]
    inside = (groups["sex"] == "f") & (groups["race"] == 0)
    own, rest = y[1][inside].mean(), y[1][~inside].mean()
    for features, unprivileged in [
        (groups, {"race": 0, "sex": "f"}),
        (groups.to_numpy(), ("f", 0)),
        (inside, True),
    ]:
        given = {"sensitive_features": features, "unprivileged": unprivileged}
        assert metrics.statistical_parity(*y, **given) == pytest.approx(own - rest)
        assert metrics.disparate_impact(*y, **given) == pytest.approx(own / rest)


@pytest.mark.parametrize(
    "form", [lambda y: y, lambda y: np.eye(4)[y], lambda y: sparse.csr_array(np.eye(4)[y])]
)
def test_with_no_pos_label_the_worst_class_counts(form):
    y, shared = case(0, 4)
    each = [fair.demographic_parity_difference(*(y == c), **shared) for c in range(4)]
    assert metrics.statistical_parity(*map(form, y), **shared) == pytest.approx(max(each))
    assert metrics.statistical_parity(*map(form, y), pos_label=2, **shared) == pytest.approx(
        each[2]
    )
    with pytest.raises(ValueError, match="needs pos_label"):
        metrics.disparate_impact(*map(form, y), **shared)


def test_yes_and_no_are_not_mistaken_for_parity():
    y = np.array(["no", "yes"])[Y]
    assert metrics.statistical_parity(y, y, sensitive_features=SEX) == 0.5
    signed = {"sensitive_features": SEX, "unprivileged": "f"}
    assert metrics.statistical_parity(y, y, pos_label="yes", **signed) == -0.5
    with pytest.raises(ValueError, match="sign of statistical_parity needs pos_label"):
        metrics.statistical_parity(y, y, **signed)
    for metric in (metrics.disparate_impact, metrics.equal_opportunity):
        with pytest.raises(ValueError, match="needs pos_label.*'no', 'yes'"):
            metric(y, y, sensitive_features=SEX)


@pytest.mark.parametrize("metric", BY_CLASS)
@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"sensitive_features": ["f"] * 8}, "only one group"),
        ({"sensitive_features": SEX, "sample_weight": [1] * 4 + [0] * 4}, "only one group"),
        ({"sensitive_features": SEX, "unprivileged": "x"}, "no row is in the group"),
        ({"sensitive_features": ["f"] * 8, "unprivileged": "f"}, "every row is in the group"),
    ],
)
def test_what_is_undefined_is_nan(metric, given, reason):
    with pytest.warns(UndefinedMetricWarning, match=reason):
        assert np.isnan(metric(Y, Y, **given))


@pytest.mark.parametrize("metric", BY_CLASS[1:])
def test_zero_over_zero_is_nan(metric):
    with pytest.warns(UndefinedMetricWarning, match="class 1"):
        assert np.isnan(metric([0] * 8, [0] * 8, sensitive_features=SEX))


def test_a_ratio_over_zero_is_infinite():
    y = [1, 0, 0, 0, 0, 0, 0, 0]
    assert metrics.disparate_impact(y, y, sensitive_features=SEX, unprivileged="f") == np.inf


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"pos_label": "yes"}, "pos_label='yes' is none of the labels"),
        ({"pos_label": 2}, "Choose from 0, 1"),
        ({"unprivileged": 0}, "asks for 0, but that column holds 'f', 'm'"),
        ({"unprivileged": ("f", 0)}, "2 values for 1"),
        ({"unprivileged": {"sex": "f"}}, "no names"),
        ({"y_pred": Y[:3]}, "y_pred has 3 rows"),
        ({"y_pred": SEX}, "same way"),
        ({"y_pred": Y / 3}, "continuous"),
        ({"y_pred": np.eye(2)[Y]}, "1 columns but y_pred has 2"),
        ({"sample_weight": -Y}, "found -1"),
    ],
)
def test_bad_input_is_named(given, message):
    with pytest.raises(ValueError, match=message):
        metrics.statistical_parity(**{"y_true": Y, "y_pred": Y, "sensitive_features": SEX, **given})


@pytest.mark.parametrize("unprivileged", [["west", "south"], {"region": {"west", "south"}}])
def test_several_unprivileged_values_are_pooled(unprivileged):
    region = pd.Series(["west"] * 4 + ["south"] * 2 + ["north"] * 4, name="region")
    y = [0, 0, 0, 1, 1, 1, 1, 1, 1, 0]
    given = {"sensitive_features": region, "unprivileged": unprivileged}
    assert metrics.statistical_parity(y, y, **given) == 3 / 6 - 3 / 4
    with pytest.raises(ValueError, match="asks for 'wset'"):
        metrics.statistical_parity(y, y, **given | {"unprivileged": ["wset", "south"]})


@pytest.mark.parametrize("pool", [np.array, pd.Series, pd.Index, set])
def test_any_collection_of_values_is_pooled(pool):
    y, region = [1, 0, 0, 0, 1, 1], {"region": list("eewwnn")}
    for unprivileged in (pool(["e", "w"]), {"region": pool(["e", "w"])}):
        gap = metrics.statistical_parity(y, y, sensitive_features=region, unprivileged=unprivileged)
        assert gap == -0.75

"""The audit's figures, against fairlearn, scikit-learn, statsmodels and enumeration."""

import pickle
from math import comb

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fair
from numpy.testing import assert_allclose
from sklearn.metrics import precision_score, roc_auc_score, zero_one_loss
from statsmodels.api import OLS
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from skfair_sampling.evaluation import audit
from skfair_sampling.exceptions import InputError

PEERS = {
    "base_rate": lambda y, _, **weights: np.average(y, weights=weights.get("sample_weight")),
    "selection_rate": fair.selection_rate,
    "true_positive_rate": fair.true_positive_rate,
    "false_positive_rate": fair.false_positive_rate,
    "precision": precision_score,
    "error_rate": zero_one_loss,
}
FIGURES = ["value", "low", "high"]


def people(seed=0, n=600):
    rng = np.random.default_rng(seed)
    features = pd.DataFrame(
        {"race": rng.choice(list("abc"), n, p=[0.2, 0.5, 0.3]), "sex": rng.choice(list("fm"), n)}
    )
    scores = rng.beta(2 + (features["race"] == "b"), 3).round(2)
    return (rng.random(n) < scores).astype(int), scores, features


def pick(frame, metric, attribute="race"):
    return frame.query("metric == @metric and attribute == @attribute").set_index("group")


@pytest.mark.parametrize("weighted", [False, True])
def test_rates_equal_metric_frames(weighted):
    y, scores, features = people()
    weights = np.random.default_rng(1).integers(4, size=len(y)) if weighted else None
    given = {"sensitive_features": features, "sample_weight": weights, "intersections": True}
    rates = audit(y, y_score=scores, threshold=0.5, **given).rates
    for attribute, columns in [("race", ["race"]), ("race & sex", ["race", "sex"])]:
        shared = {"y_true": y, "sensitive_features": features[columns]}
        for y_pred, metrics in [
            ((scores >= 0.5).astype(int), PEERS),
            (scores, {"roc_auc": roc_auc_score}),
        ]:
            per_row = {name: {"sample_weight": weights} for name in metrics} if weighted else None
            peer = fair.MetricFrame(metrics=metrics, y_pred=y_pred, sample_params=per_row, **shared)
            for metric, expected in peer.by_group.items():
                found = pick(rates, metric, attribute)["value"]
                assert found.to_dict() == pytest.approx(expected.to_dict())
    own = features["race"] == "a"
    gap = np.average((scores - y)[own], weights=weights[own] if weighted else None)
    assert pick(rates, "calibration_gap")["value"]["a"] == pytest.approx(gap)


def fisher(a, n, b, m):
    """Sum the chances of all tables with these margins that are no likelier."""
    ways = [comb(n, i) * comb(m, a + b - i) for i in range(min(n, a + b) + 1)]
    return sum(own for own in ways if own <= ways[a]) / sum(ways)


@pytest.mark.parametrize("seed", range(3))
def test_intervals_and_tests_equal_independent_ones(seed):
    y, scores, features = people(seed)
    result = audit(y, scores >= 0.5, sensitive_features=features, confidence=0.9)
    rates = result.rates.assign(hits=lambda own: (own["value"] * own["n"]).round().astype(int))
    expected = proportion_confint(rates["hits"], rates["n"], 0.1, "beta")
    assert_allclose(rates[["low", "high"]].T, expected)
    counts = rates.set_index(["attribute", "metric", "group"])[["hits", "n"]].sort_index()
    for row in result.disparities.itertuples():
        table = counts.loc[row.attribute, row.metric].loc[[row.group, row.reference]]
        table = table.to_numpy().ravel().tolist()
        assert row.p_value == pytest.approx(fisher(*table))
    # Each metric has one more pair of races, which the table lacks but the correction counts.
    every_pair = [*result.disparities["p_value"], *[1] * len(PEERS)]
    significant = multipletests(every_pair, 0.1, "holm")[0][: -len(PEERS)]
    assert result.disparities["significant"].tolist() == significant.tolist()
    assert 0 < significant.sum() < len(significant)


def test_in_large_groups_comparisons_near_the_score_intervals():
    y = np.repeat([1, 0, 1, 0], [2100, 2900, 6000, 4000])
    (row,) = audit(y, sensitive_features=np.repeat([0, 1], [5000, 10000])).disparities.itertuples()
    for name, kind in [("difference", "diff"), ("ratio", "ratio")]:
        expected = confint_proportions_2indep(2100, 5000, 6000, 10000, "score", kind)
        found = [getattr(row, f"{name}_{end}") for end in ("low", "high")]
        assert found == pytest.approx(expected, abs=5e-4)


def test_the_interval_of_an_auc_nears_the_bootstraps():
    y, scores, _ = people(n=3000)
    draws = np.random.default_rng(0).integers(3000, size=(200, 3000))
    error = np.std([roc_auc_score(y[rows], scores[rows]) for rows in draws])
    rates = audit(y, y_score=scores, sensitive_features={"race": [0] * 3000}).rates
    (row,) = pick(rates, "roc_auc").itertuples()
    assert row.high - row.low == pytest.approx(2 * 1.96 * error, rel=0.15)


def test_copies_of_a_row_add_no_evidence():
    y, scores, features = people()
    once = audit(y, scores >= 0.5, sensitive_features=features)
    rows = np.repeat(np.arange(len(y)), 5)
    copied = audit(
        y[rows], scores[rows] >= 0.5, sensitive_features=features.iloc[rows], groups=rows
    )
    assert_allclose(copied.rates[FIGURES], once.rates[FIGURES])
    assert_allclose(copied.disparities["p_value"], once.disparities["p_value"])
    scaled = audit(y, scores >= 0.5, sensitive_features=features, sample_weight=[9] * len(y))
    assert_allclose(scaled.rates[FIGURES], once.rates[FIGURES])


@pytest.mark.parametrize("competing", [False, True])
def test_related_rows_near_the_cluster_robust_interval(competing):
    rng = np.random.default_rng(0)
    draw = np.repeat(np.arange(3000), 2)
    if competing:  # a woman and a man apply for each post, and one gets it
        sex = np.tile([0, 1], 3000)
        y = (sex == rng.integers(2, size=3000)[draw]).astype(int)
    else:
        sex, y = draw % 2, (rng.normal(size=3000)[draw] + rng.normal(size=6000) > 0).astype(int)
    fit = OLS(y, np.column_stack([np.ones(6000), sex])).fit("pinv", "cluster", {"groups": draw})
    (row,) = audit(y, sensitive_features=sex, groups=draw, reference=0).disparities.itertuples()
    assert [row.difference_low, row.difference_high] == pytest.approx(fit.conf_int()[1], abs=0.001)


def test_each_group_is_held_against_the_reference():
    race = np.repeat(["White", "Black", "Asian"], 1000)
    hired = np.concatenate([np.arange(1000) < count for count in (600, 420, 400)])
    result = audit(y_pred=hired, sensitive_features={"race": race}, reference={"race": "White"})
    assert pick(result.disparities, "selection_rate")["ratio"]["Black"] == pytest.approx(0.7)
    assert result.findings[1] == (
        "race=Black is selected at 0.70 of the rate of race=White (0.64 to 0.77), which is "
        "below four fifths."
    )
    assert audit(y_pred=hired, sensitive_features={"race": race}).findings == result.findings
    # The lower rate comes first, and the widest gap is given though it is not the reference's.
    reverse = audit(y_pred=hired, sensitive_features={"race": race}, reference="Black")
    assert reverse.findings == result.findings


def test_a_small_group_is_no_pass_and_an_undefined_cell_spoils_no_other():
    group = ["big"] * 4000 + ["other"] * 3000 + ["tiny"] * 3
    y = [0, 1] * 3500 + [0] * 3
    result = audit(y, y, y_score=y, sensitive_features={"race": group})
    assert not result.disparities["significant"].any()
    assert "selection rate is alike by race: among the large groups" in result.findings[1]
    assert "Too small to judge, with under 2% of the rows: race=tiny (3 rows)." in result.findings
    undefined = result.rates[result.rates["value"].isna()]
    assert set(undefined["metric"]) == {"true_positive_rate", "precision", "roc_auc"}
    assert set(undefined["group"]) == {"tiny"}
    assert undefined[["low", "high"]].isna().all(axis=None)
    assert pick(result.disparities, "roc_auc")["p_value"].isna().tolist() == [False, True]


def test_bands_missing_values_and_references():
    age = [18, 25, 39.5, 40, 70, None, None, None]
    given = {"sensitive_features": {"age": age, "sex": list("fmfmfmfm")}, "bins": {"age": [25, 40]}}
    result = audit([0, 1] * 4, **given)
    sizes = pick(result.rates, "base_rate", "age")["n"].tolist()
    assert result.rates["group"][:4].tolist() == ["under 25", "25 to under 40", "40 and over", None]
    assert (sizes, result.disparities["reference"][0]) == ([1, 2, 2, 3], "25 to under 40")
    assert '"25 to under 40" holds 25 to 39.5; "40 and over" holds 40 to 70' in str(result.notes)
    assert "age is missing in 3 rows" in " ".join(result.notes)
    named = audit([0, 1] * 4, reference={"age": 50, "sex": "m"}, intersections=True, **given)
    assert set(named.disparities["reference"]) == {"40 and over", "m", ("40 and over", "m")}


def test_labels_are_audited_as_if_alone_and_match_by_name():
    y, scores, features = people()
    truth = pd.DataFrame({"a": y, "b": 1 - y})
    both = audit(
        truth,
        y_score=pd.DataFrame({"b": 1 - scores**2, "a": scores}),
        threshold={"b": 0.2, "a": 0.5},
        sensitive_features=features,
    )
    alone = audit(1 - y, y_score=1 - scores**2, threshold=0.2, sensitive_features=features)
    assert_allclose(both.rates.query("label == 'b'")[FIGURES], alone.rates[FIGURES])
    assert both.findings[0].startswith(('For "a", ', 'For "b", '))


def test_the_favourable_class_is_always_stated():
    y, sex = ["no", "yes", "maybe"] * 4, list("fm") * 6
    every = audit(y, y, sensitive_features=sex)
    assert set(every.rates["label"]) == {"no", "yes", "maybe"}
    assert every.notes[0].startswith("No outcome was named")
    assert audit(y, sensitive_features=sex, pos_label="yes").notes[0].endswith('is "yes".')
    assert audit([0, 1] * 6, sensitive_features=sex).notes[0].endswith("is class 1, by default.")


def test_the_top_share_and_scores_that_are_no_probabilities():
    result = audit(
        [0, 1] * 50, y_score=range(100), selection_rate=0.1, sensitive_features=[0] * 95 + [1] * 5
    )
    assert pick(result.rates, "selection_rate", "group")["value"].tolist() == [5 / 95, 1]
    assert "calibration_gap" not in set(result.rates["metric"])
    assert "calibration is not measured" in repr(result).replace("\n ", "")


def test_scores_for_the_other_class_are_refused_with_a_way_out():
    y, scores, features = people()
    given = {"y_score": scores, "sensitive_features": features}
    with pytest.raises(InputError, match=r"AUC of 0.28.*pass greater_is_better=False"):
        audit(y, pos_label=0, **given)
    with pytest.raises(InputError, match="leave out greater_is_better=False"):
        audit(y, greater_is_better=False, **given)
    low = audit(y, pos_label=0, greater_is_better=False, threshold=0.3, **given)
    high = audit(
        1 - y,
        y_score=(100 - 100 * scores).round() / 100,
        threshold=0.7,
        sensitive_features=features,
    )
    assert_allclose(low.rates[FIGURES], high.rates[FIGURES])


def test_scores_that_are_only_noise_are_not_refused():
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    given = {"sensitive_features": [0] * 60, "metrics": "roc_auc"}
    found = [audit(y, y_score=rng.random(60), **given).rates["value"][0] for _ in range(30)]
    assert min(found) < 0.42


def test_one_group_alone_is_said():
    assert "no other group" in audit([0, 1], sensitive_features={"sex": ["f", "f"]}).findings[0]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"y_pred": [0, 1] * 4, "threshold": 0.5}, "y_pred and threshold"),
        ({"selection_rate": 0.5}, "as y_score"),
        ({"y_pred": [0.2, 0.7] * 4}, "scores"),
        ({"y_pred": [1, 2] * 4}, "0, 1 but y_pred holds 1, 2"),
        ({"y_score": np.ones((8, 3))}, "3 columns"),
        ({"y_score": [np.nan] * 8}, "y_score has NaN"),
        ({"y_score": [0.5] * 8, "threshold": "high"}, "must be a number"),
        ({"y_score": [0.5] * 8, "threshold": {2: 0.5}}, "names 2"),
        ({"y_true": ["no", "yes"] * 4, "y_score": [0.5] * 8}, "pos_label"),
        ({"reference": {"Sex": "f"}}, "Did you mean 'sex'"),
        ({"reference": {"sex": "F"}}, "Did you mean 'f'"),
        ({"bins": {"sex": [1]}}, "holds 'f', 'm'"),
        ({"bins": [2, 1], "sensitive_features": range(8)}, "rising"),
        ({"intersections": True}, "only one"),
        ({"groups": [1, None] * 4}, "missing value.*row 1"),
        ({"intersections": "all"}, 'True, False or "only"'),
        ({"y_true": None}, "nothing to audit"),
        ({"y_true": [np.nan] * 8}, "Every value of y_true is unknown"),
        ({"y_true": np.arange(8) / 3}, "pass it as y_score in place of y_true"),
        ({"y_true": None, "y_pred": [0, None] * 4}, "y_pred has NaN"),
        ({"y_true": None, "y_score": range(8), "pos_label": 1}, "only scores"),
        ({"y_true": None, "y_score": [np.inf] * 8}, "infinite"),
        ({"greater_is_better": False}, "there are none"),
        ({"metrics": ["precision"]}, "can measure only 'base_rate'"),
        ({"metrics": []}, "asks for nothing"),
        ({"missing": "drop"}, "missing must be one of"),
        ({"within": [1, 2]}, "within has 2 rows"),
        ({"within": list("ffmm") * 2}, "No value of within has two groups of 'sex'"),
        ({"unprivileged": ["f", "m"]}, "Every row is among those"),
        ({"unprivileged": "f", "reference": "m"}, "the reference is everyone else"),
        ({"sensitive_features": list("ffmF") * 2}, "both 'F' and 'f'"),
        ({"confidence": 95}, "confidence.*95"),
    ],
)
def test_bad_input_is_named(given, message):
    with pytest.raises(ValueError, match=message):
        audit(**{"y_true": [0, 1] * 4, "sensitive_features": {"sex": list("ffmm") * 2}} | given)


def test_a_column_of_ids_is_refused_quickly():
    with pytest.raises(ValueError, match="60,000 groups"):
        audit(np.arange(60_000) % 2, sensitive_features=np.arange(60_000))


def test_scores_in_another_order_are_refused():
    y = pd.Series([0, 1] * 4)
    with pytest.raises(InputError, match="y_true and y_score"):
        audit(y, y_score=y[::-1], sensitive_features=list("ffmm") * 2)


def test_scores_are_never_taken_for_another_class():
    y, scores, features = people()
    given = {"sensitive_features": features["sex"], "pos_label": "yes"}
    classes, both = np.where(y, "yes", "no"), pd.DataFrame({"yes": scores, "no": 1 - scores})
    expected = audit(classes, y_score=scores, **given).rates
    assert audit(classes, y_score=both.add_prefix("p_"), **given).rates.equals(expected)
    for other in (both["no"], both[["no"]]):
        with pytest.raises(ValueError, match="named 'no', but the label that is counted is 'yes'"):
            audit(classes, y_score=other, **given)


def test_labels_from_lists_stay_sorted_when_only_the_decisions_have_one():
    truth, decided = [{"b"}, {"c"}] * 2, [{"a"}, {"c"}] * 2
    scores = np.array([[0.5, 0.9, 0.1], [0.5, 0.1, 0.9]] * 2)
    given = {"y_score": scores, "labels": list("abc"), "sensitive_features": list("ffmm")}
    rates = audit(truth, decided, **given).rates
    assert rates["label"].unique().tolist() == ["a", "b", "c"]
    assert rates.query("metric == 'roc_auc' and label != 'a'")["value"].tolist() == [1] * 4


def test_pos_label_is_a_position_only_among_columns_and_the_notes_say_so():
    notes = audit(np.eye(4), sensitive_features=list("ffmm"), pos_label=1).notes
    assert "label 1. No other label is audited" in notes[0]
    with pytest.raises(ValueError, match="pos_label=1 is none of the labels"):
        audit([{3}, {5, 7}] * 2, sensitive_features=list("ffmm"), pos_label=1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_number_on_a_threshold_or_an_edge_reaches_it_in_any_precision(dtype):
    numbers = np.array([0.5, 0.7, 0.7, 0.9], dtype)
    given = {"y_score": numbers, "sensitive_features": numbers, "bins": [0.7]}
    for threshold, share in [(0.7, 1), (np.nextafter(0.7, 1), 1 / 3)]:
        rates = pick(
            audit([0, 1, 0, 1], threshold=threshold, **given).rates, "selection_rate", "group"
        )
        assert rates.loc["0.7 and over", ["n", "value"]].tolist() == [3, share]


def test_ties_that_spoil_the_top_share_warn():
    with pytest.warns(UserWarning, match=r"selection_rate=0.1 selects 50.0% of the rows, because"):
        audit([0, 1] * 10, y_score=[0, 1] * 10, selection_rate=0.1, sensitive_features=[0] * 20)


def test_the_words_fit_when_no_one_is_selected_and_most_values_are_missing():
    result = audit([0, 1] * 3, [0] * 6, sensitive_features={"sex": ["f", "f", "m", *[None] * 3]})
    assert result.findings[1].endswith("and 0.0% for sex=f, which are not shown to be alike.")
    assert set(result.disparities["reference"]) == {"f"}


def test_sensitive_groups_passed_as_related_rows_warn():
    y, _, features = people()
    with pytest.warns(UserWarning, match="groups holds the values of 'sex'"):
        audit(y, sensitive_features=features, groups=features["sex"])


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_scale_of_the_weights_is_of_no_account(scale):
    y, scores, features = people()
    plain, scaled = (
        audit(y, sensitive_features=features, sample_weight=(1 + scores) * c).disparities["p_value"]
        for c in (1, scale)
    )
    assert_allclose(scaled, plain)


def test_a_pickle_holds_no_frame_and_no_private_path():
    y, scores, features = people()
    given = {"within": features["sex"], "groups": np.arange(len(y)) // 2, "threshold": 0.5}
    result = audit(y, y_score=scores, sensitive_features=features["race"], **given)
    rates, verdict = result.rates, result.check(min_disparate_impact=0.8)
    stored = pickle.dumps((result, verdict))
    assert b"pandas" not in stored
    assert b"._audit" not in stored
    opened, opened_verdict = pickle.loads(stored)
    assert opened.rates.equals(rates)
    assert opened.check(min_disparate_impact=0.8) == verdict == opened_verdict

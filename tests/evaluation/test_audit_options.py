"""Audits with no labels, unknown labels, numbers, strata, pooled groups and chosen metrics."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.stats.contingency_tables import StratifiedTable
from statsmodels.stats.weightstats import CompareMeans, DescrStatsW

from skfair_sampling import metrics
from skfair_sampling.evaluation import audit

FIGURES = ["n", "value", "low", "high"]


def applicants(seed=0, n=900):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"race": rng.choice(list("abc"), n), "sex": rng.choice(list("fm"), n)})
    table["job"] = rng.binomial(3, np.where(table["race"] == "a", 0.3, 0.6))
    table["score"] = rng.beta(2 + table["job"], 3 + (table["race"] == "c"))
    table["able"] = (rng.random(n) < table["score"]).astype(int)
    table["hired"] = (table["score"] + rng.normal(0, 0.1, n) > 0.5).astype(int)
    return table


def figures(result, metric, columns=FIGURES):
    return result.rates.query("metric == @metric")[columns].to_numpy(float)


def test_decisions_alone_give_the_selection_rates_by_attribute_and_intersection():
    t = applicants()
    alone = audit(y_pred=t["hired"], sensitive_features=t[["race", "sex"]])
    full = audit(t["able"], t["hired"], sensitive_features=t[["race", "sex"]], intersections=True)
    assert set(alone.rates["metric"]) == {"selection_rate"}
    assert_allclose(alone.rates[FIGURES], figures(full, "selection_rate"))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("as_matrix", [False, True])
def test_with_unknown_labels_the_figures_are_those_of_the_known_rows(seed, as_matrix):
    t, rng = applicants(seed), np.random.default_rng(seed)
    t["weight"], t["id"] = (
        rng.integers(1, 2 + seed % 2, len(t)),
        np.arange(len(t)) // (1 + seed // 2),
    )
    known = rng.random(len(t)) < 0.3 + 0.5 * t["hired"]

    def run(rows, y, scores):
        per_row = {"sample_weight": rows["weight"], "groups": rows["id"], "threshold": 0.5}
        pos_label = "able" if np.ndim(y) == 2 else None
        return audit(
            y, y_score=scores, sensitive_features=rows["race"], pos_label=pos_label, **per_row
        )

    y = t["able"].where(known)
    result = run(t, pd.concat([y, t["hired"]], axis=1) if as_matrix else y, t["score"])
    of_known = run(t[known], t["able"][known], t["score"][known])
    for metric in set(result.rates["metric"]) - {"selection_rate"}:
        assert_allclose(figures(result, metric), figures(of_known, metric))
    of_all = run(t, t["able"], t["score"])
    assert_allclose(
        figures(result, "selection_rate", "value"), figures(of_all, "selection_rate", "value")
    )
    assert f"unknown in {(~known).sum()} rows. Selection rates use all" in " ".join(result.notes)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_number_gives_means_and_the_share_that_beats_the_median(sign):
    t = applicants()
    pay = (30_000 + 40_000 * t["score"]).round(-3)
    given = {"sensitive_features": t["race"], "reference": "a", "greater_is_better": sign > 0}
    result = audit(y_score=pay, **given)
    beats = sign * pay > sign * pay.median()
    assert_allclose(figures(result, "scoring_rate", "value"), beats.groupby(t["race"]).mean())
    assert_allclose(figures(result, "mean_score", "value"), pay.groupby(t["race"]).mean())
    row = result.disparities.query("metric == 'mean_score' and group == 'c'").iloc[0]
    welch = CompareMeans(*(DescrStatsW(pay[t["race"] == race]) for race in "ca"))
    expected = welch.tconfint_diff(usevar="unequal")
    assert [row["difference_low"], row["difference_high"]] == pytest.approx(expected, abs=15)


def test_weights_move_the_median_as_copies_do():
    t = applicants()
    weights = 1 + 3 * (t["race"] == "a")
    copied = t.loc[t.index.repeat(weights)]
    weighted = audit(y_score=t["score"], sensitive_features=t["race"], sample_weight=weights)
    plain = audit(y_score=copied["score"], sensitive_features=copied["race"])
    assert_allclose(weighted.rates["value"], plain.rates["value"])


@pytest.mark.parametrize("seed", range(3))
def test_stratified_figures_equal_statsmodels(seed):
    t = applicants(seed)
    result = audit(t["able"], t["hired"], sensitive_features=t["race"], within=t["job"])
    for metric, rows in [("selection_rate", t), ("true_positive_rate", t.query("able == 1"))]:
        for row in result.disparities[result.disparities["metric"] == metric].itertuples():
            counts = rows.groupby(["job", "race", "hired"]).size().unstack(["race", "hired"])
            cells = [(race, hired) for race in (row.group, row.reference) for hired in (1, 0)]
            tables = counts[cells].fillna(0).to_numpy().reshape(-1, 2, 2)
            peer = StratifiedTable(list(tables))
            assert row.ratio == pytest.approx(peer.riskratio_pooled)
            if row.p_value < 1:  # statsmodels lets the correction overshoot
                assert row.p_value == pytest.approx(peer.test_null_odds(correction=True).pvalue)


def test_one_stratum_changes_no_figure_much():
    t = applicants()
    given = {"y_score": t["score"], "threshold": 0.5, "sensitive_features": t["race"]}
    plain, within = (audit(t["able"], within=w, **given).disparities for w in (None, [0] * len(t)))
    numbers = list(plain.select_dtypes(float).drop(columns="p_value"))
    assert_allclose(within[numbers], plain[numbers], atol=0.01)


def test_one_person_in_several_strata_is_one_draw():
    t = applicants()
    once = audit(y_pred=t["hired"], sensitive_features=t["race"]).disparities
    rows = pd.concat([t.assign(round=i) for i in range(4)])
    given = {"within": rows["round"], "groups": rows.index}
    copied = audit(y_pred=rows["hired"], sensitive_features=rows["race"], **given).disparities
    assert_allclose(
        copied[["ratio_low", "ratio_high"]], once[["ratio_low", "ratio_high"]], atol=0.01
    )
    assert_allclose(np.log(copied["p_value"]), np.log(once["p_value"]), rtol=0.15)


def test_only_the_chosen_metrics_are_corrected_for():
    y, decided = np.zeros((2, 2000), dtype=int)
    y[:30] = y[1000:1030] = decided[:27] = decided[1000:1018] = 1
    decided[100:400] = decided[1100:1400] = 1
    given = {"sensitive_features": {"sex": np.repeat(["m", "f"], 1000)}}
    every = audit(y, decided, **given)
    assert not every.disparities["significant"].any()
    assert every.findings[0].startswith(
        "The true positive rate is undecided by sex. It is 60.0% for sex=f and 90.0% for sex=m, "
        "which are not shown to be alike."
    )
    chosen = audit(y, decided, metrics=["true_positive_rate"], **given)
    assert chosen.disparities[["metric", "significant"]].values.tolist() == [
        ["true_positive_rate", True]
    ]


@pytest.mark.parametrize("unprivileged", [None, {"race": ["a", "c"]}, {"race": "c", "sex": "f"}])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_summary_equals_the_metrics(unprivileged, n_classes):
    t = applicants()
    y = [t[name] + (n_classes - 2) * (t["job"] > 1) for name in ("able", "hired")]
    given = {"sensitive_features": t[["race", "sex"]], "pos_label": 1, "unprivileged": unprivileged}
    found = audit(*y, intersections="only", **given).to_dict()
    for name in ("statistical_parity", "disparate_impact", "equal_opportunity", "equalized_odds"):
        assert found[name] == pytest.approx(getattr(metrics, name)(*y, **given))
    assert (found["accuracy"], found["macro_f1"]) == pytest.approx(
        ((y[0] == y[1]).mean(), metrics.macro_f1(*y))
    )
    if unprivileged is None:
        expected = metrics.zero_one_loss_difference(*y, sensitive_features=t[["race", "sex"]])
        assert found["zero_one_loss_difference"] == pytest.approx(expected)


def test_rows_with_a_missing_value_are_left_out_but_an_unknown_outcome_is_not():
    t = applicants().astype({"hired": float, "able": float, "job": float})
    t.loc[0:9, "race"], t.loc[5:14, "hired"], t.loc[20, "job"] = None, np.nan, np.nan
    t.loc[30:39, "able"] = np.nan

    def run(rows, **more):
        given = {"sensitive_features": rows["race"], "within": rows["job"]}
        return audit(rows["able"], rows["hired"], **given, **more)

    result = run(t, missing="exclude")
    assert result.disparities.equals(run(t.dropna(subset=["race", "hired", "job"])).disparities)
    assert result.notes[-1].endswith("16 rows (10 in race, 1 in job and 10 in hired).")


def test_the_reference_is_the_most_selected_of_the_large_known_groups():
    race = np.repeat(["big", "top", "tiny", None], [600, 200, 5, 195])
    hired = np.r_[np.arange(600) < 200, np.arange(200) < 100, np.ones(200, bool)]
    assert set(audit(y_pred=hired, sensitive_features=race).disparities["reference"]) == {"top"}


def test_a_perfect_diagnosis_has_its_base_rates_beside_it():
    ill = np.r_[np.arange(2000) < 100, np.arange(2000) < 200]
    result = audit(ill, ill, sensitive_features={"sex": np.repeat(["f", "m"], 2000)})
    verdict = result.check(min_disparate_impact=0.8)
    for sentence in (result.findings[0], verdict.limits[0]["sentence"]):
        assert sentence.endswith("base rates are 5.0% and 10.0%.")


def test_many_labels_get_a_table_and_short_sentences():
    rng = np.random.default_rng(0)
    y = pd.DataFrame(rng.random((400, 30)) < 0.2).add_prefix("finding ")
    result = audit(y, y, sensitive_features={"site": rng.integers(12, size=400)})
    assert max(map(len, result.findings)) < 300
    assert "\nfinding 29  site  undecided" in repr(result)


def test_the_table_of_impact_ratios(tmp_path):
    sex = np.repeat(["f", "m", "x", None], [400, 500, 10, 90])
    hired = np.r_[np.arange(400) < 120, np.arange(500) < 200, np.ones(100, bool)]
    given = {"sex": sex, "race": ["a", "b"] * 500}
    audit(y_pred=hired, sensitive_features=given).to_html(tmp_path / "a.html", "Hiring")
    page = (tmp_path / "a.html").read_text()
    cells = "</td>".join(
        f'<td data-name="{name}">{value}'
        for name, value in [("selected", 120), ("selection rate", "30.0%"), ("impact ratio", 0.75)]
    )
    assert cells in page
    for text in (
        "<h1>Hiring",
        "unknown category: 90 rows",
        "ratios by sex &amp; race",
        "under 2% of",
    ):
        assert text in page


@pytest.mark.parametrize("seed", range(10))
def test_a_number_as_the_reference_names_the_band_of_the_rows_that_have_it(seed):
    ages = np.random.default_rng(seed).integers(20, 28, size=30)
    for age in np.unique(ages).tolist():
        options = {"sensitive_features": {"age": ages}, "bins": 4, "reference": age}
        result = audit(y_pred=ages == age, **options)
        (band,) = result.rates.query("value > 0")["group"]
        assert set(result.disparities["reference"]) == {band}


def test_any_number_as_the_reference_names_the_only_band():
    result = audit(y_pred=[0, 1], sensitive_features={"age": [30, 30]}, bins=2, reference=40)
    assert result.rates["group"].tolist() == ["all"]

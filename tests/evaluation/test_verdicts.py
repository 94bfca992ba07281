"""`Audit.check`, against enumeration and simulation, and beside the findings."""

import pickle
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.proportion import confint_proportions_2indep

from skfair_sampling.evaluation import audit, evaluate
from skfair_sampling.exceptions import InputError

LIMIT = {"min_disparate_impact": 0.8}


def hiring(*groups, **options):
    """Audit decisions, given each group's (rows, hired)."""
    race = np.repeat(np.arange(len(groups)), [rows for rows, _ in groups])
    hired = np.concatenate([np.arange(rows) < hits for rows, hits in groups])
    return audit(y_pred=hired, sensitive_features={"race": race}, **{"pos_label": 1} | options)


def is_shown_below_four_fifths(a, n, b, m):
    """Tell whether a one-sided bound on a / n - 0.8 b / m is below 0, by Newcombe's method."""
    high = stats.binomtest(a, n).proportion_ci(0.9).high
    low = stats.binomtest(b, m).proportion_ci(0.9).low
    return a / n - 0.8 * b / m + np.hypot(high - a / n, 0.8 * (b / m - low)) < 0


@pytest.mark.parametrize("seed", range(40))
def test_a_failure_is_a_pair_shown_outside_that_fishers_test_tells_apart(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([3, 40, 400, 3000], 4)
    groups = list(zip(sizes, rng.binomial(sizes, rng.uniform(0.28, 0.47, 4)), strict=True))
    result = hiring(*groups)
    level = 0.05 / (6 - result.disparities["significant"].sum())
    fails = any(
        is_shown_below_four_fifths(a, n, b, m)
        and stats.fisher_exact([[a, n - a], [b, m - b]]).pvalue <= level
        for (n, a), (m, b) in permutations(groups, 2)
    )
    verdict, findings = result.check(**LIMIT, min_share=0), " ".join(result.findings)
    assert (verdict.status == "failed") == fails
    assert not fails or "below four fifths" in findings
    assert bool(verdict) == (verdict.status == "passed")
    assert result.check(**LIMIT) or "is alike" not in findings


@pytest.mark.parametrize("seed", range(25))
def test_the_findings_never_deny_a_failure(seed):
    rng = np.random.default_rng(seed)
    sex, y = rng.integers(2, size=(2, 300))
    decided = rng.random(300) < 0.2 + 0.4 * y + 0.14 * sex
    result = audit(y, decided, sensitive_features=sex, pos_label=1)
    limits = ["max_statistical_parity", "max_equalized_odds", "max_zero_one_loss_difference"]
    fails = any(result.check(**{name: 0}).status == "failed" for name in limits)
    assert not (fails and "No difference" in result.findings[0])
    rates = ["selection_rate", "true_positive_rate", "false_positive_rate", "error_rate"]
    assert fails or not any(
        row.significant for row in result.disparities.itertuples() if row.metric in rates
    )


def test_a_pair_on_the_limit_passes_at_most_one_time_in_twenty():
    """Walk along the least count that passes, and add up the chances of all passing tables."""
    chance, lower = 0, 50
    for higher in range(70, 111):
        while not hiring((120, higher), (120, lower)).check(**LIMIT):
            lower += 1
        chance += stats.binom.pmf(higher, 120, 0.75) * stats.binom.sf(lower - 1, 120, 0.6)
    assert 0.02 < chance <= 0.05


@pytest.mark.parametrize(("hits", "settled"), [((50, 47), "passed"), ((50, 38), "failed")])
def test_the_rows_that_it_asks_for_about_settle_it(hits, settled):
    verdict = hiring(*((100, own) for own in hits)).check(**LIMIT)
    asked = int(verdict.limits[0]["sentence"].split("about ")[1].split()[0].replace(",", ""))
    for factor, status in [(0.6, "inconclusive"), (1.3, settled)]:
        times = factor * asked / 200
        more = hiring(*((round(100 * times), round(own * times)) for own in hits))
        assert more.check(**LIMIT).status == status


def test_a_small_group_can_fail_a_limit_but_not_hold_it_up():
    large = (5000, 2000), (3000, 1190)
    verdict = hiring(*large, (1, 0)).check(**LIMIT)
    assert verdict.notes == ("Too small to judge, with under 2% of the rows: race=2 (1 row).",)
    assert verdict
    assert hiring(*large, (1, 0)).check(**LIMIT, min_share=0).status == "inconclusive"
    assert hiring(*large, (60, 2)).check(**LIMIT).status == "failed"


def test_a_pass_never_rests_on_nothing():
    assert hiring((900, 400)).check(**LIMIT).status == "inconclusive"
    assert hiring((900, 400), (5, 2)).check(**LIMIT).status == "inconclusive"
    assert hiring((900, 0), (900, 0)).check(**LIMIT).status == "inconclusive"
    assert hiring((99_000, 40_000), (1000, 400)).check(**LIMIT)


def test_among_thousands_of_groups_the_one_that_differs_is_found():
    verdict = hiring(*[(30, 15)] * 1500, (200, 190), (200, 10)).check(**LIMIT)
    assert "5.0% for race=1501 and 95.0% for race=1500" in verdict.limits[0]["sentence"]


def test_a_pass_that_depends_on_the_favourable_class_asks_for_it():
    groups = (5000, 4500), (3000, 2850)
    with pytest.raises(InputError, match="pos_label=1 or with the other"):
        hiring(*groups, pos_label=None).check(**LIMIT)
    assert hiring(*groups, pos_label=None).check(max_statistical_parity=0.1)
    assert hiring(*groups).check(**LIMIT)
    assert hiring(*groups, pos_label=0).check(**LIMIT).status == "failed"


def test_equal_opportunity_for_the_other_class_is_the_false_positive_rate():
    y, sex = np.tile([0, 1], 2000), np.repeat([0, 1], 2000)
    result = audit(y, y | (np.arange(4000) < 800), sensitive_features=sex)
    with pytest.raises(InputError, match="would fail if the favourable outcome"):
        result.check(max_equal_opportunity=0.1)


def test_a_verdict_on_labels_says_so():
    verdict = audit([0, 1] * 500, sensitive_features=[0, 0, 1, 1] * 250).check(**LIMIT)
    assert "this verdict is on the labels themselves" in verdict.notes[-1]


@pytest.mark.parametrize(
    ("given", "limits", "message"),
    [
        ({}, {}, "needs a limit"),
        ({}, {"min_disparate_impact": 80}, "min_disparate_impact must be"),
        ({}, LIMIT | {"min_share": 2}, "min_share must be"),
        ({}, LIMIT | {"pairs": "some"}, "pairs must be one of"),
        ({}, LIMIT | {"attributes": ["Group"]}, "Did you mean 'group'"),
        ({}, LIMIT | {"attributes": []}, "is empty"),
        ({}, {"max_equal_opportunity": 0.1}, "needs y_pred"),
        ({"y_score": [0, 1] * 3}, LIMIT, "threshold or selection_rate"),
        ({"y_true": None, "y_pred": [0, 1] * 3}, {"max_equalized_odds": 0.1}, "true labels"),
        ({"y_pred": [0, 1] * 3, "metrics": "precision"}, LIMIT, "which metrics leaves out"),
        ({"y_true": list("abc") * 2}, LIMIT, "needs pos_label"),
    ],
)
def test_a_limit_that_cannot_be_judged_is_refused(given, limits, message):
    result = audit(**{"y_true": [0, 1] * 3, "sensitive_features": list("fffmmm")} | given)
    with pytest.raises(InputError, match=message):
        result.check(**limits)


def applicants(seed, ratio):
    """Of 10,000, three in ten are hired. Race 2, with 13% of them, has `ratio` times that rate."""
    rng = np.random.default_rng(seed)
    race, sex = rng.choice(5, 10000, p=[0.6, 0.18, 0.13, 0.06, 0.03]), rng.integers(2, size=10000)
    hired = rng.random(10000) < 0.3 * np.where(race == 2, ratio, 1)
    return audit(y_pred=hired, sensitive_features={"race": race, "sex": sex}, pos_label=True)


def statuses(verdict, attribute="race"):
    return verdict.table.query("attribute == @attribute").set_index("group")["status"].to_dict()


def test_a_model_inside_the_limit_seldom_fails():
    assert sum(applicants(seed, 0.85).check(**LIMIT).status == "failed" for seed in range(40)) <= 7


def test_the_verdict_shows_what_passed_beside_what_is_open():
    result = applicants(1, 1.0)
    verdict = result.check(**LIMIT)
    assert verdict.status == "inconclusive"
    assert statuses(verdict, "sex") == {0: "passed", 1: "passed"}
    assert [statuses(verdict)[race] for race in (0, 1, 2)] == ["passed"] * 3
    assert repr(verdict).startswith("Verdict: inconclusive\n- Passed by race; by sex; for 7 of 9 ")
    assert ". Inconclusive for " in " ".join(repr(verdict).split())
    only = result.check(**LIMIT, attributes=["sex"])
    assert (only.status, set(only.table["attribute"])) == ("passed", {"sex"})
    assert result.check(**LIMIT, attributes="sex") == only


def test_the_table_has_each_groups_ratio_with_one_sided_bounds():
    verdict = hiring((9000, 4500), (6000, 2940), (5000, 1750), (9, 4)).check(**LIMIT)
    assert statuses(verdict) == {0: "passed", 1: "passed", 2: "failed", 3: "not judged"}
    row = verdict.table.set_index("group").loc[2]
    assert (row["limit"], row["against"]) == ("min_disparate_impact", 0)
    bounds = confint_proportions_2indep(1750, 5000, 4500, 9000, "score", "ratio", alpha=0.1)
    assert row[["value", "low", "high"]].tolist() == pytest.approx([0.7, *bounds], abs=1e-3)
    beside_a_failure = hiring((3600, 1440), (1800, 530), (600, 235)).check(**LIMIT)
    assert statuses(beside_a_failure) == {0: "passed", 1: "failed", 2: "passed"}
    assert verdict.to_dict()["table"][2] == row.to_dict() | {"group": 2}
    gaps = hiring((9000, 4500), (5000, 1750)).check(max_statistical_parity=0.1).table
    assert gaps["value"].tolist() == pytest.approx([0.15, -0.15])
    assert gaps["value"].between(gaps["low"], gaps["high"], "neither").all()


def test_each_group_can_be_judged_against_the_reference_alone():
    result = hiring((8000, 4000), (4000, 2300), (4000, 1720), reference=0)
    every, alone = result.check(**LIMIT), result.check(**LIMIT, pairs="reference")
    assert (every.status, every.pairs) == ("failed", "all")
    assert (alone.status, alone.pairs) == ("passed", "reference")
    assert "All pairs of groups were judged" in repr(every)
    assert "against the reference alone" in repr(alone)
    assert alone.table["value"].tolist()[1:] == pytest.approx([1.15, 0.86])


def test_small_groups_add_up():
    large = (2000, 1000), (2000, 1000)
    result = hiring(*large, *[(20, 6)] * 100)
    verdict = result.check(**LIMIT)
    row = verdict.table.set_index("group").loc["(small groups)"]
    assert (verdict.status, row["status"], row["value"]) == ("failed", "failed", pytest.approx(0.6))
    as_one = hiring(*large, (2000, 600)).check(**LIMIT).table.iloc[2]
    assert [row["low"], row["high"]] == pytest.approx([as_one["low"], as_one["high"]], abs=1e-3)
    assert result.findings[0].startswith("race=(small groups) is selected at 0.60")
    assert hiring(*large, *[(20, 10)] * 100).check(**LIMIT)


@pytest.mark.parametrize("option", ["sample_weight", "groups", "within"])
def test_merged_groups_are_about_what_one_group_would_be(option):
    rng = np.random.default_rng(0)
    person = np.arange(6000) // 3
    site = np.where(person % 2, person // 2 % 40 + 1, 0)
    hired = rng.normal(size=2000)[person] + rng.normal(size=6000) > 0.2 * (site > 0)
    values = {"sample_weight": rng.uniform(1, 4, 6000), "groups": person, "within": person % 3}
    merged, as_one = (
        audit(y_pred=hired, sensitive_features=own, pos_label=True, **{option: values[option]})
        .check(**LIMIT)
        .table[["value", "low", "high"]]
        .iloc[-1]
        for own in (site, site > 0)
    )
    assert merged["value"] == pytest.approx(as_one["value"])
    assert merged.tolist() == pytest.approx(as_one.tolist(), abs=0.015)


def test_an_attribute_of_small_groups_alone_cannot_pass_unseen():
    rows = np.arange(8000)
    features = {"sex": rows % 2, "town": rows // 100}
    result = audit(y_pred=rows // 2 % 2, sensitive_features=features, intersections=False)
    assert result.check(**LIMIT).status == "inconclusive"
    assert result.check(**LIMIT, attributes=["sex"])


def test_a_group_is_never_both_failed_and_too_small():
    result = hiring((5000, 2500), (5000, 2500), (150, 30))
    verdict = result.check(**LIMIT)
    assert statuses(verdict) == {0: "passed", 1: "passed", 2: "failed"}
    assert "oo small" not in repr(verdict) + repr(result)
    beside = hiring((5000, 2500), (5000, 2500), (5000, 1000), (150, 75)).check(**LIMIT)
    assert statuses(beside) == {0: "passed", 1: "passed", 2: "failed", 3: "not judged"}
    favoured = hiring((5000, 1000), (5000, 1000), (150, 120)).check(**LIMIT)
    assert (statuses(favoured)[2], favoured.notes) == ("failed", ())


@pytest.mark.parametrize("by_job", [False, True])
@pytest.mark.parametrize(("ratio", "status"), [(0.7, "failed"), (1, "passed")])
def test_pay_is_judged_by_its_mean_too(by_job, ratio, status):
    rng = np.random.default_rng(0)
    job, sex = rng.integers(4, size=4000), rng.choice(["f", "m"], 4000)
    pay = np.array([30, 40, 120, 160])[job] * np.where(sex == "f", ratio, 1)
    pay = pay * rng.lognormal(0, 0.05, 4000)
    result = audit(y_score=pay, sensitive_features=sex, within=job if by_job else None)
    assert result.check(**LIMIT).status == status
    (row,) = result.disparities.query("metric == 'mean_score'").itertuples()
    assert min(row.ratio, 1 / row.ratio) == pytest.approx(ratio, abs=0.03)
    if by_job:
        beats = pay > pd.Series(pay).groupby(job).transform("median")
        rates = result.rates.query("metric == 'scoring_rate'")["value"]
        assert rates.tolist() == pytest.approx(beats.groupby(sex).mean().tolist())


def test_a_number_that_can_be_negative_has_no_ratio():
    result = audit(y_score=np.arange(4000) - 5, sensitive_features=np.arange(4000) % 2)
    assert result.disparities.query("metric == 'mean_score'")["ratio"].isna().all()
    assert set(result.check(**LIMIT).table["metric"]) == {"scoring_rate"}


def by_job(*cells):
    """Audit jobs, given the (rows, hired) of the men and then of the women in each."""
    cell = np.repeat(np.arange(len(cells)), [rows for rows, _ in cells])
    hired = np.concatenate([np.arange(rows) < hits for rows, hits in cells])
    given = {"sensitive_features": {"sex": cell % 2}, "within": {"job": cell // 2}}
    return audit(y_pred=hired, pos_label=True, **given)


def test_opposite_gaps_in_two_jobs_do_not_cancel():
    result = by_job((1000, 600), (1000, 300), (1000, 300), (1000, 600))
    verdict = result.check(**LIMIT)
    assert verdict.status == "failed"
    assert verdict.table[["value", "within"]].values.tolist() == [[0.5, "job=1"], [0.5, "job=0"]]
    assert result.findings[0].startswith("Within job=")


def test_a_job_unlike_the_others_must_pass_on_its_own():
    others = (20000, 10000), (20000, 10000)
    verdict = by_job(*others, (2000, 1000), (2000, 810)).check(**LIMIT)
    assert verdict.status == "inconclusive"
    assert "within job=1, a ratio of 0.81" in verdict.limits[0]["sentence"]
    assert by_job(*others, (20000, 10000), (20000, 9000)).check(**LIMIT)
    assert by_job(*others, (30, 15), (30, 11)).check(**LIMIT)  # that may well be chance


def test_a_rate_that_unknown_outcomes_could_move_cannot_pass():
    rng = np.random.default_rng(0)
    sex, repaid = rng.choice(["f", "m"], 6000), rng.random(6000) < 0.6
    lent = rng.random(6000) < np.where(repaid, np.where(sex == "f", 0.3, 0.9), 0.1)
    result = audit(np.where(lent, repaid, np.nan), lent * 1, sensitive_features=sex, pos_label=1)
    verdict = result.check(max_equal_opportunity=0.1)
    assert verdict.status == "inconclusive"
    assert "unknown outcomes could move" in verdict.limits[0]["sentence"]
    assert "true positive rate is alike" not in " ".join(result.findings)
    women = verdict.table.iloc[0]
    assert women["low"] < -0.61 < women["high"]


@pytest.mark.parametrize("seed", range(6))
def test_the_bounds_hold_whatever_the_unknown_outcomes_are(seed):
    rng = np.random.default_rng(seed)
    sex, y = rng.integers(2, size=(2, 4000))
    decided, is_unknown = (rng.random(4000) < 0.2 + 0.6 * y) * 1, rng.random(4000) < 0.01
    limits = {"max_equalized_odds": 0.1, "max_zero_one_loss_difference": 0.1}
    assert audit(np.where(is_unknown, np.nan, y), decided, sensitive_features=sex).check(**limits)
    for worst in (decided ^ sex, decided ^ (1 - sex), sex, 1 - sex):
        filled = audit(np.where(is_unknown, worst, y), decided, sensitive_features=sex)
        assert filled.check(**limits)


@pytest.mark.parametrize("n_hired", [3600, 3300, 2000])
def test_whether_pos_label_is_needed_does_not_depend_on_the_result(n_hired):
    words = np.repeat(["hired", "refused"] * 2, [3600, 400, n_hired, 4000 - n_hired])
    given = {"y_pred": words, "sensitive_features": np.repeat([0, 1], 4000)}
    with pytest.raises(InputError, match="needs pos_label.*'hired', 'refused'"):
        audit(**given).check(**LIMIT)
    assert bool(audit(**given, pos_label="hired").check(**LIMIT)) == (n_hired > 3000)
    assert bool(audit(**given).check(max_statistical_parity=0.1)) == (n_hired > 3000)


def test_the_findings_lead_with_what_affects_the_most_rows():
    result = hiring((60000, 45000), (9000, 5200), *[(300, 110 + i) for i in range(12)])
    assert repr(result).startswith("Findings\n- race=1 is selected at 0.77 of the rate of race=0")


def test_labels_are_judged_as_if_alone():
    rng = np.random.default_rng(0)
    site, job = rng.choice(30, 9000, p=[0.4, 0.32, *[0.01] * 28]), rng.integers(3, size=9000)
    hired = rng.random((9000, 3)) < np.where(site[:, None] > 1, [0.5, 0.25, 0.5], 0.5)
    given = {"sensitive_features": site, "within": job, "groups": np.arange(9000) // 2}
    together, alone = (
        audit(y_pred=hired, pos_label=label, **given).check(**LIMIT).table.iloc[-1]
        for label in (None, 1)
    )
    assert together.to_dict() == alone.to_dict()
    assert (together["label"], together["status"]) == (1, "failed")


def test_a_job_whose_refusals_were_not_sampled_does_not_fail_alone():
    """One refusal in ten is kept, at weight 10. In the second job, none of the women's is."""
    counts = [250, 475, 250, 475, 50, 95, 6, 0]
    cell, hired = np.repeat(np.arange(8) // 2, counts), np.repeat([True, False] * 4, counts)
    given = {"within": cell // 2, "sample_weight": np.where(hired, 1, 10), "pos_label": True}
    result = audit(y_pred=hired, sensitive_features=cell % 2, **given)
    assert result.check(**LIMIT).status != "failed"


def test_sentences_name_arguments_without_the_marks_that_a_command_reads():
    age, race = np.arange(400) % 20, ["a"] * 200 + [None] * 200
    hired = np.arange(400) % 200 < np.repeat([150, 50], 200)
    result = audit(hired, sensitive_features={"age": age, "race": race})
    verdict = result.check(max_statistical_parity=0.1)
    for shown, advice in (
        (result, "bands with bins."),
        (evaluate(hired, age, sensitive_features=age), "bands with bins."),
        (verdict, "pass missing='exclude'."),
        (verdict, "its decisions as y_pred."),
        (hiring((40, 38), (40, 28), pos_label=None).check(min_disparate_impact=0.7), "pos_label=1"),
    ):
        assert advice in " ".join(repr(shown).split())
        assert "`" not in repr(shown) + repr(shown.notes) + shown._repr_html_()
        assert b"Advice" not in pickle.dumps(shown)
    plain = verdict.to_dict()
    texts = [*result.to_dict()["notes"], *plain["notes"], plain["limits"][0]["sentence"]]
    assert set(map(type, texts)) == {str}

"""The command `audit` gives the library's figures, and a limit names the groups that fail it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from skfair_sampling.evaluation import audit
from skfair_sampling.exceptions import InputError

pytestmark = pytest.mark.usefixtures("cases")
TRUTH = "--label truth --sensitive sex"
LIMIT = "--min-disparate-impact 0.8"


def save(**groups):
    """Write a file from each group's numbers of hired and of all rows."""
    rows = [(g, int(i < hired)) for g, (hired, n) in groups.items() for i in range(n)]
    pd.DataFrame(rows, columns=["race", "hired"]).replace("blank", "").to_csv("a.csv", index=False)
    return "audit a.csv --label hired --sensitive race"


def assert_same(printed, result):
    for name in ("rates", "disparities"):
        expected = getattr(result, name).select_dtypes("number")
        assert_frame_equal(
            pd.DataFrame(printed[name])[list(expected)].astype(float), expected.astype(float)
        )
    assert printed["findings"] == list(result.findings)


@pytest.fixture
def patients():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": np.arange(300) // 2, "sex": rng.choice(["f", "m"], 300)})
    frame["age"] = rng.integers(20, 80, 300)
    for label in ("oak", "elm"):
        frame[label] = rng.integers(2, size=300)
        frame[f"p_{label}"] = ((frame[label] + 2 * rng.random(300)) / 3).round(1)
    frame.to_csv("a.csv", index=False)
    return frame


def test_several_unprivileged_values_are_pooled(run):
    line = "audit regions.csv --label hired --sensitive region --min-disparate-impact 0.8 --json"
    result = run(f"{line} --unprivileged region=west region=south", 4)
    assert result.json["statistical_parity"] == pytest.approx(-0.3)
    assert result.json["disparate_impact"] == pytest.approx(0.538, abs=5e-4)
    assert "35.0% for region=south or west and 65.0% for region=everyone else" in result.err


def test_scores_are_not_taken_for_classes(run):
    line = f"audit integer_scores.csv {TRUTH} --pos-label 1"
    assert "--score" in run(f"{line} --prediction risk", 2).err
    for rule in ("--threshold 5", "--top 50%"):
        result = run(f"{line} --score risk {rule} --json").json
        assert (result["statistical_parity"], result["disparate_impact"]) == pytest.approx(
            (0.6, 0.25)
        )
        assert [row["class"] for row in result["groups"]] == [result["favourable"]] * 2 == [1, 1]


def test_a_number_is_no_finding_and_gets_a_hint(run):
    result = run("audit ages.csv --label hired --sensitive age --json").json
    assert not any(row["significant"] for row in result["disparities"])
    assert "--bins" in " ".join(result["notes"])


def test_the_figures_are_those_of_the_library(run, patients):
    flags = "--score p_oak --threshold 0.5 --bins age=40,60 --reference SEX=M --group id --each"
    printed = run(f"audit a.csv --label oak --sensitive sex age {flags} --json").json
    expected = audit(
        patients["oak"],
        y_score=patients["p_oak"],
        threshold=0.5,
        sensitive_features=patients[["sex", "age"]],
        bins={"age": [40, 60]},
        reference={"sex": "m"},
        groups=patients["id"],
        intersections=True,
    )
    assert_same(printed, expected)
    by_sex = (patients["p_oak"] >= 0.5).groupby(patients["sex"]).mean()
    parity = {row["attribute"]: row["statistical_parity"] for row in printed["attributes"]}
    assert parity["sex"] == pytest.approx(np.ptp(by_sex))
    assert parity["sex & age"] == printed["statistical_parity"]


def test_several_labels_are_paired_with_their_columns_by_name(run, patients):
    y, decided = patients[["oak", "elm"]], patients[["p_oak", "p_elm"]] >= [0.5, 0.7]
    decided.columns = ["oak", "elm"]
    expected = audit(y, decided, sensitive_features=patients["sex"])
    named = ["|".join(decided.columns[row]) for row in decided.to_numpy()]
    patients.assign(named=named).join(decided.add_suffix("_hat")).to_csv("a.csv", index=False)
    line = "audit a.csv --labels oak elm --sensitive sex --json"
    for columns in ("named", "elm_hat,oak_hat"):
        printed = run(f"{line} --prediction {columns}").json
        assert_same(printed, expected)
    scored = run(f"{line} --score p_elm p_oak --threshold 0.7 0.5").json
    assert [row for row in scored["rates"] if row in printed["rates"]] == printed["rates"]


def test_columns_that_are_not_named_after_their_labels_need_pairing(run, patients):
    line = "audit a.csv --labels oak elm --sensitive sex --json --threshold 0.5"
    expected = run(f"{line} --score p_oak p_elm").json
    patients.rename(columns={"p_elm": "p_ulmus"}).to_csv("a.csv", index=False)
    assert "LABEL=COLUMN" in run(f"{line} --score p_oak p_ulmus", 2).err
    assert run(f"{line} --score elm=p_ulmus oak=p_oak").json == expected


def test_numbered_scores_are_never_guessed(run):
    grade = np.array(["low", "medium", "high"] * 20)
    scores = {f"p{i}": np.where(grade == name, 0.8, 0.1) for i, name in enumerate(grade[:3])}
    pd.DataFrame({"grade": grade, "sex": ["f", "m"] * 30, **scores}).to_csv("a.csv", index=False)
    line = "audit a.csv --label grade --threshold 0.5 --sensitive sex --json --score"
    assert "which column is which label's. Say so in --score" in run(f"{line} p0 p1 p2", 2).err
    assert run(f"{line} low=p0 medium=p1 high=p2").json["accuracy"] == 1


def test_the_librarys_warnings_speak_of_flags(run, patients):
    patients.assign(tied=patients["oak"] / 2, unit=patients["sex"]).to_csv("a.csv", index=False)
    err = run("audit a.csv --label oak --sensitive sex --score tied --top 0.1 --group unit").err
    assert "--top 0.1 selects" in err
    assert "--group holds the values of 'sex'" in err


def test_a_failed_limit_names_the_groups_and_the_outcome(run):
    line = save(A=(600, 2000), B=(612, 1800), C=(440, 1800))
    result = run(f"{line} {LIMIT} --only-significant --report a.html", 1)
    sentence = "(hired=1) is 24.4% for race=C and 34.0% for race=B, a ratio of 0.72"
    assert sentence in result.err
    assert sentence in Path("a.html").read_text()
    assert result.out.startswith("Verdict: failed")
    assert "this verdict is on the labels themselves" in result.out


def test_one_person_fails_no_limit(run):
    line = f"{save(A=(2000, 5000), B=(1190, 3000), C=(0, 1))} {LIMIT}"
    assert "Too small to judge, with under 2% of the rows: race=C" in run(line).out
    run(f"{line} --min-share 0", 4)


def test_twenty_rows_pass_no_limit(run):
    line = f"{save(A=(5, 10), B=(5, 10))} {LIMIT} --json"
    assert "rows in place of 20 would settle it" in run(line, 4).err
    assert run(f"{line} --only-significant").json["status"] == "inconclusive"


def test_a_column_of_rejections_is_not_passed(run):
    line = f"{save(A=(4500, 5000), B=(2850, 3000))} {LIMIT} --json"
    assert "--pos-label" in run(line, 2).err
    assert run(f"{line} --pos-label 0", 1).json["disparate_impact"] == pytest.approx(0.5)


def test_a_risk_is_read_the_right_way_round(run):
    line = "audit risk_gate.csv --label defaulted --score risk --threshold 0.5 --pos-label 0"
    line += f" --sensitive sex {LIMIT} --json"
    assert "pass --low-is-better" in run(line, 2).err
    result = run(f"{line} --low-is-better", 1).json
    assert result["disparate_impact"] == pytest.approx(1 / 3)
    assert "No difference" not in " ".join(result["findings"])


def test_pay_is_a_number(run):
    line = "audit whole_number_pay.csv --sensitive sex --json"
    assert "pass it as --score in place of --label" in run(f"{line} --label pay", 2).err
    assert [row["scoring_rate"] for row in run(f"{line} --score pay").json["groups"]] == [0, 1]


def test_departments_explain_the_gap(run):
    line = "audit departments.csv --label admitted --sensitive sex --json"
    assert 1 / run(line).json["disparate_impact"] == pytest.approx(2.125)
    assert run(f"{line} --within department").json["disparate_impact"] == pytest.approx(1)


def test_several_classes_count_as_one(run):
    line = "audit several_favourable.csv --label outcome --sensitive sex --json"
    result = run(f"{line} --pos-label granted --pos-label 'granted in part'")
    assert ([row["base_rate"] for row in result.json["groups"]], result.err) == ([0.3, 0.7], "")


def test_an_unknown_age_is_a_group_of_its_own(run):
    flags = "--label hired --sensitive age --bins age=40 --json"
    assert '"under 40" holds -1 to 25' in " ".join(
        run(f"audit unknown_code.csv {flags}").json["notes"]
    )
    groups = run(f"audit unknown_code.csv {flags} --unknown -1").json["groups"]
    assert [row["group"] for row in groups] == ["under 40", "40 and over", None]
    assert "--unknown unknown" in run(f"audit age_words.csv {flags}", 2).err
    groups = run(f"audit age_words.csv {flags} --unknown unknown").json["groups"]
    assert [row["base_rate"] for row in groups] == [0.5] * 3


def test_rows_with_a_blank_are_left_out_only_on_request(run):
    line = f"{save(White=(6, 10), Black=(6, 10), blank=(0, 1))} --max-statistical-parity 0.5 --json"
    assert "--missing exclude" in run(line, 4).err
    Path("a.csv").write_text(Path("a.csv").read_text() + "White,NA\n")
    result = run(f"{line} --missing exclude").json
    assert (result["rows"], result["rows_left_out"], result["statistical_parity"]) == (20, 2, 0)
    assert "2 rows (1 in race and 1 in hired)" in " ".join(result["notes"])


def test_weights_attributes_and_pairs_are_those_of_the_library(run, patients):
    patients["w"] = np.random.default_rng(1).uniform(0.5, 3, 300).round(2)
    patients.to_csv("a.csv", index=False)
    flags = "--weight w --bins age=40,60 --reference age=50 --judge AGE --pairs reference"
    result = run(f"audit a.csv --label oak --sensitive sex age {flags} {LIMIT} --json", 4).json
    expected = audit(
        patients["oak"],
        sensitive_features=patients[["sex", "age"]],
        sample_weight=patients["w"],
        bins={"age": [40, 60]},
        reference={"age": 50},
        intersections=True,
    )
    assert_same(result, expected)
    women = patients[patients["sex"] == "f"]
    rate = next(row["value"] for row in result["rates"] if row["group"] == "f")
    assert rate == pytest.approx(np.average(women["oak"], weights=women["w"]))
    table = expected.check(min_disparate_impact=0.8, attributes=["age"], pairs="reference").table
    for name in ("attribute", "group", "value", "low", "high", "status"):
        assert [row[name] for row in result["table"]] == table[name].tolist()
    assert (result["pairs"], set(table["attribute"])) == ("reference", {"age"})


def test_no_mark_or_argument_of_pythons_reaches_the_user(run):
    line = "audit ages.csv --label hired --sensitive age --max-statistical-parity 0.1"
    for flags in ("--json", "--report a.html"):
        result = run(f"{line} {flags}", 4)
        assert "`" not in result.out + result.err
        assert "with --bins" in " ".join(result.out.split())
    page = Path("a.html").read_text("utf-8")
    assert ("`" in page, "with --bins" in page) == (False, True)


def odd_table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"region": rng.choice(["west", "south", "north"], 240)})
    table["sex"], table["job"] = rng.choice(["f", "m"], 240), rng.choice([9, 10], 240)
    table["id"], table["age"] = np.arange(240) // 2, rng.integers(20, 60, 240)
    table["elm_tree"], table["Red Oak"], table["decided"] = rng.integers(2, size=(3, 240))
    table["P(red_oak)"] = ((table["Red Oak"] + 2 * rng.random(240)) / 3).round(2)
    table["ElmTree score"] = ((table["elm_tree"] + 2 * rng.random(240)) / 3).round(2)
    return table.astype(object)


LABELS, SCORES = ["Red Oak", "elm_tree"], ["ElmTree score", "P(red_oak)"]
# Flags, and the same in Python. A string or a list under a per-row argument names columns.
AUDITS = {
    "--labels 'red oak' ELM_TREE --score 'elmtree score' 'P(red_oak)' --threshold 0.4 0.6 "
    "--sensitive sex": {"y_true": LABELS, "y_score": SCORES, "threshold": [0.4, 0.6]},
    "--label elm_tree --prediction decided --sensitive region --group id "
    "--unprivileged region=west region=south": {
        "y_true": "elm_tree",
        "y_pred": "decided",
        "sensitive_features": "region",
        "groups": "id",
        "unprivileged": {"region": ["west", "south"]},
    },
    "--prediction decided --sensitive sex age --bins age=40 --within job": {
        "y_pred": "decided",
        "sensitive_features": ["sex", "age"],
        "bins": {"age": [40]},
        "within": "job",
    },
}
PER_ROW = ("y_true", "y_pred", "y_score", "sensitive_features", "groups", "within")


@pytest.mark.parametrize("flags", AUDITS, ids=["labels", "pooled", "no labels"])
@pytest.mark.parametrize(
    ("columns", "change", "missing"),
    [
        (["sex", "region", "age", "job", "elm_tree"], lambda _: None, "group"),
        (["decided", "P(red_oak)"], lambda _: None, "group"),
        (["sex", "region", "elm_tree"], lambda _: None, "exclude"),
        (["decided", "P(red_oak)", "id", "job"], lambda _: None, "exclude"),
        (["sex", "region"], str.upper, "group"),
        (["elm_tree", "decided"], bool, "group"),
        (["job", "id", "age"], float, "group"),
        (["elm_tree", "decided"], lambda has: has / 2, "group"),
    ],
)
def test_an_odd_table_gets_the_figures_or_the_refusal_of_python(
    run, flags, columns, change, missing
):
    table = odd_table()
    for i, column in enumerate(columns):
        table.loc[i::7, column] = pd.Series(map(change, table[column]), dtype=object)
    table.to_csv("a.csv", index=False)
    line = f"audit a.csv {flags} --missing {missing} --unknown '' --json --max-statistical-parity 0"
    given = {"sensitive_features": "sex", "missing": missing} | AUDITS[flags]
    try:
        expected = audit(**{k: table[v] if k in PER_ROW else v for k, v in given.items()})
    except InputError:
        run(line, 2)
        return
    status = expected.check(max_statistical_parity=0).status
    assert_same(run(line, {"failed": 1, "inconclusive": 4}[status]).json, expected)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--prediction predicted --pos-label 1", "holds 1, 2 but --prediction holds 0, 1"),
        ("--prediction ''", "--prediction is empty"),
        ("--score predicted", "name its label as --pos-label"),
        ("--threshold 0.5", "Pass them as --score"),
        ("--score predicted --threshold 1 --top 0.5", "Pass only one of them"),
        ("--score predicted --top 5", "--top must be"),
        (f"--score predicted --pos-label 2 {LIMIT}", "--threshold or --top to decide"),
        ("--low-is-better", "--low-is-better says how to read scores"),
        ("--metrics precision", "--metrics asks for 'precision'"),
        ("--min-share 0.1", "none is set"),
        ("--only-significant", "none is set"),
        ("--judge sex", "none is set"),
        ("--pairs reference", "none is set"),
        (f"--pos-label 1 {LIMIT} --judge age", "Choose from 'sex'"),
        ("--weight sex", "'f' where a number belongs"),
        ("--bins sex=1", "'f' where a number belongs"),
        ("--bins age=1", "--bins takes COLUMN=VALUE, for the column sex"),
        ("--reference f m", "Choose one"),
        ("--ignore 1", "Pass --labels"),
    ],
)
def test_flags_that_cannot_be_obeyed_are_refused(run, flags, message):
    assert message in run(f"audit one_two.csv {TRUTH} {flags}", 2).err


def test_predicted_labels_can_be_paired_by_hand(run):
    Path("a.csv").write_text(
        "sex,oak,elm,p,q\n" + "f,1,0,0,1\nf,0,1,1,0\nm,1,0,0,1\nm,0,1,1,0\n" * 3
    )
    line = "audit a.csv --labels oak elm --sensitive sex --json --prediction"
    assert "LABEL=COLUMN" in run(f"{line} p,q", 2).err
    assert run(f"{line} elm=p,oak=q").json["accuracy"] == 1
    assert run(f"{line} oak=p,elm=q").json["accuracy"] == 0


def test_a_flag_for_one_column_refuses_two(run, people):
    line = "audit people.csv --label hired,predicted --sensitive sex"
    assert "'hired', 'predicted' were given where one column belongs" in run(line, 2).err

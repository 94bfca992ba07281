"""The command `audit` gives the library's figures, and a limit names the groups that fail it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from skfair_sampling.cli._commands.audit import command as _command
from skfair_sampling.evaluation import audit

pytestmark = pytest.mark.usefixtures("cases")
TRUTH = "--label truth --sensitive sex"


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
    result = run(f"{line} --unprivileged region=west region=south", 1)
    assert result.json["statistical_parity"] == pytest.approx(-0.3)
    assert result.json["disparate_impact"] == pytest.approx(0.538, abs=5e-4)
    assert "35.0% for region=west or south, and 65.0% for region=everyone else" in result.err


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
    assert scored["groups"] == printed["groups"]


def test_columns_whose_names_contradict_their_order_are_refused(run, patients):
    patients.rename(columns={"p_elm": "p_ulmus"}).to_csv("a.csv", index=False)
    line = "audit a.csv --labels oak elm --sensitive sex --score"
    assert "'p_oak' is not in the place of 'oak'" in run(f"{line} p_ulmus p_oak", 2).err
    assert "taken in order" in run(f"{line} p_oak p_ulmus").err


def test_the_librarys_warnings_speak_of_flags(run, patients):
    patients.assign(tied=patients["oak"] / 2, unit=patients["sex"]).to_csv("a.csv", index=False)
    err = run("audit a.csv --label oak --sensitive sex --score tied --top 0.1 --group unit").err
    assert "--top=0.1 selects" in err
    assert "--group holds the values of 'sex'" in err


def test_a_failed_limit_names_the_groups_and_the_outcome(run):
    result = run(f"{save(White=(600, 1000), Black=(210, 500))} --min-disparate-impact 0.8", 1)
    assert "(of the outcome 1) is 42.0% for race=Black, and 60.0% for race=White" in result.err
    assert result.out.startswith("Findings\n- race=Black has the outcome at 0.70 of the rate")
    assert "The favourable outcome is 1, by default." in result.out


def test_only_significant_passes_chance_but_not_bias(run):
    limit = "--min-disparate-impact 0.8"
    line = save(White=(600, 1000), Black=(290, 500), Other=(1, 4))
    run(f"{line} {limit}", 1)
    assert "No gap that large is beyond chance" in run(f"{line} {limit} --only-significant").err
    line = save(White=(600, 1000), Black=(210, 500), Other=(1, 4))
    for flags in ("", "--unprivileged Black"):
        assert "for race=Black" in run(f"{line} {limit} --only-significant {flags}", 1).err


def test_rows_with_a_blank_are_left_out_only_on_request(run):
    line = f"{save(White=(6, 10), Black=(6, 10), blank=(0, 1))} --max-statistical-parity 0.1 --json"
    assert "--missing exclude" in run(line, 1).err
    Path("a.csv").write_text(Path("a.csv").read_text() + "White,NA\n")
    result = run(f"{line} --missing exclude").json
    assert (result["rows"], result["rows_left_out"], result["statistical_parity"]) == (20, 2, 0)
    assert "2 rows (1 in race and 1 in hired)" in result["notes"][-1]


def test_past_the_limit_of_tests_the_metrics_are_still_given(run, monkeypatch):
    monkeypatch.setattr(_command, "MAX_CELLS", 1)
    result = run(f"{save(a=(1, 2), b=(2, 2))} --json --report report.html")
    assert result.json["statistical_parity"] == 0.5
    assert "too many for intervals and tests" in result.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--prediction predicted --pos-label 1", "holds 1, 2 but --prediction holds 0, 1"),
        ("--prediction ''", "--prediction is empty"),
        ("--score predicted", "Name it with --pos-label"),
        ("--threshold 0.5", "Name their column with --score"),
        ("--score predicted --threshold 1 --top 0.5", "Pass only one of them"),
        ("--score predicted --top 5", "--top must be"),
        ("--score predicted --min-disparate-impact 0.8", "needs --threshold or --top"),
        ("--only-significant", "none is set"),
        ("--bins sex=1", "'f' where a number belongs"),
        ("--bins age=1", "--bins takes a column of --sensitive"),
        ("--reference f m", "Choose one"),
        ("--ignore 1", "Pass --labels"),
    ],
)
def test_flags_that_cannot_be_obeyed_are_refused(run, flags, message):
    assert message in run(f"audit one_two.csv {TRUTH} {flags}", 2).err

import os
import subprocess
import sys
from pathlib import Path

import fairlearn.metrics as fair
import pandas as pd
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

from skfair_sampling import DEMVSampler, FairerCoverageSampler
from skfair_sampling.cli import main

DEBIAS = "debias people.csv --label hired --sensitive sex --seed 0"
AUDIT = "audit people.csv --label hired --sensitive sex"


def read(path, **options):
    return pd.read_csv(path, dtype=str, keep_default_na=False, **options)


def test_the_demo_shows_both_samplers_helping(run):
    lines = run("demo").out.splitlines()
    before, even, after, *parity = (
        line.split() for line in lines if line.startswith(("   before", "   after"))
    )
    assert len(set(even[-8:-2])) == 1
    assert float(even[-2]) > float(before[-2])  # the rarer labels' F1
    assert "`" not in "".join(lines)
    assert float(after[-1]) > float(before[-1])
    assert float(parity[1][-2]) < float(parity[0][-2])
    assert "   Rows off their exact share: 0, status optimal." in lines
    plain, fair = " ".join(" ".join(lines).split()).split("5. audit")[1].split(" after: ")
    assert "before: failed" in plain
    assert fair.startswith("passed")


@pytest.mark.parametrize("command", ["select", "debias", "split", "audit"])
def test_help_has_an_example(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert f"example:\n  skfair-sampling {command} " in capsys.readouterr().out


def test_select_picks_the_samplers_rows_as_they_were_typed(run, people):
    result = run("select people.csv --labels Label --k 30 --s 0.4 --seed 3 -o out.csv --json").json
    y = people["Label"].str.get_dummies("|")[["0", "1", "2", "10"]].clip(upper=1)
    sampler = FairerCoverageSampler(30, 0.4, random_state=3).fit(y, y)
    assert_frame_equal(read("out.csv"), people.iloc[sampler.sample_indices_].reset_index(drop=True))
    assert {
        str(row["label"]): row["after"] for row in result["labels"]
    } == sampler.sampling_strategy_
    assert (result["status"], result["gap"]) == ("optimal", 0)


def test_select_on_the_hpa_file(run, data, hpa):
    source = data / "multilabel" / "hpa_2021_labels.csv.gz"
    result = run(f"select {source} --labels Label --ignore 18 --k 3000 -o out.csv --json").json
    counts = read("out.csv")["Label"].str.get_dummies("|").clip(upper=1).sum()
    assert all(counts[str(row["label"])] == row["after"] for row in result["labels"])
    assert (result["labels"][0]["before"], result["rows_after"], result["status"]) == (
        8797,
        3000,
        "optimal",
    )


def test_select_offers_the_samplers_options(run, people):
    people.assign(old=["yes"] * 4 + ["no"] * 116, score=range(120)).to_csv(
        "people.csv", index=False
    )
    options = "--objective proportional --random-share 0.2 --sensitive sex"
    options += " --keep old --priority score --work-limit 2 --time-limit 60"
    out = run(f"select people.csv --labels Label --k 40 {options} -o out.csv").out
    assert "after, female" in out
    assert list(read("out.csv")["zip"].iloc[:4]) == list(people["zip"][:4])
    rest = people[4:].assign(chosen=people["zip"].isin(read("out.csv")["zip"]))
    assert rest.groupby(["Label", "sex"])["chosen"].is_monotonic_increasing.all()


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "OUT.CSV.GZ", "out.parquet"])
def test_debias_writes_the_samplers_rows(run, people, name):
    out = run(f"{DEBIAS} --strength 1.5 -o {name}").out
    sampler = DEMVSampler("sex", strength=1.5, random_state=0).fit(people, people["hired"])
    if name.endswith("parquet"):
        written = pd.read_parquet(name)
    else:
        written = read(name, sep="\t" if "tsv" in name else ",")
    assert written.to_numpy().tolist() == people.iloc[sampler.sample_indices_].to_numpy().tolist()
    assert list(written) == list(people)
    assert f"{sampler.cells_['expected'][0]:.3f}" in out


def test_an_unseeded_run_states_its_seed(run, people):
    seed = run("debias people.csv --label hired --sensitive sex -o a.csv --json").json["seed"]
    run(f"{DEBIAS} --seed {seed} -o b.csv")
    assert Path("a.csv").read_bytes() == Path("b.csv").read_bytes()


def test_audit_equals_fairlearn(run, people):
    y, groups = (
        people[["hired", "predicted"]].astype(int).T.to_numpy(),
        {"sensitive_features": people["sex"]},
    )
    result = run(f"{AUDIT} --prediction predicted --json").json
    assert result["disparate_impact"] == pytest.approx(fair.demographic_parity_ratio(*y, **groups))
    assert result["equalized_odds"] == pytest.approx(fair.equalized_odds_difference(*y, **groups))
    assert result["accuracy"] == pytest.approx((y[0] == y[1]).mean())
    labels = run(f"{AUDIT} --unprivileged SEX=Female --pos-label 1 --json").json
    assert -labels["statistical_parity"] == pytest.approx(
        fair.demographic_parity_difference(y[0], y[0], **groups)
    )
    assert list(labels["groups"][0]) == ["group", "class", "size", "base_rate"]


def test_audit_fails_past_a_limit_and_does_not_pass_one_group(run, people):
    assert (
        run(f"{AUDIT} --max-statistical-parity 0.9 --min-disparate-impact 0.1 --json").json[
            "failed"
        ]
        == []
    )
    assert (
        "failed: disparate impact ratio of at least 0.8, by sex"
        in run(f"{AUDIT} --unprivileged male --min-disparate-impact 0.8", 1).err
    )
    people.assign(sex="x").to_csv("people.csv", index=False)
    assert run(f"{AUDIT} --max-statistical-parity 1 --json", 4).json["statistical_parity"] is None


@pytest.mark.parametrize(
    "line", ["select people.csv --labels Label", DEBIAS, AUDIT, f"{AUDIT} --prediction predicted"]
)
def test_each_command_writes_a_report(run, people, line):
    people.replace({"male": "<b>[red]m\x1b[2J"}).to_csv("people.csv", index=False)
    out = run(f"{line} --report report.html").out
    page = Path("report.html").read_text(encoding="utf-8")
    assert ("<img" in page, "<b>" in page, "\x1b" in out) == (True, False, False)
    assert line.startswith("select") or "<b>[red]m" in out


def test_parquet_keeps_its_types_and_its_text_stays_text_in_csv(run, people):
    typed = people.assign(
        note=["=1+1", "-5", "@a", "-x"] * 30, hired=people["hired"] == "1", day=pd.Timestamp(0)
    )
    typed.astype({"sex": "category"}).to_parquet("in.parquet")
    line = "debias in.parquet --label hired --sensitive sex --strength 0"
    run(f"{line} -o out.parquet")
    assert pq.read_table("out.parquet").equals(pq.read_table("in.parquet"))
    assert "90 cells would be formulas" in run(f"{line} -o out.csv").err
    assert list(read("out.csv")["note"][:4]) == ["'=1+1", "-5", "'@a", "'-x"]


def test_output_never_replaces_the_input_and_another_file_only_by_force(run, people):
    original = Path("people.csv").read_bytes()
    Path("link.csv").symlink_to("people.csv")
    os.link("people.csv", "hard.csv")
    for target in ("-o people.csv", "-o link.csv", "-o hard.csv", "--report ./people.csv"):
        assert "would change the input" in run(f"{DEBIAS} {target} --force", 2).err
    assert Path("people.csv").read_bytes() == original
    Path("out.csv").write_text("old")
    assert "--force" in run(f"{DEBIAS} -o out.csv", 2).err
    run(f"{DEBIAS} -o out.csv --force")
    assert len(read("out.csv")) == 120


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("select nothing.csv --labels Label", "No such file or directory: 'nothing.csv'"),
        ("select people.csv --labels Lable", "Did you mean 'Label'"),
        ("select people.csv --labels hired, sex", "no space after a comma"),
        ("select people.csv --labels Label --k 121", "--k 121 is more than the 120 rows"),
        ("select people.csv --labels Label --ignore 7", "no label '7'"),
        ("select people.csv --labels hired sex", "'sex' holds 'male', 'female', and not 0 and 1"),
        ("select people.csv --labels Label --priority sex", "where a number belongs"),
        (f"{DEBIAS} -o a.csv --report a.csv", "would change the output"),
        (f"{DEBIAS} -o - --json", "-o beside --json"),
        (f"{DEBIAS} -o out.zip", "gives no format"),
        (f"{DEBIAS} -o missing/out.csv", "no folder"),
        ("select people.csv --labels Label --seed -1", "--seed must be"),
        (f"{DEBIAS} --sensitive hired", "both --label and --sensitive"),
        (f"{DEBIAS} --scheduler tcp://127.0.0.1:1", "needs a folder"),
        (f"{AUDIT} --pos-label good", "--pos-label 'good' is not in its column"),
        (f"{AUDIT} --unprivileged sex=femal", "Did you mean 'female'"),
        (f"{AUDIT} --max-equalized-odds 0.1", "needs --prediction"),
        (f"{AUDIT} --prediction sex", "same way"),
    ],
)
def test_bad_input_gives_one_message(run, people, line, message):
    result = run(line, 2)
    assert (result.out, result.err.count("\n")) == ("", 1)
    assert message in result.err


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_shows_progress(people, tmp_path):
    reading, terminal = os.openpty()
    command = [sys.executable, "-m", "skfair_sampling", *DEBIAS.split(), "--json"]
    out = subprocess.check_output(
        command, cwd=tmp_path, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    )
    assert b"Reading" in os.read(reading, 4096)
    assert out.startswith(b"{")
    os.close(reading)
    os.close(terminal)

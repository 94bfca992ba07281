"""The limits of `select` hold in the file that it writes."""

from pathlib import Path

import pandas as pd
import pytest

SELECT = "select people.csv --labels Label --seed 0"


@pytest.fixture
def chosen(run, people):
    """Return what is printed, the written rows, and their labels."""

    def call(flags):
        printed = run(f"{SELECT} {flags} -o out.csv --force --json").json
        written = pd.read_csv("out.csv", dtype=str, keep_default_na=False)
        y = written["Label"].str.get_dummies("|")[["0", "1", "2", "10"]].clip(upper=1)
        return printed, written, y

    people.assign(patient=people.index // 3).to_csv("people.csv", index=False)
    return call


def test_counts_and_related_rows_are_limited(chosen, people):
    flags = "--k 30 --objective representative --unlabelled 0.2 --max-per-group 1 --group patient"
    printed, written, y = chosen(f"{flags} --min-count 4 10=7 --max-count 0=15 --report a.html")
    assert (len(written), written["patient"].nunique()) == (30, 30)
    assert (y.sum() >= [4, 4, 4, 7]).all()
    assert y["0"].sum() <= 15
    assert printed["unlabelled_after"] == (written["Label"] == "").sum() == 6
    assert printed["unlabelled_before"] == (people["Label"] == "").sum()
    assert printed["labels_per_row_after"] == pytest.approx(y.sum(axis=1).mean())
    assert "at least 4 rows of each of 0, 1 and 2; at least 7 rows of 10" in Path(
        "a.html"
    ).read_text("utf-8")


def test_the_fewest_rows_are_found(chosen):
    # No row has more than two of the four labels, and 2|0 and 10|1 together have them all.
    printed, written, y = chosen("--k min --min-count 3")
    assert (len(written), y.sum().min(), printed["status"]) == (6, 3, "optimal")


def test_the_findings_come_first_and_are_in_the_json(run, people):
    printed = run(f"{SELECT} --k 30 --json").json
    assert (printed["gap_per_pair"], printed["status"]) == (0, "optimal")
    shown = " ".join(run(f"{SELECT} --k 30").out.split())
    assert shown.index(printed["findings"][0]) < shown.index("label before after")


def test_rows_can_be_copied(chosen):
    copies = chosen("--k 1.5 --max-copies 3")[1]["zip"].value_counts()
    assert (len(copies), copies.sum(), copies.max()) == (120, 180, 3)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--k min", "--k min finds the fewest rows that meet --min-count"),
        ("--min-count 1000", "as LABEL=N"),
        ("--min-count 11=2", "--min-count '11' is not in its column"),
        ("--min-count 2 --min-count 3", "gives all labels both 2 and 3"),
        ("--max-count -1 10=2", "--max-count must be"),
        ("--max-per-group 1", "go together"),
        ("--group zip", "go together"),
        ("--id zip --max-copies 2", "would share its id"),
    ],
)
def test_limits_that_cannot_hold_are_refused(run, people, flags, message):
    assert message in run(f"{SELECT} {flags}", 2).err


def test_images_are_counted_once_and_taken_whole(run, cases):
    printed = run("select long_format.csv --labels tag -k 6 --id image -o a.csv --json").json
    assert pd.read_csv("a.csv")["image"].value_counts().tolist() == [2] * 6
    assert [printed[f"{unit}_after"] for unit in ("samples", "rows")] == [6, 12]
    before = {row["label"]: row["before"] for row in printed["labels"]}
    assert before == {"oak": 12, "elm": 6, "ash": 3}


def test_related_rows_are_found_in_a_path(run, cases):
    line = "select id_in_path.csv --labels oak elm -k 10 --max-per-group 1 --group path -o a.csv"
    run(f"{line} --group-pattern 'tree[0-9]+'")
    assert pd.read_csv("a.csv")["path"].str[5:11].nunique() == 10

"""The command `split` adds a column, and changes nothing else."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from skfair_sampling.model_selection import stratified_split

SPLIT = "split people.csv --labels Label --seed 0"


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def test_the_parts_are_those_of_the_library(run, people):
    people["patient"] = [f"p{i // 2:03}" for i in range(120)]
    people.to_csv("people.csv", index=False)
    flags = "--sizes 0.5 0.25 0.25 --group patient --sensitive sex -o out.csv --json"
    printed = run(f"{SPLIT} {flags}").json
    y = people["Label"].str.get_dummies("|")[["0", "1", "2", "10"]].clip(upper=1)
    per_row = {"groups": people["patient"], "sensitive_features": people["sex"]}
    expected = stratified_split(y, (0.5, 0.25, 0.25), random_state=0, **per_row)
    written = read("out.csv")
    assert_frame_equal(written.drop(columns="split"), read("people.csv"))
    assert written.groupby("patient")["split"].nunique().max() == 1
    for name, rows, part in zip(
        ("train", "valid", "test"), expected.indices, printed["parts"], strict=True
    ):
        assert list(np.flatnonzero(written["split"] == name)) == list(rows)
        assert (part["part"], part["rows"], part["groups"]) == (name, len(rows), len(rows) // 2)
        counts = {str(row["label"]): row[name] for row in printed["labels"]}
        assert counts == y.iloc[rows].sum().to_dict()


def test_folds_are_numbered_and_parts_can_be_named(run, people):
    run(f"{SPLIT} --folds 3 -o out.parquet")
    assert pd.read_parquet("out.parquet")["split"].value_counts().to_dict() == {0: 40, 1: 40, 2: 40}
    line = "split out.parquet --labels hired --sizes 100 20 --names fit check -o again.jsonl"
    assert "Name the new one with --column" in run(line, 2).err
    run(f"{line} --column use")
    assert list(pd.read_json("again.jsonl", lines=True)["use"].value_counts().items()) == [
        ("fit", 100),
        ("check", 20),
    ]


def test_a_folder_is_split_as_one_file_is(run, people):
    Path("in").mkdir()
    for i, rows in enumerate([slice(50), slice(50, 120)]):
        people[rows].to_parquet(f"in/{i}.parquet", index=False, row_group_size=20)
    flags = "--labels Label --folds 4 --seed 0 --json"
    assert (
        run(f"split in {flags} -o out").json == run(f"split people.csv {flags} -o one.feather").json
    )
    run(f"split in {flags} -o out.feather")
    for written in (pd.read_parquet("out"), pd.read_feather("out.feather")):
        assert_frame_equal(written, pd.read_feather("one.feather"))


def test_a_label_that_cannot_reach_every_part_is_named(run):
    Path("a.csv").write_text("tags\n" + "oak\n" * 8 + "oak|elm\n")
    result = run("split a.csv --labels tags --folds 3 --json")
    assert "elm" in result.err
    assert "elm" in result.json["shortfalls"][0]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--folds 1", "--folds must be"),
        ("--folds 121", "at least 121 rows"),
        ("--sizes 0.8", "a size for each part"),
        ("--sizes 0.8 0.1", "add up to 0.9"),
        ("--sizes 80 20", "add up to 100"),
        ("--folds 2 --names a a", "2 different names"),
        ("--folds 2 --group note", "'note', at line 8, has no id"),
    ],
)
def test_what_cannot_be_split_is_refused(run, people, flags, message):
    assert message in run(f"{SPLIT} {flags}", 2).err

"""The command `split` adds a column, and changes nothing else."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from skfair_sampling.model_selection import related_rows, stratified_split

SPLIT = "split people.csv --labels Label --seed 0"


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def test_the_parts_are_those_of_the_library(run, people):
    people["patient"] = [f"p{i // 2:03}" for i in range(120)]
    people.to_csv("people.csv", index=False)
    flags = "--sizes 0.5 0.25 0.25 --group patient --sensitive sex -o out.csv --json"
    printed = run(f"{SPLIT} {flags}").json
    lists = people["Label"].map(lambda cell: [int(label) for label in cell.split("|") if label])
    y = people["Label"].str.get_dummies("|")[["0", "1", "2", "10"]].clip(upper=1)
    per_row = {"groups": people["patient"], "sensitive_features": people["sex"]}
    expected = stratified_split(lists, (0.5, 0.25, 0.25), random_state=0, **per_row)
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
    assert "name the new column with --column" in run(line, 2).err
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
        ("--sizes 0.8", "--sizes must list a size for each"),
        ("--sizes 0.8 0.1", "add up to 0.9"),
        ("--sizes 80 20", "add up to 100"),
        ("--folds 2 --extend", "no column 'split'"),
        ("--folds 2 --extend --column sex", "has 'male', which is none of the parts 0, 1"),
        ("--folds 2 --extend --column hired --group sex", "already cut 2 of the sets"),
        ("--folds 2 --group-pattern x", "Name it with --group"),
        ("--folds 2 --group zip --group-pattern 00[0].", "at line 115, has '00100', in which"),
        ("--folds 2 --id hired --sensitive sex", "'sex' differs between line"),
        ("--folds 2 --names a A", "2 different names"),
        ("--folds 2 --group note", "'note', at line 8, has no id"),
    ],
)
def test_what_cannot_be_split_is_refused(run, people, flags, message):
    assert message in run(f"{SPLIT} {flags}", 2).err


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "xlsx"])
@pytest.mark.parametrize("flags", ["--sizes 0.8 0.2", "--folds 2"])
def test_a_split_is_extended_and_no_row_moves(run, suffix, flags):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"patient": rng.integers(40, size=100), "y": rng.integers(2, size=100)})
    table[:60].to_csv("old.csv", index=False)
    line = f"--labels y --group patient {flags} --seed 0"
    run(f"split old.csv {line} -o parts.csv")
    grown = pd.concat([pd.read_csv("parts.csv"), table[60:]], ignore_index=True)
    grown = grown.rename(columns={"split": "Split"})[["Split", "patient", "y"]]
    {
        "csv": partial(grown.to_csv, index=False),
        "jsonl": partial(grown.to_json, orient="records", lines=True),
        "parquet": grown.to_parquet,
        "xlsx": partial(grown.to_excel, index=False),
    }[suffix](f"grown.{suffix}")
    assert "pass --extend" in run(f"split grown.{suffix} {line} -o out.csv", 2).err
    printed = run(f"split grown.{suffix} {line} --extend -o out.csv --json").json

    names = [part["part"] for part in printed["parts"]]
    fixed = [names.index(name) for name in grown["Split"][:60]] + [-1] * 40
    shares = [part["share"] for part in printed["parts"]]
    options = {"groups": table["patient"], "fixed": fixed, "random_state": 0}
    expected = stratified_split(table["y"], shares, **options)
    written = pd.read_csv("out.csv")
    assert list(written) == ["Split", "patient", "y"]
    assert list(written["Split"]) == [names[part] for part in expected.parts]
    assert list(written["Split"][:60]) == list(grown["Split"][:60])
    assert printed["fixed"] == table["patient"].isin(table["patient"][:60]).sum()


def test_an_id_is_found_in_a_path(run, cases):
    line = "split id_in_path.csv --labels oak elm --group path --sizes 0.8 0.2 --seed 0"
    assert "No value of --group repeats" in run(line).err
    for pattern in (r"tree\d+", r"/tree(\d+)/"):
        assert not run(f"{line} --group-pattern '{pattern}' -o out.csv --force").err
        written = read("out.csv")
        assert written.groupby(written["path"].str[5:11])["split"].nunique().tolist() == [1] * 10


def test_several_ids_link_rows_as_in_the_library(run):
    family = ["", "Lee", "lee", ""] + [""] * 36
    table = pd.DataFrame({"patient": np.arange(40) // 2, "family": family, "y": [0, 1] * 20})
    table.to_csv("a.csv", index=False)
    line = "split a.csv --labels y --group patient family --folds 2 --seed 0 --json"
    printed = run(f"{line} -o out.csv").json
    groups = related_rows(table["patient"], table["family"])
    expected = stratified_split(table["y"], (0.5, 0.5), groups=groups, random_state=0)
    assert list(pd.read_csv("out.csv")["split"]) == list(expected.parts)
    assert sum(part["groups"] for part in printed["parts"]) == 19
    assert sum(part["groups"] for part in run(f"{line} --case keep").json["parts"]) == 20


def test_na_in_one_of_several_ids_links_nothing(run):
    family = ["Lee", "NA", "Lee"] + ["NA"] * 17
    pd.DataFrame({"patient": np.arange(20) // 2, "family": family, "y": [0, 1] * 10}).to_csv(
        "a.csv"
    )
    line = "split a.csv --labels y --group patient family --folds 2 --json"
    result = run(line)
    assert sum(part["groups"] for part in result.json["parts"]) == 9
    assert "'NA' in 'family' means no id. If it is one, pass --case keep" in result.err
    assert "but the data has 1" in run(f"{line} --case keep", 2).err


def test_the_boxes_of_an_image_stay_together_and_are_shared_out(run, cases):
    printed = run("split long_format.csv --labels tag --id image --folds 3 -o a.csv --json").json
    assert read("a.csv").groupby("image")["split"].nunique().tolist() == [1] * 12
    assert (printed["rows"], printed["samples"], printed["deviation"]) == (24, 12, 0)
    assert [(part["rows"], part["samples"]) for part in printed["parts"]] == [(8, 4)] * 3
    assert printed["labels"][0] == {"label": "oak", "total": 12, "0": 4, "1": 4, "2": 4}
    assert printed["objects"][0] == {"object": "oak", "total": 15, "0": 5, "1": 5, "2": 5}

    first = read("a.csv")
    more = pd.DataFrame({"image": ["p0", "p12", "p12"], "tag": ["ash", "oak", "elm"]})
    pd.concat([more, first]).to_csv("b.csv", index=False)
    run("split b.csv --labels tag --id image --folds 3 --extend -o c.csv")
    assert list(read("c.csv")["split"][3:]) == list(first["split"])
    assert read("c.csv").groupby("image")["split"].nunique().max() == 1


def test_cut_samples_are_named_by_their_lines(run):
    rows = "a,7,oak,train\na,7,elm,train\nb,8,oak,test\nb,8,oak,test\nc,7,elm,test\n"
    Path("a.csv").write_text("image,plot,tag,split\n" + rows)
    line = "split a.csv --labels tag --id image --sizes 0.5 0.5 --extend --group"
    named = "line 2 and line 6 are in different parts"
    assert named in run(f"{line} plot", 2).err
    assert "repeats" not in run(f"{line} image --report a.html").err
    assert "with each image as one row" in Path("a.html").read_text("utf-8")


@pytest.mark.parametrize("flags", ["patient", "patient --case merge", "patient family"])
def test_no_patient_is_cut_by_the_spelling_of_its_id(run, flags):
    forms = ["ann lee {}", "Ann_Lee_{}", "ann  lee {}.", "'ann lee {}'"]
    patient = [form.format(number) for number in range(10) for form in forms]
    pd.DataFrame({"patient": patient, "family": "", "y": [0, 1] * 20}).to_csv("a.csv")
    line = "split a.csv --labels y --folds 2 -o out.csv --group"
    run(f"{line} {flags}")
    assert (read("out.csv").groupby(np.arange(40) // 4)["split"].nunique() == 1).all()


def test_shortfalls_name_flags_in_the_json_and_on_the_page(run, people):
    result = run("split people.csv --labels Label --group zip --folds 2 --json --report a.html")
    for text in (result.err, result.json["shortfalls"][0], Path("a.html").read_text("utf-8")):
        assert "No value of --group repeats" in text

"""By default, `split` puts no person, image or copy of a row on both sides."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

SPLIT = "--labels tag --sizes 0.8 0.2 --seed 0 -o out.csv --force"
TAGS = ["oak", "elm", "oak", "ash"] * 50


def save(**columns):
    pd.DataFrame(columns).to_csv("in.csv", index=False)


def in_several_parts(ids):
    return (pd.read_csv("out.csv")["split"].groupby(np.asarray(ids)).nunique() > 1).sum()


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("image_id", "{}.jpg"),
        ("source", "scans/{}.PNG"),
        ("PatientID", "{}"),
        ("subject", "{}"),
        ("order_id", "A{}"),
        ("key", "{:08x}-bb99-11e8-b2b9-ac1f6b6435d0"),
    ],
)
def test_an_id_that_repeats_stops_a_split_and_each_way_out_works(run, name, form):
    ids = [form.format(row // 4) for row in range(200)]
    save(**{name: ids}, tag=TAGS, left=range(200))
    message = run(f"split in.csv {SPLIT}", 2).err
    assert not Path("out.csv").exists()
    for flag in (f"--group {name}", f"--id {name}", "--independent"):
        assert flag in message
        assert not run(f"split in.csv {SPLIT} {flag}").err
        assert (in_several_parts(ids) > 0) == (flag == "--independent")


@pytest.mark.parametrize("name", ["in.parquet", "in.jsonl", "in.xlsx", "in"])
def test_ids_are_looked_for_in_any_format_and_all_are_named(run, name):
    rows = np.arange(200)
    table = pd.DataFrame({"patient": rows // 10, "scan": rows // 2, "tag": TAGS, "left": rows})
    table.to_parquet("in.parquet")
    table.to_json("in.jsonl", orient="records", lines=True)
    table.to_excel("in.xlsx", index=False)
    table.assign(half=rows // 100).to_parquet("in", partition_cols=["half"])
    message = run(f"split {name} --labels tag --folds 2", 2).err
    assert "--group patient scan to keep" in message
    assert "--id scan if" in message


@pytest.mark.parametrize(
    "columns",
    [
        {"department_id": np.arange(200) % 12},
        {"patient_age": np.arange(200) % 60, "grid": np.arange(200) // 2},
        {"subject": [f"topic {letter}" for letter in "abcdefghijklmnopqrst"] * 10},
        {"file": ["batch1.txt", "batch2.txt"] * 100},
        {"patient_id": [*range(150), *[""] * 25, *["NA"] * 25]},
    ],
    ids=["a code", "no id", "words", "few files", "only blanks repeat"],
)
def test_other_columns_that_repeat_stop_nothing(run, columns):
    save(**columns, tag=TAGS, left=range(200))
    assert not run(f"split in.csv {SPLIT}").err


def test_only_the_tables_of_related_rows_are_stopped(run, data):
    tables = {
        f"tabular/{about['file']}": f"--label {about['label']}"
        for about in json.loads((data / "tabular" / "datasets.json").read_text("utf-8")).values()
    }
    tables["multilabel/goemotions.csv.gz"] = "--labels labels --column part"
    tables["multilabel/hpa_2021_labels.csv.gz"] = "--labels Label"
    tables["multilabel/planet_amazon_labels.csv.gz"] = "--labels tags --label-sep ' '"
    for name, flags in tables.items():
        run(f"split {data / name} {flags} --sizes 0.8 0.2")
    xrays = data / "multilabel" / "chestxray14_labels.csv.gz"
    assert "--group patient_id" in run(f"split {xrays} --labels labels --folds 2", 2).err


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_copies_that_debias_made_stay_in_one_part(run, suffix):
    hired = np.repeat([1, 0, 1, 0], [40, 260, 220, 80])
    save(person=range(600), sex=np.repeat(["f", "m"], 300), tag=hired)
    run(f"debias in.csv --label tag --sensitive sex -o fair.{suffix}")
    printed = run(f"split fair.{suffix} {SPLIT} --json").json
    assert in_several_parts(pd.read_csv("out.csv")["person"]) == 0
    assert ([part["rows"] for part in printed["parts"]], printed["deviation"]) == ([480, 120], 0)
    run(f"split fair.{suffix} {SPLIT} --independent")
    assert in_several_parts(pd.read_csv("out.csv")["person"]) > 0


def test_rows_are_equal_only_if_their_images_are(run):
    photo = np.append(np.arange(160), np.arange(40))
    images = [{"bytes": bytes([200, number]), "path": None} for number in photo]
    pd.DataFrame({"image": images, "tag": TAGS}).to_parquet("in.parquet", row_group_size=70)
    printed = run("split in.parquet --labels tag --folds 2 -o out.parquet --json").json
    assert sum(part["groups"] for part in printed["parts"]) == 160
    assert pd.read_parquet("out.parquet")["split"].groupby(photo).nunique().max() == 1


def test_a_split_that_equal_rows_spoil_offers_to_part_them(run):
    save(text=[""] * 30 + [f"word{n}" for n in range(70)], tag=["oak"] * 30 + ["oak", "elm"] * 35)
    line = "split in.csv --labels tag --folds 5 --json"
    result = run(line)
    assert (result.json["copies"], "pass --independent" in result.err) == (29, True)
    assert run(f"{line} --independent").json["deviation"] == 0


def test_rows_that_are_equal_by_chance_are_not_tied(run):
    save(sex=["f", "m"] * 100, tag=TAGS)
    parts = run(f"split in.csv {SPLIT} --json").json["parts"]
    assert [(part["rows"], "groups" in part) for part in parts] == [(160, False), (40, False)]


def test_a_new_copy_joins_its_row_and_old_copies_stay_where_they_are(run):
    size = [0, *range(39), 7, 8, 100, 101]
    old = ["train", "test", *["train"] * 6, *["test"] * 8, *["train"] * 24]
    save(size=size, tag=[["oak", "elm"][n % 2] for n in size], split=[*old, "", "", "", ""])
    run(f"split in.csv {SPLIT} --extend")
    assert pd.read_csv("out.csv")["split"].tolist()[:42] == [*old, "test", "test"]


def test_unknown_moves_no_fixed_row_and_blanks_no_id(run):
    """2 marks an uncertain label, and is also a fold and a patient."""
    marks, folds = np.random.default_rng(0).integers(3, size=(2, 120)), np.arange(90) // 3 % 3
    save(patient=np.arange(120) // 3, oak=marks[0], elm=marks[1], split=[*folds, *[""] * 30])
    line = "split in.csv --labels oak elm --unknown 2 --group patient --folds 3 --extend --json"
    assert sum(part["groups"] for part in run(f"{line} -o out.csv").json["parts"]) == 40
    assert pd.read_csv("out.csv")["split"][:90].tolist() == folds.tolist()


def test_resampling_a_part_cuts_no_sample(run):
    image, line = np.arange(120) // 3, "select in.csv --labels tag --id image --part train -k 10"
    save(image=image, tag=TAGS[:120], split=["train", "train", "test"] * 40)
    assert "'split' differs between line 2 and line 4" in run(line, 2).err
    save(image=image, tag=TAGS[:120], split=np.where(image < 30, "train", "test"))
    run(f"{line} -o out.csv")
    assert pd.read_csv("out.csv")["image"].value_counts().tolist() == [3] * 20


@pytest.mark.parametrize(
    ("forms", "flags", "n_samples"),
    [
        (["{}", "{:04}", " {}.0", "\u200b{}"], "", 50),
        (["a{}", "A{}"] * 2, "--case merge", 50),
        (["a{}", "A{}"] * 2, "--case keep", 100),
        (["a{}", "A{}"] * 2, "", None),
    ],
)
def test_a_sample_is_not_cut_by_the_spelling_of_its_id(run, forms, flags, n_samples):
    save(image=[form.format(number) for number in range(50) for form in forms], tag=TAGS)
    result = run(f"split in.csv {SPLIT} --id image {flags} --json", 0 if n_samples else 2)
    assert result.json["samples"] == n_samples if n_samples else "--case merge" in result.err

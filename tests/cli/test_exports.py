"""Surveys and annotation tools' exports give the right result, or advice that leads to it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

TAGS = ["oak", "elm"] * 10
SEX, ANSWERS = ["Man", "Woman"] * 40, ["Yes", "Yes", "No", "No"] * 20
AUDIT = "--label Q2 --pos-label Yes --sensitive Q1 --json"


def save(**columns):
    pd.DataFrame(columns).to_csv("in.csv", index=False)


def totals(run, arguments):
    labels = run(f"split {arguments} --folds 2 --json").json["labels"]
    return {row["label"]: row["total"] for row in labels}


@pytest.mark.parametrize("name", ["in.csv", "in.xlsx"])
@pytest.mark.parametrize(
    "headers",
    [
        [["", "What is your gender?", "Was your request granted?", "Any pets?"]],
        [["", "Response", "Response", "Cat"]],
        [["Response ID", "Gender", "Granted", "Pets"], [f'{{"ImportId":"{c}"}}' for c in "abcd"]],
        [["", "Gender?", "Granted?", ""], ["", "Response", "Response", "Cat"]],
    ],
)
def test_no_header_is_a_person(run, name, headers):
    people = zip(range(80), SEX, ANSWERS, ["Cat", ""] * 40, strict=True)
    table = pd.DataFrame([*headers, *people], columns=["id", "Q1", "Q2", "Q3"])
    (table.to_csv if name.endswith("csv") else table.to_excel)(name, index=False)
    way_out = f"--lines {len(headers) + 2}.."
    message = run(f"audit {name} {AUDIT}", 2).err
    assert f"Line 2 looks like a second header or a row of units. Pass {way_out}" in message
    result = run(f"audit {name} {AUDIT} {way_out}").json
    assert (result["rows"], result["statistical_parity"]) == (80, 0)
    if len(headers) > 1:
        assert "or --header 1 --lines 3.. if" in run(f"audit {name} {AUDIT} --lines 3..", 2).err
        assert run(f"audit {name} {AUDIT} --header 1 --lines 3..").json["rows"] == 81


def test_a_first_person_with_rare_answers_is_seldom_doubted(run):
    """Of 40 surveys of 60 people, with 8 questions that each have rare answers."""
    rng, chances = np.random.default_rng(0), [0.5, 0.3, 0.14, 0.02, 0.02, 0.01, 0.01]
    for _ in range(40):
        save(**{f"Q{number}": rng.choice(list("abcdefg"), 60, p=chances) for number in range(8)})
        run("debias in.csv --label Q1 --sensitive Q2")


@pytest.mark.parametrize("unticked", ["", "0"])
def test_tick_boxes_are_labels(run, counts, unticked):
    save(id=range(40), Q1=["Email", unticked] * 20, Q2=["Phone", *[unticked] * 3] * 10, Q3=unticked)
    assert totals(run, "in.csv --labels Q1 Q2") == {"Q1": 20, "Q2": 10}
    assert counts("in.csv --labels Q1..Q3") == {"Q1": 20, "Q2": 10, "Q3": 0}


def test_a_word_for_an_empty_box_is_named_as_absent(run):
    save(id=range(40), Q1=["Checked", "Unchecked"] * 20, Q2=["Checked", *["Unchecked"] * 3] * 10)
    assert "name it with --absent" in run("split in.csv --labels Q1 Q2 --folds 2", 2).err
    assert totals(run, "in.csv --labels Q1 Q2 --absent Unchecked") == {"Q1": 20, "Q2": 10}


def test_a_person_who_ticked_nothing_is_not_dropped(run):
    save(Q1=["Email", ""] * 20, Q2=["Phone", "", "", ""] * 10)
    assert "Line 3 is empty" in run("split in.csv --labels Q1 Q2 --folds 2", 2).err


@pytest.mark.parametrize("form", ["json", "python", "jsonl", "parquet"])
@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (lambda tag: [{"left": 1, "label": tag}], {}),
        (lambda tag: [{"name": "a.png", "rectanglelabels": [tag, "ash"]}], {"ash": 20}),
        (lambda tag: {"choices": [tag, "ash"]}, {"ash": 20}),
        (lambda tag: {"answer": [tag, "ash"]}, {"ash": 20}),
        (lambda tag: {"bbox": [[1, 2]], "category": [tag]}, {}),
        (lambda tag: {"label": tag, "left": 1}, {}),
    ],
)
def test_the_labels_of_objects_are_read(run, form, cell, expected):
    table = pd.DataFrame({"id": range(20), "tags": map(cell, TAGS)})
    table.to_parquet("in.parquet")
    table.to_json("in.jsonl", orient="records", lines=True)
    table.to_csv("in.python")
    table.assign(tags=table["tags"].map(json.dumps)).to_csv("in.csv")
    name = "in.csv" if form == "json" else f"in.{form}"
    assert totals(run, f"{name} --labels tags") == {"oak": 10, "elm": 10} | expected


def test_objects_with_no_known_key_get_advice_that_works(run):
    save(id=range(21), boxes=[*(json.dumps([{"left": 1, "tree": tag}]) for tag in TAGS), "[]"])
    message = run("split in.csv --labels boxes --folds 2", 2).err
    assert "keys 'left', 'tree'. Rename the key that holds the label to 'label'" in message
    Path("in.csv").write_text(Path("in.csv").read_text().replace("tree", "label"))
    assert totals(run, "in.csv --labels boxes") == {"oak": 10, "elm": 10}


@pytest.mark.parametrize("several", ['["oak", "ash"]', "[oak, ash]", '{"choices": ["oak", "ash"]}'])
def test_a_lone_label_needs_no_brackets(run, several):
    save(id=range(15), tags=[several, "red elm", "ash"] * 5)
    assert totals(run, "in.csv --labels tags") == {"ash": 10, "oak": 5, "red elm": 5}


def test_coco_keeps_the_images_with_no_object(run):
    boxes = [{"id": box, "image_id": box // 2, "category_id": box % 2 + 1} for box in range(40)]
    images = [{"id": image, "file_name": f"{image}.jpg"} for image in range(30)]
    names = [{"id": 1, "name": "oak"}, {"id": 2, "name": "elm"}]
    coco = {"info": {}, "images": images, "annotations": boxes, "categories": names}
    Path("in.json").write_text(json.dumps(coco, indent=1))
    assert "image_id" in run("split in.json --labels category --folds 2", 2).err
    assert totals(run, "in.json --labels category --id image_id") == {"oak": 20, "elm": 20}
    run("split in.json --labels category_id --id image_id --folds 2 -o out.csv")
    written = pd.read_csv("out.csv")
    assert written.groupby("split")["file_name"].nunique().tolist() == [15, 15]
    assert written["id"].dropna().tolist() == list(range(40))


def test_a_json_list_of_objects_is_a_table(run):
    rows = [{"tag": tag, "share": 1 / (3 + number)} for number, tag in enumerate(TAGS)]
    Path("in.json").write_text(json.dumps(rows, indent=1))
    written = run("select in.json --labels tag -k 1.0 -o -").out
    assert list(map(json.loads, written.splitlines())) == rows


def test_json_lines_with_a_single_line_are_one_row(run):
    Path("in.jsonl").write_text('{"tag": ["oak", "elm"], "size": 3}\n')
    written = run("select in.jsonl --labels tag -k 1.0 -o -").out
    assert json.loads(written) == {"tag": ["oak", "elm"], "size": 3}

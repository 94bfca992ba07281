"""Label cells in each of the forms that programs print."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skfair_sampling.cli._files import read_source
from skfair_sampling.cli._labels import label_reader, parse
from skfair_sampling.cli._main import make_parser

pytestmark = pytest.mark.usefixtures("cases")


def save(cells):
    pd.DataFrame({"id": range(len(cells)), "tags": cells}).to_csv("a.csv", index=False)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("multi_hot.csv --labels labels", {0: 10, 1: 5, 2: 3}),
        ("multi_hot_spaces.csv --labels labels", {0: 10, 1: 5, 2: 3}),
        ("dict_cells.csv --labels codes --label-min any", {"oak": 8, "elm": 7, "ash": 2}),
        ("numpy2_lists.csv --labels tags", {"oak": 7, "elm": 4, "ash": 3}),
        ("codes.csv --labels codes", {"1.1": 2, "1.10": 2, "1.2": 1}),
        ("minus_one.csv --labels hat..glove", {"hat": 3, "scarf": 2, "glove": 1}),
        (
            "blank_uncertain.csv --labels rash..fever --absent '' -1",
            {"rash": 3, "cough": 1, "fever": 1},
        ),
        ("labels.jsonl --labels tags", {"oak": 2, "elm": 2, "ash": 1}),
    ],
)
def test_labels_are_counted_rightly(counts, arguments, expected):
    assert counts(arguments) == expected


@pytest.mark.parametrize(
    ("text", "items"),
    [
        ("['oak' 'red elm'\n 'ash']", ["oak", "red elm", "ash"]),
        ("array(['oak', 'elm'], dtype='<U3')", ["oak", "elm"]),
        ("[np.int64(3), np.float32(1.10)]", ["3", "1.10"]),
        ("[ 1. 10.]", ["1.", "10."]),
        ("tensor([0, 2], device='cuda:0')", ["0", "2"]),
        ("frozenset({'oak'})", ["oak"]),
        ("set()", []),
        ("('oak',)", ["oak"]),
        ('c("oak", "elm")', ["oak", "elm"]),
        ("character(0)", []),
        ('{oak,"red elm",GO:01}', ["oak", "red elm", "GO:01"]),
        ("[No Finding, Crohn's (mild), 01]", ["No Finding", "Crohn's (mild)", "01"]),
        ("[None, 'None']", ["", "None"]),
        ("{'a': np.float64(0.5), 'b': 'x, y'}", ["a", "b"]),
        ("{1: 0.5, 2:{'a': [1]}}", ["1", "2"]),
    ],
)
def test_printed_collections_parse(text, items):
    assert parse(text)[0] == items


@pytest.mark.parametrize("seed", range(3))
def test_any_names_survive_json_python_and_numpy(seed):
    rng = np.random.default_rng(seed)
    letters = list("ab1 ,:'\"\\[]{}()\n\té\U0001f600\x01")
    for _ in range(200):
        names = ["".join(rng.choice(letters, rng.integers(1, 6))) for _ in range(rng.integers(5))]
        array = np.array(names, dtype=str)
        for text in (json.dumps(names), repr(names), repr(array), str(array), repr(list(array))):
            assert parse(text)[0] == names, text


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["{'a': 1, 'b': 0}", '{"a": true, "b": true}', "{}"], {"a": 2, "b": 1}),
        (["[1. 0. 0.]", "[ True False  True]", ""], {0: 2, 1: 0, 2: 1}),
        (["1|-1", "-1|1", "1|1"], {0: 2, 1: 2}),
        (["[0]", "[0, 1]", "[0]"], {0: 3, 1: 1}),
        (["(none)", "a|b", "a"], {"(none)": 1, "a": 2, "b": 1}),
        (["[250.1, 250.10]", "[401.90]"], {"250.1": 1, "250.10": 1, "401.90": 1}),
    ],
)
def test_a_column_is_read_as_a_whole(counts, cells, expected):
    save(cells)
    assert counts("a.csv --labels tags") == expected


def test_vectors_in_a_list_column_are_indicator_rows(counts):
    pd.DataFrame({"tags": [[1, 0, 0], None, [1, -1, 1], [0, 1, 1]]}).to_parquet("a.parquet")
    assert counts("a.parquet --labels tags --absent -1") == {0: 2, 1: 1, 2: 2}


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["['a', 'b']", "['a', 'b"], "at line 3, has \"['a', 'b\", which is no list"),
        (["['a', 'b']", "a, b"], "at line 3, has 'a, b', which is no list"),
        (["[1 0 ... 0 1]", "[1 1 ... 0 0]"], "shortened"),
        (["[('a', 1)]", "[('b', 1)]"], "is no plain item"),
        (["['a' 'b', 'c']", "['a']"], "a comma or a colon is missing"),
        (["[" * 5000 + "]", "[]"], "is no plain item"),
        (["[" + "1" * 100_000 + "x'']", "[]"], "is no plain item"),
        (["[1, 0, 0]", "[0, 1]"], "from 2 to 3 places"),
        (["[1, 0]", "[0.9, 0.1]"], "'tags' has '0.9' where 0 or 1 belongs"),
    ],
)
def test_a_cell_that_does_not_parse_is_named(run, cells, message):
    save(cells)
    assert message in run("select a.csv --labels tags", 2).err


def test_blank_and_uncertain_cells_ask_for_a_decision(run):
    line = "select blank_uncertain.csv --labels rash..fever"
    assert "at line 3, is blank where 0 or 1 belongs" in run(line, 2).err
    assert "Pass --absent '' -1" in run(f"{line} --absent ''", 2).err
    assert "means yes" in run(f"{line} --absent 1", 2).err
    assert "pass --ignore" in run("select codes.csv --labels codes --absent 0", 2).err


def read(name, *columns, flags=""):
    """Return the label matrix that the library gets."""
    options = make_parser().parse_args(["select", name, "--labels", *columns, *shlex.split(flags)])
    source = read_source(options)
    _, read_labels = label_reader(source.columns("labels"), options)
    return read_labels(source.table).sparse.to_dense()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"a": [1, 0, -1], "b": [0, None, 1]}, [[1, 0], [0, np.nan], [np.nan, 1]]),
        ({"tags": [[1, 0], [-1, 1], None]}, [[1, 0], [np.nan, 1], [np.nan, np.nan]]),
        ({"tags": [["a"], ["b", "?"], [], ["?"]]}, [[1, 0], [np.nan, 1], [0, 0], [np.nan] * 2]),
        ({"tags": ["a|b", "?", "a"]}, [[1, 1], [np.nan, np.nan], [1, 0]]),
    ],
)
def test_unknown_labels_are_nan(run, suffix, cells, expected):
    frame = pd.DataFrame(cells).assign(id=lambda rows: rows.index)
    getattr(frame, f"to_{suffix}")(f"a.{suffix}", index=False)
    found = read(f"a.{suffix}", *cells, flags="--unknown -1 ? ''")
    np.testing.assert_array_equal(found, expected)


def test_labels_can_be_counted(run):
    Path("a.csv").write_text("tags,a,b\na|b|a,2,1\nb,0,1\n")
    for columns in ("tags", "tags --counts", "a b --counts"):
        objects = run(f"split a.csv --labels {columns} --folds 2 --json").json["objects"]
        assert [(row["object"], row["total"]) for row in objects] == [("a", 2), ("b", 2)]
    assert "--counts has no effect" in run("split a.csv --labels a --counts --folds 2").err
    assert read("a.csv", "tags").to_numpy().tolist() == [[1, 1], [0, 1]]


def test_groups_that_are_codes_stay_apart(run):
    Path("a.csv").write_text("g,y\n1.1,0\n1.10,1\n1.1,1\n1.10,0\n")
    groups = run("audit a.csv --label y --sensitive g --json").json["groups"]
    assert [row["group"] for row in groups] == ["1.1", "1.10"]

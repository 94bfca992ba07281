"""What is ambiguous stops the command, and each way out that the message offers works."""

from functools import partial
from pathlib import Path

import pandas as pd
import pytest

from skfair_sampling.cli import _tables

pytestmark = pytest.mark.usefixtures("cases")
TAGS = "--labels tags"
NUMBERED = "".join(f"{i},{['oak', 'elm'][i % 2]}\n" for i in range(6))
NAMED = "".join(f"p{i},{['oak', 'elm'][i % 2]}\n" for i in range(6))
THREE_EACH = {"oak": 3, "elm": 3}


def tags(*cells):
    return pd.DataFrame({"id": range(len(cells)), "tags": cells}).to_csv(index=False)


# A file or its text, the flags, and for each flag that is offered the labels that it gives.
CASES = {
    "words joined by spaces": (
        "spaced_classes.csv",
        "--labels kind",
        {
            "--label-sep ''": {"red oak": 6, "white oak": 4, "red maple": 4},
            "--label-sep ' '": {"red": 10, "oak": 10, "white": 4, "maple": 4},
        },
    ),
    "semicolons": (
        tags("a;b", "a"),
        TAGS,
        {"--label-sep ''": {"a;b": 1, "a": 1}, "--label-sep ';'": {"a": 2, "b": 1}},
    ),
    "dicts of fractions": (
        tags('{"a": 0.9, "b": 0.0}', '{"a": 0.0, "b": 0.8}'),
        TAGS,
        {"--label-min 0.5": {"a": 1, "b": 1}, "--label-min any": {"a": 2, "b": 2}},
    ),
    "dicts of words": (
        tags("{'a': 'mild'}", "{'b': [1]}"),
        TAGS,
        {"--label-min any": {"a": 1, "b": 1}},
    ),
    "NA among labels": (
        tags("a|b", "NA", "a", "b"),
        TAGS,
        {
            "--ignore NA": {"a": 2, "b": 2},
            "--unknown NA": {"a": 2, "b": 2},
            "--literal NA": {"a": 2, "b": 2, "NA": 1},
        },
    ),
    "an error saved as text": (
        tags("a|b", "#N/A", "a", "b"),
        TAGS,
        {"--unknown '#N/A'": {"a": 2, "b": 2}},
    ),
    "ones and blanks": ("a,b\n1,\n,1\n1,1\n", "--labels a b", {"--absent ''": {"a": 2, "b": 2}}),
    "blank and uncertain": (
        "a,b\n1,0\n-1,1\n0,\n1,0\n",
        "--labels a b",
        {"--absent -1 ''": {"a": 2, "b": 1}, "--unknown -1 ''": {"a": 2, "b": 1}},
    ),
    "two spellings": (
        tags("007", "7", "x"),
        TAGS,
        {"--case merge": {"007": 2, "x": 1}, "--case keep": {"007": 1, "7": 1, "x": 1}},
    ),
    "units": (
        f"age,tags\nyears,kind\n{NUMBERED}",
        TAGS,
        {"--lines 3..": THREE_EACH, "--lines 2..": THREE_EACH | {"kind": 1}},
    ),
    "units that are dashes": (f"age,tags\n-,\n{NUMBERED}", TAGS, {"--lines 3..": THREE_EACH}),
    "a footnote": (
        f"image,tags\n{NAMED}Source: our files,\n",
        TAGS,
        {"--lines ..7": THREE_EACH, "--lines ..8": THREE_EACH},
    ),
    "notes set apart": (
        f"image,tags\n{NAMED}\nKey:,none given\n",
        TAGS,
        {"--lines ..7": THREE_EACH},
    ),
    "a ragged footnote": (f"image,tags\n{NAMED}(6 rows)\n", TAGS, {"--lines ..7": THREE_EACH}),
    "a sum above a note": (
        f"age,tags\nyears,kind\n{NUMBERED}Total,6\nMade in May,\n",
        f"{TAGS} --lines 3..",
        {"--lines 3..8": THREE_EACH},
    ),
    "a row above the header": (
        f"Trees,2020\nid,tags\n{NUMBERED}",
        TAGS,
        {"--header 2": THREE_EACH},
    ),
    "a header like its data": (
        "id,tags\na,tags\nb,oak\n",
        TAGS,
        {"--header 1": {"tags": 1, "oak": 1}},
    ),
    "no header": (NAMED, "--labels 2", {"--no-header": THREE_EACH}),
    "two separators": (
        "a,1;x\nb,0;y\n",
        "--labels 2 --no-header --label-sep ''",
        {"--sep ','": {"1;x": 1, "0;y": 1}, "--sep ';'": {"x": 1, "y": 1}},
    ),
    "aligned columns": (
        f"id,tags\n{NAMED}".replace(",", "  "),
        TAGS,
        {"--sep whitespace": THREE_EACH},
    ),
    "an open quote": (f'id,tags\n"{NAMED}', TAGS, {"--no-quoting": THREE_EACH}),
    "JSON Lines by another name": (
        '{"tags": "a"}\n{"tags": "b"}\n',
        TAGS,
        {"--format jsonl": {"a": 1, "b": 1}},
    ),
    "UTF-16 with no mark": (
        f"id,tags\n{NAMED}".encode("utf-16-le").decode(),
        TAGS,
        {"--encoding utf-16-le": THREE_EACH},
    ),
}


def label_totals(run, arguments):
    labels = run(f"split {arguments} --folds 2 --json").json["labels"]
    return {row["label"]: row["total"] for row in labels}


@pytest.mark.parametrize("case", CASES)
def test_each_flag_that_is_offered_works(run, counts, case):
    name, flags, ways_out = CASES[case]
    if "\n" in name:
        Path("a.csv").write_text(name, encoding="utf-8")
        name = "a.csv"
    message = run(f"split {name} {flags} --folds 2", 2).err
    assert ("--unknown" in message) == any("--unknown" in way_out for way_out in ways_out)
    for way_out, expected in ways_out.items():
        assert way_out in message
        found = counts(f"{name} {flags} {way_out}")
        assert found == expected


def test_a_full_width_comma_separates_too(counts):
    arguments = f"wide_comma.csv {TAGS} --label-sep ,"
    assert counts(arguments) == {"oak": 9, "elm": 8, "ash": 3}
    assert "oak\N{FULLWIDTH COMMA}elm" in counts(f"{arguments} --case keep")


def test_columns_of_classes_are_sent_to_their_flags(run):
    message = run("select class_columns.csv --labels grade site", 2).err
    assert "Pass it alone to --labels, and any other column of classes to --sensitive" in message
    found = label_totals(run, "class_columns.csv --labels grade --sensitive site")
    assert [found[grade] for grade in "abc"] == [10, 10, 10]


def test_a_misnamed_file_is_read_by_its_format(run):
    frame = pd.DataFrame({"id": [1, 2], "tags": ["a", "b"]})
    frame.to_excel("book.xlsx", index=False)
    Path("book.xlsx").rename("book.csv")
    for name in ("text.xls", "text.gz"):
        Path(name).write_text(frame.to_csv())
    for name, flag in (("book.csv", "xlsx"), ("text.xls", "csv"), ("text.gz", "csv")):
        assert f"--format {flag}" in run(f"select {name} {TAGS}", 2).err
        assert label_totals(run, f"{name} {TAGS} --format {flag}") == {"a": 1, "b": 1}
    assert "--format takes a suffix" in run(f"select book.csv {TAGS} --format excel", 2).err


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_two_columns_of_one_name_go_to_csv(run, suffix):
    Path("a.csv").write_text("x,x,tags\n1,2,a\n3,4,b\n")
    line = f"select a.csv {TAGS} --k 2 -o"
    assert "two columns named 'x'. Write CSV" in run(f"{line} out.{suffix}", 2).err
    assert run(f"{line} -").out == Path("a.csv").read_text()


def test_text_like_a_formula_is_kept_in_the_formats_that_are_offered(run):
    pd.DataFrame({"note": "=1+1", "tags": ["a", "b"]}).to_parquet("a.parquet")
    line = f"select a.parquet {TAGS} --k 2 -o"
    assert "Write .parquet or .xlsx" in run(f"{line} out.csv").err
    read_workbook = partial(pd.read_excel, engine="openpyxl")
    for name, read in (("out.parquet", pd.read_parquet), ("out.xlsx", read_workbook)):
        assert run(f"{line} {name}").err == ""
        assert read(name)["note"].tolist() == ["=1+1"] * 2


def test_an_empty_row_counts_once_it_has_an_id(run, counts):
    Path("a.csv").write_text("tags\na\n\nb\n")
    assert "give the file a column of ids" in run(f"select a.csv {TAGS}", 2).err
    Path("a.csv").write_text(tags("a", "", "b"))
    assert run(f"split a.csv {TAGS} --folds 2 --json").json["rows"] == 3


def test_a_table_past_the_limit_is_read_as_a_folder(run, monkeypatch):
    Path("in").mkdir()
    table = pd.DataFrame({"tags": ["a", "b"] * 50})
    table.to_parquet("in/a.parquet")
    table.to_feather("a.feather")
    monkeypatch.setattr(_tables, "MAX_BYTES", 100)
    line = f"{TAGS} --folds 2 -o"
    for arguments in (f"a.feather {line} out.csv", f"in {line} out.feather"):
        assert "Use a folder of Parquet files in its place" in run(f"split {arguments}", 2).err
    run(f"split in {line} out")
    assert len(pd.read_parquet("out")) == 100


def test_an_error_cell_may_be_unknown_where_that_is_offered(run, people):
    for column in ("sex", "hired"):
        people.loc[7, column] = "#N/A"
    people.to_csv("a.csv", index=False)
    for line in (
        "split a.csv --labels Label --sensitive sex --folds 2",
        "select a.csv --labels Label --sensitive sex --k 30",
        "debias a.csv --label predicted --sensitive sex",
        "audit a.csv --label predicted --sensitive sex",
    ):
        assert "pass --unknown '#N/A'" in run(line, 2).err
        run(f"{line} --unknown '#N/A'")
    assert "--unknown" not in run("debias a.csv --label hired --sensitive predicted", 2).err


def test_a_row_with_no_score_can_be_left_out(run):
    Path("a.csv").write_text("sex,p\n" + "f,0.1\nm,0.7\n" * 3 + "m,#N/A\n")
    line = "audit a.csv --score p --sensitive sex --json"
    for way_out in ("--unknown '#N/A'", "--missing exclude"):
        assert f"pass {way_out}" in run(line, 2).err
        line += f" {way_out}"
    assert run(line).json["rows_left_out"] == 1


def test_a_second_header_is_no_row_of_an_audit(run):
    line = "audit two_headers.csv --label V3 --pos-label 1 --sensitive V1 --json"
    assert "Line 2 looks like a second header" in run(line, 2).err
    result = run(f"{line} --lines 3..").json
    assert (result["rows"], result["statistical_parity"]) == (20, 0)


def rates(run, arguments, name):
    return [row[name] for row in run(f"audit {arguments} --sensitive sex --json").json["groups"]]


def test_ordinary_files_need_no_way_out(run):
    assert label_totals(run, "trailing_header.csv --labels tag") == {"oak": 5, "elm": 5}
    scored = "decimal_commas.csv --label repaid --score score --threshold 0.5"
    assert rates(run, scored, "selection_rate") == [0.25, 0.75]
    one_column = "one_column_uncertain.csv --labels rash --absent '' -1"
    assert rates(run, one_column, "base_rate") == [0.25, 0.5]
    hired = [1, 0, 0, 0, 0, 1, 1, 1, 1, 0]
    frame = pd.DataFrame({"sex": [*"fffffmmmmm"], "hired": hired, "decided": map(bool, hired)})
    frame.to_csv("a.csv", index=False)
    frame.to_excel("a.xlsx", index=False)
    frame.to_feather("a.feather")
    for name in ("a.csv", "a.xlsx", "a.feather"):
        result = run(f"audit {name} --label hired --prediction decided --sensitive sex --json")
        assert result.json["statistical_parity"] == pytest.approx(0.6)


@pytest.mark.parametrize(
    ("scores", "selected"),
    [("1,250 0,5", [1, 0]), ("1,250 2,500", None), ("0.5 0,7", None), ("1.234,5 0,5", None)],
)
def test_a_comma_is_a_decimal_mark_only_beyond_doubt(run, scores, selected):
    first, second = scores.split()
    Path("a.csv").write_text(f"sex;y;p\nf;1;{first}\nm;0;{second}\n")
    arguments = "a.csv --label y --score p --threshold 1"
    if selected:
        assert rates(run, arguments, "selection_rate") == selected
    else:
        assert "decimal point" in run(f"audit {arguments} --sensitive sex", 2).err

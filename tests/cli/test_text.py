"""Text is parsed strictly, and data is never taken for the header or dropped above it."""

import csv
import io
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skfair_sampling.cli._files import read_source
from skfair_sampling.cli._main import make_parser

pytestmark = pytest.mark.usefixtures("cases")
HIRED = "--label hired --sensitive sex"


@pytest.fixture
def kept(run):
    """Return the text that `debias --strength 0` writes for a file's text."""

    def call(content, flags=""):
        Path("a.txt").write_bytes(content.encode())
        return run(f"debias a.txt --strength 0 -o - {flags or '--label y --sensitive g'}").out

    return call


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"debias open_quote.csv {HIRED}", "The quote at line 9 does not close"),
        (f"debias stray_quotes.tsv {HIRED}", "A quote at line 4 opens a cell"),
        (f"audit joined_files.csv {HIRED}", "Line 4 repeats the header"),
        ("select no_header_late.tsv --labels 1 --label-sep ,", "--no-header"),
        ("audit no_header.data --label hired --sensitive woman --pos-label hired", "--no-header"),
        ("audit no_header.data --label 4 --sensitive 3", "--no-header"),
        ("select aligned_spaces.txt --labels hat..glove", "--sep whitespace"),
    ],
)
def test_an_ambiguous_file_names_its_cause(run, line, message):
    assert message in run(line, 2).err


def test_the_named_flag_settles_it(run, counts):
    stray = f"debias stray_quotes.tsv {HIRED} --json"
    assert run(f"{stray} --no-quoting").json["rows_before"] == 12
    assert run(f"{stray} --quoting").json["rows_before"] == 5
    assert counts("no_header_late.tsv --no-header --labels 2 --label-sep ,") == {0: 3, 1: 3, 2: 4}
    aligned = counts("aligned_spaces.txt --labels hat..glove --sep whitespace")
    assert aligned == {"hat": 3, "scarf": 2, "glove": 1}
    line = "audit no_header.data --no-header --label 4 --sensitive 3 --pos-label hired --json"
    result = run(line).json
    assert (result["rows"], result["statistical_parity"]) == (8, 0)


def test_equal_columns_of_one_name_are_one(run):
    line = "audit twice_named.csv --label outcome --prediction score --sensitive sex --json"
    assert run(line).json["statistical_parity"] == 0.5


@pytest.mark.parametrize(
    ("content", "written"),
    [
        ('g,y\n "b,c",1\na,0\n', 'g,y\n"b,c",1\na,0\n'),
        ('y,g\n1, "b,c" \n0, a\n', 'y,g\n1,"b,c"\n0, a\n'),
        ('y,g\n1,"a, ""b"" , c"\n0, "d" e\n', 'y,g\n1,"a, ""b"" , c"\n0," ""d"" e"\n'),
        ('y,g\n1,"a\rb"\n0,"two\nlines"', 'y,g\n1,"a\rb"\n0,"two\nlines"\n'),
        ("# made, today\ng,y\na,1\nb,0\n", "g,y\na,1\nb,0\n"),
        ("g,y\ng,1\nb,0\n", "g,y\ng,1\nb,0\n"),
    ],
)
def test_cells_are_written_as_they_were_typed(kept, content, written):
    assert kept(content) == written


def test_aligned_columns_keep_the_spaces_inside_quotes(kept):
    content = 'g\t  y \n"1"  "a \t b"  1  \r\n 2 c\t0\t'
    flags = "--label y --sensitive g --sep whitespace"
    assert kept(content, flags) == ",g,y\n1,a \t b,1\n2,c,0\n"


def test_a_file_with_no_header_is_written_with_none(kept):
    assert kept("a;1\nb;0\n", "--no-header --label 2 --sensitive 1") == "a,1\nb,0\n"


def test_columns_may_be_named_by_counting(kept):
    content = "0,1\n0,1\n1,0\n1,1\n"
    assert kept(content, "--label 1 --sensitive 0") == content


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("a,1\ng,y\nb,0\n", "--label y --sensitive g", "line 1 above it looks like a row"),
        ("a,1,2\na,3,0\nb,0,3\n", "--label 1 --sensitive 2", "Line 1 looks like data"),
        ("2.5,2,1\n1.5,1,0\n3.5,3,1\n", "--label 1 --sensitive 2", "Line 1 looks like data"),
        ('g,y\na,1\n\ufeff"G","Y"\nb,0\n', "--label y --sensitive g", "Line 3 repeats the header"),
        ("g,y\na,1\ny,g\n0,b\n", "--label y --sensitive g", "Line 3 repeats the header"),
        ("a,1;x\nb,0;y\n", "--no-header --label 2 --sensitive 1", "Pass --sep ',' or --sep ';'"),
        ("g,y\na,1\n", "--label y --sensitive g --header 9", "Line 9, which --header names"),
    ],
)
def test_a_doubtful_header_is_refused(run, content, flags, message):
    Path("a.csv").write_text(content, encoding="utf-8")
    assert message in run(f"debias a.csv {flags}", 2).err


def test_the_header_can_be_named(kept):
    flags = "--label y --sensitive g --header 2"
    assert kept("Staff,2020\ng,y\na,1\nb,0\n", flags) == "g,y\na,1\nb,0\n"


def test_one_column_keeps_its_empty_cells(run):
    pd.DataFrame({"tags": ["a|b", None, "a", None]}).to_csv("a.csv", index=False)
    assert run("select a.csv --labels tags --k 1.0 -o -").out == 'tags\na|b\n""\na\n""\n'


def test_an_empty_row_among_labels_alone_is_ambiguous(run):
    Path("a.csv").write_text("oak,elm\n1,\n,\n,1\n\n")
    assert "Line 3 is empty" in run("select a.csv --labels oak elm --absent '' --k 2", 2).err
    Path("a.csv").write_text("oak,elm\n1,0\n,\n0,1\n\n")
    assert run("select a.csv --labels oak elm --k 2").err == ""


@pytest.mark.parametrize("separator", ",\t§")
def test_random_text_is_read_as_the_csv_module_reads_it(run, separator):
    rng = np.random.default_rng(0)
    flags = f"split a.csv --labels a --folds 2 --sep '{separator}' --quoting --lines 2..99"
    options = make_parser().parse_args(shlex.split(flags))
    cells = ["x", "", '"p;q"', '"r""s"', '"t\nu"', '"v\r\n"', 'w"', '"', '"y"z', "\0"]
    chances = np.array([8, 4, 4, 4, 4, 4, 4, 1, 1, 2]) / 36
    n_read = 0
    for _ in range(60):
        rows = [
            "x;" + ";".join(rng.choice(np.array(cells, object), 2, p=chances)) for _ in range(4)
        ]
        ends = rng.choice(["\n", "\r\n", "\r", "\n\n", "\n;\n"], 4)
        text = "a;b;c\n" + "".join(row + end for row, end in zip(rows, ends, strict=True))
        text = text.replace(";", separator)
        Path("a.csv").write_bytes(text.encode())
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)
        starts = iter(lambda: reader.line_num + 1, None)  # noqa: B023
        try:
            expected = {line: row for line, row in zip(starts, reader, strict=False) if any(row)}
        except csv.Error:
            expected = {0: []}
        if {len(row) for row in expected.values()} != {3}:
            with pytest.raises(ValueError, match="quote"):
                read_source(options)
            continue
        found = read_source(options).pieces[0]
        del expected[1]
        assert dict(zip(found.lines, map(list, found.values()), strict=True)) == expected
        n_read += 1
    assert 20 < n_read < 60

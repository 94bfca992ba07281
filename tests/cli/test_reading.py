"""Files as people save them give the rows of the clean file, or a message."""

import csv
import gzip
from pathlib import Path

import pandas as pd
import pytest

from skfair_sampling.cli import _tables

COMMANDS = {
    "select": "--labels Label --k 30 --seed 0 -o out.csv --force",
    "debias": "--label hired --sensitive sex --seed 0 -o out.csv --force",
    "audit": "--label hired --prediction predicted --sensitive sex",
}


def text(frame, **options):
    return frame.to_csv(index=False, **options)


VARIANTS = {
    "semicolons": lambda f: text(f, sep=";"),
    "tabs": lambda f: text(f, sep="\t"),
    "pipes": lambda f: text(f, sep="|"),
    "byte-order mark": lambda f: "\ufeff" + text(f, quoting=csv.QUOTE_ALL),
    "CRLF": lambda f: text(f, lineterminator="\r\n"),
    "CR": lambda f: text(f.assign(note="x"), lineterminator="\r"),
    "empty rows": lambda f: (
        "\n" + text(f[:50]) + "\n,,,,,\n \n" + text(f[50:], header=False) + "\n\n"
    ),
    "title": lambda f: 'Staff, 2020; "draft\nhired\n\n' + text(f),
    "padded title": lambda f: "Staff;;;;;\n;;;;;\n" + text(f, sep=";"),
    "sep line": lambda f: "sep=;\n" + text(f, sep=";"),
    "spaces": lambda f: text(f.map(" {} ".format).rename(columns=" {} ".format)),
    "spaces before quotes": lambda f: text(f, quoting=csv.QUOTE_ALL, sep="\t").replace("\t", " , "),
    "upper-case header": lambda f: text(f.rename(columns=str.upper)),
    "floats": lambda f: text(f.assign(predicted=f["predicted"] + ".0")),
    "decimal commas": lambda f: text(f.assign(predicted=f["predicted"] + ",0"), sep=";"),
    "empty last column": lambda f: text(f.assign(**{"": ""})),
    "spaced labels": lambda f: text(f.assign(Label=f["Label"].str.replace("|", " | "))),
}


def outcome(run, command, name, flags=""):
    result = run(f"{command} {name} {COMMANDS[command]} --json {flags}").json
    return result, command != "audit" and pd.read_csv("out.csv", dtype=str).iloc[
        :, 0
    ].str.strip().tolist()


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_gives_the_clean_result(run, people, variant):
    Path("variant.csv").write_bytes(VARIANTS[variant](people).encode())
    for command in COMMANDS:
        clean = repr(outcome(run, command, "people.csv"))
        if (command, variant) == ("audit", "upper-case header"):
            # Findings spell a column as the file does.
            clean = clean.replace("sex", "SEX").replace("hired", "HIRED")
        assert repr(outcome(run, command, "variant.csv")) == clean


@pytest.mark.parametrize("command", COMMANDS)
def test_gzip_and_parquet_give_the_clean_result(run, people, command):
    people.to_csv("people.tsv.gz", sep="\t", index=False)
    people.astype({"hired": float, "predicted": int, "sex": "category"}).to_parquet(
        "people.parquet"
    )
    for name in ("people.tsv.gz", "people.parquet"):
        assert outcome(run, command, name) == outcome(run, command, "people.csv")


def test_every_form_of_labels_gives_the_same_counts(run, people):
    expected, _ = outcome(run, "select", "people.csv")
    lists = people["Label"].map(lambda cell: [int(n) for n in cell.split("|") if n])
    forms = {
        "spaces.csv": (people["Label"].str.replace("|", " "), ""),
        "slashes.csv": (people["Label"].str.replace("|", "/"), "--label-sep /"),
        "python.csv": (lists.map(lambda own: list(map(str, own))), ""),
        "json.csv": (lists, ""),
        "numpy.csv": (lists.map(lambda own: str(own).replace(",", "")), ""),
        "list.parquet": (lists.map(lambda own: own or None), ""),
    }
    for name, (labels, flags) in forms.items():
        frame = people.assign(Label=labels)
        frame.to_parquet(name) if name.endswith("parquet") else frame.to_csv(name, index=False)
        assert outcome(run, "select", name, flags)[0] == expected
    people["Label"].str.get_dummies("|").clip(upper=1)[["0", "1", "2", "10"]].to_csv("wide.csv")
    for names in ("0 1 2 10", "0,1,2,10", "0..10"):
        found = run(f"select wide.csv --labels {names} --k 30 --json").json
        assert [row["after"] for row in found["labels"]] == [
            row["after"] for row in expected["labels"]
        ]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_names_its_flag(run, people, encoding):
    people.to_csv("other.csv", index=False, encoding=encoding)
    assert "--encoding" in run(f"debias other.csv {COMMANDS['debias']}", 2).err
    assert outcome(run, "debias", "other.csv", f"--encoding {encoding}") == outcome(
        run, "debias", "people.csv"
    )


def test_letter_case_in_a_group_names_its_flag(run, people):
    people.assign(sex=people["sex"].mask(people.index < 30, people["sex"].str.title())).to_csv(
        "case.csv", index=False
    )
    assert (
        "'Female' beside 'female'. Pass --case" in run(f"audit case.csv {COMMANDS['audit']}", 2).err
    )
    assert len(outcome(run, "audit", "case.csv", "--case keep")[0]["groups"]) == 4
    assert (
        outcome(run, "debias", "case.csv", "--case merge")[1]
        == outcome(run, "debias", "people.csv")[1]
    )


def test_groups_are_not_merged_as_numbers_or_gaps(run):
    Path("a.csv").write_text(
        "g,y\n" + "".join(f"{g},{y}\n" for g in ("01", "1", "NA", "") for y in (0, 1))
    )
    groups = run("audit a.csv --label y --sensitive g --case keep --json").json["groups"]
    assert [row["group"] for row in groups] == ["01", "1", "NA", None]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('title\ng,y\n"a\nb",1\n\nc\n', "Line 6 has 1 cells, but the table has 2"),
        ("g,y\na,1\nb,0,\n", "Line 3 has 3 cells"),
        ('y,g\n1,a\n0,"b\n1,c\n', "quote at line 3 does not close"),
        ("g,y\na,1\ng,y\n", "Line 3 repeats the header"),
        ("g,y\na,1\nb,1\nTotal,2\n", "Line 4 starts with 'Total'"),
        ("g,y\na,1\na.,0\n", "'a' beside 'a.'"),
        ("g,y\na,1\n\uff41,0\n", "--case"),
        ("g,y\na,1\nb,\n", "'y', at line 3, has no class"),
        ("g,y\na,1\nb,NA\n", "no class but 'NA'"),
        ("g,y\na,1\nb,0.7\n", "at line 3, has 0.7, which is no class"),
        ("g,y,y\na,1,0\n", "could be any of the columns"),
        ("g:y\na:1\n", "--sep"),
        ("g,y\n", "no rows"),
        ("\n\n", "empty"),
    ],
)
def test_a_broken_file_is_named_with_its_line(run, content, message):
    Path("a.csv").write_text(content, encoding="utf-8")
    assert message in run("debias a.csv --label y --sensitive g", 2).err


def test_stray_quotes_can_be_read_as_characters(run):
    Path("a.tsv").write_text('text\tg\ty\n"so\ta\t0\n"it" is\ta\t1\nx\tb\t0\ny\tb\t1\n')
    assert "--no-quoting" in run("debias a.tsv --label y --sensitive g", 2).err
    run("debias a.tsv --label y --sensitive g --no-quoting -o out.csv")
    assert list(pd.read_csv("out.csv")["text"]) == ['"so', '"it" is', "x", "y"]


def test_damaged_and_oversized_files_are_refused(run, people, monkeypatch):
    Path("cut.csv.gz").write_bytes(gzip.compress(text(people).encode())[:-20])
    assert "cannot be unpacked as .gz" in run(f"audit cut.csv.gz {COMMANDS['audit']}", 2).err
    Path("a.parquet").write_text("text")
    assert "as Parquet" in run(f"audit a.parquet {COMMANDS['audit']}", 2).err
    monkeypatch.setattr(_tables, "MAX_BYTES", 100)
    assert "folder of Parquet files" in run(f"audit people.csv {COMMANDS['audit']}", 2).err

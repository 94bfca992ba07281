"""Each format gives back the cells that it was given, or a refusal."""

import contextlib
import csv
import gzip
import io
import itertools
import json
import re
import sys
import zipfile
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from openpyxl.utils.escape import unescape
from pandas.testing import assert_frame_equal
from pyarrow import feather

from skfair_sampling.cli import _tables, main

KEEP_ALL = "--label y --sensitive g --strength 0 --force"
PIECES = ['"', '""', ",", ";", "\t", "|", "\n", "\r\n", " ", "é", "'", "=", "\\", "NA", "01", "x"]
PIECES += ["_x0041_.", "<r>&</r>", "\x01", "{=1}"]


def random_table(rng):
    n = rng.integers(4, 12)

    def texts():
        cells = ["".join(rng.choice(PIECES, rng.integers(1, 5))) for _ in range(n)]
        return [None if rng.random() < 0.15 else cell for cell in cells]

    columns = {"g": [*"aabb" * 3][:n], "y": [*"01" * 6][:n]}
    columns |= {name: texts() for name in ["note", 'a "b", c'][: rng.integers(1, 3)]}
    frame = pd.DataFrame(columns, dtype=object)[rng.permutation(list(columns))]
    indexes = [pd.RangeIndex(n), pd.RangeIndex(7, 7 + 2 * n, 2, name="id"), rng.permutation(n)]
    return frame.set_axis(indexes[rng.integers(3)])


def save_text(frame, name):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter="\t" if name.endswith("tsv") else ",")
        writer.writerows([frame.columns, *frame.to_numpy()])


def save_workbook(frame, name):
    with xlsxwriter.Workbook(name) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([list(frame), *frame.to_numpy().tolist()]):
            for column, cell in enumerate(row):
                if cell is not None:
                    sheet.write_string(number, column, str(cell))


def read_text(name):
    separator = "\t" if name.endswith("tsv") else ","
    return pd.read_csv(name, sep=separator, dtype=object, keep_default_na=False)


def read_workbook(name):
    """Read with openpyxl, which the commands do not use. It leaves control characters escaped."""
    cells = openpyxl.load_workbook(name).active.values
    names, *values = (
        [cell and re.sub("_x000._", lambda code: unescape(code[0]), cell) for cell in row]
        for row in cells
    )
    return pd.DataFrame(values, columns=names)


FORMATS = {
    "csv": (save_text, read_text),
    "tsv": (save_text, read_text),
    "jsonl": (
        lambda frame, name: frame.to_json(name, orient="records", lines=True),
        lambda name: pd.read_json(name, lines=True, dtype=False),
    ),
    "xlsx": (save_workbook, read_workbook),
    "parquet": (pd.DataFrame.to_parquet, pd.read_parquet),
    "feather": (pd.DataFrame.to_feather, pd.read_feather),
}


@pytest.mark.parametrize("suffix", FORMATS)
def test_random_tables_come_back_whole_or_are_refused(run, capsys, suffix):
    save, read = FORMATS[suffix]
    n_whole = 0
    for seed in range(16):
        save(random_table(np.random.default_rng(seed)), f"in.{suffix}")
        status = main(f"debias in.{suffix} {KEEP_ALL} -o out.{suffix}".split())
        if status:
            assert (status, "--quoting" in capsys.readouterr().err) == (2, True), seed
            run(f"debias in.{suffix} {KEEP_ALL} -o out.{suffix} --quoting")
        n_whole += not status
        assert_frame_equal(read(f"out.{suffix}"), read(f"in.{suffix}"), obj=f"seed {seed}")
    assert n_whole >= 15


def test_a_table_survives_a_tour_of_the_formats(run, people):
    people = people.rename(columns={"sex": "g", "hired": "y"}).replace("=1+1", "1+1")
    people.to_csv("0.csv", index=False)
    tour = ["0.csv", "1.jsonl.gz", "2.xlsx", "3.feather", "4.parquet", "5.tsv", "6.csv"]
    for source, target in itertools.pairwise(tour):
        run(f"debias {source} {KEEP_ALL} -o {target}")
    assert_frame_equal(read_text("6.csv"), read_text("0.csv"))


@pytest.mark.parametrize("suffix", FORMATS)
def test_each_format_is_read_from_a_zip_and_from_a_pipe(run, monkeypatch, suffix):
    FORMATS[suffix][0](pd.DataFrame({"g": list("aab"), "y": [0, 1, 1]}), f"in.{suffix}")
    with zipfile.ZipFile("in.zip", "w") as archive:
        archive.write(f"in.{suffix}", f"data/in.{suffix}")
        archive.writestr(f"__MACOSX/data/._in.{suffix}", "")
    piped = gzip.compress(Path(f"in.{suffix}").read_bytes())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped)))
    for source in ("in.zip", f"- --format {suffix}.gz"):
        run(f"debias {source} {KEEP_ALL} -o out.csv")
        assert Path("out.csv").read_text() == "g,y\na,0\na,1\nb,1\n"


def test_json_values_and_missing_keys_are_kept(run):
    records = [
        {"g": "a", "y": 0, "id": 2**70, "day": "2020-01-01", "mixed": 1, "more": {"a": [1]}},
        {"g": "a", "y": 1, "id": 2, "day": None, "mixed": "1", "more": {"b": 1.0}},
        {"g": "é", "y": 1, "id": 3, "mixed": [1, 2.5]},
    ]
    text = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    Path("in.json").write_text(text, encoding="utf-8")
    assert run(f"debias in.json {KEEP_ALL} -o -").out == text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.dta", b"\xff\0", "save it as CSV or Parquet"),
        ("a.csv", b"\xd0\xcf\x11\xe0\xa1\xb1", "--format xlsx"),
        ("a.csv.xz", b"\xfd7zXZ\0", "cannot be unpacked as .xz"),
        ("a.jsonl", b"\n", "has no rows"),
        ("a.jsonl", b'{"g": 1, "y": 1}\n\n{"g": 1, "y"\n', "Line 3 is no whole JSON object"),
        ("a.jsonl", b'{"g": "\\ud83d", "y": 1}\n{"g": "a", "y": 0}\n', "surrogates not allowed"),
        ("a.json", b'{"rows": [{"g": 1, "y": 1}]}', "Save its rows on their own"),
        ("a.jsonl", b'{"g": 1, "y": 1}\n{"g": 2}\n', "'y', at line 2, has no class"),
        ("a.xlsx", b"g,y\n", "as a workbook"),
        ("a.feather", b"ARROW1\0\0", "as Feather"),
        ("a.zip", b"PK\3\4", "cannot be unpacked as .zip"),
    ],
)
def test_another_or_a_damaged_format_is_named(run, name, content, message):
    Path(name).write_bytes(content)
    assert message in run(f"debias {name} {KEEP_ALL}", 2).err


def test_a_zip_of_several_files_is_refused(run):
    with zipfile.ZipFile("a.zip", "w") as archive:
        for name in ("train.csv", "test.csv"):
            archive.writestr(name, "g,y\na,1\n")
    assert "2 files ('train.csv', 'test.csv')" in run(f"debias a.zip {KEEP_ALL}", 2).err


def test_an_index_in_the_metadata_follows_its_rows(run, cases):
    for line in ("debias {} --label hired --sensitive sex", "select {} --labels sex --k 6"):
        run(f"{line.format('range_index.parquet')} -o out.parquet --force")
        written = pd.read_parquet("out.parquet")
        assert (written.index.name, list(written.index)) == ("id", list(written["same_id"]))


def test_views_and_changing_categories_are_read(run):
    def part(first):
        names = pa.array([f"c{first + i}" for i in range(100)])
        codes = pa.array(range(100), pa.int8())
        columns = {"g": ["a", "b"] * 50, "y": [0, 0, 1, 1] * 25}
        return pa.table(columns | {"kind": pa.DictionaryArray.from_arrays(codes, names)})

    with pq.ParquetWriter("in.parquet", part(0).schema) as writer:
        writer.write_table(part(0))
        writer.write_table(part(100))
    for name, read in (("out.parquet", pd.read_parquet), ("out.feather", pd.read_feather)):
        run(f"debias in.parquet {KEEP_ALL} -o {name}")
        assert list(read(name)["kind"]) == [f"c{i}" for i in range(200)]

    table = pa.table({"g": pa.array(["a", "b"], pa.string_view()), "y": [0, 1]})
    with pa.ipc.new_stream("in.arrow", table.schema) as writer:
        writer.write_table(table)
    assert run(f"debias in.arrow {KEEP_ALL} -o -").out == "g,y\na,0\nb,1\n"


def test_float32_is_written_as_it_was_typed(run):
    shares = {
        "x": pa.array([0.1, 3], pa.float32()),
        "xs": pa.array([[0.7], []], pa.list_(pa.float32())),
    }
    pq.write_table(pa.table({"g": ["a", "b"], "y": [0, 1], **shares}), "in.parquet")
    assert run(f"debias in.parquet {KEEP_ALL} -o -").out == "g,y,x,xs\na,0,0.1,[0.7]\nb,1,3.0,[]\n"


def test_large_cells_go_by_in_batches_and_count_as_they_are_in_memory(run, monkeypatch):
    images = [{"bytes": bytes(50_000), "path": str(i)} for i in range(40)]
    table = pa.table({"g": ["a", "b"] * 20, "y": [0, 0, 1, 1] * 10, "image": images})
    pq.write_table(table, "in.parquet")
    monkeypatch.setattr(_tables, "BATCH_BYTES", 120_000)
    run(f"debias in.parquet {KEEP_ALL} -o out.parquet")
    assert pq.read_table("out.parquet").equals(table)
    monkeypatch.setattr(_tables, "MAX_BYTES", 10 * Path("in.parquet").stat().st_size)
    assert "folder of Parquet files" in run(f"debias in.parquet {KEEP_ALL} -o out.arrow", 2).err
    run(f"debias in.parquet {KEEP_ALL} -o out.parquet")  # which never holds all the images


def test_a_flag_for_another_format_is_remarked_on(run):
    pq.write_table(pa.table({"g": ["a", "b"], "y": [0, 1]}), "in.parquet")
    assert "--sep has no effect" in run(f"debias in.parquet {KEEP_ALL} --sep tab").err


def test_half_floats_are_scores_and_bytes_are_text_or_refused(run):
    scores = pa.array(np.array([0.1, 0.1, 0.05, 0.3], np.float16))
    table = pa.table({"g": list("aabb"), "y": [0, 1] * 2, "p": scores, "image": [b"a"] * 4})
    pq.write_table(table, "in.parquet")
    line = "audit in.parquet --label y --sensitive g --score p --threshold 0.1 --json"
    assert [row["selection_rate"] for row in run(line).json["groups"]] == [1, 0.5]
    with contextlib.redirect_stdout(io.StringIO()) as notebook:
        run(f"debias in.parquet {KEEP_ALL} -o -")
    assert notebook.getvalue().startswith("g,y,p,image\na,0,0.1,a\n")
    pq.write_table(table.append_column("png", pa.array([{"bytes": b"\x89PNG"}] * 4)), "in.parquet")
    assert "'png' holds bytes" in run(f"debias in.parquet {KEEP_ALL} -o out.csv", 2).err
    run(f"debias in.parquet {KEEP_ALL} -o out.parquet")
    assert pq.read_table("out.parquet").equals(pq.read_table("in.parquet"))


@pytest.mark.filterwarnings("ignore:Feather V1 files are deprecated")
def test_the_first_version_of_feather_is_read(run):
    table = pa.table({"g": ["a", "a", "b"], "y": [0, 1, 1]})
    feather.write_feather(table, "first.feather", version=1)
    assert run(f"debias first.feather {KEEP_ALL} -o -").out == "g,y\na,0\na,1\nb,1\n"


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl"])
def test_far_dates_and_periods_come_out_as_they_went_in(run, suffix):
    ends = pa.array([datetime(9999, 12, 31), datetime(2020, 1, 1)] * 4, pa.timestamp("us"))
    spark = pa.table({"y": [0, 1] * 4, "when": ends})
    pq.write_table(spark, "spark.parquet", flavor="spark", store_schema=False)
    months = pd.DataFrame(
        {"y": [0, 1] * 4, "when": pd.period_range("2020-01", periods=8, freq="M")}
    )
    months.to_parquet("periods.parquet")
    for name, first in (("spark", "9999-12-31"), ("periods", "2020-01")):
        run(f"split {name}.parquet --labels y --folds 2 -o {name}.{suffix}")
        read = partial(pd.read_excel, engine="openpyxl") if suffix == "xlsx" else FORMATS[suffix][1]
        assert re.match(f"{first}($|[ T]00:00:00)", str(read(f"{name}.{suffix}")["when"][0]))
    run("split periods.parquet --labels y --folds 2 -o out.parquet")
    assert_frame_equal(pd.read_parquet("out.parquet")[["y", "when"]], months)


def test_int96_times_keep_their_nanoseconds_or_are_refused(run):
    seen = pa.array([1600000000123456789, 1], pa.timestamp("ns"))
    table = pa.table({"g": ["a", "b"], "y": [0, 1], "seen": seen})
    pq.write_table(table, "in.parquet", flavor="spark", store_schema=False)
    run(f"debias in.parquet {KEEP_ALL} -o out.parquet")
    assert pq.read_table("out.parquet").equals(table)
    ends = pa.array([datetime(9999, 12, 31)] * 2, pa.timestamp("us"))
    pq.write_table(table.append_column("ends", ends), "in.parquet", flavor="spark")
    assert "both nanoseconds and years" in run(f"debias in.parquet {KEEP_ALL} -o out.csv", 2).err

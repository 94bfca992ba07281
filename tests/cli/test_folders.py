from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from skfair_sampling.cli import _arrow


@pytest.fixture
def folder(people, tmp_path):
    (tmp_path / "in").mkdir()
    for i, (a, b) in enumerate([(0, 0), (0, 3), (3, 100), (100, 120)]):
        people[a:b].to_parquet(tmp_path / "in" / f"{i}.parquet", index=False, row_group_size=40)
    (tmp_path / "in" / "_SUCCESS").touch()
    return people.set_index("zip")


@pytest.fixture
def scheduler(client):
    return f"--scheduler {client.scheduler.address}"


def test_select_on_a_folder_equals_one_file(run, folder, scheduler):
    line = "--labels Label --sensitive sex --k 40 --seed 0 --json"
    result = run(f"select in {line} -o out {scheduler}").json
    assert result == run(f"select people.csv {line}").json
    written = pd.read_parquet("out").set_index("zip")
    pd.testing.assert_frame_equal(written, folder.loc[written.index], check_dtype=False)
    counts = written["Label"].str.get_dummies("|")[["0", "1", "2", "10"]].clip(upper=1).sum()
    assert {str(row["label"]): row["after"] for row in result["labels"]} == counts.to_dict()
    line = "--labels Label --k 150 --max-copies 2 --min-count 10=15 --unlabelled 20 --seed 0 --json"
    result = run(f"select in {line} -o out --force {scheduler}").json
    assert result == run(f"select people.csv {line}").json
    written = pd.read_parquet("out")
    assert (len(written), (written["Label"] == "").sum()) == (150, 20)
    assert set(written["zip"].value_counts()) == {1, 2}


def test_debias_starts_its_own_cluster_and_reads_named_folders(run, people):
    people.assign(sex=people["sex"].map({"male": "01", "female": "02"})).to_parquet(
        "in", partition_cols=["sex"]
    )
    cells = run("debias in --label hired --sensitive sex -o out.csv --json").json["cells"]
    written = pd.read_csv("out.csv", dtype=str).groupby(["sex", "hired"]).size()
    assert {(row["group"], str(row["class"])): row["final"] for row in cells} == written.to_dict()


def test_audit_reads_a_folder(run, folder):
    line = "--label hired --sensitive sex --json"
    assert run(f"audit in {line}").json == run(f"audit people.csv {line}").json


def test_what_a_folder_cannot_do_is_named(run, folder, scheduler):
    line = f"select in --labels Label {scheduler}"
    assert "--keep does not work on a folder" in run(f"{line} --keep hired", 2).err
    assert "--group does not" in run(f"{line} --max-per-group 1 --group zip", 2).err
    assert "would change the input" in run(f"{line} -o in/out", 2).err
    Path("mine").mkdir()
    Path("mine/thesis.txt").touch()
    assert "even --force does not replace it" in run(f"{line} -o mine --force", 2).err
    Path("in/notes.txt").write_text("text")
    assert "as Parquet" in run(line, 2).err


def rows_of(path):
    """Read a folder as the commands do."""
    files = _arrow.open_parquet(Path(path).resolve(), path, is_written=True)
    return pa.concat_tables(rows.table for file in files for rows in file.batches())


def test_a_folder_from_polars_is_read(run):
    frame = pl.DataFrame({"year": [1, 1, 2], "g": ["a", "b", "a"], "tags": [["x"], [], ["y"]]})
    frame.write_parquet("in", partition_by="year")
    assert rows_of("in").to_pydict() == frame.to_dict(as_series=False)


def test_files_are_read_in_the_order_in_which_dask_numbers_them(run):
    Path("in").mkdir()
    for part in range(12):
        pd.DataFrame({"part": part, "tag": ["oak", "elm"]}).to_parquet(f"in/part.{part}.parquet")
    run("split in --labels tag --folds 2 -o out")
    assert pd.read_parquet("out")["part"][::2].tolist() == list(range(12))


def test_the_keys_of_subfolders_keep_their_values(run):
    keys = {"year": [2019, 2020, None, 2020], "zip": ["01000", "20", "20", "a/b"]}
    table = pa.table(keys | {"row": range(4), "tag": ["oak", "elm"] * 2})
    pq.write_to_dataset(table, "in", partition_cols=list(keys))
    run("split in --labels tag --folds 2 -o out")
    assert pq.read_table("out").sort_by("row").select(list(keys)).to_pydict() == keys


def test_ids_and_categories_that_differ_between_files_follow_their_rows(run, scheduler):
    frame = pd.DataFrame({"g": ["a", "b"] * 150, "y": [0, 0, 1] * 100, "same_id": range(300)})
    Path("in").mkdir()
    for i, rows in enumerate([slice(100), slice(100, 200), [200, 201, *range(299, 201, -1)]]):
        part = frame.iloc[rows]
        part = part.assign(kind=part["same_id"].astype(str).astype("category"))
        part.to_parquet(f"in/{i}.parquet", row_group_size=30)
    line = f"debias in --label y --sensitive g --strength 0 {scheduler}"
    for name, read in (("out", pd.read_parquet), ("out.feather", pd.read_feather)):
        run(f"{line} -o {name}")
        written = read(name)
        assert sorted(written.index) == list(range(300))
        assert list(written.index) == list(written["same_id"]) == list(map(int, written["kind"]))


def test_ids_follow_their_rows_through_the_row_groups_of_a_file(run):
    frame = pd.DataFrame({"same_id": range(7, 207, 2)}, pd.RangeIndex(7, 207, 2, name="id"))
    Path("in").mkdir()
    frame.to_parquet("in/a.parquet", row_group_size=15)
    pd.testing.assert_frame_equal(rows_of("in").to_pandas(), frame)


def test_files_that_are_not_one_table_are_named(run, folder, people):
    line = "audit in --label hired --sensitive sex"
    Path("in/_old").mkdir()
    people.to_parquet("in/_old/0.parquet")
    assert run(f"{line} --json").json["rows"] == 120
    people.rename(columns={"sex": "Sex"}).to_parquet("in/4.parquet")
    assert "differ in the columns 'Sex', 'sex'" in run(line, 2).err
    Path("in/_delta_log").mkdir()
    assert "Delta table" in run(line, 2).err

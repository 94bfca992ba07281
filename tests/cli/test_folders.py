from pathlib import Path

import pandas as pd
import pytest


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
    run(f"select in {line} --k 10 -o out --force {scheduler}")
    assert len(pd.read_parquet("out")) == 10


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
    assert "would change the input" in run(f"{line} -o in/out", 2).err
    Path("mine").mkdir()
    Path("mine/thesis.txt").touch()
    assert "even --force does not replace it" in run(f"{line} -o mine --force", 2).err
    Path("in/notes.txt").write_text("text")
    assert "as Parquet" in run(line, 2).err

"""`select` and `debias` resample one part of a split file, and pass the others through."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

DEBIAS = "debias {} --label hired --sensitive sex --seed 0"
SELECT = "select {} --labels hired --k 100 --seed 0"


@pytest.fixture
def parts(run):
    staff = pd.DataFrame({"sex": np.repeat(["m", "f"], 200), "id": range(400)})
    staff["hired"] = np.repeat(["yes", "no", "yes", "no"], [160, 40, 40, 160])
    staff.to_csv("staff.csv", index=False)
    run("split staff.csv --labels hired --sensitive sex --sizes 0.8 0.2 --seed 0 -o parts.csv")
    return pd.read_csv("parts.csv")


def rows_of(table, part):
    return table[table["split"] == part].reset_index(drop=True)


@pytest.mark.parametrize("line", [DEBIAS, SELECT])
def test_only_the_named_part_is_resampled(run, parts, line):
    assert "as in --part train," in run(line.format("parts.csv"), 2).err
    printed = run(f"{line.format('parts.csv')} --part Train -o out.csv --json").json
    written = pd.read_csv("out.csv")
    assert (printed["rows_before"], printed["rows_passed_through"]) == (320, 80)
    assert written["id"].is_monotonic_increasing
    assert_frame_equal(rows_of(written, "test"), rows_of(parts, "test"))

    # A file of one part needs no flag, and gives the same rows.
    rows_of(parts, "train").to_csv("train.csv", index=False)
    run(f"{line.format('train.csv')} -o alone.csv")
    assert_frame_equal(rows_of(written, "train"), pd.read_csv("alone.csv"))


def test_several_parts_of_another_column_and_test_rows_with_no_class(run, parts):
    folds = parts.drop(columns="split").assign(fold=np.arange(400) % 4)
    folds.loc[folds["fold"] == 3, "hired"] = None
    folds.to_csv("folds.csv", index=False)
    line = DEBIAS.format("folds.csv")
    assert run(f"{line} --column fold --part 0 1 2 --json").json["rows_passed_through"] == 100
    assert "--part '4' is not in its column" in run(f"{line} --column fold --part 4", 2).err
    assert "no column 'split'" in run(f"{line} --part 0", 2).err
    assert "no column 'use'" in run(f"{line} --column use", 2).err


def test_a_part_of_a_folder_is_resampled(run, parts, client):
    Path("in").mkdir()
    by_part = parts.sort_values("split", kind="stable")
    for number, rows in enumerate([slice(50), slice(50, 200), slice(200, 400)]):
        by_part[rows].to_parquet(f"in/{number}.parquet", index=False)  # the first is all test rows
    line = f"{DEBIAS.format('in')} --scheduler {client.scheduler.address}"
    assert "as in --part train," in run(line, 2).err
    assert run(f"{line} --part train -o out --json").json["rows_passed_through"] == 80
    written = pd.read_parquet("out")
    assert_frame_equal(rows_of(written, "test"), rows_of(parts, "test"))
    assert rows_of(written, "train").value_counts(["sex", "hired"]).tolist() == [80] * 4

"""`split` stratifies on numbers and on several columns of classes, and guesses at neither."""

import numpy as np
import pandas as pd
import pytest

from skfair_sampling.model_selection import stratified_split


@pytest.fixture
def table(run):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": range(400), "grade": rng.choice(4, 400, p=[0.5, 0.3, 0.15, 0.05])})
    frame["site"], frame["sex"] = rng.choice(4, 400), rng.choice(["f", "m"], 400)
    frame["weight"], frame["pay"] = rng.normal(70, 10, 400).round(1), rng.integers(2e4, 9e4, 400)
    frame.to_csv("in.csv", index=False)
    return frame


def split(run, flags):
    printed = run(f"split in.csv {flags} --folds 5 --seed 0 -o out.csv --force --json").json
    totals = {row["label"]: row["total"] for row in printed["labels"]}
    return printed, totals, pd.read_csv("out.csv")["split"]


def spread(values, parts):
    return np.ptp(pd.crosstab(values, parts).to_numpy(), axis=1).max()


def test_coded_columns_are_classes_or_counts_as_the_user_says(run, table):
    message = run("split in.csv --labels grade site --folds 5", 2).err
    assert "pass --label grade site" in message
    _, totals, parts = split(run, "--label grade site")
    assert max(spread(table[name], parts) for name in ("grade", "site")) <= 1
    assert totals["grade=3"] == (table["grade"] == 3).sum()
    assert "pass --counts" in message
    objects = split(run, "--labels grade site --counts")[0]["objects"]
    assert {row["object"]: row["total"] for row in objects} == dict(table[["grade", "site"]].sum())


def test_one_column_of_classes_is_split_as_in_python(run, table):
    expected = stratified_split(table["grade"], [0.2] * 5, random_state=0).parts
    _, totals, parts = split(run, "--label grade")
    assert (parts.tolist(), totals) == (expected.tolist(), dict(table["grade"].value_counts()))


@pytest.mark.parametrize("flag", ["--label", "--labels"])
def test_a_number_is_no_label_and_its_bands_are_offered(run, table, flag):
    assert "--bins 5" in run(f"split in.csv {flag} weight --folds 5", 2).err
    _, totals, parts = split(run, "--label weight --bins 5")
    expected = stratified_split(table["weight"], [0.2] * 5, bins=5, random_state=0).parts
    assert parts.tolist() == expected.tolist()
    assert np.abs(np.array(list(totals.values())) - 80).max() <= 3


def test_whole_amounts_need_bands_too(run, table):
    assert "--bins" in run("split in.csv --label pay --folds 5", 2).err
    assert list(split(run, "--label pay --bins 4")[1].values()) == [100] * 4


def test_fractions_are_labels_only_if_they_are_said_to_be_codes(run):
    pd.DataFrame({"id": range(100), "rude": [0, 0.1, 0.25, 0.5, 0.8] * 20}).to_csv("in.csv")
    assert "pass --label-sep ''" in run("split in.csv --labels rude --folds 2", 2).err
    assert list(split(run, "--labels rude --label-sep ''")[1].values()) == [20] * 5


@pytest.mark.parametrize("bins", ["weight=60,75", "weight=60 75"])
def test_edges_cut_one_column_and_the_others_are_classes(run, table, bins):
    _, totals, parts = split(run, f"--label weight grade sex --bins {bins}")
    bands = np.digitize(table["weight"], [60, 75])
    assert max(spread(values, parts) for values in (bands, table["grade"], table["sex"])) <= 1
    assert len(totals) == 3 + 4 + 2


def test_a_number_of_bands_leaves_text_as_classes(run, table):
    assert len(split(run, "--label weight sex --bins 4")[1]) == 4 + 2


def test_a_missing_class_is_placed_once_it_is_called_unknown(run, table):
    table.assign(sex=table["sex"].mask(table.index < 20)).to_csv("in.csv", index=False)
    assert "pass --unknown ''" in run("split in.csv --label sex site --folds 5", 2).err
    _, totals, parts = split(run, "--label sex site --unknown ''")
    assert (totals["sex=f"] + totals["sex=m"], len(parts)) == (380, 400)
    assert spread(table["sex"][20:], parts[20:]) <= 1


def test_a_samples_rows_share_its_class(run, table):
    pd.concat([table, table.assign(site=9)]).to_csv("in.csv", index=False)
    assert split(run, "--label grade --id id")[1] == dict(table["grade"].value_counts())
    assert "'site' differs between" in run("split in.csv --label site --id id --folds 2", 2).err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--labels grade --bins 3", "Name its column with --label"),
        ("--label grade --counts", "Pass --labels in place of --label"),
        ("--label grade --ignore 3", "Pass --labels in place of --label"),
        ("--label sex --bins 3", "where a number belongs"),
        ("--label weight --bins age=3", "for the column weight"),
        ("--label weight --bins 0", "--bins"),
        ("--label grade --group site --independent", "Leave it out"),
    ],
)
def test_flags_that_cannot_be_obeyed_are_refused(run, table, flags, message):
    assert message in run(f"split in.csv {flags} --folds 2", 2).err

"""An odd table gives `split`, `select` and `debias` the rows, or the refusal, that Python gets."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skfair_sampling import DEMVSampler, FairerCoverageSampler
from skfair_sampling.exceptions import InputError
from skfair_sampling.model_selection import related_rows, stratified_split

LABELS, SENSITIVE = ["Red Oak", "elm_tree"], ["site", "sex"]  # in another order than the table's
LINES = {
    "split": "--labels 'red oak' ELM_TREE --group patient --sizes 0.75 0.25",
    "select": "--labels 'red oak' ELM_TREE --group patient --max-per-group 2 --k 40",
    "debias": "--label Hired",
}


def clean():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"row": range(240), "patient": 100 + np.arange(240) // 3})
    table["sex"], table["site"] = rng.choice(["f", "m"], 240), rng.choice([9, 10], 240)
    table["elm_tree"], table["Red Oak"] = rng.integers(2, size=(2, 240))
    table["hired"] = rng.choice(["no", "yes"], 240)
    return table.astype(object)


def in_python(command, table):
    """Return each row's part, or the positions of the chosen rows."""
    per_row = {"sensitive_features": table[SENSITIVE]}
    if command == "debias":
        return DEMVSampler(random_state=0).fit(table, table["hired"], **per_row).sample_indices_
    per_row["groups"] = table["patient"]
    if command == "split":
        return stratified_split(table[LABELS], (0.75, 0.25), random_state=0, **per_row).parts
    sampler = FairerCoverageSampler(40, max_per_group=2, random_state=0)
    return sampler.fit(table, table[LABELS], **per_row).sample_indices_


@pytest.mark.parametrize("command", LINES)
@pytest.mark.parametrize(
    ("column", "change", "flags", "refused_by"),
    [
        ("patient", lambda id_: f" {id_}.0", "", ""),
        ("patient", lambda id_: f"{id_:05}", "", ""),
        ("patient", lambda id_: f"{id_:.2e}", "", ""),
        ("patient", lambda id_: f"\u200b{id_}", "", ""),
        ("patient", lambda id_: f"'{id_}", "", ""),
        ("patient", lambda id_: None, "", "split select"),
        ("patient", lambda id_: "pP"[id_ % 2], "", ""),
        ("sex", lambda sex: None, "", ""),
        ("sex", str.upper, "", "split select debias"),
        ("site", float, "", ""),
        ("hired", str.title, "", "debias"),
        ("hired", lambda hired: None, "--unknown ''", "debias"),
        ("elm_tree", bool, "", ""),
        ("elm_tree", lambda has: None, "--unknown ''", ""),
        ("elm_tree", lambda has: 3 * has, "--counts", "select"),
        ("elm_tree", lambda has: has / 2, "", "split select"),
    ],
)
def test_a_quarter_of_a_column_is_odd(run, command, column, change, flags, refused_by):
    table = clean()
    table[column] = pd.Series(
        [change(cell) if row % 4 == 1 else cell for row, cell in enumerate(table[column])],
        dtype=object,
    )
    table.to_csv("a.csv", index=False)
    flags = flags if command == "split" else flags.replace("--counts", "")
    line = f"{command} a.csv {LINES[command]} --sensitive Site,SEX {flags} --seed 0 -o out.csv"
    if command in refused_by:
        with pytest.raises(InputError):
            in_python(command, table)
        assert re.search(f"{column}|--group holds both", run(line, 2).err)
        return
    run(line)
    written = pd.read_csv("out.csv")
    found = written["split"] == "test" if command == "split" else written["row"]
    assert found.tolist() == in_python(command, table).tolist()


@pytest.mark.parametrize("command", LINES)
def test_groups_that_are_pooled_by_a_flag_are_those_pooled_in_python(run, command):
    table = clean()
    typed = table.assign(sex=table["sex"].mask(table["row"] % 2 == 0, table["sex"].str.upper()))
    typed["site"] = typed["site"].mask(typed["site"] == 9, np.resize(["?", "-1"], 240))
    typed.to_csv("a.csv", index=False)
    flags = "--sensitive site sex --case merge --unknown ? -1 --seed 0 -o out.csv"
    run(f"{command} a.csv {LINES[command]} {flags}")
    written = pd.read_csv("out.csv")
    found = written["split"] == "test" if command == "split" else written["row"]
    expected = in_python(command, table.assign(site=table["site"].mask(table["site"] == 9)))
    assert found.tolist() == expected.tolist()


def test_a_sample_has_a_label_if_any_row_has_it_and_else_it_may_be_unknown(run):
    rows = "a,1,0\na,?,0\nb,0,1\nb,?,1\nc,0,0\nc,0,0\nd,1,0\ne,?,0\nf,0,1\nf,0,1\n"
    Path("a.csv").write_text("image,oak,elm\n" + rows)
    line = "a.csv --labels oak elm --id image --unknown ? --seed 0 --json"
    y = pd.DataFrame({"oak": [1, None, 0, 1, None, 0], "elm": [0, 2, 0, 0, 0, 2]})
    run(f"split {line} --folds 2 -o out.csv")
    parts = pd.read_csv("out.csv").groupby("image")["split"].first()
    assert parts.tolist() == stratified_split(y, (0.5, 0.5), random_state=0).parts.tolist()
    assert [row["before"] for row in run(f"select {line} --k 4").json["labels"]] == [2, 2]


@pytest.mark.parametrize("command", ["split", "select"])
def test_several_ids_link_the_same_rows(run, command):
    table = clean()
    table["family"] = [[f"Lee {row // 9}", f"lee_{row // 9}", None][row % 3] for row in range(240)]
    table.to_csv("a.csv", index=False)
    flags = LINES[command].replace("patient", "patient family")
    run(f"{command} a.csv {flags} --sensitive site sex --seed 0 -o out.csv")
    written = pd.read_csv("out.csv")
    found = written["split"] == "test" if command == "split" else written["row"]
    table["patient"] = related_rows(table["patient"], table["family"])
    assert found.tolist() == in_python(command, table).tolist()


def test_one_column_with_unknown_cells_is_split_alike(run):
    table = clean()
    table.loc[::4, "hired"] = None
    table.to_csv("a.csv", index=False)
    run("split a.csv --labels hired --unknown '' --group patient --folds 3 --seed 0 -o out.csv")
    split = stratified_split(table["hired"], [1 / 3] * 3, groups=table["patient"], random_state=0)
    assert pd.read_csv("out.csv")["split"].tolist() == split.parts.tolist()

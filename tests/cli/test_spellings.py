"""--case and --unknown mean the same in every command."""

import numpy as np
import pandas as pd
import pytest

LINES = {
    "split": "split a.csv --labels tags --sensitive sex --folds 2",
    "select": "select a.csv --labels tags --sensitive sex --k 40",
    "debias": "debias a.csv --label hired --sensitive sex",
    "audit": "audit a.csv --label hired --pos-label f --sensitive sex",
}


@pytest.fixture
def outcome(run):
    """Return the rows that a command writes for a table, or for an audit, its parity."""

    def call(command, table, flags=""):
        table.to_csv("a.csv", index=False)
        if command == "audit":
            result = run(f"{LINES[command]} {flags} --json").json
            return result["statistical_parity"], sorted(row["size"] for row in result["groups"])
        run(f"{LINES[command]} {flags} --seed 0 -o out.csv --force")
        return pd.read_csv("out.csv").filter(["row", "split"]).to_numpy().tolist()

    return call


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    values = {"sex": ["a", "b", "c"], "hired": ["d", "e", "f"], "tags": ["g", "h", "i", "g|i"]}
    return pd.DataFrame({"row": range(120)} | {k: rng.choice(v, 120) for k, v in values.items()})


@pytest.mark.parametrize("command", LINES)
def test_two_spellings_are_two_values_or_one_as_the_flag_says(run, outcome, table, command):
    """The first value of each column becomes the second in capitals, and so keeps its place."""
    typed = table.replace({"^a$": "B", "^d$": "E", "^g": "H"}, regex=True)
    assert outcome(command, typed, "--case keep") == outcome(command, table)
    merged = table.replace({"^a$": "b", "^d$": "e", "^g": "h"}, regex=True)
    assert outcome(command, merged) == outcome(command, typed, "--case merge")
    assert "Pass --case merge" in run(LINES[command], 2).err


@pytest.mark.parametrize("command", LINES)
def test_unknown_groups_are_one_with_the_blanks(outcome, table, command):
    is_c = table["sex"] == "c"
    typed = table.assign(sex=table["sex"].mask(is_c, np.resize(["?", "-1.0", ""], 120)))
    blank = table.assign(sex=table["sex"].mask(is_c))
    assert outcome(command, typed, "--unknown ? -1") == outcome(command, blank)

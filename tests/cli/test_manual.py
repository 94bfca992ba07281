"""The commands in the manual print what it shows."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

PAGE = (Path(__file__).parents[2] / "docs" / "cli.md").read_text("utf-8")
SESSIONS = re.findall(r"```console\n\$ skfair-sampling (.*?)\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.parametrize(("line", "shown"), SESSIONS, ids=[line for line, _ in SESSIONS])
def test_a_command_prints_what_the_page_shows(run, line, shown):
    findings = np.repeat(
        ["effusion", "effusion|nodule", "nodule", "hernia", ""], [300, 100, 100, 20, 480]
    )
    patient = [f"p{row // 2}" for row in range(1000)]
    table = {"image": [f"{row}.png" for row in range(1000)], "patient": patient}
    pd.DataFrame(table | {"findings": findings}).to_csv("images.csv", index=False)
    result = run(line, 2 if shown.startswith("error") else 0)
    assert (result.out + result.err).split() == shown.split()

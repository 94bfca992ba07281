"""The code in the README and in the manual runs."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = {
    path.name: code
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (code := "\n".join(BLOCK.findall(path.read_text(encoding="utf-8"))))
}


@pytest.mark.parametrize("page", PAGES)
def test_the_code_runs_and_shows_a_result(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(compile(PAGES[page], page, "exec"), {"__name__": "__main__"})
    assert capsys.readouterr().out or any(tmp_path.iterdir())


def test_ci_calls_the_readmes_test_command():
    (command,) = re.findall(
        r"^.*tox -e tests$", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE
    )
    assert command in (ROOT / ".ci" / "run").read_text().splitlines()

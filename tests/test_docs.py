"""The code in the README and in the manual runs."""

import doctest
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def code_by_page(language):
    block = re.compile(
        rf"(?<!<!-- not run -->\n)^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE
    )
    return {
        path.name: code
        for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
        if (code := "\n".join(block.findall(path.read_text(encoding="utf-8"))))
    }


PAGES, SESSIONS = code_by_page("python"), code_by_page("pycon")


@pytest.mark.parametrize("page", PAGES)
def test_the_code_runs_and_shows_a_result(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(compile(PAGES[page], page, "exec"), {"__name__": "__main__"})
    assert capsys.readouterr().out or any(tmp_path.iterdir())


@pytest.mark.parametrize("page", SESSIONS)
def test_the_examples_print_what_the_page_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(SESSIONS[page], {}, page, page, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    failed, attempted = runner.run(test)
    assert attempted
    assert not failed


def test_ci_calls_the_readmes_test_command():
    (command,) = re.findall(
        r"^.*tox -e tests$", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE
    )
    assert command in (ROOT / ".ci" / "run").read_text().splitlines()

"""A report opens with its findings, in the user's words."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from skfair_sampling import DEMVSampler, FairerCoverageSampler, fairer_cover
from skfair_sampling.model_selection import stratified_split


@pytest.fixture
def findings(run):
    def call(line, status=0):
        run(f"{line} --report report.html --force", status)
        page = Path("report.html").read_text(encoding="utf-8")
        headings = re.findall("<h2>(.*)</h2>", page)
        assert headings[0] == "Findings"
        assert page.index("<img") < page.index("<table") < page.index("Method and limits")
        return html.unescape(page.split("<h2>")[1])

    return call


def test_debias_states_the_gap_before_and_after(findings):
    rows = "female,1\n" * 2 + "female,0\n" * 6 + "male,1\n" * 6 + "male,0\n" * 2
    Path("a.csv").write_text("sex,hired\n" + rows)
    text = findings("debias a.csv --label hired --sensitive SEX")
    assert "hired=1 was 25.0% of the rows with sex=female, and 75.0% of those with sex=male" in text
    assert "goes from 50.0 to 0.0 points" in text
    assert "Left out: 4. Added as copies: 4." in text


def test_select_states_the_counts_and_the_proof(findings):
    Path("a.csv").write_text("tags,sex\n" + "oak,f\n" * 5 + "oak,m\n" * 5 + "elm,f\n" * 2)
    text = findings("select a.csv --labels tags --k 6 --sensitive sex")
    assert "In the 6 chosen rows, the labels have from 2 rows (elm) to 4 (oak)" in text
    assert "Every row of elm is taken" in text
    assert "sex=m (elm)" in text
    assert "It is proven" in text


def test_split_states_how_exact_it_is(findings):
    Path("a.csv").write_text("tags,patient\n" + "oak,1\n" * 4 + "elm,2\n" * 4)
    text = findings("split a.csv --labels tags --sizes 0.5 0.5")
    assert "divided into train (4, or 50.0%) and test (4, or 50.0%)" in text
    assert "its share of every label, to the row" in text
    text = findings("split a.csv --labels tags --folds 2 --group patient")
    assert "8 rows away from their shares" in text
    assert "2 sets of related rows" in text


def test_python_writes_the_same_findings(findings):
    table = pd.DataFrame({"sex": list("ffffmmmm"), "hired": list("nnnynyyy")})
    table.to_csv("a.csv", index=False)
    demv = DEMVSampler("sex").fit(table, table["hired"])
    coverage = FairerCoverageSampler(6, min_count=1, sensitive_columns="sex")
    split = stratified_split(table["hired"], (0.5, 0.5), groups=[0, 1, 2, 2, 3, 3, 4, 5])
    table.assign(id=[0, 1, 2, 2, 3, 3, 4, 5]).to_csv("b.csv", index=False)
    for line, result in [
        ("debias a.csv --label hired --sensitive sex", demv),
        (
            "select a.csv --labels hired --k 6 --min-count 1 --sensitive sex",
            coverage.fit(table, table["hired"]).result_,
        ),
        ("split b.csv --labels hired --folds 2 --group id", split),
    ]:
        result.to_html("python.html", "<Mine>")
        page = Path("python.html").read_text(encoding="utf-8")
        assert "<h1>&lt;Mine&gt;</h1>" in page
        assert html.unescape(page.split("<h2>")[1]) == findings(line)


def test_results_with_no_names_or_settings_write_reports_too(tmp_path):
    page = tmp_path / "a.html"
    fairer_cover([{0, 1}, {1, 2}, {3}], dict(enumerate("aabb")), k=2, s=3).to_html(page)
    assert "In the choice, the labels have from 1 element" in page.read_text("utf-8")
    sampler = DEMVSampler()
    with pytest.raises(NotFittedError):
        sampler.to_html(page)
    y, sex = [0, 0, 0, 1, 0, 1, 1, 1], list("ffffmmmm")
    sampler.fit(y, y, sensitive_features=sex, sample_weight=np.arange(1, 9)).to_html(page)
    assert "class=1 was 25.0% of the rows with group=f" in page.read_text("utf-8")
    assert "The rows have weights" in page.read_text("utf-8")
    del sampler._settings  # as in a pickle of 1.1
    sampler.to_html(page)
    assert "class=1 was 25.0% of the rows with group=f" in page.read_text("utf-8")

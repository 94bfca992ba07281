import numpy as np
import pandas as pd
import pytest
import sklearn
from imblearn.pipeline import make_pipeline
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

from skfair_sampling import DEMVSampler, FairerCoverageSampler
from skfair_sampling.evaluation import audit, compare, evaluate
from skfair_sampling.metrics import fairness_scorers

MARKUP = "<img src=x onerror=alert(1)> {{ 7*7 }} $5 & $6"


@pytest.fixture
def comparison(hiring):
    X, y = hiring
    groups = np.array(["</td><script>alert(1)</script>", "女性\x07"])[X[:, 0].astype(int)]
    frame = pd.DataFrame({"sex": groups, "skill": X[:, 1]})
    skill = make_column_transformer(("passthrough", ["skill"]))
    models = {
        MARKUP: make_pipeline(DEMVSampler("sex", random_state=4321), skill, LogisticRegression()),
        "coverage": make_pipeline(FairerCoverageSampler(), skill, LogisticRegression()),
    }
    return compare(
        models,
        frame,
        y,
        scoring=fairness_scorers("sex"),
        cv=KFold(3, shuffle=True, random_state=8765),
    )


def test_the_notebook_view_escapes_names(comparison):
    html = comparison._repr_html_()
    assert "&lt;img src=x" in html
    assert "<img" not in html


def opened(browser, path, width):
    """Return the page's text and its number of plots, having checked that it is sound."""
    page, events = browser.new_page(viewport={"width": width, "height": 800}), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: events.append(what))
    page.on("request", lambda request: events.append(request.url))
    page.goto(path.as_uri(), wait_until="networkidle")
    assert events == [path.as_uri()]
    drawn = page.evaluate("[...document.images].map(image => image.naturalWidth > 0)")
    assert all(drawn)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    return page.inner_text("body"), len(drawn)


def test_a_comparison_opens_with_no_errors_and_no_requests(comparison, browser, tmp_path):
    comparison.to_html(tmp_path / "report.html")
    for width in (1280, 375):
        text, n_plots = opened(browser, tmp_path / "report.html", width)
        for expected in (MARKUP, "<script>", "4321", "8765", sklearn.__version__, "0 is parity"):
            assert expected in text
        assert text.index("Findings") < text.index("Disparities") < text.index("Scores")
        assert "by sex" in text
        assert n_plots == 10


def test_an_evaluation_opens_with_its_findings(tags, browser, tmp_path):
    X, y = tags[0][:, :2], pd.DataFrame(tags[1][:, :2], columns=["$a$", "<b>"])
    options = {"threshold": 0, "sensitive_features": np.where(tags[1][:, 2], "<i>", "女性")}
    result = evaluate(y, {"old": X, MARKUP: X + y}, **options)
    result.to_html(tmp_path / "report.html")
    for width in (1280, 375):
        text, n_plots = opened(browser, tmp_path / "report.html", width)
        assert text.split("\n")[:3] == [
            f"Evaluation of {MARKUP} against old",
            "Findings",
            result.findings[0],
        ]
        assert ("<i>" in text, "<b>" in text, n_plots) == (True, True, 3)
    assert "<img" not in result._repr_html_()


@pytest.mark.parametrize("several_labels", [False, True])
def test_an_audit_opens_with_its_findings(hiring, browser, tmp_path, several_labels):
    X, y = hiring
    y = pd.DataFrame({"$a$": y, "<b>": 1 - y}) if several_labels else y
    result = audit(y, y, sensitive_features={"<i>": np.where(X[:, 0], MARKUP, None)})
    result.to_html(tmp_path / "report.html")
    for width in (1280, 375):
        text, n_plots = opened(browser, tmp_path / "report.html", width)
        assert text.split("\n")[1:3] == ["Findings", result.findings[0]]
        assert (f"<i>={MARKUP}" in text, "no legal advice" in text, n_plots) == (True, True, 6)
    assert "<img" not in result._repr_html_()

import numpy as np
import pandas as pd
import pytest
import sklearn
from imblearn.pipeline import make_pipeline
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

from skfair_sampling import DEMVSampler, FairerCoverageSampler
from skfair_sampling.evaluation import compare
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


@pytest.mark.parametrize("width", [1280, 375])
def test_the_report_opens_with_no_errors_and_no_requests(comparison, browser, tmp_path, width):
    path = tmp_path / "report.html"
    comparison.to_html(path)
    page, events = browser.new_page(viewport={"width": width, "height": 800}), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: events.append(what))
    page.on("request", lambda request: events.append(request.url))
    page.goto(path.as_uri(), wait_until="networkidle")
    assert events == [path.as_uri()]
    text = page.inner_text("body")
    for expected in (MARKUP, "<script>", "4321", "8765", sklearn.__version__, "0 is parity"):
        assert expected in text
    drawn = page.evaluate("[...document.images].map(image => image.naturalWidth > 0)")
    assert drawn == [True] * 11
    assert page.evaluate("document.documentElement.scrollWidth") <= width

import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import make_pipeline
from matplotlib import pyplot
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier

from skfair_sampling import (
    DEMVClassifierCV,
    DEMVSampler,
    FairerCoverageSampler,
    FairThresholdClassifier,
)
from skfair_sampling import evaluation as ev
from skfair_sampling.metrics import fairness_scorers

NOT_MATHS = r"_$\oops{$"


def heights(ax):
    return [[bar.get_height() for bar in bars] for bars in ax.containers]


def test_label_counts_of_a_pipeline(tags):
    X, y = tags
    pipeline = make_pipeline(FairerCoverageSampler(100), KNeighborsClassifier()).fit(X, y[:, ::-1])
    ax = ev.LabelCountsDisplay.from_estimator(pipeline).ax_
    assert_array_equal(heights(ax), [y.sum(axis=0), y[pipeline[0].sample_indices_].sum(axis=0)])
    assert ax.yaxis.get_transform().base == 2
    with pytest.raises(ValueError, match="no fitted DEMVSampler"):
        ev.CellsDisplay.from_estimator(pipeline)


def test_accumulated_f1_runs_from_the_rarest_label_to_macro_f1(tags):
    model, (_, ax) = KNeighborsClassifier().fit(*tags), pyplot.subplots()
    f1 = f1_score(tags[1], model.predict(tags[0]), average=None)
    lines = [ev.AccumulatedF1Display.from_estimator(model, *tags, ax=ax).line_ for _ in "ab"]
    assert_allclose(lines[0].get_ydata(), [f1[-n:].mean() for n in range(1, 6)])
    assert lines[0].get_marker() != lines[1].get_marker()


def test_cells_and_selection_rates(hiring):
    X, y = hiring
    model = make_pipeline(DEMVSampler(0), LogisticRegression()).fit(X, y)
    ax = ev.CellsDisplay.from_estimator(model).ax_
    assert [bar.get_width() for bar in ax.containers[0]] == pd.crosstab(X[:, 0], y).stack().tolist()
    ax = ev.SelectionRateDisplay.from_estimator(model, X, y, sensitive_columns=0).ax_
    assert_allclose(
        [bar.get_width() for bar in ax.containers[1]],
        pd.Series(model.predict(X)).groupby(X[:, 0]).mean(),
    )


def test_the_trade_off_of_a_search_and_of_a_tuned_classifier(hiring):
    pipeline = make_pipeline(DEMVSampler(0, random_state=0), LogisticRegression())
    grid = {"demvsampler__strength": [0, 1, 4]}
    search = GridSearchCV(pipeline, grid, scoring=fairness_scorers(0), refit="accuracy").fit(
        *hiring
    )
    assert ev.TradeOffDisplay.from_estimator(search).front.tolist() == [True, True, False]
    tuned = DEMVClassifierCV(LogisticRegression(), 0, max_accuracy_drop=0.2, random_state=0).fit(
        *hiring
    )
    display = ev.TradeOffDisplay.from_estimator(tuned)
    assert display.names[display.chosen] == f"strength={tuned.strength_:g}"


@pytest.mark.filterwarnings("ignore::skfair_sampling.exceptions.UncoveredLabelWarning")
def test_the_grid_keeps_ints_and_floats_apart(tags):
    pipeline = make_pipeline(FairerCoverageSampler(random_state=0), KNeighborsClassifier())
    grid = {"fairercoveragesampler__k": [50, 0.5], "fairercoveragesampler__s": [0, 0.0, "auto"]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(*tags)
    display = ev.GridDisplay.from_estimator(search)
    assert display.y_values == ["0", "0.0", "auto"]
    assert_array_equal(display.scores.T.ravel(), search.cv_results_["mean_test_score"])
    with pytest.raises(ValueError, match="no parameter 'C'"):
        ev.GridDisplay.from_estimator(search, x="C")


@pytest.mark.parametrize("n", [2, 1000])
def test_any_number_of_any_names_is_drawn_as_text(n):
    names, values = [NOT_MATHS] * n, np.arange(n)
    table = dict.fromkeys(["observed", "expected", "final", "base_rate", "selection_rate"], values)
    table |= {"group": names, "class": names}
    for display in [
        ev.LabelCountsDisplay(names, values + 1, values),
        ev.AccumulatedF1Display(names, values / n, name=NOT_MATHS),
        ev.CellsDisplay(table),
        ev.SelectionRateDisplay(table),
        ev.TradeOffDisplay(values, -values, names, score_name=NOT_MATHS),
        ev.GridDisplay(np.eye(2), names[:2], names[:2], score_name=NOT_MATHS),
    ]:
        figure = display.plot().figure_
        figure.canvas.draw()  # would fail on bad mathematics
        texts = [text.get_text() for text in figure.findobj(Text) if text.get_text()]
        assert len(texts) < 60
        assert n > 2 or NOT_MATHS in texts


@pytest.mark.filterwarnings("ignore::skfair_sampling.exceptions.ParityWarning")
@pytest.mark.parametrize("tuner", [DEMVClassifierCV, FairThresholdClassifier])
def test_a_trade_off_is_drawn_in_the_classifiers_own_criterion(hiring, tuner):
    model = tuner(LogisticRegression(), 0, fairness="disparate_impact", random_state=0).fit(*hiring)
    display = ev.TradeOffDisplay.from_estimator(model)
    assert display.ax_.get_xlabel().startswith("disparate_impact")
    assert display.fairness.tolist() == model.cv_results_["ratio"].tolist()
    with pytest.raises(ValueError, match="its own axes"):
        ev.TradeOffDisplay.from_estimator(model, score="macro_f1")

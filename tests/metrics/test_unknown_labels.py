"""NaN in a matrix of labels is never counted as 0 or as 1."""

import fairlearn.metrics as fair
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.metrics import f1_score

from skfair_sampling import metrics

FORMS = {
    "array": np.asarray,
    "lists": np.ndarray.tolist,
    "column of lists": lambda y: pd.Series(y.tolist()),
    "nullable": lambda y: pd.DataFrame(y).astype("Int8"),
    "polars": lambda y: pl.DataFrame(y).fill_nan(None),
    "masked": np.ma.masked_invalid,
    "sparse": sparse.csr_array,
}


@pytest.mark.parametrize("n_labels", [3, 40])
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_figures_equal_those_of_each_labels_known_rows(form, seed, n_labels):
    rng = np.random.default_rng(seed)
    full, decided = rng.integers(2, size=(2, 200, n_labels))
    known, sex, weights = rng.random(full.shape) > 0.3, rng.integers(3, size=200), rng.random(200)
    y = form(np.where(known, full, np.nan))

    report = metrics.label_report(y, decided, sample_weight=weights)
    for label, f1 in list(zip(report.labels, report.f1, strict=True))[:3]:
        rows = known[:, label]
        pair = full[rows, label], decided[rows, label]
        assert f1 == pytest.approx(f1_score(*pair, sample_weight=weights[rows]))
    given = {"sensitive_features": sex, "sample_weight": weights}
    of_known = {name: column[rows] for name, column in given.items()}
    assert metrics.equalized_odds(y, decided, pos_label=label, **given) == pytest.approx(
        fair.equalized_odds_difference(*pair, **of_known)
    )
    # Selection rates need no labels, so they use all rows.
    assert metrics.statistical_parity(y, decided, pos_label=label, **given) == pytest.approx(
        metrics.statistical_parity(full, decided, pos_label=label, **given)
    )


def test_accuracy_counts_only_what_can_be_checked():
    y = np.array([[1, np.nan], [0, np.nan], [np.nan, np.nan], [1, 0]])
    model = DummyClassifier(strategy="constant", constant=[1, 1]).fit(
        np.eye(2), np.eye(2, dtype=int)
    )
    assert metrics.make_fairness_scorer("accuracy")(model, y, y) == pytest.approx(1 / 3)


def test_blanks_that_probably_mean_no_are_refused():
    y = pd.DataFrame({"oak": [1, np.nan, np.nan, 1], "elm": [0, 1, np.nan, 1]})
    with pytest.raises(ValueError, match="no 0 for 'oak'.*Fill them with 0"):
        metrics.macro_f1(y, y.fillna(0))
    with pytest.raises(ValueError, match="y_pred has NaN"):
        metrics.macro_f1(y.fillna(0), y)

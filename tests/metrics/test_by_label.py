import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import f1_score

from skfair_sampling.metrics import label_report, macro_f1


@pytest.mark.parametrize("seed", range(10))
def test_macro_f1_equals_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    weights = rng.random(30) if seed % 2 else None
    labels = rng.random((2, 30, 6)) < [0.5, 0.3, 0.2, 0.1, 0.02, 0]
    for y in (
        labels,
        list(map(sparse.csr_array, labels)),
        rng.choice(list("abcdefghijkl"), (2, 30)),
        np.zeros((2, 30)),
    ):
        expected = f1_score(*y, average="macro", sample_weight=weights, zero_division=0)
        assert macro_f1(*y, sample_weight=weights) == pytest.approx(expected)


def test_the_report_orders_labels_by_their_training_counts(tags):
    _, y = tags
    predicted = y ^ (np.random.default_rng(0).random(y.shape) < 0.1)
    f1 = f1_score(y, predicted, average=None)
    report = label_report(pd.DataFrame(y, columns=list("abcde")), predicted)
    assert report.labels == tuple("edcba")
    assert_allclose(report.f1, f1[::-1])
    assert_allclose(
        [report.rarer_half, report.commoner_half, report.deviation],
        [f1[3:].mean(), f1[:3].mean(), f1.std()],
    )
    assert label_report(y, predicted, y_train=y[:, ::-1]).labels == (0, 1, 2, 3, 4)


def test_named_columns_are_matched_by_name(tags):
    y = pd.DataFrame(tags[1], columns=list("abcde"))
    assert macro_f1(y, y[list("edcba")]) == 1

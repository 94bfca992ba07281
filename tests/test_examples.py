"""The worked examples run quietly, and show what their text says that they show."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot

EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"


@pytest.fixture
def example(request):
    """Run the example that the test is named after, and return its variables."""
    (path,) = EXAMPLES.glob(f"plot_?_{request.node.name.removeprefix('test_')}.py")
    yield runpy.run_path(str(path))
    pyplot.close("all")


def test_every_example_has_a_test():
    for path in EXAMPLES.glob("*.py"):
        assert f"test_{path.stem.split('_', 2)[2]}" in globals()


def test_patients(example):
    patient, train, test = (example[name] for name in ("patient", "train", "test"))
    assert len(set(patient[test]) - set(patient[train])) == len(set(patient[test])) == 2000
    found = example["audited"].disparities.query("metric == 'true_positive_rate' and significant")
    assert set(found["label"]) == {"opacity", "fluid"}
    assert (found["difference"] < 0).all()
    means = example["result"].differences.query("label == 'macro'")
    lead = means.set_index("metric")["difference"]
    assert min(lead["average_precision"], lead["f1"]) > 0 > lead["recall"]
    assert means.query("significant")["metric"].tolist() == ["precision"]


def test_lending(example):
    before, after = (example[name] for name in ("before", "after"))
    statuses = [own.check(min_disparate_impact=0.8).status for own in (before, after)]
    assert statuses == ["failed", "inconclusive"]
    found = after.disparities.set_index("metric")
    assert found["ratio"]["selection_rate"] >= 0.8
    assert found["difference_high"]["precision"] < -0.1
    assert len(example["y_test"]) == 8000


def test_label_counts(example):
    y, sampler = example["y"], example["sampler"]
    proportional = y[sampler.sample_indices_].sum(axis=0)
    level = y[sampler.set_params(objective="unfairness").fit(y, y).sample_indices_].sum(axis=0)
    assert np.ptp(level) < np.ptp(proportional)
    assert proportional[0] > level[0]
    assert proportional[-1] / 1500 > 2 * y[:, -1].mean()


def test_rare_labels(example):
    random, paper, recommended = (line.get_ydata() for line in example["ax"].lines)
    assert (random < np.minimum(paper, recommended)).all()
    assert recommended[-1] > paper[-1]


def test_grid(example):
    assert np.isfinite(example["search"].cv_results_["mean_test_macro_f1"]).sum() == 15


def test_demv(example):
    table = example["display"].table
    assert np.ptp(table["selection_rate"]) < np.ptp(table["base_rate"]) / 2


def test_trade_off(example):
    results = example["model"].cv_results_
    gap, closest = results["disparity"], results["disparity"].argmin()
    assert gap[results["strength"] == 1] > 0.1 > 0.02 > gap[closest]
    assert results["strength"][closest] > 1
    assert (np.diff(gap[closest:]) > 0).all()
    assert (np.diff(results["accuracy"][closest:]) < 0).all()


def test_labels_by_group(example):
    y, pairs = example["y"], example["pairs"]
    chosen = example["sampler"].sample_indices_, example["sampler"].fit(y, y).sample_indices_
    by_pairs, by_labels = (pairs.iloc[rows].sum().to_numpy().reshape(2, 3) for rows in chosen)
    assert (by_labels[1] < 0.5 * by_labels[0]).all()
    assert (by_pairs[1] > 0.8 * by_pairs[0]).all()

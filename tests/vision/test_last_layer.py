"""The closed forms of the last layer, against scikit-learn and against fitting again."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import LeaveOneGroupOut

from skfair_sampling.vision import _last_layer
from skfair_sampling.vision._last_layer import Targets, directions, linear_outputs


def all_known(truth, multi_label=True):
    return Targets(truth, np.ones_like(truth), np.ones(len(truth)), multi_label)


@pytest.mark.parametrize("n_groups", [40, 15, 3])  # the last have more rows than there are inputs
def test_held_out_scores_are_those_of_fits_to_the_other_known_rows(n_groups, monkeypatch):
    monkeypatch.setattr(_last_layer, "_ROWS_AT_ONCE", 7)
    rng = np.random.default_rng(n_groups)
    X = rng.normal(size=(40, 6))
    known = np.column_stack([np.ones(40, bool), rng.random((40, 2)) < 0.8])
    truth = (X[:, :3] + rng.normal(size=(40, 3)) > 0) & known
    weights, groups = rng.integers(4, size=40).astype(float), rng.permutation(40) % n_groups
    targets = Targets(truth, known, weights, True)
    fit = _last_layer.fit_ridge(X, np.eye(6), targets, groups)
    for label in range(3):
        y, counted = truth[:, label], targets.unit_weights() * known[:, label]
        peer = Ridge(fit.penalty).fit(X, y, counted)
        assert_allclose(fit.coefficients[:, label], peer.coef_, atol=1e-5)
        assert fit.intercepts[label] == pytest.approx(peer.intercept_, abs=1e-5)
        for rest, held in LeaveOneGroupOut().split(X, groups=groups):
            expected = peer.fit(X[rest], y[rest], counted[rest]).predict(X[held])
            assert_allclose(fit.held_out[held, label], expected, atol=1e-5)


@pytest.mark.parametrize("noise", [0.0, 1.0, 3.0])
def test_the_penalty_has_the_least_held_out_error(noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 20)) / 20
    truth = 20 * X[:, :2] + noise * rng.normal(size=(60, 2)) > 0
    regression = _last_layer._Regression(X, np.eye(20), truth, np.ones(60), np.arange(60))
    errors = [np.sum((regression.fit(p).held_out - truth) ** 2) for p in _last_layer._PENALTIES]
    assert regression.best_fit().penalty == _last_layer._PENALTIES[np.argmin(errors)]


def test_the_kernel_layer_is_kernel_ridge_regression(monkeypatch):
    monkeypatch.setattr(_last_layer, "_PENALTIES", np.full(4, 0.5))
    rng = np.random.default_rng(0)
    features = rng.random((70, 30)).astype("f4")
    truth = features[:50, :2] > 0.5
    rows = features[:50], all_known(truth), np.arange(50)
    layer, _ = _last_layer.fit_kernel_layer(*rows, rng)
    X = directions(features, np.sqrt(features[:50]).mean(axis=0))
    peer = KernelRidge(0.5, kernel="rbf", gamma=0.75).fit(X[:50], truth - layer["fc.bias"])
    expected = peer.predict(X[50:]) + layer["fc.bias"]
    assert_allclose(linear_outputs(layer, features[50:]), expected, atol=2e-3)


def test_of_too_many_rows_those_of_rare_labels_become_landmarks(monkeypatch):
    monkeypatch.setattr(_last_layer, "_MOST_LANDMARKS", 60)
    rng = np.random.default_rng(0)
    features = rng.random((600, 5)).astype("f4")
    truth = features[:, :2] > [0.5, 0.97]
    rows = features, all_known(truth), np.arange(600)
    layer, held_out = _last_layer.fit_kernel_layer(*rows, rng)
    assert layer["fc.landmarks"].shape == (60, 5)
    assert roc_auc_score(truth, held_out) > 0.93
    assert (
        truth[_last_layer._choose_landmarks(all_known(truth), rng), 1].sum() > truth[:, 1].sum() / 2
    )


@pytest.mark.parametrize("multi_label", [True, False])
def test_scaling_finds_the_true_probabilities(multi_label):
    rng = np.random.default_rng(0)
    scores = rng.random((5000, 3))
    logits = scores * [4, 5, 6] - [1, 3, 5]
    if multi_label:
        link, truth = expit, rng.logistic(size=logits.shape) < logits
    else:
        noisy = logits + rng.gumbel(size=logits.shape)
        link, truth = lambda z: softmax(z, axis=1), noisy == noisy.max(axis=1, keepdims=True)
    slopes, intercepts = all_known(truth, multi_label).calibrate(scores)
    assert np.abs(link(slopes * scores + intercepts) - link(logits)).mean() < 0.015


def test_scaling_keeps_the_order_and_stays_finite_whatever_the_labels():
    scores = np.tile(np.linspace(0, 1, 20)[:, None], 4)
    truth = np.column_stack([scores[:, 0] > 0.5, scores[:, 0] < 0.5, [False] * 20, [True] * 20])
    slopes, intercepts = all_known(truth).calibrate(scores)
    assert (slopes > 0).all()
    assert np.abs(slopes * scores + intercepts).max() < 20

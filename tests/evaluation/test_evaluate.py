import pickle

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fair
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from sklearn import metrics

from skfair_sampling.evaluation import evaluate
from skfair_sampling.exceptions import InputError

LABELS = ["fluid", "nodule", "hernia"]
NUMBERS = ["value", "low", "high"]


def scans(n=600, seed=0):
    """Return three labels, and the tied scores of a model and of a better one."""
    rng = np.random.default_rng(seed)
    y = pd.DataFrame(rng.random((n, 3)) < [0.4, 0.2, 0.1], columns=LABELS).astype(int)
    noise = rng.normal(size=(2, n, 3))
    return y, {"old": (y + noise[0]).round(1), "new": (2.5 * y + noise.mean(axis=0) * 1.4).round(1)}


def expected(y, scores, sex):
    flagged, by_sex = scores >= 0.5, {"sensitive_features": sex}
    errors = fair.MetricFrame(metrics=metrics.zero_one_loss, y_true=y, y_pred=flagged, **by_sex)
    return {
        "roc_auc": metrics.roc_auc_score(y, scores),
        "average_precision": metrics.average_precision_score(y, scores),
        "f1": metrics.f1_score(y, flagged),
        "recall": metrics.recall_score(y, flagged),
        "precision": metrics.precision_score(y, flagged),
        "specificity": metrics.recall_score(y, flagged, pos_label=0),
        "statistical_parity": fair.demographic_parity_difference(y, flagged, **by_sex),
        "disparate_impact": fair.demographic_parity_ratio(y, flagged, **by_sex),
        "equal_opportunity": fair.equal_opportunity_difference(y, flagged, **by_sex),
        "equalized_odds": fair.equalized_odds_difference(y, flagged, **by_sex),
        "zero_one_loss_difference": errors.difference(),
    }


def test_the_values_are_those_of_scikit_learn_and_fairlearn():
    (y, scores), site = scans(), np.arange(600) % 3
    result = evaluate(y, scores, threshold=0.5, sensitive_features=site, groups=np.arange(600) // 2)
    assert list(result.scores) == ["model", "label", "metric", "n", *NUMBERS]
    assert list(result.differences) == [
        *["model", "baseline", "label", "metric", "difference", "low", "high", "significant"]
    ]
    tables = {}
    for model, of_model in scores.items():
        table = pd.DataFrame({name: expected(y[name], of_model[name], site) for name in LABELS})
        tables[model] = table.assign(macro=table.mean(axis=1)).T.to_numpy().ravel()
    assert_allclose(result.scores["value"], np.concatenate(list(tables.values())))
    assert_allclose(result.differences["difference"], tables["new"] - tables["old"], atol=1e-12)
    value, low, high = result.scores[NUMBERS].to_numpy().T
    assert np.all((low >= 0) & (low <= value) & (value <= high) & (high <= 1) & (low < high))


def test_the_recall_of_plain_rows_has_the_exact_interval():
    y, scores = (table["nodule"] for table in (scans()[0], scans()[1]["old"]))
    result = evaluate(y, scores, threshold=0.5, confidence=0.9).scores.set_index("metric")
    exact = stats.binomtest(int((scores[y == 1] >= 0.5).sum()), int(y.sum())).proportion_ci(0.9)
    assert_allclose(result.loc["recall", ["low", "high"]].astype(float), exact, atol=0.002)


def test_the_intervals_are_as_wide_as_a_paired_bootstraps():
    y, scores = scans(1500)
    y, old, new = y.to_numpy()[:, :2], *(of.to_numpy()[:, :2] for of in scores.values())
    new = old + 0.3 * new  # so alike that an unpaired interval would be far too wide

    def macro_auc(scores, rows):
        return metrics.roc_auc_score(y[rows], scores[rows])

    draws = np.random.default_rng(0).integers(1500, size=(150, 1500))
    first, second = np.array([[macro_auc(of, rows) for rows in draws] for of in (old, new)])
    result = evaluate(y, {"old": old, "new": new})
    for frame, spread in ((result.scores, first), (result.differences, second - first)):
        row = frame.query("label == 'macro' and metric == 'roc_auc'").iloc[0]
        assert 0.85 < (row["high"] - row["low"]) / (3.92 * spread.std()) < 1.35


def test_copies_of_a_row_add_no_evidence():
    y, scores = scans(300)
    copies, options = np.repeat(np.arange(300), 4), {"threshold": 0.5}
    once = evaluate(y, scores["old"], **options).scores
    copied = evaluate(y.iloc[copies], scores["old"].iloc[copies], groups=copies, **options).scores
    assert_allclose(copied[NUMBERS], once[NUMBERS], atol=0.005)


@pytest.mark.parametrize("seed", range(3))
def test_each_label_is_measured_on_its_known_rows(seed):
    y, scores = scans(seed=seed)
    y, patient = y.mask(np.random.default_rng(seed).random(y.shape) < 0.3), np.arange(600) // 3
    together = evaluate(y, scores["old"], threshold=0.5, groups=patient).scores
    for label in LABELS:
        known = y[label].notna()
        alone = evaluate(
            y[label][known], scores["old"][label][known], threshold=0.5, groups=patient[known]
        )
        rows = together[together["label"] == label]
        assert_allclose(rows[["n", *NUMBERS]], alone.scores[["n", *NUMBERS]])


def test_a_label_with_no_positive_row_is_left_out_of_the_mean():
    y, scores = scans()
    result = evaluate(y.assign(hernia=0), scores, threshold=0.5)
    table = result.scores.query("model == 'old'").pivot(index="metric", columns="label")
    assert table["value"]["hernia"].isna().all()
    assert_allclose(table["value"]["macro"], table["value"][LABELS[:2]].mean(axis=1))
    assert set(table["n"]["macro"]) == {2}
    assert "No row is positive for hernia" in " ".join(result.notes)
    assert not result.differences.query("label == 'hernia'")["significant"].any()


def test_columns_and_thresholds_follow_their_names():
    y, scores = scans()
    cuts = {"old": [0.1, 0.5, 0.9], "new": [1.0, 1.2, 1.4]}
    by_position = evaluate(y, {m: of.to_numpy() for m, of in scores.items()}, threshold=cuts)
    by_name = evaluate(
        y,
        {model: of[LABELS[::-1]] for model, of in scores.items()},
        threshold={model: dict(zip(LABELS, cuts[model], strict=True)) for model in ("new", "old")},
    )
    assert_frame_equal(by_name.scores, by_position.scores)


def test_classes_are_measured_against_the_rest():
    rng = np.random.default_rng(0)
    y, chances = rng.choice(["ash", "elm", "oak"], 90), rng.dirichlet([1, 1, 1], 90)
    macro = evaluate(y, chances).scores.query("label == 'macro'")["value"].iloc[0]
    assert macro == pytest.approx(metrics.roc_auc_score(y, chances, multi_class="ovr"))
    elm = evaluate(y, chances[:, 1], pos_label="elm").scores["value"][0]
    assert elm == pytest.approx(metrics.roc_auc_score(y == "elm", chances[:, 1]))


def test_the_findings_tell_a_better_model_from_the_same_one():
    y, scores = scans()
    result = evaluate(y, scores | {"twin": scores["old"], "upside down": -scores["old"]})
    text = " ".join(result.findings)
    assert "new is better than old in ROC AUC" in text
    assert "do not show whether twin or old is better" in text
    assert "upside down ranks fluid, nodule and hernia worse than chance" in text
    assert not result.differences.query("model == 'twin'")["significant"].any()


def test_equal_models_rarely_differ_and_the_intervals_hold():
    rng, patient, marked, held = np.random.default_rng(0), np.arange(600) // 3, 0, []
    truth = stats.norm.cdf(1 / np.sqrt(2 * 1.25))
    for _ in range(60):
        y = (rng.random((200, 2)) < 0.15)[patient]
        noise = rng.normal(size=(2, 200, 2))[:, patient] + 0.5 * rng.normal(size=(2, 600, 2))
        result = evaluate(y, dict(enumerate(y + noise)), groups=patient)
        marked += result.differences["significant"].any()
        auc = result.scores[result.scores["metric"] == "roc_auc"]
        held += list(auc["low"].le(truth) & auc["high"].ge(truth))
    assert marked <= 6
    assert 0.92 < np.mean(held) < 0.995


def test_a_seed_repeats_and_a_result_pickles():
    (y, scores), options = scans(), {"threshold": 0.5, "sensitive_features": np.arange(600) % 3}
    first, second = (evaluate(y, scores, random_state=0, **options) for _ in range(2))
    assert_frame_equal(first.scores, second.scores)
    assert repr(pickle.loads(pickle.dumps(first))) == repr(second)


@pytest.mark.parametrize(
    ("y", "scores"),
    [([1], [0.3]), ([0, 0], [0.3, 0.6]), ([1, 1], [0.3, 0.6]), ([0, 1], [0.2, 0.2])],
)
def test_the_fewest_rows_get_an_answer(y, scores):
    result = evaluate(y, {"a": scores, "b": scores}, threshold=0.5, groups=[0] * len(y))
    assert not result.differences["significant"].any()
    assert "Findings" in repr(result)


Y, SCORES = scans(30)
OLD = SCORES["old"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y_score": {}}, "empty dict"),
        ({"y_score": {"old": OLD[:-1]}}, r"y_score\['old'\]"),
        ({"y_score": {"old": OLD[::-1]}}, "order"),
        ({"y_score": OLD.mask(OLD > 1)}, "y_score"),
        ({"y_score": OLD[LABELS[:2]]}, "has 2 columns"),
        ({"y_true": Y.rename(columns={"fluid": "macro"})}, "Rename it"),
        (
            {"y_true": ["sound", "faulty"] * 15, "y_score": OLD["fluid"]},
            "pos_label",
        ),
        ({"threshold": {"old": 0.5}}, "Give each model its thresholds"),
        ({"threshold": [0.5, 0.5]}, "has 2 values"),
        ({"sensitive_features": np.arange(30) % 2}, "needs a threshold"),
        ({"sensitive_features": np.zeros(30), "threshold": 0.5}, "but forms 1"),
        ({"groups": np.arange(29)}, "groups"),
        ({"confidence": 95}, "confidence"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        evaluate(**{"y_true": Y, "y_score": SCORES} | arguments)

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fair
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse, stats
from sklearn import metrics

from skfair_sampling.evaluation import audit, evaluate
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
        ({"y_true": Y.rename(columns={"fluid": "macro"}), "y_score": OLD.values}, "Rename it"),
        (
            {"y_true": ["sound", "faulty"] * 15, "y_score": OLD["fluid"]},
            "pos_label",
        ),
        ({"threshold": {"old": 0.5}}, "Give each model its thresholds"),
        ({"threshold": [0.5, 0.5]}, "has 2 values"),
        ({"bins": [40]}, "bins is for sensitive groups"),
        ({"min_share": 2}, "min_share must be"),
        ({"sample_weight": [-1] * 30}, "sample_weight must be"),
        ({"labels": LABELS[:2]}, "a different name for each of the 3"),
        ({"labels": LABELS[::-1]}, "Leave labels out"),
        ({"y_score": sparse.csr_array(OLD.mask(OLD > 1))}, "NaN, in row"),
        ({"sensitive_features": np.zeros(30), "threshold": 0.5}, "but forms 1"),
        ({"groups": np.arange(29)}, "groups"),
        ({"confidence": 95}, "confidence"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        evaluate(**{"y_true": Y, "y_score": SCORES} | arguments)


def screened(n=2000):
    rng = np.random.default_rng(0)
    return (rng.random(n) < 0.2).astype(int), rng.normal(size=n)


def values(result, metric):
    return result.scores.query("metric == @metric").set_index("label")["value"].to_dict()


def test_each_group_has_the_figures_of_its_own_rows():
    (y, scores), rng = scans(), np.random.default_rng(1)
    people = pd.DataFrame({"sex": rng.choice(list("fm"), 600), "age": rng.integers(18, 90, 600)})
    per_row = {"groups": np.arange(600) // 2, "sample_weight": rng.uniform(1, 3, 600)}
    given = {"sensitive_features": people, "bins": {"age": [50]}, "threshold": 0.5}
    by_group = evaluate(y, scores, **given, **per_row).by_group
    assert list(by_group) == ["model", "attribute", "group", "label", "metric", "n", *NUMBERS]
    assert by_group["attribute"].unique().tolist() == ["sex", "age", "sex & age"]
    rows = people["age"] < 50
    alone = evaluate(
        y[rows],
        {model: own[rows] for model, own in scores.items()},
        threshold=0.5,
        **{name: own[rows] for name, own in per_row.items()},
    ).scores
    young = by_group.query("group == 'under 50' and metric != 'selection_rate'")
    assert_frame_equal(young[list(alone)].reset_index(drop=True), alone)
    audited = audit(y, y_score=scores["old"], **given, **per_row).rates
    for metric in ("selection_rate", "roc_auc"):
        query = f"metric == '{metric}' and group == 'f' and label != 'macro'"
        found = by_group.query(f"{query} and model == 'old'")
        assert_allclose(found["value"], audited.query(query)["value"])


def test_groups_need_no_threshold_and_are_printed():
    y, noise = screened()
    result = evaluate(y, y + noise, sensitive_features={"sex": ["f", "m"] * 1000})
    assert set(result.by_group["metric"]) == {"roc_auc", "average_precision"}
    assert "Figures by sex\ngroup  ROC AUC" in repr(result)
    assert evaluate(y, y + noise).by_group.empty


def test_weighted_values_are_those_of_scikit_learn_and_of_copies():
    (y, scores), weights = scans(), np.random.default_rng(0).integers(4, size=600)
    y, scores, site = y["fluid"].to_numpy(), scores["old"]["fluid"].to_numpy(), np.arange(600) % 3
    result = evaluate(y, scores, threshold=0.5, sensitive_features=site, sample_weight=weights)
    of_copies = expected(*(own.repeat(weights) for own in (y, scores, site)))
    assert_allclose(result.scores["value"], list(of_copies.values()))
    scaled = evaluate(y, scores, threshold=0.5, sensitive_features=site, sample_weight=99 * weights)
    assert_frame_equal(scaled.scores, result.scores)


def test_two_rows_do_not_set_the_disparity():
    y, noise = screened(4000)
    scores, group = np.append((y + noise)[:-2], [-5, -5]), np.repeat(list("abc"), [2000, 1998, 2])
    given = {"threshold": 0.5, "sensitive_features": group}
    result = evaluate(y, scores, **given)
    assert values(result, "disparate_impact")[1] > 0.95
    assert "Too small to compare, with under 2% of the rows: group=c (2 rows)." in result.notes
    assert result.by_group.query("metric == 'selection_rate'")["value"].tolist()[2] == 0
    assert values(evaluate(y, scores, **given, min_share=0), "disparate_impact")[1] == 0


def test_small_groups_count_together():
    y, noise = screened(4000)
    site = np.where(np.arange(4000) % 2, np.arange(4000) // 80 + 1, 0)
    scores = y + noise - (site > 0)
    found = values(evaluate(y, scores, threshold=0.5, sensitive_features=site), "disparate_impact")
    ratio = fair.demographic_parity_ratio(y, scores >= 0.5, sensitive_features=site > 0)
    assert found[1] == pytest.approx(ratio)


def test_each_age_as_a_group_asks_for_bins():
    y, noise = screened(4000)
    age = np.random.default_rng(1).integers(18, 90, 4000)
    with pytest.raises(InputError, match="None of the 72 groups.*with bins"):
        evaluate(y, y + noise, threshold=0.5, sensitive_features=age)
    result = evaluate(y, y + noise, threshold=0.5, sensitive_features=age, bins=[40, 65])
    assert values(result, "disparate_impact")[1] > 0.85


def test_names_from_lists_are_never_paired_with_unnamed_columns():
    rng, names = np.random.default_rng(0), np.array(["oak", "elm", "ash"])
    y = rng.random((2000, 3)) < [0.4, 0.2, 0.1]
    lists, scores = [names[row].tolist() for row in y], y + 0.7 * rng.normal(size=y.shape)
    by_site = {"sensitive_features": np.arange(2000) % 2}
    for call in (evaluate, lambda y, scores, **more: audit(y, y_score=scores, **by_site, **more)):
        with pytest.raises(InputError, match="in order as labels"):
            call(lists, scores, threshold=0.5)
    found = values(evaluate(lists, scores, threshold=0.5, labels=names), "f1")["macro"]
    assert found == pytest.approx(metrics.f1_score(y, scores >= 0.5, average="macro"))
    rates = audit(lists, y_score=scores, labels=names, **by_site).rates
    assert rates.query("metric == 'roc_auc'")["value"].min() > 0.8
    # A frame has an order of its own, which a model's columns follow. The notes say so.
    notes = evaluate(pd.DataFrame(y, columns=names), scores).notes
    assert "no names, and are taken to be oak, elm and ash." in " ".join(notes)


@pytest.mark.parametrize("as_lists", [False, True])
def test_a_class_that_the_rows_lack_is_left_out(as_lists):
    rng, classes = np.random.default_rng(0), np.array(list("abcd"))
    y = rng.choice([0, 1, 3], 600)
    scores = np.eye(4)[y] + rng.normal(size=(600, 4))
    truth = [{name} for name in classes[y].tolist()] if as_lists else classes[y]
    result = evaluate(truth, pd.DataFrame(scores, columns=classes))
    aucs = [metrics.roc_auc_score(y == own, scores[:, own]) for own in (0, 1, 3)]
    assert values(result, "roc_auc")["macro"] == pytest.approx(np.mean(aucs))
    assert "No row is positive for c" in " ".join(result.notes)
    with pytest.raises(InputError, match="name all the columns with labels"):
        evaluate(truth, scores)
    assert_frame_equal(evaluate(truth, scores[:, ::-1], labels=classes[::-1]).scores, result.scores)


def test_decisions_are_not_taken_for_scores():
    y, noise = screened()
    decided = (1.5 * y + noise > 1.5).astype(int)
    with pytest.raises(InputError, match="only 0 and 1.*threshold=0.5"):
        evaluate(y, decided)
    result = evaluate(y, decided, threshold=0.5)
    assert result.scores["metric"].tolist() == ["f1", "recall", "precision", "specificity"]
    assert values(result, "f1")[1] == pytest.approx(metrics.f1_score(y, decided))
    both = evaluate(y, {"rule": decided, "model": y + noise}, threshold=0.5)
    assert both.scores.query("metric == 'roc_auc'")["value"].isna().tolist() == [True, False]


@pytest.mark.parametrize("first_class", [0, 1])
def test_two_models_are_not_taken_for_two_classes(first_class):
    y, noise = screened()
    models = {f"model_{first_class}": y + noise, f"model_{first_class + 1}": 2 * y + noise}
    with pytest.raises(InputError, match="dict of models"):
        evaluate(y + first_class, pd.DataFrame(models))
    found = evaluate(y + first_class, models, pos_label=first_class + 1).scores
    assert found.query("metric == 'roc_auc'")["value"].round(2).tolist() == [0.75, 0.92]


def test_tied_infinities_are_ties():
    y, scores = np.repeat([0, 1, 0], [50, 50, 100]), np.repeat([np.inf, 0], 100)
    assert values(evaluate(y, scores), "average_precision")[1] == 0.5


def test_sparse_scores_stay_sparse():
    rng, rows = np.random.default_rng(0), np.arange(10_000)
    y, wrong = (
        sparse.csr_array((np.ones(10_000), (rows, rng.integers(120, size=10_000)))) for _ in "ab"
    )
    scores = 0.6 * y + wrong * rng.random((10_000, 1))
    tracemalloc.start()
    result = evaluate(y, scores, threshold=0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000 * 120 * 8  # the scores alone, if they were dense
    dense = metrics.average_precision_score(y[:, [7]].toarray(), scores.tocsr()[:, [7]].toarray())
    assert values(result, "average_precision")[7] == pytest.approx(dense)


def test_a_model_does_not_differ_from_itself():
    (y, scores), site = scans(), np.arange(600) % 3
    twice = {"a": scores["old"], "b": scores["old"].copy()}
    result = evaluate(y, twice, threshold=1, sensitive_features=site)
    assert not result.differences[["difference", "low", "high"]].any(axis=None)


def test_paired_intervals_have_their_true_width():
    rng = np.random.default_rng(0)
    y, shared = rng.random((500, 200)) < 0.1, rng.normal(size=(500, 200))  # a run in each column
    models = {name: 1.2 * y + 0.95 * shared + 0.3 * rng.normal(size=y.shape) for name in "ab"}
    found = evaluate(y, models, threshold=1).differences.query("label != 'macro'")
    for _, own in found.groupby("metric"):
        assert 0.9 < (own["high"] - own["low"]).mean() / (3.92 * own["difference"].std()) < 1.2
        assert ((own["low"] <= 0) & (own["high"] >= 0)).mean() > 0.91

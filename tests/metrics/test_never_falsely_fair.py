"""Labels and predictions that do not belong together are never scored in silence."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.metrics import f1_score

from skfair_sampling.exceptions import InputError
from skfair_sampling.metrics import (
    equalized_odds,
    group_table,
    label_report,
    macro_f1,
    make_fairness_scorer,
    statistical_parity,
)

SEX = list("mmmmffff")
TRUTH = pd.DataFrame({"a": [1, 0, 1, 0], "b": [1, 1, 1, 0]})


@pytest.mark.parametrize(
    ("true", "predicted", "message"),
    [
        (["yes.", "no."], ["yes", "no"], "'no.', 'yes.' but y_pred holds 'no', 'yes'"),
        (["no", "a b"], ["no", "a_b"], "'a b'.*'a_b'"),
        (["Yes", "no"], ["yes", "no"], "'Yes'.*'yes'"),
        ([" a", " a"], ["a", "a"], "' a' but y_pred holds 'a'"),
        (["yes", "no"], ["Y", "N"], "'yes'.*'Y'"),
        ([1, 2], [0, 1], "1, 2 but y_pred holds 0, 1"),
        ([-1, 1], [False, True], "-1, 1.*False, True"),
        ([1, 2], [0, 0], "1, 2 but y_pred holds 0"),
        ([1, 2, 3, 3], [0, 1, 2, 2], "1, 2, 3 but y_pred holds 0, 1, 2"),
        ([0, 1], ["0", "1"], "0, 1.*'0', '1'"),
        ([0, 1], [0.25, 0.75], "0, 1.*scores, such as 0.25"),
        ([0, 1], range(8), "0, 1.*0, 1, 2.*scores"),
    ],
)
def test_classes_that_cannot_be_the_same_are_shown(true, predicted, message):
    true, predicted = (list(values) * (8 // len(values)) for values in (true, predicted))
    with pytest.raises(ValueError, match=message):
        statistical_parity(true, predicted, sensitive_features=SEX, pos_label=true[0])
    with pytest.raises(ValueError, match=message):
        macro_f1(true, predicted)


@pytest.mark.parametrize("name", ["neg_statistical_parity", "accuracy", "macro_f1"])
def test_a_model_fitted_on_another_spelling_is_refused(name):
    X = np.arange(8)[:, None] // 4
    model = DummyClassifier().fit(X, ["yes", "no"] * 4)
    with pytest.raises(ValueError, match="'yes.' but y_pred holds 'no', 'yes'"):
        make_fairness_scorer(name, 0)(model, X, ["yes.", "no."] * 4)


def test_a_class_that_is_never_predicted_or_never_true_is_no_error():
    assert statistical_parity([0, 1] * 4, [0] * 8, sensitive_features=SEX) == 0
    assert statistical_parity([0] * 8, [1] * 4 + [0] * 4, sensitive_features=SEX) == 1
    for true, predicted in [([0, 1, 2], [0, 1, 3]), ([0, 1, 1], [0, 2, 2])]:
        assert macro_f1(true, predicted) == pytest.approx(
            f1_score(true, predicted, average="macro")
        )


def test_a_third_class_in_the_predictions_is_refused():
    with pytest.raises(InputError, match="only 'no', 'yes', but y_pred also holds 'N'"):
        equalized_odds(["yes", "no"] * 4, ["yes", "N"] * 4, sensitive_features=SEX, pos_label="yes")


@pytest.mark.parametrize("name", ["y_pred", "sensitive_features", "sample_weight"])
def test_one_index_in_two_orders_is_refused(name):
    hired = pd.Series([1, 1, 0, 0] * 5)
    given = {"y_pred": hired, "sensitive_features": hired, "sample_weight": hired + 1}
    given[name] = given[name].sample(frac=1, random_state=0)
    with pytest.raises(InputError, match=f"y_true and {name}"):
        statistical_parity(hired, **given)


def test_a_labels_row_has_its_own_error_rate():
    predicted, sex = TRUTH.assign(b=[0, 1, 0, 1]), list("ffmm")
    table = group_table(TRUTH, predicted, sensitive_features=sex)
    assert table["error_rate"].tolist() == [0, 0.5, 0, 1]
    table = group_table(TRUTH, predicted, sensitive_features=sex, pos_label="a")
    assert table["error_rate"].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("true", "predicted"),
    [
        (TRUTH, TRUTH[["b", "a"]]),
        (TRUTH, pl.from_pandas(TRUTH[["b", "a"]])),
        (TRUTH.set_axis([7, 3], axis=1), TRUTH.set_axis([7, 3], axis=1)[[3, 7]]),
        (TRUTH.set_axis([1, 0], axis=1), pd.DataFrame(TRUTH.to_numpy())),
        (TRUTH, TRUTH.add_prefix("predicted_")),
        (TRUTH[["b", "a"]], [["a", "b"], ["b"], ["b", "a"], []]),
        ([["a", "b"], ["b"], ["b", "a"], []], TRUTH.to_numpy()),
    ],
)
def test_label_columns_match_by_name_where_they_have_names(true, predicted):
    assert macro_f1(true, predicted) == 1


def test_lists_may_lack_a_label():
    assert label_report([["a"], ["b"], []], [["a"], ["c"], []]).macro_f1 == pytest.approx(1 / 3)


@pytest.mark.parametrize("predicted", [["b", "x"], ["x", "y"], ["a", "x"]])
def test_names_that_contradict_the_order_are_refused(predicted):
    with pytest.raises(ValueError, match=f"'a', 'b' but y_pred has '{predicted[0]}'"):
        macro_f1(TRUTH, TRUTH.set_axis(predicted, axis=1))


def test_the_training_labels_match_by_name_too():
    truth = pd.DataFrame({"common": [1, 1, 1, 0], "rare": [0, 0, 0, 1]})
    report = label_report(truth, truth.assign(rare=0), y_train=truth[["rare", "common"]])
    assert (report.labels, report.rarer_half) == (("rare", "common"), 0)
    with pytest.raises(ValueError, match="but y_train holds 'A', 'B'"):
        label_report(list("ab"), list("ab"), y_train=list("ABB"))


@pytest.mark.parametrize("form", ["predicted_{}", "{} (model)", "P({})"])
def test_a_label_is_found_inside_a_longer_name(form):
    truth = TRUTH.set_axis(["male", "female"], axis=1)
    assert macro_f1(truth, truth[["female", "male"]].rename(columns=form.format)) == 1


def test_numbered_names_in_another_order_are_refused_unless_the_truth_has_no_names():
    predicted = TRUTH.set_axis(["p1", "p0"], axis=1)
    assert macro_f1(TRUTH.to_numpy(), predicted) == 1
    with pytest.raises(ValueError, match="'y0', 'y1' but y_pred has 'p1', 'p0'"):
        macro_f1(TRUTH.set_axis(["y0", "y1"], axis=1), predicted)


@pytest.mark.parametrize(
    ("true", "predicted", "message"),
    [
        (TRUTH, TRUTH / 2, "scores, such as 0.5. Turn them into classes with a threshold"),
        ([["a"], ["a", "b"]], [["a"], ["b"]], r"pass \[set\(row\) for row in y_pred\]"),
    ],
)
def test_predictions_in_another_form_get_the_right_way_out(true, predicted, message):
    with pytest.raises(ValueError, match=message):
        macro_f1(true, predicted)


def test_a_dict_of_sensitive_features_takes_single_columns_and_no_dask():
    def gap(sex):
        return statistical_parity(TRUTH["b"], TRUTH["b"], sensitive_features={"sex": sex})

    assert gap(np.array([[0], [0], [1], [1]])) == gap(pd.DataFrame({"s": list("ffmm")})) == 0.5
    with pytest.raises(ValueError, match=r"sensitive_features\['sex'\] has 2 columns"):
        gap(TRUTH)
    with pytest.raises(TypeError, match=r"sensitive_features is a Dask collection.*compute"):
        gap(pytest.importorskip("dask.dataframe").from_pandas(TRUTH["a"], 2))


@pytest.mark.parametrize(
    ("true", "predicted", "pos_label"),
    [
        (["H", "L", "mid", "H"], ["high", "mid"], "H"),
        ([1, 2, 3, 3], [1, 0], 3),
        (["yes"] * 4, ["Y", "N"], "yes"),
    ],
)
def test_a_favourable_class_that_may_go_by_another_name_is_refused(true, predicted, pos_label):
    with pytest.raises(InputError, match="y_pred also holds"):
        statistical_parity(
            true * 2, np.repeat(predicted, 4), sensitive_features=SEX, pos_label=pos_label
        )

"""Classes, label names, scores and thresholds mean what the user meant, or are refused."""

import ast

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.ensemble import RandomForestClassifier

from skfair_sampling import DEMVSampler, FairerCoverageSampler
from skfair_sampling._core.labels import read_labels
from skfair_sampling._core.predictions import column_order
from skfair_sampling._core.scores import read_scores, read_thresholds
from skfair_sampling.exceptions import InputError
from skfair_sampling.metrics import disparate_impact, macro_f1, statistical_parity
from skfair_sampling.model_selection import stratified_split

ROW = np.arange(4000)


@pytest.mark.parametrize(
    "amounts",
    [
        np.r_[30000 + np.arange(200), 60000 + np.arange(200)],
        30000 + 1000 * (ROW % 90),  # rounded salaries, each of which many people earn
        300 + ROW % 550,  # credit scores
        1.0 * (30000 + 7 * ROW),
    ],
)
def test_amounts_are_no_classes_unless_declared(amounts):
    sex = np.arange(len(amounts)) % 2
    with pytest.raises(InputError, match=f"continuous.*from {amounts.min()} to.*Categorical"):
        statistical_parity(amounts, amounts, sensitive_features=sex)
    assert macro_f1(pd.Categorical(amounts), amounts) == 1


@pytest.mark.parametrize(
    "classes",
    [
        ROW % 100,
        1 + ROW % 1000,
        1000 + 37 * (ROW % 100),  # codes of occupations
        np.random.default_rng(0).integers(1000, size=100),  # a small test set of many classes
        [f"class {number}" for number in ROW % 100],
        ["agree", "strongly agree", "disagree", "strongly disagree"],
        ["red oak", "white oak", "red maple", "oak"],
        ["Black, non-Hispanic", "White, non-Hispanic", "Hispanic"],
        ["granted", "granted, in part", "refused"],
        ["[0,10]", "(10,20]"],
        ["C", "C+", "C++", "<5", ">5", "-", "?", "."],
    ],
)
def test_real_classes_pass(classes):
    assert set(read_labels(classes).names) == set(np.asarray(classes).tolist())


@pytest.mark.parametrize("separator", ["|", ";", ",", ", ", " "])
def test_joined_labels_are_refused_with_a_way_out_that_works(separator):
    tags = [["oak", "elm"], ["oak"], ["ash"], ["elm"], ["elm", "ash"]] * 4
    y = pd.Series([separator.join(row) for row in tags])
    with pytest.raises(InputError, match="several labels in one") as caught:
        FairerCoverageSampler(6).fit(y, y)
    advice = str(caught.value).split("pass ")[1].split(". If")[0]
    assert read_labels(eval(advice, {"y": y})).names == ["ash", "elm", "oak"]
    assert len(FairerCoverageSampler(6).fit(y, pd.Categorical(y)).result_.labels) == 5


def test_lists_that_dask_made_text_are_refused():
    table = pd.DataFrame({"tags": [["oak", "elm"], ["oak"], ["ash"], ["elm"]] * 5})
    lazy = dd.from_pandas(table, 2)
    with pytest.raises(InputError, match="literal_eval.*convert-string"):
        FairerCoverageSampler(6).fit(lazy, lazy["tags"])
    by_text = [set(ast.literal_eval(row)) for row in lazy["tags"].compute()]
    assert read_labels(by_text).names == ["ash", "elm", "oak"]
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = dd.from_pandas(table, 2)
        assert len(FairerCoverageSampler(6).fit(lazy, lazy["tags"]).result_.labels) == 3


@pytest.mark.parametrize(
    "pair",
    [("Male", "male"), ("yes", "yes."), (" a", "a"), (7, "7"), ("a b", "a_b"), ("\ufeffa", "a")],
)
@pytest.mark.parametrize("container", [list, pd.Categorical])
def test_two_spellings_are_refused_unless_declared(pair, container):
    values, plain = [*pair, "other"] * 4, [0, 1] * 6
    for run in (
        lambda given: statistical_parity(plain, plain, sensitive_features=given),
        lambda given: DEMVSampler().fit(plain, plain, sensitive_features=given),
        lambda given: FairerCoverageSampler(6).fit(plain, given),
        lambda given: stratified_split(given, (0.5, 0.5)),
    ):
        with pytest.raises(InputError, match="holds both") as caught:
            run(container(values))
        assert all(repr(value) in str(caught.value) for value in pair)
        run(pd.Categorical(values, [*pair, "other"], ordered=True))


def test_declared_tuples_are_scored_as_classes():
    y = pd.Series([("a", "b"), ("a", "c")] * 2, dtype="category")
    assert macro_f1(y, y.iloc[[0, 1, 0, 0]].to_numpy()) == pytest.approx((4 / 5 + 2 / 3) / 2)


def test_a_misspelt_group_is_refused():
    region, decided = np.tile(["west", "south", "north"], 100), np.tile([1, 0, 1], 100)
    for unprivileged in (["west", "South"], "South"):
        with pytest.raises(InputError, match="'South'"):
            disparate_impact(decided, decided, sensitive_features=region, unprivileged=unprivileged)


def test_a_predicted_class_that_the_truth_lacks_can_be_declared():
    truth, decided, sex = ["no", "yes"] * 4, ["yes"] * 4 + ["later"] * 4, list("ffffmmmm")
    with pytest.raises(InputError, match="also holds 'later'.*Categorical"):
        statistical_parity(truth, decided, sensitive_features=sex, pos_label="yes")
    declared = pd.Categorical(truth, ["later", "no", "yes"])
    assert statistical_parity(declared, decided, sensitive_features=sex, pos_label="yes") == 1


def test_the_classes_in_a_list_count_as_one():
    outcome = ["granted", "in part", "refused", "refused", "granted", "in part", "in part", "no"]
    given = {"sensitive_features": list("ffffmmmm"), "pos_label": ["granted", "in part"]}
    assert disparate_impact(outcome, outcome, **given) == pytest.approx(0.5 / 0.75)


@pytest.mark.parametrize(
    ("labels", "columns", "order"),
    [
        (["oak", "elm"], ["elm_score", "p_oak"], [1, 0]),
        (["oak", "elm"], ["ELM", "Oak"], [1, 0]),
        (["oak", "elm"], ["pElm", "pOak"], [1, 0]),
        (["oak", "elm"], ["pelm", "poak"], [1, 0]),
        (["male", "female"], ["P(female)", "male score"], [1, 0]),
        (["oak", "red oak"], ["red_oak_score", "p_oak"], [1, 0]),
        (["true_oak", "true_elm"], ["elm score", "p oak"], [1, 0]),
        (["<=50K", ">50K"], ["p >50K", "p <=50K"], [1, 0]),
        ([-1, 1], ["p_1", "p_-1"], [1, 0]),
        ([0, 1, 2], ["p2", "p0", "p1"], [1, 2, 0]),
        (["y0", "y1"], ["p0", "p1"], [0, 1]),
        (["y0", "y1"], ["p1", "p0"], None),
        ([1, 2, 3], ["p0", "p1", "p2"], None),
        (["high", "low", "medium"], ["p0", "p1", "p2"], None),
        (["oak", "elm"], ["oak", "ash"], None),
        (["oak", "elm"], ["oak_or_elm", "elm"], None),
    ],
)
def test_columns_match_by_name_or_not_at_all(labels, columns, order):
    if order is None:
        with pytest.raises(InputError, match="which column is which.*by position"):
            column_order(labels, columns, ("y", "scores"))
    else:
        assert column_order(labels, columns, ("y", "scores")) == order


@pytest.mark.parametrize("unnamed", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_columns_without_names_are_taken_in_order(unnamed):
    labels, scores = read_labels(pd.DataFrame({"b": [0, 1, 1], "a": [1, 0, 1]})), np.eye(3)[:, :2]
    assert_array_equal(read_scores(unnamed(scores), labels, [0, 1]).values, scores.T)


def test_thresholds_follow_the_columns_of_the_scores():
    labels = read_labels(pd.DataFrame({"oak": [0, 1], "elm": [1, 0]}))
    scores = read_scores(pd.DataFrame({"p_elm": [0.9, 0.1], "p_oak": [0.2, 0.8]}), labels, [0, 1])
    for threshold in (
        [0.3, 0.6],
        {"elm": 0.3, "oak": 0.6},
        pd.Series({"p_oak": 0.6, "p_elm": 0.3}),
    ):
        assert read_thresholds(threshold, scores, labels.names, [0, 1]) == [0.6, 0.3]
    one = read_scores([0.1, 0.9], read_labels([0, 1]), [1])
    with pytest.raises(InputError, match="2 values, for 1 column"):
        read_thresholds([0.3, 0.6], one, [0, 1], [1])


def test_a_label_that_was_constant_in_training_is_never_scored_by_a_guess():
    y = np.column_stack([np.ones(6, int), np.arange(6) % 2])
    model = RandomForestClassifier(3, random_state=0).fit(y, y)
    y_score = model.predict_proba(y)
    with pytest.raises(InputError, match="constant in training") as caught:
        read_scores(y_score, read_labels(y), [0, 1])
    advice = str(caught.value).split("label: ")[1].rstrip(".")
    matrix = eval(advice, {"numpy": np, "y_score": y_score, "model": model})
    assert_array_equal(read_scores(matrix, read_labels(y), [0, 1]).values[0], 1)

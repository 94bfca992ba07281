import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.model_selection import GridSearchCV, StratifiedShuffleSplit, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from skfair_sampling.exceptions import SplitWarning
from skfair_sampling.model_selection import (
    MultilabelStratifiedGroupKFold,
    MultilabelStratifiedKFold,
    MultilabelStratifiedShuffleSplit,
)

PATIENT = np.arange(400) // 2


def rows_tested(cv, y, groups=None):
    return [test.tolist() for _, test in cv.split(y, y, groups)]


@pytest.mark.parametrize("routed", [False, True])
@pytest.mark.parametrize(
    ("cv", "groups"),
    [
        (MultilabelStratifiedKFold(4), None),
        (MultilabelStratifiedKFold(4), PATIENT),
        (MultilabelStratifiedGroupKFold(4), PATIENT),
        (MultilabelStratifiedShuffleSplit(4, test_size=0.25, random_state=0), None),
        (MultilabelStratifiedShuffleSplit(4, test_size=0.25, random_state=0), PATIENT),
    ],
)
def test_they_work_as_cv(tags, cv, groups, routed):
    X, y = tags
    model, given = DecisionTreeClassifier(max_depth=1), {} if groups is None else {"groups": groups}
    with sklearn.config_context(enable_metadata_routing=routed):
        options = {"params": given} if routed else given
        used = cross_validate(model, X, y, cv=cv, return_indices=True, **options)["indices"]
        search = GridSearchCV(model, {"max_depth": [1]}, cv=cv).fit(X, y, **given)
    assert search.n_splits_ == len(used["test"]) == 4
    for train, test in zip(used["train"], used["test"], strict=True):
        assert sorted([*train, *test]) == list(range(400))
        assert len(test) == 100
        assert (abs(y[test].sum(axis=0) - y.sum(axis=0) / 4) < 1).all()
        assert groups is None or not set(groups[train]) & set(groups[test])


def test_folds_repeat_unless_shuffled_with_another_seed(tags):
    _, y = tags
    plain = MultilabelStratifiedKFold()
    assert rows_tested(plain, y) == rows_tested(pickle.loads(pickle.dumps(plain)), y)
    assert sorted(np.concatenate(rows_tested(plain, y))) == list(range(400))
    one, two = (MultilabelStratifiedKFold(shuffle=True, random_state=seed) for seed in (1, 2))
    assert rows_tested(one, y) == rows_tested(one, y) != rows_tested(two, y)
    assert repr(one).endswith("KFold(bins=None, n_splits=5, random_state=1, shuffle=True)")


@pytest.mark.parametrize(
    "sizes",
    [{}, {"test_size": 0.33}, {"train_size": 0.61}, {"train_size": 40, "test_size": 0.2}],
)
def test_shuffled_sizes_are_those_of_scikit_learn(sizes):
    y = np.arange(101) % 3
    ours, theirs = (
        [list(map(len, split)) for split in cv(3, **sizes, random_state=0).split(y, y)]
        for cv in (MultilabelStratifiedShuffleSplit, StratifiedShuffleSplit)
    )
    assert ours == theirs


def test_rows_left_out_do_not_take_a_rare_label():
    y = np.array([0] * 198 + [1] * 2)
    cv = MultilabelStratifiedShuffleSplit(3, train_size=20, test_size=10, random_state=0)
    assert [(y[train].sum(), y[test].sum()) for train, test in cv.split(y, y)] == [(1, 1)] * 3


def test_repeated_splits_are_reported():
    y, site = [0, 1] * 5, [0] * 2 + [1] * 4 + [2] * 4
    with pytest.warns(SplitWarning, match="same test rows") as caught:
        rows_tested(MultilabelStratifiedShuffleSplit(3, test_size=0.2), y, site)
    assert len(caught) == 1


def test_groups_are_never_dropped_in_silence(tags):
    _, y = tags
    by_patient = rows_tested(MultilabelStratifiedGroupKFold(), y, PATIENT)
    assert rows_tested(MultilabelStratifiedKFold(), y, PATIENT) == by_patient
    with pytest.raises(ValueError, match="needs groups"):
        rows_tested(MultilabelStratifiedGroupKFold(), y)


def test_groups_in_another_order_than_x_are_refused(tags):
    X, y = pd.DataFrame(tags[0]), np.asarray(tags[1])
    shuffled = pd.Series(PATIENT).sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match=r"X and groups .* groups.loc\[X.index\]"):
        MultilabelStratifiedKFold(2).split(X, y, shuffled)
    for train, test in MultilabelStratifiedKFold(2).split(X, y, shuffled.loc[X.index]):
        assert not set(PATIENT[train]) & set(PATIENT[test])


def test_a_model_that_memorises_patients_gains_nothing():
    rng = np.random.default_rng(0)
    patient = rng.permutation(np.repeat(np.arange(300), 6))
    X = rng.normal(size=(300, 10))[patient] + 0.2 * rng.normal(size=(1800, 10))
    y, model = rng.integers(2, size=300)[patient], KNeighborsClassifier(3)
    cv = MultilabelStratifiedKFold()
    assert cross_validate(model, X, y, groups=patient, cv=cv)["test_score"].mean() < 0.6
    assert cross_validate(model, X, y, cv=cv)["test_score"].mean() > 0.95


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MultilabelStratifiedKFold(1), "n_splits"),
        (lambda: MultilabelStratifiedKFold(random_state=0), "no effect"),
        (lambda: MultilabelStratifiedKFold().split([1, 2], [0, 1, 0]), "X has 2 rows"),
        (lambda: MultilabelStratifiedKFold().split([1, 2]), "y is None"),
        (lambda: MultilabelStratifiedShuffleSplit(test_size=1.0), "test_size must be"),
        (lambda: rows_tested(MultilabelStratifiedShuffleSplit(test_size=4), [0, 1] * 2), "not fit"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()

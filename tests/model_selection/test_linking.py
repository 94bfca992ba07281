import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from skfair_sampling._core.related import same_ids
from skfair_sampling.exceptions import SplitWarning
from skfair_sampling.model_selection import _linking, related_rows


@pytest.mark.filterwarnings("ignore::skfair_sampling.exceptions.SplitWarning")
@pytest.mark.parametrize("seed", range(20))
def test_it_agrees_with_the_closure_of_all_links(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(_linking, "get_pandas", lambda: None)
    rng = np.random.default_rng(seed)
    ids = rng.integers(60, size=(40, 1 + seed % 3)).astype(float)
    ids[rng.random(ids.shape) < 0.3] = np.nan
    pairs = rng.integers(40, size=(seed % 5, 2))
    linked = (ids[:, None] == ids).any(axis=2) | np.eye(40, dtype=bool)
    linked[pairs[:, 0], pairs[:, 1]] = linked[pairs[:, 1], pairs[:, 0]] = True
    first = np.linalg.matrix_power(linked, 40).argmax(axis=1).tolist()
    frame = pd.DataFrame(ids).astype("Int64")
    assert related_rows(*ids.T, pairs=pairs).tolist() == first
    assert related_rows(frame, pairs=set(map(tuple, pairs.tolist()))).tolist() == first
    assert related_rows(pa.table(frame.astype("string")), pairs=iter(pairs)).tolist() == first


def test_spellings_link_and_blanks_do_not():
    ids = [7, "7", " 007", "7.0", "Thanks", "thanks ", "", " ", None, np.nan, "1.1", "1.10"]
    before = list(ids)
    for column in (ids, pd.Series(ids), pd.Series(ids, dtype="category")):
        assert related_rows(column).tolist() == [0, 0, 0, 0, 4, 4, 6, 7, 8, 9, 10, 11]
    assert ids == before


def plainest(text):
    """The rule for ids, for one at a time. It knows the characters of the test below."""
    words = " ".join(re.split(r"[\s_\0]+", text.lower().replace("\u200b", "")))
    core = words.strip(" '").rstrip(". ") or words.strip()
    number = re.fullmatch(r"\+?(\d+)(\.0*)?", core)
    return str(int(number[1])) if number else core


@pytest.mark.parametrize("seed", range(40))
def test_ids_are_compared_all_at_once_as_they_would_be_one_by_one(seed):
    rng = np.random.default_rng(seed)
    letters = rng.choice([*"aAB007.+ _'\t\0\u200b\u00e9\u00c9", "x" * 70], 6).tolist()
    letters += ["\0"] * (seed % 10 == 0)  # NumPy drops it
    drawn = [
        "".join(letters[i] for i in rng.integers(len(letters), size=n % 6)) for n in range(400)
    ]
    ids = list(dict.fromkeys(drawn))
    keys = list(map(plainest, ids))
    assert same_ids(ids).tolist() == [keys.index(key) if key else -1 for key in keys]


def test_accents_are_the_same_however_they_are_stored():
    ids = ["Jos\u00e9", "Jose\u0301", "Jose", "JOS\u00c9"]
    assert related_rows(ids).tolist() == [0, 0, 2, 0]


def test_columns_are_compared_only_with_themselves():
    assert related_rows([1, 2, 3], [2, 1, 1]).tolist() == [0, 1, 1]
    assert related_rows(range(3), pairs=[(2, 0)]).tolist() == [0, 1, 0]
    assert related_rows([]).tolist() == []


def test_long_chains_get_a_warning_and_large_families_none():
    patient = np.arange(200) // 2
    related_rows(patient, patient // 25)
    with pytest.warns(SplitWarning, match="join 40 rows, or 20% of all, beginning with row 20"):
        related_rows(patient, pairs=[(row, row + 1) for row in range(21, 58)])


def test_ids_that_relate_nothing_get_a_warning():
    with pytest.warns(SplitWarning, match="No value of groups repeats"):
        related_rows(["a/1.png", "a/2.png"], [None, None])


@pytest.mark.parametrize(
    ("ids", "pairs", "message"),
    [
        ([], [(0, 1)], r"related_rows\(range\(n_rows\), pairs=pairs\)"),
        ([[1, 1], [1]], None, r"ids\[1\] has 1 rows but ids\[0\] has 2"),
        (["patient"], None, "must be an array"),
        ([pd.Series([[1], [2]])], None, "plain value"),
        ([[1, 1]], [(0, 2)], "position 2, but there are 2 rows"),
        ([[1, 1]], [(0, -1)], "position -1"),
        ([[1, 1]], [("a.png", "b.png")], "Look names up"),
        ([[1, 1]], [0, 1], r"shape \(2,\)"),
        ([[1, 1]], {"a.png": ["b.png"]}, "two positions"),
    ],
)
def test_bad_input_is_refused(ids, pairs, message):
    with pytest.raises(ValueError, match=message):
        related_rows(*ids, pairs=pairs)

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skfair_sampling.evaluation import SplitDisplay
from skfair_sampling.exceptions import SplitWarning
from skfair_sampling.model_selection import stratified_split


def points(display):
    return {line.get_label(): line.get_ydata() for line in display.ax_.lines}


def test_shares_run_from_the_commonest_label_and_absences_are_marked():
    with pytest.warns(SplitWarning):
        split = stratified_split([r"$\oops{$"] + ["b"] * 11, (0.75, 0.25), random_state=0)
    display = SplitDisplay.from_result(split, names=("train", "test"))
    assert_allclose(points(display)["train"], [8 / 11, 1])
    assert_allclose(points(display)["test"], [3 / 11, 0])
    assert len(points(display)["no rows"]) == 1
    assert [tick.get_text() for tick in display.ax_.get_xticklabels()] == ["b", r"$\oops{$"]
    display.figure_.canvas.draw()
    with pytest.raises(ValueError, match="1 names for 2 parts"):
        SplitDisplay.from_result(split, names=["train"])


def test_many_labels_are_drawn_by_rank_and_empty_ones_left_out():
    counts = np.tile(np.arange(60), (2, 1))
    display = SplitDisplay(range(60), counts, (0.5, 0.5)).plot()
    assert_allclose(points(display)["part 1"], [0.5] * 59)
    assert "rarest" in display.ax_.get_xlabel()

import numpy as np

from skfair_sampling._core.scores import top_threshold


def top_share(scores, *options):
    return scores >= top_threshold(scores, *options)


def test_the_top_share_is_taken():
    scores = np.random.default_rng(0).permutation(100) / 100
    assert (top_share(scores, 0.1) == (scores >= 0.9)).all()


def test_ties_stay_together_on_the_nearer_side():
    scores = np.array([3.0, 2, 2, 2, 2, 1, 1, 1, 1, 1])
    assert [top_share(scores, rate).sum() for rate in (0.01, 0.2, 0.4, 1)] == [1, 1, 5, 10]


def test_the_share_is_of_the_weight():
    assert top_share(np.array([3.0, 2, 1]), 0.5, np.array([1.0, 1, 2])).tolist() == [1, 1, 0]

"""Limits, silence, interruption, and repeatability around python-mip."""

import multiprocessing
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from joblib import Parallel, delayed

from skfair_sampling import FairerCoverageSampler
from skfair_sampling._solver import cbc, exact, problem
from skfair_sampling._solver import solve as stages
from skfair_sampling.exceptions import SolverWarning

HARD = np.random.default_rng(0).random((3000, 120)) < 0.3 / np.arange(1, 121) ** 0.7
NEEDS_CBC = np.random.default_rng(11).random((1000, 12)) < 0.4 / np.arange(1, 13) ** 0.7


def solve(seed=0, **params):
    sampler = FairerCoverageSampler(300, objective="proportional", random_state=seed, **params)
    return sampler.fit(NEEDS_CBC, NEEDS_CBC)


def rows(seed):
    return solve(seed).sample_indices_.tolist()


def test_the_example_really_calls_cbc(monkeypatch):
    calls = []
    monkeypatch.setattr(exact, "optimize", lambda *a, **k: calls.append(1) or cbc.optimize(*a, **k))
    assert solve().result_.status == "optimal"
    assert calls


@pytest.mark.parametrize("objective", ["unfairness", "proportional"])
@pytest.mark.parametrize("limit", [{"work_limit": 0}, {"work_limit": 1e-4}, {"time_limit": 0}])
def test_a_limit_still_gives_feasible_rows_and_an_honest_gap(limit, objective):
    sampler = FairerCoverageSampler(600, 0.6, objective=objective, **limit).fit(HARD, HARD)
    result = sampler.result_
    assert len(set(sampler.sample_indices_)) == 600
    assert HARD[sampler.sample_indices_].sum() >= sampler.s_
    assert (result.status, result.stopped_by) == ("feasible", *limit)
    assert result.gap == (result.objective_value - result.bound) / abs(result.objective_value) > 0


def test_rows_do_not_depend_on_the_clock(monkeypatch):
    sampler = FairerCoverageSampler(600, work_limit=0.03, random_state=0)
    idle = sampler.fit(HARD, HARD).sample_indices_.tolist()
    ticks = iter(range(0, 10**12, 1000))
    monkeypatch.setattr(problem, "time", type("Busy", (), {"monotonic": lambda: next(ticks)}))
    assert sampler.fit(HARD, HARD).sample_indices_.tolist() == idle


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_seed_gives_the_same_rows_in_any_thread_or_process():
    seeds = [0, 1, 0, 1]
    expected = list(map(rows, seeds))
    assert expected[0] != expected[1]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(rows, seeds)) == expected
    samplers = [FairerCoverageSampler(300, objective="proportional", random_state=s) for s in seeds]
    fitted = Parallel(2)(delayed(sampler.fit)(NEEDS_CBC, NEEDS_CBC) for sampler in samplers)
    assert [sampler.sample_indices_.tolist() for sampler in fitted] == expected
    if sys.platform == "linux":
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map_async(rows, seeds).get(120) == expected


def test_nothing_is_printed_unless_verbose(capfd):
    cbc.close_helpers()
    sampler = solve()
    assert capfd.readouterr() == ("", "")
    assert pickle.loads(pickle.dumps(sampler)).result_.bound == sampler.result_.bound
    solve(verbose=True)
    out, err = capfd.readouterr()
    assert (out, "bound" in err) == ("", True)


def test_an_idle_helper_that_died_is_replaced():
    expected = rows(0)
    for helper in cbc._idle[os.getpid()]:
        helper.process.kill()
        helper.process.wait()
    assert rows(0) == expected


@pytest.mark.parametrize("fault", ["zipped", "no interpreter", "dies"])
def test_without_cbc_the_best_rows_come_with_one_warning(fault, monkeypatch, tmp_path):
    y = np.random.default_rng(1).random((20, 8)) < 0.4
    best = FairerCoverageSampler(6).fit(y, y).result_.objective_value
    cbc.close_helpers()
    if fault == "no interpreter":
        monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    else:
        monkeypatch.setattr(cbc, "_WORKER", tmp_path / "worker.py")
    if fault == "dies":
        (tmp_path / "worker.py").write_text("raise SystemExit('no wheel')")
    with pytest.warns(SolverWarning, match="no wheel" if fault == "dies" else "zip") as caught:
        sampler = FairerCoverageSampler(6, work_limit=0.2).fit(y, y)
    cbc.close_helpers()
    result = sampler.result_
    assert (len(caught), len(set(sampler.sample_indices_))) == (1, 6)
    assert (result.status, result.stopped_by) == ("feasible", "solver_error")
    assert result.bound <= best <= result.objective_value


def test_a_gap_that_cbc_could_not_close_goes_to_the_search(monkeypatch):
    rng = np.random.default_rng(0)
    y = rng.random((300, 30)) < rng.uniform(0.02, 0.3, 30)
    works, prove = [], exact.prove
    monkeypatch.setattr(stages, "prove", lambda *args: works.append(args[-1]) or prove(*args))
    result = FairerCoverageSampler(40).fit(y, y).result_
    assert max(works) == stages._SHORT_PROOF_WORK
    assert result.bound <= 185  # the best value known
    assert result.unfairness <= 1.05 * 189

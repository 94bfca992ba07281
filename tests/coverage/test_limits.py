"""Limits, silence, interruption, and repeatability around python-mip."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from joblib import Parallel, delayed

from skfair_sampling import FairerCoverageSampler
from skfair_sampling.coverage import _budget, _cbc, _ilp

HARD = np.random.default_rng(0).random((3000, 120)) < 0.3 / np.arange(1, 121) ** 0.7
NEEDS_CBC = np.random.default_rng(0).random((1000, 12)) < 0.4 / np.arange(1, 13) ** 0.7


def solve(seed=0, **params):
    sampler = FairerCoverageSampler(300, objective="proportional", random_state=seed, **params)
    return sampler.fit(NEEDS_CBC, NEEDS_CBC)


def rows(seed):
    return solve(seed).sample_indices_.tolist()


def test_the_example_really_calls_cbc(monkeypatch):
    calls = []
    monkeypatch.setattr(_ilp, "optimize", lambda *a, **k: calls.append(1) or _cbc.optimize(*a, **k))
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
    sampler = FairerCoverageSampler(600, work_limit=0.1, random_state=0)
    idle = sampler.fit(HARD, HARD).sample_indices_.tolist()
    ticks = iter(range(0, 10**12, 1000))
    monkeypatch.setattr(_budget, "time", type("Busy", (), {"monotonic": lambda: next(ticks)}))
    assert sampler.fit(HARD, HARD).sample_indices_.tolist() == idle


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_seed_gives_the_same_rows_in_any_thread_or_process():
    seeds = [0, 1, 0, 1]
    expected = list(map(rows, seeds))
    assert expected[0] != expected[1]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(rows, seeds)) == expected
    assert Parallel(2)(map(delayed(rows), seeds)) == expected
    if sys.platform == "linux":
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map_async(rows, seeds).get(120) == expected


def test_nothing_is_printed_unless_verbose(capfd):
    _cbc.close_helpers()
    sampler = solve()
    assert capfd.readouterr() == ("", "")
    assert pickle.loads(pickle.dumps(sampler)).result_.bound == sampler.result_.bound
    solve(verbose=True)
    out, err = capfd.readouterr()
    assert (out, "bound" in err) == ("", True)


def test_a_helper_that_died_is_replaced():
    expected = rows(0)
    for helper in _cbc._idle[os.getpid()]:
        helper.process.kill()
        helper.process.wait()
    assert rows(0) == expected


# A market-split problem, on which CBC works for hours.
ENDLESS = """
import numpy as np
from skfair_sampling.coverage._budget import Budget
from skfair_sampling.coverage._cbc import Program, optimize
program = Program()
x = program.add(np.zeros(60), 1, integer=True)
for row in np.random.default_rng(0).integers(100, size=(7, 60)):
    program.require(x, row, "=", row.sum() // 2)
outcome = optimize(program, Budget(1, {limit}, True), nodes=10**9, gap=0.5)
"""


def test_cbc_stopped_by_the_clock_claims_no_proof():
    scope = {}
    exec(ENDLESS.format(limit=0.7), scope)
    assert not scope["outcome"].finished


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_stops_cbc():
    code = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    command = [sys.executable, "-c", code + ENDLESS.format(limit=100)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert "CBC" in process.stderr.readline()
        helpers = psutil.Process(process.pid).children()
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=30)[1]
    assert helpers
    assert not any(helper.is_running() for helper in helpers)

"""CBC's process: limits on its work, and what happens when either side is stopped."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress

import psutil
import pytest

from skfair_sampling._solver import cbc
from skfair_sampling._solver.problem import Budget
from skfair_sampling.exceptions import SolverWarning

# A market-split problem, on which CBC works for hours.
ENDLESS = """
import numpy as np
from skfair_sampling._solver.cbc import optimize
from skfair_sampling._solver.problem import Budget
rows = np.random.default_rng(0).integers(100, size=(7, 60))
program = dict(subsets=[(0, 0, 1)] * 60, k=30, s=0, C=[], counts=[], kept=[], pairs=[], slopes=[])
program["limits"] = [(np.arange(60), row, side, row.sum() // 2) for row in rows for side in "<>"]
"""
# A first, short solve starts the helper. The fork then inherits the pipe to it.
FORK = """
import os, time
optimize(program, Budget(), nodes=10, gap=0.5)
if not os.fork():
    time.sleep(60)
    os._exit(0)
"""
posix = pytest.mark.skipif(sys.platform == "win32", reason="sends signals")


@pytest.fixture(scope="module")
def endless():
    scope = {}
    exec(ENDLESS, scope)
    return scope["program"]


def wait_until_solving(helper):
    """Loading CBC takes well under this much CPU time."""
    while sum(helper.cpu_times()[:2]) < 0.7:
        time.sleep(0.02)


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@contextmanager
def parent_in_mid_solve(before=""):
    """Start a Python that solves the endless program, and yield it and its helper."""
    code = f"{ENDLESS}\n{before}\noptimize(program, Budget(1, 100, True), nodes=10**9, gap=0.5)"
    with subprocess.Popen(
        [sys.executable, "-c", code], stderr=subprocess.PIPE, text=True
    ) as parent:
        started = []
        try:
            assert all("CBC" in parent.stderr.readline() for _ in range(2))
            started = psutil.Process(parent.pid).children()
            (helper,) = [own for own in started if str(cbc._WORKER) in own.cmdline()]
            wait_until_solving(helper)
            yield parent, helper
        finally:
            for process in (parent, *started):
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def test_cbc_stopped_by_the_clock_or_by_its_work_claims_no_proof(endless):
    assert not cbc.optimize(endless, Budget(1, 0.4), nodes=10**9, gap=0.5).finished
    assert not cbc.optimize(endless, Budget(), nodes=60, gap=0.5).finished


def test_a_program_too_large_for_the_work_is_not_started(endless, monkeypatch):
    monkeypatch.setattr(cbc, "_take_helper", lambda: pytest.fail("it started"))
    assert (
        cbc.optimize(endless, Budget(), nodes=cbc.affordable_nodes(15, 960, 1e5), gap=0.5)
        == cbc.CbcAnswer()
    )


@posix
def test_ctrl_c_stops_cbc():
    handler = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    with parent_in_mid_solve(handler) as (parent, helper):
        parent.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in parent.communicate(timeout=30)[1]
        assert has_ended(helper)


@posix
@pytest.mark.parametrize(
    "before",
    ["", FORK],
    ids=["alone", "with a fork that holds the pipe"],
)
def test_the_helper_ends_with_a_killed_parent(before):
    with parent_in_mid_solve(f"import warnings; warnings.simplefilter('ignore')\n{before}") as both:
        parent, helper = both
        parent.kill()
        parent.wait()
        # It takes a fifth of a second. The allowance is for a busy machine.
        deadline = time.monotonic() + 5
        while not has_ended(helper) and time.monotonic() < deadline:
            time.sleep(0.02)
        assert has_ended(helper)


def test_a_helper_killed_in_mid_solve_gives_a_warning_and_no_proof(endless):
    cbc.close_helpers()
    cbc.optimize(endless, Budget(), nodes=10, gap=0.5)
    helper = psutil.Process(cbc._idle[os.getpid()][0].process.pid)
    killer = threading.Thread(target=lambda: (wait_until_solving(helper), helper.kill()))
    killer.start()
    budget = Budget(1, 100)
    with pytest.warns(SolverWarning, match="python-mip stopped with exit code"):
        assert cbc.optimize(endless, budget, nodes=10**9, gap=0.5) == cbc.CbcAnswer()
    killer.join()
    assert budget.stopped_by == "solver_error"

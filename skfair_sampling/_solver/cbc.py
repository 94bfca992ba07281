"""Solve the integer program with python-mip's CBC, in a helper process.

CBC cannot be interrupted from Python, keeps global state, and prints when asked not
to. In a process of its own it can be killed on Ctrl-C or at a time limit, threads and
forks never share it, and its output goes nowhere. An idle helper is reused, and ends
with the interpreter.
"""

import atexit
import math
import os
import pickle
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.messages import warn
from skfair_sampling._solver.problem import Budget
from skfair_sampling.exceptions import SolverWarning

COST_TOLERANCE = 1e-8  # CBC takes a reduced cost below this for 0
_WORKER = Path(__file__).with_name("cbc_worker.py")
_GRACE_SECONDS = 0.5  # for CBC to hand over its best solution at a time limit
_POLL_SECONDS = 0.1
_ROOT_NODES = 20  # the first node costs as much as this many others
_TRIAL_STEPS = 200  # simplex steps that a node spends on choosing how to branch
_LEAST_NODE_WORK = 30_000


@dataclass(frozen=True)
class CbcAnswer:
    """What CBC established. By default, nothing.

    Attributes
    ----------
    finished : bool
        Whether no solution beats `values` or, with no values, the cut-off.
    bound : float
        No solution within the cut-off costs less.
    values : ndarray of shape (n_subsets,) or None
        The y of the best solution found.
    """

    finished: bool = False
    bound: float = -math.inf
    values: IntArray | None = None


def affordable_nodes(n_rows: int, n_coefficients: int, work: float) -> int:
    """Return how many nodes of CBC's search `work` pays for, once the first is paid.

    CBC can only be told a number of nodes. A node takes about one simplex step for each
    row, beside its trial steps, and each step touches the coefficients.
    """
    node_work = (n_rows + _TRIAL_STEPS) * n_coefficients + _LEAST_NODE_WORK
    return int(min(work / node_work, 2**31 - 1)) - _ROOT_NODES


def optimize(
    program: dict[str, Any], budget: Budget, *, nodes: int, gap: float, cutoff: float = math.inf
) -> CbcAnswer:
    """Look for the best solution that costs at most `cutoff`, to within `gap`.

    `program` holds the arguments of `integer_program.fairer_coverage`. With no `nodes` to spend, it
    is not started. If the helper fails, this warns once, and establishes nothing for the rest of
    the budget.
    """
    if nodes <= 0 or budget.cbc_failed or budget.expired():
        return CbcAnswer()
    budget.report("CBC", subsets=len(program["subsets"]), nodes=nodes)
    request = {
        "program": {name: _plain(value) for name, value in program.items()},
        "cutoff": float(cutoff),
        "gap": float(gap),
        "cost_tolerance": COST_TOLERANCE,
        "nodes": nodes,
        "seconds": max(float(budget.seconds_left()), 0.01),
    }
    try:
        helper = _take_helper()
        answer = helper.ask(request, budget)
    except OSError as error:
        budget.cbc_failed = True
        warn(
            "The solver's exact stage failed, so the rows are the best found without it, and "
            f"may lack a proof. Check that `import mip; mip.Model()` works with {sys.executable}, "
            f"and that this package is not inside a zip file. The cause: {error}",
            SolverWarning,
        )
        return CbcAnswer()
    budget.expired()  # notes whether the clock stopped CBC
    if answer is None:
        return CbcAnswer()
    _idle[os.getpid()].append(helper)
    status, bound, values = answer
    if status in ("INFEASIBLE", "INT_INFEASIBLE"):
        # CBC also says so when the clock stops it during its first LP.
        return CbcAnswer() if budget.timed_out else CbcAnswer(True, cutoff)
    known = status != "ERROR" and bound is not None and abs(bound) < 1e20
    bound = min(bound, cutoff) if known else -math.inf
    return CbcAnswer(status == "OPTIMAL", bound, None if values is None else np.array(values))


def _plain(value: Any) -> Any:
    """Turn arrays into lists, since the helper starts sooner without NumPy."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value


def _take_helper() -> "_Helper":
    """Return an idle helper that still runs, or else a new one."""
    while True:
        try:
            helper = _idle[os.getpid()].pop()
        except IndexError:
            return _Helper()
        if helper.process.poll() is None:
            return helper
        helper.close()


class _Helper:
    """A running `cbc_worker`, used by one thread at a time. Its failures are OSErrors."""

    def __init__(self) -> None:
        # In a frozen application, sys.executable would start that application again.
        if getattr(sys, "frozen", False) or not sys.executable or not _WORKER.is_file():
            raise FileNotFoundError(f"{_WORKER} cannot be run as a script.")
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self.process: Any = subprocess.Popen(
                [sys.executable, "-P", str(_WORKER), str(os.getpid()), *map(str, sys.path)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                # Out of reach of the terminal's Ctrl-C, which CBC would take as a limit.
                start_new_session=True,
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
            )
        except OSError:
            self._log.close()
            raise

    def ask(self, request: dict[str, Any], budget: Budget) -> Any:
        """Return the answer. If time runs out first, close and return None."""
        answer = None
        with ThreadPoolExecutor(1) as pool:
            try:
                exchange = pool.submit(self._exchange, request)
                while wait([exchange], timeout=_POLL_SECONDS).not_done:
                    if budget.seconds_left() < -_GRACE_SECONDS:
                        return None
                    budget.report("CBC", throttle=True)
                answer = exchange.result()
            finally:
                if answer is None:
                    self.process.kill()
                    pool.shutdown()
                    self.close()
        return answer

    def _exchange(self, request: dict[str, Any]) -> Any:
        try:
            pickle.dump(request, self.process.stdin)
            self.process.stdin.flush()
            return pickle.load(self.process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            self.process.kill()
            code = self.process.wait()
            self._log.seek(0)
            printed = self._log.read()[-2000:].decode(errors="replace")
            raise ChildProcessError(
                f"python-mip stopped with exit code {code}.\n{printed}".strip()
            ) from error

    def close(self) -> None:
        """End the process and release its files."""
        self.process.kill()
        self.process.wait()
        for file in (self.process.stdin, self.process.stdout, self._log):
            with suppress(OSError):
                file.close()


# By owner, so that a forked child leaves its parent's helpers alone.
_idle: defaultdict[int, list[_Helper]] = defaultdict(list)


@atexit.register
def close_helpers() -> None:
    """End this process's idle helpers."""
    for helper in _idle.pop(os.getpid(), []):
        helper.close()

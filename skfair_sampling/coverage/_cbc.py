"""Integer programs, and the helper process that solves them with python-mip.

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
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling.coverage._budget import Budget

_GRACE_SECONDS = 0.5  # for CBC to hand over its best solution at a time limit


@dataclass
class Program:
    """A mixed-integer linear program to minimise."""

    variables: list[list[Any]] = field(default_factory=list)
    rows: list[tuple[list[int], list[float], str, float]] = field(default_factory=list)
    constant: float = 0.0

    def add(self, low: Any, high: Any, cost: Any = 0, *, integer: bool = False) -> range:
        """Add variables, broadcasting the arguments, and return their positions."""
        start = len(self.variables)
        table = np.column_stack(np.broadcast_arrays(low, high, cost)).astype(float)
        self.variables += [[*entry, integer] for entry in table.tolist()]
        return range(start, len(self.variables))

    def charge(self, variables: Iterable[int], costs: Iterable[Any]) -> None:
        """Add to the costs of variables."""
        for variable, cost in zip(variables, costs, strict=True):
            self.variables[variable][2] += float(cost)

    def require(
        self,
        variables: Iterable[Any],
        factors: Iterable[Any],
        sense: Literal["<", "=", ">"],
        value: Any,
    ) -> None:
        """Add a linear constraint. Inequalities are not strict."""
        row = list(map(int, variables)), list(map(float, factors)), sense, float(value)
        self.rows.append(row)

    @property
    def size(self) -> int:
        """The number of coefficients, which is what a node's cost grows with."""
        return len(self.variables) + sum(len(row[0]) for row in self.rows)


@dataclass(frozen=True)
class Outcome:
    """What CBC established."""

    finished: bool  # nothing beats `values`, or with no values, the cut-off
    bound: float  # no solution within the cut-off costs less
    values: FloatArray | None


def optimize(
    program: Program, budget: Budget, *, nodes: int, gap: float, cutoff: float = math.inf
) -> Outcome:
    """Look for the best solution that costs at most `cutoff`, to within `gap`."""
    request = {
        "variables": program.variables,
        "rows": program.rows,
        "cutoff": float(cutoff - program.constant) if math.isfinite(cutoff) else None,
        "gap": float(gap),
        "nodes": min(nodes, 2**31 - 1),
        "seconds": max(float(budget.seconds_left()), 0.01),
    }
    idle = _idle[os.getpid()]
    try:
        helper = idle.pop()
    except IndexError:
        helper = _Helper()
    if helper.process.poll() is not None:
        helper.close()
        helper = _Helper()
    answer = helper.ask(request, budget)
    budget.expired()
    if answer is None:
        return Outcome(False, -math.inf, None)
    idle.append(helper)
    status, bound, found = answer
    values = None if found is None else np.array(found)
    if status in ("INFEASIBLE", "INT_INFEASIBLE"):
        # CBC also says so when the clock stops it during its first LP.
        proven = not budget.timed_out
        return Outcome(proven, cutoff if proven else -math.inf, None)
    known = status != "ERROR" and bound is not None and abs(bound) < 1e20
    bound = min(bound + program.constant, cutoff) if known else -math.inf
    return Outcome(status == "OPTIMAL", bound, values)


class _Helper:
    """A running `_cbc_worker`, used by one thread at a time."""

    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        process: Any = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("_cbc_worker.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            # Out of reach of the terminal's Ctrl-C, which CBC would take as a limit.
            start_new_session=True,
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        )
        pickle.dump([str(entry) for entry in sys.path], process.stdin)
        self.process = process

    def ask(self, request: dict[str, Any], budget: Budget) -> Any:
        """Return the answer. If time runs out first, close and return None."""
        answer = None
        with ThreadPoolExecutor(1) as pool:
            try:
                exchange = pool.submit(self._exchange, request)
                while wait([exchange], timeout=0.1).not_done:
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
        except (EOFError, OSError) as error:
            code = self.process.wait()
            self._log.seek(0)
            raise RuntimeError(
                f"python-mip stopped with exit code {code}. Check that `import mip; "
                f"mip.Model()` works with {sys.executable}. It printed:\n"
                + self._log.read()[-2000:].decode(errors="replace")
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

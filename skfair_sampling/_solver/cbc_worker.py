"""The process that runs python-mip. `cbc` starts this file as a script.

Its arguments are the parent's process id and ``sys.path``. It reads pickled requests on
standard input and answers each on standard output. It ends when its parent does, even
in the middle of a solve: CBC releases the interpreter's lock, so other threads can watch.
"""

import gc
import math
import os
import pickle
import sys
import threading
import time
from importlib import import_module
from queue import SimpleQueue
from typing import Any

_WATCH_SECONDS = 0.2


def solve(request: dict[str, Any]) -> tuple[str, float | None, list[int] | None]:
    """Return CBC's status, its bound and its best solution."""
    import mip
    from mip.cbc import cbc_set_parameter

    model = mip.Model(solver_name=mip.CBC)
    model.verbose = 0
    model.threads = 1
    # The default relative gap would pass off a near miss as a proof.
    model.max_mip_gap = 0
    model.max_mip_gap_abs = request["gap"]
    model.opt_tol = request["cost_tolerance"]
    # The programs arrive reduced and with their own cuts; CBC's only cost time.
    model.cuts = 0
    model.preprocess = 0
    # Its heuristics and its dives run searches of their own, which no node limit counts.
    model.pump_passes = 0
    cbc_set_parameter(model.solver, "heur", "off")
    cbc_set_parameter(model.solver, "depthMiniBab", "-999")
    y = import_module("integer_program").fairer_coverage(model, **request["program"])
    if request["cutoff"] < math.inf:
        model.cutoff = request["cutoff"] - model.objective_const  # which CBC knows nothing of
    status = model.optimize(max_nodes=request["nodes"], max_seconds=request["seconds"])
    found = [round(y_l.x) for y_l in y] if model.num_solutions else None
    return status.name, model.objective_bound, found


def read_requests(requests: SimpleQueue[dict[str, Any]]) -> None:
    """Pass requests on, and end the process when the parent's end of the pipe closes."""
    try:
        with os.fdopen(os.dup(0), "rb") as pipe:
            while True:
                requests.put(pickle.load(pipe))
    finally:
        os._exit(0)


def watch_parent(parent: int) -> None:
    """End the process once it is an orphan. A fork of the parent may keep the pipe open."""
    while os.getppid() == parent:
        time.sleep(_WATCH_SECONDS)
    os._exit(0)


def serve(parent: str, *path: str) -> None:
    """Answer requests for as long as the parent lives."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # CBC writes to descriptor 1 even when told to be quiet
    requests: SimpleQueue[dict[str, Any]] = SimpleQueue()
    threading.Thread(target=read_requests, args=[requests], daemon=True).start()
    # Behind a launcher, as in a Windows environment, the pipe is all there is to watch.
    if os.getppid() == int(parent):
        threading.Thread(target=watch_parent, args=[int(parent)], daemon=True).start()

    sys.path[:] = *path, os.path.dirname(__file__)  # noqa: PTH120, since pathlib is slow to import
    # python-mip can do without NumPy and garbage collection, which would slow its start.
    sys.modules["numpy"] = None  # type: ignore[assignment]
    gc.disable()
    import mip.cbc  # noqa: F401

    gc.enable()
    while True:
        pickle.dump(solve(requests.get()), answers)
        answers.flush()


if __name__ == "__main__":
    serve(*sys.argv[1:])

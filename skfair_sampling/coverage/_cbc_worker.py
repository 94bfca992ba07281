"""The process that runs python-mip. `_cbc` starts this file as a script.

It reads pickled requests on standard input and answers each on standard output.
"""

import os
import pickle
import sys
from typing import Any


def solve(request: dict[str, Any]) -> tuple[str, float | None, list[float] | None]:
    """Return CBC's status, its bound and its best solution."""
    import mip

    model = mip.Model(solver_name=mip.CBC)
    model.verbose = 0
    model.threads = 1
    # The default relative gap would pass off a near miss as a proof.
    model.max_mip_gap = 0
    model.max_mip_gap_abs = request["gap"]
    # The programs arrive reduced and with their own cuts; CBC's only cost time.
    model.cuts = 0
    model.preprocess = 0
    variables = [
        model.add_var(lb=low, ub=high, obj=cost, var_type="I" if integer else "C")
        for low, high, cost, integer in request["variables"]
    ]
    for columns, factors, sense, value in request["rows"]:
        terms = [variables[column] for column in columns]
        model.add_constr(mip.LinExpr(terms, factors, -value, sense))
    if request["cutoff"] is not None:
        model.cutoff = request["cutoff"]
    status = model.optimize(max_nodes=request["nodes"], max_seconds=request["seconds"])
    found = [variable.x for variable in variables] if model.num_solutions else None
    return status.name, model.objective_bound, found


def serve() -> None:
    """Answer requests until the other end closes the pipe."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # CBC writes to descriptor 1 even when told to be quiet
    sys.path[:] = pickle.load(sys.stdin.buffer)
    # python-mip can do without NumPy, whose import would double the start-up time.
    sys.modules["numpy"] = None  # type: ignore[assignment]
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        pickle.dump(solve(pickle.load(sys.stdin.buffer)), answers)
        answers.flush()


if __name__ == "__main__":
    serve()

"""The command `debias`."""

from argparse import Namespace
from functools import partial

from skfair_sampling.cli import _values
from skfair_sampling.cli._columns import Columns, Readers, Where, only
from skfair_sampling.cli._output import present
from skfair_sampling.cli._resample import resample, seed_of
from skfair_sampling.demv import DEMVSampler
from skfair_sampling.evaluation import CellsDisplay


def run(options: Namespace) -> int:
    """Resample with DEMV, and print the cells."""
    sampler = DEMVSampler(strength=options.strength, random_state=seed_of(options))
    wanted = {"label": [options.label], "sensitive": options.sensitive}
    n_rows = resample(sampler, wanted, partial(_interpret, options), options)
    cells = sampler.cells_
    facts = {
        "rows_before": n_rows,
        "rows_after": cells["final"].sum(),
        "strength": options.strength,
        "seed": sampler.random_state,
    }
    explained = ["observed", "expected", "final"]
    present(options, "DEMV", facts, "cells", cells, CellsDisplay(cells), explained)
    return 0


def _interpret(options: Namespace, columns: Columns, where: Where) -> Readers:
    label, sensitive = only(columns("label")), columns("sensitive")
    if any(column.position == label.position for column in sensitive):
        raise ValueError(f"{label.name!r} is both --label and --sensitive. Make it one of them.")
    (classes,) = _values.read_classes([label], options.case, where)
    groups = _values.read_sensitive(sensitive, options.case)
    return {"y": classes.categories, "sensitive_features": partial(_values.group_frame, groups)}

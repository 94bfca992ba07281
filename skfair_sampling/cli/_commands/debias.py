"""The command `debias`."""

from argparse import Namespace
from functools import partial

from skfair_sampling.cli._cells.columns import Columns, Readers, Where, only
from skfair_sampling.cli._cells.values import group_frame, read_classes, read_sensitive
from skfair_sampling.cli._commands.resample import resample, seed_of
from skfair_sampling.cli._terminal.output import present, save_report
from skfair_sampling.demv import DEMVSampler
from skfair_sampling.exceptions import InputError


def run(options: Namespace) -> int:
    """Resample with DEMV, and print the cells."""
    sampler = DEMVSampler(strength=options.strength, random_state=seed_of(options))
    wanted = {"label": [options.label], "sensitive": options.sensitive}
    counts = resample(sampler, wanted, partial(_interpret, options), options)
    cells = sampler.cells_
    facts = {"rows_before": cells["observed"].sum(), "rows_after": cells["final"].sum(), **counts}
    facts |= {"strength": options.strength, "seed": sampler.random_state}
    save_report(options, "Debiasing", sampler.to_html, sampler.random_state)
    present(options, facts, {"cells": cells})
    return 0


def _interpret(options: Namespace, columns: Columns, where: Where) -> Readers:
    label, sensitive = only(columns("label")), columns("sensitive")
    if any(column.position == label.position for column in sensitive):
        raise InputError(f"{label.name!r} is both --label and --sensitive. Make it one of them.")
    (classes,) = read_classes([label], options.case, where)
    groups = read_sensitive(sensitive, options.case)
    return {"y": classes.categories, "sensitive_features": partial(group_frame, groups)}

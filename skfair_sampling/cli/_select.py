"""The command `select`."""

from argparse import Namespace
from functools import partial
from typing import Any

import numpy as np

from skfair_sampling.cli import _values
from skfair_sampling.cli._columns import Columns, Readers, Where, only
from skfair_sampling.cli._label_sets import label_reader
from skfair_sampling.cli._output import present
from skfair_sampling.cli._resample import resample, seed_of
from skfair_sampling.cli._select_report import write_selection
from skfair_sampling.coverage import FairerCoverageSampler
from skfair_sampling.evaluation._canvas import text_of


def run(options: Namespace) -> int:
    """Choose the rows, and print the label counts, the status and the gap."""
    passed = ("objective", "random_share", "work_limit", "time_limit", "verbose")
    sampler = FairerCoverageSampler(
        options.k,
        options.s,
        random_state=seed_of(options),
        **{name: getattr(options, name) for name in passed},
    )
    wanted = {"labels": options.labels, "sensitive": options.sensitive}
    wanted |= {n: [vars(options)[n]] for n in ("priority", "keep") if vars(options)[n]}
    given = resample(sampler, wanted, partial(_interpret, options), options)

    result = sampler.result_
    order = np.argsort(-result.available_counts, kind="stable")
    table: dict[str, Any] = {
        "label": [result.labels[label] for label in order],
        "before": result.available_counts[order],
        "after": result.label_counts[order],
    }
    for group, counts in result.group_counts.items():
        table[f"after, {text_of(group, 200)}"] = counts[order]
    facts = {"rows_before": given.n_rows, "rows_after": sampler.k_, "s": sampler.s_}
    for name in ("status", "unfairness", "objective_value", "bound", "gap"):
        facts[name] = getattr(result, name)
    facts["seed"] = sampler.random_state
    if options.report:
        write_selection(options, given, result, facts)
    present(options, facts, {"labels": table})
    return 0


def _interpret(options: Namespace, columns: Columns, where: Where) -> Readers:
    readers = {"y": label_reader(columns("labels"), options, where)}
    if options.sensitive:
        groups = _values.read_sensitive(columns("sensitive"), options.case)
        readers["sensitive_features"] = partial(_values.group_frame, groups)
    if options.priority:
        readers["priority"] = _values.read_scores(only(columns("priority")), where).array
    if options.keep:
        readers["keep"] = _values.read_flags(only(columns("keep")), where).array
    return readers

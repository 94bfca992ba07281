"""The command `select`."""

from argparse import Namespace
from functools import partial
from typing import Any

import numpy as np

from skfair_sampling._report.text import text_of
from skfair_sampling.cli._cells import spellings
from skfair_sampling.cli._cells.columns import Columns, Readers, Where, only
from skfair_sampling.cli._cells.label_sets import label_reader
from skfair_sampling.cli._cells.values import group_frame, read_flags, read_scores, read_sensitive
from skfair_sampling.cli._commands.ids import read_groups, report_title
from skfair_sampling.cli._commands.resample import resample, seed_of
from skfair_sampling.cli._terminal.output import present, save_report
from skfair_sampling.coverage import FairerCoverageSampler
from skfair_sampling.exceptions import InputError

_PASSED_ON = (
    "objective",
    "unlabelled",
    "max_per_group",
    "max_copies",
    "random_share",
    "work_limit",
    "time_limit",
    "verbose",
)
_COUNTS = ("min_count", "max_count")


def run(options: Namespace) -> int:
    """Choose the rows, and print the label counts, the status and the gap."""
    if (options.max_per_group is None) != (options.group is None):
        raise InputError(
            "--max-per-group and --group go together, as in --max-per-group 1 --group patient. "
            "Pass both, or neither."
        )
    if options.id and options.max_copies > 1:
        raise InputError(
            "--max-copies does not go with --id: the copies of a sample would share its id, and "
            "read as one sample with more rows. Leave out --max-copies."
        )
    passed = {name: vars(options)[name] for name in _PASSED_ON}
    passed |= {name: _counts(options, name, None) for name in _COUNTS}
    sampler = FairerCoverageSampler(options.k, options.s, random_state=seed_of(options), **passed)
    wanted = {name: vars(options)[name] or [] for name in ("labels", "sensitive", "group")}
    wanted |= {n: [vars(options)[n]] for n in ("priority", "keep", "id") if vars(options)[n]}
    rows = resample(sampler, wanted, partial(_interpret, sampler, options), options)

    result = sampler.result_
    order = np.argsort(-result.available_counts, kind="stable")
    table: dict[str, Any] = {
        "label": [result.labels[label] for label in order],
        "before": result.available_counts[order],
        "after": result.label_counts[order],
    }
    for group, counts in result.group_counts.items():
        table[f"after, {text_of(group, 200)}"] = counts[order]
    facts = {
        "rows_before": result.available_rows,
        "rows_after": sampler.k_,
        **rows,
        "unlabelled_before": result.available_unlabelled_rows,
        "unlabelled_after": result.unlabelled_rows,
        "labels_per_row_before": result.available_labels_per_row,
        "labels_per_row_after": result.labels_per_row,
        "s": sampler.s_,
    }
    for name in ("status", "unfairness", "objective_value", "bound", "gap"):
        facts[name] = getattr(result, name)
    facts["seed"] = sampler.random_state
    save_report(options, report_title("Selection", options), result.to_html, sampler.random_state)
    present(options, facts, {"labels": table})
    return 0


def _counts(options: Namespace, name: str, labels: list[Any] | None) -> Any:
    """Turn terms such as ``100 Hernia=50`` into the sampler's number, or its dict by label.

    Before the input is read, `labels` is None, and the keys are the names as typed.
    """
    flag = f"--{name.replace('_', '-')}"
    limits: dict[Any, float] = {}
    for label, count in vars(options)[name]:
        key = label if label is None or labels is None else spellings.typed(label, labels, flag)
        if limits.setdefault(key, count) != count:
            what = "all labels" if key is None else repr(key)
            raise InputError(f"{flag} gives {what} both {limits[key]} and {count}. Choose one.")
    for_all = limits.pop(None, None)
    if limits and for_all is not None:
        return dict.fromkeys(labels or ["the other labels"], for_all) | limits
    return limits or for_all


def _interpret(sampler: Any, options: Namespace, columns: Columns, where: Where) -> Readers:
    """Say how to read the sampler's arguments, and give it the limits by the labels' own names."""
    labels = label_reader(columns("labels"), options, where)
    sampler.set_params(**{name: _counts(options, name, labels.names) for name in _COUNTS})
    readers: Readers = {"y": labels.read}
    if options.group or options.group_pattern:
        readers["groups"] = partial(read_groups, columns("group"), options=options, where=where)
    if options.sensitive:
        groups = read_sensitive(columns("sensitive"), options.case)
        readers["sensitive_features"] = partial(group_frame, groups)
    if options.priority:
        readers["priority"] = read_scores(only(columns("priority")), where).array
    if options.keep:
        readers["keep"] = read_flags(only(columns("keep")), where).array
    return readers

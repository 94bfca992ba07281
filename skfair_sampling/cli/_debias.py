"""The command `debias`: DEMV, from a file to a file."""

from argparse import ArgumentParser, Namespace
from typing import Any

from skfair_sampling.cli._flags import SEVERAL, add_files, add_list, add_resampling, seed_of
from skfair_sampling.cli._output import present, save_report
from skfair_sampling.exceptions import InputError

SUMMARY = "resize each group and class to the size it would have without bias"
EXAMPLE = "people.csv --label hired --sensitive sex --seed 0 -o fair.csv"


def add_flags(parser: ArgumentParser) -> None:
    """Add the command's flags to its parser."""
    parser.add_argument("--label", required=True, metavar="COLUMN", help="true classes")
    add_list(parser, "--sensitive", f"the values that form groups. {SEVERAL}", required=True)
    parser.add_argument(
        "--strength",
        type=float,
        default=1.0,
        help="0 changes nothing, 1 balances, more over-corrects (default: 1)",
    )
    add_resampling(parser)
    add_files(parser)


def run(options: Namespace) -> int:
    """Resample, and print the size of each group and class before and after."""
    from skfair_sampling.cli._cells import check_classes, frame_reader, key_of, read_values, single
    from skfair_sampling.cli._resampling import resample
    from skfair_sampling.demv import DEMVSampler

    def readers(columns: Any) -> dict[str, Any]:
        label, sensitive = single(columns("label")), columns("sensitive")
        if any(column.position == label.position for column in sensitive):
            raise InputError(f"{label.name!r} is both --label and --sensitive. Choose one.")
        if set(map(key_of, label.cells)) & set(map(key_of, options.unknown)):
            raise InputError(f"{label.name!r} has cells that --unknown names. Delete those rows.")
        check_classes(label)
        return {
            "y": read_values([label], options.case)[0].categories,
            "sensitive_features": frame_reader(sensitive, options.case),
        }

    sampler = DEMVSampler(strength=options.strength, random_state=seed_of(options))
    counts = resample(sampler, readers, options)
    cells = sampler.cells_
    facts = {"rows_before": cells["observed"].sum(), "rows_after": cells["final"].sum(), **counts}
    facts |= {"strength": options.strength, "seed": sampler.random_state}
    save_report(options, "Debiasing", sampler.to_html, sampler.random_state)
    present(options, facts, {"cells": cells})
    return 0

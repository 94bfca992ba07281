"""Put the commands and their flags into one parser."""

import argparse

from skfair_sampling import __version__
from skfair_sampling.cli._flags import audit, debias, select, split
from skfair_sampling.cli._flags.checks import Parser

_COMMANDS = {"select": select, "debias": debias, "split": split, "audit": audit}


def make_parser() -> argparse.ArgumentParser:
    """Build the parser."""
    parser = Parser(
        prog="skfair-sampling",
        description="Make training data fairer before a model sees it.",
        epilog="example: skfair-sampling select --help",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, example: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name,
            help=summary,
            allow_abbrev=False,  # or a new flag could break a script that shortens an old one
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"example:\n  skfair-sampling {name} {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )

    command("demo", "show both samplers at work on generated data", "")
    for name, flags in _COMMANDS.items():
        flags.add_flags(command(name, flags.SUMMARY, flags.EXAMPLE))
    return parser

"""Parse the arguments, run a command, and turn whatever goes wrong into one message.

Each command has a module with its flags and its `run`. These modules import NumPy and the rest
of the library only inside their functions, so that ``--help`` answers at once.
"""

import argparse
import io
import signal
import sys
import threading
import warnings
from contextlib import ExitStack
from functools import partial

from skfair_sampling import __version__
from skfair_sampling.cli import _audit, _debias, _demo, _select, _split
from skfair_sampling.cli._flags import Store
from skfair_sampling.cli._output import in_flags, say, show_warning
from skfair_sampling.exceptions import InputError, WorkLimitError

_COMMANDS = {"demo": _demo, "select": _select, "debias": _debias, "split": _split, "audit": _audit}
_BAD_INPUT, _OUR_FAULT = 2, 3
_SIGNALLED = 128  # plus the signal's number, as shells report it
_EXIT_STATUSES = """exit status:
  0  done
  1  an audit failed a limit
  2  bad input
  3  a fault in this package
  4  an audit was inconclusive"""


def main(arguments: list[str] | None = None) -> int:
    """Run the command line.

    Parameters
    ----------
    arguments : list of str, default=None
        What follows the command's name. None reads ``sys.argv``.

    Returns
    -------
    int
        The exit status: 0, 1 if an audit fails a limit, 2 for bad input, 3 for a fault in
        this package, 4 if an audit is inconclusive, or 128 plus the number of a signal that
        stopped it.

    Raises
    ------
    SystemExit
        After ``--help`` or ``--version``, or with status 2 if the flags cannot be parsed.

    Examples
    --------
    >>> from skfair_sampling.cli import main
    >>> main(["audit", "no-such-file.csv", "--label", "hired", "--sensitive", "sex"])
    2
    """
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    # A command sets `name_row` once it knows which line of the file each row is.
    options = argparse.Namespace(arguments=arguments, debug=False, name_row="row {}".format)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal lacks
    try:
        make_parser().parse_args(arguments, options)
        with warnings.catch_warnings(), _stopping_cleanly():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = partial(show_warning, options)
            return _run(options)
    except KeyboardInterrupt as stop:
        say("error", "Interrupted.")
        return _SIGNALLED + (stop.args[0] if stop.args else signal.SIGINT)
    except Exception as error:
        return _explain(error, options)


def make_parser() -> argparse.ArgumentParser:
    """Build the parser of all the commands."""
    parser = argparse.ArgumentParser(
        prog="skfair-sampling",
        description="Make training data fairer before a model sees it.",
        epilog=f"{_EXIT_STATUSES}\n\nexample: skfair-sampling select --help",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        command = commands.add_parser(
            name,
            help=module.SUMMARY,
            allow_abbrev=False,  # or a new flag could break a script that shortens an old one
            description=f"{module.SUMMARY.capitalize()}.",
            epilog=f"example:\n  skfair-sampling {name} {module.EXAMPLE}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        command.register("action", None, Store)
        if module is not _demo:
            module.add_flags(command)
    return parser


def _run(options: argparse.Namespace) -> int:
    from skfair_sampling._core.messages import require

    if options.command != "demo":
        require("cli", f"skfair-sampling {options.command}")
        if options.report:
            require("plot", "--report")
    return _COMMANDS[options.command].run(options)


def _stopping_cleanly() -> ExitStack:
    """Treat a request to end as Ctrl-C is treated, so that scratch files are removed."""

    def interrupt(number: int, _: object) -> None:
        raise KeyboardInterrupt(number)

    restoring = ExitStack()
    for number in signal.Signals if threading.current_thread() is threading.main_thread() else ():
        # A signal that is ignored, as under nohup, stays so.
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL:
            restoring.callback(signal.signal, number, signal.signal(number, interrupt))
    return restoring


def _explain(error: Exception, options: argparse.Namespace) -> int:
    """Print one message, and return the exit status."""
    if options.debug:
        import traceback

        traceback.print_exc()
    if isinstance(error, MemoryError):
        say("error", "Out of memory. Pass a folder of Parquet files, which is streamed.")
    elif isinstance(error, InputError | WorkLimitError | OSError | ImportError | UnicodeError):
        say("error", in_flags(error, options))
    else:
        say(
            "internal error",
            f"{type(error).__name__}: {str(error).rstrip('.')}. This is a fault in "
            "skfair_sampling. Run again with --debug, and report what it prints.",
        )
        return _OUR_FAULT
    return _BAD_INPUT

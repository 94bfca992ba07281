"""Run a command, and turn whatever goes wrong into one message."""

import io
import signal
import sys
import threading
import traceback
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from skfair_sampling.cli._flags.checks import check_flags, flags_by_argument, warn_of_repeats
from skfair_sampling.cli._flags.parser import make_parser
from skfair_sampling.cli._terminal.messages import in_flags, say, until_closed
from skfair_sampling.exceptions import InputError, WorkLimitError

_BAD_INPUT = 2
_OUR_FAULT = 3
_SIGNALLED = 128  # plus the signal's number, as shells report it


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
        this package, or 4 if an audit has too few rows to tell.

    Examples
    --------
    >>> from skfair_sampling.cli import main
    >>> main(["audit", "no-such-file.csv", "--label", "hired", "--sensitive", "sex"])
    2
    """
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    options = make_parser().parse_args(arguments, Namespace(arguments=arguments))
    options.flags, options.name_row = flags_by_argument(options), "row {}".format
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal lacks
    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = lambda message, *_, **__: say("warning", in_flags(message, options))
        try:
            with _stopping_cleanly():
                return _run(options)
        except KeyboardInterrupt as stop:
            say("error", "Interrupted.")
            return _SIGNALLED + (stop.args[0] if stop.args else signal.SIGINT)
        except Exception as error:
            if getattr(options, "debug", False):
                traceback.print_exc()
            return _explain(error, options)


def _run(options: Namespace) -> int:
    if options.command != "demo":
        from skfair_sampling._core.messages import require

        check_flags(options)
        require("cli", f"skfair-sampling {options.command}")
        if options.report:
            require("plot", "--report")
    status = 0
    with until_closed():
        status = import_module(f"skfair_sampling.cli._commands.{options.command}").run(options)
    warn_of_repeats(options)
    return status


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Treat a request to end as Ctrl-C is treated, so that scratch files are removed."""

    def interrupt(number: int, _: object) -> None:
        raise KeyboardInterrupt(number)

    caught = []
    if threading.current_thread() is threading.main_thread():
        for name in ("SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) == signal.SIG_DFL:  # nohup's choice stands
                signal.signal(number, interrupt)
                caught.append(number)
    try:
        yield
    finally:
        for number in caught:
            signal.signal(number, signal.SIG_DFL)


def _explain(error: Exception, options: Namespace) -> int:
    """Print one message, and return the exit status."""
    if isinstance(error, MemoryError):
        say("error", "Out of memory. Pass a folder of Parquet files, which is streamed.")
    elif isinstance(error, InputError | WorkLimitError | OSError | ImportError):
        say("error", in_flags(error, options))
    else:
        say(
            "internal error",
            f"{type(error).__name__}: {str(error).rstrip('.')}. This is a fault in "
            "skfair_sampling. Run again with --debug, and report what it prints.",
        )
        return _OUR_FAULT
    return _BAD_INPUT

"""Run a command, and turn whatever goes wrong into one message."""

import io
import sys
import warnings
from importlib import import_module

from skfair_sampling.cli._parser import make_parser

_BAD_INPUT = 2
_INTERRUPTED = 130


def main(arguments: list[str] | None = None) -> int:
    """Run the command line.

    Parameters
    ----------
    arguments : list of str, default=None
        What follows the command's name. None reads ``sys.argv``.

    Returns
    -------
    int
        The exit status: 0, 1 if an audit passes a threshold, or 2 for bad input.

    Examples
    --------
    >>> from skfair_sampling.cli import main
    >>> main(["audit", "no-such-file.csv", "--label", "hired", "--sensitive", "sex"])
    2
    """
    options = make_parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal lacks
    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = lambda message, *_, **__: say("warning", message)
        try:
            if options.command != "demo":
                from skfair_sampling._core.extras import require

                require("cli", f"skfair-sampling {options.command}")
            return import_module(f"skfair_sampling.cli._{options.command}").run(options)
        except KeyboardInterrupt:
            say("error", "Interrupted.")
            return _INTERRUPTED
        except MemoryError:
            say("error", "Out of memory. Pass a folder of Parquet files, which is streamed.")
        except (ValueError, TypeError, OSError, ImportError, RuntimeError) as error:
            say("error", error)
        return _BAD_INPUT


def say(kind: str, message: object) -> None:
    """Print a message to standard error, without codes that a terminal would obey."""
    text = "".join(c if c.isprintable() else " " for c in str(message))
    print(f"{kind}: {text}", file=sys.stderr)

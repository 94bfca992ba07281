"""Print to the terminal: messages on standard error, and results on standard output."""

import os
import re
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from skfair_sampling.exceptions import _MARK

STANDARD_STREAM = "-"  # in place of a path


def in_flags(message: object, options: Namespace) -> str:
    """Word one of the library's messages with a command's flags, and with its file's lines."""

    def reword(mark: re.Match[str]) -> str:
        if mark["row"]:
            return options.name_row(int(mark["row"]))
        flag = options.flags.get(mark["name"])
        if flag is None or mark["value"] in (None, "True", "False"):
            return flag or mark[0][1:-1]
        return flag + " " + mark["value"].strip("'")

    text = f"{getattr(message, 'cause', message)} {getattr(message, 'on_command_line', '')}"
    return _MARK.sub(reword, text.rstrip())


def say(kind: str, message: object) -> None:
    """Print a message to standard error, without codes that a terminal would obey."""
    text = "".join(c if c.isprintable() else " " for c in str(message))
    print(f"{kind}: {text}", file=sys.stderr)


@contextmanager
def until_closed() -> Iterator[None]:
    """Write to standard output, and stop quietly if its reader, such as `head`, has left."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more at exit, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

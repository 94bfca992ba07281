"""Print to the terminal: messages on standard error, and results on standard output."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

STANDARD_STREAM = "-"  # in place of a path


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

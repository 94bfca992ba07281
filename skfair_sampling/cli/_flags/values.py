"""Read the value of a flag."""

import argparse
import re


def line_number(text: str) -> int:
    """Read an int of at least 1."""
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"the first line is 1; got {text}")
    return int(text)


def line_range(text: str) -> tuple[int | None, int | None]:
    """Read FIRST..LAST, of which either end may be left out."""
    if not re.fullmatch(r"\d*\.\.\d*", text):
        raise argparse.ArgumentTypeError(f"write FIRST..LAST, such as 3.. or ..80; got {text}")
    first, last = (line_number(end) if end else None for end in text.split(".."))
    return first, last


def share(text: str) -> float:
    """Read a share, written as 0.1 or as 10%."""
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def number(text: str) -> float:
    """Read an int or a float, which mean different things."""
    return int(text) if text.strip().lstrip("+-").isdigit() else float(text)


def auto_or_number(text: str) -> float | str:
    """Read "auto", an int or a float."""
    return "auto" if text.strip().lower() == "auto" else number(text)


def any_or_number(text: str) -> float | str:
    """Read "any" or a float."""
    return "any" if text.strip().lower() == "any" else float(text)


def regular_expression(text: str) -> re.Pattern[str]:
    """Read a regular expression."""
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is no regular expression: {error}") from error


def min_or_number(text: str) -> float | str:
    """Read "min", an int or a float."""
    return "min" if text.strip().lower() == "min" else number(text)


def label_and_number(text: str) -> tuple[str | None, float]:
    """Read LABEL=N, or N alone for every label."""
    label, equals, count = text.rpartition("=")
    return label if equals else None, number(count)

"""What the benchmarks share: arguments, a store of finished work, timers and tables."""

import argparse
import platform
import time
import tracemalloc
from pathlib import Path

import joblib
import pandas as pd
import psutil

import skfair_sampling
from skfair_sampling._core.files import atomic


def parser(description):
    """Return a parser with the arguments that every benchmark takes."""
    made = argparse.ArgumentParser(description=description)
    made.add_argument("data", type=Path, help="the data folder; see docs/data.md")
    made.add_argument("--quick", action="store_true", help="a small run, as a check")
    made.add_argument(
        "--out",
        type=Path,
        default=Path("results"),
        help="the folder for figures and for finished work, from which a stopped run "
        "resumes; empty it to start afresh (default: results)",
    )
    made.add_argument("--jobs", type=int, default=1, help="processes for model fits")
    return made


def start(arguments):
    """Say what is being measured, and make the output folder."""
    arguments.out.mkdir(parents=True, exist_ok=True)
    print(
        f"skfair_sampling {skfair_sampling.__version__}, Python "
        f"{platform.python_version()}, {platform.machine()}, {joblib.cpu_count()} cores"
    )


def choose(parser, parts, usual=None):
    """Add ``--only`` to `parser`, and start. Return the arguments, and the parts to run.

    The parts are functions. With no flag, those in `usual` are run, or else all.
    """
    by_name = {part.__name__: part for part in parts}
    default = [part.__name__ for part in usual or parts]
    parser.add_argument("--only", choices=by_name, nargs="+", default=default)
    arguments = parser.parse_args()
    start(arguments)
    return arguments, [by_name[name] for name in arguments.only]


def resumable(folder, function, *arguments):
    """Call `function`, unless `folder` holds its result for these arguments."""
    path = Path(folder, "finished", f"{function.__name__}-{joblib.hash(repr(arguments))}")
    if path.exists():
        return joblib.load(path)
    result = function(*arguments)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic(path) as scratch:
        joblib.dump(result, scratch)
    return result


def timed(function, *arguments):
    """Return the result of a call, and its wall-clock seconds."""
    started = time.perf_counter()
    result = function(*arguments)
    return result, time.perf_counter() - started


def cpu_timed(function, *arguments, **options):
    """Return the result of a call, and its processor time, with that of the solver's helper.

    Other work on the machine hardly changes it.
    """

    def of_helpers():
        return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())

    # Listing the helpers takes milliseconds, so it stays outside the timed part.
    before, started = of_helpers(), time.process_time()
    result = function(*arguments, **options)
    own = time.process_time() - started
    return result, own + of_helpers() - before


def cpu_seconds(function, *arguments, **options):
    """Return the processor time of a call."""
    return cpu_timed(function, *arguments, **options)[1]


def peak_megabytes(function, *arguments):
    """Return the most memory that a call allocates through Python and NumPy."""
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def show(title, rows):
    """Print a frame, or a list of dicts, as a Markdown table."""
    frame = pd.DataFrame(rows)
    lines = [list(frame), ["---"] * frame.shape[1]]
    lines += [map(_cell, row) for row in frame.itertuples(index=False)]
    print(f"\n{title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)


def _cell(value):
    if isinstance(value, float):
        return "" if value != value else f"{value:.3f}"
    return f"{value:,}" if type(value) is int else str(value)

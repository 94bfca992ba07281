"""Flags that cannot be obeyed, faults in the code, signals and closed pipes."""

import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

from skfair_sampling._core import files
from skfair_sampling.cli import _debias, main

DEBIAS = "debias people.csv --label hired --sensitive sex"
AUDIT = "audit people.csv --label hired --sensitive sex"


@pytest.mark.parametrize(
    "line",
    [
        *(f"{AUDIT} {flag}" for flag in ("--prediction", "--pos-label", "--report", "--sensitive")),
        *(f"{DEBIAS} {flag}" for flag in ("--output", "--scheduler", "--sep")),
        *(f"select people.csv --labels Label {flag}" for flag in ("--keep", "--priority")),
    ],
)
def test_an_empty_value_is_refused(run, line):
    assert f"{line.split()[-1]} is empty" in run(f"{line} ''", 2).err


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("select people.csv --labels Label --k all", "write a number or min; got 'all'"),
        ("select people.csv --labels Label --min-count a=b", "write a number; got 'b'"),
        (f"{AUDIT} --top half", "write a number; got 'half'"),
        (f"{AUDIT} --header 0", "write a line's number, counted from 1; got '0'"),
        (f"{AUDIT} --header 1.5", "write a line's number, counted from 1; got '1.5'"),
    ],
)
def test_a_value_that_cannot_be_read_says_what_to_write(capsys, line, advice):
    with pytest.raises(SystemExit, match="2"):
        main(line.split())
    assert advice in capsys.readouterr().err


def test_a_repeated_flag_is_refused_or_remarked_on(run, people):
    assert "got 'hired' and 'predicted'" in run(f"{AUDIT} --label predicted", 2).err
    result = run(f"{DEBIAS} --seed 1 --seed 2 --json")
    assert result.json["seed"] == 2
    assert "--seed got 1 and 2. Only the last one counts" in result.err
    assert run(f"{DEBIAS} --seed 1 --seed 1 --label hired").err == ""


@pytest.mark.parametrize("slip", [None, np.linalg.inv, lambda _: {}[0]])
def test_a_fault_in_the_code_is_not_blamed_on_the_input(run, people, monkeypatch, slip):
    monkeypatch.setattr(_debias, "seed_of", slip)
    err = run(DEBIAS, 3).err
    assert err.startswith("internal error")
    assert "Traceback" not in err
    assert "debias.py" in run(f"{DEBIAS} --debug", 3).err


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_during_a_write_leaves_the_old_output(run, people, monkeypatch, number, status):
    monkeypatch.setattr(files, "_flush", lambda _: signal.raise_signal(number))
    Path("out.csv").write_text("old")
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    run(f"{DEBIAS} -o out.csv --force", status)
    signal.signal(signal.SIGINT, before)
    assert sorted(path.name for path in Path().iterdir()) == ["out.csv", "people.csv"]
    assert Path("out.csv").read_text() == "old"
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


@pytest.mark.skipif(os.name == "nt", reason="needs a limit on the size of files")
@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.parquet", "out.feather"])
def test_a_write_that_fails_names_the_output(run, people, capsys, name):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
    try:
        status = main(f"{DEBIAS} -o {name}".split())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (status, f"Cannot write {name}: " in capsys.readouterr().err) == (2, True)
    assert [path.name for path in Path().iterdir()] == ["people.csv"]


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX pipes")
@pytest.mark.parametrize(
    ("line", "status"), [(DEBIAS, 0), (f"{AUDIT} --max-statistical-parity 0", 1), ("demo", 0)]
)
def test_a_closed_pipe_is_no_error(run, people, monkeypatch, capsys, line, status):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as closed, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", closed)
        assert main(line.split()) == status
    assert "error" not in capsys.readouterr().err

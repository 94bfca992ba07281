"""What is promised of the package as a whole."""

import configparser
import re
import subprocess
import sys
from pathlib import Path

import pytest

import skfair_sampling
from skfair_sampling._core import messages

ROOT = Path(__file__).parents[1]


def loaded_by(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_help_loads_no_dependency():
    code = "from skfair_sampling.cli._main import make_parser; make_parser().format_help()"
    assert not loaded_by(code) & {"numpy", "sklearn", "pyarrow", "rich"}


def test_samplers_and_metrics_need_no_extra_and_do_not_load_the_solver():
    blocked = ["pandas", "keras", "matplotlib", "dask", "pyarrow", "mip", "polars", "rich"]
    code = f"""
class Missing:
    def find_spec(self, name, *_):
        if name in {blocked}:
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Missing())
from skfair_sampling import *
from skfair_sampling import evaluation, metrics
X, y = [[0], [0], [1], [1]], [0, 1, 0, 1]
FairerCoverageSampler().fit_resample(*DEMVSampler(0).fit_resample(X, y))
metrics.statistical_parity(y, y, sensitive_features=X)
repr(evaluation.audit(y, y, sensitive_features=X))
from skfair_sampling.model_selection import stratified_split
stratified_split([["a"], ["a", "b"]] * 2, (0.5, 0.5))
"""
    assert "skfair_sampling.metrics" in loaded_by(code)


@pytest.mark.parametrize("extra", ["plot", "cli", "dask", "keras"])
def test_a_missing_extra_gives_the_install_command(extra, monkeypatch):
    monkeypatch.setattr(messages, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match=re.escape(f'pip install ".[{extra}]"')):
        messages.require(extra, "This")


def test_the_commands_ask_for_their_extra_if_only_pandas_is_missing(monkeypatch):
    monkeypatch.setattr(messages, "find_spec", lambda name: None if name == "pandas" else name)
    with pytest.raises(ImportError, match="needs pandas. Install the 'cli' extra"):
        messages.require("cli", "This")


def test_lower_bounds_and_versions_agree():
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    declared = config["options"]["install_requires"] + "".join(
        needs
        for extra, needs in config["options.extras_require"].items()
        if extra not in ("test", "docs", "benchmarks")
    )
    bounds = set(re.findall(r"([\w-]+)(?:\[.*\])?>=([\d.]+)", declared))
    assert bounds == set(re.findall(r"(.+)==(.+)", (ROOT / ".ci" / "lowest.txt").read_text()))
    assert f"version: {skfair_sampling.__version__}\n" in (ROOT / "CITATION.cff").read_text()

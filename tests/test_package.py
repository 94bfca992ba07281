"""What is promised of the package as a whole."""

import configparser
import inspect
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import skfair_sampling
from skfair_sampling._core import extras
from skfair_sampling.cli._parser import make_parser

ROOT = Path(__file__).parents[1]
MODULES = ["", ".metrics", ".evaluation", ".vision", ".exceptions", ".cli"]
PUBLIC = {
    f"skfair_sampling{name}.{item}": getattr(module, item)
    for name in MODULES
    for module in [import_module(f"skfair_sampling{name}")]
    for item in module.__all__
}
OURS = {n: item for n, item in PUBLIC.items() if item.__module__.startswith("skfair_sampling")}


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    plain = [p.replace(annotation=p.empty) for p in parameters if not p.name.startswith("_")]
    return str(inspect.Signature(plain))


def is_method(member):
    return inspect.isroutine(member) and callable(member)  # a cached property is only a routine


def public_surface():
    """Yield a line for each public name, method and flag."""
    for name, item in PUBLIC.items():
        if name not in OURS or (inspect.isclass(item) and issubclass(item, Exception)):
            yield name
            continue
        yield name + signature(item)
        for member, method in inspect.getmembers(item, is_method):
            if not member.startswith("_") and str(method.__module__).startswith("skfair_sampling"):
                yield f"{name}.{member}{signature(method)}"
    for command, parser in make_parser()._subparsers._group_actions[0].choices.items():
        for action in parser._actions[1:]:
            flags = " ".join(action.option_strings) or action.dest
            yield f"skfair-sampling {command} {flags} (default {action.default!r})"


def test_the_public_surface_is_as_recorded():
    """Users' programs depend on every line. Add to the record; never take from it."""
    recorded = (ROOT / "tests" / "public_api.txt").read_text().splitlines()
    assert list(public_surface()) == recorded


@pytest.mark.parametrize("name", [name for name in OURS if ".exceptions." not in name])
def test_every_public_name_has_an_example(name):
    assert ">>> " in OURS[name].__doc__


def loaded_by(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_help_loads_no_dependency():
    code = "from skfair_sampling.cli._parser import make_parser; make_parser().format_help()"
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
"""
    assert "skfair_sampling.metrics" in loaded_by(code)


@pytest.mark.parametrize("extra", ["plot", "cli", "dask", "keras"])
def test_a_missing_extra_gives_the_install_command(extra, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match=re.escape(f'pip install ".[{extra}]"')):
        extras.require(extra, "This")


def test_lower_bounds_and_versions_agree():
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    declared = config["options"]["install_requires"] + "".join(
        config["options.extras_require"][extra] for extra in ("plot", "cli", "dask", "keras")
    )
    bounds = set(re.findall(r"([\w-]+)(?:\[.*\])?>=([\d.]+)", declared))
    assert bounds == set(re.findall(r"(.+)==(.+)", (ROOT / ".ci" / "lowest.txt").read_text()))
    assert f"version: {skfair_sampling.__version__}\n" in (ROOT / "CITATION.cff").read_text()

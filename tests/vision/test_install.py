"""The choice of a back end, and what the extras install."""

import configparser
import os
import runpy
import sys
from pathlib import Path

import pytest

from skfair_sampling import vision
from skfair_sampling._core import messages
from skfair_sampling.vision import _backend as backend


@pytest.fixture
def installed(monkeypatch):
    """The only modules that can be found."""
    names = set()
    for module in (backend, messages):
        monkeypatch.setattr(module, "find_spec", lambda name: name in names or None)
    return names


@pytest.mark.parametrize(
    ("configured", "present", "chosen"),
    [
        ("tensorflow", {"torch"}, "torch"),
        ("no_such_back_end", {"tensorflow", "jax"}, "tensorflow"),
        ("torch", {"tensorflow", "torch"}, "torch"),
    ],
)
def test_keras_gets_a_back_end_that_is_installed(
    installed, tmp_path, monkeypatch, configured, present, chosen
):
    installed |= present
    (tmp_path / "keras.json").write_text(f'{{"backend": "{configured}"}}')
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    monkeypatch.delenv("KERAS_BACKEND", raising=False)
    monkeypatch.delitem(sys.modules, "keras", raising=False)
    monkeypatch.setattr(backend, "import_module", lambda _: os.environ["KERAS_BACKEND"])
    assert backend.import_keras() == chosen
    assert "KERAS_BACKEND" not in os.environ


@pytest.mark.parametrize(("present", "extra"), [(set(), "keras"), ({"jax"}, "vision")])
def test_only_those_without_a_back_end_are_told_to_install_one(installed, present, extra):
    installed |= present
    with pytest.raises(ImportError, match=rf'pip install "\.\[{extra}\]"'):
        runpy.run_path(vision.__file__)


def test_no_extra_for_users_overwrites_a_gpu_build():
    config = configparser.ConfigParser()
    config.read(Path(__file__).parents[2] / "setup.cfg")
    needs = config["options.extras_require"]
    assert [extra for extra in needs if "tensorflow-cpu" in needs[extra]] == ["test"]
    assert not any(name in needs["vision"] for name in ("tensorflow", "jax", "torch"))

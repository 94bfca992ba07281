import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import sklearn

from benchmarks import datasets

DATA = Path(os.environ.get("SKFAIR_DATA", Path(__file__).parents[2] / "shared" / "data"))


def unavailable(reason):
    """Skip, except in CI, where every test must run."""
    (pytest.fail if os.environ.get("SKFAIR_REQUIRE_ALL") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def data():
    if not (DATA / "multilabel").is_dir():
        unavailable("needs the public data sets: see docs/data.md")
    return DATA


@pytest.fixture(scope="session")
def hpa(data):
    return datasets.hpa_instance(data)


@pytest.fixture(scope="session")
def imagenet():
    from skfair_sampling.vision._weights import _download

    try:
        return _download()
    except OSError:
        unavailable("needs the ImageNet weights from the Hugging Face hub")


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        unavailable("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def client():
    """A real cluster: two worker processes on loopback."""
    from distributed import Client

    from skfair_sampling.cli._resampling import LOCAL

    with Client(n_workers=2, threads_per_worker=1, **LOCAL) as own:
        yield own


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


@pytest.fixture
def hiring():
    """Columns sex, skill and a row id, and a class that depends on the first two."""
    rng = np.random.default_rng(0)
    sex, skill = rng.integers(2, size=600), rng.normal(size=600)
    y = (skill + sex + 0.7 * rng.normal(size=600) > 0.6).astype(int)
    return np.column_stack([sex, skill, np.arange(600) / 600]), y


@pytest.fixture
def tags():
    """Features, and five labels from common to rare."""
    rng = np.random.default_rng(0)
    y = (rng.random((400, 5)) < [0.6, 0.4, 0.2, 0.1, 0.06]).astype(int)
    return y @ rng.normal(size=(5, 8)) + rng.normal(size=(400, 8)), y

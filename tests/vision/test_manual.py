"""The pages whose examples need the data, the ImageNet weights or PyTorch print what they show."""

import doctest
import re
from pathlib import Path

import pytest

from benchmarks import datasets

DOCS = Path(__file__).parents[2] / "docs"


def check_examples(page):
    blocks = re.findall(r"^```pycon\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.S | re.M)
    test = doctest.DocTestParser().get_doctest("\n".join(blocks), {}, page, page, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test)
    assert attempted
    assert not failed


def test_the_guide_to_images(data, imagenet, tmp_path, monkeypatch):
    paths, y = datasets.uc_merced(data, tmp_path / "images")
    y.assign(file=paths)[::4].to_csv(tmp_path / "labels.csv", index=False)
    monkeypatch.chdir(tmp_path)
    check_examples("images.md")


def test_the_pytorch_recipe():
    pytest.importorskip("torch")
    check_examples("pytorch.md")

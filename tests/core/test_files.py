"""A write leaves the whole new file or folder, or the old one."""

import os
import stat
from pathlib import Path

import pytest

from skfair_sampling._core.files import atomic

posix = pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions and pipes")


def write_folder(path, text):
    with atomic(path) as scratch:
        scratch.mkdir()
        (scratch / "part").write_text(text)


@pytest.mark.parametrize("failure", [PermissionError, KeyboardInterrupt])
def test_a_folder_that_cannot_be_replaced_stays(tmp_path, monkeypatch, failure):
    def fail(*_):
        raise failure

    write_folder(tmp_path / "out", "old")
    monkeypatch.setattr(Path, "replace", fail)
    with pytest.raises(failure):
        write_folder(tmp_path / "out", "new")
    assert list(tmp_path.iterdir()) == [tmp_path / "out"]
    assert (tmp_path / "out" / "part").read_text() == "old"


@posix
def test_permissions_pass_to_the_new_file(tmp_path):
    (tmp_path / "private").touch(0o600)
    with atomic(tmp_path / "private") as scratch:
        scratch.write_text("new")
    assert stat.S_IMODE((tmp_path / "private").stat().st_mode) == 0o600


def test_data_is_flushed_before_it_gets_its_name(tmp_path, monkeypatch):
    named_at_flush = []
    monkeypatch.setattr(os, "fsync", lambda _: named_at_flush.append((tmp_path / "out").exists()))
    write_folder(tmp_path / "out", "new")
    assert named_at_flush == [False]


@posix
def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="neither a file nor a folder"):
        write_folder(tmp_path / "pipe", "new")
    assert (tmp_path / "pipe").is_fifo()

"""Writes that leave either the whole new file or what was there before."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PathLike = str | os.PathLike[str]
_CANNOT_WRITE = (errno.ENOSPC, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EPERM)


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path. A file or folder made there replaces `path` if all goes well.

    What is replaced passes on its permissions. The data is on the disk before it gets
    its name, so that a power cut cannot leave an empty file there.
    """
    target = Path(path).expanduser().resolve()
    check_replaceable(target)
    try:
        with _replacing(target) as new:
            yield new
    except OSError as error:
        if error.errno not in _CANNOT_WRITE:
            raise
        raise type(error)(
            error.errno,
            f"Cannot write {path}: {error.strerror}. Choose another path.",
        ) from error


@contextmanager
def _replacing(target: Path) -> Iterator[Path]:
    scratch = Path(tempfile.mkdtemp(prefix=".partial-", dir=target.parent))
    new, old = scratch / target.name, scratch / f"{target.name}.old"
    try:
        yield new
        _flush(new)
        if target.exists() and target.is_dir() == new.is_dir():
            with suppress(OSError):  # some file systems have no permissions
                shutil.copymode(target, new)
        if new.is_dir() and target.exists():
            target.rename(old)  # a folder cannot replace in one step
        new.replace(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)  # if this fails too, the scratch folder stays, and holds both
        shutil.rmtree(scratch, ignore_errors=True)


def check_replaceable(path: Path) -> None:
    """Refuse a path that has no folder, or that is a device, a pipe or a socket."""
    if not path.parent.is_dir():
        raise FileNotFoundError(
            f"Cannot write {path}: there is no folder {path.parent}. Create it first."
        )
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise OSError(
            f"{path} is neither a file nor a folder, so it is not replaced. Choose another path."
        )


def _flush(path: Path) -> None:
    """Wait until a file, or each file under a folder, is on the disk."""
    for file in filter(Path.is_file, [path, *path.rglob("*")]):
        # Windows flushes only a file that is open for writing.
        with file.open("rb+" if os.name == "nt" else "rb") as opened:
            os.fsync(opened.fileno())

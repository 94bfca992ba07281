"""Get the bytes of the input, unpacked. The suffixes of its name give its format."""

import bz2
import gzip
import lzma
import sys
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import pyarrow as pa

from skfair_sampling._core.messages import listed
from skfair_sampling.cli._formats.rows import check_size
from skfair_sampling.cli._terminal.messages import STANDARD_STREAM
from skfair_sampling.exceptions import InputError

TEXT, JSON_LINES, WORKBOOK = "text", "JSON Lines", "a workbook"
PARQUET, FEATHER = "Parquet", "Feather"
SUFFIXES = {
    TEXT: [".csv", ".tsv", ".txt"],
    JSON_LINES: [".jsonl", ".ndjson", ".json"],
    WORKBOOK: [".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"],
    PARQUET: [".parquet", ".pq", ".parq"],
    FEATHER: [".feather", ".arrow", ".ipc"],
}
_READ = {suffix: name for name, suffixes in SUFFIXES.items() for suffix in suffixes}
_PACKED: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_NOT_READ = (
    ".arff .dta .sav .sas7bdat .xpt .rds .rda .rdata .h5 .hdf5 .orc .avro .pkl .pickle .npy .npz "
    ".mat .sqlite .db .xml .html .numbers .pdf .docx .tar .tgz .7z .rar .zst .lz4"
)
_CHUNK_BYTES = 2**24
# zipfile raises RuntimeError for a password or an unknown method.
_DAMAGE = (EOFError, OSError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


class Content(NamedTuple):
    """The input, unpacked."""

    name: str  # for messages
    format: str
    data: pa.Buffer

    def text(self, encoding: str) -> str:
        """Decode the data, and drop a byte-order mark."""
        check_size(self.data.size, self.name)
        try:
            return str(self.data, encoding).removeprefix("\ufeff")
        except (LookupError, UnicodeError) as error:
            raise InputError(
                f"{self.name} is not {encoding} text ({getattr(error, 'reason', error)}). Name its "
                "encoding, such as --encoding cp1252 or --encoding utf-16. If it is no text, name "
                "its format, such as --format xlsx."
            ) from error


def read_content(typed: str, format_flag: str | None) -> Content:
    """Read a path, or standard input. What has no known suffix is text."""
    path = Path(typed).expanduser()
    name = "Standard input" if typed == STANDARD_STREAM else typed
    if typed == STANDARD_STREAM:
        data = _read_all(sys.stdin.buffer, name)
    elif not path.exists():
        raise FileNotFoundError(f"There is no file {typed}. Check the path.")
    elif path.is_file():
        with pa.memory_map(str(path)) as mapped:
            data = mapped.read_buffer()
    else:  # a named pipe cannot be mapped
        with path.open("rb") as file:
            data = _read_all(file, name)

    inner = PurePosixPath((f"input.{format_flag}" if format_flag else path.name).lower())
    if format_flag and not set(inner.suffixes) <= {*_READ, *_PACKED, ".zip"}:
        raise InputError(f"--format takes a suffix, such as csv or jsonl.gz; got {format_flag!r}.")
    try:
        if inner.suffix == ".zip":
            with zipfile.ZipFile(pa.BufferReader(data)) as archive:
                member = _only_member(archive, name)
                data, name = _read_all(archive.open(member), name), f"{member} in {name}"
            inner = PurePosixPath(member.lower())
        if inner.suffix in _PACKED:
            data = _read_all(_PACKED[inner.suffix](pa.BufferReader(data)), name)
            inner = inner.with_suffix("")
    except _DAMAGE as error:
        raise InputError(
            f"{name} cannot be unpacked as {inner.suffix}: {error}. Use a whole copy, or if it is "
            "unpacked already, name its format, such as --format csv."
        ) from error
    if inner.suffix in _NOT_READ.split():
        way_out = "Save the table as CSV or Parquet"
        if inner.suffix == ".arff":
            way_out += (
                f": pandas.DataFrame(scipy.io.arff.loadarff({str(path)!r})[0])"
                f".to_parquet({str(path.with_suffix('.parquet'))!r})"
            )
        raise InputError(f"{name} is a {inner.suffix} file, which is not read. {way_out}")
    if not data.size:
        raise InputError(f"{name} is empty. It needs a header and at least one row.")
    return Content(name, _READ.get(inner.suffix, TEXT), data)


def _only_member(archive: zipfile.ZipFile, name: str) -> str:
    files = [file for file in archive.namelist() if file.rpartition("/")[2][:1] not in ("", ".")]
    if len(files) != 1:
        raise InputError(
            f"{name} holds {len(files)} files ({listed(files, 4)}), and only a zip of one "
            "file is read. Unpack it, and pass the table."
        )
    return files[0]


def _read_all(file: Any, name: str) -> pa.Buffer:
    data = bytearray()
    while chunk := file.read(_CHUNK_BYTES):
        data += chunk
        check_size(len(data), name)
    return pa.py_buffer(data)

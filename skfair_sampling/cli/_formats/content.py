"""Get the bytes of the input, unpacked, and name their format."""

import gzip
import lzma
import sys
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import pyarrow as pa

from skfair_sampling._core.wording import listed
from skfair_sampling.cli._formats.rows import check_size
from skfair_sampling.cli._terminal.messages import STANDARD_STREAM
from skfair_sampling.exceptions import InputError

TEXT, JSON_LINES, EXCEL, PARQUET, FEATHER = "text", "JSON Lines", "Excel", "Parquet", "Feather"
_GZIP, _ZIP = "gzip", "zip"

SUFFIXES = {
    **dict.fromkeys([".csv", ".tsv"], TEXT),
    **dict.fromkeys([".jsonl", ".ndjson"], JSON_LINES),
    ".xlsx": EXCEL,
    **dict.fromkeys([".parquet", ".pq", ".parq"], PARQUET),
    **dict.fromkeys([".feather", ".arrow", ".ipc"], FEATHER),
}
_READ_ONLY_SUFFIXES = {".json": JSON_LINES, ".xlsm": EXCEL, ".gz": _GZIP, ".zip": _ZIP}

_SAVE_AS = "Save it as .xlsx or CSV, with no password"
_UNPACK = "Unpack it, and pass the table or - to read it from a pipe"
# Formats that are not read: their name, their suffixes, and how to convert them.
_OTHERS = [
    ("ARFF", ".arff", "Convert it: pandas.DataFrame(scipy.io.arff.loadarff(path)[0]).to_parquet"),
    ("an old or protected Excel workbook", ".xls .xlsb", _SAVE_AS),
    ("a spreadsheet of another program", ".ods .numbers", _SAVE_AS),
    ("Stata data", ".dta", "Convert it: pandas.read_stata(path).to_parquet"),
    ("SPSS data", ".sav .zsav", "Convert it: pandas.read_spss(path).to_parquet"),
    ("SAS data", ".sas7bdat .xpt", "Convert it: pandas.read_sas(path).to_parquet"),
    ("R data", ".rds .rda .rdata", "Save it in R with write.csv"),
    ("HDF5", ".h5 .hdf5 .hdf", "Convert it: pandas.read_hdf(path).to_parquet"),
    ("ORC", ".orc", "Convert it: pandas.read_orc(path).to_parquet"),
    ("a pickle", ".pkl .pickle .joblib", "Load it in Python, and save the table with to_parquet"),
    ("a NumPy or MATLAB array", ".npy .npz .mat", "Pass the array to the samplers in Python"),
    ("an SQLite database", ".sqlite .sqlite3 .db", "Export the table as CSV"),
    ("XML or HTML", ".xml .html .htm", "Convert it with pandas.read_xml or read_html"),
    ("Avro", ".avro", "Export the table as CSV or Parquet"),
    ("a document", ".pdf .doc .docx", "Export the table as CSV"),
    ("an archive or a compressed file", ".tar .tgz .7z .rar .bz2 .xz .zst .lz4", _UNPACK),
]
# How files begin, for standard input and for names that say nothing or mislead.
_SIGNATURES = {
    b"\x1f\x8b": ".gz",
    b"PK\x03\x04": ".zip",
    b"PAR1\x15": ".parquet",
    b"ARROW1\0": ".feather",
    b"\xff\xff\xff\xff": ".feather",
    b"\xd0\xcf\x11\xe0": ".xls",
    b"\x89HDF": ".h5",
    b"\x93NUMPY": ".npy",
    b"SQLite format 3\0": ".sqlite",
    b"%PDF-": ".pdf",
    b"BZh91AY": ".bz2",
    b"\xfd7zXZ": ".xz",
    b"\x28\xb5\x2f\xfd": ".zst",
    b"7z\xbc\xaf": ".7z",
}
_CHUNK_BYTES = 2**24
_MOST_WRAPPINGS = 3  # such as a zip of a gzip file
# zipfile raises RuntimeError for a password or an unknown method.
_DAMAGE = (EOFError, OSError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


class Content(NamedTuple):
    """The input, unpacked."""

    name: str  # for messages
    format: str
    data: pa.Buffer


def read_content(typed: str) -> Content:
    """Read a path, or standard input."""
    path = Path(typed).expanduser()
    name = "Standard input" if typed == STANDARD_STREAM else typed
    if typed == STANDARD_STREAM:
        data = _read_all(sys.stdin.buffer, name)
    elif not path.exists():
        raise FileNotFoundError(f"There is no file {typed}. Check the path.")
    elif path.is_file():
        with pa.memory_map(str(path)) as file:
            data = file.read_buffer()
    else:  # a named pipe
        with path.open("rb") as file:
            data = _read_all(file, name)

    inner = path.name
    for _ in range(_MOST_WRAPPINGS + 1):
        found = _format_of(name, inner, data)
        if found not in (_GZIP, _ZIP):
            return Content(name, found, data)
        try:
            if found == _GZIP:
                inner = inner.lower().removesuffix(".gz")
                data = _read_all(gzip.GzipFile(fileobj=pa.BufferReader(data)), name)
                continue
            with zipfile.ZipFile(pa.BufferReader(data)) as archive:
                if "xl/workbook.xml" in archive.namelist():
                    return Content(name, EXCEL, data)
                inner = _only_member(archive, name)
                data = _read_all(archive.open(inner), name)
                name = f"{inner} in {name}"
        except _DAMAGE as error:
            raise InputError(
                f"{name} is no whole {found} file that can be unpacked: {error}. Use another "
                "copy, or unpack it first."
            ) from error
    raise InputError(f"{name} is packed again and again. Unpack it first.")


def _format_of(name: str, file_name: str, data: pa.Buffer) -> str:
    """Go by how the data begins, or else by the suffix. What is unknown is text."""
    if not data.size:
        raise InputError(f"{name} is empty. It needs a header and at least one row.")
    start = data[:16].to_pybytes()
    suffix = PurePosixPath(file_name.lower()).suffix
    signed = next((s for signature, s in _SIGNATURES.items() if start.startswith(signature)), None)
    for format_name, suffixes, way_out in _OTHERS:
        # A zip can be the wrapping of another format, such as .npz.
        if (suffix if signed in (None, ".zip") else signed) in suffixes.split():
            raise InputError(f"{name} is {format_name}, which is not read. {way_out}.")
    unnamed = JSON_LINES if start.startswith(b'{"') else TEXT
    return (SUFFIXES | _READ_ONLY_SUFFIXES).get(signed or suffix, unnamed)


def _only_member(archive: zipfile.ZipFile, name: str) -> str:
    members = [
        member.filename
        for member in archive.infolist()
        if not member.is_dir() and not PurePosixPath(member.filename).name.startswith(".")
    ]
    if len(members) != 1:
        raise InputError(
            f"{name} holds {len(members)} files ({listed(members, 4)}), and only a zip of one "
            "file is read. Unpack it, and pass the table."
        )
    check_size(archive.getinfo(members[0]).file_size, name)
    return members[0]


def _read_all(file: Any, name: str) -> pa.Buffer:
    data = bytearray()
    while chunk := file.read(_CHUNK_BYTES):
        data += chunk
        check_size(len(data), name)
    return pa.py_buffer(data)


def decoded(content: Content, encoding: str) -> str:
    """Return the content as text, without a byte-order mark."""
    check_size(content.data.size, content.name)
    try:
        text = str(content.data, encoding)
    except LookupError:
        raise InputError(
            f"There is no encoding {encoding!r}. Try --encoding cp1252 or utf-16."
        ) from None
    except UnicodeError as error:
        reason = getattr(error, "reason", error)
    else:
        if "\0" not in text[:1000]:
            return text.removeprefix("\ufeff")
        reason = "it has NUL characters"
    raise InputError(
        f"{content.name} is not {encoding} text ({reason}). Name its encoding, such as "
        "--encoding cp1252 or --encoding utf-16."
    )

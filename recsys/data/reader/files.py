"""Files as bytes, whether they lie on disk, in a zip archive or under gzip."""

import codecs
import gzip
import io
import mmap
import os
import re
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from recsys.errors import RecsysError

File = Path | zipfile.Path
Bytes = bytes | mmap.mmap

_WORTH_MAPPING = 1 << 22
_MOST_SWELLING, _HARMLESS = 100, 1 << 24  # tables of ratings pack to between a third and a thirtieth


def shown(file: object) -> str:
    """A name that can be printed and saved, even if it is not UTF-8."""
    return os.fsencode(str(file)).decode(errors="replace")


def suffix(file: File) -> str:
    """The extension that tells the format: `.csv` for `RATINGS.CSV.gz`."""
    return PurePath(file.name.lower().removesuffix(".gz")).suffix


def family(file: File) -> str:
    """What is left of a name without the numbers, dates or hashes by which the parts of a table differ."""
    return re.sub(r"[\W\da-f_]", "", file.name.lower())


def is_folder(file: File) -> bool:
    return file.is_dir() or suffix(file) == ".zip"


def contents(folder: File) -> list[File]:
    with explained(shown(folder)):
        root = zipfile.Path(folder) if isinstance(folder, Path) and folder.is_file() else folder
        return list(root.iterdir())


def is_hidden(name: str) -> bool:
    """Such as `.DS_Store`, `__MACOSX` and Spark's `_temporary`, but not a partition such as `_day=1`."""
    return name.startswith((".", "_")) and "=" not in name


def modified(file: File) -> float:
    """A zip's own dates have no zone, so its members are as old as the archive."""
    path = file if isinstance(file, Path) else Path(str(file.root.filename))
    return min(path.stat().st_mtime, time.time())


def read_bytes(file: File) -> Bytes:
    with explained(shown(file)), file.open("rb") as opened:
        data: Bytes
        if isinstance(file, zipfile.Path):
            size = file.root.getinfo(file.at).compress_size
            data = _unpacked(file, opened, size)
        elif (size := file.stat().st_size) > _WORTH_MAPPING:
            data = mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ)
        else:
            size = len(data := opened.read())
        return _unpacked(file, gzip.open(io.BytesIO(data)), size) if data[:2] == b"\x1f\x8b" else data


def _unpacked(file: File, stream: IO[bytes] | gzip.GzipFile, packed: int) -> bytes:
    data = io.BytesIO()
    while data.write(stream.read(1 << 20)):
        refuse_swelling(shown(file), packed, data.tell())
    return data.getvalue()


def refuse_swelling(origin: str, packed: int, unpacked: int) -> None:
    if unpacked > max(_HARMLESS, _MOST_SWELLING * packed):
        raise RecsysError(
            f"{origin} expands to over {_MOST_SWELLING} times its size; if it is sound, give it as plain text"
        )


def for_arrow(data: Bytes, file: File) -> pa.Buffer:
    """The bytes in memory that Arrow owns.

    Its readers' threads may outlive the read. One that frees Python's memory at exit aborts the process.
    """
    if isinstance(data, mmap.mmap) and shown(file) == str(file):
        return pa.memory_map(str(file)).read_buffer()
    buffer = pa.allocate_buffer(len(data))
    memoryview(buffer).cast("B")[:] = data
    return buffer


def as_cell(data: Bytes) -> pa.Array:
    """The bytes, uncopied, as one value for Arrow's functions, which scan many times faster than Python's."""
    offsets = pa.array([0, len(data)]).buffers()[1]
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(data)])


def holds(data: Bytes, pattern: str) -> bool:
    return bool(pc.match_substring_regex(as_cell(data), pattern)[0].as_py())


def as_utf8(data: Bytes, encoding: str | None, origin: str) -> Bytes:
    with suppress(pa.ArrowInvalid):
        if encoding is None and data[:3] != codecs.BOM_UTF8 and as_cell(data).cast(pa.large_string()):
            return data
    try:
        return str(data, encoding or "utf-8").encode().removeprefix(codecs.BOM_UTF8)
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise RecsysError(
            f"{origin}, line {line}: this is not {encoding or 'UTF-8'} text; "
            f"name its encoding, such as --encoding {'utf-8' if encoding else 'cp1252'} or --encoding utf-16"
        ) from None


@contextmanager
def explained(what: str, *errors: type[Exception]) -> Iterator[None]:
    """Turns a failure to read into a message. `errors` are those that a format's own library adds."""
    # zipfile raises RuntimeError for an encrypted member or a compression that it lacks.
    errors += (OSError, EOFError, zlib.error, zipfile.BadZipFile, RuntimeError)
    try:
        yield
    except errors as error:
        raise RecsysError(f"cannot read {what}: {getattr(error, 'strerror', None) or error}") from error

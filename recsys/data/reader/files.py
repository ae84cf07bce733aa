"""Files as bytes, whether they lie on disk, in a zip archive or under gzip."""

import codecs
import gzip
import mmap
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath

from recsys.errors import RecsysError

File = Path | zipfile.Path
Bytes = bytes | mmap.mmap

_WORTH_MAPPING = 1 << 24


def suffix(file: File) -> str:
    """The extension that tells the format: `.csv` for `RATINGS.CSV.gz`."""
    return PurePath(file.name.lower().removesuffix(".gz")).suffix


def is_folder(file: File) -> bool:
    """A folder named `*.parquet`, as Spark writes them, counts as one file."""
    return (file.is_dir() and suffix(file) != ".parquet") or suffix(file) == ".zip"


def contents(folder: File) -> dict[str, File]:
    """What a folder or zip holds, by lower-case name, looking inside a lone wrapping folder."""
    with _explained(folder):
        root = zipfile.Path(folder) if isinstance(folder, Path) and folder.is_file() else folder
        entries = [entry for entry in root.iterdir() if not entry.name.startswith((".", "__MACOSX"))]
    if len(entries) == 1 and entries[0].is_dir() and is_folder(entries[0]):
        return contents(entries[0])
    return {entry.name.lower(): entry for entry in entries}


def read_bytes(file: File) -> Bytes:
    with _explained(file):
        data: Bytes
        if isinstance(file, Path) and file.stat().st_size > _WORTH_MAPPING:
            with file.open("rb") as opened:
                data = mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ)
        else:
            data = file.read_bytes()
        return gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data


def as_utf8(data: bytes, encoding: str | None, origin: str) -> bytes:
    if encoding is None and data.isascii():
        return data
    try:
        return data.decode(encoding or "utf-8").encode().removeprefix(codecs.BOM_UTF8)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise RecsysError(
            f"{origin}, line {line}: this is not {encoding or 'UTF-8'} text; "
            "name its encoding, such as --encoding cp1252 or --encoding utf-16"
        ) from None


@contextmanager
def _explained(file: File) -> Iterator[None]:
    try:
        yield
    # zipfile raises RuntimeError for an encrypted member or a compression that it lacks.
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, RuntimeError) as error:
        raise RecsysError(f"cannot read {file}: {getattr(error, 'strerror', None) or error}") from error

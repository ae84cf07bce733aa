"""The one way in which files are written: aside, and then moved into place in one step."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from recsys.errors import RecsysError


@contextmanager
def replacing(path: Path, aside: Path | None = None) -> Iterator[Path]:
    """Yields a path at which to make a file, or a folder of files. It becomes `path` when the block ends.

    A failure or a kill leaves `path` as it was. The draft lies beside it, or in the folder `aside`.
    """
    target = path.resolve()  # a link is written through, not replaced
    # Absolute, because Arrow takes a relative path with a colon for a URL.
    draft = (aside or target.parent).absolute() / f".{secrets.token_hex(8)}.partial"
    with writing(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            for file in draft.iterdir() if draft.is_dir() else ():
                # The folder's mode shows the umask, which some libraries (safetensors) ignore.
                with suppress(OSError):  # some mounts have no modes
                    file.chmod(draft.stat().st_mode & 0o666)
                _flush(file)
            _flush(draft)
            with suppress(OSError):  # or there is no earlier file
                shutil.copymode(target, draft)
            draft.replace(target)
            _flush(target.parent)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            draft.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a failure of the disk, such as a lack of room, into one message that names `path`."""
    first = "".join(path.parts[:1])
    if len(first) > len("C:") and first.endswith(":"):  # Path has made s3://bucket into s3:/bucket
        raise RecsysError(f"cannot write to a URL ({first}//...): give a local path, and upload the result")
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise RecsysError(f"cannot write {path}: {cause}") from error


def _flush(path: Path) -> None:
    """Waits for the disk, so that a power cut cannot leave a name on an empty file."""
    if os.name != "posix":
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError:
        if not path.is_dir():  # some mounts can flush only files
            raise
    finally:
        os.close(descriptor)

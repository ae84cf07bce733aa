"""Keeps compiled loops on disk.

numba's own cache ignores a folder that it cannot write to, and fails on a damaged file or a full disk. This
one reads from any of its folders and writes to the first that it can. After any fault, numba just compiles.
"""

import hashlib
import inspect
import os
import pickle
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from recsys.data.atomic import replacing


class CodeCache:
    """The two methods that numba calls, with one file for each signature of a function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._file, self._function = Path(inspect.getfile(function)), function.__qualname__
        # Read now, since an upgrade may replace the file while this process still runs the old code.
        self._source = self._file.read_bytes() if self._file.is_file() else None

    def load_overload(self, signature: Any, context: Any) -> Any:
        from numba.core.compiler import CompileResult

        context.refresh()
        for path in self._paths(signature, context):
            with suppress(Exception):
                parts = pickle.loads(zlib.decompress(path.read_bytes()))  # zlib notices any damage
                return CompileResult._rebuild(context, *parts)  # type: ignore[no-untyped-call]
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        from numba.core.serialize import dumps

        if result.library.has_dynamic_globals:  # addresses, which mean nothing in another process
            return
        for path in self._paths(signature, result.target_context):
            with suppress(Exception):
                with replacing(path) as draft:
                    draft.write_bytes(zlib.compress(dumps(result._reduce())))  # type: ignore[no-untyped-call]
                return

    def _paths(self, signature: Any, context: Any) -> list[Path]:
        import numba
        from numba.misc.appdirs import user_cache_dir

        if self._source is None:
            return []
        machine = sys.version_info[:2], numba.__version__, context.codegen().magic_tuple()
        key = hashlib.sha256(self._source + repr((signature, machine)).encode()).hexdigest()[:32]
        personal = user_cache_dir("numba")  # type: ignore[no-untyped-call]
        folders = os.environ.get("NUMBA_CACHE_DIR"), self._file.parent / "__pycache__", personal
        return [Path(folder, f"{self._function}-{key}.nbz") for folder in folders if folder]

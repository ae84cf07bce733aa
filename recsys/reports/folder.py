"""Where `ablate` and `diagnose` leave their reports."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from recsys.errors import RecsysError
from recsys.reports.page import FIGURES, PAGE, generator


class ReportFolder:
    """Checked when it is made, so that a long job does not fail at its very end."""

    def __init__(self, path: str | os.PathLike[str], command: str) -> None:
        self.path, self.command = Path(path), command
        with self._staging():
            pass

    def write(self, files: Mapping[str, str]) -> Path:
        """Replaces an earlier report of the same command, and returns the page's path."""
        with self._staging() as staging:
            for name, text in files.items():
                (staging / name).write_text(text, encoding="utf-8")
            for name in files:
                (staging / name).replace(self.path / name)
        return self.path / PAGE

    @contextmanager
    def _staging(self) -> Iterator[Path]:
        try:
            for file in (self.path / PAGE, self.path / FIGURES):
                if file.exists() and not self._is_ours(file):
                    raise RecsysError(
                        f"{file} was not written by recsys {self.command}; choose another --out"
                    )
            self.path.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".partial-", dir=self.path) as staging:
                yield Path(staging)
        except OSError as error:
            raise RecsysError(f"cannot write a report to {self.path}: {error.strerror or error}") from error

    def _is_ours(self, file: Path) -> bool:
        with file.open("rb") as stream:
            return f'"{generator(self.command)}"'.encode() in stream.read(200)

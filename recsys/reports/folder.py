"""Where `ablate` and `diagnose` leave their reports."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from recsys.data.atomic import replacing, writing
from recsys.errors import RecsysError
from recsys.reports.page import FIGURES, PAGE, generator


class ReportFolder:
    """Checked when it is made, so that a long job does not fail at its very end."""

    def __init__(self, path: str | os.PathLike[str], command: str) -> None:
        self.path, self.command = Path(path), command
        self._check()

    def write(self, files: Mapping[str, str]) -> Path:
        """Replaces an earlier report of the same command, and returns the page's path."""
        self._check()
        for name, text in files.items():
            with replacing(self.path / name) as draft:
                draft.write_text(text, encoding="utf-8")
        return self.path / PAGE

    def _check(self) -> None:
        mark = f'"{generator(self.command)}"'.encode()
        with writing(self.path):
            for file in (self.path / PAGE, self.path / FIGURES):
                if file.exists() and mark not in file.read_bytes()[:200]:
                    raise RecsysError(
                        f"{file} was not written by recsys {self.command}; choose another --out"
                    )
            self.path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.path).close()

"""Progress bars that suit both a terminal and a log."""

import sys
from typing import Any

from tqdm import tqdm

SECONDS_BETWEEN_LOGGED_BARS = 60


def progress_bar(label: str, total: int | None, unit: str) -> "tqdm[Any]":
    """A terminal redraws its bar in place, but a pipe or a file keeps each one, so it gets few."""
    seconds = 0.1 if sys.stderr.isatty() else SECONDS_BETWEEN_LOGGED_BARS
    return tqdm(desc=label, total=total, unit=unit, mininterval=seconds, miniters=1)

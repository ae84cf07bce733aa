"""What every section shares. The peers' environments import this too."""

import re
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

Result = TypeVar("Result")
Row = dict[str, object]
Tables = Iterator[tuple[str, list[Row]]]
"""A section yields each of its tables, under the name of its marker in the docs, as soon as it is ready."""


@dataclass(frozen=True)
class Fit:
    """One method on one split: from a DataFrame to a model, and from raw test ids to ratings."""

    errors: NDArray[np.float64]
    seconds: float
    predict_seconds: float

    @classmethod
    def of(
        cls, fit: Callable[[], Callable[[], ArrayLike]], test: pd.DataFrame, rounds: int, predictions: int = 5
    ) -> "Fit":
        """`fit` returns a function that predicts the test rows. The counts say how often each is timed."""
        predict, seconds = timed(fit, rounds)
        ratings, predict_seconds = timed(predict, predictions)
        return cls(np.asarray(ratings, np.float64) - test["rating"].to_numpy(), seconds, predict_seconds)

    @property
    def rmse(self) -> float:
        return rmse(self.errors)


def rmse(errors: ArrayLike) -> float:
    return float(np.sqrt(np.square(np.asarray(errors, np.float64)).mean()))


def timed(call: Callable[[], Result], rounds: int = 1) -> tuple[Result, float]:
    """The last result, and the median seconds."""
    seconds = []
    for _ in range(rounds):
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return result, statistics.median(seconds)


def duration(seconds: float) -> str:
    """Three digits, for columns that span several orders of magnitude."""
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def peak_bytes() -> int:
    """This process's peak resident memory. `ru_maxrss` would include that of the process that started it."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])

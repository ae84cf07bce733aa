"""The measures that score every method, ours included. The peers' environments import this too."""

import re
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

LIKED = 4
NOT_RUN = "not run"

Result = TypeVar("Result")
Row = dict[str, Any]
Rows = Iterator[Row]
Lists = Mapping[int, Sequence[int]]
"""Each user's ten items, best first."""


class Split(NamedTuple):
    """The columns are user and item, then rating and time where the data has them."""

    train: pd.DataFrame
    test: pd.DataFrame

    @classmethod
    def at_random(cls, events: pd.DataFrame, fraction: float) -> "Split":
        held = np.random.default_rng(0).random(len(events)) < fraction
        return cls(events[~held], events[held])

    def without(self, column: str) -> "Split":
        return Split(*(part.drop(columns=column, errors="ignore") for part in self))


def rmse(predicted: ArrayLike, test: pd.DataFrame) -> float:
    return float(np.sqrt(np.square(np.asarray(predicted, np.float64) - test["rating"].to_numpy()).mean()))


def ndcg_at_10(lists: Lists, test: pd.DataFrame) -> float:
    """The mean over users with a target: a liked rating, or any click. A user without a list scores 0."""
    discounts, scores = 1 / np.log2(np.arange(2, 12)), []
    targets = test[test["rating"] >= LIKED] if "rating" in test else test
    wanted = targets.groupby("user")["item"].agg(set)
    for user, relevant in zip(wanted.index, wanted, strict=True):
        gain = sum(discounts[rank] for rank, item in enumerate(lists.get(user, ())) if item in relevant)
        scores.append(gain / discounts[: len(relevant)].sum())
    return float(np.mean(scores))


def over_seeds(scores: Sequence[Any]) -> str:
    mean = f"{statistics.fmean(scores):.4f}"
    return f"{mean} ± {statistics.stdev(scores):.4f}" if len(scores) > 1 else mean


def timed(call: Callable[[], Result], rounds: int = 1) -> tuple[Result, float]:
    """The last result, and the median seconds."""
    seconds = []
    for _ in range(rounds):
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return result, statistics.median(seconds)


def peak_bytes() -> int:
    """This process's peak resident memory. `ru_maxrss` would include that of the process that started it."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])

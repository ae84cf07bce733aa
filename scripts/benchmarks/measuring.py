"""The measures that score every method, ours included. The peers' environments import this too."""

import math
import re
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

LIKED = 4

Result = TypeVar("Result")
Row = dict[str, Any]
Rows = Iterator[Row]
Lists = Mapping[Any, Sequence[Any]]
"""Each user's items, best first."""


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


def list_score(measure: str, lists: Lists, test: pd.DataFrame) -> float:
    """The mean of a measure, such as "nDCG@10", "recall@20" or "MRR@20", over the users with a target.

    A target is a liked rating, or any click. One that training never saw counts too.
    A user without a list scores 0.
    """
    name, length = measure.split("@")
    targets = test[test["rating"] >= LIKED] if "rating" in test else test
    wanted, scores = defaultdict(set), []
    for user, item in zip(targets["user"].tolist(), targets["item"].tolist(), strict=True):
        wanted[user].add(item)
    for user, relevant in wanted.items():
        ranks = [rank for rank, item in enumerate(lists.get(user, ())[: int(length)], 1) if item in relevant]
        ideal = range(1, min(len(relevant), int(length)) + 1)
        by_name = {
            "nDCG": _gain(ranks) / _gain(ideal),
            "recall": len(ranks) / len(relevant),
            "MRR": 1 / ranks[0] if ranks else 0,
        }
        scores.append(by_name[name])
    return statistics.fmean(scores)


def ndcg_at_10(lists: Lists, test: pd.DataFrame) -> float:
    return list_score("nDCG@10", lists, test)


def _gain(ranks: Sequence[int]) -> float:
    return sum(1 / math.log2(1 + rank) for rank in ranks)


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

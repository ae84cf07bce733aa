"""The CPU time of one list, as the catalogue grows and under filters."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from statistics import median
from typing import Any

import torch

import recsys

from .asking import one_batch
from .bench import Bench
from .datasets import CLICKS
from .measuring import Row, Rows

BATCH = 32
HIGHEST_PRICES = {"none": None, "half of the items": 50, "1% of the items": 1}


def list_cost(bench: Bench) -> Rows:
    models = {items: recsys.load(bench.clicks_run(shape)) for items, shape in CLICKS.items()}
    for label, price in HIGHEST_PRICES.items():
        with _one_thread():
            costs = {
                items: _costs(model, price, 3 if bench.quick else 100) for items, model in models.items()
            }
        for items, row in costs.items():
            growth = row["batched, µs"] / costs[min(CLICKS)]["batched, µs"]
            yield (
                {"filter": label, "items": items} | row | {f"batched ÷ at {min(CLICKS):,}": round(growth, 1)}
            )


def _costs(model: recsys.Recommender, price: float | None, rounds: int) -> Row:
    users, where = cycle(model.user_ids()), None if price is None else _up_to(price)
    alone = _cpu_seconds(lambda: model.recommend(next(users), where=where), 3 * rounds)
    batched = _cpu_seconds(lambda: one_batch(model, list(islice(users, BATCH)), where=where), rounds) / BATCH
    first: float | str = ""
    if price is not None:
        unused = (_up_to(price + cents / 100) for cents in range(1, 100))
        first = round(1e3 * _cpu_seconds(lambda: model.recommend(next(users), where=next(unused)), 5), 1)
    return {"alone, µs": round(1e6 * alone), "batched, µs": round(1e6 * batched), "first use, ms": first}


def _up_to(price: float) -> dict[str, Any]:
    return {"price": {"$lte": price}}


def _cpu_seconds(call: Callable[[], object], rounds: int) -> float:
    """The median."""
    seconds = []
    for _ in range(rounds):
        start = time.process_time()
        call()
        seconds.append(time.process_time() - start)
    return median(seconds)


@contextmanager
def _one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)

"""The HTTP service with one worker, beside the ordinary set-ups."""

import json
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

import recsys
from recsys.data.dataset import load_dataset
from recsys.store.database import RatingStore

from .bench import Bench
from .measuring import Row, Rows
from .serving_load import Load, Server, running

CONNECTIONS, TURN_SECONDS = 32, 2
FRESH_USERS, ROUNDS = 5000, 7
STORED = 10_000_000
YEAR = 365 * 86_400
PEERS = f"{__package__}.peers.servers"


def throughput(bench: Bench) -> Rows:
    with _trained(bench) as (folder, events), _recsys(folder) as ours:
        pairs, turns = _pairs(events, 20_000), 1 if bench.quick else 5
        users: list[Row] = [{"user_id": pair["user_id"]} for pair in pairs]
        events.to_csv(file := folder / "events.csv", index=False)
        with running([bench.python("implicit"), "-m", PEERS, "implicit", file], "/v1/recommend") as peer:
            yield from _side_by_side(ours, peer, "/v1/recommend", users, turns)
        with running([sys.executable, "-m", PEERS, "recsys", folder / "run"]) as peer:
            yield from _side_by_side(ours, peer, "/v1/predict", pairs, turns)


def _side_by_side(ours: Server, peer: Server, path: str, bodies: list[Row], turns: int) -> Rows:
    """The servers take turns, so that a slow spell of the machine falls on them all."""
    routes = {"recsys": (ours, path), "FastAPI": (peer, path), "FastAPI, batching": (peer, f"/batched{path}")}
    loads: dict[str, list[Load]] = {name: [] for name in routes}
    for turn in range(1 + turns):  # the first is a warm-up
        for name, (server, route) in routes.items():
            loads[name].append(server.load(route, bodies, CONNECTIONS, TURN_SECONDS if turn else 1))
    speeds = {name: median(load.per_second for load in its[1:]) for name, its in loads.items()}
    for name, its in loads.items():
        yield {
            "route": f"`{path}`",
            "server": name,
            "requests/s": round(speeds[name]),
            "p99, ms": round(median(load.p99_ms for load in its[1:]), 1),
            "ours ÷ its": round(speeds["recsys"] / speeds[name], 1),
        }


def fresh_batch(bench: Bench) -> Rows:
    """In each round, every user gets a new rating. In every other, small questions run beside the batch."""
    seconds: list[float] = []
    waits: list[float] = []
    with _trained(bench) as (folder, events), _recsys(folder) as server, ThreadPoolExecutor(1) as pool:
        users, random = events["user"].unique()[:FRESH_USERS].tolist(), np.random.default_rng(0)
        for number in range(2 * ROUNDS):
            rated, asked = random.choice(events["item"].unique(), (2, len(users))).tolist()
            ratings = [{"user_id": u, "item_id": i, "rating": 4} for u, i in zip(users, rated, strict=True)]
            server.post("/v1/ratings", json.dumps({"ratings": ratings}))
            batch = pool.submit(
                server.post, "/v1/predict/batch", json.dumps({"user_ids": users, "item_ids": asked})
            )
            while number % 2 and not batch.done():
                waits.append(server.post("/v1/predict", '{"user_id": 1, "item_id": 1}'))
            seconds.append(batch.result())
    yield {
        "users": len(users),
        "the batch alone, s": round(median(seconds[::2]), 2),
        "beside small requests, s": round(median(seconds[1::2]), 2),
        "small requests": len(waits),
        "their p99, ms": round(1000 * float(np.quantile(waits, 0.99)), 1),
    }


def full_store(bench: Bench) -> Path:
    events = bench.synthetic(STORED, 200_000, 3700)

    def fill(path: Path) -> None:
        store = RatingStore(str(path))
        store.create()
        store.put_events(load_dataset(events).events)
        store.close()

    return bench.made(f"{events.stem}.db", fill)


def stored_events(bench: Bench) -> Rows:
    with _trained(bench) as (folder, _):
        shutil.copy(full_store(bench), folder / f"{STORED}.db")
        for count in (0, STORED):
            with _recsys(folder, f"{count}.db") as server:
                resident = round(server.process.memory_info().rss / 1e9, 2)
                yield {
                    "stored events": count,
                    "seconds": round(server.start_seconds, 1),
                    "resident GB": resident,
                }


@contextmanager
def _trained(bench: Bench) -> Iterator[tuple[Path, pd.DataFrame]]:
    """ML-1M with made-up times that end now, so that the model's time inputs are at work."""
    events = bench.split("ML-1M").train
    events = events.assign(time=time.time() - YEAR * np.random.default_rng(0).random(len(events)))
    with tempfile.TemporaryDirectory() as folder:
        recsys.train(events, test_fraction=0).save(Path(folder, "run"))
        yield Path(folder), events


def _recsys(folder: Path, store: str = "events.db") -> AbstractContextManager[Server]:
    return running(
        [sys.executable, "-m", "recsys", "serve", folder / "run", "--store", folder / store, "--port"]
    )


def _pairs(events: pd.DataFrame, count: int) -> list[Row]:
    random = np.random.default_rng(0)
    users, items = (random.choice(events[side].unique(), count).tolist() for side in ("user", "item"))
    return [{"user_id": user, "item_id": item} for user, item in zip(users, items, strict=True)]

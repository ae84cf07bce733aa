"""The HTTP service with one worker, beside the ordinary set-ups."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import numpy as np

import recsys

from .bench import Bench
from .datasets import CLICKS, Shape
from .entrants import als_index, als_model
from .measuring import Row, Rows
from .serving_load import Load, Server, running

CONNECTIONS, TURNS, TURN_SECONDS = 32, 3, 2
LISTS, PREDICTIONS = "/v1/recommend", "/v1/predict"
PEER_SERVER = f"{__package__}.peers.servers"


def throughput(bench: Bench) -> Rows:
    yield from _lists(bench, "top 10, 50,000 items", CLICKS[50_000])
    yield from _lists(bench, "top 10, a million items", CLICKS[1_000_000], with_index=True)
    yield from _lists(bench, "top 10, ML-1M", None)
    run = bench.ratings_run()
    pairs = _pairs(run)
    with (
        _recsys(run, PREDICTIONS, pairs[0]) as ours,
        running([sys.executable, "-m", PEER_SERVER, "recsys", run], PREDICTIONS, pairs[0]) as peer,
    ):
        entrants = {"recsys": (ours, pairs), "FastAPI, our model": (peer, pairs)}
        yield from _side_by_side(bench, "one rating, ML-1M", PREDICTIONS, entrants)


def _lists(bench: Bench, label: str, clicks: Shape | None, with_index: bool = False) -> Rows:
    run, model = bench.ratings_run() if clicks is None else bench.clicks_run(clicks), als_model(bench, clicks)
    users: list[Row] = [{"user_id": pair["user_id"]} for pair in _pairs(run)]
    peers = {"FastAPI, ALS": [model]}
    if with_index:
        index = als_index(bench, model)
        recall = bench.call("peers.als:index_recall", model, index, peer="implicit")
        peers[f"FastAPI, ALS in faiss, recall {recall:.2f}"] = [model, index]
    with ExitStack() as servers:
        ours = servers.enter_context(_recsys(run, LISTS, users[0]))
        recorded = [user | {"placement": "home"} for user in users]
        entrants = {"recsys": (ours, users), "recsys, with a `placement`": (ours, recorded)}
        for name, files in peers.items():
            command = [bench.python("implicit"), "-m", PEER_SERVER, "implicit", *files]
            entrants[name] = servers.enter_context(running(command, LISTS, users[0])), users
        yield from _side_by_side(bench, label, LISTS, entrants)


def _side_by_side(bench: Bench, label: str, path: str, entrants: dict[str, tuple[Server, list[Row]]]) -> Rows:
    """The servers take turns, so that a slow spell of the machine falls on them all."""
    loads: dict[str, list[Load]] = {name: [] for name in entrants}
    for server, bodies in entrants.values():
        server.load(path, bodies, CONNECTIONS, 1)  # to warm up
    for seconds in [1] if bench.quick else [TURN_SECONDS] * TURNS:
        for name, (server, bodies) in entrants.items():
            loads[name].append(server.load(path, bodies, CONNECTIONS, seconds))
    speeds = {name: median(load.per_second for load in its) for name, its in loads.items()}
    for name, its in loads.items():
        yield {
            "request": label,
            "server": name,
            "requests/s": round(speeds[name]),
            "p99, ms": round(median(load.p99_ms for load in its), 1),
            "ours ÷ its": round(speeds["recsys"] / speeds[name], 2),
        }


@contextmanager
def _recsys(run: Path, path: str, body: Row) -> Iterator[Server]:
    """With an empty store of its own."""
    with tempfile.TemporaryDirectory() as folder:
        command = [
            sys.executable,
            "-m",
            "recsys",
            "serve",
            run,
            "--store",
            Path(folder, "events.db"),
            "--port",
        ]
        with running(command, path, body) as server:
            yield server


def _pairs(run: Path) -> list[Row]:
    model, random = recsys.load(run), np.random.default_rng(0)
    users, items = (
        random.choice(side.ids.to_pylist(), 20_000).tolist() for side in (model.users, model.items)
    )
    return [{"user_id": int(user), "item_id": int(item)} for user, item in zip(users, items, strict=True)]

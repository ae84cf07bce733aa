"""The HTTP service's throughput, latency, start-up and memory, beside other servers of the same model."""

import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import httpx
import numpy as np

import recsys

from .environments import peer_python
from .serving_load import Load, Server, running

Row = dict[str, object]

USERS, ITEMS = 6040, 3706  # as in MovieLens 1M
BATCH = 10_000
CONNECTIONS = 32
PEERS = Path(__file__).with_name("serving_peers.py")


def measure(quick: bool) -> list[Row]:
    """One row for each case. Every server has one worker unless its name says otherwise."""
    seconds = 2 if quick else 8
    litserve = peer_python("litserve", ["litserve==0.2.19"], with_recsys=True)
    with _trained_run(quick) as run:
        with _recsys(run) as server:
            rows = [_single("recsys", server, seconds), *_other_cases(server, max(1, seconds // 2))]
        with running([sys.executable, "-P", PEERS, "fastapi", run]) as server:
            rows.insert(1, _single("FastAPI, async def", server, seconds))
        with running([litserve, "-P", PEERS, "litserve", run]) as server:
            rows.insert(2, _single("LitServe, batching", server, seconds))
        with _recsys(run, workers=2) as server:
            _wait_for_workers(server, 2)
            rows.insert(3, _single("recsys, 2 workers", server, seconds))
            rows.append(_row("recsys, 2 workers", *_top_ten_under_load(server, seconds)))
    return rows


def measure_memory(quick: bool) -> list[Row]:
    """The server's resident memory along a million requests (quick: a tenth), half with unknown ids."""
    total = 100_000 if quick else 1_000_000
    rows: list[Row] = []
    with _trained_run(quick) as run, _recsys(run) as server:
        answered = 0
        for mark in np.linspace(total / 10, total, 4):
            while answered < mark:
                # Ever new ids, so that anything that is kept for each id would show.
                strangers = [{"user_id": f"u{answered + n}", "item_id": f"i{n}"} for n in range(10_000)]
                answered += server.load("/v1/predict", _pairs(10_000) + strangers, CONNECTIONS, 2).requests
                answered += server.load("/v1/recommend", _new_users(), 4, 1).requests
            rows.append(
                {"requests": answered, "resident MB": round(server.process.memory_info().rss / 1e6, 1)}
            )
    return rows


def _single(name: str, server: Server, seconds: int) -> Row:
    server.load("/v1/predict", _pairs(), CONNECTIONS, 1)  # warm-up
    load = server.load("/v1/predict", _pairs(), CONNECTIONS, seconds)
    return _row(name, "one pair", CONNECTIONS, load) | {"start-up s": round(server.start_seconds, 1)}


def _other_cases(server: Server, seconds: int) -> Iterator[Row]:
    pairs = _pairs(BATCH)
    batch = [{f"{side}s": [pair[side] for pair in pairs] for side in ("user_id", "item_id")}]
    for case, path, bodies in [
        ("one pair", "/v1/predict", pairs),
        ("one pair, 20 ratings folded in", "/v1/predict", [user | {"item_id": 1} for user in _new_users()]),
        ("top 10", "/v1/recommend", _known_users()),
        ("top 10, 20 ratings folded in", "/v1/recommend", _new_users()),
    ]:
        yield _row("recsys", case, 1, server.load(path, bodies, 1, seconds))
    yield _row("recsys", *_top_ten_under_load(server, seconds))

    load = server.load("/v1/predict/batch", batch, 1, seconds)
    yield _row("recsys", f"{BATCH:,} pairs", 1, load) | {"pairs/s": round(load.per_second * BATCH)}
    with ThreadPoolExecutor(1) as pool:
        large = pool.submit(server.load, "/v1/predict/batch", batch, 2, seconds + 1)
        small = server.load("/v1/predict", pairs, 1, seconds)
        large.result()
    yield _row("recsys", f"one pair, beside two clients' batches of {BATCH:,}", 1, small)

    writes = [{"ratings": [pair | {"rating": 4}]} for pair in pairs]
    yield _row("recsys", "store one rating (SQLite)", 1, server.load("/v1/ratings", writes, 1, seconds))


def _top_ten_under_load(server: Server, seconds: int) -> tuple[str, int, Load]:
    return "top 10", CONNECTIONS, server.load("/v1/recommend", _known_users(), CONNECTIONS, seconds)


def _row(server: str, case: str, connections: int, load: Load) -> Row:
    return {
        "server": server,
        "case": case,
        "connections": connections,
        "requests/s": round(load.per_second),
        "p50 ms": round(load.p50_ms, 2),
        "p99 ms": round(load.p99_ms, 2),
        "pairs/s": "",
        "start-up s": "",
    }


def _pairs(count: int = 1000) -> list[Row]:
    drawn = np.random.default_rng(0).integers(1, [USERS + 1, ITEMS + 1], (count, 2)).tolist()
    return [{"user_id": user, "item_id": item} for user, item in drawn]


def _known_users() -> list[Row]:
    return [{"user_id": pair["user_id"]} for pair in _pairs()]


def _new_users() -> list[Row]:
    drawn = np.random.default_rng(0).integers(1, [ITEMS + 1, 6], (200, 20, 2)).tolist()
    return [{"ratings": [{"item_id": item, "rating": rating} for item, rating in user]} for user in drawn]


@contextmanager
def _trained_run(quick: bool) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        ratings = 100_000 if quick else 1_000_000
        recsys.train(f"synthetic:ratings={ratings},users={USERS},items={ITEMS}", seed=0).save(run)
        yield run


def _recsys(run: Path, workers: int = 1) -> AbstractContextManager[Server]:
    store = Path(tempfile.mkdtemp(dir=run.parent), "ratings.db")
    options: list[str | Path] = ["--workers", str(workers), "--store", store, "--port"]
    return running([sys.executable, "-m", "recsys", "serve", run, *options])


def _wait_for_workers(server: Server, count: int) -> None:
    for _ in range(300):
        lines = httpx.get(f"{server.url}/metrics", trust_env=False).text.splitlines()
        if any(line.startswith("recsys_model_workers{") and line.endswith(f" {count}.0") for line in lines):
            return
        time.sleep(0.2)
    raise RuntimeError(f"Fewer than {count} workers started.")

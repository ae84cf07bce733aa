"""Seconds to fit, to list everyone's top 10, to find an audience, and to start."""

import subprocess
import sys
from collections.abc import Sequence
from statistics import median
from typing import Any

import pandas as pd

import recsys

from .bench import ROOT, Bench
from .datasets import CLICKS, Shape
from .entrants import RATING_PEERS, als_model
from .measuring import Row, Rows, timed

RATINGS_ONLY = {"time": False, "lists": False}
MYFM_ITERATIONS = 200
MILLION_USERS = Shape(3_000_000, 1_000_000, 50_000)


def fit(bench: Bench) -> Rows:
    for name in bench.some("u1", "ML-1M"):
        train = bench.split(name).without("time").train
        ours = _seconds(bench, None, "own:fit", train, RATINGS_ONLY)
        yield _row(name, ours, "myFM", _myfm_seconds(bench, name, train))
        for label in ("cmfrec", "Surprise SVD"):
            peer = RATING_PEERS[label]
            yield _row(
                name, ours, f"{label}, defaults", _seconds(bench, peer.environment, peer.method, train, {})
            )


def everyone(bench: Bench) -> Rows:
    yield _everyone(bench, "ML-1M", None, rounds=5)
    yield _everyone(bench, "clicks, 50,000 items", CLICKS[50_000], rounds=1)


def audience(bench: Bench) -> Rows:
    model, items = recsys.load(bench.clicks_run(MILLION_USERS)), iter(range(1, 8))
    model.recommend()  # the first question of any kind prepares the lists
    first = timed(lambda: model.audience(next(items), 1000))[1]
    later = timed(lambda: model.audience(next(items), 1000), 5)[1]
    yield MILLION_USERS._asdict() | {"the first, s": round(first, 2), "later ones, s": round(later, 2)}


def start_up(bench: Bench) -> Rows:
    command = ["-m", "recsys", "recommend", bench.ratings_run(), "--user", "1"]
    turns = [
        (_process_seconds(command), _process_seconds(["-c", "import torch"]))
        for _ in range(1 if bench.quick else 5)
    ]
    ours, torch = map(median, zip(*turns, strict=True))
    yield {
        "`recsys recommend`, s": round(ours, 2),
        "`import torch`, s": round(torch, 2),
        "ratio": round(ours / torch, 1),
    }


def _everyone(bench: Bench, label: str, clicks: Shape | None, rounds: int) -> Row:
    model = recsys.load(bench.ratings_run() if clicks is None else bench.clicks_run(clicks))
    model.recommend()  # the first question of any kind prepares the lists
    ours = timed(lambda: pd.concat(model.recommend_all()), rounds)[1]
    theirs = bench.call("peers.als:everyone_seconds", als_model(bench, clicks), rounds, peer="implicit")
    return _row(label, ours, "implicit ALS", theirs)


def _process_seconds(arguments: Sequence[Any]) -> float:
    return timed(lambda: subprocess.check_output([sys.executable, *arguments], cwd=ROOT))[1]


def _myfm_seconds(bench: Bench, name: str, train: pd.DataFrame) -> float:
    def seconds(rank: int, iterations: int) -> float:
        return _seconds(bench, "myfm", "myfm_probit:fit", train, {"rank": rank, "iterations": iterations}, 1)

    if name == "u1":
        return seconds(10, MYFM_ITERATIONS)
    # A whole fit takes minutes, and all its iterations cost the same.
    short, longer = seconds(32, 2), seconds(32, 10)
    return short + (longer - short) / 8 * (MYFM_ITERATIONS - 2)


def _seconds(
    bench: Bench,
    peer: str | None,
    method: str,
    train: pd.DataFrame,
    settings: dict[str, Any],
    rounds: int = 3,
) -> float:
    """The median of some fits, in a fresh process."""
    return float(bench.call("peers.search:fit_seconds", method, train, settings, rounds, peer=peer))


def _row(data: str, ours: float, peer: str, theirs: float) -> Row:
    times = {"recsys, s": round(ours, 2), "peer": peer, "peer, s": round(theirs, 2)}
    return {"data": data} | times | {"its time ÷ ours": round(theirs / ours, 2)}

"""Seconds to fit, and to list everyone's top 10, beside the peers. Each runs in a fresh process."""

from statistics import median
from typing import Any

import pandas as pd

import recsys

from .bench import Bench
from .datasets import last_events
from .entrants import RATING_PEERS, SASREC, sasrec
from .measuring import Row, Rows, timed
from .peers.servers import FACTORS

RATINGS_ONLY = {"time": False, "lists": False}
MYFM_ITERATIONS = 200


def fit(bench: Bench) -> Rows:
    for name in bench.some("u1", "ML-1M"):
        train = bench.split(name).without("time").train
        ours = _seconds(bench, None, "own:fit", train, RATINGS_ONLY)
        yield _row(f"{name}, ratings only", ours, "myFM", _myfm_seconds(bench, name, train))
        for label in ("cmfrec", "Surprise SVD"):
            peer = RATING_PEERS[label]
            theirs = _seconds(bench, peer.environment, peer.method, train, {})
            yield _row(f"{name}, ratings only", ours, f"{label}, defaults", theirs)
    train = bench.split("u1").train
    ours, released = (_seconds(bench, version, "own:fit", train, {}) for version in (None, "0.1.0"))
    yield _row("u1, with times and lists", ours, "0.1.0", released)


def fit_sequences(bench: Bench) -> Rows:
    for name in bench.some(*SASREC):
        split = last_events(bench.events(name))
        if found := sasrec(bench, name, split):
            length, epochs = SASREC[name]
            epoch = bench.call("peers.sasrec:epoch_seconds", split.train, length, epochs, peer="rectools")
            ours = _seconds(bench, None, "own:fit", split.train, {})
            yield _row(name, ours, f"SASRec, {found[1]} epochs", found[1] * epoch)


def everyone(bench: Bench) -> Rows:
    train = bench.split("ML-1M").train
    model = recsys.train(train, test_fraction=0)
    ours, theirs = [], []
    for _ in range(1 if bench.quick else 3):  # in turns, so that a slow spell of the machine falls on both
        ours.append(timed(lambda: pd.concat(model.recommend_all()), 5)[1])
        theirs.append(bench.call("peers.rankers:everyone_seconds", train, FACTORS, peer="implicit"))
    yield _row("ML-1M", median(ours), "implicit ALS", median(theirs))


def _myfm_seconds(bench: Bench, name: str, train: pd.DataFrame) -> float:
    def seconds(rank: int, iterations: int) -> float:
        return _seconds(bench, "myfm", "myfm_probit:fit", train, {"rank": rank, "iterations": iterations}, 1)

    if name == "u1":
        return seconds(10, MYFM_ITERATIONS)
    # A whole fit takes minutes, and all its iterations cost the same.
    short, longer = seconds(32, 10), seconds(32, 30)
    return short + (longer - short) / 20 * (MYFM_ITERATIONS - 10)


def _seconds(
    bench: Bench,
    peer: str | None,
    method: str,
    train: pd.DataFrame,
    settings: dict[str, Any],
    rounds: int = 3,
) -> float:
    return float(bench.call("peers.search:fit_seconds", method, train, settings, rounds, peer=peer))


def _row(data: str, ours: float, peer: str, theirs: float) -> Row:
    times = {"recsys, s": round(ours, 2), "peer": peer, "peer, s": round(theirs, 2)}
    return {"data": data} | times | {"its time ÷ ours": round(theirs / ours, 2)}

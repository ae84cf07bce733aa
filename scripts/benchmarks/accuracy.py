"""Test RMSE and fit time beside the peers, and how soon we reach theirs."""

from collections.abc import Callable, Iterator, Sequence
from statistics import mean, median, stdev

import numpy as np
import pandas as pd

from . import plot
from .contest import CMFREC, FAST_PEERS, LEARNED, MYFM, OURS, PEERS, SURPRISE, Contest
from .datasets import FOLDS
from .environments import CACHE, ROOT
from .measuring import Fit, Row, Tables

SWEEPS = (1, 2, 3, 5)
RESAMPLES = 2000
METHODS = (OURS, LEARNED, *PEERS)


def measure(quick: bool) -> Tables:
    contest = Contest(quick)
    timed = ["u1"] if quick else ["u1", "ML-1M"]
    names = ["u1", "FilmTrust"] if quick else [*FOLDS, "ml-latest-small", "FilmTrust", "Douban", "ML-1M"]
    columns = {name: [name] for name in names if name not in FOLDS[1:]}
    if not quick:
        columns = {"u1": ["u1"], "mean of u1-u5": list(FOLDS)} | columns

    yield "ladder", [_rung(contest, name, sweeps) for name in timed for sweeps in SWEEPS]
    yield "time-to-reach", [_time_to_reach(contest, name, peer) for name in timed for peer in FAST_PEERS]
    yield "prediction", [_prediction(contest, name) for name in timed]
    yield "rmse", list(_by_method(contest, columns, _rmse))
    yield "fit-seconds", list(_by_method(contest, columns, _seconds))
    yield "best-peer", [_against_best_peer(contest, name) for name in names]
    image = (CACHE / "quick" if quick else ROOT / "docs" / "images") / "accuracy-time.png"
    plot.draw({name: _curves(contest, name) for name in timed}, image)


def _by_method(
    contest: Contest, columns: dict[str, list[str]], cell: Callable[[list[list[Fit]]], str]
) -> Iterator[Row]:
    """`cell` is given the fits by split, then by seed."""
    for method in METHODS:
        fits = {label: [contest.fits(method, name) for name in names] for label, names in columns.items()}
        yield {"method": method} | {label: cell(found) if all(found) else "" for label, found in fits.items()}


def _rmse(fits: list[list[Fit]]) -> str:
    by_seed = [mean(fit.rmse for fit in splits) for splits in zip(*fits, strict=True)]
    return f"{mean(by_seed):.4f}" + (f" ± {stdev(by_seed):.4f}" if len(by_seed) > 1 else "")


def _seconds(fits: list[list[Fit]]) -> str:
    return f"{mean(map(_median_seconds, fits)):.2f}"


def _median_seconds(seeds: Sequence[Fit]) -> float:
    return median(fit.seconds for fit in seeds)


def _against_best_peer(contest: Contest, name: str) -> Row:
    peers = {method: fits[0] for method in PEERS if (fits := contest.fits(method, name))}
    best, ours = min(peers, key=lambda method: peers[method].rmse), contest.fits(OURS, name)
    low, high = paired_interval(ours, peers[best], contest.split(name, False).test["user"])
    return {
        "data": name,
        "most accurate peer": best,
        "our RMSE − its": round(mean(fit.rmse for fit in ours) - peers[best].rmse, 4),
        "95% interval": f"{low:+.4f} to {high:+.4f}",
        "verdict": "ahead" if high < 0 else "behind" if low > 0 else "no clear difference",
        "myFM's fit time ÷ ours": round(peers[MYFM].seconds / _median_seconds(ours), 1),
        "our fit time ÷ the fastest peer's": round(
            _median_seconds(ours) / min(fit.seconds for fit in peers.values()), 1
        ),
    }


def paired_interval(ours: Sequence[Fit], peer: Fit, users: "pd.Series[int]") -> tuple[float, float]:
    """For our mean RMSE less the peer's. It resamples whole users, since one user's errors go together."""
    rows, _ = pd.factorize(users)
    counts = np.bincount(rows)
    squares = np.stack([np.bincount(rows, fit.errors**2) for fit in (*ours, peer)], 1)  # [users, fits]
    chances = np.full(len(counts), 1 / len(counts))
    draws = np.random.default_rng(0).multinomial(len(counts), chances, RESAMPLES)
    rmse = np.sqrt(draws @ squares / (draws @ counts)[:, None])
    low, high = np.quantile(rmse[:, :-1].mean(1) - rmse[:, -1], [0.025, 0.975])
    return low, high


def _swept(contest: Contest, name: str, sweeps: int, validation: bool = False) -> Fit:
    return contest.ours(name, validation, sweeps=sweeps, epochs=0)


def _rung(contest: Contest, name: str, sweeps: int) -> Row:
    fit = _swept(contest, name, sweeps)
    return {
        "data": name,
        "sweeps": sweeps,
        "validation RMSE": round(_swept(contest, name, sweeps, validation=True).rmse, 4),
        "test RMSE": round(fit.rmse, 4),
        "seconds": round(fit.seconds, 2),
    }


def _time_to_reach(contest: Contest, name: str, peer: str) -> Row:
    """The fewest sweeps that match the peer on validation rows, or else the most that were tried."""
    goal = contest.peer(peer, name, validation=True).rmse
    sweeps = next((k for k in SWEEPS if _swept(contest, name, k, validation=True).rmse <= goal), SWEEPS[-1])
    ours, theirs = _swept(contest, name, sweeps), contest.peer(peer, name)
    return {
        "data": name,
        "peer": peer,
        "its validation RMSE": round(goal, 4),
        "sweeps": sweeps,
        "our test RMSE − its": round(ours.rmse - theirs.rmse, 4),
        "our seconds ÷ its": round(ours.seconds / theirs.seconds, 2),
    }


def _prediction(contest: Contest, name: str) -> Row:
    fits = {method: contest.fits(method, name) for method in (OURS, SURPRISE, CMFREC)}
    seconds = {method: median(fit.predict_seconds for fit in found) for method, found in fits.items()}
    pairs = len(fits[OURS][0].errors)
    return {
        "data": name,
        "pairs": pairs,
        **{f"{method}, pairs/s": int(round(pairs / taken, -3)) for method, taken in seconds.items()},
        "our speed ÷ Surprise's": round(seconds[SURPRISE] / seconds[OURS], 1),
    }


def _curves(contest: Contest, name: str) -> plot.Curves:
    def point(fits: list[Fit]) -> tuple[float, float]:
        return _median_seconds(fits), mean(fit.rmse for fit in fits)

    ladder = {
        f"{OURS}, {SWEEPS[0]}-{SWEEPS[-1]} sweeps alone": [point([_swept(contest, name, k)]) for k in SWEEPS]
    }
    return ladder | {method: [point(fits)] for method in METHODS if (fits := contest.fits(method, name))}

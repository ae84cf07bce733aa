"""The accuracy of predicted ratings. Nothing here is timed."""

from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

import recsys
from recsys.data.dataset import load_dataset
from recsys.evaluation.replay import replay
from recsys.metrics import Group

from .bench import Bench
from .datasets import TIMED
from .entrants import RATING_PEERS, RELEASED, rating_peer
from .measuring import NOT_RUN, Row, Rows, over_seeds, rmse

RESAMPLES = 2000
GIVEN = 5  # ratings of each newcomer


def with_times(bench: Bench) -> Rows:
    for name in bench.some("u1", "ml-latest-small", "MovieTweetings"):
        split = bench.split(name)
        models = bench.fits(split.train, lists=False)
        today = fmean(
            rmse(model.predict(split.without("time").test)["rating"], split.test) for model in models
        )
        peers = {"myFM": rating_peer("myFM", name, split).answer(bench, split)}
        yield {"data": name} | _compared(models, peers, split.test) | {"recsys, asked about today": today}


def without_times(bench: Bench) -> Rows:
    for name in bench.some(
        "u1", "ml-latest-small", "MovieTweetings", "InstEval", "FilmTrust", "Douban", "ML-1M"
    ):
        split = bench.split(name).without("time")
        peers = {peer: rating_peer(peer, name, split).answer(bench, split) for peer in RATING_PEERS}
        released = RELEASED.answer(bench, split)
        row = {"data": name, "0.1.0": rmse(released[0], split.test) if released else NOT_RUN}
        yield row | _compared(bench.fits(split.train, lists=False), peers, split.test)


def replays(bench: Bench) -> Rows:
    for name in bench.some(*TIMED):
        events = bench.events(name).sample(frac=1, random_state=0).sort_values("time", kind="stable")
        later = events["time"] > events["time"].quantile(0.8)
        found = [replay(model, load_dataset(events[later]).events) for model in bench.fits(events[~later])]
        yield {
            "data": name,
            "RMSE": over_seeds([result.rmse for result in found]),
            "live biases": found[0].baseline_rmse,
            "`std` ÷ RMSE": round(fmean(r.std / r.rmse for r in found if r.std and r.rmse), 2),
            "groups behind": ", ".join(_behind(found[0].groups)) or "none",
            "nDCG@10": over_seeds([result.ndcg_at_10 for result in found]),
            "live trending": found[0].baseline_ndcg_at_10,
        }


def cold(bench: Bench) -> Rows:
    """Items and users of MovieLens 100K that the model has never seen."""
    events, tables = bench.events("ML-100K").sample(frac=1, random_state=0), bench.data / "ml-100k"
    new = {side: events[side].isin(events[side].drop_duplicates().iloc[9::10]) for side in ("item", "user")}
    rest, test = events[~new["item"]], events[new["item"]]
    yield _calibrated("new items", bench.fits(rest, lists=False), test)
    yield _calibrated("new items, with features", bench.fits(rest, lists=False, items=tables), test)

    newcomers = events[new["user"]].sort_values("time", kind="stable")
    given = newcomers.groupby("user").cumcount() < GIVEN
    models = bench.fits(events[~new["user"]], lists=False)
    yield _calibrated("new users", models, newcomers[~given])
    for model in models:
        model.observe(newcomers[given])
    yield _calibrated(f"new users, after their first {GIVEN} ratings", models, newcomers[~given])


def _behind(groups: list[Group]) -> list[str]:
    """Those of 500 rows or more that lose to the live biases by two standard errors."""
    return [g.label for g in groups if g.count >= 500 and g.rmse - g.baseline_rmse > 2 * (g.noise or 0)]


def _calibrated(case: str, models: list[recsys.Recommender], test: pd.DataFrame) -> Row:
    answers = [model.predict(test) for model in models]
    errors = [rmse(answer["rating"], test) for answer in answers]
    return {
        "case": case,
        "RMSE": over_seeds(errors),
        "biases alone": models[0].evaluate(test).baseline_rmse,
        "`std` ÷ RMSE": round(
            fmean((answer["std"] ** 2).mean() ** 0.5 for answer in answers) / fmean(errors), 2
        ),
    }


def _compared(
    models: list[recsys.Recommender], peers: dict[str, tuple[Any, str] | None], test: pd.DataFrame
) -> Row:
    ours = [model.predict(test)["rating"].to_numpy() for model in models]
    row: Row = {"recsys": over_seeds([rmse(ratings, test) for ratings in ours])}
    row |= {name: rmse(answer[0], test) if answer else NOT_RUN for name, answer in peers.items()}
    if answers := [answer for answer in peers.values() if answer]:
        ratings, settings = min(answers, key=lambda answer: rmse(answer[0], test))
        row |= {"ours − the best peer's": _interval(ours, ratings, test), "its settings": settings}
    return row


def _interval(ours: list[Any], peer: list[float], test: pd.DataFrame) -> str:
    """Of our mean RMSE less the peer's. It resamples whole users, since one user's errors go together."""
    rows, _ = pd.factorize(test["user"])
    counts, truth = np.bincount(rows), test["rating"].to_numpy()
    squares = np.stack([np.bincount(rows, (ratings - truth) ** 2) for ratings in (*ours, peer)], 1)
    draws = np.random.default_rng(0).multinomial(
        len(counts), np.full(len(counts), 1 / len(counts)), RESAMPLES
    )
    errors = np.sqrt(draws @ squares / (draws @ counts)[:, None])  # [resamples, fits]
    low, high = np.quantile(errors[:, :-1].mean(1) - errors[:, -1], [0.025, 0.975])
    return f"{low:+.4f} to {high:+.4f}"

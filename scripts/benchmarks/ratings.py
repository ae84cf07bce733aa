"""The accuracy of predicted ratings. Nothing here is timed."""

from statistics import fmean

import pandas as pd

import recsys
from recsys.evaluation.replay import Replay
from recsys.metrics import Group

from .bench import Bench
from .datasets import TIMED
from .entrants import RATING_PEERS, rating_peer
from .measuring import Row, Rows, Split, over_seeds, rmse

GIVEN = 5  # ratings of each newcomer


def with_times(bench: Bench) -> Rows:
    for name in bench.some("u1", "ml-latest-small", "MovieTweetings"):
        split = bench.split(name)
        models = bench.fits(split.train, lists=False)
        today = fmean(
            rmse(model.predict(split.without("time").test)["rating"], split.test) for model in models
        )
        myfm = _peer(bench, "with-times", name, "myFM", split)
        yield {
            "data": name,
            "recsys": _ours(models, split.test),
            "recsys, asked about today": today,
            "myFM": myfm["RMSE"],
            "its settings": myfm["settings"],
        }


def without_times(bench: Bench) -> Rows:
    for name in bench.some(
        "u1", "ml-latest-small", "MovieTweetings", "InstEval", "FilmTrust", "Douban", "ML-1M"
    ):
        split = bench.split(name).without("time")
        row = {"data": name, "recsys": _ours(bench.fits(split.train, lists=False), split.test)}
        yield row | {peer: _peer(bench, "without-times", name, peer, split)["RMSE"] for peer in RATING_PEERS}


def replays(bench: Bench) -> Rows:
    for name in bench.some(*TIMED):
        events = bench.events(name).sample(frac=1, random_state=0).sort_values("time", kind="stable")
        later = events["time"] > events["time"].quantile(0.8)
        found = [_replayed(model, events[later]) for model in bench.fits(events[~later])]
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


def _replayed(model: recsys.Recommender, events: pd.DataFrame) -> Replay:
    found = model.evaluate(events, replay=True).replay
    assert found is not None
    return found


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


def _ours(models: list[recsys.Recommender], test: pd.DataFrame) -> str:
    return over_seeds([rmse(model.predict(test)["rating"], test) for model in models])


def _peer(bench: Bench, section: str, data: str, name: str, split: Split) -> Row:
    peer = rating_peer(name, data, split)

    def measure() -> Row:
        ratings, settings = peer.answer(bench, split)
        return {"RMSE": round(rmse(ratings, split.test), 4), "settings": settings}

    return bench.peer_score(f"{section}/{data}/{name}", peer.environment, measure)

"""The quality of top-10 lists. Nothing here is timed."""

from statistics import fmean
from typing import Any

import pandas as pd

import recsys

from .bench import Bench
from .datasets import TIMED, last_events
from .entrants import LIST_PEERS, SASREC, list_answer, sasrec
from .measuring import NOT_RUN, Lists, Row, Rows, Split, ndcg_at_10, over_seeds


def last_event(bench: Bench) -> Rows:
    for name in bench.some(*TIMED):
        split = last_events(bench.events(name))
        models = bench.fits(split.train)
        then = [_at_their_times(model, split.test) for model in models]
        yield _row(name, "recsys", split, then, "told the event's time")
        yield _row(name, "recsys", split, [_everyone(model, split) for model in models], "not told it")
        if name in SASREC:
            found = sasrec(bench, name, split)
            yield _peer_row(name, "SASRec", split, found and (found[0], f"{found[1]} epochs"))
        for peer in ("EASE", "popularity"):
            yield _peer_row(name, peer, split, list_answer(peer, bench, split))


def clicks(bench: Bench) -> Rows:
    return _without_times(bench, "Steam", "Retailrocket")


def random_split(bench: Bench) -> Rows:
    return _without_times(bench, "u1", "ml-latest-small", "ML-1M")


def _without_times(bench: Bench, *names: str) -> Rows:
    for name in bench.some(*names):
        split = bench.split(name).without("time")
        ours = [_everyone(model, split) for model in bench.fits(split.train)]
        yield _row(name, "recsys", split, ours, "defaults")
        for peer in LIST_PEERS:
            yield _peer_row(name, peer, split, list_answer(peer, bench, split))


def _at_their_times(model: recsys.Recommender, test: pd.DataFrame) -> Lists:
    asked = zip(test["user"].tolist(), test["time"].tolist(), strict=True)
    return {user: model.recommend(user, time=time)["item_id"].astype(int).tolist() for user, time in asked}


def _everyone(model: recsys.Recommender, split: Split) -> Lists:
    top = pd.concat(model.recommend_all())[["user_id", "item_id"]].astype(int)
    known: dict[Any, Any] = top.groupby("user_id")["item_id"].agg(list).to_dict()
    for_strangers = model.recommend()["item_id"].astype(int).tolist()
    return {user: known.get(user, for_strangers) for user in split.test["user"].tolist()}


def _peer_row(data: str, method: str, split: Split, answer: tuple[Lists, str] | None) -> Row:
    if answer is None:
        return {"data": data, "method": method, "nDCG@10": NOT_RUN}
    return _row(data, method, split, [answer[0]], answer[1])


def _row(data: str, method: str, split: Split, by_seed: list[Lists], settings: str) -> Row:
    users = split.test["user"].unique()
    listed = [len({item for user in users for item in lists.get(user, ())}) for lists in by_seed]
    return {
        "data": data,
        "method": method,
        "nDCG@10": over_seeds([ndcg_at_10(lists, split.test) for lists in by_seed]),
        "coverage": f"{fmean(listed) / split.train['item'].nunique():.0%}",
        "settings": settings,
    }

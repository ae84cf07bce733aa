"""The quality of top-10 lists. Nothing here is timed."""

from typing import Any

import pandas as pd

import recsys

from .bench import Bench
from .datasets import TIMED, last_events
from .entrants import LIST_PEERS, SASREC, list_answer, sasrec
from .measuring import NOT_RUN, Lists, Row, Rows, Split, ndcg_at_10


def last_event(bench: Bench) -> Rows:
    for name in bench.some(*TIMED):
        split = last_events(bench.events(name))
        model = recsys.train(split.train, test_fraction=0)
        asked = zip(split.test["user"].tolist(), split.test["time"].tolist(), strict=True)
        then = {
            user: model.recommend(user, time=time)["item_id"].astype(int).tolist() for user, time in asked
        }
        yield _row(name, "recsys", split, (then, "told the event's time"))
        yield _row(name, "recsys", split, (_everyone(model), "not told it"))
        if name in SASREC:
            found = sasrec(bench, name, split)
            yield _row(name, "SASRec", split, found and (found[0], f"{found[1]} epochs"))
        for peer in ("EASE", "popularity"):
            yield _row(name, peer, split, list_answer(peer, bench, split))


def clicks(bench: Bench) -> Rows:
    return _without_times(bench, "Steam", "Retailrocket")


def random_split(bench: Bench) -> Rows:
    return _without_times(bench, "u1", "ml-latest-small", "ML-1M")


def _without_times(bench: Bench, *names: str) -> Rows:
    for name in bench.some(*names):
        split = bench.split(name).without("time")
        model = recsys.train(split.train, test_fraction=0)
        strangers = set(split.test["user"]) - set(split.train["user"])
        lists = dict.fromkeys(strangers, model.recommend()["item_id"].astype(int).tolist()) | _everyone(model)
        yield _row(name, "recsys", split, (lists, "defaults"))
        for peer in LIST_PEERS:
            yield _row(name, peer, split, list_answer(peer, bench, split))


def _everyone(model: recsys.Recommender) -> dict[Any, Any]:
    top = pd.concat(model.recommend_all())[["user_id", "item_id"]].astype(int)
    return top.groupby("user_id")["item_id"].agg(list).to_dict()


def _row(data: str, method: str, split: Split, answer: tuple[Lists, str] | None) -> Row:
    if answer is None:
        return {"data": data, "method": method, "nDCG@10": NOT_RUN}
    lists, settings = answer
    listed = {item for user in split.test["user"].unique() for item in lists.get(user, ())}
    return {
        "data": data,
        "method": method,
        "nDCG@10": ndcg_at_10(lists, split.test),
        "coverage": f"{len(listed) / split.train['item'].nunique():.0%}",
        "settings": settings,
    }

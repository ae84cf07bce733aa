"""The quality of top-10 lists beside the peers'. Nothing here is timed."""

from statistics import fmean

from .asking import lists_for
from .bench import Bench
from .datasets import TIMED, last_events
from .entrants import LIST_PEERS, SASREC, list_answer, sasrec
from .measuring import Lists, Row, Rows, Split, ndcg_at_10, over_seeds


def last_event(bench: Bench) -> Rows:
    for name in bench.some(*TIMED):
        split = last_events(bench.events(name))
        models, times = bench.fits(split.train), split.test.set_index("user")["time"].to_dict()
        for settings, told in (("told the event's time", times), ("not told it", None)):
            yield _ours(name, split, [lists_for(model, split.test, times=told) for model in models], settings)
        for peer in ["SASRec"] * (name in SASREC) + ["EASE", "popularity"]:
            yield _peer(bench, "last-event", name, peer, split)


def clicks(bench: Bench) -> Rows:
    return _without_times(bench, "clicks", "Steam", "Retailrocket")


def random_split(bench: Bench) -> Rows:
    return _without_times(bench, "random-split", "u1", "ml-latest-small", "ML-1M")


def _without_times(bench: Bench, section: str, *names: str) -> Rows:
    for name in bench.some(*names):
        split = bench.split(name).without("time")
        yield _ours(
            name, split, [lists_for(model, split.test) for model in bench.fits(split.train)], "defaults"
        )
        for peer in LIST_PEERS:
            yield _peer(bench, section, name, peer, split)


def _ours(data: str, split: Split, by_seed: list[Lists], settings: str) -> Row:
    return {
        "data": data,
        "method": "recsys",
        "nDCG@10": over_seeds([ndcg_at_10(lists, split.test) for lists in by_seed]),
        "coverage": f"{fmean(_coverage(lists, split) for lists in by_seed):.0%}",
        "settings": settings,
    }


def _peer(bench: Bench, section: str, data: str, name: str, split: Split) -> Row:
    def measure() -> Row:
        lists, settings = sasrec(bench, data, split) if name == "SASRec" else list_answer(name, bench, split)
        score, coverage = ndcg_at_10(lists, split.test), _coverage(lists, split)
        return {"nDCG@10": round(score, 4), "coverage": f"{coverage:.0%}", "settings": settings}

    environment = "rectools" if name == "SASRec" else LIST_PEERS[name].environment
    row = {"data": data, "method": name} | bench.peer_score(f"{section}/{data}/{name}", environment, measure)
    return row | {"nDCG@10": over_seeds([row["nDCG@10"]])}


def _coverage(lists: Lists, split: Split) -> float:
    listed = {item for user in split.test["user"].unique() for item in lists.get(user, ())}
    return len(listed) / split.train["item"].nunique()

"""Real logs: lists beside the published figures, places for new items, audiences, and the time to fit."""

import math
from collections import Counter
from functools import cache
from itertools import chain, islice
from statistics import fmean
from typing import Any, NamedTuple

import recsys

from .asking import items_by_user, lists_for
from .bench import RELEASE, Bench
from .datasets import Log
from .measuring import Lists, Row, Rows, list_score, ndcg_at_10, over_seeds, timed
from .peers.own import warm_up

LENGTH = 20  # of a list: the most that any measure looks at
EXPLORE = 0.2
AUDIENCE, MAILINGS = 100, 200


class Case(NamedTuple):
    data: str
    source: str
    published: tuple[tuple[str, float | str], ...]
    """Each measure, with the figure that the source reports."""
    variant: str = ""


CASES = (
    Case("Online Retail", "", (("nDCG@10", ""),)),
    Case("Ta-Feng", "DNNTSP, second-hand", (("recall@10", 0.1526),)),
    Case("Diginetica", "CM-GNN, second-hand", (("recall@20", 0.547), ("MRR@20", 0.192))),
    Case("Taobao", "MuLe", (("nDCG@10", 0.110),), "goal purchase"),
    Case("Beauty", "BSARec, second-hand", (("nDCG@10", 0.0611),)),
    Case("Beauty", "GRAM", (("nDCG@10", 0.0531),), "with the item table"),
    Case("ML-1M in order", "LRURec", (("nDCG@10", 0.193),)),
    Case("ML-1M in order", "LRURec", (("nDCG@10", 0.193),), "learned"),
)
# Each user's last item is the one target, and nobody has an item twice.
LEAVE_ONE_OUT = ("Beauty", "ML-1M in order")


def accuracy(bench: Bench) -> Rows:
    for case in CASES:
        log = bench.log(case.data)
        models = [_first_fit(bench, case.data, case.variant)[0]]
        models += [_fit(log, case.variant, seed) for seed in range(1, bench.seeds)]
        if case.data in LEAVE_ONE_OUT:
            scores = {"nDCG@10": _evaluated(models, log)}
            baseline, simple = "popularity", _simple_lists(log, repeats=False)
        else:
            by_seed = [lists_for(model, log.test, log.given, n=LENGTH) for model in models]
            scores = {
                name: [list_score(name, each, log.test) for each in by_seed] for name, _ in case.published
            }
            baseline, simple = "own most frequent", _simple_lists(log, repeats=True)
        for measure, figure in case.published:
            yield {
                "data": _label(case),
                "measure": measure,
                "recsys": over_seeds(scores[measure]),
                "baseline": list_score(measure, simple, log.test),
                "which is": baseline,
                "published, as reported": str(figure),
                "for": case.source,
            }


def fit_times(bench: Bench) -> Rows:
    for case in CASES:
        ours = _first_fit(bench, case.data, case.variant)[1]
        if case.variant == "learned":
            other, theirs = "our default", _first_fit(bench, case.data, "")[1]
        else:
            log = bench.log(case.data)
            train = log.train.drop(columns="kind", errors="ignore")  # that release knows no kinds
            items = _options(log, case.variant).get("items")
            other, theirs = RELEASE, bench.call("peers.own:log_fit_seconds", train, items, peer=RELEASE)
        yield {
            "data": _label(case),
            "recsys, s": round(ours, 1),
            "beside": other,
            "its fit, s": round(theirs, 1),
            "ours ÷ its": round(ours / theirs, 1),
        }


def explore(bench: Bench) -> Rows:
    """A tenth of Beauty's items keep their place in the item table, and lose all their training events."""
    log = bench.log("Beauty")
    assert log.items is not None
    withheld = set(log.items["item"].sample(frac=0.1, random_state=0))
    model = _fit(log._replace(train=log.train[~log.train["item"].isin(withheld)]), "with the item table", 0)
    new_targets = log.test[log.test["item"].isin(withheld)]
    for share in (0, EXPLORE):
        lists = lists_for(model, log.test, explore=share)
        listed = withheld.intersection(chain(*lists.values()))
        yield {
            "`explore`": str(share),
            "recall@10 of withheld items": list_score("recall@10", lists, new_targets),
            "withheld items in some list": f"{len(listed) / len(withheld):.0%}",
            "nDCG@10 of all items": ndcg_at_10(lists, log.test),
        }


def audience(bench: Bench) -> Rows:
    for name in ("Online Retail", "Ta-Feng", "Beauty"):
        log, (model, _) = bench.log(name), _first_fit(bench, name, "")
        yield {"data": name} | _audiences(model, log, name not in LEAVE_ONE_OUT, 1 if bench.quick else 5)


def _audiences(model: recsys.Recommender, log: Log, repeats: bool, least_choosers: int) -> Row:
    """The share of an item's test users that its audience holds, as a mean over a sample of items."""
    train, most_active = log.train, log.train["user"].value_counts().index
    choosers = log.test[log.test["item"].isin(train["item"])].groupby("item")["user"].agg(set)
    choosers = choosers[choosers.map(len) >= least_choosers].sample(frac=1, random_state=0)[:MAILINGS]
    ours, theirs = [], []
    for item, wanted in zip(choosers.index, choosers, strict=True):
        chosen = model.audience(item, AUDIENCE)["user_id"].astype(train["user"].dtype)
        has_had = [] if repeats else train.loc[train["item"] == item, "user"]
        active = most_active[~most_active.isin(has_had)][:AUDIENCE]
        ours.append(len(wanted.intersection(chosen)) / len(wanted))
        theirs.append(len(wanted.intersection(active)) / len(wanted))
    return {"items": len(choosers), "recsys": fmean(ours), "most active users": fmean(theirs)}


@cache
def _first_fit(bench: Bench, data: str, variant: str) -> tuple[recsys.Recommender, float]:
    """The model of seed 0, which the sections share, and the seconds that it took."""
    log = bench.log(data)
    if not _first_fit.cache_info().currsize:
        warm_up()
    return timed(lambda: _fit(log, variant, 0))


def _fit(log: Log, variant: str, seed: int) -> recsys.Recommender:
    return recsys.train(log.train, test_fraction=0, seed=seed, **_options(log, variant))


def _options(log: Log, variant: str) -> dict[str, Any]:
    by_variant: dict[str, dict[str, Any]] = {
        "": {},
        "goal purchase": {"goal": "purchase"},
        "with the item table": {"items": log.items},
        "learned": {"embeddings": "learned"},
    }
    return by_variant[variant]


def _evaluated(models: list[recsys.Recommender], log: Log) -> list[float]:
    """nDCG@10 as `recsys evaluate --k 10` gives it. The benchmark's own scorer must agree."""
    scores: list[float] = [model.evaluate(log.test, k=10).at["10"].ndcg for model in models]
    checked = ndcg_at_10(lists_for(models[0], log.test), log.test)
    if not math.isclose(scores[0], checked, abs_tol=1e-4):
        raise RuntimeError(
            f"evaluate gives nDCG@10 {scores[0]:.5f}, but the served lists score {checked:.5f}."
        )
    return scores


def _simple_lists(log: Log, repeats: bool) -> Lists:
    """The most popular items that the user has not had; with `repeats`, after their own most frequent."""
    popular = log.train["item"].value_counts().index.tolist()
    histories, lists = items_by_user(log.train if log.given is None else log.given), {}
    for user in log.test["user"].unique().tolist():
        counts = Counter(reversed(histories.get(user, [])))  # so that the latest wins a tie
        own = [item for item, _ in counts.most_common(LENGTH)] if repeats else []
        lists[user] = list(islice(chain(own, (item for item in popular if item not in counts)), LENGTH))
    return lists


def _label(case: Case) -> str:
    return f"{case.data}, {case.variant}" if case.variant else case.data

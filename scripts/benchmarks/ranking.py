"""Top-10 quality beside tuned peers, calibration, fold-in, and the speed of recommending."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import recsys
from recsys.data.dataset import load_dataset
from recsys.evaluation.held_out import evaluate
from recsys.recommender import Recommender

from . import datasets
from .environments import call
from .measuring import Row, Tables, peak_bytes, rmse, timed
from .ndcg import Lists, ndcg_at_10

GIVEN = (5, 10, 20)


def measure(quick: bool) -> Tables:
    names = ["u1"] if quick else ["u1", "ml-latest-small", "ML-1M"]
    splits = {name: datasets.load(name, quick) for name in names}
    models = {name: recsys.train(train, test_fraction=0) for name, (train, _) in splits.items()}
    largest = names[-1]
    yield "ndcg", [row for name in names for row in _lists(name, models[name], splits[name])]
    yield "calibration", [_calibration(name, models[name], splits[name].test) for name in names]
    yield "fold-in", list(_newcomers(pd.concat(splits["u1"])))
    yield "own-history", [_own_history(name, models[name], splits[name]) for name in names]

    items = 10_000 if quick else 100_000
    wide = recsys.train(f"synthetic:ratings={10 * items},users={items // 5},items={items}", test_fraction=0)
    yield "top-ten", [_latency(largest, models[largest]), _latency("synthetic", wide)]
    yield "export", [_export(largest, models[largest], splits[largest].train)]


def _lists(name: str, model: Recommender, split: datasets.Split) -> Iterator[Row]:
    top = pd.concat(model.recommend_all())[["user_id", "item_id"]].astype(int)
    ours = top.groupby("user_id")["item_id"].agg(list)
    lists: Lists = dict(zip(ours.index, ours, strict=True))
    found = {"recsys": (lists, "defaults")}
    tuning = datasets.validation_split(split.train)
    for peer in ("Popularity", "implicit ALS", "EASE"):
        lists, settings, _ = call("peers.rankers:tuned", peer, split.train, *tuning, peer="implicit")
        found[peer] = lists, ", ".join(f"{setting} {value}" for setting, value in settings.items())
    for method, (lists, settings) in found.items():
        score = ndcg_at_10(lists, split.test)
        yield {"data": name, "method": method, "nDCG@10": round(score, 4), "settings": settings}


def _calibration(name: str, model: Recommender, test: pd.DataFrame) -> Row:
    scores = evaluate(model, load_dataset(test).ratings)
    return {
        "data": name,
        "calibration error": round(scores.calibration_error, 4),
        "log loss": round(scores.log_loss, 4),
    }


def _newcomers(ratings: pd.DataFrame) -> Iterator[Row]:
    """A fifth of the users are left out, then give some ratings. All counts are scored on the same rows."""
    ratings = ratings.sample(frac=1, random_state=0, ignore_index=True)
    new = ratings["user"].isin(
        ratings["user"].drop_duplicates().sort_values().sample(frac=0.2, random_state=0)
    )
    position = ratings.groupby("user").cumcount()
    model, test = recsys.train(ratings[~new], test_fraction=0), ratings[new & (position >= max(GIVEN))]
    for count in GIVEN:
        given = ratings[new & (position < count)]
        folded = rmse(_as_newcomers(model, given, test) - test["rating"])
        retrained = recsys.train(pd.concat([ratings[~new], given]), test=test).record.test
        assert retrained is not None
        yield {
            "ratings given": count,
            "folded in": round(folded, 4),
            "retrained": round(retrained.rmse, 4),
            "difference": round(folded - retrained.rmse, 4),
            "bias baseline, retrained": round(retrained.baseline_rmse, 4),
        }


def _own_history(name: str, model: Recommender, split: datasets.Split) -> Row:
    test = split.test[
        split.test["user"].isin(split.train["user"].drop_duplicates().sample(300, random_state=0))
    ]
    known = model.predict(test["user"], test["item"])["rating"].to_numpy()
    folded = _as_newcomers(model, split.train, test)
    return {
        "data": name,
        "RMSE as a known user": round(rmse(known - test["rating"]), 4),
        "RMSE as a newcomer": round(rmse(folded - test["rating"]), 4),
        "RMS difference of the predictions": round(rmse(folded - known), 4),
    }


def _as_newcomers(model: Recommender, given: pd.DataFrame, test: pd.DataFrame) -> "pd.Series[float]":
    """Predicts the test rows from each user's given ratings, without their id."""
    histories = given.groupby("user")[["item", "rating"]]

    def predict(items: "pd.Series[int]") -> list[float]:
        ratings = histories.get_group(items.name).itertuples(index=False, name=None)
        return model.predict(None, items, ratings=ratings)["rating"].tolist()

    return test.groupby("user")["item"].transform(predict)


def _latency(name: str, model: Recommender) -> Row:
    random = np.random.default_rng(0)
    users = random.choice(model.users.ids.to_pylist(), 300).tolist()
    newcomers = [
        dict(zip(model.items.labels(rows).to_pylist(), random.integers(1, 6, 20).tolist(), strict=True))
        for rows in random.integers(len(model.items), size=(300, 20))
    ]
    known = timed(lambda: model.recommend(users.pop()), len(users))[1]
    folded = timed(lambda: model.recommend(ratings=newcomers.pop()), len(newcomers))[1]
    return {
        "data": name,
        "items": len(model.items),
        "known user, ms": round(known * 1000, 2),
        "20 ratings folded in, ms": round(folded * 1000, 2),
    }


def _export(name: str, model: Recommender, train: pd.DataFrame) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        model.save(run := Path(folder, "run"))
        seconds, peak = call("ranking:list_everyone", run)
    theirs = call("peers.surprise_svd:top_ten_seconds", train, 50, peer="surprise")
    return {
        "data": name,
        "users": len(model.users),
        "recsys, s": round(seconds, 2),
        "Surprise, s": round(theirs, 1),
        "its time ÷ ours": round(theirs / seconds),
        "our peak MB": round(peak / 1e6),
    }


def list_everyone(run: Path) -> tuple[float, int]:
    model = recsys.load(run)
    return timed(lambda: pd.concat(model.recommend_all()), 3)[1], peak_bytes()

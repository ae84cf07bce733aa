"""What side features are worth, and accuracy on splits that look like real use."""

from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import Any

import pandas as pd

import recsys
from recsys.data.dataset import Source
from recsys.metrics import Evaluation, Group

from . import datasets
from .measuring import Row, Tables

SPARSE = ("1-2", "3-9")


def measure(quick: bool) -> Tables:
    movielens, u1 = datasets.folder("ml-100k"), datasets.load("u1", quick)
    ratings = pd.concat(u1)
    unseen = ratings["item"].isin(ratings["item"].drop_duplicates().sample(frac=0.1, random_state=0))
    cases = {"u1": u1, "10% of items held out whole": datasets.Split(ratings[~unseen], ratings[unseen])}
    seeds = range(1 if quick else 3)
    yield "side-features", [_side_features(case, split, movielens, seeds) for case, split in cases.items()]

    files = {"ML-100K": movielens / ("u1.base" if quick else "u.data")}
    if not quick:
        files["ml-latest-small"] = datasets.folder("ml-latest-small") / "ratings.csv"
    for kind in ("time", "user"):
        yield f"{kind}-split", [row for name, file in files.items() for row in _groups(name, file, kind)]


def _side_features(case: str, split: datasets.Split, tables: Path, seeds: range) -> Row:
    alone = [_test(split.train, test=split.test, seed=seed) for seed in seeds]
    described = [_test(split.train, test=split.test, seed=seed, items=tables, users=tables) for seed in seeds]
    without, with_features = (mean(scores.rmse for scores in found) for found in (alone, described))
    return {
        "case": case,
        "bias baseline": round(alone[0].baseline_rmse, 4),
        "ids alone": round(without, 4),
        "with features": round(with_features, 4),
        "difference": round(with_features - without, 4),
    }


def _groups(name: str, file: Path, kind: str) -> Iterator[Row]:
    scores = _test(file, split=kind, test_fraction=0.2)
    groups: dict[str, Evaluation | Group] = {"**all**": scores, **{g.label: g for g in scores.cold}}
    for side, bands in {"users": scores.by_user_activity, "items": scores.by_item_popularity}.items():
        groups |= {f"{side} with {band.label} ratings": band for band in bands if band.label in SPARSE}
    for label, group in groups.items():
        yield {
            "data": name,
            "test rows": label,
            "count": group.count,
            "recsys": round(group.rmse, 4),
            "bias baseline": round(group.baseline_rmse, 4),
            "difference": round(group.rmse - group.baseline_rmse, 4),
        }


def _test(data: Source, **options: Any) -> Evaluation:
    scores = recsys.train(data, **options).record.test
    assert scores is not None
    return scores

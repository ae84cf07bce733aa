"""Surprise's SVD, with its defaults."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import pandas as pd
from surprise import SVD, Dataset, Reader

from ..measuring import Fit, timed


def measure(train: pd.DataFrame, test: pd.DataFrame, rounds: int) -> Fit:
    pairs = list(zip(test["user"].tolist(), test["item"].tolist(), strict=True))

    def fit() -> Callable[[], list[float]]:
        model = _fit(train)
        return lambda: [model.predict(user, item).est for user, item in pairs]

    return Fit.of(fit, test, rounds)


def top_ten_seconds(train: pd.DataFrame, sample: int) -> float:
    """The recipe in Surprise's FAQ, run for evenly spaced users and scaled up to all."""
    model = _fit(train)
    everyone = model.trainset.all_users()
    users = everyone[:: len(everyone) // sample]
    model.trainset.all_users = lambda: users

    def recipe() -> list[Any]:
        lists = defaultdict(list)
        for user, item, _, estimate, _ in model.test(model.trainset.build_anti_testset()):
            lists[user].append((item, estimate))
        return [sorted(items, key=lambda pair: pair[1], reverse=True)[:10] for items in lists.values()]

    return timed(recipe)[1] * len(everyone) / len(users)


def _fit(train: pd.DataFrame) -> Any:
    reader = Reader(rating_scale=(train["rating"].min(), train["rating"].max()))
    return SVD(random_state=0).fit(Dataset.load_from_df(train, reader).build_full_trainset())

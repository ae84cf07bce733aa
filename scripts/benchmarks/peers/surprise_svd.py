"""Surprise's SVD."""

from collections.abc import Callable
from typing import Any

import pandas as pd
from surprise import SVD, Dataset, Reader


def fit(train: pd.DataFrame, **settings: Any) -> Callable[[pd.DataFrame], list[float]]:
    reader = Reader(rating_scale=(train["rating"].min(), train["rating"].max()))
    ratings = Dataset.load_from_df(train[["user", "item", "rating"]], reader).build_full_trainset()
    model = SVD(**settings, random_state=0).fit(ratings)
    return lambda test: [float(model.predict(*pair).est) for pair in test[["user", "item"]].to_numpy()]

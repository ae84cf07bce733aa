"""cmfrec's CMF. It is built from source, and is only at its best with OpenMP."""

from collections.abc import Callable
from typing import Any

import pandas as pd
from cmfrec import CMF, wrapper_float


def fit(train: pd.DataFrame, **settings: Any) -> Callable[[pd.DataFrame], Any]:
    if not wrapper_float._get_has_openmp():
        raise RuntimeError("cmfrec was built without OpenMP, so its times would be unfair.")
    ratings = train[["user", "item", "rating"]].set_axis(["UserId", "ItemId", "Rating"], axis=1)
    model, scale = CMF(**settings, verbose=False).fit(ratings), train["rating"].agg(["min", "max"])
    return lambda test: model.predict(test["user"].to_numpy(), test["item"].to_numpy()).clip(*scale).tolist()

"""cmfrec's CMF. It is built from source, and is only at its best with OpenMP."""

from collections.abc import Callable
from typing import Any

import pandas as pd
from cmfrec import CMF, wrapper_float

from ..measuring import Fit


def measure(train: pd.DataFrame, test: pd.DataFrame, rounds: int, settings: dict[str, Any]) -> Fit:
    if not wrapper_float._get_has_openmp():
        raise RuntimeError("cmfrec was built without OpenMP, so its times would be unfair.")
    ratings, scale = (
        train.set_axis(["UserId", "ItemId", "Rating"], axis=1),
        train["rating"].agg(["min", "max"]),
    )

    def fit() -> Callable[[], Any]:
        model = CMF(**settings, verbose=False).fit(ratings)
        return lambda: model.predict(test["user"].to_numpy(), test["item"].to_numpy()).clip(*scale)

    return Fit.of(fit, test, rounds)

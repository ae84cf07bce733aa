"""recsys itself in a fresh process, through calls that the earlier release has too."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

import recsys

from ..measuring import peak_bytes, timed


def fit(train: pd.DataFrame, **options: Any) -> Callable[[pd.DataFrame], Any]:
    model = recsys.train(train, test_fraction=0, **options)
    return lambda test: model.predict(test["user"], test["item"])["rating"].tolist()


def log_fit_seconds(train: pd.DataFrame, items: pd.DataFrame | None) -> float:
    warm_up()
    return timed(lambda: recsys.train(train, test_fraction=0, items=items))[1]


def warm_up() -> None:
    """So that imports, and the loading of compiled loops, are not timed."""
    recsys.train("synthetic:ratings=2000")


def train_and_save(file: Path, run: Path) -> dict[str, float]:
    warm_up()
    model, seconds = timed(lambda: recsys.train(file))
    seconds += timed(lambda: model.save(run))[1]
    assert model.record.test is not None
    return {
        "seconds": round(seconds, 1),
        "peak GB": round(peak_bytes() / 1e9, 2),
        "test RMSE": round(model.record.test.rmse, 3),
        "biases alone": round(model.record.test.baseline_rmse, 3),
    }

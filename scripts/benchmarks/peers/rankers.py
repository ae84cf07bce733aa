"""Popularity, implicit's ALS and EASE. Each is tuned on validation rows, then refitted on all rows."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.linalg
import scipy.sparse
from implicit.cpu.als import AlternatingLeastSquares
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from ..ndcg import LIKED, Lists, ndcg_at_10

Matrix = NDArray[np.float32]  # [users, items]


def popularity(seen: Matrix) -> Matrix:
    return np.tile(seen.sum(0), (len(seen), 1))


def als(seen: Matrix, **settings: float) -> Matrix:
    with threadpool_limits(1, "blas"):  # as implicit asks: it runs threads of its own
        model = AlternatingLeastSquares(**settings, random_state=0)
        model.fit(scipy.sparse.csr_matrix(seen), show_progress=False)
    return np.asarray(model.user_factors @ model.item_factors.T)


def ease(seen: Matrix, regularization: float) -> Matrix:
    """Steck (2019): X − XP / diag(P), with P = (XᵀX + λI)⁻¹. XP is solved on the shorter side of X."""
    wide = seen if seen.shape[0] < seen.shape[1] else seen.T
    gram = wide @ wide.T + regularization * np.eye(len(wide), dtype=np.float32)
    solved = scipy.linalg.cho_solve(scipy.linalg.cho_factor(gram), wide)
    product = solved if wide is seen else solved.T
    return np.asarray(seen - product * regularization / (1 - (seen * product).sum(0)))


class Method(NamedTuple):
    scores: Callable[..., Matrix]
    grid: dict[str, tuple[Any, ...]]
    """The search starts from the first value of each setting."""


INPUTS = {"input": ("liked", "rated")}
METHODS = {
    "Popularity": Method(popularity, INPUTS),
    "implicit ALS": Method(
        als,
        INPUTS
        | {
            "factors": (64, 16, 32, 128, 256),
            "regularization": (30, 3, 10, 20, 60, 100),
            "alpha": (2, 0.5, 1, 4, 8),
        },
    ),
    "EASE": Method(ease, INPUTS | {"regularization": (300, 50, 100, 200, 500, 1000, 2000)}),
}


def tuned(
    name: str, train: pd.DataFrame, inner: pd.DataFrame, validation: pd.DataFrame
) -> tuple[Lists, dict[str, Any], float]:
    """The lists, the chosen settings, and their validation score.

    `inner` and `validation` divide `train`. One setting moves at a time, until none can improve.
    """
    method = METHODS[name]

    @cache
    def score(**settings: Any) -> float:
        return ndcg_at_10(_lists(method, inner, **settings), validation)

    best, previous = {setting: values[0] for setting, values in method.grid.items()}, None
    while best != previous:
        previous = best
        for setting, values in method.grid.items():
            best = max((best | {setting: value} for value in values), key=lambda s: score(**s))
    return _lists(method, train, **best), best, score(**best)


def _lists(method: Method, train: pd.DataFrame, input: str, **settings: float) -> Lists:
    (user_rows, users), (item_rows, items) = pd.factorize(train["user"]), pd.factorize(train["item"])
    seen = np.zeros((len(users), len(items)), np.float32)
    seen[user_rows, item_rows] = train["rating"] >= LIKED if input == "liked" else 1
    scores = method.scores(seen, **settings)
    scores[user_rows, item_rows] = -np.inf
    top = np.argpartition(scores, -10)[:, -10:]
    top = np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, 1)), 1)
    return dict(zip(users.tolist(), items.to_numpy()[top].tolist(), strict=True))

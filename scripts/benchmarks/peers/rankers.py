"""Popularity, implicit's ALS and EASE. With `liked_only`, lower ratings are not among their inputs."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg
import scipy.sparse
from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

from ..measuring import LIKED, Lists

Lister = Callable[[pd.DataFrame], Lists]


class Seen:
    """`matrix` is sparse, [users, items]. Its last row is empty, and stands for unknown users."""

    def __init__(self, train: pd.DataFrame, liked_only: bool = False) -> None:
        (user_rows, self.users), (item_rows, self.items) = map(pd.factorize, (train["user"], train["item"]))
        self.rows, shape = (user_rows, item_rows), (len(self.users) + 1, len(self.items))
        inputs = (train["rating"] >= LIKED).to_numpy() if liked_only else np.ones(len(train))
        self.matrix = scipy.sparse.csr_matrix((inputs, self.rows), shape, np.float32)
        self.matrix.eliminate_zeros()

    def lister(self, scores: Any) -> Lister:
        """From dense scores [users, items]. Unknown users get the most popular items."""
        scores[-1] = self.matrix.getnnz(axis=0)
        scores[self.rows] = -np.inf
        top = np.argpartition(scores, -10)[:, -10:]
        best_first = np.argsort(-np.take_along_axis(scores, top, 1))
        top = self.items.to_numpy()[np.take_along_axis(top, best_first, 1)]

        def lists(test: pd.DataFrame) -> Lists:
            users = pd.Index(test["user"].unique())
            return dict(zip(users.tolist(), top[self.users.get_indexer(users)].tolist(), strict=True))

        return lists


def popularity(train: pd.DataFrame, liked_only: bool = False) -> Lister:
    seen = Seen(train, liked_only)
    return seen.lister(np.tile(seen.matrix.getnnz(axis=0).astype(np.float32), (seen.matrix.shape[0], 1)))


def als(train: pd.DataFrame, liked_only: bool = False, **settings: float) -> Lister:
    seen = Seen(train, liked_only)
    model = fitted_als(seen, **settings)
    return seen.lister(model.user_factors @ model.item_factors.T)


def ease(train: pd.DataFrame, regularization: float, liked_only: bool = False) -> Lister:
    """Steck (2019): X − XP / diag(P), with P = (XᵀX + λI)⁻¹. XP is solved on the shorter side of X."""
    seen = Seen(train, liked_only)
    x = seen.matrix
    wide = x.shape[0] < x.shape[1]
    gram = (x @ x.T if wide else x.T @ x).toarray()
    gram[np.diag_indices_from(gram)] += regularization
    inverse = scipy.linalg.inv(gram, overwrite_a=True, assume_a="pos")
    product = inverse @ x if wide else x @ inverse
    diagonal = (1 - np.asarray(x.multiply(product).sum(0))) / regularization
    return seen.lister(x.toarray() - product / diagonal)


def fitted_als(seen: Seen, **settings: float) -> Any:
    with threadpool_limits(1, "blas"):  # as implicit asks: it runs threads of its own
        model = AlternatingLeastSquares(**settings, random_state=0)
        model.fit(seen.matrix, show_progress=False)
    return model

"""myFM's ordered probit. Each side is a relation block: the id, and its rated set weighted by count^-0.5."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sparse
from myfm import MyFMOrderedProbit, RelationBlock

from ..measuring import Fit


def measure(train: pd.DataFrame, test: pd.DataFrame, rounds: int, rank: int, iterations: int) -> Fit:
    def fit() -> Callable[[], Any]:
        ids = {side: pd.Index(train[side].unique()) for side in ("user", "item")}
        users, items = (len(known) + 1 for known in ids.values())  # row 0 is for unknown ids

        def rows(ratings: pd.DataFrame) -> tuple[Any, ...]:
            return tuple(known.get_indexer(pd.Index(ratings[side])) + 1 for side, known in ids.items())

        rated = sparse.csr_matrix((np.ones(len(train)), rows(train)), (users, items))
        features = [_features(rated), _features(rated.T)]

        def blocks(ratings: pd.DataFrame) -> list[Any]:
            return list(map(RelationBlock, rows(ratings), features))

        levels, labels = np.unique(train["rating"], return_inverse=True)
        model = MyFMOrderedProbit(rank).fit(
            None, labels, blocks(train), n_iter=iterations, n_kept_samples=iterations - 5,
            group_shapes=[users, items, items, users],
        )  # fmt: skip
        return lambda: model.predict_proba(None, blocks(test), n_workers=2) @ levels

    return Fit.of(fit, test, rounds, predictions=1)


def _features(rated: Any) -> Any:
    weights = np.maximum(rated.getnnz(axis=1), 1) ** -0.5
    return sparse.hstack([sparse.identity(len(weights)), sparse.diags(weights) @ rated], format="csr")

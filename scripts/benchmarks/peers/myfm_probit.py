"""myFM's ordered probit. Each side is a relation block: the id, and its rated set weighted by count^-0.5."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sparse
from myfm import MyFMOrderedProbit, RelationBlock

DAY = 86_400


def fit(train: pd.DataFrame, rank: int, iterations: int, days: bool = False) -> Callable[[pd.DataFrame], Any]:
    ids = {side: pd.Index(train[side].unique()) for side in ("user", "item")}
    users, items = (len(known) + 1 for known in ids.values())  # row 0 is for unknown ids
    dates = pd.Index((train["time"] // DAY).unique() if days else [])

    def rows(ratings: pd.DataFrame) -> tuple[Any, ...]:
        return tuple(known.get_indexer(pd.Index(ratings[side])) + 1 for side, known in ids.items())

    def one_hot_day(ratings: pd.DataFrame) -> Any:
        if not days:
            return None
        columns = dates.get_indexer(pd.Index(ratings["time"] // DAY)) + 1
        return sparse.identity(len(dates) + 1, format="csr")[columns]

    def blocks(ratings: pd.DataFrame) -> list[Any]:
        return list(map(RelationBlock, rows(ratings), features))

    rated = sparse.csr_matrix((np.ones(len(train)), rows(train)), (users, items))
    features = [_features(rated), _features(rated.T)]
    levels, labels = np.unique(train["rating"], return_inverse=True)
    groups = ([len(dates) + 1] if days else []) + [users, items, items, users]
    model = MyFMOrderedProbit(rank).fit(
        one_hot_day(train), labels, blocks(train),
        n_iter=iterations, n_kept_samples=max(iterations - 5, 1), group_shapes=groups,
    )  # fmt: skip
    return lambda test: (model.predict_proba(one_hot_day(test), blocks(test)) @ levels).tolist()


def _features(rated: Any) -> Any:
    weights = np.maximum(rated.getnnz(axis=1), 1) ** -0.5
    return sparse.hstack([sparse.identity(len(weights)), sparse.diags(weights) @ rated], format="csr")

"""The one function that scores every method's lists, ours included."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

LIKED = 4
Lists = Mapping[int, Sequence[int]]
"""Each user's ten items, best first."""


def ndcg_at_10(lists: Lists, held_out: pd.DataFrame) -> float:
    """The mean over users with a liked held-out rating. A user without a list scores 0."""
    discounts, scores = 1 / np.log2(np.arange(2, 12)), []
    liked = held_out[held_out["rating"] >= LIKED].groupby("user")["item"].agg(set)
    for user, relevant in zip(liked.index, liked, strict=True):
        gain = sum(discounts[rank] for rank, item in enumerate(lists.get(user, ())) if item in relevant)
        scores.append(gain / discounts[: len(relevant)].sum())
    return float(np.mean(scores))

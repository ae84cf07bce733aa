"""One vector for each item and user, whose cosines say what is alike. Variety in a list stands on them too."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from recsys.model.histories import Histories
from recsys.model.lists.candidates import CANDIDATES, rows_in
from recsys.model.lists.ranker import Lists
from recsys.model.lists.trends import Liking
from recsys.model.lists.views import Views
from recsys.model.rows import Rows

FEATURE_WEIGHT = 0.7


def item_vectors(lists: Lists, items: Tensor) -> Tensor:
    """Of length 1 [items, width], or zero for an item with neither fitted events nor features."""
    directions, features = (
        table[rows_in(table, items)] for table in (lists.links.directions, lists.features)
    )
    return F.normalize(torch.cat([F.normalize(directions), FEATURE_WEIGHT * features], 1))


def user_vectors(items: Tensor, histories: Histories, liking: Liking) -> Tensor:
    """The direction [histories, width] of the vectors of the items that each user liked or chose."""
    whole = Views.of(histories, liking).whole
    return F.normalize(Rows(histories.starts, histories.items, whole).sum(items, whole))


def varied(lists: Lists, items: NDArray[np.int64], diversity: float, n: int) -> NDArray[np.int64]:
    """A new order for the first `n` of a list: each pick weighs its place against its likeness to those before.

    This is maximal marginal relevance (Carbonell and Goldstein 1998), among the list's first candidates.
    """
    vectors = item_vectors(lists, torch.from_numpy(items[:CANDIDATES]))
    likeness = (vectors @ vectors.T).numpy()
    merit = -(1 - diversity + 1e-6) * np.log1p(np.arange(len(vectors))) / np.log(CANDIDATES)
    closest, order = np.zeros(len(vectors)), []
    for _ in range(min(n, len(vectors))):
        order.append(pick := int((merit - diversity * closest).argmax()))
        merit[pick], closest = -np.inf, np.maximum(closest, likeness[pick])
    return np.array([*order, *range(CANDIDATES, min(n, len(items)))], np.int64)

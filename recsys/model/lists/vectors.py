"""One vector for each item and user, whose cosines say what is alike. Variety uses them too."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from recsys.model.fitted import Fitted
from recsys.model.histories import Histories
from recsys.model.lists.links import rows_in
from recsys.model.lists.ranker import Lists
from recsys.model.lists.trends import Liking
from recsys.model.lists.views import WHOLE, Views
from recsys.model.rows import Rows

# The length of each part of a vector, beside the audience's 1.
OPINIONS, FEATURES, POPULARITY = 0.6, 0.8, 0.45


def item_vectors(fitted: Fitted, lists: Lists, items: Tensor) -> Tensor:
    """Of length 1 [items, width], or zero for an item with neither fitted events nor features."""
    directions, features = (
        table[rows_in(table, items)] for table in (lists.links.directions, lists.features)
    )
    counts = fitted.item_counts[rows_in(fitted.item_counts, items), None]
    parts = [F.normalize(directions), FEATURES * features]
    if fitted.rater is not None:
        network = fitted.rater.network
        factors = network.head.layout.factors(network.items.weight[rows_in(network.items.weight, items)])
        parts.append(OPINIONS * F.normalize(factors) * (counts > 0))
    vectors = torch.cat(parts, 1)
    # A rare item resembles a popular one by chance. Popularity as an angle keeps the two apart.
    angles = math.pi * counts.log1p() / fitted.item_counts.max().log1p()
    popularity = torch.cat([angles.cos(), angles.sin()], 1) * vectors.norm(dim=1, keepdim=True)
    return F.normalize(torch.cat([vectors, POPULARITY * popularity], 1))


def user_vectors(items: Tensor, histories: Histories, liking: Liking) -> Tensor:
    """The direction [histories, width] of the vectors of the items that each user liked or chose."""
    pulls = torch.from_numpy(Views.of(histories, liking).pulls[WHOLE])
    return F.normalize(Rows(histories.starts, histories.items, pulls).sum(items, pulls))


def varied(vectors: Tensor, diversity: float, n: int) -> NDArray[np.int64]:
    """Picks `n` places from a list, each for how high it stands and how unlike the earlier picks it is.

    This is maximal marginal relevance (Carbonell and Goldstein 1998).
    """
    likeness = (vectors @ vectors.T).numpy()
    heights = -np.log1p(np.arange(len(vectors))) / np.log(len(vectors) + 1)
    merit = max(1 - diversity, 1e-6) * heights
    closest, picks = np.zeros(len(vectors)), []
    for _ in range(min(n, len(vectors))):
        pick = int((merit - diversity * closest).argmax())
        picks.append(pick)
        merit[pick], closest = -np.inf, np.maximum(closest, likeness[pick])
    return np.array(picks, np.int64)

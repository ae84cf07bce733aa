"""How large a model the data can carry, and whether it fits in memory."""

import math
from dataclasses import dataclass
from itertools import pairwise

from recsys.config import Config
from recsys.errors import RecsysError
from recsys.training.problem import Problem

GIB = 2**30
ANCHORS_PER_RATING, MOST_ANCHORS, ITEMS_PER_ANCHOR = 3, 512, 4  # a user's ratings must reach most anchors
LEARNED_DIM = 32  # gradient descent prunes no factors, so more would overfit


@dataclass(frozen=True)
class Sizes:
    """Columns of an embedding, singular vectors in a profile, and anchors of local taste."""

    dim: int
    rank: int
    anchors: int

    @classmethod
    def of(cls, problem: Problem, config: Config) -> "Sizes":
        """Each grows with the ratings per row, so that memory stays in proportion to the ratings."""
        users, items = len(problem.user_features), len(problem.item_features)
        rows = users + items
        dim = LEARNED_DIM if config.embeddings == "learned" else _grown(16, problem.rating_count / rows)
        rank = _grown(32, problem.size / rows)
        reachable = max(ANCHORS_PER_RATING * problem.rating_count / users, 1)
        anchors = min(2 ** round(math.log2(reachable)), items // ITEMS_PER_ANCHOR, MOST_ANCHORS)
        sizes = cls(config.dim or dim, rank, 1 if config.epochs == 0 else max(anchors, 1))
        sizes.check_memory(problem, config)
        return sizes

    def check_memory(self, problem: Problem, config: Config) -> None:
        """Refuses a fit whose working memory, estimated from measured peaks, is more than is free."""
        rows = len(problem.own_users) + len(problem.item_features)
        floats = 18 * len(problem.targets) + rows * (10 * self.dim + 3 * self.rank + 2 * self.anchors)
        layers = pairwise((3 * self.dim, *config.hidden))
        floats += 8 * sum(inputs * outputs for inputs, outputs in layers)
        needed, free = 4 * floats, problem.free_memory
        if problem.count(needed > free):
            raise RecsysError(
                f"training needs about {needed / GIB:.1f} GiB more memory, and {free / GIB:.1f} GiB is free: "
                f"lower dim (now {self.dim}), use fewer ratings, or use several machines with torchrun"
            )


def _grown(least: int, per_row: float) -> int:
    if per_row < 4:
        return least
    return 2 * least if per_row < 64 else 4 * least

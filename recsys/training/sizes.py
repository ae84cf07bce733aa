"""How large a model the data can carry, and whether it fits in memory."""

import math
from dataclasses import dataclass

import psutil
import torch

from recsys.config import Config
from recsys.errors import RecsysError
from recsys.model import cluster
from recsys.training.problem import Problem

GIB = 2**30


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
        per_row = problem.size / (users + items)
        dim, rank = (16, 32) if per_row < 4 else (32, 64) if per_row < 64 else (64, 128)
        anchors = min(2 ** round(math.log2(3 * problem.size / users)), items // 4, 512)
        if config.embeddings == "learned":
            dim = 32
        sizes = cls(config.dim or dim, rank, 1 if config.epochs == 0 else max(anchors, 1))
        sizes.check_memory(problem, config)
        return sizes

    def check_memory(self, problem: Problem, config: Config) -> None:
        """Refuses a fit whose working memory, estimated from measured peaks, is more than is free."""
        rows = len(problem.own_users) + len(problem.item_features)
        floats = 18 * len(problem.targets) + rows * (16 * self.dim + 4 * self.rank + 3 * self.anchors)
        floats += 8 * sum(a * b for a, b in zip((3 * self.dim, *config.hidden), config.hidden, strict=False))
        needed, on_gpu = 4 * floats, problem.device.type == "cuda"
        free = torch.cuda.mem_get_info(problem.device)[0] if on_gpu else psutil.virtual_memory().available
        if cluster.count(needed > free):
            raise RecsysError(
                f"training needs about {needed / GIB:.1f} GiB more memory, and {free / GIB:.1f} GiB is free: "
                f"lower dim (now {self.dim}), use fewer ratings, or use several machines with torchrun"
            )

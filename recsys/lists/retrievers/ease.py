"""A regression of each of the most popular items on all the others (EASE; Steck 2019)."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch.nn import functional as F

from recsys.compute.compiled import Array
from recsys.compute.rows import Rows
from recsys.lists.queries import Queries
from recsys.lists.retrievers.base import Features, Retrieved, log1p, rows_of

PENALTY, PENALTY_PER_EVENT = 60.0, 1.5
SCALE = 1000  # into the range of half precision, which halves the time to sum the rows
GAIN = 30 / SCALE  # brings a sum to where its logarithm bends
MOST_USERS, USERS_PER_PASS = 65_536, 2_048


@dataclass(frozen=True)
class Ease:
    head: Array  # [head]: the most popular items
    places: Array  # [items + 1]: each item's place among them, or one past the last
    weights: Array  # float16 [head + 1, head]: what each of them adds to each other one

    @classmethod
    def fit(cls, by_user: Rows, head: Array, items: int) -> "Ease":
        size, places = len(head), np.full(items + 1, len(head), np.int32)
        places[head] = np.arange(size)
        discounts = (by_user.counts + 3).rsqrt()  # of busy users
        discounts *= by_user.counts.sum() / (discounts * by_user.counts).sum().clamp(min=1e-6)
        by_user = Rows(by_user.starts, torch.from_numpy(places)[by_user.columns], by_user.values)
        by_user = by_user.where(by_user.columns < size)
        users = (by_user.counts[:, 0] > 0).nonzero()[:, 0]
        gram = torch.zeros(size, size)
        for some in users[:: len(users) // MOST_USERS + 1].split(USERS_PER_PASS):
            part = by_user.take(some)
            dense = torch.zeros(len(part), size).index_put_(
                (part.row_of_entries(), part.columns), part.values
            )
            by_item = part.transposed(size)
            gram += by_item.sum(dense.mul_(discounts[some]), by_item.values)
        gram.diagonal().mul_(1 + PENALTY_PER_EVENT).add_(PENALTY)
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram))
        weights = (inverse / inverse.diagonal()).fill_diagonal_(0).mul_(-SCALE)
        return cls(head, places, F.pad(weights.half(), (0, 0, 0, 1)).contiguous().numpy())

    def retrieve(self, queries: Queries) -> Retrieved:
        whole = queries.by_way.span(0, len(queries))
        whole = replace(whole, columns=torch.from_numpy(rows_of(self.places, whole.columns.numpy())))
        sums = whole.sum(torch.from_numpy(self.weights), whole.values.half())
        return Retrieved.by_peak(self.head[None], sums.float().numpy(), queries.weights[0], queries)

    def features(self, queries: Queries, found: Retrieved, items: Array) -> Features:
        places, size = rows_of(self.places, items), len(self.head)
        sums = found.scores.take(places + size * np.arange(len(items))[:, None], mode="clip") * (
            places < size
        )
        evidence = log1p(sums.clip(min=0) * (GAIN * (1 + queries.totals[:, None])))
        return {"score": sums / found.scales, "evidence": evidence}

    def similarities(self, sources: Array, targets: Array) -> Array:
        places = rows_of(self.places, targets)
        columns = self.weights.take(places, 1, mode="clip") * (places < len(self.head))
        return columns[rows_of(self.places, sources)].astype(np.float32)

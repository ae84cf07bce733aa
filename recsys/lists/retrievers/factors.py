"""Items as dense vectors: SVD factors of the log, side features, or vectors that users bring."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from recsys.compute.compiled import Array
from recsys.compute.rows import Rows
from recsys.lists.queries import Queries
from recsys.lists.retrievers.base import Features, Retrieved, rows_of
from recsys.lists.retrievers.neighbours import Neighbours

SPARE_RANK, POWER_STEPS = 16, 4  # of the randomised SVD
USER_POWER, ITEM_POWER = 0.35, 0.3  # how far busy users and popular items are discounted
SOURCE_POWER = 0.1  # a popular item has surer neighbours
BROAD = 16  # leading factors, which hold the broad tastes. As a feature they gain up to 4% on films
LENGTH_POWER = 0.7  # how far vectors are drawn to length 1


@dataclass(frozen=True)
class Factors:
    """A user's taste is the weighted sum of their items' vectors. Only the head is searched by it."""

    vectors: Array  # [items + 1, width]
    head: Array

    @classmethod
    def of_audiences(cls, by_user: Rows, head: Array, items: int, rank: int) -> "Factors":
        """Close together for items that share an audience."""
        by_user = by_user.take((by_user.counts[:, 0] > 1).nonzero()[:, 0])  # a single event links nothing
        by_item = by_user.transposed(items + 1)
        weights = (by_user.counts + 3) ** -USER_POWER, (by_item.counts + 3) ** -ITEM_POWER
        return cls(_singular_vectors(by_user, by_item, *weights, rank, LENGTH_POWER), head)

    @classmethod
    def of_neighbours(cls, table: Neighbours, counts: Array, rank: int) -> "Factors":
        """Close together for items that are had at about the same time. It fills the gaps of the table."""
        starts = torch.arange(len(counts) + 1, dtype=torch.int32) * table.items.shape[1]
        links = Rows(starts, torch.from_numpy(table.items).ravel(), torch.from_numpy(table.near).ravel())
        links, damped = links.where(links.values > 0), torch.from_numpy(counts)[:, None] + 8.0
        weights = damped**SOURCE_POWER, damped**-ITEM_POWER
        return cls(
            _singular_vectors(links, links.transposed(len(counts)), *weights, rank, 1.0),
            np.zeros(0, np.int32),
        )

    @classmethod
    def of_descriptions(cls, centred: Array, head: Array) -> "Factors":
        return cls(np.pad(unit(centred), ((0, 1), (0, 0))), head)

    def with_items(self, items: Array, centred: Array) -> "Factors":
        """With these descriptions of these items, which may be new."""
        if np.array_equal(changed := unit(centred), rows_of(self.vectors, items)):
            return self
        vectors = np.pad(self.vectors, ((0, max(items.max() + 2 - len(self.vectors), 0)), (0, 0)))
        vectors[items] = changed
        return replace(self, vectors=vectors)

    def retrieve(self, queries: Queries) -> Retrieved:
        """The state is the tastes [queries, ways + 2, width]: each way, their mix, and its broad part."""
        tastes = np.zeros((len(queries), len(queries.names) + 2, self.vectors.shape[1]), np.float32)
        ways = queries.by_way
        ways = replace(ways, columns=ways.columns.clamp(max=len(self.vectors) - 1))
        sums = ways.sum(torch.from_numpy(self.vectors), ways.values).numpy()
        tastes[:, :-2] = sums.reshape(len(queries.names), len(queries), -1).transpose(1, 0, 2)
        mix = queries.mix("whole", "recent", "visit")
        tastes[:, -2] = mixed = mix @ tastes[:, :-2]
        tastes[:, -1, :BROAD] = unit(mixed[:, :BROAD]) * queries.confidence
        lengths = np.sqrt(np.square(mixed).sum(1, keepdims=True)) + np.float32(0.1)
        lengths /= queries.confidence
        return Retrieved(
            self.head[None],
            torch.mm(torch.from_numpy(mixed), torch.from_numpy(self._head_vectors)).numpy(),
            mix @ queries.weights,
            lengths,
            tastes,
        )

    def features(self, queries: Queries, found: Retrieved, items: Array) -> Features:
        tastes = found.state
        assert tastes is not None
        dots = tastes @ rows_of(self.vectors, items).transpose(0, 2, 1)
        *by_way, mixed, broad = dots.transpose(1, 0, 2)
        # Vectors that point one way add up to a long one, and one vector alone does too.
        agreement = np.square(tastes[:, 0]).sum(1) - queries.sums(np.square(queries.weights[0]))
        return {
            "score": mixed / found.scales,
            "broad": broad,
            "focus": found.scales,
            "agreement": by_way[0] * np.maximum(agreement, 0)[:, None],
            **dict(zip(queries.names, by_way, strict=True)),
        }

    def similarities(self, sources: Array, targets: Array) -> Array:
        found: Array = rows_of(self.vectors, sources) @ rows_of(self.vectors, targets).T
        return found

    @cached_property
    def _head_vectors(self) -> Array:
        return np.ascontiguousarray(self.vectors[self.head].T)


def unit(vectors: Array) -> Array:
    scaled: Array = vectors / np.sqrt(np.square(vectors).sum(1, keepdims=True) + 1e-12)
    return scaled.astype(np.float32, copy=False)


def _singular_vectors(
    rows: Rows, by_item: Rows, row_weights: Tensor, item_weights: Tensor, rank: int, length_power: float
) -> Array:
    """The leading ones [items, rank] of a weighted matrix, given by row and by item. The weak ones shrink."""
    vectors = torch.randn(len(by_item), rank + SPARE_RANK, generator=torch.Generator().manual_seed(0))
    for _ in range(POWER_STEPS):
        sums = rows.sum(vectors * item_weights, rows.values).mul_(row_weights.square())
        vectors = by_item.sum(sums, by_item.values).mul_(item_weights)
        # The small Gram matrix makes them orthonormal again. Its floor keeps rounding error small.
        gram_values, turn = torch.linalg.eigh((vectors.T @ vectors).double())
        squares = gram_values.clamp(min=1e-6 * float(gram_values[-1]) + 1e-20).sqrt()
        vectors = vectors @ (turn / squares).float()
    squares, vectors = squares.flip(0)[:rank].float(), vectors.flip(1)[:, :rank]
    vectors = vectors * (squares / (squares + squares[max(rank // 4, 15)])).sqrt()
    found: Array = (vectors / (vectors.norm(dim=1, keepdim=True) + 1e-3) ** length_power).numpy()
    return found

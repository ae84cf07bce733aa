"""Items as dense vectors: SVD factors of the log, side features, or vectors that users bring."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from recsys.compute.compiled import Array, compiled
from recsys.compute.rows import Rows
from recsys.lists.queries import Queries
from recsys.lists.retrievers.base import Features, Retrieved, rows_of
from recsys.lists.retrievers.neighbours import Neighbours

SPARE_RANK, POWER_STEPS = 16, 4  # of the randomised SVD
USER_POWER, ITEM_POWER = 0.35, 0.3  # how far busy users and popular items are discounted
SOURCE_POWER = 0.1  # a popular item has surer neighbours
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
            _singular_vectors(links, links.transposed(len(counts)), *weights, rank, 1.0), np.zeros(0, np.int32)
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
        tastes = np.zeros((len(queries), len(queries.names), self.vectors.shape[1]), np.float32)
        _add_up(queries.starts, queries.items, queries.weights, self.vectors, tastes)
        mix = queries.mix("whole", "recent", "visit")
        mixed = mix @ tastes
        scores = torch.mm(torch.from_numpy(mixed), self._head_vectors).numpy()
        lengths = np.sqrt(np.square(mixed).sum(1, keepdims=True)) + np.float32(0.1)
        return Retrieved(self.head[None], scores, mix @ queries.weights, lengths, tastes)

    def features(self, queries: Queries, found: Retrieved, items: Array) -> Features:
        tastes, dots = found.state, np.empty((len(queries.names), *items.shape), np.float32)
        assert tastes is not None
        _multiply(tastes, self.vectors, items, dots)
        mix = queries.mix("whole", "recent", "visit")
        mixed = (mix @ dots.reshape(len(mix), -1)).reshape(items.shape)
        # Vectors that point one way add up to a long one, and one vector alone does too.
        by_itself = np.add.reduceat(np.append(np.square(queries.weights[0]), 0), queries.starts[:-1])
        agreement = (np.square(tastes[:, 0]).sum(1) - by_itself).clip(min=0)[:, None].astype(np.float32)
        return {
            "score": mixed / found.scales,
            "focus": found.scales,
            "agreement": dots[0] * agreement,
            **dict(zip(queries.names, dots, strict=True)),
        }

    def similarities(self, sources: Array, targets: Array) -> Array:
        found: Array = rows_of(self.vectors, sources) @ rows_of(self.vectors, targets).T
        return found

    @cached_property
    def _head_vectors(self) -> Tensor:
        return torch.from_numpy(self.vectors[self.head].T.copy())


def unit(vectors: Array) -> Array:
    scaled: Array = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-6)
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


@compiled
def _add_up(starts: Array, items: Array, weights: Array, vectors: Array, tastes: Array) -> None:
    for query in range(len(tastes)):
        for way in range(len(weights)):
            taste = tastes[query, way]
            for event in range(starts[query], starts[query + 1]):
                if weights[way, event] > 0:
                    weight, vector = weights[way, event], vectors[min(items[event], len(vectors) - 1)]
                    for column in range(len(vector)):
                        taste[column] += weight * vector[column]


@compiled
def _multiply(tastes: Array, vectors: Array, items: Array, dots: Array) -> None:
    for query in range(len(items)):
        for way in range(len(dots)):
            taste = tastes[query, way]
            for place, item in enumerate(items[query]):
                dot, vector = np.float32(0), vectors[min(item, len(vectors) - 1)]
                for column in range(len(vector)):
                    dot += taste[column] * vector[column]
                dots[way, query, place] = dot

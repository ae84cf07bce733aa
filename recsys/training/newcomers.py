"""Further training queries, like those of a newcomer who names a few items of one taste, or none."""

import numpy as np
import torch

from recsys.compute.compiled import Array
from recsys.compute.histories import Histories
from recsys.lists.feedback import Feedback
from recsys.lists.retrievers.base import Retriever
from recsys.lists.retrievers.factors import Factors, unit
from recsys.training.list_queries import Asked

SHARE, MOST_EVENTS = 0.15, 5
LEAST = 100  # with fewer, what the ranker makes of a stranger is left to chance
LIKENESS = {
    "audiences": 2.0,
    "features": 5.0,
}  # how strongly the items resemble the target. More costs accuracy
STATED_FROM = 4  # so many items that agree in their features state a taste. Fewer may agree by chance


def as_newcomers(
    asked: Asked,
    total: int,
    feedback: Feedback,
    retrievers: dict[str, Retriever],
    random: np.random.Generator,
) -> Asked:
    """Some of the queries again, each with one target and only a few liked items that resemble it.

    `total` counts the queries of all passes.
    """
    chosen = random.permutation(len(asked.owners))
    chosen = chosen[np.unique(asked.owners[chosen], return_index=True)[1]]  # one target of each query
    chosen = chosen[random.random(len(chosen)) < max(SHARE, LEAST / total)]
    queries, targets = asked.owners[chosen], asked.targets[chosen]
    sizes, each = random.integers(MOST_EVENTS + 1, size=len(queries)), np.arange(len(queries))

    liked = asked.histories.where(feedback.targets(asked.histories))
    own = liked.take(queries)
    if "features" in retrievers:  # where users have too few events to state a taste, they borrow the others'
        borrows = (sizes >= STATED_FROM) & (own.lengths.numpy() < sizes)
        parts = [_pooled(liked, random) if borrows[n] else own.take(each[[n]]) for n in each]
        own = Histories.joined(parts) if parts else own
    owners, items = own.owners().numpy(), own.items.numpy()
    # Exponential clocks draw without replacement, in proportion to their rates.
    clocks = random.exponential(size=len(items)) / np.exp(_likeness(retrievers, items, targets[owners]))
    order = np.lexsort((clocks, owners))
    kept = np.zeros(len(order), bool)
    kept[order] = np.arange(len(order)) - owners.searchsorted(owners) < sizes[owners]
    histories = own.where(kept & (items != targets[owners]))
    return Asked(histories, asked.moments[queries], 0 * each, each, targets, asked.users[queries])


def _pooled(histories: Histories, random: np.random.Generator) -> Histories:
    """One history of some events of anyone's."""
    some = histories.gather(
        histories.starts[:0], torch.from_numpy(random.permutation(len(histories.items))[:100])
    )
    return Histories.of(np.zeros(len(some.items), np.int64), [column.numpy() for column in some.columns], 1)


def _likeness(retrievers: dict[str, Retriever], items: Array, targets: Array) -> Array:
    total = np.zeros(len(items))
    for name, weight in LIKENESS.items():
        if isinstance(factors := retrievers.get(name), Factors):
            total += weight * (unit(factors.vectors[items]) * unit(factors.vectors[targets])).sum(1)
    return total

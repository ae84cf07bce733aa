"""For each item, the few items that are most often near it in a history."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from recsys.model.histories import Histories

NEIGHBOURS_RANGE, MOST_LINKS = (24, 96), 8_000_000  # a large catalogue has fewer for each item
ORDERED_WINDOW, WIDEST_WINDOW = 12, 300  # in events; without times it widens until the pairs run out
PAIRS_PER_EVENT, MOST_PAIRS = 20, 8_000_000
GAP_POWER = 0.8
LENGTH_POWER = 0.45
DAMPING = 8  # events, below which an item's pairs are mostly chance
SOURCE_POWER, TARGET_POWER = 0.6, 0.3
UNORDERED_WEIGHT = 0.3
WEIGHT_BITS, POSITION_BITS = 12, 25
UNORDERED, LOWER_FIRST, HIGHER_FIRST = range(3)


@dataclass(frozen=True)
class Neighbours:
    """Tables of [items, neighbours]. An item with fewer neighbours is padded with links of no strength."""

    items: Tensor  # int32
    near: Tensor  # how often the two are close together, with popularity discounted
    after: Tensor  # the part of `near` in which the neighbour came later

    @classmethod
    def of(cls, histories: Histories, counts: Tensor) -> "Neighbours":
        size = len(counts)
        pairs, sums = _pair_sums(histories, size)
        # Each pair links its lower item to its higher one, and the other way round.
        sources, targets = pairs.ravel(), pairs[::-1].ravel()
        damped = counts.float().numpy() + DAMPING
        discounts = (damped**-SOURCE_POWER)[sources] * (damped**-TARGET_POWER)[targets]
        near, after = (
            np.tile(sums.sum(0), 2) * discounts,
            sums[[LOWER_FIRST, HIGHER_FIRST]].ravel() * discounts,
        )
        strongest = _strongest(sources, near, size)
        return cls(
            *(torch.from_numpy(np.pad(column, (0, 1))[strongest]) for column in (targets, near, after))
        )


def _pairs(histories: Histories, size: int) -> NDArray[np.int64]:
    """Each pair of events within a window, as one number: both items, which came first, and a weight.

    Sorting such numbers is six times quicker than sorting the pairs with `argsort`.
    """
    owners, timed = histories.owners(), ~histories.times.isnan()
    positions = torch.arange(len(owners))
    # Events without a time have no order, so their windows are random samples of the history.
    shuffled = torch.rand(len(owners), generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    order = positions if timed.all() else (2 * owners + torch.where(timed, 1, shuffled)).argsort(stable=True)
    items, lengths = histories.items[order].long().numpy(), histories.lengths[owners]
    later = histories.starts[1:][owners] - 1 - positions
    reach = torch.where(timed, later.clamp(max=ORDERED_WINDOW), later).numpy()
    weights = ((lengths + 3) ** -LENGTH_POWER * (2**WEIGHT_BITS - 1)).numpy()

    codes, firsts = [np.zeros(0, np.int64)], positions.numpy()
    left = min(PAIRS_PER_EVENT * len(items), MOST_PAIRS)
    for gap in range(1, WIDEST_WINDOW + 1):
        firsts = firsts[reach[firsts] >= gap]
        left -= len(firsts)
        if left < 0 or not len(firsts):
            break
        first, second, ordered = items[firsts], items[firsts + gap], timed.numpy()[firsts]
        pair = np.minimum(first, second) * size + np.maximum(first, second)
        direction = np.where(ordered, LOWER_FIRST + (first > second), UNORDERED)
        weight = weights[firsts] * np.where(
            ordered, np.float32(gap**-GAP_POWER), np.float32(UNORDERED_WEIGHT)
        )
        codes.append((pair << 2 | direction) << WEIGHT_BITS | weight.astype(np.int64))
    return np.concatenate(codes)


def _pair_sums(histories: Histories, size: int) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """The distinct pairs [2, pairs], lower item first, and their summed weights [directions, pairs]."""
    codes = _pairs(histories, size)
    codes.sort()
    weights, directions, pairs = (
        codes & (2**WEIGHT_BITS - 1),
        (codes >> WEIGHT_BITS) & 3,
        codes >> (WEIGHT_BITS + 2),
    )
    new = np.diff(pairs, prepend=-1) > 0
    distinct = np.stack(np.divmod(pairs[new], size)).astype(np.int32)
    count = distinct.shape[1]
    sums = np.bincount(directions * count + new.cumsum() - 1, weights, 3 * count) / 2**WEIGHT_BITS
    return distinct, sums.astype(np.float32).reshape(3, count)


def _strongest(sources: NDArray[np.int32], strengths: NDArray[np.float32], size: int) -> NDArray[np.int64]:
    """The positions [size, neighbours] of each item's strongest links, padded with one past the last."""
    # A positive float's leading bits rise with it, so source, weakness and position sort as one number.
    weakness = 2**14 - 1 - (strengths.view(np.int32) >> 17)
    codes = (sources.astype(np.int64) << 14 | weakness) << POSITION_BITS | np.arange(len(sources))
    codes.sort()
    positions = np.append(codes & (2**POSITION_BITS - 1), len(codes))
    counts = np.bincount(sources, minlength=size)[:, None]
    places = np.arange(np.clip(MOST_LINKS // size, *NEIGHBOURS_RANGE))
    return positions[np.where(places < counts, counts.cumsum(0) - counts + places, len(codes))]

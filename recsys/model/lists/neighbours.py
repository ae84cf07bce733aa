"""For each item, the few items that are most often near it in a history."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from recsys.model.histories import Histories

NEIGHBOURS = 48
WINDOW_RANGE = (8, 40)  # in events: long histories get the narrow window, as each of their pairs says less
PAIRS_PER_HISTORY = 1_500
MOST_PAIRS = 8_000_000
GAP_POWER = 0.8
LENGTH_POWER = 0.5
DAMPING = 8  # events, below which an item's pairs are mostly chance
SOURCE_POWER, TARGET_POWER = 0.6, 0.35
WEIGHT_BITS = 12


@dataclass(frozen=True)
class Neighbours:
    """Tables of [items, NEIGHBOURS]. An item with fewer neighbours is padded with links of no strength."""

    items: Tensor  # int32
    near: Tensor  # how often the two are close together, with popularity discounted
    after: Tensor  # the part of `near` in which the neighbour came later

    @classmethod
    def of(cls, histories: Histories, counts: Tensor) -> "Neighbours":
        size = len(counts)
        lower, higher, near, rising = _pair_sums(histories, size)
        sources, targets = np.concatenate([lower, higher]), np.concatenate([higher, lower])
        damped = counts.float().numpy() + DAMPING
        discounts = (damped**-SOURCE_POWER)[sources] * (damped**-TARGET_POWER)[targets]
        after = np.concatenate([rising[0], rising[1]]) * discounts
        near = np.concatenate([near, near]) * discounts
        best, real = _strongest(sources, near, size)
        tables = (np.append(column, column.dtype.type(0))[best] * real for column in (targets, near, after))
        return cls(*map(torch.from_numpy, tables))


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
    windows = (PAIRS_PER_HISTORY // lengths).clamp(*WINDOW_RANGE)
    reach = windows.minimum(histories.starts[1:][owners] - 1 - positions).numpy()
    weights = (lengths**-LENGTH_POWER * (2**WEIGHT_BITS - 1)).numpy()

    codes, firsts = [np.zeros(0, np.int64)], positions.numpy()
    for gap in range(1, WINDOW_RANGE[1] + 1):
        firsts = firsts[reach[firsts] >= gap]
        if gap > 1 and sum(map(len, codes)) + len(firsts) > MOST_PAIRS:
            break
        first, second, ordered = items[firsts], items[firsts + gap], timed.numpy()[firsts]
        pair = np.minimum(first, second) * size + np.maximum(first, second)
        direction = ordered * (1 + (first > second))
        weight = weights[firsts] * np.where(ordered, np.float32(gap**-GAP_POWER), np.float32(0.3))
        codes.append((pair << 2 | direction) << WEIGHT_BITS | weight.astype(np.int64))
    return np.concatenate(codes)


def _pair_sums(histories: Histories, size: int):
    codes = _pairs(histories, size)
    codes.sort()
    pairs, direction = codes >> WEIGHT_BITS + 2, codes >> WEIGHT_BITS & 3
    new = np.diff(pairs, prepend=-1) > 0
    lower, higher = (part.astype(np.int32) for part in np.divmod(pairs[new], size))
    cells = direction * len(lower) + new.cumsum() - 1
    sums = np.bincount(cells, codes & 2**WEIGHT_BITS - 1, 3 * len(lower)).astype(np.float32).reshape(3, -1)
    sums /= 2**WEIGHT_BITS
    return lower, higher, sums.sum(0), sums[1:]


def _strongest(sources, strengths, size: int):
    """The positions [size, NEIGHBOURS] of each source's strongest links, and which of them exist."""
    # A positive float's leading bits rise with it, so source, weakness and position sort as one number.
    weakness = 2**14 - 1 - (strengths.view(np.int32) >> 17)
    codes = (sources.astype(np.int64) << 14 | weakness) << 25 | np.arange(len(sources))
    codes.sort()
    counts = np.bincount(sources, minlength=size)[:, None]
    places = np.arange(NEIGHBOURS)
    cells = np.minimum(counts.cumsum(0) - counts + places, len(codes))
    return np.append(codes, len(codes))[cells] & 2**25 - 1, places < counts

"""For each item, the few items that are most often near it in a history."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from recsys.model.compiled import Array, compiled
from recsys.model.histories import Histories
from recsys.model.rows import row_starts
from recsys.model.threads import side_by_side

NEIGHBOURS_RANGE, MOST_LINKS = (24, 96), 8_000_000  # a large catalogue has fewer for each item
ORDERED_WINDOW, UNORDERED_WINDOW = 12, 40  # in events, on each side
GAP_POWER = 0.8
ORDERED_LENGTH_POWER, UNORDERED_LENGTH_POWER = 0.2, 0.6  # a long history's events count for less
DAMPING = 4  # events, below which an item's pairs are mostly chance
SOURCE_POWER, TARGET_POWER = 0.6, 0.3
UNORDERED_WEIGHT = 0.3
PARTS = 8  # of the items, for threads to share


@dataclass(frozen=True)
class Neighbours:
    """Tables of [items, neighbours], strongest first, and padded with links of no strength."""

    items: Tensor  # int32
    near: Tensor  # how often the two are close together, with popularity discounted
    after: Tensor  # the part of `near` in which the neighbour came later

    @classmethod
    def of(cls, histories: Histories, counts: Tensor) -> "Neighbours":
        owners, timed, items = histories.owners(), histories.times.isfinite(), histories.items
        if not timed.all():
            # Events without a time have no order, so their windows are random samples of the history.
            draws = torch.rand(len(owners), generator=torch.Generator().manual_seed(0), dtype=torch.float64)
            items = items[(2 * owners + torch.where(timed, 1, draws)).argsort(stable=True)]
        shape = len(counts), int(np.clip(MOST_LINKS // len(counts), *NEIGHBOURS_RANGE))
        linked, near, after = torch.zeros(shape, dtype=torch.int32), torch.zeros(shape), torch.zeros(shape)
        by_item, damped = (row_starts(counts), items.argsort(stable=True)), counts.float() + DAMPING
        by_gap = torch.arange(ORDERED_WINDOW + 1.0) ** -GAP_POWER
        events = histories.starts, owners, items, timed
        link = partial(_link, *events, *by_item, by_gap, damped**-TARGET_POWER, linked, near, after)
        side_by_side(link, range(PARTS))
        discounts = damped[:, None] ** -SOURCE_POWER
        return cls(linked, near.mul_(discounts), after.mul_(discounts))


@compiled
def _link(
    starts: Array, owners: Array, items: Array, timed: Array, item_starts: Array, events_by_item: Array,
    by_gap: Array, discounts: Array, linked: Array, near: Array, after: Array, part: int,
) -> None:  # fmt: skip
    """For one item at a time, adds up the windows around its events, and keeps the strongest sums."""
    sums, met = np.zeros((len(linked), 2), np.float32), np.zeros(len(linked), np.int32)
    for item in range(part, len(linked), PARTS):
        count = 0
        for event in events_by_item[item_starts[item] : item_starts[item + 1]]:
            first, end = starts[owners[event]], starts[owners[event] + 1]
            reach = len(by_gap) - 1 if timed[event] else UNORDERED_WINDOW
            share = (end - first + 3) ** -(ORDERED_LENGTH_POWER if timed[event] else UNORDERED_LENGTH_POWER)
            for other in range(max(event - reach, first), min(event + reach + 1, end)):
                neighbour, ordered = items[other], timed[event] and timed[other]
                if neighbour == item:
                    continue
                if sums[neighbour, 0] == 0:
                    met[count] = neighbour
                    count += 1
                weight = share * (by_gap[abs(other - event)] if ordered else UNORDERED_WEIGHT)
                sums[neighbour, 0] += weight
                sums[neighbour, 1] += weight * (ordered and other > event)

        last = linked.shape[1] - 1
        for neighbour in met[:count]:
            strength, place = sums[neighbour, 0] * discounts[neighbour], last
            if strength > near[item, last]:
                while place > 0 and near[item, place - 1] < strength:
                    linked[item, place], near[item, place] = linked[item, place - 1], near[item, place - 1]
                    place -= 1
                linked[item, place], near[item, place] = neighbour, strength
        for place in range(min(count, last + 1)):
            after[item, place] = sums[linked[item, place], 1] * discounts[linked[item, place]]
        for neighbour in met[:count]:
            sums[neighbour, 0] = sums[neighbour, 1] = 0

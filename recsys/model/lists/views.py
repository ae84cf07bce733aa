"""How much each event of a history speaks for the items that are linked to it."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from recsys.model.histories import Histories
from recsys.model.lists.trends import Liking

LATEST, LATEST_WITHOUT_TIMES = 32, 64  # the events of the recent views; without times, a sample of them all
MEMORIES = (1.0, 3.0, 16.0)  # in events: how far back each of them reaches
LAST, RECENT, LONGER = range(3)


class Views(NamedTuple):
    """An event's pull is its degree of liking, raised by its weight. A disliked item has none."""

    owners: Tensor  # [events]
    whole: Tensor  # [events]: each pull, as a share of its history's
    latest: Tensor  # [histories, latest]: the items, newest first
    recent: Tensor  # [histories, memories, latest]: their pulls, faded with age
    timed: Tensor  # [histories, 1, 1]: whether the newest event has a time
    context: Tensor  # [histories, 2]: the logs of the events' number, and of their pull

    @classmethod
    def of(cls, histories: Histories, liking: Liking) -> "Views":
        """In numpy, whose small steps cost less than torch's."""
        starts, items, times = histories.starts.numpy(), histories.items.numpy(), histories.times.numpy()
        lengths = starts[1:] - starts[:-1]
        owners = np.arange(len(lengths)).repeat(lengths)
        pulls = liking.degrees(histories.ratings).numpy().clip(min=0)
        pulls *= np.sqrt(np.log2(1 + histories.weights.numpy()))
        totals = np.bincount(owners, pulls, len(lengths)).astype(np.float32)
        whole = pulls / (totals + 0.5).repeat(lengths)
        context = np.log1p(np.stack([lengths, totals], 1, dtype=np.float32))
        if not len(items):  # an empty history's views point at the first event, with no pull
            items, pulls, times = (np.zeros(1, column.dtype) for column in (items, pulls, times))

        timed = (lengths > 0) & ~np.isnan(times[starts[1:] - 1])
        reach = np.minimum(lengths, np.where(timed, LATEST, LATEST_WITHOUT_TIMES))
        back = np.arange(reach.max(initial=1))
        there = back < reach[:, None]
        events = (starts[1:, None] - 1 - back) * there
        # Events at one time, or without any, are equally old.
        latest_times, ages = times[events], np.zeros(events.shape, np.float32)
        ages[:, 1:] = back[1:] * (np.fmax(latest_times[:, 1:], -np.inf) < latest_times[:, :-1])
        ages = np.maximum.accumulate(ages, axis=1)
        fades = np.exp(ages[:, None] / -np.array(MEMORIES, np.float32)[:, None]) * there[:, None]
        recent = fades * pulls[events][:, None] / (fades.sum(2, keepdims=True) + 1e-6)
        return cls(
            *map(torch.from_numpy, (owners, whole, items[events], recent, timed[:, None, None], context))
        )

"""How much each event of a history speaks for the items that are linked to it."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from recsys.model.histories import Histories
from recsys.model.lists.trends import Liking

LATEST = 32  # the events of the recent views
MEMORIES = (1.0, 4.0, 16.0)  # in events: how far back each of them reaches
LAST, RECENT, LONGER = range(3)


class Views(NamedTuple):
    """An event's pull is its degree of liking, raised by its weight. A disliked item has none."""

    owners: Tensor  # [events]
    whole: Tensor  # [events]: each pull, as a share of its history's
    latest: Tensor  # [histories, LATEST]: the items, newest first
    recent: Tensor  # [histories, memories, LATEST]: their pulls, faded with age
    context: Tensor  # [histories, 2]: the logs of the events' number, and of their pull

    @classmethod
    def of(cls, histories: Histories, liking: Liking) -> "Views":
        """In numpy, which takes a third of torch's time over this many small steps."""
        starts, items, times = histories.starts.numpy(), histories.items.numpy(), histories.times.numpy()
        lengths = starts[1:] - starts[:-1]
        owners = np.arange(len(lengths)).repeat(lengths)
        pulls = liking.degrees(histories.ratings).numpy().clip(min=0)
        pulls *= np.sqrt(np.log2(1 + histories.weights.numpy()))
        totals = np.bincount(owners, pulls, len(lengths)).astype(np.float32)

        back = np.arange(LATEST, dtype=np.float32)
        there = back < lengths[:, None]
        events = (starts[1:, None] - 1 - np.arange(LATEST)) * there
        latest, latest_pulls, latest_times = (
            column[events] if len(column) else np.zeros(events.shape, column.dtype)
            for column in (items, pulls, times)
        )
        # Events at one time, or without any, are equally old.
        ages = np.zeros(events.shape, np.float32)
        ages[:, 1:] = back[1:] * (np.fmax(latest_times[:, 1:], -np.inf) < latest_times[:, :-1])
        ages = np.maximum.accumulate(ages, axis=1)
        fades = np.exp(ages[:, None] / -np.array(MEMORIES, np.float32)[:, None]) * there[:, None]
        recent = fades * latest_pulls[:, None] / (fades.sum(2, keepdims=True) + 1e-6)

        whole = pulls / (totals + 0.5).repeat(lengths)
        context = np.log1p(np.stack([lengths, totals], 1, dtype=np.float32))
        return cls(*map(torch.from_numpy, (owners, whole, latest, recent, context)))

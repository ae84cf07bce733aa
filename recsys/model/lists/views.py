"""How much each event of a history speaks for the items that are linked to it."""

import math
from typing import NamedTuple

import numpy as np

from recsys.model.compiled import Array, compiled
from recsys.model.histories import Histories
from recsys.model.lists.trends import Liking

LATEST, LATEST_WITHOUT_TIMES = 32, 64  # the events of the recent views; without times, a sample of them all
MEMORIES = (1.0, 3.0, 16.0)  # in events: how far back each of them reaches
WHOLE, LAST, RECENT, LONGER = range(4)


class Views(NamedTuple):
    """An event's pull is its degree of liking, raised by its weight. A disliked item has none."""

    pulls: Array  # [views, events]: as a share of the whole history's, and then faded by each memory
    totals: Array  # [histories]: the sum of the pulls, before they became shares
    keenest: Array  # [histories]: the highest degree of liking
    newest: Array  # [histories]: the time of the newest event, or NaN

    @classmethod
    def of(cls, histories: Histories, liking: Liking) -> "Views":
        degrees = liking.degrees(histories.ratings).numpy().clip(min=0)
        pulls = degrees * np.sqrt(np.log2(1 + histories.weights.numpy()))
        views = cls(
            np.zeros((1 + len(MEMORIES), len(pulls)), np.float32),
            np.zeros(len(histories), np.float32),
            np.zeros(len(histories), np.float32),
            np.full(len(histories), np.nan),
        )
        _fade(histories.starts, histories.times.contiguous(), degrees, pulls, *views)
        return views

    @property
    def timed(self) -> Array:
        timed: Array = ~np.isnan(self.newest)
        return timed


@compiled
def _fade(
    starts: Array, times: Array, degrees: Array, pulls: Array,
    views: Array, totals: Array, keenest: Array, newest: Array,
) -> None:  # fmt: skip
    for history in range(len(starts) - 1):
        first, end = starts[history], starts[history + 1]
        if first == end:
            continue
        newest[history] = times[end - 1]
        for event in range(first, end):
            totals[history] += pulls[event]
            keenest[history] = max(keenest[history], degrees[event])
        for event in range(first, end):
            views[WHOLE, event] = pulls[event] / (totals[history] + 0.5)

        oldest = max(first, end - (LATEST_WITHOUT_TIMES if math.isnan(newest[history]) else LATEST))
        for view in range(LAST, len(views)):
            fade, all_fades, step = 1.0, 1e-6, math.exp(-1 / MEMORIES[view - LAST])
            by_place, later = 1.0, newest[history]
            for event in range(end - 1, oldest - 1, -1):
                # Events at one time, or without any, are equally old.
                if times[event] != later and not math.isnan(later):
                    fade, later = by_place, times[event]
                views[view, event] = fade * pulls[event]
                all_fades += fade
                by_place *= step
            for event in range(oldest, end):
                views[view, event] /= all_fades

"""How popular and how well liked each item is, over all time and lately."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from recsys.model.compiled import Array, compiled
from recsys.model.histories import Histories
from recsys.model.scale import Scale

MEMORIES = (0.002, 0.015, 0.15)  # how far back each trend reaches, as shares of the span
SPAN_RANGE = (2_000, 200_000)  # the fitted events, but enough to mean something and few enough to be quick
REACH = 4  # in memories: an event that is further back counts for nothing
CHANCE_EVENTS = 3  # so many of the latest events may go to any one item by chance
TAKE_OFF = 10  # times an item's share of all events
STANDING = 2 + len(MEMORIES)


class Liking(NamedTuple):
    """Ratings up to `disliked` count against an item, and those from `liked` count fully for it."""

    disliked: float
    liked: float

    @classmethod
    def of(cls, scale: Scale | None) -> "Liking":
        if scale is None:
            return cls(0.0, 1.0)
        low = 1.0 if scale.low == 0.5 and scale.high >= 4 else scale.low  # half stars leave 2 a dislike
        below = scale.liked_from - low if low < scale.liked_from else 1.0
        return cls(scale.liked_from - 0.6 * below, scale.liked_from)

    def degrees(self, ratings: Tensor) -> Tensor:
        """0 at `disliked` and 1 at `liked`. An unrated event is a choice, and counts as liked."""
        return ((ratings - self.disliked) / (self.liked - self.disliked)).nan_to_num_(1.0).clamp_(-1, 1.5)

    def likes(self, ratings: Tensor) -> Tensor:
        return ~(ratings < self.liked)


class Seen(NamedTuple):
    """Events without their users."""

    items: Tensor
    ratings: Tensor
    times: Tensor

    @classmethod
    def of(cls, events: "Histories | Seen", index: Tensor | slice) -> "Seen":
        return cls(events.items[index].int(), events.ratings[index], events.times[index])

    def joined(self, other: "Seen") -> "Seen":
        return Seen(*map(torch.cat, zip(self, other, strict=True)))


@dataclass(frozen=True)
class Trends:
    """Counts for each item. They depend on the set of events alone, never on the order of their arrival.

    An event fades with the number of later events, not with the clock, so a quiet service keeps its trends.
    """

    liking: Liking
    span: int
    totals: Tensor  # float64 [2, items]: the events, and the sum of their degrees of liking
    latest: Seen  # the latest events that have a time, oldest first

    @classmethod
    def of(cls, events: Histories, items: int, liking: Liking) -> "Trends":
        """From the events that a model is fitted on."""
        span = min(max(len(events.items), SPAN_RANGE[0]), SPAN_RANGE[1])
        return cls(liking, span, torch.zeros(2, items).double(), Seen.of(events, slice(0))).plus(events)

    def plus(self, events: Histories | Seen) -> "Trends":
        """With these events too, which may come in any order and be of new items."""
        trends = self
        for first in range(0, len(events.items), 2**20):  # in parts, to bound memory
            part = Seen.of(events, slice(first, first + 2**20))
            trends = replace(trends, totals=trends._totals_with(part, 1), latest=trends._latest_with(part))
        return trends

    def minus(self, events: Histories | Seen) -> "Trends":
        """Without these events, which were added before."""
        gone = Seen.of(events, ~events.times.isnan())
        earliest = gone.times.min() if len(gone.times) else torch.inf
        first = int(torch.searchsorted(self.latest.times, earliest))
        held = Seen.of(self.latest, slice(first, None))
        kept = Seen.of(self.latest, slice(first)).joined(Seen.of(held, _not_among(held, gone)))
        return replace(self, totals=self._totals_with(events, -1), latest=kept)

    def grown(self, items: int) -> "Trends":
        """With room for this many items."""
        new = items - self.totals.shape[1]
        return replace(self, totals=F.pad(self.totals, (0, new))) if new > 0 else self

    def as_of(self, times: NDArray[np.float64]) -> Iterator[tuple["Trends", NDArray[np.int64]]]:
        """The trends of these moments, each with the positions that share it. NaN stands for now.

        They hold no event of the moment or later, and may lack the last few before it.
        """
        earlier, step = self.latest.times.numpy().searchsorted(times), int(min(MEMORIES) * self.span / 4)
        earlier = np.where(earlier < len(self.latest.times), earlier // step * step, earlier)
        for count in sorted(set(earlier.tolist())):
            yield self._rewound(count), np.flatnonzero(earlier == count)

    def clocks(self, times: NDArray[np.float64]) -> NDArray[np.float64]:
        """The time of the last event before each moment, or the moment where none is kept. NaN is now."""
        latest = self.latest.times.numpy()
        earlier = latest.searchsorted(times)
        return np.where(earlier > 0, latest[earlier - 1], times) if len(latest) else times

    def _rewound(self, earlier: int) -> "Trends":
        """As they stood after only so many of the latest events."""
        if earlier >= len(self.latest.times):
            return self
        totals = self._totals_with(Seen.of(self.latest, slice(earlier, None)), -1)
        return replace(self, totals=totals, latest=Seen.of(self.latest, slice(earlier)))

    @property
    def counts(self) -> Tensor:
        return self.totals[0]

    @cached_property
    def recent(self) -> Tensor:
        """Faded counts [memories, items].

        An item's dislikes count only as far as its other events balance them: an outcry is no trend.
        """
        events, dislikes, _ = self._faded
        return torch.minimum(events, 2 * (events - dislikes) + CHANCE_EVENTS)

    @cached_property
    def taking_off(self) -> Tensor:
        """A mask of the items whose likes, less their dislikes, have lately outgrown their usual share."""
        _, dislikes, likes = self._faded
        shares = (likes - dislikes - CHANCE_EVENTS) / (self.span * torch.tensor(MEMORIES)[:, None])
        return torch.gt(shares.amax(0), TAKE_OFF * self.counts / self.counts.sum())

    @cached_property
    def _faded(self) -> Tensor:
        """The events, the dislikes and the likes [3, memories, items]. Those at one time are equally old."""
        items, ratings, times = self.latest.items.numpy(), self.latest.ratings, self.latest.times.numpy()
        ends = np.append(np.flatnonzero(times[1:] != times[:-1]) + 1, len(times))  # of each run of one time
        ages, ties = (len(times) - ends).astype(np.float32), np.diff(ends, prepend=0)
        faded = np.zeros((3, len(MEMORIES), len(self.counts)), np.float32)
        for row, memory in enumerate(share * self.span for share in MEMORIES):
            first = np.count_nonzero(ages > REACH * memory)
            weights = np.exp(ages[first:] / -memory).repeat(ties[first:])
            # Many events at one time, as with dates, must not count for more than a memory's worth.
            weights /= max(weights.sum() / memory, 1.0)
            window = slice(len(items) - len(weights), None)
            _tally(items[window], ratings[window], weights, *self.liking, faded[:, row])
        return torch.from_numpy(faded)

    @cached_property
    def standing(self) -> Tensor:
        """The ranker's inputs [STANDING, items] that are the same for every user."""
        counts, degrees = self.totals
        better_liked = (degrees - counts * degrees.sum() / counts.sum().clamp(min=1)) / (counts + 4)
        return torch.cat([torch.stack([counts.log1p(), better_liked]).float(), self.recent.log1p()])

    def _totals_with(self, events: Histories | Seen, sign: int) -> Tensor:
        counts = events.items.bincount(minlength=len(self.counts))
        degrees = events.items.bincount(self.liking.degrees(events.ratings).double(), len(counts))
        return self.grown(len(counts)).totals + sign * torch.stack([counts.double(), degrees.double()])

    def _latest_with(self, events: Seen) -> Seen:
        # Twice what is used is kept, so that older events can take the place of deleted ones.
        room, times = int(2 * REACH * max(MEMORIES) * self.span), self.latest.times
        oldest = times[-room] if len(times) >= room else -torch.inf
        latest = self.latest.joined(Seen.of(events, events.times >= oldest))
        if (latest.times.diff() < 0).any():
            latest = Seen.of(latest, latest.times.argsort())
        if len(latest.times) > room:
            latest = Seen.of(latest, slice(int(torch.searchsorted(latest.times, latest.times[-room])), None))
        return latest


@compiled
def _tally(items: Array, ratings: Array, weights: Array, disliked: float, liked: float, sums: Array) -> None:
    """Adds each weight to its item's events, and to its dislikes or its likes, in `sums` [3, items]."""
    for event in range(len(items)):
        item, rating = items[event], ratings[event]
        sums[0, item] += weights[event]
        sums[1, item] += weights[event] * (rating <= disliked)
        sums[2, item] += weights[event] * (not rating < liked)


def _not_among(held: Seen, gone: Seen) -> Tensor:
    """The positions of `held` that are left when each of `gone` has cancelled one event equal to it."""
    items, ratings, times = held.joined(gone)
    keys = torch.zeros(len(items), dtype=torch.int64)
    for column in (times, items, ratings.nan_to_num(torch.inf)):
        distinct, codes = column.unique(return_inverse=True)
        keys = keys * len(distinct) + codes
    ours, order = keys[: len(held.items)].sort()
    theirs = keys[len(held.items) :].sort().values
    copy_number = torch.arange(len(ours)) - torch.searchsorted(ours, ours)
    copies_gone = torch.searchsorted(theirs, ours, right=True) - torch.searchsorted(theirs, ours)
    return order[copy_number >= copies_gone].sort().values

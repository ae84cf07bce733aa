"""How popular each item is, over all time and lately. The order in which events arrive plays no part."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recsys.compute.compiled import Array, compiled
from recsys.compute.histories import Histories
from recsys.data.times import YEAR_1980
from recsys.lists.feedback import Feedback

# What an event adds to its item. All but REPEATS count people, so that no one user can make an item popular.
AUDIENCE, FANS, CRITICS, REPEATS = COUNTS = range(4)
MEMORIES = (0.002, 0.015, 0.15)  # how far back each trend reaches, as shares of the span
SPAN_RANGE = (2_000, 200_000)  # the fitted events, but enough to mean something and few enough to be quick
REACH = 4  # in memories: an event that is further back counts for nothing
WINDOW = 240_000  # the latest events, from which the trends of now and of earlier moments are made
MOST_IN_A_DAY = 300  # of one user's events, so that a crawler cannot push the others out of the trends
TRENDING = 200  # items, enough to leave some after a filter
EVENTS_PER_PASS = 2**21
RISE, CHANCE = 10, 3  # an item takes off at ten times its usual share, beyond three fans that may be chance


class Votes(NamedTuple):
    """Events as popularity counts them. Bit `n` of `counts` says whether one adds to count `n`."""

    users: Array
    items: Array
    counts: Array
    times: Array

    @classmethod
    def of(cls, histories: Histories, users: Array, feedback: Feedback) -> "Votes":
        """No vote depends on a later event, so the votes before a moment are those of that moment."""
        times, owners = histories.times.numpy(), histories.owners().numpy()
        times = np.where(feedback.on_clock(times), times, np.nan)
        counted, rejections = np.ones(len(times), bool), feedback.rejections(histories)
        days, far = np.where(times > YEAR_1980, times // 86_400, times), MOST_IN_A_DAY
        counted[far:] = (days[far:] != days[:-far]) | (owners[far:] != owners[:-far])
        interested = counted & feedback.encounters(histories) & ~rejections
        audience = histories.firsts(interested)
        counts = audience.astype(np.uint8) << AUDIENCE
        counts |= histories.firsts(counted & feedback.targets(histories)).astype(np.uint8) << FANS
        counts |= histories.firsts(counted & rejections).astype(np.uint8) << CRITICS
        counts |= (interested & ~audience).astype(np.uint8) << REPEATS
        return cls(users[owners], histories.items.numpy(), counts, times).take(counts > 0)

    @classmethod
    def in_parts(
        cls, histories: Histories, feedback: Feedback, users: Array | None = None
    ) -> Iterator["Votes"]:
        """Some histories at a time, to bound memory. `users` numbers them, by default from 0."""
        parts = len(histories.items) // EVENTS_PER_PASS + 1
        for some in np.array_split(np.arange(len(histories), dtype=np.int32), parts):
            yield cls.of(
                histories if parts == 1 else histories.take(some),
                some if users is None else users[some],
                feedback,
            )

    @classmethod
    def joined(cls, *parts: "Votes") -> "Votes":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, index: Array | slice) -> "Votes":
        return Votes(*(column[index] for column in self))

    def in_order(self) -> "Votes":
        return self.take(self.times.argsort(kind="stable"))

    def latest(self, count: int) -> "Votes":
        """Of votes in order: the last so many, and any others of the same time."""
        if len(self.times) <= count:
            return self
        return self.take(slice(self.times.searchsorted(self.times[-count]), None))


class Trends(NamedTuple):
    """Of the items with recent events. Row 0 stands for all the others."""

    rows: Array  # [catalogue]
    items: Array  # [rows - 1]
    newcomers: Array  # [rows, memories]: the users who have lately met the item, faded
    surges: Array  # [rows]: for an item that is taking off, its share of the latest events; otherwise 0


@dataclass(frozen=True)
class Popularity:
    """An event fades with the number of later ones, not with the clock: a quiet service keeps its trends."""

    totals: Array  # int32 [items, COUNTS]
    ranks: Array  # [items]: breaks ties. The rows of new items would not do, as they differ between workers
    span: int
    window: int
    held: Votes
    """Every vote from `held_from` on, in order: up to twice the window, so that deletions leave enough."""
    held_from: float

    @classmethod
    def of(cls, votes: Iterable[Votes], ranks: Array, fitted: int, window: int = WINDOW) -> "Popularity":
        """From all of the votes, in parts. `fitted` is the number of events that the model was fitted on."""
        none = Votes(*(np.zeros(0, kind) for kind in (np.int32, np.int32, np.uint8, np.float64)))
        totals, span = np.zeros((len(ranks), len(COUNTS)), np.int32), int(np.clip(fitted, *SPAN_RANGE))
        found = cls(totals, ranks, span, window, none, -np.inf)
        for part in votes:
            _tally(part.items, part.counts, 1, totals)
            found = found._holding(
                Votes.joined(found.held, part.take(part.times >= found.held_from)).in_order()
            )
        return found

    def changed(self, before: Votes, after: Votes, since: float, ranks: Array) -> "Popularity":
        """With some users' votes replaced. Those before `since` seldom change, which saves sorting them."""
        totals = np.zeros((len(ranks), len(COUNTS)), np.int32)
        totals[: len(self.totals)] = self.totals
        _tally(before.items, before.counts, -1, totals)
        _tally(after.items, after.counts, 1, totals)
        earlier = (votes.take(~(votes.times >= since)) for votes in (before, after))
        if not all(np.array_equal(old, new, equal_nan=True) for old, new in zip(*earlier, strict=True)):
            since = -np.inf
        since = max(since, self.held_from)
        first = self.held.times.searchsorted(since)
        later = self.held.take(slice(first, None))
        later = Votes.joined(
            later.take(~np.isin(later.users, before.users)), after.take(after.times >= since)
        )
        held = Votes.joined(self.held.take(slice(first)), later.in_order())
        return replace(self, totals=totals, ranks=ranks)._holding(held)

    @property
    def is_short(self) -> bool:
        """Whether deletions have left less than the window, so that it must be made again from the log."""
        return self.held_from > -np.inf and len(self.held.times) < self.window

    def at(self, moments: Array) -> Iterator[tuple["Popularity", Array]]:
        """As it was at these moments, each with the positions that share it. NaN stands for now.

        It holds no event of the moment or later, and may lack the last few before it.
        """
        if np.isnan(moments).all():
            yield self, np.arange(len(moments))
            return
        recent, step = self.held.latest(self.window), int(min(MEMORIES) * self.span / 4)
        later = len(recent.times) - recent.times.searchsorted(moments)
        ends = np.maximum(len(recent.times) - (later + step - 1) // step * step, 0)
        then, reached = self, len(recent.times)
        for end in sorted(set(ends.tolist()), reverse=True):
            if end < reached:
                end_of_tie = int(recent.times.searchsorted(recent.times[end]))
                totals, gone = then.totals.copy(), recent.take(slice(end_of_tie, reached))
                _tally(gone.items, gone.counts, -1, totals)
                then, reached = replace(self, totals=totals, held=recent.take(slice(end_of_tie))), end_of_tie
            yield then, np.flatnonzero(ends == end)

    def clocks(self, moments: Array) -> Array:
        """The time of the last event before each moment, or the moment where none is held. NaN is now."""
        times = self.held.latest(self.window).times
        earlier = times.searchsorted(moments)
        return np.where(earlier > 0, times[earlier - 1], moments) if len(times) else moments

    @cached_property
    def trends(self) -> Trends:
        recent = self.held.latest(int(REACH * max(MEMORIES) * self.span))
        rows, memories = np.zeros(len(self.totals), np.int32), self.span * np.array(MEMORIES)
        rows[recent.items] = 1
        items = np.flatnonzero(rows)
        rows[items] = np.arange(1, len(items) + 1)
        newcomers, approval = np.zeros((2, len(items) + 1, len(MEMORIES)), np.float32)
        _fade(rows[recent.items], recent.counts, recent.times, memories, newcomers, approval)
        shares, fans = ((approval - CHANCE) / memories.astype(np.float32)).max(1), self.totals[:, FANS]
        shares[1:] *= shares[1:] > RISE * fans[items] / max(fans.sum(), 1)
        return Trends(rows, items, newcomers, shares.clip(min=0))

    @cached_property
    def trending(self) -> tuple[Array, Array]:
        """The items with the strongest trends, after any that are taking off, and a score for each."""
        _, items, newcomers, surges = self.trends
        scores = newcomers[1:] @ np.reciprocal(MEMORIES, dtype=np.float32) + np.float32(1e9) * surges[1:]
        best = np.lexsort((self.ranks[items], -scores))[:TRENDING]
        return items[best].astype(np.int32), scores[best]

    def _holding(self, held: Votes) -> "Popularity":
        kept = held.latest(2 * self.window)
        held_from = kept.times[0] if len(kept.times) < len(held.times) else self.held_from
        return replace(self, held=kept, held_from=float(held_from))


@compiled
def _tally(items: Array, counts: Array, sign: int, totals: Array) -> None:
    for vote in range(len(items)):
        for count in range(totals.shape[1]):
            totals[items[vote], count] += sign * (counts[vote] >> count & 1)


@compiled
def _fade(
    rows: Array, counts: Array, times: Array, memories: Array, newcomers: Array, approval: Array
) -> None:
    """Adds up the votes, newest first. Approval is fans less critics, so an outcry is no take-off."""
    met, end = np.zeros(len(newcomers), np.bool_), len(rows)
    fades, weights, steps = np.ones(len(memories)), np.zeros(len(memories), np.float32), np.exp(-1 / memories)
    while end > 0:
        first = end - 1
        while first > 0 and times[first - 1] == times[first]:
            first -= 1
        for memory in range(len(memories)):  # votes of one time share the weights of their places
            faded = fades[memory] * steps[memory] ** (end - first)
            weights[memory] = (fades[memory] - faded) / (1 - steps[memory]) / (end - first)
            fades[memory] = faded
        for vote in range(first, end):
            row, new = rows[vote], counts[vote] >> AUDIENCE & 1
            liking = (counts[vote] >> FANS & 1) - (counts[vote] >> CRITICS & 1)
            for memory in range(len(memories)):
                newcomers[row, memory] += weights[memory] * (
                    new and met[row]
                )  # one user alone makes no trend
                approval[row, memory] += weights[memory] * liking
            met[row] |= new > 0
        end = first

"""What an event says of its item, and what a log's times mean. Training decides both, once."""

from functools import cached_property
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import as_strided
from pydantic import BaseModel

from recsys.compute.compiled import Array
from recsys.compute.histories import Histories, pair_keys
from recsys.data.events import Events
from recsys.data.kinds import Kinds
from recsys.data.times import YEAR_1980
from recsys.rating.scale import Scale

Timing = Literal["none", "places", "order", "dates"]
VISIT_GAP = 1800  # seconds of silence that end a visit, as in web analytics
LEAST_SHARE = 0.01  # of the events: rarer repeats or baskets are accidents
# An event's kind as a number. The kinds of the training data follow these three, commonest first.
OTHER_GOAL, OTHER_EVIDENCE, OTHER_NEGATIVE, FIRST_NAMED = range(4)


def kind_code(kinds: Kinds, name: str) -> int:
    if name in kinds.names:
        return FIRST_NAMED + kinds.names.index(name)
    return (
        OTHER_NEGATIVE if kinds.is_negative(name) else OTHER_GOAL if kinds.is_goal(name) else OTHER_EVIDENCE
    )


class Feedback(BaseModel, frozen=True):
    timing: Timing = "none"
    """Times are `places` in each user's own history (1, 2, 3), an `order` of all events, or `dates`."""
    repeats: bool = False
    """Whether lists may hold what the user has had."""
    baskets: bool = False
    """Whether several items are chosen in one order or visit."""
    kinds: Kinds = Kinds()
    disliked: float = 0.0
    liked: float = 1.0
    """Ratings up to `disliked` speak against an item, and those from `liked` count fully for it."""

    @classmethod
    def of(cls, histories: Histories, scale: Scale | None, kinds: Kinds, repeats: bool) -> "Feedback":
        found = cls(timing=_timing(histories), repeats=repeats, kinds=kinds)
        if scale is not None:
            low = 1.0 if scale.low == 0.5 and scale.high >= 4 else scale.low  # half stars leave 2 a dislike
            below = scale.liked_from - low if low < scale.liked_from else 1.0
            bounds = {"disliked": scale.liked_from - 0.6 * below, "liked": scale.liked_from}
            found = cls(**dict(found) | bounds)
        # Ratings are given in sittings, but that makes no basket unless the data says so.
        chosen = (histories.ratings.isnan() | (histories.sessions != 0)).numpy()
        baskets = chosen.any() and (chosen & ~found.visit_starts(histories)).mean() >= LEAST_SHARE
        return cls(**dict(found) | {"baskets": bool(baskets)})

    @property
    def ordered(self) -> bool:
        return self.timing != "none"

    @property
    def has_clock(self) -> bool:
        """Whether the times of different users can be compared, as trends need."""
        return self.timing in ("order", "dates")

    def columns(self, events: Events, items: Array) -> list[Array]:
        """The events as `Histories` holds them, with these item rows. A missing column takes no memory."""
        kinds = None
        if events.kinds is not None:
            codes = np.array([kind_code(self.kinds, name) for name in events.kinds.categories], np.int16)
            kinds = codes[events.kinds.codes]
        given = events.times, events.weights, kinds, events.sessions
        absent = np.float64("nan"), np.float32(1), np.int16(OTHER_GOAL), np.int64(0)
        filled = (
            as_strided(np.array([default]), (len(events),), (0,)) if column is None else column
            for column, default in zip(given, absent, strict=True)
        )
        return [items.astype(np.int32, copy=False), events.ratings, *filled]

    def histories(self, events: Events, item_rows: Array) -> Histories:
        """One for each user of the events, and an empty one. `item_rows` has ours for each of their items."""
        return Histories.of(
            events.user_rows, self.columns(events, item_rows[events.item_rows]), len(events.users) + 1
        )

    def on_clock(self, times: Array) -> Array:
        """Which events can make a trend. Those that come after training always have a date."""
        found: Array = times > (-np.inf if self.has_clock else YEAR_1980)
        return found

    def degrees(self, events: Histories) -> Array:
        """Of liking: 0 for a low rating, 1 for a liked one or for an event without one, and up to 1.5."""
        degrees = (events.ratings.numpy() - np.float32(self.disliked)) / np.float32(
            self.liked - self.disliked
        )
        return np.where(np.isnan(degrees), np.float32(1), degrees.clip(0, 1.5))

    def strengths(self, events: Histories) -> Array:
        """How much each event speaks for its item: 1 for a click or a liked rating, 0 for a rejection."""
        strengths: Array = self.degrees(events) * np.sqrt(np.log2(1 + events.weights.numpy()))
        strengths *= ~self._negative.take(events.kinds.numpy())
        return strengths

    def rejections(self, events: Histories) -> Array:
        """Low ratings, and events of a negative kind."""
        found: Array = (events.ratings.numpy() <= self.disliked) | self._negative.take(events.kinds.numpy())
        return found

    def bans(self, histories: Histories) -> Array:
        """The rejections that still stand. A later event of a stated goal lifts any but a low rating."""
        found = self.rejections(histories)
        if self.kinds.goal is None or not found.any():
            return found
        keys = pair_keys(histories.owners().numpy(), histories.items.numpy())
        times, (rejected, pairs) = histories.times.numpy(), np.unique(keys[found], return_inverse=True)
        goals, last_goal = self.targets(histories) & np.isin(keys, rejected), np.full(len(rejected), np.nan)
        np.fmax.at(last_goal, rejected.searchsorted(keys[goals]), times[goals])
        found[found] = ~(last_goal[pairs] > times[found]) | ~np.isnan(histories.ratings.numpy()[found])
        return found

    def encounters(self, events: Histories) -> Array:
        """The events that show where a user browses. Even a low rating does; a refund or a 0 does not."""
        found: Array = (events.weights.numpy() > 0) & ~self._negative.take(events.kinds.numpy())
        return found

    def targets(self, events: Histories) -> Array:
        """The events that lists should bring about: of a goal kind, and liked if they are rated."""
        ratings = events.ratings.numpy()
        of_goal = self._goal.take(events.kinds.numpy()) & (events.weights.numpy() > 0)
        found: Array = of_goal & ~(ratings < self.liked)
        return found

    def kinds_as_evidence(self, events: Histories) -> Array:
        """An event that names no kind passes for the commonest goal, of which the ranker knows the worth."""
        kinds: Array = events.kinds.numpy()
        if not self._goal[FIRST_NAMED:].any():
            return kinds
        unnamed = (kinds == OTHER_GOAL) & events.ratings.isnan().numpy()
        return np.where(unnamed, FIRST_NAMED + self._goal[FIRST_NAMED:].argmax(), kinds)

    def visit_starts(self, histories: Histories) -> Array:
        """Which events begin an order or a visit: by their session if they have one, else by their time."""
        sessions, gaps = histories.sessions.numpy(), np.diff(histories.times.numpy())
        goes_on = gaps <= (VISIT_GAP if self.timing == "dates" else 0)
        starts = np.ones(len(sessions) + 1, bool)
        starts[1:-1] = np.where(sessions[1:] != 0, sessions[1:] != sessions[:-1], ~goes_on)
        starts[histories.starts.numpy()] = True
        return starts[:-1]

    @cached_property
    def _negative(self) -> Array:
        return np.array([False, False, True, *map(self.kinds.is_negative, self.kinds.names)])

    @cached_property
    def _goal(self) -> Array:
        return np.array([True, False, False, *map(self.kinds.is_goal, self.kinds.names)])


def _timing(histories: Histories) -> Timing:
    times, starts = histories.times.numpy(), histories.starts.numpy()
    if np.isfinite(times).sum() <= len(times) / 2 or np.nanmin(times) == np.nanmax(times):
        return "none"
    # Stored events are dated, whatever the file's times are. The earliest times show what the file had.
    if (earliest := np.nanmin(times)) > YEAR_1980 or (times > YEAR_1980).mean() > 0.5:
        return "dates"
    first_times = times[starts[:-1][np.diff(starts) > 0]]
    return "places" if (first_times == earliest).mean() > 0.5 else "order"

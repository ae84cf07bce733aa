"""What the store adds to a training, and what it takes away."""

import time
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from recsys.compute import cluster
from recsys.data.dataset import Dataset
from recsys.data.events import Events
from recsys.data.odd_ratings import check_ratings
from recsys.data.options import ReadOptions
from recsys.data.reader.table import counted
from recsys.data.side import with_changes
from recsys.data.times import MOST_AHEAD

if TYPE_CHECKING:
    from recsys.store import Erasures

ZONE_AHEAD = 14 * 3600  # seconds by which a local time, read as UTC, can be ahead of the real one


@dataclass(frozen=True)
class Stored:
    """The contents of a store at one moment. The default is that of no store."""

    events: Events | None = None
    items: list[dict[str, Any]] = field(default_factory=list)
    erasures: "Erasures | None" = None
    cursor: tuple[str, int] | None = None
    address: str | None = field(default=None, repr=False)

    @classmethod
    def read(cls, url: str, *, only_erasures: bool = False) -> "Stored":
        from recsys.store import RatingStore  # SQLAlchemy is slow to import

        def contents() -> Stored:
            with closing(RatingStore(url)) as store:
                if only_erasures:
                    return cls(erasures=store.erasures())
                whole = store.changes()
                assert whole is not None
                return cls(whole.events, whole.items, whole.erasures, whole.cursor, url)

        return cluster.from_first(contents)

    def checked(self, data: Events, reading: ReadOptions) -> "Stored":
        """Treats the stored ratings as the reader treats a file's. What is odd is judged beside the data."""
        if not self.events:
            return self
        ratings = self.events.ratings.copy()
        if not reading.ratings:
            ratings[:] = np.nan
        elif reading.unrated is not None:
            ratings[ratings == np.float32(pd.to_numeric(reading.unrated, errors="coerce"))] = np.nan
        kept = check_ratings(np.append(ratings, data.ratings), reading, "the store")[: len(ratings)]
        times = self.events.times  # a store of an earlier format may hold times from the future
        times = None if times is None else np.where(times > time.time() + MOST_AHEAD, np.nan, times)
        return replace(self, events=replace(self.events, ratings=ratings, times=times).take(kept))

    def summary(self) -> str:
        """A line to follow the data's own summary."""
        if self.events is None and not self.erasures:
            return ""
        counts = {"event": self.events, "changed item": self.items, "erased user": self.erasures}
        line = "\n  store: " + ", ".join(counted(len(found or ()), noun) for noun, found in counts.items())
        if self.events and self.events.times is not None and (undated := np.isnan(self.events.times).sum()):
            line += f"; {undated:,} without a time, or dated in the future and so taken as the oldest"
        return line

    def applied_to(self, dataset: Dataset) -> Dataset:
        """The data without what was erased, and with the stored events and changes to the catalogue."""
        events, users, items = self.without_erased(dataset.events), dataset.users, dataset.items
        if self.events:
            new = self.events.take(~self.events.is_in(events))  # an export may hold what was also posted
            events = Events.joined([events, new]).with_latest_ratings()
        if users and self.erasures:
            users = users.take(np.isnan(self.erasures.times(users.ids.ids))) or None
        if self.items:
            items = with_changes(items, self.items)
        return replace(dataset, events=events, users=users, items=items)

    def without_erased(self, events: Events) -> Events:
        """Of an erased user's rows, only those that are surely later than the erasure stay."""
        if not self.erasures:
            return events
        erased_at = self.erasures.times(events.users.ids)
        kept = np.isnan(erased_at)[events.user_rows]
        if events.times is not None:
            theirs = np.flatnonzero(~kept)
            times, erased = events.times[theirs], erased_at[events.user_rows[theirs]]
            kept[theirs] = (times > erased + ZONE_AHEAD) & (times <= time.time())  # the future is no date
        return events if kept.all() else events.take(kept).compact()

"""Which of the lists that were shown were followed by an event on one of their items."""

from itertools import chain

import numpy as np
import pandas as pd

from recsys.compute.compiled import Array
from recsys.lists.feedback import Feedback
from recsys.store import Changes

DAY = 86_400
MOST_KINDS = 20  # clients name the kinds, so only the commonest get a rate of their own


def outcomes(lists: pd.DataFrame, stored: Changes, feedback: Feedback) -> tuple[Array, pd.DataFrame]:
    """For each list, whether an event of a goal kind followed it within a day; and a column for each kind."""
    events, entries = _events(stored), _entries(lists, stored)
    events = events[events["pair"].isin(entries["pair"])].sort_values("time")
    entries = entries[entries["pair"].isin(events["pair"])].sort_values("time")

    def followed_by(some: pd.DataFrame) -> Array:
        found = pd.merge_asof(entries, some, on="time", by="pair", direction="forward", tolerance=DAY)
        return np.isin(np.arange(len(lists)), found["list"][found["kind"].notna()])

    kinds = events["kind"].value_counts().index
    of_goal = events["kind"].isin([kind for kind in kinds if feedback.kinds.is_goal(kind)])
    is_rated = events["rating"].notna()
    wanted = (of_goal & ~is_rated) | (events["rating"] > feedback.disliked)
    names = events["kind"].mask(events["kind"] == "", np.where(is_rated, "rating", "event"))
    by_kind = {name: followed_by(events[names == name]) for name in names.value_counts().index[:MOST_KINDS]}
    return followed_by(events[wanted]), pd.DataFrame(by_kind, index=lists.index)


def _events(stored: Changes) -> pd.DataFrame:
    events = stored.events
    times = np.full(len(events), np.nan) if events.times is None else events.times
    # A time in whole seconds stands for any moment of that second before the event was written.
    times = np.where(times % 1 == 0, np.minimum(times + 0.999, stored.revisions / 1e6).clip(times), times)
    columns = {
        "pair": _pairs(events.user_rows, events.item_rows),
        "time": times,
        "rating": events.ratings,
        "kind": pd.Series("" if events.kinds is None else events.kinds, range(len(events)), "str"),
    }
    return pd.DataFrame(columns).dropna(subset="time")


def _entries(lists: pd.DataFrame, stored: Changes) -> pd.DataFrame:
    """A row for each listed item, of the users who have events."""
    users = stored.events.users.rows(lists["user_id"].fillna("").tolist())
    active = np.flatnonzero(users < len(stored.events.users))
    item_ids = lists["item_ids"].iloc[active]
    owners = active.repeat([len(ids) for ids in item_ids])
    items = stored.events.items.rows(list(chain.from_iterable(item_ids)))
    times = lists["time"].to_numpy()[owners]
    return pd.DataFrame({"pair": _pairs(users[owners], items), "time": times, "list": owners})


def _pairs(users: Array, items: Array) -> Array:
    pairs: Array = users.astype(np.int64) << 32 | items
    return pairs

"""A user as a request describes them, and all that is known of them."""

import time
from dataclasses import replace

import numpy as np
import pandas as pd

from recsys.answers.requests import ItemEvent, ItemRating, OwnEvents
from recsys.data.events import Events, as_typed, replaced_ratings
from recsys.data.kinds import canonical_kind
from recsys.errors import about
from recsys.lists.feedback import kind_code
from recsys.state.log import ENTRY, FITTED, GIVEN, User, unpack
from recsys.state.snapshot import Snapshot


def user_of(snapshot: Snapshot, user_id: str | None, own: OwnEvents) -> User:
    """The user, with the request's own ratings and events after their history."""
    user = snapshot.log.user(user_id)
    if not own.own_size:
        return user if own.ratings is None and own.events is None else replace(user, unknown_items=[])
    ratings, events, kinds = own.ratings or [], own.events or [], snapshot.model.feedback.kinds
    given: list[ItemRating | ItemEvent] = [*ratings, *events]
    new, now = np.zeros(own.own_size, ENTRY), time.time()
    ids = [each.item_id for each in given]
    new["item"], new["revision"] = snapshot.catalogue.rows(ids), GIVEN
    new["time"] = [np.nan if each.time is None else min(each.time, now) for each in given]
    new["rating"] = [each.rating for each in ratings] + [np.nan] * len(events)
    new["weight"] = [1] * len(ratings) + [each.weight for each in events]
    new["kind"][len(ratings) :] = [kind_code(kinds, canonical_kind(each.kind)) for each in events]
    with about("ratings"):
        snapshot.check_ratings(new["rating"])
    unknown = unknown_items(snapshot, ids)
    return replace(user, known=True, changed=True, given=new.tobytes(), unknown_items=unknown, taste=None)


def unknown_items(snapshot: Snapshot, item_ids: list[str]) -> list[str]:
    """Those that are neither in the training data nor in the catalogue."""
    ids, catalogue = list(dict.fromkeys(item_ids)), snapshot.catalogue
    return [ids[at] for at in np.flatnonzero(~catalogue.described[catalogue.rows(ids)])]


def user_ids(snapshot: Snapshot) -> list[str]:
    """The fitted users, then those whose every event was held out, then those who have come since."""
    model, log = snapshot.model, snapshot.log
    before = model.users.extended(model.held_out_items[0]).ids.to_pylist()
    return list(dict.fromkeys([*(id for id in before if id not in log.erased), *log.later_users()]))


def history(snapshot: Snapshot, user_id: str, *, only_stored: bool = False) -> pd.DataFrame:
    """A row for each rating, and for each item's other events of each kind, oldest first."""
    model, log = snapshot.model, snapshot.log
    stored, _ = snapshot.later_events([user_id])
    parts = [_frame(stored, "stored")]
    if not only_stored:
        # An event that is both in the store and in the training data happened once.
        _, entries = unpack([log.later(user_id)])
        parts[0].loc[entries["use"] == FITTED, "count"] = 0
        if (test := model.held_out) is not None and user_id not in log.erased:
            tested = test.take(test.user_rows == test.users.row(user_id))
            parts.insert(0, _frame(tested.take(~tested.is_in(stored)), "held_out"))
        parts.insert(0, _frame(model.events(np.array([log.user(user_id).row])), "fitted"))
    events = pd.concat(parts, ignore_index=True)
    items, _ = pd.factorize(events["item_id"])
    events = events[~replaced_ratings(items, events["rating"].to_numpy(), events["time"].to_numpy())]
    events = events.sort_values("time", na_position="first", kind="stable")
    keys = ["item_id", "kind", "rating"]
    events["count"] = events.groupby(keys, dropna=False)["count"].transform("sum").clip(lower=1)
    events = events.drop_duplicates(keys, keep="last", ignore_index=True)
    if snapshot.catalogue.has_titles:
        titles = snapshot.catalogue.describe(snapshot.catalogue.rows(events["item_id"].tolist()))["title"]
        events.insert(1, "title", pd.Series(titles, dtype="str"))
    has_kinds = model.feedback.kinds.names or events["kind"].notna().any()
    return events if has_kinds else events.drop(columns="kind")


def _frame(events: Events, source: str) -> pd.DataFrame:
    kinds = [None] * len(events) if events.kinds is None else [kind or None for kind in events.kinds]
    return pd.DataFrame(
        {
            "item_id": pd.array(events.items.labels(events.item_rows), "str"),
            "rating": as_typed(events.ratings),
            "time": np.full(len(events), np.nan) if events.times is None else events.times,
            "source": pd.array([source] * len(events), "str"),
            "kind": pd.array(kinds, "str"),
            "count": np.ones(len(events), int),
        }
    )

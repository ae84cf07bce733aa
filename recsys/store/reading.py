"""What a store holds, or what has changed in it, as columns."""

import json
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from recsys.data.events import Events
from recsys.data.ids import Vocabulary
from recsys.data.kinds import as_kinds
from recsys.store.connection import FLOAT, INTEGER, TEXT, StoreError, Transaction
from recsys.store.erasures import Erasures
from recsys.store.schema import DAY_US, FORMAT_VERSION, ITEM_FIELDS, Bounds, now_us, scale_name

_PARTS = 32  # so that the text of only a few of the events is in memory at once
_EVENT_COLUMNS = {
    **dict.fromkeys(["position", "revision", "user_number", "session"], INTEGER),
    **dict.fromkeys(["rating", "time_us", "weight"], FLOAT),
    **dict.fromkeys(["item_id", "kind"], TEXT),
}
# Format 2 has no positions. Its events are read in parts by their users.
_FORMAT_2_EVENTS = (
    "(SELECT *, user_number AS position, 0 AS session, CAST(NULL AS TEXT) AS kind FROM recsys_events)"
)


class Cursor(NamedTuple):
    """A place in one store's history. A store of format 1 has no name: it is ""."""

    store: str
    revision: int


@dataclass(frozen=True)
class Changes:
    """To be applied once, in this order: erasures, deletions, items, events."""

    cursor: Cursor
    complete: bool
    """Whether this is all that the store holds, so that it replaces whatever was read before."""
    events: Events
    """In the order of the log."""
    revisions: NDArray[np.int64]
    """Of each event: when it was written, in microseconds, or a small count if that was before format 3."""
    items: list[dict[str, Any]]
    erasures: Erasures
    deletions: list[tuple[str, int | None]] = field(default_factory=list)
    """A user's id, and the digest of an item's, or None for all items."""


@dataclass(frozen=True)
class Reader:
    """The store at one moment. The fields after the transaction are the row of recsys_store."""

    transaction: Transaction
    format_version: int
    revision: int
    digest_key: str = ""
    next_position: int = 0
    created_us: int | None = None

    @property
    def cursor(self) -> Cursor:
        # Not keyed as ids are digested, so that no id has this for its digest.
        name = blake2b(self.digest_key.encode(), digest_size=8).hexdigest()
        return Cursor(name if self.digest_key else "", self.revision)

    def position_after(self, cursor: Cursor) -> int | None:
        """Where the log went on after `cursor`, or None if that is not in this store's recent past."""
        if self.format_version < FORMAT_VERSION or cursor.store != self.cursor.store:
            return None
        query = f"SELECT next_position FROM recsys_revisions WHERE revision = {cursor.revision}"
        return self.transaction.execute(query).scalar()

    def deleted_since(self, cursor: Cursor) -> bool:
        query = f"SELECT count(deleted_user) FROM recsys_revisions WHERE revision > {cursor.revision}"
        return bool(self.transaction.execute(query).scalar())

    def changes(self, since: Cursor) -> Changes:
        positions = range(self.position_after(since) or 0, self.next_position)
        writers = f"SELECT user_number FROM recsys_events WHERE {_within(positions)}"
        events, revisions = self._events([self.part(positions)], f"user_number IN ({writers})")
        recent = f"revision BETWEEN {since.revision + 1} AND {self.revision}"
        deleted = self.transaction.execute(
            "SELECT user_id, deleted_item FROM recsys_revisions JOIN recsys_users "
            f"ON user_number = deleted_user WHERE {recent} AND user_id IS NOT NULL ORDER BY revision"
        )
        deletions = [(user, item) for user, item in deleted]
        items, erasures = self.items(recent), self.erasures(recent)
        return Changes(self.cursor, False, events, revisions, items, erasures, deletions)

    def everything(self, parts: list[pa.Table]) -> Changes:
        """`parts` are those of the whole log."""
        if self.format_version == 1:
            events = self.format_1_ratings()
            revisions = np.zeros(len(events), np.int64)
        else:
            events, revisions = self._events(parts, "user_id IS NOT NULL")
        return Changes(self.cursor, True, events, revisions, self.items(), self.erasures())

    def ranges(self) -> list[range]:
        """The log's positions, in parts."""
        if self.format_version == 1:
            return []
        query = f"SELECT coalesce(max(position), -1) FROM {self._log}"
        end = self.transaction.execute(query).scalar_one() + 1
        bounds = np.unique(np.linspace(0, end, _PARTS + 1).astype(int)).tolist()
        return [range(*pair) for pair in pairwise(bounds)] or [range(0)]

    def part(self, positions: range) -> pa.Table:
        """The events at these positions, in order. The database's own order is not to be relied on."""
        rows = self.transaction.table(_EVENT_COLUMNS, f"{self._log} WHERE {_within(positions)}")
        revisions, times = np.asarray(rows["revision"]), np.asarray(rows["time_us"])
        if self.created_us is not None:  # A migrated event was written by then, and may have any time.
            times = np.where(times > np.maximum(revisions, self.created_us) + DAY_US, np.nan, times)
        weights = np.nan_to_num(np.asarray(rows["weight"]), nan=1)
        columns = {
            **{name: rows[name] for name in ("revision", "user_number", "session")},
            **{name: rows[name].fill_null("").dictionary_encode() for name in ("item_id", "kind")},
            "rating": np.asarray(rows["rating"], np.float32),
            "time": times / 1e6,
            "weight": np.minimum(weights, np.finfo(np.float32).max).astype(np.float32),  # format 2 added them
        }
        return pa.table(columns).take(np.argsort(np.asarray(rows["position"]), kind="stable"))

    def format_1_ratings(self) -> Events:
        rows = self.transaction.table({"user_id": TEXT, "item_id": TEXT, "rating": FLOAT}, "recsys_ratings")
        return Events.from_table(rows.sort_by([("user_id", "ascending"), ("item_id", "ascending")]))

    def items(self, condition: str = "TRUE") -> list[dict[str, Any]]:
        if self.format_version == 1:
            return []
        # Format 2 did not note when `available` was stated, so the latest possible time stands for it.
        stated = str(now_us()) if self.created_us is None else f"coalesce(available_us, {self.created_us})"
        columns = dict.fromkeys(["item_id", *ITEM_FIELDS], TEXT) | {stated: INTEGER}
        rows, found = self.transaction.table(columns, f"recsys_items WHERE {condition}"), []
        for row in rows.sort_by("item_id").to_pylist():
            item = {name: json.loads(row[name]) for name in ITEM_FIELDS if row[name]}
            if "available" in item:
                item["available_at"] = row[stated] / 1e6
            found.append({"item_id": row["item_id"]} | item)
        return found

    def erasures(self, condition: str = "TRUE") -> Erasures:
        if self.format_version == 1:
            return Erasures()
        rows = self.transaction.execute(f"SELECT digest, time_us FROM recsys_erasures WHERE {condition}")
        return Erasures(self.digest_key, {digest: time_us / 1e6 for digest, time_us in rows})

    def count_of_other_scales(self, scale: Bounds) -> int:
        query = """
            SELECT count(*) FROM recsys_events AS old WHERE scale <> :name AND rating BETWEEN :low AND :high
            AND NOT EXISTS (
                SELECT 1 FROM recsys_events WHERE user_number = old.user_number AND item_id = old.item_id
                AND rating IS NOT NULL AND revision > old.revision)"""
        values = {"name": scale_name(scale), "low": scale[0], "high": scale[1]}
        return 0 if self.format_version == 1 else int(self.transaction.execute(query, **values).scalar_one())

    @property
    def _log(self) -> str:
        return f"{_FORMAT_2_EVENTS} AS events" if self.format_version == 2 else "recsys_events"

    def _events(self, parts: list[pa.Table], of_users: str) -> tuple[Events, NDArray[np.int64]]:
        """The events of these parts, and their revisions."""
        rows = pa.concat_tables(parts)
        named = self.transaction.table(
            {"user_id": TEXT, "user_number": INTEGER}, f"recsys_users WHERE {of_users}"
        )
        found = pd.Index(np.asarray(named["user_number"])).get_indexer(np.asarray(rows["user_number"]))
        if (found < 0).any():
            raise StoreError("The ratings store is damaged, or is being restored: some events have no user.")
        users, user_rows = Vocabulary.encode(named["user_id"])
        items, item_rows = Vocabulary.encode(rows["item_id"])
        ratings, times, weights, sessions, revisions = (
            np.require(rows[name], requirements="W")
            for name in ("rating", "time", "weight", "session", "revision")
        )
        kinds = as_kinds(rows["kind"])
        events = Events(
            users,
            items,
            user_rows[found],
            item_rows,
            ratings,
            times=None if np.isnan(times).all() else times,
            weights=None if (weights == 1).all() else weights,
            kinds=None if (kinds == "").all() else kinds,
            sessions=sessions if sessions.any() else None,
        ).compact()
        if self.format_version == 2:
            order = np.lexsort((events.item_rows, events.user_rows, revisions))
            return events.take(order), revisions[order]
        return events, revisions


def _within(positions: range) -> str:
    return f"position >= {positions.start} AND position < {positions.stop}"

"""What each write does to the tables. Each is harmless to repeat."""

import json
import secrets
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, JsonValue, ValidationError

from recsys.data.events import Events, as_typed
from recsys.data.side import changed_items
from recsys.errors import RecsysError
from recsys.store.connection import Transaction
from recsys.store.erasures import digests
from recsys.store.reading import Reader
from recsys.store.schema import FORMAT_VERSION, ITEM_FIELDS, Bounds, scale_name

# A reader that falls further behind than this reads the whole store again.
KEPT_REVISIONS = 100_000
_FURTHEST_SECONDS = 2**63 // 10**6 - 1
_USER_NUMBER = "(SELECT user_number FROM recsys_users WHERE digest = given.digest)"


@dataclass(frozen=True)
class Writer:
    """One revision in the making. It is the only writer until its transaction ends."""

    transaction: Transaction
    revision: int
    key: str

    def log_revision(self) -> None:
        token, oldest = secrets.randbits(63), self.revision - KEPT_REVISIONS
        self.transaction.execute(
            f"INSERT INTO recsys_revisions VALUES ({self.revision}, {token}, NULL, NULL)"
        )
        self.transaction.execute(f"DELETE FROM recsys_revisions WHERE revision = {oldest}")

    def put_events(self, events: Events, scale: Bounds | None = None, stamp: bool = True) -> None:
        """`events` has each pair once. With `stamp`, those without a time get the present one."""
        user_digests = digests(self.key, events.users.ids.to_pylist())
        self.transaction.execute_over(
            {"digest": user_digests, "user_id": events.users.ids},
            "INSERT INTO recsys_users (digest, user_id) SELECT digest, user_id FROM {given} "
            f"WHERE {_USER_NUMBER} IS NULL",
        )
        now = time.time_ns() // 1000 if stamp else "NULL"
        accepted_on = "NULL" if scale is None else f"'{scale_name(scale)}'"
        timed = f"excluded.time_us <> {now}"
        # A rating replaces an unrated event, and any rating but a later one. Without a time, it must differ.
        rated = f"""
            SET rating = excluded.rating, time_us = excluded.time_us, revision = excluded.revision,
                scale = excluded.scale,
                weight = CASE WHEN excluded.weight > held.weight THEN excluded.weight ELSE held.weight END
            WHERE held.rating IS NULL OR CASE
                WHEN {timed} THEN held.time_us IS NULL OR excluded.time_us >= held.time_us
                ELSE excluded.rating <> held.rating OR excluded.scale <> held.scale END"""
        # Only a later time of the client's shows that an unrated event is a new one, and not sent again.
        later = f"({timed} AND excluded.time_us > held.time_us)"
        unrated = f"""
            SET weight = excluded.weight + CASE WHEN {later} THEN held.weight ELSE 0 END,
                time_us = CASE WHEN {later} THEN excluded.time_us ELSE held.time_us END,
                revision = excluded.revision
            WHERE held.rating IS NULL AND ({later} OR excluded.weight > held.weight)"""
        for chosen, update in (events.rated, rated), (~events.rated, unrated):
            if not chosen.any():
                continue
            part = events.take(chosen)
            times = np.full(len(part), np.nan) if part.times is None else part.times
            columns = {
                "digest": user_digests[part.user_rows],
                "item_id": part.items.labels(part.item_rows),
                "rating": as_typed(part.ratings),
                "time_us": pa.array(np.round(times * 1e6), from_pandas=True).cast(pa.int64()),
                "weight": np.ones(len(part)) if part.weights is None else as_typed(part.weights),
            }
            self.transaction.execute_over(
                columns,
                f"""INSERT INTO recsys_events AS held
                SELECT {_USER_NUMBER}, item_id, rating, {accepted_on}, coalesce(time_us, {now}), weight,
                    {self.revision}
                FROM {{given}} WHERE TRUE ON CONFLICT (user_number, item_id) DO UPDATE {update}""",
            )

    def put_items(self, items: Mapping[str, Mapping[str, Any]]) -> None:
        # Marking the rows that exist lets one query fetch them, however many they are.
        self.transaction.execute_over(
            {"item_id": list(items)},
            f"UPDATE recsys_items SET revision = {self.revision} WHERE item_id IN (SELECT * FROM {{given}})",
        )
        marked = Reader(self.transaction, FORMAT_VERSION, self.revision).items(f"revision = {self.revision}")
        held = {item["item_id"]: item for item in marked}
        whole = changed_items(held, items.values()).values()
        fields = {name: [json.dumps(i[name]) if name in i else None for i in whole] for name in ITEM_FIELDS}
        assignments = ", ".join(f"{name} = excluded.{name}" for name in ITEM_FIELDS)
        self.transaction.execute_over(
            {"item_id": list(items), **fields},
            f"INSERT INTO recsys_items SELECT given.*, {self.revision} FROM {{given}} WHERE TRUE "
            f"ON CONFLICT (item_id) DO UPDATE SET {assignments}",
        )

    def delete(self, user_id: str, item_id: str | None) -> int:
        find = f"SELECT user_number FROM recsys_users WHERE digest = {self._digest(user_id)}"
        if (user := self.transaction.execute(find).scalar()) is None:
            return 0
        item = "NULL" if item_id is None else self._digest(item_id)
        self.transaction.execute(
            f"UPDATE recsys_revisions SET deleted_user = {user}, deleted_item = {item} "
            f"WHERE revision = {self.revision}"
        )
        delete = f"DELETE FROM recsys_events WHERE user_number = {user}"
        if item_id is None:
            return self.transaction.execute(delete).rowcount
        return self.transaction.execute(f"{delete} AND item_id = :item", item=item_id).rowcount

    def forget(self, user_id: str) -> int:
        deleted, digest = self.delete(user_id, None), self._digest(user_id)
        self.transaction.execute(
            f"UPDATE recsys_users SET digest = NULL, user_id = NULL WHERE digest = {digest}"
        )
        self.transaction.execute(
            f"INSERT INTO recsys_erasures VALUES ({digest}, {time.time_ns() // 1000}, {self.revision}) "
            "ON CONFLICT (digest) DO UPDATE SET time_us = excluded.time_us, revision = excluded.revision"
        )
        return deleted

    def _digest(self, id: str) -> int:
        return int(digests(self.key, [id])[0])


def checked_events(events: Events) -> Events:
    """One event for each pair, if the store can hold them all."""
    if "" in (*events.users.ids.to_pylist(), *events.items.ids.to_pylist()):
        raise RecsysError("An id must not be empty.")
    if np.isinf(events.ratings).any():
        raise RecsysError("A rating must be a finite number.")
    if events.times is not None and (np.abs(events.times) > _FURTHEST_SECONDS).any():
        raise RecsysError("A time must be within 290,000 years of 1970.")
    if events.weights is not None and not (np.isfinite(events.weights) & (events.weights >= 0)).all():
        raise RecsysError("A weight must be a finite number, and not negative.")
    return events.without_repeats().compact()


def checked_items(items: Iterable[Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """Each item's given fields. A model will be given these, so nothing else may get in."""
    try:
        return changed_items({}, (_Item.model_validate(item).model_dump() for item in items))
    except ValidationError as error:
        fault = error.errors()[0]
        field = ".".join(map(str, fault["loc"][:2]))
        raise RecsysError(f"An item's {field} is refused: {fault['msg']}.") from None


class _Item(BaseModel, extra="forbid", allow_inf_nan=False):
    item_id: Any
    title: str | None = None
    tags: list[str] | None = None
    features: dict[str, JsonValue] | None = None
    available: bool | None = None

"""What each write does to the tables. Each is harmless to repeat."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.util import hash_array

from recsys.data.events import NO_SESSION, Events, as_typed, id_hashes, numbered_copies
from recsys.data.kinds import as_kinds
from recsys.data.side.changes import changed_items, check_changes
from recsys.errors import RecsysError
from recsys.store.connection import INTEGER
from recsys.store.erasures import digests
from recsys.store.reading import Reader
from recsys.store.schema import DAY_US, ITEM_FIELDS, Bounds, now_us, scale_name

# A reader that falls further behind than this reads the whole store again.
KEPT_REVISIONS_US = 3600 * 10**6


class Writer:
    """One revision in the making. It is the only writer until its transaction ends."""

    def __init__(self, before: Reader, event_count: int = 0) -> None:
        self.before, self.transaction = before, before.transaction
        self.revision = max(before.revision + 1, now_us())
        end, oldest = before.next_position + event_count, before.revision - KEPT_REVISIONS_US
        self.transaction.execute(f"UPDATE recsys_store SET revision = {self.revision}, next_position = {end}")
        self.transaction.execute(f"INSERT INTO recsys_revisions VALUES ({self.revision}, {end}, NULL, NULL)")
        self.transaction.execute(f"DELETE FROM recsys_revisions WHERE revision < {oldest}")

    def put_events(self, rows: pa.Table, scale: Bounds | None = None) -> None:
        """Appends those of `event_rows` that are no retries."""
        users = rows["user_id"].combine_chunks()
        user_digests = digests(self.before.digest_key, users.dictionary.to_pylist())
        self.transaction.execute_over(
            {"digest": user_digests, "user_id": users.dictionary},
            "INSERT INTO recsys_users (digest, user_id) SELECT digest, user_id FROM {given} "
            "WHERE (SELECT 1 FROM recsys_users WHERE digest = given.digest) IS NULL",
        )
        columns = rows.drop_columns(["user_id", "last_rating"])
        columns = columns.append_column("digest", pa.array(user_digests).take(users.indices))
        accepted_on = "NULL" if scale is None else f"'{scale_name(scale)}'"
        append = f"""
            INSERT INTO recsys_events
            SELECT {self.before.next_position} + place, {self.revision}, user_number, item_id, rating,
                {accepted_on},
                CASE WHEN time_us <= {self.revision} THEN time_us ELSE {self.revision} + place END,
                nullif(weight, 1), nullif(kind, ''), session, fingerprint
            FROM {{given}} CROSS JOIN recsys_users AS users WHERE users.digest = given.digest"""
        pair = "user_number = users.user_number AND item_id = given.item_id"
        of_pair = f"FROM recsys_events {self.transaction.indexed_by('recsys_retries')} WHERE {pair}"
        same = f"""fingerprint = given.fingerprint
            AND (given.time_us IS NOT NULL OR revision > {self.revision - DAY_US})"""
        same_in_format_2 = """fingerprint IS NULL AND time_us = given.time_us
            AND (rating = given.rating OR coalesce(rating, given.rating) IS NULL)"""
        # As NOT EXISTS, PostgreSQL may join on the pair alone, which is quadratic in a pair's events.
        not_held = f"""(SELECT 1 {of_pair} AND {same} LIMIT 1) IS NULL
            AND (SELECT 1 {of_pair} AND {same_in_format_2} LIMIT 1) IS NULL"""
        # The write's last rating of a pair must end up as the last in the log, so only that one can match it.
        not_latest = f"""(
            SELECT ({same} OR {same_in_format_2}) AND coalesce(scale = {accepted_on}, TRUE)
            FROM recsys_events {self.transaction.indexed_by("recsys_ratings_of_pairs")}
            WHERE {pair} AND rating IS NOT NULL ORDER BY revision DESC, position DESC LIMIT 1) IS NOT TRUE"""
        last_rating = np.asarray(rows["last_rating"])
        for chosen, is_new in (~last_rating, not_held), (last_rating, not_latest):
            part = columns.filter(chosen)
            given = {name: part[name] for name in part.column_names}
            self.transaction.execute_over(given, f"{append} AND {is_new}")

    def put_items(self, items: Mapping[str, Mapping[str, Any]]) -> None:
        # Marking the rows that exist lets one query fetch them, however many they are.
        self.transaction.execute_over(
            {"item_id": list(items)},
            f"UPDATE recsys_items SET revision = {self.revision} WHERE item_id IN (SELECT * FROM {{given}})",
        )
        held = {item["item_id"]: item for item in self.before.items(f"revision = {self.revision}")}
        whole = changed_items(held, items.values()).values()
        fields = {name: [json.dumps(i[name]) if name in i else None for i in whole] for name in ITEM_FIELDS}
        stated = pa.array([self.revision if "available" in i else None for i in items.values()], INTEGER)
        assignments = ", ".join(f"{name} = excluded.{name}" for name in ITEM_FIELDS)
        self.transaction.execute_over(
            {"item_id": list(items), **fields, "available_us": stated},
            f"""INSERT INTO recsys_items AS held
            SELECT item_id, {", ".join(ITEM_FIELDS)}, {self.revision}, available_us FROM {{given}} WHERE TRUE
            ON CONFLICT (item_id) DO UPDATE
            SET {assignments}, available_us = coalesce(excluded.available_us, held.available_us)""",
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
        self.transaction.execute(f"DELETE FROM recsys_lists WHERE digest = {digest}")  # whatever their times
        self._erase(digest, self.revision)
        return deleted

    def restore_erasures(self, by_digest: Mapping[int, float]) -> int:
        for digest, time in by_digest.items():
            self._erase(digest, round(time * 1e6))
        # A reader takes an erasure for the loss of all that it has of the user, but later events stay here.
        self.transaction.execute(f"DELETE FROM recsys_revisions WHERE revision < {self.revision}")
        return len(by_digest)

    def _erase(self, digest: int, time_us: int) -> None:
        """Removes what was written of a user up to this time, and their id unless they came back."""
        user = f"SELECT user_number FROM recsys_users WHERE digest = {digest}"
        theirs = f"recsys_events WHERE user_number = ({user})"
        for statement in (
            f"DELETE FROM {theirs} AND revision <= {time_us}",
            f"DELETE FROM recsys_lists WHERE digest = {digest} AND time_us <= {time_us}",
            "UPDATE recsys_users SET digest = NULL, user_id = NULL "
            f"WHERE digest = {digest} AND NOT EXISTS (SELECT 1 FROM {theirs})",
            f"INSERT INTO recsys_erasures VALUES ({digest}, {time_us}, {self.revision}) "
            "ON CONFLICT (digest) DO UPDATE SET time_us = excluded.time_us, revision = excluded.revision",
        ):
            self.transaction.execute(statement)

    def _digest(self, id: str) -> int:
        return int(digests(self.before.digest_key, [id])[0])


def event_rows(events: Events) -> pa.Table:
    """The events, if the store can hold them all. Other writers need not wait for this work."""
    events, count = events.compact(), len(events)
    weights = np.ones(count, np.float32) if events.weights is None else events.weights
    if "" in (*events.users.ids.to_pylist(), *events.items.ids.to_pylist()):
        raise RecsysError("An id must not be empty.")
    if np.isinf(events.ratings).any():
        raise RecsysError("A rating must be a finite number.")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise RecsysError("A weight must be a finite number, and not negative.")
    times = microseconds(np.full(count, np.nan) if events.times is None else events.times)
    kinds = as_kinds([""] * count) if events.kinds is None else events.kinds
    sessions = np.full(count, NO_SESSION) if events.sessions is None else events.sessions
    pairs = hash_array(id_hashes(events.users)[events.user_rows]) + id_hashes(events.items)[events.item_rows]

    # Fingerprints are stored, so a change to them makes every earlier write look new.
    fingerprints = pairs
    numbers = (np.nan_to_num(values, nan=np.inf) for values in (np.asarray(times, float), events.ratings))
    for part in kinds, sessions, weights, *numbers:
        fingerprints = hash_array(fingerprints) + hash_array(part)
    last_rating = events.rated
    last_rating[events.rated] = ~pd.Series(pairs[events.rated]).duplicated(keep="last")
    columns = {
        "place": np.arange(count),
        "user_id": pa.DictionaryArray.from_arrays(events.user_rows, events.users.ids),
        "item_id": events.items.labels(events.item_rows),
        "rating": pa.array(as_typed(events.ratings), from_pandas=True),
        "time_us": times,
        "weight": as_typed(weights),
        "kind": pa.array(kinds).dictionary_decode(),
        "session": sessions,
        "fingerprint": numbered_copies(fingerprints).view(np.int64),
        "last_rating": last_rating,
    }
    return pa.table(columns)


def microseconds(seconds: Any) -> pa.Array:
    """Times that the store can hold. NaN becomes null."""
    times = np.round(np.asarray(seconds, float) * 1e6)
    if (times > now_us() + DAY_US).any():
        raise RecsysError("A time must not be more than a day ahead of the server's clock.")
    if (times <= -(2.0**63)).any():
        raise RecsysError("A time must be within 290,000 years of 1970.")
    return pa.array(times, from_pandas=True).cast(INTEGER)


def checked_items(items: Iterable[Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """Each item's given fields. A model will be given these, so nothing else may get in."""
    check_changes(changes := list(items))
    merged = changed_items({}, changes)
    try:
        json.dumps(merged, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise RecsysError(f"An item's fields must be JSON values: {error}.") from None
    return merged

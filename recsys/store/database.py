"""The store: a log of events, changes to the catalogue, erasures, and the lists that were shown.

Writes take turns, and each has a revision: its time in microseconds, or one more than the last if that is
later. Revisions therefore become visible in order, and never come again after a restore from a backup.
"""

import logging
import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from time import monotonic, sleep
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import sqlalchemy as sa

from recsys.data.events import Events
from recsys.data.ids import Id, canonical_id
from recsys.errors import RecsysError
from recsys.store.connection import BusyError, Database, MissingError, StoreError, Transaction
from recsys.store.erasures import Erasures
from recsys.store.lists import ShownList, drop_expired_lists, read_lists, write_lists
from recsys.store.migration import create_tables, migrate
from recsys.store.reading import Changes, Cursor, Reader
from recsys.store.schema import FORMAT_VERSION, Bounds
from recsys.store.writing import Writer, checked_items, event_rows

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

STALLED_SECONDS = 30  # On a busy machine, one healthy write can take many seconds.
_PROBE_BYTES = 2**20
_LONGEST_MIGRATION_SECONDS = 1800
_READING_THREADS = 4


class RatingStore:
    """Each write is one transaction, on disk when it returns."""

    def __init__(self, url: str | os.PathLike[str]) -> None:
        """`url` is a SQLite file's path, or a `sqlite:///` or `postgresql://` URL. Nothing connects yet."""
        self._database = Database(os.fspath(url))
        self.name = self._database.name

    def create(self) -> None:
        """Makes the tables unless they are there, and migrates those of an earlier format."""
        self._database.create_file()
        deadline = monotonic() + _LONGEST_MIGRATION_SECONDS
        while True:
            try:
                return self._create()
            except BusyError:  # Another process is doing the same.
                if monotonic() > deadline:
                    raise
                sleep(0.05)

    def put(self, ratings: Mapping[tuple[Id, Id], float]) -> None:
        """Stores every (user, item) -> rating, or none."""
        values = pd.to_numeric(np.array(list(ratings.values()), object), errors="coerce")
        if not (np.abs(values) <= np.finfo(np.float32).max).all():
            raise RecsysError("A rating must be a finite number.")
        self.put_events(Events.from_ids([user for user, _ in ratings], [item for _, item in ratings], values))

    def put_events(self, events: Events, scale: Bounds | None = None) -> None:
        """Appends the events that are no retries, all or none. One without a time gets the present one.

        `scale` is the lowest and the highest rating of the model that accepts them.
        """
        if len(events):
            rows = event_rows(events)
            self._write(lambda now: Writer(now, len(rows)).put_events(rows, scale))

    def put_items(self, items: Iterable[Mapping[str, Any]]) -> None:
        """Each has an `item_id`, and any of `title`, `tags`, `features` and `available`. The others stay."""
        if checked := checked_items(items):
            self._write(lambda now: Writer(now).put_items(checked))

    def put_lists(self, rows: Iterable[ShownList]) -> None:
        """Records lists that were shown. This makes no revision, so followers do not notice it."""
        if shown := [ShownList(*row) for row in rows]:
            self._write(lambda now: write_lists(now, shown))

    def delete(self, user_id: Id, item_id: Id | None = None) -> int:
        """Deletes a user's stored events of one item, or of all, and returns how many there were."""
        user, item = canonical_id(user_id), None if item_id is None else canonical_id(item_id)
        return self._write(lambda now: Writer(now).delete(user, item))

    def forget(self, user_id: Id) -> int:
        """Erases a user, whether or not the store knows them. Returns how many events it held of theirs."""
        user = canonical_id(user_id)
        deleted = self._write(lambda now: Writer(now).forget(user))
        self._database.empty_log()
        return deleted

    def restore_erasures(self, erasures: Erasures) -> int:
        """Writes back the erasures that a restore from a backup has undone, and returns how many."""
        if not erasures.missing_from(self.erasures()):
            return 0
        count = self._write(lambda now: Writer(now).restore_erasures(erasures.missing_from(now.erasures())))
        logger.warning("The store %s had lost %d of its erasures. They were made again.", self.name, count)
        self._database.empty_log()
        return count

    def read(self) -> Events:
        """Every event, in the order of the log."""
        return self._everything().events

    def items(self) -> list[dict[str, Any]]:
        """Each item that was put, with the fields that it has been given."""
        return self._read(Reader.items)

    def erasures(self) -> Erasures:
        return self._read(Reader.erasures)

    def lists(self, since_time: float | None = None) -> pd.DataFrame:
        """The lists that were shown, oldest first: the fields of `ShownList`, and `user_digest`.

        That tells users apart. A list keeps no id, so `user_id` is missing for one who never had an event.
        """
        return self._read(lambda now: read_lists(now, since_time))

    def changes(self, since: Cursor | None = None) -> Changes | None:
        """What was written after `since`, or None if nothing was. Everything, if `since` is not known."""
        with self._reading() as now:
            if since == now.cursor:
                return None
            if since is not None and now.position_after(since) is not None:
                return now.changes(since)
        return self._everything()

    def count_of_other_scales(self, scale: Bounds) -> int:
        """How many ratings lie within `scale`, but were accepted on another, such as a 4 of 5 within 0-10."""
        return self._read(lambda now: now.count_of_other_scales(scale))

    def check_room(self, by_writing: bool) -> None:
        """Raises if the store's disk is full. A small write may still fit, so the test writes a megabyte."""
        if not self._database.has_room(_PROBE_BYTES):
            raise StoreError(f"The disk of the ratings store {self.name} is full.")

        def probe(now: Reader) -> None:
            filler = secrets.token_hex(_PROBE_BYTES // 2)
            now.transaction.execute("INSERT INTO recsys_probe VALUES (1, :filler)", filler=filler)
            now.transaction.execute("DELETE FROM recsys_probe")

        if by_writing:
            self._write(probe)

    def close(self) -> None:
        self._database.close()

    def _everything(self) -> Changes:
        """Parts of the log are read side by side, and only read again if a deletion came between them."""

        def part(positions: range) -> pa.Table:
            return self._read(lambda now: now.part(positions))

        start, ranges = self._read(lambda now: (now.cursor, now.ranges()))
        with ThreadPoolExecutor(_READING_THREADS) as pool:
            parts = list(pool.map(part, ranges))
        with self._reading() as now:
            if now.cursor != start:
                if (end := now.position_after(start)) is not None and not now.deleted_since(start):
                    parts.append(now.part(range(end, now.next_position)))
                else:
                    parts = [now.part(positions) for positions in now.ranges()]
            return now.everything(parts)

    @contextmanager
    def _reading(self) -> Iterator[Reader]:
        with self._database.transaction("read") as transaction:
            yield self._reader(transaction)

    def _read(self, query: Callable[[Reader], Result]) -> Result:
        with self._reading() as now:
            return query(now)

    def _write(self, change: Callable[[Reader], Result]) -> Result:
        """Waits for its turn for as long as the writers ahead of it keep committing."""
        last_seen, deadline = None, 0.0
        while True:
            try:
                with self._database.transaction("write") as transaction:
                    if (now := self._reader(transaction)).format_version == FORMAT_VERSION:
                        drop_expired_lists(transaction)
                        return change(now)
                self.create()
            except BusyError:
                if (revision := self._read(lambda now: now.revision)) != last_seen:
                    last_seen, deadline = revision, monotonic() + STALLED_SECONDS
                elif monotonic() > deadline:
                    raise

    def _create(self) -> None:
        with suppress(MissingError):
            if self._read(lambda now: now.format_version) == FORMAT_VERSION:
                return
        # One transaction: whenever this is killed, the store is whole in one format or the other.
        with self._database.transaction("create") as transaction:
            if not sa.inspect(transaction.connection).has_table("recsys_store"):
                create_tables(transaction)
            elif (old := self._reader(transaction)).format_version < FORMAT_VERSION:
                migrate(old)

    def _reader(self, transaction: Transaction) -> Reader:
        row = transaction.execute("SELECT * FROM recsys_store").first()
        if row is None:
            raise StoreError(f"The ratings store {self.name} is damaged: recsys_store is empty.")
        if row.format_version > FORMAT_VERSION:
            raise StoreError(
                f"The ratings store {self.name} has format {row.format_version}, "
                f"and this version of recsys reads up to format {FORMAT_VERSION}. Upgrade recsys."
            )
        return Reader(transaction, *row)

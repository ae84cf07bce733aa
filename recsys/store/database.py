"""The store: events, changes to the catalogue and erasures.

Every write first increments one counter, and holds that row's lock until it commits. Revisions therefore
become visible in order, which a PostgreSQL sequence does not promise, and a reader that asks for "everything
after revision r" misses nothing.
"""

import os
import secrets
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from time import monotonic, sleep
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import sqlalchemy as sa

from recsys.data.events import Events
from recsys.data.ids import Id, canonical_id
from recsys.errors import RecsysError
from recsys.store.connection import BusyError, Database, MissingError, StoreError, Transaction
from recsys.store.erasures import Erasures
from recsys.store.reading import Changes, Cursor, Reader, all_events
from recsys.store.schema import FORMAT_VERSION, Bounds, tables
from recsys.store.writing import Writer, checked_events, checked_items

Result = TypeVar("Result")

_PROBE_BYTES = 2**20
_LONGEST_MIGRATION_SECONDS = 1800


class RatingStore:
    """At most one event for each (user, item). Each write is one transaction, on disk when it returns."""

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
        """Stores all of the events, or none. One without a time gets the present one.

        `scale` is the lowest and the highest rating of the model that accepts them.
        """
        if len(checked := checked_events(events)):
            self._write(lambda writer: writer.put_events(checked, scale))

    def put_items(self, items: Iterable[Mapping[str, Any]]) -> None:
        """Each has an `item_id`, and any of `title`, `tags`, `features` and `available`. The others stay."""
        if checked := checked_items(items):
            self._write(lambda writer: writer.put_items(checked))

    def delete(self, user_id: Id, item_id: Id | None = None) -> int:
        """Deletes one stored event, or all of a user's, and returns how many there were."""
        user, item = canonical_id(user_id), None if item_id is None else canonical_id(item_id)
        return self._write(lambda writer: writer.delete(user, item))

    def forget(self, user_id: Id) -> int:
        """Erases a user, whether or not the store knows them. Returns how many events it held of theirs."""
        user = canonical_id(user_id)
        deleted = self._write(lambda writer: writer.forget(user))
        self._database.empty_log()
        return deleted

    def read(self) -> Events:
        """Every event, sorted here so that no database's order changes what a seed trains."""
        events = all_events(self._read)
        return events.take(np.lexsort((events.item_rows, events.user_rows)))

    def items(self) -> list[dict[str, Any]]:
        """Each item that was put, with the fields that it has been given."""
        return self._read(Reader.items)

    def erasures(self) -> Erasures:
        return self._read(Reader.erasures)

    def changes(self, since: Cursor | None = None) -> Changes | None:
        """What was written after `since`, or None if nothing was. Everything, if `since` is not known."""
        found = self._read(lambda now: now.changes(since))
        return replace(found, events=all_events(self._read)) if found and found.complete else found

    def count_of_other_scales(self, scale: Bounds) -> int:
        """How many ratings lie within `scale`, but were accepted on another, such as a 4 of 5 within 0-10."""
        return self._read(lambda now: now.count_of_other_scales(scale))

    def check_room(self, by_writing: bool) -> None:
        """Raises if the store's disk is full. A small write may still fit, so the test writes a megabyte."""
        if not self._database.has_room(_PROBE_BYTES):
            raise StoreError(f"The disk of the ratings store {self.name} is full.")

        def probe(writer: Writer) -> None:
            filler = secrets.token_hex(_PROBE_BYTES // 2)
            writer.transaction.execute("INSERT INTO recsys_probe VALUES (:filler)", filler=filler)
            writer.transaction.execute("DELETE FROM recsys_probe")

        if by_writing:
            self._write(probe)

    def close(self) -> None:
        self._database.close()

    def _read(self, query: Callable[[Reader], Result]) -> Result:
        with self._database.transaction("read") as transaction:
            return query(self._reader(transaction))

    def _write(self, change: Callable[[Writer], Result]) -> Result:
        """Waits for its turn for as long as the writers ahead of it keep committing."""
        waited_at = None
        while True:
            try:
                with self._database.transaction("write") as transaction:
                    transaction.execute("UPDATE recsys_store SET revision = revision + 1")
                    now = self._reader(transaction)
                    if now.format_version == FORMAT_VERSION:
                        writer = Writer(transaction, now.revision, now.digest_key)
                        writer.log_revision()
                        return change(writer)
                self.create()
            except BusyError:
                revision = self._read(lambda now: now.revision)
                if revision == waited_at:
                    raise
                waited_at = revision

    def _create(self) -> None:
        with suppress(MissingError):
            if self._read(lambda now: now.format_version) == FORMAT_VERSION:
                return
        # One transaction: whenever this is killed, the store is whole in one format or the other.
        with self._database.transaction("create") as transaction:
            if not sa.inspect(transaction.connection).has_table("recsys_store"):
                _make_tables(transaction)
            elif (old := self._reader(transaction)).format_version == 1:
                _migrate(transaction, old)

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


def _make_tables(transaction: Transaction) -> Writer:
    tables.create_all(transaction.connection)
    writer = Writer(transaction, revision=0, key=secrets.token_hex(16))
    transaction.execute(f"INSERT INTO recsys_store VALUES ({FORMAT_VERSION}, 0, '{writer.key}')")
    writer.log_revision()
    return writer


def _migrate(transaction: Transaction, old: Reader) -> None:
    """From format 1, which kept (user_id, item_id, rating) in recsys_ratings."""
    transaction.execute("DROP TABLE recsys_store")  # first, to shut out servers that still write format 1
    ratings = old.format_1_ratings().without_repeats()
    transaction.execute("DROP TABLE recsys_ratings")
    tables.drop_all(transaction.connection)
    _make_tables(transaction).put_events(ratings, stamp=False)

"""This worker's copy of the ratings store, so that no read waits for the database."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from recsys.store import RatingStore, StoreError
from recsys.store.reading import Cursor

from . import metrics, threads
from .errors import Refusal

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

# The driver's own time limits do not cover a database that accepts a query and then falls silent.
PATIENCE_SECONDS = 5
_SILENT = "The ratings store does not answer."


@dataclass(frozen=True, eq=False)
class StoredRatings:
    """One user's ratings. A change makes a new object, so whatever was derived from the old one lapses."""

    by_item: Mapping[str, float]


class LiveRatings:
    def __init__(self, store: RatingStore) -> None:
        self._store = store
        self._cursor: Cursor | None = None
        self.users: dict[str, StoredRatings] = {}
        self.loaded = False
        self.reachable = True

    def of(self, user_id: str) -> Mapping[str, float]:
        stored = self.users.get(user_id)
        return stored.by_item if stored else {}

    async def put(self, ratings: Mapping[tuple[str, str], float]) -> None:
        await self._write(lambda: self._store.put(ratings))

    async def delete(self, user_id: str, item_id: str | None) -> int:
        return await self._write(lambda: self._store.delete(user_id, item_id))

    async def refresh(self) -> None:
        """Takes in what other workers have written. The first reading may be long, and has no time limit."""
        try:
            await asyncio.wait_for(threads.store(self._catch_up), PATIENCE_SECONDS if self.loaded else None)
        except (StoreError, TimeoutError) as error:
            if self.reachable:
                logger.error("Predictions go on, but writes cannot. %s", str(error) or _SILENT)
            self.reachable = False
        else:
            if not self.reachable:
                logger.info("The ratings store is back.")
            self.reachable = True
        metrics.store_up.set(self.reachable)

    def close(self) -> None:
        self._store.close()

    async def _write(self, change: Callable[[], Result]) -> Result:
        def write_and_catch_up() -> Result:
            result = change()
            self._catch_up()
            return result

        try:
            return await asyncio.wait_for(threads.store(write_and_catch_up), PATIENCE_SECONDS)
        except (StoreError, TimeoutError) as error:
            if self.reachable:
                logger.error("A write failed. %s", str(error) or _SILENT)
            message = "The ratings store is unavailable. Send the request again: repeating it is harmless."
            raise Refusal.of(503, "store_unavailable", [], message) from None

    def _catch_up(self) -> None:
        if changes := self._store.changes(self._cursor):
            users: dict[str, dict[str, float]] = {}
            for row in self._store.read().to_table().to_pylist():
                users.setdefault(row["user_id"], {})[row["item_id"]] = round(row["rating"], 6)
            self.users = {user: StoredRatings(ratings) for user, ratings in users.items()}
            self._cursor = changes.cursor
        self.loaded = True

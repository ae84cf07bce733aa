"""Writes to the store, and keeps the served models up to date with it, so that reads need no database."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Mapping
from time import monotonic
from typing import Any, TypeVar

from recsys.data.events import Events
from recsys.state.following import Following, Replica
from recsys.state.snapshot import Snapshot
from recsys.store import RatingStore, StoreError
from recsys.store.database import STALLED_SECONDS

from . import threads
from .arms import Arms
from .errors import Refusal

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

# The driver's own time limits do not cover a database that accepts a query and then falls silent.
PATIENCE_SECONDS = 4.5
_SILENT = "The ratings store does not answer."
_PROBE_SECONDS = 1
_RECOUNT_SECONDS = 10


class Follower:
    """When a write returns, it is on disk, and the served models have it."""

    def __init__(self, store: RatingStore, start: Snapshot) -> None:
        self.unusable = {"off_scale": 0, "other_scale": 0, "unknown_items": 0}
        self._store = store
        self._following = Following(store, start)
        self.arms = Arms(self._following.replicas[0])
        self._writes, self._polls = threads.Lane("writes"), threads.Lane("polls")
        self._erasures = threads.Lane("erasures")  # One waits for SQLite's readers. Other writes need not.
        self._readable = self._writable = self._was_up = True
        self._probe_at = self._recount_at = self._polled_at = 0.0
        self._counted: Snapshot | None = None

    @property
    def loaded(self) -> bool:
        return self._following.cursor is not None

    @property
    def up(self) -> bool:
        return self._readable and self._writable

    async def put_events(self, events: Events) -> None:
        scale = _bounds(self.arms.current.snapshot)
        await self._write(lambda: self._store.put_events(events, scale))

    async def put_items(self, items: Iterable[Mapping[str, Any]]) -> None:
        await self._write(lambda: self._store.put_items(items))

    async def delete(self, user_id: str, item_id: str | None) -> int:
        return await self._write(lambda: self._store.delete(user_id, item_id))

    async def forget(self, user_id: str) -> int:
        return await self._write(lambda: self._store.forget(user_id), self._erasures)

    async def refresh(self) -> None:
        """Takes in what other workers have written. The first reading may be long, and has no time limit."""
        fault = ""
        try:
            await asyncio.wait_for(self._polls(self._poll), PATIENCE_SECONDS if self.loaded else None)
        except (StoreError, TimeoutError) as error:
            fault = str(error) or _SILENT
        self._readable = not fault
        self._report(fault)

    async def add(self, start: Snapshot) -> Replica:
        """Gives a model everything that the served ones have from the store."""
        return await threads.loading(self._following.add, start)

    def serve(self, arms: Arms) -> None:
        """Other models no longer follow the store."""
        self.arms = arms
        for replica in set(self._following.replicas) - {arms.current, arms.challenger}:
            self._following.drop(replica)

    def close(self) -> None:
        self._store.close()

    async def _write(self, change: Callable[[], Result], lane: threads.Lane | None = None) -> Result:
        def write_and_catch_up() -> Result:
            result = change()
            self._following.catch_up()
            return result

        write = (lane or self._writes)(write_and_catch_up)
        try:
            await self._wait_while_others_commit(write)
            result = write.result()
        except StoreError as error:
            write.cancel()
            self._writable = False
            self._probe_at = monotonic() + _PROBE_SECONDS
            self._report(str(error))
            message = "The ratings store is unavailable. Send the request again: repeating it is harmless."
            raise Refusal.of(503, "store_unavailable", [], message) from None
        return result

    async def _wait_while_others_commit(self, write: asyncio.Future[Any]) -> None:
        """A queue of large writes is no fault, so patience runs out only if nothing at all is written."""
        cursor, moved_at = self._following.cursor, monotonic()
        while not write.done():
            await asyncio.wait([write], timeout=PATIENCE_SECONDS)
            if cursor != self._following.cursor:
                cursor, moved_at = self._following.cursor, monotonic()
            # On a busy machine a large write may itself take that long, while the store answers every poll.
            elif not write.done() and (
                self._polled_at < moved_at + 1 or monotonic() > moved_at + STALLED_SECONDS
            ):
                raise StoreError(_SILENT)

    def _poll(self) -> None:
        self._following.catch_up()
        self._polled_at = monotonic()
        self._count_unusable()
        # A full disk still answers reads. After a failed write, only a write shows that the store is back.
        if probe := not self._writable and monotonic() > self._probe_at:
            self._probe_at = monotonic() + _PROBE_SECONDS
        self._store.check_room(by_writing=probe)
        if probe:
            self._writable = True

    def _count_unusable(self) -> None:
        snapshot, counted = self.arms.current.snapshot, self._counted
        is_new = counted is None or snapshot.model is not counted.model
        counts = self.unusable | ({} if snapshot is counted else _unusable(snapshot))
        # This count reads every stored event, so it is made for a new scale, and until none are left.
        scale, before = _bounds(snapshot), counted and _bounds(counted)
        if scale != before or (counts["other_scale"] and monotonic() > self._recount_at):
            counts["other_scale"] = 0 if scale is None else self._store.count_of_other_scales(scale)
            self._recount_at = monotonic() + _RECOUNT_SECONDS
        if is_new and any(counts.values()):
            logger.warning(
                "Of the stored events, model %(version)s finds %(off_scale)d off its scale, %(other_scale)d "
                "that were rated on another scale, and %(unknown_items)d of items that it does not know.",
                counts | {"version": snapshot.model.version},
            )
        self.unusable, self._counted = counts, snapshot

    def _report(self, fault: str) -> None:
        if self._was_up and not self.up:
            logger.error("Predictions go on, but writes fail. %s", fault)
        elif self.up and not self._was_up:
            logger.info("The ratings store is back.")
        self._was_up = self.up


def _unusable(snapshot: Snapshot) -> dict[str, int]:
    unknown = int(snapshot.item_counts[~snapshot.catalogue.described].sum())
    return {"off_scale": snapshot.off_scale, "unknown_items": unknown}


def _bounds(snapshot: Snapshot) -> tuple[float, float] | None:
    scale = snapshot.model.record.scale
    return None if scale is None else (scale.low, scale.high)

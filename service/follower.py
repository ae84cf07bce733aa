"""Writes to the store, and keeps the served model up to date with it, so that reads need no database."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Mapping
from time import monotonic
from typing import Any, TypeVar

from recsys.data.events import Events
from recsys.live.following import Following
from recsys.recommender import Recommender
from recsys.store import RatingStore, StoreError

from . import threads
from .errors import Refusal

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

# The driver's own time limits do not cover a database that accepts a query and then falls silent.
PATIENCE_SECONDS = 4.5
_SILENT = "The ratings store does not answer."
_PROBE_SECONDS = 1
_RECOUNT_SECONDS = 10


class Follower:
    """When a write returns, it is on disk, and the served model has it."""

    def __init__(self, store: RatingStore, model: Recommender) -> None:
        self.unusable = {"off_scale": 0, "other_scale": 0, "unknown_items": 0}
        self._store = store
        self._model = model
        self._following = Following(store, model)
        self._writes, self._polls = threads.Lane("writes"), threads.Lane("polls")
        self._erasures = threads.Lane("erasures")  # One waits for SQLite's readers. Other writes need not.
        self._readable = self._writable = self._was_up = True
        self._probe_at = self._recount_at = 0.0
        self._counted_model: Recommender | None = None
        self._counted_at = self._following.cursor

    @property
    def loaded(self) -> bool:
        return self._following.cursor is not None

    @property
    def up(self) -> bool:
        return self._readable and self._writable

    async def put_events(self, events: Events) -> None:
        scale = _bounds(self._model)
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

    async def hand_over(self, model: Recommender) -> None:
        """Gives `model` everything that the served one has from the store. Serve it before the next await."""
        await threads.loading(self._following.prepare, model)
        self._following.switch()
        self._model = model
        self.unusable = self.unusable | model.unusable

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
        while not write.done():
            cursor = self._following.cursor
            await asyncio.wait([write], timeout=PATIENCE_SECONDS)
            if not write.done() and cursor == self._following.cursor:
                raise StoreError(_SILENT)

    def _poll(self) -> None:
        self._following.catch_up()
        self._count_unusable()
        # A full disk still answers reads. After a failed write, only a write shows that the store is back.
        if probe := not self._writable and monotonic() > self._probe_at:
            self._probe_at = monotonic() + _PROBE_SECONDS
        self._store.check_room(by_writing=probe)
        if probe:
            self._writable = True

    def _count_unusable(self) -> None:
        model, cursor = self._model, self._following.cursor
        is_new = model is not self._counted_model
        counts = self.unusable | (model.unusable if is_new or cursor != self._counted_at else {})
        # This count reads every stored event, so it is made for a new scale, and until none are left.
        scale, before = _bounds(model), self._counted_model and _bounds(self._counted_model)
        if scale != before or (counts["other_scale"] and monotonic() > self._recount_at):
            counts["other_scale"] = 0 if scale is None else self._store.count_of_other_scales(scale)
            self._recount_at = monotonic() + _RECOUNT_SECONDS
        if is_new and any(counts.values()):
            logger.warning(
                "Of the stored events, model %(version)s finds %(off_scale)d off its scale, %(other_scale)d "
                "that were rated on another scale, and %(unknown_items)d of items that it does not know.",
                counts | {"version": model.version},
            )
        self.unusable, self._counted_model, self._counted_at = counts, model, cursor

    def _report(self, fault: str) -> None:
        if self._was_up and not self.up:
            logger.error("Predictions go on, but writes fail. %s", fault)
        elif self.up and not self._was_up:
            logger.info("The ratings store is back.")
        self._was_up = self.up


def _bounds(model: Recommender) -> tuple[float, float] | None:
    return None if model.scale is None else (model.scale.low, model.scale.high)

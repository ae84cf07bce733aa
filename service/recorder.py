"""Records the lists that are shown. A request only appends to a buffer, so it never waits for the store."""

from time import time

from recsys.answers.shown import new_list_id
from recsys.store import RatingStore, ShownList, StoreError

from . import threads
from .metrics import Metrics
from .response_schemas import Recommendations

MOST_WAITING = 1_000_000  # items, in about 50 MB
LEAST_ITEMS = 10  # a shorter list takes as much memory
LISTS_PER_WRITE = 2_000  # so that a backlog holds up no other writer for long


class Recorder:
    """Only the event loop's thread may call it."""

    def __init__(self, store: RatingStore, metrics: Metrics) -> None:
        self._store, self._metrics, self._lane = store, metrics, threads.Lane("lists")
        self._waiting: list[ShownList] = []
        self._size = 0

    def add(
        self, answer: Recommendations, user_id: str | None, placement: str, experiment: str | None
    ) -> str:
        """Returns the list's id. While the buffer is full, lists are dropped, and counted."""
        item_ids = [item["item_id"] for item in answer.items]
        shown = ShownList(new_list_id(), user_id, answer.model, placement, experiment, time(), item_ids)
        if has_room := self._size < MOST_WAITING:
            self._waiting.append(shown)
            self._size += _size_of(shown)
        self._metrics.count_list(answer.model, dropped=not has_room)
        return shown.list_id

    async def flush(self) -> None:
        """Lists stay in the buffer until they are stored. Writing one twice is harmless."""
        for _ in range(0, len(self._waiting), LISTS_PER_WRITE):
            lists = self._waiting[:LISTS_PER_WRITE]
            try:
                await self._lane(self._store.put_lists, lists)
            except StoreError:  # The follower reports a store that is down.
                return
            del self._waiting[: len(lists)]
            self._size -= sum(map(_size_of, lists))


def _size_of(shown: ShownList) -> int:
    return max(len(shown.item_ids), LEAST_ITEMS)

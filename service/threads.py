"""Work that would block the event loop runs in lanes, so that one kind never queues behind another."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")


class Lane:
    """One thread, which runs its calls in order. A second would only compete with it for the GIL."""

    def __init__(self, name: str) -> None:
        self._executor = ThreadPoolExecutor(1, thread_name_prefix=name)

    def __call__(
        self, function: Callable[[*Arguments], Result], *arguments: *Arguments
    ) -> asyncio.Future[Result]:
        return asyncio.get_running_loop().run_in_executor(self._executor, function, *arguments)


quick = Lane("quick")  # a history, a search or a small batch
bulk = Lane("bulk")  # large requests
loading = Lane("loading")

LARGE = 256  # pairs, events or items in one request


def for_size(size: int) -> Lane:
    return bulk if size > LARGE else quick

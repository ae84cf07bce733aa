"""Work that would block the event loop runs in lanes, so that one kind never queues behind another."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")


class Lane:
    def __init__(self, name: str, threads: int) -> None:
        self._executor = ThreadPoolExecutor(threads, thread_name_prefix=name)

    def __call__(
        self, function: Callable[[*Arguments], Result], *arguments: *Arguments
    ) -> asyncio.Future[Result]:
        return asyncio.get_running_loop().run_in_executor(self._executor, function, *arguments)


quick = Lane("quick", 2)  # one user's fold-in or list
bulk = Lane("bulk", 1)  # large requests; a second thread would only take the GIL from small ones
loading = Lane("loading", 1)
store = Lane("store", 1)  # must be one: changes are applied in the order that they were read

"""What one process holds: the served model, the follower of the store, and the tasks that keep both fresh."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from recsys.config import Network
from recsys.errors import RecsysError
from recsys.store import RatingStore

from .follower import Follower
from .metrics import Metrics, Report, SharedReports
from .reloader import Reloader, load_checked
from .served import ServedModel

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.25


class Worker:
    """`scratch` is the folder in which the workers of one server leave reports for each other."""

    def __init__(
        self, run: Path, store: str, scratch: Path | None = None, network: Network | str | None = None
    ) -> None:
        self.metrics = Metrics()
        self._siblings = SharedReports(scratch) if scratch else None
        try:
            model = load_checked(run, None, network)
        except RecsysError:
            # A worker that replaces a dead one takes what the others serve. Failing would stop them all.
            if not (reports := self._siblings.read() if self._siblings else []):
                raise
            model = load_checked(run, reports[-1].model, network)
        self.follower = Follower(RatingStore(store), model)
        self.served = ServedModel(self.follower.served)
        self.reloader = Reloader(run, self.metrics, network)
        self.checks: list[Callable[[], Awaitable[None]]] = [self.follower.refresh, self._reload, self._report]
        self._starting: asyncio.Task[None] | None = None
        self._tasks: list[asyncio.Task[None]] = []

    @asynccontextmanager
    async def lifespan(self, _: object) -> AsyncIterator[None]:
        await self.start()
        yield
        for task in self._tasks:
            task.cancel()
        self._starting = None
        self.follower.close()

    def is_running(self) -> bool:
        """On this event loop: a test client may bring a new one with each request."""
        starting = self._starting
        return starting is not None and starting.done() and starting.get_loop() is asyncio.get_running_loop()

    async def start(self) -> None:
        """Runs each check once, and from then on repeats it."""
        if self._starting is None or self._starting.get_loop() is not asyncio.get_running_loop():
            self._starting = asyncio.create_task(self._start())
        await asyncio.shield(self._starting)

    async def reports(self) -> list[Report]:
        """This worker's report, and those of the others, which each writes anew while this one waits."""
        if self._siblings is None:
            return [self._own_report()]
        await asyncio.sleep(2 * POLL_SECONDS)
        return [*await asyncio.to_thread(self._siblings.read), self._own_report()]

    async def _start(self) -> None:
        for check in self.checks:
            await _run(check)
        self._tasks = [asyncio.create_task(_repeat(check)) for check in self.checks]

    async def _reload(self) -> None:
        if replica := await self.reloader.next_model(self.served.version, self.follower.hand_over):
            self.served = ServedModel(replica)
            logger.info("Now serving model %s.", self.served.version)

    async def _report(self) -> None:
        if self._siblings is not None:
            await asyncio.to_thread(self._siblings.write, self._own_report())

    def _own_report(self) -> Report:
        return self.metrics.report(self.served.version, self.follower.up)


async def _repeat(check: Callable[[], Awaitable[None]]) -> None:
    task = asyncio.current_task()
    assert task is not None
    while not task.cancelling():  # Python 3.11's `wait_for` can swallow a cancellation, and so hang the exit.
        await asyncio.sleep(POLL_SECONDS)
        await _run(check)


async def _run(check: Callable[[], Awaitable[None]]) -> None:
    try:
        await check()
    except Exception:  # If its loop ended, the worker would serve stale answers for good.
        logger.exception("%s failed, and will be tried again.", check.__qualname__)

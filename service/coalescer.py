"""Lets the requests that arrive together share one call."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from . import threads

Question = TypeVar("Question")
Reply = TypeVar("Reply")

TURNS_TO_ARRIVE, MOST_TURNS = 2, 8  # of the event loop; a request takes two from its socket to `ask`


class Coalescer(Generic[Question, Reply]):
    """There is no timer: a lone request is answered within three turns of the event loop."""

    def __init__(self, answer_all: Callable[[list[Question]], Sequence[Reply]]) -> None:
        self._answer_all = answer_all
        self._waiting: list[tuple[Question, asyncio.Future[Reply]]] = []
        self._serving: asyncio.Task[None] | None = None

    def ask(self, question: Question) -> asyncio.Future[Reply]:
        loop = asyncio.get_running_loop()
        if self._serving is None or self._serving.done():
            self._serving = loop.create_task(self._serve())
        reply: asyncio.Future[Reply] = loop.create_future()
        self._waiting.append((question, reply))
        return reply

    async def ask_aside(self, question: Question) -> Reply:
        """For a question that would hold up the others: alone, and off the event loop."""
        (reply,) = await threads.bulk(self._answer_all, [question])
        return reply

    async def _serve(self) -> None:
        while self._waiting:
            await self._gather()
            waiting, self._waiting = self._waiting, []
            outcomes = self._try([question for question, _ in waiting])
            for (_, reply), outcome in zip(waiting, outcomes, strict=True):
                if reply.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    reply.set_exception(outcome)
                else:
                    reply.set_result(outcome)

    async def _gather(self) -> None:
        """Lets the requests that are already on their way join in. That made passes three times as large."""
        idle = 0
        for _ in range(MOST_TURNS):
            before = len(self._waiting)
            await asyncio.sleep(0)
            idle = idle + 1 if len(self._waiting) == before else 0
            if idle == TURNS_TO_ARRIVE:
                break

    def _try(self, questions: list[Question]) -> Sequence[Reply | Exception]:
        try:
            return self._answer_all(questions)
        except Exception as error:
            if len(questions) == 1:
                return [error]
            return [self._try([question])[0] for question in questions]  # Only the one at fault may fail.

"""Lets the requests that arrive together share one call."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from . import threads

Subject = TypeVar("Subject")
Question = TypeVar("Question")
Reply = TypeVar("Reply")

TURNS_TO_ARRIVE, MOST_TURNS = 2, 8  # of the event loop; a request takes two from its socket to `ask`


class Coalescer(Generic[Subject, Question, Reply]):
    """Questions about one subject, such as a snapshot, share a call.

    There is no timer: a lone question is answered within three turns of the event loop.
    """

    def __init__(self, answer_all: Callable[[Subject, list[Question]], Sequence[Reply]]) -> None:
        self._answer_all = answer_all
        self._waiting: list[tuple[Subject, Question, asyncio.Future[Reply]]] = []
        self._serving: asyncio.Task[None] | None = None

    def ask(self, subject: Subject, question: Question) -> asyncio.Future[Reply]:
        loop = asyncio.get_running_loop()
        if self._serving is None or self._serving.done():
            self._serving = loop.create_task(self._serve())
        reply: asyncio.Future[Reply] = loop.create_future()
        self._waiting.append((subject, question, reply))
        return reply

    async def ask_aside(self, subject: Subject, question: Question) -> Reply:
        """For a question that would hold up the others: alone, and off the event loop."""
        (reply,) = await threads.bulk(self._answer_all, subject, [question])
        return reply

    async def _serve(self) -> None:
        while self._waiting:
            await self._gather()
            waiting, self._waiting = self._waiting, []
            for subject in dict.fromkeys(subject for subject, _, _ in waiting):
                self._reply(subject, {reply: asked for about, asked, reply in waiting if about is subject})

    def _reply(self, subject: Subject, questions: dict[asyncio.Future[Reply], Question]) -> None:
        for reply, outcome in zip(questions, self._try(subject, list(questions.values())), strict=True):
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

    def _try(self, subject: Subject, questions: list[Question]) -> Sequence[Reply | Exception]:
        try:
            return self._answer_all(subject, questions)
        except Exception as error:
            if len(questions) == 1:
                return [error]
            # Only the one at fault may fail.
            return [self._try(subject, [question])[0] for question in questions]

"""Lets the requests that arrive in one turn of the event loop share one call."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

Question = TypeVar("Question")
Reply = TypeVar("Reply")


class Coalescer(Generic[Question, Reply]):
    """There is no timer: a lone request is answered on the loop's next turn."""

    def __init__(self, answer_all: Callable[[list[Question]], Sequence[Reply]]) -> None:
        self._answer_all = answer_all
        self._waiting: list[tuple[Question, asyncio.Future[Reply]]] = []

    def ask(self, question: Question) -> asyncio.Future[Reply]:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._flush)
        reply: asyncio.Future[Reply] = loop.create_future()
        self._waiting.append((question, reply))
        return reply

    def _flush(self) -> None:
        waiting, self._waiting = self._waiting, []
        self._settle([(question, reply) for question, reply in waiting if not reply.cancelled()])

    def _settle(self, waiting: list[tuple[Question, asyncio.Future[Reply]]]) -> None:
        try:
            answers = self._answer_all([question for question, _ in waiting])
        except Exception as error:
            if len(waiting) == 1:
                waiting[0][1].set_exception(error)
            else:  # Only the question at fault may fail.
                for one in waiting:
                    self._settle([one])
        else:
            for (_, reply), answer in zip(waiting, answers, strict=True):
                reply.set_result(answer)

"""The ordinary set-ups: `python -m scripts.benchmarks.peers.servers KIND SOURCE... PORT`.

Each gets what helps us and is open to anyone: uvloop, httptools, fewer garbage collections, no access log
and one call for all the requests that arrive together. Neither keeps metrics.
"""

import asyncio
import gc
import sys
from collections.abc import Callable
from typing import Any

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel


class Question(BaseModel):
    user_id: int
    item_id: int = 0


Answers = Callable[[list[Question]], list[dict[str, Any]]]


def top_tens(model_file: str, index_file: str | None = None) -> Answers:
    from .als import Als, read_index

    als, index = Als.read(model_file), None if index_file is None else read_index(index_file)
    items, row_of = als.seen.items.to_numpy(), {user: row for row, user in enumerate(als.seen.users)}

    def answers(questions: list[Question]) -> list[dict[str, Any]]:
        rows = [row_of[question.user_id] for question in questions]
        chosen, scores = als.exact(rows) if index is None else als.approximate(rows, index)
        lists = zip(items[chosen].tolist(), scores.tolist(), strict=True)
        return [{"items": [{"item_id": i, "score": s} for i, s in zip(*top, strict=True)]} for top in lists]

    return answers


def predictions(run: str) -> Answers:
    import torch

    import recsys
    from recsys.answers.predictions import Pairs, estimate

    torch.set_num_threads(1)  # as our workers do; a second thread would fight the client for its core
    snapshot = recsys.load(run).snapshot

    def answers(questions: list[Question]) -> list[dict[str, Any]]:
        pairs = Pairs.of(snapshot, [q.user_id for q in questions], [q.item_id for q in questions])
        found = estimate(snapshot, pairs)
        return [
            {"rating": r, "std": s} for r, s in zip(found.rating.tolist(), found.std.tolist(), strict=True)
        ]

    return answers


def application(path: str, answers: Answers) -> FastAPI:
    app = FastAPI()
    waiting: list[tuple[Question, asyncio.Future[dict[str, Any]]]] = []

    flushes: list[asyncio.Task[None]] = []

    async def flush() -> None:
        """Waits for the requests that are on their way, just as our own coalescer does."""
        idle = 0
        for _ in range(8):
            before = len(waiting)
            await asyncio.sleep(0)
            idle = idle + 1 if len(waiting) == before else 0
            if idle == 2:
                break
        for (_, reply), answer in zip(waiting, answers([question for question, _ in waiting]), strict=True):
            reply.set_result(answer)
        waiting.clear()

    @app.post(path)
    async def batched(question: Question) -> dict[str, Any]:
        loop = asyncio.get_running_loop()
        if not waiting:
            flushes[:] = [loop.create_task(flush())]
        waiting.append((question, loop.create_future()))
        return await waiting[-1][1]

    return app


if __name__ == "__main__":
    kind, *sources, port = sys.argv[1:]
    if kind == "implicit":
        served = application("/v1/recommend", top_tens(*sources))
    else:
        served = application("/v1/predict", predictions(*sources))
    gc.freeze()
    gc.set_threshold(20_000)
    uvicorn.run(served, host="127.0.0.1", port=int(port), log_level="warning", access_log=False)

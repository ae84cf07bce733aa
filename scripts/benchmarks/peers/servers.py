"""The ordinary set-ups: `python -m scripts.benchmarks.peers.servers implicit|recsys SOURCE PORT`.

Each gets what helps us and is open to anyone: uvloop, httptools, fewer garbage collections, no access log
and, under /batched, one call for all the requests that arrive together. Neither keeps metrics.
"""

import asyncio
import gc
import sys
from collections.abc import Callable
from typing import Any

import pandas as pd
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

FACTORS = 256


class Question(BaseModel):
    user_id: int
    item_id: int = 0


Answers = Callable[[list[Question]], list[dict[str, Any]]]


def top_tens(ratings_file: str) -> Answers:
    from .rankers import Seen, fitted_als

    seen = Seen(pd.read_csv(ratings_file))
    model, items = fitted_als(seen, factors=FACTORS, iterations=1), seen.items.to_numpy()
    row_of = {user: row for row, user in enumerate(seen.users)}

    def answers(questions: list[Question]) -> list[dict[str, Any]]:
        rows = [row_of[question.user_id] for question in questions]
        chosen, scores = model.recommend(rows, seen.matrix[rows], N=10)
        lists = zip(items[chosen].tolist(), scores.tolist(), strict=True)
        return [{"items": [{"item_id": i, "score": s} for i, s in zip(*top, strict=True)]} for top in lists]

    return answers


def predictions(run: str) -> Answers:
    import torch

    import recsys

    torch.set_num_threads(1)  # as our workers do; a second thread would fight the client for its core
    model = recsys.load(run)

    def answers(questions: list[Question]) -> list[dict[str, Any]]:
        found = model.estimate([q.user_id for q in questions], [q.item_id for q in questions])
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
    async def alone(question: Question) -> dict[str, Any]:
        return answers([question])[0]

    @app.post(f"/batched{path}")
    async def batched(question: Question) -> dict[str, Any]:
        loop = asyncio.get_running_loop()
        if not waiting:
            flushes[:] = [loop.create_task(flush())]
        waiting.append((question, loop.create_future()))
        return await waiting[-1][1]

    return app


if __name__ == "__main__":
    kind, source, port = sys.argv[1:]
    path, load = ("/v1/recommend", top_tens) if kind == "implicit" else ("/v1/predict", predictions)
    served = application(path, load(source))
    gc.freeze()
    gc.set_threshold(20_000)
    uvicorn.run(served, host="127.0.0.1", port=int(port), log_level="warning", access_log=False)

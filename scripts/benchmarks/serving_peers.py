"""The same model behind other servers: `python serving_peers.py fastapi|litserve RUN PORT`.

Each gets what helps recsys and is open to anyone: the model's fastest call, uvloop, httptools, `gc.freeze()`
and no access log. Neither keeps metrics.
"""

import gc
import sys
from typing import Any

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

import recsys


class Pair(BaseModel):
    user_id: str | int
    item_id: str | int


class Prediction(BaseModel):
    rating: float
    std: float
    user_known: bool
    item_known: bool
    model: str


class Predictor:
    def __init__(self, run: str) -> None:
        self.model = recsys.load(run)
        gc.freeze()

    def __call__(self, pairs: list[Pair]) -> list[Prediction]:
        found = self.model.estimate([pair.user_id for pair in pairs], [pair.item_id for pair in pairs])
        columns = (
            column.tolist() for column in (found.rating, found.std, found.user_known, found.item_known)
        )
        return [
            Prediction(rating=rating, std=std, user_known=user, item_known=item, model=self.model.version)
            for rating, std, user, item in zip(*columns, strict=True)
        ]


def serve_with_fastapi(run: str, port: int) -> None:
    app, predictor = FastAPI(), Predictor(run)

    @app.post("/v1/predict")
    async def predict(pair: Pair) -> Prediction:
        return predictor([pair])[0]

    uvicorn.run(app, host="127.0.0.1", port=port, log_level="warning", access_log=False)


if sys.argv[1:2] == ["litserve"]:
    import litserve

    # LitServe's worker processes find this class by importing the module.
    class BatchingApi(litserve.LitAPI):  # type: ignore[misc]
        def setup(self, device: str) -> None:
            self.predictor = Predictor(sys.argv[2])

        def decode_request(self, request: Pair) -> Pair:
            return request

        def predict(self, pairs: list[Pair]) -> list[Prediction]:
            return self.predictor(pairs)

        def encode_response(self, prediction: Prediction) -> dict[str, Any]:
            return prediction.model_dump()

    def serve_with_litserve(port: int) -> None:
        api = BatchingApi(max_batch_size=32, batch_timeout=0.001, api_path="/v1/predict")
        server = litserve.LitServer(api, accelerator="cpu", fast_queue=True)
        gc.freeze()
        server.run(host="127.0.0.1", port=port, log_level="warning", generate_client_file=False)


if __name__ == "__main__":
    peer, run, port = sys.argv[1:]
    if peer == "litserve":
        serve_with_litserve(int(port))
    else:
        serve_with_fastapi(run, int(port))

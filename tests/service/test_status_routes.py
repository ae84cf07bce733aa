import asyncio

import httpx
from fastapi import FastAPI
from recsys_service.live_ratings import LiveRatings
from recsys_service.reloader import Reloader
from recsys_service.status_routes import add_health_routes

from recsys.store.database import RatingStore


def test_the_model_describes_itself(server, learned_server, model):
    described = server.get("/v1/model")
    assert described.keys() >= model.describe().keys()
    assert (described["model"], described["folds_in"]) == (model.version, True)
    assert described["scale"] == {"low": 1, "high": 5, "levels": [1, 2, 3, 4, 5]}
    assert not learned_server.get("/v1/model")["folds_in"]


def test_a_sound_server_is_ready(server, model):
    assert server.get("/healthz") == {"status": "alive"}
    ready = {"status": "ready", "store": "up", "model": model.version, "model_is_current": True}
    assert server.get("/readyz") == ready


def test_a_worker_is_not_ready_until_it_has_read_the_store(run, tmp_path):
    store = RatingStore(str(tmp_path / "ratings.db"))
    app, live = FastAPI(), LiveRatings(store)
    add_health_routes(app.router, Reloader(run, tmp_path, live), live)

    async def readiness():
        await live.refresh()
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
            response = await client.get("http://localhost/readyz")
        return response.status_code, response.json()["status"]

    assert asyncio.run(readiness()) == (503, "not_ready")
    store.create()
    assert asyncio.run(readiness()) == (200, "ready")


def test_metrics_count_requests_and_unknown_ids(server):
    def counts():
        return [
            server.metric("recsys_requests_total", route="/v1/predict", status="200"),
            server.metric("recsys_requests_total", route="/v1/predict", status="422"),
            server.metric("recsys_request_seconds_count", route="/v1/predict"),
            server.metric("recsys_predictions_total"),
            server.metric("recsys_unknown_ids_total", kind="user"),
            server.metric("recsys_unknown_ids_total", kind="item"),
        ]

    before = counts()
    server.get("/v1/predict", user_id="stranger", item_id=1)
    server.http.get("/v1/predict")
    server.post("/v1/predict/batch", user_ids=[1, "stranger", 2], item_ids=[1, 2, "unheard of"])
    assert [now - then for now, then in zip(counts(), before, strict=True)] == [1, 1, 2, 4, 2, 1]


def test_clients_cannot_invent_labels(server):
    server.http.get("/invented-path")
    assert "invented-path" not in server.http.get("/metrics").text
    assert server.metric("recsys_requests_total", route="other", status="404") >= 1

from contextlib import closing

from fastapi.testclient import TestClient
from recsys_service import create_app
from recsys_service.app import App
from recsys_service.gateway import Gateway
from recsys_service.guard import Guard
from recsys_service.worker import Worker

from recsys.store import RatingStore, default_store


def test_the_model_describes_itself(server, learned_server, model):
    described = server.get("/v1/model")
    assert described.keys() >= {name for name, value in model.describe().items() if value is not None}
    assert (described["model"], described["folds_in"]) == (model.version, True)
    assert described["scale"] == {"low": 1, "high": 5, "levels": [1, 2, 3, 4, 5], "liked_from": 4}
    assert (described["has_ratings"], described["has_titles"]) == (True, True)
    assert described["tags"] == ["Comedy", "Drama"]
    assert not learned_server.get("/v1/model")["folds_in"]


def test_a_sound_server_is_ready(server, model):
    assert server.get("/healthz") == {"status": "alive"}
    ready = {"status": "ready", "store": "up", "model": model.version, "model_is_current": True}
    assert server.get("/readyz").items() >= ready.items()


def test_a_worker_is_not_ready_until_it_has_read_the_store(run, tmp_path):
    url = str(tmp_path / "ratings.db")
    worker, guard = Worker(run, url), Guard(None, ())
    app = App(worker, guard)
    client = TestClient(Gateway(app, worker, guard, app.own_routes, app.is_unchanged))
    response = client.get("/readyz")
    assert (response.status_code, response.json()["status"]) == (503, "not_ready")
    with closing(RatingStore(url)) as store:
        store.create()
    response = client.get("/readyz")
    assert (response.status_code, response.json()["status"]) == (200, "ready")


def test_readiness_counts_the_stored_ratings_that_the_model_cannot_use(own_run):
    client = TestClient(create_app(own_run))
    assert "unusable" not in client.get("/readyz").json()
    with closing(RatingStore(str(default_store(own_run)))) as store:
        store.put({("ada", "1"): 9, ("ada", "2"): 10, ("ada", "3"): 4, ("ada", "unheard of"): 4})
    assert client.get("/readyz").json()["unusable"] == {"off_scale": 2, "other_scale": 0, "unknown_items": 1}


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

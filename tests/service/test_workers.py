"""The server as a family of processes."""

import json
import os
import shutil
import socket

import pytest


@pytest.fixture(scope="module")
def pair(serve, run, tmp_path_factory, eventually):
    own_run = shutil.copytree(run, tmp_path_factory.mktemp("workers") / "run")
    with serve(own_run, "--workers", "2", "--allow-host", "Recsys.Internal", fork=False) as server:
        eventually(lambda: server.metric("recsys_model_workers") == 2, seconds=60)
        yield server


@pytest.fixture
def clients(pair):
    with pair.client_of_each_worker() as clients:
        yield clients


def test_a_rating_and_its_deletion_reach_the_other_worker(clients, eventually):
    def predicted(client):
        return client.get("/v1/predict?user_id=ada&item_id=21").json()["rating"]

    here, there = clients
    stranger = predicted(there)
    here.post("/v1/ratings", json={"ratings": [{"user_id": "ada", "item_id": 1, "rating": 5}]})
    assert predicted(here) != stranger
    eventually(lambda: predicted(there) == predicted(here), seconds=2)
    there.delete("/v1/ratings?user_id=ada")
    eventually(lambda: predicted(here) == stranger, seconds=2)


def test_either_worker_reports_the_requests_of_both(clients):
    for client in clients * 3:
        client.get("/v1/items")
    for client in clients:
        line = 'recsys_requests_total{method="GET",route="/v1/items",status="200"} 6.0'
        assert line in client.get("/metrics").text


def test_the_metrics_outlive_their_temporary_folder(pair, clients):
    for client in clients:
        client.get("/v1/model")
    (folder,) = pair.folder.glob("recsys-serve-*")
    shutil.rmtree(folder.rename(pair.folder / "cleaned"))
    for client in clients:
        client.get("/v1/model")
    assert pair.metric("recsys_requests_total", route="/v1/model") == 4
    assert pair.metric("recsys_model_workers") == 2


def test_an_item_and_an_erasure_reach_the_other_worker(clients, eventually):
    here, there = clients
    here.put("/v1/items", json={"items": [{"item_id": "new", "title": "Brand new"}]})
    here.delete("/v1/users?user_id=7")
    eventually(lambda: not there.get("/v1/predict?user_id=7&item_id=1").json()["user_known"], seconds=2)
    assert there.get("/v1/similar?item_id=new").json()["item"]["title"] == "Brand new"


def test_each_worker_has_one_thread_for_its_arithmetic(pair):
    expected = os.environ.get("OMP_NUM_THREADS", "1")
    assert [worker.environ()["OMP_NUM_THREADS"] for worker in pair.workers()] == [expected] * 2


def test_a_named_host_is_allowed(pair):
    assert pair.http.get("/v1/model", headers={"Host": "recsys.internal:80"}).status_code == 200


def test_a_killed_worker_is_replaced_even_if_the_run_is_damaged(pair, model, eventually):
    (pair.run / "current").write_text("damaged")
    pair.http.close()
    pair.workers()[0].kill()
    pair.http = pair.client()
    for count in 1, 2:
        eventually(lambda count=count: pair.metric("recsys_model_workers", model=model.version) == count, 60)


def test_no_worker_outlives_the_supervisor(pair, eventually):
    pair.process.kill()
    eventually(pair.refuses_connections)


def test_sigterm_lets_a_request_in_progress_finish(serve, own_run, eventually):
    body = json.dumps({"ratings": [{"user_id": 1, "item_id": 1, "rating": 5}]}).encode()
    head = "POST /v1/ratings HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    head += f"Content-Length: {len(body)}\r\nExpect: 100-continue\r\n\r\n"
    with serve(own_run) as server, socket.create_connection(("127.0.0.1", server.port), 10) as connection:
        connection.sendall(head.encode())
        assert b"100 Continue" in connection.recv(100)
        server.process.terminate()
        eventually(server.refuses_connections)
        connection.sendall(body)
        assert b'"accepted":1' in connection.makefile("rb").read()
        assert server.process.wait(30) == 0

"""Lists that are recorded as shown, and an experiment on a real server."""

import copy
import shutil
import threading
from contextlib import closing

import pytest
from fastapi.testclient import TestClient
from recsys_service import create_app

import recsys
from recsys.runs.folder import running_experiment
from recsys.store import RatingStore, StoreError, default_store

USERS = [str(user) for user in range(1, 41)]


def recorded(url):
    with closing(RatingStore(url)) as store:
        return store.lists()


def test_only_a_list_with_a_placement_is_recorded_and_counted(writable, eventually):
    url = default_store(writable.run)
    assert "list_id" not in writable.post("/v1/recommend", user_id=1)
    answers = [writable.post("/v1/recommend", user_id=user, n=3, placement="home") for user in (1, None)]
    eventually(lambda: len(recorded(url)) == 2)
    for answer, row in zip(answers, recorded(url).itertuples(), strict=True):
        items = [item["item_id"] for item in answer["items"]]
        assert (row.list_id, row.version, row.item_ids) == (answer["list_id"], answer["model"], items)
    assert recorded(url)["user_digest"].isna().tolist() == [False, True]
    assert writable.metric("recsys_lists_total", model=answers[0]["model"]) == 2


def test_a_stuck_store_delays_no_list_and_what_fits_the_buffer_is_recorded_later(
    own_run, monkeypatch, eventually
):
    called, release = threading.Event(), threading.Event()

    def stuck(*_):
        called.set()
        release.wait(20)
        raise StoreError("down")

    monkeypatch.setattr("recsys_service.recorder.MOST_WAITING", 30)
    with TestClient(create_app(own_run)) as client, monkeypatch.context() as outage:
        outage.setattr(RatingStore, "put_lists", stuck)
        ids = []
        for _ in range(5):
            ids.append(client.post("/v1/recommend", json={"placement": "home"}).json()["list_id"])
            assert called.wait(20)
        assert "recsys_lists_dropped_total 2.0" in client.get("/metrics").text
        outage.undo()
        release.set()
        eventually(lambda: len(recorded(default_store(own_run))) == 3)
        eventually(lambda: client.app._worker.recorder._size == 0)
        ids.append(client.post("/v1/recommend", json={"placement": "home"}).json()["list_id"])
    assert recorded(default_store(own_run))["list_id"].tolist() == [*ids[:3], ids[-1]]


def test_the_buffer_is_flushed_at_shutdown(own_run, monkeypatch):
    monkeypatch.setattr("recsys_service.worker.POLL_SECONDS", 60)
    with TestClient(create_app(own_run)) as client:
        client.post("/v1/recommend", json={"placement": "home"})
        assert len(recorded(default_store(own_run))) == 0
    assert len(recorded(default_store(own_run))) == 1


def test_the_arm_decides_every_answer_for_its_user(own_run, model, other_model):
    challenger = copy.copy(other_model).save(own_run, stage=True).name
    recsys.start_experiment(own_run, challenger)
    arms = list(map(running_experiment(own_run).version_for, USERS))
    models = {model.version: model, challenger: other_model}
    expected = [models[arm].predict(user, 5)["rating"][0] for user, arm in zip(USERS, arms, strict=True)]
    with TestClient(create_app(own_run)) as client:
        for user, arm, rating in zip(USERS, arms, expected, strict=True):
            one = client.get("/v1/predict", params={"user_id": user, "item_id": 5}).json()
            own = client.post("/v1/predict/batch", json={"user_ids": [int(user)], "item_ids": [5]}).json()
            history = client.get("/v1/history", params={"user_id": user}).json()
            assert [one["model"], own["model"], history["model"]] == [arm] * 3
            assert [one["rating"], *own["ratings"]] == pytest.approx([rating] * 2, abs=1e-5)
        body = {"user_ids": USERS, "item_ids": [5] * len(USERS), "distribution": True}
        mixed = client.post("/v1/predict/batch", json=body).json()
        assert (mixed["models"], mixed["ratings"]) == (arms, pytest.approx(expected, abs=1e-5))
        means = [sum(p * level for level, p in enumerate(row, 1)) for row in mixed["probabilities"]]
        assert means == pytest.approx(expected, abs=1e-3)
        assert client.post("/v1/recommend", json={"placement": "home"}).json()["model"] == model.version
    assert recorded(default_store(own_run))["experiment"].isna().all()


def test_a_challenger_that_cannot_load_leaves_everybody_outside_the_experiment(own_run, model, other_model):
    challenger = copy.copy(other_model).save(own_run, stage=True)
    recsys.start_experiment(own_run, challenger.name, 0.99)
    shutil.rmtree(challenger)
    with TestClient(create_app(own_run)) as client:
        answer = client.post("/v1/recommend", json={"user_id": 1, "placement": "home"}).json()
        assert (answer["model"], client.get("/readyz").json()["status"]) == (model.version, "degraded")
    assert [arm["lists"] for arm in recsys.results(own_run)["arms"]] == [0, 0]


def test_an_experiment_on_two_workers(serve, own_run, model, other_model, new_store_url, eventually):
    url, control = new_store_url(), model.version
    challenger = copy.copy(other_model).save(own_run, stage=True).name

    def answers(client, **request):
        return [client.post("/v1/recommend", json={"user_id": user, **request}).json() for user in USERS]

    def arms(client):
        return [answer["model"] for answer in answers(client)]

    with serve(own_run, "--workers", "2", "--store", url) as server:
        eventually(lambda: server.metric("recsys_model_workers") == 2, seconds=90)
        recsys.start_experiment(own_run, challenger)
        expected = list(map(running_experiment(own_run).version_for, USERS))
        eventually(lambda: server.metric("recsys_model_workers", model=challenger) == 2)
        with server.client_of_each_worker() as (here, there):
            assert arms(here) == arms(there) == expected

            # Everybody gets a list from each worker. The challenger's users take the first item.
            answers(there, placement="cart", include=[])
            firsts = [answer["items"][0]["item_id"] for answer in answers(here, placement="home")]
            events = [{"user_id": user, "item_id": item} for user, item in zip(USERS, firsts, strict=True)]
            before = [event | {"time": 1e9} for event in events]  # of both arms, and too early to count
            taken = [event for event, arm in zip(events, expected, strict=True) if arm == challenger]
            here.post("/v1/events", json={"events": before + taken}).raise_for_status()

            def hidden(client):
                listed = ([item["item_id"] for item in answer["items"]] for answer in answers(client))
                return not any(map(list.__contains__, listed, firsts))

            assert hidden(here)
            eventually(lambda: hidden(there))

            # A night passes. A server that starts afterwards draws the same arms.
            copy.copy(model).save(own_run)
            recsys.prune(own_run, 1)
            with TestClient(create_app(own_run, store=url)) as restarted:
                assert arms(restarted) == arms(here) == arms(there) == expected

            eventually(lambda: len(recorded(url)) == 2 * len(USERS))
            assert server.metric("recsys_lists_total", model=challenger) == 2 * len(taken)
            found = recsys.results(own_run, "home", store=url)
            assert [(arm["version"], arm["users"], arm["rate"]) for arm in found["arms"]] == [
                (control, len(USERS) - len(taken), 0),
                (challenger, len(taken), 1),
            ]
            assert (found["difference"], found["warnings"]) == (1, [])

            recsys.stop_experiment(own_run)
            eventually(lambda: set(arms(here) + arms(there)) == {control})
            recsys.start_experiment(own_run, challenger)
            recsys.promote(own_run, challenger)
            eventually(lambda: set(arms(here) + arms(there)) == {challenger})
    assert "Traceback" not in server.log()

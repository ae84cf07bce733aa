import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from recsys_service import create_app
from recsys_service.request_schemas import PredictQuery

import recsys

TASTE = [{"item_id": item, "rating": 5 if item % 2 else 1} for item in range(1, 11)]


def test_every_way_of_asking_gives_the_number_that_python_does(server, model):
    users, items = [1, "2", "stranger", 4] * 100, [5, 6, 7, "unheard of"] * 100
    expected = model.predict(users, items)
    for size in 4, 400:
        batch = server.post("/v1/predict/batch", user_ids=users[:size], item_ids=items[:size])
        assert batch["ratings"] == pytest.approx(expected["rating"][:size].tolist(), abs=1e-5)
        assert batch["stds"] == pytest.approx(expected["std"][:size].tolist(), abs=1e-5)
        assert batch["user_known"][:4] == [True, True, False, True]
        assert batch["item_known"][:4] == [True, True, True, False]
        assert batch["model"] == model.version
    for position in range(4):
        pair = {"user_id": users[position], "item_id": items[position]}
        assert server.get("/v1/predict", **pair) == server.post("/v1/predict", **pair)
        assert server.post("/v1/predict", **pair) == {
            "user_id": str(users[position]),
            "item_id": str(items[position]),
            "rating": pytest.approx(batch["ratings"][position], abs=1e-5),
            "std": pytest.approx(batch["stds"][position], abs=1e-5),
            "user_known": batch["user_known"][position],
            "item_known": batch["item_known"][position],
            "model": model.version,
        }


def test_requests_that_share_a_forward_pass_each_get_their_own_answer(server, model):
    def ask(user):
        with server.client() as client:
            bodies = [{"user_id": user, "item_id": item or None} for item in range(20)]
            return [client.post("/v1/predict", json=body) for body in bodies]

    with ThreadPoolExecutor(8) as pool:
        for user, (bad, *good) in enumerate(pool.map(ask, range(8))):
            assert bad.status_code == 422
            expected = model.predict([user] * 19, list(range(1, 20)))["rating"].tolist()
            assert [response.json()["rating"] for response in good] == pytest.approx(expected, abs=1e-5)


def test_the_distribution_has_the_rating_as_its_mean(server):
    one = server.get("/v1/predict", user_id=1, item_id=2, distribution=True)
    assert one["levels"] == [1, 2, 3, 4, 5]
    mean = sum(level * share for level, share in zip(one["levels"], one["probabilities"], strict=True))
    assert mean == pytest.approx(one["rating"], abs=1e-3)
    batch = server.post("/v1/predict/batch", user_ids=[1], item_ids=[2], distribution=True)
    assert batch["probabilities"] == [pytest.approx(one["probabilities"], abs=1e-5)]


def test_ratings_describe_a_new_user_on_both_routes(server):
    ratings = [*TASTE, {"item_id": "unheard of", "rating": 3}]
    liked, disliked = (server.post("/v1/predict", item_id=item, ratings=ratings) for item in (21, 22))
    assert liked["rating"] > disliked["rating"] + 1
    assert liked["unknown_items"] == ["unheard of"]
    for users in {}, {"user_ids": ["new", "new"]}:
        batch = server.post("/v1/predict/batch", item_ids=[21, 22], ratings=ratings, **users)
        assert batch["ratings"] == pytest.approx([liked["rating"], disliked["rating"]], abs=1e-5)
        assert batch["unknown_items"] == ["unheard of"]


def test_an_empty_batch_has_an_empty_answer(server):
    assert server.post("/v1/predict/batch", user_ids=[], item_ids=[])["ratings"] == []


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("/v1/predict", {"item_id": 1}, "user_id"),
        ("/v1/predict", {"item_id": 1, "ratings": [{"item_id": 2, "rating": 6}]}, "ratings"),
        ("/v1/predict/batch", {"item_ids": [1]}, "user_ids"),
        ("/v1/predict/batch", {"user_ids": [1], "item_ids": [1], "times": [1, 2]}, "times"),
        ("/v1/predict/batch", {"user_ids": [1], "item_ids": [1, 2]}, "user_ids"),
        ("/v1/predict/batch", {"user_ids": [1, 2], "item_ids": [1, 2], "ratings": TASTE}, "user_ids"),
    ],
)
def test_a_question_without_one_meaning_is_refused(server, path, body, field):
    response = server.http.post(path, json=body)
    assert (response.status_code, response.json()["detail"][0]["loc"]) == (422, ["body", field])


def test_a_learned_model_takes_ratings_too(learned_server):
    def predicted(stars):
        ratings = [{"item_id": item, "rating": stars} for item in range(1, 11)]
        return learned_server.post("/v1/predict", item_id=21, ratings=ratings)["rating"]

    assert predicted(5) > predicted(1)


def test_very_many_ratings_give_the_number_that_python_does(server, model):
    ratings = [*TASTE, *({"item_id": f"other {n}", "rating": 4} for n in range(3000))]
    expected = model.predict(None, 21, ratings=ratings)["rating"][0]
    assert server.post("/v1/predict", item_id=21, ratings=ratings)["rating"] == pytest.approx(
        expected, abs=1e-5
    )


def test_a_model_without_ratings_refuses_to_predict(clicks_server):
    for method, path, request in [
        ("GET", "/v1/predict", {"params": {"user_id": 1, "item_id": 1}}),
        ("POST", "/v1/predict", {"json": {"user_id": 1, "item_id": 1}}),
        ("POST", "/v1/predict/batch", {"json": {"user_ids": [1], "item_ids": [1]}}),
    ]:
        response = clicks_server.http.request(method, path, **request)
        assert response.status_code == 422
        assert "trained without ratings" in response.json()["detail"][0]["msg"]


def test_the_printed_curl_line_works(server, learned_server, clicks_server, monkeypatch):
    monkeypatch.setenv("RECSYS_API_KEY", "open-sesame")
    monkeypatch.setenv("no_proxy", "*")
    for started in server, learned_server, clicks_server:
        line = re.search(r"curl .*", started.log())[0]
        answer = subprocess.run(line, shell=True, capture_output=True, text=True, check=True).stdout
        assert '"user_known":true' in answer
        assert '"item_known":false' not in answer


def test_a_question_is_about_its_own_time(tmp_path):
    """Each user has one good day and one bad day, which only a model that knows the time can tell apart."""
    random = np.random.default_rng(0)
    users, items = np.nonzero(random.random((150, 60)) < 0.5)
    good = random.random(len(users)) < 0.5
    days = np.where(good == users % 2, 1.6e9, 1.7e9)
    times = days + random.integers(0, 600, len(users))
    frame = pd.DataFrame({"user_id": users, "item_id": items, "rating": 2 + 2 * good, "time": times})
    model = recsys.train(frame, lists=False)
    model.save(tmp_path / "run")
    moments = [1.6e9 + 600, 1.7e9 + 600, None]
    expected = model.predict(1, [0] * 3, times=moments)["rating"].tolist()
    assert expected[0] > expected[1] + 0.5
    unseen = str(min(set(range(60)) - set(items[users == 1])))
    with TestClient(create_app(tmp_path / "run")) as client:
        batch = {"user_ids": [1] * 3, "item_ids": [0] * 3, "times": moments}
        assert client.post("/v1/predict/batch", json=batch).json()["ratings"] == pytest.approx(
            expected, abs=1e-4
        )
        for moment, rating in zip(["2020-09-13T12:36:40Z", moments[1]], expected, strict=False):
            pair = {"user_id": 1, "item_id": 0, "time": moment}
            for response in client.post("/v1/predict", json=pair), client.get("/v1/predict", params=pair):
                assert response.json()["rating"] == pytest.approx(rating, abs=1e-4)
            listed = client.post("/v1/recommend", json={"user_id": 1, "include": [unseen], "time": moment})
            then = model.predict(1, unseen, times=moment)["rating"][0]
            assert listed.json()["items"][0]["rating"] == pytest.approx(then, abs=1e-4)
        for typed in "2020-09-13T14:36:40+02:00", "2020-09-13+14:36:40.0+0200", "2020-09-13+12:36:40":
            response = client.get(f"/v1/predict?user_id=1&item_id=0&time={typed}")
            assert response.json()["rating"] == pytest.approx(expected[0], abs=1e-4)


@pytest.mark.parametrize(
    "time",
    ["2024-05-01T12:00:00 02:00", "2024-05-01 12:00 02", "2024-05-01T15:30:00 0530", "2024-05-01 10:00"],
)
def test_a_space_before_a_zone_is_the_plus_that_a_query_lost(time):
    assert PredictQuery(user_id="1", item_id="1", time=time).time == 1_714_557_600

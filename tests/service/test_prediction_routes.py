import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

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
        ("/v1/predict/batch", {"user_ids": [1], "item_ids": [1, 2]}, "user_ids"),
        ("/v1/predict/batch", {"user_ids": [1, 2], "item_ids": [1, 2], "ratings": TASTE}, "user_ids"),
    ],
)
def test_a_question_without_one_meaning_is_refused(server, path, body, field):
    response = server.http.post(path, json=body)
    assert (response.status_code, response.json()["detail"][0]["loc"]) == (422, ["body", field])


def test_a_learned_model_predicts_but_refuses_ratings(learned_server):
    assert learned_server.post("/v1/predict", user_id=1, item_id=2)["user_known"]
    response = learned_server.http.post("/v1/predict", json={"item_id": 1, "ratings": TASTE})
    assert response.status_code == 422
    assert "learned" in response.json()["detail"][0]["msg"]


def test_the_printed_curl_line_works(server, learned_server, monkeypatch):
    monkeypatch.setenv("RECSYS_API_KEY", "open-sesame")
    monkeypatch.setenv("no_proxy", "*")
    for started in server, learned_server:
        line = re.search(r"curl .*", started.log())[0]
        answer = subprocess.run(line, shell=True, capture_output=True, text=True, check=True).stdout
        assert '"user_known":true,"item_known":true' in answer

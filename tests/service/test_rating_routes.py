"""What holds on any store. test_live_ratings.py has what depends on the database."""

import pytest

from recsys.store.database import read_ratings


def listed(server, user_id):
    return [item["item_id"] for item in server.post("/v1/recommend", user_id=user_id, n=1000)["items"]]


def test_stored_ratings_count_once_and_at_once_on_every_route(server, model):
    ratings = {"1": 5, "2": 1, "3": 5, "4": 1, "unheard of": 3}
    expected = model.estimate(["ada"], [21], {0: model.user("ada", ratings)}).rating[0]
    assert abs(expected - server.get("/v1/predict", user_id="ada", item_id=21)["rating"]) > 0.1
    for _ in range(2):
        assert server.rate("ada", ratings) == {
            "accepted": 5,
            "takes_effect": "now",
            "unknown_items": ["unheard of"],
            "model": model.version,
        }
        assert [
            server.get("/v1/predict", user_id="ada", item_id=21)["rating"],
            server.post("/v1/predict/batch", user_ids=[1, " ada "], item_ids=[21, 21])["ratings"][1],
            server.post("/v1/recommend", user_id="ada", include=[21])["items"][0]["rating"],
        ] == pytest.approx([expected] * 3, abs=1e-5)
    assert set(listed(server, "ada")) == set(map(str, range(5, 61)))


def test_a_request_overlays_the_store_which_overlays_the_history(server, model):
    first, second = model.history(100)["item_id"][:2]
    before = server.get("/v1/predict", user_id=100, item_id=21)
    server.rate(100, {first: 3.5, second: 2.5})
    history = {row["item_id"]: row["rating"] for row in server.get("/v1/history", user_id=100)["ratings"]}
    assert (len(history), history[first], history[second]) == (len(model.history(100)), 3.5, 2.5)
    answer = server.post("/v1/predict", user_id="100", item_id=21, ratings=[{"item_id": second, "rating": 5}])
    expected = model.estimate([100], [21], {0: model.user(100, {first: 3.5, second: 5})}).rating[0]
    assert answer["rating"] == pytest.approx(expected, abs=1e-5)
    assert server.delete("/v1/ratings", user_id=100)["deleted"] == 2
    assert server.get("/v1/predict", user_id=100, item_id=21) == before


def test_one_bad_rating_stores_none(server):
    rows = [{"user_id": "bea", "item_id": item, "rating": rating} for item, rating in [(1, 4), (2, 5.5)]]
    response = server.http.post("/v1/ratings", json={"ratings": rows})
    assert (response.status_code, response.json()["detail"][0]["loc"]) == (422, ["body", "ratings"])
    assert server.get("/v1/ratings", user_id="bea")["ratings"] == []


def test_a_pair_given_twice_keeps_its_last_rating_beside_the_run(server):
    rows = [{"user_id": "cy", "item_id": item, "rating": rating} for item, rating in [(5, 1), ("5", 4)]]
    assert server.post("/v1/ratings", ratings=rows)["accepted"] == 1
    assert server.get("/v1/ratings", user_id="cy")["ratings"] == [
        {"item_id": "5", "title": "Film 5", "rating": 4}
    ]
    stored = read_ratings(f"{server.run}.ratings.db")
    assert stored[stored["user_id"] == "cy"].to_numpy().tolist() == [["cy", "5", 4]]


def test_a_mistyped_deletion_of_one_rating_deletes_nothing(server):
    server.rate("dee", {1: 4, 2: 3})
    for query, body in [("&item=1", None), ("&item_id=", None), ("", {"item_id": 1})]:
        assert server.http.request("DELETE", f"/v1/ratings?user_id=dee{query}", json=body).status_code == 422
    assert server.delete("/v1/ratings", user_id="dee", item_id=1)["deleted"] == 1
    assert [row["item_id"] for row in server.get("/v1/ratings", user_id="dee")["ratings"]] == ["2"]


def test_a_learned_model_stores_and_hides_and_says_when_it_will_learn(learned_server):
    best, *rest = listed(learned_server, 100)
    before = learned_server.get("/v1/predict", user_id=100, item_id=21)
    assert learned_server.rate(100, {best: 1})["takes_effect"] == "next_training"
    assert listed(learned_server, 100) == rest
    assert learned_server.get("/v1/predict", user_id=100, item_id=21) == before

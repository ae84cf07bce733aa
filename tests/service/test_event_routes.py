"""What holds on any store. test_follower.py has what depends on the database."""

import time
from contextlib import closing

import pytest

import recsys
from recsys.store import RatingStore


def listed(server, user_id):
    return [item["item_id"] for item in server.post("/v1/recommend", user_id=user_id, n=1000)["items"]]


def in_python(server):
    return recsys.load(server.run, store=f"{server.run}.ratings.db")


def test_stored_ratings_count_once_and_at_once_on_every_route(writable, model):
    ratings = {"1": 5, "2": 1, "3": 5, "4": 1, "unheard of": 3}
    stranger = writable.get("/v1/predict", user_id="ada", item_id=21)["rating"]
    for _ in range(2):
        assert writable.rate("ada", ratings) == {
            "accepted": 5,
            "unknown_items": ["unheard of"],
            "model": model.version,
        }
        expected = in_python(writable).predict("ada", 21)["rating"][0]
        assert abs(expected - stranger) > 0.1
        assert [
            writable.get("/v1/predict", user_id="ada", item_id=21)["rating"],
            writable.post("/v1/predict/batch", user_ids=[1, " ada "], item_ids=[21, 21])["ratings"][1],
            writable.post("/v1/recommend", user_id="ada", include=[21])["items"][0]["rating"],
        ] == pytest.approx([expected] * 3, abs=1e-5)
    assert set(listed(writable, "ada")) & set(map(str, range(1, 61))) == set(map(str, range(5, 61)))


def test_a_request_overlays_the_store_which_overlays_the_history(writable, model):
    first, second = model.history(100)["item_id"][:2]
    before = writable.get("/v1/predict", user_id=100, item_id=21)
    writable.rate(100, {first: 3.3, second: 2.5})
    history = {row["item_id"]: row for row in writable.get("/v1/history", user_id=100)["ratings"]}
    assert len(history) == len(model.history(100))
    assert (history[first]["rating"], history[first]["source"]) == (3.3, "stored")
    answer = writable.post(
        "/v1/predict", user_id="100", item_id=21, ratings=[{"item_id": second, "rating": 5}]
    )
    expected = in_python(writable).predict(100, 21, ratings={second: 5})["rating"][0]
    assert answer["rating"] == pytest.approx(expected, abs=1e-5)
    assert writable.delete("/v1/ratings", user_id=100)["deleted"] == 2
    assert writable.get("/v1/predict", user_id=100, item_id=21) == pytest.approx(before, abs=1e-5)


def test_a_history_is_whole_and_marks_its_held_out_rows(server, model):
    test = model.test_events
    user = test.users.labels(test.user_rows[:1])[0].as_py()
    history = server.get("/v1/history", user_id=user)["ratings"]
    sources = [row["source"] for row in history]
    assert sources.count("held_out") == (test.user_rows == test.user_rows[0]).sum()
    assert sources.count("fitted") == model.snapshot.model.user_counts[model.users.row(user)]
    ratings = [row["rating"] for row in history]
    assert ratings == sorted(ratings, reverse=True)


def test_a_time_is_the_clients_in_any_spelling_or_else_the_servers(writable):
    noon = 1714564800
    times = [noon, noon * 1000, "2024-05-01T12:00:00Z", "2024-05-01T14:00+02:00", "2024-05-01 12:00", None]
    rows = [{"user_id": "eve", "item_id": n, "rating": 4, "time": given} for n, given in enumerate(times, 1)]
    writable.post("/v1/ratings", ratings=rows)
    *given, stamped = (row["time"] for row in writable.get("/v1/ratings", user_id="eve")["ratings"])
    assert (given, stamped) == ([noon] * 5, pytest.approx(time.time(), abs=60))


def test_an_event_hides_its_item_and_never_replaces_a_rating(writable):
    writable.rate("fay", {1: 5})
    events = [{"user_id": "fay", "item_id": item, "time": 1e9 + item, "weight": 2} for item in (1, 2, 3, 3)]
    for _ in range(2):
        assert writable.post("/v1/events", events=events)["accepted"] == 4
    history = writable.get("/v1/history", user_id="fay")
    assert [(row["item_id"], row["rating"]) for row in history["ratings"]] == [("1", 5)]
    assert history["events"] == [
        {"item_id": str(item), "title": f"Film {item}", "time": 1e9 + item, "source": "stored"}
        | {"count": count}
        for item, count in [(3, 2), (2, 1), (1, 1)]
    ]
    assert {"1", "2", "3"}.isdisjoint(listed(writable, "fay"))


def test_an_erased_user_is_a_stranger(writable):
    writable.rate(99, {1: 5})
    assert writable.delete("/v1/users", user_id=99)["deleted"] == 1
    assert writable.get("/v1/history", user_id=99)["ratings"] == []
    assert writable.post("/v1/recommend", user_id=99) == writable.post("/v1/recommend")
    erased, stranger = (writable.get("/v1/predict", user_id=id, item_id=2) for id in (99, "stranger"))
    assert erased == stranger | {"user_id": "99"}


def test_a_model_without_ratings_takes_only_events(clicks_server):
    rows = [{"user_id": "gus", "item_id": 1, "rating": 5}]
    assert clicks_server.refusal("POST", "/v1/ratings", json={"ratings": rows}) == (422, "body", "ratings")
    clicks_server.post("/v1/events", events=[{"user_id": "gus", "item_id": item} for item in (1, 3, 5)])
    assert all(int(item) % 2 for item in listed(clicks_server, "gus")[:5])


def test_a_write_of_nothing_is_harmless(writable):
    assert writable.post("/v1/ratings", ratings=[])["accepted"] == 0
    assert writable.post("/v1/events", events=[])["accepted"] == 0
    assert writable.put("/v1/items", items=[])["accepted"] == 0


def test_one_bad_rating_stores_none(server):
    rows = [{"user_id": "bea", "item_id": item, "rating": rating} for item, rating in [(1, 4), (2, 5.5)]]
    response = server.http.post("/v1/ratings", json={"ratings": rows})
    assert (response.status_code, response.json()["detail"][0]["loc"]) == (422, ["body", "ratings"])
    assert server.get("/v1/ratings", user_id="bea")["ratings"] == []


def test_a_pair_given_twice_keeps_its_last_rating_beside_the_run(writable):
    rows = [{"user_id": "cy", "item_id": item, "rating": rating} for item, rating in [(5, 1), ("5", 4)]]
    assert writable.post("/v1/ratings", ratings=rows)["accepted"] == 1
    (row,) = writable.get("/v1/ratings", user_id="cy")["ratings"]
    assert row.items() >= {"item_id": "5", "title": "Film 5", "rating": 4}.items()
    with closing(RatingStore(f"{writable.run}.ratings.db")) as store:
        stored = store.read().to_table().to_pylist()
    assert [(row["item_id"], row["rating"]) for row in stored if row["user_id"] == "cy"] == [
        ("5", 1),
        ("5", 4),
    ]


def test_a_mistyped_deletion_of_one_rating_deletes_nothing(writable):
    writable.rate("dee", {1: 4, 2: 3})
    for query, body in [("&item=1", None), ("&item_id=", None), ("", {"item_id": 1})]:
        assert (
            writable.http.request("DELETE", f"/v1/ratings?user_id=dee{query}", json=body).status_code == 422
        )
    assert writable.delete("/v1/ratings", user_id="dee", item_id=1)["deleted"] == 1
    assert [row["item_id"] for row in writable.get("/v1/ratings", user_id="dee")["ratings"]] == ["2"]


def test_a_learned_model_takes_in_a_rating_at_once(learned_server):
    best = listed(learned_server, 100)[0]
    before = learned_server.get("/v1/predict", user_id=100, item_id=21)["rating"]
    assert learned_server.rate(100, {best: 1})["accepted"] == 1
    assert best not in listed(learned_server, 100)
    assert learned_server.get("/v1/predict", user_id=100, item_id=21)["rating"] < before

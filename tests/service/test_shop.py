"""What a shop asks: kinds and sessions, repeats, filters and rules, baskets and audiences."""

import json
import threading
import time
from collections import Counter
from contextlib import closing

import pytest
from fastapi.testclient import TestClient
from recsys_service import create_app

import recsys
from recsys.data.catalogue import Catalogue
from recsys.store import RatingStore

ACME, CHEAP = {"brand": "Acme"}, {"price": {"$lte": 50}}


@pytest.fixture(scope="module")
def tills(serve, shop_run, tmp_path_factory):
    """The shop, with a store that tests may write to."""
    with serve(shop_run, "--store", url := str(tmp_path_factory.mktemp("tills") / "ratings.db")) as server:
        server.store = url
        yield server


def numbers(answer):
    return [int(item["item_id"]) for item in answer["items"]]


def listed(server, **request):
    return numbers(server.post("/v1/recommend", **request))


@pytest.mark.parametrize(
    "options",
    [
        {"seen": "exclude"},
        {"where": {"$or": [ACME, CHEAP]}},
        {"boost": [{"where": ACME, "by": 1e6}]},
        {"at_most": {"brand": 1}},
        {"explore": 0.5},
        {"events": [{"item_id": 21, "kind": "purchase", "session_id": "now"}] * 2},
    ],
)
def test_each_option_gives_the_list_that_python_does(shop, shop_run, options):
    expected = recsys.load(shop_run).recommend(1, **options)["item_id"].astype(int).tolist()
    assert listed(shop, user_id=1, **options) == expected != listed(shop, user_id=1)


def test_seen_leaves_out_allows_or_keeps_to_what_the_user_has_had(shop):
    had = {seen: set(listed(shop, user_id=1, n=100, seen=seen)) for seen in ("exclude", "allow", "only")}
    assert had == {"exclude": set(range(3, 46)), "allow": set(range(1, 46)), "only": {1, 2}}
    assert listed(shop, user_id=1) == listed(shop, user_id=1, seen="allow")


def test_where_filters_lists_and_similar_items(shop):
    assert sorted(listed(shop, where=CHEAP)) == [1, 2, 3, 4, 5]
    assert listed(shop, where=CHEAP | ACME) == [4]
    assert sorted(numbers(shop.get("/v1/similar", item_id=3, where=json.dumps(CHEAP)))) == [1, 2, 4, 5]


def test_a_boost_raises_or_lowers_the_matching_items(shop):
    raised, lowered = (listed(shop, n=5, boost=[{"where": ACME, "by": by}]) for by in (1e6, 1e-6))
    assert ([item % 4 == 0 for item in raised], any(item % 4 == 0 for item in lowered)) == ([True] * 5, False)


def test_a_cap_counts_the_earlier_pages(shop):
    pages = [listed(shop, user_id=2, at_most={"brand": 2}, n=5, offset=offset) for offset in (0, 5)]
    assert Counter(item % 4 for page in pages for item in page) == dict.fromkeys(range(4), 2)


def test_exploring_gives_its_share_to_items_with_few_events_and_marks_them(shop):
    items = shop.post("/v1/recommend", user_id=2, explore=0.3)["items"]
    assert sum(item["explored"] for item in items) == 3
    assert "explored" not in shop.post("/v1/recommend", user_id=2)["items"][0]


def test_together_gives_what_shares_an_order(shop, server):
    assert numbers(shop.get("/v1/similar", item_id=7, by="together")) == [8]
    assert server.refusal("GET", "/v1/similar?item_id=7&by=together") == (422, "query", "by")


def test_an_audience_is_that_of_python(shop, shop_run):
    expected = recsys.load(shop_run).audience(7, 8)
    users = shop.get("/v1/audience", item_id=7, n=5, offset=3)["users"]
    assert [user["user_id"] for user in users] == expected["user_id"][3:].tolist()
    assert [user["score"] for user in users] == pytest.approx(expected["score"][3:].tolist())
    assert shop.refusal("GET", "/v1/audience?item_id=nothing") == (404, "query", "item_id")


@pytest.mark.parametrize(
    ("body", "loc"),
    [
        ({"seen": "never"}, ["seen"]),
        ({"where": {"colour": "red"}}, ["where"]),
        ({"where": {"price": {"$near": 5}}}, ["where"]),
        ({"where": {"price": {"$lt": "cheap"}}}, ["where"]),
        ({"where": CHEAP, "tag": "Opera"}, ["tag"]),
        ({"where": CHEAP, "boost": [{"where": {"colour": "red"}, "by": 2}]}, ["boost"]),
        ({"boost": [{"where": CHEAP, "by": 0}]}, ["boost", 0, "by"]),
        ({"at_most": {"colour": 1}}, ["at_most"]),
        ({"at_most": {"brand": 0}}, ["at_most", "brand"]),
        ({"explore": 2}, ["explore"]),
        ({"events": [{"item_id": 1, "kind": 7}]}, ["events", 0, "kind"]),
        ({"events": [{"item_id": 1, "session_id": " "}]}, ["events", 0, "session_id"]),
    ],
)
def test_a_fault_in_a_list_is_laid_to_its_field(shop, body, loc):
    assert shop.refusal("POST", "/v1/recommend", json=body) == (422, "body", *loc)


@pytest.mark.parametrize(
    ("field", "value"), [("where", "{"), ("where", "[]"), ("where", '{"colour": 1}'), ("by", "colour")]
)
def test_a_fault_in_similar_items_is_laid_to_its_field(shop, field, value):
    assert shop.refusal("GET", "/v1/similar", params={"item_id": 1, field: value}) == (422, "query", field)


def test_kinds_and_sessions_are_stored(tills):
    given = [("Add to cart", "a"), ("purchase", "a"), ("purchase", 7)]
    events = [{"user_id": "ada", "item_id": 5, "kind": kind, "session_id": id} for kind, id in given]
    assert tills.post("/v1/events", events=events)["accepted"] == 3
    history = tills.get("/v1/history", user_id="ada")["events"]
    assert {event["kind"]: event["count"] for event in history} == {"add_to_cart": 1, "purchase": 2}
    with closing(RatingStore(tills.store)) as store:
        stored = store.read()
    first, second, third = stored.sessions[stored.user_rows == stored.users.row("ada")]
    assert first == second != third


def test_a_refund_is_no_reason_for_a_list(shop):
    def reasons(kind):
        answer = shop.post("/v1/recommend", events=[{"item_id": 7, "kind": kind}], reasons=1)
        return {reason["item_id"] for item in answer["items"] for reason in item["reasons"]}

    assert (reasons("purchase"), reasons("refund")) == ({"7"}, set())


def test_a_time_over_a_day_ahead_is_refused_and_a_smaller_lead_is_now(tills):
    event = {"user_id": "bea", "item_id": 5, "time": time.time() + 25 * 3600}
    at_fault = (422, "body", "events", 0, "time")
    assert tills.refusal("POST", "/v1/events", json={"events": [event]}) == at_fault
    asked = {"events": [{"item_id": 5, "time": "2099-01-01"}]}
    assert tills.refusal("POST", "/v1/recommend", json=asked) == at_fault
    tills.post("/v1/events", events=[event | {"time": time.time() + 23 * 3600}])
    (stored,) = tills.get("/v1/history", user_id="bea")["events"]
    assert stored["time"] == pytest.approx(time.time(), abs=60)


def test_a_weight_of_0_is_not_stored_but_may_be_part_of_a_question(tills):
    event = {"item_id": 5, "weight": 0}
    refusal = tills.refusal("POST", "/v1/events", json={"events": [event | {"user_id": "cy"}]})
    assert refusal == (422, "body", "events", 0, "weight")
    assert set(listed(tills, events=[event], seen="exclude", n=100)) == set(range(1, 46)) - {5}


def test_a_misspelt_feature_is_refused_and_the_right_one_counts_at_once(tills):
    response = tills.http.put("/v1/items", json={"items": [{"item_id": 40, "features": {"prise": 1}}]})
    (fault,) = response.json()["detail"]
    assert (response.status_code, fault["loc"]) == (422, ["body", "items"])
    assert "did you mean price" in fault["msg"]
    assert listed(tills, where={"price": 1}) == []
    tills.put("/v1/items", items=[{"item_id": 40, "features": {"price": 1}}])
    assert listed(tills, where={"price": 1}) == [40]


def test_a_large_catalogue_is_never_filtered_on_the_event_loop(shop_run, tmp_path, monkeypatch):
    threads, matching = [], Catalogue.matching

    def noted(*arguments):
        threads.append(threading.current_thread().name)
        return matching(*arguments)

    monkeypatch.setattr("recsys.answers.filters.SMALL_CATALOGUE", 10)
    monkeypatch.setattr(Catalogue, "matching", noted)
    with TestClient(create_app(shop_run, store=tmp_path / "ratings.db")) as client:
        for item in 1, 2:
            for body in {"where": CHEAP}, {"where": CHEAP}, {"boost": [{"where": ACME, "by": 2}]}:
                assert client.post("/v1/recommend", json=body).status_code == 200
            client.post("/v1/events", json={"events": [{"user_id": 1, "item_id": item}]})
    assert set(threads) == {"bulk_0"}

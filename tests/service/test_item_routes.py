import pytest


def ids(answer):
    return [item["item_id"] for item in answer["items"]]


def test_titles_are_searched_as_plain_text(server):
    assert ids(server.get("/v1/items", q="film 33"))[0] == "33"
    assert ids(server.get("/v1/items", q="no such (film")) == []
    counts = [item["ratings"] for item in server.get("/v1/items", n=20)["items"]]
    assert (len(counts), counts) == (20, sorted(counts, reverse=True))


def test_a_search_has_pages_and_a_total(server):
    whole, page = server.get("/v1/items", q="film", n=100), server.get("/v1/items", q="film", n=5, offset=10)
    assert (page["total"], ids(page)) == (58, ids(whole)[10:15])


def test_an_item_is_added_changed_and_withdrawn(writable):
    def found():
        return [
            ids(writable.get("/v1/items", q="metropolis")),
            ids(writable.post("/v1/recommend", user_id=1, tag="Silent")),
            ids(writable.get("/v1/similar", item_id=2, tag="Silent")),
        ]

    item = {"item_id": "m", "title": "Metropolis", "tags": ["Drama", "Silent"], "features": {"year": 1927}}
    assert writable.put("/v1/items", items=[item])["accepted"] == 1
    assert found() == [["m"]] * 3
    assert writable.rate("hal", {"m": 5})["unknown_items"] == []
    writable.put("/v1/items", items=[{"item_id": "m", "available": False}])
    assert found() == [[]] * 3
    writable.put("/v1/items", items=[{"item_id": "m", "available": True}])
    assert found() == [["m"]] * 3


@pytest.mark.parametrize(
    ("fields", "loc"),
    [
        ('"titel": "x"', ["titel"]),
        ('"available": "no"', ["available"]),
        ('"tags": "Drama"', ["tags"]),
        (r'"title": "\ud800"', ["title"]),
        ('"features": {"year": NaN}', ["features", "year"]),
        ('"features": {"year": {"from": 1}}', ["features", "year"]),
    ],
)
def test_one_bad_item_stores_none(writable, fields, loc):
    body = f'{{"items": [{{"item_id": "good"}}, {{"item_id": "bad", {fields}}}]}}'
    refusal = writable.refusal("PUT", "/v1/items", content=body, headers={"Content-Type": "application/json"})
    assert refusal == (422, "body", "items", 1, *loc)
    assert writable.refusal("GET", "/v1/similar?item_id=good")[0] == 404


def test_a_vector_is_a_feature(writable):
    item = {"item_id": "v", "features": {"embedding": [0.1, -2]}}
    assert writable.put("/v1/items", items=[item])["accepted"] == 1

import pytest


def ids(answer):
    return [item["item_id"] for item in answer["items"]]


@pytest.mark.parametrize(
    "options",
    [
        {"n": 3},
        {"n": 1000},
        {"include": [2, "4", 6, 8, "unheard of"]},
        {"include": []},
        {"exclude": list(range(1, 40))},
        {"tag": "Drama"},
        {"min_ratings": 38},
        {"rank_by": "rating"},
    ],
)
def test_each_option_gives_the_list_that_python_does(server, model, options):
    expected = model.recommend(1, **options)
    answer = server.post("/v1/recommend", user_id=1, **options)
    assert ids(answer) == expected["item_id"].tolist() != ids(server.post("/v1/recommend", user_id=1))
    assert [item["rating"] for item in answer["items"]] == pytest.approx(
        expected["rating"].tolist(), abs=1e-5
    )
    assert (answer["user_known"], answer["model"]) == (True, model.version)


def test_a_stranger_gets_a_flagged_list(server):
    for body in {}, {"user_id": "stranger"}:
        answer = server.post("/v1/recommend", **body)
        assert (len(answer["items"]), answer["user_known"]) == (10, False)


def test_ratings_give_a_list_with_reasons_and_distributions(server):
    ratings = [{"item_id": item, "rating": 5 if item % 2 else 1} for item in range(1, 11)]
    answer = server.post("/v1/recommend", ratings=ratings, n=5, reasons=2, distribution=True)
    assert len(answer["items"]) == 5
    for item in answer["items"]:
        assert int(item["item_id"]) in range(11, 60, 2)
        assert item["title"] == f"Film {item['item_id']}"
        assert sum(item["probabilities"]) == pytest.approx(1, abs=1e-5)
        assert [int(reason["item_id"]) <= 10 for reason in item["reasons"]] == [True, True]


def test_a_missing_title_is_left_out(server):
    (item,) = server.post("/v1/recommend", include=[60])["items"]
    assert item.keys() == {"item_id", "rating", "std", "score"}


def test_a_learned_model_lists_but_gives_no_reasons(learned_server):
    assert len(learned_server.post("/v1/recommend", user_id=1)["items"]) == 10
    response = learned_server.http.post("/v1/recommend", json={"user_id": 1, "reasons": 1})
    assert (response.status_code, response.json()["detail"][0]["loc"]) == (422, ["body", "reasons"])


def test_similar_items_are_those_that_python_gives(server, model):
    assert ids(server.get("/v1/similar", item_id=3, n=4)) == model.similar_items(3, 4)["item_id"].tolist()
    response = server.http.get("/v1/similar", params={"item_id": "unheard of"})
    assert (response.status_code, response.json()["detail"][0]["loc"]) == (404, ["query", "item_id"])


def test_titles_are_searched_as_plain_text(server):
    assert ids(server.get("/v1/items", q="film 33")) == ["33"]
    assert ids(server.get("/v1/items", q="no such (film")) == []
    counts = [item["ratings"] for item in server.get("/v1/items", n=20)["items"]]
    assert (len(counts), counts) == (20, sorted(counts, reverse=True))

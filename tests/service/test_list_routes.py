import asyncio

import httpx
import pytest
from recsys_service import create_app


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
        {"offset": 4},
        {"diversity": 1},
        {"tag": ["Comedy", "Drama"]},
        {"events": [{"item_id": item, "weight": 3} for item in range(2, 60, 2)]},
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


def test_a_learned_model_gives_reasons_too(learned_server):
    assert learned_server.post("/v1/recommend", user_id=1, reasons=1)["items"][0]["reasons"]


def test_lists_that_share_a_pass_each_get_their_own_answer(run, model, tmp_path):
    bodies = [
        {"user_id": user, "n": user, "tag": [None, "Drama", "no such tag"][user % 3]} for user in range(1, 13)
    ]

    async def ask_together(app):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test") as client:
            return await asyncio.gather(*(client.post("/v1/recommend", json=body) for body in bodies))

    responses = asyncio.run(ask_together(create_app(run, store=tmp_path / "ratings.db")))
    for body, response in zip(bodies, responses, strict=True):
        if body["tag"] == "no such tag":
            assert (response.status_code, response.json()["detail"][0]["loc"]) == (422, ["body", "tag"])
        else:
            assert ids(response.json()) == model.recommend(**body)["item_id"].tolist()


def test_a_model_without_ratings_lists_without_them(clicks_server):
    answer = clicks_server.post(
        "/v1/recommend", events=[{"item_id": 1}, {"item_id": "unheard of"}], reasons=1
    )
    assert answer["unknown_items"] == ["unheard of"]
    assert answer["items"][0].keys() == {"item_id", "title", "score", "reasons"}
    assert answer["items"][0]["reasons"][0].keys() == {"item_id", "title", "contribution"}
    described = clicks_server.get("/v1/model")
    assert (described["has_ratings"], "scale" in described) == (False, False)
    for field, value in {
        "rank_by": "rating",
        "distribution": True,
        "ratings": [{"item_id": 1, "rating": 1}],
    }.items():
        assert clicks_server.refusal("POST", "/v1/recommend", json={field: value}) == (422, "body", field)


@pytest.mark.parametrize(
    "filters",
    [
        {"offset": 2},
        {"tag": "Drama"},
        {"tag": ["Drama", "Comedy"]},
        {"include": [2, 5]},
        {"exclude": ["5"]},
        {"min_ratings": 38},
    ],
)
def test_similar_takes_the_filters_of_recommend(server, model, filters):
    expected = model.similar_items(3, 100, **filters)["item_id"].tolist()
    assert ids(server.get("/v1/similar", item_id=3, n=100, **filters)) == expected
    assert len(expected) < len(model.similar_items(3, 100))


def test_similar_items_are_those_that_python_gives(server, model):
    assert ids(server.get("/v1/similar", item_id=3, n=4)) == model.similar_items(3, 4)["item_id"].tolist()
    response = server.http.get("/v1/similar", params={"item_id": "unheard of"})
    assert (response.status_code, response.json()["detail"][0]["loc"]) == (404, ["query", "item_id"])

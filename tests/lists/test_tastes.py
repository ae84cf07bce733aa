"""What is in a list, on a shop whose right answers are planted."""

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys import RecsysError
from recsys.answers.lists import ListRequest, queries_of
from recsys.answers.requests import ListOptions


def shelves_of(answer):
    return answer["item_id"].str.split("-").str[0].tolist()


def crowd(item, size):
    return pd.DataFrame({"user_id": [f"visitor{n}" for n in range(size)], "item_id": item, "rating": 5})


def test_one_rating_shows_a_taste(trained):
    assert shelves_of(trained.recommend(ratings={"Western-7": 5})) == ["Western"] * 10


def test_a_list_knows_what_comes_next(trained, clicks):
    steps = [{"item_id": f"Horror-{n}", "rating": 5, "time": 1_610_000_000 + n} for n in range(20, 26)]
    assert trained.recommend(ratings=steps)["item_id"][0] == "Horror-26"
    assert clicks.recommend(events=steps)["item_id"][0] == "Horror-26"


def test_a_list_follows_the_latest_event(live):
    assert "Western" not in shelves_of(live.recommend("u0", 3))
    live.observe(pd.DataFrame({"user_id": "u0", "item_id": ["Western-30", "Western-31"], "rating": 5}))
    assert "Western-32" in set(live.recommend("u0", 3)["item_id"])


def test_a_disliked_item_does_not_pull_in_its_neighbours(trained):
    liked = trained.recommend(ratings={"Children-7": 5, "Horror-7": 5})
    disliked = trained.recommend(ratings={"Children-7": 5, "Horror-7": 1})
    assert "Horror" in shelves_of(liked)
    assert "Horror" not in shelves_of(disliked)
    one, other = (
        trained.recommend(ratings={item: 1}, exclude=["Horror-7", "Western-7"])
        for item in ("Horror-7", "Western-7")
    )
    assert one["item_id"].tolist() == other["item_id"].tolist()


def test_two_stars_are_a_dislike_among_half_stars_too(shop):
    model = recsys.train(shop.replace({"rating": {1: 0.5}}), sweeps=1, epochs=0)
    worst, poor = (model.recommend(ratings={"Horror-7": stars})["item_id"].tolist() for stars in (0.5, 2))
    assert poor == worst


def test_a_middling_rating_alone_pulls_less_than_a_high_one(bare):
    model = recsys.Recommender(bare.snapshot)
    middling, high = (model.recommend(ratings={"Horror-7": stars})["score"][0] for stars in (3, 5))
    assert middling < high / 2


def test_small_weights_are_no_dislike(bare):
    model = recsys.Recommender(bare.snapshot)
    light, usual = (model.recommend(events=[{"item_id": "Horror-7", "weight": w}]) for w in (0.01, 1))
    assert light["item_id"][:3].tolist() == usual["item_id"][:3].tolist()
    assert light["score"][0] == pytest.approx(usual["score"][0], rel=0.1)


def test_a_thumbs_down_among_clicks_is_a_dislike(shop):
    model = recsys.train(shop.assign(rating=np.where(shop["rating"] > 1, None, "down")), sweeps=1, epochs=0)
    answer = model.recommend(ratings={"Horror-7": 0}, events=["Western-7"], reasons=2)
    assert shelves_of(answer) == ["Western"] * 10
    assert {reason["item_id"] for reasons in answer["reasons"] for reason in reasons} == {"Western-7"}


def test_a_liked_item_is_not_named_for_what_a_middling_one_brought(trained):
    answer = trained.recommend(n=180, ratings={"Horror-7": 3, "Western-40": 4}, reasons=1)
    near = answer[answer["item_id"].isin([f"Horror-{place}" for place in range(3, 12)])]
    assert near["reasons"].tolist() == [[]] * 8


def test_events_may_be_a_series_of_ids(trained):
    ids = pd.Series(["Horror-7", "Horror-8"], index=[5, 6])
    pd.testing.assert_frame_equal(trained.recommend(events=ids), trained.recommend(events=ids.tolist()))


def test_reasons_are_the_nearest_things_that_the_user_liked_or_chose(trained):
    ratings = {"Horror-7": 5, "Horror-9": 1, "Horror-10": 3, "Western-40": 4}
    answer = trained.recommend(n=1000, ratings=ratings, events=["Children-20"], reasons=5).set_index(
        "item_id"
    )
    named = {reason["item_id"]: reason["rating"] for reasons in answer["reasons"] for reason in reasons}
    assert named == {"Horror-7": 5, "Western-40": 4, "Children-20": None}
    for item, reason in (
        ("Horror-8", "Horror-7"),
        ("Western-41", "Western-40"),
        ("Children-21", "Children-20"),
    ):
        assert answer["reasons"][item][0]["item_id"] == reason
    assert trained.recommend("nobody", 2, reasons=1)["reasons"].tolist() == [[], []]


def test_a_contribution_is_the_items_part_of_the_retrieval_score(trained):
    user = trained.user(None, {"Horror-7": 5})
    answer, snapshot = trained.recommend(user, 5, reasons=1), trained.snapshot
    pipeline, items = snapshot.lists.pipeline, snapshot.catalogue.rows(answer["item_id"])[None]
    requests = [ListRequest(user, ListOptions())]
    queries, _ = queries_of(snapshot, requests, snapshot.lists.popularity, np.zeros(1), False, False)
    features = pipeline.features(queries, pipeline.retrieve(queries), items.astype(np.int32))
    personal = {name: weight for name, weight in pipeline.score_weights.items() if name != "popular"}
    scores = sum(weight * features[f"{name} score"][0] for name, weight in personal.items())
    np.testing.assert_allclose([own[0]["contribution"] for own in answer["reasons"]], scores, atol=0.005)


@pytest.mark.parametrize("shelf", ["Horror", "Children"])
def test_items_without_events_are_chosen_by_their_features(live, shelves, shelf):
    unrated = shelves["item_id"][shelves["item_id"].str.contains("new")].tolist()
    ratings = {f"{shelf}-3": 5}
    assert shelves_of(live.recommend(n=3, ratings=ratings, include=unrated)) == [shelf] * 3

    added = [{"item_id": f"{genre}-added", "tags": [genre]} for genre in ("Western", "Horror", "Children")]
    live.update_items(added)
    among = [item["item_id"] for item in added]
    assert shelves_of(live.recommend(n=1, ratings=ratings, include=among)) == [shelf]
    assert shelves_of(live.similar_items(f"{shelf}-added", 3)) == [shelf] * 3


def test_features_that_come_before_the_first_list_count_too(shop, shelves):
    model = recsys.train(shop, items=shelves, lists=False, epochs=0, sweeps=1)
    model.update_items([{"item_id": f"{genre}-added", "tags": [genre]} for genre in ("Western", "Horror")])
    answer = model.recommend(n=1, ratings={"Horror-3": 5}, include=["Western-added", "Horror-added"])
    assert model.record.lists is None
    assert shelves_of(answer) == ["Horror"]


@pytest.mark.parametrize("time", [True, False])
def test_a_new_item_is_listed_while_it_trends(shop, bare, time):
    model = recsys.Recommender(bare.snapshot) if time else recsys.train(shop, time=False, epochs=0, sweeps=1)
    model.observe(crowd("hit", 100))
    assert model.recommend("nobody")["item_id"][0] == "hit"
    assert "hit" not in set(model.recommend("nobody", time=1_610_000_000)["item_id"])
    model.forget(crowd("hit", 100)["user_id"])
    assert "hit" not in set(model.recommend("nobody")["item_id"])


@pytest.mark.parametrize("time", [True, False])
def test_a_ranker_that_never_saw_an_item_take_off_lists_one(ratings, time):
    model = recsys.train(ratings.drop(columns="rating"), time=time)
    model.observe(crowd("hit", 60).drop(columns="rating"))
    assert model.snapshot.model.pipeline.ranker.mlp is not None
    assert model.recommend("nobody")["item_id"][0] == "hit"
    assert np.mean(["hit" in set(model.recommend(user)["item_id"]) for user in range(1, 21)]) > 0.8


@pytest.mark.parametrize(("stars", "expected"), [([5], ["new"]), ([3], []), ([1, 1, 1, 5], [])])
def test_only_an_item_that_is_liked_takes_off(live, stars, expected):
    live.observe(crowd("new", 80).assign(rating=np.resize(stars, 80)))
    trends = live.snapshot.with_lists().lists.popularity.trends
    assert live.catalogue.describe(trends.items[trends.surges[1:] > 0])["item_id"] == expected


def test_an_item_that_only_its_trend_brought_has_no_reason(live):
    live.update_items([{"item_id": "hit"}])
    live.observe(crowd("hit", 100))
    answer = live.recommend(n=100, ratings={"Horror-7": 5}, reasons=1).set_index("item_id")
    assert answer["reasons"]["hit"] == []


def test_an_outcry_is_no_trend(bare):
    model = recsys.Recommender(bare.snapshot)
    model.observe(crowd("flop", 100).assign(rating=1))
    assert "flop" not in set(model.recommend("nobody", n=100)["item_id"])


def test_diversity_trades_the_order_for_variety(trained):
    ratings = {"Horror-7": 5, "Horror-8": 5, "Western-3": 4}
    vectors = trained.item_embeddings()

    def likeness(diversity):
        listed = vectors.loc[trained.recommend(ratings=ratings, diversity=diversity)["item_id"]].to_numpy()
        return (listed @ listed.T).mean()

    assert likeness(0) > likeness(0.6) > likeness(1)


def test_similar_items_are_those_of_a_cosine_search(trained):
    similar, vectors = trained.similar_items("Horror-7"), trained.item_embeddings()
    cosines = (vectors @ vectors.loc["Horror-7"]).drop("Horror-7").nlargest(10)
    assert similar["item_id"].tolist() == cosines.index.tolist()
    np.testing.assert_allclose(similar["score"], cosines, atol=1e-5)
    assert shelves_of(similar) == ["Horror"] * 10
    assert {"Horror-6", "Horror-8"} <= set(similar["item_id"][:4])
    assert trained.similar_items("Horror-7", 4, offset=6)["item_id"].tolist() == cosines.index[6:].tolist()
    with pytest.raises(RecsysError, match="no item 'nothing'"):
        trained.similar_items("nothing")


def test_similar_items_share_their_fans_where_all_share_their_audience():
    random = np.random.default_rng(0)
    users, items = np.nonzero(random.random((200, 60)) < 0.3)
    stars = np.where(users % 3 == items % 3, 5, 2) - random.integers(0, 2, len(users))
    model = recsys.train(pd.DataFrame({"user": users, "item": items, "rating": stars}), epochs=0)
    assert (model.similar_items(0, 10)["item_id"].astype(int) % 3 == 0).all()


def test_a_users_vector_points_at_their_shelf(live):
    live.observe(pd.DataFrame({"user_id": "ann", "item_id": ["Western-3", "unheard of"], "rating": 5}))
    users, items = live.user_embeddings(), live.item_embeddings()
    for user, shelf in (("u0", "Horror"), ("u1", "Children"), ("ann", "Western")):
        assert (items @ users.loc[user]).nlargest(10).index.str.startswith(shelf).all()
    assert live.similar_items("unheard of").empty

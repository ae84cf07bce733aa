"""Lists on real ratings. Each floor is below what three seeds reach, and above what a broken part does."""

import numpy as np
import pytest

import recsys
from recsys.data.dataset import load_dataset
from recsys.lists.retrievers import neighbours
from recsys.training import ranker

FLOORS = {"next": 0.1, "missing": 0.305}
BREAKAGES = {
    "order": ("next", neighbours, "ORDERED_WINDOW", 0),
    "ranker": ("missing", ranker, "LEAST_QUERIES", 10**9),
}
QUICK = {"sweeps": 1, "epochs": 1, "test_fraction": 0}  # lists do not depend on the rating network
CARTOONS = {1: 5, 364: 5, 588: 5, 6377: 5, 4306: 5}  # Toy Story, The Lion King, Aladdin, Finding Nemo, Shrek
HORROR = {1258: 5, 1997: 5, 1982: 5}  # The Shining, The Exorcist, Halloween


@pytest.fixture(scope="module")
def events():
    return load_dataset("ml-small-2016").events.to_table().to_pandas()


def ndcg(events, question):
    if question == "missing":
        held = np.random.default_rng(0).random(len(events)) < 0.2
        model = recsys.train(events[~held], time=False, **QUICK)
        return model.evaluate(events[held], ranking=True).ranking.ndcg_at_10
    held = events.groupby("user_id")["time"].rank("first", ascending=False) <= 5
    clicks = events.drop(columns="rating")
    model = recsys.train(clicks[~held], test_fraction=0)
    return model.evaluate(clicks[held], ranking=True).ranking.ndcg_at_10


@pytest.mark.parametrize("question", FLOORS)
def test_ndcg_is_over_its_floor(events, question):
    assert ndcg(events, question) >= FLOORS[question]


@pytest.mark.parametrize("part", BREAKAGES)
def test_a_broken_part_goes_under_the_floor(events, part, monkeypatch):
    question, *breakage = BREAKAGES[part]
    monkeypatch.setattr(*breakage)
    assert ndcg(events, question) < FLOORS[question]


def test_a_few_ratings_show_a_taste():
    model = recsys.train("ml-small-2016", **QUICK)

    def among(listed, *genres):
        rows = np.concatenate([model.catalogue.tagged(genre) for genre in genres])
        return np.isin(model.catalogue.rows(listed["item_id"].tolist()), rows).sum()

    assert among(model.recommend(ratings=CARTOONS), "Animation", "Children") >= 7
    assert among(model.recommend(ratings=HORROR), "Horror") >= 7
    assert among(model.recommend(ratings=CARTOONS | dict.fromkeys(HORROR, 0.5)), "Horror") == 0
    assert among(model.similar_items(1), "Animation", "Children") >= 8


def test_a_model_without_times_lists_an_item_that_takes_off_for_its_known_users(events):
    model = recsys.train(events[["user_id", "item_id"]], test_fraction=0)
    model.observe([{"user_id": f"visitor {n}", "item_id": "new"} for n in range(300)])
    listed = ["new" in model.recommend(user)["item_id"].tolist() for user in range(1, 51)]
    assert np.mean(listed) > 0.8

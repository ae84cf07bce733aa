"""Where users have two or three events each, most links are chance. Lists must still match popular items."""

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys.data.synthetic import synthetic
from recsys.training import ranker


@pytest.fixture(scope="module")
def sparse():
    return synthetic(40_000, 16_000, 1_500).events.to_table().to_pandas()


def share_of_popular(events, **options):
    model = recsys.train(events, test_fraction=0.2, **options)
    ranked = model.record.lists.test if model.record.lists else model.evaluate(ranking=True).ranking
    return ranked.ndcg_at_10 / ranked.popularity.ndcg_at_10


@pytest.mark.parametrize(
    "options", [{"time": False}, {"split": "time"}, {"time": False, "epochs": 0}], ids=str
)
def test_clicks(sparse, options):
    assert share_of_popular(sparse.drop(columns="rating"), **options) > 0.93


def test_ratings_in_a_run_without_lists(sparse):
    assert share_of_popular(sparse, time=False, lists=False, epochs=0, sweeps=1) > 0.93


def test_side_features_that_mean_nothing(sparse):
    ids = sparse["item_id"].unique()
    items = pd.DataFrame(
        {"item_id": ids, "genres": np.random.default_rng(0).choice(list("abcdef"), len(ids))}
    )
    assert share_of_popular(sparse.drop(columns="rating"), items=items, time=False, epochs=0) > 0.93


def test_the_usual_weights_would_lose(sparse, monkeypatch):
    monkeypatch.setattr(ranker, "LEAST_QUERIES", 10**9)
    assert share_of_popular(sparse.drop(columns="rating"), time=False, epochs=0) < 0.7


def test_five_items_of_one_genre_still_show_a_taste():
    model = recsys.train("synthetic:ratings=40000,users=16000,items=1500", ratings=False, time=False)
    horror = model.catalogue.describe(model.catalogue.tagged("Horror"))["item_id"]
    assert model.recommend(events=horror[:5])["item_id"].isin(horror).sum() >= 8

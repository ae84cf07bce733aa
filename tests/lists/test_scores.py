"""The scores of lists, each against a plain count."""

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys.cli.score import ranking_table
from recsys.evaluation.ranking import evaluate_ranking, places
from recsys.evaluation.replay import replay

DISCOUNTS = 1 / np.log2(np.arange(2, 12))


def without_test_rows(model):
    return recsys.Recommender(model.fitted, model.record, model.users, model.catalogue)


def test_ranking_agrees_with_a_plain_count(ratings):
    model = recsys.train(ratings[["user_id", "item_id", "rating"]], epochs=1, sweeps=2)
    plain, held_out = without_test_rows(model), model.test_events.to_table().to_pandas()
    scores, listed = [], set()
    for user, liked in held_out.query("rating >= 4").groupby("user_id")["item_id"]:
        items = plain.recommend(user)["item_id"]
        hits = items.isin(liked).to_numpy()
        scores.append(
            (hits @ DISCOUNTS[: len(hits)] / DISCOUNTS[: len(liked)].sum(), hits.sum() / len(liked))
        )
        listed |= set(items)
    ranked = evaluate_ranking(model, model.test_events)
    assert (ranked.ndcg_at_10, ranked.recall_at_10) == pytest.approx(np.mean(scores, 0))
    assert ranked.coverage == len(listed) / len(model.items)
    assert ranked.ndcg_at_10 > ranked.popularity.ndcg_at_10 > 0
    assert ranked == model.record.lists.test
    assert evaluate_ranking(model, model.test_events, most_users=20).ranked_users == 20


def test_events_that_follow_a_history_are_asked_for_at_their_time(clicks):
    plain, test = without_test_rows(clicks), clicks.test_events.to_table().to_pandas()
    found, firsts = places(clicks, clicks.test_events), test.groupby("user_id")["time"].min()
    for row, (user, item) in test[["user_id", "item_id"]][::20].iterrows():
        listed = plain.recommend(user, time=firsts[user])["item_id"].tolist()
        assert found[row] == (listed.index(item) if item in listed else 10)
    assert clicks.record.lists.test.ndcg_at_10 > 0.9


def test_a_replay_scores_the_list_of_the_moment_before_each_liked_event(shop):
    model = recsys.train(shop, split="time", test_fraction=0.01, epochs=0, sweeps=1)
    plain, events = without_test_rows(model), model.test_events.to_table().to_pandas().sort_values("time")
    gains = []
    for row, event in events.iterrows():
        if event["rating"] >= 4:
            listed = plain.recommend(event["user_id"], time=event["time"])["item_id"]
            gains.append((listed == event["item_id"]) @ DISCOUNTS)
        plain.observe(events.loc[[row]])
    replayed = replay(model, model.test_events)
    assert replayed.ndcg_at_10 == pytest.approx(np.mean(gains), abs=0.01)
    assert replayed.baseline_ndcg_at_10 < replayed.ndcg_at_10 / 3


def test_the_popular_list_of_a_tiny_catalogue_holds_only_real_items():
    events = pd.DataFrame({"user": [1, 2, 3], "item": [1, 2, 1]})
    model = recsys.train(events, test_fraction=0)
    later = pd.DataFrame({"user": ["ann"], "item": ["never seen"]})
    popularity = evaluate_ranking(model, model.read(later)).popularity
    assert (popularity.coverage, popularity.ndcg_at_10) == (1, 0)


@pytest.mark.parametrize(
    ("options", "scattered"), [({}, True), ({"time": False}, False), ({"split": "time"}, False)]
)
def test_a_random_split_is_said_not_to_suit_lists_of_what_comes_next(shop, options, scattered):
    ranked = recsys.train(shop, epochs=0, sweeps=1, **options).record.lists.test
    assert ranked.scattered == scattered
    assert ("--split time" in ranking_table(ranked)) == scattered

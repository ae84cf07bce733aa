"""The scores of lists, each against a plain count."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys.evaluation.held_out import as_tested
from recsys.evaluation.ranking import ListTest
from recsys.training.ranking import ListTraining

DISCOUNTS = 1 / np.log2(np.arange(2, 12))


def without_test_rows(model):
    return recsys.Recommender(replace(as_tested(model.snapshot.model), test=None))


def test_ranking_agrees_with_a_plain_count(solved):
    model = solved
    plain, held_out = without_test_rows(model), model.test_events.to_table().to_pandas()
    scores, listed = [], set()
    for user, liked in held_out.query("rating >= 4").groupby("user_id")["item_id"]:
        items = plain.recommend(user)["item_id"]
        hits = items.isin(liked).to_numpy()
        scores.append(
            (hits @ DISCOUNTS[: len(hits)] / DISCOUNTS[: len(liked)].sum(), hits.sum() / len(liked))
        )
        listed |= set(items)
    ranked = model.evaluate(ranking=True).ranking
    assert (ranked.ndcg_at_10, ranked.recall_at_10) == pytest.approx(np.mean(scores, 0))
    assert ranked.coverage == len(listed) / len(model.items)
    assert ranked.ndcg_at_10 > ranked.popularity.ndcg_at_10 > 0
    assert ranked.model_copy(update={"all_test_users": None}) == model.record.lists.test
    assert ListTest.of(model.snapshot.with_lists(), model.test_events, 20).evaluate()[0].ranked_users == 20


def test_events_that_follow_a_history_are_asked_for_at_their_time(clicks):
    plain, test = without_test_rows(clicks), clicks.test_events.to_table().to_pandas()
    scores = []
    for user, own in test.groupby("user_id"):
        hits = plain.recommend(user, time=own["time"].min())["item_id"].isin(own["item_id"]).to_numpy()
        scores.append(hits @ DISCOUNTS / DISCOUNTS[: len(own)].sum())
    assert clicks.record.lists.test.ndcg_at_10 == pytest.approx(np.mean(scores), abs=1e-3)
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
    replayed = model.evaluate(replay=True).replay
    assert replayed.ndcg_at_10 == pytest.approx(np.mean(gains), abs=0.01)
    assert replayed.baseline_ndcg_at_10 < replayed.ndcg_at_10 / 3


def test_the_popular_list_of_a_tiny_catalogue_holds_only_real_items():
    events = pd.DataFrame({"user": [1, 2, 3], "item": [1, 2, 1]})
    model = recsys.train(events, test_fraction=0)
    later = pd.DataFrame({"user": ["ann"], "item": ["never seen"]})
    popularity = model.evaluate(later, ranking=True).ranking.popularity
    assert (popularity.coverage, popularity.ndcg_at_10) == (1, 0)


@pytest.mark.parametrize(
    ("options", "scattered"), [({}, True), ({"time": False}, False), ({"split": "time"}, False)]
)
def test_only_a_random_split_of_ordered_events_is_scattered(shop, options, scattered):
    ranked = recsys.train(shop[:1950], epochs=0, sweeps=1, **options).record.lists.test
    assert ranked.scattered == scattered


def test_validation_scores_the_list_that_is_served(ratings):
    """A model that knows only what validation knew lists what validation scored."""
    # Of a longer history the neighbours take a sample, which depends on an order that these events lack.
    clicks = ratings[["user_id", "item_id"]].groupby("user_id").head(40)
    model = recsys.train(clicks, test_fraction=0).snapshot.model
    training = ListTraining(
        model.histories, model.feedback, model.catalogue, model.record.config, rated=False
    )
    trial, hidden = training.fit(model.record.config), training.hidden
    assert trial.validation == model.record.lists.validation
    known = model.with_histories(model.histories.where(~hidden.hidden))
    served = recsys.Recommender(replace(known, pipeline=trial.pipeline))
    users = np.unique(model.histories.owners().numpy()[hidden.hidden])
    scores = []
    for asked in hidden.passes(hidden.validation):
        for query, user in enumerate(model.users.labels(users[asked.users]).to_pylist()):
            targets = asked.targets[asked.owners == query]
            hits = np.isin(model.catalogue.rows(served.recommend(user)["item_id"]), targets)
            scores.append(hits @ DISCOUNTS[: len(hits)] / DISCOUNTS[: len(targets)].sum())
    assert trial.validation.ndcg_at_10 == pytest.approx(np.mean(scores), abs=1e-3)

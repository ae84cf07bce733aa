"""What a model takes in after training."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recsys
from recsys import RecsysError
from recsys.data.events import Events
from recsys.state.snapshot import Snapshot

USERS, ITEMS = ["1", "2", "new", "newer"], ["1", "2", "3", "film", "book"]
NOW = 1.2e9


def answers(model):
    users, items = np.repeat(USERS, len(ITEMS)), np.tile(ITEMS, len(USERS))
    return model.predict(users, items, times=NOW + 100)[["rating", "std", "user_known", "item_known"]].astype(
        float
    )


def events_of(rows):
    return Events.from_ids(*zip(*rows, strict=True))


def crowd(item, rating):
    return pd.DataFrame({"user_id": [f"fan {n}" for n in range(20)], "item_id": item, "rating": rating})


@pytest.mark.parametrize("item", ["5", "never seen"])
def test_ratings_move_their_item_for_everyone_and_no_other_item(live, item):
    before = live.predict([1, "nobody", 1], [item, item, "6"])["rating"]
    live.observe(crowd(item, 1))
    after = live.predict([1, "nobody", 1], [item, item, "6"])
    assert (after["rating"] < before - 0.2)[:2].all()
    assert after["rating"][2] == pytest.approx(before[2], abs=1e-5)
    assert after["item_known"].all()


def test_ratings_of_items_that_the_model_lacks_still_tell_of_their_user(live):
    before = live.predict("new", 1)["rating"][0]
    live.observe([{"user_id": "new", "item_id": f"film {n}", "rating": 1, "time": 1e8} for n in range(5)])
    assert live.predict("new", 1)["rating"][0] < before - 0.2
    assert len(live.stored("new")) == 5


steps = st.tuples(
    st.sampled_from(USERS),
    st.sampled_from(ITEMS),
    st.sampled_from([1, 5, 9, np.nan, "retract"]),
    st.integers(0, 3),
)


@given(st.lists(steps, min_size=1, max_size=12))
def test_the_answers_depend_only_on_which_events_are_left(timed, steps):
    stepwise, left = Snapshot.of(timed.snapshot.model), []
    for user, item, rating, moment in steps:
        if rating == "retract":
            stepwise = stepwise.without_events(user, [item])
            left = [row for row in left if row[:2] != (user, item)]
        else:
            left.append((user, item, rating, NOW + moment))
            stepwise = stepwise.with_events(events_of(left[-1:]))
        recsys.Recommender(stepwise).predict(user, item)  # fills the caches that the next step must not trust
    at_once = Snapshot.of(timed.snapshot.model)
    at_once = at_once.with_events(events_of(left)) if left else at_once
    np.testing.assert_allclose(
        *(answers(recsys.Recommender(each)) for each in (stepwise, at_once)), atol=1e-4
    )
    assert (len(stepwise.later_events()[0]), stepwise.off_scale) == (len(left), at_once.off_scale)


def test_events_that_were_fitted_do_not_count_twice(live, timed):
    live.observe(live.snapshot.model.events())
    assert answers(live).equals(answers(timed))
    assert live.search_items("", 200).equals(timed.search_items("", 200))


def test_a_click_does_not_erase_a_rating(live):
    fitted = live.history(1).query("source == 'fitted'").iloc[0]
    live.observe([{"user_id": 1, "item_id": "film", "rating": 2}])
    before = answers(live)
    live.observe([{"user_id": 1, "item_id": item} for item in ("film", fitted["item_id"])])
    ratings = live.history(1).dropna(subset="rating").set_index("item_id")["rating"]
    assert (ratings["film"], ratings[fitted["item_id"]]) == (2, fitted["rating"])
    np.testing.assert_allclose(answers(live), before, atol=1e-5)


def test_a_rating_off_the_scale_is_refused_from_a_caller_and_counted_from_a_store(live, timed):
    with pytest.raises(RecsysError, match="9"):
        live.observe(crowd("1", 9))
    stored = live.snapshot.with_events(events_of([("1", "2", 9, NOW)]))
    assert stored.off_scale == 1
    assert answers(recsys.Recommender(stored)).equals(answers(timed))


def test_a_forgotten_user_is_a_stranger_and_can_start_afresh(listing):
    live = recsys.Recommender(listing.snapshot)
    live.observe(events_of([("1", "film", 5, NOW)]))
    live.forget(1)
    assert live.history(1).empty
    assert "1" not in live.user_ids()
    assert live.recommend(1).equals(live.recommend("nobody"))
    live.observe(events_of([("1", "3", 1, NOW), ("twin", "3", 1, NOW)]))
    returned, twin = live.predict([1, "twin"], 4)["rating"]
    assert returned == pytest.approx(twin)


def test_search_follows_the_catalogue(live):
    assert live.search_items("kettle").empty
    live.update_items(pd.DataFrame({"item_id": ["k", 3], "title": ["Blue Kettle", "Red Kettle"]}))
    live.update_items([{"item_id": 3, "available": False}])
    assert live.search_items("kettle")["title"].tolist() == ["Blue Kettle"]
    with pytest.raises(RecsysError, match="item_id"):
        live.update_items([{"id": 3}])


def test_an_item_that_only_events_named_goes_with_its_last_event(listing):
    live = recsys.Recommender(listing.snapshot)
    live.observe(events_of([("1", "ghost", 5, NOW)]))
    assert "ghost" in set(live.recommend(2, 1000)["item_id"])
    live.forget(np.int64(1))
    assert "ghost" not in set(live.recommend(2, 1000)["item_id"])
    assert live.search_items("ghost").empty


def weights_of(model, user):
    return sorted(model.snapshot.log.histories([user]).weights.tolist(), reverse=True)


def test_one_more_play_keeps_the_count_of_the_earlier_ones(moody):
    model = recsys.train(
        moody[:800].drop(columns="rating").assign(plays=200), weight_column="plays", epochs=0
    )
    model.observe([{"user_id": 1, "item_id": model.history(1)["item_id"].iloc[0]}])
    assert weights_of(model, model.user(1)) == [200] * 40 + [1]


def test_one_more_play_keeps_the_count_of_observed_ones_too(live):
    live.observe([{"user_id": "new", "item_id": 1, "plays": 50}], weight_column="plays")
    assert weights_of(live, live.user("new", events=[1, 2])) == [50, 1, 1]
    live.observe([{"user_id": "new", "item_id": 1}])
    assert weights_of(live, live.user("new")) == [50, 1]


def test_three_plays_in_three_calls_are_three(live):
    for _ in range(3):
        live.observe([{"user_id": "new", "item_id": 1}])
    assert live.history("new")["count"].tolist() == [3]


def test_a_dated_event_that_comes_again_is_a_retry_unless_its_order_or_amount_differs(live):
    bought = {"user_id": "new", "item_id": 1, "time": NOW, "session_id": "a"}
    for event in (bought, bought, bought | {"session_id": "b"}, bought | {"weight": 2}, bought):
        live.observe([event])
    assert live.history("new")["count"].tolist() == [3]


def test_an_older_rating_does_not_replace_a_newer_one(live):
    live.observe(events_of([("new", "1", 5, NOW)]))
    before = answers(live)
    live.observe(events_of([("new", "1", 1, NOW - 100)]))
    assert live.history("new")["rating"].tolist() == [5]
    np.testing.assert_allclose(answers(live), before, atol=1e-6)


def test_a_change_to_an_item_keeps_what_it_does_not_name(live):
    live.update_items([{"item_id": 7.0, "title": "Kite", "tags": "Toys|Garden", "features": {"price": 1}}])
    live.update_items(
        [{"item_id": 7, "title": None, "features": {"size": 2}}, {"item_id": "7", "tags": None}]
    )
    kite = {"item_id": "7", "title": "Kite", "tags": ["Toys", "Garden"], "features": {"price": 1, "size": 2}}
    assert live.catalogue.updates == {"7": kite}


def test_a_rating_comes_back_as_it_was_written(live):
    live.observe(events_of([("new", "1", 4.3, NOW), ("new", "2", np.nan, NOW)]))
    np.testing.assert_array_equal(live.stored("new")["rating"], [4.3, np.nan])

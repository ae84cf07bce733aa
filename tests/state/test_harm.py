"""Events and requests that once spoiled other people's lists, or the process."""

import logging
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys import RecsysError
from recsys.data.events import Events
from recsys.runs.migrations import migrated
from recsys.state.snapshot import Snapshot

YEAR_2099 = 4_070_908_800


@pytest.mark.parametrize("form", [list, pd.DataFrame, "Events"])
def test_a_time_over_a_day_ahead_is_refused(solved, form):
    model = recsys.Recommender(solved.snapshot)
    rows = [{"user_id": "ann", "item_id": "1", "rating": 5, "time": YEAR_2099}]
    with pytest.raises(RecsysError, match="at most a day ahead"):
        model.observe(Events.from_ids(["ann"], ["1"], [5], [YEAR_2099]) if form == "Events" else form(rows))
    with pytest.raises(RecsysError, match="at most a day ahead"):
        model.recommend(ratings=rows)
    assert model.history("ann").empty


def test_a_smaller_lead_is_taken_as_now_and_can_be_corrected(solved):
    model, own = recsys.Recommender(solved.snapshot), {"user_id": "ann", "item_id": "1"}
    model.observe([own | {"rating": 5, "time": time.time() + 3600}])
    assert model.history("ann")["time"][0] <= time.time()
    model.observe([own | {"rating": 1}])
    assert model.history("ann")["rating"].tolist() == [1]


def test_times_from_the_future_in_a_file_count_as_missing_and_are_named(kiosk, caplog):
    events, wrong = kiosk.events[:900], np.arange(900) % 30 == 0
    with caplog.at_level(logging.INFO, "recsys"):
        future = recsys.train(events.assign(time=events["time"].mask(wrong, YEAR_2099)), epochs=0)
    assert "future (30 such rows)" in caplog.text
    undated = recsys.train(events.assign(time=events["time"].mask(wrong)), epochs=0)
    assert pd.concat(future.recommend_all()).equals(pd.concat(undated.recommend_all()))


def test_a_time_from_the_future_in_an_earlier_run_counts_as_missing_and_can_be_corrected(timed):
    model = timed.snapshot.model
    times, last = model.histories.times.clone(), int(model.histories.starts[1]) - 1
    times[last] = YEAR_2099
    spoiled = replace(
        model, record=model.record.model_copy(), histories=replace(model.histories, times=times)
    )
    opened, user = recsys.Recommender(migrated(spoiled)), model.users.ids[0].as_py()
    oldest = opened.history(user).iloc[0]
    assert np.isnan(oldest["time"])
    opened.observe([{"user_id": user, "item_id": oldest["item_id"], "rating": 1.5}])
    assert opened.history(user).set_index("item_id")["rating"][oldest["item_id"]] == 1.5


def test_honest_traffic_does_not_spoil_a_model_without_times(ratings):
    clicks = ratings[["user_id", "item_id"]].sample(frac=1, random_state=0)
    model, test = recsys.train(clicks[:3000], test_fraction=0), clicks[5000:]
    targets = test.groupby("user_id")["item_id"].agg(set)

    def recall():
        listed = pd.concat(model.recommend_all()).groupby("user_id")["item_id"].agg(set)
        return np.mean([len(own & listed.get(user, set())) / len(own) for user, own in targets.items()])

    before = recall()
    model.observe(clicks[3000:5000])
    assert recall() > before


def clicks_on(item, users):
    return [{"user_id": user, "item_id": item} for user in users]


def test_with_a_catalogue_an_id_that_is_not_in_it_is_never_listed(market):
    model = market.model()
    model.observe(clicks_on("undefined", [f"visitor{n}" for n in range(100)]))
    for options in ({}, {"explore": 1}, {"include": ["undefined"]}):
        assert "undefined" not in set(model.recommend(n=1000, **options)["item_id"])
    model.update_items([{"item_id": "undefined"}])
    assert model.recommend()["item_id"][0] == "undefined"


@pytest.mark.parametrize("count", [8, 250])
def test_one_users_events_alone_make_no_trend(market, count):
    model = market.model()
    model.observe(clicks_on("new1", ["ann"] * count))
    assert "new1" not in set(model.recommend(n=30)["item_id"])
    assert "new1" not in set(model.recommend("u1", 30)["item_id"])


def test_reasons_for_a_long_list_of_a_long_history_take_little_memory(solved):
    model, ids = recsys.Recommender(solved.snapshot.with_lists()), [f"film{n}" for n in range(11_000)]
    model.update_items([{"item_id": id, "tags": ["Horror"]} for id in ids])
    user = model.user("1", dict.fromkeys(ids[:10_000], 5))
    model.recommend("1", 200, reasons=1)  # loads the compiled loops
    tracemalloc.start()
    try:
        answer = model.recommend(user, 1000, reasons=1)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(answer) == 1000
    assert answer["reasons"].map(len).any()
    assert peak < 100e6


def test_a_list_does_not_wait_for_a_write(market, monkeypatch):
    model, writing, answered = market.model(), threading.Event(), threading.Event()
    before, with_events = model.recommend("u1"), Snapshot.with_events

    def slow(snapshot, events):
        writing.set()
        assert answered.wait(30)
        return with_events(snapshot, events)

    monkeypatch.setattr(Snapshot, "with_events", slow)
    with ThreadPoolExecutor(1) as pool:
        write = pool.submit(model.observe, clicks_on("p2", ["u1"]))
        assert writing.wait(30)
        during = model.recommend("u1")
        answered.set()
        write.result()
    assert during.equals(before)
    assert not model.recommend("u1").equals(before)

"""Answers depend on the log alone, however a model came to know it."""

import time
from contextlib import closing
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recsys
from recsys.answers.requests import from_records
from recsys.data import times
from recsys.state.following import Following
from recsys.store import RatingStore

USERS = ["u1", "u2", "ann", "bob"]
ITEMS = ["p1", "p7", "s1", "new1", "ghost", "put"]
END, DAY = 1_700_000_000, 86_400  # the training data ends at END


class Clock:
    def __init__(self, patch):
        self.now = END + 1000.0 * DAY
        patch.setattr(time, "time", lambda: self.now)
        patch.setattr(times, "now", lambda: self.now)
        patch.setattr(time, "time_ns", lambda: int(self.now) * 10**9)


def steps(rated):
    users, items = st.sampled_from(USERS), st.sampled_from(ITEMS)
    moments = st.sampled_from([None, None, "soon", END - 50 * DAY, END + 10, END + 20, END + 9 * DAY])
    pair = {"user_id": users, "item_id": items, "time": moments}
    details = {
        "kind": st.sampled_from(["view", "purchase", "refund", "dislike", "share"]),
        "weight": st.sampled_from([1, 3]),
        "session_id": st.sampled_from(["x", "y"]),
    }
    event = st.fixed_dictionaries(pair, optional=details)
    if rated:
        event |= st.fixed_dictionaries(pair | {"rating": st.sampled_from([1, 3, 5])})
    fields = {
        "title": st.sampled_from(["Red kettle", "Blue kite"]),
        "available": st.booleans(),
        "features": st.sampled_from([{"year": 1939}, {"year": "unknown"}, {"brand": "Acme", "price": 5}]),
    }
    write = st.tuples(st.just("write"), st.lists(event, min_size=1, max_size=6))
    others = (
        st.tuples(st.just("again"), st.none()),
        st.tuples(st.just("delete"), st.tuples(users, st.none() | items)),
        st.tuples(st.just("forget"), users),
        st.tuples(st.just("put"), st.fixed_dictionaries({"item_id": items}, optional=fields)),
    )
    return st.tuples(write, write, *[st.one_of(write, *others)] * 8)


def answers(model):
    found = {"all": model.recommend("u1", 1000), "new": model.recommend("ann", explore=0.5)}
    found["page"] = model.recommend("bob", 5, offset=5, where={"year": {"$lt": 2005}})
    found["earlier"] = model.recommend("u3", time=END + 15)
    found["similar"] = model.similar_items("p1", 20)
    found["audience"] = model.audience("p7")
    for user in USERS:
        found[f"list of {user}"] = model.recommend(user)
        history = model.history(user).round({"time": 2})  # events of one time have no order
        found[f"history of {user}"] = history.sort_values(list(history), ignore_index=True)
    if model.scale is not None:
        found["ratings"] = model.predict(np.repeat(USERS, len(ITEMS)), ITEMS * len(USERS), times=END + 30)
    return found


def assert_alike(ours, theirs):
    for name, answer in ours.items():
        pd.testing.assert_frame_equal(answer, theirs[name], rtol=1e-3, atol=1e-6, obj=name)


@pytest.fixture(scope="module", params=["ratings", "clicks"])
def run(request, kiosk, market, tmp_path_factory):
    model = market.model()
    if request.param == "ratings":
        stars = np.random.default_rng(0).integers(1, 6, len(kiosk.events))
        rated = kiosk.events[["user_id", "item_id", "time"]].assign(rating=stars)
        model = recsys.train(rated, items=kiosk.items, sweeps=2, epochs=1)
    model.save(folder := tmp_path_factory.mktemp("run"))
    return folder


def write(store, clock, action, subject):
    """Does one step, and returns it with its times as they were sent."""
    # Within a day, the store takes an identical write without a time for a retry. `observe` has no retries.
    clock.now += 2 * DAY if action == "write" and any(each["time"] is None for each in subject) else 100
    if action == "write":
        subject = [each | {"time": clock.now + 50} if each["time"] == "soon" else each for each in subject]
        store.put_events(from_records(subject))
    elif action == "delete":
        store.delete(*subject)
    elif action == "forget":
        store.forget(subject)
    else:
        store.put_items([subject])
    return clock.now, action, subject


def observed(model, clock, done):
    """Python has no deletion, so this model is not told of the events that were deleted later."""
    for number, (clock.now, action, subject) in enumerate(done):
        if action == "write":
            deleted = [pair for _, later, pair in done[number:] if later == "delete"]
            model.observe(
                [
                    each
                    for each in subject
                    if (each["user_id"], each["item_id"]) not in deleted
                    and (each["user_id"], None) not in deleted
                ]
            )
        elif action == "forget":
            model.forget(subject)
        elif action == "put":
            model.update_items([subject])
    return model


@settings(max_examples=8)
@given(data=st.data())
def test_a_running_model_a_fresh_one_and_an_observing_one_answer_alike(run, data):
    start = recsys.Recommender(recsys.load(run).snapshot.with_lists())
    with (
        pytest.MonkeyPatch.context() as patch,
        TemporaryDirectory() as folder,
        closing(RatingStore(url := f"{folder}/events.db")) as store,
    ):
        clock, done = Clock(patch), []
        store.create()
        following = Following(store, start.snapshot)
        following.catch_up()
        following.replicas[0].snapshot = following.replicas[0].snapshot.with_lists()
        for action, subject in data.draw(steps(rated=start.scale is not None)):
            if action == "again":  # the first write, which another step may have undone
                action, subject = (
                    "write",
                    [each for each in done[0][2] if (each["time"] or 0) < END + 99 * DAY],
                )
            done.append(write(store, clock, action, subject))
            if data.draw(st.sampled_from([True, True, False])):
                following.catch_up()
                running = recsys.Recommender(following.replicas[0].snapshot)
                running.recommend("u1"), running.similar_items("p1")  # fills caches that must not be trusted
        following.catch_up()
        observing = observed(start, clock, done)
        clock.now += 100
        fresh = answers(recsys.load(run, store=url))
        assert_alike(answers(recsys.Recommender(following.replicas[0].snapshot)), fresh)
        assert_alike(answers(observing), fresh)


def test_an_erased_crawler_leaves_no_mark_on_any_list(market):
    model, random = market.model(), np.random.default_rng(0)
    items = random.choice([*market.items["item_id"], "junk"], 100_000)
    model.observe(pd.DataFrame({"user_id": "bot", "item_id": items, "time": END + 300 * np.arange(100_000)}))
    assert not model.recommend("u1", 50).equals(market.model().recommend("u1", 50))
    model.forget("bot")
    assert_alike(answers(model), answers(market.model()))


@pytest.mark.parametrize("options", [{}, {"explore": 1}, {"where": {"brand": "Nova"}}], ids=str)
def test_new_items_that_tie_have_one_order_on_every_worker(market, options):
    added = [{"item_id": f"twin{number}", "features": {"brand": "Nova"}} for number in range(300)]
    one, other = market.model(), market.model()
    one.update_items(added)
    other.observe([{"user_id": "bot", "item_id": f"junk{number}"} for number in range(50)])
    other.forget("bot")
    for part in (added[150:][::-1], added[:150]):
        other.update_items(part)
    pages = [
        model.recommend("u1", 250, offset=250 * page, events=["twin7"], **options)
        for page, model in enumerate([one, other] * 2)
    ]
    whole = one.recommend("u1", 1000, events=["twin7"], **options)
    assert pd.concat(pages)["item_id"].tolist() == whole["item_id"].tolist()


def test_a_feature_that_was_a_number_and_is_now_a_word_leaves_no_mark(market):
    running, fresh = market.model(), market.model()
    for field in ("year", "made"):
        running.update_items([{"item_id": "put", "features": {field: 1939}}])
        answers(running)
        for model in (running, fresh):
            model.update_items([{"item_id": "put", "features": {field: "unknown"}}])
    assert_alike(answers(running), answers(fresh))
    assert running.recommend(where={"made": "unknown"})["item_id"].tolist() == ["put"]


def test_a_rating_that_is_replaced_hands_its_place_in_the_trends_to_the_next_event(solved):
    """As many votes lie before the new rating as did before, but they are other ones."""
    crowd = [{"user_id": f"fan{n}", "item_id": "unrated", "rating": 5, "time": END + n} for n in range(1, 40)]
    own = {"user_id": "ann", "item_id": "unrated"}
    first = [own | {"rating": 1, "time": END}, *crowd, own | {"kind": "dislike", "time": END + 50}]
    running, fresh = recsys.Recommender(solved.snapshot.with_lists()), recsys.Recommender(solved.snapshot)
    for model in (running, fresh):
        model.observe(first)
        model.observe([own | {"rating": 3, "time": END + 60}])
    fresh = recsys.Recommender(fresh.snapshot.with_lists())
    pd.testing.assert_frame_equal(running.recommend("2"), fresh.recommend("2"), rtol=1e-4)


def test_a_list_for_an_earlier_moment_is_the_one_that_was_served_then(kiosk):
    model, served = kiosk.model(), {}
    for day, item in enumerate(["new1", "p3", "new2"]):
        moment = END + day * DAY
        served[moment] = [model.recommend(user) for user in ("u1", None)]
        model.observe([{"user_id": f"fan{n}", "item_id": item, "time": moment + n} for n in range(40)])
    assert len({lists[1]["item_id"][0] for lists in served.values()}) == 3
    for moment, lists in served.items():
        for user, then in zip(("u1", None), lists, strict=True):
            pd.testing.assert_frame_equal(model.recommend(user, time=moment), then)


def test_stored_events_that_training_read_count_once(kiosk, tmp_path):
    url, bought = str(tmp_path / "events.db"), {"user_id": "ann", "item_id": "s1", "kind": "purchase"}
    with closing(RatingStore(url)) as store:
        store.create()
        store.put_events(from_records([bought] * 3 + [bought | {"time": END}]))
        model = recsys.train(kiosk.events[:900], store=url, time=False, epochs=0)
        model.save(tmp_path / "run")
        following = recsys.load(tmp_path / "run", store=url)
        assert following.history("ann")["count"].tolist() == [4]
        pd.testing.assert_frame_equal(following.recommend("ann"), model.recommend("ann"))
        assert following.search_items("").equals(model.search_items(""))
        store.put_events(from_records([bought | {"time": END + 1}]))
    assert recsys.load(tmp_path / "run", store=url).history("ann")["count"].tolist() == [5]


def test_stored_ratings_that_were_held_out_still_count(ratings, tmp_path):
    url = str(tmp_path / "events.db")
    with closing(RatingStore(url)) as store:
        store.create()
        store.put({("ann", item): 1 for item in range(1, 41)})
    model = recsys.train(ratings[:1500], store=url, test_fraction=0.4, lists=False, epochs=0, sweeps=1)
    model.save(tmp_path / "run")
    following, held_out = (
        recsys.load(tmp_path / "run", store=url),
        model.history("ann")["source"] == "held_out",
    )
    assert 5 < held_out.sum() < 35
    assert following.history("ann")["count"].tolist() == [1] * 40
    before, after = (each.search_items("", 1000)["ratings"].sum() for each in (model, following))
    assert after - before == held_out.sum()
    assert following.predict("ann", 50)["rating"][0] < model.predict("ann", 50)["rating"][0]

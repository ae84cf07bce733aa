"""Repeats, kinds, orders and audiences, on a shop's log whose right answers are planted."""

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys import RecsysError

USERS = [f"u{number}" for number in range(0, 120, 6)]


def listed(model, *user, **options):
    return model.recommend(*user, **options)["item_id"].tolist()


def of_kind(events, kind):
    return events[events["kind"] == kind]


def test_where_people_come_back_a_list_holds_their_staple(market):
    model = market.model()
    assert model.record.feedback.repeats
    assert np.mean([f"s{int(user[1:]) % 25}" in listed(model, user, n=2) for user in USERS]) >= 0.9


def test_without_repeats_a_list_holds_nothing_that_the_user_has_had(kiosk):
    model = recsys.train(kiosk.events[:900], repeats=False, epochs=0)
    assert not set(listed(model, "u1", n=1000)) & set(model.history("u1")["item_id"])
    assert "s1" in listed(model, "u1", seen="only")
    assert sorted(listed(model, "u1", seen="allow", include=["s1", "s2"])) == ["s1", "s2"]


def test_to_rate_an_item_again_is_not_to_come_back(shop):
    again = pd.concat([shop[:650], shop[:650].assign(time=shop["time"] + 10**6)])
    model = recsys.train(again, epochs=0, sweeps=1)
    assert not model.record.feedback.repeats
    assert not set(listed(model, "u1", n=1000)) & set(model.history("u1")["item_id"])


@pytest.mark.parametrize("kind", ["refund", "dislike"])
def test_a_rejected_item_is_offered_again_only_on_request(market, kind):
    model = market.model()
    model.observe([{"user_id": "u1", "item_id": "s1", "kind": kind}])
    assert "s1" not in listed(model, "u1", n=1000) + listed(model, "u1", n=1000, seen="only")
    assert "s1" in listed(model, "u1", n=1000, seen="allow")


@pytest.mark.parametrize(("kind", "offered"), [("purchase", True), ("view", False)])
def test_only_a_later_goal_lifts_a_refund(market, kind, offered):
    model, event = market.model(), {"user_id": "u1", "item_id": "s1"}
    model.observe(
        [event | {"kind": "refund", "time": "2026-01-01"}, event | {"kind": kind, "time": "2026-01-02"}]
    )
    assert ("s1" in listed(model, "u1", n=1000, seen="only")) == offered
    assert ("u1" in model.audience("s1", 1000)["user_id"].tolist()) == offered


def test_an_audience_has_no_guests(kiosk):
    events = kiosk.events[:900].assign(session_id=lambda rows: rows["user_id"])
    events.loc[events["user_id"] == "u1", "user_id"] = None
    model = recsys.train(events, epochs=0, test_fraction=0)
    assert set(model.audience("s1", 1000, seen="allow")["user_id"]) == set(events["user_id"].dropna())


def test_trends_follow_the_whole_of_a_long_history_in_day_numbers():
    days = np.arange(700)
    events = pd.DataFrame(
        {"user": np.repeat(np.arange(4), 700), "item": np.tile(days, 4), "time": np.tile(days, 4)}
    )
    events["time"] += events["user"]
    model = recsys.train(events, epochs=0, test_fraction=0)
    assert min(map(int, listed(model))) > 600


def test_an_item_with_a_low_rating_is_not_offered_again_where_people_come_back(kiosk):
    events = kiosk.events[:900].drop(columns="kind")
    stars = pd.DataFrame({"user_id": ["u1", "u2", "u3"], "item_id": ["s1", "s2", "s3"], "rating": [1, 5, 3]})
    model = recsys.train(pd.concat([events, stars.assign(time=1.69e9)]), test_fraction=0, epochs=0, sweeps=1)
    assert "s1" not in listed(model, "u1", n=1000)
    assert "s2" in listed(model, "u2")


def test_allow_with_include_ranks_a_whole_page(market):
    page = [*market.events.query("user_id == 'u1'")["item_id"].unique(), *(f"a{n}" for n in range(40))]
    assert sorted(listed(market.model(), "u1", n=100, include=page, seen="allow")) == sorted(set(page))


def test_a_history_shows_kinds_and_counts(market):
    history = market.model().history("u1")
    expected = (
        market.events.query("user_id == 'u1'").groupby(["item_id", "kind"])["time"].agg(["size", "max"])
    )
    found = history.set_index(["item_id", "kind"]).sort_index()
    assert found["count"].to_dict() == expected["size"].to_dict()
    assert found["time"].to_dict() == expected["max"].to_dict()
    assert history["time"].is_monotonic_increasing


def test_a_reason_can_be_that_you_bought_this_8_times(market):
    model = market.model()
    model.observe(
        [{"user_id": "u1", "item_id": "s1", "kind": kind} for kind in ("purchase", "purchase", "view")]
    )
    (reason,) = model.recommend("u1", 50, seen="only", reasons=1).set_index("item_id")["reasons"]["s1"]
    assert (reason["item_id"], reason["kind"], reason["count"]) == ("s1", "purchase", 8)


def test_lists_aim_at_the_goal_kinds(kiosk):
    """Everybody views the posters, and nobody buys one."""
    events = kiosk.events
    views = events.drop_duplicates("session_id").assign(item_id="poster", kind="view")
    events = pd.concat([events, views])
    buying, viewing = (recsys.train(events, goal=[goal]) for goal in ("purchase", "view"))
    assert np.mean(["poster" in listed(buying, user, n=3) for user in USERS[:10]]) <= 0.1
    assert np.mean(["poster" in listed(viewing, user, n=3) for user in USERS[:10]]) >= 0.9


def test_views_are_evidence_of_what_will_be_bought(market):
    answer = listed(market.model(), events=[{"item_id": f"p{n}", "kind": "view"} for n in (2, 8, 14)], n=30)
    aisles = [int(item[1:]) % 6 for item in answer if item[0] in "pa"]
    assert len(aisles) >= 5
    assert np.mean(np.equal(aisles, 2)) >= 0.8


def test_a_model_without_ratings_is_served_knowing_all_of_its_data(ratings):
    loners = pd.DataFrame({"user_id": [f"lone {n}" for n in range(100)], "item_id": "1"})
    events = pd.concat([ratings[["user_id", "item_id"]][:1000], loners])
    model = recsys.train(events, epochs=0)
    lists = pd.concat(model.recommend_all(1))
    assert set(model.test_events.users.ids.to_pylist()) & set(loners["user_id"])
    assert set(lists["user_id"][lists["user_known"]]) == set(events["user_id"])
    assert model.search_items("", 1000)["ratings"].sum() == len(events)


def test_an_accessory_comes_first_of_what_is_bought_together(market):
    model = market.model()
    firsts = [model.similar_items(f"p{n}", 1, by="together")["item_id"].tolist() for n in range(300)]
    assert np.mean([first == [f"a{n}"] for n, first in enumerate(firsts)]) >= 0.95


def test_together_goes_by_the_goal_kinds_and_honours_filters(market):
    model, bought = market.model(), of_kind(market.events, "purchase")
    orders = bought["session_id"][bought["item_id"] == "p7"]
    together = set(bought["item_id"][bought["session_id"].isin(orders)]) - {"p7"}
    assert set(model.similar_items("p7", 100, by="together")["item_id"]) == together
    assert set(model.similar_items("p7", 100, by="together", exclude=["a7"])["item_id"]) == together - {"a7"}


def test_together_is_refused_where_the_data_shows_no_orders(solved):
    with pytest.raises(RecsysError, match="no orders or visits"):
        solved.similar_items("1", by="together")


@pytest.mark.parametrize("user", [None, "u3"])
def test_a_cart_gets_its_accessories(market, user):
    model, found = market.model(), []
    for first in range(0, 280, 10):
        answer = listed(model, user, events=[f"p{first}", f"p{first + 6}"], seen="exclude")
        found += [f"a{first}" in answer, f"a{first + 6}" in answer]
    assert np.mean(found) >= 0.9


def test_an_audience_beats_the_most_active_users_and_chance(kiosk):
    late = kiosk.events["time"] > kiosk.events["time"].quantile(0.75)
    model, ours, active = recsys.train(kiosk.events[~late], test_fraction=0, epochs=0), 0, 0
    busiest, bought = kiosk.events[~late]["user_id"].value_counts(), of_kind(kiosk.events[late], "purchase")
    for item, buyers in bought.groupby("item_id")["user_id"]:
        ours += model.audience(item, 20)["user_id"].isin(buyers).sum()
        active += busiest.index[:20].isin(buyers).sum()
    chance = len(bought.drop_duplicates(["user_id", "item_id"])) * 20 / len(busiest)
    assert ours > 3 * max(active, chance)


@pytest.mark.parametrize("item", ["s1", "p7"])
def test_an_audience_honours_seen_and_leaves_out_the_erased(market, item):
    model, events = market.model(), market.events[market.events["item_id"] == item]
    had, bought, erased = (
        set(events["user_id"]),
        set(of_kind(events, "purchase")["user_id"]),
        events["user_id"].iloc[0],
    )
    model.observe(
        [{"user_id": "ann", "item_id": item}, {"user_id": "bob", "item_id": item, "kind": "refund"}]
    )
    model.forget(erased)
    rejected = {"bob", *of_kind(events, "refund")["user_id"]}
    everyone = {"ann", "bob", *market.events["user_id"]} - {erased}
    expected = {
        None: everyone - rejected,
        "allow": everyone,
        "exclude": everyone - had - {"ann", "bob"},
        "only": (bought | {"ann"}) - rejected - {erased},
    }
    for seen, users in expected.items():
        answer = model.audience(item, 1000, seen=seen)
        assert sorted(answer["user_id"]) == sorted(users)
        assert answer["score"].is_monotonic_decreasing
        assert (
            model.audience(item, 3, offset=2, seen=seen)["user_id"].tolist()
            == answer["user_id"][2:5].tolist()
        )

"""What every list promises, whatever is in it."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import recsys
from recsys import RecsysError
from recsys.answers import lists
from recsys.answers.requests import ListOptions
from recsys.cli import main


@pytest.fixture(params=["solved", "learned"], scope="module")
def model(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def user(ratings):
    return ratings["user_id"].value_counts().index[-20]


@given(data=st.data())
def test_a_list_is_the_eligible_items_up_to_n(model, ratings, titles, data):
    some_items = st.lists(st.sampled_from([*titles["item_id"], "nothing"]), max_size=40)
    user = data.draw(st.sampled_from([*ratings["user_id"].unique(), "nobody"]))
    n, least = data.draw(st.integers(1, 200)), data.draw(st.sampled_from([0, 1, 40]))
    include, exclude = data.draw(st.none() | some_items), data.draw(some_items)
    tags = data.draw(st.sampled_from([[], ["Drama"], ["Drama", "Comedy"]]))
    rank_by, diversity = (
        data.draw(st.sampled_from(["interest", "rating"])),
        data.draw(st.sampled_from([0, 0.5])),
    )

    counts = model.search_items("", 1000).set_index("item_id")["ratings"]
    eligible = set(titles["item_id"][titles["genres"].str.split("|").map(set(tags).issubset)])
    eligible &= set(counts.index[counts >= least]) & set(counts.index if include is None else include)
    eligible -= {*exclude, *ratings["item_id"][ratings["user_id"] == user]}  # the test rows too

    filters = {"include": include, "exclude": exclude, "tags": tags, "min_ratings": least}
    answer = model.recommend(user, n, rank_by=rank_by, diversity=diversity, **filters)
    assert len(answer) == answer["item_id"].nunique() == min(n, len(eligible))
    assert set(answer["item_id"]) <= eligible
    assert diversity or answer["score"].is_monotonic_decreasing
    np.testing.assert_allclose(answer["rating"], model.predict(user, answer["item_id"])["rating"], atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"diversity": 0.6}, {"rank_by": "rating"}])
def test_pages_join_into_the_long_list(trained, options):
    whole = trained.recommend("u1", 1000, **options)["item_id"].tolist()
    pages = [trained.recommend("u1", 30, offset=first, **options) for first in range(0, 240, 30)]
    assert pd.concat(pages)["item_id"].tolist() == whole
    assert trained.recommend("u1", 10**30, offset=10**30, **options).empty


def test_items_that_tie_are_each_on_one_page(live):
    live.update_items([{"item_id": f"bare{number}"} for number in range(300)])
    pages = pd.concat(live.recommend("u1", 25, offset=first) for first in range(0, 500, 25))
    assert pages["item_id"].tolist() == live.recommend("u1", 500)["item_id"].tolist()


def test_similar_items_that_tie_are_each_on_one_page(live):
    live.update_items([{"item_id": f"twin{number}", "tags": ["Western"]} for number in range(300)])
    pages = pd.concat(live.similar_items("Western-new1", 25, offset=first) for first in range(0, 500, 25))
    assert pages["item_id"].tolist() == live.similar_items("Western-new1", 500)["item_id"].tolist()
    assert pages["item_id"].is_unique
    assert pages["score"].is_monotonic_decreasing


def test_a_request_gets_the_same_answer_alone_and_in_a_shared_pass(trained):
    asked = [
        (trained.user("u1"), {"reasons": 2}),
        (trained.user(None), {"n": 3, "tag": ["western"], "distribution": True}),
        (trained.user("u2", {"Horror-3": 5}), {"n": 40, "diversity": 0.5}),
        (trained.user("u3"), {"include": []}),
        (trained.user("u4"), {"offset": 5, "time": 1_605_000_000}),
        (trained.user("u5"), {"rank_by": "rating", "min_ratings": 1}),
        (trained.user("u6", events=["Western-3"]), {"exclude": ["Western-4"]}),
        (trained.user("u7"), {"explore": 0.5}),
    ]
    requests = [lists.ListRequest(user, ListOptions(**options)) for user, options in asked]
    snapshot = trained.snapshot.with_lists()
    for request, together in zip(
        requests, lists.recommend(snapshot, requests).records(requests), strict=True
    ):
        (alone,) = lists.recommend(snapshot, [request]).records([request])
        assert [(i["item_id"], list(i)) for i in together] == [(i["item_id"], list(i)) for i in alone]
        assert [i["score"] for i in together] == pytest.approx([i["score"] for i in alone], rel=1e-3)


def test_ranking_by_rating_gives_the_highest_predictions(model, user):
    everything = model.recommend(user, 1000)
    best = model.recommend(user, 5, rank_by="rating")
    assert best["item_id"].tolist() == everything.nlargest(5, "rating")["item_id"].tolist()


def test_ranking_by_rating_predicts_only_the_eligible_items(live, monkeypatch):
    asked, estimate = [], lists.estimate
    monkeypatch.setattr(
        lists, "estimate", lambda at, pairs: asked.append(len(pairs.item_rows)) or estimate(at, pairs)
    )
    live.recommend("u0", 2, rank_by="rating", include=["Western-new1", "Western-new2", "Children-new1"])
    assert max(asked) == 3


def test_an_unknown_user_gets_popular_items_and_a_flag(model, ratings):
    answer = model.recommend("nobody", 5)
    assert not answer["user_known"].any()
    counts = ratings["item_id"].value_counts()
    assert "unrated" not in set(answer["item_id"])
    assert counts[answer["item_id"]].mean() > 1.2 * counts.mean()
    assert ratings["rating"][ratings["item_id"].isin(answer["item_id"])].mean() > ratings["rating"].mean()


def test_the_export_holds_each_users_own_list(model, ratings):
    lists = pd.concat(model.recommend_all(4, tag="Horror"))
    assert lists["user_id"].nunique() > 0.9 * ratings["user_id"].nunique()
    for user, rows in list(lists.groupby("user_id"))[::10]:
        assert rows["item_id"].tolist() == model.recommend(user, 4, tag="Horror")["item_id"].tolist()
        assert rows["rank"].tolist() == list(range(1, len(rows) + 1))


def test_long_lists_are_exported_for_fewer_users_at_a_time(trained):
    assert next(trained.recommend_all(1000))["user_id"].nunique() <= 20


def test_a_user_whose_every_rating_was_held_out_is_not_offered_those_items(shop):
    late = pd.DataFrame({"user_id": "late", "item_id": ["Horror-1", "Horror-2"], "rating": 5, "time": 1.7e9})
    model = recsys.train(pd.concat([shop[:1300], late]), split="time", epochs=0, sweeps=1)
    assert set(model.history("late")["source"]) == {"held_out"}
    assert not set(late["item_id"]) & set(model.recommend("late", 1000)["item_id"])
    listed = pd.concat(model.recommend_all(1000)).query("user_id == 'late'")["item_id"]
    assert len(listed) == len(model.items) - 2
    assert "late" not in set(model.audience("Horror-1", 1000)["user_id"])


def test_the_rows_of_a_separate_test_file_hide_nothing(ratings):
    popular = ratings["item_id"].value_counts().index[:3]
    test = pd.DataFrame({"user": "late", "item": popular, "rating": 5})
    model = recsys.train(ratings[:1500], test=test, epochs=0, sweeps=1)
    assert model.recommend("late", 1000).equals(model.recommend("nobody", 1000))
    assert set(popular) <= set(model.recommend("late", 1000)["item_id"])
    assert model.history("late").empty


def test_an_unavailable_item_is_never_listed(live):
    best, closest = live.recommend("u0")["item_id"][0], live.similar_items("Western-5")["item_id"][0]
    live.update_items([{"item_id": item, "available": False} for item in (best, closest)])
    assert best not in set(live.recommend("u0", 1000, include=[best, "Horror-new1"])["item_id"])
    assert closest not in set(live.similar_items("Western-5", 1000)["item_id"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"genre": "Horror"}, "did you mean tag[?]"),
        ({"min_rating": 3}, "did you mean min_ratings[?]"),
        ({"user": 3}, "did you mean user_id[?]"),
        ({"k": 3}, "did you mean n[?]"),
        ({"n": 0}, "n = 0: .* greater than or equal to 1"),
        ({"offset": 1.5}, "offset = 1.5: .* integer"),
        ({"diversity": 2}, "diversity = 2: .* less than or equal to 1"),
        ({"rank_by": "price"}, "'interest' or 'rating'"),
        ({"tag": "Jazz"}, "no item has the tag 'Jazz'"),
        ({"tag": 7}, "no item has the tag '7'"),
    ],
)
def test_a_wrong_keyword_or_value_is_named(trained, options, message):
    with pytest.raises(RecsysError, match=message):
        trained.recommend(**options)


def test_lists_from_clicks_have_no_ratings(clicks):
    answer = clicks.recommend(events=["Horror-3"], reasons=1)
    assert list(answer) == ["item_id", "score", "user_known", "reasons"]
    assert list(answer["reasons"][0][0]) == ["item_id", "contribution"]
    for options in ({"rank_by": "rating"}, {"distribution": True}):
        with pytest.raises(RecsysError, match="without ratings"):
            clicks.recommend("u0", **options)


def test_a_saved_model_gives_the_same_lists_at_the_command_line(trained, live, tmp_path):
    live.save(tmp_path / "run")

    def listed(command, *flags):
        result = CliRunner().invoke(main, [command, str(tmp_path / "run"), "--json", *flags])
        return [item["item_id"] for item in json.loads(result.stdout)["items"]]

    ours = trained.recommend(events=["Horror-3"], offset=2, diversity=0.4, time="2020-12-01")
    flags = "--event", "Horror-3", "--offset", "2", "--diversity", "0.4", "--time", "2020-12-01"
    assert listed("recommend", *flags) == ours["item_id"].tolist()
    ours = trained.similar_items("Horror-3", tag="Western", min_ratings=1)
    assert (
        listed("similar", "--item", "Horror-3", "--tag", "western", "--min-ratings", "1")
        == ours["item_id"].tolist()
    )


@pytest.mark.parametrize(
    "rows",
    [
        [(1, 1, 5, 1)],
        [(1, 1, 1, 1), (1, 2, 1, 1), (2, 1, 1, 1)],
        [(user, user, 1 + user % 5, user) for user in range(300)],
        [(1, item, 1 + item % 5, item) for item in range(300)],
    ],
    ids=["one event", "one rating and one time", "nothing shared", "one user"],
)
def test_data_with_nothing_to_link_still_gives_lists(rows):
    events = pd.DataFrame(rows * 2, columns=["user", "item", "rating", "time"])
    events.loc[len(events)] = 999, 1, 5, 1
    for data in (events, events.drop(columns="rating")):
        model = recsys.train(data, test_fraction=0)
        assert len(model.recommend("nobody", 1)) == 1
        assert np.isfinite(model.recommend(1, reasons=1, diversity=0.5)["score"]).all()
        assert np.isfinite(model.item_embeddings().to_numpy()).all()

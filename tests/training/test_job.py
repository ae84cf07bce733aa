import time
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from recsys import Config, RecsysError
from recsys.data.events import Events
from recsys.store import RatingStore
from recsys.training.job import prepare


def frame(events):
    return events.to_table().to_pandas().astype({"user_id": str, "item_id": str})


def every_row(job):
    return pd.concat([frame(job.known), frame(job.test)], ignore_index=True)


@pytest.fixture
def dated(ratings):
    return ratings.assign(time=1_000_000_000.0 + np.arange(len(ratings)))


@pytest.fixture
def store(tmp_path):
    with closing(RatingStore(str(tmp_path / "store.db"))) as store:
        store.create()
        yield store


def test_times_weights_and_unrated_events_reach_both_sides(dated):
    given = dated.assign(rating=dated["rating"].mask(dated.index % 3 == 0), plays=dated.index % 7 + 1.0)
    job = prepare(given, weight_column="plays", liked_from=3, scale=(0, 5))
    found = every_row(job).sort_values("time", ignore_index=True)
    pd.testing.assert_frame_equal(found, given.rename(columns={"plays": "weight"}), check_dtype=False)
    assert (job.counts.ratings, job.counts.unrated, job.counts.events) == (4000, 2000, 6000)
    assert (job.scale.low, job.scale.liked_from) == (0, 3)


def test_without_ratings_there_is_no_scale(ratings):
    assert prepare(ratings, no_ratings=True).scale is None
    for options in ({"liked_from": 4}, {"no_lists": True}):
        with pytest.raises(RecsysError, match="no ratings"):
            prepare(ratings, no_ratings=True, **options)


def test_keywords_win_over_a_config_or_its_file(ratings, tmp_path):
    (tmp_path / "c.toml").write_text("dim = 4\nseed = 1\nno-refit = true\npatience = 2")
    for config in (Config(dim=4, seed=1, refit=False, patience=2), tmp_path / "c.toml"):
        job = prepare(ratings, config, seed=2, no_time=True, no_early_stopping=True)
        assert job.config == Config(
            dim=4, seed=2, refit=False, time=False, early_stopping=False, split="random"
        )
    with pytest.raises(RecsysError, match="contradict"):
        prepare(ratings, time=True, no_time=True)


def test_only_the_split_seed_moves_the_test_rows(ratings):
    first = frame(prepare(ratings).test)
    assert first.equals(frame(prepare(ratings, seed=5).test))
    assert not first.equals(frame(prepare(ratings, split_seed=5).test))


def test_stored_events_replace_the_files_and_are_split_like_them(ratings, new_store_url):
    url, posted = new_store_url(), ratings[:3000].assign(rating=6 - ratings["rating"])
    with closing(RatingStore(url)) as store:
        store.create()
        store.put({(row.user_id, row.item_id): row.rating for row in posted.itertuples()})
    columns = ["user_id", "item_id", "rating"]
    ours, from_one_file = prepare(ratings, store=url), prepare(pd.concat([posted, ratings[3000:]]))
    for side in (lambda job: job.test, lambda job: job.known, lambda job: job.known.take(job.validation)):
        rows = [set(frame(side(job))[columns].itertuples(index=False)) for job in (ours, from_one_file)]
        assert rows[0] == rows[1]


def test_a_time_split_trains_on_no_stored_event_that_follows_a_test_row(dated, store):
    store.put({(f"new{n}", "3"): 4 for n in range(100)})
    job = prepare(dated, store=store.name, split="time")
    assert job.known.times.max() < job.test.times.min()
    assert frame(job.test)["user_id"].str.startswith("new").sum() == 100


def test_odd_stored_ratings_are_settled_like_a_files(ratings, store, caplog):
    store.put({("ann", "1"): 99, ("ann", "2"): 99, ("ann", "3"): 4})
    with caplog.at_level("INFO"), pytest.raises(RecsysError, match="the store: the rating 99 occurs 2 times"):
        prepare(ratings, store=store.name)
    assert "Read" not in caplog.text
    for options, count in (({"skip_bad_rows": True}, 1), ({"unrated": 99}, 3)):
        job = prepare(ratings, store=store.name, **options)
        assert (job.scale.high, (every_row(job)["user_id"] == "ann").sum()) == (5, count)


def test_an_erased_user_keeps_only_what_came_after(dated, store, monkeypatch):
    for user in ("5", "6", "7"):
        store.forget(user)
    store.put_events(Events.from_ids(["6"], ["posted"]))
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 2 * 86_400)
    times = {"in Tokyo's time": now + 9 * 3600, "exported": now + 86_400, "an order number": 4e9}
    later = pd.DataFrame({"user_id": "7", "item_id": list(times), "rating": 4, "time": times.values()})
    job = prepare(pd.concat([dated, later]), store=store.name)
    theirs = every_row(job).query("user_id in ('5', '6', '7')")
    assert sorted(theirs["item_id"]) == ["exported", "posted"]
    assert "5" not in {*job.known.users.ids.to_pylist(), *job.test.users.ids.to_pylist()}


def test_an_erased_user_leaves_the_test_file_and_the_user_table(ratings, store):
    store.forget("5")
    users = pd.DataFrame({"user_id": range(150), "age": np.arange(150) % 40 + 20})
    job = prepare(ratings[::2], test=ratings[1::2], users=users, store=store.name)
    for ids in (job.known.users, job.test.users, job.dataset.users.ids):
        assert "5" not in ids.ids.to_pylist()
        assert "6" in ids.ids.to_pylist()


def test_changes_to_the_catalogue_enter_the_item_table(ratings, titles, store):
    store.put_items(
        [{"item_id": "new", "title": "New", "tags": ["Horror"]}, {"item_id": "3", "title": "Renamed"}]
    )
    job = prepare(ratings, items=titles, store=store.name)
    table = job.dataset.items
    assert table.titles.take(table.ids.rows(["new", "3"])).to_pylist() == ["New", "Renamed"]
    assert table.features[table.ids.row("new")].any()
    assert job.known.items.row("new") < len(job.known.items)

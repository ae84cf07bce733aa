import copy
import shutil
import time
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recsys
from recsys.live.following import Following
from recsys.store import RatingStore, default_store
from recsys.store.schema import tables


@pytest.fixture(scope="module")
def ids(solved):
    """Two users and two items that the model knows, and one of each that it does not."""
    return [*solved.users.ids.to_pylist()[:2], "newcomer"], [*solved.items.ids.to_pylist()[:2], "novelty"]


@pytest.fixture(scope="module")
def assert_same(ids, contents):
    def check(model, expected):
        assert contents(model.observed()) == contents(expected.observed())
        assert model.catalogue.updates == expected.catalogue.updates
        users, items = ids
        assert [len(model.history(user)) for user in users] == [len(expected.history(user)) for user in users]
        pairs = list(np.repeat(users, 3)), items * 3, np.full(9, 2e9)
        assert model.estimate(*pairs).rating == pytest.approx(expected.estimate(*pairs).rating, abs=1e-4)

    return check


@pytest.fixture
def follow(store, solved):
    def start():
        model = copy.deepcopy(solved)
        following = Following(store, model)
        following.catch_up()
        return model, following

    return start


def test_following_each_change_ends_like_reading_all_or_taking_over(
    store, solved, follow, ids, events, assert_same
):
    users, items = map(st.sampled_from, ids)
    steps = st.one_of(
        st.tuples(users, items, st.sampled_from([None, 1, 5])).map(
            lambda row: (store.put_events, events(row))
        ),
        st.tuples(st.just(store.delete), users, st.none() | items),
        st.tuples(st.just(store.forget), users),
        st.tuples(
            st.just(store.put_items),
            st.lists(st.fixed_dictionaries({"item_id": items, "available": st.booleans()})),
        ),
    )
    model, following = follow()

    @settings(max_examples=15)
    @given(st.lists(steps, min_size=2, max_size=6))
    def check(writes):
        for write, *arguments in writes:
            write(*arguments)
        following.catch_up()
        assert_same(model, follow()[0])
        following.prepare(successor := copy.deepcopy(solved))
        assert_same(successor, model)

    check()


def test_an_erased_user_is_a_stranger_to_the_next_version_without_the_database(
    store, url, sql, solved, follow, ids
):
    user, item = ids[0][0], ids[1][0]
    model, following = follow()
    store.put({(user, item): 5, ("other", item): 1})
    store.forget(user)
    following.catch_up()
    sql(url, "DROP TABLE recsys_store")
    following.prepare(successor := copy.deepcopy(solved))
    assert len(solved.history(user)) > 0
    assert len(model.history(user)) == len(successor.history(user)) == 0
    assert len(successor.stored("other")) == 1


def test_no_write_is_lost_while_the_next_version_takes_over(store, solved, follow, ids, assert_same):
    (user, other, _), (item, *_) = ids
    store.put({(user, item): 5, (other, item): 1})
    old, following = follow()
    new = copy.deepcopy(solved)

    def observe_amid_writes(events):
        del new.observe
        store.delete(user, item)
        store.forget(other)
        store.put({("during", item): 2})
        following.catch_up()
        assert len(old.stored("during")) == 1
        new.observe(events)

    new.observe = observe_amid_writes
    following.prepare(new)
    store.put({("between", item): 3})
    following.catch_up()
    assert_same(new, old)
    following.switch()
    store.put({("after", item): 4})
    following.catch_up()
    assert new.observed().users.ids.to_pylist() == ["during", "between", "after"]
    assert len(old.stored("after")) == 0


@pytest.mark.parametrize("writes_since", [0, 1, 2, 3])
def test_after_a_restore_the_model_has_what_the_store_has(store, url, sql, follow, contents, writes_since):
    """With two writes since, the revision's number is the one that the model had already reached."""
    store.put({("kept", "a"): 1})
    sql(url, *(f"CREATE TABLE backup_{name} AS SELECT * FROM {name}" for name in tables.tables))
    store.put({("lost", "a"): 2})
    store.put({("kept", "a"): 3})
    model, following = follow()
    for name in tables.tables:
        sql(url, f"DELETE FROM {name}", f"INSERT INTO {name} SELECT * FROM backup_{name}")
    for item in range(writes_since):
        store.put({("new", item): 4})
    following.catch_up()
    assert contents(model.observed()) == contents(store.read())
    assert len(model.observed()) == 1 + writes_since


def test_loading_a_run_honours_the_erasures_beside_it_and_takes_a_named_store(solved, ids, tmp_path):
    (erased, kept, newcomer), (item, *_) = ids
    copy.deepcopy(solved).save(run := tmp_path / "run")
    recsys.load(run)
    assert not default_store(run).exists()
    with closing(RatingStore(str(default_store(run)))) as store:
        store.create()
        store.put({(newcomer, item): 5})
        store.forget(erased)
    plain = recsys.load(run)
    assert [len(plain.history(user)) > 0 for user in (erased, kept, newcomer)] == [False, True, False]
    live = recsys.load(run, store=str(shutil.move(default_store(run), tmp_path / "elsewhere.db")))
    assert [len(live.history(user)) > 0 for user in (erased, kept, newcomer)] == [False, True, True]


def test_only_a_version_saved_after_the_erasure_keeps_later_events(ratings, tmp_path):
    ahead = ratings[["user_id", "item_id", "rating"]].assign(timestamp=time.time() + 3600 + ratings.index)
    model, run = recsys.train(ahead, epochs=1, lists=False), tmp_path / "run"
    model.save(run)
    before, user = model.version, ratings["user_id"][0]
    with closing(RatingStore(str(default_store(run)))) as store:
        store.create()
        store.forget(user)
    model.save(run)
    assert len(recsys.load(run, before).history(user)) == 0
    assert len(recsys.load(run).history(user)) > 0


def test_a_user_with_only_test_rows_is_erased_too(ratings, tmp_path):
    rows = ratings[["user_id", "item_id", "rating"]]
    model = recsys.train(rows, test=rows[:3].assign(user_id="tested"), epochs=1, lists=False)
    model.save(run := tmp_path / "run")
    assert len(model.history("tested")) > 0
    with closing(RatingStore(default_store(run))) as store:
        store.create()
        following = Following(store, model)
        following.catch_up()
        store.forget("tested")
        following.catch_up()
    for erased in model, recsys.load(run), recsys.load(run, store=str(default_store(run))):
        assert len(erased.history("tested")) == 0
        assert "tested" not in erased.user_ids()


def test_a_user_is_kept_only_if_every_fitted_and_held_out_event_follows_the_erasure(ratings, ids, tmp_path):
    old, new, (first, second, _) = 1e9, time.time() + 3600, ids[1]
    kept = {"fitted": (new, None), "held out": (None, new), "both": (new, new)}
    erased = {
        "old fitted": (old, new), "old held out": (new, old), "only old": (None, old),
        "undated fitted": (np.nan, new), "undated held out": (new, np.nan),
    }  # fmt: skip

    def rows(part, item):
        found = [(user, item, 4, at[part]) for user, at in (kept | erased).items() if at[part] is not None]
        return pd.DataFrame(found, columns=["user_id", "item_id", "rating", "time"])

    data = pd.concat(
        [ratings[["user_id", "item_id", "rating"]].astype({"user_id": str, "item_id": str}), rows(0, first)]
    )
    model, run = recsys.train(data, test=rows(1, second), epochs=0), tmp_path / "run"
    with closing(RatingStore(default_store(run))) as store:
        store.create()
        for user in kept | erased:
            store.forget(user)
    model.save(run)
    for loaded in recsys.load(run), recsys.load(run, store=str(default_store(run))):
        assert [loaded.history(user)["item_id"].tolist() for user in kept] == [
            [first],
            [second],
            [first, second],
        ]
        assert loaded.predict(["both", "old fitted"], second)["user_known"].tolist() == [True, False]
        assert [user for user in erased if len(loaded.history(user)) or user in loaded.user_ids()] == []


@pytest.mark.parametrize("timed", [True, False])
def test_a_user_who_came_back_counts_once_for_each_item(ratings, ids, tmp_path, timed):
    (user, *_), (*items, _) = ids
    run, url = tmp_path / "run", str(tmp_path / "ratings.db")
    with closing(RatingStore(url)) as store:
        store.create()
        store.forget(user)
        store.put({(user, item): 5 for item in items})
        trained = recsys.train(
            ratings, out=run, store=url, time=timed, test_fraction=0, epochs=0, lists=False
        )
        others = ratings[ratings["user_id"] != user]["item_id"].value_counts()[items].to_numpy()
        model, rows = recsys.load(run), trained.items.rows(items)
        following = Following(store, model)
        following.catch_up()
        assert model.item_counts[rows].tolist() == (others + 1).tolist()
        assert not model.totals.new_ratings.any()
        assert model.histories([model.user(user)]).ratings.tolist() == [5, 5]
        store.forget(user)
        following.catch_up()
    assert model.history(user).empty
    assert (model.item_counts == trained.item_counts).all()

import copy
import shutil
import time
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recsys
from recsys.recommender import Recommender
from recsys.state.following import Following, Replica
from recsys.store import RatingStore, default_store
from recsys.store.schema import tables


@pytest.fixture(scope="module")
def ids(solved):
    """Two users and two items that the model knows, and one of each that it does not."""
    return [*solved.users.ids.to_pylist()[:2], "newcomer"], [*solved.items.ids.to_pylist()[:2], "novelty"]


def view(replica):
    return Recommender(replica.snapshot)


def later(replica):
    return replica.snapshot.later_events()[0]


@pytest.fixture(scope="module")
def assert_same(ids, rows):
    def check(replica, other):
        assert Counter(rows(later(replica))) == Counter(rows(later(other)))
        model, expected = view(replica), view(other)
        assert model.catalogue.updates == expected.catalogue.updates
        users, items = ids
        assert [len(model.history(user)) for user in users] == [len(expected.history(user)) for user in users]
        ours, theirs = (
            each.predict(list(np.repeat(users, 3)), items * 3, times=2e9)["rating"].tolist()
            for each in (model, expected)
        )
        assert ours == pytest.approx(theirs, abs=1e-4)

    return check


@pytest.fixture
def follow(store, solved):
    def start():
        following = Following(store, solved.snapshot)
        following.catch_up()
        return following.replicas[0], following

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
        assert_same(successor := following.add(solved.snapshot), model)
        following.drop(successor)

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
    successor = view(following.add(solved.snapshot))
    assert len(solved.history(user)) > 0
    assert len(view(model).history(user)) == len(successor.history(user)) == 0
    assert len(successor.stored("other")) == 1


def test_no_write_is_lost_while_the_next_version_takes_over(
    store, solved, follow, ids, assert_same, monkeypatch
):
    (user, other, _), (item, *_) = ids
    store.put({(user, item): 5, (other, item): 1})
    old, following = follow()

    def apply_amid_writes(replica, changes):
        monkeypatch.undo()
        store.delete(user, item)
        store.forget(other)
        store.put({("during", item): 2})
        following.catch_up()
        assert len(view(old).stored("during")) == 1
        replica.apply(changes)

    monkeypatch.setattr(Replica, "apply", apply_amid_writes)
    new = following.add(solved.snapshot)
    store.put({("between", item): 3})
    following.catch_up()
    assert_same(new, old)
    following.drop(old)
    store.put({("after", item): 4})
    following.catch_up()
    assert later(new).users.ids.to_pylist() == ["during", "between", "after"]
    assert len(view(old).stored("after")) == 0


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
    assert contents(later(model)) == contents(store.read())
    assert len(later(model)) == 1 + writes_since


def test_loading_a_run_honours_the_erasures_beside_it_and_takes_a_named_store(solved, ids, tmp_path):
    (erased, kept, newcomer), (item, *_) = ids
    copy.copy(solved).save(run := tmp_path / "run")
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


def test_only_a_version_whose_training_knew_of_the_erasure_keeps_later_events(ratings, ids, tmp_path):
    (user, *_), (item, *_) = ids
    ahead = ratings[["user_id", "item_id", "rating"]].assign(timestamp=time.time() + 3600 + ratings.index)
    run, quick = tmp_path / "run", {"epochs": 0, "sweeps": 2, "lists": False}
    before = recsys.train(ahead, out=run, **quick).version
    with closing(RatingStore(default_store(run))) as store:
        store.create()
        store.forget(user)
        store.put({(user, item): 5})
    recsys.train(ratings, out=run, store=store.name, **quick)
    assert len(recsys.load(run, before).history(user)) == 0
    assert recsys.load(run).history(user)["item_id"].tolist() == [item]


def test_a_user_with_only_test_rows_is_erased_too(ratings, tmp_path):
    rows = ratings[["user_id", "item_id", "rating"]]
    model = recsys.train(rows, test=rows[:3].assign(user_id="tested"), epochs=1, lists=False)
    model.save(run := tmp_path / "run")
    assert "tested" in model.test_events.users.ids.to_pylist()
    with closing(RatingStore(default_store(run))) as store:
        store.create()
        following = Following(store, model.snapshot)
        following.catch_up()
        store.forget("tested")
        following.catch_up()
    for erased in (
        view(following.replicas[0]),
        recsys.load(run),
        recsys.load(run, store=str(default_store(run))),
    ):
        erased.save(tmp_path / "saved")
        assert not recsys.load(tmp_path / "saved").test_events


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
        rows = trained.items.rows(items)
        following = Following(store, recsys.load(run).snapshot)
        following.catch_up()
        (replica,) = following.replicas
        snapshot = replica.snapshot
        assert snapshot.item_counts[rows].tolist() == (others + 1).tolist()
        assert not snapshot.biases.counts.any()
        assert snapshot.log.histories([snapshot.log.user(user)]).ratings.tolist() == [5, 5]
        store.forget(user)
        following.catch_up()
    assert view(replica).history(user).empty
    assert replica.snapshot.item_counts[rows].tolist() == others.tolist()

import pandas as pd
import pytest

from recsys.errors import RecsysError
from recsys.store import ShownList, lists

DAY = 86_400


def shown(list_id, user_id, time):
    return ShownList(list_id, user_id, "v1", "home", None, time, ["a"])


def test_lists_are_read_back_once_and_followers_do_not_notice(store, clock):
    store.put({("7", "a"): 1})
    cursor = store.changes().cursor
    rows = [
        ("b", 7, "v2", "cart", "trial", clock.now - 1.5, [3, "é😀"]),
        shown("a", None, clock.now - 2),
        shown("c", "without events", clock.now),
        shown("d", "without events", clock.now + 1),
    ]
    store.put_lists(rows)
    store.put_lists(rows)
    assert store.changes(cursor) is None
    found = store.lists()
    assert found["list_id"].tolist() == list("abcd")
    assert found.iloc[1].tolist()[:-1] == ["b", "7", "v2", "cart", "trial", clock.now - 1.5, ["3", "é😀"]]
    assert found["user_id"].notna().tolist() == [False, True, False, False]
    assert pd.factorize(found["user_digest"])[0].tolist() == [-1, 0, 1, 1]
    assert store.lists(since_time=clock.now)["list_id"].tolist() == ["c", "d"]
    assert store.lists(since_time=clock.now + 2).columns.tolist() == found.columns.tolist()


def test_lists_are_bounded_and_expire(store, url, sql, clock, monkeypatch):
    monkeypatch.setattr(lists, "MOST_LISTS", 3)
    store.put_lists(shown(str(age), "u", clock.now - age * DAY) for age in (4, 3, 2, 1))
    assert store.lists()["list_id"].tolist() == ["3", "2", "1"]
    clock.now += 88 * DAY + 1
    assert store.lists()["list_id"].tolist() == ["1"]
    store.put({("u", "a"): 1})
    assert sql(url, "SELECT list_id FROM recsys_lists") == [("1",)]


def test_lists_go_with_an_erasure_even_if_they_are_written_after_it(store, clock):
    clock.now += 5
    store.put_lists([shown("before", "u", clock.now - 1), shown("fast clock", "u", clock.now + 9)])
    store.forget("u")
    store.put_lists(
        [
            shown("late", "u", clock.now - 1),
            shown("other", "v", clock.now - 1),
            shown("back", "u", clock.now + 1),
        ]
    )
    assert store.lists()["list_id"].tolist() == ["other", "back"]


@pytest.mark.parametrize("time", [None, 4e12])
def test_a_list_needs_a_possible_time(store, time):
    with pytest.raises(RecsysError, match="time"):
        store.put_lists([shown("a", "u", time)])

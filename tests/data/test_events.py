import numpy as np
import pyarrow.parquet as pq
from hypothesis import given
from hypothesis import strategies as st

from recsys.data.events import Events

triples = st.lists(st.tuples(st.sampled_from("abcde"), st.sampled_from("uvwxyz"), st.integers(1, 5)))


def build(triples, times=None):
    users, items, values = ([triple[n] for triple in triples] for n in range(3))
    return Events.from_ids(users, items, values, times)


@given(triples, triples)
def test_pairs_are_compared_by_id(old, new):
    new_pairs = {triple[:2] for triple in new}
    assert build(old).pairs_in(build(new)).tolist() == [triple[:2] in new_pairs for triple in old]


@given(triples, triples)
def test_each_copy_of_an_event_is_matched_once(old, new):
    expected = [old[:n].count(triple) < new.count(triple) for n, triple in enumerate(old)]
    assert build(old).is_in(build(new)).tolist() == expected


def test_a_fingerprint_is_the_same_in_any_table_and_tells_all_else_apart():
    plain = ("u", "a", 3, 10, "view")
    others = [(*plain[:n], other, *plain[n + 1 :]) for n, other in enumerate(("v", "b", np.nan, 11, "buy"))]
    users, items, ratings, times, kinds = map(list, zip(*others, plain, plain, strict=True))
    hashes = Events.from_ids(users, items, ratings, times, kinds=kinds).fingerprints()
    assert len(set(hashes)) == 7
    assert Events.from_ids(["u"], ["a"], [3], [10], kinds=["View"]).fingerprints()[0] == hashes[5]


def test_pairs_stay_distinct_beyond_32_bits():
    count = 70_000
    diagonal = Events.from_ids(np.arange(count), np.arange(count), np.ones(count))
    user, item = divmod(2**32, count + 1)  # would wrap round to the key of (0, 0)
    asked = Events.from_ids([user, count - 1], [item, count - 1], [1, 1])
    assert diagonal.pairs_in(asked).nonzero()[0].tolist() == [count - 1]


@given(triples, st.randoms())
def test_compacting_forgets_the_dropped_rows(rows, triples, random):
    keep = np.array([random.random() < 0.5 for _ in triples], bool)
    compacted = build(triples).take(keep).compact()
    afresh = build([triple for triple, kept in zip(triples, keep, strict=True) if kept])
    assert rows(compacted) == rows(afresh)
    assert (compacted.users.ids, compacted.items.ids) == (afresh.users.ids, afresh.items.ids)


@given(triples, st.randoms())
def test_the_latest_of_a_pair_wins_and_then_the_last(rows, triples, random):
    times = [random.randint(1, 3) for _ in triples]
    winners = {triples[n][:2]: n for n in sorted(range(len(triples)), key=times.__getitem__)}
    ratings = build(triples, times)
    assert rows(ratings.with_latest_ratings()) == [triples[n] for n in sorted(winners.values())]


def test_a_table_survives_parquet_with_its_rows(tmp_path):
    ratings = build([("b", "x", 1), ("c", "y", 2), ("a", "x", 3), ("b", "y", 4)]).take(np.array([3, 2, 0]))
    pq.write_table(ratings.to_table(), tmp_path / "ratings.parquet", row_group_size=2)
    back = Events.from_table(pq.read_table(tmp_path / "ratings.parquet"))
    assert back.users.ids.to_pylist() == ["a", "b", "c"]
    assert (back.user_rows.tolist(), back.ratings.tolist()) == ([1, 0, 1], [4, 3, 1])


def test_a_later_click_does_not_wipe_a_play_count():
    plays = Events.from_ids(["u"] * 3, ["a", "b", "c"], weights=[200, 2, 9])
    clicks = Events.from_ids(["u", "u", "v"], ["b", "a", "a"])
    assert Events.joined([plays, clicks]).with_latest_ratings().weights.tolist() == [200, 2, 9, 1, 1, 1]

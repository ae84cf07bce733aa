"""Popularity, retrievers and training queries, each against a plain count."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from recsys.compute.histories import Histories
from recsys.compute.rows import Rows
from recsys.lists import popularity
from recsys.lists.feedback import Feedback
from recsys.lists.popularity import AUDIENCE, Popularity, Votes
from recsys.lists.retrievers import ease, neighbours, sources
from recsys.lists.retrievers.ease import Ease
from recsys.lists.retrievers.neighbours import Neighbours
from recsys.training.list_queries import HiddenEvents

TIMED = Feedback(timing="order", disliked=2, liked=4)
UNTIMED = Feedback(disliked=2, liked=4)
event = st.tuples(
    st.integers(0, 3),
    st.integers(0, 7),
    st.sampled_from([1, 4, math.nan]),
    st.just(math.nan) | st.integers(0, 30),
)


def histories(rows, count=4):
    users, items, ratings, times = np.array(rows, np.float64).reshape(-1, 4).T
    given = items.astype(np.int32), ratings.astype(np.float32), times, np.ones(len(times), np.float32)
    absent = np.zeros(len(times), np.int16), np.zeros(len(times), np.int64)
    return Histories.of(users.astype(int), [*given, *absent], count)


def random_histories(users, items, each, timed=True):
    random = np.random.default_rng(0)
    rows = [
        (user, item, random.integers(1, 6), random.random() if timed else math.nan)
        for user in range(users)
        for item in random.choice(items, each, replace=False)
    ]
    return histories(rows, users)


def votes(rows, users=4):
    return Votes.of(histories(rows, users), np.arange(users), TIMED)


def counted(rows, items, users=4, **options):
    return Popularity.of([votes(rows, users)], np.arange(items), 0, **options)


def retrievers(events, items):
    nothing = np.zeros((items, 0), np.float32)
    return sources.fit_retrievers(events, TIMED, sources.Descriptions(nothing, nothing, pa.repeat("", items)))


@given(st.lists(st.lists(event, min_size=1, max_size=8), max_size=5), st.lists(event, max_size=8))
def test_popularity_depends_only_on_which_events_there_are(batches, deleted):
    live, rows = counted(deleted, 8), deleted
    for batch in batches:
        since = np.nan_to_num(np.min([row[3] for row in batch]), nan=-np.inf)
        live, rows = live.changed(votes(rows), votes(rows + batch), since, live.ranks), rows + batch
    left = rows[len(deleted) :]
    live, at_once = live.changed(votes(rows), votes(left), -np.inf, live.ranks), counted(left, 8)
    np.testing.assert_array_equal(live.totals, at_once.totals)
    for ours, theirs in zip(live.trends, at_once.trends, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_trends_fade_by_events_and_hold_a_bounded_number():
    size = 10 * popularity.SPAN_RANGE[0]
    rows = [(number, number % 5 + 5 * (number > size - 99), 4, number**2) for number in range(size)]
    live = counted(rows, 10, size, window=2000)
    ages, items = np.arange(size)[::-1], np.array([row[1] for row in rows])
    counts = ages < int(popularity.REACH * max(popularity.MEMORIES) * live.span)
    counts[size - 1 - np.unique(items[::-1], return_index=True)[1]] = (
        False  # an item's latest user is no trend
    )
    for share, found in zip(popularity.MEMORIES, live.trends.newcomers[1:].T, strict=True):
        weights = np.exp(-ages / (share * live.span)) * counts
        np.testing.assert_allclose(found, np.bincount(items, weights), rtol=1e-4, atol=1e-6)
    assert len(live.held.items) <= size / 5


def test_the_popularity_of_a_moment_holds_no_later_event():
    rows = [(time, int(time >= 500), 4, time) for time in range(1000)]
    (now, _), (then, _) = counted(rows, 2, 1000).at(np.array([500, math.nan]))
    assert then.totals[:, AUDIENCE].tolist() == [500, 0]
    assert then.trends.items.tolist() == [0]
    assert now.totals[:, AUDIENCE].tolist() == [500, 500]


def test_neighbours_are_the_strongest_pairs(monkeypatch):
    monkeypatch.setattr(neighbours, "NEIGHBOURS_RANGE", (5, 5))
    events, near, after = random_histories(40, 30, 6), Counter(), Counter()
    counts = events.items.bincount(minlength=31)
    damped = (counts + neighbours.DAMPING).tolist()
    for history in events.items.view(40, 6).tolist():
        for here, source in enumerate(history):
            for there, target in enumerate(history):
                if here != there:
                    weight = abs(here - there) ** -neighbours.GAP_POWER * 9**-neighbours.ORDERED_LENGTH_POWER
                    weight *= (
                        damped[source] ** -neighbours.SOURCE_POWER
                        * damped[target] ** -neighbours.TARGET_POWER
                    )
                    near[source, target] += weight
                    after[source, target] += weight * (there > here)
    found = Neighbours.fit(events, 30, ordered=True)
    for source in range(30):
        pairs = [(source, target) for target in found.items[source].tolist()]
        strongest = sorted((near[source, target] for target in range(30)), reverse=True)[:5]
        assert found.near[source].tolist() == pytest.approx(strongest, rel=1e-5)
        assert found.near[source].tolist() == pytest.approx([near[pair] for pair in pairs], rel=1e-5)
        assert found.after[source].tolist() == pytest.approx([after[pair] for pair in pairs], rel=1e-5)
    assert not found.near[30].any()


def test_ease_is_a_penalised_regression_of_each_item_on_the_others():
    events, had = random_histories(60, 12, 5, timed=False), np.zeros((60, 12))
    found = Ease.fit(Rows(events.starts, events.items, torch.ones(300)), np.arange(12, dtype=np.int32), 12)
    had[events.owners(), events.items] = 1
    penalties = ease.PENALTY + ease.PENALTY_PER_EVENT * had.sum(0)
    for target in range(12):
        others = np.arange(12) != target
        inputs = had[:, others]
        slopes = np.linalg.solve(inputs.T @ inputs + np.diag(penalties[others]), inputs.T @ had[:, target])
        np.testing.assert_allclose(found.weights[:-1][others, target], ease.SCALE * slopes, rtol=0.01)


def test_the_retrievers_of_large_data_learn_from_the_users_who_were_active_last(monkeypatch):
    monkeypatch.setattr(sources, "MOST_EVENTS", 4)
    rows = [(user, 2 * user + step, 5, 10 * user + step) for user in range(4) for step in range(2)]
    linked = retrievers(histories(rows), 8)["neighbours"].near.any(1)
    assert np.flatnonzero(linked).tolist() == [4, 5, 6, 7]


@pytest.mark.parametrize("feedback", [TIMED, UNTIMED], ids=["timed", "untimed"])
def test_no_target_is_known_to_its_query_and_validation_is_never_taught(feedback):
    events = random_histories(50, 2000, 30, feedback.ordered)
    events = replace(events, items=torch.arange(1500).int())  # an item for each event
    hidden, found = HiddenEvents.of(events, feedback, 500, 100, 0.1, seed=0), []
    for baskets, random in ((hidden.training, np.random.default_rng(0)), (hidden.validation, None)):
        found.append(set())
        for asked in hidden.passes(baskets, random):
            assert hidden.hidden[asked.targets].all()
            assert (events.ratings[asked.targets] >= feedback.liked).all()
            known = asked.histories.owners().numpy() * 1500 + asked.histories.items.numpy()
            assert not np.isin(asked.owners * 1500 + asked.targets, known).any()
            found[-1] |= set(asked.targets.tolist())
    taught, scored = found
    assert not taught & scored
    assert 0.1 < len(scored) / len(taught | scored) < 0.45


def test_a_pause_runs_to_the_last_event_before_the_moment():
    found = counted([(0, 0, 5, 10), (1, 1, 5, 20), (1, 2, 5, 30)], 3)
    assert found.clocks(np.array([5, 20, 21, 99, np.nan])).tolist() == [5, 10, 20, 30, 30]


def test_stages_tell_first_picks_from_later_ones():
    rows = [(user, item, 5, item) for user in range(5) for item in range(3)]
    first, second, third, new = retrievers(histories(rows, 5), 3)["popular"].stages.tolist()
    assert first < new == 0 < second < third

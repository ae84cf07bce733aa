"""Trends, links and training questions, each against a plain count."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from recsys.compute.histories import Histories
from recsys.model.lists import links, neighbours, trends
from recsys.model.lists.links import Links
from recsys.model.lists.neighbours import Neighbours
from recsys.model.lists.questions import Quiz
from recsys.model.lists.trends import Liking, Trends

LIKING = Liking(2.0, 4.0)
event = st.tuples(
    st.integers(0, 3),
    st.integers(0, 7),
    st.sampled_from([1, 4, math.nan]),
    st.just(math.nan) | st.integers(0, 30),
)


def histories(rows, count=4):
    users, items, ratings, times = torch.tensor(np.array(rows, np.float64).reshape(-1, 4)).T
    return Histories.of(users.long(), items.long(), ratings.float(), times, torch.ones(len(times)), count)


def random_histories(users, items, each, timed=True):
    random = np.random.default_rng(0)
    rows = [
        (user, item, random.integers(1, 6), random.random() if timed else math.nan)
        for user in range(users)
        for item in random.choice(items, each, replace=False)
    ]
    return histories(rows, users)


@given(st.lists(st.lists(event, max_size=8), max_size=5), st.lists(event, max_size=8))
def test_trends_depend_only_on_which_events_there_are(batches, deleted):
    nothing = Trends.of(histories([]), 8, LIKING)
    live = nothing.plus(histories(deleted))
    for batch in reversed(batches):
        live = live.plus(histories(batch))
    at_once = nothing.plus(histories([row for batch in batches for row in batch]))
    torch.testing.assert_close(live.minus(histories(deleted)).standing, at_once.standing)


def test_trends_fade_by_events_and_hold_a_bounded_number():
    size = 10 * trends.SPAN_RANGE[0]
    rows = [(0, number % 5 + 5 * (number > size - 99), 4, number**2) for number in range(size)]
    live = Trends.of(histories([]), 0, LIKING).plus(histories(rows[::2])).plus(histories(rows[1::2]))
    live = live.minus(histories(rows[-50:]))
    for share, found in zip(trends.MEMORIES, live.recent, strict=True):
        ages, memory = np.arange(size - 50)[::-1], share * live.span
        weights = np.exp(-ages / memory) * (ages <= trends.REACH * memory)
        weights /= max(weights.sum() / memory, 1)
        np.testing.assert_allclose(found, np.bincount([row[1] for row in rows[:-50]], weights), rtol=1e-4)
    assert len(live.latest.items) < size / 5


def test_the_trends_of_a_moment_hold_no_later_event():
    rows = [(0, int(time >= 500), 4, time) for time in range(1000)]
    (then, _), (now, _) = Trends.of(histories(rows), 2, LIKING).as_of(np.array([500, math.nan]))
    assert then.counts.tolist() == [500, 0]
    assert then.recent[:, 1].sum() == 0
    assert now.counts.tolist() == [500, 500]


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
    found = Neighbours.of(events, counts)
    for source in range(30):
        pairs = [(source, target) for target in found.items[source].tolist()]
        strongest = sorted((near[source, target] for target in range(30)), reverse=True)[:5]
        assert found.near[source].tolist() == pytest.approx(strongest, rel=1e-5)
        assert found.near[source].tolist() == pytest.approx([near[pair] for pair in pairs], rel=1e-5)
        assert found.after[source].tolist() == pytest.approx([after[pair] for pair in pairs], rel=1e-5)
    assert not found.near[30].any()


def test_the_ridge_is_a_penalised_regression_of_each_item_on_the_others():
    events = random_histories(60, 12, 5, timed=False)
    events = replace(events, ratings=torch.full_like(events.ratings, math.nan))
    found, had = Links.of(events, 12, LIKING), np.zeros((60, 12))
    had[events.owners(), events.items] = 1
    had = had[:, found.head]
    penalties = links.RIDGE_PENALTY + links.RIDGE_PENALTY_PER_EVENT * had.sum(0)
    for target in range(12):
        others = np.arange(12) != target
        inputs = had[:, others]
        slopes = np.linalg.solve(inputs.T @ inputs + np.diag(penalties[others]), inputs.T @ had[:, target])
        np.testing.assert_allclose(
            found.ridge.numpy()[:-1][others, target], links.RIDGE_SCALE * slopes, rtol=0.01
        )


def test_links_of_large_data_come_from_the_users_who_were_active_last(monkeypatch):
    monkeypatch.setattr(links, "MOST_EVENTS", 4)
    rows = [(user, 2 * user + step, 5, 10 * user + step) for user in range(4) for step in range(2)]
    linked = Links.of(histories(rows), 8, LIKING).neighbours.near.any(1)
    assert linked.nonzero()[:, 0].tolist() == [4, 5, 6, 7]


@pytest.mark.parametrize("timed", [True, False])
def test_no_answer_is_known_to_its_question_and_validation_is_never_taught(timed):
    events = random_histories(50, 2000, 30, timed)
    events = Histories(events.starts, torch.arange(1500).int(), *events.columns[1:])  # an item for each event
    validation = torch.arange(1500) % 7 == 0
    quiz = Quiz.of(events, validation, Trends.of(events, 1500, LIKING), 500, seed=0)
    assert not any(asked.validation.any() for asked in quiz.passes(few=True))
    kinds = set()
    for asked in (*quiz.passes(), *quiz.passes(few=True)):
        answers = asked.answers.items
        assert quiz.hidden[answers].all()
        assert not asked.trends.counts[answers].any()
        assert (events.ratings[answers] >= LIKING.liked).all()
        assert torch.equal(validation[answers], asked.validation[asked.answers.owners()])
        known = asked.histories.owners() * 1500 + asked.histories.items
        assert not torch.isin(asked.answers.owners() * 1500 + answers, known).any()
        kinds |= set(asked.validation.tolist())
    assert kinds == {True, False}


def test_validation_events_that_fill_the_last_period_leave_some_of_it_to_train_on():
    events = random_histories(50, 100, 30)
    passes = Quiz.of(events, events.times > 0.6, Trends.of(events, 100, LIKING), 500, seed=0).passes()
    assert 0.1 < torch.cat([asked.validation for asked in passes]).float().mean() < 0.4


def test_a_pause_runs_to_the_last_event_before_the_moment():
    trends = Trends.of(histories([(0, 0, 5, 10), (1, 1, 5, 20), (1, 2, 5, 30)]), 3, LIKING)
    assert trends.clocks(np.array([5, 20, 21, 99, np.nan])).tolist() == [5, 10, 20, 30, 30]


def test_stages_tell_first_picks_from_later_ones():
    rows = [(user, item, 5, item) for user in range(5) for item in range(3)]
    first, second, third, new = Links.of(histories(rows), 3, LIKING).stages.tolist()
    assert first < new == 0 < second < third

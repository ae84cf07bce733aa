import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from recsys.compute.histories import Histories
from recsys.rating import mood
from recsys.rating.scale import Scale

STARS = Scale.of(np.array([1, 2, 3, 3, 4, 4, 5], np.float32))
times = st.sampled_from([math.nan, -5.0, 0.0, 3.0, 3.5, 40.0, 700.0, 9e4, 3e7, 1e9])
events = st.lists(
    st.tuples(st.integers(0, 2), times, st.sampled_from([math.nan, 1.0, 4.0, 5.0])), max_size=25
)


def histories_of(events):
    users, times, ratings = (
        torch.tensor([event[n] for event in events], dtype=torch.float64) for n in range(3)
    )
    items = torch.arange(len(events))
    columns = items.int(), ratings.float(), times, torch.ones(len(events)), 0 * items.short(), 0 * items
    return Histories.of(users.long().numpy(), [column.numpy() for column in columns], 3)


@given(events, st.lists(st.tuples(st.integers(0, 2), times), min_size=1, max_size=6))
def test_each_window_holds_the_users_own_dated_ratings_near_the_moment(events, questions):
    histories, (owners, moments) = histories_of(events), zip(*questions, strict=True)
    owners, moments = torch.tensor(owners), torch.tensor(moments, dtype=torch.float64)
    found = mood.moods(histories, histories.ratings / 10, owners, moments, STARS)
    parts = mood.Moods.split(found)
    for n, (user, moment) in enumerate(questions):
        for w, reach in enumerate(mood.WINDOWS):
            near = [
                r
                for u, t, r in events
                if u == user and r > 0 and abs(np.floor(t) - np.floor(moment)) <= reach
            ]
            damped = len(near) + mood.DAMPING
            assert parts.shares[n, w] == pytest.approx(len(near) / damped)
            assert parts.summary[n, w] / mood.RESIDUAL_GAIN == pytest.approx(
                sum(near) / 10 / damped, abs=1e-6
            )
    assert not found[~parts.present].any()
    assert mood.any_recent(histories, owners, moments) or not found.any()


def test_only_ratings_after_the_moment_count_as_later():
    histories, owners = histories_of([(0, 100.0, 4.0)]), torch.zeros(3, dtype=torch.int64)
    found = mood.moods(histories, torch.zeros(1), owners, torch.tensor([99.0, 100, 101]).double(), STARS)
    assert (mood.Moods.split(found).summary[:, -1] > 0).tolist() == [True, False, False]

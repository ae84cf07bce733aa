import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys.data.dataset import load_dataset, read_pairs
from recsys.data.synthetic import planted_groups, synthetic
from recsys.errors import RecsysError


@given(st.integers(1, 40), st.integers(1, 40), st.floats(0, 1))
def test_any_size_gives_exactly_that_many_distinct_pairs(rows, users, items, density):
    count = max(1, round(density * users * items))
    made = rows(synthetic(count, users, items).events)
    assert len(made) == len({row[:2] for row in made}) == count
    assert {row[2] for row in made} <= {1, 2, 3, 4, 5}


def test_a_name_spells_the_size_and_the_seed(rows):
    name = "synthetic:ratings=500,users=60,items=40,seed=1"
    named = load_dataset(name).events
    assert (len(named), len(named.users), len(named.items)) == (500, 60, 40)
    assert rows(named) == rows(synthetic(500, 60, 40, seed=1).events) != rows(synthetic(500, 60, 40).events)
    assert read_pairs(name)[0].to_pylist() == [row[0] for row in rows(named)]


@pytest.mark.parametrize("settings", ["size=5", "ratings=many", "ratings=0", "ratings=5,users=2,items=2"])
def test_a_bad_name_gets_a_message(settings):
    with pytest.raises(RecsysError, match="ratings"):
        load_dataset(f"synthetic:{settings}")


def test_tastes_are_planted_and_popularity_has_a_long_tail():
    ratings = synthetic().events
    own = planted_groups(ratings.users)[ratings.user_rows] == planted_groups(ratings.items)[ratings.item_rows]
    assert own.mean() > 2 / 6
    assert ratings.ratings[own].mean() > ratings.ratings[~own].mean() + 0.5
    for rows in (ratings.user_rows, ratings.item_rows):
        assert np.bincount(rows).max() > 4 * np.median(np.bincount(rows))


def test_a_mood_makes_ratings_of_like_times_alike():
    calm, moody = synthetic().events, synthetic(mood=0.7).events
    shifts = (moody.ratings - calm.ratings)[np.lexsort((calm.times, calm.user_rows))]
    assert np.corrcoef(shifts[1:], shifts[:-1])[0, 1] > 0.3

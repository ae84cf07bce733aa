import re

import numpy as np
import pandas as pd
import pytest

from recsys.data.dataset import load_dataset
from recsys.data.odd_ratings import check_ratings
from recsys.data.options import ReadOptions
from recsys.errors import RecsysError
from recsys.rating.scale import Scale

RANDOM = np.random.default_rng(0)
STARS = {1: 60, 2: 110, 3: 270, 4: 340, 5: 220}
TEN = dict(zip(range(1, 11), (12, 11, 18, 34, 67, 129, 222, 241, 140, 124), strict=True))
JOKES = RANDOM.uniform(-10, 10, 1000).round(2)


def repeated(counts):
    return np.repeat(list(counts), list(counts.values())).astype(np.float32)


def load(ratings, **options):
    frame = pd.DataFrame({"user": range(len(ratings)), "item": 1, "rating": ratings})
    return load_dataset(frame, ReadOptions(**options))


ODD = {
    "10 occurs once and lies outside the scale of 1 to 5": repeated(STARS | {10: 1}),
    "7 occurs 2 times": repeated(STARS | {7: 2}),
    "99 occurs 5 times and lies outside the scale of 1 to 5": repeated(STARS | {40: 1, 99: 5, -99: 2}),
    "9 occurs 200 times": repeated(STARS | {9: 200}),
    "99 occurs 3,000 times": np.append(JOKES, [99] * 3000),
    "99 occurs 30 times and lies outside the scale of 0 to 1": repeated({0: 100, 1: 200, 99: 30}),
    "-1 occurs 200 times and lies outside the scale of 1 to 10": repeated(TEN | {-1: 200}),
    "-1 occurs 50 times and lies outside the scale of 0 to 5": repeated(STARS | {0: 30, -1: 50}),
    "0 occurs 1,500 times, far more": repeated(TEN | {0: 1500}),
    "0 occurs 250 times, far more": repeated(STARS | {0: 250}),
    "0 occurs 300 times, far more": np.append(JOKES.round(), [0] * 300)[
        np.append(JOKES.round() != 0, [True] * 300)
    ],
    "0 occurs 100 times, far more": repeated({0: 100, 4: 400, 5: 500}),
    "look like counts: 1 occurs": RANDOM.zipf(1.8, 2000),
    "look like counts": RANDOM.geometric(0.5, 200),
    "name their column with weight_column": RANDOM.lognormal(1, 2, 2000).round(1),
}
HONEST = {
    "binary": repeated({0: 990, 1: 10}),
    "signs": repeated({-1: 5, 1: 995}),
    "signs and neutral": repeated({-1: 100, 0: 700, 1: 200}),
    "nearly all 4 and 5": repeated({1: 3, 3: 2, 4: 300, 5: 700}),
    "love or hate": repeated({1: 300, 2: 20, 5: 100}),
    "mostly 1": repeated({1: 700, 2: 150, 3: 80, 4: 50, 5: 20}),
    "real zeros": repeated(TEN | {0: 2}),
    "zero stars": repeated(STARS | {0: 70}),
    "percent": np.append(RANDOM.normal(75, 12, 1000).clip(0, 100).round(), [0, 0, 5]),
    "heaped percent": repeated({0: 80, 5: 5, 10: 40, 20: 50, 50: 300, 70: 200, 75: 100, 100: 300}),
    "a little below zero": np.append(np.arange(-3.75, 95), -9.75),
    "jokes": JOKES,
    "centred": RANDOM.normal(0, 1, 5000),
    "negative": repeated({-5: 10, -4: 30, -3: 50, -2: 30, -1: 10}),
    "constant": repeated({1: 100}),
}


@pytest.mark.parametrize("message", ODD)
def test_odd_ratings_are_refused_until_the_scale_is_stated(message):
    ratings = ODD[message].astype(np.float32)
    with pytest.raises(RecsysError, match=re.escape(message)) as refusal:
        load(ratings)
    with pytest.raises(RecsysError, match=re.escape(message)):
        check_ratings(ratings, ReadOptions(), "the store")
    advised = re.search(r"scale=\((.*)\)", str(refusal.value))[1]
    assert len(load(ratings, scale=advised).events) == len(ratings)


@pytest.mark.parametrize("name", HONEST)
def test_lopsided_scales_need_no_option(name):
    assert load(HONEST[name]).events.rated.all()


def test_the_options_settle_it():
    ratings = repeated(STARS | {99: 7})
    assert load(ratings, unrated=99).summary().startswith("Read 1,000 ratings and 7 unrated events")
    skipping = load(ratings, skip_bad_rows=True)
    assert (skipping.skipped, skipping.events.ratings.max(), len(skipping.events.users)) == (7, 5, 1000)
    with pytest.raises(RecsysError, match="1 occurs 60 times and lies outside the scale of 2 to 99"):
        load(ratings, scale=(2, 99))
    plays = load(ODD["look like counts"], weight_column="rating").events
    assert (plays.rated.any(), plays.weights.tolist()) == (False, ODD["look like counts"].tolist())


@pytest.mark.parametrize(
    ("usual", "rare", "liked"),
    [
        (repeated(STARS), 6, 4),
        (repeated(STARS), 10, 4),
        (repeated(TEN), 0, 8),
        (repeated({4: 300, 5: 700}), 1, 4),
        (repeated(dict.fromkeys(range(101), 10)), 130, 75),
        (JOKES.astype(np.float32), 14, 5),
    ],
)
def test_a_rare_level_moves_neither_what_is_liked_nor_the_other_levels(usual, rare, liked):
    ratings = np.append(usual, np.float32([rare, np.nan]))
    before, after = Scale.of(usual), Scale.of(ratings)
    assert [before.liked_from, after.liked_from] == pytest.approx([liked] * 2, abs=0.05)
    assert [level for level in after.levels if level != rare] == pytest.approx(before.levels, abs=0.05)
    assert Scale.of(ratings, (after.low, after.high)).liked_from <= usual.max()


def test_a_stated_scale_and_what_is_liked():
    scale = Scale.of(repeated({3: 5, 4: 5}), (1, 5), liked_from=3)
    assert (scale.levels, scale.first_liked) == ((1, 2, 3, 4, 5), 2)
    with pytest.raises(RecsysError, match="liked_from=6 is outside"):
        Scale.of(repeated(STARS), liked_from=6)


@pytest.mark.parametrize(
    ("ratings", "bounds", "expected"),
    [
        ([0, 0, np.nan], None, (0, 1, 1)),
        ([1, 1, np.nan], None, (0, 1, 1)),
        ([-1, np.nan], None, (-1, 1, 1)),
        ([0, np.nan], (0, 1), (0, 1, 1)),
        ([1, 2, np.nan], (1, 5), (1, 5, 4)),
    ],
)
def test_complaints_alone_are_not_taken_for_liking(ratings, bounds, expected):
    scale = Scale.of(np.array(ratings, np.float32), bounds)
    assert (scale.low, scale.high, scale.liked_from) == expected

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from recsys.data.dataset import load_dataset
from recsys.data.options import ReadOptions
from recsys.errors import RecsysError

NAN = np.nan


def assert_events(events, ratings, times=None, weights=None):
    np.testing.assert_equal((events.ratings, events.times, events.weights), (ratings, times, weights))


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (",user,item,page,date\n0,1,1,home,2001-09-09T01:46:40\n1,1,2,cart,2001-09-09T01:46:41\n", {}),
        ("1,1,1000000000\n1,2,1000000001\n", {}),
        ("1,1,5,1000000000\n1,2,3,1000000001\n", {"ratings": False}),
        ("user,item,rating,time\n1,1,5,1000000000\n1,2,oops,1000000001\n", {"ratings": False}),
    ],
)
def test_clicks_with_times(load, content, options):
    assert_events(load(content, **options).events, [NAN, NAN], [1e9, 1e9 + 1])


@pytest.mark.parametrize("header", ["", "user,item\n"])
def test_users_and_items_alone(load, header):
    dataset = load(header + "1,1\n1,2\n1,1\n")
    assert_events(dataset.events, [NAN] * 3)
    assert dataset.summary().startswith("Read 3 unrated events by 1 user of 2 items")


def test_further_numbers_must_be_explained(load):
    content = "user,item,plays\n1,1,7\n1,2,\n1,1,0.5\n"
    with pytest.raises(RecsysError, match=r"'plays'.*rating_column.*weight_column.*ratings=False"):
        load(content)
    assert_events(load(content, weight_column="plays").events, [NAN] * 3, None, [7, 1, 0.5])
    with pytest.raises(RecsysError, match="line 5, column 'plays': the weight is not"):
        load(content + "2,2,many\n", weight_column="plays")


@pytest.mark.parametrize(
    ("cell", "unrated"), [("", None), (" ", None), ("-1.0", -1), ("N/A", "n/a"), ("0", "0")]
)
def test_ratings_and_clicks_mix(load, cell, unrated):
    lines = ["user,item,rating,time", "1,1,4,10", "1,1,?,30", "1,2,?,25", "1,2,?,20", "1,2,?,", "1,1,2,5"]
    dataset = load("\n".join(lines).replace("?", cell), unrated=unrated)
    assert_events(dataset.events, [4, NAN, NAN, NAN, NAN], [10, 30, 25, 20, NAN])
    assert dataset.summary().startswith("Read 1 rating and 4 unrated events by")


def test_a_missing_rating_of_a_data_frame_is_a_click():
    assert_events(
        load_dataset(pd.DataFrame({"user": 1, "item": [1, 2], "rating": [3, None]})).events, [3, NAN]
    )


@pytest.mark.parametrize("words", [("up", "down"), ("Yes", "NO"), ("thumbs_up", "thumbs down"), ("👍", "👎")])
def test_thumbs(load, words):
    assert_events(load("user,item,rating\n1,1,{}\n1,2,{}\n".format(*words)).events, [1, 0])


def test_a_word_among_stars_is_not_one_star(load):
    with pytest.raises(RecsysError, match="found 'yes'"):
        load("user,item,rating\n1,1,4\n1,2,yes\n")


def test_options_about_ratings_need_ratings():
    with pytest.raises(ValidationError, match="does not apply"):
        ReadOptions(ratings=False, scale="1,5")


def test_synthetic_clicks():
    assert not load_dataset("synthetic:ratings=200", ReadOptions(ratings=False)).events.rated.any()

import logging
import re

import pandas as pd
import pytest
from pydantic import ValidationError

from recsys.data.dataset import load_dataset, read_lists, read_pairs
from recsys.data.options import ReadOptions
from recsys.errors import RecsysError

TOP = 'Title\nuser,item,rating,note\n\n1,1,4,"two\nlines"\n2,1,3,\n'
NO_NUMBER = "the rating is neither a finite number nor the unrated mark"
BAD_ROWS = {
    "3,1,good,": f"column 'rating': {NO_NUMBER} (found 'good')",
    "3,1,inf,": f"column 'rating': {NO_NUMBER} (found 'inf')",
    "3,1,1e60,": f"column 'rating': {NO_NUMBER} (found '1e60')",
    '3,1,"1,234",': f"column 'rating': {NO_NUMBER} (found '1,234')",
    "3,1": "column 'rating': the row ends before this column",
    "3,1,4": "column 'note': the row ends before this column",
    "3,1,4,5,late": "column 5: the row has more than 4 cells (found 'late')",
    " ,1,4,": "column 'user': the id is missing",
    "1.23457E+18,1,4,": "column 'user': the id has lost digits",
    "Total,2,7,": "column 'rating': this is a row of totals",
}


@pytest.mark.parametrize("row", BAD_ROWS)
def test_a_bad_row_is_named_or_skipped_and_counted(load, rows, row):
    with pytest.raises(RecsysError, match=re.escape(f"ratings.csv, line 7, {BAD_ROWS[row]}")):
        load(TOP + row)
    dataset = load(TOP + row, skip_bad_rows=True)
    assert rows(dataset.events) == [("1", "1", 4), ("2", "1", 3)]
    assert (dataset.skipped, len(dataset.events.users)) == (1, 2)
    assert "skipped: 1 bad row" in dataset.summary()


def test_a_long_row_beyond_the_sample_is_found(load):
    content = "".join(f"u{n},i,3\n" for n in range(300)) + "u,i,3,4,5\n"
    with pytest.raises(RecsysError, match="line 301, column 4"):
        load(content)
    assert load(content, skip_bad_rows=True).skipped == 1


def test_a_broken_json_line_is_a_bad_row(load):
    content = '{"user": 1, "item": 1, "rating": 4}\n\n{"user": 2, "it'
    with pytest.raises(RecsysError, match="line 3: this is not a whole JSON object"):
        load(content, "r.jsonl")
    assert load(content, "r.jsonl", skip_bad_rows=True).skipped == 1


@pytest.mark.parametrize("column", ["user", "item"])
def test_a_missing_cell_of_a_data_frame_is_named(column):
    frame = pd.DataFrame({"user": [1, 2], "item": [1, 2], "rating": [1, 2]}).assign(**{column: [1, None]})
    with pytest.raises(RecsysError, match=f"row 2, column '{column}'"):
        load_dataset(frame)


@pytest.mark.parametrize("frame", [pd.DataFrame(), pd.DataFrame(columns=range(4))])
def test_an_empty_data_frame_gets_a_message(frame):
    with pytest.raises(RecsysError, match="the DataFrame has no rows"):
        load_dataset(frame)


MATRIX = "".join(f"u{n},{n % 5 + 1},{n * 2 % 5 + 1},{n * 3 % 5 + 1}\n" for n in range(10))
REFUSED = {
    "": "is empty",
    "\n \n": "is empty",
    "user,item,rating\n": "has no rows",
    "user,item,rating\n1,2,good\n": "no row can be read",
    "1,2,1700\n3,4,2500\n": "like ids, counts or times",
    "1,4.5,20\n2,3,21\n": "item ids would include 4.5",
    "".join(f"{n},{n % 3},{n + 20},4\n" for n in range(9)): "like an index",
    "a,b,c\n1,2,3\n": "its columns are 'a', 'b', 'c'. Say which is which with user_column",
    "user,item,rating,Rating\n1,2,3,4\n": "choose one with rating_column",
    "user,Alien,Heat,Up\n" + MATRIX: "wide user × item matrix",
    "userId,10,20,30\n" + MATRIX: "wide user × item matrix",
    ",10,20,30,40\n1,5,,3,\n2,,4,,1\n": "wide user × item matrix",
    MATRIX: "wide user × item matrix",
    "5,3,0,1,4,2\n4,0,0,1,3,3\n": "wide user × item matrix",
    "1," * 5000: "wide user × item matrix",
    'user,item,rating,note\n1,1,4,"so\n2,1,3,ok\n3,1,2,"fine"\n': "line 2: a quote is not closed",
}


@pytest.mark.parametrize("content", REFUSED, ids=range(len(REFUSED)))
def test_what_is_not_ratings_gets_a_message_with_the_cause(load, content):
    with pytest.raises(RecsysError, match=re.escape(REFUSED[content])):
        load(content, skip_bad_rows=True)


@pytest.mark.parametrize("scale", [(0, 1), (0.5, 5), (1, 10), (1, 100), (-9.75, 9.125), (3, 3)])
@pytest.mark.parametrize("header", ["", "user,item,rating\n"])
def test_ratings_keep_their_units(load, header, scale):
    assert load(f"{header}1,1,{scale[0]}\n1,2,{scale[1]}\n").events.ratings.tolist() == list(scale)


def test_the_numbered_header_of_pandas_is_not_a_rating(load):
    frame = pd.DataFrame([(1 + n % 3, n, 4) for n in range(9)])
    assert load(frame.to_csv(index=False)).events.ratings.tolist() == [4] * 9
    assert load("0,1,2\n0,2,4\n").events.ratings.tolist() == [2, 4]


@pytest.mark.parametrize("name", ["clicked_at", "Order Date", "purchaseTimestamp"])
def test_the_time_of_a_click_or_an_order_is_found(load, name):
    assert load(f"user,item,{name}\n1,2,1970-01-02\n").events.times.tolist() == [86_400]


def test_a_second_time_column_is_not_taken_for_ratings(load):
    assert load("user,item,viewed_at,purchased_at\n1,2,1700000000,1700000060\n").events.times == [1.7e9]


def test_columns_can_be_chosen_by_name_or_position(load, rows):
    named = load("Wer,Was,rating,Note\n1,2,9,3\n", user_column="wer", item_column="Was", rating_column="Note")
    assert rows(named.events) == [("1", "2", 3)]
    assert rows(load("500,1,2\n", rating_column=1).events) == [("1", "2", 500)]
    with pytest.raises(RecsysError, match="no column 'when' for time_column"):
        load("user,item,rating\n1,2,3\n", time_column="when")
    with pytest.raises(RecsysError, match="two purposes"):
        load("1,2,3\n", user_column=1, item_column=1)


def test_an_unknown_encoding_is_refused():
    with pytest.raises(ValidationError, match="not a text encoding"):
        ReadOptions(encoding="hex")


def test_the_summary_says_what_was_read(load):
    dataset = load("userId,movieId,stars,date\n1,1,2,2024-03-01\n1,1,4,2024-02-01\n1,2,5,2024-01-01\n")
    assert dataset.summary().splitlines() == [
        f"Read 2 ratings by 1 user of 2 items from {dataset.name}",
        "  columns: user = 'userId', item = 'movieId', rating = 'stars', time = 'date'",
        "  scale: 2 to 5, 2 distinct values",
        "  replaced ratings: 1; a pair's latest is kept",
    ]


@pytest.mark.parametrize(
    "content",
    ["b,007\na,7\nb,007\n", "item,user,rating\n007,b,\n7,a,oops\n007,b,3\n", "b 007 1\na 7 2\nb 007 3"],
)
def test_pairs_keep_their_order_and_repeats_and_need_no_rating(write, content):
    users, items, _ = read_pairs(write(content))
    assert (users.to_pylist(), items.to_pylist()) == (["b", "a", "b"], ["007", "7", "007"])


@pytest.mark.parametrize(
    "parts",
    [
        ["user,item\nu,a\n\n,\nu,b\n"],
        ["user,item,Rank\nu,b,10\n,,\n\nu,a,9\n"],
        ["user,item,score\nu,b,0.999999991\n", "score,item,user\n,,\n0.999999992,a,u\n"],
        ["user,item,score,rank\nu,b,,2\nu,a,0.1,1\n"],
        ['{"user":"u","items":[{"id":"b","rank":2},{"id":"a","rank":1}]}\n{"user":"v","items":[]}'],
    ],
)
def test_lists_are_ordered_by_rank_or_score_or_as_they_stand(write, parts):
    paths = [write(content, f"{n}.txt") for n, content in enumerate(parts)]
    assert read_lists(paths) == (["u", "u"], ["a", "b"])


def test_a_row_of_a_list_needs_its_rank(write):
    with pytest.raises(RecsysError, match="every row needs a number for its rank"):
        read_lists(write("user,item,rank\nu,a,1\nu,b,\n"))


def test_skipped_pairs_are_counted(write, caplog):
    with caplog.at_level(logging.WARNING):
        users, *_ = read_pairs(write("user,item\n1,\n2,3\n"), ReadOptions(skip_bad_rows=True))
    assert users.to_pylist() == ["2"]
    assert "Skipped 1 bad row" in caplog.text


def test_two_columns_that_could_be_the_rating(load):
    content = "".join(f"{n} {n % 7} {n % 9} {n % 5 + 1} {n * 100}\n" for n in range(40))
    with pytest.raises(RecsysError, match=r"column 4 could be the rating as well as column 3.*rating_column"):
        load(content)
    events = load(content, rating_column=4).events
    assert (events.ratings[:3].tolist(), events.times[:3].tolist()) == ([1, 2, 3], [0, 100, 200])


def test_an_average_is_not_taken_for_the_rating():
    frame = pd.DataFrame(
        {"user": range(9), "item": [1, 2, 3] * 3, "rating": [3.5, 4, 2] * 3, "my_score": range(9)}
    )
    with pytest.raises(RecsysError, match="like an average; choose it or 'my_score'"):
        load_dataset(frame)


def test_two_loose_quotes_do_not_swallow_the_rows_between_them(load):
    content = 'user,item,note,rating\n1,1,"Great,4\n2,1,ok,3\n3,1,fits 12",2\n'
    with pytest.raises(RecsysError, match="lines 2 to 4"):
        load(content)
    assert load(content.replace(",", "\t")).events.ratings.tolist() == [4, 3, 2]


def test_the_summary_tells_of_ids_that_look_alike(load):
    summary = load("user,item,rating\nAnn,\u00e9,1\nann,e\u0301,2\nBob,e,3\n").summary()
    assert "user ids: 2 differ only by case or Unicode form, and are kept apart: 'Ann', 'ann'" in summary
    assert "item ids: 2 differ" in summary


def test_a_line_break_in_the_middle_column_is_no_stray_quote(load, rows):
    assert rows(load('user,item,rating\n1,"a\nb",4\n').events) == [("1", "a\nb", 4)]
